"""Large tables: repeated rows are merged, and a sample stands in for the rest where it can.

The sample sets the internal coordinates, the default priors and the starts. The likelihood itself
is always that of every row, summed in blocks that stay in the processor's cache.
"""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats, Indices
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import Regression

LEAST_TO_MERGE, LEAST_TO_SAMPLE = 2_000, 50_000
SAMPLE, ROWS_PER_PARAMETER = 15_000, 50
# The sample holds about this many rows of each rare level or kind of row, or all that there are.
RARE = 200
# A column's range, over that of its middle 80%. Ten million normal values reach about 4.
LONG_TAIL = 8
ROWS_PER_BLOCK = 50_000
# Not a small number, from which simulated data might have been made too.
SEED = 0xC0A25E


class Blocks:
    """The log-likelihood of a whole regression, in the coordinates of a sample's likelihood."""

    def __init__(self, regression: Regression, sample: Likelihood) -> None:
        dataset, self.parts = regression.dataset, []
        count = -(-len(dataset.weights) // ROWS_PER_BLOCK)
        ends = np.linspace(0, len(dataset.weights), count + 1).astype(int)
        for rows in map(slice, ends[:-1], ends[1:]):
            pairs = zip(sample.bases, regression.predictors, strict=True)
            bases = [basis.on(predictor, rows) for basis, predictor in pairs]
            window = None if dataset.window is None else dataset.window.view(rows)
            observed, weights = dataset.observed.view(rows), dataset.weights[rows]
            self.parts.append(Likelihood(sample.family, observed, weights, bases, window))

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        values, gradients = zip(*(part(point) for part in self.parts), strict=True)
        return sum(values), np.sum(gradients, axis=0)

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        return sum((part.hessian(point) for part in self.parts), np.zeros((len(point),) * 2))


def merged(regression: Regression) -> Regression:
    """Return the regression with equal rows counted, if there are enough of them to pay."""
    weights, columns = regression.dataset.weights, _columns(regression)
    if len(weights) < LEAST_TO_MERGE:
        return regression
    # Unless 1 in 20 of a few rows are repeats, merging would hardly shrink the table.
    few = np.random.default_rng(SEED).choice(len(weights), min(len(weights), 10_000), replace=False)
    if _kinds_of_row([column[few] for column in columns]).max() > 0.95 * len(few):
        return regression
    kinds = _kinds_of_row(columns)
    firsts = np.flatnonzero(np.diff(np.maximum.accumulate(kinds), prepend=-1))
    return regression.take(firsts, np.bincount(kinds, weights))


def sampled(regression: Regression) -> Regression:
    """Return a sample whose `whole` is the regression, or the regression itself if it is small."""
    size = max(SAMPLE, ROWS_PER_PARAMETER * len(regression.names))
    if len(regression.dataset.weights) < max(LEAST_TO_SAMPLE, 3 * size):
        return regression
    sample = regression.take(*pilot_rows(regression, size))
    return replace(sample, whole=partial(Blocks, regression))


def pilot_rows(regression: Regression, size: int) -> tuple[Indices, Floats]:
    """Choose about `size` rows, and more of any rare sort, with weights that stand for all rows."""
    dataset, rng = regression.dataset, np.random.default_rng(SEED)
    weights, total = dataset.weights, len(dataset.weights)
    chances = weights * (size / weights.sum())

    for kind in dataset.observed.kinds(regression.family.floor).values():
        if (count := np.count_nonzero(kind)) and count * size < RARE * total:
            chances[kind] = np.maximum(chances[kind], RARE / count)
    probes = rng.integers(total, size=100)
    for column in [*_design_columns(regression), dataset.mean.offset, *regression.linked_bounds()]:
        if not (is_finite := np.isfinite(column)).any():
            continue
        values = column if is_finite.all() else column[is_finite]
        low, usual, high = np.quantile(values[probes % len(values)], [0.1, 0.5, 0.9])
        # A rare level or a gross outlier holds much of a column's variance, which scales a prior.
        if np.ptp(values) > LONG_TAIL * (high - low):
            squares = np.where(is_finite, column - usual, 0) ** 2 * weights
            np.fmax(chances, squares * (RARE / squares.sum()), out=chances)
    positions = np.flatnonzero(rng.random(total, np.float32) < chances)
    return positions, weights[positions] / np.minimum(chances[positions], 1)


def _design_columns(regression: Regression) -> list[Floats]:
    designs = [each for each in (regression.dataset.mean, regression.dataset.scale) if each]
    return [column for design in designs for column in design.matrix.T]


def _columns(regression: Regression) -> list[Floats]:
    """List every number that a row's likelihood depends on."""
    dataset = regression.dataset
    sets = [each for each in (dataset.observed, dataset.window) if each is not None]
    offsets = [design.offset for design in (dataset.mean, dataset.scale) if design]
    ends = [end for each in sets for end in (each.lower, each.upper)]
    return [*ends, *offsets, *_design_columns(regression)]


def _kinds_of_row(columns: list[Floats]) -> Indices:
    """Number the distinct rows in the order in which they first occur."""
    kinds = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        # Often a column adds nothing to what the earlier ones tell apart, which is quick to see.
        seen = np.empty(kinds.max() + 1)
        seen[kinds] = column
        if not np.array_equal(seen[kinds], column):
            codes, values = pd.factorize(column)
            kinds = pd.factorize(kinds * len(values) + codes)[0]
    return kinds

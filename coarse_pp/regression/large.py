"""Large tables: repeated rows are merged, and a sample stands in for the rest where it can.

The sample sets the internal coordinates, the default priors and the starts. The likelihood itself
is always that of every row, summed in blocks that stay in the processor's cache.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from coarse_pp.data.level_matrix import LevelMatrix, telling_columns
from coarse_pp.data.row_numbers import first_rows, number_rows
from coarse_pp.data.types import Floats, Indices
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.sampling import SEED, SamplingPart
from coarse_pp.regression.specification import Regression

# With fewer rows than these, merging and sampling save too little to pay for themselves.
LEAST_TO_MERGE, LEAST_TO_SAMPLE = 200, 50_000
# A sample has at least so many rows in all, and so many for each parameter.
SAMPLE, ROWS_PER_PARAMETER = 15_000, 50
ROWS_PER_BLOCK = 50_000  # 400 kB for each array, so that a block stays in the cache


class Blocks:
    """The log-likelihood of a whole regression, in the coordinates of a sample's bases."""

    def __init__(self, regression: Regression, sample: Sequence[Basis]) -> None:
        size, self.parts = len(regression.dataset.weights), []
        # Each further parameter has arrays of its own, which must fit in the cache too.
        most = ROWS_PER_BLOCK // int(np.clip(len(sample) - 1, 1, 4))
        ends = np.linspace(0, size, -(-size // most) + 1).astype(int)
        for rows in map(slice, ends[:-1], ends[1:]):
            bases = [
                basis.on(each, rows)
                for basis, each in zip(sample, regression.every_predictor, strict=True)
            ]
            self.parts.append(regression.likelihood.take(rows, bases))

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        values, gradients = zip(*(part(point) for part in self.parts), strict=True)
        return sum(values), np.sum(gradients, axis=0)

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        return sum((part.hessian(point) for part in self.parts), np.zeros((len(point),) * 2))


def merged(regression: Regression) -> Regression:
    """Return the regression with equal rows counted, if there are enough of them to pay."""
    if len(weights := regression.dataset.weights) < LEAST_TO_MERGE:
        return regression
    columns = _columns(regression)
    # Unless 1 in 20 of a few rows are repeats, merging would hardly shrink the table.
    few = np.random.default_rng(SEED).choice(len(weights), min(len(weights), 10_000), replace=False)
    if number_rows([column[few] for column in columns]).max() > 0.95 * len(few):
        return regression
    kinds = number_rows(columns)
    return regression.take(first_rows(kinds), np.bincount(kinds, weights))


def first_equals(regression: Regression) -> Indices:
    """Return for each row the first one that has the same likelihood under any parameters."""
    if regression.spreads:
        return np.arange(len(regression.dataset.weights))
    kinds = number_rows(_columns(regression))
    return first_rows(kinds)[kinds]


def sample_sizes(parameters: int) -> tuple[int, int]:
    """Return the size of a sample, and the least number of rows for which one pays."""
    size = max(SAMPLE, ROWS_PER_PARAMETER * parameters)
    return size, max(LEAST_TO_SAMPLE, 3 * size)


def sampled(regression: Regression) -> Regression:
    """Return a sample whose `whole` is the regression, or the regression itself if it is small."""
    size, least_rows = sample_sizes(len(regression.names))
    # A sample with enough rows of each of many levels would save little.
    is_sparse = any(isinstance(each.matrix, LevelMatrix) for each in regression.dataset.designs)
    if is_sparse or len(regression.dataset.weights) < least_rows:
        return regression
    return replace(weighted_sample(regression, size, least_rows), whole=partial(Blocks, regression))


def weighted_sample(regression: Regression, size: int, least_rows: int) -> Regression:
    """Return about so many rows, with weights that stand for all."""
    part = SamplingPart(regression)
    summary = part.summary()
    keys = part.keys(summary)
    return regression.take(*part.sample(keys, summary, part.tally(keys, size), least_rows))


def _columns(regression: Regression) -> list[Floats]:
    """List every number that a row's likelihood depends on."""
    dataset = regression.dataset
    ends, designs = (
        regression.likelihood.family.columns(regression.likelihood.sets),
        dataset.designs,
    )
    ends += regression.joining.columns() if regression.joining else []
    return ends + [own for each in designs for own in (each.offset, *telling_columns(each.matrix))]

"""Whether a smooth has enough columns, by a score test of those that a larger k would add."""

from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from coarse_pp.data.types import Floats
from coarse_pp.formula import limits
from coarse_pp.formula.factors import smooth_inputs
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.smooths import LEAST_SIZE, SmoothBasis, SmoothCall, with_size
from coarse_pp.formula.table import Table, select
from coarse_pp.formula.transforms import Evaluator
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws

# At this level, what the basis misses is about as large as the curve's standard error, or larger.
LEVEL = 1e-3
GROWTH = 4
# Twice the size is advised if it finds this share of what the largest does.
ENOUGH = 0.8
# Neighbouring values are pooled into at most so many, which makes the test cheap for any table.
POOLS = 2_000


def basis_problems(regression: Regression, estimates: Draws) -> list[str]:
    """Name each smooth whose rows follow a pattern that is too fine for it."""
    if not regression.smooths:
        return []
    likelihood, dataset, problems = regression.likelihood, regression.dataset, []
    eta = [each[0] for each in regression.eta(estimates)]
    terms = {(curve.at, curve.call): curve for curve in regression.smooths}
    for (at, term), curve in terms.items():
        call, recipe = SmoothCall.of(term), curve.grouping.design.recipe
        sizes = [min(growth * call.size, limits.SMOOTH_SIZE) for growth in (2, GROWTH)]
        table = Table.of(select(dataset.frame, columns_of(term)))
        evaluator = Evaluator(table, recipe.state, is_training=False)
        x, factor, curves = smooth_inputs(term, evaluator, recipe.levels)
        slopes = likelihood.rows(eta)[1 + at] * factor
        bends = likelihood.curvatures(eta, at).clip(0) * factor**2
        sums = dataset.weights * np.array([x**0, slopes, bends, slopes**2])
        found = [_tests(call.over(x), sizes, x[rows], sums[:, rows]) for rows in curves.values()]
        statistics, counts = np.transpose(found, (2, 0, 1))
        if np.any(chdtrc(counts.clip(1), statistics) < LEVEL / len(curves)):
            twice, largest = (statistics - counts).sum(axis=0)
            advised = with_size(term, sizes[int(twice < ENOUGH * largest)])
            problems.append(
                f"The basis of {curve.prefix}{term.label} is too small: the data follow a finer "
                f"pattern than k={call.size} can draw. Use {advised.label}."
            )
    return list(dict.fromkeys(problems))


def _tests(call: SmoothCall, sizes: list[int], x: Floats, sums: Floats) -> list[tuple[float, int]]:
    """Return the statistic and the degrees of freedom of going to each of the larger sizes.

    `sums` holds the rows' weights, slopes, curvatures and squared slopes. The scores' variance is
    their own, so that a wrong family or an unequal sigma raises no alarm.
    """
    values, ranks = np.unique((x - x.min()) % (call.period or np.inf), return_inverse=True)
    pools = ranks * min(POOLS, len(values)) // len(values)
    weights, slopes, bends, squares = (np.bincount(pools, each) for each in sums)
    places = np.bincount(pools, sums[0] * values[ranks]) / weights
    if len(places) <= max(call.size, LEAST_SIZE):
        return [(0.0, 0)] * len(sizes)
    basis = SmoothBasis.learn(replace(call, size=sizes[-1]), places, weights, call.x.label)
    columns = np.column_stack([np.ones(len(places)), basis(places)])
    columns /= np.sqrt(weights @ columns**2).clip(1e-150)
    # A cyclic smooth has a constant and whole pairs.
    size, *ends = (each - (call.is_cyclic and each % 2 == 0) for each in (call.size, *sizes))
    weighted = columns * np.sqrt(bends)[:, None]
    shared = np.linalg.lstsq(weighted[:, :size], weighted[:, size:])[0]
    added = columns[:, size:] - columns[:, :size] @ shared
    floor, found = 1e-9 * squares.sum() / weights.sum(), []
    for own in (added[:, : end - size] for end in ends):
        variances, axes = np.linalg.eigh(own.T * squares @ own)
        parts = (slopes @ own @ axes)[variances > floor] ** 2 / variances[variances > floor]
        found.append((parts.sum(), len(parts)))
    return found

"""Whether a smooth has enough columns, by a score test of those that a larger k would add."""

import numpy as np
from scipy.special import chdtrc

from coarse_pp.data.types import Floats
from coarse_pp.formula import limits
from coarse_pp.formula.design import Design, Recipe
from coarse_pp.formula.smooths import SmoothCall, with_size
from coarse_pp.regression.smooths.curves import Curve, curves_of
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws

# At this level, what the basis misses is about as large as the curve's standard error, or larger.
LEVEL = 1e-3
GROWTH = 4
# Twice the size is advised if it finds this share of what the largest does.
ENOUGH = 0.8


def basis_problems(regression: Regression, estimates: Draws) -> list[str]:
    """Name each smooth whose rows follow a pattern that is too fine for it."""
    if not regression.smooths:
        return []
    likelihood, dataset, problems = regression.likelihood, regression.dataset, []
    eta = [each[0] for each in regression.eta(estimates)]
    slopes, designs = likelihood.rows(eta)[1:], regression.designs_in(dataset)
    for at, call in dict.fromkeys((curve.at, curve.call) for curve in regression.smooths):
        curves = [each for each in regression.smooths if (each.at, each.call) == (at, call)]
        size, room = SmoothCall.of(call).size, min(limits.COLUMNS, limits.CELLS // len(slopes[at]))
        if (most := min(GROWTH * size, limits.SMOOTH_SIZE, room // len(curves))) <= size:
            continue
        sizes, bends = [min(2 * size, most), most], likelihood.curvatures(eta, at).clip(0)
        larger = _enlarged(regression, designs[at], curves[0], most)
        found = np.array(
            [
                _tests(larger, curve, size, sizes, slopes[at], bends, dataset.weights)
                for curve in curves_of([larger], [""])
            ]
        )
        statistics, counts = found.transpose(1, 0, 2)
        if np.any(chdtrc(counts.clip(1), statistics) < LEVEL / len(curves)):
            twice, largest = (statistics - counts).sum(axis=0)
            advised = with_size(call, sizes[int(twice < ENOUGH * largest)])
            problems.append(
                f"The basis of {curves[0].prefix}{call.label} is too small: the data follow a "
                f"finer pattern than k={size} can draw. Use {advised.label}."
            )
    return problems


def _enlarged(regression: Regression, design: Design, curve: Curve, size: int) -> Design:
    """Return the columns of the curve's term with a larger k."""
    call, old = with_size(curve.call, size), design.recipe
    levels = {call.source: old.levels[curve.call.source]} if curve.call.source in old.levels else {}
    dataset = regression.dataset
    return Recipe([(call,)], [], levels, dict(old.state)).train_on(dataset.frame, dataset.weights)


def _tests(
    design: Design,
    curve: Curve,
    size: int,
    sizes: list[int],
    slopes: Floats,
    bends: Floats,
    weights: Floats,
) -> Floats:
    """Return the statistic and the degrees of freedom of going from one size to each of the others.

    The scores' variance is their own, so that a wrong family or an unequal sigma raises no alarm.
    """
    columns = design.matrix[:, [*map(design.names.index, curve.coefficients)]]
    rows = columns.any(axis=1)
    columns = np.column_stack([np.ones(len(rows)), columns])[slice(None) if rows.all() else rows]
    slopes, bends, weights = slopes[rows], bends[rows], weights[rows]
    columns /= np.sqrt(weights @ columns**2).clip(1e-150)
    information, variance = (columns.T * (weights * each) @ columns for each in (bends, slopes**2))
    # A cyclic smooth has a constant and whole pairs.
    size, *sizes = (each - (not curve.lines and each % 2 == 0) for each in (size, *sizes))
    shared = np.linalg.lstsq(information[:size, :size], information[:size, size:])[0]
    beyond = np.vstack([-shared, np.eye(shared.shape[1])])
    scores, variance = (weights * slopes) @ columns @ beyond, beyond.T @ variance @ beyond
    floor, found = 1e-9 * np.average(slopes**2, weights=weights), []
    for end in sizes:
        variances, axes = np.linalg.eigh(variance[: end - size, : end - size])
        parts = (scores[: end - size] @ axes)[variances > floor] ** 2 / variances[variances > floor]
        found.append((parts.sum(), len(parts)))
    return np.transpose(found)

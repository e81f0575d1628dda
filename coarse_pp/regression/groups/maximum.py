"""The maximum of the marginal likelihood, or the reason that there is none."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from coarse_pp.errors import ConvergenceError, NoEstimateError, listing
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.target import Surface
from coarse_pp.regression.groups.effects import effect_estimates
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.limits import point_at, reported
from coarse_pp.regression.groups.marginal import Marginal
from coarse_pp.regression.groups.search import (
    CLOSELY,
    FOR_PROFILES,
    SearchEnd,
    quadrature_problems,
    search,
)
from coarse_pp.regression.start import Start
from coarse_pp.results.draws import Draws
from coarse_pp.results.route import Maximum

# With coarse predictors, a Hessian costs about so many of those without groups.
JOINT_PASSES = 40
# With noise under this share of an interval's width, a group's likelihood is too like a box for
# the quadrature to follow, and its errors make false maxima.
LEAST_NOISE = 0.03


def surface_of(marginal: Marginal, cells: int = 0) -> Surface:
    """Return all that estimation needs of a marginal likelihood, whose rules take `cells`."""
    hierarchy, start = marginal.hierarchy, marginal.hierarchy.start
    regression, rows = start.regression, len(hierarchy.likelihood.weights)
    correlations = [name for each in regression.spreads for name in each.correlation_names]
    return Surface(
        marginal,
        hierarchy.parameters,
        partial(reported, hierarchy) if correlations else None,
        seconds=hierarchy.size * (5e-3 + 5e-6 * rows + 5e-8 * cells)
        + JOINT_PASSES * start.surface.seconds * bool(regression.joining),
        limited=regression.limits | dict.fromkeys(correlations, 1.0),
        has_wall=start.has_wall,
        nuisances=regression.nuisances,
        placed=partial(point_at, hierarchy),
    )


def marginal_maximum(marginal: Marginal, fixed: Mapping[str, float]) -> Maximum:
    """Maximise over the inside of the parameters' range and over its limits."""
    inner = marginal.hierarchy
    regression, searched = inner.start.regression, [inner]
    if (shape := regression.limited) and shape.name not in fixed:
        held = {**fixed, shape.name: np.inf}
        searched.insert(0, Hierarchy.of(Start.of(regression, held), held))
    ends = [
        end for each in searched for end in search(marginal.changed(hierarchy=each), each.starts())
    ]
    _refuse_vanishing_noise(max(ends, key=lambda each: np.nan_to_num(each.mode.value, nan=-np.inf)))
    height = max((each.mode.value for each in ends if each.is_sound), default=-np.inf)
    for each in sorted(ends, key=lambda each: -each.mode.value):
        if not each.is_sound and not each.mode.value < height + CLOSELY:
            _refuse_unless_near_a_limit(each, any_sound=height > -np.inf)
    best = next(each for each in ends if each.is_sound and each.mode.value > height - CLOSELY)
    surface = surface_of(best.marginal, best.marginal.cells)
    limits, notes = _limits(best, surface, fixed)
    doubts = quadrature_problems(best)
    if best.marginal.hierarchy.size < inner.size:  # Only the whole surface has profiles.
        surface = Surface(surface.target, surface.parameters, surface.reported)
        if not doubts and best.finest.cells and len(best.finest.quadratures) > 1:
            doubts = _doubts_beside_zero(best, limits, fixed)
    return Maximum(surface, best.mode, notes + doubts, limits)


@np.errstate(all="ignore")
def _doubts_beside_zero(
    end: SearchEnd, limits: Mapping[str, float], fixed: Mapping[str, float]
) -> list[str]:
    """Judge the integral about a standard error from any sds at 0.

    It has no error for a grouping whose sd is 0, yet an error beside that may have led there.
    """
    held = end.finest.hierarchy
    if not any(limits.get(name) == 0 for each in held.bases for name in each.spread.sd_names):
        return []
    whole, values = Hierarchy.of(held.start, fixed), held.reported(end.mode.point)
    marginal = end.finest.changed(hierarchy=whole)
    for reach in np.arange(4, -0.5, -0.5):
        if marginal(point := point_at(whole, values, reach))[0] < end.mode.value - 0.5:
            break
    finest = marginal.refined(point, FOR_PROFILES)
    mode = Mode(point, finest(point)[0], -finest.hessian(point), False)
    return quadrature_problems(SearchEnd(finest, mode, finest))


def _limits(
    end: SearchEnd, surface: Surface, fixed: Mapping[str, float]
) -> tuple[dict[str, float], list[str]]:
    """Return the rows that ended at a limit, and what to say of them."""
    hierarchy, limits, notes = end.marginal.hierarchy, {}, []
    values = dict(
        zip(surface.parameters.names, surface.values(end.mode.point).tolist(), strict=True)
    )
    shape = hierarchy.start.regression.limited
    if shape and shape.limit and shape.name not in fixed and values[shape.name] == np.inf:
        limits[shape.name] = np.inf
        notes.append(f"{shape.name} runs to infinity: {shape.limit.note}")
    for basis in hierarchy.bases:
        spread = basis.spread
        is_zero = [values[name] == 0 for name in spread.sd_names]
        zeros = [name for name in spread.sd_names if not values[name] and name not in fixed]
        limits |= dict.fromkeys(zeros, 0.0)
        notes += [
            f"{name} is estimated at 0: the groups differ no more than chance would make them. "
            "That does not show that they are alike; method='nuts' weighs the other values too."
            for name in zeros
            if basis.shape[0] > 1  # A smooth that is a straight line needs no warning.
        ]
        for name, (row, column) in zip(spread.correlation_names, spread.pairs, strict=True):
            if name not in fixed and (is_zero[row] or is_zero[column] or abs(values[name]) == 1):
                limits[name] = values[name]
                notes += [
                    f"{name} is estimated at {values[name]:g} (a singular fit): the groups are too "
                    "few or too much alike to show two separate ways of differing. Its interval "
                    "shows the other values that the data allow."
                ] * bool(values[name])
        free = [name for name in spread.names if name not in limits and name not in fixed]
        if basis.free.sum() < len(free) and limits.keys().isdisjoint(spread.names):
            notes.append(
                f"One effect of {spread.grouping.name} is estimated to be a combination of the "
                "others (a singular fit), so their standard errors are too small. Use fewer "
                "effects, or method='nuts'."
            )
    return limits, notes


def _refuse_vanishing_noise(end: SearchEnd) -> None:
    """Refuse a search that was shrinking the scale, with each row's fit inside its interval."""
    hierarchy = end.marginal.hierarchy
    regression, likelihood = hierarchy.start.regression, hierarchy.likelihood
    family, at = likelihood.family, likelihood.scale_at
    if not at or regression.models or not (ends := family.ends(likelihood.sets)):
        return
    lower, upper = ends
    if not (is_closed := np.isfinite(upper - lower)).any() or not np.all(lower < upper):
        return
    noise = family.widths(likelihood.sets, likelihood.predictors(end.mode.point[: likelihood.size]))
    if not np.max(noise[0]) < LEAST_NOISE * np.median((upper - lower)[is_closed]):
        return
    values = hierarchy.reported(end.mode.point)
    fitted = regression.eta(Draws(values[None], effect_estimates(regression, values)))[0][0]
    if np.all((lower < fitted) & (fitted < upper)):
        scale = family.parameters[at]
        raise NoEstimateError(
            f"{scale.name} runs to {'0' if scale.power > 0 else 'infinity'}: with the random "
            "effects, every row's fitted value lies in its interval, so the data show no other "
            f"variation. Use method='nuts', or hold {scale.name} still with fixed=."
        )


def _refuse_unless_near_a_limit(end: SearchEnd, any_sound: bool) -> None:
    """Explain a search that found no maximum but rose higher than any that did."""
    hierarchy = end.marginal.hierarchy
    regression = hierarchy.start.regression
    rows = dict(zip(hierarchy.parameters.names, hierarchy.reported(end.mode.point), strict=True))
    if any_sound and regression.limited and 1e3 < rows[regression.limited.name] < np.inf:
        return
    names = hierarchy.parameters.moved_by(end.flat_directions, 1e-2)
    if not np.isfinite(end.mode.value) or not names:
        raise ConvergenceError("The search for the maximum likelihood did not converge.")
    every = [each for each in regression.spreads if {*each.names} & {*names}] or regression.spreads
    why = "the rows are too few or too coarse for so flexible a curve"
    if groupings := dict.fromkeys(each.grouping.name for each in every):
        why = (
            f"the rows within each {listing(groupings)} are too few or too much alike to tell the "
            "variation between groups from that within them"
        )
    raise NoEstimateError(f"The data do not determine {listing(names, 12)}: {why}.")

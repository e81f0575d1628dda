"""Solving a regression that has group terms."""

from dataclasses import replace
from functools import partial

import numpy as np

from coarse_pp.errors import DataError, NoEstimateError
from coarse_pp.inference.estimate import Estimate, approximate, posterior
from coarse_pp.inference.evidence import weak_evidence
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.profile import profiles_at_limit
from coarse_pp.inference.target import Surface
from coarse_pp.regression.groups.effects import effect_draws, plausible_sds, sds_near_zero
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.maximum import marginal_maximum
from coarse_pp.regression.groups.posterior import HierarchySampler, estimate_marginal
from coarse_pp.regression.groups.quadrature import Marginal
from coarse_pp.regression.maximum import maximum_likelihood
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.solution import settled_priors
from coarse_pp.regression.specification import Regression
from coarse_pp.results.solution import Request, Solution, blaming_weak_priors, noting_no_maximum
from coarse_pp.results.uncertainty import Uncertainty

MAX_EFFECT_DRAWS = 250_000_000


def solve_with_groups(regression: Regression, request: Request) -> Solution:
    """Sample the effects with the parameters, or else integrate them out."""
    fixed, chosen, method, sampling = request
    hierarchy = Hierarchy.of(regression, fixed, chosen)
    _check_size(request, hierarchy)
    surface = _surface(regression, hierarchy)
    if method == "mle" or not hierarchy.size:
        maximum, problems = marginal_maximum(regression, fixed)
        at, mode, limits = maximum.hierarchy, maximum.mode, maximum.limits
        inner = Surface(Marginal(at), at.parameters) if limits else surface
        found = approximate(inner, mode, sampling)
        if limits:
            found = replace(found, profiles=profiles_at_limit(surface, inner.values(mode.point)))
        return _at_mode(request, at, found, None, problems, limits)
    start, problems, pooled = hierarchy.start, [], None
    with noting_no_maximum(problems):
        pooled = maximum_likelihood(regression, fixed, start)
    defaults = default_priors(start, chosen, hierarchy.bases, method)
    _check_flat_priors(regression, defaults.choose(chosen))
    points, sampler = hierarchy.starts()[:3], HierarchySampler(hierarchy)
    by_quadrature = partial(weak_evidence, surface.target, points[0], start.likelihood.weights)
    weakly = by_quadrature if method == "map" else sampler.evidence
    with blaming_weak_priors(problems):
        priors, conflicts = settled_priors(regression, request, start, defaults, pooled, weakly)
        if method == "map":
            found = posterior(surface, priors, points, method, sampling)
            return _at_mode(request, hierarchy, found, priors, problems + conflicts, {})
        found, effects, transport = sampler.draw(priors, sampling)
    surface = replace(surface, reported=hierarchy.reported)
    uncertainty = Uncertainty.of(found, surface, priors, fixed)
    free = priors.parameters
    point = free.point_at(free.natural(free.working(found.points)).mean(axis=(0, 1)))
    if _is_integrable(hierarchy):
        loglik = Marginal(hierarchy)(point)[0]
    else:
        loglik = estimate_marginal(transport, point)
    return Solution(uncertainty, loglik, problems + conflicts, priors, effects)


def _surface(regression: Regression, hierarchy: Hierarchy) -> Surface:
    """Describe the marginal likelihood, which can be evaluated only if it is integrable."""
    seconds = hierarchy.size * (5e-3 + 5e-6 * len(regression.dataset.weights))
    return Surface(
        Marginal(hierarchy), hierarchy.parameters, seconds=seconds, limited=regression.limits
    )


def _is_integrable(hierarchy: Hierarchy) -> bool:
    return sum(basis.shape[1] for basis in hierarchy.bases) == 1


def _check_size(request: Request, hierarchy: Hierarchy) -> None:
    if (request.method != "nuts" or not hierarchy.size) and not _is_integrable(hierarchy):
        raise DataError(
            "Only one effect of one grouping, such as (1 | g), can be integrated out, and the "
            "joint mode of several would be a wrong answer. Use method='nuts', and leave some "
            "parameter free."
        )
    effects = sum(np.prod(basis.shape) for basis in hierarchy.bases)
    if effects * request.sampling.draws * request.sampling.chains > MAX_EFFECT_DRAWS:
        raise DataError(
            f"There are {effects:,} group effects, and effects times draws times chains may be "
            f"at most {MAX_EFFECT_DRAWS:,}. Take fewer draws, or check that the grouping column "
            "is not a row identifier."
        )


def _check_flat_priors(regression: Regression, priors: Priors) -> None:
    for spread in regression.spreads:
        grouping = spread.grouping
        if len(grouping.levels) < 4 and (flat := set(spread.sd_names) & set(priors.improper)):
            raise NoEstimateError(
                f"{len(grouping.levels)} groups cannot bound {min(flat)} under a flat prior. "
                "Give it a proper one."
            )


def _at_mode(
    request: Request,
    hierarchy: Hierarchy,
    found: Estimate,
    priors: Priors | None,
    problems: list[str],
    limits: dict[str, float],
) -> Solution:
    assert found.mode
    mode, (part,), (sd,) = found.mode, hierarchy.parts, hierarchy.bases[0].spread.names
    # The likelihood is even in sd, and near 0 it is closer to normal in sd than in its log.
    points = found.points.copy()
    points[..., part] = mode.point[part] + np.log(np.abs(1 + points[..., part] - mode.point[part]))
    surface = Surface(Marginal(hierarchy), hierarchy.parameters)
    held = request.fixed | limits
    uncertainty = Uncertainty.of(replace(found, points=points), surface, priors, held)
    sds = plausible_sds(uncertainty)
    if sd in limits and sd not in found.profiles:
        sds = sds_near_zero(hierarchy, mode.point, len(sds))
    effects = effect_draws(hierarchy, mode, np.concatenate(points), sds, request.sampling.seed)
    estimate, error = uncertainty.table.loc[sd, ["estimate", "std_error"]]
    if error > estimate > 0 and sd not in found.profiles:
        problems.append(
            f"{sd} is smaller than its standard error, so its interval is unreliable. "
            "Use method='nuts'."
        )
    loglik = surface.target(mode.point)[0]
    return Solution(uncertainty, loglik, problems + found.problems, priors, [effects])

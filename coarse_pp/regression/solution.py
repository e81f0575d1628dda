"""Solving a regression by one of the three methods."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

from coarse_pp.errors import ConvergenceError, NoEstimateError
from coarse_pp.inference.estimate import approximate, posterior
from coarse_pp.inference.evidence import Evidence, informed_priors, weak_evidence
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.profile import profiles_at_limit
from coarse_pp.inference.target import Funnel, Parameters, Surface
from coarse_pp.regression.large import merged, sampled
from coarse_pp.regression.maximum import Maximum, maximum_likelihood
from coarse_pp.regression.priors import default_priors, prior_parameters
from coarse_pp.regression.ridge import tilted_for_ridge
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start
from coarse_pp.results.solution import Request, Solution, blaming_weak_priors, noting_no_maximum
from coarse_pp.results.uncertainty import Uncertainty


def solve(regression: Regression, request: Request) -> Solution:
    """Solve a regression that has no group terms."""
    lighter = regression if regression.whole else sampled(merged(regression))
    if lighter is not regression:
        # Only all the rows can show why there is no estimate, and name those that are the cause.
        with suppress(NoEstimateError, ConvergenceError):
            start = Start.of(lighter, request.fixed)
            maximum = maximum_likelihood(lighter, request.fixed, start)
            return _solve(lighter, request, start, maximum)
    return _solve(regression, request, Start.of(regression, request.fixed))


def _solve(
    regression: Regression, request: Request, start: Start, maximum: Maximum | None = None
) -> Solution:
    fixed, chosen, method, sampling = request
    surface, priors, limits = _surface(regression, start), None, {}
    if method == "mle" or not start.likelihood.size:
        maximum = maximum or maximum_likelihood(regression, fixed, start)
        whole, limits, problems = surface, maximum.limits, maximum.problems
        if limits:
            surface = Surface(maximum.start.target, maximum.start.likelihood.parameters)
        found = approximate(surface, maximum.mode, sampling)
        if limits:
            estimates = surface.values(maximum.mode.point)
            found = replace(found, profiles=profiles_at_limit(whole, estimates))
    else:
        problems, points = [], start.points()
        with noting_no_maximum(problems):
            maximum = maximum or maximum_likelihood(regression, fixed, start)
        if maximum and not maximum.limits:
            points = [maximum.mode.point, *points[1:]]
        weakly = partial(weak_evidence, start.target, points[0], start.likelihood.weights)
        defaults = default_priors(start, chosen)
        priors, conflicts = settled_priors(regression, request, start, defaults, maximum, weakly)
        with blaming_weak_priors(problems):
            found = posterior(surface, priors, points, method, sampling)
        problems += [
            f"Only the prior bounds {name} from above: the data show no more spread or heavier "
            f"tails than the {regression.family.limit} family has."
            for name in (maximum.limits if maximum else ())
        ]
        problems += conflicts + found.problems
    uncertainty = Uncertainty.of(found, surface, priors, fixed | limits)
    if found.mode:
        loglik = surface.target(found.mode.point)[0] if priors else found.mode.value
    else:
        free = Parameters.join([basis.free_parameters(False) for basis in start.likelihood.bases])
        estimates = uncertainty.table["estimate"][free.names].to_numpy()
        loglik = surface.target(free.point_at(estimates))[0]
    return Solution(uncertainty, loglik, problems, priors)


def _surface(regression: Regression, start: Start) -> Surface:
    likelihood = start.likelihood
    # A sample's weights tell how many rows it stands for.
    rows = likelihood.weights.sum() if regression.whole else len(likelihood.weights)
    size = likelihood.size
    seconds = 1e-3 + 2e-7 * size**2 + rows * (1e-6 + 1e-10 * size**2)
    funnel = None
    if (at := likelihood.scale_at) is not None:
        direction = prior_parameters(likelihood.bases, ()).matrix[likelihood.parts[at].start]
        funnel = Funnel(likelihood.parts[0], direction)
    return Surface(
        start.target,
        likelihood.parameters,
        seconds=seconds,
        limited=regression.limits,
        funnel=funnel,
        has_wall=start.has_wall,
    )


def settled_priors(
    regression: Regression,
    request: Request,
    start: Start,
    defaults: Priors,
    maximum: Maximum | None,
    weakly: Callable[[Priors], Evidence],
) -> tuple[Priors, list[str]]:
    """Return the priors to fit with and their conflicts, as `informed_priors` does."""
    likelihood, evidence = start.likelihood, None
    if maximum:
        parameters = prior_parameters(maximum.start.likelihood.bases, request.chosen)
        evidence = Evidence.at(maximum.mode, parameters, likelihood.weights)
    priors, conflicts = informed_priors(defaults, request.chosen, evidence, weakly)
    _refuse_improper_posterior(regression, start, priors.improper)
    if request.method == "nuts":
        priors = tilted_for_ridge(priors, likelihood, start.points()[0], request.chosen)
    return priors, conflicts


def _refuse_improper_posterior(
    regression: Regression, start: Start, improper: Collection[str]
) -> None:
    """Raise `NoEstimateError` if the data do not hold back the parameters that no prior does."""
    if improper:
        at_start = start.likelihood.parameters
        values = at_start.natural(at_start.working(start.points()[0]))
        others = {n: v for n, v in zip(at_start.names, values, strict=True) if n not in improper}
        for name in maximum_likelihood(regression, others, Start.of(regression, others)).limits:
            raise NoEstimateError(
                f"{name} runs to infinity under a flat prior. Give it a proper one."
            )

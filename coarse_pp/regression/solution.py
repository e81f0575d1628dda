"""A regression without group terms, as a problem for the one route of a fit."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, NoEstimateError
from coarse_pp.formula.stray_delays import delay_problems
from coarse_pp.formula.stray_heaps import heaping_problems
from coarse_pp.inference.estimate import MethodResult
from coarse_pp.inference.evidence import Evidence
from coarse_pp.inference.priors import Priors
from coarse_pp.regression.basis import prior_parameters
from coarse_pp.regression.groups.effects import effect_estimates
from coarse_pp.regression.hazards.proportionality import proportionality_problems
from coarse_pp.regression.large import merged, sampled
from coarse_pp.regression.maximum import Summit, maximum_likelihood
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.ridge import tilted_for_ridge
from coarse_pp.regression.sandwich import design_based, doubts
from coarse_pp.regression.smooths.adequacy import basis_problems
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start
from coarse_pp.results.draws import Draws
from coarse_pp.results.route import Maximum, Problem, solve
from coarse_pp.results.solution import Request, Solution
from coarse_pp.results.uncertainty import Uncertainty


def solve_pooled(
    regression: Regression, request: Request, kind: "type[PooledProblem] | None" = None
) -> Solution:
    """Solve a regression that has no group terms, on fewer rows where that gives the same."""
    kind = kind or PooledProblem
    is_whole = regression.whole or regression.dataset.design
    lighter = regression if is_whole else sampled(merged(regression))
    if lighter is not regression:
        # Only all the rows can show why there is no estimate, and name those that are the cause.
        with suppress(NoEstimateError, ConvergenceError):
            problem = kind(lighter, request)
            problem.guide()
            return solve(problem)
    return solve(kind(regression, request))


def with_family_problems(regression: Regression, solution: Solution, fixed: dict) -> Solution:
    """Add the doubts about how the family suits the data."""
    effects = [each.mean(axis=0, keepdims=True) for each in solution.effects]
    if regression.spreads and not effects:
        effects = effect_estimates(regression, solution.uncertainty.estimates)
    estimates, dataset = Draws(solution.uncertainty.estimates[None], effects), regression.dataset

    def fitted() -> list[Floats]:
        return [each[0] for each in regression.eta(estimates)]

    own = regression.family.problems(dataset.observed, dataset.weights, fitted)
    own += proportionality_problems(regression, estimates, fixed)
    own += [] if regression.whole else heaping_problems(dataset)
    own += delay_problems(dataset) + basis_problems(regression, estimates)
    return solution._replace(problems=[*solution.problems, *own])


class PooledProblem(Problem):
    """A regression with any group effects at 0."""

    def __init__(
        self, regression: Regression, request: Request, start: Start | None = None
    ) -> None:
        self.regression, self.request = regression, request
        self.start = start or Start.of(regression, request.fixed)
        self.weights = regression.dataset.weights
        self.surface = self.start.surface
        if regression.dataset.design:  # A profile would ignore the design, so none is found.
            self.surface = replace(self.surface, seconds=np.inf)

    @cached_property
    def _summit(self) -> Summit:
        return maximum_likelihood(self.start, self.request.fixed)

    def maximum(self) -> Maximum:
        """Maximise the likelihood."""
        top = self._summit
        if top.limits and self.regression.dataset.design:
            return replace(top, surface=replace(top.surface, seconds=np.inf))
        return top if top.limits else replace(top, surface=self.surface)

    def guide(self) -> Maximum:
        """Return the maximum, with any group effects at 0."""
        return self._summit

    def starts(self, maximum: Maximum | None) -> list[Floats]:
        """Start from the maximum, if it is in these coordinates, and from the family's guesses."""
        points = self.start.points
        return [maximum.mode.point, *points[1:]] if maximum and not maximum.limits else points

    def default_priors(self) -> Priors:
        """Return the family's default priors."""
        return default_priors(self.start, self.request.chosen)

    def evidence(self, maximum: Maximum, defaults: Priors) -> Evidence:
        """Read the maximum in its own coordinates, which lack any parameter at its limit."""
        parameters = prior_parameters(self._summit.start.likelihood.bases, self.request.chosen)
        found = Evidence.at(maximum.mode, parameters, self.weights)
        # The prior of a nuisance is there to smooth, so a rough maximum must not widen it.
        kept = found.estimates.keys() - self.regression.nuisances
        return replace(found, estimates={name: found.estimates[name] for name in kept})

    def settled(self, priors: Priors) -> Priors:
        """Refuse flat priors that the data do not make up for, and allow for a ridge."""
        likelihood, first = self.start.likelihood, self.start.points[0]
        if priors.improper:
            values = zip(likelihood.parameters.names, self.start.surface.values(first), strict=True)
            others = {name: value for name, value in values if name not in priors.improper}
            for name in maximum_likelihood(Start.of(self.regression, others), others).limits:
                end = "0" if name in self.regression.vanishing else "infinity"
                raise NoEstimateError(
                    f"{name} runs to {end} under a flat prior. Give it a proper one."
                )
        if self.request.method != "nuts":
            return priors
        return tilted_for_ridge(priors, likelihood, first, self.request.chosen)

    def solution(
        self, found: MethodResult, maximum: Maximum | None, priors: Priors | None
    ) -> Solution:
        """Tabulate the estimates, with the log-likelihood there."""
        surface, held, problems = self.surface, self.request.fixed, found.problems
        shape = self.regression.limited
        if maximum and not priors:
            surface, held = maximum.surface, held | maximum.limits
        elif maximum and shape and shape.limit and shape.name in maximum.limits:
            problems = [
                f"Only the prior bounds {shape.name} from above: the data show no more dispersion "
                f"or heavier tails than the {shape.limit.family} family has.",
                *problems,
            ]
        if design := self.regression.dataset.design:
            found, bread = design_based(self.regression, found, surface, priors)
            problems = problems + doubts(self.regression.dataset)
        uncertainty = Uncertainty.of(found, surface, priors, held)
        uncertainty = replace(uncertainty, bread=bread, df=design.df) if design else uncertainty
        if found.mode and not priors:
            return Solution(uncertainty, found.mode.value, problems, priors)
        point = (
            found.mode.point if found.mode else surface.parameters.point_at(uncertainty.estimates)
        )
        return Solution(uncertainty, surface.target(point)[0], problems, priors)

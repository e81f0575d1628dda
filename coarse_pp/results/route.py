"""The one route from a model's likelihood to its maximum, its posterior mode or its posterior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, NoEstimateError
from coarse_pp.inference.estimate import MethodResult, approximate, posterior
from coarse_pp.inference.evidence import Evidence, informed_priors, weak_evidence
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.profile import profiles_at_limit
from coarse_pp.inference.target import Surface
from coarse_pp.results.solution import ONLY_THE_PRIOR, Request, Solution


@dataclass(frozen=True)
class Maximum:
    """A verified maximum of a likelihood, with the parameters that ended at one of their `limits`.

    Those have no coordinate in its `surface`.
    """

    surface: Surface
    mode: Mode
    problems: list[str] = field(default_factory=list)
    limits: dict[str, float] = field(default_factory=dict)


class Problem(ABC):
    """A likelihood in its own coordinates, with what only its model knows.

    Attributes
    ----------
    weights : ndarray
        How many people each row stands for.
    """

    request: Request
    surface: Surface
    weights: Floats

    @abstractmethod
    def maximum(self) -> Maximum:
        """Maximise the likelihood, or raise `NoEstimateError` with the reasons."""

    @abstractmethod
    def starts(self, maximum: Maximum | None) -> list[Floats]:
        """Return the points from which to search the posterior, the likeliest first."""

    @abstractmethod
    def default_priors(self) -> Priors:
        """Return the default priors, before they make room for the data."""

    @abstractmethod
    def solution(
        self, found: MethodResult, maximum: Maximum | None, priors: Priors | None
    ) -> Solution:
        """Express in the user's units what was found: around the maximum, or with the priors."""

    def guide(self) -> Maximum:
        """Return the maximum by which the priors are checked against the data."""
        return self.maximum()

    def evidence(self, maximum: Maximum, defaults: Priors) -> Evidence:
        """Read off the `guide` what the data say of the numbers that have priors."""
        return Evidence.at(maximum.mode, defaults.parameters, self.weights)

    def weak_evidence(self, start: Floats, priors: Priors) -> Evidence:
        """Ask the data with the help of weak priors."""
        return weak_evidence(self.surface.target, start, self.weights, priors)

    def priors(
        self, defaults: Priors, guide: Maximum | None, start: Floats
    ) -> tuple[Priors, list[str]]:
        """Fit the defaults to the data and add the user's priors. Return also their conflicts."""
        evidence = self.evidence(guide, defaults) if guide else None
        return informed_priors(
            defaults, self.request.chosen, evidence, lambda weak: self.weak_evidence(start, weak)
        )

    def settled(self, priors: Priors) -> Priors:
        """Return the priors to fit with, or refuse those that leave the posterior improper."""
        return priors

    def posterior(self, priors: Priors, starts: list[Floats]) -> MethodResult:
        """Find the posterior's mode, or draw from it."""
        return posterior(self.surface, priors, starts, self.request.method, self.request.sampling)


def solve(problem: Problem) -> Solution:
    """Fit by the method that the problem's request names."""
    request = problem.request
    if request.method == "mle" or not problem.surface.parameters.matrix.shape[1]:
        top = problem.maximum()
        found = approximate(top.surface, top.mode, request.sampling)
        # A share at 0 is simply held there, so its surface has the usual profiles.
        if top.limits and top.surface.seconds == float("inf"):
            estimates = top.surface.values(top.mode.point)
            found = replace(found, profiles=profiles_at_limit(problem.surface, estimates))
        return problem.solution(replace(found, problems=top.problems), top, None)
    guide, doubts = _guide(problem)
    defaults, starts = problem.default_priors(), problem.starts(guide)
    try:
        priors, conflicts = problem.priors(defaults, guide, starts[0])
        priors = problem.settled(priors)
        found = problem.posterior(priors, starts)
    except ConvergenceError as error:
        if not doubts:
            raise
        raise NoEstimateError(f"The prior is too weak to make up for it. {doubts[0]}") from error
    found = replace(found, problems=doubts + conflicts + found.problems)
    return problem.solution(found, guide, priors)


def _guide(problem: Problem) -> tuple[Maximum | None, list[str]]:
    """Turn a failure of maximum likelihood into a problem of the fit with priors."""
    try:
        return problem.guide(), []
    except NoEstimateError as reason:
        return None, [f"{ONLY_THE_PRIOR} part of this fit. Without it: {reason}"]
    except ConvergenceError:
        return None, ["The likelihood alone has no clear maximum, so the prior may matter."]

"""What the route of a fit needs to know of a Gaussian."""

from dataclasses import replace

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats
from coarse_pp.errors import NoEstimateError, listing
from coarse_pp.gaussian.existence import Reason, reasons_for_no_maximum
from coarse_pp.gaussian.likelihood import GaussianLikelihood
from coarse_pp.gaussian.margins import tilted_for_ridges
from coarse_pp.gaussian.maximum import approach, gaussian_maximum
from coarse_pp.gaussian.sample import GaussianSample
from coarse_pp.inference.estimate import MethodResult, posterior
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Surface
from coarse_pp.ops.boxes import is_integrated
from coarse_pp.results.route import Maximum, Problem
from coarse_pp.results.solution import Request, Solution
from coarse_pp.results.uncertainty import Uncertainty

# An error in the log-likelihood that could sway a comparison of fits.
NOTABLE_ERROR = 0.5


class GaussianProblem(Problem):
    """A Gaussian's likelihood, whose integrals are planned anew wherever a search ends."""

    def __init__(self, sample: GaussianSample, request: Request, points: int | None) -> None:
        self.request, self.weights = request, sample.weights
        self._use(GaussianLikelihood.of(sample, request.fixed, request.chosen, points))
        self.reasons = reasons_for_no_maximum(self.likelihood, sample)

    def _use(self, likelihood: GaussianLikelihood) -> None:
        coordinates = likelihood.coordinates
        reported = coordinates.reported if len(coordinates.layout.sds) > 2 else None
        self.likelihood = likelihood
        self.surface = Surface(likelihood, coordinates.parameters, reported)

    def _timed(self) -> Surface:
        """Return the surface with the cost of a Hessian, without which it gets no profiles."""
        likelihood, coordinates = self.likelihood, self.likelihood.coordinates
        mean, cov = coordinates.moments(likelihood.anchor)
        gradients = 4 if likelihood.has_cheap_hessian else 2 * coordinates.size
        cells = likelihood.sample.observed
        if isinstance(cells, Boxes) and np.triu(cov, 1).any():
            errors = is_integrated(cells)  # which spares the replicates that an error needs
        else:
            errors = likelihood.mass.error(mean, cov)
        return replace(self.surface, seconds=gradients * gradient_seconds(errors, len(cov)))

    def guide(self) -> Maximum:
        """Search for the maximum, unless an exact test rules it out."""
        _refuse(self.reasons)
        likelihood, mode = gaussian_maximum(self.likelihood)
        self._use(likelihood)
        return Maximum(self.surface, mode)

    def maximum(self) -> Maximum:
        """Return the `guide`, ready to be profiled."""
        return replace(self.guide(), surface=self._timed())

    def default_priors(self) -> Priors:
        """Return the default priors, unless something would rest on them or on a flat one alone."""
        chosen = self.request.chosen
        defaults = self.likelihood.default_priors(chosen)
        improper = set(defaults.choose(chosen).improper)
        # The default priors take their scale from the data, so they cannot stand in for data.
        _refuse([each for each in self.reasons if each.is_flat and not chosen.keys() & each.names])
        _refuse([each for each in self.reasons if improper & set(each.names)])
        return defaults

    def starts(self, maximum: Maximum | None) -> list[Floats]:
        """Start from the maximum, or else from near the mode under the default priors."""
        if maximum:
            return [maximum.mode.point]
        likelihood, start = approach(self.likelihood, self.default_priors())
        self._use(likelihood)
        return [start]

    def settled(self, priors: Priors) -> Priors:
        """Offset the ridges of censored outcomes, along which draws would drift."""
        fixed, chosen, method, _ = self.request
        if method != "nuts":
            return priors
        return tilted_for_ridges(priors, self.likelihood.sample, {*fixed, *chosen})

    def posterior(self, priors: Priors, starts: list[Floats]) -> MethodResult:
        """Find the posterior's mode, or draw from it."""
        _, chosen, method, sampling = self.request
        if chosen:
            # A strong prior can take the posterior far from where the integrals were planned.
            starts = [posterior(self.surface, priors, starts, "map", sampling).points.mean((0, 1))]
            self._use(self.likelihood.planned_at(starts[0]))
        return posterior(self._timed(), priors, starts, method, sampling)

    def solution(
        self, found: MethodResult, maximum: Maximum | None, priors: Priors | None
    ) -> Solution:
        """Add the log-likelihood at the estimates, and check its integrals."""
        uncertainty = Uncertainty.of(found, self.surface, priors, self.request.fixed)
        sample, mass = self.likelihood.sample, self.likelihood.mass
        moments, weights = sample.moments(uncertainty.estimates), sample.weights
        advice = " Fit again with a larger points=, and see whether the estimates move."
        problems = found.problems
        if not self.likelihood.sketch.error < NOTABLE_ERROR:
            problems = problems + integration_problems(weights * mass.error(*moments), advice)
        loglik = float(weights @ mass.evaluate(*moments, weights)[0])
        return Solution(uncertainty, loglik, problems, priors)


def integration_problems(errors: Floats, advice: str = "") -> list[str]:
    """Say so if these errors in the rows' log-likelihoods add up to much."""
    error = np.linalg.norm(errors)
    problem = (
        f"The integrals over the cells leave an error of about {error:.2g} in the "
        f"log-likelihood.{advice}"
    )
    return [problem] if error > NOTABLE_ERROR else []


def gradient_seconds(errors: Floats, dimension: int) -> float:
    """Guess the cost of one Gaussian's gradient. The rows with an error are those integrated."""
    return 3e-4 + dimension * (1e-6 * len(errors) + 2e-5 * np.count_nonzero(errors > 1e-10))


def _refuse(reasons: list[Reason]) -> None:
    if reasons:
        rest = [name for reason in reasons[3:] for name in reason.names]
        more = [f"There is no estimate of {listing(rest)} either."] if rest else []
        raise NoEstimateError(" ".join([reason.text for reason in reasons[:3]] + more))

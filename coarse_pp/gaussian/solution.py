"""Fitting a Gaussian by one of the three methods."""

from functools import partial

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import NoEstimateError, listing
from coarse_pp.gaussian.existence import Reason, reasons_for_no_maximum
from coarse_pp.gaussian.likelihood import Likelihood
from coarse_pp.gaussian.margins import tilted_for_ridges
from coarse_pp.gaussian.maximum import approach, maximum_likelihood
from coarse_pp.gaussian.sample import Sample
from coarse_pp.inference.estimate import approximate, posterior
from coarse_pp.inference.evidence import Evidence, informed_priors, weak_evidence
from coarse_pp.inference.target import Surface
from coarse_pp.results.solution import Request, Solution, blaming_weak_priors, noting_no_maximum
from coarse_pp.results.uncertainty import Uncertainty

# An error in the log-likelihood that could sway a comparison of fits.
NOTABLE_ERROR = 0.5


def solve(sample: Sample, request: Request, points: int | None) -> Solution:
    """Fit the Gaussian."""
    fixed, chosen, method, sampling = request
    likelihood, priors = Likelihood.of(sample, fixed, chosen, points), None
    problems: list[str] = []
    reasons = reasons_for_no_maximum(likelihood, _distinct_rows(sample))
    if method == "mle" or not likelihood.coordinates.size:
        _refuse(reasons)
        likelihood, mode = maximum_likelihood(likelihood)
        found = approximate(surface := _surface(likelihood), mode, sampling)
    else:
        defaults, evidence = likelihood.default_priors(chosen), None
        improper = defaults.choose(chosen).improper
        # The default priors take their scale from the data, so they cannot stand in for data.
        _refuse([each for each in reasons if each.is_flat and not chosen.keys() & each.names])
        _refuse([each for each in reasons if set(improper) & set(each.names)])
        with noting_no_maximum(problems):
            _refuse(reasons)
            likelihood, mode = maximum_likelihood(likelihood)
            evidence = Evidence.at(mode, defaults.parameters, sample.weights)
        likelihood, start = approach(likelihood, defaults) if problems else (likelihood, mode.point)
        weakly = partial(weak_evidence, likelihood, start, sample.weights)
        priors, conflicts = informed_priors(defaults, chosen, evidence, weakly)
        if method == "nuts":
            priors = tilted_for_ridges(priors, likelihood.sample, {*fixed, *chosen})
        with blaming_weak_priors(problems):
            if chosen:
                # A strong prior can take the posterior far from where the integrals were planned.
                bare = Surface(likelihood, likelihood.coordinates.parameters)
                start = posterior(bare, priors, [start], "map", sampling).points.mean((0, 1))
                likelihood = likelihood.planned_at(start)
            found = posterior(surface := _surface(likelihood), priors, [start], method, sampling)
        problems += conflicts + found.problems
    uncertainty = Uncertainty.of(found, surface, priors, fixed)
    moments = likelihood.sample.moments(uncertainty.estimates)
    weights = likelihood.sample.weights
    loglik = float(weights @ likelihood.mass(*moments, weights)[0])
    errors = weights * likelihood.mass.error(*moments)
    advice = " Fit again with a larger points=, and see whether the estimates move."
    return Solution(uncertainty, loglik, problems + integration_problems(errors, advice), priors)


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


def _surface(likelihood: Likelihood) -> Surface:
    coordinates = likelihood.coordinates
    mean, cov = coordinates.moments(likelihood.anchor)
    gradients = 4 if likelihood.has_cheap_hessian else 2 * coordinates.size
    seconds = gradients * gradient_seconds(likelihood.mass.error(mean, cov), len(cov))
    reported = coordinates.reported if len(likelihood.sample.layout.sds) > 2 else None
    return Surface(likelihood, coordinates.parameters, reported, seconds)


def _refuse(reasons: list[Reason]) -> None:
    if reasons:
        rest = [name for reason in reasons[3:] for name in reason.names]
        more = [f"There is no estimate of {listing(rest)} either."] if rest else []
        raise NoEstimateError(" ".join([reason.text for reason in reasons[:3]] + more))


def _distinct_rows(sample: Sample) -> Indices:
    """Return each row's place in the likelihood's rows, or -1 if it has no weight."""
    places = np.full(len(sample.weights), -1)
    places[sample.counted.rows] = sample.counted.kinds
    return places

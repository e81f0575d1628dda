"""Fitting label sets by one of the three methods."""

from collections.abc import Collection, Mapping
from functools import partial

import numpy as np

from coarse_pp.inference.estimate import approximate, posterior, rival_problems
from coarse_pp.inference.evidence import Evidence, informed_priors, weak_evidence
from coarse_pp.inference.target import Surface
from coarse_pp.regression.categorical.likelihood import Likelihood
from coarse_pp.regression.categorical.maximum import maxima
from coarse_pp.regression.categorical.specification import Multinomial
from coarse_pp.results.solution import Request, Solution, blaming_weak_priors, noting_no_maximum
from coarse_pp.results.uncertainty import Uncertainty


def solve_labels(model: Multinomial, request: Request) -> Solution:
    """Solve the regression."""
    fixed, chosen, method, sampling = request
    likelihood, priors = Likelihood.of(model, fixed), None
    pairs = len(model.labels) ** 2
    seconds = (
        5e-4 + pairs * 2e-5 + len(likelihood.weights) * (pairs * 2e-8 + 2e-10 * likelihood.size**2)
    )
    surface = Surface(likelihood, likelihood.parameters, seconds=seconds)
    if method == "mle" or not likelihood.size:
        modes = maxima(likelihood)
        found = approximate(surface, modes[0], sampling)
        problems = rival_problems(modes, likelihood.parameters)
    else:
        defaults, points = likelihood.default_priors(chosen), likelihood.starts()
        problems, evidence = [], None
        with noting_no_maximum(problems):
            mode = maxima(likelihood)[0]
            evidence = Evidence.at(mode, defaults.parameters, likelihood.weights)
            points[0] = mode.point
        weakly = partial(weak_evidence, likelihood, points[0], likelihood.weights)
        priors, conflicts = informed_priors(defaults, chosen, evidence, weakly)
        _refuse_improper_posterior(model, fixed, priors.improper)
        with blaming_weak_priors(problems):
            found = posterior(surface, priors, points, method, sampling)
        problems += conflicts + found.problems
    uncertainty = Uncertainty.of(found, surface, priors, fixed)
    estimates = uncertainty.estimates[None]
    loglik = (
        likelihood(found.mode.point)[0]
        if found.mode
        else model.log_likelihood(estimates)[0] @ model.dataset.weights
    )
    return Solution(uncertainty, loglik, problems, priors)


def _refuse_improper_posterior(
    model: Multinomial, fixed: Mapping[str, float], improper: Collection[str]
) -> None:
    """Raise `NoEstimateError` if the data do not hold back the parameters that no prior does."""
    if improper:
        others = np.setdiff1d(model.names, list(improper)).tolist()
        maxima(Likelihood.of(model, {name: fixed.get(name, 0.0) for name in others}))

"""From a maximum of a mixture's likelihood to estimates with their uncertainty."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from coarse_pp.data.types import Floats
from coarse_pp.gaussian.solution import gradient_seconds, integration_problems
from coarse_pp.inference.estimate import Estimate, approximate, posterior
from coarse_pp.inference.evidence import weak_evidence
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Surface
from coarse_pp.mixtures.likelihood import Likelihood
from coarse_pp.mixtures.maximum import Maximum, collapsed, reordered
from coarse_pp.results.solution import ONLY_THE_PRIOR, Request, Solution
from coarse_pp.results.uncertainty import Uncertainty

# An R-hat above this is seldom a matter of too few draws.
UNSETTLED = 1.05
# A flat prior has endless mass where a component empties, so the profiles' correction, which rests
# on one, is cut short. Overlapping components need about this much, and more only widens intervals.
CORRECTION = 0.25


class _Exchangeable(Priors):
    """Priors alike for all components, where a start at their centre may only swap the labels."""

    def starts_near(self, point: Floats) -> list[Floats]:
        return []


def solve(start: Maximum | Likelihood, request: Request) -> Solution:
    """Describe a maximum or the posterior around it, or else around a likelihood's centre."""
    if isinstance(start, Likelihood):
        return _posterior(start.centred_on(start.centre, request.chosen), request)
    if request.method != "mle":
        return _posterior(start.likelihood.centred_on(start.law, request.chosen), request)
    surface = _surface(start.likelihood)
    return _described(start.likelihood, approximate(surface, start.mode, request.sampling), surface)


def _posterior(likelihood: Likelihood, request: Request) -> Solution:
    (_, chosen, method, sampling), layout = request, likelihood.layout
    if labels_matter := _tells_components_apart(likelihood, chosen):
        likelihood = _matched_to_priors(likelihood, chosen)
    surface, (priors, conflicts) = _surface(likelihood), _priors(likelihood, chosen)
    if not labels_matter:
        priors = _Exchangeable(**{each.name: getattr(priors, each.name) for each in fields(priors)})
    found = posterior(surface, priors, [likelihood.origin], method, sampling)
    if method == "nuts" and not labels_matter:
        bare = Surface(likelihood, layout.parameters)
        mode = posterior(bare, priors, [likelihood.origin], "map", sampling).mode
        assert mode
        pivot = likelihood.reported(mode.point)
        surface = replace(
            surface, reported=lambda at: layout.relabelled(likelihood.reported(at), pivot)
        )
    found = replace(found, problems=conflicts + found.problems)
    return _described(likelihood, found, surface, priors)


def _priors(likelihood: Likelihood, chosen: Mapping[str, Any]) -> tuple[Priors, list[str]]:
    """Return the priors and their conflicts. Defaults that make room do so for every component."""
    defaults, count = likelihood.default_priors(), likelihood.layout.components
    evidence = weak_evidence(likelihood, likelihood.origin, likelihood.weights, defaults)
    balances, own = np.split(evidence.accommodated(defaults).spread, [count - 1])
    widest = np.tile(own.reshape(count, -1).max(axis=0), count)
    spread = np.append(np.full(count - 1, balances.max(initial=0)), widest)
    priors = replace(defaults, spread=spread).choose(chosen)
    return priors, evidence.conflicts(priors)


def _described(
    likelihood: Likelihood, found: Estimate, surface: Surface, priors: Priors | None = None
) -> Solution:
    layout = likelihood.layout
    held = {layout.weights[0]: 1.0} if layout.components == 1 else {}
    uncertainty = Uncertainty.of(found, surface, priors, held)
    law = layout.law(uncertainty.estimates)
    cells, weights = likelihood.cells, likelihood.weights
    errors = likelihood.masses.error(law.means, law.covariances) * law.memberships(cells).T
    problems = found.problems + integration_problems(weights * errors)
    problems += [
        f"{ONLY_THE_PRIOR} the standard deviation of component{at}, which has too few "
        "rows, or rows in too few cells, to show one."
        for at in np.flatnonzero(collapsed(likelihood, law))
    ]
    checks = uncertainty.diagnostics
    if checks and layout.components > 1 and checks.max_r_hat > UNSETTLED:
        problems.append(
            f"The draws do not settle on {layout.components} distinct components, so the data may "
            f"carry fewer. Try components=range(1, {layout.components + 1})."
        )
    return Solution(uncertainty, float(weights @ law.log_masses(cells)), problems, priors)


def _surface(likelihood: Likelihood) -> Surface:
    layout, centre = likelihood.layout, likelihood.centre
    errors = likelihood.masses.error(centre.means, centre.covariances)
    seconds = 2 * layout.size * sum(gradient_seconds(each, layout.dimension) for each in errors)
    return Surface(likelihood, layout.parameters, likelihood.reported, seconds, {}, CORRECTION)


def _tells_components_apart(likelihood: Likelihood, chosen: Mapping[str, Any]) -> bool:
    same_rows = zip(*(part.names for part in likelihood.layout.parts), strict=True)
    return any(len({id(chosen.get(name)) for name in rows}) > 1 for rows in same_rows)


def _matched_to_priors(likelihood: Likelihood, chosen: Mapping[str, Any]) -> Likelihood:
    """Give each component the number whose priors suit it best."""
    priors, count = likelihood.default_priors().choose(chosen), likelihood.layout.components
    parameters, slots = priors.parameters, np.arange(count)
    values, scores = parameters.natural(parameters.shift), np.empty((count, count))
    for turn in slots:
        order = (slots + turn) % count
        moved = np.append(values[: count - 1], values[count - 1 :].reshape(count, -1)[order])
        with np.errstate(all="ignore"):
            terms = priors.terms(parameters.point_at(moved))[0, count - 1 :]
        scores[slots, order] = np.fmax(terms, -1e12).reshape(count, -1).sum(axis=1)
    order = linear_sum_assignment(scores, maximize=True)[1]
    return likelihood.centred_on(reordered(likelihood.centre, order), chosen)

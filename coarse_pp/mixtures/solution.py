"""What the route of a fit needs to know of a mixture."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from coarse_pp.data.types import Floats
from coarse_pp.errors import NoEstimateError
from coarse_pp.inference.estimate import MethodResult, posterior
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Surface
from coarse_pp.mixtures.maximum import HiddenComponentError, Likelihood
from coarse_pp.results.route import Maximum, Problem
from coarse_pp.results.solution import ONLY_THE_PRIOR, Request, Solution
from coarse_pp.results.uncertainty import Uncertainty

# An R-hat above this is seldom a matter of too few draws.
UNSETTLED = 1.05
# A flat prior has endless mass where a component empties, so the profiles' correction, which rests
# on one, is cut short. Overlapping components need about this much, and more only widens intervals.
CORRECTION = 0.25
NEAR_LIMIT = 1e4


class MixtureProblem(Problem):
    """A mixture's likelihood, with the `top` that the search found, or the reason for none."""

    def __init__(
        self,
        likelihood: Likelihood,
        top: Mode | NoEstimateError,
        request: Request,
        doubts: Sequence[str] = (),
    ) -> None:
        layout, chosen = likelihood.layout, request.chosen
        same_rows = np.reshape(list(layout.links), (layout.components, -1)).T
        is_alike = all(len({id(chosen.get(name)) for name in rows}) == 1 for rows in same_rows)
        self.exchangeable = is_alike and layout.is_symmetric
        if request.method != "mle":
            law: Any = likelihood.law(top.point) if isinstance(top, Mode) else likelihood.centre
            likelihood = likelihood.for_priors(law, chosen)
        if layout.is_symmetric and not is_alike:
            likelihood = _matched_to_priors(likelihood, chosen)
        if isinstance(top, HiddenComponentError):  # The posterior ends sharply at the cell's edge.
            request = request._replace(sampling=replace(request.sampling, has_barrier=True))
        self.likelihood, self.layout, self.top = likelihood, layout, top
        self.request, self.weights, self.doubts = request, likelihood.weights, doubts
        self.limits = {n: end for n, end in likelihood.held.items() if n not in layout.fixed}
        # Profiles start just short of a limit, where the parameter still has a coordinate.
        if self.limits and isinstance(top, Mode):
            law = layout.law(np.nan_to_num(likelihood.reported(top.point), posinf=NEAR_LIMIT))
            likelihood = likelihood.centred_on(law)
        self.surface = _surface(likelihood)

    def maximum(self) -> Maximum:
        """Return the top. With priors the coordinates have moved, and only its existence counts."""
        if isinstance(self.top, NoEstimateError):
            raise self.top
        if not self.limits:
            return Maximum(self.surface, self.top)
        surface = replace(_surface(self.likelihood), seconds=np.inf)
        return Maximum(surface, self.top, limits=self.limits)

    def starts(self, maximum: Maximum | None) -> list[Floats]:
        """Start where the coordinates are centred."""
        return [self.likelihood.origin]

    def default_priors(self) -> Priors:
        """Return the same priors for every component."""
        return self.likelihood.default_priors()

    def priors(
        self, defaults: Priors, guide: Maximum | None, start: Floats
    ) -> tuple[Priors, list[str]]:
        """Let the defaults that make room for the data do so in every component."""
        evidence = self.weak_evidence(start, defaults)
        own = evidence.accommodated(defaults).spread
        names = [re.sub(r"component\d+:|(?<=^balance).*", "", n) for n in defaults.parameters.names]
        spread = np.array([own[np.array(names) == name].max() for name in names])
        priors = replace(defaults, spread=spread, exchangeable=self.exchangeable)
        priors = priors.choose(self.request.chosen)
        return priors, evidence.conflicts(priors)

    def posterior(self, priors: Priors, starts: list[Floats]) -> MethodResult:
        """Find the posterior, and have draws that may swap components reported in one order."""
        found, reported = super().posterior(priors, starts), self.likelihood.reported
        if self.request.method == "nuts" and self.exchangeable:
            bare = Surface(self.likelihood, self.layout.parameters, reported)
            mode = posterior(bare, priors, starts, "map", self.request.sampling).mode
            assert mode
            pivot, relabelled = reported(mode.point), self.layout.relabelled
            self.surface = replace(bare, reported=lambda at: relabelled(reported(at), pivot))
        return found

    def solution(
        self, found: MethodResult, maximum: Maximum | None, priors: Priors | None
    ) -> Solution:
        """Add the log-likelihood at the estimates, and check the integrals and the components."""
        likelihood, count = self.likelihood, self.layout.components
        held = likelihood.held | ({self.layout.weights[0]: 1.0} if count == 1 else {})
        surface = maximum.surface if maximum and not priors else self.surface
        uncertainty = Uncertainty.of(found, surface, priors, held)
        law: Any = self.layout.law(uncertainty.estimates)
        problems = [*self.doubts, *found.problems, *likelihood.problems(law)]
        problems += [
            f"{ONLY_THE_PRIOR} the standard deviation of component{at}, which has too few "
            "rows, or rows in too few cells, to show one."
            for at in np.flatnonzero(likelihood.collapsed(law))
        ]
        if (checks := uncertainty.diagnostics) and count > 1 and checks.max_r_hat > UNSETTLED:
            problems.append(
                f"The draws do not settle on {count} distinct components, so the data may "
                f"carry fewer. Try components=range(1, {count + 1})."
            )
        return Solution(uncertainty, likelihood.loglik(law), problems, priors)


def _surface(likelihood: Likelihood) -> Surface:
    layout = likelihood.layout
    limited = {name: end for name, end in layout.limits.items() if name not in likelihood.held}
    own = likelihood.reported, likelihood.seconds, limited, CORRECTION
    return Surface(likelihood, layout.parameters, *own, placed=lambda *_: likelihood.origin)


def _matched_to_priors(likelihood: Likelihood, chosen: Mapping[str, Any]) -> Likelihood:
    """Give each component the number whose priors suit it best."""
    priors, count = likelihood.default_priors().choose(chosen), likelihood.layout.components
    slots, scores = np.arange(count), np.empty((count, count))
    balances, own = np.split(priors.parameters.shift, [count - 1])
    for turn in slots:
        order = (slots + turn) % count
        with np.errstate(all="ignore"):
            terms = priors.terms(np.append(balances, own.reshape(count, -1)[order]))[0, count - 1 :]
        scores[slots, order] = np.fmax(terms, -1e12).reshape(count, -1).sum(axis=1)
    order = linear_sum_assignment(scores, maximize=True)[1]
    law: Any = likelihood.centre.reordered(order)
    return likelihood.centred_on(law, chosen)

"""What the data alone say of each parameter. Default priors make room; all are checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from coarse_pp.data.types import Floats
from coarse_pp.inference.curvature import product
from coarse_pp.inference.newton import Mode, maximise
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Parameters, Sum, Target

# A coefficient's default scale grows to this many of the standard errors that one row gives, but
# to at most this many times the distance from its centre at which the data surely put it.
ROW_ERRORS, MOST_REACH = 2.5, 10
# The chance that priors which the true values were drawn from are said to conflict with the data.
FALSE_ALARMS = 0.01
MOST_CONFLICTS = 3
# Standard errors by which a wider prior may move an estimate that the data determine.
STEADY = 2


@dataclass(frozen=True)
class Evidence:
    """Working values with their standard errors, by name, from a table of so many `people`."""

    estimates: dict[str, tuple[float, float]]
    people: float

    @classmethod
    def at(cls, mode: Mode, parameters: Parameters, weights: Floats) -> "Evidence":
        """Read them off the top of a likelihood, or of its product with weak priors."""
        errors = np.linalg.norm(product(parameters.matrix, mode.covariance_root()), axis=1)
        pairs = zip(parameters.working(mode.point), errors, strict=True)
        return cls(dict(zip(parameters.names, pairs, strict=True)), max(weights.sum(), 1))

    def accommodated(self, defaults: Priors) -> Priors:
        """Widen the defaults until none can move an estimate by much of its standard error.

        The columns' own spread gives too narrow a scale where most rows say little: under heavy
        censoring, or where a probability is nearly 0 or 1.
        """
        values, errors = self._of(defaults)
        # The priors must still hold what the data leave vague, so they reach only for what is sure.
        sure = np.abs(values - defaults.centre) - 2 * errors
        unit = np.clip(ROW_ERRORS * np.sqrt(self.people) * errors, sure, MOST_REACH * sure)
        spread = np.fmax(defaults.spread, np.where(defaults.kinds == "student", unit, sure / 2))
        is_gamma = defaults.kinds == "gamma"
        return replace(
            defaults,
            centre=np.where(is_gamma, np.fmax(defaults.centre, values - errors), defaults.centre),
            spread=np.where(is_gamma, defaults.spread, spread),
        )

    def conflicts(self, priors: Priors) -> list[str]:
        """Describe each prior under which no value is plausible that the data allow."""
        values, errors = self._of(priors)
        centres, count = priors.centre.copy(), len(values)
        if priors.chosen:
            count = len(priors.chosen_places)
            centres[priors.chosen_places] = priors.chosen.centres
        values = np.where(np.isnan(values), centres, values)
        # The best compromise lies between the estimate and the prior's centre.
        low, high = np.nextafter(priors.support, priors.support[::-1])
        path = np.linspace(values.clip(low, high), centres, 25)
        with np.errstate(all="ignore"):
            misfit = self.people * np.log1p(((path - values) / errors) ** 2 / self.people)
            logs = np.array([replace(priors, jacobian=True).terms(each)[0] for each in path])
            # A vague prior on sigma is not vague on log sigma, so the kinder scale is taken.
            scales = np.array([logs, logs - priors.parameters.stretch(path)[0]])
            surprise = np.fmin(*(np.fmax.reduce(scales, axis=1, keepdims=True) - scales))
            deviance = np.fmin.reduce(misfit + 2 * surprise)
        found = np.flatnonzero(deviance > chdtri(1, FALSE_ALARMS / count))
        ends = priors.parameters.natural(values + np.outer([-2, 2], errors))
        names, texts = priors.parameters.names, priors.describe() if len(found) else {}
        chosen = priors.record.chosen if len(found) else []
        problems = [
            f"The prior for {names[at]}, {texts[names[at]]}, conflicts with the data, which put it "
            f"between about {ends[0, at]:.4g} and {ends[1, at]:.4g}. "
            + ("Check the prior and its units." if names[at] in chosen else "Give it a wider one.")
            for at in found[np.argsort(-deviance[found])]
        ]
        if rest := problems[MOST_CONFLICTS:]:
            return [*problems[:MOST_CONFLICTS], f"Other priors that conflict too: {len(rest)}."]
        return problems

    def near(self, other: "Evidence") -> "Evidence":
        """Keep the estimates that lie within a few of another's standard errors of its own."""
        kept = {
            name: own
            for name, own in self.estimates.items()
            if abs(own[0] - other.estimates[name][0]) < STEADY * other.estimates[name][1]
        }
        return replace(self, estimates=kept)

    def _of(self, priors: Priors) -> Floats:
        pairs = [self.estimates.get(name, (np.nan, np.nan)) for name in priors.parameters.names]
        return np.reshape(pairs, (-1, 2)).T


def informed_priors(
    defaults: Priors,
    chosen: Mapping[str, Any],
    maximum: Evidence | None,
    weakly: Callable[[Priors], Evidence],
) -> tuple[Priors, list[str]]:
    """Return the priors to fit with, and a sentence for each that conflicts with the data.

    `maximum` is from that of the likelihood. If it lacks a parameter, `weakly` asks the data under
    the defaults. If there is none, a default is widened only where that hardly moves the estimate,
    so that it still holds a parameter that would run away.
    """
    if maximum is None:
        evidence = weakly(defaults)
        if not np.array_equal((wide := evidence.accommodated(defaults)).spread, defaults.spread):
            settled = weakly(wide).near(evidence)
            defaults = settled.accommodated(defaults)
            evidence = replace(evidence, estimates=evidence.estimates | settled.estimates)
    else:
        evidence, defaults = maximum, maximum.accommodated(defaults)
        if maximum.estimates.keys() < set(defaults.parameters.names):
            evidence = weakly(defaults)
            defaults = evidence.accommodated(defaults)
    priors = defaults.choose(chosen)
    return priors, evidence.conflicts(priors)


def weak_evidence(likelihood: Target, start: Floats, weights: Floats, priors: Priors) -> Evidence:
    """Ask the data with the help of weak priors."""
    mode = maximise(Sum(likelihood, replace(priors, jacobian=True)), start, tolerance=1e-3)
    return Evidence.at(mode, priors.parameters, weights) if mode.converged else Evidence({}, 1)

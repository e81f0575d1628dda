"""The search for the highest maximum of a mixture's likelihood at which nothing has collapsed."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats
from coarse_pp.errors import NoEstimateError
from coarse_pp.gaussian.maximum import VAGUE
from coarse_pp.inference.jobs import run_jobs
from coarse_pp.inference.newton import Mode
from coarse_pp.mixtures.data import MixtureData
from coarse_pp.mixtures.family.likelihood import FamilyLikelihood
from coarse_pp.mixtures.gaussians import GaussianData
from coarse_pp.mixtures.likelihood import MixtureLikelihood

type Likelihood = MixtureLikelihood | FamilyLikelihood

STARTS_FOR_EACH_COMPONENT = 8
# The ends of rough climbs that are followed to the top: this many, if this close to the best.
FINALISTS, WITHIN_REACH = 4, 5.0
ROUGH_STEPS, NEWTON_STEPS = 300, 50


class MixtureMaximum(NamedTuple):
    """A likelihood, and a proper local maximum of it."""

    likelihood: Likelihood
    mode: Mode

    @property
    def law(self) -> Any:
        """The mixture at the maximum."""
        return self.likelihood.law(self.mode.point)


def refuse_constant(cells: Boxes) -> None:
    """Refuse cells that could all hold one value of some coordinate."""
    for at in np.flatnonzero(cells.lower.max(axis=0) <= cells.upper.min(axis=0)):
        subject = "The data are" if cells.dimension == 1 else f"Coordinate {at} is"
        raise NoEstimateError(
            f"{subject} constant, or could be: one value lies in or on the edge of every row's "
            "cell, so there is no spread to estimate."
        )


def maximum_near(cells: Boxes, weights: Floats, start: Any, diagonal: bool) -> MixtureMaximum:
    """Climb from one mixture of Gaussians."""
    return maximum_from(GaussianData(cells, weights, diagonal), start)


def maximum_from(data: MixtureData, start: Any) -> MixtureMaximum:
    """Climb from one start, and number the components from the lowest to the highest."""
    count, climb = len(start.weights), data.climb(start, steps=ROUGH_STEPS)
    if climb.collapsed:
        raise _cannot_carry(count, data.why_collapsed)
    found = MixtureMaximum(*data.summit(data.in_order(climb.law), NEWTON_STEPS))
    likelihood, mode = found
    if likelihood.collapsed(found.law).any():
        raise _cannot_carry(count, data.why_collapsed)
    people = max(total := data.weights.sum(), len(data))
    curvatures = np.linalg.eigvalsh(
        mode.precision * people / total + np.diag(likelihood.may_be_vague)
    )
    if not mode.converged or curvatures[0] < max(VAGUE**-2, 1e-9 * people):
        raise _cannot_carry(count, data.why_unclear)
    return found


def maximum_likelihood(data: MixtureData, count: int, n_jobs: int | None = None) -> MixtureMaximum:
    """Search from many starts, the same on every call, so that no seed moves the answer."""
    if len(data) < (needed := count * data.people_needed):
        why = f"that takes at least {needed} distinct rows, and there are {len(data)}"
        raise _cannot_carry(count, why)
    found: list[MixtureMaximum] = []
    failure = _cannot_carry(count, data.why_collapsed)
    for shortfall, law in _screened(data, count, n_jobs):
        if not found:
            first = shortfall
        elif len(found) == FINALISTS or shortfall > first + WITHIN_REACH:
            break
        try:
            found.append(maximum_from(data, law))
        except NoEstimateError as error:
            failure = error
    if not found:
        raise failure
    best = max(found, key=lambda each: each.mode.value)
    if best.likelihood.layout.is_symmetric and np.any(np.diff(best.law.order) < 0):
        return maximum_from(data, best.law)
    return best


def best_by_bic(
    data: MixtureData, counts: list[int], n_jobs: int | None = None
) -> tuple[MixtureMaximum, pd.DataFrame]:
    """Fit each number of components, and return the best with the table of them all."""
    found, reasons = {}, {}
    for count in counts:
        try:
            found[count] = maximum_likelihood(data, count, n_jobs)
        except NoEstimateError as error:
            reasons[count] = str(error)
    if not found:
        raise NoEstimateError(reasons[counts[0]])
    table = pd.DataFrame({"components": counts})
    table["parameters"] = [data.layout(k).size for k in counts]
    table["loglik"] = [found[k].mode.value if k in found else np.nan for k in counts]
    table["bic"] = table["parameters"] * np.log(data.weights.sum()) - 2 * table["loglik"]
    best = counts[np.nanargmin(table["bic"])]
    table["chosen"] = table["components"] == best
    table["note"] = [reasons.get(k, "") for k in counts]
    return found[best], table


def best_start(data: MixtureData, count: int) -> Likelihood:
    """Return the likelihood centred on its highest start, for use where it has no maximum."""
    laws = data.starts(count, STARTS_FOR_EACH_COMPONENT * count, np.random.default_rng(0))
    best = max(laws, key=lambda law: data.weights @ data.log_masses(law))
    return data.likelihood(data.in_order(best))


def _screened(data: MixtureData, count: int, n_jobs: int | None) -> list[tuple[float, Any]]:
    """Return the distinct ends of short climbs, best first, with minus the log-likelihood."""
    rng, most = np.random.default_rng(0), data.screened_rows
    if len(data) > most:
        drawn = rng.multinomial(most, data.weights / data.weights.sum())
        data = data.take(drawn > 0, drawn[drawn > 0].astype(float))
    tried = data.starts(count, STARTS_FOR_EACH_COMPONENT * count if count > 1 else 1, rng)
    climbs = run_jobs(data.climb, zip(tried), n_jobs)
    # Thresholds are for a sample of this many people, whatever the weights add up to.
    scale = np.clip(data.weights.sum(), len(data), most) / data.weights.sum()
    # A maximum that is far below a fit with a hidden component describes the data badly.
    hidden = max((each.loglik for each in climbs if each.is_hidden), default=-np.inf)
    climbs = [c for c in climbs if not c.collapsed and (hidden - c.loglik) * scale < WITHIN_REACH]
    ends: list[tuple[float, Any]] = []
    for climb in sorted(climbs, key=lambda each: -each.loglik):
        shortfall = -climb.loglik * scale
        if not ends or shortfall > ends[-1][0] + 0.05:
            ends.append((shortfall, climb.law))
    return ends


def _cannot_carry(count: int, why: str) -> NoEstimateError:
    many = "even 1 component" if count == 1 else f"{count} components"
    advice = f" Try fewer, or components=range(1, {count + 1})." * (count > 1)
    return NoEstimateError(f"The data cannot carry {many}: {why}.{advice}")

"""The search for the highest maximum of a mixture's likelihood at which nothing has collapsed."""

from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from coarse_pp.data.boxes import Boxes
from coarse_pp.errors import NoEstimateError
from coarse_pp.gaussian.maximum import VAGUE
from coarse_pp.inference.jobs import run_jobs
from coarse_pp.inference.newton import Mode
from coarse_pp.mixtures.data import Climb, MixtureData
from coarse_pp.mixtures.family.likelihood import FamilyLikelihood
from coarse_pp.mixtures.likelihood import MixtureLikelihood

type Likelihood = MixtureLikelihood | FamilyLikelihood

STARTS_FOR_EACH_COMPONENT = 8
# The ends of rough climbs that are followed to the top: this many, if this close to the best.
FINALISTS, WITHIN_REACH = 4, 5.0
ROUGH_STEPS, NEWTON_STEPS = 300, 50
HIDDEN = (
    "a component lies wholly beyond a limit, or collapses into one or two cells, where the data "
    "show no variation. Priors can make up for that, and for one outcome so can fixed="
)


class MixtureMaximum(NamedTuple):
    """A likelihood, and a proper local maximum of it."""

    likelihood: Likelihood
    mode: Mode

    @property
    def law(self) -> Any:
        """The mixture at the maximum."""
        return self.likelihood.law(self.mode.point)


class PlateauError(NoEstimateError):
    """The likelihood has no maximum, but levels off near `law`, so its height still counts."""

    law: Any

    @classmethod
    def near(cls, law: Any, why: str) -> Self:
        """Say why a mixture is no estimate."""
        error = cls(*_cannot_carry(len(law.weights), why).args)
        error.law = law
        return error


class HiddenComponentError(PlateauError):
    """The likelihood levels off because the cells hide a component."""


class Choice(NamedTuple):
    """The chosen number of components: its likelihood, and its top or the reason for none."""

    likelihood: Likelihood
    top: Mode | NoEstimateError
    table: pd.DataFrame
    problems: list[str]


def refuse_constant(cells: Boxes) -> None:
    """Refuse cells that could all hold one value of some coordinate."""
    for at in np.flatnonzero(cells.lower.max(axis=0) <= cells.upper.min(axis=0)):
        subject = "The data are" if cells.dimension == 1 else f"Coordinate {at} is"
        raise NoEstimateError(
            f"{subject} constant, or could be: one value lies in or on the edge of every row's "
            "cell, so there is no standard deviation to estimate."
        )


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
        raise PlateauError.near(found.law, data.why_unclear)
    return found


def mixture_maximum(data: MixtureData, count: int, n_jobs: int | None = None) -> MixtureMaximum:
    """Search from many starts, the same on every call, so that no seed moves the answer."""
    if len(data) < (needed := count * data.people_needed):
        why = f"that takes at least {needed} distinct rows, and there are {len(data)}"
        raise _cannot_carry(count, why)
    found: list[MixtureMaximum] = []
    failure = _cannot_carry(count, data.why_collapsed)
    ends, hidden = _screened(data, count, n_jobs)
    for shortfall, law in ends:
        if not (found or isinstance(failure, PlateauError)):
            first = shortfall
        elif len(found) == FINALISTS or shortfall > first + WITHIN_REACH:
            break
        try:
            found.append(maximum_from(data, law))
        except NoEstimateError as error:
            failure = failure if isinstance(failure, PlateauError) else error
    if not found:
        raise HiddenComponentError.near(hidden.law, HIDDEN) if hidden else failure
    best = max(found, key=lambda each: each.mode.value)
    if best.likelihood.layout.is_symmetric and np.any(np.diff(best.law.order) < 0):
        return maximum_from(data, best.law)
    return best


def best_by_bic(
    data: MixtureData, counts: list[int], has_priors: bool, n_jobs: int | None = None
) -> Choice:
    """Fit each number of components, and choose one.

    A number at which the likelihood only levels off can be chosen only if the fit `has_priors`.
    """
    found, reasons, logliks = {}, {}, dict.fromkeys(counts, np.nan)
    for count in counts:
        try:
            found[count] = mixture_maximum(data, count, n_jobs)
            logliks[count] = found[count].mode.value
        except NoEstimateError as error:
            reasons[count] = error
            if isinstance(error, PlateauError):
                logliks[count] = float(data.weights @ data.log_masses(error.law))
    if not (found or has_priors):
        raise NoEstimateError(str(reasons[counts[0]]))
    table = pd.DataFrame({"components": counts}, counts)
    table["parameters"] = [data.layout(k).size for k in counts]
    table["loglik"] = pd.Series(logliks)
    table["bic"] = table["parameters"] * np.log(data.weights.sum()) - 2 * table["loglik"]
    ranked: list[int] = table["bic"].sort_values(kind="stable").index.tolist()
    best = next(k for k in ranked if has_priors or k in found)
    table["chosen"] = table["components"] == best
    table["note"] = [str(reasons.get(k, "")) for k in counts]
    problems = [passed_over(ranked[0], best)] * (best != ranked[0])
    likelihood, top = found.get(best) or (_best_start(data, best, reasons[best]), reasons[best])
    return Choice(likelihood, top, table.reset_index(drop=True), problems)


def passed_over(better: int, chosen: int) -> str:
    """Say that the number of components that fits best could not be chosen."""
    return (
        f"{better} component{'s fit' if better > 1 else ' fits'} better than the {chosen} chosen, "
        "but with no maximum-likelihood estimate, as when one lies wholly beyond a limit or at 0. "
        "Use method='nuts' or 'map'."
    )


def _best_start(data: MixtureData, count: int, reason: NoEstimateError) -> Likelihood:
    """Return the likelihood centred on its highest start, for use where it has no maximum."""
    if isinstance(reason, HiddenComponentError):
        return data.likelihood(data.in_order(reason.law))
    laws = data.starts(count, STARTS_FOR_EACH_COMPONENT * count, np.random.default_rng(0))
    best = max(laws, key=lambda law: data.weights @ data.log_masses(law))
    return data.likelihood(data.in_order(best))


def _screened(
    data: MixtureData, count: int, n_jobs: int | None
) -> tuple[list[tuple[float, Any]], Climb | None]:
    """Return the distinct ends of short climbs, best first, with minus the log-likelihood.

    Return also the best climb that ended with a hidden component, unless it is far from the best.
    """
    rng, most = np.random.default_rng(0), data.screened_rows
    if len(data) > most:
        drawn = rng.multinomial(most, data.weights / data.weights.sum())
        data = data.take(drawn > 0, drawn[drawn > 0].astype(float))
    tried = data.starts(count, STARTS_FOR_EACH_COMPONENT * count if count > 1 else 1, rng)
    climbs = run_jobs(data.climb, zip(tried), n_jobs)
    # Thresholds are for a sample of this many people, whatever the weights add up to.
    scale = np.clip(data.weights.sum(), len(data), most) / data.weights.sum()
    # A maximum that is far below a fit with a hidden component describes the data badly.
    hidden = max((c for c in climbs if c.is_hidden), key=lambda c: c.loglik, default=None)
    least = hidden.loglik - WITHIN_REACH / scale if hidden else -np.inf
    climbs = [c for c in climbs if not c.collapsed and c.loglik > least]
    ends: list[tuple[float, Any]] = []
    for climb in sorted(climbs, key=lambda each: -each.loglik):
        shortfall = -climb.loglik * scale
        if not ends or shortfall > ends[-1][0] + 0.05:
            ends.append((shortfall, climb.law))
    is_outdone = hidden and ends and -ends[0][0] > hidden.loglik * scale + WITHIN_REACH
    return ends, None if is_outdone else hidden


def _cannot_carry(count: int, why: str) -> NoEstimateError:
    many = "even 1 component" if count == 1 else f"{count} components"
    advice = f" Try fewer, or components=range(1, {count + 1})." * (count > 1)
    return NoEstimateError(f"The data cannot carry {many}: {why}.{advice}")

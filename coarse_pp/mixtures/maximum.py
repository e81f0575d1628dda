"""The search for the highest maximum of a mixture's likelihood at which nothing has collapsed."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import NoEstimateError
from coarse_pp.gaussian.maximum import VAGUE
from coarse_pp.inference.jobs import run_jobs
from coarse_pp.inference.newton import Mode, maximise
from coarse_pp.mixtures.collapse import collapsed_components, people_needed
from coarse_pp.mixtures.em import expectation_maximisation
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.layout import MixtureLayout
from coarse_pp.mixtures.likelihood import MixtureLikelihood
from coarse_pp.mixtures.starts import starts

STARTS_FOR_EACH_COMPONENT = 8
# Starts are compared on at most this many rows.
SCREENED_ROWS = 20_000
# The ends of EM that are followed to the top: this many, if they are this close to the best.
FINALISTS, WITHIN_REACH = 4, 5.0
EM_STEPS, NEWTON_STEPS = 300, 50
_COLLAPSE = (
    "a component empties, or collapses onto a point, a plane, or one or two cells, where the data "
    "show no spread. Rounded values should be given as intervals, and method='tournament' sets "
    "outliers aside"
)
_UNCLEAR = (
    "the likelihood has no clear maximum, as when the cells are too few or too wide, or two "
    "components coincide"
)


class MixtureMaximum(NamedTuple):
    """A likelihood, and a proper local maximum of it."""

    likelihood: MixtureLikelihood
    mode: Mode

    @property
    def law(self) -> GaussianMixture:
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


def maximum_near(
    cells: Boxes, weights: Floats, start: GaussianMixture, diagonal: bool
) -> MixtureMaximum:
    """Climb from one start, and number the components by their means' first coordinate."""
    count = len(start.weights)
    climb = expectation_maximisation(cells, weights, start, diagonal=diagonal, steps=EM_STEPS)
    if climb.collapsed:
        raise _cannot_carry(count, _COLLAPSE)
    likelihood = MixtureLikelihood(cells, weights, _in_order(climb.law), diagonal)
    found = MixtureMaximum(likelihood, maximise(likelihood, likelihood.origin, NEWTON_STEPS))
    if collapsed(likelihood, found.law).any():
        raise _cannot_carry(count, _COLLAPSE)
    people = max(weights.sum(), len(weights))
    least = np.linalg.eigvalsh(found.mode.precision)[0] * people / weights.sum()
    if not found.mode.converged or least < max(VAGUE**-2, 1e-9 * people):
        raise _cannot_carry(count, _UNCLEAR)
    return found


def maximum_likelihood(
    cells: Boxes, weights: Floats, count: int, diagonal: bool, n_jobs: int | None = None
) -> MixtureMaximum:
    """Search from many starts, the same on every call, so that no seed moves the answer."""
    if len(cells) < (needed := count * people_needed(cells.dimension, diagonal)):
        why = f"that takes at least {needed} distinct rows, and there are {len(cells)}"
        raise _cannot_carry(count, why)
    found: list[MixtureMaximum] = []
    failure, ends = (
        _cannot_carry(count, _COLLAPSE),
        _screened(cells, weights, count, diagonal, n_jobs),
    )
    for shortfall, law in ends:
        if not found:
            first = shortfall
        elif len(found) == FINALISTS or shortfall > first + WITHIN_REACH:
            break
        try:
            found.append(maximum_near(cells, weights, law, diagonal))
        except NoEstimateError as error:
            failure = error
    if not found:
        raise failure
    best = max(found, key=lambda each: each.mode.value)
    if np.any(np.diff(best.law.means[:, 0]) < 0):
        return maximum_near(cells, weights, best.law, diagonal)
    return best


def best_by_bic(
    cells: Boxes, weights: Floats, counts: list[int], diagonal: bool, n_jobs: int | None = None
) -> tuple[MixtureMaximum, pd.DataFrame]:
    """Fit each number of components, and return the best with the table of them all."""
    found, reasons = {}, {}
    for count in counts:
        try:
            found[count] = maximum_likelihood(cells, weights, count, diagonal, n_jobs)
        except NoEstimateError as error:
            reasons[count] = str(error)
    if not found:
        raise NoEstimateError(reasons[counts[0]])
    table = pd.DataFrame({"components": counts})
    table["parameters"] = [MixtureLayout(k, cells.dimension, diagonal).size for k in counts]
    table["loglik"] = [found[k].mode.value if k in found else np.nan for k in counts]
    table["bic"] = table["parameters"] * np.log(weights.sum()) - 2 * table["loglik"]
    best = counts[np.nanargmin(table["bic"])]
    table["chosen"] = table["components"] == best
    table["note"] = [reasons.get(k, "") for k in counts]
    return found[best], table


def best_start(cells: Boxes, weights: Floats, count: int, diagonal: bool) -> MixtureLikelihood:
    """Return the likelihood centred on its highest start, for use where it has no maximum."""
    rng = np.random.default_rng(0)
    tried = starts(cells, weights, count, STARTS_FOR_EACH_COMPONENT * count, rng)
    pattern = np.eye(cells.dimension) if diagonal else 1.0
    laws = [GaussianMixture(each.weights, each.means, each.covariances * pattern) for each in tried]
    best = max(laws, key=lambda law: weights @ law.log_masses(cells))
    return MixtureLikelihood(cells, weights, _in_order(best), diagonal)


def collapsed(likelihood: MixtureLikelihood, law: GaussianMixture) -> Mask:
    """Mark the components of a mixture whose spread the data do not show."""
    held = law.memberships(likelihood.cells).T * likelihood.weights
    return collapsed_components(likelihood.cells, held, law, likelihood.layout.diagonal)


def reordered(law: GaussianMixture, order: np.ndarray) -> GaussianMixture:
    """Return the same mixture with its components in another order."""
    return GaussianMixture(law.weights[order], law.means[order], law.covariances[order])


def _in_order(law: GaussianMixture) -> GaussianMixture:
    return reordered(law, np.lexsort(law.means.T[::-1]))


def _screened(
    cells: Boxes, weights: Floats, count: int, diagonal: bool, n_jobs: int | None = None
) -> list[tuple[float, GaussianMixture]]:
    """Return the distinct ends of short runs of EM, best first, with minus the log-likelihood."""
    rng = np.random.default_rng(0)
    if len(cells) > SCREENED_ROWS:
        drawn = rng.multinomial(SCREENED_ROWS, weights / weights.sum())
        cells, weights = cells[drawn > 0], drawn[drawn > 0].astype(float)
    tried = starts(
        cells, weights, count, STARTS_FOR_EACH_COMPONENT * count if count > 1 else 1, rng
    )
    climb_from = partial(expectation_maximisation, cells, weights, diagonal=diagonal)
    climbs = run_jobs(climb_from, zip(tried), n_jobs)
    # Thresholds are for a sample of this many people, whatever the weights add up to.
    people = np.clip(weights.sum(), len(weights), SCREENED_ROWS)
    ends: list[tuple[float, GaussianMixture]] = []
    for climb in sorted((c for c in climbs if not c.collapsed), key=lambda c: -c.loglik):
        shortfall = -climb.loglik * people / weights.sum()
        if not ends or shortfall > ends[-1][0] + 0.05:
            ends.append((shortfall, climb.law))
    return ends


def _cannot_carry(count: int, why: str) -> NoEstimateError:
    many = "even 1 component" if count == 1 else f"{count} components"
    advice = f" Try fewer, or components=range(1, {count + 1})." * (count > 1)
    return NoEstimateError(f"The data cannot carry {many}: {why}.{advice}")

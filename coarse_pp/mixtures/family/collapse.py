"""The tests for a collapsed component, in terms that every family has: quantiles and slopes."""

import numpy as np

from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.family import Bounds
from coarse_pp.mixtures.collapse import POINTLIKE, as_people, is_spurious, left_over
from coarse_pp.mixtures.family.law import TYPICAL, FamilyMixture
from coarse_pp.mixtures.family.rows import FamilyRows

# A component's rows must say as much of its spread as this many exact values would. For a normal
# one, that leaves the log of its sd with a standard error of 1.
LEAST_WORTH = 0.5


@np.errstate(all="ignore")
def flaws(data: FamilyRows, law: FamilyMixture) -> tuple[Mask, Mask]:
    """Mark the components that have shrunk onto a few values, and those that the cells hide."""
    family, observed = data.family, data.observed
    held = as_people(np.nan_to_num(law.memberships(observed).T) * data.weights)
    is_free = np.isnan(data.layout(len(held)).held_values)
    needed, is_point = is_free.sum(axis=1), observed.is_exact & (not family.discrete)
    quartiles = data.scale.working(law.typical[:, [TYPICAL // 4, -1 - TYPICAL // 4]])
    widths = np.diff(quartiles)[:, 0]
    shrunk = ~np.isfinite(widths) | (held.sum(axis=1) < needed - 0.5)
    if not family.discrete:
        # However many people share one exact value, they show no spread.
        people = np.where(is_point, np.minimum(held, 1), held).sum(axis=1)
        thinness = widths**2 / (law.weights @ widths**2)
        shrunk |= is_spurious(people, needed, thinness) | (widths < POINTLIKE * data.spread)
    is_judged = is_free & [not each.limit for each in family.parameters]
    hidden, coarse = np.zeros(len(held), bool), ~observed.is_exact
    for at in np.flatnonzero(~shrunk & is_judged.any(axis=1)):
        rows, places = coarse & (held[at] > 0), 1 + np.flatnonzero(is_judged[at])[:2]
        sets = Bounds(observed.lower[rows], observed.upper[rows])
        exact = family.rows_at(Bounds(law.typical[at], law.typical[at]), law.values[at])[places]
        slopes = family.rows_at(sets, law.values[at])[places]
        hidden[at] = _is_hidden(exact, slopes, held[at, ~coarse].sum(), held[at, rows])
    return shrunk, hidden


def _is_hidden(exact: Floats, slopes: Floats, exact_people: float, people: Floats) -> bool:
    """Compare what the rows say of the last parameter, given none of the first, with one value."""
    one = exact @ exact.T / exact.shape[1]
    known = left_over(slopes * people @ slopes.T + exact_people * one)
    return not known >= LEAST_WORTH * left_over(one)

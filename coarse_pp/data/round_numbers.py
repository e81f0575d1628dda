"""Finding the steps that people rounded to, in values that pile up on round numbers.

Each multiple of a step is compared with the commonest other value within half a step of it. That
needs no model, and neither a slope, a grid nor a few piles can put most multiples ahead.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betainc

from coarse_pp.data.heaps import MOST_STEPS
from coarse_pp.data.types import Floats, Indices, Mask

# Beside the powers of 10 and their halves: weeks in days, years in months, and months in days.
CALENDAR = (7.0, 12.0, 30.0)
# A quarter of an hour, and a pack. Heaps on 5 and 10 mimic these, so they are named only if plain.
BUNDLES = (15.0, 20.0)
# So many different values are not all even, or all in quarters, by chance.
LEAST_ON_SCALE = 8
# In ranges of the middle 80% of the values: the least step that matters, and the least to name.
MATERIAL, FINEST = 0.02, 1e-5
# Heaps are plain if the multiples hold this many times what their rivals do, with such a p-value,
# even without the greatest. Once they are, it takes less to name a step.
PLAIN, NAMED = (1.5, 1e-3, 1), (1.15, 0.3, 0)
LEAST_HEAPS, LEAST_OTHER_VALUES = 3, 5
# Around a heap, other values lie evenly. Around the top of a narrow mode, under this many lie far
# from it for each that lies near.
EVENNESS = 0.4
# Without this share of the people on the commonest so many values, no heap can matter.
PILED, PILES = 0.05, 1000


class _Tally(NamedTuple):
    """Rising distinct values, and the people who have each."""

    values: Floats
    people: Floats

    def where(self, chosen: Mask | Indices) -> "_Tally":
        return _Tally(self.values[chosen], self.people[chosen])

    def offsets(self, step: float) -> Floats:
        """Return how far each value is from the nearest multiple, in steps."""
        return np.abs(self.values / step - np.rint(self.values / step))

    def is_on(self, step: float) -> Mask:
        # Single precision is forgiven, but never so much that every large value is a multiple.
        return self.offsets(step) <= np.minimum(2e-7 * np.abs(self.values / step), 1e-4)

    def contest(self, step: float, taken: Sequence[float] = ()) -> tuple[Floats, Floats]:
        """Count the people at each multiple, and those at its commonest neighbour.

        This leaves out 0, and the multiples of steps whose people have been `taken` away.
        """
        is_on, multiples = self.is_on(step), self.values / step
        nearest = np.rint(multiples)
        firsts = np.flatnonzero(np.diff(nearest, prepend=-np.inf))
        places, heaps = nearest[firsts], np.add.reduceat(self.people * is_on, firsts)
        # A value that lies halfway is a neighbour of both.
        ends = np.searchsorted(multiples, places[:, None] + [-0.500001, 0.500001]).ravel()
        rivals = np.maximum.reduceat(np.append(self.people * ~is_on, 0), ends)[::2]
        is_taken = np.any([places == 0, *map(_Tally(places * step, heaps).is_on, taken)], axis=0)
        return heaps[~is_taken], rivals[~is_taken]

    def scale(self, step: float) -> float:
        """Widen a step that divides every value, if they are all even or all in quarters."""
        wider = [5 * step, 2 * step] if len(self.values) >= LEAST_ON_SCALE else []
        return next((each for each in wider if self.is_on(each).all()), step)


def evident_steps(values: Floats, weights: Floats) -> list[float]:
    """Return rising steps that account for all the values, or none unless heaps are plain."""
    people: Any
    if np.all(weights == 1):
        distinct, people = np.unique(values, return_counts=True)
    else:
        codes, distinct = pd.factorize(values)
        people = np.bincount(codes, weights)
    piles = np.sort(people[people > 1])[-PILES:]
    if len(piles) < LEAST_HEAPS or piles.sum() < PILED * weights.sum():
        return []
    tally = _Tally(distinct, people).where(np.argsort(distinct, kind="stable"))
    # Zeros and the two extremes may be piled for other reasons, such as a top code.
    is_inner = (
        (tally.values != 0) & (tally.values > distinct.min()) & (tally.values < distinct.max())
    )
    if len((inner := tally.where(is_inner)).values) < LEAST_HEAPS + LEAST_OTHER_VALUES:
        return []
    shares = np.cumsum(inner.people) / inner.people.sum()
    span = np.ptp(inner.values[np.searchsorted(shares, [0.1, 0.9])]) or np.ptp(inner.values)
    powers = range(int(np.log10(span * FINEST)), int(np.log10(span)) + 2)
    steps = [float(f"{digit}e{power}") for power in powers for digit in (1, 5)]
    steps = sorted([*steps, *CALENDAR, *BUNDLES], reverse=True)
    if not any(_is_plain(inner, step) for step in steps if MATERIAL * span <= step <= 2 * span):
        return []
    found, left = [], tally
    for step in steps:
        if (is_on := left.is_on(step)).all():
            found.append(left.scale(step))
            break
        bar = PLAIN if step in BUNDLES else NAMED
        if len(found) < MOST_STEPS - 1 and _stand_out(*left.contest(step, found), bar):
            found, left = [*found, step], left.where(~is_on)
    else:
        found.append(0.0)
    return sorted(found) if len(found) > 1 else []


def _is_plain(tally: _Tally, step: float) -> bool:
    """Tell whether the multiples of a step stand out, among other values that lie around them."""
    others = tally.where(~tally.is_on(step))
    far = others.people @ (others.offsets(step) > 0.25)
    if len(others.values) < LEAST_OTHER_VALUES or far < EVENNESS * (others.people.sum() - far):
        return False
    heaps, rivals = (both := np.array(tally.contest(step)))[:, both[1] > 0]
    # A win takes two people, and so does a loss: a long tail has many values of one person each.
    wins, losses = np.sum(heaps > rivals), np.sum(np.maximum(heaps, 1) < rivals)
    return wins >= max(LEAST_HEAPS, 2 * losses) and _stand_out(heaps, rivals, PLAIN)


def _stand_out(heaps: Floats, rivals: Floats, bar: tuple[float, float, int]) -> bool:
    """Tell whether the heaps beat their rivals, even without the few that lead by most."""
    ratio, level, spared = bar
    kept = np.argsort(heaps - rivals, kind="stable")[: len(heaps) - spared]
    own, other = heaps[kept].sum(), rivals[kept].sum()
    is_spread = np.sum(heaps > rivals) > 1
    return bool(is_spread and own > ratio * other and betainc(own, other + 1, 0.5) < level)

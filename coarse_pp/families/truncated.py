"""Any family of numbers, seen only through each row's window."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coarse_pp.data.delays import Delays
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import listing
from coarse_pp.families.family import Bounds, Family, Guess, PerParameter, Sample
from coarse_pp.families.relay import Relay

# Below this log-mass of a window, a row's share of it is lost to rounding.
LEAST_WINDOW = -1e8
# A search that failed with so little of the distribution in a window was leaving it behind.
SLIVER = 1e-3
# A far start is so many units out, and wider by this log. Windows then hold only its tail.
FAR, FAR_WIDER = 8.0, 1.5


@dataclass(frozen=True, eq=False)
class Windowed:
    """Observed sets that are already cut to their windows, with those windows."""

    observed: Intervals
    window: Intervals

    def __getitem__(self, rows: Any) -> "Windowed":
        return Windowed(self.observed[rows], self.window[rows])

    @cached_property
    def opened(self) -> Bounds:
        """The observed ends, open where they are the window's, since those rule nothing out."""
        observed, window = self.observed, self.window
        return Bounds(
            np.where(observed.lower <= window.lower, -np.inf, observed.lower),
            np.where(observed.upper >= window.upper, np.inf, observed.upper),
        )


class Truncated(Relay):
    """A family of `Windowed` sets, each of whose masses is a share of its window's."""

    def masses(self, sets: Windowed, values: PerParameter) -> Floats:
        """Divide each row's mass by its window's."""
        rows, whole = (self.base.masses(each, values) for each in (sets.observed, sets.window))
        is_lost = whole[0] < LEAST_WINDOW
        rows -= np.where(is_lost, 0, whole)
        rows[0, is_lost], rows[1:, is_lost] = -np.inf, 0
        return rows

    def bends(self, sets: Windowed, eta: PerParameter, moving: Iterable[int]) -> Iterator[Floats]:
        """Take the base family's own second derivatives, if it has any."""
        if type(self.base).bends is Family.bends:
            return super().bends(sets, eta, moving)
        both = (self.base.bends(each, eta, moving) for each in (sets.observed, sets.window))
        return map(np.subtract, *both)

    def starts(self, sample: Sample) -> Guess:
        """Start as without truncation, and also outside the windows."""
        is_closed = self.base.sides(sample.sets.window).all(axis=1) & bool(self.scale_at)
        return _Outwards(super().starts(sample), self, np.array([-1, 1])[is_closed])

    def sides(self, sets: Windowed) -> Mask:
        """Mark the rows that rule out more than their windows do."""
        return self.base.sides(sets.opened)

    def columns(self, sets: Windowed) -> list[Floats]:
        """Tell the windows apart too."""
        return self.base.columns(sets.observed) + self.base.columns(sets.window)

    def ends(self, sets: Windowed) -> tuple[Floats, Floats] | None:
        """Return the ends that rule out more than their windows do."""
        return self.base.ends(sets.opened)

    def why_no_maximum(
        self, sets: Windowed, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Explain a search that ended with the mass draining out of the windows."""
        if not far or self.base.rows(sets.window, eta)[0].min() > np.log(SLIVER):
            return self.base.why_no_maximum(sets.observed, eta, flat, far)
        is_flat = isinstance(sets.observed, Delays) and not sets.observed.growth.any()
        hint = " In a growing epidemic, first give its rate to delay(...) as growth=." * is_flat
        return (
            f"{listing(far, 12)} {'runs' if len(far) == 1 else 'run'} away under truncation: the "
            f"fit keeps improving as the windows hold an ever smaller part of the {self.name} "
            "distribution. The data do not show where the rest of it lies. Try another family, or "
            f"hold a parameter still with fixed=.{hint}"
        )


class _Outwards(Guess):
    """The distribution may be centred outside the windows, and be wider than they show.

    On a side where every window is `closed`, a far tail may fit better than the nearest mode.
    """

    def __init__(self, inner: Guess, family: Family, closed: Floats) -> None:
        self.inner, self.family, self.levels, self.unit = inner, family, inner.levels, inner.unit
        self.other_units, self.closed = inner.other_units, closed

    def moves(self) -> list[PerParameter]:
        powers = [each.power for each in self.family.parameters[1:]]
        near = [[side * self.unit, *(0.7 * (each > 0) for each in powers)] for side in (-2, 2)]
        wider = [FAR_WIDER / each if each else 0.0 for each in powers]
        far = [[side * FAR * self.unit, *wider] for side in self.closed]
        return [*self.inner.moves(), *near, *far]

    def prior_scales(self) -> list[tuple[Any, float]]:
        return self.inner.prior_scales()

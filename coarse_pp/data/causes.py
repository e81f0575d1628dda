"""Times of events that have one of several competing causes."""

from typing import Any

import numpy as np

from coarse_pp.data.counts import Counts
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Mask

MOST_CAUSES = 20

type Cause = str | int


class Failures(Intervals):
    """Intervals that hold the times of events, each with the causes that it may have had.

    Attributes
    ----------
    causes : list
        Every cause, as text or as whole numbers.
    cells : ndarray
        Marks each row's possible causes, shaped (causes, rows). A censored row has them all.
    """

    def __init__(self, times: Intervals, causes: list[Cause], cells: Mask) -> None:
        vars(self).update(vars(times))
        self.causes, self.cells = causes, cells

    def __getitem__(self, rows: Any) -> "Failures":
        return Failures(super().__getitem__(rows), self.causes, self.cells[:, rows])

    def _narrowed(self, lower: Floats, upper: Floats) -> "Failures":
        return Failures(Intervals(lower, upper), self.causes, self.cells)

    @property
    def is_event(self) -> Mask:
        """Marks the rows whose event is known to have happened."""
        return self.upper < np.inf

    @property
    def alone(self) -> Mask:
        """Marks the events that are known to be of each cause, shaped (causes, rows)."""
        return self.cells & (self.is_event & (self.cells.sum(axis=0) == 1))

    @property
    def is_masked(self) -> Mask:
        """Marks the events that may have had more than one cause."""
        return self.is_event & (self.cells.sum(axis=0) > 1)

    def of_cause(self, at: int) -> Intervals:
        """Return rough times of one cause, with every event that may be its own.

        The other events are censored in the middle of their intervals.
        """
        middles = np.where(self.is_event, (self.lower.clip(0) + self.upper) / 2, self.lower)
        own = self.cells[at]
        return Intervals(np.where(own, self.lower, middles), np.where(own, self.upper, np.inf))

    def inseparable(self) -> list[list[int]]:
        """Group the positions of causes that only ever occur together."""
        together: dict[bytes, list[int]] = {}
        for at, row in enumerate(self.cells):
            if (row & self.is_event).any():
                together.setdefault(row.tobytes(), []).append(at)
        return [group for group in together.values() if len(group) > 1]

    def tally(self, weights: Floats) -> Counts:
        """Weigh the events of each cause, and those whose cause is masked."""
        pairs = zip(self.causes, self.alone, strict=True)
        known = {f"of {cause!r}": float(weights @ rows) for cause, rows in pairs}
        return known | {"with a masked cause": float(weights @ self.is_masked)}

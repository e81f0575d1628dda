"""The product-limit estimate, with Greenwood's variance."""

from functools import cached_property

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.nonparametric.sample import CurveSample
from coarse_pp.nonparametric.steps import Steps


class EventTable:
    """The distinct times of events among right-censored rows, and who is at risk at each.

    Row i is at risk at ``times[first[i]:stop[i]]``, and any event of its own is at the last.
    """

    def __init__(self, sample: CurveSample) -> None:
        exits, entries = sample.observed.lower, sample.low
        self.weights, self.is_event = sample.weights, sample.observed.is_exact
        distinct, ranks = np.unique(exits, return_inverse=True)
        has_event = np.bincount(ranks, self.is_event) > 0
        self.times, self.stop = distinct[has_event], np.cumsum(has_event)[ranks]
        # As in `npmle`, an event at the row's own entry counts. At the earliest entry, it shows
        # that all who enter then are at risk.
        on_entry, is_earliest = self.is_event & (exits == entries), entries == entries.min()
        on_entry |= is_earliest & on_entry[is_earliest].any()
        self.first = np.searchsorted(self.times, entries, "right") - on_entry

    def events(self, rows: Indices | slice = slice(None)) -> Floats:
        """Weigh the events of these rows at each time."""
        weights = self.weights[rows] * self.is_event[rows]
        return np.bincount(self.stop[rows], weights, len(self.times) + 1)[1:]

    def at_risk(self, rows: Indices | slice = slice(None)) -> Floats:
        """Weigh those of these rows that are at risk at each time."""
        leaving, entering = (
            np.bincount(ends[rows], self.weights[rows], len(self.times) + 1)
            for ends in (self.stop, self.first)
        )
        return sums_from(leaving - entering)[1:]

    def residuals(self, values: Floats, hazards: Floats) -> Floats:
        """Return each row's value at its event, less what the hazards lead one to expect."""
        expected = np.append(0, np.cumsum(values * hazards))
        own = np.append(0, values)[self.stop] * self.is_event
        return own - expected[self.stop] + expected[self.first]


class KaplanMeier(Steps):
    """The estimate from exact and right-censored rows, which may enter late."""

    def __init__(self, sample: CurveSample) -> None:
        self._sets = sets = EventTable(sample)
        events, at_risk, times = sets.events(), sets.at_risk(), sets.times
        # Weights that are not whole leave rounding errors where nobody is left.
        is_fatal = at_risk - events < 1e-6 * sample.weights.min() + 1e-14 * at_risk
        self._size = size = int(np.argmax(np.append(is_fatal, True)))
        last = sample.observed.lower.max()
        ends = (last, np.inf)
        if size < len(times) and times[size] < last and np.any(sample.low >= times[size]):
            self.emptied = times[size]
            ends = (np.nextafter(times[size], -np.inf), np.inf)
        elif size < len(times):
            ends = (times[size], times[size])
        self.lower, self.upper = (np.append(times[:size], end) for end in ends)
        self._hazards, self._survivors = (events / at_risk)[:size], (at_risk - events)[:size]
        self.survival = np.concatenate([[1], np.cumprod(1 - self._hazards), [0]])

    @cached_property
    def variances(self) -> Floats:
        """Greenwood's formula."""
        return self.survival**2 * np.pad(np.cumsum(self._hazards / self._survivors), 1)

    def variance(self, slopes: Floats) -> float:
        """Add the parts of the hazards, which are uncorrelated."""
        return float(self._beyond(slopes) ** 2 @ (self._hazards / self._survivors))

    def influence(self, slopes: Floats) -> Floats:
        """Weigh each row's martingale residuals."""
        rest = (0, len(self._sets.times) - self._size)
        values = -self._beyond(slopes) / self._survivors
        return self._sets.residuals(np.pad(values, rest), np.pad(self._hazards, rest))

    def _beyond(self, slopes: Floats) -> Floats:
        return sums_from((slopes * self.survival)[1:-1])


class Flipped(Steps):
    """The estimate from exact and left-censored rows. A nondetect is below a value at its limit."""

    def __init__(self, sample: CurveSample) -> None:
        self._mirror = mirror = KaplanMeier(sample.flipped())
        self.lower, self.upper = 0 - mirror.upper[::-1], 0 - mirror.lower[::-1]
        self.survival = 1 - mirror.survival[::-1]
        self.emptied = mirror.emptied and -mirror.emptied

    @property
    def variances(self) -> Floats:
        """Those of the mirror image."""
        return self._mirror.variances[::-1]

    def variance(self, slopes: Floats) -> float:
        """Return that of the mirror image."""
        return self._mirror.variance(slopes[::-1])

    def influence(self, slopes: Floats) -> Floats:
        """Return that of the mirror image."""
        return self._mirror.influence(-slopes[::-1])


def sums_from(values: Floats) -> Floats:
    """Add each value to all that follow it."""
    return np.cumsum(values[::-1])[::-1]

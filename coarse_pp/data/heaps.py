"""Reports that each person rounded to one of several steps, without saying which."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, listing, refuse_rows

MOST_STEPS = 8  # A row's steps are the bits of a byte.
# How far from a multiple a report may be, in finest steps: enough for single precision.
SLACK = 0.01
# Beside exact values, only the error of single precision is forgiven, within this range of steps.
SINGLE_PRECISION, SLACK_BESIDE_EXACT = 2e-7, (1e-14, 1e-4)


class Grids(NamedTuple):
    """The rising `steps` that people round to. A tie goes up, and a step of 0 is no rounding."""

    steps: tuple[float, ...]
    counts: bool

    @classmethod
    def of(cls, steps: Sequence[float], counts: bool) -> "Grids":
        """Check the steps, and sort them."""
        if not 2 <= len(steps) <= MOST_STEPS:
            raise DataError(
                f"heaped takes from 2 to {MOST_STEPS} steps, as in heaped(y, 1, 5, 10). "
                "If everyone rounded to the same step, write rounded(y, 5)."
            )
        if not all(0 <= step < np.inf for step in steps):
            raise DataError("A step of heaped must be finite and not negative.")
        if counts and any(step % 1 for step in steps):
            raise DataError("Under a family of counts, each step of heaped is a whole number.")
        grids = cls(tuple(sorted(abs(float(step)) for step in steps)), counts)
        if len(set(grids.labels)) < len(steps) or (counts and grids.steps[:2] == (0, 1)):
            same = " For a count, 0 and 1 both mean that it is exact." * counts
            raise DataError(f"The steps of heaped must all differ.{same}")
        return grids

    @property
    def labels(self) -> list[str]:
        """The steps as text."""
        return [f"{step:.10g}" if step % 1 == 0 else f"{step:g}" for step in self.steps]

    @property
    def spacings(self) -> Floats:
        """The distance between the reports of each step, which for an exact count is 1."""
        return np.maximum(self.steps, float(self.counts))

    def slack(self, values: Floats) -> Any:
        """Return how far each value may be from a multiple, and still be that multiple."""
        first, second = self.spacings[:2]
        if self.counts:
            return 0.0
        if first:
            return SLACK * min(first, second - first)
        return np.clip(SINGLE_PRECISION * np.abs(values), *np.multiply(SLACK_BESIDE_EXACT, second))

    def rounded(self, values: Floats, chosen: Indices) -> Floats:
        """Return the reports of true values, given the position of each one's step."""
        steps = self.spacings[chosen]
        with np.errstate(all="ignore"):
            return np.where(steps > 0, steps * np.floor(values / steps + 0.5), values)

    @np.errstate(invalid="ignore")
    def behind(self, least: Floats, greatest: Floats) -> tuple[Floats, Floats, Mask]:
        """Return the true values that each step turns into a report between these two.

        These are the lower ends, the upper ends, and marks on the steps that can give such a
        report, all shaped (steps, rows).
        """
        lower, upper = np.empty((2, len(self.steps), len(least)))
        applies = np.empty(lower.shape, bool)
        low, high = least - self.slack(least), greatest + self.slack(greatest)
        for at, step in enumerate(self.spacings):
            if step:
                first, last = np.ceil(low / step), np.floor(high / step)
                lower[at], upper[at] = (first - 0.5) * step, (last + 0.5) * step
                applies[at] = first <= last
        if self.counts:
            return np.ceil(lower).clip(0), np.ceil(upper) - 1, applies
        if not self.steps[0]:  # An exact value has no chance of being a multiple.
            lower[0], upper[0] = least, greatest
            applies[0] = (least < greatest) | ~applies[1:].any(axis=0)
        return lower, upper, applies


class Readings(NamedTuple):
    """The intervals that rows may stand for, one row's after another's.

    Each has its row and the position of its step.
    """

    lower: Floats
    upper: Floats
    rows: Indices
    steps: Indices


class Heaps(Intervals):
    """Rows whose reports lie between `least` and `greatest`, both included.

    For an observed row those are the report itself, and the interval's ends hold every true value
    that may be behind it. For a truncation window, the ends are its limits as they were given.
    """

    def __init__(self, ends: Intervals, grids: Grids, least: Floats, greatest: Floats) -> None:
        self._bounds, self._includes = ends._bounds, ends._includes
        self.grids, self.least, self.greatest = grids, least, greatest

    @classmethod
    def of(
        cls, reports: Floats, grids: Grids, outcome: str = "the value", labels: Any = None
    ) -> "Heaps":
        """Read reports, and refuse those that no step gives."""
        refuse_rows(~np.isfinite(reports), f"{outcome} is infinite", labels)
        if grids.counts:
            Intervals(reports, reports).as_counts(labels)
        lower, upper, applies = grids.behind(reports, reports)
        finer = "Add the step that such values were recorded to, or 0 if they are exact"
        why = f"{outcome} is not a multiple of any of the steps {listing(grids.labels, MOST_STEPS)}"
        refuse_rows(~applies.any(axis=0), f"{why}. {finer}", labels)
        ends = Intervals(
            lower.min(axis=0, where=applies, initial=np.inf),
            upper.max(axis=0, where=applies, initial=-np.inf),
        )
        return cls(ends, grids, reports, reports)

    def __getitem__(self, rows: Any) -> "Heaps":
        least = self.least[rows]
        greatest = least if self.greatest is self.least else self.greatest[rows]
        return Heaps(super().__getitem__(rows), self.grids, least, greatest)

    @property
    def reports(self) -> Floats:
        """What was reported in each observed row."""
        return self.least

    def windows(self, limits: Intervals, labels: Any = None) -> "Heaps":
        """Return the truncation windows of these reports, and refuse a report outside its own.

        A continuous window is (low, high], unless some report is at its low end.
        """
        grids, lower, upper = self.grids, limits.lower, limits.upper
        closed = Heaps(limits, grids, lower, upper)
        why = "the report lies outside the truncation window, so it could not have been observed"
        refuse_rows(~closed.admit(self.reports), why, labels)
        opened = Heaps(limits, grids, lower + 2 * grids.slack(lower), upper)
        return opened if opened.admit(self.reports).all() else closed

    def closed_like(self, fitted: Any) -> "Heaps":
        """Let these windows hold their low ends, if the `fitted` ones do."""
        is_closed = fitted is not None and np.array_equal(fitted.least, fitted.lower)
        return Heaps(self, self.grids, self.lower, self.upper) if is_closed else self

    def admit(self, reports: Floats) -> Mask:
        """Mark the rows whose range holds the given report."""
        slack = self.grids.slack(reports)
        return (self.least <= reports + slack) & (reports - slack <= self.greatest)

    def finest(self) -> Intervals:
        """Return the sets that the reports would be, had all used the finest step."""
        reports, half = self.reports, 0 if self.grids.counts else self.grids.steps[0] / 2
        return Intervals(reports - half, reports + half)

    def behind(self) -> tuple[Floats, Floats, Mask]:
        """Return each step's interval of true values in each row, and whether it has one."""
        return self.grids.behind(self.least, self.greatest)

    @cached_property
    def readings(self) -> Readings:
        """The intervals of the steps that apply, laid flat."""
        lower, upper, applies = self.behind()
        rows, steps = np.divmod(np.flatnonzero(applies.T), len(applies))
        places = steps * len(self) + rows
        return Readings(lower.take(places), upper.take(places), rows, steps)

    @cached_property
    def patterns(self) -> Indices:
        """The steps that apply to each row, as the bits of a number."""
        return np.packbits(self.behind()[2], axis=0, bitorder="little")[0].astype(np.intp)

    def rough_shares(self, weights: Floats) -> Floats:
        """Estimate the share of each step, as if the true values were spread evenly."""
        size, spacings = len(self.grids.steps), self.grids.spacings
        totals = np.bincount(self.patterns, weights)
        (seen,) = np.nonzero(totals)
        masses = (seen >> np.arange(size)[:, None] & 1) * np.where(spacings, spacings, 1)[:, None]
        shares = np.full(size, 1 / size)
        for _ in range(30):
            shares *= masses @ (totals[seen] / (shares @ masses)) / totals.sum()
        return shares

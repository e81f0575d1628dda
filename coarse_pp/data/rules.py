"""Rules by which true values become intervals: limits, rounding and bins."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coarse_pp.data.intervals import Intervals, snap_ends
from coarse_pp.data.numbers import as_ends
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, listing, refuse_rows


class Described(ABC):
    """A rule for numbers or for points, which is printed as the words for what it does."""

    @abstractmethod
    def describe(self) -> str:
        """Say what the rule does, in a phrase."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.describe()})"


class Rule(Described):
    """A way of turning each true value into the interval that is recorded."""

    _per_row: ClassVar[tuple[str, ...]] = ()
    _shared: ClassVar[tuple[str, ...]] = ()
    counts: bool

    def coarsen(self, values: ArrayLike) -> Intervals:
        """Return the interval that would be recorded for each true value.

        Parameters
        ----------
        values : array_like
            One finite number for each row.

        Returns
        -------
        Intervals
            Under a rule for counts, their ends are whole numbers, both included.
        """
        values = as_ends(values, "values", np.nan)
        refuse_rows(np.isnan(values), "the value is missing")
        for name in self._per_row:
            if (rows := len(getattr(self, name))) not in (1, len(values)):
                raise DataError(f"The rule is for {rows:,} rows, not {len(values):,}.")
        intervals = self._intervals(values)
        return intervals.as_counts() if self.counts else intervals

    def rows(self, chosen: Any) -> Self:
        """Return the rule for some of the rows, given as a mask, positions or a slice."""
        arrays = self.arguments()
        arrays |= {name: arrays[name][chosen] for name in self._per_row if len(arrays[name]) != 1}
        return type(self)(**arrays)

    @abstractmethod
    def _intervals(self, values: Floats) -> Intervals: ...

    def arguments(self) -> dict[str, NDArray]:
        """Return the arguments that make this rule, each as a one-dimensional array."""
        names = (*self._per_row, *self._shared)
        return {name: getattr(self, name) for name in names} | {"counts": np.array([+self.counts])}


class Limits(Rule):
    """Values between two limits are exact, and those at or beyond a limit are censored at it.

    Parameters
    ----------
    lower, upper : float or array_like, optional
        One limit for all rows, or one for each. None and NaN are no limit.
    counts : bool
        Whether the values are counts.

    Examples
    --------
    >>> cp.Limits(lower=0.05).coarsen([0.01, 0.3]).upper
    array([0.05, 0.3 ])
    """

    _per_row = ("lower", "upper")

    def __init__(
        self, lower: ArrayLike | None = None, upper: ArrayLike | None = None, counts: bool = False
    ) -> None:
        self.lower = _compact(as_ends(lower, "lower limits", -np.inf))
        self.upper = _compact(as_ends(upper, "upper limits", np.inf))
        self.counts = bool(counts)
        if len({len(self.lower), len(self.upper)} - {1}) > 1:
            raise DataError(f"There are {len(self.lower)} lower limits, {len(self.upper)} upper.")
        refuse_rows(self.lower >= self.upper, "the lower limit is not below the upper limit")

    def describe(self) -> str:
        """Say what the rule does, in a phrase."""
        sides = [
            f"at or {side} {_amount(limit, 'limit')}"
            for side, limit in (("below", self.lower), ("above", self.upper))
            if np.isfinite(limit).any()
        ]
        return f"censored {' and '.join(sides)}" if sides else "recorded exactly"

    def _intervals(self, values: Floats) -> Intervals:
        clipped = np.clip(values, self.lower, self.upper)
        return Intervals(
            np.where(values <= self.lower, -np.inf, clipped),
            np.where(values >= self.upper, np.inf, clipped),
        )


class Rounding(Rule):
    """Each value is rounded to the nearest point of a grid. A tie goes up.

    Parameters
    ----------
    step : float or array_like
        The grid's spacing, for all rows or for each. A step of 0 leaves a value exact.
    origin : float
        Any point of the grid.
    counts : bool
        Whether the values are counts.

    Examples
    --------
    >>> cp.Rounding(5).coarsen([11.0]).lower
    array([7.5])
    """

    _per_row = ("step", "origin")

    def __init__(self, step: ArrayLike, origin: ArrayLike = 0.0, counts: bool = False) -> None:
        self.step = _compact(as_ends(step, "steps", np.nan))
        self.origin = _compact(as_ends(origin, "origins", np.nan))
        self.counts = bool(counts)
        if not (np.isfinite(self.step) & (self.step >= 0)).all():
            raise DataError("A step must be finite and not negative.")
        if not np.isfinite(self.origin).all():
            raise DataError("The origin must be finite.")

    def describe(self) -> str:
        """Say what the rule does, in a phrase."""
        if not self.step.any():
            return "recorded exactly"
        return f"rounded to a multiple of {_amount(self.step, 'step')}" + (
            f" from {_amount(self.origin, 'origin')}" if self.origin.any() else ""
        )

    def around(self, points: Floats) -> Intervals:
        """Return the values that round to each of some points of the grid."""
        lower, upper = points - self.step / 2, points + self.step / 2
        if self.counts:
            lower = np.where(self.step > 0, np.maximum(np.ceil(lower), 0), lower)
        return Intervals(lower, upper, includes_upper=self.step == 0)

    def _intervals(self, values: Floats) -> Intervals:
        steps = np.where(self.step > 0, self.step, 1)
        nearest = self.origin + steps * np.floor((values - self.origin) / steps + 0.5)
        return self.around(np.where(self.step > 0, nearest, values))


class Bins(Rule):
    """Each value is replaced by its bin, (one edge, the next].

    Parameters
    ----------
    edges : array_like
        Increasing numbers. The bins below the first and above the last are open.
    counts : bool
        Whether the values are counts. Then the edges 0, 2 and 5 give 0, 1-2, 3-5 and 6 or more.

    Examples
    --------
    >>> cp.Bins([10, 20]).coarsen([3, 15]).upper
    array([10., 20.])
    """

    _shared = ("edges",)

    def __init__(self, edges: ArrayLike, counts: bool = False) -> None:
        edges = as_ends(edges, "edges", np.nan)
        self.edges, self.counts = edges[np.isfinite(edges)], bool(counts)
        if not len(self.edges) or np.isnan(edges).any() or (edges[1:] <= edges[:-1]).any():
            raise DataError("The edges must increase, and at least one must be finite.")

    def describe(self) -> str:
        """Say what the rule does, in a phrase."""
        edges = listing((f"{edge:,.10g}" for edge in self.edges), most=12)
        return f"grouped into bins that end at {edges}"

    def _intervals(self, values: Floats) -> Intervals:
        ends = np.r_[-np.inf, np.floor(self.edges) if self.counts else self.edges, np.inf]
        bins = np.searchsorted(self.edges, values)
        return Intervals(ends[bins], ends[bins + 1], includes_lower=False)


def evident_rule(observed: Intervals, counts: bool = False) -> Rule | None:
    """Find the limits or the bins that all rows share, if they share any."""
    lower, upper, exact = observed.lower, observed.upper, observed.is_exact
    if exact.all():
        return Limits(counts=counts)
    if counts:
        lower = np.where((lower == 0) & ~exact, -np.inf, lower)
    below, above = np.isinf(lower), np.isinf(upper)
    if exact.any() and (exact | (below ^ above)).all():
        floors, ceilings = np.unique(upper[below]), np.unique(lower[above])
        floor, ceiling = floors.max(initial=-np.inf), ceilings.min(initial=np.inf)
        # A count at a limit is censored, but a measurement may be rounded onto it.
        values = lower[exact]
        inside = floor + counts <= values.min() and values.max() <= ceiling - counts
        if len(floors) <= 1 and len(ceilings) <= 1 and inside and floor < ceiling:
            return Limits(floor, ceiling, counts)
    if exact.any() and not counts:
        return None
    lower = lower - counts
    # Sorting a large table is slow, and its first rows usually show that the sets overlap.
    if not _are_bins(*snap_ends(lower[:1000], upper[:1000])).all():
        return None
    lower, upper = snap_ends(lower, upper)
    edges = np.unique([lower, upper])
    if not _are_bins(lower, upper).all() or not np.isfinite(edges).any():
        return None
    if counts:
        edges = np.union1d(edges[edges >= 0], _lone_counts(lower, upper, exact))
    return Bins(edges, counts)


def _are_bins(lower: Floats, upper: Floats) -> Mask:
    """Mark the intervals that hold no other's end."""
    edges = np.unique([lower, upper])
    return np.searchsorted(edges, upper) - np.searchsorted(edges, lower) == 1


def detection_rule(observed: Intervals, limits: Floats) -> Rule | None:
    """Return the rule of these detection limits, one for each row, if they explain every row."""
    undetected = np.isinf(observed.lower) & (observed.upper == limits)
    detected = observed.is_exact & (observed.lower >= limits)
    return Limits(limits) if (undetected | detected).all() else None


def _lone_counts(below: Floats, upper: Floats, exact: Mask) -> Floats:
    """List the counts that no row has, but that lie among exact ones and so would be exact too."""
    if not exact.any() or np.ptp(upper[exact]) > len(upper):
        return np.empty(0)
    span = np.arange(upper[exact].min(), upper[exact].max())
    starts, ends = np.sort(below[~exact]), np.sort(upper[~exact])
    return span[np.searchsorted(starts, span) == np.searchsorted(ends, span)]


def _compact(values: Floats) -> Floats:
    return values[:1].copy() if (values == values[:1]).all() else values


def _amount(values: Floats, noun: str) -> str:
    return f"{values[0]:,.10g}" if len(values) == 1 else f"each row's {noun}"

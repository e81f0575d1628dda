"""Delays between two events, each of which is known only to lie in a window."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from coarse_pp.data.dates import holds_dates, read_dates
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.numbers import as_ends
from coarse_pp.data.types import Floats, Mask
from coarse_pp.data.windows import read_window
from coarse_pp.errors import DataError, refuse_rows

# The most that growth times an exposure's width may be. No epidemic comes near it.
MOST_TILT = 100
# A column with more than this share of whole numbers is meant as days, if it has so many rows.
MOSTLY, ENOUGH_ROWS = 0.8, 10
_DAY = pd.Timedelta(days=1)

type Times = pd.Series | Floats


class Delays(Intervals):
    """Immutable observations of the time from an exposure to an onset, both known to windows.

    ``Delays(exposure_date, onset_date)`` gives each event one day. Two columns of whole numbers
    are days too, and with fractions throughout they are exact times.

    Parameters
    ----------
    exposure_lower, exposure_upper : array_like
        The first event's window, in numbers or dates. Equal numbers are a known time. A date is
        its whole day, unless the event's other rows show that it is the moment of midnight.
    onset_lower, onset_upper : array_like
        The second event's, on the same calendar. An open end is infinite or missing.
    growth : float or array_like
        The exposure's density in its window goes as ``exp(growth * time)``. At 0 it is uniform.
    row_labels : sequence, optional
        What error messages call the rows. By default, their positions from 0.

    Attributes
    ----------
    lower, upper : ndarray
        The least and the greatest delay that each row allows. Not all between are alike, so these
        alone give a biased fit.
    windows : ndarray
        The four ends and the growth, shaped (n, 5). Dates are in days since 1970.

    Raises
    ------
    DataError
        If a window is reversed, an exposure has an open end, or dates or day numbers are mixed
        with other numbers.

    Examples
    --------
    >>> cp.Delays(["2024-03-01", "2024-03-02"], ["2024-03-06", "2024-03-04"]).upper
    array([6., 3.])
    """

    windows: Floats
    calendar: "Calendar"

    def __init__(
        self,
        exposure_lower: ArrayLike,
        exposure_upper: ArrayLike,
        onset_lower: ArrayLike | None = None,
        onset_upper: ArrayLike | None = None,
        growth: ArrayLike = 0.0,
        *,
        row_labels: Sequence[Any] | NDArray | None = None,
    ) -> None:
        given = [exposure_lower, exposure_upper, onset_lower, onset_upper]
        is_short = onset_lower is None and onset_upper is None
        times = list(map(parsed_times, given[:2] if is_short else given))
        rates = as_ends(growth, "growth rates", np.nan)
        if len(lengths := {len(each) for each in [*times, rates]} - {1}) > 1:
            raise DataError(f"The ends and the growth have different lengths: {sorted(lengths)}.")
        calendar = Calendar.of(times)
        if is_short and not (calendar.is_dated or calendar.numbers_days):
            _refuse_stray_fractions(times, row_labels)
        events = [times[:1], times[1:]] if is_short else [times[:2], times[2:]]
        (early, late), (opens, closes) = (calendar.window(*each) for each in events)
        opens = np.where(np.isnan(opens), -np.inf, opens)
        closes = np.where(np.isnan(closes), np.inf, closes)
        windows = np.column_stack(np.broadcast_arrays(early, late, opens, closes, rates))
        refuse_invalid(windows, row_labels)
        vars(self).update(vars(Delays.of(windows, calendar)))

    @staticmethod
    def of(windows: Floats, calendar: "Calendar | None" = None) -> "Delays":
        """Make delays from the `windows` of others, without checking them again."""
        made, (early, late, opens, closes, _) = object.__new__(Delays), windows.T
        Intervals.__init__(made, opens - late, closes - early)
        made.windows, made.calendar = np.array(windows, float, order="C"), calendar or Calendar()
        made.windows.flags.writeable = False
        return made

    @cached_property
    def exposure_width(self) -> Floats:
        """The width of each exposure window."""
        return self.windows[:, 1] - self.windows[:, 0]

    @property
    def growth(self) -> Floats:
        """The growth rate in each exposure window."""
        return self.windows[:, 4]

    def _with_onset(self, lower: ArrayLike, upper: ArrayLike) -> "Delays":
        """Return the same exposures with other onset windows, whose ends are numbers."""
        windows = self.windows.copy()
        windows[:, 2], windows[:, 3] = lower, upper
        return Delays.of(windows, self.calendar)

    def _window(self, low: Any, high: Any, row_labels: Any = None) -> "Delays":
        """Return the truncation windows, given the first and last moment or day of any onset."""
        ends = [
            None if end is None else self.calendar.limit(parsed_times(end), is_last)
            for end, is_last in [(low, False), (high, True)]
        ]
        window = read_window(ends, len(self), False, row_labels)
        return self._with_onset(window.lower, window.upper)

    def _within(self, window: "Delays", row_labels: Any = None) -> "Delays":
        """Return the part of each onset that lies in its truncation `window`."""
        onset, allowed = (Intervals(*each.windows.T[2:4]) for each in (self, window))
        onset = onset.cut(allowed, False, row_labels)
        return self._with_onset(onset.lower, onset.upper)

    def __getitem__(self, rows: Any) -> "Delays":
        return Delays.of(np.atleast_2d(self.windows[rows]), self.calendar)

    def __repr__(self) -> str:
        return f"Delays({len(self):,} rows)"


def refuse_delays(observed: Any, task: str) -> None:
    """Refuse delays in a task that would take them for the intervals between their ends."""
    if isinstance(observed, Delays):
        raise DataError(
            f"{task} cannot average over a delay's exposure window, and the plain interval from "
            "the least delay to the greatest would be biased. Use cp.fit with the response "
            "delay(...). Its family 'spline_hazard' assumes little about the distribution."
        )


def refuse_invalid(windows: Floats, row_labels: Any = None) -> None:
    """Refuse the rows of `Delays.windows` that have no likelihood."""
    early, late, opens, closes, growth = windows.T
    why = (
        "the exposure has an open end, so it cannot be spread over its window. Give the earliest "
        "and the latest time at which it could have been"
    )
    refuse_rows(~np.isfinite(early) | ~np.isfinite(late), why, row_labels)
    refuse_rows(early > late, "the exposure window ends before it starts", row_labels)
    refuse_rows(~(opens <= closes), "the onset window ends before it starts", row_labels)
    refuse_rows((opens == np.inf) | (closes == -np.inf), "the onset is infinite", row_labels)
    refuse_rows(~np.isfinite(growth), "the growth rate is missing or infinite", row_labels)
    why = (
        f"the growth rate times the exposure's width is beyond {MOST_TILT}. Give the rate for each "
        "unit of time, such as 0.1 for about 10% a day"
    )
    refuse_rows(np.abs(growth) * (late - early) > MOST_TILT, why, row_labels)


@dataclass(frozen=True)
class Calendar:
    """How the events' times are given.

    Attributes
    ----------
    is_dated : bool
        Whether they are dates, and not numbers.
    numbers_days : bool
        Whether a whole number stands for a whole day.
    zone : tzinfo or None
        The zone of any times of day. Without those, a day counts as 1 however the clocks change.
    """

    is_dated: bool = False
    numbers_days: bool = False
    zone: tzinfo | None = None

    @classmethod
    def of(cls, times: list[Times]) -> "Calendar":
        """Find how two columns of days, or four of ends, are meant."""
        dated = [each for each in times if isinstance(each, pd.Series)]
        if not dated:
            return cls(numbers_days=len(times) == 2 and all(map(_are_whole, times)))
        zones = [each.dt.tz for each in dated if each.dt.tz and not _are_whole(_on_clock(each))]
        return cls(True, zone=zones[0] if zones else None)

    def window(self, lower: Times, upper: Times | None = None) -> tuple[Floats, Floats]:
        """Return the start and the end of an event that has one column, or one for each end."""
        start, is_day = self._read(lower)
        if upper is None:
            return start, start + is_day
        end, ends_day = self._read(upper)
        are_days = self.is_dated and _are_bare(end, is_day & ends_day)
        # A reversed window must not pass for an empty one.
        is_reversed = np.where(are_days & ends_day & ~is_day, end + 1 <= start, end < start)
        return start, end + (are_days & ends_day & ~is_reversed)

    def limit(self, times: Times, is_last: bool) -> Floats:
        """Return an end of truncation. A last day is observed to its end."""
        return self.window(times)[is_last]

    def _read(self, times: Times) -> tuple[Floats, Mask]:
        """Return numbers, and mark those that are blank or stand for a whole day."""
        is_dated = isinstance(times, pd.Series)
        if is_dated != self.is_dated and (is_dated or np.isfinite(times).any()):
            raise DataError(
                "A delay's times are a mix of dates and numbers. Give the exposure, the onset and "
                "any end of truncation on one calendar: all as dates, or all as numbers."
            )
        if not isinstance(times, pd.Series):
            return times, _is_whole(times) & (self.numbers_days or self.is_dated)
        is_day = _is_whole(days := _on_clock(times))
        if self.zone is None:
            return days, is_day
        if times.dt.tz is None and not is_day.all():
            raise DataError("Only some of a delay's times have a time zone. Give all or none one.")
        if times.dt.tz is None:
            times = times.dt.tz_localize(self.zone, np.ones(len(times), bool), "shift_forward")
        return _on_clock(times.dt.tz_convert("UTC")), is_day


def _refuse_stray_fractions(times: list[Any], row_labels: Any) -> None:
    """Refuse day numbers that some fractions would turn into exact times."""
    for each in times:
        known = each[np.isfinite(each)]
        if len(known) >= ENOUGH_ROWS and np.ptp(known) and _is_whole(known).mean() > MOSTLY:
            why = (
                "a time has a fraction, but others look like whole days, so it is unclear which "
                "are exact. Give all four ends: delay(a, a + 1, b, b + 1) for days, "
                "delay(a, a, b, b) for exact times, or columns that mix them"
            )
            is_whole = np.broadcast_arrays(*map(_is_whole, times))
            refuse_rows(~(is_whole[0] & is_whole[1]), why, row_labels)


def _are_bare(ends: Floats, is_midnight: Mask) -> bool:
    """Tell whether midnight is so much commoner than any other time that it stands for none."""
    ends, is_midnight = np.broadcast_arrays(ends, is_midnight)
    if is_midnight.all():
        return True
    is_known = np.isfinite(ends)
    minutes = np.rint(ends[is_known & ~is_midnight] % 1 * 24 * 60).astype(int)
    rival = np.bincount(minutes).max(initial=0)
    # The margin is what chance would seldom give the one time of day over another.
    return bool(np.sum(is_known & is_midnight) > rival + 3 * np.sqrt(2 * rival))


def parsed_times(given: Any) -> Times:
    """Read dates as a column, and anything else as numbers."""
    if np.ndim(given) <= 1:
        column = given if isinstance(given, pd.Series) else pd.Series(np.atleast_1d(given))
        if column.dtype.kind in "MO" and holds_dates(column):
            return read_dates(column)
    return as_ends(given, "times of the events", np.nan)


def _on_clock(dates: pd.Series) -> Floats:
    """Return the days since 1970, as a local clock shows them."""
    return ((dates.dt.tz_localize(None) - pd.Timestamp(0, unit="s")) / _DAY).to_numpy(float)


def _is_whole(days: Floats) -> Mask:
    return ~(days > np.floor(days))


def _are_whole(days: Any) -> bool:
    return bool(_is_whole(days).all())

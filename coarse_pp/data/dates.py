"""Columns of dates and durations. pandas reads each spelling, once the day's place is settled."""

from datetime import date
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from coarse_pp.data.cells import MISSING_NUMBER
from coarse_pp.data.distinct import DistinctCells
from coarse_pp.errors import DataError, choice

ORDERS = ("dmy", "mdy", "ymd")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_DAY, _YEAR, _GAP = r"\d\d?(?:st|nd|rd|th)?", r"(?:\d{4}|\d\d)", "[-/., ]"
_IN_DIGITS = r"(?:\d{4}|\d\d?) ?[-/.] ?\d\d? ?[-/.] ?(?:\d{4}|\d\d?)"
_COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_IN_WORDS = (
    rf"(?:[a-z]{{3,9}},? )?(?:{_DAY}{_GAP}*(?:of )?{_MONTH}{_GAP}*{_YEAR}|"
    rf"{_MONTH}{_GAP}*{_DAY}{_GAP}+{_YEAR}|\d{{4}}{_GAP}*{_MONTH}{_GAP}*{_DAY})"
)
# These cannot be read, but must not pass for the levels of a factor.
_FOREIGN = r"\d\d?\.? (?:de )?[^ 0-9]{3,} (?:de )?\d{4}"
_CLOCK = (
    r"(?:,? |t|:)(\d\d?:\d\d(?::\d\d(?:\.\d+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[-+]\d\d(?::?\d\d)?)?)"
)
_ZONE = r"z|utc|gmt|[-+]"
_DURATION = r"[-+]?\d+(?:\.\d+)? days?(?:,? \+?\d\d?:\d\d:\d\d(?:\.\d+)?)?"
_HOURS = r"\d+:\d\d:\d\d(?:\.\d+)?"
_SAMPLE = 200
_LONGEST_SPAN = 90  # years, among dates that leave out the century


def check_order(order: str | None) -> str | None:
    """Return the ``date_order`` option in lower case, or refuse it."""
    return None if order is None else choice("date_order", order, ORDERS)


def holds_dates(column: pd.Series) -> bool:
    """Tell whether a column is meant as dates, which is so if half of its cells look like them."""
    if column.dtype.kind in "Mmb":
        return column.dtype.kind == "M"
    if column.dtype.kind in "iuf":
        # About one number in 25 of this size is a date such as 20210304, so nearly all must be.
        few = column.iloc[:: len(column) // _SAMPLE + 1].to_numpy(float, na_value=np.nan)
        if not ((few > 19e6) & (few < 21e6)).any():
            return False
        return bool(sample_texts(column).str.fullmatch(_COMPACT).mean() >= 0.9)
    days = sample_texts(column).str.replace(_CLOCK, "", regex=True)
    is_date = days.str.fullmatch(f"(?:{_IN_DIGITS}|{_IN_WORDS}|{_FOREIGN})")
    return bool(len(days) and (is_date.mean() >= 0.5 or days.str.fullmatch(_COMPACT).mean() >= 0.9))


def holds_durations(column: pd.Series, hours: bool = False) -> bool:
    """Tell whether text is all durations such as ``3 days`` or, with `hours`, ``36:00:00``."""
    pattern = f"(?:{_DURATION}|{_HOURS})" if hours else _DURATION
    if not len(sample := sample_texts(column)) or not sample.str.fullmatch(pattern).all():
        return False
    return bool(_texts(column.drop_duplicates()).str.fullmatch(pattern).all())


def read_durations(column: pd.Series) -> pd.Series:
    """Return the days in each cell of a column that `holds_durations`."""
    try:
        spans = pd.to_timedelta(_texts(column.reset_index(drop=True)).astype(object))
    except (ValueError, OverflowError) as error:
        raise DataError(f"{column.name} holds a duration that cannot be read: {error}.") from None
    days = (spans / pd.Timedelta(days=1)).reindex(range(len(column)))
    return days.set_axis(column.index).rename(column.name)


def read_dates(column: pd.Series, order: str | None = None, usual: str | None = None) -> pd.Series:
    """Read a column of dates, with or without times of day.

    The `order` of day, month and year in ``03/04/2021`` is by default the one that the column's
    other cells show, or else the one that is `usual` in its table.
    """
    if column.dtype.kind == "M" or infer_dtype(column, skipna=True) in ("date", "datetime"):
        return as_timestamps(column)
    cells = _Cells(column)
    found = pd.Series(pd.NaT, cells.days.index, dtype="datetime64[us]")
    in_digits = cells.in_digits
    if len(in_digits):
        found[in_digits.index] = _in_order(in_digits, order or cells.order(usual))
    others = cells.days.drop(in_digits.index)
    others = others[others.str.fullmatch(f"(?:{_IN_DIGITS}|{_IN_WORDS}|{_COMPACT})")]
    found[others.index] = _parsed(others, "mixed")
    how = f" in the order {order}" if order else ""
    cells.refuse(found.isna(), f"which is not a date{how}. Write dates as 2021-03-04")
    found = cells.with_clocks(cells.in_past_century(found))
    every = found.reindex(range(len(cells.distinct.values)))
    dates = every.array.take(cells.distinct.codes, allow_fill=True)
    return pd.Series(dates, column.index, name=column.name)


def shown_orders(column: pd.Series) -> set[str]:
    """Return the order of day, month and year that a column's own cells settle, if they do."""
    if column.dtype.kind != "O" or (cells := _Cells(column)).in_digits.empty:
        return set()
    return possible if len(possible := cells.possible_orders()) == 1 else set()


def as_timestamps(column: pd.Series) -> pd.Series:
    """Give one type to dates that are stored as dates. Differing time zones become UTC."""
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.ArrowDtype):
        return column
    cells = column.astype(object).where(column.notna(), None)
    zones = {getattr(cell, "tzinfo", None) for cell in cells.dropna().drop_duplicates()}
    if None in zones and len(zones) > 1:
        raise DataError(f"Only some dates of {column.name} have a time zone. Give all or none one.")
    return pd.to_datetime(cells, utc=len(zones) > 1)


class _Cells:
    """The distinct cells of a column, each split into its day and its time of day."""

    def __init__(self, column: pd.Series) -> None:
        self.distinct = DistinctCells.of(column)
        self.texts = _texts(pd.Series(self.distinct.values, dtype=object))
        self.days = self.texts.str.replace(_CLOCK, "", regex=True).str.strip()
        # A year of four digits that comes first is followed by the month, everywhere.
        in_digits = self.days.str.fullmatch(_IN_DIGITS) & ~self.days.str.match(r"\d{4}")
        self.in_digits = self.days[in_digits].str.replace(" ?[-/.] ?", "/", regex=True)

    def refuse(self, chosen: pd.Series, why: str) -> None:
        if chosen.any():
            self.distinct.refuse_first(chosen.idxmax(), why=why)

    @cached_property
    def readings(self) -> dict[str, pd.Series]:
        return {order: _in_order(self.in_digits, order) for order in ORDERS}

    def possible_orders(self) -> set[str]:
        spans = {order: each.max() - each.min() for order, each in self.readings.items()}
        possible = {order for order, each in self.readings.items() if each.notna().all()}
        # Nearly any 25/03/21 could start with the year, but seldom does that bring dates closer.
        if "ymd" in possible and any(spans[each] <= spans["ymd"] for each in possible - {"ymd"}):
            possible.remove("ymd")
        return possible

    def order(self, usual: str | None) -> str:
        readings = self.readings
        by_day, by_month = readings["dmy"].isna(), readings["mdy"].isna()
        self.refuse_half_converted(by_day | by_month)
        if not (possible := self.possible_orders()):
            self.refuse(by_day & by_month, "which is not a date")
            other = self.distinct.cite(by_day.idxmax())
            why = f"with the day first, and {other}, with the month first. Use one order"
            self.refuse(by_month, why)
        first, *others = [usual] if usual and usual in possible else sorted(possible)
        for other in others:
            options = " or ".join(f"date_order={order!r}" for order in sorted(possible))
            why = (
                f"which can be read as two dates. Give the order of day, month and year: {options}"
            )
            self.refuse(readings[first] != readings[other], why)
        return first

    def refuse_half_converted(self, has_one_order: pd.Series) -> None:
        """Refuse what a spreadsheet makes of dates in an order that is not its own.

        It converts those that it can, with day and month swapped, and leaves the others as text.
        """
        stored = [cell for cell in self.distinct.values if isinstance(cell, date)]
        could_swap = all(cell.day <= 12 for cell in stored) and has_one_order.all()
        if could_swap and any(cell.day != cell.month for cell in stored):
            why = (
                "as text, among dates whose day is never above 12. A spreadsheet has probably "
                "swapped their days and months. Correct them or, if they are right, give "
                "the text's date_order="
            )
            self.refuse(has_one_order, why)

    def in_past_century(self, found: pd.Series) -> pd.Series:
        """Put years of two digits in the hundred years that end next year."""
        short = found[~self.days.str.contains(r"\d{4}")]
        centuries = (date.today().year + 1 - short.dt.year) // 100
        for shift in set(centuries) - {0}:
            found[centuries.index[centuries == shift]] += pd.DateOffset(years=100 * shift)
        years = found[short.index].dt.year
        why = "whose century is in doubt. Write years with four digits"
        self.refuse(years < years.max() - _LONGEST_SPAN, why)
        return found

    def with_clocks(self, found: pd.Series) -> pd.Series:
        if self.texts.equals(self.days):
            return found
        clocks = self.texts.astype(object).str.extract(_CLOCK, expand=False).fillna("00:00")
        has_zone = clocks.str.contains(_ZONE)
        if has_zone.any():
            self.refuse(~has_zone, "with no time zone, unlike other cells. Give all or none one")
        days = np.datetime_as_string(found.to_numpy(), "D").astype(object)
        texts = (days + " " + clocks).str.upper()
        times = pd.to_datetime(texts, format="mixed", errors="coerce", utc=bool(has_zone.any()))
        self.refuse(times.isna(), "whose time of day cannot be read")
        return times


def _in_order(days: pd.Series, order: str) -> pd.Series:
    layout = "/".join(f"%{field}" for field in order)
    return _parsed(days, layout.replace("y", "Y")).fillna(_parsed(days, layout))


def _parsed(days: pd.Series, layout: str) -> pd.Series:
    codes, distinct = pd.factorize(days.astype(object))
    found = pd.to_datetime(distinct, format=layout, errors="coerce").as_unit("us")
    return pd.Series(found.take(codes), days.index)


def _texts(cells: pd.Series) -> pd.Series:
    """Spell the cells that are not missing, in lower case and with single spaces."""
    texts = cells.dropna().astype(object).map(str).astype("string[pyarrow]").str.lower()
    texts = texts.str.replace("[\\s\u00a0\u202f]+", " ", regex=True).str.strip()
    texts = texts.str.replace(r"^(\d{8})\.0$", r"\1", regex=True)
    return texts[~texts.isin([*MISSING_NUMBER, "nat"])]


def sample_texts(column: pd.Series) -> pd.Series:
    """Spell a few of the cells that are not missing, from all parts of a column."""
    spaced = _texts(column.iloc[:: len(column) // _SAMPLE + 1])
    return spaced if len(spaced) else _texts(column.dropna().iloc[: 100 * _SAMPLE])

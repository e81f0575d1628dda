"""Reading a column of numbers, typed ranges and pandas intervals, each distinct cell once."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.cells import MISSING_NUMBER, number_pattern, plain_numbers
from coarse_pp.data.gaps import CHOICES, Bands, close_gaps
from coarse_pp.data.intervals import Intervals, as_ends
from coarse_pp.data.spellings import (
    NUMBER,
    POWERS,
    End,
    Spelling,
    is_nondetect,
    normalise,
    read_spelling,
)
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, listing, refuse_rows

type Words = str | float | Iterable[str | float] | None

# These may be written on some cells only. Any other word might be a flag, as the U of "0.05 U" is.
_PLAIN_UNIT = re.compile(
    r".*/.*|year|month|week|day|hour|minute|second|time|child|person|visit|"
    r"[kmun]g|lb|[kcm]m|mile|[md]l|pp[mbt]|°[cf]|ntu"
)
_SAME_UNIT = {"yr": "year", "y": "year", "mo": "month", "wk": "week", "hr": "hour", "h": "hour"}
_SAME_UNIT |= {"min": "minute", "sec": "second", "percent": "%"}
_SAME_UNIT |= {"children": "child", "people": "person"}
_LIKE_A_CODE = re.compile(r"(?i) *[0-9]+(?:[a-jl-z]|st|nd|rd|th) *")
_LIKE_A_DATE = re.compile(
    r".*\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)\b.*|\d+([-/])\d+\2\d+.*"
)


@dataclass(frozen=True)
class _Cells:
    """A column's distinct cells, and each row's position among them (-1 if it is blank)."""

    column: pd.Series
    codes: Indices
    values: list[Any]

    def cite(self, position: int) -> str:
        row = self.column.index[np.argmax(self.codes == position)]
        return f"{str(self.values[position]).strip()!r} in row {row}"

    def refuse(self, positions: list[int], why: str) -> None:
        if positions:
            cells = listing([repr(str(self.values[each]).strip()) for each in positions])
            why = f"{self.column.name} holds {cells}, {why}"
            refuse_rows(np.isin(self.codes, positions), why, self.column.index)

    def refuse_pair(self, first: int, second: int, why: str) -> NoReturn:
        cells = listing(dict.fromkeys(map(self.cite, (first, second))))
        raise DataError(f"{self.column.name} holds {cells}, {why}.")


def check_options(gaps: str | None, decimal: str | None) -> None:
    """Refuse a value that one of these options cannot take."""
    if gaps not in (None, *CHOICES):
        raise DataError(f"gaps must be 'floor', 'round' or 'keep', not {gaps!r}.")
    if decimal not in (None, ".", ","):
        raise DataError(f"The decimal mark must be '.' or ',', not {decimal!r}.")


def blank_out(column: pd.Series, missing: Words) -> pd.Series:
    """Blank the cells that hold one of the words or codes for a missing value."""
    if missing is None:
        return column
    given = missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    words = {normalise(str(word)).removesuffix(".0") for word in given}
    codes, values = pd.factorize(column)
    is_missing = [normalise(str(value)).removesuffix(".0") in words for value in values.tolist()]
    return column.mask(np.array([*is_missing, False])[codes])


def as_column(values: Any) -> pd.Series:
    """Make a named pandas column of a sequence, an array, a Polars column or a single cell."""
    if isinstance(values, pd.DataFrame) or len(getattr(values, "shape", ())) > 1:
        raise DataError("The cells must be one column. For two ends, use Intervals(lower, upper).")
    column = values.to_pandas() if hasattr(values, "to_pandas") else pd.Series(values)
    return column.rename(column.name or "the column")


def parse_column(
    column: pd.Series,
    *,
    counts: bool = False,
    gaps: str | None = None,
    nondetect: ArrayLike | None = None,
    decimal: str | None = None,
    file_decimal: str | None = None,
) -> Intervals:
    """Read a column as `Intervals.parse` describes.

    `file_decimal` is the mark that the rest of the file shows, or "unknown" if it could be either.
    """
    check_options(gaps, decimal)
    cells = _distinct(column)
    codes = cells.codes
    bands, undetected = _read(cells, decimal, file_decimal)
    cells.refuse(
        np.flatnonzero(bands.lower > bands.upper).tolist(), "whose lower end is above its upper end"
    )
    excludes = ~(bands.includes_lower & bands.includes_upper)
    empty = (bands.lower == bands.upper) & excludes
    cells.refuse(np.flatnonzero(empty).tolist(), "which no value can be in")
    bands = close_gaps(
        bands, "keep" if counts else gaps, lambda each: f"{column.name} = {cells.cite(each)}"
    )
    upper, includes_upper = bands.upper[codes], bands.includes_upper[codes]
    if undetected:
        rows = np.isin(codes, undetected)
        upper = np.where(rows, _limits(cells, undetected, nondetect, rows), upper)
        includes_upper &= ~rows
    intervals = Intervals(
        bands.lower[codes],
        upper,
        includes_lower=bands.includes_lower[codes],
        includes_upper=includes_upper,
        row_labels=column.index,
    )
    return intervals.as_counts(column.index) if counts else intervals


def exact_numbers(
    column: pd.Series, *, decimal: str | None = None, file_decimal: str | None = None
) -> Floats:
    """Read cells that are each one amount, such as ``$10,000`` or ``5%``. A blank is NaN."""
    cells = _distinct(column)
    codes = [at for at, cell in enumerate(cells.values) if _LIKE_A_CODE.fullmatch(str(cell))]
    cells.refuse(codes, "which is not a number")
    bands, undetected = _read(cells, decimal, file_decimal)
    is_blank = np.isneginf(bands.lower) & np.isposinf(bands.upper)
    inexact = np.flatnonzero((bands.lower != bands.upper) & ~is_blank).tolist()
    cells.refuse(inexact + undetected, "which is a bound or a range, where one number is needed")
    return np.where(is_blank, np.nan, bands.lower)[cells.codes]


def _distinct(column: pd.Series) -> _Cells:
    try:
        codes, distinct = pd.factorize(column)
    except (TypeError, NotImplementedError):
        raise DataError(f"The column {column.name!r} must hold one value in each cell.") from None
    return _Cells(column, codes, distinct.tolist())


def _limits(
    cells: _Cells, undetected: list[int], nondetect: ArrayLike | None, rows: Mask
) -> Floats:
    if nondetect is None:
        why = (
            "which gives no detection limit. Give it with nondetect=, a number or a column. "
            "If nothing was measured, list the text in missing="
        )
        cells.refuse(undetected, why)
    limits = as_ends(nondetect, "detection limits", np.nan)
    if len(limits) not in (1, len(rows)):
        raise DataError(f"There are {len(limits):,} detection limits for {len(rows):,} rows.")
    why = f"{cells.column.name} is a nondetect, but its limit is missing"
    refuse_rows(rows & ~np.isfinite(limits), why, cells.column.index)
    return limits


def _read(cells: _Cells, decimal: str | None, file_decimal: str | None) -> tuple[Bands, list[int]]:
    """Read the distinct cells and list the nondetects. One last, unbounded band is for blanks."""
    size = len(cells.values) + 1
    ends = np.tile([[-np.inf], [np.inf]], size)
    includes, units = np.ones((2, size), dtype=bool), np.ones(size)
    texts: dict[int, str] = {}
    stored = []
    for at, value in enumerate(cells.values):
        if isinstance(value, str):
            texts[at] = value
        elif isinstance(value, Real | Decimal):
            ends[:, at] = float(value)
            stored.append(at)
        elif isinstance(value, pd.Interval) and isinstance(value.left, Real):
            ends[:, at] = value.left, value.right
            includes[:, at] = value.closed_left, value.closed_right
        else:
            texts[at] = str(value)

    # Plain numbers may all differ, so they are read together and not one by one.
    typed = pd.Series(list(texts.values()), list(texts), dtype="string[pyarrow]").str.strip()
    is_plain = typed.str.fullmatch(f"(?:{number_pattern('.')}|{number_pattern(',')})")
    plain = typed[is_plain]
    spellings, undetected = _spellings(cells, typed[~is_plain])
    digits = [(at, end.digits) for at, each in spellings.items() for end in each[:2] if end]
    numbers = pd.Series([text for _, text in digits], [at for at, _ in digits], dtype=typed.dtype)
    scales = _scales(spellings)
    # pandas 2 warns when an empty series is joined to another.
    numbers = pd.concat([each for each in (plain, numbers) if len(each)] or [plain])
    mark = _mark(cells, numbers, spellings, decimal, file_decimal)
    ends[:, plain.index.to_numpy(int)] = plain_numbers(plain, mark)
    for at, spelling in spellings.items():
        amounts = _amounts(spelling, mark, scales)
        for side, (end, amount) in enumerate(zip(spelling[:2], amounts, strict=False)):
            if end and amount is not None:
                ends[side, at], includes[side, at] = float(amount), end.included
        places = [each.as_tuple().exponent for each in amounts if each is not None]
        units[at] = float(f"1e{min((p for p in places if isinstance(p, int)), default=0)}")
    bare = np.array([*stored, *plain.index], dtype=int)
    _check_units(cells, spellings, scales, bare[ends[0, bare] != 0][:1].tolist())
    return Bands(ends[0], ends[1], includes[0], includes[1], units), undetected


def _spellings(cells: _Cells, texts: pd.Series) -> tuple[dict[int, Spelling], list[int]]:
    spellings, undetected, dates, unread = {}, [], [], []
    for at, typed in zip(texts.index.tolist(), texts.tolist(), strict=True):
        text = normalise(typed)
        if text in MISSING_NUMBER:
            continue
        if is_nondetect(text):
            undetected.append(at)
        elif _LIKE_A_DATE.fullmatch(text[:40]):
            dates.append(at)
        elif spelling := read_spelling(text):
            spellings[at] = spelling
        else:
            unread.append(at)
            if len(unread) > 5:  # there may be a million more
                break
    why = "which is a date. A spreadsheet turns a range such as 1-5 into one, unless it is text"
    cells.refuse(dates, why)
    if unread:
        example = str(cells.values[unread[0]]).strip()
        why = (
            "which is not a number or a range such as <5, 10-20 or 65+. Correct it or, if the "
            f"value is unknown, leave such rows out with missing=[{example!r}]"
        )
        cells.refuse(unread[:5], why + ". Other cells are unreadable too" * (len(unread) > 5))
    return spellings, undetected


def _scales(spellings: dict[int, Spelling]) -> dict[str, int]:
    """Return the column's suffixes. An m is a million only beside money or another suffix."""
    used = {end.scale for each in spellings.values() for end in (each.low, each.high) if end}
    is_million = used - {"", "m"} or any(each.currencies for each in spellings.values())
    return POWERS if is_million else {}


def _amounts(spelling: Spelling, mark: str, scales: dict[str, int]) -> list[Decimal | None]:
    def amount(end: End, scale: str) -> Decimal:
        digits = re.sub(f"[^-+0-9a-z{mark}]", "", end.digits).replace(mark, ".")
        return Decimal(digits).scaleb(scales.get(scale, 0))

    low, high = spelling.low, spelling.high
    amounts = [amount(end, end.scale) if end else None for end in (low, high)]
    if low and high and high.scale and not low.scale:
        # The ends of 10-20k share their suffix, and those of 500-2k cannot.
        shared = amount(low, high.scale)
        if shared <= amount(high, high.scale) or scales.get(high.scale) != POWERS["k"]:
            amounts[0] = shared
    return amounts


def _mark(
    cells: _Cells,
    numbers: pd.Series,
    spellings: dict[int, Spelling],
    decimal: str | None,
    file_decimal: str | None,
) -> str:
    """Take the mark from the option, the numbers, the words and file, or the ranges' order."""
    numbers = numbers[numbers.str.contains("[.,]")]
    if numbers.empty:
        return "."
    misfits = {mark: numbers.index[~numbers.str.fullmatch(NUMBER[mark].pattern)] for mark in ".,"}
    if decimal:
        why = f"which is not a number with the decimal mark {decimal!r}"
        cells.refuse(misfits[decimal].unique().tolist(), why)
        return decimal
    marks = [mark for mark in misfits if misfits[mark].empty]
    if not marks:
        cells.refuse_pair(misfits[","][0], misfits["."][0], "with different decimal marks. Use one")
    if len(marks) == 1:
        return marks[0]
    shown = {file_decimal} & set(misfits)
    if any(each.is_english for each in spellings.values()):
        shown.add(".")
    if len(shown) != 1:
        scales = _scales(spellings)
        marks = [m for m in marks if all(_ascends(s, m, scales) for s in spellings.values())]
        if len(marks) == 1:
            return marks[0]
    in_euros = any(each.currencies & {"€", "eur"} for each in spellings.values())
    if not (file_decimal or in_euros or numbers.str.contains(",").any()):
        shown.add(".")
    if len(shown) == 1 or not marks:  # with no marks, a reversed range is reported next
        return "," if shown == {","} else "."
    why = "which could have a decimal mark or a thousands separator. Name the decimal mark with "
    cells.refuse_pair(numbers.index[0], numbers.index[0], why + "decimal='.' or decimal=','")


def _ascends(spelling: Spelling, mark: str, scales: dict[str, int]) -> bool:
    low, high = _amounts(spelling, mark, scales)
    return low is None or high is None or low <= high


def _check_units(
    cells: _Cells, spellings: dict[int, Spelling], scales: dict[str, int], bare: list[int]
) -> None:
    """Refuse a column that mixes units, since they are dropped and never converted."""
    units: dict[str, int] = {}
    currencies: dict[str, int] = {}
    for at, spelling in spellings.items():
        ends = (spelling.low, spelling.high)
        own = {end.scale for end in ends if end and end.scale and end.scale not in scales}
        own |= {" ".join(map(_singular, unit.split())) for unit in spelling.units}
        units = dict.fromkeys(own, at) | units
        currencies = dict.fromkeys(spelling.currencies, at) | currencies
        if not own:
            bare.append(at)
    for found in (units, currencies):
        if len(found) > 1:
            first, second, *_ = sorted(found.values())
            cells.refuse_pair(first, second, "in different units. Convert them to one")
    for unit, at in units.items():
        if bare and not _PLAIN_UNIT.fullmatch(unit):
            why = f"so {unit!r} may not be a unit of them all. Write it on every cell or on none"
            cells.refuse_pair(at, bare[0], why)


def _singular(word: str) -> str:
    word = word.removesuffix(".")
    word = word.removesuffix("s") if len(word) > 2 else word
    return _SAME_UNIT.get(word, word)

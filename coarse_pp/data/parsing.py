"""Reading a column of numbers, typed ranges and pandas intervals, each distinct cell once."""

import re
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data import shorthand
from coarse_pp.data.amounts import (
    Spellings,
    amount,
    check_units,
    decimal_mark,
    is_common_unit,
    suffix_powers,
)
from coarse_pp.data.cells import ANY_NUMBER, MISSING_NUMBER, plain_numbers
from coarse_pp.data.distinct import DistinctCells
from coarse_pp.data.gaps import CHOICES, Bands, close_gaps
from coarse_pp.data.numbers import as_ends
from coarse_pp.data.spellings import is_nondetect, normalise, read_spelling, spelled
from coarse_pp.data.types import Floats, Mask
from coarse_pp.data.unreadable import LIKE_A_DATE, refuse_unreadable
from coarse_pp.data.words import NUMERALS
from coarse_pp.errors import DataError, refuse_rows

type Words = str | float | Iterable[str | float] | None

_MOST_UNREAD = 20  # There may be a million more.
_ENZYME_UNIT = re.compile(r"(?:i?u|units?)(?:/.*)?")
_JOINED_LETTERS = re.compile(r"[0-9]+([a-z]+)")


class _Reading(NamedTuple):
    """The distinct cells, each as it was written. One last, unbounded band is for blanks."""

    bands: Bands
    bare: Mask  # one number, with no sign
    plain: Mask  # one number, with no text around it
    spellings: Spellings
    powers: dict[str, int]
    undetected: list[int]
    unread: list[int]


def check_options(gaps: str | None, decimal: str | None) -> None:
    """Refuse a value that one of these options cannot take."""
    if gaps not in (None, *CHOICES):
        raise DataError(f"gaps must be 'floor', 'round' or 'keep', not {gaps!r}.")
    if decimal not in (None, ".", ","):
        raise DataError(f"The decimal mark must be '.' or ',', not {decimal!r}.")


def listed_words(words: Words) -> list | None:
    """List one word or several, as JSON can hold them."""
    if words is None:
        return None
    given = words if isinstance(words, Iterable) and not isinstance(words, str) else [words]
    return [each if isinstance(each, int | float | np.number) else str(each) for each in given]


def blank_out(column: pd.Series, missing: Words) -> pd.Series:
    """Blank the cells that hold one of the words or codes for a missing value."""
    if missing is None:
        return column
    words, cells = set(map(spelled, listed_words(missing) or [])), DistinctCells.of(column)
    is_missing = [spelled(value) in words for value in cells.values]
    return column.mask(np.array([*is_missing, False])[cells.codes])


def as_column(values: Any) -> pd.Series:
    """Make a named pandas column of a sequence, an array, a Polars column or a single cell."""
    if isinstance(values, pd.DataFrame) or len(getattr(values, "shape", ())) > 1:
        raise DataError("The cells must be one column. For two ends, use Intervals(lower, upper).")
    column = values.to_pandas() if hasattr(values, "to_pandas") else pd.Series(values)
    return column.rename(column.name or "the column")


def parse_ends(
    column: pd.Series,
    *,
    counts: bool = False,
    gaps: str | None = None,
    nondetect: ArrayLike | None = None,
    decimal: str | None = None,
    file_decimal: str | None = None,
) -> dict[str, Any]:
    """Read a column as `Intervals.parse` describes, and return the arguments of `Intervals`.

    `file_decimal` is the mark that the rest of the file shows, or "unknown" if it could be either.
    """
    check_options(gaps, decimal)
    cells = DistinctCells.of(column)
    codes = cells.codes
    reading = _read(cells, decimal, file_decimal)
    bands, bare, _, spellings, powers, undetected, unread = reading
    refuse_unreadable(cells, unread)
    infinite = np.flatnonzero(np.isposinf(bands.lower) | np.isneginf(bands.upper))
    cells.refuse(infinite, "which is infinite. Write a bound, such as >100 or <0.5")
    if spellings:
        decades = shorthand.read_decades(cells, bands, spellings, gaps)
        bare[decades] = False
        _check_units(cells, reading, skip=set(decades))
        shorthand.share_thousands(cells, bands, spellings, powers)
        shorthand.open_dashed_ends(cells, bands, spellings, bare)
        is_percent = any("%" in each.units for each in spellings.values())
        shorthand.refuse_lone_numbers(cells, bands, bare, is_percent)
    backwards = np.flatnonzero(bands.lower > bands.upper)
    cells.refuse(backwards, "whose lower end is above its upper end")
    excludes = ~(bands.includes_lower & bands.includes_upper)
    empty = (bands.lower == bands.upper) & excludes
    cells.refuse(np.flatnonzero(empty), "which no value can be in")
    bands = close_gaps(
        bands, "keep" if counts else gaps, lambda each: f"{column.name} = {cells.cite(each)}"
    )
    upper, includes_upper = bands.upper[codes], bands.includes_upper[codes]
    if undetected:
        rows = np.isin(codes, undetected)
        upper = np.where(rows, _limits(cells, undetected, nondetect, rows), upper)
        includes_upper &= ~rows
    return {
        "lower": bands.lower[codes],
        "upper": upper,
        "includes_lower": bands.includes_lower[codes],
        "includes_upper": includes_upper,
        "row_labels": column.index,
    }


def exact_numbers(
    column: pd.Series, *, decimal: str | None = None, file_decimal: str | None = None
) -> Floats:
    """Read cells that are each one amount, such as ``$10,000`` or ``5%``. A blank is NaN."""
    check_options(None, decimal)
    cells = DistinctCells.of(column)
    reading = _read(cells, decimal, file_decimal)
    lower, upper = reading.bands.lower, reading.bands.upper
    codes = [at for at in reading.spellings if _is_label(normalise(cells.text(at)))]
    cells.refuse(sorted(reading.unread + codes), "which is not a number")
    inexact = [at for at, each in reading.spellings.items() if each.form in ("band", "dangling")]
    inexact += np.flatnonzero((lower < upper) & (np.isfinite(lower) | np.isfinite(upper))).tolist()
    why = "which is a bound or a range, where one number is needed"
    cells.refuse(sorted({*inexact, *reading.undetected}), why)
    _check_units(cells, reading, skip=set())
    return np.where(lower == upper, lower, np.nan)[cells.codes]


def _is_label(text: str) -> bool:
    """Tell a label such as 1st, 3B or "two" from an amount such as 10mg or 5k."""
    if text.split()[0] in NUMERALS:
        return True
    joined = _JOINED_LETTERS.fullmatch(text)
    return bool(joined and joined[1] not in ("k", "bn") and not is_common_unit(joined[1]))


def _limits(
    cells: DistinctCells, undetected: list[int], nondetect: ArrayLike | None, rows: Mask
) -> Floats:
    if nondetect is None:
        why = "which gives no detection limit. Give it with nondetect=, a number or a column"
        cells.refuse(undetected, why)
    limits = as_ends(nondetect, "detection limits", np.nan)
    if len(limits) not in (1, len(rows)):
        raise DataError(f"There are {len(limits):,} detection limits for {len(rows):,} rows.")
    why = f"{cells.column.name} is a nondetect, but its limit is missing"
    refuse_rows(rows & ~np.isfinite(limits), why, cells.column.index)
    return limits


def _read(cells: DistinctCells, decimal: str | None, file_decimal: str | None) -> _Reading:
    size = len(cells.values) + 1
    ends = np.tile([[-np.inf], [np.inf]], size)
    includes, units, bare = np.ones((2, size), dtype=bool), np.ones(size), np.zeros(size, bool)
    bands = Bands(ends[0], ends[1], includes[0], includes[1], units)
    texts: dict[int, str] = {}
    stored: dict[int, float] = {}
    for at, value in enumerate(cells.values):
        if isinstance(value, str):
            texts[at] = value
        elif isinstance(value, float | Real | Decimal):
            stored[at] = float(value)
        elif isinstance(value, pd.Interval) and isinstance(value.left, Real):
            ends[:, at] = value.left, value.right
            includes[:, at] = value.closed_left, value.closed_right
        else:
            texts[at] = str(value)
    ends[:, list(stored)], bare[list(stored)] = list(stored.values()), True

    # Plain numbers may all differ, so they are read together and not one by one.
    typed = pd.Series(list(texts.values()), list(texts), dtype="string[pyarrow]").str.strip()
    is_plain = typed.str.fullmatch(ANY_NUMBER, case=False)
    alike = _digits_of_alike(typed[~is_plain])
    plain = _joined(typed[is_plain].str.lower(), alike)
    spellings, undetected, unread = _spellings(cells, typed[~is_plain].drop(alike.index))
    if unread:
        return _Reading(bands, bare, bare, spellings, {}, undetected, unread)
    digits = [(at, end.digits) for at, each in spellings.items() for end in each[:2] if end]
    numbers = pd.Series([text for _, text in digits], [at for at, _ in digits], dtype=typed.dtype)
    mark = decimal_mark(cells, _joined(plain, numbers), spellings, decimal, file_decimal)
    positions = plain.index.to_numpy(int)
    ends[:, positions], bare[positions] = plain_numbers(plain, mark), True
    is_alone = bare.copy()
    is_alone[alike.index.to_numpy(int)] = False
    powers = suffix_powers(spellings)
    for at, spelling in spellings.items():
        places, suffix = [], spelling.high.scale if spelling.high else ""
        for side, end in enumerate(spelling[:2]):
            if end:
                number = amount(end, mark, powers)
                ends[side, at], includes[side, at] = float(number), end.included
                place = number if end.scale else number.scaleb(powers.get(suffix, 0))
                places.append(place.as_tuple().exponent)
        units[at] = float(f"1e{min((p for p in places if isinstance(p, int)), default=0)}")
        bare[at] = spelling.form == "bare"
    return _Reading(bands, bare, is_alone, spellings, powers, undetected, unread)


def _joined(first: pd.Series, second: pd.Series) -> pd.Series:
    # pandas 2 warns when an empty series is joined to another.
    return pd.concat([each for each in (first, second) if len(each)] or [first])


def _digits_of_alike(texts: pd.Series) -> pd.Series:
    """Give the digits of amounts such as $1,250 that follow many others of the same shape.

    The earlier ones are read in full, which checks the shape and its unit.
    """
    if len(texts) <= shorthand.FEW_NUMBERS:
        return texts[:0]
    shapes = texts.str.replace("-?[0-9](?:[0-9.,]*[0-9])?", "1", regex=True)
    shapes = shapes[shapes.groupby(shapes).cumcount() > shorthand.FEW_NUMBERS]
    readings = {shape: read_spelling(normalise(shape)) for shape in shapes.unique()}
    amounts = [
        shape
        for shape, each in readings.items()
        if each and each.form == "bare" and each.low == ("1", "", True) and shape.count("1") == 1
    ]
    chosen = texts.loc[shapes.index[shapes.isin(amounts)]]
    digits = chosen.str.replace("^[^-0-9]+|[^0-9]+$", "", regex=True)
    return digits[digits.str.fullmatch(ANY_NUMBER)]


def _spellings(cells: DistinctCells, texts: pd.Series) -> tuple[Spellings, list[int], list[int]]:
    """Sort text into values and ranges, nondetects with no limit, and what cannot be read."""
    spellings, undetected, unread = {}, [], []
    for at, typed in zip(texts.index.tolist(), texts.tolist(), strict=True):
        text = normalise(typed)
        if text in MISSING_NUMBER:
            continue
        if text in NUMERALS:  # The grammar leaves these alone, since a header may be one.
            text = str(NUMERALS.index(text))
        if is_nondetect(text):
            undetected.append(at)
        elif not LIKE_A_DATE.fullmatch(text[:40]) and (spelling := read_spelling(text)):
            spellings[at] = spelling
        else:
            unread.append(at)
            if len(unread) == _MOST_UNREAD:
                break
    # Beside 5-10 U or 12 U/L, the U of 7 U is a unit too.
    if any(map(_ENZYME_UNIT.fullmatch, {unit for s in spellings.values() for unit in s.units})):
        for at in [at for at, each in spellings.items() if each.flag == "u"]:
            spellings[at] = read_spelling(normalise(cells.values[at]), flags=False) or spellings[at]
    return spellings, undetected, unread


def _check_units(cells: DistinctCells, reading: _Reading, skip: set[int]) -> None:
    spellings = {at: each for at, each in reading.spellings.items() if at not in skip}
    measured = reading.bare & (reading.bands.lower != 0)
    if not measured.any() and not any(each.flag not in ("", "u") for each in spellings.values()):
        flagged = [at for at, each in spellings.items() if each.flag == "u"]
        cells.refuse(
            [at for at in flagged if "<" not in normalise(cells.text(at))],
            "where U could be a unit or mark a nondetect. Write 5 units or <5 in place of 5 U",
        )
    without_unit = np.flatnonzero(measured & reading.plain)[:1].tolist()
    check_units(cells, spellings, reading.powers, without_unit)

"""Turning columns of cells, as people type them, into numbers, truth values or text."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd

from coarse_pp.data.numbers import with_all_digits
from coarse_pp.errors import DataError

type Role = Literal["value", "label", "text"]

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"]
# These could be levels of a factor ("Na", "-"), so they are missing only among numbers.
MISSING_NUMBER = [*{word.lower() for word in MISSING}, "n.a.", ".", "-", "--", "–", "—", "?"]
_OTHER_MARK = {".": ",", ",": "."}
FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_SPACERS = " '\u2019\u00a0\u202f\u2009"
# An accent may be saved as part of its letter or after it, and the two look the same.
composed = partial(unicodedata.normalize, "NFC")


def number_pattern(mark: str) -> str:
    """Give a regular expression for a lower-case number with this decimal mark."""
    spacer = f"[{_OTHER_MARK[mark]}{_SPACERS}]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{spacer}[0-9]{{3}})+"
    digits = f"(?:(?:{grouped}|[0-9]+)(?:[{mark}][0-9]*)?|[{mark}][0-9]+)"
    return f"(?:[-+−]?(?:{digits}(?:e[-+−]?[0-9]+)?|inf|infinity|∞))"


@dataclass(frozen=True)
class _Column:
    name: str
    text: pd.Series  # every cell, without padding
    stored: pd.Series  # the cells that a spreadsheet holds as numbers, which need no reading
    typed: pd.Series  # the other cells that are not missing, in lower case
    is_number: pd.DataFrame  # whether each typed cell is a number, under each decimal mark

    @property
    def is_numeric(self) -> bool:
        return bool(self.is_number.any(axis=1).all())

    @property
    def marks(self) -> set[str]:
        """The decimal marks under which every cell is a number."""
        return {mark for mark in _OTHER_MARK if self.is_number[mark].all()}

    @property
    def has_codes(self) -> bool:
        """Whether reading numbers would spoil labels: padded or long ones, or 1.1 beside 1.10."""
        spellings = pd.Series(self.typed.unique())
        fractions = spellings[spellings.str.fullmatch(r"[0-9]+[.,][0-9]*[1-9]0*")]
        padded_or_long = spellings.str.fullmatch("0[0-9]+|[0-9]{16,}").any()
        return bool(padded_or_long or fractions.str.rstrip("0").duplicated().any())

    def cite(self, chosen: pd.Series) -> str:
        row = chosen.idxmax()
        return f"{self.text[row]!r} in row {row}"


def typed_columns(
    cells: Mapping[str, Sequence[object]],
    rows: Sequence[int],
    decimal: str | None,
    commas: bool,
    role: Callable[[str], Role],
) -> pd.DataFrame:
    """Give each column its type. ``commas`` says that commas separated the cells.

    The frame's ``attrs`` keep what is known of the decimal mark, for numbers inside text.
    """
    index = pd.Index(rows, name="row")
    columns = [_scan(name, pd.Series(cells[name], index, dtype=object)) for name in cells]
    shown = {mark for column in columns if len(column.marks) == 1 for mark in column.marks}
    frame = pd.DataFrame(
        {
            column.name: _numbers(column, _decimal_mark(column, decimal, shown, commas))
            if column.is_numeric and not _stays_text(column, role(column.name))
            else _words(column)
            for column in columns
        }
    )
    doubt = None if commas and not shown else "unknown"
    frame.attrs = {"decimal": decimal, "file_decimal": min(shown) if len(shown) == 1 else doubt}
    return frame


def _stays_text(column: _Column, role: Role) -> bool:
    return role == "text" or (role == "label" and column.has_codes)


def _scan(name: str, cells: pd.Series) -> _Column:
    is_stored = cells.map(type).isin([float, int])
    text = cells.astype("string[pyarrow]").str.strip()
    text[is_stored] = text[is_stored].str.removesuffix(".0")
    typed = text[~is_stored].str.lower()
    if typed.str.contains("[\uff01-\uff5e]").any():
        typed = typed.str.translate(FULL_WIDTH)
    typed = typed[~typed.isin(MISSING_NUMBER)]
    is_number = pd.DataFrame({m: typed.str.fullmatch(number_pattern(m)) for m in _OTHER_MARK})
    return _Column(name, text, cells[is_stored].astype(float), typed, is_number.astype(bool))


def _decimal_mark(column: _Column, decimal: str | None, shown: set[str], commas: bool) -> str:
    """Take the mark from the option, the column's own cells or the other columns, in that order."""
    where = f"In column {column.name!r},"
    if decimal:
        if decimal not in column.marks:
            cell = column.cite(~column.is_number[decimal])
            raise DataError(f"{where} {cell} is not a number with the decimal mark {decimal!r}.")
        return decimal
    if not column.marks:
        point, comma = (column.cite(~column.is_number[mark]) for mark in ",.")
        raise DataError(f"{where} {point} and {comma} have different decimal marks. Use one.")
    if len(column.marks) == 1:
        return min(column.marks)
    doubtful = column.typed.str.contains("[.,]")
    if not doubtful.any():
        return "."
    if commas and not column.typed.str.contains(",").any():
        shown = shown | {"."}
    if len(shown) == 1:
        return min(shown)
    raise DataError(
        f"{where} {column.cite(doubtful)} could have a decimal mark or a thousands separator. "
        "Name the file's decimal mark with --decimal . or --decimal ,"
    )


def plain_numbers(typed: pd.Series, mark: str) -> np.ndarray:
    """Read text that matches `number_pattern`."""
    # Python's float rounds correctly, which pandas' own parser does not.
    return np.fromiter(map(float, _respelled(typed, mark).tolist()), float, len(typed))


def _respelled(typed: pd.Series, mark: str) -> pd.Series:
    plain = typed.str.replace(f"[{_OTHER_MARK[mark]}{_SPACERS}+]", "", regex=True)
    for spelling, usual in [(mark, "."), ("−", "-"), ("∞", "inf")]:
        plain = plain.str.replace(spelling, usual, regex=False)
    return plain


def _numbers(column: _Column, mark: str) -> pd.Series:
    plain = _respelled(column.typed, mark)
    if len(plain) == len(column.text) and plain.str.fullmatch("-?[0-9]{1,18}").all():
        return plain.astype("int64")
    numbers = column.stored.reindex(column.text.index)
    numbers.loc[plain.index] = plain_numbers(column.typed, mark)
    if column.stored.empty and plain.str.fullmatch(r"-?[0-9]{1,20}(\.0*)?").all():
        return with_all_digits(
            numbers, lambda: plain.astype(object).map(Decimal).reindex(numbers.index)
        )
    # Spreadsheets store whole numbers as floats, which would rename a factor's levels.
    whole = len(column.stored) and ((numbers.round() == numbers) & (numbers.abs() < 2**53)).all()
    return numbers.astype("int64") if whole else numbers


def _words(column: _Column) -> pd.Series:
    text = column.text
    words = text[~text.isin(MISSING)]
    lower = words.str.lower()
    if lower.isin(["true", "false"]).all():
        return (lower == "true").astype(bool).reindex(text.index)
    cells = words.map(composed).astype(object).reindex(text.index)
    # As text, a spreadsheet's own 1.234 would raise the question of its decimal mark.
    fractions = column.stored[column.stored % 1 > 0]
    cells.loc[fractions.index] = fractions.tolist()
    return cells

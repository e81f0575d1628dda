"""Writing tables whose text stays text in a spreadsheet."""

import csv
import re
from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from math import isinf
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from coarse_pp.errors import DataError

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_575, 16_384, 32_767  # the rows below a header
_SHEET_DIGITS = 15
_FIRST_DAY = date(1900, 3, 1)  # Spreadsheets disagree on the days before it.
_SHOWN_AS = {
    "text": "@",
    "integer": "0",
    "date": "yyyy-mm-dd",
    "moment": "yyyy-mm-dd hh:mm:ss",
    "time": "hh:mm:ss",
    "duration": "[h]:mm:ss",
}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}

# Text that has an apostrophe of its own gets a second, since `read_table` takes one off.
_FORMULA_START = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@])")
# A formula needs brackets, a bar or a cell's address to call or to read anything. A number, a
# range, the words after them and a row of signs have none.
_AMOUNT = r"[-+]?(?:[.,]?[0-9][0-9., ]*+(?:e[-+]?[0-9]+)?|inf)"
_HARMLESS = re.compile(
    rf"{_AMOUNT}(?: ?(?:to|-|–) ?{_AMOUNT})?[ a-z%°/]*|[-+][-+/]*", re.IGNORECASE
)


class TableWriter:
    """Writes tables in the format that a path's extension names."""

    def __init__(self, path: Path) -> None:
        self.compression = _COMPRESSIONS.get(path.suffix.lower())
        self.inner = Path(path.stem if self.compression else path.name)
        self.format = self.inner.suffix.lower()
        self.is_text = self.format in (".csv", ".tsv")
        if not self.is_text and (self.compression or self.format not in (".xlsx", ".parquet")):
            raise DataError(
                f"Cannot write a table to {path}. End its name in .csv, .tsv, .xlsx or .parquet. "
                "The first two may be followed by .gz, .bz2 or .xz."
            )

    def check_size(self, rows: int, columns: int) -> None:
        """Refuse a table that the format cannot hold."""
        if self.format == ".xlsx" and (rows > SHEET_ROWS or columns > SHEET_COLUMNS):
            raise DataError(
                f"A sheet holds {SHEET_ROWS:,} rows of {SHEET_COLUMNS:,} columns, and this table "
                f"needs {rows:,} rows of {columns:,}. Write a .csv or .parquet file."
            )

    def __call__(self, table: pd.DataFrame, path: Path, decimal: str = ".") -> None:
        """Write the table to `path`, whatever that is called. A text file has this decimal mark."""
        self.check_size(*table.shape)
        if self.is_text:
            self._write_text(table, path, decimal)
        elif self.format == ".xlsx":
            _write_workbook(table, path)
        else:
            _write_parquet(table, path)

    def _write_text(self, table: pd.DataFrame, path: Path, decimal: str) -> None:
        columns = {
            name: each if is_numeric_dtype(each) else each.astype(object).map(_guarded, "ignore")
            for name, each in table.items()
        }
        # gzip would record the name of the scratch file.
        names = {"filename": self.inner.name} if self.compression == "gzip" else {}
        with path.open("wb") as file:
            pd.DataFrame(columns).rename(columns=_guarded).to_csv(
                file,
                sep="\t" if self.format == ".tsv" else ";" if decimal == "," else ",",
                decimal=decimal,
                index=False,
                quoting=csv.QUOTE_NONNUMERIC,  # so that another separator cannot split a cell
                encoding="utf-8-sig",  # Its mark tells Excel that the file is UTF-8.
                compression={"method": self.compression, **names},
            )


def _guarded(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet could run as a formula."""
    text = str(cell)
    return f"'{text}" if _FORMULA_START.match(text) and not _HARMLESS.fullmatch(text) else cell


def _write_parquet(table: pd.DataFrame, path: Path) -> None:
    # A Parquet column has one type, but a sheet's may hold numbers beside text.
    mixed = [name for name, column in table.items() if not _has_one_type(column)]
    table.astype(dict.fromkeys(mixed, "string")).to_parquet(path, index=False)


def _has_one_type(column: pd.Series) -> bool:
    try:
        pa.array(column)
    except (pa.ArrowException, OverflowError):
        return False
    return True


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    try:
        with Workbook(path, {"constant_memory": True, "use_zip64": True}) as book:
            write = _cell_writer(book)
            book.worksheets()[0].freeze_panes(1, 0)
            for at, name in enumerate(table.columns):
                write(0, at, str(name))
            blanks = table.isna().to_numpy()
            for row, cells in enumerate(table.itertuples(index=False, name=None)):
                for at in np.flatnonzero(~blanks[row]).tolist():
                    write(row + 1, at, cells[at])
    except FileCreateError as error:
        raise error.args[0] from None


def _cell_writer(book: Workbook) -> Callable[[int, int, Any], None]:
    """Add a sheet, and return what writes its cells, each by its type and never by its looks."""
    sheet = book.add_worksheet()
    shown = {kind: book.add_format({"num_format": code}) for kind, code in _SHOWN_AS.items()}

    def write(row: int, at: int, cell: Any) -> None:
        kind = _kind(cell)
        if kind == "truth":
            sheet.write_boolean(row, at, bool(cell))
        elif kind in ("integer", "number"):
            sheet.write_number(row, at, cell, shown.get(kind))
        elif kind != "text":
            sheet.write_datetime(row, at, cell, shown[kind])
        elif len(text := str(cell)) > CELL_CHARACTERS:
            raise DataError(
                f"A sheet's cell holds {CELL_CHARACTERS:,} characters, and the one in row "
                f"{row + 1} of column {at + 1} needs {len(text):,}. Write a .csv or .parquet file."
            )
        elif text.startswith("<r>"):  # XlsxWriter would take it whole for its own XML.
            sheet.write_rich_string(row, at, text[0], text[1], text[2:], shown[kind])
        else:
            sheet.write_string(row, at, text, shown[kind])
        if row == 0 or kind == "moment":  # A date that does not fit is shown as ####.
            sheet.set_column(at, at, 20 if row else min(max(len(str(cell)) + 2, 16), 40))

    return write


def _kind(cell: Any) -> str:
    """Say how a sheet stores a cell. What it cannot hold as a number or a date is text."""
    if isinstance(cell, bool | np.bool_):
        return "truth"
    if isinstance(cell, Integral):
        return "integer" if abs(int(cell)) < 10**_SHEET_DIGITS else "text"
    if isinstance(cell, Real):
        return "text" if isinf(cell) else "number"
    if isinstance(cell, Decimal):
        return "number" if len(cell.as_tuple().digits) <= _SHEET_DIGITS else "text"
    if isinstance(cell, timedelta):
        return "duration"
    if getattr(cell, "tzinfo", None):
        return "text"
    if isinstance(cell, datetime):
        day = "date" if cell.time() == time() else "moment"
        return day if cell.date() >= _FIRST_DAY else "text"
    if isinstance(cell, date):
        return "date" if cell >= _FIRST_DAY else "text"
    return "time" if isinstance(cell, time) else "text"

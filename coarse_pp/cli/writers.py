"""Writing tables whose text stays text in a spreadsheet."""

import csv
import json
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import chain, count
from math import inf, isfinite, isinf
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_numeric_dtype

from coarse_pp.errors import DataError

if TYPE_CHECKING:
    from xlsxwriter import Workbook

SHEET_ROWS, SHEET_COLUMNS, CELL_CHARACTERS = 1_048_575, 16_384, 32_767  # the rows below a header
_SHEET_DIGITS = 15
_FIRST_DAY = date(1900, 3, 1)  # Spreadsheets disagree on the days before it.
_SHOWN_AS = {
    "text": "@",
    "integer": "0",
    "thousandths": "0.000",
    "date": "yyyy-mm-dd",
    "moment": "yyyy-mm-dd hh:mm:ss",
    "time": "hh:mm:ss",
    "duration": "[h]:mm:ss",
}
_OTHER_FORMATS = (".xlsx", ".parquet", ".json")
# Python's float, JavaScript's Number and R's as.numeric all read these.
_INFINITIES = {inf: "Infinity", -inf: "-Infinity"}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz"}

# Text that has an apostrophe of its own gets a second, since `read_table` takes one off.
# East Asian spreadsheets run the full-width signs too.
_FORMULA_START = re.compile(r"'*(?:[\t\r\n]|\s*[-=+@\uff0d\uff1d\uff0b\uff20])")
# A formula needs brackets, a bar or a cell's address to call or to read anything. A number, a
# range, the words after them and a row of signs have none.
_AMOUNT = r"[-+]?(?:[.,]?[0-9][0-9., ]*+(?:e[-+]?[0-9]+)?|inf)"
_HARMLESS = re.compile(
    rf"{_AMOUNT}(?: ?(?:to|-|–) ?{_AMOUNT})?[ a-z%°/]*|[-+][-+/]*", re.IGNORECASE
)


class Result(NamedTuple):
    """A command's table, and the `facts` that JSON gives beside it.

    If the table holds a file's cells as they stood, `source` is that file's ``attrs``.
    """

    table: pd.DataFrame
    facts: Mapping[str, Any] = {}
    source: Mapping[Any, Any] = {}

    @property
    def separator(self) -> str | None:
        """The character between the source's cells, if it is a text file."""
        return self.source.get("reading", {}).get("Separator")

    @property
    def has_commas(self) -> bool:
        """Whether the source is a text file with decimal commas."""
        # Between commas, a column such as 1,2 is too often a list to show the file's decimal mark.
        shown = self.separator != repr(",") and self.source.get("file_decimal")
        return bool(self.separator) and (self.source.get("decimal") or shown) == ","

    @property
    def typed(self) -> pd.DataFrame:
        """The table, with a text file's plain numbers stored as numbers."""
        plain = partial(_plain_numbers, has_points=not self.has_commas)
        return _map_columns(self.table, plain) if self.separator else self.table

    def json(self) -> str:
        """Return strict JSON, in ASCII so that no console can spoil it."""
        return json.dumps(_plain({**self.facts, "table": self.typed}), allow_nan=False)


class TableWriter:
    """Writes tables in the format that a path's extension names."""

    def __init__(self, path: Path) -> None:
        self.compression = _COMPRESSIONS.get(path.suffix.lower())
        self.inner = Path(path.stem if self.compression else path.name)
        self.format = self.inner.suffix.lower()
        self.is_text = self.format in (".csv", ".tsv")
        if not self.is_text and (self.compression or self.format not in _OTHER_FORMATS):
            raise DataError(
                f"Cannot write a table to {path}. End its name in .csv, .tsv, .xlsx, .parquet or "
                ".json. The first two may be followed by .gz, .bz2 or .xz."
            )

    def check_size(self, rows: int, columns: int) -> None:
        """Refuse a table that the format cannot hold."""
        if self.format == ".xlsx" and (rows > SHEET_ROWS or columns > SHEET_COLUMNS):
            raise DataError(
                f"A sheet holds {SHEET_ROWS:,} rows of {SHEET_COLUMNS:,} columns, and this table "
                f"needs {rows:,} rows of {columns:,}. Write a .csv or .parquet file."
            )

    def __call__(
        self, table: pd.DataFrame, path: Path, source: Mapping = {}, facts: Mapping = {}
    ) -> None:
        """Write a `Result` to `path`, whatever that is called. Only JSON holds its `facts`."""
        result = Result(table, facts, source)
        self.check_size(*table.shape)
        if self.is_text:
            has_commas = result.has_commas and _has_doubtful_mark(table)
            self._write_text(table, path, "," if has_commas else ".")
        elif self.format == ".json":
            path.write_text(result.json() + "\n", encoding="ascii")
        elif self.format == ".parquet":
            _write_parquet(result.typed, path, holds_cells="file_decimal" in source)
        elif (
            result.separator and source.get("file_decimal") in (".", None) and not result.has_commas
        ):
            _write_workbook(_map_columns(result.typed, _thousandths), path)
        else:
            _write_workbook(result.typed, path)

    def _write_text(self, table: pd.DataFrame, path: Path, decimal: str) -> None:
        # gzip would record the name of the scratch file.
        names = {"filename": self.inner.name} if self.compression == "gzip" else {}
        with path.open("wb") as file:
            _map_columns(table, _guarded_column).rename(columns=_guarded).to_csv(
                file,
                sep="\t" if self.format == ".tsv" else ";" if decimal == "," else ",",
                decimal=decimal,
                index=False,
                quoting=csv.QUOTE_NONNUMERIC,  # so that another separator cannot split a cell
                encoding="utf-8-sig",  # Its mark tells Excel that the file is UTF-8.
                compression={"method": self.compression, **names},
            )


def _has_doubtful_mark(table: pd.DataFrame) -> bool:
    """Tell whether a cell such as 1,234 would read back wrongly beside numbers with points."""
    texts = (
        each.astype("string[pyarrow]") for _, each in table.items() if not is_numeric_dtype(each)
    )
    return any(each.str.contains(r"\b[1-9][0-9]{0,2}[.,][0-9]{3}\b").any() for each in texts)


def _plain_numbers(column: pd.Series, has_points: bool) -> pd.Series:
    """Store a column of a text file as numbers, if they would be shown just as they were typed."""
    if is_numeric_dtype(column):
        return column
    typed = column.astype("string[pyarrow]")
    if typed.str.fullmatch("0|-?[1-9][0-9]{0,17}").all():
        return typed.astype("Int64")
    if not has_points or not typed.str.fullmatch(r"-?[0-9]+(?:\.[0-9]+)?").all():
        return column
    cells = column.dropna()
    spelled = (numbers := cells.map(float)).map(repr)
    is_kept = (spelled == cells).all() or (spelled.str.removesuffix(".0") == cells).all()
    return numbers.reindex(column.index) if is_kept else column


def _thousandths(column: pd.Series) -> pd.Series:
    """Store cells such as 7.120 as numbers, since in a sheet that text could also be 7120."""
    if column.dtype != object:
        return column
    typed = column.astype("string[pyarrow]")
    is_such = typed.str.fullmatch(r"0|-?[1-9][0-9]{0,9}(?:\.[0-9]{3})?").all()
    return column.map(Decimal, "ignore") if is_such else column


def _map_columns(table: pd.DataFrame, change: Callable[[pd.Series], pd.Series]) -> pd.DataFrame:
    """Change each column by its position, since names may repeat."""
    columns = {at: change(column) for at, (_, column) in enumerate(table.items())}
    return pd.DataFrame(columns).set_axis(table.columns, axis=1)


def _guarded_column(column: pd.Series) -> pd.Series:
    return column if is_numeric_dtype(column) else column.astype(object).map(_guarded, "ignore")


def _guarded(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet could run as a formula."""
    text = str(cell)
    return f"'{text}" if _FORMULA_START.match(text) and not _HARMLESS.fullmatch(text) else cell


def _distinct_names(table: pd.DataFrame) -> list[str]:
    """Number the names that repeat, which only a sheet or a text file can hold."""
    names: dict[str, None] = {}
    for name in table.columns:
        others = (each for at in count(2) if (each := f"{name}_{at}") not in table.columns)
        names[next(each for each in chain([name], others) if each not in names)] = None
    return list(names)


def _plain(value: Any) -> Any:
    """Return what JSON can hold. A missing value is null, and an infinite one is text."""
    match value:
        case float() | np.floating():
            return float(value) if isfinite(value) else _INFINITIES.get(float(value))
        case str() | int() | None:
            return value
        case pd.DataFrame():
            names, rows = _distinct_names(value), value.itertuples(index=False, name=None)
            return [dict(zip(names, map(_plain, row), strict=True)) for row in rows]
        case Mapping():
            return {str(key): _plain(each) for key, each in value.items()}
        case list() | tuple() | np.ndarray():
            return list(map(_plain, value))
        case np.bool_() | np.integer():
            return value.item()
    if pd.isna(value):
        return None
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _write_parquet(table: pd.DataFrame, path: Path, holds_cells: bool) -> None:
    import pyarrow.parquet as pq  # Each format's library waits, to keep the start quick.

    typed = _map_columns(table, _of_one_type).set_axis(_distinct_names(table), axis=1)
    stored = pa.Table.from_pandas(typed, preserve_index=False)
    marks = {b"coarse_pp": b"cells"} if holds_cells else {}  # `read_table` types such text again.
    with path.open("wb") as file:
        pq.write_table(stored.replace_schema_metadata(stored.schema.metadata | marks), file)


def _of_one_type(column: pd.Series) -> pd.Series:
    try:
        pa.array(column)
    except (pa.ArrowException, OverflowError):
        return column.astype("string")
    return column


def _write_workbook(table: pd.DataFrame, path: Path) -> None:
    from xlsxwriter import Workbook
    from xlsxwriter.exceptions import FileCreateError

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


def _cell_writer(book: "Workbook") -> Callable[[int, int, Any], None]:
    """Add a sheet, and return what writes its cells, each by its type and never by its looks."""
    sheet = book.add_worksheet()
    shown = {kind: book.add_format({"num_format": code}) for kind, code in _SHOWN_AS.items()}

    def write(row: int, at: int, cell: Any) -> None:
        kind = _kind(cell)
        if kind == "truth":
            sheet.write_boolean(row, at, bool(cell))
        elif kind in ("integer", "thousandths", "number"):
            sheet.write_number(row, at, _EveryDigit(cell), shown.get(kind))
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


class _EveryDigit(float):
    """A number that XlsxWriter cannot round to 16 digits, where a float may need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self)).removesuffix(".0").upper()


def _kind(cell: Any) -> str:
    """Say how a sheet stores a cell. What it cannot hold as a number or a date is text."""
    if isinstance(cell, bool | np.bool_):
        return "truth"
    if isinstance(cell, Integral):
        return "integer" if abs(int(cell)) < 10**_SHEET_DIGITS else "text"
    if isinstance(cell, Real):
        return "text" if isinf(cell) else "number"
    if isinstance(cell, Decimal):
        number = "thousandths" if cell.as_tuple().exponent == -3 else "number"
        return number if len(cell.as_tuple().digits) <= _SHEET_DIGITS else "text"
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

"""Finding the table in a delimited text file, a workbook or a Parquet file."""

import csv
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError, CalamineWorkbook

from coarse_pp.data.cells import Role, composed, number_pattern, typed_columns
from coarse_pp.data.numbers import with_all_digits
from coarse_pp.data.parsing import check_options
from coarse_pp.data.spellings import normalise, read_spelling
from coarse_pp.errors import DataError, listing, suggestion

type Rows = dict[int, Sequence[Any]]  # the rows that are not empty, by their numbers from 1

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
SEPARATORS = "\t;,|"  # a tie goes to the earlier, since commas also occur inside numbers
_SAMPLE = 200  # rows that decide the separator and the header
_NUMBER = re.compile(f"{number_pattern('.')}|{number_pattern(',')}", re.IGNORECASE)
_UNIT = re.compile(r"-?|[(\[](-|[^-+\d.,][^,]*)[)\]]")


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header_row: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8-sig",
    role: Callable[[str], Role] = lambda _: "value",
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file.

    Parameters
    ----------
    path : path-like
        The extension marks a workbook or a Parquet file. Any other file is delimited text.
    sheet : str, optional
        The sheet's name, needed when several sheets of a workbook hold data.
    header_row : int, optional
        The number, from 1, of the row of column names. By default, the first below any titles.
    separator : str, optional
        The character between cells. By default, the tab, semicolon, comma or bar that fits.
    decimal : {".", ","}, optional
        The decimal mark, needed when the file's numbers leave it in doubt.
    encoding : str
        The encoding of a text file.
    role : callable
        Says what a column is for, given its name. Digits become numbers in a ``"value"`` column,
        and never in a ``"text"`` one. In a ``"label"`` column they do unless that would lose
        something, as it would of ``007``.

    Returns
    -------
    DataFrame
        Its index is each row's number in the file, so that errors name rows as users see them.

    Raises
    ------
    DataError
        If the file is damaged, or can be read in more than one way.
    """
    path = Path(os.path.expanduser(path))
    suffix = path.suffix.lower()
    check_options(None, decimal)
    if sheet is not None and suffix not in WORKBOOKS:
        raise DataError(f"{path.name} is not a workbook, so it has no sheet {sheet!r}.")
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path)
    if suffix in WORKBOOKS:
        rows = _read_sheet(path, sheet)
    else:
        rows, separator = _read_text(path, separator, encoding)
    if not rows:
        raise DataError(f"{path.name} is empty.")
    if header_row is None:
        header_row = _find_header(rows)
        if _is_data(rows[header_row]):
            raise DataError(
                f"Row {header_row} is the first to span the table, but it holds numbers, not "
                "column names. Give each column a name, or choose the row with --header-row."
            )
    elif header_row not in rows:
        raise DataError(f"Row {header_row} is empty, so it cannot be the header.")
    header = rows[header_row]
    # Files that were joined end to end repeat their header.
    body = {number: row for number, row in rows.items() if number > header_row and row != header}
    if all(_UNIT.fullmatch(str(cell).strip()) for cell in body.get(header_row + 1, [0])):
        del body[header_row + 1]
    names = _column_names(header[: _reach(header)])
    _check_body(body, header_row, len(names))
    cells = dict(zip(names, zip(*body.values(), strict=True), strict=False))
    return typed_columns(cells, list(body), decimal, separator == ",", role)


def _read_parquet(path: Path) -> pd.DataFrame:
    with path.open("rb") as file:
        try:
            stored = pq.read_table(file)
            frame = stored.to_pandas()
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{path.name} cannot be read as Parquet: {error}") from None
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    decimals = [name for name in frame if pd.api.types.infer_dtype(frame[name]) == "decimal"]
    frame = frame.astype(dict.fromkeys(decimals, float))
    for name in set(frame) & set(stored.column_names):
        frame[name] = with_all_digits(frame[name], stored[name].to_pylist)
    frame.columns = _column_names(frame.columns)
    frame.index = pd.RangeIndex(1, len(frame) + 1, name="row")
    for name, column in frame.items():
        if pd.api.types.infer_dtype(getattr(column.dtype, "categories", column)) == "string":
            frame[name] = column.map(composed, na_action="ignore")
    return frame


def _read_sheet(path: Path, sheet: str | None) -> Rows:
    with path.open("rb") as file:
        try:
            book = CalamineWorkbook.from_filelike(file)
            names = book.sheet_names
            if sheet is not None and sheet not in names:
                raise DataError(f"There is no sheet {sheet!r}. {suggestion(sheet, names)}")
            chosen = names if sheet is None else [sheet]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=False) for name in chosen]
        except CalamineError as error:
            raise DataError(f"{path.name} cannot be read as a workbook: {error}.") from None
    filled = [each for each in sheets if each.height]
    if len(filled) > 1:
        choices = listing([repr(each.name) for each in filled], most=20)
        raise DataError(f"The sheets {choices} all hold data. Choose one with --sheet.")
    # A cell such as #DIV/0! would otherwise be empty, and so an open end.
    grid: Any = filled[0].to_python(skip_empty_area=False, preserve_errors=True) if filled else []
    return {number: row for number, row in enumerate(grid, 1) if _reach(row)}


def _read_text(path: Path, separator: str | None, encoding: str) -> tuple[Rows, str]:
    try:
        with path.open(encoding=encoding, newline="") as file:
            lines = file.readlines()
    except (UnicodeError, LookupError) as error:
        raise DataError(
            f"{path.name} cannot be read as text ({error}). Save it as UTF-8, or name its "
            "encoding, such as --encoding cp1252 or --encoding utf-16."
        ) from None
    if separator is None:
        separator = max(SEPARATORS, key=lambda candidate: _agreement(lines, candidate))
    if len(separator) != 1 or separator in '"\r\n':
        raise DataError(f"The separator must be one character, such as ';', not {separator!r}.")
    return dict(_split(lines, separator)), separator


def _split(lines: Iterable[str], separator: str) -> Iterator[tuple[int, Sequence[str]]]:
    # Unless it is strict, the reader lets an unclosed quote swallow the rest of the file.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for row in reader:
            if _reach(row):
                yield number, tuple(row)
            number = reader.line_num + 1
    except csv.Error as error:
        raise DataError(f"Row {number} cannot be read: {error}. Check its quotes.") from None


def _agreement(lines: list[str], separator: str) -> int:
    """Count the first rows that this separator cuts into the same number of cells."""
    rows: Rows = {}
    with suppress(DataError):
        rows.update(islice(_split(lines, separator), _SAMPLE))
    widths = Counter(len(row) for row in rows.values() if len(row) > 1)
    if not widths:
        return 0
    # One column of numbers with decimal commas also splits evenly, but its header does not.
    rejoined = (normalise(",".join(row)) for row in rows.values() if row[1:])
    if separator == "," and all(map(read_spelling, rejoined)):
        return 0
    return max(widths.values())


def _reach(row: Sequence[Any]) -> int:
    """Count a row's cells up to the last that is filled."""
    reach = len(row)
    while reach and not str(row[reach - 1]).strip():
        reach -= 1
    return reach


def _is_data(row: Sequence[Any]) -> bool:
    filled = [text for cell in row if (text := str(cell).strip())]
    return 2 * sum(bool(_NUMBER.fullmatch(text)) for text in filled) > len(filled)


def _find_header(rows: Rows) -> int:
    """Find the first row that spans the table and is not a title."""
    reaches = {number: _reach(row) for number, row in islice(rows.items(), _SAMPLE)}
    usual = Counter(reach for reach in reaches.values() if reach > 1).most_common(1)
    first, *later = (n for n, reach in reaches.items() if not usual or reach >= usual[0][0])
    # A title can span a narrow table. Then a gap follows it, and a row of words heads the rest.
    if later and later[0] - 1 not in rows and later[0] + 1 in rows:
        cells = [str(cell).strip() for cell in rows[later[0]]]
        if all(cell[:1].isalpha() for cell in cells):
            return later[0]
    # Headings that span several columns leave blanks, above a full row of names.
    if len(later) > 1:
        top, names, values = ([str(cell).strip() for cell in rows[n]] for n in (first, *later[:2]))
        has_blanks = not all(top[1 : reaches[first]])
        if has_blanks and all(name[:1].isalpha() for name in names[: reaches[first]]):
            return later[0] if any(map(_NUMBER.fullmatch, values)) else first
    return first


def _column_names(header: Iterable[Any]) -> list[str]:
    cells = [f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in header]
    names = [" ".join(cell.split()) or f"column_{i}" for i, cell in enumerate(cells, 1)]
    if repeated := [repr(name) for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"More than one column is named {listing(repeated)}. Rename them.")
    return names


def _check_body(body: Rows, header_row: int, width: int) -> None:
    """Refuse rows whose cells may sit under the wrong names, and a closing row of totals."""
    if not body:
        raise DataError(f"There are no rows below the header in row {header_row}.")
    # Trailing separators are harmless only if the rows agree on them.
    length = max(width, Counter(map(len, body.values())).most_common(1)[0][0])
    for number, row in body.items():
        if len(row) != length or (length > width and _reach(row) > width):
            raise DataError(
                f"Row {number} has {len(row)} cell{'s' * (len(row) != 1)}, which does not match "
                f"the {width} names in row {header_row} and the other rows. Look for a missing or "
                "extra separator, a column with no name, or a note outside the table."
            )
    *others, last = body
    label = next(text for cell in body[last] if (text := str(cell).strip()))
    is_total = re.fullmatch("(grand )?totals?:?|sum:?", label, re.IGNORECASE)
    if is_total and not any(label in body[number] for number in others):
        raise DataError(f"Row {last} is marked {label!r}, so it is not an observation. Remove it.")

"""The one entrance to the readers: from a path to a data frame."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd

from coarse_pp.data.cells import Role
from coarse_pp.data.parsing import check_options
from coarse_pp.data.tables.columns import Typing, typed_columns
from coarse_pp.data.tables.grid import CellGrid
from coarse_pp.data.tables.labelled import read_labelled
from coarse_pp.data.tables.layout import find_table
from coarse_pp.data.tables.parquet import read_parquet
from coarse_pp.data.tables.scan import Scan
from coarse_pp.data.tables.source import PARQUET, STATISTICAL, WORKBOOKS, Source
from coarse_pp.data.tables.text import read_text
from coarse_pp.data.tables.totals import TotalsWarning, find_totals
from coarse_pp.data.tables.workbook import as_shown, read_sheet
from coarse_pp.errors import DataError, choice, require_counts, rows_named, warn
from coarse_pp.progress import shows_progress


class _Shared(dict):
    """An entry of ``attrs``, which pandas would otherwise copy whenever a column is taken."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self


@shows_progress
def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header_row: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na: Literal["missing", "level"] | None = None,
    keep_totals: bool = False,
    value_labels: bool = True,
    role: Callable[[str], Role] = lambda _: "value",
) -> pd.DataFrame:
    """Read a table as a laboratory, a survey or a spreadsheet saved it.

    Parameters
    ----------
    path : path-like
        A local file, or a folder of Parquet files. The extension marks a workbook, Parquet, an
        SPSS, Stata or SAS file, and compression. Any other file is delimited text.
    sheet : str, optional
        The sheet's name, needed when several sheets of a workbook hold tables.
    header_row : int, optional
        The number, from 1, of the row of column names. By default, the first below any titles.
        With 0 there is no header, and the columns are ``column_1``, ``column_2`` and so on.
    separator : str, optional
        The character between cells. By default, the comma, semicolon, tab, bar or space that fits.
    decimal : {".", ","}, optional
        The decimal mark, needed when the file's numbers leave it in doubt.
    encoding : str, optional
        The encoding of the text, needed unless it is Unicode or Windows-1252.
    na : {"missing", "level"}, optional
        What ``NA`` means in a column of words. By default it is missing, and in doubt among codes
        such as ``FR`` and ``ZA``.
    keep_totals : bool
        Keep the rows that look like totals or means of other rows.
    value_labels : bool
        Read an SPSS, Stata or SAS variable by its value labels, and not by its codes.
    role : callable
        Says what a column is for, given its name. Digits become numbers in a ``"value"`` column,
        and never in a ``"text"`` one. In a ``"label"`` column they do unless that would lose
        something, as it would of ``007``. A ``"raw"`` column keeps every cell as it stands.

    Returns
    -------
    DataFrame
        Its index is each row's number in the file, so that errors name rows as users see them.
        ``attrs["reading"]`` says how the file was read. A column that can be read in two ways
        stays text, with the reason in ``attrs["doubts"]``, and stops only a fit that uses it.

    Raises
    ------
    DataError
        If the file is damaged, or its layout can be read in more than one way.

    Warns
    -----
    TotalsWarning
        If rows of totals were left out.
    """
    check_options(None, decimal)
    require_counts(0, header_row=header_row or 0)
    typing = Typing(role, decimal, na and choice("meaning of NA", na, ["missing", "level"]))
    source = Source.open(Path(os.path.expanduser(path)))
    if sheet is not None and source.suffix not in WORKBOOKS:
        raise DataError(f"{source.name} is not a workbook, so it has no sheet {sheet!r}.")
    if source.suffix in PARQUET:
        frame = read_parquet(source, typing)
    elif source.suffix in STATISTICAL:
        frame = read_labelled(source, encoding, value_labels)
    else:
        is_workbook = source.suffix in WORKBOOKS
        grid = read_sheet(source, sheet) if is_workbook else read_text(source, separator, encoding)
        if not len(grid):
            raise DataError(f"{source.name} is empty.")
        frame = _table_on(grid, header_row, keep_totals, typing)
    if source.compression:
        frame.attrs["reading"]["Format"] += f", {source.compression}"
    frame.attrs["doubts"] = _Shared(frame.attrs.get("doubts", {}))
    return frame


def _table_on(
    grid: CellGrid, header_row: int | None, keep_totals: bool, typing: Typing
) -> pd.DataFrame:
    layout = find_table(grid, header_row)
    scan = Scan.of(as_shown(grid.block(layout.body, len(layout.names))))
    left_out = layout.left_out
    if not keep_totals and (totals := find_totals(scan)).any():
        left_out["totals"] = scan.block.rows[totals].tolist()
        warn(
            f"Left out {rows_named(left_out['totals'])}, as totals or summaries of the other "
            "rows. To keep them, use --keep-totals (keep_totals=True).",
            TotalsWarning,
        )
        scan = scan.without(totals)
    frame = typed_columns(scan, layout.names, typing, commas=grid.separator == ",")
    reading = grid.reading | {"Header": f"row {layout.header_row}" if layout.header_row else "none"}
    if parts := [f"{why} in {rows_named(rows)}" for why, rows in left_out.items() if rows]:
        reading["Left out"] = "; ".join(parts)
    frame.attrs["reading"] = reading
    return frame

"""A sheet as a spreadsheet shows it: values from calamine, formats from openpyxl or xlrd."""

import re
import warnings
from contextlib import suppress
from dataclasses import replace
from html import unescape
from io import BytesIO, StringIO
from typing import Any
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from coarse_pp.data.cells import MISSING_NUMBER
from coarse_pp.data.tables.grid import Block, CellGrid
from coarse_pp.data.tables.header import is_value
from coarse_pp.data.tables.number_formats import Percentage, all_digits, formatted
from coarse_pp.data.tables.source import Source, check_file_size
from coarse_pp.errors import DataError, listing, suggestion

UNSAVED = "#UNSAVED!"  # stands for a formula whose value is not in the file
_NOTES = re.compile(
    r"(read ?me|notes?|about|info(rmation)?|meta ?data|code ?book|(data )?dictionary|legend|key|"
    r"contents|cover( sheet| page)?|instructions|definitions|sources?|description)",
    re.IGNORECASE,
)
_MOST_CELLS = 50_000_000
_XLS_START = b"\xd0\xcf\x11\xe0"
_FORMAT_CODE = re.compile(r'formatCode="([^"]*)"')
_PERCENT_STYLE = re.compile(r'numFmtId="(9|10)"')


def read_sheet(source: Source, sheet: str | None) -> CellGrid:
    """Read the named sheet, or the only one that holds a table."""
    file = BytesIO(source.data)
    try:
        archive = ZipFile(file) if is_zipfile(file) else None
        if archive:
            check_file_size(sum(each.file_size for each in archive.infolist()), source.name)
        chosen = _choose(CalamineWorkbook.from_filelike(BytesIO(source.data)), sheet)
    except (CalamineError, BadZipFile) as error:
        raise DataError(f"{source.name} cannot be read as a workbook: {error}.") from None
    last_row, last_column = chosen.end or (0, 0)
    if (last_row + 1) * (last_column + 1) > _MOST_CELLS:
        raise DataError(
            f"The sheet {chosen.name!r} reaches row {last_row + 1:,} and column "
            f"{last_column + 1:,}, past the limit of {_MOST_CELLS:,} cells. Delete stray cells, "
            "or save it as CSV."
        )
    # A cell such as #DIV/0! would otherwise be empty, and so an open end.
    rows = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    values = np.array(rows, object).reshape(len(rows), len(rows[0]) if rows else 0)
    if archive and "xl/workbook.xml" in archive.namelist() and _hides_meaning(archive):
        values = _with_formats(values, source, chosen.name)
    elif source.data.startswith(_XLS_START):
        _apply_old_formats(values, source, chosen.name)
    elif archive and "content.xml" in archive.namelist():
        _refuse_signs_in_formats(archive, source.name)
    places = np.arange(values.size).reshape(values.shape)
    with suppress(MergedCellsNotSupported):
        for (top, left), (bottom, right) in chosen.merged_cell_ranges:
            if top < len(values) and left < values.shape[1]:
                # Across a row, only the body is filled in, so that a title stays one cell.
                values[top : bottom + 1, left] = values[top, left]
                places[top : bottom + 1, left : right + 1] = places[top, left]
    margin = next((at for at, column in enumerate(values.T) if any(column != "")), 0)
    cells = values.ravel()
    stored = np.array([None if isinstance(c, str | CellError) else c for c in cells], object)
    grid = CellGrid.of(
        pa.array(map(_text, cells), pa.large_string()),
        [values.shape[1]] * len(values),
        range(1, len(values) + 1),
        reading={"Format": "workbook", "Sheet": chosen.name},
        stored=stored,
        merged=places.ravel(),
    )
    return replace(grid, starts=grid.starts + margin, lengths=grid.lengths - margin)


def as_shown(block: Block) -> Block:
    """Write percentages as text, if one shares a column with a cell such as a typed ``<5``."""
    grid = block.grid
    if grid.stored is None:
        return block
    is_percentage = np.array([isinstance(each, Percentage) for each in grid.stored])
    places = block.places[is_percentage[block.places].any(axis=1)].ravel()
    others = grid.text.take(places[~is_percentage[places]]).to_pylist()
    if all(text.lower() in MISSING_NUMBER for text in others):
        return block
    cells, stored = grid.cells.to_pylist(), grid.stored.copy()
    stored[is_percentage] = None
    for place in np.flatnonzero(is_percentage):
        cells[place] = all_digits(grid.stored[place], power=2) + "%"
    grid = replace(grid, cells=pa.array(cells, pa.large_string()), stored=stored)
    return replace(block, grid=grid)


def _choose(book: CalamineWorkbook, sheet: str | None) -> CalamineSheet:
    names = book.sheet_names
    if sheet is not None:
        if sheet not in names:
            raise DataError(f"There is no sheet {sheet!r}. {suggestion(sheet, names)}")
        return book.get_sheet_by_name(sheet, load_merged_cells=True)
    shown = {each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible}
    sheets = [book.get_sheet_by_name(name, load_merged_cells=True) for name in names]
    for may_be_it in (
        lambda each: each.height,
        lambda each: each.name in shown,
        lambda each: not _NOTES.fullmatch(each.name.strip()),
        _holds_values,
    ):
        sheets = list(filter(may_be_it, sheets)) or sheets
    if len(sheets) > 1 and sheets[0].height:
        choices = listing([repr(each.name) for each in sheets], most=20)
        raise DataError(f"The sheets {choices} all hold data. Choose one with --sheet.")
    return sheets[0]


def _holds_values(sheet: CalamineSheet) -> bool:
    """Tell a table from prose: it has values, or words that recur as a factor's levels do."""
    texts = [_text(cell).strip() for row in sheet.to_python(nrows=50) for cell in row[:50]]
    texts = list(filter(None, texts))
    return any(map(is_value, texts)) or 2 * len(set(texts)) < len(texts)


def _text(cell: Any) -> str:
    if isinstance(cell, CellError):
        return cell.value
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _hides_meaning(archive: ZipFile) -> bool:
    """Tell whether there are formulas or formats that are worth openpyxl's slow pass."""
    names = archive.namelist()
    sheets = (archive.read(name) for name in names if name.startswith("xl/worksheets/"))
    styles = (
        archive.read("xl/styles.xml").decode(errors="replace") if "xl/styles.xml" in names else ""
    )
    codes = [unescape(code) for code in _FORMAT_CODE.findall(styles)]
    return (
        bool(_PERCENT_STYLE.search(styles))
        or any(re.search(r'[<>≤≥%+]|"[^"]*[A-Za-z]|\\[A-Z]', code) for code in codes)
        or any(re.search(rb"f[ >](?<=[<:]f.)", each) for each in sheets)
    )


def _with_formats(values: np.ndarray, source: Source, sheet: str) -> np.ndarray:
    """Apply the number formats that change a cell's meaning, and mark unsaved formulas."""
    cells = _cells(source, sheet, data_only=False)
    formulas = [at for at, cell in cells if cell.data_type == "f"]
    shape = np.max([values.shape, *((row + 1, column + 1) for row, column in formulas)], axis=0)
    values = np.pad(values, [(0, more) for more in shape - values.shape], constant_values="")
    for at, cell in cells:
        if at[0] < len(values) and at[1] < values.shape[1] and type(values[at]) in (int, float):
            values[at] = formatted(values[at], cell.number_format)
    unsaved = {at for at in formulas if values[at] == ""}
    if unsaved:  # A formula that gives empty text is saved with the type "str".
        unsaved -= {at for at, cell in _cells(source, sheet, True) if cell.data_type == "str"}
    # Some programs that cannot calculate save 0 for every formula.
    is_zero = [values[at] == 0 and values[at] is not False for at in formulas]
    for at in formulas if all(is_zero) else unsaved:
        values[at] = UNSAVED
    return values


def _apply_old_formats(values: np.ndarray, source: Source, sheet: str) -> None:
    import xlrd

    try:
        book = xlrd.open_workbook(
            file_contents=source.data, formatting_info=True, logfile=StringIO()
        )
        cells = book.sheet_by_name(sheet)
        for at, value in np.ndenumerate(values):
            if type(value) in (int, float):
                style = book.xf_list[cells.cell_xf_index(*at)]
                values[at] = formatted(value, book.format_map[style.format_key].format_str)
    except Exception as error:  # It has no one class of errors for damaged files.
        raise DataError(f"{source.name} cannot be read as a workbook: {error}.") from None


def _refuse_signs_in_formats(archive: ZipFile, name: str) -> None:
    """Refuse an OpenDocument file in which a number is shown as a bound, which no reader tells."""
    shown = r'value-type="(?:float|percentage)"[^<>]*><text:p>((?:&[lg]t;|[≤≥])[^<]*)'
    if found := re.search(shown, archive.read("content.xml").decode(errors="replace")):
        raise DataError(
            f"{name} shows {unescape(found[1])!r} through a number format, which cannot be read "
            "from this kind of workbook. Save it as .xlsx or CSV."
        )


def _cells(source: Source, sheet: str, data_only: bool) -> list[tuple[tuple[int, int], Any]]:
    from openpyxl import load_workbook  # slow to import, and seldom needed

    with warnings.catch_warnings(action="ignore"):  # about parts that it would not write back
        try:
            found = load_workbook(BytesIO(source.data), read_only=True, data_only=data_only)[sheet]
            found.reset_dimensions()
            cells = [cell for row in found.iter_rows() for cell in row if hasattr(cell, "row")]
        except Exception as error:  # It has no class of errors for damaged files.
            raise DataError(f"{source.name} cannot be read as a workbook: {error}.") from None
    return [((cell.row - 1, cell.column - 1), cell) for cell in cells]

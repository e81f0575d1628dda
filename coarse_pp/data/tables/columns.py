"""Giving each scanned column its type: numbers, truth values, dates, durations or text."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from coarse_pp.data.cells import MARKS, MISSING, Role, composed, respelled
from coarse_pp.data.numbers import LONG_INTEGER, with_all_digits
from coarse_pp.data.tables.grid import mask
from coarse_pp.data.tables.scan import Scan
from coarse_pp.data.tables.workbook import UNSAVED
from coarse_pp.data.types import Indices, Mask

type Part = tuple[Indices, pd.DataFrame]  # some columns, and their positions in the table

_CODE = "[a-z]{2}|emea|apac|latam"
_FLAGS = ["nd", "uj", "lt", "gt", "le", "ge", "eq", "no", "ok"]  # two letters, but not places


@dataclass(frozen=True)
class Typing:
    """The options of `read_table` that bear on the columns' types."""

    role: Callable[[str], Role]
    decimal: str | None
    na: str | None


def typed_columns(scan: Scan, names: list[str], typing: Typing, commas: bool) -> pd.DataFrame:
    """Give each column its type. `commas` says that commas separated the cells.

    The frame's ``attrs`` keep what is known of the decimal mark, for numbers inside text, and why
    any column is in doubt.
    """
    roles = np.array([typing.role(name) for name in names])
    is_raw, doubts = roles == "raw", _unsaved_formulas(scan)
    is_numeric = (scan.is_number | scan.is_missing).all(axis=1) & ~is_raw & (roles != "text")
    is_numeric &= ~_has_codes(scan, is_numeric & (roles == "label"))
    shown = _marks_shown(scan, commas)
    has_comma, unread = _decimal_marks(scan, is_numeric, typing.decimal, shown, commas)
    doubts |= unread
    is_numeric[list(unread)] = False
    is_words = ~is_numeric & ~is_raw
    if typing.na is None:
        doubts |= _doubtful_na(scan, is_words)
    parts = [
        *_numbers(scan, np.flatnonzero(is_numeric), has_comma),
        *_words(scan, np.flatnonzero(is_words), typing.na == "level"),
        _raw(scan, np.flatnonzero(is_raw)),
    ]
    order = np.argsort(np.concatenate([columns for columns, _ in parts]))
    frame = pd.concat([part for columns, part in parts if len(columns)], axis=1).iloc[:, order]
    frame.columns, frame.index = names, pd.Index(scan.block.rows, name="row")
    unshown = None if commas and not shown else "unknown"
    frame.attrs = {
        "decimal": typing.decimal,
        "file_decimal": min(shown) if len(shown) == 1 else unshown,
        "doubts": {names[at]: f"In column {names[at]!r}, {why}" for at, why in doubts.items()},
    }
    return frame


def _part(columns: Indices, values: np.ndarray) -> Part:
    return columns, pd.DataFrame(values.T, dtype=values.dtype, copy=False)


def _cite(scan: Scan, column: int, chosen: Mask) -> str:
    row = int(np.argmax(chosen))
    return f"{scan.block.cell(column, row)!r} in row {scan.block.rows[row]}"


def _texts(scan: Scan, column: int) -> pd.Series:
    cells = scan.block.grid.text.take(scan.block.places[column])
    return pd.Series(cells, dtype="string[pyarrow]")


def _has_codes(scan: Scan, asked: Mask) -> Mask:
    """Mark the labels that numbers would spoil: padded or long ones, or 1.1 beside 1.10."""
    found = np.zeros_like(asked)
    for column in np.flatnonzero(asked).tolist():
        spellings = _texts(scan, column)[~scan.is_stored[column]].drop_duplicates()
        fractions = spellings[spellings.str.fullmatch(r"[0-9]+[.,][0-9]*[1-9]0*")]
        padded_or_long = spellings.str.fullmatch("0[0-9]+|[0-9]{16,}").any()
        found[column] = padded_or_long or fractions.str.rstrip("0").duplicated().any()
    return found


def _marks_shown(scan: Scan, commas: bool) -> set[str]:
    """Find the decimal marks that columns of mostly numbers leave in no doubt."""
    point, comma = (scan.fits[mark] for mark in MARKS)
    is_mostly = 2 * (point | comma).sum(axis=1) > (~scan.is_missing).sum(axis=1)
    needs = {".": (point & ~comma).any(axis=1), ",": (comma & ~point).any(axis=1)}
    if commas:  # A stray "1,2" is more often a list of answers.
        needs[","] &= 4 * (comma & ~point).sum(axis=1) >= comma.sum(axis=1)
    is_telling = is_mostly & (needs["."] != needs[","])
    return {mark for mark in MARKS if (needs[mark] & is_telling).any()}


def _decimal_marks(
    scan: Scan, is_numeric: Mask, decimal: str | None, shown: set[str], commas: bool
) -> tuple[Mask, dict[int, str]]:
    """Mark the columns with decimal commas, and say why any others cannot be read.

    The option decides, or else the column's own cells, or else the other columns.
    """
    misfits = {mark: scan.is_number & np.isnan(scan.numbers[mark]) for mark in MARKS}
    has_point, has_comma = (misfits[mark].any(axis=1) for mark in ",.")
    if decimal:
        why = f"is not a number with the decimal mark {decimal!r}."
        bad = np.flatnonzero(is_numeric & misfits[decimal].any(axis=1))
        doubts = {at: f"{_cite(scan, at, misfits[decimal][at])} {why}" for at in bad.tolist()}
        return np.full(len(is_numeric), decimal == ","), doubts
    doubts = {
        at: f"{_cite(scan, at, misfits[','][at])} and {_cite(scan, at, misfits['.'][at])} have "
        "different decimal marks. Use one."
        for at in np.flatnonzero(is_numeric & has_point & has_comma).tolist()
    }
    differ = scan.is_number & (scan.numbers["."] != scan.numbers[","])
    is_open = is_numeric & ~has_point & ~has_comma & differ.any(axis=1)
    if shown == {"."} or (commas and not shown):
        return has_comma, doubts
    if shown == {","}:
        has_comma = has_comma | is_open
        # Between commas, a point may be a decimal mark whatever the other columns show.
        is_open &= commas & (scan.numbers["."] < scan.numbers[","]).any(axis=1)
    for at in np.flatnonzero(is_open).tolist():
        doubts[at] = (
            f"{_cite(scan, at, differ[at])} could have a decimal mark or a thousands separator. "
            "Name the file's decimal mark with --decimal . or --decimal ,"
        )
    return has_comma, doubts


def _unsaved_formulas(scan: Scan) -> dict[int, str]:
    unsaved = scan.among([UNSAVED])
    return {
        at: f"row {scan.block.rows[np.argmax(unsaved[at])]} holds a formula whose value was not "
        "saved. Open the workbook in a spreadsheet, recalculate it, and save it again."
        for at in np.flatnonzero(unsaved.any(axis=1)).tolist()
    }


def _doubtful_na(scan: Scan, is_words: Mask) -> dict[int, str]:
    """Find the columns in which NA stands among codes, and so may be Namibia or North America."""
    is_na = scan.among(["NA"])
    if not (is_words := is_words & is_na.any(axis=1)).any():
        return {}
    is_code = scan.matching(_CODE) & scan.spread(mask(pc.utf8_is_upper(scan.words)))
    has_places = (is_code & ~is_na & ~scan.among(_FLAGS, fold=True)).any(axis=1)
    doubtful = is_words & has_places & (is_code | scan.is_missing).all(axis=1)
    return {
        at: f"{_cite(scan, at, is_na[at])} could be missing, or a code like the other cells. "
        "Say which with --na missing or --na level (na= in Python)."
        for at in np.flatnonzero(doubtful).tolist()
    }


def _numbers(scan: Scan, columns: Indices, has_comma: Mask) -> list[Part]:
    values = np.where(has_comma[columns, None], *(scan.numbers[mark][columns] for mark in ",."))
    is_grouped = scan.matching(r"[-+−]?[^e.,]+([.,][0-9]{3})*")
    # Spreadsheets store whole numbers as floats, which would rename a factor's levels.
    is_whole = (scan.is_whole | scan.is_stored | is_grouped)[columns] & (values == values.round())
    is_whole = is_whole.all(axis=1)
    is_long = (abs(values) >= LONG_INTEGER).any(axis=1)
    parts = [
        _part(columns[is_whole & ~is_long], values[is_whole & ~is_long].astype(np.int64)),
        _part(columns[~is_whole & ~is_long], values[~is_whole & ~is_long]),
    ]
    for at in np.flatnonzero(is_long):
        found = _long_numbers(scan, columns[at], pd.Series(values[at]), has_comma[columns[at]])
        parts.append((columns[[at]], found.to_frame()))
    return parts


def _long_numbers(scan: Scan, column: int, values: pd.Series, has_comma: bool) -> pd.Series:
    """Keep every digit of long identifiers."""
    if np.isinf(values).any() or scan.is_stored[column].any():
        return values
    plain = respelled(_texts(scan, column)[values.notna()], MARKS[int(has_comma)])
    if not plain.str.fullmatch(r"-?[0-9]{1,20}(\.0*)?").all():
        return values
    whole = with_all_digits(values, lambda: plain.astype(object).map(Decimal).reindex(values.index))
    return whole.astype("int64") if whole.dtype == "Int64" and not whole.hasnans else whole


def _words(scan: Scan, columns: Indices, keeps_na: bool) -> list[Part]:
    words = scan.words.to_numpy(zero_copy_only=False)
    accented = ~mask(pc.string_is_ascii(scan.words))
    words[accented] = list(map(composed, words[accented]))
    codes, places = scan.codes[columns], scan.block.places[columns]
    cells, is_digits = words[codes], codes == len(words) - 1
    cells[is_digits] = scan.block.grid.text.take(places[is_digits]).to_numpy(zero_copy_only=False)
    is_missing = scan.among([word for word in MISSING if word != "NA" or not keeps_na])[columns]
    is_true, is_false = (scan.among([word], fold=True)[columns] for word in ("true", "false"))
    is_truth = (is_true | is_false | is_missing).all(axis=1)
    cells[is_truth] = is_true[is_truth]
    cells[is_missing] = np.nan
    is_bool = is_truth & ~is_missing.any(axis=1)
    parts, is_left = [_part(columns[is_bool], is_true[is_bool])], ~is_bool
    if (stored := scan.block.grid.stored) is not None:
        for at in np.flatnonzero(~is_truth):
            own = stored[places[at]]
            # As text, a spreadsheet's own 1.234 would raise the question of its decimal mark.
            kept = [_is_time(cell) or (isinstance(cell, float) and cell % 1 > 0) for cell in own]
            cells[at, kept] = [_plainly(cell) for cell in own[kept]]
            if (times := _times(cells[at], scan.is_missing[columns[at]])) is not None:
                parts.append((columns[[at]], times.to_frame()))
                is_left[at] = False
    return [*parts, _part(columns[is_left], cells[is_left])]


def _is_time(cell: Any) -> bool:
    return isinstance(cell, date | time | timedelta)


def _plainly(cell: Any) -> Any:
    return float(cell) if isinstance(cell, float) else cell


def _times(cells: np.ndarray, is_missing: Mask) -> pd.Series | None:
    """Read a column that holds only dates, or only durations. A time of day is a duration."""
    filled = pd.Series(cells, dtype=object)[~is_missing]
    if len(filled) and all(isinstance(cell, date) for cell in filled):
        return filled.astype("datetime64[us]").reindex(range(len(cells)))
    if len(filled) and all(isinstance(cell, time | timedelta) for cell in filled):
        return filled.map(duration).astype("timedelta64[us]").reindex(range(len(cells)))
    return None


def duration(cell: time | timedelta) -> timedelta:
    """Count a time of day from midnight."""
    return datetime.combine(date.min, cell) - datetime.min if isinstance(cell, time) else cell


def _raw(scan: Scan, columns: Indices) -> Part:
    grid, places = scan.block.grid, scan.block.places[columns]
    cells = grid.cells.take(places.ravel()).to_numpy(zero_copy_only=False)
    cells[cells == ""] = np.nan
    if grid.stored is not None:
        for at, cell in enumerate(grid.stored[places.ravel()]):
            is_whole = isinstance(cell, float) and cell.is_integer() and abs(cell) < LONG_INTEGER
            cells[at] = cells[at] if cell is None else int(cell) if is_whole else _plainly(cell)
    return _part(columns, cells.reshape(places.shape))

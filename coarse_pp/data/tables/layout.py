"""Finding a table's rows, between its header and its footnotes."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from coarse_pp.data.cells import composed
from coarse_pp.data.tables.grid import CellGrid, mask
from coarse_pp.data.tables.header import SAMPLE_COLUMNS, SAMPLE_ROWS, Top, is_value
from coarse_pp.data.types import Indices
from coarse_pp.errors import DataError

_NOTE = re.compile(
    r"```|[*†‡¹²³]+ ?[^\W\d]|# ?\w+ \w|\(\d+ rows?( affected)?\)|[\[(]?[a-z1-9][)\]] \w+ \w|"
    r"(foot)?notes?\b ?\d*[:.]|(data )?sources?:|n\.?b\.?[: ]|end of\b|\S{1,6} = [^\W\d]",
    re.IGNORECASE,
)
_PLAINLY_A_NOTE = re.compile(r"[:=]|^[*†‡¹²³]+ ")


@dataclass(frozen=True)
class TableLayout:
    """Where a table lies. `body` holds positions in the grid, and the rest numbers of rows."""

    names: list[str]
    header_row: int
    body: Indices
    left_out: dict[str, list[int]]


def header_names(header: Iterable[object]) -> list[str]:
    """Tidy the names, and call a column that has none after its position."""
    names = (" ".join(composed(str(cell)).split()) for cell in header)
    return [name or f"column_{position}" for position, name in enumerate(names, 1)]


def find_table(grid: CellGrid, header_row: int | None) -> TableLayout:
    """Find the names and the rows of data. With a `header_row` of 0, there are no names."""
    top = Top(grid)
    if header_row is None:
        header = top.header()
        top.refuse_data(header)
    elif header_row == 0:
        header = top.spanning[0] - 1
    elif header_row in grid.numbers:
        header = int(np.searchsorted(grid.numbers, header_row))
    else:
        raise DataError(f"Row {header_row} is empty, so it cannot be the header.")
    first = header + 1 if header_row == 0 else top.first_observation(header)
    end = _end_of_data(grid, top, first)
    body = np.arange(first, end)
    if header_row == 0:
        names, number = [""] * Counter(grid.lengths[body].tolist()).most_common(1)[0][0], 0
        names = names[: grid.reaches[body].max()]
    else:
        names, number = top.names(header), int(grid.numbers[header])
        body = body[~_is_interruption(grid, body, header)]
        if not len(body):
            raise DataError(f"There are no rows below the header in row {number}.")
        names = [""] * _has_row_names(grid, body, header) + names
        if grid.stored is not None or (grid.lengths[body] == grid.lengths[header]).all():
            names += [""] * (grid.reaches[body].max() - len(names))
    _check_widths(grid, body, len(names), number)
    left_out = {
        "titles": np.arange(header + (header_row == 0)),
        "descriptions of the columns": np.arange(header + 1, first),
        "repeated headers or comments": np.setdiff1d(np.arange(first, end), body, True),
        "footnotes": np.arange(end, len(grid)),
    }
    numbers = {why: grid.numbers[rows].tolist() for why, rows in left_out.items()}
    return TableLayout(header_names(names), number, body, numbers)


def _end_of_data(grid: CellGrid, top: Top, first: int) -> int:
    """Find where the footnotes begin: at a mark such as *, after a gap, or at a lone sentence."""
    end, tail = len(grid), range(max(first, len(grid) - SAMPLE_ROWS), len(grid))
    starts = Counter(grid.text.take(grid.starts[tail]).to_pylist())
    # A mark that the first row has too, such as "a)", is how this table labels its rows.
    heeds_marks = bool(tail) and not _NOTE.match(grid.row(first)[0])
    for at in reversed(tail[1:]):
        cells = grid.row(at)
        words = len(" ".join(cells).split())
        is_marked = heeds_marks and bool(_NOTE.match(cells[0])) and not _has_results(top, at)
        is_short = grid.lengths[at] < top.width
        has_values = any(is_value(cell) for cell in cells[:SAMPLE_COLUMNS] if cell)
        is_data = has_values and not is_marked and (not is_short or is_value(cells[0]))
        if is_data or (cells[0] and starts[cells[0]] > 1):
            break
        steps = np.diff(grid.numbers[max(at - 2, 0) : at + 1])
        is_apart = steps[-1] > 1 and steps[0] == 1
        if top.width == 1:  # A long answer is data, and a gap is a missing value.
            is_prose = is_apart and (words > 6 or cells[0].endswith("."))
        elif is_apart:
            is_prose = is_short or (words > (3 if cells[1:] else 1) and bool(top.value_columns))
        else:
            # A row of data can be a lone cell too, if its table has few cells filled.
            is_rare = (grid.reaches[first:at] > 1).mean() > 0.75 and bool(top.value_columns)
            is_prose = len(cells) == 1 and (words > 2 if is_short else words > 4 and is_rare)
        if is_marked or is_prose:
            end = at
    return end


def _has_results(top: Top, at: int) -> bool:
    """Tell a row such as ``End of treatment,<20`` from a note such as ``a) See the map, 2024``."""
    cells, grid = top.cells(at), top.grid
    if _PLAINLY_A_NOTE.search(cells[0]) or grid.lengths[at] < top.width:
        return False
    values = [column for column in top.value_columns if is_value(cells[column])]
    # In a sentence a space follows the comma, which tells nothing if other rows have one too.
    if grid.separator == "," and ", " not in grid.line(top.spanning[len(top.spanning) // 2]):
        values = [c for c in values if grid.cells[grid.starts[at] + c].as_py()[0] != " "]
    return bool(values)


def _is_interruption(grid: CellGrid, body: Indices, header: int) -> np.ndarray:
    """Mark comments, and the header where it recurs in files that were joined end to end."""
    names, firsts = grid.row(header), grid.text.take(grid.starts[body])
    found = mask(pc.starts_with(firsts, "# ")) & (grid.reaches[body] == 1)
    last = grid.text.take(grid.starts[body] + np.minimum(grid.reaches[body], len(names)) - 1)
    for at in np.flatnonzero(mask(pc.equal(last, names[-1]))):
        found[at] = grid.row(body[at]) == names
    return found


def _has_row_names(grid: CellGrid, body: Indices, header: int) -> bool:
    """Tell whether each row starts with a name that has no heading, as R's write.table has it."""
    width = grid.lengths[header] + 1
    if (grid.lengths[body] != width).any() or grid.reaches[body].max() < width:
        return False
    labels = grid.text.take(grid.starts[body]).to_pylist()
    if grid.line(body[0]).startswith('"') and grid.line(header).startswith('"'):
        return len(set(labels)) == len(labels)
    # Unquoted, 1,5 may be a number with a decimal comma.
    least = 4 if grid.separator == "," else 1
    are_counts = all(label.isdecimal() for label in labels)
    return are_counts and len(labels) >= least and bool((np.diff(list(map(int, labels))) > 0).all())


def _check_widths(grid: CellGrid, body: Indices, width: int, header_row: int) -> None:
    """Refuse rows whose cells may sit under the wrong names."""
    lengths = grid.lengths[body]
    # Trailing separators are harmless only if the rows agree on them.
    usual = max(width, lengths[np.argmax(np.bincount(lengths)[lengths])])
    if (bad := (lengths != usual) | (grid.reaches[body] > width)).any():
        at = np.argmax(bad)
        names = f"the {width} names in row {header_row} and " * bool(header_row)
        raise DataError(
            f"Row {grid.numbers[body[at]]} has {lengths[at]} cell{'s' * int(lengths[at] != 1)}, "
            f"which does not match {names}the other rows. Look for a missing or extra separator, "
            "a column with no name, or a note outside the table."
        )

"""Telling the row of column names from titles, headings, units and data."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import accumulate, zip_longest

from coarse_pp.data.cells import ANY_NUMBER, MISSING, MISSING_NUMBER
from coarse_pp.data.spellings import is_no_answer, is_nondetect, normalise, read_spelling
from coarse_pp.data.tables.grid import CellGrid
from coarse_pp.data.words import OVER_RANGE
from coarse_pp.errors import DataError

SAMPLE_ROWS = 200  # rows that decide the header
SAMPLE_COLUMNS = 50  # columns that decide it
_NUMBER = re.compile(ANY_NUMBER, re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\b.*")
_YEAR = re.compile(r"(19|20)\d\d")
_RESULT_WORD = re.compile(f"trace|{OVER_RANGE}")
_UNIT = re.compile(
    r"[(\[][^-+\d.,<>≤≥=][^,]*[)\]]|%|°[CF]|[^\W\d]{1,5}/[\w ^]{1,7}|"
    r"[kmµμun]?g|[kcm]m|m[lL]|pp[mbt]|NTU|(year|month|week|day|hour|minute)s"
)
# A rule of dashes, or the widths and types of a USGS file.
_DESCRIPTION = re.compile(r":?[-=]{3,}:?|(\d*[sdn])+")
_FIELD = re.compile(
    r".*:|.*\b(date|batch|run|project|version|report|exported|printed|created)\b\D*", re.IGNORECASE
)


@lru_cache(maxsize=4096)
def is_value(text: str) -> bool:
    """Tell whether a cell is a number, a date, a bound or a range, and so hardly a name."""
    if _NUMBER.fullmatch(text) or _DATE.fullmatch(text) or is_nondetect(plain := normalise(text)):
        return True
    spelling = read_spelling(plain)
    return spelling is not None and (spelling.low != spelling.high or not spelling.units)


class Top:
    """The first rows of a grid, which settle its header."""

    def __init__(self, grid: CellGrid) -> None:
        self.grid = grid
        uncommented = (at for at in range(len(grid)) if not grid.line(at).startswith("#"))
        start = max(next(uncommented, 0) - 1, 0)  # The last comment may be the header.
        self.rows = range(start, min(len(grid), start + SAMPLE_ROWS))
        reaches = grid.reaches[self.rows.start : self.rows.stop].tolist()
        wide = Counter(reach for reach in reaches if reach > 1)
        self.width = wide.most_common(1)[0][0] if wide else 1
        self.spanning = [at for at in self.rows if self._spans(at)]

    def _spans(self, at: int) -> bool:
        if self.grid.reaches[at] >= self.width:
            return True
        # A name may be missing, as it is above R's row names, but a title has fewer still.
        if self.grid.reaches[at] + 1 < self.width or at + 1 not in self.rows:
            return False
        return (
            self._is_names(at)
            and self.grid.reaches[at + 1] >= self.width
            and not self._is_wordy(at + 1)
        )

    def cells(self, at: int) -> list[str]:
        """Give the first cells of a row, padded with blanks."""
        grid, width = self.grid, min(self.width, SAMPLE_COLUMNS)
        found = grid.text.slice(grid.starts[at], min(grid.reaches[at], width)).to_pylist()
        return found + [""] * (width - len(found))

    @cached_property
    def value_columns(self) -> list[int]:
        """The columns that hold mostly values."""
        columns = zip(*map(self.cells, self.spanning[1:][-30:]), strict=True)
        filled = [[c for c in column if c.lower() not in MISSING_NUMBER] for column in columns]
        return [
            at
            for at, cells in enumerate(filled)
            if 2 * sum(map(is_value, cells)) >= max(len(cells), 1)
        ]

    def _is_wordy(self, at: int) -> bool:
        return not any(map(is_value, filter(None, self.cells(at))))

    def _is_names(self, at: int) -> bool:
        """Tell whether a row holds only words, none of which recurs in its column."""
        cells = self.cells(at)
        if not self._is_wordy(at) or any(cell in MISSING for cell in cells if cell):
            return False
        near = map(self.cells, range(max(at - 30, self.rows.start), min(at + 30, self.rows.stop)))
        others = [row for row in near if row != cells or self.width == 1]
        twins = sum(any(a and a == b for a, b in zip(cells, row, strict=True)) for row in others)
        return twins <= (self.width == 1)  # With one column, that counts the row itself.

    def _has_worded_result(self, at: int) -> bool:
        words = (normalise(self.cells(at)[column]) for column in self.value_columns)
        return any(is_no_answer(word) or _RESULT_WORD.fullmatch(word) for word in words)

    def _is_units(self, at: int) -> bool:
        cells = [cell for cell in self.grid.row(at) if cell not in ("", "-", "(-)", "[-]")]
        if not cells:  # Dashes say that no column has a unit.
            return self.width > 1
        are_units = (
            _UNIT.fullmatch(cell) and not is_value(cell.strip("([]) ")) and cell.lower() != "n/a"
            for cell in cells
        )
        has_brackets = all(cell[0] in "([" for cell in cells)
        is_above_values = any(self.cells(at)[column] in cells for column in self.value_columns)
        return all(are_units) and (has_brackets or is_above_values)

    def _has_gap_above(self, at: int) -> bool:
        numbers = self.grid.numbers
        return (
            0 < at < len(numbers) - 1
            and numbers[at] - numbers[at - 1] > numbers[at + 1] - numbers[at]
        )

    def _is_title(self, at: int, below: int) -> bool:
        """Tell whether a row is a title or a heading, given a row of words below it."""
        cells, line = self.cells(at), self.grid.line(at)
        if not all(self.cells(below)[column] for column in self.value_columns):
            return False
        words = [max(len(cell.split()) for cell in self.cells(row)) for row in (at, below)]
        has_prose_comma = ", " in line and '"' not in line and ", " not in self.grid.line(below)
        lacks_first_name = [row for row in self.rows if row >= below and not self.cells(row)[0]]
        signs = [
            not all(cells[1:]) or len(set(cells)) < len(cells),  # headings over several columns
            lacks_first_name == [below],  # a first heading that stands for both rows
            not self._is_wordy(at),
            cells[0].startswith(("#", "sep=", "```")) or cells[0].endswith(":"),
            has_prose_comma and self.grid.separator == ",",
            self.width <= 2 and words[0] > max(2, words[1]),
        ]
        return bool(self.value_columns) and any(signs)

    def header(self) -> int:
        """Find the first row that spans the table and is not a title."""
        header, *later = self.spanning
        for count, at in enumerate(later[:30]):
            has_data = 2 * sum(map(self._is_observation, later[:count])) > count
            if has_data and (count > 3 or self._is_names(header)):
                break
            may_be_names = at + 1 < len(self.grid) and self._is_names(at)
            if may_be_names and not self._is_units(at) and not self._has_worded_result(at):
                # In a single column, a gap is also a missing value.
                is_apart = all(self.cells(at)) and self._has_gap_above(at)
                is_apart &= not count or (self.width > 1 and bool(self.value_columns))
                is_next = self.spanning[count] == header or _FIELD.fullmatch(
                    self.cells(later[count - 1])[0]
                )
                header = at if is_apart or (is_next and self._is_title(header, at)) else header
        return header

    def _is_observation(self, at: int) -> bool:
        """Tell a row of data from a row of words, and from a form's field such as ``Batch,17``."""
        cells = self.cells(at)
        return not _FIELD.fullmatch(cells[0]) and any(
            is_value(cells[c]) for c in self.value_columns
        )

    def refuse_data(self, header: int) -> None:
        """Refuse a header that is really the first row of data."""
        cells = self.cells(header)
        numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
        below = self.cells(header + 1) if header + 1 < len(self.grid) else []
        are_years = all(map(_YEAR.fullmatch, numbers)) and not any(map(_YEAR.fullmatch, below))
        if numbers and are_years:
            return
        above = [cells[column] for column in self.value_columns if cells[column]]
        # A word such as "negative" may be a name as well as a result.
        over_values = [is_value(cell) and not cell.isalpha() for cell in above]
        if 2 * len(numbers) > sum(map(bool, cells)) or (over_values and all(over_values)):
            raise DataError(
                f"Row {self.grid.numbers[header]} is the first to span the table, but it holds "
                "values, not column names. If the file has no header, say so with --no-header "
                "(header_row=0). Otherwise choose the row with --header-row."
            )

    def names(self, header: int) -> list[str]:
        """Read a header. Headings just above it fill its blanks, and tell its repeats apart."""
        grid, names = self.grid, self.grid.row(header)
        if not header or grid.numbers[header] - grid.numbers[header - 1] > 1:
            return names
        above = grid.row(header - 1)
        if len(above) < 2 or grid.lengths[header - 1] != grid.lengths[header]:
            return names
        counts = Counter(names)
        headings: Iterable[str] = accumulate(
            above + [""] * len(names), lambda last, cell: cell or last
        )
        return [
            f"{heading} {name}" if name and counts[name] > 1 else name or own
            for (name, own), heading in zip(
                zip_longest(names, above, fillvalue=""), headings, strict=False
            )
        ]

    def first_observation(self, header: int) -> int:
        """Pass the rows below the header that describe its columns."""

        def describes(at: int) -> bool:
            cells = self.grid.row(at) if at < len(self.grid) else []
            is_code = all(map(_DESCRIPTION.fullmatch, cells))
            return is_code and (self.grid.separator == "\t" or "--" in "".join(cells))

        first = header + 1
        if first + 1 >= len(self.grid):
            return first + (first < len(self.grid) and self._is_units(first))
        if self.cells(first + 1)[0].startswith('{"ImportId'):  # Qualtrics, below its questions
            return first + 2
        cells = self.grid.row(first)
        if not cells[0] and {"Response", "Open-Ended Response"} & set(cells):  # SurveyMonkey
            return first + (cells.count("Response") > 1 or self._is_names(first))
        return first + (self._is_units(first) or (describes(first) and not describes(first + 1)))

"""The cells of a text file or a sheet, kept in one array so that passes over them are quick."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from coarse_pp.data.types import Indices, Mask


def mask(truths: pa.Array) -> Mask:
    """Turn Arrow's truth values into NumPy's."""
    return truths.to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Block:
    """The body of a table: `places[column, row]` is a cell's position in the grid."""

    grid: "CellGrid"
    places: Indices
    rows: Indices  # their numbers in the file

    def without(self, rows: Mask) -> "Block":
        """Drop some rows."""
        return replace(self, places=self.places[:, ~rows], rows=self.rows[~rows])

    def cell(self, column: int, row: int) -> str:
        """Give one cell's text."""
        return self.grid.text[self.places[column, row]].as_py()


@dataclass(frozen=True)
class CellGrid:
    """Rows of any lengths, end to end. Empty rows are absent.

    Attributes
    ----------
    cells
        Each cell's text, as it stands.
    starts, lengths, numbers
        Each row's first position in `cells`, its count of cells, and its number in the file.
    stored
        The numbers, dates and the like that a workbook holds, and None for text.
    merged
        For each cell of a workbook, the position of the cell that is shown there.
    lines
        The first lines of a text file, whose quotes and spaces tell something of its layout.
    """

    cells: pa.Array
    starts: Indices
    lengths: Indices
    numbers: Indices
    reading: dict[str, str]
    separator: str | None = None
    stored: NDArray[Any] | None = None
    merged: Indices | None = None
    lines: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, cells: pa.Array, lengths: Any, numbers: Any, **rest: Any) -> "CellGrid":
        """Gather rows, and drop the empty ones."""
        lengths = np.asarray(lengths, int)
        starts = np.cumsum(lengths) - lengths
        grid = cls(cells, starts, lengths, np.asarray(numbers), **rest)
        kept = grid.reaches > 0
        if kept.all():
            return grid
        return replace(grid, starts=starts[kept], lengths=lengths[kept], numbers=grid.numbers[kept])

    def __len__(self) -> int:
        return len(self.starts)

    @cached_property
    def text(self) -> pa.Array:
        """Each cell without its padding."""
        return pc.utf8_trim(self.cells, " \t\r\n\u00a0\u2009\u202f\u3000\u200b\ufeff")

    @cached_property
    def reaches(self) -> Indices:
        """Each row's count of cells, up to the last that is filled."""
        is_filled, reaches = pc.binary_length(self.text).to_numpy() > 0, self.lengths.copy()
        unsettled = np.flatnonzero(reaches)
        while len(unsettled):
            unsettled = unsettled[~is_filled[self.starts[unsettled] + reaches[unsettled] - 1]]
            reaches[unsettled] -= 1
            unsettled = unsettled[reaches[unsettled] > 0]
        return reaches

    def row(self, position: int) -> list[str]:
        """Give a row's cells, up to the last that is filled."""
        return self.text.slice(self.starts[position], self.reaches[position]).to_pylist()

    def line(self, position: int) -> str:
        """Give one of the first rows as it stands in a text file, or else nothing."""
        return "".join(self.lines[self.numbers[position] - 1 : self.numbers[position]])

    def block(self, rows: Indices, width: int) -> Block:
        """Take the first cells of rows that are all long enough."""
        places = np.arange(width)[:, None] + self.starts[rows]
        shown = places if self.merged is None else self.merged[places]
        return Block(self, shown, self.numbers[rows])

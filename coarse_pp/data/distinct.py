"""A column's distinct cells, which are read once each, and the errors that cite their rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from coarse_pp.data.types import Indices
from coarse_pp.errors import DataError, listing, refuse_rows


@dataclass(frozen=True)
class DistinctCells:
    """A column's distinct cells, and each row's position among them (-1 if it is blank)."""

    column: pd.Series
    codes: Indices
    values: list[Any]

    @classmethod
    def of(cls, column: pd.Series) -> "DistinctCells":
        """Find the distinct cells of a column."""
        try:
            codes, distinct = pd.factorize(column)
        except (TypeError, NotImplementedError):
            why = f"The column {column.name!r} must hold one value in each cell."
            raise DataError(why) from None
        return cls(column, codes, distinct.tolist())

    def text(self, position: int) -> str:
        """Give a cell as it was typed, or its start if it is long."""
        text = str(self.values[position]).strip()
        return text if len(text) <= 80 else text[:80] + "..."

    def cite(self, position: int) -> str:
        """Quote a cell and name its first row."""
        row = self.column.index[np.argmax(self.codes == position)]
        return f"{self.text(position)!r} in row {row}"

    def refuse(self, positions: Iterable[int], why: str) -> None:
        """Raise an error about these cells, if there are any."""
        if positions := list(positions):
            cells = listing([repr(self.text(each)) for each in positions])
            why = f"{self.column.name} holds {cells}, {why}"
            refuse_rows(np.isin(self.codes, positions), why, self.column.index)

    def refuse_first(self, *positions: int, why: str) -> NoReturn:
        """Raise an error that cites the first row of a cell, or of two cells that disagree."""
        cells = listing(dict.fromkeys(map(self.cite, positions)))
        raise DataError(f"{self.column.name} holds {cells}, {why}.")

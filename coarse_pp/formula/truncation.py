"""The window of values at which each row could have entered the table."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats
from coarse_pp.data.windows import read_window
from coarse_pp.errors import DataError
from coarse_pp.formula.table import Table, numbers_in

type End = str | float | None


@dataclass(frozen=True)
class Truncation:
    """The window's ends, each a column's name, a number or None."""

    low: End = None
    high: End = None

    @classmethod
    def of(cls, option: Any) -> "Truncation":
        """Check the ``truncation`` option."""
        ends = (None, None) if option is None else option
        is_pair = isinstance(ends, tuple | list) and len(ends) == 2
        if not is_pair or not all(isinstance(end, str | Real | None) for end in ends):
            raise DataError(
                "truncation must be a pair (low, high), each a column's name, a number or None, "
                "as in truncation=('entry', None)."
            )
        return cls(*ends)

    @property
    def columns(self) -> list[str]:
        """The columns of the data that are used."""
        return [end for end in (self.low, self.high) if isinstance(end, str)]

    def window(self, table: Table, counts: bool) -> Intervals | None:
        """Return the window of each row, in which no end may be missing."""
        if self.low is None and self.high is None:
            return None
        ends = [None if end is None else per_row(end, table) for end in (self.low, self.high)]
        window = read_window(ends, len(table), counts, table.labels)
        return window.as_counts(table.labels, "truncation limit") if counts else window


def per_row(option: End, table: Table) -> Floats:
    """Spread a number over the rows, or read a column. What is not given is NaN."""
    if isinstance(option, str):
        return numbers_in(table.columns[option])
    return np.full(len(table), as_floats(option, "A limit"))

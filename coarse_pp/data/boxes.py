"""Observations that are boxes: an interval for each of several coordinates."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.delays import refuse_delays
from coarse_pp.data.intervals import Ends, Intervals
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.row_numbers import sorted_numbers
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, refuse_rows


class Boxes(Ends):
    """Immutable observations of a vector, each coordinate known to lie in (lower, upper].

    Parameters
    ----------
    lower, upper : array_like
        The ends, which broadcast to the shape (n, d). An open end is infinite, NaN or None.
        Equal ends are an exact coordinate, and two open ends a missing one.

    Raises
    ------
    DataError
        If an end is not a number, or a box holds no value. It names the row and the coordinate.

    Examples
    --------
    A first value below 0.05 with an exact second, then a first from 1 to 2 with no second:

    >>> cp.Boxes([[None, 0.3], [1, None]], [[0.05, 0.3], [2, None]])
    Boxes(2 rows, 2 coordinates)
    """

    def __init__(self, lower: ArrayLike, upper: ArrayLike) -> None:
        upper = in_order_of(upper, list(getattr(lower, "columns", [])))
        lower, upper = _ends(lower, "lower", -np.inf), _ends(upper, "upper", np.inf)
        shapes = f"the lower ends have the shape {lower.shape} and the upper ends {upper.shape}"
        try:
            super().__init__(lower, upper)
        except ValueError:
            raise DataError(f"The ends of the boxes do not match: {shapes}.") from None
        if self._bounds.ndim != 3 or not self.dimension:
            raise DataError(f"Boxes need ends of the shape (rows, coordinates), but {shapes}.")
        _refuse(self.lower > self.upper, "has its lower end above its upper end")
        _refuse(self.is_exact & np.isinf(self.lower), "is infinite")

    @classmethod
    def of(cls, intervals: Intervals) -> "Boxes":
        """Return intervals as boxes of one coordinate."""
        refuse_delays(intervals, "This model")
        return cls(intervals.lower[:, None], intervals.upper[:, None])

    @property
    def dimension(self) -> int:
        """The number of coordinates."""
        return self._bounds.shape[2]

    @property
    def is_bounded(self) -> Mask:
        """Whether each coordinate of each row has a finite end, and so is not missing."""
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    def merged(self, weights: ArrayLike | None = None) -> tuple["Boxes", Floats, Indices]:
        """Return the distinct boxes, the total weight of each, and each row's place among them."""
        ends = np.hstack([self.lower, self.upper]) + 0.0  # which turns -0 into 0
        inverse = sorted_numbers(ends.T, len(self))
        first = np.unique(inverse, return_index=True)[1]
        totals = np.bincount(inverse, read_weights(weights, len(self)), len(first))
        return self[first], totals.astype(float), inverse

    def __getitem__(self, rows: Any) -> "Boxes":
        chosen = np.atleast_1d(np.arange(len(self))[rows])
        return Boxes(self.lower[chosen], self.upper[chosen])

    def __repr__(self) -> str:
        return f"Boxes({len(self):,} rows, {self.dimension} coordinates)"


def in_order_of(table: Any, names: list) -> Any:
    """Put a frame's columns in this order if they are these names, and leave all else alone."""
    columns = list(getattr(table, "columns", []))
    is_reordered = (
        columns != names and len(set(names)) == len(columns) and set(names) == set(columns)
    )
    return table[names] if is_reordered else table


def _ends(values: ArrayLike, side: str, open_end: float) -> Floats:
    ends = as_floats(values, f"The {side} ends", "Their rows must be of one length.")
    return np.where(np.isnan(ends), open_end, ends)


def _refuse(bad: Mask, why: str) -> None:
    coordinate = bad.any(axis=0).argmax()
    refuse_rows(bad[:, coordinate], f"coordinate {coordinate} {why}")

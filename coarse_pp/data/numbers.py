"""Numbers that a user gives as arrays."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, refuse_rows

LONG_INTEGER = 2**53  # From here on, floats skip some whole numbers.
_DAY = np.timedelta64(1, "D")
_DATES = "they are dates, so subtract a starting date"


def as_floats(values: Any, what: str, advice: str = "") -> Floats:
    """Return an array of floats, with NaN for what is missing or masked. It may not be a copy.

    Durations are read in days.
    """
    try:
        return _floats(values)
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} must be numbers: {error}. {advice}".strip()) from None


def as_ends(values: Any, what: str, open_end: float) -> Floats:
    """Read numbers into one dimension, with ``open_end`` for those that are missing."""
    ends = np.atleast_1d(as_floats(values, f"The {what}"))
    if ends.ndim != 1:
        raise DataError(f"The {what} must be one-dimensional, not of shape {ends.shape}.")
    return np.where(np.isnan(ends), open_end, ends)


def _floats(values: Any) -> Floats:
    if isinstance(values, pd.DataFrame) and any(each.kind in "mMO" for each in values.dtypes):
        return np.column_stack([_floats(column) for _, column in values.items()])
    if isinstance(values, pd.DataFrame) or (
        isinstance(values, pd.Series) and values.dtype.kind not in "mMO"
    ):
        return values.to_numpy(float, na_value=np.nan)
    # NumPy's masked reader is slow on a long list, and its plain one drops a mask.
    parts = values if isinstance(values, list | tuple) else [values]
    if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, parts))):
        masked = np.ma.asarray(values)
        floats = np.full(masked.shape, np.nan)
        floats[~np.ma.getmaskarray(masked)] = _floats(masked.compressed())
        return floats
    array = np.asarray(values)
    if array.dtype.kind == "M":
        raise TypeError(_DATES)
    if array.dtype.kind == "m":
        return np.asarray(array / _DAY)
    if array.dtype == object:
        return np.fromiter(map(_float, array.flat), float, array.size).reshape(array.shape)
    return np.asarray(array if array.dtype.kind in "biuf" else values, dtype=float)


def _float(cell: Any) -> float:
    if cell is None or cell is pd.NA or cell is pd.NaT:
        return np.nan
    if isinstance(cell, date | np.datetime64):
        raise TypeError(_DATES)
    if isinstance(cell, np.timedelta64):
        return float(cell / _DAY)
    return cell / timedelta(days=1) if isinstance(cell, timedelta) else float(cell)


def with_all_digits(column: pd.Series, originals: Callable[[], Iterable]) -> pd.Series:
    """Restore long integers, such as identifiers, that a blank cell has turned into floats.

    `originals` gives the cells as they were. It is called only if digits may have been lost.
    """
    if column.dtype.kind != "f" or not column.abs().max() >= LONG_INTEGER:
        return column
    cells = [None if pd.isna(cell) else cell for cell in originals()]
    filled = [cell for cell in cells if cell is not None]
    if all(isinstance(cell, Integral | Decimal) for cell in filled):
        with suppress(OverflowError, TypeError):  # Beyond 64 bits, they stay floats.
            whole = [None if cell is None else int(cell) for cell in cells]
            if whole == cells:
                dtype = "Int64" if min(filled) < 0 or max(filled) < 2**63 else "UInt64"
                return pd.Series(pd.array(whole, dtype), column.index, name=column.name)
    return column


def read_points(values: Any, what: str) -> Floats:
    """Read finite points, one in each row."""
    points = as_floats(values, f"The {what}").copy()
    if points.ndim != 2 or not points.size:
        raise DataError(f"The {what} must have the shape (rows, coordinates), not {points.shape}.")
    refuse_rows(~np.isfinite(points).all(axis=1), f"the {what} are missing or infinite")
    return points

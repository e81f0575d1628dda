"""Numbers that a user gives as arrays."""

from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, refuse_rows


def as_floats(values: Any, what: str, advice: str = "") -> Floats:
    """Return an array of floats, with NaN for what is missing or masked. It may not be a copy."""
    parts = values if isinstance(values, list | tuple) else [values]
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            return values.to_numpy(float, na_value=np.nan)
        # NumPy's masked reader is slow on a long list, and its plain one drops a mask.
        if any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, parts))):
            values = np.ma.filled(np.ma.asarray(values, dtype=float), np.nan)
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{what} must be numbers: {error}. {advice}".strip()) from None


def read_points(values: Any, what: str) -> Floats:
    """Read finite points, one in each row."""
    points = as_floats(values, f"The {what}").copy()
    if points.ndim != 2 or not points.size:
        raise DataError(f"The {what} must have the shape (rows, coordinates), not {points.shape}.")
    refuse_rows(~np.isfinite(points).all(axis=1), f"the {what} are missing or infinite")
    return points

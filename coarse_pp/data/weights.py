"""Frequency weights given as an array."""

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, refuse_rows


def read_weights(weights: ArrayLike | None, rows: int) -> Floats:
    """Return how many people each row stands for: 1 by default, and one number may serve all."""
    try:
        values = np.asarray(1.0 if weights is None else weights, dtype=float)
    except (TypeError, ValueError) as error:
        raise DataError(f"weights must be numbers: {error}.") from None
    if values.shape not in [(), (rows,)]:
        raise DataError(f"There are {rows} rows, but weights has the shape {values.shape}.")
    values = np.broadcast_to(values, rows)
    refuse_rows(~np.isfinite(values) | (values < 0), "the weight is negative, infinite or missing")
    return values

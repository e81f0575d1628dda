"""Frequency weights given as an array."""

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, refuse_rows


def read_weights(weights: ArrayLike | None, rows: int, require_some: bool = False) -> Floats:
    """Return how many people each row stands for: 1 by default, and one number may serve all."""
    values = as_floats(1.0 if weights is None else weights, "weights")
    if values.shape not in [(), (rows,)]:
        raise DataError(f"There are {rows} rows, but weights has the shape {values.shape}.")
    values = np.broadcast_to(values, rows)
    refuse_rows(~np.isfinite(values) | (values < 0), "the weight is negative, infinite or missing")
    if require_some and not values.any():
        raise DataError("There are no rows with a weight above zero.")
    return values

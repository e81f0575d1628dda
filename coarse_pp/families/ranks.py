"""The floats numbered in order, so that 64 halvings find any of them whatever the scale."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from coarse_pp.data.types import Floats


def rank(values: Floats) -> NDArray[np.int64]:
    """Return each float's number."""
    return np.where(values < 0, -1, 1) * np.abs(values).view(np.int64)


def unrank(ranks: NDArray[np.int64]) -> Floats:
    """Return the floats with these numbers."""
    return np.sign(ranks) * np.abs(ranks).view(np.float64)


def halfway(left: Any, right: Any) -> Any:
    """Return the whole number between two, rounded down, without overflow."""
    return (left >> 1) + (right >> 1) + (left & right & 1)

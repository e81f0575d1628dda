"""Single passes over a long column, in which values that are not finite are skipped."""

import math

import numba
import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.jit import VECTOR, kernel


@kernel((VECTOR, VECTOR))
def describe(values: NDArray, weights: NDArray) -> tuple[float, float, float, float, float]:
    """Return the least and greatest value, the weight, the mean and the squares about it."""
    # Sums about one of the values keep their digits in a column that is far from 0.
    origin = 0.0
    for value in values:
        if math.isfinite(value):
            origin = value
            break
    low, high, total, first, second = math.inf, -math.inf, 0.0, 0.0, 0.0
    for row in range(len(values)):
        is_finite = math.isfinite(values[row])
        value, weight = (values[row], weights[row]) if is_finite else (origin, 0.0)
        low, high = min(low, value), max(high, value)
        total += weight
        first += weight * (value - origin)
        second += weight * (value - origin) ** 2
    if total == 0:
        return math.inf, -math.inf, 0.0, 0.0, 0.0
    return low, high, total, origin + first / total, second - first * (first / total)


@kernel((numba.float64[::1], VECTOR, numba.float64, numba.float64))
def turn(angles: NDArray, values: NDArray, origin: float, rate: float) -> None:
    """Add ``rate * (values - origin)`` to angles in [0, 1), which are in whole turns."""
    for row in range(len(values)):
        step = rate * (values[row] - origin)
        angle = angles[row] + (step if math.isfinite(step) else 0.5)
        angles[row] = angle - np.floor(angle)

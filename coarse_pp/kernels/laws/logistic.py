"""The standard logistic law."""

import math

import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.jit import helper, inlined
from coarse_pp.kernels.laws import Bulk, Density, Tail, no_constants
from coarse_pp.kernels.special import exp_and_expm1

prepare = no_constants


@helper
def density(z: float, constants: float) -> Density:
    """Return the log density and its derivatives."""
    return -abs(z) - 2 * math.log1p(math.exp(-abs(z))), -math.tanh(z / 2), 0.0


@helper
def bend(z: float, constants: float) -> float:
    """Return the second derivative of the log density."""
    return -0.5 / math.cosh(z / 2) ** 2


@helper
def tail(z: float, constants: float) -> Tail:
    """Return the smaller tail."""
    odds = math.exp(-abs(z))
    return z > 0, -abs(z) - math.log1p(odds), 1 / (1 + odds), 0.0


@helper
def steepness(z: float, constants: float) -> float:
    """Return the rate at which the density changes."""
    return 1.0


@inlined
def bulk(z: float) -> Bulk:
    """Return the smaller tail and the density, without branches."""
    odds, odds_less_one = exp_and_expm1(-abs(z))
    larger = 1 / (1 + odds)
    return z > 0, odds * larger, odds * larger * larger, math.copysign(odds_less_one * larger, -z)


def quantile(log_tail: NDArray, is_upper: NDArray, shape: NDArray) -> NDArray:
    """Return the point beyond which lies this tail."""
    return np.where(is_upper, -1, 1) * (log_tail - np.log1p(-np.exp(log_tail)))

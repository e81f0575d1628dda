"""The law of the logarithm of a standard exponential variable, behind the Weibull family."""

import math

import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.jit import helper, inlined
from coarse_pp.kernels.laws import Bulk, Density, Tail, no_constants
from coarse_pp.kernels.special import LOG_2, exp_and_expm1

prepare = no_constants


@helper
def density(z: float, constants: float) -> Density:
    """Return the log density and its derivatives."""
    return z - math.exp(z), -math.expm1(z), 0.0


@helper
def bend(z: float, constants: float) -> float:
    """Return the second derivative of the log density."""
    return -math.exp(z)


@helper
def tail(z: float, constants: float) -> Tail:
    """Return the smaller tail."""
    x = math.exp(z)
    if x > LOG_2:
        return True, -x, x, 0.0
    hazard = x / math.expm1(x) if x > 0 else 1.0
    return False, z - x - math.log(hazard), hazard, 0.0


@helper
def steepness(z: float, constants: float) -> float:
    """Return the rate at which the density changes."""
    return max(1.0, math.exp(z))


@inlined
def bulk(z: float) -> Bulk:
    """Return the smaller tail and the density, without branches."""
    x, x_less_one = exp_and_expm1(z if z < 6.5 else 6.5)
    above, minus_below = exp_and_expm1(-x)
    return x > LOG_2, above if x > LOG_2 else abs(minus_below), x * above, -x_less_one


def quantile(log_tail: NDArray, is_upper: NDArray, shape: NDArray) -> NDArray:
    """Return the point beyond which lies this tail."""
    return np.log(np.where(is_upper, -log_tail, -np.log1p(-np.exp(log_tail))))

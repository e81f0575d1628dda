"""Poisson counts, which reach k when a gamma variable of shape k is below their mean."""

import math

from coarse_pp.kernels.jit import helper
from coarse_pp.kernels.laws import Density, Tail, log_gamma

DISCRETE = True


@helper
def prepare(shape: float) -> float:
    """Return the size of the negative binomial that this is."""
    return math.inf


@helper
def density(z: float, count: float, size: float) -> Density:
    """Return the log density and its derivatives."""
    log_height, slope, _ = log_gamma.density(z, log_gamma.prepare(count))
    return log_height, slope, 0.0


@helper
def tail(z: float, count: float, size: float) -> Tail:
    """Return the smaller tail."""
    is_upper, log_mass, hazard, _ = log_gamma.tail(z, log_gamma.prepare(count))
    return is_upper, log_mass, hazard, 0.0

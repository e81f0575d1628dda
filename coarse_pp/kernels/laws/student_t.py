"""Student's t law.

Formulas are in r = 1 / nu, so that the derivative in nu, of order r squared, keeps its digits.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from coarse_pp.kernels.jit import helper
from coarse_pp.kernels.laws import Density, Tail
from coarse_pp.kernels.special import (
    EMPTY_FRACTION,
    LOG_ROOT_2PI,
    MOST_TERMS,
    NEGLIGIBLE,
    exp_excess,
    extend_fraction,
    stirling_error,
)

type Constants = tuple[float, float, float]


@helper
def prepare(nu: float) -> Constants:
    """Return 1 / nu, the log density at 0, and its derivative in nu."""
    nu = min(nu, 1e200)  # The normal limit, with no 0 times infinity.
    step = math.log1p(1 / nu)
    above, d_above = stirling_error((nu + 1) / 2)
    below, d_below = stirling_error(nu / 2)
    peak = (nu * step - 1) / 2 + above - below - LOG_ROOT_2PI
    return 1 / nu, peak, (exp_excess(-step) + (d_above - d_below)) / 2


@helper
def density(z: float, constants: Constants) -> Density:
    """Return the log density and its derivatives."""
    r, peak, d_peak = constants
    spread = r * z * z
    fall = math.log1p(spread) if spread < math.inf else math.log(r) + 2 * math.log(abs(z))
    share = 1 / (1 + 1 / spread)
    excess = fall - share if fall > 0.3 else exp_excess(-fall)
    slope = -(1 + r) / (1 / z + r * z)
    return peak - (1 / r + 1) * fall / 2, slope, d_peak + (r * share - excess) / 2


@helper
def bend(z: float, constants: Constants) -> float:
    """Return the second derivative of the log density."""
    share = 1 / (1 + constants[0] * z * z)
    return (1 + constants[0]) * share * (1 - 2 * share)


@helper
def tail(z: float, constants: Constants) -> Tail:
    """Return the smaller tail, by a series near the centre and a continued fraction beyond."""
    r, distance = constants[0], abs(z)
    log_height, _, d_log_height = density(z, constants)
    if z * z < min(0.5 / r, 7.0):
        height = math.exp(log_height)
        total, d_total = _centre_series(z * z, r)
        mass = 0.5 - distance * height * total
        d_mass = -distance * height * (d_total + total * d_log_height)
        return z > 0, math.log(mass), height / mass, d_mass / mass
    value, d_value = _tail_fraction(1 / (z * z), r)
    hazard = 1 / ((1 / distance + r * distance) * value)
    d_log_mass = d_log_height + d_value / value - r / (1 + 1 / (r * z * z))
    return z > 0, log_height - math.log(hazard), hazard, d_log_mass


@helper
def _centre_series(square: float, r: float) -> tuple[float, float]:
    """Return 2F1((nu + 1) / 2, 1; 3 / 2; z^2 / (nu + z^2)) and its derivative in nu."""
    shrink = 1 / (1 + r * square)
    term, d_term, total, d_total = 1.0, 0.0, 1.0, 0.0
    for odd in range(1, 2 * MOST_TERMS, 2):
        factor = square * shrink / (odd + 2)
        ratio = factor * (1 + odd * r)
        d_term = d_term * ratio + term * factor * (square - odd) * shrink
        term *= ratio
        total += term
        d_total += d_term
        if term < NEGLIGIBLE * total:
            break
    return total, d_total * r * r


@helper
def _tail_fraction(inverse_square: float, r: float) -> tuple[float, float]:
    """Return 2F1(1 / 2, 1; nu / 2 + 1; -nu / z^2) and its derivative in nu, by Gauss's fraction."""
    fraction, previous = EMPTY_FRACTION, 1.0
    for k in range(1, MOST_TERMS):
        current = 1 / (1 + 2 * k * r)
        factor, growth = k * inverse_square * previous * current, 1 + (k - 1) * r
        d_term = factor * ((k - 1) * previous + 2 * k * current * growth)
        fraction, previous = extend_fraction(fraction, factor * growth, d_term), current
        if abs(fraction[2]) < NEGLIGIBLE:
            break
    return fraction[0], fraction[1] * r * r


@helper
def steepness(z: float, constants: Constants) -> float:
    """Return the rate at which the density changes."""
    r = constants[0]
    bend = math.sqrt(1 + r) / math.hypot(1.0, math.sqrt(r) * z)
    return bend * max(1.0, bend * abs(z))


def quantile(log_tail: NDArray, is_upper: NDArray, shape: NDArray) -> NDArray:
    """Return the point beyond which lies this tail."""
    return np.where(is_upper, -1, 1) * special.stdtrit(shape, np.exp(log_tail))

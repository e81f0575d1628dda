"""Prentice's law of z, for which q z is the log of a gamma variable with mean 1 and shape 1 / q**2.

It is the normal at q = 0. Near there the gamma's shape is huge, and the derivative in q is a small
difference of those in the shape and in q z. So the density is written in q itself, and tails near
the normal are its integrals.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from coarse_pp.kernels.jit import helper
from coarse_pp.kernels.laws import Density, Tail, log_gamma
from coarse_pp.kernels.special import LOG_ROOT_2PI, gauss_legendre, polynomial, stirling_error

type Constants = tuple[float, float, float, log_gamma.Constants]

LEAST_SHAPE = -math.inf
# Below the first q, and the second q z, a tail is integrated and the density is a series.
NEAR_NORMAL, SERIES = 0.07, 0.3
# Below this q, one term of Stirling's series is exact.
ONE_TERM = 1e-4
_NODES, _WEIGHTS = gauss_legendre(28)
# Of (exp(x) - 1 - x) / x**2, and of its derivative.
_CURVE = tuple(1 / math.factorial(k + 2) for k in range(13))
_CURVE_SLOPE = tuple(k / math.factorial(k + 2) for k in range(1, 14))
# Cornish and Fisher's expansion of a quantile: a polynomial in the normal's for each power of q.
_QUANTILE = np.array(
    [[0, 1, 0, 0, 0, 0], [2, 0, 1, 0, 0, 0], [0, 5, 0, 1, 0, 0], [58, 0, 59, 0, 6, 0],
     [0, 599, 0, 232, 0, 9]]
) / np.array([[1], [-6], [36], [-1620], [38880]])  # fmt: skip


@helper
def prepare(q: float) -> Constants:
    """Return q, the log density at 0 with its derivative, and the gamma's constants."""
    a = 1 / max(q * q, 1e-200)
    error, d_error = stirling_error(a)
    d_peak = -q / 6 if abs(q) < ONE_TERM else 2 * d_error * a / q
    return q, -LOG_ROOT_2PI - error, d_peak, log_gamma.prepare(a)


@helper
def density(z: float, constants: Constants) -> Density:
    """Return the log density and its derivatives."""
    q, peak, d_peak, _ = constants
    x = q * z
    if abs(x) < SERIES:
        curve, d_curve = polynomial(x, _CURVE), polynomial(x, _CURVE_SLOPE)
        return peak - z * z * curve, -z * (1 + x * curve), d_peak - z * z * z * d_curve
    rise = math.expm1(x) / q
    fall = (rise - z) / q
    return peak - fall, -rise, d_peak - (z * rise - 2 * fall) / q


@helper
def bend(z: float, constants: Constants) -> float:
    """Return the second derivative of the log density."""
    return -math.exp(constants[0] * z)


@helper
def tail(z: float, constants: Constants) -> Tail:
    """Return the smaller tail. A negative q turns the gamma's about."""
    q = constants[0]
    if abs(q) < NEAR_NORMAL and abs(q * z) < SERIES:
        return _nearly_normal_tail(z, constants)
    is_upper, log_mass, hazard, d_a = log_gamma.tail(q * z, constants[3])
    d_q = (-z if is_upper else z) * hazard - 2 * d_a / (q * q) / q
    return is_upper == (q > 0), log_mass, hazard * abs(q), d_q


@helper
def _nearly_normal_tail(z: float, constants: Constants) -> Tail:
    """Integrate outwards until a parabola says that the log density has fallen by 46."""
    q = constants[0]
    log_height, slope, _ = density(z, constants)
    curvature, total, d_total = math.exp(q * z), 0.0, 0.0
    length = 92 / (abs(slope) + math.sqrt(slope * slope + 92 * curvature))
    for k in range(len(_NODES)):
        step = _NODES[k] * (length if z > 0 else -length)
        # Measured from z, the fall keeps its digits however far out z is.
        fall = curvature * (constants[1] - density(step, constants)[0]) - slope * step
        mass = _WEIGHTS[k] * math.exp(-fall)
        total += mass
        d_total += mass * density(z + step, constants)[2]
    return z > 0, log_height + math.log(length * total), 1 / (length * total), d_total / total


@helper
def steepness(z: float, constants: Constants) -> float:
    """Return the rate at which the density changes."""
    q = constants[0]
    return max(1.0, abs(q), abs(density(z, constants)[1]), math.exp(q * z / 2))


@np.errstate(all="ignore")
def quantile(log_tail: NDArray, is_upper: NDArray, shape: NDArray) -> NDArray:
    """Return the point beyond which lies this tail, or NaN far out in one that is nearly normal."""
    log_tail, is_upper, q = np.broadcast_arrays(log_tail, is_upper, shape)
    a, is_high = 1 / np.maximum(q**2, 1e-4), is_upper == (q > 0)
    found = log_gamma.quantile(log_tail, is_high, a)
    # Where the gamma variable underflows, its lower tail is a power of it.
    log_below = np.where(is_high, np.log1p(-np.exp(log_tail)), log_tail)
    log_small = (log_below + special.gammaln(1 + a)) / a
    found = np.where(log_small < -100, log_small - np.log(a), found) / q
    normal = np.where(is_upper, -1, 1) * special.ndtri_exp(log_tail)
    series = np.polynomial.polynomial.polyval2d(q, normal, _QUANTILE)
    return np.where(np.abs(q) >= 0.01, found, np.where(np.abs(q * normal) < 0.05, series, np.nan))

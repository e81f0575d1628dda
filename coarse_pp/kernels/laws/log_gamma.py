"""The law of the logarithm of a gamma variable with mean 1 and shape a.

Throughout, x = a exp(z) is the argument of the incomplete gamma function. Derivatives in a hold
z fixed, which avoids the cancellation between a and x at large shapes.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from coarse_pp.kernels.jit import helper
from coarse_pp.kernels.laws import Density, Tail
from coarse_pp.kernels.special import (
    EMPTY_FRACTION,
    LOG_2,
    LOG_ROOT_2PI,
    MOST_TERMS,
    NEGLIGIBLE,
    exp_excess,
    extend_fraction,
    gauss_legendre,
    log_factorial,
    stirling_error,
)

type Constants = tuple[float, float, float, float, float]

_NODES, _WEIGHTS = gauss_legendre(28)


@helper
def prepare(a: float) -> Constants:
    """Return a, then the log density at 0 and log(a^a / a!), each with its derivative."""
    error, d_error = stirling_error(a)
    log_a = math.log(a)
    digamma = math.log1p(a) - 0.5 / (1 + a) + stirling_error(1 + a)[1]
    peak, lead = log_a / 2 - LOG_ROOT_2PI - error, a * log_a - log_factorial(a)
    return a, peak, 0.5 / a - d_error, lead, log_a + 1 - digamma


@helper
def density(z: float, constants: Constants) -> Density:
    """Return the log density and its derivatives."""
    a, peak, d_peak, _, _ = constants
    excess = exp_excess(z)
    return peak - a * excess, -a * (excess + z if z > -1 else math.expm1(z)), d_peak - excess


@helper
def bend(z: float, constants: Constants) -> float:
    """Return the second derivative of the log density."""
    return -constants[0] * math.exp(z)


@helper
def tail(z: float, constants: Constants) -> Tail:
    """Return the smaller tail, by whichever of four methods is quick and accurate there."""
    a = constants[0]
    x = a * math.exp(z)
    log_height, slope, d_log_height = density(z, constants)
    if a < 1 and x < 2.5:
        is_upper = False
        log_mass, d_log_mass = _small_shape_series(z, x, constants)
        hazard = math.exp(log_height - log_mass) if x > NEGLIGIBLE * a else a
    else:
        if a > 200 and abs(z) < 0.3:  # Series would take about sqrt(a) terms.
            is_upper = z > 0
            ratio, d_log_ratio = _large_shape_quadrature(z, a)
        elif x > a + 1.5:
            is_upper = True
            ratio, d_log_ratio = _upper_fraction(-slope, a)
        else:
            is_upper = False
            ratio, d_log_ratio = _lower_series(x, a)
        log_mass, d_log_mass = log_height + math.log(ratio), d_log_height + d_log_ratio
        hazard = 1 / ratio
    if log_mass > -LOG_2:
        odds = 1 / math.expm1(-log_mass)
        return not is_upper, log_mass - math.log(odds), hazard * odds, -d_log_mass * odds
    return is_upper, log_mass, hazard, d_log_mass


@helper
def _small_shape_series(z: float, x: float, constants: Constants) -> tuple[float, float]:
    """Return the log lower tail and its derivative, with full precision when it is near 0."""
    a, _, _, lead, d_lead = constants
    power, total, d_total = 1.0, 0.0, 0.0
    for k in range(1, MOST_TERMS):
        power *= -x / k
        inverse = 1 / (a + k)
        total += power * inverse
        d_total += power * inverse * k * (1 + inverse)
        if abs(power) < NEGLIGIBLE:
            break
    return lead + a * z + math.log1p(a * total), d_lead + z + d_total / (1 + a * total)


# The next three return a tail's mass over the density, and the derivative of its logarithm.


@helper
def _lower_series(x: float, a: float) -> tuple[float, float]:
    term, growth, total, d_total = 1.0, 0.0, 1.0, 0.0
    for k in range(1, MOST_TERMS):
        inverse = 1 / (a + k)
        term *= x * inverse
        growth += k * inverse
        total += term
        d_total += term * growth
        if term < NEGLIGIBLE * total:
            break
    return total / a, (d_total / total - 1) / a


@helper
def _upper_fraction(beyond: float, a: float) -> tuple[float, float]:
    """Evaluate Legendre's continued fraction at x = a + beyond, differentiating in log a."""
    first = previous = 1 / (beyond + 1)
    fraction = EMPTY_FRACTION
    for k in range(1, MOST_TERMS):
        current = 1 / (beyond + 2 * k + 1)
        term = k * ((a - k) * previous) * current
        d_term = k * (a * previous) * current - term * beyond * (previous + current)
        fraction, previous = extend_fraction(fraction, term, d_term), current
        # At a whole shape the fraction ends early, but its derivative does not.
        if not abs(fraction[2]) + abs(fraction[3]) > 10 * NEGLIGIBLE:
            break
    return first * fraction[0], (fraction[1] / fraction[0] - beyond * first) / a


@helper
def _large_shape_quadrature(z: float, a: float) -> tuple[float, float]:
    """Integrate outwards until a parabola says that the log density has fallen by 46."""
    slope, bend, depth = math.expm1(z), math.exp(z), 46 / a
    length = 2 * depth / (abs(slope) + math.sqrt(slope * slope + 2 * bend * depth))
    total = d_total = 0.0
    for k in range(len(_NODES)):
        step = _NODES[k] * (length if z > 0 else -length)
        fall = slope * step + bend * exp_excess(step)
        mass = _WEIGHTS[k] * math.exp(-a * fall)
        total += mass
        d_total -= mass * fall
    return length * total, d_total / total


@helper
def steepness(z: float, constants: Constants) -> float:
    """Return the rate at which the density changes."""
    a = constants[0]
    x = a * math.exp(z)
    return max(1.0, abs(x - a), math.sqrt(x))


def quantile(log_tail: NDArray, is_upper: NDArray, shape: NDArray) -> NDArray:
    """Return the point beyond which lies this tail."""
    mass = np.exp(log_tail)
    ends = special.gammainccinv(shape, mass), special.gammaincinv(shape, mass)
    return np.log(np.where(is_upper, *ends) / shape)

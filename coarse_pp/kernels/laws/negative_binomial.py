"""Negative binomial counts, which reach k when an F variable is below their mean over k.

That variable is a ratio of two gamma variables with mean 1, whose shapes are k and the size. The
density of its logarithm z is log-concave with its mode at 0, and is written here as two gamma
densities so that nothing cancels when either shape is huge.
"""

import math

from coarse_pp.kernels.jit import helper
from coarse_pp.kernels.laws import Density, Tail
from coarse_pp.kernels.special import (
    LOG_2,
    LOG_ROOT_2PI,
    MOST_TERMS,
    exp_excess,
    gauss_legendre,
    stirling_error,
)

DISCRETE = True
_NODES, _WEIGHTS = gauss_legendre(16)


@helper
def prepare(size: float) -> float:
    """Return the size, finite so that the Poisson limit has no 0 times infinity."""
    return min(size, 1e200)


@helper
def density(z: float, count: float, size: float) -> Density:
    """Return the log density and its derivatives."""
    total = count + size
    above, below = _split(z, count / total, size / total)
    of_size, d_of_size = stirling_error(size)
    of_total, d_of_total = stirling_error(total)
    peak = math.log(count * (size / total)) / 2 - LOG_ROOT_2PI
    peak += of_total - of_size - stirling_error(count)[0]
    d_peak = count / total / size / 2 + (d_of_total - d_of_size)
    excess = exp_excess(below)
    log_height = peak - count * exp_excess(above) - size * excess
    return log_height, -count * math.expm1(above), d_peak - excess


@helper
def tail(z: float, count: float, size: float) -> Tail:
    """Return the smaller tail, which is mostly the one that leads away from the mode."""
    log_height, slope, d_log_height = density(z, count, size)
    is_upper = z > 0
    ratio, d_log_ratio = _integrate(z, slope, count, size, is_upper)
    if log_height + math.log(ratio) > -LOG_2:
        is_upper = not is_upper
        ratio, d_log_ratio = _integrate(z, slope, count, size, is_upper)
    return is_upper, log_height + math.log(ratio), 1 / ratio, d_log_height + d_log_ratio


@helper
def _split(z: float, first: float, second: float) -> tuple[float, float]:
    """Return the logs of two numbers whose ratio is exp(z) and whose weighted mean is 1."""
    return -_log_mixture(-z, second, first), -_log_mixture(z, first, second)


@helper
def _log_mixture(z: float, share: float, rest: float) -> float:
    """Return log(rest + share exp(z)), where the two shares add up to 1."""
    if z > 700:
        return z + math.log(share + rest * math.exp(-z))
    change = share * math.expm1(z)
    return math.log1p(change) if change > -0.5 else math.log(rest + share * math.exp(z))


@helper
def _integrate(
    z: float, slope: float, count: float, size: float, upwards: bool
) -> tuple[float, float]:
    """Return a tail's mass over the density, and the derivative of its logarithm in the size.

    The continued fraction would need more terms as the shapes grow. Panels of quadrature that
    follow the density's own scale do not.
    """
    total = count + size
    above, below = _split(z, count / total, size / total)
    # Seen from z, the density is an exponential times that of a law with these shapes.
    first, second = count * math.exp(above), size * math.exp(below)
    log_bend = math.log(count * (size / total)) + above + below
    sign, excess = 1.0 if upwards else -1.0, exp_excess(below)
    start = mass = d_mass = up = down = 0.0
    for _ in range(MOST_TERMS):
        bend = log_bend + up + down
        steepness = abs(slope - first * math.expm1(up)) if up < 700 else count
        length = min(12 / steepness, 3 * math.exp(-bend / 2), max(1.5, -bend / 2))
        fall = 0.0
        for k in range(len(_NODES)):
            step = sign * (start + length * _NODES[k])
            up, down = _split(step, first / total, second / total)
            fall = first * exp_excess(up) + second * exp_excess(down) - slope * step
            part = length * _WEIGHTS[k] * math.exp(-fall)
            mass += part
            d_mass -= part * (exp_excess(below + down) - excess)
        start += length
        if not fall < 36:
            break
    return mass, d_mass / mass

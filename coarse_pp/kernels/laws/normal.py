"""The standard normal law."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from coarse_pp.kernels.jit import helper, inlined
from coarse_pp.kernels.laws import Bulk, Density, Tail, no_constants
from coarse_pp.kernels.special import LOG_ROOT_2PI, exp_and_expm1, polynomial

# (z + 5) times the Mills ratio, in powers of (z - 5) / (z + 5): the interpolant at 24 Chebyshev
# points of (-1, 1), from mpmath's chebyfit at 50 digits. It holds for all z >= 0.
_MILLS = (
    1.9280810471531575, -1.66786659518896, 1.2415470615738775,
    -0.7859110755465564, 0.4136447157321585, -0.17325473408686237,
    0.05212550242204108, -0.007503282824110726, -0.001999962068763271,
    0.0013658591836822514, -0.00014883252059344195, -0.00012473575030704645,
    4.181267401102617e-05, 9.975019887056757e-06, -6.940506858753617e-06,
    -8.364769829556147e-07, 1.0865133209531655e-06, 9.714014063737079e-08,
    -1.68950785887896e-07, -1.7716963082707206e-08, 2.3233082810138598e-08,
    3.314020668505498e-09, -1.9658975117286336e-09, -3.557387269023187e-10,
)  # fmt: skip

prepare = no_constants


@inlined
def _mills_ratio(z: float) -> float:
    inverse = 1 / (z + 5)
    return inverse * polynomial((z - 5) * inverse, _MILLS)


@helper
def density(z: float, constants: float) -> Density:
    """Return the log density and its derivatives."""
    return -0.5 * z * z - LOG_ROOT_2PI, -z, 0.0


@helper
def bend(z: float, constants: float) -> float:
    """Return the second derivative of the log density."""
    return -1.0


@helper
def tail(z: float, constants: float) -> Tail:
    """Return the smaller tail, as the density times the Mills ratio."""
    ratio = _mills_ratio(abs(z))
    return z > 0, density(z, constants)[0] + math.log(ratio), 1 / ratio, 0.0


@helper
def steepness(z: float, constants: float) -> float:
    """Return the rate at which the density changes."""
    return max(1.0, abs(z))


@inlined
def bulk(z: float) -> Bulk:
    """Return the smaller tail and the density, without branches."""
    height = exp_and_expm1(-0.5 * z * z)[0] * math.exp(-LOG_ROOT_2PI)
    return z > 0, height * _mills_ratio(abs(z)), height, -z


def quantile(log_tail: NDArray, is_upper: NDArray, shape: NDArray) -> NDArray:
    """Return the point beyond which lies this tail."""
    return np.where(is_upper, -1, 1) * special.ndtri_exp(log_tail)

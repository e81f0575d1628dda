"""Standard laws of a variable z, one to a module. Each module has these functions.

``prepare(shape)``
    What depends on the shape alone. The next four take it as ``constants``.
``density(z, constants)``
    The log density, and its derivatives in z and in the shape.
``bend(z, constants)``
    The second derivative of the log density in z.
``tail(z, constants)``
    For the smaller tail at z: whether it is the upper one, its log mass, the density over its
    mass, and the derivative of its log mass in the shape.
``steepness(z, constants)``
    One over the distance within which the density is close to a polynomial.
``quantile(log_tail, is_upper, shape)``, on NumPy arrays
    The z beyond which lies a tail of at most a half.
``bulk(z)``, free of branches, if there is no shape
    Whether the smaller tail is the upper one, its mass, the density, and the derivative of the
    log density. No mass is -0. Masses below 1e-200 need not be accurate. A law with a shape is
    tabulated instead, for which its mode must be at 0.
``LEAST_SHAPE``, optional
    Minus infinity, if the shape may have either sign.

A law of counts gives the z for which P(y >= count) is the lower tail at log(mean / count). It sets
``DISCRETE``, its ``prepare`` returns the negative binomial size, its ``density`` and ``tail`` take
``(z, count, size)``, and it needs nothing else.
"""

from coarse_pp.kernels.jit import helper

type Density = tuple[float, float, float]
type Tail = tuple[bool, float, float, float]
type Bulk = tuple[bool, float, float, float]
# An interval's end: z, the upper tail there or minus the lower, the density, the slope of its log,
# and the derivative in the shape of that tail. For an exact value, the last is of the log density.
type End = tuple[float, float, float, float, float]


@helper
def no_constants(shape: float) -> float:
    """Stand in for `prepare` in a law without a shape."""
    return 0.0

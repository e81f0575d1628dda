"""Special functions for the laws. Those marked `inlined` have no branches or library calls."""

import math
from itertools import batched
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray
from scipy.special import bernoulli, zeta

from coarse_pp.kernels.jit import helper, inlined

LOG_2 = math.log(2)
LOG_ROOT_2PI = math.log(2 * math.pi) / 2
SMALLEST_NORMAL = float(np.finfo(float).tiny)

# Series and continued fractions stop at this relative size, well before this many terms.
NEGLIGIBLE = 1e-17
MOST_TERMS = 500

# log 2 in two parts, the first short enough that its product with an exponent is exact.
_LOG_2_HEAD, _LOG_2_REST = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # Adding it rounds to an integer, held in the sum's lowest bits.
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.sqrt(0.5).view(np.int64))

# Taylor and Stirling coefficients, from the lowest power up.
_EXP_EXCESS = tuple(1 / math.factorial(k) for k in range(2, 14))
_LOG_FACTORIAL = (-np.euler_gamma, *((-1) ** k * float(zeta(k)) / k for k in range(2, 19)))
_STIRLING_SLOPE = tuple(-bernoulli(16)[2::2] / np.arange(2, 18, 2))
_STIRLING = tuple(-slope / (2 * k + 1) for k, slope in enumerate(_STIRLING_SLOPE))

# Interpolants from mpmath's chebyfit, which need fewer terms: (exp(x) - 1 - x) / x**2 for
# |x| < log(2) / 2, and 2 (atanh(s) - s) / s**3 in powers of s**2, for |s| < 0.172.
_EXP_FIT = (
    0.5000000000000001, 0.16666666666666669, 0.04166666666662413, 0.008333333333330062,
    0.0013888888917213717, 0.00019841269863053618, 2.4801521295954376e-05, 2.7557268459997064e-06,
    2.7620088445409746e-07, 2.510038549551032e-08,
)  # fmt: skip
_ATANH_FIT = (
    0.666666666666667, 0.39999999999899505, 0.28571428625975487, 0.2222221113479508,
    0.18182889125261723, 0.15331721600556042, 0.14616449685043406,
)  # fmt: skip


def gauss_legendre(points: int) -> tuple[NDArray, NDArray]:
    """Return the nodes and weights of a quadrature rule on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return (nodes + 1) / 2, weights / 2


@intrinsic
def polynomial(typing_context: Any, x: Any, coefficients: Any) -> tuple:
    """Evaluate a polynomial from a tuple of coefficients, lowest power first.

    It emits straight-line code, since an inner loop would stop LLVM from vectorising the outer
    one. Terms are joined in pairs, then pairs of pairs, which lets the processor overlap them.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        power, fused = arguments[0], ["contract"]
        terms = [builder.extract_value(arguments[1], k) for k in range(len(coefficients))]
        while len(terms) > 1:
            terms = [
                builder.fadd(low, builder.fmul(high[0], power, flags=fused), flags=fused)
                if high
                else low
                for low, *high in batched(terms, 2)
            ]
            power = builder.fmul(power, power)
        return terms[0]

    return x(x, coefficients), emit


@intrinsic(prefer_literal=True)
def four_polynomials(typing_context: Any, x: Any, array: Any, start: Any, terms: Any) -> tuple:
    """Evaluate at once the columns of a (terms, 4) block of a contiguous array, lowest power first.

    The block begins at the flat index `start`. Numba leaves such short sums unvectorised.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes, fused = ir.VectorType(ir.DoubleType(), 4), ["contract"]
        data = context.make_array(array)(context, builder, arguments[1]).data
        block = builder.bitcast(builder.gep(data, [arguments[2]]), lanes.as_pointer())
        index, power, total = ir.IntType(32), lanes(None), lanes(None)
        for lane in range(4):
            power = builder.insert_element(power, arguments[0], index(lane))
        for k in reversed(range(terms.literal_value)):
            term = builder.load(builder.gep(block, [index(k)]), align=8)
            total = builder.fadd(builder.fmul(total, power, flags=fused), term, flags=fused)
        found = [builder.extract_element(total, index(lane)) for lane in range(4)]
        return context.make_tuple(builder, signature.return_type, found)

    return types.UniTuple(x, 4)(x, array, types.intp, terms), emit


@intrinsic
def prefer_wide_vectors(typing_context: Any) -> tuple:
    """Let the calling function's loops use 512-bit registers, where the processor has them.

    LLVM otherwise stops at 256 bits on Intel's, which suits loops with less arithmetic than ours.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        # llvmlite's own `add` takes only attributes without a value.
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return types.none(), emit


@inlined
def exp_and_expm1(x: float) -> tuple[float, float]:
    """Return exp(x) and exp(x) - 1 for x < 700. Below -600 exp is 0, since subnormals are slow."""
    x = x if x > -600.0 else -600.0
    rounded = x * (1 / LOG_2) + _ROUNDER
    exponent = rounded - _ROUNDER
    rest = x - exponent * _LOG_2_HEAD - exponent * _LOG_2_REST
    rest += rest * rest * polynomial(rest, _EXP_FIT)
    shifted = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    power = shifted if x > -600.0 else 0.0
    return power * rest + power, power * rest + (power - 1)


@inlined
def log(x: float) -> float:
    """Return the logarithm of a positive, finite number that is not subnormal."""
    # With the bias added, the shift has no sign, for which AVX2 lacks an instruction.
    bits = np.float64(x).view(np.int64) + ((1023 << 52) - _ROOT_HALF_BITS)
    biased = np.int64(np.uint64(bits) >> np.uint64(52))
    exponent = np.int64(biased | _ROUNDER_BITS).view(np.float64) - (_ROUNDER + 1023)
    rest = np.int64((bits & (2**52 - 1)) + _ROOT_HALF_BITS).view(np.float64) - 1
    s = rest / (2 + rest)  # log(1 + rest) = 2 atanh(s), and 2 s = rest - s rest.
    correction = s * (s * s * polynomial(s * s, _ATANH_FIT) - rest)
    return exponent * _LOG_2_HEAD + (rest + (correction + exponent * _LOG_2_REST))


@helper
def exp_excess(x: float) -> float:
    """Return exp(x) - 1 - x, without cancellation near 0."""
    return x * x * polynomial(x, _EXP_EXCESS) if abs(x) < 0.3 else math.expm1(x) - x


@helper
def log_factorial(x: float) -> float:
    """Return log Gamma(1 + x), without rounding 1 + x near 0."""
    return x * polynomial(x, _LOG_FACTORIAL) if x < 0.1 else math.lgamma(1 + x)


@helper
def stirling_error(x: float) -> tuple[float, float]:
    """Return log Gamma(x) less Stirling's formula, and the derivative of that."""
    value = slope = 0.0
    while 0 < x < 12:
        step = math.log1p(1 / x)
        value += (x + 0.5) * step - 1
        slope += step - (x + 0.5) / (x * (x + 1))
        x += 1
    inverse_square = 1 / (x * x)
    value += polynomial(inverse_square, _STIRLING) / x
    return value, slope + polynomial(inverse_square, _STIRLING_SLOPE) * inverse_square


type Fraction = tuple[float, float, float, float, float, float]

# The value, its last change and the last ratio of denominators, each followed by its derivative.
EMPTY_FRACTION = (1.0, 0.0, 1.0, 0.0, 1.0, 0.0)


@inlined
def extend_fraction(fraction: Fraction, term: float, d_term: float) -> Fraction:
    """Add a term to 1 / (1 + a1 / (1 + a2 / ...)) and to its derivative, by Steed's method."""
    value, d_value, change, d_change, ratio, d_ratio = fraction
    product, d_product = term * ratio, d_term * ratio + term * d_ratio
    ratio = 1 / (1 + product)
    d_ratio = -ratio * ratio * d_product
    d_change = d_ratio * change - product * ratio * d_change
    change *= -product * ratio
    return value + change, d_value + d_change, change, d_change, ratio, d_ratio

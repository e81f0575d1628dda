"""Derivatives of an interval's log mass in its bounds, and its second derivatives.

Between the standardised ends a and b, all follow from two numbers at each end: the *height*, which
is the density there over the mass, and the *gap*, which is the interval's mean slope of the log
density less the slope there. With m = height_a height_b, the second differential is

    -m (db - da)**2 + height_a gap_a da**2 - height_b gap_b db**2.
"""

import math
from collections.abc import Callable
from functools import cache
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.interval import LARGEST, SIGNATURE, Recipe, family_kernel
from coarse_pp.kernels.jit import helper, kernel
from coarse_pp.kernels.special import gauss_legendre

_NODES, _WEIGHTS = gauss_legendre(24)
_FEW_NODES, _FEW_WEIGHTS = gauss_legendre(3)


@helper
def _change(law: ModuleType, constants: Any, start: float, step: float) -> tuple[float, float]:
    """Return how the log density and its slope change over a short step, without subtracting."""
    rise = turn = 0.0
    for k in range(len(_FEW_NODES)):
        z = start + step * _FEW_NODES[k]
        rise += step * _FEW_WEIGHTS[k] * law.density(z, constants)[1]
        turn += step * _FEW_WEIGHTS[k] * law.bend(z, constants)
    return rise, turn


@helper
def _heights_and_gaps(
    law: ModuleType, constants: Any, a: float, b: float, span: float, logp: float, mean: float
) -> tuple[float, float, float, float]:
    """Return both heights, then both gaps, given the log mass and the mean slope."""
    at_a, at_b = law.density(a, constants), law.density(b, constants)
    near, at_near, sign = (a, at_a, 1.0) if abs(a) <= abs(b) and b > 0 else (b, at_b, -1.0)
    rate, bend = abs(at_near[1]), abs(law.bend(near, constants))
    is_remote = a * b > 0 and at_near[0] < -100 and bend < 1e-3 * rate**2  # Nearly exponential
    if not (is_remote or span * law.steepness(near, constants) < 1e-3):
        height_a, height_b = math.exp(at_a[0] - logp), math.exp(at_b[0] - logp)
        return height_a, height_b, mean - at_a[1], mean - at_b[1]
    # Those differences would cancel, so integrate from the end that is nearer the mode.
    length, total, gap = min(span, 40 / rate), 0.0, 0.0
    for k in range(len(_NODES)):
        rise, turn = _change(law, constants, near, sign * length * _NODES[k])
        total += _WEIGHTS[k] * math.exp(rise)
        gap += _WEIGHTS[k] * math.exp(rise) * turn
    height, gap = 1 / (total * length), gap / total
    rise, turn = _change(law, constants, near, sign * span)
    far = height * math.exp(rise)
    return (height, far, gap, gap - turn) if sign > 0 else (far, height, gap - turn, gap)


@cache
def bounds_kernel(recipe: Recipe) -> Callable[..., None]:
    """Compile what `family_kernel` does, followed in `out` by the slopes in lower and upper.

    If `out` has 16 more rows, they get the second derivatives in lower, upper, mu and sigma.
    """
    (law, log_scale, has_sigma, has_shape), fill = recipe[:4], family_kernel(recipe)

    @kernel(SIGNATURE, variant=recipe.fingerprint)
    def extend(
        lower: NDArray, upper: NDArray, mu: NDArray, sigma: NDArray, shape: NDArray, out: NDArray
    ) -> None:
        out[4:], prepared, constants = 0.0, 1.0, law.prepare(1.0)
        for i in range(len(lower)):
            if out[0, i] == -math.inf:
                continue
            centre = mu[min(i, len(mu) - 1)]
            scale = 1 / sigma[min(i, len(sigma) - 1)] if has_sigma else 1.0
            own = shape[min(i, len(shape) - 1)] if has_shape else 1.0
            if own != prepared:
                prepared, constants = own, law.prepare(own)
            low, high, width, per_low, per_high = lower[i], upper[i], upper[i] - lower[i], 1.0, 1.0
            if log_scale:
                per_low, per_high = 1 / low if low > 0 else 0.0, 1 / high
                width = math.log1p(width / low) if low > 0 else math.inf
                low, high = math.log(low) if low > 0 else -math.inf, math.log(high)
            a, b, span = (low - centre) * scale, (high - centre) * scale, width * scale
            # An exact value counts as the mean of the log densities at its two ends.
            is_exact, mean_slope = lower[i] == upper[i], -out[1, i] / scale
            if is_exact:
                height_a, height_b = -mean_slope / 2, mean_slope / 2
                bend_a = bend_b = law.bend(a, constants) / 2
            else:
                found = _heights_and_gaps(law, constants, a, b, span, out[0, i], mean_slope)
                height_a, height_b = found[0], found[1]
                bend_a, bend_b = height_a * found[2], -height_b * found[3]
                if not height_a > 0:  # An open end has 0 or NaN.
                    height_a = bend_a = a = span = 0.0
                if not height_b > 0:
                    height_b = bend_b = b = span = 0.0
            slopes = -height_a * scale * per_low, height_b * scale * per_high, out[1, i], out[2, i]
            jacobian = per_low / 2 if is_exact and log_scale else 0.0
            for j in range(2):
                out[4 + j, i] = min(max(slopes[j] - jacobian, -LARGEST), LARGEST)
            # The slopes of a, of b and of their difference, all times sigma.
            of_a, of_b = (per_low, 0.0, -1.0, -a), (0.0, per_high, -1.0, -b)
            of_span = -per_low, per_high, 0.0, -span
            for at in range(len(out) - 6):
                j, k = divmod(at, 4)
                total = bend_a * of_a[j] * of_a[k] + bend_b * of_b[j] * of_b[k]
                if not is_exact:
                    total -= (height_a * of_span[j]) * (height_b * of_span[k])
                elif j == k == 3:
                    total -= 1
                total = (total * scale - slopes[j] * (k == 3) - slopes[k] * (j == 3)) * scale
                if log_scale and j == k < 2:
                    total -= out[4 + j, i] * (per_high if j else per_low)
                out[6 + at, i] = total if has_sigma or max(j, k) < 3 else 0.0

    @helper
    def fill_and_extend(
        lower: NDArray, upper: NDArray, mu: NDArray, sigma: NDArray, shape: NDArray, out: NDArray
    ) -> None:
        fill(lower, upper, mu, sigma, shape, out[:4])
        extend(lower, upper, mu, sigma, shape, out)

    return fill_and_extend


def interval_rows(recipe: Recipe, rows: int, *arguments: Any) -> NDArray:
    """Return the first 4, 6 or 22 rows that the kernels fill, for flat arguments."""
    vectors = [np.ascontiguousarray(each, float) for each in arguments]
    out = np.empty((rows, len(vectors[0])))
    (family_kernel if rows == 4 else bounds_kernel)(recipe)(*vectors, out)
    return out


@np.errstate(all="ignore")
def interval_hessian(recipe: Recipe, *arguments: NDArray) -> NDArray:
    """Return the second derivatives in (lower, upper, mu, sigma, shape), shaped (5, 5, n).

    Those in a shape or in the log mean of counts have no closed form that keeps its digits. They
    are fourth-order differences of the exact gradient.
    """
    lower, upper, mu, _, shape = arguments
    found, reach = np.zeros((5, 5, len(lower))), {4: shape} if recipe.has_shape else {}
    if hasattr(recipe.law, "LEAST_SHAPE"):  # It passes through 0.
        reach = {4: np.maximum(np.abs(shape), 0.25)}
    if recipe.discrete:  # The gradient turns within one standard deviation of the log count.
        edge = np.minimum(np.exp(mu), np.where(upper < np.inf, upper, lower))
        reach = {2: (1 + np.clip(edge, 0, np.minimum(reach.get(4, 1e15), 1e15))) ** -0.5} | reach
    else:
        found[:4, :4] = interval_rows(recipe, 22, *arguments)[6:].reshape(4, 4, -1)
    order = [1, 2, 3] if recipe.discrete else [4, 5, 1, 2, 3]
    for k, distance in reach.items():
        step = np.exp2(np.floor(np.log2(distance)) - 8)  # A power of 2 is added without rounding.
        moved = (
            [*arguments[:k], arguments[k] + step * m, *arguments[k + 1 :]] for m in (1, -1, 2, -2)
        )
        a, b, c, d = (interval_rows(recipe, max(order) + 1, *each)[order] for each in moved)
        found[k, -len(order) :] = found[-len(order) :, k] = (8 * (a - b) - (c - d)) / (12 * step)
    return np.nan_to_num(found)

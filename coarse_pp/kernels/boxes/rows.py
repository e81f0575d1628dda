"""The loop over rows: condition on exact coordinates, integrate, and apply the chain rule."""

import math
from collections.abc import Callable
from functools import cache

import numba
import numpy as np
from numpy.typing import NDArray

from coarse_pp.errors import DataError
from coarse_pp.kernels.boxes.algebra import factorise, invert_triangle
from coarse_pp.kernels.boxes.pair import pair_mass
from coarse_pp.kernels.boxes.separation import TAPE, separated_mass
from coarse_pp.kernels.boxes.step import log_mass
from coarse_pp.kernels.boxes.tilt import CENTRE, LOWER, SCALE, UPPER
from coarse_pp.kernels.jit import VECTOR, helper, inlined, kernel
from coarse_pp.kernels.special import LOG_ROOT_2PI

MOST_COORDINATES = 100
TOO_MANY = f"A box may have at most {MOST_COORDINATES} coordinates, unless they are independent."
MATRIX = numba.types.Array(numba.float64, 2, "C", readonly=True)
INDICES = numba.types.Array(numba.intp, 2, "C", readonly=True)


@helper
def factorise_in_order(cov: NDArray, order: NDArray, size: int, factor: NDArray) -> bool:
    """Factorise the symmetric part of the chosen coordinates' covariance, if that is possible."""
    for j in range(size):
        for i in range(j + 1):
            factor[j, i] = 0.5 * (cov[order[j], order[i]] + cov[order[i], order[j]])
    return factorise(factor, size)


@inlined
def condition(
    factor: NDArray, exact: int, size: int, box: NDArray, z: NDArray, unit: NDArray
) -> None:
    """Put the exact coordinates in standard units in `z`, and leave in `box` the others given them.

    On entry `box` holds the ends and means of all of them. `unit` receives the others' factor.
    """
    for j in range(size):
        centre = box[CENTRE, j]
        for i in range(min(j, exact)):
            centre += factor[j, i] * z[i]
        if j < exact:
            z[j] = (box[LOWER, j] - centre) / factor[j, j]
        else:
            c = j - exact
            box[LOWER, c], box[UPPER, c] = box[LOWER, j], box[UPPER, j]
            box[CENTRE, c], box[SCALE, c] = centre, factor[j, j]
            for i in range(c + 1):
                unit[c, i] = factor[j, exact + i] / factor[j, j]


@helper
def _prepare(factor: NDArray, exact: int, size: int, inverse: NDArray, precision: NDArray) -> float:
    """Fill what rows of one pattern share, and return the exact coordinates' log normaliser."""
    invert_triangle(factor, size, inverse)
    constant = 0.0
    for j in range(size):
        for i in range(j + 1):
            precision[j, i] = 0.0
    for h in range(exact):
        constant -= LOG_ROOT_2PI + math.log(factor[h, h])
        for j in range(h + 1):
            for i in range(j + 1):
                precision[j, i] += inverse[h, j] * inverse[h, i]
    return constant


@inlined
def _whiten(
    unit: NDArray,
    d_centre: NDArray,
    d_factor: NDArray,
    exact: int,
    k: int,
    z: NDArray,
    spread: NDArray,
) -> None:
    """Turn derivatives in the factor into the mean of z, and its covariance less the identity."""
    for j in range(k):
        total = 0.0
        for h in range(j, k):
            total += unit[h, j] * d_centre[h]
        z[exact + j] = total
        for i in range(j + 1):
            total = -z[exact + j] * z[exact + i]
            for h in range(j, k):
                total += unit[h, j] * d_factor[h, i]
            spread[j, i] = spread[i, j] = total


@cache
def box_kernel() -> Callable[..., tuple[NDArray, NDArray, NDArray]]:
    """Compile `_box_rows`, or load it from disk, when it is first needed."""
    arguments = MATRIX, MATRIX, MATRIX, MATRIX, INDICES, MATRIX, INDICES, VECTOR, numba.boolean
    return kernel(arguments)(_box_rows)


def _box_rows(
    lower: NDArray,
    upper: NDArray,
    mean: NDArray,
    cov: NDArray,
    orders: NDArray,
    points: NDArray,
    layout: NDArray,
    weights: NDArray,
    summed: bool,
) -> tuple[NDArray, NDArray, NDArray]:
    """Return each row's log mass and its gradients: -inf and zeros where anything is invalid.

    `mean` has one row or n. If `summed`, the gradient in `cov` is one sum under the weights.
    """
    n, d = lower.shape
    has_points = min(d, MOST_COORDINATES) < len(layout)
    if upper.shape != (n, d) or cov.shape != (d, d) or mean.shape[1] != d or not has_points:
        raise ValueError("The bounds, the mean and the covariance have different dimensions.")
    if (len(mean) != 1 and len(mean) != n) or (summed and len(weights) != n):
        raise ValueError("The bounds, the means and the weights have different numbers of rows.")
    logp, d_mean = np.full(n, -math.inf), np.zeros((n, d))
    d_cov = np.zeros((1 if summed else n, d, d))
    factor, inverse, precision = np.empty((d, d)), np.empty((d, d)), np.empty((d, d))
    unit, d_factor, spread = np.empty((d, d)), np.empty((d, d)), np.empty((d, d))
    z, d_centre, slope, mixed = np.empty(d), np.empty(d), np.empty(d), np.empty((d, d))
    box, tape, work, order = np.empty((4, d)), np.empty((d, TAPE)), np.empty(TAPE), np.arange(d)
    if not factorise_in_order(cov, order, d, factor):
        return logp, d_mean, d_cov
    is_product = d > MOST_COORDINATES
    if is_product and np.count_nonzero(cov) > d:
        raise DataError(TOO_MANY)
    pattern, constant, factorised = (-1, -1), 0.0, False
    for row in range(n):
        exact = size = 0
        valid = same = True
        for j in range(d):
            i = orders[row, j]
            same &= i == order[j]
            low, high, centre = lower[row, i], upper[row, i], mean[row if len(mean) > 1 else 0, i]
            order[j], box[LOWER, j], box[UPPER, j], box[CENTRE, j] = i, low, high, centre
            valid &= (low <= high) & (abs(centre) < math.inf)
            exact += low == high
            size += (low > -math.inf) | (high < math.inf)
        if not same or pattern != (exact, size):
            pattern, factorised = (exact, size), factorise_in_order(cov, order, size, factor)
            constant = _prepare(factor, exact, size, inverse, precision)
        if not (valid and factorised):
            continue

        condition(factor, exact, size, box, z, unit)
        value, k = constant, size - exact
        for j in range(exact):
            value -= 0.5 * z[j] * z[j]
        if k == 1 or is_product:
            for j in range(k):
                mass, d_centre[j], d_factor[j, j] = log_mass(
                    box[LOWER, j], box[UPPER, j], box[CENTRE, j], box[SCALE, j]
                )
                value += mass
                for i in range(j):
                    d_factor[j, i] = d_centre[j] * d_centre[i]
        elif k == 2:
            value += pair_mass(box, unit[1, 0], work, d_centre, d_factor)
        elif k > 2:
            d_centre[:k], d_factor[:k, :k] = 0.0, 0.0
            first, count = layout[k, 0], layout[k, 1]
            value += separated_mass(box, unit, k, points, first, count, tape, d_centre, d_factor)
        if not abs(value) < 1e200:
            continue

        logp[row] = value
        _whiten(unit, d_centre, d_factor, exact, k, z, spread)
        share, slot = (0.5 * weights[row], 0) if summed else (0.5, row)
        for j in range(size):
            total = 0.0
            for h in range(j, size):
                total += inverse[h, j] * z[h]
            d_mean[row, order[j]] = slope[j] = total
            for c in range(k):
                total = 0.0
                for h in range(k):
                    total += spread[c, h] * inverse[exact + h, j]
                mixed[j, c] = total
            for i in range(j + 1):
                total = slope[j] * slope[i] - precision[j, i]
                for c in range(k):
                    total += mixed[j, c] * inverse[exact + c, i]
                d_cov[slot, order[j], order[i]] += share * total
                d_cov[slot, order[i], order[j]] = d_cov[slot, order[j], order[i]]
    return logp, d_mean, d_cov

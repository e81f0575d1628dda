"""A spline in log time that never falls: wherever its slope is under a floor, it is lifted.

Beyond the knots it is lifted to the floor, around a rounded corner at which a search can settle.
Between them it is lifted a little further, so that a fall turns into a slight rise. That wastes
mass, which keeps a search from ever deeper falls. A full reflection would give it mirrored modes.

A spline is ``table @ coefficients``. The table has a cubic in the distance from each piece's left
knot, shaped (pieces, 4, coefficients). The first and the last piece are straight and endless. The
spline keeps its value at 0, which is where log time is counted from.
"""

import math

import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.jit import helper, inlined, kernel

LEAST_SLOPE, CORNER, REBOUND = 1e-6, 0.01, 0.1
# An interval of log time that is narrower than this has the mass of its density times its width.
NARROW = 1e-6
# What an exact time loses for each unit by which the slope is under its floor. Without it, nothing
# would lead a search back from there.
FALL_PENALTY = 1e3


@inlined
def _locate(knots: NDArray, z: float) -> tuple[int, float]:
    piece = 0
    for at in range(len(knots)):
        piece += z >= knots[at]
    return piece, z - knots[max(piece - 1, 0)]


@inlined
def _cubic(table: NDArray, piece: int, at: int, x: float) -> float:
    top = table[piece, 2, at] + x * table[piece, 3, at]
    return table[piece, 0, at] + x * (table[piece, 1, at] + x * top)


@inlined
def _slope(table: NDArray, piece: int, at: int, x: float) -> float:
    return table[piece, 1, at] + x * (2 * table[piece, 2, at] + 3 * x * table[piece, 3, at])


@helper
def _prepare(knots: NDArray, table: NDArray, own: NDArray, spline: NDArray, lifted: NDArray) -> int:
    """Sum the table into `spline`, and list the stretches that are `lifted`. Return their count.

    Each has its ends, a factor and a floor: its slope gains the factor times its gap to the floor.
    """
    count = 0
    for piece in range(len(table)):
        for power in range(4):
            spline[piece, power, 0] = 0.0
            for at in range(len(own)):
                spline[piece, power, 0] += table[piece, power, at] * own[at]
        origin = knots[max(piece - 1, 0)]
        if not 0 < piece < len(knots):
            slope = max(spline[piece, 1, 0], -CORNER)
            if slope < CORNER:
                lifted[count, 0] = origin if piece else -math.inf
                lifted[count, 1] = math.inf if piece else origin
                lifted[count, 2] = (CORNER - slope) / (2 * CORNER)
                lifted[count, 3] = (CORNER + slope) / 2 + LEAST_SLOPE
                count += 1
            continue
        c, b, a = spline[piece, 1, 0] - LEAST_SLOPE, spline[piece, 2, 0], 3 * spline[piece, 3, 0]
        start, end = 0.0, knots[piece] - origin
        first = second = end
        if b * b > a * c:
            q = -b - math.copysign(math.sqrt(b * b - a * c), b)
            first, second = min(q / a, c / q), max(q / a, c / q)
        for cut in (first, second, end):
            cut = min(max(cut, start), end)
            if cut > start and _slope(spline, piece, 0, (start + cut) / 2) < LEAST_SLOPE:
                lifted[count, 0], lifted[count, 1] = origin + start, origin + cut
                lifted[count, 2], lifted[count, 3] = 1 + REBOUND, LEAST_SLOPE
                count += 1
            start = cut
    return count


@inlined
def _is_new(coefficients: NDArray, row: int, own: NDArray) -> bool:
    """Copy a row's coefficients, and tell whether they differ from the last row's."""
    is_new = False
    if row < coefficients.shape[1]:
        for at in range(len(own)):
            is_new |= own[at] != coefficients[at, row]
            own[at] = coefficients[at, row]
    return is_new


@helper
def _lift(
    knots: NDArray, table: NDArray, at: int, lifted: NDArray, count: int, z: float, is_whole: bool
) -> float:
    """Return what the lifted stretches from 0 to z add to a column, or to the whole spline."""
    total = 0.0
    for k in range(count):
        for sign, end in ((1.0, 0.0), (-1.0, z)):
            place = min(max(end, lifted[k, 0]), lifted[k, 1])
            piece, x = _locate(knots, place)
            total += (
                sign
                * lifted[k, 2]
                * (_cubic(table, piece, at, x) - is_whole * lifted[k, 3] * place)
            )
    return total


@inlined
def _lifted_slope(knots: NDArray, spline: NDArray, lifted: NDArray, count: int, z: float) -> float:
    piece, x = _locate(knots, z)
    slope = _slope(spline, piece, 0, x)
    for k in range(count):
        if lifted[k, 0] <= z < lifted[k, 1]:
            slope += lifted[k, 2] * (lifted[k, 3] - slope)
    return max(slope, LEAST_SLOPE)


@inlined
def _height(knots: NDArray, spline: NDArray, lifted: NDArray, count: int, z: float) -> float:
    piece, x = _locate(knots, z)
    lift = _lift(knots, spline, 0, lifted, count, z, True) if count else 0.0
    return _cubic(spline, piece, 0, x) + lift


@kernel()
def spline_ends(
    knots: NDArray,
    table: NDArray,
    origin: float,
    coefficients: NDArray,
    times: NDArray,
    eta: NDArray,
) -> tuple[NDArray, NDArray, NDArray, bool]:
    """Take each row's two `times` to the spline's scale, and add `eta`.

    Returns those ends and their slopes in eta and the coefficients, which have a column for each
    row or one for all. For an exact time the second slopes are those of the spline's own slope.
    The log of the Jacobian that it gives comes next, with its slope and minus its bend. Last is
    whether any stretch was lifted.
    """
    size, rows = len(coefficients), times.shape[1]
    ends, slopes, jacobians = (
        np.empty((2, rows)),
        np.zeros((2, 1 + size, rows)),
        np.zeros((3, rows)),
    )
    spline, lifted = np.zeros((len(table), 4, 1)), np.zeros((3 * len(table), 4))
    own, count, is_lifted = np.full(size, np.nan), 0, False
    for row in range(rows):
        if row < coefficients.shape[1] and _is_new(coefficients, row, own):
            count = _prepare(knots, table, own, spline, lifted)
            is_lifted |= count > 0
        lower, upper = times[0, row], times[1, row]
        is_exact = upper - lower < NARROW * lower
        for side in range(2 - is_exact):
            time = (lower + upper) / 2 if is_exact else times[side, row]
            if not 0 < time < math.inf:
                ends[side, row] = math.inf if time > 0 else -math.inf
                continue
            z = math.log(time) - origin
            piece, x = _locate(knots, z)
            height = _cubic(spline, piece, 0, x)
            for at in range(size):
                slopes[side, 1 + at, row] = _cubic(table, piece, at, x)
            if count:
                height += _lift(knots, spline, 0, lifted, count, z, True)
                for at in range(size):
                    slopes[side, 1 + at, row] += _lift(knots, table, at, lifted, count, z, False)
            ends[side, row], slopes[side, 0, row] = height + eta[min(row, len(eta) - 1)], 1.0
            if is_exact:
                raw = _slope(spline, piece, 0, x)
                slope, length = max(raw, LEAST_SLOPE), (upper - lower or 1.0) / time
                jacobians[0, row] = math.log(slope * length) - FALL_PENALTY * (slope - raw)
                jacobians[1, row] = FALL_PENALTY if raw < slope else 1 / slope
                jacobians[2, row] = 0.0 if raw < slope else 1 / (slope * slope)
                for at in range(size):
                    slopes[1, 1 + at, row] = _slope(table, piece, at, x)
        if is_exact:
            ends[1, row] = ends[0, row]
        elif ends[1, row] <= ends[0, row]:  # Rounding must not make an interval exact.
            ends[1, row] = np.nextafter(ends[0, row], math.inf)
    return ends, slopes, jacobians, is_lifted


@kernel()
def spline_heights(
    knots: NDArray, table: NDArray, coefficients: NDArray, logs: NDArray
) -> tuple[NDArray, NDArray]:
    """Return each spline and its slope at log times, which have a column for each spline."""
    spline, lifted = np.zeros((len(table), 4, 1)), np.zeros((3 * len(table), 4))
    own, count = np.full(len(coefficients), np.nan), 0
    heights, slopes = logs.copy(), np.ones_like(logs)
    for row in range(logs.shape[1]):
        if _is_new(coefficients, row, own):
            count = _prepare(knots, table, own, spline, lifted)
        for at, z in enumerate(logs[:, row]):
            if abs(z) < math.inf:
                heights[at, row] = _height(knots, spline, lifted, count, z)
                slopes[at, row] = _lifted_slope(knots, spline, lifted, count, z)
    return heights, slopes


@kernel()
def spline_inverse(
    knots: NDArray, table: NDArray, coefficients: NDArray, heights: NDArray
) -> NDArray:
    """Return the log time at which each row's spline has its height."""
    spline, lifted = np.zeros((len(table), 4, 1)), np.zeros((3 * len(table), 4))
    own, count, found = np.full(len(coefficients), np.nan), 0, np.empty(len(heights))
    for row, height in enumerate(heights):
        if _is_new(coefficients, row, own):
            count = _prepare(knots, table, own, spline, lifted)
        low, high, z = -math.inf, math.inf, 0.0
        for _ in range(200):  # Newton's method, kept inside what is known
            excess = _height(knots, spline, lifted, count, z) - height
            low, high = (low, z) if excess > 0 else (z, high)
            step = excess / _lifted_slope(knots, spline, lifted, count, z)
            z -= step
            if not 1e-13 * (1 + abs(z)) < min(abs(step), high - low) or not abs(z) < math.inf:
                break
            z = z if low < z < high else (low + high) / 2
        found[row] = z
    return found

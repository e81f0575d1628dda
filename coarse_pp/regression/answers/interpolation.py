"""A costly smooth function at many points, from its values at a few."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from scipy.fft import dct

from coarse_pp.data.types import Floats
from coarse_pp.results.draws import blocks

# Each axis starts with so many nodes, which triple until they would pass the second number.
FEWEST_NODES, MOST_NODES = 5, 45
# The nodes with which `along_rows` starts.
ROW_NODES = 10

# The least and the greatest corner of a box, and a function's series over it.
type Box = tuple[Floats, Floats, Floats]


def interpolated(
    function: Callable[..., Floats],
    *arguments: Floats,
    tolerance: float,
    boxes: list[Box] | None = None,
) -> Floats:
    """Evaluate an elementwise function, by Chebyshev interpolation wherever that saves calls.

    The arguments must be finite, and they broadcast. The tolerance is absolute. A list of `boxes`
    keeps the series that are found, for later calls with the same function.
    """
    arrays = np.broadcast_arrays(*arguments)
    points = np.reshape(arrays, (len(arrays), -1))
    boxes = [] if boxes is None else boxes
    if not boxes:
        return _in_box(function, points, tolerance, boxes).reshape(arrays[0].shape)
    found, left = np.empty(points.shape[1]), np.ones(points.shape[1], bool)
    for box in boxes:
        inside = left & ((box[0] <= points) & (points <= box[1])).all(axis=0)
        found[inside] = _summed(box, points[:, inside], tolerance)
        left &= ~inside
    if left.any():
        found[left] = _in_box(function, points[:, left], tolerance, boxes)
    return found.reshape(arrays[0].shape)


def along_rows(function: Callable[..., Floats], *arguments: Floats, tolerance: float) -> Floats:
    """Evaluate a function of arrays shaped (draws, rows), interpolating only in the first of them.

    That suits many arguments of which the others vary by draw, and take few values across rows.
    """
    first, *others = np.broadcast_arrays(*arguments)
    if first.ndim != 2 or not first.size:
        return function(*arguments)
    found, is_left = np.empty(first.shape), np.ones(first.shape[1], bool)
    keys = np.vstack([each[[0, -1]] for each in others])
    _, kinds, counts = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
    for kind in np.flatnonzero(counts > 2 * ROW_NODES):
        rows, size = np.flatnonzero(kinds == kind), ROW_NODES
        low, high = first[:, rows].min(1, keepdims=True), first[:, rows].max(1, keepdims=True)
        own, radius = [each[:, rows[:1]] for each in others], (high - low) / 2 + 1e-9
        while is_left[rows[0]] and 2 * size < len(rows):
            series = dct(function(low + radius * (1 + chebyshev.chebpts1(size)[::-1]), *own)) / size
            series[:, 0] /= 2
            if np.abs(series[:, -2:]).max() < tolerance:
                places = (first[:, rows] - low) / radius - 1
                found[:, rows] = chebyshev.chebval(places, series.T[..., None], tensor=False)
                is_left[rows] = False
            size *= 2
    if is_left.any():
        found[:, is_left] = function(*(each[:, is_left] for each in (first, *others)))
    return found


def _in_box(
    function: Callable[..., Floats], points: Floats, tolerance: float, boxes: list[Box]
) -> Floats:
    """Interpolate over the box that holds the points, or else over each half of it."""
    low, high = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    middle, radius = (high + low) / 2, (high - low) / 2
    sizes = np.where(radius[:, 0] > 0, FEWEST_NODES, 1)
    while 4 * sizes.prod() < points.shape[1]:
        axes = np.meshgrid(*(chebyshev.chebpts1(size)[::-1] for size in sizes), indexing="ij")
        series = function(*(middle + radius * np.reshape(axes, (len(sizes), -1)))).reshape(sizes)
        for axis, size in enumerate(sizes):
            series = dct(series, axis=axis) / size
            np.moveaxis(series, axis, 0)[0] /= 2
        errors = np.array(
            [np.abs(series.take([-2, -1], at)).max() if n > 1 else 0 for at, n in enumerate(sizes)]
        )
        if not np.isfinite(series).all():
            break
        if errors.max() < tolerance:
            boxes.append((low, high, series))
            return _summed(boxes[-1], points, tolerance)
        if sizes[worst := np.argmax(errors)] < MOST_NODES:
            sizes[worst] *= 3
            continue
        found, is_low = np.empty(points.shape[1]), points[worst] <= middle[worst]
        if is_low.all():
            break
        for half in (is_low, ~is_low):
            found[half] = _in_box(function, points[:, half], tolerance, boxes)
        return found
    return function(*points)


def _summed(box: Box, points: Floats, tolerance: float) -> Floats:
    """Sum a Chebyshev series in several variables, at points in its box."""
    low, high, series = box
    points = (points - (high + low) / 2) / np.where(high > low, (high - low) / 2, 1)
    # Terms that the tolerance does not need would take most of the time.
    for axis, size in enumerate(series.shape):
        sizes = np.abs(np.moveaxis(series, axis, 0)).reshape(size, -1).max(axis=1)
        needed = int(np.count_nonzero(np.cumsum(sizes[::-1]) > tolerance / 4))
        series = series.take(range(max(needed, 1)), axis)
    # The longest axis goes first, which leaves the least for the others.
    order = np.argsort(series.shape)[::-1]
    series, found = series.transpose(order), np.empty(points.shape[1])
    for part in blocks(len(found), series[0].size + len(series)):
        sums = series[..., None]
        for x, size in zip(points[order, part], series.shape, strict=True):
            sums = np.einsum("i...n,in->...n", sums, chebyshev.chebvander(x, size - 1).T)
        found[part] = sums
    return found

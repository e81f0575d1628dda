"""Weighted points inside a cell, drawn one coordinate at a time.

This is Genz's separation of variables. Each coordinate is cut to the slabs that involve no later
one, and is steered by the Gaussian factors that stand in for the other slabs.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from coarse_pp.data.slabs import Slabs
from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError
from coarse_pp.kernels.boxes.points import lattice_points, sobol_points
from coarse_pp.kernels.boxes.step import careful_step, plain_step
from coarse_pp.kernels.jit import helper, kernel
from coarse_pp.kernels.polytopes.frame import Frame, frame_of, leading_rows
from coarse_pp.kernels.polytopes.guide import fit_factors

# A cut normal has heavier tails than its guide, so the sampler uses this share of each precision.
_TEMPER = 0.6
_NEGLIGIBLE = 1e-11
_GRID = 2**30
_MOST_ON_LATTICE = 3


def ordered_frame(cell: Slabs, mean: Floats, root: Floats) -> Frame:
    """Standardise a cell, leading with slabs that are tight and do not repeat each other."""
    frame = frame_of(cell, mean, root)
    _, spread, (_, _, tightness) = fit_factors(*_slabs(frame))
    rows = frame.normals @ spread
    rows *= (np.sqrt(np.maximum(tightness, 0) + 1e-4) / np.linalg.norm(rows, axis=1))[:, None]
    return frame_of(cell, mean, root, leading_rows(rows, len(spread)))


def weighted_points(
    frame: Frame, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats, float]:
    """Place up to `count` points in the cell, shaped (coordinates, points).

    Return them, their positive weights that sum to 1, and the cell's standard normal log-mass.
    """
    normals, lower, upper = _slabs(frame)
    centre, _, (precision, slope, _) = fit_factors(normals, lower, upper)
    rank = len(centre)
    last = rank - 1 - np.argmax(np.abs(normals[:, ::-1]) > _NEGLIGIBLE, axis=1)
    # Coordinate i is normal with sd 1 / rule[i, i], about (offset[i] - rule[i, :i] @ x) of those.
    rule, offset = np.zeros((rank, rank)), np.empty(rank)
    for i in range(rank):
        later = last > i
        rows = np.vstack([np.sqrt(_TEMPER * precision[later, None]) * normals[later], np.eye(rank)])
        triangle = np.linalg.qr(rows[:, ::-1], mode="r")[::-1, ::-1]
        triangle *= np.sign(np.diag(triangle))[:, None]
        rule[i] = triangle[i]
        offset[i] = np.linalg.solve(triangle.T, slope[later] @ normals[later] - centre)[i]
    taken = normals @ centre
    uniforms, shares = _cube(count, rank, rng)
    x, log_weights = _separate(normals, lower - taken, upper - taken, last, rule, offset, uniforms)
    x += centre[:, None]
    log_weights += np.log(shares) - 0.5 * np.sum(x * x, axis=0) - np.log(np.diag(rule)).sum()
    top = log_weights.max()
    if not top > -np.inf:
        raise ConvergenceError("A cell is too thin or too remote for any point to fall inside it.")
    weights = np.exp(log_weights - top)
    inside = weights > 1e-100
    return x.compress(inside, axis=1), weights[inside] / weights.sum(), top + np.log(weights.mean())


def gibbs_sweep(frame: Frame, x: Floats, rng: np.random.Generator) -> Floats:
    """Redraw each coordinate of each point given the others, which parts repeated points."""
    return _sweep(*_slabs(frame), np.ascontiguousarray(x), rng.random(x.shape))


def _cube(count: int, rank: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return randomly shifted points in the unit cube, and weights that average 1."""
    if rank <= _MOST_ON_LATTICE:
        return lattice_points(count, rank, int(rng.integers(_GRID)))
    # A shift of the binary digits keeps the balance of Sobol points.
    digits = _sobol_digits(count, rank) ^ rng.integers(_GRID, size=(rank, 1))
    return (digits + 0.5) / _GRID, np.ones(count)


@lru_cache(maxsize=16)
def _sobol_digits(count: int, rank: int) -> NDArray:
    return (sobol_points(count, rank) * _GRID).astype(np.int64)


def _slabs(frame: Frame) -> tuple[Floats, Floats, Floats]:
    return np.ascontiguousarray(frame.normals), frame.lower, frame.upper


@helper
def _step(a: float, b: float, u: float) -> tuple[float, float]:
    valid, step = plain_step(a, b, u)
    if not valid:
        step = careful_step(a, b, 0.0, 1.0, u)
    return step[0], step[3]


@kernel()
def _separate(
    normals: Floats,
    lower: Floats,
    upper: Floats,
    last: NDArray,
    rule: Floats,
    offset: Floats,
    uniforms: Floats,
) -> tuple[Floats, Floats]:
    rank, points = uniforms.shape
    x, log_weights = np.zeros((rank, points)), np.zeros(points)
    low, high = np.empty(points), np.empty(points)
    for i in range(rank):
        _chords(normals, lower, upper, last == i, x, i, low, high)
        for p in range(points):
            shift = offset[i]
            for j in range(i):
                shift -= rule[i, j] * x[j, p]
            a, b = low[p] * rule[i, i] - shift, high[p] * rule[i, i] - shift
            if a < b:
                log_mass, value = _step(a, b, uniforms[i, p])
                x[i, p] = (value + shift) / rule[i, i]
                log_weights[p] += log_mass + 0.5 * value * value
            else:
                log_weights[p] = -np.inf
    return x, log_weights


@kernel()
def _sweep(normals: Floats, lower: Floats, upper: Floats, x: Floats, uniforms: Floats) -> Floats:
    rank, points = x.shape
    low, high = np.empty(points), np.empty(points)
    for i in range(rank):
        _chords(normals, lower, upper, np.abs(normals[:, i]) > _NEGLIGIBLE, x, i, low, high)
        for p in range(points):
            if low[p] < high[p]:
                x[i, p] = _step(low[p], high[p], uniforms[i, p])[1]
    return x


@helper
def _chords(
    normals: Floats,
    lower: Floats,
    upper: Floats,
    chosen: NDArray,
    x: Floats,
    i: int,
    low: Floats,
    high: Floats,
) -> None:
    """Fill in the range that the chosen slabs leave to coordinate i of each point."""
    rank, points = x.shape
    taken = np.empty(points)
    for p in range(points):
        low[p], high[p] = -np.inf, np.inf
    for k in range(len(chosen)):
        if not chosen[k]:
            continue
        for p in range(points):
            taken[p] = 0.0
        for j in range(rank):
            weight = normals[k, j] if j != i else 0.0
            for p in range(points):
                taken[p] += weight * x[j, p]
        inverse = 1 / normals[k, i]
        near, far = (lower[k], upper[k]) if inverse > 0 else (upper[k], lower[k])
        for p in range(points):
            low[p] = max(low[p], (near - taken[p]) * inverse)
            high[p] = min(high[p], (far - taken[p]) * inverse)

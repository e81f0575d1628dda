"""One convex cell, rewritten as bounds along its distinct directions."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from coarse_pp.data.types import Floats

# Relative differences below this are taken for round-off.
ROUND_OFF = 1e-12
# Directions that are nearer than this to the span of others depend on them.
_DEPENDENT = 1e-9

EMPTY = "the cell is empty, or has no volume and no pair of opposite facets that says so"


class Slabs(NamedTuple):
    """The cell ``lower <= directions @ z <= upper``, and a point inside it.

    No two directions are parallel. The exact ones, whose bounds are equal, come first and are
    linearly independent. `rank` is that of all the directions.
    """

    directions: Floats
    lower: Floats
    upper: Floats
    rank: int
    inner: Floats


def as_slabs(A: Floats, b: Floats) -> Slabs | None:
    """Rewrite ``A @ z <= b``, or return None if it has no inside."""
    blank = ~A.any(axis=1)
    if np.any(b[blank] < 0) or np.any(b == -np.inf):
        return None
    binding = ~blank & (b < np.inf)
    A, b = A[binding], b[binding]
    if not len(b):
        return Slabs(A, b, b, 0, np.zeros(A.shape[1]))

    # Angles and distances are measured in units that give the columns one size.
    units = np.abs(A / np.linalg.norm(A, axis=1)[:, None]).max(axis=0)
    units[units < 1e-15] = 1
    lengths = np.linalg.norm(A / units, axis=1)
    normals = A / units / lengths[:, None]
    first, lower, upper = _pair_facets(normals, b / lengths)

    gap, size = upper - lower, np.minimum(np.abs(lower), np.abs(upper))
    if np.any(gap < -ROUND_OFF * size):
        return None
    exact = gap <= 4 * np.finfo(float).eps * size
    lower[exact] = upper[exact]
    found = _inside(normals[first], lower, upper, exact)
    if found is None:
        return None
    kept, inner = found
    rows = first[kept]
    rank = int(np.linalg.matrix_rank(normals[rows], tol=_DEPENDENT))
    lower, upper = lower[kept] * lengths[rows], upper[kept] * lengths[rows]
    inner = settle(inner / units, A[rows][lower == upper], upper[lower == upper])
    return Slabs(A[rows], lower, upper, rank, inner)


def settle(points: Floats, directions: Floats, values: Floats) -> Floats:
    """Remove the round-off by which points miss given values along independent directions."""
    if not len(directions):
        return points
    lengths = np.linalg.norm(directions, axis=1)
    misses = (values - points @ directions.T) / lengths
    return points + misses @ np.linalg.pinv(directions / lengths[:, None]).T


def _pair_facets(normals: Floats, offsets: Floats) -> tuple[np.ndarray, Floats, Floats]:
    """Return the first facet along each direction, and the tightest bounds along it."""
    cosines = normals @ normals.T
    rows, others = np.nonzero(np.abs(cosines) > 1 - ROUND_OFF)
    # A cosine cannot resolve small angles, so the candidates are compared entry by entry.
    apart = normals[rows] - np.sign(cosines[rows, others])[:, None] * normals[others]
    parallel = np.abs(apart).max(axis=1) < ROUND_OFF
    leader = np.arange(len(offsets))
    np.minimum.at(leader, rows[parallel], others[parallel])
    first, group = np.unique(leader, return_inverse=True)
    along = cosines[np.arange(len(offsets)), leader] > 0
    lower, upper = np.full(len(first), -np.inf), np.full(len(first), np.inf)
    np.minimum.at(upper, group[along], offsets[along])
    np.maximum.at(lower, group[~along], -offsets[~along])
    return first, lower, upper


def _inside(
    normals: Floats, lower: Floats, upper: Floats, exact: np.ndarray
) -> tuple[np.ndarray, Floats] | None:
    """Return the directions that the exact ones do not settle, exact first, and an inner point."""
    origin, free, kept = np.zeros(normals.shape[1]), np.eye(normals.shape[1]), np.flatnonzero(exact)
    if len(kept):
        axes, triangle, order = qr(normals[kept].T, pivoting=True)
        rank = np.sum(np.abs(np.diag(triangle)) > _DEPENDENT)
        kept, free = np.sort(kept[order[:rank]]), axes[:, rank:]
        origin = np.linalg.lstsq(normals[kept], upper[kept])[0]
    lower, upper, normals = lower - normals @ origin, upper - normals @ origin, normals @ free
    varies = np.linalg.norm(normals, axis=1) > _DEPENDENT
    if np.any(np.maximum(lower, -upper)[~varies] > _DEPENDENT * np.linalg.norm(origin)):
        return None
    step = deep_point(normals[varies], lower[varies], upper[varies])
    return None if step is None else (np.r_[kept, np.flatnonzero(varies)], origin + free @ step)


def deep_point(normals: Floats, lower: Floats, upper: Floats) -> Floats | None:
    """Find a point well inside every slab, or None if there is none.

    It is the point nearest the origin that clears each facet by a margin, which shrinks until
    one exists. That is far quicker than a linear programme, and the answer is checked directly.
    """
    point, ends = np.zeros(normals.shape[1]), np.abs(np.r_[lower, upper])
    if not len(normals):
        return point
    ends = ends[ends < np.inf]
    margin = min(float(np.median(ends)) or ends.max() or 1, (upper - lower).min()) / 4

    def clearance(z: Floats) -> Floats:
        return np.minimum(normals @ z - lower, upper - normals @ z)

    for _ in range(26):
        taken = normals @ point
        trial = point + pushes(normals, lower - taken + margin, upper - taken - margin) @ normals
        noise = 8 * np.finfo(float).eps * (np.abs(normals) @ np.abs(trial))
        if np.all(clearance(trial) > np.maximum(margin / 2, noise)):
            return trial
        # Starting again from nearby resolves a small cell that is far from the origin.
        point = max(point, trial, key=lambda z: clearance(z).min())
        margin /= 4
    return None


def pushes(normals: Floats, lower: Floats, upper: Floats) -> Floats:
    """Return how far to go along each normal to reach the cell's point nearest the origin.

    This is non-negative least squares (Lawson and Hanson 1974, ch. 23). An empty cell gives zeros.
    """
    from scipy.optimize import nnls  # slow to import

    room, forces = np.r_[-lower, upper], np.zeros(2 * len(normals))
    if (distance := -room.min()) > 0:
        finite = room < np.inf
        system = np.vstack([np.vstack([normals, -normals]).T, -room / distance])[:, finite]
        target = np.r_[np.zeros(normals.shape[1]), 1]
        solution, residual = nnls(system, target, maxiter=30 * len(room))
        if residual > 1e-8:
            forces[finite] = distance * solution / residual**2
    return forces[: len(normals)] - forces[len(normals) :]

"""Standard normal points that need no seed, and a root of a covariance to turn them into draws."""

import numpy as np
from scipy.linalg import qr
from scipy.linalg.lapack import dormqr
from scipy.special import ndtri

from coarse_pp.data.types import Floats
from coarse_pp.inference.curvature import WIDE, product

# Multiples of these numbers' roots fill a cube evenly, however many of them are taken.
PRIMES = (5, 2, 3, 7, 11, 13)


def normal_points(count: int, size: int) -> Floats:
    """Return points shaped (count, size). The first few coordinates are spread evenly."""
    points = np.random.default_rng(0).standard_normal((count, size))
    steps = np.outer(np.arange(count) + 0.5, (np.sqrt(PRIMES[:size]) - 1) / 2)
    points[:, : len(PRIMES)] = ndtri(steps % 1)
    return points


def canonical(root: Floats, slopes: Floats) -> Floats:
    """Turn a covariance's root until it depends on neither the coordinates nor the data's units.

    `slopes` take the coordinates to the parameters. The last of those, which is usually a scale,
    then moves with the first column alone, the one before it with the first two, and so on.
    """
    moves = product(slopes, root)[::-1]
    moves = moves[moves.any(axis=1)].T
    if len(root) < WIDE:
        turn, triangle = np.linalg.qr(moves, mode="complete")
        turned = root @ turn
    else:  # The reflections are applied to the root, which saves forming their product.
        (triangle, scales), _ = qr(moves, overwrite_a=True, mode="raw", check_finite=False)
        reflections = triangle[:, : len(scales)]
        turned = dormqr("L", "T", reflections, scales, root.T, 64 * len(root) + 4160)[0].T
    turned[:, np.flatnonzero(np.diagonal(triangle) < 0)] *= -1
    return turned

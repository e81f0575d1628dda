"""Coordinates in which a normal is standard, and a cell's leading directions are triangular."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import qr

from coarse_pp.data.slabs import Slabs
from coarse_pp.data.types import Floats


class Frame(NamedTuple):
    """A cell in the coordinates ``axes.T @ inv(root) @ (z - mean)``, one for each of its rank.

    The first coordinates are `fixed` by the exact directions, and `log_scale` converts their
    density to that along those directions. The other slabs bound the remaining coordinates x by
    ``lower <= normals @ x <= upper``.
    """

    axes: Floats
    fixed: Floats
    log_scale: float
    normals: Floats
    lower: Floats
    upper: Floats


def frame_of(cell: Slabs, mean: Floats, root: Floats, order: NDArray | None = None) -> Frame:
    """Standardise a cell for the covariance ``root @ root.T``.

    With an `order` of the inexact slabs, the i-th of them involves only the first i of x.
    """
    exact = int(np.sum(cell.lower == cell.upper))
    directions = cell.directions @ root
    lengths = np.linalg.norm(directions, axis=1)
    normals = directions / lengths[:, None]
    lower, upper = (np.array([cell.lower, cell.upper]) - cell.directions @ mean) / lengths
    if order is None:
        free = np.linalg.qr(normals[:exact].T, mode="complete")[0][:, exact:]
        order = leading_rows(normals[exact:] @ free, cell.rank - exact)
    axes, triangle = np.linalg.qr(np.vstack([normals[:exact], normals[exact:][order]]).T)
    axes, normals = axes * np.sign(np.diag(triangle)), normals @ axes * np.sign(np.diag(triangle))
    fixed = np.linalg.solve(normals[:exact, :exact], upper[:exact])
    log_scale = -np.log(np.diag(normals)[:exact] * lengths[:exact]).sum()
    taken = normals[exact:, :exact] @ fixed
    return Frame(
        axes,
        fixed,
        log_scale,
        normals[exact:, exact:],
        lower[exact:] - taken,
        upper[exact:] - taken,
    )


def leading_rows(rows: Floats, count: int) -> NDArray:
    """Choose rows in turn, each the longest once those before it are projected out."""
    return qr(rows.T, mode="r", pivoting=True)[1][:count]


def lift(axes: Floats, x: Floats, means: Floats, root: Floats, rng: np.random.Generator) -> Floats:
    """Turn rows of frame coordinates into points, drawing the directions the cell leaves free."""
    noise = rng.standard_normal(means.shape)
    return means + (noise + (x - noise @ axes) @ axes.T) @ root.T

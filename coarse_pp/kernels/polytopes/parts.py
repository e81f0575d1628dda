"""The two ways to integrate: rows that are boxes in ``A @ z``, and rows that need points."""

from functools import partial
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from coarse_pp.data.slabs import Slabs, settle
from coarse_pp.data.types import Floats
from coarse_pp.kernels.boxes import BoxMass
from coarse_pp.kernels.polytopes.cloud import Cloud, Estimate
from coarse_pp.kernels.polytopes.frame import lift
from coarse_pp.kernels.polytopes.sampler import gibbs_sweep, ordered_frame, weighted_points

_REPLICATES = 8
# Draws are resampled in batches, each from a pool of its own.
_BATCH, _POOL = 256, 2048


class ShearedBoxes:
    """Rows whose cells share one set of linearly independent directions."""

    def __init__(
        self, cells: list[Slabs], rows: NDArray, means: Floats, root: Floats, points: int | None
    ) -> None:
        self.rows, self._directions = rows, cells[0].directions
        lower, upper = np.array([c.lower for c in cells]), np.array([c.upper for c in cells])
        self._boxes = BoxMass(lower, upper, *self._project(means, root), points)

    def __call__(
        self, means: Floats, root: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """Return the log-masses and their gradients."""
        logp, d_mean, d_cov = self._boxes(*self._project(means, root), weights)
        return logp, d_mean @ self._directions, self._directions.T @ d_cov @ self._directions

    def error(self, means: Floats, root: Floats) -> Floats:
        """Estimate the error of each log-mass."""
        return self._boxes.error(*self._project(means, root))

    def draw(self, means: Floats, root: Floats, rng: np.random.Generator) -> Floats:
        """Draw a point in each cell."""
        centres, cov = self._project(means, root)
        values = self._boxes.draw(centres, cov, rng)
        axes, triangle = np.linalg.qr((self._directions @ root).T)
        z = lift(axes, np.linalg.solve(triangle.T, (values - centres).T).T, means, root, rng)
        return settle(z, self._directions, values)

    def _project(self, means: Floats, root: Floats) -> tuple[Floats, Floats]:
        factor = self._directions @ root
        return means @ self._directions.T, factor @ factor.T


class SampledCell:
    """Rows that share a cell with more directions than its rank, and one cloud of points."""

    def __init__(
        self, cell: Slabs, rows: NDArray, mean: Floats, root: Floats, points: int, copy: int = 0
    ) -> None:
        self.rows, self._cell, self._points = rows, cell, points
        # Each cell, and each copy of one, shifts the points its own way, so errors average out.
        self._seed = crc32(cell.directions.tobytes() + cell.upper.tobytes()), copy
        self._cloud = self._place(mean, root)

    def __call__(
        self, means: Floats, root: Floats, weights: Floats | None
    ) -> tuple[Floats, Floats, Floats]:
        """Return the log-masses and their gradients."""
        distinct, place = _distinct(means)
        logp, d_mean, d_cov, _ = map(
            np.array, zip(*(self._estimate(mean, root) for mean in distinct), strict=True)
        )
        if weights is None:
            return logp[place], d_mean[place], d_cov[place]
        return (
            logp[place],
            d_mean[place],
            np.einsum("r,rij->ij", np.bincount(place, weights), d_cov),
        )

    def error(self, means: Floats, root: Floats) -> Floats:
        """Estimate the error of each log-mass, from its distance to independent repeats."""
        distinct, place = _distinct(means)
        errors = np.empty(len(distinct))
        for i, mean in enumerate(distinct):
            repeats = [self._renew(mean, root, each + 1).logp for each in range(_REPLICATES)]
            gaps = np.array(repeats) - self._estimate(mean, root).logp
            errors[i] = max(gaps.std(ddof=1), abs(gaps.mean()))
        return errors[place]

    def draw(self, means: Floats, root: Floats, rng: np.random.Generator) -> Floats:
        """Draw a point in each cell, by resampling weighted points and one Gibbs sweep."""
        cell, z = self._cell, np.empty(means.shape)
        distinct, place = _distinct(means)
        groups = np.split(np.argsort(place, kind="stable"), np.cumsum(np.bincount(place))[:-1])
        for mean, group in zip(distinct, groups, strict=True):
            frame = ordered_frame(cell, mean, root)
            for rows in np.array_split(group, -(-len(group) // _BATCH)):
                pool, weights, _ = weighted_points(frame, _POOL, rng)
                x = gibbs_sweep(frame, pool[:, rng.choice(len(weights), len(rows), p=weights)], rng)
                x = np.hstack([np.tile(frame.fixed, (len(rows), 1)), x.T])
                z[rows] = lift(frame.axes, x, means[rows], root, rng)
        exact = cell.lower == cell.upper
        return settle(z, cell.directions[exact], cell.upper[exact])

    def _place(self, mean: Floats, root: Floats, repeat: int = 0) -> Cloud:
        rng = np.random.default_rng([*self._seed, repeat])
        return Cloud(self._cell, mean, root, self._points, rng)

    def _renew(self, mean: Floats, root: Floats, repeat: int = 0) -> Estimate:
        return self._place(mean, root, repeat)(mean, root)

    def _estimate(self, mean: Floats, root: Floats) -> Estimate:
        return self._cloud.estimate(mean, root, partial(self._renew, mean, root))


def _distinct(means: Floats) -> tuple[Floats, NDArray]:
    if (means == means[0]).all():
        return means[:1], np.zeros(len(means), np.intp)
    distinct, place = np.unique(means, axis=0, return_inverse=True)
    return distinct, place.ravel()

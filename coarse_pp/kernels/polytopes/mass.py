"""The mass of fixed polytopes, as a function of the mean and the covariance."""

from collections import defaultdict

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.polytopes import Polytopes
from coarse_pp.data.slabs import Slabs
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.kernels.boxes.mass import check_covariance, check_size
from coarse_pp.kernels.polytopes.parts import SampledCell, ShearedBoxes

# By default the sampled cells share this many points, since the errors of many cells cancel.
_ALL_POINTS, _FEWEST_POINTS = 2**21, 256
# Past this condition number, the covariance of A @ z has lost half of its digits.
_WORST_SHEAR = 1e4


class PolytopeMass:
    """The log-masses of convex polytopes under a multivariate normal.

    Parameters
    ----------
    polytopes : Polytopes
        The cells.
    mean, cov : array_like
        Reference parameters, with a mean of shape (d,) or (n, d). Within about a third of a
        standard deviation of them, the result is analytic and its gradient exact. Further away the
        points are placed anew: value and gradient stay accurate, but agree, and are continuous,
        only to within their error. An optimiser should therefore build a new mass near its answer.
    points : int, optional
        How many points integrate each cell, rounded up to a power of 2.
    """

    def __init__(
        self, polytopes: Polytopes, mean: ArrayLike, cov: ArrayLike, points: int | None = None
    ) -> None:
        check_size(polytopes.dimension, points)
        self.shape = len(polytopes), polytopes.dimension
        means, root = self._checked(mean, cov)
        per_row = np.ndim(mean) == 2 and len(np.asarray(mean)) > 1

        sheared, sampled = defaultdict(list), []
        for cell, rows in zip(polytopes.slabs, polytopes.rows_by_cell(), strict=True):
            if cell.rank and _is_box(cell, root):
                sheared[cell.directions.tobytes()].append(rows)
            elif cell.rank:
                groups = rows[:, None] if per_row else [rows]
                sampled += [(cell, group, copy) for copy, group in enumerate(groups)]
        self._parts: list[ShearedBoxes | SampledCell] = []
        for rows in map(np.concatenate, sheared.values()):
            cells = [polytopes.slabs[code] for code in polytopes.codes[rows]]
            self._parts.append(ShearedBoxes(cells, rows, means[rows], root, points))
        for cell, rows, copy in sampled:
            count = 1 << (int(points or _default_points(cell, len(sampled))) - 1).bit_length()
            self._parts.append(SampledCell(cell, rows, means[rows[0]], root, max(count, 64), copy))

    def __call__(
        self, mean: ArrayLike, cov: ArrayLike, weights: ArrayLike | None = None
    ) -> tuple[Floats, Floats, Floats]:
        """Return each row's log-mass, and its gradients in the mean and the covariance.

        The gradient in `cov` is symmetric: (n, d, d), or with `weights` their weighted sum (d, d).
        The other two are never weighted. Invalid parameters give -inf and zero gradients.
        """
        (n, d), (means, cov) = self.shape, self._shaped(mean, cov)
        counts = None if weights is None else np.asarray(weights, dtype=float)
        logp, d_mean = np.zeros(n), np.zeros((n, d))
        d_cov = np.zeros((n, d, d) if counts is None else (d, d))
        try:
            means, root = self._checked(means, cov)
        except DataError:
            return logp - np.inf, d_mean, d_cov
        for part in self._parts:
            rows = part.rows
            logp[rows], d_mean[rows], by_cov = part(
                means[rows], root, None if counts is None else counts[rows]
            )
            d_cov[rows if counts is None else ...] += by_cov
        return logp, d_mean, d_cov

    def error(self, mean: ArrayLike, cov: ArrayLike) -> Floats:
        """Estimate the error of each log-mass, on the scale of a standard error."""
        means, root = self._checked(mean, cov)
        errors = np.zeros(len(means))
        for part in self._parts:
            errors[part.rows] = part.error(means[part.rows], root)
        return errors

    def draw(self, mean: ArrayLike, cov: ArrayLike, rng: np.random.Generator) -> Floats:
        """Draw the true value inside each cell, in the shape (n, d)."""
        means, root = self._checked(mean, cov)
        z = means + rng.standard_normal(self.shape) @ root.T  # Kept where a cell has no facets.
        for part in self._parts:
            z[part.rows] = part.draw(means[part.rows], root, rng)
        return z

    def _shaped(self, mean: ArrayLike, cov: ArrayLike) -> tuple[Floats, Floats]:
        (n, d), mean, cov = self.shape, np.array(mean, dtype=float), np.array(cov, dtype=float)
        if mean.shape not in [(d,), (1, d), (n, d)] or cov.shape != (d, d):
            raise DataError(
                f"There are {n} cells in {d} dimensions, but the mean has the shape {mean.shape} "
                f"and the covariance {cov.shape}."
            )
        return np.broadcast_to(mean, (n, d)), cov

    def _checked(self, mean: ArrayLike, cov: ArrayLike) -> tuple[Floats, Floats]:
        """Return a mean for each row, and the Cholesky factor of the covariance."""
        means, cov = self._shaped(mean, cov)
        if not np.isfinite(means).all():
            raise DataError("The mean must be finite.")
        check_covariance(cov)
        return means, np.linalg.cholesky(cov)


def _is_box(cell: Slabs, root: Floats) -> bool:
    if len(cell.directions) > cell.rank:
        return False
    directions = cell.directions @ root
    shear = np.linalg.cond(directions / np.linalg.norm(directions, axis=1)[:, None])
    return bool(shear < _WORST_SHEAR or np.all(cell.lower == cell.upper))


def _default_points(cell: Slabs, cells: int) -> int:
    free = cell.rank - int(np.sum(cell.lower == cell.upper))
    wanted = {1: 1024, 2: 4096, 3: 8192}.get(free, 16384)
    return max(min(wanted, _ALL_POINTS >> (cells - 1).bit_length()), _FEWEST_POINTS)

"""The mass of one cell as a sum over fixed points, which is analytic in the parameters."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coarse_pp.data.slabs import Slabs
from coarse_pp.data.types import Floats
from coarse_pp.kernels.polytopes.sampler import ordered_frame, weighted_points
from coarse_pp.kernels.special import LOG_ROOT_2PI

# The points are dropped once the overlap is this fraction below the one that is trusted.
_HANDOVER = 0.2


class Estimate(NamedTuple):
    """A log-mass, its gradients, and the share of the points that is still effective."""

    logp: float
    d_mean: Floats
    d_cov: Floats
    overlap: float


class Cloud:
    """Weighted points in a cell, placed for one normal and reweighted for any other."""

    def __init__(
        self, cell: Slabs, mean: Floats, root: Floats, points: int, rng: np.random.Generator
    ) -> None:
        frame = ordered_frame(cell, mean, root)
        x, self._weights, log_mass = weighted_points(frame, points, rng)
        self._logp = log_mass + frame.log_scale - np.sum(0.5 * frame.fixed**2 + LOG_ROOT_2PI)
        self._x = np.vstack([np.repeat(frame.fixed[:, None], x.shape[1], axis=1), x])
        # A fine lattice in the plane has digits to spare, and reaches far into the tails.
        self._trusted = 0.2 if len(x) <= 2 and points >= 4096 else 0.85
        self._origin, self._to_frame = mean, np.linalg.solve(root.T, frame.axes).T

    def __call__(self, mean: Floats, root: Floats) -> Estimate:
        """Evaluate for the covariance ``root @ root.T``."""
        triangle = np.linalg.qr((self._to_frame @ root).T, mode="r")
        whiten = np.linalg.inv(triangle).T
        white = whiten @ (self._x - (self._to_frame @ (mean - self._origin))[:, None])
        log_ratios = 0.5 * (
            np.einsum("ip,ip->p", self._x, self._x) - np.einsum("ip,ip->p", white, white)
        )
        top = log_ratios.max()
        ratios = np.exp(log_ratios - top)
        total = self._weights @ ratios
        weights = self._weights * ratios / total
        back = whiten @ self._to_frame
        spread = (white * weights) @ white.T - np.eye(len(white))
        return Estimate(
            self._logp + top + np.log(total) - np.log(np.abs(np.diag(triangle))).sum(),
            white @ weights @ back,
            0.5 * back.T @ spread @ back,
            total / (weights @ ratios),
        )

    def estimate(self, mean: Floats, root: Floats, renew: Callable[[], Estimate]) -> Estimate:
        """Use these points while they suit the parameters, and pass smoothly to new ones."""
        kept = self(mean, root)
        t = (1 - kept.overlap / self._trusted) / _HANDOVER
        if t <= 0:
            return kept
        if not t < 1:
            return renew()
        pairs = zip(map(np.asarray, kept), renew(), strict=True)
        return Estimate._make(old + t * t * (3 - 2 * t) * (new - old) for old, new in pairs)

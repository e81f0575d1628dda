"""Each component's log mass on each cell, with its slopes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats
from coarse_pp.gaussian.cells import product_masses
from coarse_pp.ops.boxes import BoxPlan


class Masses(NamedTuple):
    """Log masses shaped (k, n), and their slopes in the means, shaped (k, n, d).

    `d_covariances` takes weights shaped (k, n), and sums the slopes in each covariance.
    """

    logp: Floats
    d_means: Floats
    d_covariances: Callable[[Floats], Floats]


class ComponentMasses:
    """The masses of fixed cells, smooth in the parameters and most accurate near these ones.

    With `diagonal`, correlations are taken to be 0 and have no slopes, and no mass needs points.
    """

    def __init__(
        self,
        cells: Boxes,
        means: Floats,
        covariances: Floats,
        diagonal: bool = False,
        points: int | None = None,
    ) -> None:
        self.cells, self._evaluate = cells, self._of_boxes
        if cells.dimension == 1 or diagonal:
            self._evaluate = self._of_intervals
        elif cells.is_exact.all():
            self._evaluate = self._of_points
        else:
            pairs = zip(means, covariances, strict=True)
            self._plans = [BoxPlan(cells.lower, cells.upper, *pair, points) for pair in pairs]

    def __call__(self, means: Floats, covariances: Floats) -> Masses:
        """Evaluate every component. The covariances must be positive definite."""
        return self._evaluate(means, covariances)

    def error(self, means: Floats, covariances: Floats) -> Floats:
        """Estimate the error that integration leaves in each log mass."""
        if self._evaluate != self._of_boxes:
            return np.zeros((len(means), len(self.cells)))
        parts = zip(self._plans, means, covariances, strict=True)
        return np.array([plan.error(mean, cov) for plan, mean, cov in parts])

    def _of_intervals(self, means: Floats, covariances: Floats) -> Masses:
        sds, size = np.sqrt(np.linalg.diagonal(covariances)), self.cells.dimension
        logp, d_means, d_sds = product_masses(self.cells, means, sds)
        halves = np.eye(size) / (2 * sds[..., None])
        return Masses(logp, d_means, lambda weights: d_sds @ weights[..., None] * halves)

    def _of_points(self, means: Floats, covariances: Floats) -> Masses:
        whiteners = np.linalg.inv(np.linalg.cholesky(covariances))
        white = (self.cells.lower - means[:, None]) @ whiteners.mT
        heights = np.log(np.linalg.diagonal(whiteners) / np.sqrt(2 * np.pi)).sum(axis=1)
        slopes = white @ whiteners

        def d_covariances(weights: Floats) -> Floats:
            precisions = weights.sum(axis=1)[:, None, None] * whiteners.mT @ whiteners
            return (slopes.mT * weights[:, None] @ slopes - precisions) / 2

        squares = np.einsum("knd,knd->kn", white, white)
        return Masses(heights[:, None] - squares / 2, slopes, d_covariances)

    def _of_boxes(self, means: Floats, covariances: Floats) -> Masses:
        parts = zip(self._plans, means, covariances, strict=True)
        rows = [plan.evaluate(mean, cov) for plan, mean, cov in parts]
        logp, d_means, d_each = map(np.array, zip(*rows, strict=True))
        return Masses(logp, d_means, lambda weights: np.einsum("kn,knij->kij", weights, d_each))

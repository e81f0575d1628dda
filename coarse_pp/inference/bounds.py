"""Unconstrained coordinates for a posterior whose priors have bounded support."""

import numpy as np
from scipy.special import expit, logit

from coarse_pp.data.types import Floats
from coarse_pp.inference.target import Parameters, Target


class Unbounded:
    """A target seen through coordinates in which every value respects the bounds.

    Parameters
    ----------
    target : Target
        The target over points.
    parameters : Parameters
        The bounded numbers, one for each coordinate of a point.
    support : ndarray
        The least and the greatest of their working values, shaped (2, parameters).
    jacobian : bool
        Whether the result is a density in the new coordinates, as a sampler needs.
    """

    def __init__(
        self, target: Target, parameters: Parameters, support: Floats, jacobian: bool
    ) -> None:
        self.target, self.parameters, self.jacobian = target, parameters, jacobian
        units, (low, high) = parameters.units, support
        self.inverse = np.linalg.inv(parameters.matrix / units[:, None])
        self.low, self.high = (low - parameters.shift) / units, (high - parameters.shift) / units
        self.two_sided = np.isfinite(low) & np.isfinite(high)
        self.one_sided = np.isfinite(low) ^ np.isfinite(high)
        self.edge = np.where(np.isfinite(low), self.low, np.where(self.one_sided, self.high, 0))
        self.span = np.where(self.two_sided, self.high - self.low, np.where(high < np.inf, -1, 1))
        self._is_bounded = bool(np.isfinite(support).any())

    def enter(self, point: Floats) -> Floats:
        """Return coordinates for a point, first moved well inside the bounds."""
        scaled = self.parameters.matrix @ point / self.parameters.units
        margin = np.minimum(0.01, np.abs(self.span) / 4)
        inside = (np.clip(scaled, self.low + margin, self.high - margin) - self.edge) / self.span
        inside[self.two_sided] = logit(inside[self.two_sided])
        inside[self.one_sided] = np.log(inside[self.one_sided])
        return inside

    def leave(self, free: Floats) -> Floats:
        """Return the point for these coordinates, or points along the last axis."""
        return self._expand(free)[0]

    def __call__(self, free: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        return self.pull_back(free, *self.target(self.leave(free)))

    def pull_back(self, free: Floats, value: float, gradient: Floats) -> tuple[float, Floats]:
        """Express in these coordinates a value and gradient that were found at their point."""
        _, slope, bend = self._expand(free)
        gradient = slope * (gradient @ self.inverse)
        if not self.jacobian:
            return value, gradient
        with np.errstate(divide="ignore"):
            return value + np.log(np.abs(slope)).sum(), gradient + bend

    def hessian(self, free: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        point, slope, bend = self._expand(free)
        diagonal = slope * bend * (self.target(point)[1] @ self.inverse)
        if self.jacobian:
            diagonal -= 2 * self.two_sided * slope / self.span
        chain = self.inverse * slope
        return chain.T @ self.target.hessian(point) @ chain + np.diag(diagonal)

    def _expand(self, free: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the point, and each coordinate's slope and the derivative of its log."""
        if not self._is_bounded:
            return free @ self.inverse.T, self.span, np.zeros(len(self.span))
        share, grown = expit(free), np.exp(np.minimum(free, 200))
        inside = np.where(self.two_sided, share, np.where(self.one_sided, grown, free))
        slope = np.where(self.two_sided, share * expit(-free), np.where(self.one_sided, grown, 1))
        bend = np.where(self.two_sided, 1 - 2 * share, self.one_sided)
        return (self.edge + self.span * inside) @ self.inverse.T, self.span * slope, bend

"""The log-likelihood of a regression over internal coordinates, from the interval kernel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.inference.coordinates import slices
from coarse_pp.inference.target import Parameters
from coarse_pp.kernels.interval import interval_logp
from coarse_pp.ops.families import Family
from coarse_pp.regression.basis import Basis

# Balances the two errors of a central difference, at about 1e-9 each.
DIFFERENCE_STEP = 5e-5
# Below this log-mass of a window, a row's share of it is lost to rounding.
LEAST_WINDOW = -1e8


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The weighted sum of log-masses, where `bases` give mu, log sigma and log shape.

    With a `window`, to which `observed` is already cut, each mass is a share of its window's.
    """

    family: Family
    observed: Intervals
    weights: Floats
    bases: list[Basis]
    window: Intervals | None = None

    @cached_property
    def parts(self) -> list[slice]:
        """The coordinates that belong to each basis."""
        return slices(basis.size for basis in self.bases)

    @cached_property
    def parameters(self) -> Parameters:
        """The rows of the summary."""
        return Parameters.join([basis.parameters() for basis in self.bases])

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return self.parts[-1].stop

    @property
    def scale_at(self) -> int | None:
        """Which basis has a free level of sigma, or of the shape that stands in for it, if any."""
        at = 1 if self.family.has_sigma else 2
        return (
            at
            if self.bases[0].size and self.bases[at].centred and not self.family.discrete
            else None
        )

    def predictors(self, point: Floats) -> list[Floats]:
        """Return mu, log sigma and log shape, each for every row or for all."""
        return [basis(point[part]) for basis, part in zip(self.bases, self.parts, strict=True)]

    def point_with(self, predictors: list[Floats]) -> Floats:
        """Return the point that gives these predictors."""
        pairs = zip(self.bases, predictors, strict=True)
        return np.concatenate([basis.project(values - basis.base) for basis, values in pairs])

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        with np.errstate(all="ignore"):
            rows = self.rows(self.predictors(point))
            return rows[0] @ self.weights, self.pull_back(rows[1:])

    def pull_back(self, slopes: Floats) -> Floats:
        """Turn each row's slopes in the three predictors into the gradient."""
        gradient = np.empty(self.size)
        for at in self._moving:
            basis, own = self.bases[at], slopes[at]
            if basis.predictor.positive:
                own = own[None] @ self.weights
            elif self._is_weighted:
                own = own * self.weights
            gradient[self.parts[at]] = basis.pull_back(own)
        return gradient

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives.

        Each row's exact gradient is differenced in its own predictors, so the number of passes
        over the data does not grow with the number of coefficients.
        """
        hessian, predictors = np.empty((self.size, self.size)), self.predictors(point)
        columns = [basis.columns for basis in self.bases]
        with np.errstate(all="ignore"):
            for first in self._moving:
                second_derivatives = self.differences(predictors, first)
                for second in (at for at in self._moving if at >= first):
                    block = _weighted_product(
                        columns[first],
                        second_derivatives[second + 1] * self.weights,
                        columns[second],
                    )
                    hessian[self.parts[first], self.parts[second]] = block
                    hessian[self.parts[second], self.parts[first]] = block.T
        return hessian

    @cached_property
    def _is_weighted(self) -> bool:
        return bool(np.any(self.weights != 1))

    @cached_property
    def _moving(self) -> list[int]:
        return [at for at, basis in enumerate(self.bases) if basis.size]

    def rows(self, predictors: list[Floats]) -> Floats:
        """Return each row's log-mass and its slopes in the three predictors."""
        rows = self.masses(self.observed, predictors)
        if self.window is not None:
            whole = self.masses(self.window, predictors)
            is_lost = whole[0] < LEAST_WINDOW
            rows -= np.where(is_lost, 0, whole)
            rows[0, is_lost], rows[1:, is_lost] = -np.inf, 0
        return rows

    def masses(self, sets: Intervals, predictors: list[Floats]) -> Floats:
        """Return what `rows` does, for any sets and without truncation."""
        mu, log_sigma, log_shape = predictors
        sigma, shape = np.exp(log_sigma), np.exp(log_shape)
        rows = interval_logp(self.family.recipe, sets.lower, sets.upper, mu, sigma, shape)
        rows[2] *= sigma
        if self.family.shape:
            rows[3] *= np.where(shape < np.inf, shape, 0)
        return rows

    def differences(self, predictors: list[Floats], at: int) -> Floats:
        """Return the derivatives of `rows` in one of the predictors."""
        step: Floats | float = DIFFERENCE_STEP
        if at == 0:
            spread = np.exp(self._log_spread(*predictors))
            step = np.maximum(step * spread, 1e-15 * np.abs(predictors[0]))
        above, below = list(predictors), list(predictors)
        above[at], below[at] = predictors[at] + step, predictors[at] - step
        # Dividing by the step as it was rounded keeps this accurate when mu is far from 0.
        differences = self.rows(above)
        differences -= self.rows(below)
        differences *= 1 / (above[at] - below[at])
        return differences

    def _log_spread(self, mu: Floats, log_sigma: Floats, log_shape: Floats) -> Floats:
        """Return roughly the log of the change in mu that moves a law by its own width."""
        if self.family.has_sigma:
            return log_sigma
        if self.family.discrete:
            log_shape = np.minimum(mu, log_shape) if self.family.shape else mu
        return -log_shape.clip(0) / 2


def _weighted_product(left: Floats, weights: Floats, right: Floats) -> Floats:
    """Return ``left.T @ diag(weights) @ right``, where a matrix of one row stands for all."""
    if len(right) == 1:
        return np.outer(weights @ left if len(left) > 1 else weights.sum() * left, right)
    if len(left) == 1:
        return np.outer(left, weights @ right)
    return left.T * weights @ right

"""The one objective of every regression: a family's rows, summed over k linear predictors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from coarse_pp.data.delays import Delays
from coarse_pp.data.level_matrix import combined, weighted_product
from coarse_pp.data.types import Floats, Rows
from coarse_pp.families.delayed import Delayed
from coarse_pp.families.family import Family, PerParameter
from coarse_pp.families.truncated import Truncated, Windowed
from coarse_pp.inference.coordinates import slices
from coarse_pp.inference.target import Parameters
from coarse_pp.regression.basis import Basis


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The weighted sum of the rows' log masses.

    With a basis for each of the family's parameters, it is a target over their coordinates.
    """

    family: Family
    sets: Any
    weights: Floats
    bases: Sequence[Basis] = ()

    def take(self, rows: Rows, bases: Sequence[Basis] = ()) -> "Likelihood":
        """Keep some of the rows."""
        return replace(self, sets=self.sets[rows], weights=self.weights[rows], bases=bases)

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
        """Which basis has a free level of the distribution's width, if any."""
        at = self.family.scale_at
        return at if at and self.bases[0].size and self.bases[at].centred else None

    def predictors(self, point: Floats) -> list[Floats]:
        """Return each predictor, for every row or for all."""
        if self._zeros is not None:
            own = point[: self.size].reshape(len(self.bases), -1)
            return list(self._zeros + combined(own, self.bases[0].columns))
        return [basis(point[part]) for basis, part in zip(self.bases, self.parts, strict=True)]

    def step(self, moves: PerParameter) -> Floats:
        """Return the step that moves the predictors most nearly by these amounts."""
        pairs = zip(self.bases, moves, strict=True)
        return np.concatenate([basis.project(move) for basis, move in pairs])

    def reach(self, step: Floats) -> float:
        """Return the most by which a step moves any predictor, in that predictor's unit."""
        return max(
            basis.reach(step[part]) for basis, part in zip(self.bases, self.parts, strict=True)
        )

    def rows(self, eta: PerParameter) -> Floats:
        """Return each row's log mass and its slopes in the predictors."""
        return self.family.rows(self.sets, eta)

    def curvatures(self, eta: PerParameter, at: int = 0) -> Floats:
        """Return minus each row's second derivative in one predictor."""
        return -next(self.family.bends(self.sets, eta, [at]))[at]

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        with np.errstate(all="ignore"):
            rows = self.rows(self.predictors(point))
            return rows[0] @ self.weights, self.pull_back(rows[1:])

    def pull_back(self, slopes: Floats) -> Floats:
        """Turn each row's slopes in the predictors into the gradient."""
        if self._zeros is not None:
            return self.bases[0].pull_back(slopes * self.weights).ravel()
        gradient = np.empty(self.size)
        for at in self._moving:
            basis, own = self.bases[at], slopes[at]
            if basis.predictor.is_shared:
                own = own[None] @ self.weights
            elif self.is_weighted:
                own = own * self.weights
            gradient[self.parts[at]] = basis.pull_back(own)
        return gradient

    def row_gradients(self, slopes: Floats) -> Floats:
        """Return one person's gradient in each row, shaped (coordinates, rows)."""
        pairs = zip(self.bases, slopes, strict=True)
        return np.vstack([basis.columns.T * slope for basis, slope in pairs])

    @np.errstate(all="ignore")
    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives.

        They are taken in each row's own predictors, so the number of passes over the data does not
        grow with the number of coefficients.
        """
        hessian, columns = np.zeros((self.size, self.size)), [basis.columns for basis in self.bases]
        every_bend = self.family.bends(self.sets, self.predictors(point), self._moving)
        for first, bends in zip(self._moving, every_bend, strict=True):
            for second in (at for at in self._moving if at >= first):
                block = hessian[self.parts[first], self.parts[second]]
                weights = bends[second] * self.weights
                weighted_product(columns[first], weights, columns[second], block)
                if second != first:
                    hessian[self.parts[second], self.parts[first]] = block.T
        return hessian

    @cached_property
    def _zeros(self) -> Floats | None:
        """The predictors at the origin, if all have the same columns and so take one product."""
        first, *others = (vars(basis).get("columns") for basis in self.bases)
        is_shared = first is not None and others and all(each is first for each in others)
        return np.array([basis.base for basis in self.bases]) if is_shared else None

    @cached_property
    def is_weighted(self) -> bool:
        """Whether any row's weight is not 1."""
        return bool(np.any(self.weights != 1))

    @cached_property
    def _moving(self) -> list[int]:
        return [at for at, basis in enumerate(self.bases) if basis.size]


def likelihood_of(family: Family, observed: Any, window: Any, weights: Floats) -> Likelihood:
    """Return the likelihood of some sets, truncated if they have windows."""
    family = Delayed(family) if isinstance(observed, Delays) else family
    if window is None:
        return Likelihood(family, observed, weights)
    return Likelihood(Truncated(family), Windowed(observed, window), weights)

"""The few numbers that all rows share, fitted around what a learner predicts."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.families.family import Family, PerParameter
from coarse_pp.inference.newton import Mode, maximise

# A pull towards the start, for each person. It is too weak to move what the data determine, and
# keeps finite what they do not, such as the degrees of freedom of tails that are normal.
PULL = 1e-6
# A scale stays within exp of this of its start, and so above rounding even if there is no noise.
FARTHEST_LOG = 20.0


@dataclass(frozen=True, eq=False)
class Constants:
    """The mean log-likelihood, over a point whose coordinates each move one of the predictors.

    Attributes
    ----------
    origin : sequence
        Each predictor where the point is 0.
    moves : list
        For each coordinate, the position of its predictor, and what a step of 1 adds to that.
    """

    family: Family
    sets: Any
    shares: Floats
    origin: PerParameter
    moves: list[tuple[int, Any]]

    def best(self, start: Floats | None = None, tolerance: float = 0) -> Mode:
        """Climb to the maximum."""
        return maximise(self, np.zeros(len(self.moves)) if start is None else start, 100, tolerance)

    def eta(self, point: Floats) -> list[Floats]:
        """Return each predictor."""
        eta = list(map(np.atleast_1d, self.origin))
        for (at, move), step in zip(self.moves, point, strict=True):
            eta[at] = eta[at] + step * move
        return eta

    @np.errstate(all="ignore")
    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        is_linked = [at and self.family.parameters[at].link != "identity" for at, _ in self.moves]
        if np.any(np.abs(point) * is_linked > FARTHEST_LOG):
            return -np.inf, np.zeros_like(point)
        rows = self.family.rows(self.sets, self.eta(point))
        gradient = [(rows[1 + at] * move) @ self.shares for at, move in self.moves]
        return rows[0] @ self.shares - PULL * point @ point / 2, gradient - PULL * point

    @np.errstate(all="ignore")
    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        moving = sorted({at for at, _ in self.moves})
        every_bend = self.family.bends(self.sets, self.eta(point), moving)
        bends = dict(zip(moving, every_bend, strict=True))
        hessian = np.array(
            [
                [(bends[first][second] * one * other) @ self.shares for second, other in self.moves]
                for first, one in self.moves
            ]
        )
        return (hessian + hessian.T) / 2 - PULL * np.eye(len(point))


def free_moves(units: PerParameter) -> list[tuple[int, Any]]:
    """Move each predictor by its unit. A unit of 0 holds one still."""
    return [(at, unit) for at, unit in enumerate(units) if unit]

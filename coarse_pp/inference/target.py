"""What the search for a mode and the sampler need from a model.

Both work on a *point*: a vector of unconstrained internal coordinates, which a model scales so
that a change of 1 is a large one. `Parameters` maps a point to numbers in the user's units.
"""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.linalg import block_diag

from coarse_pp.data.types import Floats, Indices
from coarse_pp.families.links import LINKS
from coarse_pp.inference.curvature import WIDE, product


class Target(Protocol):
    """A log-likelihood or log density over points."""

    def __call__(self, point: Floats, /) -> tuple[float, Floats]:
        """Return the value and the gradient."""

    def hessian(self, point: Floats, /) -> Floats:
        """Return the matrix of second derivatives."""


def differenced_hessian(
    target: Callable[[Floats], Any], point: Floats, /, step: float = 1e-4
) -> Floats:
    """Return second derivatives from central differences of a target's exact gradient."""
    steps = step * np.eye(len(point))
    rows = [target(point + each)[1] - target(point - each)[1] for each in steps]
    hessian = np.reshape(rows, steps.shape) / (2 * step)
    return (hessian + hessian.T) / 2


@dataclass(frozen=True)
class Sum:
    """The sum of two targets, such as a log-likelihood and a log prior."""

    first: Target
    second: Target

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        (value, gradient), (other_value, other_gradient) = self.first(point), self.second(point)
        return value + other_value, gradient + other_gradient

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        return self.first.hessian(point) + self.second.hessian(point)


@dataclass(frozen=True)
class Parameters:
    """Named numbers, each a link's function of a *working* value that is linear in the point.

    `links` holds keys of `LINKS`. For each intercept that is taken at the means of its predictor's
    free columns, `means` has those, starting with a 0 for its own column.
    """

    names: list[str]
    matrix: Floats
    shift: Floats
    links: list[str]
    means: dict[str, Floats] = field(default_factory=dict)

    @classmethod
    def plain(cls, names: list[str], links: list[str]) -> "Parameters":
        """Make parameters whose working values are the coordinates themselves."""
        return cls(names, np.eye(len(names)), np.zeros(len(names)), links)

    @classmethod
    def join(cls, parts: list["Parameters"]) -> "Parameters":
        """Combine sets of parameters whose points are laid end to end."""
        return cls(
            [name for part in parts for name in part.names],
            block_diag(*(part.matrix for part in parts)),
            np.concatenate([part.shift for part in parts]),
            [link for part in parts for link in part.links],
            {name: means for part in parts for name, means in part.means.items()},
        )

    @cached_property
    def units(self) -> Floats:
        """How far a unit step of the point can move each working value."""
        return np.linalg.norm(self.matrix, axis=1)

    def working(self, points: Floats) -> Floats:
        """Return the working values at a point, or along the last axis of many points."""
        if points.ndim == 1 or len(self.matrix) < WIDE:
            return points @ self.matrix.T + self.shift
        moves = product(self.matrix, points.reshape(math.prod(points.shape[:-1]), -1).T)
        return moves.T.reshape(*points.shape[:-1], len(moves)) + self.shift

    def natural(self, working: Floats) -> Floats:
        """Turn working values into values in the user's units."""
        values = working.copy()
        with np.errstate(over="ignore"):
            for link, at in self._linked:
                values[..., at] = LINKS[link].natural(working[..., at], np)
        return values

    def unlinked(self, values: Floats) -> Floats:
        """Turn values in the user's units into working values."""
        working = np.array(values, float)
        with np.errstate(divide="ignore"):
            for link, at in self._linked:
                working[..., at] = LINKS[link].working(working[..., at])
        return working

    def point_at(self, values: Floats, reach: float = np.inf) -> Floats:
        """Return the point with these values, if there is one free parameter for each coordinate.

        No point has a value at the end of its range, so that is put `reach` units from the origin.
        """
        free = self.units > 0
        units = self.units[free]
        moves = (self.unlinked(values)[free] - self.shift[free]) / units
        moves = np.where(np.isinf(moves), np.copysign(reach, moves), moves)
        return np.linalg.solve(self.matrix[free] / units[:, None], moves)

    def stretch(self, working: Floats) -> Floats:
        """Return the log of each link's slope and its two derivatives, stacked."""
        terms = np.zeros((3, *working.shape))
        for link, at in self._linked:
            terms[..., at] = LINKS[link].stretch(working[..., at])
        return terms

    @cached_property
    def _linked(self) -> list[tuple[str, Indices]]:
        names = sorted(set(self.links) - {"identity"})
        return [(name, np.flatnonzero(np.array(self.links) == name)) for name in names]

    def moved_by(self, directions: Floats, share: float = 1e-6) -> list[str]:
        """Name the parameters that change along some of these orthonormal columns."""
        moves = np.linalg.norm(self.matrix @ directions, axis=1) > share * self.units
        return [name for name, moved in zip(self.names, moves, strict=True) if moved]


class Funnel(NamedTuple):
    """The coordinates that scale with sigma, and the slopes of log sigma in all of them."""

    scaled: slice
    direction: Floats


@dataclass(frozen=True)
class Surface:
    """All that estimation needs of a model: its target, and the rows of its summary.

    Attributes
    ----------
    reported : callable or None
        Maps points to the rows, where `parameters` gives only their names and links. A
        correlation, for one, is a function of several partial correlations.
    seconds : float
        A rough cost of one Hessian, which decides whether profiles are affordable. It comes from
        sizes and not from a clock, so that the same data always get the same intervals.
    limited : mapping
        For some rows, the end at which the model is a simpler one, such as 0 for a group's sd.
    correction : float
        The most by which the allowance for a small sample may move a profile's normal scores.
    funnel : Funnel or None
        The coordinates that scale with a sigma, if the model has one.
    has_wall : bool
        Whether an extreme row bounds the estimates on one side, so that no Wald interval is safe.
    reach : callable or None
        Gives the most by which a step moves any row's predictors, in internal units.
    nuisances : collection
        The rows that need no profile.
    placed : callable or None
        The inverse of `reported`, which takes the arguments of `point_at`.
    """

    target: Target
    parameters: Parameters
    reported: Callable[[Floats], Floats] | None = None
    seconds: float = np.inf
    limited: Mapping[str, float] = field(default_factory=dict)
    correction: float = np.inf
    funnel: Funnel | None = None
    has_wall: bool = False
    reach: Callable[[Floats], float] | None = None
    nuisances: Collection[str] = ()
    placed: Callable[[Floats, float], Floats] | None = None

    def point_at(self, values: Floats, reach: float = np.inf) -> Floats:
        """Return the point with these values, as `Parameters.point_at` does."""
        return (self.placed or self.parameters.point_at)(values, reach)

    def values(self, points: Floats) -> Floats:
        """Return the rows in the user's units, at points along the last axis."""
        if self.reported:
            return self.reported(points)
        return self.parameters.natural(self.parameters.working(points))

    def working(self, points: Floats) -> Floats:
        """Return the rows' working values."""
        if self.reported:
            return self.parameters.unlinked(self.reported(points))
        return self.parameters.working(points)

    def slopes(self, point: Floats, step: float = 1e-4) -> Floats:
        """Return the slopes of the working values, shaped (rows, coordinates)."""
        if not (self.reported and len(point)):
            return self.parameters.matrix
        steps = step * np.eye(len(point))
        with np.errstate(invalid="ignore"):  # A row that is held at a limit has no slope.
            changes = self.working(point + steps) - self.working(point - steps)
        return np.where(np.isinf(self.working(point)), 0, changes).T / (2 * step)

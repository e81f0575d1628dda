"""Rules by which points become convex cells, and random mixtures of rules."""

from abc import abstractmethod
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.numbers import as_floats, read_points
from coarse_pp.data.polytopes import Cell, Polytopes
from coarse_pp.data.rules import Described, Rule
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats, Seed
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, listing, refuse_rows


class Partition[Cells: (Boxes, Polytopes, Boxes | Polytopes)](Described):
    """A division of space into convex cells, of which only a point's cell is recorded."""

    dimension: int | None
    """How many coordinates a point must have, or None if any number will do."""

    def coarsen(self, values: ArrayLike, seed: Seed = None) -> Cells:
        """Return the cell that would be recorded for each point.

        Parameters
        ----------
        values : array_like
            Finite points, of shape (n, d).
        seed : int or Generator, optional
            Unused, since one partition leaves nothing to chance. A `RuleMixture` needs it.
        """
        points = read_points(values, "values")
        if self.dimension not in (None, points.shape[1]):
            raise DataError(
                f"The rule is for {self.dimension} coordinates, "
                f"but the values have {points.shape[1]}."
            )
        return self._cells(points)

    @abstractmethod
    def _cells(self, points: Floats) -> Cells: ...


class Grid(Partition[Boxes]):
    """Each point is replaced by its box in a regular grid, (one edge, the next] on each axis.

    Parameters
    ----------
    step : float or array_like
        The spacing, for all axes or for each. 0 leaves an axis exact, and infinity hides it.
    origin : float or array_like
        Any corner of the grid.

    Examples
    --------
    >>> cp.Grid([1, 5]).coarsen([[0.3, 7]]).upper
    array([[ 1., 10.]])
    """

    def __init__(self, step: ArrayLike = 1.0, origin: ArrayLike = 0.0) -> None:
        self.step, self.origin = _vector(step, "step", finite=False), _vector(origin, "origin")
        if not (self.step >= 0).all():
            raise DataError("A step must not be negative or missing.")
        sizes = {len(self.step), len(self.origin)} - {1}
        if len(sizes) > 1:
            raise DataError(f"There are {len(self.step)} steps but {len(self.origin)} origins.")
        self.dimension = max(sizes, default=None)

    def describe(self) -> str:
        """Say what the rule does, in a phrase."""
        steps = " by ".join(f"{step:.10g}" for step in self.step)
        corner = ", ".join(f"{origin:.10g}" for origin in self.origin)
        return f"grouped into a grid of step {steps}" + (
            f" from ({corner})" if self.origin.any() else ""
        )

    def _cells(self, points: Floats) -> Boxes:
        exact, hidden = self.step == 0, np.isinf(self.step)
        step = np.where(exact | hidden, 1, self.step)
        edge = np.ceil((points - self.origin) / step)
        # The division may round a point that is on an edge into the next box.
        edge += points > self.origin + edge * step
        edge -= points <= self.origin + (edge - 1) * step
        return Boxes(
            np.where(exact, points, np.where(hidden, -np.inf, self.origin + (edge - 1) * step)),
            np.where(exact, points, np.where(hidden, np.inf, self.origin + edge * step)),
        )


class ByAxis(Partition[Boxes]):
    """Each coordinate is coarsened by its own one-dimensional rule.

    Parameters
    ----------
    rules : sequence of Limits, Rounding or Bins
        One for each coordinate.
    """

    def __init__(self, rules: Iterable[Rule]) -> None:
        self.rules = tuple(rules)
        if not self.rules or not all(isinstance(r, Rule) and not r.counts for r in self.rules):
            raise DataError("Each axis needs a Limits, Rounding or Bins that is not for counts.")
        self.dimension = len(self.rules)

    def describe(self) -> str:
        """Say what the rule does, in a phrase."""
        return "; ".join(f"axis {axis} {rule.describe()}" for axis, rule in enumerate(self.rules))

    def _cells(self, points: Floats) -> Boxes:
        axes = [rule.coarsen(column) for rule, column in zip(self.rules, points.T, strict=True)]
        return Boxes(
            np.column_stack([axis.lower for axis in axes]),
            np.column_stack([axis.upper for axis in axes]),
        )


class Voronoi(Partition[Polytopes]):
    """Each point is replaced by the region that is nearer to its nearest site than to any other.

    Parameters
    ----------
    sites : array_like
        Two or more distinct points, of shape (k, d).
    """

    def __init__(self, sites: ArrayLike) -> None:
        self.sites = read_points(sites, "sites")
        if not 2 <= len(self.sites) == len(np.unique(self.sites, axis=0)):
            raise DataError("There must be two or more sites, all different.")
        self.dimension = self.sites.shape[1]

    def describe(self) -> str:
        """Say what the rule does, in a phrase."""
        return f"assigned to the nearest of {len(self.sites):,} sites"

    def cells(self) -> Polytopes:
        """Return every cell, in the order of the sites."""
        return Polytopes([self._facets(site) for site in range(len(self.sites))])

    def _cells(self, points: Floats) -> Polytopes:
        nearest = np.asarray(KDTree(self.sites).query(points)[1]).tolist()
        facets = {site: self._facets(site) for site in set(nearest)}
        return Polytopes([facets[site] for site in nearest])

    def _facets(self, site: int) -> Cell:
        own, others = self.sites[site], np.delete(self.sites, site, axis=0)
        return others - own, ((others - own) * (others + own)).sum(axis=1) / 2


class Hyperplanes(Partition[Polytopes]):
    """Only the side of each hyperplane ``normal @ z = offset`` is recorded.

    Parameters
    ----------
    normals : array_like
        One row for each hyperplane, of shape (k, d).
    offsets : float or array_like
        One for all hyperplanes, or one for each.
    """

    def __init__(self, normals: ArrayLike, offsets: ArrayLike = 0.0) -> None:
        self.normals = _directions(normals, "normals")
        self.offsets = _one_each(offsets, "offsets", len(self.normals))
        self.dimension = self.normals.shape[1]

    @staticmethod
    def random(count: int, dimension: int, spread: float = 1.0, seed: Seed = None) -> "Hyperplanes":
        """Draw hyperplanes in uniform directions, at N(0, spread²) distances from the origin."""
        if count < 1 or dimension < 1 or not spread >= 0:
            raise DataError("count and dimension must be positive, and spread not negative.")
        rng = read_seed(seed)
        normals = rng.normal(size=(count, dimension))
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        return Hyperplanes(normals, rng.normal(0, spread, count))

    def describe(self) -> str:
        """Say what the rule does, in a phrase."""
        count = len(self.normals)
        return f"known by its side of {count:,} hyperplane{'s' * (count > 1)}"

    def _cells(self, points: Floats) -> Polytopes:
        sides = np.where(points @ self.normals.T <= self.offsets, 1.0, -1.0)
        return Polytopes([(side[:, None] * self.normals, side * self.offsets) for side in sides])


class ReLU(Partition[Boxes | Polytopes]):
    """Only ``max(0, weight @ z + bias)`` is recorded.

    Parameters
    ----------
    weight : array_like, optional
        One row for each unit, of shape (k, d). Then the cells are polytopes. By default each
        coordinate is its own unit, and they are boxes.
    bias : float or array_like
        One for all units, or one for each.

    Examples
    --------
    >>> cp.ReLU().coarsen([[-0.4, 1.5]]).lower
    array([[-inf,  1.5]])
    """

    def __init__(self, weight: ArrayLike | None = None, bias: ArrayLike = 0.0) -> None:
        self.weight = None if weight is None else _directions(weight, "weights")
        if self.weight is None:
            self.bias = _vector(bias, "bias")
            self.dimension = len(self.bias) if len(self.bias) > 1 else None
        else:
            self.bias = _one_each(bias, "bias", len(self.weight))
            self.dimension = self.weight.shape[1]

    def describe(self) -> str:
        """Say what the rule does, in a phrase."""
        if self.weight is None:
            return "passed through a ReLU on each axis"
        return f"passed through a ReLU layer of width {len(self.weight):,}"

    def _cells(self, points: Floats) -> Boxes | Polytopes:
        weight = self.weight
        upper = np.maximum(points if weight is None else points @ weight.T, -self.bias)
        lower = np.where(upper > -self.bias, upper, -np.inf)
        if weight is None:
            return Boxes(lower, upper)
        return Polytopes([_between(weight, *ends) for ends in zip(lower, upper, strict=True)])


class RuleMixture(Described):
    """Each row is coarsened by one of several rules, chosen without regard to its value.

    Parameters
    ----------
    rules : sequence
        Rules for numbers, such as `Bins`, or rules for points, such as `Grid`, but not both.
    weights : array_like, optional
        Each rule's relative chance. By default they are equal.

    Attributes
    ----------
    rules : tuple
        The rules. A mixture among them is replaced by its own rules.
    weights : ndarray
        Their chances, which sum to 1.
    """

    def __init__(
        self, rules: Iterable["Rule | Partition | RuleMixture"], weights: ArrayLike | None = None
    ) -> None:
        given = list(rules)
        chances = read_weights(weights, len(given))
        if not chances.any():
            raise DataError("A mixture needs at least one rule with a positive weight.")
        parts: list[tuple[Rule | Partition, float]] = []
        for rule, share in zip(given, chances, strict=True):
            if isinstance(rule, RuleMixture):
                parts += zip(rule.rules, rule.weights * share, strict=True)
            else:
                parts.append((rule, share))
        self.rules: tuple[Rule | Partition, ...] = tuple(rule for rule, _ in parts)
        self.weights: Floats = np.array([share for _, share in parts]) / chances.sum()
        self._scalar = [rule for rule in self.rules if isinstance(rule, Rule)]
        self._spatial = [rule for rule in self.rules if isinstance(rule, Partition)]
        if len(self.rules) not in (len(self._scalar), len(self._spatial)):
            raise DataError(
                "The rules must all be for numbers (Limits, Rounding, Bins), or all for points "
                "(Grid, ByAxis, Voronoi, Hyperplanes, ReLU)."
            )
        if len({rule.counts for rule in self._scalar}) > 1:
            raise DataError("Some of the rules are for counts and some are not.")
        if len(sizes := {rule.dimension for rule in self._spatial} - {None}) > 1:
            raise DataError(f"The rules are for different dimensions: {listing(sizes)}.")

    def coarsen(self, values: ArrayLike, seed: Seed = None) -> Intervals | Boxes | Polytopes:
        """Return the set that a randomly chosen rule records for each row.

        Parameters
        ----------
        values : array_like
            Numbers, of shape (n,), or points, of shape (n, d), as the rules require.
        seed : int or Generator, optional
            For the choice of rules.

        Returns
        -------
        Intervals, Boxes or Polytopes
            Polytopes if any rule gives them.
        """
        rng = read_seed(seed)
        # Every rule sees every row, because a rule may have a limit or a step for each.
        recorded = [rule.coarsen(values) for rule in self.rules]
        chosen = rng.choice(len(recorded), size=len(recorded[0]), p=self.weights)
        bounded = [cells for cells in recorded if not isinstance(cells, Polytopes)]
        if len(bounded) < len(recorded):
            facets = [_facets_of(cells) for cells in recorded]
            return Polytopes([facets[rule][row] for row, rule in enumerate(chosen)])
        ends = np.array([(cells.lower, cells.upper) for cells in bounded])
        lower, upper = np.moveaxis(ends[chosen, :, np.arange(len(chosen))], 1, 0)
        return Intervals(lower, upper) if self._scalar else Boxes(lower, upper)

    def describe(self) -> str:
        """Say what the rule does, in a phrase."""
        parts = zip(self.rules, self.weights, strict=True)
        return "; or ".join(f"{rule.describe()} ({weight:.0%})" for rule, weight in parts)


def _vector(values: ArrayLike, what: str, finite: bool = True) -> Floats:
    vector = np.atleast_1d(as_floats(values, f"The {what}").copy())
    if vector.ndim != 1 or not vector.size or (finite and not np.isfinite(vector).all()):
        raise DataError(f"The {what} must be a {'finite ' * finite}number, or a list of them.")
    return vector


def _one_each(values: ArrayLike, what: str, count: int) -> Floats:
    vector = _vector(values, what)
    if len(vector) not in (1, count):
        raise DataError(f"The {what} must be 1 or {count} numbers, not {len(vector)}.")
    return np.broadcast_to(vector, count)


def _directions(values: ArrayLike, what: str) -> Floats:
    matrix = read_points(values, what)
    refuse_rows(~matrix.any(axis=1), f"the {what} are all zero")
    return matrix


def _between(matrix: Floats, lower: Floats, upper: Floats) -> Cell:
    """Write ``lower <= matrix @ z <= upper`` as facets, leaving out the open ends."""
    limits = np.r_[upper, -lower]
    return np.r_[matrix, -matrix][np.isfinite(limits)], limits[np.isfinite(limits)]


def _facets_of(cells: Intervals | Boxes | Polytopes) -> list[Cell]:
    if isinstance(cells, Polytopes):
        return cells.cells
    axes = np.eye(cells.lower.shape[1])
    return [_between(axes, *ends) for ends in zip(cells.lower, cells.upper, strict=True)]

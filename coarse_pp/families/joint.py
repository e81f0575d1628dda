"""The joint model of an outcome and of predictors that are themselves known only to intervals.

Each row is evaluated at a stand-in for each such predictor. At another value, a linear predictor
differs by the sum of some slopes, each times the change in one function of the value. The slopes
are further linear predictors, so the whole is a family like any other.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.types import Floats, Indices, Mask, Rows
from coarse_pp.families.family import Bounds, Family, Guess, Parameter, PerParameter, Sample
from coarse_pp.families.links import LINKS
from coarse_pp.families.panels import (
    NODES,
    TOLERANCE,
    Axis,
    Integral,
    Outer,
    Panels,
    integrate_panels,
)
from coarse_pp.families.univariate import Univariate

# So many nodes are evaluated at once, which stay in the cache. Sets that have at most so many in
# all keep them for the next evaluation.
NODES_IN_A_BLOCK, MOST_KEPT = 32_768, 400_000
FEW_NODES = 4_000
# A node with this log share of its row counts for nothing.
NEGLIGIBLE = -32.0
# Draws are spread evenly about a node, so theirs must lie closer than an integral's.
FOR_DRAWS = 1e-11

type Leaf = Callable[["Paired", PerParameter], Floats]


class Slope(NamedTuple):
    """Moves the linear predictor `at`, by itself times the change in one `function`."""

    at: int
    function: int


@dataclass(frozen=True, eq=False)
class Paired:
    """The sets of an outcome, each with an interval for every coarse predictor.

    Attributes
    ----------
    source : sets
        Those of the outcome in a whole table, in which `rows` has the place of each entry.
    lower, upper : ndarray
        The predictors' ends, inside their supports, shaped (predictors, entries).
    changes : callable
        Takes rows and exact values, and gives each function less its value at the stand-ins.
    """

    source: Any
    rows: Indices
    lower: Floats
    upper: Floats
    changes: Callable[[Indices, Floats], Floats]
    axes: Sequence[Axis]

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: Rows) -> "Paired":
        ends = self.lower[:, rows], self.upper[:, rows]
        return Paired(self.source, self.rows[rows], *ends, self.changes, self.axes)

    def __reduce__(self) -> tuple:
        return Paired, (self.source, self.rows, self.lower, self.upper, self.changes, self.axes)

    @cached_property
    def outcome(self) -> Any:
        """The outcome's set in each entry."""
        return self.source[self.rows]

    @cached_property
    def moves(self) -> Floats:
        """The change in each function, once every predictor is exact."""
        return self.changes(self.rows, self.lower)

    @cached_property
    def depths(self) -> Indices:
        """How many predictors are coarse in each entry."""
        return np.count_nonzero(self.lower < self.upper, axis=0)

    @cached_property
    def cost(self) -> float:
        """The least number of nodes that one evaluation takes."""
        return float(np.sum(float(NODES) ** self.depths))

    def at(self, owner: Indices, predictor: int, values: Floats) -> "Paired":
        """Return some entries, with one predictor made exact."""
        found = self[owner]
        found.lower[predictor] = found.upper[predictor] = values
        return found

    @property
    def branches(self) -> Iterable["Branch"]:
        """The entries in blocks, each with the same first predictor that is coarse."""
        return self._kept_branches if self.cost <= MOST_KEPT else self._branches()

    @cached_property
    def _kept_branches(self) -> list["Branch"]:
        return list(self._branches())

    def _branches(self) -> Iterator["Branch"]:
        firsts = np.argmax(self.lower < self.upper, axis=0)
        kinds = self.depths * len(self.axes) + firsts
        for kind in np.unique(kinds):
            depth, first = divmod(int(kind), len(self.axes))
            places, size = np.flatnonzero(kinds == kind), NODES_IN_A_BLOCK // NODES**depth
            for some in np.array_split(places, -(-len(places) // max(size, 1))):
                yield Branch(some, self[some], first if depth else None)


@dataclass(frozen=True, eq=False)
class Branch:
    """Some entries, at `places`, and the `predictor` to integrate over, unless all are exact."""

    places: Indices
    sets: Paired
    predictor: Any

    @cached_property
    def panels(self) -> Panels:
        """The panels that are tried first."""
        ends = self.sets.lower[self.predictor], self.sets.upper[self.predictor]
        axis, is_few = self.sets.axes[self.predictor], self.sets.cost <= FEW_NODES
        # With few rows, a second round would cost more than finer panels that are kept.
        return axis.panels(*ends).halved() if is_few and not axis.is_whole else axis.panels(*ends)

    @cached_property
    def _first(self) -> tuple[Indices, Paired]:
        return self._at(self.panels)

    def _at(self, panels: Panels) -> tuple[Indices, Paired]:
        owner = panels.owner.repeat(NODES)
        return owner, self.sets.at(owner, self.predictor, panels.nodes[0].ravel())

    def integral(
        self, eta: PerParameter, leaf: Leaf, tolerance: float, outer: Outer | None = None
    ) -> Integral:
        """Integrate over the predictor, and inside that over any later ones."""

        def function(panels: Panels) -> Floats:
            owner, sets = self._first if panels is self.panels else self._at(panels)
            own, logs = taken(eta, self.places[owner]), panels.nodes[1].ravel()
            if outer:
                owner, logs = outer.integral[owner], outer.log_weights[owner] + logs
            return averaged(sets, own, leaf, tolerance, Outer(owner, logs))

        return integrate_panels(self.panels, function, len(self.places), tolerance, outer)


class Nodes(NamedTuple):
    """Exact `sets` that stand for coarse ones, sorted by their `owner`, with their shares of it."""

    owner: Indices
    sets: Paired
    log_shares: Floats


def averaged(
    sets: Paired,
    eta: PerParameter,
    leaf: Leaf,
    tolerance: float = TOLERANCE,
    outer: Outer | None = None,
) -> Floats:
    """Integrate the exponential of the first row that `leaf` gives, and average its others."""
    if sets.cost == len(sets):
        return leaf(sets, eta)
    found = np.empty(0)
    for branch in sets.branches:
        if branch.predictor is None:
            own = leaf(branch.sets, taken(eta, branch.places))
        else:
            within = outer and Outer(outer[0][branch.places], outer[1][branch.places])
            integral = branch.integral(eta, leaf, tolerance, within)
            own = np.vstack([integral.totals, integral.means])
        found = found if found.size else np.empty((len(own), len(sets)))
        found[:, branch.places] = own
    return found


def nodes_of(
    sets: Paired, eta: PerParameter, leaf: Leaf, tolerance: float = TOLERANCE
) -> Iterator[Nodes]:
    """Yield in blocks the nodes of that integral which matter."""
    for branch in sets.branches:
        if branch.predictor is None:
            yield Nodes(branch.places, branch.sets, np.zeros(len(branch.places)))
            continue
        integral = branch.integral(eta, leaf, tolerance)
        order = np.argsort(integral.panels.owner, kind="stable")
        panels, shares = integral.panels[order], integral.log_shares[order]
        kept = np.nonzero(shares > NEGLIGIBLE)
        inner = branch.sets.at(panels.owner[kept[0]], branch.predictor, panels.nodes[0][kept])
        owner, shares = branch.places[panels.owner[kept[0]]], shares[kept]
        for each in nodes_of(inner, taken(eta, owner), leaf, tolerance):
            yield Nodes(owner[each.owner], each.sets, each.log_shares + shares[each.owner])


class Joint(Family):
    """A family of `Paired` sets: the `inner` one of the outcome, and one for each predictor.

    The linear predictors are the outcome's, each predictor's own, and then the `slopes`. Any
    truncation is the outcome's own, so the predictors' models describe the rows that were seen.
    """

    def __init__(self, inner: Family, models: Sequence[Univariate], slopes: list[Slope]) -> None:
        self.inner, self.models, self.slopes = inner, list(models), slopes
        self.name, self.leads = inner.name, inner.leads
        # Only the outcome's own parameters set its width, or lead to a limit of it.
        further = [Parameter(each.name, each.link) for own in models for each in own.parameters]
        self.parameters = (*inner.parameters, *further, *[Parameter("slope")] * len(slopes))
        ends = accumulate((len(each.parameters) for each in (inner, *models)), initial=0)
        self.parts = [slice(*pair) for pair in pairwise(ends)]
        self.size = self.parts[-1].stop

    def moved(self, sets: Paired, eta: PerParameter) -> list[Floats]:
        """Return the linear predictors at exact values, in place of those at the stand-ins."""
        return self.moved_by(sets.moves, eta)

    def moved_by(self, moves: Floats, eta: PerParameter) -> list[Floats]:
        """Return the linear predictors, given the change in each function."""
        found = list(eta[: self.size])
        for (at, function), slope in zip(self.slopes, eta[self.size :], strict=True):
            found[at] = found[at] + slope * moves[function]
        return found

    def exact_rows(self, sets: Paired, eta: PerParameter, with_outcome: bool = True) -> Floats:
        """Return `rows` where every predictor is exact."""
        found, moved = np.zeros((1 + len(eta), len(sets))), self.moved(sets, eta)
        for family, own, part in self._factors(sets, with_outcome):
            rows = family.rows(own, moved[part])
            found[0] += rows[0]
            found[1:][part] = rows[1:]
        self.chain(sets, found[1:])
        return found

    @np.errstate(all="ignore")
    def rows(self, sets: Paired, eta: PerParameter) -> Floats:
        """Integrate over the coarse predictors."""
        return averaged(sets, eta, self.exact_rows)

    @np.errstate(all="ignore")
    def rows_at(self, sets: Paired, values: PerParameter) -> Floats:
        """Return `rows`. The slopes move the linear predictors, so those are found again."""
        pairs = zip(self.parameters, values, strict=True)
        return self.rows(sets, [np.atleast_1d(LINKS[p.link].working(each)) for p, each in pairs])

    def masses(self, sets: Paired, values: PerParameter) -> Floats:
        """Undo the chain rule through the links."""
        rows = self.rows_at(sets, values)
        for row, parameter, value in zip(rows[1:], self.parameters, values, strict=True):
            row /= LINKS[parameter.link].slope(value)
        return rows

    @np.errstate(all="ignore")
    def bends(self, sets: Paired, eta: PerParameter, moving: Iterable[int]) -> Iterator[Floats]:
        """Add the covariance of the scores inside a set to their mean slopes (Louis, 1982)."""
        if (moving := list(moving)) == [0]:  # Group effects ask for this often, and only roughly.
            return super().bends(sets, eta, moving)
        found, scores = (
            np.zeros((len(moving), len(eta), len(sets))),
            np.zeros((len(eta), len(sets))),
        )
        for owner, exact, log_shares in nodes_of(sets, eta, self.exact_rows):
            own, shares = taken(eta, owner), np.exp(log_shares)
            firsts = np.flatnonzero(np.diff(owner, prepend=-1))
            slopes, rows = self.exact_rows(exact, own)[1:], owner[firsts]
            weighted = slopes * shares
            scores[:, rows] += np.add.reduceat(weighted, firsts, axis=1)
            every_bend = self.exact_bends(exact, own, moving)
            for total, at, bends in zip(found, moving, every_bend, strict=True):
                total[:, rows] += np.add.reduceat(bends * shares + weighted * slopes[at], firsts, 1)
        found -= scores[moving, None] * scores
        return iter(found)

    def exact_bends(self, sets: Paired, eta: PerParameter, moving: list[int]) -> Iterator[Floats]:
        """Yield `bends` where every predictor is exact."""
        moved, known = self.moved(sets, eta), {}
        targets = [at if at < self.size else self.slopes[at - self.size].at for at in moving]
        for family, own, part in self._factors(sets, True):
            wanted = [at for at in range(part.start, part.stop) if at in targets]
            every_bend = family.bends(own, moved[part], [at - part.start for at in wanted])
            for at, bends in zip(wanted, every_bend, strict=False):
                known[at] = np.zeros((len(eta), len(sets)))
                known[at][part] = bends
                self.chain(sets, known[at])
        for at, target in zip(moving, targets, strict=True):
            function = None if at == target else self.slopes[at - self.size].function
            yield known[target] if function is None else known[target] * sets.moves[function]

    @np.errstate(all="ignore")
    def drawn(self, sets: Paired, eta: PerParameter, rng: np.random.Generator) -> Paired:
        """Draw each coarse predictor inside its interval, given all that its row shows."""
        while sets.depths.any():
            lower, upper = sets.lower.copy(), sets.upper.copy()
            for branch in (each for each in sets.branches if each.predictor is not None):
                tolerance = FOR_DRAWS if branch.sets.depths[0] == 1 else TOLERANCE
                integral = branch.integral(eta, self.exact_rows, tolerance)
                # The greatest of the logs plus Gumbel noise is a draw by their shares.
                keys = np.nan_to_num(integral.log_shares + rng.gumbel(size=integral.logs.shape))
                order = np.lexsort((-keys.max(axis=1), integral.panels.owner))
                best = order[np.diff(integral.panels.owner[order], prepend=-1) > 0]
                values = integral.panels[best].near(keys[best].argmax(1), rng.random(len(best)))
                at = branch.predictor, branch.places
                lower[at] = upper[at] = values.clip(lower[at], upper[at])
            sets = replace(sets, lower=lower, upper=upper)
        return sets

    def _factors(self, sets: Paired, with_outcome: bool) -> Iterator[tuple[Family, Any, slice]]:
        if with_outcome:
            yield self.inner, sets.outcome, self.parts[0]
        for family, values, part in zip(self.models, sets.lower, self.parts[1:], strict=True):
            yield family, Bounds(values, values), part

    def chain(self, sets: Paired, derivatives: Floats) -> None:
        """Fill in the derivatives in the slopes, from those in what they move."""
        for row, (at, function) in zip(derivatives[self.size :], self.slopes, strict=True):
            np.multiply(derivatives[at], sets.moves[function], out=row)

    def starts(self, sample: Sample) -> Guess:
        """Refuse. Each model starts alone, with the others' values at their stand-ins."""
        raise NotImplementedError

    def sides(self, sets: Paired) -> Mask:
        """Mark the rows that bound the outcome."""
        return self.inner.sides(sets.outcome)

    def columns(self, sets: Paired) -> list[Floats]:
        """Tell the predictors' intervals apart too."""
        return [*self.inner.columns(sets.outcome), *sets.lower, *sets.upper]

    def kinds(self, sets: Paired) -> list[Mask]:
        """Return the outcome's."""
        return self.inner.kinds(sets.outcome)

    def refuse_impossible(self, sets: Paired, outcome: str, labels: Any) -> None:
        """Refuse what the outcome's family does."""
        self.inner.refuse_impossible(sets.outcome, outcome, labels)

    def ends(self, sets: Paired) -> tuple[Floats, Floats] | None:
        """Return the outcome's."""
        return self.inner.ends(sets.outcome)

    def widths(self, sets: Paired, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return the outcome's, and 1 for the others, whose derivatives need no differences."""
        own = self.inner.widths(sets.outcome, eta[self.parts[0]], shares)
        return [*own, *[1.0] * (len(eta) - len(own))]

    def why_undetermined(self, sets: Paired, is_free: list[bool]) -> list[tuple[list[int], str]]:
        """Return the outcome's."""
        return self.inner.why_undetermined(sets.outcome, is_free[self.parts[0]])

    def why_no_maximum(
        self, sets: Paired, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Return the outcome's."""
        return self.inner.why_no_maximum(sets.outcome, eta[self.parts[0]], flat, far)


def taken(eta: PerParameter, rows: Indices) -> list[Floats]:
    """Keep some rows of each linear predictor. The first has them all, even if it had only one."""
    first, *others = eta
    found = [each if len(each) == 1 else each[rows] for each in others]
    return [first.repeat(len(rows)) if len(first) == 1 else first[rows], *found]

"""Adaptive quadrature over each group's effects, as a correction to Laplace's approximation.

A group's nodes are centred and scaled as Laplace's normal is, with all other effects at their mode.
So with one grouping the result is the exact integral, to the accuracy of the rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from coarse_pp.data.types import Floats, Indices
from coarse_pp.inference.coordinates import slices
from coarse_pp.kernels.sparse import add_moves, level_totals
from coarse_pp.regression.groups.laplace import Expansion, Slopes
from coarse_pp.regression.groups.layout import Layout
from coarse_pp.regression.likelihood import Likelihood

# Ever finer rules for one dimension. One node is Laplace's, and four are the fewest that see both
# of its leading errors. A group that is censored throughout has a sharp edge beside a wide tail,
# which suits the trapezoid rule, with these steps and reaches, on a scale that stretches the tails.
GAUSS_NODES = (1, 4, 7, 12)
TRAPEZOIDS = ((0.7, 7), (0.45, 10), (0.25, 14), (0.125, 18), (1 / 16, 22), (1 / 32, 26))
EVEN_REACH = 3.0
MOST_NODES = 15_000
# A cell is a row at one node. So many are evaluated at once, and at most so many are kept.
CELLS, KEPT_CELLS = 60_000, 1_000_000
# One evaluation may take so many cells, or so many for each row of a large table.
MOST_CELLS, MOST_CELLS_FOR_A_ROW = 3_000_000, 50


@cache
def rule(grade: int, size: int) -> tuple[Floats, Floats] | None:
    """Return a rule's nodes, and their log weights over the normal density, if there is one."""
    if grade < len(GAUSS_NODES):
        nodes, weights = hermegauss(GAUSS_NODES[grade])
        logs = np.log(weights) + nodes**2 / 2
    elif grade < len(GAUSS_NODES) + len(TRAPEZOIDS):
        step, reach = TRAPEZOIDS[grade - len(GAUSS_NODES)]
        even = step * np.arange(-(reach // step), reach // step + 1) / EVEN_REACH
        nodes, logs = EVEN_REACH * np.sinh(even), np.log(step * np.cosh(even))
    else:
        return None
    if len(nodes) ** size > MOST_NODES:
        return None
    places = np.indices([len(nodes)] * size).reshape(size, -1).T
    return nodes[places], np.sum(logs[places] - np.log(2 * np.pi) / 2, axis=1)


class _Batch(NamedTuple):
    """Some groups with their nodes, in order, and a cell for each row at each of its group's."""

    groups: Indices
    firsts: Indices
    owner: Indices
    nodes: Floats
    log_weights: Floats
    node_of: Indices
    row_of: Indices
    likelihood: Likelihood


@dataclass(frozen=True, eq=False)
class Quadrature:
    """The `grades` of the rules for each group of the `bases` that share one grouping.

    `doubt` is the error that would be left in the log-likelihood if all groups erred one way.
    `is_settled` says whether a finer rule confirmed each.
    """

    likelihood: Likelihood
    layout: Layout
    bases: list[int]
    grades: Indices
    doubt: float = np.inf
    is_settled: bool = False

    @classmethod
    def for_each_grouping(cls, likelihood: Likelihood, layout: Layout) -> list["Quadrature"]:
        """Start with Laplace's rule. A single group, such as a smooth, keeps it."""
        sharing: dict[int, list[int]] = {}
        for at, (levels, _) in enumerate(layout.shapes):
            if levels > 1:
                first = next((each for each in sharing if layout.shares_groups(each, at)), at)
                sharing.setdefault(first, []).append(at)
        return [
            cls(likelihood, layout, own, np.zeros(layout.shapes[first][0], np.intp))
            for first, own in sharing.items()
        ]

    @cached_property
    def parts(self) -> list[slice]:
        """The place of each basis among a group's effects."""
        return slices(self.layout.shapes[at][1] for at in self.bases)

    @property
    def size(self) -> int:
        """The number of effects in a group."""
        return self.parts[-1].stop

    @cached_property
    def cells(self) -> int:
        """How many rows one evaluation takes."""
        sizes = [len(self._rule(grade)[1]) for grade in range(1, self.grades.max() + 1)]
        return int(np.array([0, *sizes])[self.grades] @ self._members[1])

    def refined(self, expansion: Expansion, tolerance: float) -> "Quadrature":
        """Give each group the first rule that the next confirms, or the finest affordable."""
        grades, doubts = self.grades * 0, np.full(len(self.grades), np.inf)
        values, is_open = np.zeros(len(grades)), np.ones(len(grades), bool)
        if expansion.is_normal:
            return replace(self, grades=grades, doubt=0.0, is_settled=True)
        most = max(MOST_CELLS, MOST_CELLS_FOR_A_ROW * len(self.likelihood.weights))
        for grade in range(1, len(GAUSS_NODES) + len(TRAPEZOIDS)):
            trial = replace(self, grades=grade * is_open)
            if not (is_open.any() and rule(grade, self.size)) or trial.cells > most:
                break
            finer = trial.corrections(expansion)
            doubts[is_open] = np.abs(finer - values)[is_open]
            is_open &= ~(doubts <= tolerance / len(grades))
            grades[is_open], values = grade, finer
        return replace(self, grades=grades, doubt=float(doubts.sum()), is_settled=not is_open.any())

    def coarser(self) -> "Quadrature":
        """Return the rules before these."""
        return replace(self, grades=(self.grades - 1).clip(0))

    def blocks(self, entries: Floats) -> Iterator[tuple[slice, slice, Floats]]:
        """Yield the blocks of a matrix that lie within the groups, with their rows and columns."""
        places = dict(zip(self.bases, self.parts, strict=True))
        for pair, own in zip(self.layout.pairs, self.layout.blocks(entries), strict=True):
            if pair.first in places and pair.second in places:
                yield places[pair.first], places[pair.second], own

    def precisions(self, expansion: Expansion) -> Floats:
        """Return the precision of each group's scores, given all others."""
        found = np.empty((len(self.grades), self.size, self.size))
        for rows, columns, own in self.blocks(expansion.precision):
            found[:, rows, columns], found[:, columns, rows] = own, own.mT
        return found

    def covariances(self, expansion: Expansion) -> Floats:
        """Return the inverses of those, as the entries of a matrix over all scores."""
        found, inverses = 0 * expansion.precision, np.linalg.inv(self.precisions(expansion))
        for rows, columns, own in self.blocks(found):
            own[:] = inverses[:, rows, columns]
        return found

    @np.errstate(all="ignore")
    def corrections(self, expansion: Expansion, slopes: Slopes | None = None) -> Floats:
        """Return the log of each group's integral over Laplace's, and add to any `slopes`."""
        found = np.zeros(len(self.grades))
        if not self.grades.any():
            return found
        scores, precisions = self._gathered(expansion.scores), self.precisions(expansion)
        for batch in self._kept if self.cells <= KEPT_CELLS else self._batches():
            roots = np.linalg.inv(np.linalg.cholesky(precisions[batch.groups]))
            moves = np.einsum("nji,nj->ni", roots[batch.owner], batch.nodes)
            rows, loadings = self._at_nodes(expansion, batch, moves)
            centres = scores[batch.groups][batch.owner]
            logs = np.bincount(batch.node_of, rows[0] - expansion.rows[0].take(batch.row_of))
            logs += batch.log_weights - np.einsum("ni,ni->n", centres + moves / 2, moves)
            peaks = np.fmax.reduceat(logs, batch.firsts)
            masses = np.fmax(np.exp(logs - peaks[batch.owner]), 0)
            totals = np.add.reduceat(masses, batch.firsts)
            found[batch.groups] = peaks + np.log(totals)
            if slopes is None:
                continue
            shares = masses / totals[batch.owner]
            weighted = rows[1:] * shares.take(batch.node_of)
            if not np.isfinite(weighted.sum()):  # A node with no share may have no slopes.
                np.nan_to_num(weighted, copy=False, posinf=0, neginf=0)
            pulls = self._add_slopes(expansion, batch, moves, loadings, weighted, slopes)
            pulls -= shares[:, None] * (centres + moves)
            means = np.add.reduceat(shares[:, None] * moves, batch.firsts)
            for at, part in zip(self.bases, self.parts, strict=True):
                self.layout.split(slopes.scores)[at][batch.groups] -= means[:, part]
            # The nodes follow the Cholesky factor of the precision.
            turned = (
                np.add.reduceat(batch.nodes[:, :, None] * pulls[:, None], batch.firsts) @ roots.mT
            )
            lower = turned * (np.tri(self.size) - np.eye(self.size) / 2)
            in_precision = roots.mT @ (lower + lower.mT) @ roots / -2
            for first, second, own in self.blocks(slopes.precision):
                own[batch.groups] += in_precision[:, first, second]
        return found

    def _at_nodes(
        self, expansion: Expansion, batch: _Batch, moves: Floats
    ) -> tuple[Floats, list[Floats]]:
        """Return each cell's weighted log mass and slopes, and its loadings."""
        eta = [each.take(batch.row_of) if len(each) > 1 else each for each in expansion.eta]
        loadings = [expansion.loadings[at].take(batch.row_of, 0) for at in self.bases]
        for own, at, part in zip(loadings, self._predictors, self.parts, strict=True):
            add_moves(batch.node_of, own, np.ascontiguousarray(moves[:, part]), eta[at])
        rows = batch.likelihood.rows(eta)
        rows *= batch.likelihood.weights
        return rows, loadings

    def _add_slopes(
        self,
        expansion: Expansion,
        batch: _Batch,
        moves: Floats,
        loadings: list[Floats],
        weighted: Floats,
        slopes: Slopes,
    ) -> Floats:
        """Put the rows' mean slopes in place of those at the mode. Return the slopes in `moves`."""
        order, counts, starts = self._members
        rows = order[_ranges(starts[batch.groups], counts[batch.groups])]
        places = np.empty(len(order), np.intp)
        places[rows] = np.arange(len(rows))
        places = places.take(batch.row_of)
        for total, own, at_mode in zip(slopes.eta, weighted, expansion.rows[1:], strict=True):
            total[rows] += np.bincount(places, own) - at_mode[rows]
        pulls = []
        for basis, at, part, own in zip(
            self.bases, self._predictors, self.parts, loadings, strict=True
        ):
            moved = moves[:, part].take(batch.node_of, 0)
            slopes.loadings[basis][rows] += level_totals(places, moved, weighted[at], len(rows))
            pulls.append(level_totals(batch.node_of, own, weighted[at], len(moves)))
        return np.hstack(pulls)

    def _gathered(self, scores: Floats) -> Floats:
        split = self.layout.split(scores)
        return np.hstack([split[at] for at in self.bases])

    def _rule(self, grade: int) -> tuple[Floats, Floats]:
        found = rule(grade, self.size)
        assert found
        return found

    @cached_property
    def _predictors(self) -> list[int]:
        return [self.layout.predictors[self.layout.slots[at]] for at in self.bases]

    @cached_property
    def _members(self) -> tuple[Indices, Indices, Indices]:
        """The rows in the order of their groups, with each group's count and first place."""
        index = self.layout.indices[self.bases[0]]
        counts = np.bincount(index, minlength=len(self.grades))
        return np.argsort(index, kind="stable"), counts, counts.cumsum() - counts

    @cached_property
    def _kept(self) -> list[_Batch]:
        return list(self._batches())

    def _batches(self) -> Iterator[_Batch]:
        order, counts, starts = self._members
        every = np.flatnonzero((self.grades > 0) & (counts > 0))
        rules = [self._rule(grade) for grade in range(self.grades.max() + 1)]
        nodes, logs = map(np.concatenate, zip(*rules, strict=True))
        sizes = np.array([len(each[1]) for each in rules])
        ends = np.cumsum(sizes[self.grades[every]] * counts[every]) // CELLS
        for groups in np.split(every, np.flatnonzero(np.diff(ends)) + 1):
            own = sizes[self.grades[groups]]
            places = _ranges((sizes.cumsum() - sizes)[self.grades[groups]], own)
            owner = np.arange(len(groups)).repeat(own)
            row_of = order[_ranges(starts[groups][owner], counts[groups][owner])]
            node_of = np.arange(len(owner)).repeat(counts[groups][owner])
            cells = node_of, row_of, self.likelihood.take(row_of)
            yield _Batch(groups, own.cumsum() - own, owner, nodes[places], logs[places], *cells)


def _ranges(starts: Indices, lengths: Indices) -> Indices:
    """Lay ranges of whole numbers end to end."""
    return np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)

"""Adaptive quadrature over each cluster's effects, as a correction to Laplace's approximation.

A cluster's nodes are centred and scaled as Laplace's normal is, with all other effects at their
mode. So if there are no others, the result is the exact integral, to the accuracy of the rule.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.kernels.sparse import add_moves, level_totals
from coarse_pp.regression.groups.clusters import Clusters
from coarse_pp.regression.groups.laplace import Expansion, Slopes
from coarse_pp.regression.groups.rules import GRADES, rule
from coarse_pp.regression.likelihood import Likelihood

# A cell is a row at one node. So many are evaluated at once, and at most so many are kept.
CELLS, KEPT_CELLS = 60_000, 1_000_000
# One evaluation may take so many cells, or so many for each row of a large table.
MOST_CELLS, MOST_CELLS_FOR_A_ROW = 3_000_000, 50


class _Batch(NamedTuple):
    """Some `clusters` with their nodes, in order, and a cell for each row at each of its nodes.

    `places` has, for each basis, each cell's place among the levels of all nodes.
    """

    clusters: Indices
    firsts: Indices
    owner: Indices
    nodes: Floats
    log_weights: Floats
    node_of: Indices
    row_of: Indices
    places: list[Indices]
    likelihood: Likelihood


@dataclass(frozen=True, eq=False)
class Quadrature:
    """The grade of the rule for each of some clusters.

    `is_measured` says whether any rule but Laplace's was affordable, and `is_settled` whether a
    finer one confirmed each.
    """

    likelihood: Likelihood
    clusters: Clusters
    grades: Indices
    is_measured: bool = False
    is_settled: bool = False

    @classmethod
    def plain(cls, likelihood: Likelihood, clusters: Clusters) -> "Quadrature":
        """Give every cluster Laplace's rule."""
        return cls(likelihood, clusters, np.zeros(clusters.count, np.intp))

    @cached_property
    def cells(self) -> int:
        """How many rows one evaluation takes."""
        sizes = [len(logs) for _, logs in self._rules[1:]]
        return int(np.array([0, *sizes])[self.grades] @ self.clusters.members[1])

    def refined(self, expansion: Expansion, tolerance: float) -> "Quadrature":
        """Give each cluster the first rule that the next confirms, or the finest affordable."""
        grades, values = self.grades * 0, np.zeros(len(self.grades))
        is_open = np.full(len(grades), not expansion.is_normal)
        most = max(MOST_CELLS, MOST_CELLS_FOR_A_ROW * len(self.likelihood.weights))
        for grade in range(1, GRADES):
            trial = replace(self, grades=grade * is_open)
            if not (is_open.any() and rule(grade, self.clusters.size)) or trial.cells > most:
                break
            finer = trial.corrections(expansion)
            is_open &= ~(np.abs(finer - values) <= tolerance / len(grades))
            grades[is_open], values = grade, finer
        is_settled = not is_open.any()
        return Quadrature(
            self.likelihood, self.clusters, grades, is_settled or bool(grades.any()), is_settled
        )

    def coarser(self, by: int = 1) -> "Quadrature":
        """Return the rules so many before these."""
        return replace(self, grades=(self.grades - by).clip(0))

    @np.errstate(all="ignore")
    def corrections(self, expansion: Expansion, slopes: Slopes | None = None) -> Floats:
        """Return the log of each cluster's integral over Laplace's, and add to any `slopes`."""
        clusters, found = self.clusters, np.zeros(len(self.grades))
        if not self.grades.any():
            return found
        scores, means = np.zeros((2, clusters.count, size := clusters.size))
        precisions = np.tile(np.eye(size), (clusters.count, 1, 1))
        in_precisions = np.zeros(precisions.shape)
        for own, at in clusters.vectors(expansion.scores):
            scores[at] = own
        for own, at in clusters.blocks(expansion.precision):
            precisions[at] = precisions.mT[at] = own
        for batch in self._kept if self.cells <= KEPT_CELLS else self._batches():
            roots = np.linalg.inv(np.linalg.cholesky(precisions[batch.clusters]))
            moves = np.einsum("nji,nj->ni", roots[batch.owner], batch.nodes)
            rows, loadings = self._at_nodes(expansion, batch, moves)
            centres = scores[batch.clusters][batch.owner]
            logs = np.bincount(batch.node_of, rows[0] - expansion.rows[0].take(batch.row_of))
            logs += batch.log_weights - np.einsum("ni,ni->n", centres + moves / 2, moves)
            peaks = np.fmax.reduceat(logs, batch.firsts)
            masses = np.fmax(np.exp(logs - peaks[batch.owner]), 0)
            totals = np.add.reduceat(masses, batch.firsts)
            found[batch.clusters] = peaks + np.log(totals)
            if slopes is None:
                continue
            shares = masses / totals[batch.owner]
            weighted = rows[1:] * shares.take(batch.node_of)
            if not np.isfinite(weighted.sum()):  # A node with no share may have no slopes.
                np.nan_to_num(weighted, copy=False, posinf=0, neginf=0)
            pulls = self._add_slopes(expansion, batch, moves, loadings, weighted, slopes)
            pulls -= shares[:, None] * (centres + moves)
            means[batch.clusters] = np.add.reduceat(shares[:, None] * moves, batch.firsts)
            # The nodes follow the Cholesky factor of the precision.
            turned = np.add.reduceat(batch.nodes[:, :, None] * pulls[:, None], batch.firsts)
            lower = turned @ roots.mT * (np.tri(size) - np.eye(size) / 2)
            in_precisions[batch.clusters] = roots.mT @ (lower + lower.mT) @ roots / -2
        if slopes is not None:
            for own, at in clusters.vectors(slopes.scores):
                own -= means[at]
            for own, at in clusters.blocks(slopes.precision):
                own += in_precisions[at]
        return found

    def _by_basis(self, batch: _Batch, moves: Floats) -> Iterator[tuple[int, int, Indices, Floats]]:
        """Yield each basis and its predictor, with the cells' places among its levels' moves."""
        layout, clusters = self.clusters.layout, self.clusters
        for at, part, places in zip(clusters.bases, clusters.parts, batch.places, strict=True):
            own = np.ascontiguousarray(moves[:, part]).reshape(-1, layout.shapes[at][1])
            yield at, layout.predictors[layout.slots[at]], places, own

    def _at_nodes(
        self, expansion: Expansion, batch: _Batch, moves: Floats
    ) -> tuple[Floats, dict[int, Floats]]:
        """Return each cell's weighted log mass and slopes, and its loadings."""
        eta = [each.take(batch.row_of) if len(each) > 1 else each for each in expansion.eta]
        loadings = {at: expansion.loadings[at].take(batch.row_of, 0) for at in self.clusters.bases}
        for basis, at, places, own in self._by_basis(batch, moves):
            add_moves(places, loadings[basis], own, eta[at])
        rows = batch.likelihood.rows(eta)
        rows *= batch.likelihood.weights
        return rows, loadings

    def _add_slopes(
        self,
        expansion: Expansion,
        batch: _Batch,
        moves: Floats,
        loadings: dict[int, Floats],
        weighted: Floats,
        slopes: Slopes,
    ) -> Floats:
        """Put the rows' mean slopes in place of those at the mode. Return the slopes in `moves`."""
        order, counts, starts = self.clusters.members
        rows = order[_ranges(starts[batch.clusters], counts[batch.clusters])]
        among = np.empty(len(order), np.intp)
        among[rows] = np.arange(len(rows))
        among, pulls = among.take(batch.row_of), []
        for total, own, at_mode in zip(slopes.eta, weighted, expansion.rows[1:], strict=True):
            total[rows] += np.bincount(among, own) - at_mode[rows]
        for basis, at, places, own in self._by_basis(batch, moves):
            moved = own.take(places, 0)
            slopes.loadings[basis][rows] += level_totals(among, moved, weighted[at], len(rows))
            pulls.append(level_totals(places, loadings[basis], weighted[at], len(own)))
        return np.hstack([each.reshape(len(moves), -1) for each in pulls])

    @cached_property
    def _rules(self) -> list[tuple[Floats, Floats]]:
        every = (rule(grade, self.clusters.size) for grade in range(self.grades.max() + 1))
        return [each for each in every if each]

    @cached_property
    def _kept(self) -> list[_Batch]:
        return list(self._batches())

    def _batches(self) -> Iterator[_Batch]:
        clusters, (order, counts, starts) = self.clusters, self.clusters.members
        every = np.flatnonzero((self.grades > 0) & (counts > 0))
        nodes, logs = map(np.concatenate, zip(*self._rules, strict=True))
        sizes = np.array([len(each) for _, each in self._rules])
        # A node of a cluster with many scores takes as much memory as many cells.
        costs = sizes[self.grades[every]] * (counts[every] + clusters.size**2 // 8)
        for some in np.split(every, np.flatnonzero(np.diff(costs.cumsum() // CELLS)) + 1):
            own = sizes[self.grades[some]]
            chosen = _ranges((sizes.cumsum() - sizes)[self.grades[some]], own)
            owner = np.arange(len(some)).repeat(own)
            row_of = order[_ranges(starts[some][owner], counts[some][owner])]
            node_of = np.arange(len(owner)).repeat(counts[some][owner])
            places = [
                node_of * (ranks.max() + 1) + ranks[clusters.layout.indices[at][row_of]]
                if ranks.any()
                else node_of
                for at, ranks in zip(clusters.bases, clusters.ranks, strict=True)
            ]
            cells = node_of, row_of, places, self.likelihood.take(row_of)
            yield _Batch(some, own.cumsum() - own, owner, nodes[chosen], logs[chosen], *cells)


def _ranges(starts: Indices, lengths: Indices) -> Indices:
    """Lay ranges of whole numbers end to end."""
    return np.arange(lengths.sum()) + (starts - lengths.cumsum() + lengths).repeat(lengths)

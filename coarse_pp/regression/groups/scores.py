"""Leave-one-out scores for the rows that set their own group's effects, from draws by NUTS.

Such draws cannot be reweighted to leave the row out, and its score comes out too good. So the
effects are integrated out (Vehtari et al., 2016), along the one direction in which the row moves
them. Any direction gives a valid score, and for exact normal rows this one leaves no influence.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.inference.coordinates import slices
from coarse_pp.regression.groups.effects import CELLS
from coarse_pp.regression.groups.quadrature import Groups
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, blocks
from coarse_pp.results.scores import Scores

# A row's share of the effective parameters. One that half sets an effect has at least 0.14.
INFLUENTIAL = 0.1
# The rows in a group, past which integrals are slow and one row seldom sets the effects.
SMALL_GROUP = 50


def influential(regression: Regression, scores: Scores) -> Mask:
    """Mark the scored rows to integrate for: none, if reweighting is reliable in small groups."""
    # A row of labels moves effects in several predictors, and so along no one direction.
    is_small = in_small_groups(regression).any(axis=0)[scores.rows] & (regression.family.leads == 1)
    has_failed = np.any(scores.pareto_k[is_small] > scores.good_k)
    return is_small & (scores.optimism > INFLUENTIAL) & has_failed


def in_small_groups(regression: Regression) -> Mask:
    """Mark the rows that are in a small group, shaped (groupings, rows)."""
    indices = [each.index for each in regression.dataset.groups]
    return np.array([np.bincount(index)[index] <= SMALL_GROUP for index in indices])


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Some `rows`, each with those that share one of its small groups.

    Attributes
    ----------
    owners, members : ndarray
        For each such pair, a position in `rows`, and the other row.
    columns : ndarray
        For each pair, what the owner's effects of every grouping add to the member's mu.
    """

    regression: Regression
    rows: Indices
    owners: Indices
    members: Indices
    columns: Floats

    @classmethod
    def of(cls, regression: Regression, rows: Indices) -> "Neighbourhoods":
        """Find the neighbours of rows that are each in some small group."""
        groupings, sharing = regression.dataset.groups, []
        for each, is_small in zip(groupings, in_small_groups(regression), strict=True):
            levels = sparse.csr_array((is_small, (np.arange(len(is_small)), each.index)))
            sharing.append(levels[rows] @ levels.T)
        owners, members = sum(sharing[1:], sharing[0]).nonzero()
        columns = [
            each.design.matrix[members] * shared[owners, members][:, None]
            for each, shared in zip(groupings, sharing, strict=True)
        ]
        return cls(regression, rows, owners, members, np.hstack(columns))

    def left_out(self, draws: Draws, estimates: Draws) -> Floats:
        """Return one person's log-mass given the neighbours, shaped (draws, rows)."""
        likelihood, predictors = self.regression.tiled(estimates, self.members)
        curvatures = np.fmax(likelihood.curvatures(predictors), 0) * likelihood.weights
        columns, is_own = self.columns, self.members == self.rows[self.owners]
        information = np.zeros((len(self.rows), columns.shape[1], columns.shape[1]))
        products = curvatures[:, None, None] * columns[:, :, None] * columns[:, None]
        np.add.at(information, self.owners, products)
        found = [
            self._lines(draws.take(some), information, columns[is_own]).left_out()
            for some in blocks(len(draws.values), len(self.members), CELLS)
        ]
        return np.concatenate(found).reshape(len(draws.values), -1)[:, is_own]

    def _lines(self, draws: Draws, information: Floats, own: Floats) -> Groups:
        """Return the integrand along each row's direction, for each draw."""
        regression, count, size = self.regression, len(draws.values), own.shape[1]
        roots, cov = regression.group_roots(draws.values), np.zeros((count, 1, size, size))
        for root, at in zip(roots, slices(each.shape[1] for each in roots), strict=True):
            cov[:, 0, at, at] = root @ root.mT
        pairs = zip(draws.effects, regression.dataset.groups, strict=True)
        effects = np.concatenate([each[:, by.index[self.rows]] for each, by in pairs], axis=-1)
        # The effects are `moves` times a standard normal score, plus what is independent of it.
        contrasts = np.linalg.solve(np.eye(size) + information @ cov, own[..., None])
        moves = (cov @ contrasts)[..., 0]
        sds = np.sqrt(np.sum(contrasts[..., 0] * moves, axis=-1).clip(0))
        sds[sds == 0] = np.inf
        scores = (np.sum(contrasts[..., 0] * effects, axis=-1) / sds)[:, self.owners]
        loadings = np.sum((moves / sds[..., None])[:, self.owners] * self.columns, axis=-1)
        likelihood, (mu, *others) = regression.tiled(draws, self.members)
        index = np.add.outer(len(self.rows) * np.arange(count), self.owners).ravel()
        predictors = [mu - (loadings * scores).ravel(), *others]
        return Groups(likelihood, predictors, index, loadings.ravel(), count * len(self.rows))

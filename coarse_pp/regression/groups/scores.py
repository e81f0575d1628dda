"""Leave-one-out scores for the rows that set their own group's effects.

Draws of those cannot be reweighted to leave the row out, and its score comes out too good. So the
effects are integrated out (Vehtari et al., 2016), along the one direction in which the row moves
them. Any direction gives a valid score, and for exact normal rows this one leaves no influence.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.inference.coordinates import slices
from coarse_pp.regression.groups.lines import Lines
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, blocks
from coarse_pp.results.scores import Scores

# A row's share of the effective parameters. One that half sets an effect has at least 0.14.
INFLUENTIAL = 0.1
# The rows in a group, past which integrals are slow and one row seldom sets the effects.
SMALL_GROUP = 50
# Rows times draws that are integrated together.
CELLS = 20_000


def influential(regression: Regression, scores: Scores, is_sampled: bool) -> Mask:
    """Mark the scored rows to integrate for: none, if a sampler's draws can be reweighted."""
    is_small = in_small_groups(regression).any(axis=0)[scores.rows]
    if not is_sampled and _has_one_effect(regression):
        return is_small
    has_failed = np.any(scores.pareto_k[is_small] > scores.good_k)
    return is_small & (scores.optimism > INFLUENTIAL) & (has_failed or not is_sampled)


def in_small_groups(regression: Regression) -> Mask:
    """Mark the rows whose effects are quick to integrate out, shaped (spreads, rows)."""
    most = np.inf if _has_one_effect(regression) else SMALL_GROUP
    indices = [(each.grouping.index, each.at) for each in regression.spreads]
    is_small = np.array([(np.bincount(index)[index] <= most) & (at == 0) for index, at in indices])
    # A row of labels moves effects in several predictors, and so along no one direction.
    return is_small & (regression.family.leads == 1)


def _has_one_effect(regression: Regression) -> bool:
    """Tell whether all the rows of a group move its effects in the same direction."""
    return sum(len(each.sd_names) for each in regression.spreads) == 1


@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Some `rows`, each with those that share one of its small groups.

    Attributes
    ----------
    owners, members : ndarray
        For each such pair, a position in `rows`, and the other row.
    columns : ndarray
        For each pair, what the owner's effects of every grouping add to the member's mu.
    own : ndarray
        The same for each of the `rows` itself.
    scored : ndarray
        The pairs whose members are to be scored.
    """

    regression: Regression
    rows: Indices
    owners: Indices
    members: Indices
    columns: Floats
    own: Floats
    scored: Indices

    @classmethod
    def of(cls, regression: Regression, scored: Indices) -> "Neighbourhoods":
        """Find the neighbours of rows that are each in some small group."""
        groupings, sharing = [each.grouping for each in regression.spreads], []
        keys = groupings[0].index[scored] if _has_one_effect(regression) else scored
        _, firsts, lines = np.unique(keys, return_index=True, return_inverse=True)
        rows, size = scored[firsts], len(regression.dataset.weights)
        for each, is_small in zip(groupings, in_small_groups(regression), strict=True):
            levels = sparse.csr_array((is_small, (np.arange(size), each.index)))
            sharing.append(levels[rows] @ levels.T)
        owners, members = sum(sharing[1:], sharing[0]).sorted_indices().nonzero()
        columns = np.hstack(
            [
                each.design.matrix[members] * shared[owners, members][:, None]
                for each, shared in zip(groupings, sharing, strict=True)
            ]
        )
        places = np.searchsorted(owners.astype(np.intp) * size + members, lines * size + scored)
        own = np.ones((len(rows), 1)) if _has_one_effect(regression) else columns[places[firsts]]
        return cls(regression, rows, owners, members, columns, own, places)

    def left_out(self, draws: Draws, estimates: Draws) -> Floats:
        """Return one person's log-mass given the neighbours, shaped (draws, rows)."""
        likelihood, predictors = self.regression.tiled(estimates, self.members)
        curvatures = np.fmax(likelihood.curvatures(predictors), 0) * likelihood.weights
        columns = self.columns
        information = np.zeros((len(self.rows), columns.shape[1], columns.shape[1]))
        products = curvatures[:, None, None] * columns[:, :, None] * columns[:, None]
        np.add.at(information, self.owners, products)
        found = [
            self._lines(draws.take(some), information).left_out()
            for some in blocks(len(draws.values), len(self.members), CELLS)
        ]
        return np.concatenate(found).reshape(len(draws.values), -1)[:, self.scored]

    def _lines(self, draws: Draws, information: Floats) -> Lines:
        """Return the integrand along each row's direction, for each draw."""
        regression, own = self.regression, self.own
        count, size = len(draws.values), own.shape[1]
        roots, cov = regression.group_roots(draws.values), np.zeros((count, 1, size, size))
        for root, at in zip(roots, slices(each.shape[1] for each in roots), strict=True):
            cov[:, 0, at, at] = root @ root.mT
        pairs = zip(draws.effects, regression.spreads, strict=True)
        effects = np.concatenate([each[:, by.grouping.index[self.rows]] for each, by in pairs], -1)
        # The effects are `moves` times a standard normal score, plus what is independent of it.
        contrasts = np.linalg.solve(np.eye(size) + information @ cov, own[..., None])
        moves = (cov @ contrasts)[..., 0]
        sds = np.sqrt(np.sum(contrasts[..., 0] * moves, axis=-1).clip(0))
        sds[sds == 0] = np.inf
        scores = np.sum(contrasts[..., 0] * effects, axis=-1) / sds
        loadings = np.sum((moves / sds[..., None])[:, self.owners] * self.columns, axis=-1)
        likelihood, (mu, *others) = regression.tiled(draws, self.members)
        index = np.add.outer(len(self.rows) * np.arange(count), self.owners).ravel()
        predictors = [mu - (loadings * scores[:, self.owners]).ravel(), *others]
        return Lines(likelihood, predictors, index, loadings.ravel(), scores.ravel().clip(-5, 5))

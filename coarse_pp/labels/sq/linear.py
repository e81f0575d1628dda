"""The linear form: weights Y over the labels whose mean, given x and z, is z's indicator.

With a_S the indicator of the set S and w_S the probability that the partition holds it,

    Y = G^-1 a_S / p(S),    G = sum of w_S a_S a_S' / p(S),

for any positive p. The variance is least near the labels' own distribution, so p is their MLE.
Where the sets' rank is too low, G is inverted on their span, which holds every identified query.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, NoEstimateError, listing, name_rows, refuse_rows
from coarse_pp.labels.alpha import split_space
from coarse_pp.labels.coarsening import Coarsening, catalogue
from coarse_pp.labels.npmle.estimate import npmle
from coarse_pp.ops.sets import SetLogp

# A set's reference mass must be positive even if the sample never shows that set.
UNIFORM_SHARE = 0.05
ROUNDING = 1e-8
BLOCK_CELLS = 2**21


def marginal(sets: LabelSets, counts: Floats | None = None) -> Floats:
    """Return the maximum-likelihood distribution of the labels."""
    return npmle(sets, counts).table["mass"].to_numpy()


def scores(sets: LabelSets, p: Floats) -> Floats:
    """Return a_S / p(S) for each set, which is the gradient of its log mass."""
    op = SetLogp(len(p), is_logits=False)
    return op.evaluate(sets.starts, sets.members, np.tile(p, (len(sets), 1)))[1]


class LinearForm(ABC):
    """The weights Y, in the shape (n, k), and what the sets leave undetermined."""

    labels: list
    weights: Floats
    # Rows, and as orthonormal columns the shifts of the labels' masses that they cannot show.
    blind_spots: list[tuple[Indices, Floats]]

    def estimate(self, values: Floats) -> tuple[float, float]:
        """Return the answer to an (n, k) query, which is a mean over the rows, and its variance."""
        terms = np.einsum("ij,ij->i", values, self.weights)
        return terms.mean(), self.influence(values, terms).var(ddof=1) / len(terms)

    def influence(self, values: Floats, terms: Floats) -> Floats:
        """Return the rows' terms up to a constant, with their effect on whatever was estimated."""
        return terms

    @abstractmethod
    def residuals(self, features: Callable[[LabelSets], Floats]) -> Floats:
        """Return functions of each row's set that have the mean 0, given x and z.

        `features` maps `LabelSets` to a table, from which the part that z explains is taken.
        """

    def covariance_influence(self, covariate: Floats, residuals: Floats) -> Floats:
        """Return each row's influence on the means of a covariate times the residuals."""
        return covariate[:, None] * residuals

    def require_identified(self, values: Floats) -> None:
        """Refuse an (n, k) query that tells apart what the sets cannot."""
        for rows, shifts in self.blind_spots:
            part = values[rows]
            unseen = part @ shifts @ shifts.T
            # Against the spread over labels, so that a large constant hides nothing.
            slack = ROUNDING * np.ptp(part, axis=1) + 1e-13 * np.abs(part).max(axis=1)
            if (is_unseen := np.abs(unseen) > slack[:, None]).any():
                self._refuse("this query", rows, shifts, is_unseen.any(axis=0))

    def require_full_rank(self) -> None:
        """Refuse unless every query is identified."""
        for rows, shifts in self.blind_spots:
            self._refuse("each label's weight", rows, shifts, np.abs(shifts).max(axis=1) > ROUNDING)

    def _refuse(self, what: str, rows: Indices, shifts: Floats, involved: Mask) -> None:
        k, n = len(self.labels), len(self.weights)
        names = listing(repr(self.labels[j]) for j in np.flatnonzero(involved))
        where = "" if len(rows) == n else f" in {name_rows(np.isin(range(n), rows))}"
        raise NoEstimateError(
            f"The sets do not determine {what}{where}: they have rank {k - shifts.shape[1]} "
            f"for {k} labels, and mass can move among {names} without changing what is seen. "
            "Ask about sums of whole sets, or add a partition that separates these labels."
        )


class TabulatedForm(LinearForm):
    """The linear form with w_S estimated as frequency(S) / p(S).

    G is then the sample's information matrix, an average that needs no set to repeat.
    """

    def __init__(self, observed: LabelSets, people: Floats | None = None) -> None:
        self.labels = observed.labels
        self._sets, counts, self._which = observed.merged(people)
        self._shares = counts / counts.sum()
        self.p = marginal(self._sets, counts)
        self._scores = scores(self._sets, self.p)
        mask = self._sets.mask()
        span, _ = split_space(mask)
        reduced = self._scores @ span
        information = reduced.T @ (self._shares[:, None] * reduced)
        self._solved = np.linalg.solve(information, reduced.T).T @ span.T
        # The weights sum to 1 by themselves unless the MLE lies on the boundary.
        self.weights = (self._solved + np.outer(1 - self._solved.sum(axis=1), self.p))[self._which]
        # A label that no set holds has no mass, which is an answer and not a blind spot.
        _, shifts = split_space(np.vstack([mask, np.diag(~mask.any(axis=0))]))
        self.blind_spots = [(np.arange(len(observed)), shifts)] if shifts.size else []

    def influence(self, values: Floats, terms: Floats) -> Floats:
        """Add each row's effect through G and through p, by the delta method."""
        n = len(values)
        moments = values.T @ self.weights / n
        through_g = np.einsum("ij,ij->i", self._solved @ moments, self._scores)
        totals = 2 * through_g * self._shares - np.bincount(self._which, terms) / n
        through_p = self._solved @ (totals @ self._scores)
        return terms + (through_p - through_g)[self._which]

    def residuals(self, features: Callable[[LabelSets], Floats]) -> Floats:
        """Regress the features on the scores: what is left is orthogonal to every label."""
        table = features(self._sets)
        explained = self._scores @ (self._solved.T @ (self._shares[:, None] * table))
        return (table - explained)[self._which]

    def covariance_influence(self, covariate: Floats, residuals: Floats) -> Floats:
        """Allow for the regression and for p, both fitted to the same rows."""
        n = len(covariate)
        totals = np.bincount(self._which, covariate) / n
        fitted = (self._scores @ (self._solved.T @ totals))[self._which]
        slopes = (self._scores[self._which] * fitted[:, None]).T @ residuals / n
        return (covariate - fitted)[:, None] * residuals + (self.weights - self.p) @ slopes


class KnownForm(LinearForm):
    """The linear form for known probabilities of the partitions, shared or given for each row."""

    def __init__(
        self, observed: LabelSets, coarsening: Coarsening, probabilities: Floats | None
    ) -> None:
        self.labels = observed.labels
        n, k = len(observed), len(self.labels)
        self._sets, holds, own = catalogue(coarsening, observed)
        mixes, mix_of = np.array([coarsening.weights], float), np.zeros(n, np.intp)
        if probabilities is not None:
            mixes, mix_of = np.unique(probabilities, axis=0, return_inverse=True)
        self._holds, self._own, self._mixes, self._mix_of = holds, own, mixes, mix_of.ravel()

        p = (1 - UNIFORM_SHARE) * marginal(observed) + UNIFORM_SHARE / k
        mask, set_scores = self._sets.mask(), scores(self._sets, p)
        grams = np.array([mask[held].T @ set_scores[held] for held in holds])
        self.weights, self.blind_spots = np.empty((n, k)), []
        supports, support_of = np.unique(mixes > 0, axis=0, return_inverse=True)
        support_of = support_of.ravel()[self._mix_of]
        possible = supports @ holds
        is_foreign = (own < 0) | ~possible[support_of, own]
        refuse_rows(is_foreign, "the coarsening cannot produce the observed set")
        for index, is_possible in enumerate(possible):
            rows = np.flatnonzero(support_of == index)
            span, shifts = split_space(mask[is_possible])
            if shifts.size:
                self.blind_spots.append((rows, shifts))
            self._solve(rows, span.T @ grams @ span, set_scores @ span, span)

    def _solve(self, rows: Indices, grams: Floats, set_scores: Floats, span: Floats) -> None:
        if len(self._mixes) == 1:
            gram = np.tensordot(self._mixes[0], grams, 1)
            self.weights[rows] = (np.linalg.solve(gram, set_scores.T).T @ span.T)[self._own[rows]]
            return
        for block in np.array_split(rows, 1 + len(rows) * grams[0].size // BLOCK_CELLS):
            gram = np.tensordot(self._mixes[self._mix_of[block]], grams, 1)
            solved = np.linalg.solve(gram, set_scores[self._own[block], :, None])
            self.weights[block] = solved[..., 0] @ span.T

    def residuals(self, features: Callable[[LabelSets], Floats]) -> Floats:
        """Take from each feature the linear form's answer for its known mean given z."""
        table, mask = features(self._sets), self._sets.mask()
        given_label = np.array([mask[held].T @ table[held] for held in self._holds])
        if len(self._mixes) == 1:
            return table[self._own] - self.weights @ np.tensordot(self._mixes[0], given_label, 1)
        residuals = table[self._own]
        for shares, means in zip(self._mixes.T, given_label, strict=True):
            residuals -= shares[self._mix_of, None] * (self.weights @ means)
        return residuals


def read_probabilities(probabilities: Any, rows: int, coarsening: Coarsening | None) -> Floats:
    """Validate each row's probabilities of the coarsening's partitions."""
    if coarsening is None:
        raise DataError("probabilities needs coarsening=, whose partitions are its columns.")
    values = as_floats(probabilities, "probabilities")
    if values.shape != (shape := (rows, len(coarsening.weights))):
        raise DataError(
            f"probabilities needs a row for each example and a column for each partition, "
            f"{shape}, but it has the shape {values.shape}."
        )
    refuse_rows(~(values >= 0).all(axis=1), "a partition's probability is negative or missing")
    totals = values.sum(axis=1, keepdims=True)
    # Probabilities typed to two decimals, such as three of 0.33, fall a little short.
    refuse_rows(np.abs(totals[:, 0] - 1) > 0.0201, "the partitions' probabilities do not sum to 1")
    return values / totals

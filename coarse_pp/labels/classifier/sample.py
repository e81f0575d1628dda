"""The training rows in a form free of units, order and repeats, and their folds."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from coarse_pp.data.labels import LabelSets

# The weight of each distinct row in a fold's training part, and in its held-out part.
type Fold = tuple[NDArray, NDArray]


@dataclass(frozen=True)
class TrainingRows:
    """Distinct rows with positive weight, in the principal axes of the standardised features.

    A rotation leaves the ridge as it is, and makes the curvature nearly diagonal.
    """

    design: NDArray  # a column for each axis, then a column of ones
    sets: LabelSets
    weights: NDArray
    points: NDArray  # equal for the rows that have the same features
    centre: NDArray
    axes: NDArray  # (features, axes): the design is (X - centre) @ axes
    position: NDArray  # where each of the given rows went; -1 if it had no weight
    given_weights: NDArray

    @classmethod
    def of(cls, X: NDArray, sets: LabelSets, weights: NDArray) -> "TrainingRows":
        """Merge equal rows and sort them, so that a weight of 2 is exactly a repeated row."""
        used = np.flatnonzero(weights)
        keys = np.column_stack([sets.merged()[2], X])[used]
        _, first, inverse = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        position = np.full(len(X), -1)
        position[used] = inverse.ravel()
        merged = np.bincount(position[used], weights[used])
        rows = X[used[first]]

        share = merged / merged.sum()
        centre = share @ rows
        # An infinite scale drops a constant column, whose centred values are only round-off.
        scale = np.where(np.ptp(rows, axis=0) > 0, np.sqrt(share @ (rows - centre) ** 2), np.inf)
        standard = (rows - centre) / scale
        _, spread, turn = linalg.svd(np.sqrt(share)[:, None] * standard, full_matrices=False)
        turn = turn[spread > 1e-8].T
        design = np.column_stack([standard @ turn, np.ones(len(rows))])
        axes = turn / scale[:, None]
        points = np.unique(rows, axis=0, return_inverse=True)[1].ravel()
        return cls(design, sets[used[first]], merged, points, centre, axes, position, weights)

    def in_given_units(self, coefficients: NDArray) -> tuple[NDArray, NDArray]:
        """Return the slopes, shaped (labels, features), and the intercepts."""
        slopes = (self.axes @ coefficients[:-1]).T
        return slopes, coefficients[-1] - slopes @ self.centre

    def dealt_folds(self, count: int, rng: np.random.RandomState) -> list[Fold]:
        """Deal the shuffled rows to the folds like cards, one set of labels after another.

        A row goes to one fold with all its weight, since a copy of a training row tests nothing.
        But in a table of counts, a fold that lost a whole cell would be unlike the data, so the
        weight of a cell is dealt one unit at a time.
        """
        sets_seen = np.bincount(self.points)
        # Features that recur with another set are a cell, as are those too few to fill the folds.
        is_cell = (sets_seen[self.points] > 1) | (len(sets_seen) <= 2 * count)
        cards = np.where(is_cell, np.maximum(np.round(self.weights), 1), 1)
        order = np.lexsort([rng.random(len(cards)), self.sets.merged()[2]])
        ends = np.empty(len(cards))
        ends[order] = np.cumsum(cards[order])
        dealt = [(ends + fold) // count - (ends - cards + fold) // count for fold in range(count)]
        each = self.weights / cards
        return [(each * (cards - held), each * held) for held in dealt]

    def folds_from(self, splits: Iterable[tuple[NDArray, NDArray]]) -> list[Fold]:
        """Translate splits of the given rows, as a scikit-learn splitter makes them."""

        def weights_of(rows: NDArray) -> NDArray:
            bins = len(self.weights) + 1
            return np.bincount(self.position[rows] + 1, self.given_weights[rows], bins)[1:]

        return [(weights_of(train), weights_of(held)) for train, held in splits]

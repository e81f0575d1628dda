"""Training rows free of order and repeats, and folds that respect weights, copies and groups."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, require_counts

from .features import rank_rows

# The weight of each distinct row in a fold's training part, and in its held-out part.
type Fold = tuple[Floats, Floats]
# So many held-out rows settle a scale or a penalty, and further folds would only cost time.
ENOUGH_HELD_OUT = 10_000


def check_rounds_and_seed(max_iter: Any, random_state: Any) -> None:
    """Refuse bad values of the two options that every estimator here has."""
    require_counts(max_iter=max_iter)
    if not isinstance(random_state, np.random.RandomState | None):
        require_counts(0, random_state=random_state)


@dataclass(frozen=True)
class DistinctRows:
    """The rows of positive weight, merged and sorted, so that a weight of 2 is a repeated row."""

    first: Indices  # for each distinct row, one of the given rows that it stands for
    weights: Floats
    points: Indices  # equal for the distinct rows that have the same features
    position: Indices  # where each of the given rows went; -1 if it had no weight
    given_features: Any
    given_targets: Indices  # equal for the given rows that have the same target
    given_weights: Floats

    @classmethod
    def of(cls, X: Any, targets: NDArray, weights: Floats) -> "DistinctRows":
        """Merge the rows that agree in `X` and in `targets`, a number or several for each row."""
        used, kinds, points = np.flatnonzero(weights), rank_rows(targets), rank_rows(X)
        keys = (kinds * len(points) + points)[used]
        _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
        position = np.full(len(points), -1)
        position[used] = inverse
        merged = np.bincount(inverse, weights[used])
        points = np.unique(points[used[first]], return_inverse=True)[1]
        return cls(used[first], merged, points, position, X, kinds, weights)

    def folds(self, cv: Any, random_state: Any, groups: Any = None) -> list[Fold]:
        """Return the folds for a number, a scikit-learn splitter or a list of splits."""
        if groups is not None and np.shape(groups) != self.position.shape:
            rows, shape = len(self.position), np.shape(groups)
            raise DataError(f"There are {rows} rows, but groups has the shape {shape}.")
        if not isinstance(cv, Integral):
            folds = self._translated(self._splits(cv, groups))
        else:
            require_counts(2, cv=cv)
            if groups is None:
                folds = self._dealt(int(cv), check_random_state(random_state))
            else:
                folds = self._translated(self._grouped(int(cv), rank_rows(groups)))
        folds = [(training, held) for training, held in folds if training.any() and held.any()]
        if not folds:
            raise DataError("No fold has rows both to train on and to hold out.")
        return folds

    def enough_folds(self, cv: Any, random_state: Any, groups: Any = None) -> list[Fold]:
        """Return `folds`, but of random ones only as many as hold out enough rows."""
        folds = self.folds(cv, random_state, groups)
        # Many rows may still be few groups.
        if groups is not None or not isinstance(cv, Integral):
            return folds
        held_out = np.cumsum([np.count_nonzero(held) for _, held in folds])
        return folds[: np.searchsorted(held_out, ENOUGH_HELD_OUT) + 1]

    def _dealt(self, count: int, rng: np.random.RandomState) -> list[Fold]:
        """Deal the shuffled rows to the folds like cards, one target after another.

        A row goes to one fold with all its weight, since a copy of a training row tests nothing.
        But in a table of counts, a fold that lost a whole cell would be unlike the data, so the
        weight of a cell is dealt one unit at a time.
        """
        targets_seen = np.bincount(self.points)
        # Features that recur with another target are a cell, as are too few to fill the folds.
        is_cell = (targets_seen[self.points] > 1) | (len(targets_seen) <= 2 * count)
        cards = np.where(is_cell, np.maximum(np.round(self.weights), 1), 1)
        order = np.lexsort([rng.random(len(cards)), self.given_targets[self.first]])
        ends = np.empty(len(cards))
        ends[order] = np.cumsum(cards[order])
        dealt = [(ends + fold) // count - (ends - cards + fold) // count for fold in range(count)]
        each = self.weights / cards
        return [(each * (cards - held), each * held) for held in dealt]

    def _grouped(self, count: int, groups: Indices) -> list[tuple[NDArray, NDArray]]:
        """Give each group to the lightest fold, the heaviest first: `GroupKFold`, with weights."""
        sizes = np.bincount(groups, self.given_weights)
        loads, fold_of = np.zeros(count), np.empty(len(sizes), np.intp)
        for group in np.argsort(sizes, kind="stable")[::-1]:
            fold_of[group] = loads.argmin()
            loads[fold_of[group]] += sizes[group]
        return [(fold_of[groups] != fold, fold_of[groups] == fold) for fold in range(count)]

    def _splits(self, cv: Any, groups: Any) -> list[tuple[NDArray, NDArray]]:
        try:
            # A splitter that stratifies sees each distinct target as a class.
            return list(check_cv(cv).split(self.given_features, self.given_targets, groups))
        except ValueError as error:
            advice = " Give them as fit(X, y, groups=...)." * ("'groups'" in str(error))
            raise DataError(f"cv cannot split the rows. {error}{advice}") from None

    def _translated(self, splits: Iterable[tuple[NDArray, NDArray]]) -> list[Fold]:
        def weights_of(rows: NDArray) -> Floats:
            bins = len(self.weights) + 1
            return np.bincount(self.position[rows] + 1, self.given_weights[rows], bins)[1:]

        return [(weights_of(train), weights_of(held)) for train, held in splits]

"""Scoring a classifier on sets of labels."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin

from coarse_pp.data.labels import LabelSets
from coarse_pp.ops.sets import SetLogp

from .targets import in_columns, read_target


class SetClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose target may be sets of labels."""

    classes_: NDArray

    def score(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of rows whose set holds the predicted label: on labels, the accuracy."""
        chosen = self.predict(X)[:, None] == self.classes_
        sets, weights = read_target(y, sample_weight, len(chosen))
        return float(np.average(_on_sets(chosen, self.classes_, sets), weights=weights))


def set_log_score(
    estimator: Any, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean log-probability of the sets `y`, for scikit-learn's ``scoring=``.

    It takes any classifier or pipeline with ``predict_proba``. As in scikit-learn's log loss, a
    probability counts as at least the machine epsilon, so a label new to a fold stays finite.
    """
    p = estimator.predict_proba(X)
    sets, weights = read_target(y, sample_weight, len(p))
    masses = _on_sets(p, estimator.classes_, sets).clip(np.finfo(float).eps)
    return float(np.average(np.log(masses), weights=weights))


def _on_sets(p: NDArray, classes: NDArray, sets: LabelSets) -> NDArray:
    p = np.ascontiguousarray(in_columns(p, classes, sets), dtype=float)
    return SetLogp.mass(sets.starts, sets.members, p)

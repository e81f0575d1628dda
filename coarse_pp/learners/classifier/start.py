"""A first guess at the rows' labels by a logistic regression, which costs little."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.impute import SimpleImputer
from sklearn.utils import check_array

from coarse_pp.data.labels import LabelSets
from coarse_pp.errors import NoEstimateError

from .sample import TrainingRows
from .training import RidgeLoss, sq_targets, weak_ridge

STEPS = 200
# The SQ objective is unbounded but for its ridge, and so needs a stronger one.
SQ_RIDGE = 30


def linear_logits(features: Any, sets: LabelSets, weights: NDArray) -> NDArray:
    """Fit the rows of positive weight, and return every row's logits: zeros, with no numbers."""
    if (X := _numbers(features)) is None:
        return np.zeros((len(sets), len(sets.labels)))
    used = np.flatnonzero(weights)
    sample = TrainingRows.of(X[used], sets[used], weights[used])
    objective, ridge = RidgeLoss(sample, sample.weights), weak_ridge(sample)
    starts = [objective.zero]
    with suppress(NoEstimateError):  # The sets' rank may be too low for statistical queries.
        convex = RidgeLoss(sample, sample.weights, sq_targets(sample))
        starts.append(convex.best_from(SQ_RIDGE * ridge, [convex.zero], STEPS))
    slopes, intercepts = sample.in_given_units(objective.best_from(ridge, starts, STEPS))
    return X @ slopes.T + intercepts


def _numbers(features: Any) -> Any:
    """Return the numeric columns with their blanks filled, if there are any."""
    if isinstance(features, pd.DataFrame):
        features = features.select_dtypes(["number", "bool"])
    try:
        X = check_array(features, "csr", dtype=np.float64, ensure_all_finite="allow-nan")
    except (TypeError, ValueError):
        return None
    return SimpleImputer(keep_empty_features=True).fit_transform(X)

"""The default regressor: small boosted trees, as many as the held-out rows ask for."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from coarse_pp.data.types import Floats
from coarse_pp.learners.folds import Fold

from .learner import Guesses, Learner

# The numbers of trees that are tried in turn, and the step of each tree.
COUNTS = np.geomspace(10, 2560, 17).round().astype(int).tolist()
LEARNING_RATE = 0.1
# Below this many rows, threads mostly wait for each other, and for long if the cores are busy.
ROWS_FOR_THREADS = 50_000


def quick_trees(X: Any) -> HistGradientBoostingRegressor:
    """Return a few trees with long steps, which are enough for the guesses in the rounds."""
    trees = HistGradientBoostingRegressor(
        learning_rate=0.3, max_iter=40, max_leaf_nodes=6, min_samples_leaf=10, early_stopping=False
    )
    if isinstance(X, pd.DataFrame):
        kinds = [pd.api.types.infer_dtype(column) for _, column in X.items()]
        if "string" in kinds:  # By itself, it would take only pandas' categories as such.
            trees.set_params(categorical_features=np.isin(kinds, ["string", "categorical"]))
    return trees


def tree_threads(rows: int) -> AbstractContextManager:
    """Keep the trees of a small table to one thread."""
    return threadpool_limits(1, "openmp") if rows < ROWS_FOR_THREADS else nullcontext()


def grow_trees(
    learner: Learner, folds: list[Fold], guesses: list[Guesses]
) -> tuple[Learner, list[Floats]]:
    """Add trees in each fold until the held-out likelihood falls.

    Returns
    -------
    The learner with the best number of trees, and the held-out scores that they give in each fold.
    """
    slow = clone(learner.estimator).set_params(learning_rate=LEARNING_RATE)
    models = [clone(slow).set_params(warm_start=True) for _ in folds]
    tables = [learner.table(fold[0], own) for fold, own in zip(folds, guesses, strict=True)]
    held, best, kept = [each for _, each in folds], -np.inf, list[Floats]()
    for count in COUNTS:
        for model, table in zip(models, tables, strict=True):
            model.set_params(max_iter=count).fit(*table)
        scores = list(map(learner.scores, models, held))
        pooled, predicted = learner.pooled(held, scores)
        if not (value := pooled.calibrated(predicted).value) > best + 1e-6:
            break
        best, kept = value, scores
        slow.set_params(max_iter=count)
    return replace(learner, estimator=slow), kept

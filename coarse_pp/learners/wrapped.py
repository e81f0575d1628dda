"""Fitting a user's estimator, pipeline or search to weighted rows."""

from inspect import Parameter, signature
from typing import Any

import numpy as np
from sklearn import clone, config_context
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import has_fit_parameter

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError

# Copies of rows matter only where distinct rows are few, and cost time where they are many.
MOST_COPIES = 10_000


def weight_keywords(estimator: Any) -> list[str]:
    """Return the keywords of ``fit`` that take the rows' weights, or refuse the estimator.

    In a pipeline the last step must take them, and every other step that can does too.
    """
    if keywords := _keywords(estimator, is_last=True):
        return keywords
    last = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    raise DataError(f"The estimator must take sample_weight in fit, and {last!r} does not.")


def _keywords(estimator: Any, is_last: bool) -> list[str]:
    if not hasattr(estimator, "fit"):
        return []
    if isinstance(estimator, Pipeline):
        found: list[str] = []
        for name, step in reversed(estimator.steps):
            found += [f"{name}__{each}" for each in _keywords(step, is_last and not found)]
            if is_last and not found:
                break
        return found
    if has_fit_parameter(estimator, "sample_weight"):
        return ["sample_weight"]
    kinds = [each.kind for each in signature(estimator.fit).parameters.values()]
    if not is_last or Parameter.VAR_KEYWORD not in kinds:
        return []
    # A search or another wrapper hands its keywords on.
    inner = getattr(estimator, "estimator", getattr(estimator, "regressor", None))
    return ["sample_weight"] if inner is None else _keywords(inner, is_last)


def fit_weighted(estimator: Any, X: Any, y: Any, weights: Floats | None) -> Any:
    """Return a fitted clone of the estimator."""
    keywords = {} if weights is None else dict.fromkeys(weight_keywords(estimator), weights)
    # With routing on, each step would have to ask for the weights.
    with config_context(enable_metadata_routing=False):
        return clone(estimator).fit(X, y, **keywords)


def seeded(estimator: Any, random_state: Any) -> Any:
    """Return a clone in which each ``random_state`` that was None has a seed."""
    rng = check_random_state(random_state)
    unset = [
        name
        for name, value in sorted(estimator.get_params().items())
        if name.split("__")[-1] == "random_state" and value is None
    ]
    return clone(estimator).set_params(**{name: int(rng.randint(2**31 - 1)) for name in unset})


def as_copies(weights: Floats) -> tuple[Indices, Floats]:
    """Return a row's position for each unit of its weight, and the weight of each such copy.

    Limits such as a tree's ``min_samples_leaf`` count rows and not weights, so they would stop an
    estimator from learning a short table of large counts.
    """
    thinning = min(1, MOST_COPIES / weights.sum())
    copies = np.maximum(np.round(weights * thinning), weights > 0).astype(np.intp)
    rows = np.repeat(np.arange(len(weights)), copies)
    return rows, weights[rows] / copies[rows]

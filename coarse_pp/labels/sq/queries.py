"""Queries as tables of values, and their answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, listing, refuse_rows, require_shares

type Query = ArrayLike | Callable[[Any], ArrayLike]


@dataclass(frozen=True)
class Answer:
    """An estimate of a query's mean over the fine labels.

    Attributes
    ----------
    estimate, std_error : float or ndarray
        Numbers, or for a vector-valued query arrays of the shape of one value.
    samples : int
        The number of coarse examples used.
    """

    estimate: Any
    std_error: Any
    samples: int

    def interval(self, prob: float = 0.95) -> tuple[Any, Any]:
        """Return the ends of the normal confidence interval, for each entry on its own."""
        require_shares(prob=prob)
        reach = ndtri((1 + prob) / 2) * self.std_error
        return self.estimate - reach, self.estimate + reach


def tabulate(q: Query, X: Any, rows: int, labels: list) -> Floats:
    """Return a query's value for each row and label, in the shape (n, k, ...)."""
    given = q(X) if callable(q) else q
    if isinstance(given, dict):
        given = pd.Series(given)
    if isinstance(given, pd.DataFrame | pd.Series):
        if missing := [repr(label) for label in labels if label not in given.axes[-1]]:
            raise DataError(f"The query has no value for {listing(missing)} among the labels.")
        given = given.loc(axis=given.ndim - 1)[labels]
    values = as_floats(given, "A query's values")
    k = len(labels)
    if values.shape == (k,):
        values = np.broadcast_to(values, (rows, k))
    if values.shape[:2] != (rows, k) or not values.size:
        raise DataError(
            f"A query needs a value for each of the {rows} rows and {k} labels, in the shape "
            f"({rows}, {k}) or ({rows}, {k}, ...), but this one has the shape {values.shape}."
        )
    is_finite = np.isfinite(values).reshape(rows, -1).all(axis=1)
    refuse_rows(~is_finite, "the query is infinite or missing")
    return values


def components(values: Floats) -> Floats:
    """Lay out a query of the shape (n, k, ...) as m scalar ones, in the shape (m, n, k)."""
    return np.moveaxis(values.reshape(*values.shape[:2], -1), -1, 0)


def answer(estimator: Callable[[Floats], tuple[float, float]], values: Floats) -> Answer:
    """Find each component's estimate and variance, and give them the shape of one value."""
    found = np.transpose([estimator(part) for part in components(values)])
    estimate, variance = found.reshape(2, *values.shape[2:])
    plain = np.asarray if values.ndim > 2 else float
    return Answer(plain(estimate), plain(np.sqrt(variance)), len(values))

"""Numbers for the distinct rows of some columns, from 0. Equal rows share a number."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.types import Indices


def number_rows(columns: Sequence[np.ndarray]) -> Indices:
    """Number the distinct rows of numeric columns in the order in which they first occur."""
    numbers = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        # Often a column adds nothing to what the earlier ones tell apart, which is quick to see.
        seen = np.empty(numbers.max(initial=0) + 1)
        seen[numbers] = column
        if not np.array_equal(seen[numbers], column):
            codes, values = pd.factorize(column, use_na_sentinel=False)
            numbers = pd.factorize(numbers * len(values) + codes)[0]
    return numbers


def first_rows(numbers: Indices) -> Indices:
    """Return the row in which each result of `number_rows` first occurs."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1))


def sorted_numbers(columns: Iterable[Any], rows: int) -> Indices:
    """Number the distinct rows in sorted order, by the first column in which they differ.

    This is slower than `number_rows`, but does not depend on the order of the rows. Blanks come
    first.
    """
    ranks = np.zeros(rows, np.intp)
    for column in columns:
        within = _rank_cells(column)
        ranks, distinct = pd.factorize(ranks * (within.max(initial=0) + 1) + within, sort=True)
        if len(distinct) == rows:
            break
    return ranks


def _rank_cells(column: Any) -> Indices:
    try:
        return pd.factorize(column, sort=True)[0] + 1
    except TypeError:  # Such cells as dicts have no hash and no order, but their text has.
        return _rank_cells(np.array([repr(cell) for cell in column], object))

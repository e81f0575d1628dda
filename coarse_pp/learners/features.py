"""Features of any kind that scikit-learn takes: arrays, tables, sparse matrices and lists."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import _safe_indexing, indexable

from coarse_pp.data.row_numbers import sorted_numbers
from coarse_pp.data.types import Indices


def count_rows(X: Any) -> int:
    """Return the number of rows."""
    return X.shape[0] if hasattr(X, "shape") else len(X)


def take_rows(X: Any, rows: Indices) -> Any:
    """Return the rows at some positions, in a container of the same kind."""
    # Despite its underscore, the function is in scikit-learn's documented interface.
    return _safe_indexing(indexable(X)[0], rows)


def rank_rows(X: Any) -> Indices:
    """Number the distinct rows from 0, in the order of the first column in which they differ.

    So the numbers depend neither on the order of the rows nor on the columns' units.
    """
    if sparse.issparse(X):
        return _rank_sparse_rows(sparse.csr_array(X, dtype=float, copy=True))
    rows = count_rows(X)
    if isinstance(X, pd.DataFrame):
        columns = (column for _, column in X.items())
    else:
        values = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
        columns = (column for column in values.reshape(rows, -1).T)
    return sorted_numbers(columns, rows)


def _rank_sparse_rows(X: sparse.csr_array) -> Indices:
    """Spell each row as bytes that sort as the dense row would."""
    X.sum_duplicates()
    X.eliminate_zeros()
    width, is_negative = X.shape[1], X.data < 0
    entries = np.empty(X.nnz, [("place", ">u4"), ("value", ">u8")])
    # An early entry puts its row first if it is negative, and last if it is positive.
    entries["place"] = np.where(is_negative, X.indices, 2 * width - X.indices)
    bits = X.data.view(np.uint64)
    entries["value"] = np.where(is_negative, ~bits, bits)
    only_zeros = width.to_bytes(4)
    keys = [entries[start:stop].tobytes() + only_zeros for start, stop in pairwise(X.indptr)]
    return np.unique(np.array(keys, object), return_inverse=True)[1]

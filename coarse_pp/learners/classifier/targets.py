"""Reading a classifier's target, which holds sets of labels or ordinary labels."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.taxonomy import is_collection
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, NoEstimateError, listing, warn


def read_target(y: Any, weights: Any, rows: int) -> tuple[LabelSets, NDArray]:
    """Return the target as sets, and the weight of each row."""
    if len(sets := y if isinstance(y, LabelSets) else _as_sets(y)) != rows:
        raise DataError(f"X has {rows} rows, but y has {len(sets)}.")
    return sets, read_weights(weights, rows, require_some=True).copy()


def _as_sets(y: Any) -> LabelSets:
    """Read collections of labels, or ordinary ones, which are held to scikit-learn's rules."""
    if y is None:
        raise DataError("The classifier requires y to be passed, but the target y is None.")
    if not isinstance(y, list | tuple):
        y = np.asarray(y)
        if np.iscomplexobj(y):
            raise DataError("Complex data not supported: y must hold labels, or sets of them.")
        if y.ndim == 2 and y.shape[1] == 1:
            y = column_or_1d(y, warn=True)
    elif y and all(map(_is_mask_row, y)):
        raise DataError("y looks like a mask. Read it with LabelSets.from_mask.")
    sets = LabelSets(y)
    if not any(map(is_collection, y)):
        if typed := [label for label in sets.labels if isinstance(label, str) and "|" in label]:
            raise DataError(
                f"y holds {typed[0]!r}. Read typed sets with LabelSets.parse(y), "
                "or give LabelSets(y) if that is one label."
            )
        if not all(isinstance(label, str | int) for label in sets.labels):
            assert_all_finite(np.asarray(y), input_name="y")
            check_classification_targets(np.asarray(y))
    return sets


def _is_mask_row(row: Any) -> bool:
    # As a set, three or more entries that are all 0 or 1 would repeat a label.
    is_long = isinstance(row, list | tuple | np.ndarray) and len(row) > 2
    return is_long and all(np.isscalar(entry) and entry in (0, 1) for entry in row)


def label_array(labels: list) -> NDArray:
    """Return the labels as an array, without turning mixed kinds into text or tuples into rows."""
    if len(set(map(type, labels))) == 1 and np.isscalar(labels[0]):
        return np.array(labels)
    return np.fromiter(labels, object, len(labels))


def in_columns(values: NDArray, classes: NDArray, sets: LabelSets) -> NDArray:
    """Rearrange a column for each class into one for each label, of zeros if it is no class."""
    columns = pd.Index(classes, dtype=object).get_indexer(label_array(sets.labels).astype(object))
    if np.all(columns < 0):
        raise DataError(f"y has none of the classifier's labels: it is {sets!r}.")
    return np.where(columns < 0, 0.0, values[:, columns])


def check_labels_differ(sets: LabelSets) -> None:
    """Refuse sets that are all alike, and warn of labels that no set separates."""
    distinct = sets.merged()[0]
    if len(distinct) == 1:
        shared = listing(sorted(map(repr, distinct[0])))
        raise NoEstimateError(
            f"Every row has the same set ({shared}), which is one class: there is nothing to learn."
        )
    labels = [repr(label) for label in sets.labels]
    if groups := [f"({listing(labels[at] for at in group)})" for group in distinct.inseparable()]:
        message = (
            f"No set separates the labels within {listing(groups)}. Only the total probability "
            "of each such group is learned; the choice within it is arbitrary."
        )
        warn(message)

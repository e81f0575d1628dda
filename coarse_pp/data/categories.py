"""Dropping the categories that no row has, which may be the names of people who were left out."""

import numpy as np
import pandas as pd


def used_categories(values: pd.Categorical) -> pd.Categorical:
    """Return the values with only the categories that occur, in their order."""
    # Counting is much quicker than the sort by which pandas removes them.
    counts = np.bincount(values.codes.astype(np.intp) + 1, minlength=len(values.categories) + 1)
    return values if counts[1:].all() else values.set_categories(values.categories[counts[1:] > 0])


def trimmed_index(index: pd.Index) -> pd.Index:
    """Return the same labels, with no category or level that does not occur."""
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()
        return index.set_levels([trimmed_index(level) for level in index.levels])
    if isinstance(index, pd.CategoricalIndex):
        return pd.CategoricalIndex(used_categories(index.array), name=index.name)
    return index.copy()


def trimmed_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Return the same table, with no category that does not occur in its columns or its index."""
    frame = frame.copy(deep=False)
    frame.index = trimmed_index(frame.index)
    for name in frame.columns:
        if isinstance(frame[name].dtype, pd.CategoricalDtype):
            frame[name] = used_categories(frame[name].array)
    return frame

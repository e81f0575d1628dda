"""The rows that make up a population, and how many people each stands for."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, listing
from coarse_pp.formula.coarse_columns import new_ends, with_stand_ins
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.screening import weight_of_each_row
from coarse_pp.formula.table import (
    Table,
    as_frame,
    column_names,
    is_categorical,
    select,
    with_columns,
)


class Members(NamedTuple):
    """Rows with a weight above 0. If they were fitted, `rows` has their places among those."""

    frame: pd.DataFrame
    weights: Floats
    rows: Indices | None


def read_members(dataset: Dataset, data: Any, by: list[str], set_columns: list[str]) -> Members:
    """Take the fitted rows, or read a table and any of the fit's weights that it has.

    A coarse predictor's column holds its intervals, with both ends closed.
    """
    coarse = [each for each in dataset.coarse if each.reading.name not in set_columns]
    if data is None:
        members, ends = (
            _read(dataset, None, by, set_columns)[0],
            [np.transpose(c.sets) for c in coarse],
        )
    else:
        source, readings = as_frame(data), [each.reading for each in dataset.coarse]
        # A column that is set need not be there. If it is, it helps to recognise the fitted rows.
        readings = [each for each in readings if each.name not in set_columns or each.is_in(source)]
        read = {each.name: new_ends(each, source) for each in readings}
        source = with_stand_ins(source, readings, list(read.values()))
        members, places = _read(dataset, source, by, set_columns)
        ends = [read[each.reading.name][:, places] for each in coarse]
    columns = {
        each.reading.name: pd.Series(
            pd.arrays.IntervalArray.from_arrays(*own, closed="both"), members.frame.index
        )
        for each, own in zip(coarse, ends, strict=True)
    }
    frame = with_columns(members.frame, columns)
    frame.attrs = members.frame.attrs
    return members._replace(frame=frame)


def _read(
    dataset: Dataset, data: Any, by: list[str], set_columns: list[str]
) -> tuple[Members, Any]:
    """Return the members, and which rows of the table they are."""
    if data is None:
        if absent := set(by) - set(column_names(dataset.frame, by)):
            raise DataError(
                f"The fit keeps only the columns that it used. To split by {listing(absent)}, "
                "pass the table as data=."
            )
        frame = select(dataset.frame, [*dataset.columns, *by])
        return Members(frame, dataset.weights, np.arange(len(frame))), slice(None)
    source = as_frame(data)
    present = column_names(source, dataset.columns)
    needed = {name for recipe in dataset.recipes for name in recipe.columns} - set(set_columns)
    names = [name for name in dataset.columns if name in present or name in needed]
    frame, weights = select(source, [*names, *by]), weights_in(dataset, source)
    frame.attrs = getattr(source, "attrs", {})
    # Only the fit knows a row's cluster, or a weight that was given as an array.
    has_array = not dataset.reading.get("weights") and np.any(dataset.weights != 1)
    if dataset.design or has_array:
        if _is_the_fitted_table(dataset, frame, weights):
            rows = np.arange(len(dataset.weights))
            return Members(frame[dataset.kept], dataset.weights, rows), dataset.kept
        if len((matches := _matches(dataset, source))[0]):
            rows, places = matches
            return Members(frame.iloc[places], dataset.weights[rows], rows), places
    return Members(frame[weights > 0], weights[weights > 0], None), weights > 0


def weights_in(dataset: Dataset, source: Any) -> Floats:
    """Return each row's weight, from those of the fit's columns of weights that a table has."""
    named = dataset.reading.get("weights", [])
    table = Table.of(select(source, set(named).intersection(column_names(source, named))))
    weights = [np.nan_to_num(weight_of_each_row(name, table, False)) for name in table.columns]
    return np.prod([np.ones(len(source)), *weights], axis=0)


def _is_the_fitted_table(dataset: Dataset, frame: pd.DataFrame, weights: Floats) -> bool:
    """Tell whether a table has the fitted rows in order, with their predictors and weights."""
    if len(frame) != len(dataset.kept) or not frame.index.equals(dataset.labels):
        return False
    own, fitted = weights[dataset.kept], dataset.weights
    if np.any(own != 1) and not np.allclose(own * fitted.sum(), fitted * own.sum(), atol=0):
        return False
    names = [name for name in dataset.columns if name in frame]
    given = dataset.converted(frame.loc[dataset.kept, names], frame, None)
    old, new = (Table.of(each[names]).columns for each in (dataset.frame, given))
    return all(np.array_equal(old[name].to_numpy(), new[name].to_numpy()) for name in names)


def _matches(dataset: Dataset, source: Any) -> tuple[Indices, Indices]:
    """Pair fitted rows with a table's by their cells, unless it has others than those left out."""
    names, none = list(dataset.frame), np.zeros(0, np.intp)
    if set(names) - set(column_names(source, names)):
        return none, none
    given = dataset.converted(select(source, names), source, None)
    old, new = (Table.of(each).columns for each in (dataset.frame, given))
    # The fit holds the response's dates and amounts as such, where the table may have text.
    names = [name for name in names if is_categorical(old[name]) == is_categorical(new[name])]
    keys = []
    for columns in (old, new):
        cells = {
            name: columns[name].astype(float)
            if columns[name].dtype.kind in "iub"
            else columns[name]
            for name in names
        }
        hashes = pd.util.hash_pandas_object(pd.DataFrame(cells), index=False)
        keys.append(
            pd.MultiIndex.from_arrays([hashes, hashes.groupby(hashes.to_numpy()).cumcount()])
        )
    places = keys[1].get_indexer(keys[0])
    rows = np.flatnonzero(places >= 0)
    is_part = len(source) - len(rows) <= np.count_nonzero(~dataset.kept)
    return (rows, places[rows]) if is_part else (none, none)

"""Learning the levels and the transforms' state that the whole table would give."""

import ast
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError
from coarse_pp.formula import limits
from coarse_pp.formula.design import DesignRecipe
from coarse_pp.formula.functions import SPLINES, StatefulCall, stateful_calls
from coarse_pp.formula.reader import Reader, Rows
from coarse_pp.formula.screening import single_level_notes, text_factor_notes
from coarse_pp.formula.sums import state_from_sums
from coarse_pp.formula.table import Table, is_categorical
from coarse_pp.formula.transforms import Categories, Evaluator, origin_key
from coarse_pp.regression.distributed.reader import PartitionReader

# Applies a step to the complete rows of each partition.
type Gather = Callable[[Callable[[Rows], Any]], list[Any]]


def refuse_untrainable(reader: Reader) -> None:
    """Refuse the transforms that need all rows at once."""
    for call in stateful_calls(*(each.tree for each in reader.response.arguments.values())):
        raise DataError(
            f"With a Dask DataFrame, the response cannot use {call.source}. "
            "Compute it as a column first."
        )
    for recipe in reader.right.recipes:
        recipe.refuse_smooths("with a Dask DataFrame")
        for source, _, _, options in _transforms(recipe):
            if options.get("df") is not None or isinstance(options.get("constraints"), str):
                raise DataError(
                    f"{source} needs all rows at once, to place its knots or centre its columns. "
                    "With a Dask DataFrame, give knots=[...] in place of df=, and leave "
                    "constraints= out."
                )


def learn_design(reader: PartitionReader, gather: Gather) -> list[str]:
    """Train the recipes on partitions of complete `Rows`. Return any notes."""
    if dated := [name for name in reader.conversion.dates if name in reader.predictors]:
        firsts = gather(lambda rows: [rows.table.columns[name].min() for name in dated])
        for name, days in zip(dated, zip(*firsts, strict=True), strict=True):
            for recipe in reader.right.recipes:
                recipe.state[origin_key(name)] = min(days).isoformat()
    for recipe in reader.right.recipes:
        for source, function, operand, options in _transforms(recipe):
            if function not in SPLINES and source not in recipe.state:
                total = partial(_total, gather, operand, recipe.state)
                recipe.state[source] = state_from_sums(source, function, options, total)
    # Levels and a spline's bounds are the same in a few well-chosen rows as in all of them.
    frame = joined_frames(gather(partial(_telling_frame, reader)))
    table = Table.of(frame)
    notes = text_factor_notes(reader.right.recipes, table, frame)
    few = table.rows(np.isin(np.arange(len(table)), telling_rows(reader, table)))
    for recipe in reader.right.recipes:
        recipe.train(few)
    reader.categories = {
        name: column.cat.categories
        for name, column in table.columns.items()
        if name in reader.response.columns and is_categorical(column)
    }
    return notes + single_level_notes(reader.right.recipes)


def joined_frames(frames: list[pd.DataFrame]) -> pd.DataFrame:
    """Stack frames. Unlike with `pd.concat` alone, differing categories stay categories."""

    def column(parts: list[pd.Series]) -> Any:
        is_factor = all(map(is_categorical, parts)) and len({each.dtype for each in parts}) > 1
        return union_categoricals(parts, ignore_order=True) if is_factor else pd.concat(parts).array

    columns = {name: column([each[name] for each in frames]) for name in frames[0]}
    return pd.DataFrame(columns, frames[0].index.append([each.index for each in frames[1:]]))


def telling_rows(reader: Reader, table: Table) -> Indices:
    """Find a row for each level of each factor, and the rows at the ends of each spline."""
    factors = [column for column in table.columns.values() if is_categorical(column)]
    found: list[Any] = [[0]]
    for recipe in reader.right.recipes:
        evaluator = Evaluator(table, recipe.state, is_training=False)
        for _, function, operand, _ in _transforms(recipe):
            if function in SPLINES:
                x = evaluator.numbers(operand)
                found += [[x.argmin(), x.argmax()], _firsts(x, limits.DEGREE)]
        strata = (each for each in recipe.offsets if each.function == "strata")
        factors += [evaluator.value(each.tree).values for each in strata]
        for factor in recipe.factors:
            if not any(call.function in SPLINES for call in stateful_calls(factor.tree)):
                value = evaluator.value(factor.tree)
                if isinstance(value, Categories):
                    factors.append(value.values)
                elif pd.api.types.is_bool_dtype(getattr(value, "dtype", float)):
                    factors.append(value)
    return np.unique(np.concatenate(found + [_firsts(each, limits.COLUMNS) for each in factors]))


def _firsts(values: Any, most: int) -> Indices:
    """Return where each value first occurs, stopping at one more than `most`."""
    return np.flatnonzero(~pd.Series(values).duplicated().to_numpy())[: most + 1]


def _telling_frame(reader: Reader, rows: Rows) -> pd.DataFrame:
    return rows.frame.iloc[telling_rows(reader, rows.table)][reader.columns]


def _transforms(recipe: DesignRecipe) -> Iterator[StatefulCall]:
    return stateful_calls(*(each.tree for each in (*recipe.factors, *recipe.offsets)))


def _total(
    gather: Gather, operand: ast.expr, state: dict[str, Any], sums: Callable[..., Any]
) -> Floats:
    def step(rows: Rows) -> Any:
        evaluator = Evaluator(rows.table, state, is_training=False)
        return sums(evaluator.finite(evaluator.numbers(operand), operand), rows.screening.weights)

    return np.sum(gather(step), axis=0)

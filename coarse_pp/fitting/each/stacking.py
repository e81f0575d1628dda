"""The groups' tables as one, in which no group is missing and no row means two things."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.fitting.each.grouping import index_of
from coarse_pp.formula.functions import columns_of
from coarse_pp.results.propagation import COLUMNS


def stack(
    names: list,
    tables: Mapping[Any, pd.DataFrame | None],
    problems: Mapping[Any, str],
    inner: str,
    own_rows: Mapping[Any, pd.Index] | None = None,
) -> pd.DataFrame:
    """Stack tables under the keys of their groups, which have these `names`.

    A group with no table gets blank rows: those that most others have, or one for each of its
    `own_rows`. `inner` names an index that has no name.
    """
    found = [table for table in tables.values() if table is not None]
    counts = Counter(tuple(table.index) for table in found if len(table))
    commonest = max(counts, key=counts.__getitem__, default=())
    nothing = pd.DataFrame(columns=["statistic", "df", "p_value"] if inner == "term" else COLUMNS)
    usual = next((t for t in found if tuple(t.index) == commonest), nothing.astype(float))
    levels = [name or inner for name in usual.index.names]
    lines = _tuples(usual.index) or [("",) * len(levels)] * (not found)
    keys, places, notes, count = [], list[int](), [], 0
    for key, table in tables.items():
        if table is not None and len(table):
            rows, at, count = (
                _tuples(table.index),
                range(count, count + len(table)),
                count + len(table),
            )
        else:
            rows = lines if own_rows is None else _crossed(own_rows[key], lines)
            at = [-1] * len(rows)  # type: ignore[assignment]
        keys += [(*(key if len(names) > 1 else [key]), *row) for row in rows]
        places += at
        notes += [problems[key] or "The group's fit has no such row." * (-1 in at)] * len(rows)
    filled = [table for table in found if len(table)] or [usual]
    whole = pd.concat(filled, ignore_index=True).reindex(places)
    whole.attrs = usual.attrs
    return whole.set_axis(index_of(keys, [*names, *levels])).assign(problem=np.array(notes, str))


def _tuples(index: pd.Index) -> list[tuple]:
    return index.tolist() if index.nlevels > 1 else [(each,) for each in index]


def _crossed(rows: pd.Index, lines: list[tuple]) -> list[tuple]:
    """Give each row the points, such as values of ``at``, that follow the rows in some lines."""
    if rows.nlevels == len(lines[0] if lines else ()) > 1:
        return _tuples(rows)
    points = dict.fromkeys(line[1:] for line in lines)
    return [(row, *point) for row in rows for point in points]


def other_references(fits: Mapping[Any, Any]) -> dict[Any, dict[str, Any]]:
    """For each fit, find the factors whose reference is not that of the others, and its own."""
    levels: dict[str, dict[Any, list]] = {}
    for key, fit in fits.items():
        for recipe in fit.dataset.recipes:
            for name in recipe.columns if recipe.levels else []:
                if own := recipe.levels_of(name):
                    levels.setdefault(name, {})[key] = own
    found: dict[Any, dict[str, Any]] = {key: {} for key in fits}
    for name, lists in levels.items():
        later = {level for own in lists.values() for level in own[1:]}
        firsts = Counter(own[0] for own in lists.values())
        usual = max(firsts, key=lambda level: (level not in later, firsts[level]))
        for key, own in lists.items():
            if own[0] != usual:
                found[key][name] = own[0]
    return found


def with_references(table: pd.DataFrame, references: Mapping[str, Any], fit: Any) -> pd.DataFrame:
    """Rename the coefficients that are measured from another reference, as ``arm[T.c vs b]``."""
    renames = {}
    for recipe in fit.dataset.recipes if references else []:
        for name in references.keys() & set(recipe.columns):
            for factor in (each for each in recipe.factors if name in columns_of(each)):
                for level in recipe.levels.get(factor.source, []):
                    start = f"{factor.label}[T.{level}"
                    renames[f"{start}]"] = f"{start} vs {references[name]}]"

    def renamed(row: str) -> str:
        for old, new in renames.items():
            row = row.replace(old, new)
        return row

    return table.rename(index=renamed) if renames else table

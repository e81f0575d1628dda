"""Which rows belong to each group."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.types import Indices, Mask
from coarse_pp.errors import DataError, listing, name_rows
from coarse_pp.formula.table import (
    SLIGHT_DIFFERENCES,
    Table,
    fold_level,
    is_categorical,
    refuse_rounded_labels,
    select,
)


@dataclass(frozen=True)
class Split:
    """The sorted groups of a table, the positions of their rows, and the rows that have none."""

    index: pd.Index
    rows: dict[Any, Indices]
    blank: Mask
    labels: pd.Index

    @classmethod
    def of(cls, source: Any, by: Any) -> "Split":
        """Split a frame by a column, or by several."""
        names = list(by) if isinstance(by, list | tuple) else [by]
        if not names or not all(isinstance(name, str) for name in names):
            raise DataError("by= takes the name of a column, or a list of names.")
        table = Table.of(select(source, names))
        for name, column in table.columns.items():
            refuse_rounded_labels(name, pd.Index(column.unique()))
        blank = table.missing(table.columns)
        keys = table.frame[~blank].reset_index(drop=True)
        groups = keys.groupby(list(table.columns), observed=True, sort=True)
        sizes, order = groups.size(), np.argsort(groups.ngroup().to_numpy(), kind="stable")
        parts = np.split(np.flatnonzero(~blank)[order], np.cumsum(sizes.to_numpy())[:-1])
        index = index_of(sizes.index.tolist(), list(table.columns))
        return cls(index, dict(zip(index, parts, strict=False)), blank, table.labels)

    @property
    def notes(self) -> list[str]:
        """Describe the rows that are in no group, or raise a `DataError` if that is all of them."""
        names, count = " or ".join(map(str, self.index.names)), np.count_nonzero(self.blank)
        if self.blank.all():
            raise DataError(f"No rows are left, because {names} is missing in each.")
        if not count:
            return []
        return [
            f"{count:,} of {len(self.blank):,} rows {'is' if count == 1 else 'are'} in no group, "
            f"because {names} is missing ({name_rows(self.blank, self.labels)})."
        ]

    def slips(self, source: Any) -> dict[Any, str]:
        """Find the groups that may be one under two spellings, so that each would lack rows."""
        is_meant = [is_categorical(each) for _, each in select(source, self.index.names).items()]
        spellings: dict[tuple, list] = {}
        for key in self.rows:
            parts = zip(key if len(is_meant) > 1 else [key], is_meant, strict=True)
            folded = (each if meant else fold_level(str(each)) for each, meant in parts)
            spellings.setdefault(tuple(folded), []).append(key)
        return {
            key: f"The groups {listing(repr(fit_label(each)) for each in same)} differ only in "
            f"{SLIGHT_DIFFERENCES}. Spell them alike or, if they are different, rename one."
            for same in spellings.values()
            for key in same
            if len(same) > 1
        }


def index_of(keys: list, names: list) -> pd.Index:
    """Make an index of values, or of tuples if it has several names."""
    if len(names) > 1:
        return pd.MultiIndex.from_tuples(keys, names=names)
    return pd.Index(keys, name=names[0], tupleize_cols=False)


def fit_label(key: Any) -> str:
    """Name a group in a sentence."""
    return ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)


def take(source: Any, rows: Indices) -> Any:
    """Return the rows at these positions of a pandas or Polars frame."""
    return source.iloc[rows] if isinstance(source, pd.DataFrame) else source[rows]

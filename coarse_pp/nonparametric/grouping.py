"""Splitting rows into the groups that each get a curve, and labelling those."""

from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.types import Indices
from coarse_pp.errors import DataError, listing

MOST_GROUPS = 1000


def group_name(by: list[str], key: Any) -> str:
    """Name a group, as in ``arm = a, sex = f``."""
    values = key if isinstance(key, tuple) else [key]
    texts = (str(value).removesuffix(" 00:00:00") for value in values)
    return ", ".join(f"{name} = {text}" for name, text in zip(by, texts, strict=False)) or "all"


def split_rows(keys: pd.DataFrame) -> tuple[pd.Index, list[Indices]]:
    """Return the combinations of the columns that occur, in order, and the rows of each."""
    if not len(keys.columns):
        return pd.Index(["all"], name="group"), [np.arange(len(keys))]
    parts = keys.groupby(list(keys.columns), observed=True, sort=True)
    if parts.ngroups > MOST_GROUPS:
        raise DataError(
            f"There are {parts.ngroups:,} groups by {listing(keys.columns)}, and at most "
            f"{MOST_GROUPS:,} curves are estimated. Each distinct value is a group, so cut a "
            "measurement into a few, as in ~ I(age > 60)."
        )
    sizes, order = parts.size(), np.argsort(parts.ngroup().to_numpy(np.int16), kind="stable")
    groups = (
        sizes.index if keys.shape[1] > 1 else pd.Index(sizes.index.tolist(), name=keys.columns[0])
    )
    return groups, np.split(order, np.cumsum(sizes.to_numpy())[:-1])


def crossed(groups: pd.Index, points: pd.Index) -> pd.MultiIndex:
    """Pair each group with each point. Levels keep their order, so that pandas finds it sorted."""
    keys = groups.repeat(len(points))
    outer = (
        keys
        if isinstance(keys, pd.MultiIndex)
        else pd.MultiIndex([groups], [groups.get_indexer(keys)])
    )
    codes, distinct = points.factorize()
    return pd.MultiIndex(
        [*outer.levels, distinct],
        [*outer.codes, np.tile(codes, len(groups))],
        names=[*groups.names, points.name],
    )

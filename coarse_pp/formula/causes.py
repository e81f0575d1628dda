"""Reading the column that says which cause each event had."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.causes import MOST_CAUSES, Cause
from coarse_pp.data.labels import label_text
from coarse_pp.data.taxonomy import is_collection
from coarse_pp.data.types import Floats, Mask
from coarse_pp.data.words import NO_ANSWER
from coarse_pp.errors import DataError, NoEstimateError, listing, name_rows, refuse_rows, suggestion
from coarse_pp.formula.table import fold_level

_UNKNOWN = re.compile(rf"(?!failed$|broken$)(?:{NO_ANSWER})|masked|undetermined|n/a|nan?|[-?]*")
_CENSORED = re.compile(r"(?:right[- ])?censor(?:ed)?|alive|suspen(?:ded|sion)|no event")
# These name a cause, unless the censored rows have them too.
_NOTHING = ("0", "none")
_OTHER_SEPARATORS = re.compile(r"[,;/+&]| or ")


def as_typed(cells: pd.Series) -> pd.Series:
    """Write the cells that are lists or sets of causes as ``a|b``."""
    if cells.dtype != object or pd.api.types.infer_dtype(cells) != "mixed":
        return cells
    return cells.map(lambda c: "|".join(sorted(map(label_text, c))) if is_collection(c) else c)


def read_causes(
    column: pd.Series, is_event: Mask, weights: Floats | None, known: Sequence[Cause] | None
) -> tuple[list[Cause], Mask, list[str]]:
    """Return the causes, those that each row may have had, and notes on the reading.

    Only the cells of events are read. One that names no cause may have had any.
    """
    codes, distinct = pd.factorize(column.where(is_event), use_na_sentinel=False)
    if len(distinct) > 100_000:
        raise _too_many(column, f"{len(distinct):,} different cells")
    parts = [[] if pd.isna(cell) else _parts(cell) for cell in distinct]
    is_unknown = np.array([any(_UNKNOWN.fullmatch(fold_level(p)) for p in each) for each in parts])
    parts = [[] if unknown else each for each, unknown in zip(parts, is_unknown, strict=True)]
    keys = [set(map(fold_level, each)) for each in parts]

    def refuse(key: str, why: str) -> None:
        rows = np.array([key in each for each in keys])[codes]
        refuse_rows(rows, f"{column.name} holds {why}", column.index)

    names = _commonest_spellings(parts, np.bincount(codes, weights))
    if len(names) > MOST_CAUSES:
        raise _too_many(column, f"{len(names):,} causes")
    causes = _ordered(list(names.values())) if known is None else list(known)
    places = {fold_level(str(cause)): at for at, cause in enumerate(causes)}
    for key, name in names.items():
        if _CENSORED.fullmatch(key) or (key in _NOTHING and _is_among(key, column[~is_event])):
            refuse(key, f"{name!r}, which means no event, but the row has one. Correct either")
        pieces = [fold_level(each.strip(" []{}()'\"")) for each in _OTHER_SEPARATORS.split(key)]
        if len(pieces) > 1 and all(each in places for each in pieces):
            refuse(key, f"{name!r}, which looks like several causes. Type a masked cause as a|b")
        if key not in places:
            refuse(key, f"{name!r}, which is not a fitted cause: {listing(map(repr, causes), 20)}")
    if not causes:
        raise NoEstimateError(f"No event has a cause in {column.name}, so no cause is known.")
    cells = np.array([[key in each or not each for each in keys] for key in places])[:, codes]
    unnamed = np.array([not each for each in keys])[codes] & is_event
    notes = [
        f"{column.name} names no cause for the event in {name_rows(unnamed, column.index)}, so "
        "there the cause is masked: it may be any of those that other rows name."
    ]
    return causes, cells, notes if unnamed.any() else []


def asked_causes(given: Any, causes: Sequence[Cause]) -> tuple[pd.Index, Mask]:
    """Read ``cause=``, whose default is each cause. Return the labels, and the causes in each."""
    asked = causes if given is None else list(given) if is_collection(given) else [given]
    places = {fold_level(str(cause)): at for at, cause in enumerate(causes)}
    cells, labels = np.zeros((len(asked), len(causes)), bool), []
    for cell, each in zip(cells, asked, strict=True):
        for part in _parts(each) or [""]:
            if fold_level(part) not in places:
                hint = suggestion(part, map(str, causes))
                raise DataError(f"There is no cause {part!r}. {hint}")
            cell[places[fold_level(part)]] = True
        own = [causes[at] for at in np.flatnonzero(cell).tolist()]
        labels.append(own[0] if len(own) == 1 else "|".join(map(str, own)))
    if not labels:
        raise DataError("cause= takes a cause, or a list of one or more.")
    return pd.Index(labels, name="cause"), cells


def _parts(cell: Any) -> list[str]:
    """Split a cell at its bars. A code is the same whether it is stored as 1, 1.0 or 01."""
    parts = filter(None, (each.strip() for each in label_text(cell).split("|")))
    return [re.sub(r"^0*([0-9]+)(?:[.,]0*)?$", r"\1", each) for each in parts]


def _commonest_spellings(parts: list[list[str]], weights: np.ndarray) -> dict[str, str]:
    """Name each cause as most rows do, where they differ in letter case or spacing."""
    totals: Counter = Counter()
    for each, weight in zip(parts, weights, strict=True):
        totals.update(dict.fromkeys(each, weight))
    return {fold_level(name): name for name in sorted(totals, key=lambda n: (totals[n], n))}


def _ordered(names: list[str]) -> list[Any]:
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", name) for name in names):
        return sorted(map(int, names))
    return sorted(names, key=fold_level)


def _is_among(key: str, cells: pd.Series) -> bool:
    return any(key == fold_level("|".join(_parts(each))) for each in cells.dropna().unique())


def _too_many(column: pd.Series, what: str) -> DataError:
    return DataError(
        f"{column.name} holds {what}, and the limit is {MOST_CAUSES} causes. Merge the rare ones."
    )

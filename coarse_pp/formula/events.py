"""Checks that the true values of an event column are the events, and not the censored times."""

import re
from typing import Any

import pandas as pd

from coarse_pp.data.spellings import spelled
from coarse_pp.errors import DataError
from coarse_pp.formula.flags import TRUTHS, name_words
from coarse_pp.formula.table import fold_level, is_categorical

# R's data sets call the event cens. Death-censored graft loss is an event too.
_NAMES_CENSORED = re.compile(r"\b(cnsr|censor(ed|ing)?)\b")
_NAMES_EVENT = re.compile(r"\b(not?|non|un|or|0) censor|\bdeath censored (?!flag|ind|status)\w")


def truth_of(cell: Any) -> bool | None:
    """Read a cell of an event column, or return None if it is neither true nor false."""
    return TRUTHS.get(spelled(fold_level(str(cell))))


def refuse_censoring_flag(column: pd.Series, call: str) -> None:
    """Refuse an event column whose name says that it marks the censored rows.

    In `call`, ``{}`` stands for a comparison that follows the column's name.
    """
    name = " ".join(name_words(str(column.name)))
    if not _NAMES_CENSORED.search(name) or _NAMES_EVENT.search(name):
        return
    cells = _cells(column)
    # ADaM gives each reason for censoring its own positive code.
    is_coded = column.dtype.kind in "iuf" and 0 in cells
    if not (is_coded or all(truth_of(cell) is not None for cell in cells)):
        return
    mark, if_false, if_true = "1", " == 0", " == 1"
    if is_categorical(column) and cells:
        true, false = ([repr(c) for c in cells if truth_of(c) is t] for t in (True, False))
        mark = true[0] if true else "true"
        if_false = f" == {false[0]}" if false else f" != {true[0]}"
        if_true = f" == {true[0]}" if true else f" != {false[0]}"
    raise DataError(
        f"In surv, {mark} means that the event happened, but the name {column.name} suggests that "
        f"{mark} means censored. If so, write {call.replace('{}', if_false)}. If {mark} does mean "
        f"the event, write {call.replace('{}', if_true)}."
    )


def refuse_lone_f(column: pd.Series, call: str) -> None:
    """Refuse a column of nothing but F, which reliability software writes for a failure."""
    cells = _cells(column) if is_categorical(column) else []
    if {fold_level(str(cell)) for cell in cells} == {"f"}:
        failed, false = (call.replace("{}", f" {sign} {cells[0]!r}") for sign in ("==", "!="))
        raise DataError(
            f"{column.name} is {cells[0]!r} in every row, which may mean failed or false. If every "
            f"unit failed, write {failed}. If every time is censored, write {false}."
        )


def _cells(column: pd.Series) -> list[Any]:
    return (column.cat.categories if is_categorical(column) else column.dropna().unique()).tolist()

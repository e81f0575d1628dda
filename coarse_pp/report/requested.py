"""The contrasts and tables that a user asks a report to show."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.errors import DataError, suggestion
from coarse_pp.gaussian.joint.result import JointFit
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.report.formatting import format_answer, format_value
from coarse_pp.report.plots.effects import compared_values
from coarse_pp.report.plots.forests import (
    MOST_NAMED,
    forest_picture,
    levels_of,
    quantity_of,
    result_table,
)
from coarse_pp.report.sections import Section
from coarse_pp.report.shared import interval_kind
from coarse_pp.results.fit import Fit

MOST_ROWS = 1_000
_KEYWORDS = list(inspect.signature(AnsweringFit.contrast).parameters)[1:]


def requested(fit: Fit, contrasts: Any, labels: pd.Index | None, numbers: Any) -> list[Section]:
    """Answer ``contrasts=``. The fitted rows have these `labels`, and are shown by `numbers`."""
    shown = []
    for title, table in _answers(fit, [] if contrasts is None else contrasts, None):
        if len(table) > MOST_ROWS:
            raise DataError(
                f"A report shows tables of up to {MOST_ROWS:,} rows, not {len(table):,}."
            )
        if labels is not None:
            table = _without_labels(table, labels, numbers, _columns(fit))
        keys = [list(map(format_value, key)) for key in levels_of(table.index).to_numpy(object)]
        # A table that was handed in may come from another fit, so its intervals stay unnamed,
        # apart from a one-sided limit, which is known by its full name, as in "UCL".
        is_named = table.attrs.get("is_own") or (_side(table) and not table.attrs.get("is_by_row"))
        shown.append(
            {
                "title": title,
                "quantity": quantity_of(table),
                "compared": table.attrs.get("compared"),
                "interval": limits_heading(table, interval_kind(fit) if is_named else ""),
                "names": [name or "" for name in table.index.names],
                "rows": list(zip(keys, answer_texts(table), strict=True)),
                "image": forest_picture(table) if 1 < len(table) <= MOST_NAMED else None,
            }
        )
    return [Section("requested", {"tables": shown})] if shown else []


def limits_heading(table: pd.DataFrame, kind: str) -> str:
    """Head a table's limits, as in "95% upper confidence limit". Their `kind` may be blank."""
    prob, side = table.attrs.get("prob"), _side(table)
    words = [f"{100 * prob:.6g}%" if prob else "", side, kind, "limit" if side else "interval"]
    text = " ".join(filter(None, words))
    is_wald = str(table.attrs.get("intervals")).lower() == "wald"
    return text[0].upper() + text[1:] + " (Wald)" * is_wald


def answer_texts(table: pd.DataFrame) -> list[tuple[str, str]]:
    """Word each row's estimate, and its interval or its one limit."""
    side, texts = _side(table), []
    for numbers in table.to_numpy():
        estimate, lower, upper = format_answer(*numbers)
        limits = {"lower": lower, "upper": upper}.get(side, f"{lower} to {upper}")
        texts.append((estimate, "" if np.isnan(numbers).all() else limits))
    return texts


def _side(table: pd.DataFrame) -> str:
    side = str(table.attrs.get("side")).lower()
    return side if side in ("lower", "upper") else ""


def _answers(fit: Fit, given: Any, title: str | None) -> Iterator[tuple[str | None, pd.DataFrame]]:
    if isinstance(given, pd.DataFrame | pd.Series):
        yield title, result_table(given)
    elif isinstance(given, str):
        yield title, _contrast(fit, {"column": given})
    elif isinstance(given, list | tuple):
        for each in given:
            yield from _answers(fit, each, title)
    elif not isinstance(given, Mapping):
        raise DataError(
            "contrasts= takes a column's name, a dict of contrast's keywords, a table of results, "
            f"a dict of titles to those, or a list of them, not {type(given).__name__}."
        )
    elif "column" in given:
        yield title, _contrast(fit, given)
    else:
        for key, each in given.items():
            if key in _columns(fit) and _are_values(each):
                yield title, _contrast(fit, {"column": {key: each}})
            elif key in _KEYWORDS and not isinstance(each, pd.DataFrame | Mapping):
                raise DataError(f"With {key!r}, name the column too, as in {{'column': 'arm'}}.")
            else:
                yield from _answers(fit, each, str(key))


def _are_values(given: Any) -> bool:
    return isinstance(given, list | tuple | range | np.ndarray) and all(
        map(pd.api.types.is_scalar, given)
    )


def _columns(fit: Fit) -> list[str]:
    model = getattr(fit, "_outline", fit)
    return model.dataset.columns if isinstance(model, AnsweringFit | JointFit) else []


def _contrast(fit: Any, options: Mapping[str, Any]) -> pd.DataFrame:
    """Make a contrast. A number that is given no values is compared at its quartiles."""
    if not hasattr(fit, "contrast"):
        raise DataError("Only a regression has contrasts. Give this report a table from derive.")
    for key in options:
        if key not in _KEYWORDS:
            raise DataError(f"contrast has no option {key!r}. {suggestion(key, _KEYWORDS)}")
    column = options["column"]
    one = fit._marginals[fit.names[0]] if isinstance(fit, JointFit) else fit
    if isinstance(one, AnsweringFit) and isinstance(column, str) and column in _columns(fit):
        values, is_factor = compared_values(one, column)
        column = column if is_factor else {column: values}
    table = result_table(fit.contrast(**{**options, "column": column}))
    table.attrs["is_own"] = True
    return table


def rows_and_points(index: pd.Index) -> tuple[pd.Index, list[pd.Index]]:
    """Split a prediction's index into the rows' own labels and the levels that points add."""
    if index.names[1:] and {"at", "label", "level", "cause", "outcome"} >= {*index.names[1:]}:
        rows, *points = map(index.get_level_values, range(index.nlevels))
        return rows, points
    return index.to_flat_index(), []


def _without_labels(
    table: pd.DataFrame, labels: pd.Index, numbers: pd.Index, columns: list[str]
) -> pd.DataFrame:
    """Number the rows of a prediction, since their labels may identify people."""
    (rows, points), about, names = rows_and_points(table.index), table.attrs, table.index.names
    own = names[: len(names) - len(points)]
    if set(own) <= set(columns) or rows.equals(pd.RangeIndex(len(rows))):
        return table
    labels, fitted_names = labels.to_flat_index(), labels.names
    is_known, is_unnamed = rows.isin(labels), not {None, "row"}.isdisjoint(own)
    # An average has named levels, or else one row that is called by its kind.
    is_predicted = "kind" in about and "compared" not in about and about["kind"] not in rows
    is_like = (is_predicted or is_known.any()) if is_unnamed else own == fitted_names
    if not about.get("is_by_row", is_like):
        return table
    if is_known.all() and labels.is_unique:
        rows = numbers[labels.get_indexer(rows)].rename("row")
    else:
        rows = pd.Index(rows.factorize(use_na_sentinel=False)[0], name="position")
    return table.set_axis(pd.MultiIndex.from_arrays([rows, *points]))

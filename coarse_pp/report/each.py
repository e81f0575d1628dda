"""One self-contained HTML page about the fits of many groups."""

import os
import warnings
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import pandas as pd

from coarse_pp.data.files import atomic_write
from coarse_pp.errors import DataError, FitWarning
from coarse_pp.fitting.each.result import FEW_MEASURED, Fits
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.report.comparisons import is_time
from coarse_pp.report.formatting import format_value
from coarse_pp.report.page import _PACKAGES, _TEMPLATES
from coarse_pp.report.plots.forests import forest_picture, quantity_of, result_table
from coarse_pp.report.requested import answer_texts, limits_heading, rows_and_points
from coarse_pp.report.sections import Section
from coarse_pp.report.shared import interval_kind
from coarse_pp.results.row_names import RowNames

MOST_PLOTS, MOST_ROWS, MOST_UNFOLDED = 6, 20_000, 60


def write_report(fits: Fits, path: str | os.PathLike[str], answers: Any) -> None:
    """Write the report. An earlier file at ``path`` survives any failure."""
    with atomic_write(path) as scratch:
        scratch.write_text(render_report(fits, answers), encoding="utf-8")


def render_report(fits: Fits, answers: Any) -> str:
    """Return the report's HTML."""
    if answers is None:
        answers = _usual_answers(fits)
    tables = dict(answers) if isinstance(answers, Mapping) else {None: answers}
    shown = [_shown(fits, title, table, MOST_PLOTS) for title, table in tables.items()]
    labels = fits._split.labels
    is_file = labels.name == "row" and labels.dtype.kind == "i"
    # Only the sentences name rows. A group may well be called "row 3".
    numbered = RowNames(labels, labels if is_file else pd.RangeIndex(len(labels)))
    failures = [(_name(key), rows, numbered(why)) for key, rows, why in fits.failures.itertuples()]
    problems = [("The table", numbered(text)) for text in fits._notes]
    problems += [(_name(k), numbered(text)) for k, fit in fits.items() for text in fit.problems]
    if fits:
        shown.append(_shown(fits, "Parameters", fits.summary(), 0 if shown else MOST_PLOTS))
    for table in shown:
        table["doubts"] = list(map(numbered, table["doubts"]))
    values = {"failures": failures, "problems": problems, "tables": shown, "most": MOST_UNFOLDED}
    is_weighted = any((fit.dataset.counts != 1).any() for fit in fits.values())
    values |= {"thin": fits._thin_groups, "few": FEW_MEASURED, "is_weighted": is_weighted}
    return _TEMPLATES.get_template("page.html").render(
        fit=fits,
        heading=(fits.formula, "", fits._heading),
        data_lines=[],
        sections=[Section("each", values)],
        is_file=is_file,
        versions={package: version(package) for package in _PACKAGES},
    )


def _usual_answers(fits: Fits) -> dict[str, pd.DataFrame]:
    """Give each group's finding in natural units, where the model has one."""
    if not fits:
        return {}
    one = next(iter(fits.values()))
    with warnings.catch_warnings(action="ignore", category=FitWarning):  # The page lists them.
        if isinstance(one, CategoricalFit):
            return {"The share of each label": fits.average()}
        if isinstance(one, OrdinalFit):
            return {"The share of each level": fits.average()}
        if not one.dataset.mean.recipe.columns:
            kind = "mean" if one.family.discrete else "median"
            return {f"The {kind} of {one.dataset.outcome}": fits.average(kind)}
        kinds = [k for k, each in one.family.ratios.items() if not (each and one.dataset.others)]
        kinds.sort(key=lambda kind: kind in ("hazard", "time") and not is_time(one))
        table = fits.ratios(kinds[0]) if kinds else pd.DataFrame()
        return {f"{kinds[0].capitalize()} ratios": table} if len(table) else {}


def _shown(fits: Fits, title: Any, given: Any, most_plots: int) -> dict[str, Any]:
    """Lay out a stacked table, with a forest plot for each of its first few quantities."""
    depth = fits.groups.nlevels
    if not isinstance(given, pd.DataFrame) or given.index.names[:depth] != fits.groups.names:
        raise DataError(
            "answers= takes a table from these fits, such as fits.average('mean'), or a dict from "
            "titles to such tables."
        )
    table = result_table(given)
    # Some of pandas' methods drop a table's attrs, and then only the names tell of its rows.
    is_named = not {"row", *fits._split.labels.names}.isdisjoint(table.index.names[depth:])
    is_by_row = table.attrs.get("is_by_row", is_named)
    if is_by_row and table.index.nlevels > depth:
        table = _without_row_labels(table, depth)
    inner = list(range(depth, table.index.nlevels))
    parts = table.groupby(level=inner, sort=False, dropna=False) if inner else [((), table)]
    images = []
    for key, part in list(parts)[:most_plots]:
        images.append((_name(key), forest_picture(part.droplevel(inner) if inner else part)))
    # A prediction's interval may be the range over new groups, which is of neither kind.
    kind = "" if is_by_row or not fits else interval_kind(next(iter(fits.values())))
    keys = table.index.to_frame().to_numpy(object)
    counts = fits.counts[["rows", "exact"]].reindex(fits._keys(table)).to_numpy()
    rows = [
        (list(map(format_value, key)), *texts, ["" if pd.isna(n) else f"{n:,.10g}" for n in own])
        for key, texts, own in zip(keys, answer_texts(table), counts, strict=True)
    ]
    return {
        "title": str(title or quantity_of(table)),
        "names": table.index.names,
        "interval": limits_heading(table, kind),
        "compared": table.attrs.get("compared"),
        "rows": rows[:MOST_ROWS],
        "count": len(rows),
        "images": images,
        "unplotted": len(parts) - len(images) if images else 0,
        "doubts": fits._doubts(given),
    }


def _without_row_labels(table: pd.DataFrame, depth: int) -> pd.DataFrame:
    """Number the rows of a prediction within each group, since labels may identify people."""
    groups = [table.index.get_level_values(level) for level in range(depth)]
    rows, points = rows_and_points(table.index.droplevel(list(range(depth))))
    codes = pd.Series(rows.factorize(use_na_sentinel=False)[0], name="position")
    positions = codes.groupby(groups).transform(lambda own: own.factorize()[0])
    return table.set_axis(pd.MultiIndex.from_arrays([*groups, positions, *points]))


def _name(key: Any) -> str:
    return ", ".join(map(format_value, key if isinstance(key, tuple) else [key]))

"""Forest plots of a fit's ratios, or of any table of results."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, choice
from coarse_pp.report.formatting import format_answer, format_value
from coarse_pp.report.plots import style
from coarse_pp.report.plots.effects import feature_words
from coarse_pp.results.fit import Fit

ENDS = ["estimate", "lower", "upper"]
MOST_NAMED = 60
RATIOS = {
    "ratio": "Ratio",
    "hazard": "Hazard ratio",
    "time": "Time ratio",
    "odds": "Odds ratio",
    "mean": "Ratio of means",
    "rate": "Rate ratio",
}
SCALES = RATIOS | {"difference": "Difference", "value": "Estimate"}


def forest(source: Any, kind: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw estimates and their intervals, with the numbers beside them.

    Ratios get a logarithmic axis with a line at 1, and differences a line at 0. An arrow is an
    open end. Of more than 60 rows all are drawn, with only some names and no numbers.

    Parameters
    ----------
    source : Fit or DataFrame
        A regression, or a table with the columns ``estimate``, ``lower`` and ``upper``, such as
        those of ``contrast``, ``average`` and `cp.fit_each`.
    kind : str, optional
        For a fit, the kind of its ``ratios``; a family that has none shows its slopes. For a
        table, ``"ratio"``, ``"difference"`` or ``"value"``, unless the table itself records it.
    ax : Axes, optional
    """
    if not isinstance(source, pd.DataFrame | pd.Series):
        source, kind = _effects(source, kind)
    table = result_table(source)
    kind = choice("kind", kind or table.attrs.get("scale", "value"), SCALES)
    if kind in RATIOS and (table[ENDS] < 0).any(axis=None):
        raise DataError("A ratio cannot be negative. For this table, use kind='difference'.")
    if ax is None:
        ax = style.axis_for(None)
        ax.figure.set_size_inches(7.5, forest_height(len(table)))  # type: ignore[union-attr]
    ax, values = style.axis_for(ax), table[ENDS].to_numpy()
    null = 1.0 if kind in RATIOS else 0.0 if kind == "difference" else np.nan
    _draw_lines(ax, values, null)
    names = [", ".join(map(format_value, key)) for key in table.index.to_frame().to_numpy(object)]
    is_few = len(table) <= MOST_NAMED
    style.name_lines(ax, names, MOST_NAMED if is_few else MOST_NAMED // 2, letters=56)
    for height, row in enumerate(values if is_few else []):
        ax.text(1.02, height, _numbers(*row), transform=ax.get_yaxis_transform(), va="center")
    ax.set_xlabel(style.label(quantity_of(table, kind), 70), **style.AS_TEXT)
    ax.set_ylabel(
        style.label(", ".join(map(str, filter(None, table.index.names)))), **style.AS_TEXT
    )
    return ax


def forest_height(rows: int) -> float:
    """Return the height in inches that a forest plot needs."""
    return 0.9 + 0.24 * min(rows, MOST_NAMED)


def result_table(given: pd.DataFrame | pd.Series) -> pd.DataFrame:
    """Check a table of results, or one row of it, and return it with plain numbers."""
    table = given.to_frame().T if isinstance(given, pd.Series) else given
    if any(list(table.columns).count(name) != 1 for name in ENDS):
        raise DataError(
            "A table of results needs the columns estimate, lower and upper, as contrast, average, "
            "ratios, derive and predict give them without draws=True."
        )
    if table.empty:
        raise DataError("The table of results has no rows.")
    try:
        numbers = table[ENDS].apply(pd.to_numeric).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise DataError("The columns estimate, lower and upper must hold numbers.") from None
    found = pd.DataFrame(numbers, table.index, ENDS)
    found.attrs = given.attrs
    return found


def quantity_of(table: pd.DataFrame, kind: str | None = None) -> str:
    """Name a table's numbers, from what the method that made it recorded."""
    own = table.attrs.get("scale", "value")
    kind, start = kind or own, {"ratio": "Ratio of the ", "difference": "Difference in the "}
    if "kind" not in table.attrs or kind != own:
        return SCALES[kind]
    words = start.get(kind, "") + feature_words(*map(table.attrs.get, ["outcome", "kind", "at"]))
    return words[0].upper() + words[1:]


def _effects(fit: Any, kind: str | None) -> tuple[pd.DataFrame, str | None]:
    """Return a regression's ratios, or its slopes if its family has none, and their kind."""
    if not hasattr(fit, "ratios"):
        raise DataError(
            f"This plot needs a regression or a table of results, not {type(fit).__name__}. "
            "cp.plots.estimates draws the parameters of any fit."
        )
    if not isinstance(fit, Fit):
        table = fit.ratios(kind)
        return table, kind or table.attrs.get("scale", "ratio")
    regression = getattr(fit, "_outline", fit).regression
    family, leads = regression.family, regression.predictors[: regression.family.leads]
    if not (slopes := [name for each in leads for name in each.names if name != each.intercept]):
        raise DataError("This fit has no predictor, so it has no effect to draw.")
    if kind == "difference" or (kind is None and not family.ratios):
        table, centre = fit.summary().loc[slopes], getattr(family, "centre", "")
        feature = centre if centre and not family.log_link else "linear"
        table.attrs = {
            "scale": "difference",
            "kind": feature,
            "outcome": regression.dataset.outcome,
        }
        return table, None
    if kind in (None, "ratio"):
        # A ratio that involves sigma is not constant if sigma has a formula.
        kinds = [k for k, each in family.ratios.items() if not (each and regression.dataset.others)]
        kind = next(iter(kinds), None)
    return fit.ratios(kind), kind  # type: ignore[attr-defined]


def _draw_lines(ax: Axes, values: Floats, null: float) -> None:
    """Draw the rows, with each open end as an arrow at the edge of the axis."""
    is_log, heights = null == 1, np.arange(len(values))
    with np.errstate(divide="ignore"):
        working = np.log(values) if is_log else values
    finite = np.append(working[np.isfinite(working)], [] if np.isnan(null) else [0.0])
    finite = finite.clip(-300, 300) if is_log else finite
    least, greatest = (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)
    margin = 0.06 * (greatest - least or abs(least) or 1.0)
    natural = np.exp if is_log else np.asarray
    estimate, lower, upper = natural(working.clip(least - margin, greatest + margin).T)
    is_few = len(values) <= MOST_NAMED
    ax.hlines(heights, lower, upper, style.BLUE, linewidth=2 if is_few else 0.6)
    estimate = np.where(np.isfinite(working[:, 0]), estimate, np.nan)
    ax.plot(estimate, heights, "o", color=style.INK, markersize=4.5 if is_few else 1.5)
    for ends, marker, is_open in zip((lower, upper), "<>", np.isinf(working.T[1:]), strict=True):
        if is_open.any():
            ax.plot(ends[is_open], heights[is_open], marker, color=style.BLUE, markersize=5)
    if not np.isnan(null):
        ax.axvline(null, color=style.GREY, linewidth=0.8, zorder=0)
    ax.set_xscale("log" if is_log else "linear")
    ax.set_xlim(*natural([least - 1.5 * margin, greatest + 1.5 * margin]))
    if is_log:
        style.plain_log_ticks(ax.xaxis)
    else:
        ax.locator_params(axis="x", nbins=5)


def _numbers(estimate: float, lower: float, upper: float) -> str:
    centre, low, high = format_answer(estimate, lower, upper)
    interval = "" if np.isnan([lower, upper]).all() else f" ({low} to {high})"
    return ("no estimate" if np.isnan(estimate) else centre) + interval

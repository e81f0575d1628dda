"""Forest plots of a fit's ratios, or of any table of results."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, choice
from coarse_pp.report.formatting import WIDE, format_answer, format_value, picture
from coarse_pp.report.plots import style
from coarse_pp.report.plots.effects import feature_words, outcome_words
from coarse_pp.results.fit import Fit

ENDS = ["estimate", "lower", "upper"]
MOST_NAMED = 60
# Names of more letters than this need a wider picture, of so many inches, to leave the axis room.
LONG_NAME, ROOMY = 30, 7.5
# Estimates that differ by this factor get a log axis. An end this many usual gaps away is far.
WIDE_SPAN, FAR = 30, 10
RATIOS = {
    "ratio": "Ratio",
    "hazard": "Hazard ratio",
    "time": "Time ratio",
    "odds": "Odds ratio",
    "mean": "Ratio of means",
    "rate": "Rate ratio",
}
RATIOS |= {f"uncured_{kind}": f"{words} among the uncured" for kind, words in RATIOS.items()}
SCALES = RATIOS | {"difference": "Difference", "value": "Estimate"}


def forest(source: Any, kind: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw estimates and their intervals, with the numbers beside them.

    Ratios get a logarithmic axis with a line at 1, and differences a line at 0. Other positive
    values get a logarithmic axis if they differ over 30-fold. An arrow is an open or a far end.
    Of more than 60 rows all are drawn, with only some names and no numbers.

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
        ax.figure.set_size_inches(ROOMY, forest_height(len(table)))  # type: ignore[union-attr]
    ax, values = style.axis_for(ax), table[ENDS].to_numpy()
    null = 1.0 if kind in RATIOS else 0.0 if kind == "difference" else np.nan
    is_log = kind in RATIOS or (kind == "value" and _spans_decades(values))
    _draw_lines(ax, values, null, is_log)
    keys, shared = _keys(_index_in_words(table), table.attrs.get("kind"))
    names = [", ".join(map(format_value, key)) for key in keys.to_numpy(object)]
    is_few = len(table) <= MOST_NAMED
    style.name_lines(ax, names, MOST_NAMED if is_few else MOST_NAMED // 2, letters=56)
    for height, row in enumerate(values if is_few else []):
        text = _numbers(row, floor=0 if is_log else -np.inf)
        ax.text(1.02, height, text, transform=ax.get_yaxis_transform(), va="center")
    ax.set_xlabel(style.label(quantity_of(table, kind) + shared, 70), **style.AS_TEXT)
    ax.set_ylabel(style.label(", ".join(map(str, filter(None, keys.columns)))), **style.AS_TEXT)
    return ax


def forest_picture(table: pd.DataFrame) -> str:
    """Return a table's forest plot as an image's source, no wider than its names need."""
    keys = levels_of(_index_in_words(table)).to_numpy(object)
    is_long = any(len(", ".join(map(format_value, key))) > LONG_NAME for key in keys)
    return picture(partial(forest, table), ROOMY if is_long else WIDE, forest_height(len(table)))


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


def levels_of(index: pd.Index) -> pd.DataFrame:
    """Return a column for each level of an index, whose names may be missing or repeat."""
    levels = index.set_names([*range(index.nlevels)]).to_frame(index=False)
    return levels.set_axis([name or "" for name in index.names], axis=1)


def quantity_of(table: pd.DataFrame, kind: str | None = None) -> str:
    """Name a table's numbers, from what the method that made it recorded."""
    own = table.attrs.get("scale", "value")
    kind, start = kind or own, {"ratio": "Ratio of the ", "difference": "Difference in the "}
    if "kind" not in table.attrs or kind != own:
        return SCALES[kind]
    outcome = outcome_words(table.attrs["outcome"], table.attrs.get("formula", ""))
    words = start.get(kind, "") + feature_words(outcome, table.attrs["kind"], table.attrs.get("at"))
    if (cause := table.attrs.get("cause")) is not None:
        words += f", for the cause {cause}"
    if (given := table.attrs.get("given")) is not None:
        words += f", among those above {format_value(given)}"
    return words[0].upper() + words[1:]


def _effects(fit: Any, kind: str | None) -> tuple[pd.DataFrame, str | None]:
    """Return a regression's ratios, or its slopes if its family has none, and their kind."""
    if not hasattr(fit, "ratios"):
        advice = (
            "cp.plots.estimates draws the parameters of any fit."
            if isinstance(fit, Fit)
            else "A table has the columns estimate, lower and upper. For the draws of your own "
            "PyMC model, use ArviZ's plot_forest."
        )
        raise DataError(
            f"This plot needs a regression or a table of results, not {type(fit).__name__}. "
            + advice
        )
    if not isinstance(fit, Fit):
        table = fit.ratios(kind)
        return table, kind or table.attrs.get("scale", "ratio")
    model: Any = getattr(fit, "_outline", fit)
    regression = model.regression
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
            "formula": regression.dataset.formula,
        }
        return table, None
    if kind in (None, "ratio"):
        # A ratio that involves sigma is not constant if sigma has a formula.
        kinds = [k for k, each in family.ratios.items() if not (each and regression.dataset.others)]
        kind = next(iter(kinds), None)
    return model.ratios(kind), kind


def _index_in_words(table: pd.DataFrame) -> pd.Index:
    """Name the groups of `cp.fit_each` that are only numbers, as in ``sex = 0``."""
    if not (depth := table.attrs.get("group_levels")):
        return table.index
    levels = levels_of(table.index)
    columns = [own for _, own in levels.astype(object).map(format_value).items()]
    names = list(levels.columns)
    # pd.concat({"sex": ..., "old": ...}) has the groups' names as keys, and keeps only the first.
    if names[:2] in (["", ""], ["", columns[0].iloc[0]]):
        columns, names = [columns[0] + " = " + columns[1], *columns[2:]], names[1:]
    else:
        for at, name in enumerate(names[:depth]):
            if name and levels.dtypes.iloc[at].kind in "biuf":
                columns[at], names[at] = f"{name} = " + columns[at], ""
    return pd.MultiIndex.from_arrays(columns, names=names)


def _keys(index: pd.Index, said: str | None) -> tuple[pd.DataFrame, str]:
    """Return the levels of an index that tell its rows apart, and words for any not yet `said`."""
    keys = levels_of(index)
    varies = (keys.nunique(dropna=False) > 1).to_numpy()
    if varies.all() or not varies.any():
        return keys, ""
    same = keys.loc[:, ~varies].astype(object).iloc[0]
    texts = {name: text for name, value in same.items() if (text := format_value(value)) != said}
    words = ", ".join(f"{name} = " * bool(name) + text for name, text in texts.items())
    return keys.loc[:, varies], words and f" ({words})"


def _spans_decades(values: Floats) -> bool:
    """Tell whether the values are positive, and so unlike that a plain axis would hide some."""
    estimates = values[np.isfinite(values[:, 0]), 0]
    is_positive = len(estimates) and estimates.min() > 0 and not (values < 0).any()
    return bool(is_positive and estimates.max() > WIDE_SPAN * estimates.min())


def _extent(values: Floats, null: float) -> tuple[float, float]:
    """Return the range of the estimates, the line of no effect, and all but far ends."""
    finite, centres = values[np.isfinite(values)], np.append(values[:, 0], null)
    if np.isfinite(values[:, 0]).any():
        with np.errstate(invalid="ignore"):
            gaps = np.abs(values[:, 1:] - values[:, :1])
        centres, gaps = centres[np.isfinite(centres)], gaps[(gaps > 0) & (gaps < np.inf)]
        reach = max(np.ptp(centres), FAR * np.median(gaps) if len(gaps) else np.inf)
        finite = finite[(finite >= centres.min() - reach) & (finite <= centres.max() + reach)]
    finite = np.append(finite, [] if np.isnan(null) else null)
    return (finite.min(), finite.max()) if len(finite) else (0.0, 1.0)


def _draw_lines(ax: Axes, values: Floats, null: float, is_log: bool) -> None:
    """Draw the rows, with each open or far end as an arrow at the edge of the axis."""
    natural, heights = np.exp if is_log else np.asarray, np.arange(len(values))
    with np.errstate(divide="ignore"):
        working = np.log(values) if is_log else values
    # Matplotlib's ticks overflow on a logarithmic axis that is any longer.
    extent = np.clip(_extent(working, null - is_log), *((-300, 300) if is_log else (None, None)))
    margin = np.array([-0.06, 0.06]) * (np.ptp(extent) or abs(extent[0]) or 1.0)
    shown = working.clip(*(extent + margin))
    (estimate, lower, upper), is_cut = natural(shown.T), (shown != working).T
    is_few = len(values) <= MOST_NAMED
    ax.hlines(heights, lower, upper, style.BLUE, linewidth=2 if is_few else 0.6)
    estimate = np.where(is_cut[0], np.nan, estimate)
    ax.plot(estimate, heights, "o", color=style.INK, markersize=4.5 if is_few else 1.5)
    for ends, marker, cut in zip((lower, upper), "<>", is_cut[1:], strict=True):
        if (cut := cut & ~np.isnan(ends)).any():
            ax.plot(ends[cut], heights[cut], marker, color=style.BLUE, ms=5 if is_few else 1.5)
    if not np.isnan(null):
        ax.axvline(null, color=style.GREY, linewidth=0.8, zorder=0)
    ax.set_xscale("log" if is_log else "linear")
    ax.set_xlim(*natural(extent + 1.5 * margin))
    if is_log:
        style.plain_log_ticks(ax.xaxis)
    else:
        ax.locator_params(axis="x", nbins=5)


def _numbers(row: Floats, floor: float) -> str:
    estimate, lower, upper = row
    centre, low, high = format_answer(estimate, lower, upper)
    centre = "no estimate" if np.isnan(estimate) else centre
    if np.isnan([lower, upper]).all():
        return centre
    if (lower == floor) != (upper == np.inf):
        return f"{centre} (at most {high})" if lower == floor else f"{centre} (at least {low})"
    return f"{centre} ({low} to {high})"

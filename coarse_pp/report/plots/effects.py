"""Plots of what the predictors and the groups do to the outcome."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.formula.calendar import is_date
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.table import Table, is_categorical
from coarse_pp.regression.answers.fitted import law_of
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.report.formatting import format_value
from coarse_pp.report.plots import style
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.results.fit import Fit

# A cyclic smooth may turn many times along its column.
GRID, SMOOTH_GRID = 60, 200
MOST_LEVELS = 100


def effect(
    fit: Fit,
    column: str | None = None,
    *,
    by: str | None = None,
    kind: str | None = None,
    at: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a feature of the outcome against one predictor, with 95% intervals.

    The other predictors are held at their median or commonest value. With group terms, the
    picture is that of the whole population, unless `by` names their column.

    Parameters
    ----------
    fit : Fit
    column : str
        A column that the formula's right side uses.
    by : str, optional
        Another such column. Each of its levels, of which there may be 8, gets a curve. A number
        gets one at its lower and one at its upper quartile.
    kind : str, optional
        As in ``predict``. The default is the median, or for counts the mean. If some never have the
        event, or the model is one of hazards or odds, it is survival late in the follow-up.
    at : float, optional
        The one value that `kind` needs, such as the time for ``"survival"``.
    ax : Axes, optional
    """
    fit = style.regression_of(fit, takes_levels=True)
    column = style.choose(column, predictors(fit), "predictor")
    if (isinstance(at, str) and not hasattr(fit, "levels")) or np.asarray(at, object).ndim:
        raise DataError("This plot takes one number for at=.")
    if kind is None and (end := horizon(fit)):
        kind, at = "survival", end if at is None else at
    kind = kind or ("mean" if fit.family.discrete else "median")
    rows, names = rows_along(fit, column)
    levels, every = ([], rows) if by is None else _rows_by(fit, rows, column, by)
    is_group = any(by in grouping.by for grouping in fit.dataset.groups)
    found = fit.predict(every, kind, at, groups=None if is_group else "average")
    if len(found) > len(every):
        raise DataError("This plot takes one level for at=.")
    values = found[["estimate", "lower", "upper"]].to_numpy().reshape(-1, len(rows), 3)
    outcome = outcome_words(fit.dataset.outcome, fit.dataset.formula)
    words = feature_words(style.label(outcome, 24), kind.lower(), at)
    if (unit := style.unit_of(fit)) and kind.lower() in ("median", "mean", "quantile"):
        words += f" ({unit})"
    keys = [f"{style.label(by, 14)} = {style.label(format_value(each), 14)}" for each in levels]
    return draw_along(ax, rows[column], names, values, keys, words[0].upper() + words[1:])


def horizon(fit: FormulaFit) -> float | None:
    """Return a round time late in the follow-up, if a median may be infinite or unknown."""
    family = fit.family
    if not fit._has_rows or not (family.proportional or has_survivors(fit)):
        return None
    sets = fit.dataset.observed
    times = np.where(sets.upper < np.inf, sets.upper, sets.lower.clip(0))
    late = np.quantile(times, 0.9, weights=fit.dataset.weights, method="inverted_cdf")
    return float(f"{late or times.max():.2g}")


def has_survivors(fit: FormulaFit) -> bool:
    """Tell whether, by the fit, some never have the event."""
    may = getattr(fit.family, "may_never_fail", False) and fit._has_rows
    return bool(may and law_of(fit, fit.parameter_estimates).lacks_mean().any())


def _rows_by(
    fit: FormulaFit, rows: pd.DataFrame, column: str, by: str
) -> tuple[list, pd.DataFrame]:
    """Repeat the rows for each level of another column."""
    others = [name for name in fit.dataset.columns if name != column]
    levels, _ = compared_values(fit, style.choose(by, others, "other predictor"))
    if len(levels) > len(style.COLOURS):
        raise DataError(f"{by} has {len(levels):,} levels, and by= draws {len(style.COLOURS)}.")
    return levels, pd.concat([rows.assign(**{by: each}) for each in levels], ignore_index=True)


def draw_along(
    ax: Axes | None, grid: pd.Series, names: list[str], values: Floats, keys: list[str], what: str
) -> Axes:
    """Draw a curve for each of the `keys` along a predictor, or a line at each of its `names`.

    `values` are shaped (curves, grid, 3), and `what` is their name. One curve needs no key.
    """
    ax, colours = style.axis_for(ax), style.COLOURS if keys else [style.BLUE]
    nudges = np.linspace(-0.2, 0.2, len(values))
    for own, colour, nudge in zip(values, colours, nudges, strict=False):
        estimate, lower, upper = own.T
        if not names:
            ax.fill_between(grid.to_numpy(), lower, upper, color=colour, alpha=0.25, linewidth=0)
            ax.plot(grid.to_numpy(), estimate, color=colour)
        elif keys:
            ax.hlines(np.arange(len(names)) + nudge, lower, upper, colour)
            ax.plot(estimate, np.arange(len(names)) + nudge, "o", color=colour, markersize=4)
            style.name_lines(ax, names)
        else:
            style.forest(ax, names, own)
    # So few ticks that their labels fit a small picture.
    if is_date(grid) and not names:
        ax.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
    else:
        ax.locator_params(axis="x", nbins=5)
    along, across = (ax.yaxis, ax.xaxis) if names else (ax.xaxis, ax.yaxis)
    along.set_label_text(style.label(grid.name, 28), **style.AS_TEXT)
    across.set_label_text(what, **style.AS_TEXT)
    if keys:
        legend_above(ax, [Line2D([], [], color=colour) for colour in colours[: len(keys)]], keys)
    return ax


def outcome_words(outcome: str, formula: str = "") -> str:
    """Name an outcome in a phrase, where its two ends, "low to high", would read as an interval."""
    return "true value" if " to " in outcome and outcome not in formula else outcome


def feature_words(outcome: str, kind: str, at: Any = None) -> str:
    """Name a kind of prediction, with its point if it has only one."""
    point = "each value" if at is None else format_value(at)
    return {
        "quantile": f"{'' if at is None else f'{point} '}quantile of {outcome}",
        "cdf": f"share with {outcome} up to {point}",
        "at_least": f"share with {outcome} at or above {point}",
        "incidence": f"cumulative incidence by {outcome} {point}",
        "survival": f"share with {outcome} above {point}",
        "hazard": f"hazard at {outcome} {point}",
        "cumulative_hazard": f"cumulative hazard at {outcome} {point}",
        "restricted_mean": f"restricted mean {outcome} up to {point}",
        "remaining_life": f"remaining {outcome}",
        "cured": "cured share",
        "linear": f"linear predictor of {outcome}",
        "gini": f"Gini coefficient of {outcome}",
        "probability": f"share of each {outcome}"
        if at is None
        else f"share with {outcome} {point}",
    }.get(kind, f"{kind} {outcome}")


def group_effects(fit: Fit, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw how far each group departs from the average, in order, with 95% intervals.

    Of more than 100 groups, an evenly spaced selection is drawn, with both extremes.

    Parameters
    ----------
    fit : Fit
    name : str
        ``"clinic"`` for the intercepts of ``(1 + x | clinic)``, and ``"x | clinic"`` for its
        slopes: what the summary has inside ``sd(...)``.
    ax : Axes, optional
    """
    fit = style.of_kind(fit, FormulaFit, "a regression from cp.fit")  # type: ignore[type-abstract]
    terms = varying_effects(fit)
    name = style.choose(name, list(terms), "group effect")
    levels, draws = terms[name]
    means = varying_effects(fit, fit.parameter_estimates.effects)[name][1][0]
    shown = np.argsort(-means, kind="stable")[style.spaced(len(levels), MOST_LEVELS)]
    ends = np.quantile(draws[:, shown], [0.025, 0.975], axis=0)
    ax = style.axis_for(ax)
    names = [style.label(levels[at], 20) for at in shown]
    style.forest(ax, names, np.column_stack([means[shown], *ends]))
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
    family: Any = getattr(fit.family, "timing", fit.family)
    link = "log" if family.log_link else family.parameters[0].link
    ax.set_xlabel(f"Departure from the average{f', {link} scale' * (link != 'identity')}")
    ax.set_ylabel(style.label(name), **style.AS_TEXT)
    return ax


def rows_along(fit: FormulaFit, column: str) -> tuple[pd.DataFrame, list[str]]:
    """Return typical rows in which one predictor varies, and their names unless it is a curve's."""
    distinct = Table.of(fit.dataset.frame[[column]]).columns[column].drop_duplicates().sort_values()
    is_factor = _is_factor(fit, column, distinct)
    if is_factor:
        chosen = style.spaced(len(distinct), MOST_LEVELS)
    else:
        # Only values that were seen, since every transform in the formula accepts those.
        numbers = _in_order(distinct)
        smoothed = columns_of(*(curve.call for curve in fit.regression.smooths))
        size = SMOOTH_GRID if column in smoothed else GRID
        chosen = np.unique(np.searchsorted(numbers, np.linspace(numbers[0], numbers[-1], size)))
        chosen = np.union1d(chosen, style.spaced(len(numbers), size))
    grid = list(distinct.iloc[chosen])
    rows = pd.DataFrame(typical_values(fit) | {column: grid})
    is_named = is_factor or len(grid) <= 2
    return rows, [style.label(format_value(each), 20) for each in grid] if is_named else []


def compared_values(fit: FormulaFit, column: str) -> tuple[list, bool]:
    """Return a factor's levels, the reference first, or a number's quartiles, and which it is."""
    dataset = fit.dataset
    for recipe in dataset.recipes:
        if levels := recipe.levels_of(column):
            return levels, True
    values = Table.of(dataset.frame[[column]]).columns[column]
    distinct = values.drop_duplicates().sort_values()
    is_group = any(column in grouping.by for grouping in dataset.groups)
    if len(distinct) <= 2 or is_group or _is_factor(fit, column, values):
        return distinct.tolist(), True
    low, high = _quantiles(values, dataset.weights, [0.25, 0.75])
    least, greatest = distinct.iloc[[0, -1]].tolist()
    if low == high:
        return [least, greatest], False
    if isinstance(low, float):  # Round, but not past the data, where a transform may fail.
        digits = 1 - int(np.floor(np.log10(high - low)))
        low, high = max(round(low, digits), least), min(round(high, digits), greatest)
    return [low, high], False


def predictors(fit: FormulaFit) -> list[str]:
    """List the columns that the location depends on, apart from those that only name groups."""
    designs = [fit.dataset.mean, *(grouping.design for grouping in fit.dataset.groups)]
    if getattr(fit.family, "may_never_fail", False):  # Who is cured moves the median too.
        designs += fit.dataset.others.values()
    return list(dict.fromkeys(name for design in designs for name in design.recipe.columns))


def varying_effects(
    fit: FormulaFit, draws: list[Floats] | None = None
) -> dict[str, tuple[list[str], Floats]]:
    """Return the levels of each group effect, and the fit's draws or these, by draw and level."""
    draws = draws or fit._plausible_draws.effects
    return {
        name.replace(f"{spread.prefix}sd(", spread.prefix, 1)[:-1]: (
            spread.grouping.levels,
            effects[:, :, at],
        )
        for spread, effects in zip(fit.regression.spreads, draws, strict=True)
        for at, name in enumerate(spread.sd_names)
    }


def typical_values(fit: FormulaFit) -> dict[str, object]:
    """Return the median of each numeric predictor, and the commonest level of each factor."""
    dataset, found = fit.dataset, {}
    names = dict.fromkeys(name for recipe in dataset.recipes for name in recipe.columns)
    weights = dataset.weights if np.ptp(dataset.weights) else None
    for name, values in Table.of(dataset.frame[list(names)]).columns.items():
        if _is_factor(fit, name, values):
            codes, levels = pd.factorize(values, sort=True)
            found[name] = levels[np.bincount(codes, weights).argmax()]
        else:
            found[name] = _quantiles(values, dataset.weights, [0.5])[0]
    return found


def _quantiles(values: pd.Series, weights: Floats, shares: list[float]) -> list:
    """Return quantiles that are among the values, which may be dates."""
    numbers, unequal = _in_order(values), weights if np.ptp(weights) else None
    found = np.quantile(numbers, shares, method="inverted_cdf", weights=unequal)
    return values.iloc[[np.argmax(numbers == each) for each in found]].tolist()


def _in_order(values: pd.Series) -> Floats:
    """Return numbers that are ordered and spaced as the values are, which may be dates."""
    return (values.astype("int64") if is_date(values) else values).to_numpy(float)


def _is_factor(fit: FormulaFit, name: str, values: pd.Series) -> bool:
    if is_categorical(values) or values.dtype.kind not in "fiuM":
        return True
    recipe = fit.dataset.mean.recipe
    coded = [each for each in recipe.factors if each.function == "C"]
    return name in columns_of(*coded)

"""Plots of what the predictors and the groups do to the outcome."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

from coarse_pp.data.types import Floats
from coarse_pp.formula.calendar import is_date
from coarse_pp.formula.table import Table, is_categorical
from coarse_pp.formula.transforms import columns_of
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.report.plots import style
from coarse_pp.results.fit import Fit

GRID = 60
MOST_LEVELS = 100


def effect(fit: Fit, column: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the outcome's median (for counts, its mean) against one predictor, with 95% intervals.

    The other predictors are held at their median or commonest value. With group terms, the
    picture is that of the whole population, averaged over groups.

    Parameters
    ----------
    fit : Fit
    column : str
        A column that the formula's right side uses.
    ax : Axes, optional
    """
    fit = style.regression_of(fit)
    column = style.choose(column, predictors(fit), "predictor")
    rows, names = rows_along(fit, column)
    centre, kind, at = (
        ("Mean", "mean", None) if fit.family.discrete else ("Median", "quantile", 0.5)
    )
    found = fit.predict(rows, kind, at, groups="average")

    ax, outcome = style.axis_for(ax), f"{centre} {style.label(fit.dataset.outcome, 24)}"
    if names:
        style.forest(ax, names, found[["estimate", "lower", "upper"]])
        ax.set_xlabel(outcome, **style.AS_TEXT)
        ax.set_ylabel(style.label(column, 28), **style.AS_TEXT)
    else:
        grid = rows[column].to_numpy()
        ax.fill_between(grid, found["lower"], found["upper"], color=style.PALE_BLUE, linewidth=0)
        ax.plot(grid, found["estimate"].to_numpy(), color=style.BLUE)
        ax.set_xlabel(style.label(column), **style.AS_TEXT)
        ax.set_ylabel(outcome, **style.AS_TEXT)
    tick_sparsely(ax, is_date(rows[column]) and not names)
    return ax


def tick_sparsely(ax: Axes, has_dates: bool) -> None:
    """Put so few ticks on the x axis that their labels fit a small picture."""
    if has_dates:
        ax.xaxis.set_major_locator(ticks := AutoDateLocator(minticks=3, maxticks=7))
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ticks))
    else:
        ax.locator_params(axis="x", nbins=5)


def without_midnight(value: object) -> object:
    """Give a moment that starts a day as that day, and leave all else alone."""
    return value.date() if isinstance(value, pd.Timestamp) and value == value.normalize() else value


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
    link = "log" if fit.family.log_link else fit.family.parameters[0].link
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
        chosen = np.unique(np.searchsorted(numbers, np.linspace(numbers[0], numbers[-1], GRID)))
        chosen = np.union1d(chosen, style.spaced(len(numbers), GRID))
    grid = list(distinct.iloc[chosen])
    rows = pd.DataFrame(typical_values(fit) | {column: grid})
    names = [f"{each:.10g}" if isinstance(each, float) else without_midnight(each) for each in grid]
    return rows, [style.label(name, 20) for name in names] if is_factor or len(grid) <= 2 else []


def predictors(fit: FormulaFit) -> list[str]:
    """List the columns that the location depends on, apart from those that only name groups."""
    designs = [fit.dataset.mean, *(grouping.design for grouping in fit.dataset.groups)]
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
            numbers = _in_order(values)
            median = np.quantile(numbers, 0.5, method="inverted_cdf", weights=weights)
            found[name] = values.iloc[np.argmax(numbers == median)]
    return found


def _in_order(values: pd.Series) -> Floats:
    """Return numbers that are ordered and spaced as the values are, which may be dates."""
    return (values.astype("int64") if is_date(values) else values).to_numpy(float)


def _is_factor(fit: FormulaFit, name: str, values: pd.Series) -> bool:
    if is_categorical(values) or values.dtype.kind not in "fiuM":
        return True
    recipe = fit.dataset.mean.recipe
    coded = [each for each in recipe.factors if each.function == "C"]
    return name in columns_of(*coded)

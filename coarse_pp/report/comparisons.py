"""What each predictor of a regression does to the outcome, as a reader would ask it.

A comparison is between two rows that differ in one column. The gap between their designs says which
coefficients measure it, whatever the coding, splines and interactions. If the column also changes
the distribution's shape, no coefficient does, and the fit's `contrast` is asked.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, NoEstimateError
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.reader import sides
from coarse_pp.formula.syntax import tokenize
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.report.plots.effects import compared_values, horizon, predictors, typical_values
from coarse_pp.report.plots.forests import ENDS
from coarse_pp.results.derived import derive
from coarse_pp.results.propagation import Asked

MOST_LEVELS, MOST_CONTRASTS = 200, 12
# An effect is given at each level of the column that it interacts with, up to so many.
MOST_PARTNER_LEVELS = 4

type Row = dict[str, Any]
# The values to compare in each column, and whether they are a factor's levels.
type Values = dict[str, tuple[list, bool]]


class Measure(NamedTuple):
    """A kind of prediction, or "odds", and whether two of them are compared by their ratio."""

    kind: str
    is_ratio: bool
    at: float | None = None


class Comparison(NamedTuple):
    """A row with a column at a `value`, against one with it at `base`.

    Attributes
    ----------
    step : float or None
        For a straight line, a rise that has this effect wherever it starts.
    where : dict
        The values of the other columns on which the effect depends.
    """

    column: str
    base: Any
    value: Any
    step: float | None
    where: dict[str, Any]


class Effect(NamedTuple):
    """A comparison's estimate and 95% limits. For labels, it is of the odds of one `label`."""

    of: Comparison
    label: Any
    values: Floats
    measure: Measure


def response_calls(fit: AnsweringFit) -> set[str]:
    """Return the functions that the left side of the formula calls."""
    tokens = sides(tokenize(fit.dataset.formula))[0]
    return {name.text for name, after in pairwise(tokens) if after.text == "("}


def is_time(fit: AnsweringFit) -> bool:
    """Tell whether the outcome is a time to an event, so that hazards and survival make sense."""
    calls = response_calls(fit)
    is_unfinished = not fit._has_rows or not fit.regression.sides[1].all()
    return (
        bool(fit.family.proportional)
        or "surv" in calls
        or (
            "hazard" in fit.family.ratios
            and is_unfinished
            and calls.isdisjoint(["flagged", "titre", "dilution"])
        )
    )


def measure_of(fit: AnsweringFit) -> Measure:
    """Choose the ratio or the difference that suits the family."""
    family = fit.family
    if isinstance(fit, CategoricalFit):
        return Measure("odds", True)
    if isinstance(fit, OrdinalFit):
        return Measure("odds", True) if "odds" in family.ratios else Measure("latent", False)
    if family.proportional and not _varying_columns(fit):
        return Measure(family.proportional, True)
    if "hazard" in family.ratios and is_time(fit) and not fit.dataset.others:
        return Measure("hazard", True)
    if end := horizon(fit):  # A median may be infinite.
        return Measure("survival", False, end)
    is_mean = family.discrete or (family.centre == "mean" and "hazard" not in family.ratios)
    return Measure("mean" if is_mean else "median", family.log_link or family.is_positive)


def measures_of(fit: AnsweringFit) -> list[Measure]:
    """List the findings' measures. Where only some effects vary with time, others keep a ratio."""
    constant = [Measure(fit.family.proportional, True)] if fit.family.proportional else []
    return list(dict.fromkeys([*constant, measure_of(fit)]))


def _varying_columns(fit: AnsweringFit) -> list[str]:
    """List the columns that shape the distribution, apart from strata."""
    factors = (each for design in fit.dataset.others.values() for each in design.recipe.factors)
    return columns_of(*(each for each in factors if each.function != "strata"))


def effects(fit: AnsweringFit, measure: Measure) -> list[Effect]:
    """Measure each comparison, apart from those that the model holds fixed."""
    recipe = fit.dataset.mean.recipe
    columns = predictors(fit) if measure.at else recipe.columns
    if ratio := fit.family.proportional:
        changing = _varying_columns(fit)
        columns = [name for name in columns if (name in changing) != (measure.kind == ratio)]
    if not columns:
        return []
    values = {name: _values(fit, name) for name in fit.dataset.columns}
    typical = typical_values(fit) if fit._has_rows else _stand_ins(fit, values)
    try:
        every = [each for name in columns for each in _comparisons(fit, name, typical, values)]
        rows = [
            typical | each.where | {each.column: end}
            for each in every
            for end in (each.base, each.value)
        ]
        design = recipe.apply(pd.DataFrame(rows, columns=list(typical)))
    except DataError:  # Typical values need not go together, as in log(a - b).
        return []
    gaps, shifts = design.matrix[1::2] - design.matrix[::2], np.diff(design.offset)[::2]
    is_shift = np.array([_only_shifts(fit, each.column) for each in every], bool)
    leads = fit.regression.predictors[: fit.family.leads]
    found = np.full((len(every), len(leads), 3), np.nan)
    chosen = is_shift & gaps.any(axis=1)
    for at, lead in enumerate(leads):
        found[chosen, at] = _combinations(fit, measure, lead.names, gaps[chosen], shifts[chosen])
    for row in np.flatnonzero(~is_shift)[:MOST_CONTRASTS]:
        found[row] = _contrast(fit, measure, every[row], rows[2 * row])
    with np.errstate(over="ignore"):
        natural = np.exp(found) if measure.is_ratio else found
    labels = fit.labels[1:] if isinstance(fit, CategoricalFit) else [None]
    varying = np.argwhere(found[..., 1] < found[..., 2])
    return [Effect(every[row], labels[at], natural[row, at], measure) for row, at in varying]


def _comparisons(
    fit: AnsweringFit, column: str, typical: Row, values: Values
) -> Iterator[Comparison]:
    """Compare levels with the first, a round step along a line, or else the quartiles."""
    recipe, partners = fit.dataset.mean.recipe, _partners(fit, column)
    (levels, is_factor), step = values[column], None
    uses = [each for each in (*recipe.factors, *recipe.offsets) if column in columns_of(each)]
    is_bare = [each.column for each in uses] == [column] and not is_factor
    if is_bare and _only_shifts(fit, column) and column not in fit.dataset.origins:
        step = 10.0 ** np.floor(np.log10(levels[1] - levels[0]) + 1e-9) if levels else 1.0
        levels = [typical[column], typical[column] + step]
    elif levels and uses and not is_factor and _are_alike(fit, typical, column, levels):
        levels = fit.dataset.frame[column].agg(["min", "max"]).tolist()
    if not levels or not all(values[name][0] for name in partners):
        return
    held, splits = {name: typical[name] for name in partners}, [dict[str, Any]()]
    if partners and len(own := values[partners[0]][0]) <= MOST_PARTNER_LEVELS:
        splits = [{partners[0]: each} for each in own]
    for value, split in product(levels[1:MOST_LEVELS], splits):
        yield Comparison(column, levels[0], value, step, held | split)


def _are_alike(fit: AnsweringFit, typical: Row, column: str, pair: list) -> bool:
    """Tell whether two values lie on one side of a threshold, as in ``I(age > 80)``."""
    first, second = fit.dataset.mean.recipe.apply(pd.DataFrame(typical | {column: pair})).matrix
    return np.array_equal(first, second)


def _values(fit: AnsweringFit, column: str) -> tuple[list, bool]:
    """Return `compared_values`. A fit that kept no rows knows only its factors' levels."""
    if fit._has_rows:
        return compared_values(fit, column)
    levels = fit.dataset.mean.recipe.levels_of(column)
    return levels, bool(levels)


def _stand_ins(fit: AnsweringFit, values: Values) -> Row:
    """Return some value of each predictor, for a fit that kept no rows."""
    dates = {name: pd.Timestamp(day) for name, day in fit.dataset.origins.items()}
    return {name: levels[0] if levels else 1.0 for name, (levels, _) in values.items()} | dates


def _only_shifts(fit: AnsweringFit, column: str) -> bool:
    """Tell whether a column only shifts or only scales the distribution, keeping its shape."""
    is_shift = isinstance(fit, CategoricalFit) or bool(getattr(fit.family, "centre", ""))
    is_shift |= bool(fit.family.proportional)
    return is_shift and not any(
        column in each.recipe.columns for each in fit.dataset.others.values()
    )


def _partners(fit: AnsweringFit, column: str) -> list[str]:
    """List the other columns on which the effect of one depends."""
    dataset = fit.dataset
    parts = [columns_of(*term) for term in dataset.mean.recipe.terms]
    parts += [columns_of(offset) for offset in dataset.mean.recipe.offsets]
    if not _only_shifts(fit, column) and not fit.family.proportional:
        designs = dataset.others.values() if getattr(fit.family, "centre", "") else dataset.designs
        parts.append([column, *(name for each in designs for name in each.recipe.columns)])
    return list(
        dict.fromkeys(name for part in parts if column in part for name in part if name != column)
    )


def _combinations(
    fit: AnsweringFit, measure: Measure, names: list[str], gaps: Floats, shifts: Floats
) -> Floats:
    """Estimate ``gaps @ coefficients + shifts``, or the log hazard ratios that those give."""
    found, formula = np.empty((len(gaps), 3)), None
    if measure.kind == "hazard":
        formula, known = fit.family.ratios["hazard"], np.log(fit.ratios("hazard")[ENDS])
    else:
        known = fit.summary()[ENDS]
    # A multiple of one coefficient has that coefficient's own interval, as the tables show it.
    is_single = (np.count_nonzero(gaps, axis=1) == 1) & (shifts == 0)
    rows, columns = np.nonzero(gaps * is_single[:, None])
    found[rows] = known.reindex(names).to_numpy()[columns] * gaps[rows, columns, None]
    found[rows, 1:] = np.sort(found[rows, 1:])
    gaps, shifts = gaps[~is_single], shifts[~is_single]

    def combined(p: dict[str, float]) -> Floats:
        change = gaps @ [p[name] for name in names] + shifts
        return (
            formula(change, *(p[each.name] for each in fit.family.parameters[1:]))
            if formula
            else change
        )

    def every_row(values: dict[str, Floats]) -> dict[str, Floats]:
        return values | fit._with_further_rows(values)  # A smooth's coefficients are hidden.

    if len(gaps):
        found[~is_single] = derive(fit._propagator, every_row, combined, Asked())[ENDS]
    return found


def _contrast(fit: AnsweringFit, measure: Measure, each: Comparison, row: Row) -> Floats:
    """Compare two rows of a typical group, and return a ratio as its logarithm."""
    change, table = {each.column: (each.base, each.value)}, pd.DataFrame([row])
    scale, working = ("ratio", np.log) if measure.is_ratio else ("difference", np.asarray)
    with suppress(DataError, NoEstimateError), np.errstate(divide="ignore"):
        found = fit.contrast(
            change, measure.kind, measure.at, scale=scale, data=table, groups="zero"
        )
        return working(found[ENDS].to_numpy())
    return np.full(3, np.nan)

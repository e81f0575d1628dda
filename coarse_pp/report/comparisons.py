"""What each predictor of a regression does to the outcome, as a reader would ask it.

A comparison is between two rows that differ in one column. The two rows' designs show whether a
single coefficient measures it. If not, as with splines and interactions, the fit is asked.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, NoEstimateError
from coarse_pp.formula.reader import sides
from coarse_pp.formula.syntax import tokenize
from coarse_pp.formula.transforms import columns_of
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.report.plots.effects import compared_values, typical_values
from coarse_pp.report.plots.forests import ENDS

MOST_LEVELS = 200
# An effect is given at each level of the column that it interacts with, up to so many.
MOST_PARTNER_LEVELS = 4


class Measure(NamedTuple):
    """A kind of prediction, or "odds", and whether two of them are compared by their ratio."""

    kind: str
    is_ratio: bool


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


def response_calls(fit: AnsweringFit) -> set[str]:
    """Return the functions that the left side of the formula calls."""
    tokens = sides(tokenize(fit.dataset.formula))[0]
    return {name.text for name, after in pairwise(tokens) if after.text == "("}


def is_time(fit: AnsweringFit) -> bool:
    """Tell whether the outcome is a time to an event, so that hazards and survival make sense."""
    calls = response_calls(fit)
    is_unfinished = not fit._has_rows or not fit.regression.sides[1].all()
    return "surv" in calls or (
        "hazard" in fit.family.ratios
        and is_unfinished
        and calls.isdisjoint(["flagged", "titre", "dilution"])
    )


def measure_of(fit: AnsweringFit) -> Measure:
    """Choose the ratio or the difference that suits the family."""
    family = fit.family
    if isinstance(fit, CategoricalFit):
        return Measure("odds", True)
    if "hazard" in family.ratios and is_time(fit) and not fit.dataset.others:
        return Measure("hazard", True)
    is_mean = family.discrete or (family.centre == "mean" and "hazard" not in family.ratios)
    return Measure("mean" if is_mean else "median", family.log_link)


def effects(fit: AnsweringFit, measure: Measure) -> list[Effect]:
    """Measure each comparison, apart from those that the model holds fixed."""
    try:
        typical = typical_values(fit) if fit._has_rows else _stand_ins(fit)
        every = [
            each
            for name in fit.dataset.mean.recipe.columns
            for each in _comparisons(fit, name, typical)
        ]
        rows = [typical | each.where | {each.column: end} for each in every for end in each[1:3]]
        design = fit.dataset.mean.recipe.apply(pd.DataFrame(rows)) if every else None
    except DataError:  # Typical values need not go together, as in log(a - b).
        return []
    if design is None:
        return []
    gaps, shifts = design.matrix[1::2] - design.matrix[::2], np.diff(design.offset)[::2]
    coefficients = fit.ratios("hazard") if measure.kind == "hazard" else fit.summary()
    coefficients = np.log(coefficients[ENDS]) if measure.kind == "hazard" else coefficients[ENDS]
    leads, found = fit.regression.predictors[: fit.family.leads], []
    labels = fit.labels[1:] if isinstance(fit, CategoricalFit) else [None]
    for at, (each, gap, shift) in enumerate(zip(every, gaps, shifts, strict=True)):
        moved = np.flatnonzero(gap)
        if not len(moved):
            continue
        for lead, label in zip(leads, labels, strict=True):
            names = [lead.names[column] for column in moved]
            if len(names) == 1 and not shift and _only_shifts(fit, each.column):
                values = coefficients.loc[names[0]].to_numpy() * gap[moved[0]]
            elif measure.kind == "odds":
                values = _log_odds(fit, dict(zip(names, gap[moved], strict=True)), shift)
            else:
                values = _contrast(fit, each, rows[2 * at], measure)
            values = np.append(values[0], np.sort(values[1:]))
            if values[1] < values[2]:
                with np.errstate(over="ignore"):
                    found.append(
                        Effect(each, label, np.exp(values) if measure.is_ratio else values)
                    )
    return found


def _comparisons(fit: AnsweringFit, column: str, typical: dict[str, Any]) -> Iterator[Comparison]:
    """Compare levels with the first, a round step along a line, or else the quartiles."""
    recipe, partners = fit.dataset.mean.recipe, _partners(fit, column)
    levels, is_factor = _values(fit, column)
    uses = [each for each in recipe.factors if column in columns_of(each)]
    is_line = [each.column for each in uses] == [column] and _only_shifts(fit, column)
    is_line &= column not in columns_of(*recipe.offsets) and not is_factor
    step = None
    if is_line and isinstance(typical[column], int | float | np.number):
        step = 10.0 ** np.floor(np.log10(levels[1] - levels[0]) + 1e-9) if levels else 1.0
        levels = [typical[column], typical[column] + step]
    elif levels and not is_factor and _are_alike(fit, typical, column, levels):
        levels = fit.dataset.frame[column].agg(["min", "max"]).tolist()
    if not levels or not all(_values(fit, name)[0] for name in partners):
        return
    held, splits = {name: typical[name] for name in partners}, [{}]
    if partners and len(own := _values(fit, partners[0])[0]) <= MOST_PARTNER_LEVELS:
        splits = [{partners[0]: each} for each in own]
    for value, split in product(levels[1:MOST_LEVELS], splits):
        yield Comparison(column, levels[0], value, step, held | split)


def _are_alike(fit: AnsweringFit, typical: dict[str, Any], column: str, pair: list) -> bool:
    """Tell whether two values lie on one side of a threshold, as in ``I(age > 80)``."""
    first, second = fit.dataset.mean.recipe.apply(pd.DataFrame(typical | {column: pair})).matrix
    return np.array_equal(first, second)


def _values(fit: AnsweringFit, column: str) -> tuple[list, bool]:
    """Return `compared_values`. A fit that kept no rows knows only its factors' levels."""
    if fit._has_rows:
        return compared_values(fit, column)
    levels = fit.dataset.mean.recipe.levels_of(column)
    return levels, bool(levels)


def _stand_ins(fit: AnsweringFit) -> dict[str, Any]:
    """Return some value of each predictor, for a fit that kept no rows."""
    dates = {name: pd.Timestamp(day) for name, day in fit.dataset.origins.items()}
    found = {name: [*_values(fit, name)[0], 1.0][0] for name in fit.dataset.columns}
    return found | dates


def _only_shifts(fit: AnsweringFit, column: str) -> bool:
    """Tell whether a column only shifts or only scales the distribution, keeping its shape."""
    is_shift = isinstance(fit, CategoricalFit) or bool(fit.family.centre)
    return is_shift and not any(
        column in each.recipe.columns for each in fit.dataset.others.values()
    )


def _partners(fit: AnsweringFit, column: str) -> list[str]:
    """List the other columns on which the effect of one depends."""
    dataset = fit.dataset
    parts = [columns_of(*term) for term in dataset.mean.recipe.terms]
    parts += [columns_of(offset) for offset in dataset.mean.recipe.offsets]
    if not _only_shifts(fit, column):
        designs = dataset.others.values() if fit.family.centre else dataset.designs
        parts.append([column, *(name for each in designs for name in each.recipe.columns)])
    return list(
        dict.fromkeys(name for part in parts if column in part for name in part if name != column)
    )


def _log_odds(fit: AnsweringFit, gaps: dict[str, float], shift: float) -> Floats:
    table = fit.derive(lambda p: shift + sum(p[name] * gap for name, gap in gaps.items()))
    return table[ENDS].to_numpy()[0]


def _contrast(fit: AnsweringFit, each: Comparison, row: dict[str, Any], measure: Measure) -> Floats:
    """Compare two rows of a typical group, and return a ratio as its logarithm."""
    table, at = pd.DataFrame([row]), None
    with suppress(DataError, NoEstimateError), np.errstate(divide="ignore"):
        if measure.kind == "hazard":  # The ratio is the same at any time.
            at = float(np.exp(fit.predict(table, "linear", groups="zero")["estimate"].iloc[0]))
        scale = "ratio" if measure.is_ratio else "difference"
        change = {each.column: (each.base, each.value)}
        found = fit.contrast(change, measure.kind, at, scale=scale, data=table, groups="zero")
        return (np.log if measure.is_ratio else np.array)(found[ENDS].to_numpy()[0])
    return np.full(3, np.nan)

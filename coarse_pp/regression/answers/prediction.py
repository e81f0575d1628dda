"""A feature of the true value's distribution in each row, with its interval."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.level_matrix import telling_columns
from coarse_pp.data.row_numbers import first_rows, number_rows
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError
from coarse_pp.formula.table import Table, as_frame, column_names, numbers_in, select
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.linearised import Linearised, Scatter, has_plain_predictors
from coarse_pp.regression.answers.many_levels import LevelExpansion
from coarse_pp.regression.answers.mixed_rows import MixedRows
from coarse_pp.regression.answers.question import Question
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.draws import Draws, blocks
from coarse_pp.results.propagation import COLUMNS, Asked, LimitPlan

MAX_PREDICTIONS = 50_000_000
# Past this many predictions, intervals use fewer draws.
MANY_PREDICTIONS = 10_000
# A prediction that is averaged over groups counts as this many.
AVERAGING_COST = 10
# Past this many rows, it pays to evaluate the draws only once for rows that are alike.
MANY_ROWS = 200


def predict(
    fit: FormulaFit, question: Question, cases: Cases, data: Any, asked: Asked
) -> pd.DataFrame:
    """Tabulate the answer for each row, at each of the question's points."""
    labels, width, points = cases.labels, question.width, question.points
    if len(labels) * width > MAX_PREDICTIONS:
        what = "labels" if question.name == "probability" else "values of at"
        raise DataError(f"Rows times {what} may be at most {MAX_PREDICTIONS:,}.")
    by_row = {option: _column(fit, data, name, cases) for option, name in question.columns.items()}
    usable = ~np.isnan([np.zeros(len(cases.places)), *by_row.values()]).any(axis=0)
    for option, values in by_row.items():
        question.checked(option, values[usable])
    is_averaged = cases.has_unknown & (cases.groups in (None, "average"))
    cells = int(usable.sum()) * width
    is_costly = (
        cells * max(question.cost, AVERAGING_COST if is_averaged.any() else 1) > MANY_PREDICTIONS
    )
    is_costly |= cases.members * width > MANY_PREDICTIONS and bool(cases.is_coarse.any())
    is_drawn = cases.has_own | (cases.has_unknown & (cases.groups == "new"))
    found = np.full((len(labels), width, len(COLUMNS)), np.nan)
    for chosen, is_smooth, cost in _alike(usable, is_drawn, is_averaged):
        nature = question.nature()
        nature = nature._replace(is_smooth=nature.is_smooth and is_smooth)
        is_plain = nature.is_smooth and has_plain_predictors(cases)
        is_usual = is_plain and not (nature.is_curved or asked.intervals or asked.draws)
        expansion = LevelExpansion.of(fit.regression, fit._propagator) if is_usual else None
        wanted = replace(asked, intervals="wald") if expansion else asked
        plan = fit._propagator.plan(nature, wanted, cells, is_costly)
        if found.shape[-1] != plan.columns:
            found = np.full((len(labels), width, plan.columns), np.nan)
        # Rows that share an interpolation have larger blocks, and each profile is a search.
        size = plan.width * width // max(cost, question.cost) + 1
        size *= -(-cases.members // len(usable))
        answer: Callable[..., Floats] = partial(_answer, plan, question)
        if is_plain and plan.method == "wald" and not plan.draws:
            normals, answer = _linearised(plan, question, cases, expansion)
            size = min(size, normals * width + 1)
        every, twins = chosen, None
        if plan.draws and has_plain_predictors(cases) and len(chosen) > MANY_ROWS:
            chosen, twins = _distinct(cases, by_row, chosen)
        for part in blocks(len(chosen), size, 1 if plan.method == "profile" else 200_000):
            rows = chosen[part]
            own = {option: values[rows] for option, values in by_row.items()}
            some = cases.take(part if len(chosen) == len(usable) else rows)
            places = part if len(chosen) == len(labels) else some.places
            found[places] = answer(some, own).reshape(len(rows), width, -1)
        if twins is not None and len(chosen) < len(every):
            found[cases.places[every]] = found[cases.places[twins]]
    question.announce(fit.uncertainty.statistics is not None)
    if points is not None:
        codes, rows = pd.factorize(labels.to_flat_index(), use_na_sentinel=False)
        inner = [pd.factorize(points.get_level_values(at)) for at in range(points.nlevels)]
        codes = [codes.repeat(width), *(np.tile(at, len(labels)) for at, _ in inner)]
        levels = [rows, *(values for _, values in inner)]
        labels = pd.MultiIndex(levels, codes, names=[labels.name or "row", *points.names])
    about = question.about(fit.dataset.outcome) | {"is_by_row": True}
    return asked.table(found.reshape(len(labels), found.shape[-1]), labels, **about)


def _alike(usable: Mask, is_drawn: Mask, is_averaged: Mask) -> Iterator[tuple[Indices, bool, int]]:
    """Yield the rows that take each method, whether they are smooth, and what each costs."""
    for drawn in (False, True):
        for averaged in (False, True):
            if (chosen := usable & (is_drawn == drawn) & (is_averaged == averaged)).any():
                yield np.flatnonzero(chosen), not drawn, AVERAGING_COST if averaged else 1


def _distinct(cases: Cases, by_row: dict[str, Floats], rows: Indices) -> tuple[Indices, Indices]:
    """Return the rows that repeat no earlier one, and for every row the one that answers for it."""
    assert cases.designs
    columns = [*by_row.values()]
    for design in cases.designs.designs:
        columns += [design.offset, *telling_columns(design.matrix)]
    kinds = number_rows([each[rows] for each in columns])
    firsts = rows[first_rows(kinds)]
    return firsts, firsts[kinds]


def _linearised(
    plan: LimitPlan, question: Question, cases: Cases, expansion: LevelExpansion | None
) -> tuple[int, Callable[..., Floats]]:
    """Return how many numbers the delta method needs for each answer, and its form of `_answer`."""
    scatter = Scatter(cases.regression, plan.propagator.uncertainty.root)
    plain = Linearised(question, cases, plan.propagator.estimates, scatter)
    around = expansion and Linearised(question, cases, expansion.centre, expansion.scatter)

    def answer(some: Cases, by_row: dict[str, Floats]) -> Floats:
        shape = len(some.places), question.width
        found = plan.wald(*(np.broadcast_to(each, shape).ravel() for each in plain(some, by_row)))
        if expansion and around:
            sides = np.flatnonzero(np.isfinite(scores := plan.asked.scores))
            limits = expansion.limits(around, some, by_row, scores[sides])
            found[:, 2 + sides] = limits.reshape(len(sides), -1).T
        return found

    return 2 * (scatter.root.shape[1] + 1), answer


def _answer(plan: LimitPlan, question: Question, cases: Cases, by_row: dict[str, Floats]) -> Floats:
    def quantity(mixed: MixedRows, draws: Draws) -> Floats:
        values = mixed.answers(question, draws, by_row)
        shape = len(draws.values), len(cases.places), question.width
        return np.broadcast_to(values, shape).reshape(shape[0], -1)

    is_posterior = plan.propagator.uncertainty.statistics is not None
    if not is_posterior:
        question.watch(cases.predictors(plan.propagator.estimates), is_estimate=True)
    mixed = MixedRows.of(cases, plan.propagator.estimates, question)
    found = plan.answer(partial(quantity, mixed))
    if cases.groups == "new" and is_posterior and not plan.asked.draws:
        typical = replace(mixed, members=replace(mixed.members, groups="zero"))
        found[:, 0] = plan.answer(partial(quantity, typical))[:, 0]
    return found


def _column(fit: FormulaFit, data: Any, name: str, cases: Cases) -> Floats:
    """Read a column of numbers in the complete rows."""
    if not len(cases.places):
        return np.empty(0)
    if data is None and name not in column_names(fit.dataset.frame, [name]):
        raise DataError(
            f"The fit keeps only the columns that it used. For {name!r}, pass the table."
        )
    frame = select(fit.dataset.frame if data is None else as_frame(data), [name])
    values = numbers_in(Table.of(frame).columns[name])
    return values if data is None else values[cases.places]

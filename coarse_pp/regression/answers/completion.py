"""Values for the coarse predictors of fitted rows, given all that each row shows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.errors import DataError
from coarse_pp.families.joint import nodes_of, taken
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, blocks, generator, people

CELLS = 20_000


def impute_predictors(fit: FormulaFit, draws: int, seed: int | None) -> dict[str, Floats]:
    """Draw each person's coarse predictors, each shaped (draws, `imputed_rows`)."""
    dataset, columns = fit.dataset, fit.imputed_rows
    if not dataset.coarse:
        raise DataError("This fit has no coarse predictor. Name one in coarse=.")
    chosen, rng = fit._choose_draws(draws, len(columns), seed)
    found = np.full((len(dataset.coarse), draws, len(columns)), np.nan)
    found[..., dataset.kept[columns]] = drawn_values(
        fit.regression, fit._plausible_draws, chosen, people(dataset.counts), rng
    )
    return {each.reading.name: own for each, own in zip(dataset.coarse, found, strict=True)}


def drawn_values(
    regression: Regression, draws: Draws, chosen: Indices, rows: Indices, rng: np.random.Generator
) -> Floats:
    """Draw them under the `chosen` draws, shaped (predictors, chosen, rows). There may be none."""
    found = np.empty((len(regression.dataset.coarse), len(chosen), len(rows)))
    if not found.size:
        return found
    sets = regression.likelihood.sets[rows]
    found[:], coarse = sets.lower[:, None], np.flatnonzero(sets.depths)
    for some in blocks(len(chosen), len(coarse), CELLS) if len(coarse) else ():
        for part in blocks(len(coarse), 1, CELLS):
            tiled: Any
            tiled, eta = regression.tiled(draws.take(chosen[some]), rows[coarse[part]])
            values = tiled.family.drawn(tiled.sets, eta, rng).lower
            found[:, some, coarse[part]] = values.reshape(len(found), some.stop - some.start, -1)
    return found


def eta_given(
    regression: Regression, draws: Draws, rows: Rows, values: Floats | None = None
) -> list[Floats]:
    """Return the outcome's linear predictors at these values of the coarse ones, or drawn ones."""
    if not regression.joining:
        return regression.eta(draws, rows)
    likelihood: Any = regression.likelihood
    eta, sets = regression.every_eta(draws, rows), likelihood.sets
    if values is None:
        every = np.arange(len(draws.values))
        values = drawn_values(regression, draws, every, sets.rows[rows], generator(0))
    places = np.tile(sets.rows[rows], len(draws.values))
    moves = sets.changes(places, values.reshape(len(values), -1))
    moved = likelihood.family.moved_by(moves.reshape(len(moves), *values.shape[1:]), eta)
    return moved[: len(regression.predictors)]


def mean_over_values(
    regression: Regression,
    draw: Draws,
    rows: Rows,
    function: Callable[[list[Floats], Rows], Floats],
) -> Floats:
    """Average over any coarse predictors some columns, a `function` of `eta` and of fitted rows."""
    if not regression.joining:
        return function(regression.eta(draw, rows), rows)
    joint: Any = regression.likelihood.family
    sets, eta = regression.likelihood.sets[rows], [e[0] for e in regression.every_eta(draw, rows)]
    found = np.zeros(0)
    for owner, exact, logs in nodes_of(sets, eta, joint.exact_rows):
        moved = joint.moved(exact, taken(eta, owner))[: len(regression.predictors)]
        columns = function([each[None] for each in moved], exact.rows)
        found = found if found.size else np.zeros((len(sets), columns.shape[1]))
        np.add.at(found, owner, np.nan_to_num(columns) * np.exp(logs)[:, None])
    return found

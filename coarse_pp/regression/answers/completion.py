"""Values for the coarse predictors of fitted rows, given all that each row shows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.errors import DataError
from coarse_pp.families.joint import nodes_of
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws, blocks, people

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


def eta_given(regression: Regression, draws: Draws, rows: Rows, values: Floats) -> list[Floats]:
    """Return the outcome's linear predictors where the coarse ones have these values."""
    if not len(values):
        return regression.eta(draws, rows)
    likelihood: Any = regression.likelihood
    eta, sets = regression.every_eta(draws, rows), likelihood.sets
    places = np.tile(sets.rows[rows], len(draws.values))
    moves = sets.changes(places, values.reshape(len(values), -1))
    moved = likelihood.family.moved_by(moves.reshape(len(moves), *values.shape[1:]), eta)
    return moved[: len(regression.predictors)]


def weighted_rows(
    regression: Regression, draw: Draws, rows: Rows
) -> Iterator[tuple[Indices, list[Floats], Floats]]:
    """Yield exact rows that stand for these: their owners among them, predictors and shares."""
    eta, own = regression.every_eta(draw, rows), regression.likelihood.take(rows)
    if not regression.joining:
        yield np.arange(len(own.weights)), eta, np.ones(len(own.weights))
        return
    joint: Any = own.family
    first = [each[0] for each in eta]
    for owner, exact, logs in nodes_of(joint.seen(own.sets), first, joint.exact_rows):
        taken = [each if each.shape[1] == 1 else each[:, owner] for each in eta]
        yield owner, joint.moved(exact, taken)[: len(regression.predictors)], np.exp(logs)

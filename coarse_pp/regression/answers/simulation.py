"""True values drawn inside their sets, and whole tables drawn from the model."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from coarse_pp.data.delays import Delays
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import FOREVER, Floats, Indices
from coarse_pp.errors import DataError
from coarse_pp.regression.answers.completion import drawn_values
from coarse_pp.regression.answers.delays import replicate_delays
from coarse_pp.regression.answers.fitted import law_of, window_ends
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.layers import Choices
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.draws import blocks, people, shares, spaced_people

MAX_REPLICATES = 100_000
# A table of counts is replicated with at most this many people, or one for each of its rows.
MAX_PEOPLE = 1_000_000


def impute(fit: FormulaFit, draws: int, seed: int | None) -> Floats:
    """Draw each person's true value, shaped (draws, `imputed_rows`)."""
    dataset, columns = fit.dataset, fit.imputed_rows
    chosen, rng = fit._choose_draws(draws, len(columns), seed)
    found, rows = np.full((draws, len(columns)), np.nan), people(dataset.counts)

    def ends(law: Law, part: slice) -> Any:
        found = []
        for values in zip(*np.broadcast_arrays(*law.values), strict=True):
            choices = Choices.of(fit.regression, Law(law.family, values), rows[part])
            at = choices.drawn(np.arange(len(rows[part])), rng)
            found.append([choices.lower[at], choices.upper[at]])
            if len(choices.lower) == 1:  # Then every draw has the same.
                break
        return np.swapaxes(found, 0, 1)

    _fill(found, np.flatnonzero(dataset.kept[columns]), fit, rows, ends, chosen, rng)
    return found


def replicate(fit: FormulaFit, draws: int, seed: int | None) -> list[Intervals]:
    """Draw tables like the fitted one, with an entry for each person."""
    if fit.dataset.rule is None:
        raise DataError(
            "Replicates need the rule that turns a true value into its set, and these data do not "
            "show it: the table does not say what a row would have held had its value been "
            "different. Use residuals() or family_check(), which need no rule."
        )
    weights = fit.dataset.weights
    rows = spaced_people(weights, max(MAX_PEOPLE, len(weights)))
    chosen, rng = fit._choose_draws(draws, len(rows), seed)
    if draws > MAX_REPLICATES:
        raise DataError(f"draws may be at most {MAX_REPLICATES:,}.")
    if isinstance(fit.dataset.observed, Delays):
        return list(replicate_delays(fit, rows, chosen, rng))
    start, end = (np.broadcast_to(each, len(rows)) for each in window_ends(fit, rows))
    values = np.empty((draws, len(rows)))
    _fill(values, np.arange(len(rows)), fit, rows, lambda _, at: (start[at], end[at]), chosen, rng)
    tables = map(fit.dataset.rule.rows(rows).coarsen, values.clip(max=FOREVER))
    if fit.family.may_never_fail:
        tables = map(partial(_with_survivors, fit.dataset.observed), tables)
    return [Intervals(np.maximum(t.lower, start), np.minimum(t.upper, end)) for t in tables]


def _with_survivors(observed: Intervals, table: Intervals) -> Intervals:
    """Censor at the last recorded time those who never fail, if the rule has not censored them."""
    ends, is_never = np.asarray(observed), table.lower > FOREVER / 2
    last = ends[np.isfinite(ends)].max()
    return Intervals(np.where(is_never, last, table.lower), np.where(is_never, np.inf, table.upper))


def _fill(
    out: Floats,
    columns: Indices,
    fit: FormulaFit,
    rows: Indices,
    ends: Callable[[Law, slice], Any],
    chosen: Indices,
    rng: np.random.Generator,
) -> None:
    """Draw values between the ends, under the chosen parameters for each row of `out`."""
    predictors = drawn_values(fit.regression, fit._plausible_draws, chosen, rows, rng)
    for some in blocks(len(out), len(rows)):
        parameters = fit._plausible_draws.take(chosen[some])
        for part in blocks(len(rows), Choices.count(fit.regression)):
            law = law_of(fit, parameters, rows[part], values=predictors[:, some, part])
            lower, upper = ends(law, part)
            values = law.within(lower, upper, shares(rng, law.shape))
            out[some, columns[part]] = values

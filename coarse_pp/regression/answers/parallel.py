"""Whether each term has the same effect at every cut point: a score test of parallel lines."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.family import Bounds
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.hazards.proportionality import TOGETHER
from coarse_pp.regression.plausible import free_columns
from coarse_pp.results.draws import blocks
from coarse_pp.results.uncertainty import p_value

MOST_COEFFICIENTS, MOST_PRODUCTS = 1_000, 1e11
# A direction with less than this share of the greatest information is not tested.
UNSEEN = 1e-9


def parallel_check(fit: FormulaFit) -> pd.DataFrame:
    """Test each term against letting it change the width of every inner level."""
    dataset, family = fit.dataset, fit.family
    if dataset.groups or dataset.coarse or dataset.window is not None:
        raise DataError("This check takes no group terms, coarse predictors or truncation.")
    terms = {name: ats for name, ats in dataset.mean.terms.items() if name != "Intercept"}
    inner = len(family.combined) - 1
    tested = [at for ats in terms.values() for at in ats] if inner else []
    count = len(fit.uncertainty.free) + inner * len(tested)
    if count > MOST_COEFFICIENTS or count**2 * inner * len(dataset.weights) > MOST_PRODUCTS:
        raise DataError("There are too many levels, terms and rows for this check.")
    rows = {}
    if tested:
        scores, variance = _efficient_scores(fit, tested)
        for name, ats in (terms | {TOGETHER: tested} if len(terms) > 1 else terms).items():
            own = np.tile(np.isin(tested, ats), inner)
            sizes, axes = np.linalg.eigh(variance[np.ix_(own, own)])
            is_seen = sizes > UNSEEN * dataset.weights.sum()
            statistic, df = (
                np.sum((scores[own] @ axes)[is_seen] ** 2 / sizes[is_seen]),
                sum(is_seen),
            )
            is_testable = 0 < df < fit.uncertainty.df
            rows[name] = (
                statistic,
                df,
                p_value(statistic, df, fit.uncertainty.df) if is_testable else np.nan,
            )
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="term"), ["statistic", "df", "p_value"])
    return table.astype({"statistic": float, "df": int, "p_value": float})


def _efficient_scores(fit: FormulaFit, tested: list[int]) -> tuple[Floats, Floats]:
    """Return the new coefficients' scores, less what the fitted ones explain, and their variance.

    The information is that which exact answers are expected to carry, less what the ranges hide.
    """
    dataset, family, weights = fit.dataset, fit.family, fit.dataset.weights
    free = free_columns(fit.regression, fit.uncertainty)
    matrices = [
        each.matrix[:, own] for each, own in zip(fit.regression.predictors, free, strict=True)
    ]
    fitted = [np.broadcast_to(_whitened(each), (len(weights), each.shape[1])) for each in matrices]
    new = dataset.mean.matrix[:, tested]
    new = new - np.average(new, axis=0, weights=weights)
    new /= np.sqrt(np.average(new**2, axis=0, weights=weights)).clip(1e-300)
    # Moving every cut alike is the term's own effect, so one anchor stays.
    cuts = [at for at in range(1, len(matrices) - family.has_sigma)]
    if family.is_anchored:
        del cuts[family.anchors[0]]
    eta = np.broadcast_arrays(*(each[0] for each in fit.regression.eta(fit.parameter_estimates)))

    def scored(sets: Bounds, rows: slice) -> tuple[Floats, Floats]:
        logs, *slopes = family.rows(sets, [each[rows] for each in eta])
        parts = [each[rows] * slope[:, None] for each, slope in zip(fitted, slopes, strict=True)]
        return np.exp(logs), np.hstack([*parts, *(new[rows] * slopes[at][:, None] for at in cuts)])

    known = sum(map(len, free))
    size = known + len(cuts) * len(tested)

    def observed() -> Iterator[tuple[slice, Floats, Floats]]:
        for rows in blocks(len(weights), size):
            yield rows, *scored(dataset.observed[rows], rows)

    information, total = np.zeros((size, size)), np.zeros(size)
    for rows, masses, scores in observed():
        sets = dataset.observed[rows]
        total += weights[rows] @ scores
        information += scores.T * (weights[rows] * ~sets.is_exact) @ scores
        for level in np.flatnonzero(family.has_mass):
            chances, own = scored(Bounds(*np.full((2, len(sets)), float(level))), rows)
            is_inside = (sets.lower <= level) & (level <= sets.upper) & ~sets.is_exact
            information += own.T * (weights[rows] * chances * (1 - is_inside / masses)) @ own
    explained = np.linalg.lstsq(information[:known, :known], information[:known, known:])[0]
    turn = np.vstack([-explained, np.eye(size - known)])
    if not (design := dataset.design):
        return total @ turn, turn.T @ information @ turn
    left = np.vstack([scores @ turn for *_, scores in observed()])
    left = design.deviations((left - total @ turn / weights.sum()) * weights[:, None])
    return total @ turn, left.T @ left


def _whitened(matrix: Floats) -> Floats:
    """Return orthogonal columns with the same span, whatever the predictors' units."""
    return np.linalg.qr(matrix)[0] * np.sqrt(len(matrix)) if matrix.size else matrix

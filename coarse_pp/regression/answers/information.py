"""The share of each parameter's information that coarsening took away.

By the identity of Louis (1982), exact data would carry the observed information plus the variance
of the exact-data score inside each set. Both are found for each row's predictors, and then
carried to the coefficients.
"""

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from coarse_pp.data.delays import Delays
from coarse_pp.data.heaps import Heaps
from coarse_pp.data.types import Floats
from coarse_pp.families.family import Bounds
from coarse_pp.regression.answers.delays import missing_information
from coarse_pp.regression.answers.group_information import covariance, lost_under_groups
from coarse_pp.regression.answers.joint_information import jointly_lost
from coarse_pp.regression.answers.law import COUNT_PIECES, Law
from coarse_pp.regression.answers.layers import Choices
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.plausible import free_columns
from coarse_pp.results.draws import blocks, generator, shares

# Past this many coarse rows, all but the heaviest get `RANDOM_POINTS` in place of a full rule.
MAX_INTEGRATED_ROWS = 10_000
RANDOM_POINTS = 2

# The tanh-sinh rule on (0, 1), which copes with scores that are unbounded at an open end.
_STEPS = np.linspace(-3, 3, 31)[:, None]
_NODES = 1 / (1 + np.exp(-np.pi * np.sinh(_STEPS)))
_WEIGHTS = np.cosh(_STEPS) * _NODES * (1 - _NODES)


def information_lost(fit: FormulaFit) -> pd.Series:
    """Return 1 - (variance with exact data) / (variance with these data) for each free row."""
    curves = {name for each in fit.regression.smooths for name in each.coefficients + each.names}
    names = [name for name in fit.uncertainty.free if name not in curves]
    lost = pd.Series(np.nan, names, name="information_lost")
    is_exact = fit.dataset.observed.is_exact.all()
    if fit.dataset.coarse and not lost.empty:
        return jointly_lost(fit, None if is_exact else _missing)
    if is_exact or lost.empty:
        return lost.fillna(0.0)
    if fit.regression.spreads:
        return lost_under_groups(fit).reindex(names)
    with np.errstate(all="ignore"):
        coarse, ideal = _variances_by_row(fit)
    return (1 - ideal / coarse).clip(0, 1).reindex(lost.index).rename(lost.name)


def _variances_by_row(fit: FormulaFit) -> list[pd.Series]:
    """Return each parameter's variance with these data, and with exact data, where it is known."""
    likelihood = fit.regression.likelihood
    eta = [each[0] for each in np.broadcast_arrays(*fit.regression.eta(fit.parameter_estimates))]
    observed = -np.array([*likelihood.family.bends(likelihood.sets, eta, range(len(eta)))])
    exact = observed + _missing(fit, Law(fit.family, fit.family.natural(eta)))
    return _variances(fit, [observed, exact])


def _missing(fit: FormulaFit, law: Law) -> Floats:
    """Return the covariance of the exact-data score in each row's set, shaped (k, k, rows)."""
    observed = fit.dataset.observed
    if isinstance(observed, Delays):
        return missing_information(fit, law)
    if not isinstance(observed, Heaps):
        return _within(fit, law, observed)
    # The score varies between the intervals of the steps, and within each.
    choices = Choices.of(fit.regression, law, slice(None))
    chances = np.exp(choices.log_chances)
    slopes = np.where(chances > 0, law.rows(choices.lower, choices.upper)[1:], 0)
    slopes -= np.sum(chances * slopes, axis=1, keepdims=True)
    found = np.einsum("ilr,jlr->ijr", chances * slopes, slopes)
    for lower, upper, chance in zip(choices.lower, choices.upper, chances, strict=True):
        found += chance * _within(fit, law, Bounds(np.where(chance > 0, lower, upper), upper))
    return found


def _within(fit: FormulaFit, law: Law, observed: Bounds) -> Floats:
    """Return that covariance for one interval in each row."""
    rng = generator(0)
    coarse = rng.permutation(np.flatnonzero(observed.lower < observed.upper))
    coarse = coarse[np.argsort(-fit.dataset.weights[coarse], kind="stable")]
    found = np.zeros((len(law.values), len(law.values), len(observed.lower)))
    for rows, size in zip(np.split(coarse, [MAX_INTEGRATED_ROWS]), (0, RANDOM_POINTS), strict=True):
        for block in blocks(len(rows), size or COUNT_PIECES):
            at = rows[block]
            part = Law(law.family, [each[at] for each in law.values])
            lower, upper = observed.lower[at], observed.upper[at]
            if size:
                strata = (np.arange(size)[:, None] + shares(rng, (size, len(at)))) / size
                values = part.within(lower, upper, strata)
                scores, weights = part.exact_rows(values)[1:], np.ones((size, 1))
            else:
                scores, weights = _integration_rule(part, lower, upper)
            # The set's own score is the mean of those inside it.
            scores = scores - part.rows(lower, upper)[1:, None]
            weighted = scores * (weights / weights.sum(axis=0))
            found[:, :, at] = np.einsum("ipr,jpr->ijr", weighted, scores)
    return found


def _integration_rule(law: Law, lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return scores at points across each set, shaped (k, points, rows), and their weights."""
    if law.family.may_never_fail:  # Those who never do are a point of their own.
        top = np.minimum(upper, law.last_failure)
        # Nearer to 1, rounding would take a node to the last of all times.
        values = law.within(lower, top, _NODES.clip(max=1 - 1e-9))
        rows = np.hstack([law.rows(values, values), law.rows(top, np.inf)[:, None]])
        logs = np.array([law.log_mass(lower, top), law.log_mass(top, upper)])
        fails, never = np.exp(logs - logs.max(axis=0))
        return rows[1:], np.vstack([fails * _WEIGHTS / _WEIGHTS.sum(), never])
    if not law.family.discrete:
        values = law.within(lower, upper, _NODES)
        return law.rows(values, values)[1:], _WEIGHTS
    pieces = law.rows(*law.pieces(lower, upper))
    return pieces[1:], np.exp(pieces[0] - pieces[0].max(axis=0))


def _variances(fit: FormulaFit, informations: list[Floats]) -> list[pd.Series]:
    """Turn each array of the rows' information into the variance of each parameter."""
    weights, estimates = fit.dataset.weights, fit.uncertainty.table["estimate"]
    names, columns, roots = [], {}, []
    for at, free in enumerate(free_columns(fit.regression, fit.uncertainty)):
        predictor = fit.regression.predictors[at]
        chosen = [predictor.names[column] for column in free]
        if chosen and np.isfinite(estimates[chosen]).all():
            matrix = np.broadcast_to(predictor.matrix[:, free], (len(weights), len(free)))
            # Orthonormal columns keep the inverse accurate whatever the predictors' units.
            columns[at], triangle = np.linalg.qr(matrix)
            names += chosen
            roots.append(_inverse_or_nan(triangle, np.linalg.norm(matrix, axis=0)))
    if not names:
        return [pd.Series(dtype=float)] * len(informations)
    root, found = block_diag(*roots), []
    # A smooth's penalty is information that either kind of data has.
    curves = fit.regression.smooths
    sds = {name: estimates[each.names[0]] for each in curves for name in each.penalised}
    penalty = root / np.array([[sds.get(name, np.inf)] for name in names])
    for information in informations:
        information *= weights
        total = penalty.T @ penalty + np.block(
            [[columns[i].T * information[i, j] @ columns[j] for j in columns] for i in columns]
        )
        found.append(pd.Series(np.sum(root @ covariance(total) * root, axis=1), names))
    return found


def _inverse_or_nan(triangle: Floats, lengths: Floats) -> Floats:
    """Invert the triangle of a QR factorisation, unless its columns are collinear."""
    if len(triangle) < len(lengths) or np.any(np.abs(np.diag(triangle)) <= 1e-13 * lengths):
        return np.full((len(lengths), len(lengths)), np.nan)
    return np.linalg.inv(triangle)

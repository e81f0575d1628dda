"""What every answer takes from a fit: its parameters, its rows in blocks, and their labels."""

from typing import TYPE_CHECKING

import numpy as np

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.formula.dataset import Designs
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.groups.effects import effects_given, plausible_sds
from coarse_pp.regression.specification import ALL, Draws
from coarse_pp.results.draws import generator, shares

if TYPE_CHECKING:
    from coarse_pp.regression.result import RegressionFit


def law_of(
    fit: "RegressionFit", draws: Draws, rows: Rows = ALL, designs: Designs | None = None
) -> Law:
    """Return the law of each row under each draw, shaped (draws, rows)."""
    return Law(fit.family, *fit.regression.row_parameters(draws, rows, designs))


def group_sd(fit: "RegressionFit", draws: Draws, rows: Rows, columns: list[Floats]) -> Floats:
    """Return the sd of what group effects add to mu, shaped (draws, rows or 1).

    `columns` has the design matrix of each grouping's effects.
    """
    variance = np.zeros((1, 1))
    for root, matrix in zip(fit.regression.group_roots(draws.values), columns, strict=True):
        own = matrix[rows]
        own = own[:1] if np.all(own == own[0]) else own
        variance = variance + sum((axis @ own.T) ** 2 for axis in np.moveaxis(root, -1, 0))
    return np.sqrt(variance)


def plausible_draws(fit: "RegressionFit") -> Draws:
    """Return the draws of the parameters, bent towards the likelihood if they are normal."""
    draws, shape = fit.parameter_draws, str(fit.family.shape)
    if fit.diagnostics:
        return draws
    values, profiles = draws.values.copy(), fit.uncertainty.profiles
    if fit.family.limit:
        _make_reciprocal_normal(fit, values, shape)
    spread = "sigma" if fit.family.has_sigma or fit.family.limit else shape
    if spread in profiles and not fit.dataset.groups:
        _follow_profile(fit, values, spread)
    if fit.dataset.groups:
        values[:, -1] = plausible_sds(fit.uncertainty)
    return Draws(values, draws.effects)


def _make_reciprocal_normal(fit: "RegressionFit", values: Floats, name: str) -> None:
    """Redraw a shape that may be infinite, whose likelihood is nearly normal in its reciprocal.

    On the log scale, a large and vague nu would give draws near 0, which the data rule out.
    """
    at = fit.regression.names.index(name)
    estimate, least, greatest = fit.uncertainty.table.iloc[at][["estimate", "least", "greatest"]]
    if np.isfinite(estimate):
        with np.errstate(divide="ignore"):
            reciprocal = (1 - np.log(values[:, at].clip(1e-300) / estimate)) / estimate
            values[:, at] = np.clip(1 / reciprocal.clip(0), least, greatest)


def _follow_profile(fit: "RegressionFit", values: Floats, name: str) -> None:
    """Redraw the spread from its profile, and scatter the coefficients about the profile's path."""
    at, free = fit.regression.names.index(name), free_columns(fit)[0]
    estimates, errors = fit.uncertainty.table[["estimate", "std_error"]].to_numpy().T
    scores = (
        np.log((values[:, at] / estimates[at]).clip(1e-300, 1e300)) * estimates[at] / errors[at]
    )
    moves = values[:, free] - estimates[free]
    scatter = moves - np.outer(scores, scores @ moves / (scores @ scores))
    widening, *path = fit.uncertainty.profiles[name].draws(scores)
    values[:, at] = np.exp(path[at])
    values[:, free] = np.array(path)[free].T + scatter * np.exp(widening)[:, None]


def reference_draw(fit: "RegressionFit") -> Draws:
    """Return the parameters at which to judge the fit: the estimates, or with groups one draw.

    Estimated effects absorb part of each row's noise, and leave residuals that are too small.
    Drawn effects leave residuals with the law that the true effects would.
    """
    if not fit.dataset.groups:
        return fit.parameter_estimates
    if fit.diagnostics:
        return fit.parameter_draws.take(slice(-1, None))
    values, (estimates,) = fit.parameter_estimates
    chances = shares(generator(fit.seed).spawn(1)[0], estimates.shape[:2])
    return Draws(values, [effects_given(fit.regression, values, chances)])


def free_columns(fit: "RegressionFit") -> list[Indices]:
    """Return the columns of each predictor whose coefficients were estimated."""
    free = fit.uncertainty.table["free"]
    return [np.flatnonzero(free[each.names]) for each in fit.regression.predictors]


def window_ends(fit: "RegressionFit", rows: Rows = ALL) -> tuple[Floats, Floats]:
    """Return the ends of the values at which these rows could have been in the table."""
    window = fit.dataset.window
    if window is None:
        return np.array(-np.inf), np.array(np.inf)
    return window.lower[rows], window.upper[rows]

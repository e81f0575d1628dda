"""What every answer takes from a fit: its parameters, its rows in blocks, and their labels."""

from typing import TYPE_CHECKING

import numpy as np

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.formula.dataset import Designs
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.working_model import WorkingModel
from coarse_pp.regression.groups.effects import effects_given
from coarse_pp.regression.specification import ALL, Draws
from coarse_pp.results.draws import along_profile, blocks, generator, normal_scores, shares

if TYPE_CHECKING:
    from coarse_pp.regression.result import RegressionFit

# Student's interval over Wald's, for two rows' mean. A profile that levels off would give infinity.
MOST_GROWTH = 9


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
    """Return the draws of the parameters, bent towards the likelihood if they are normal.

    Each scale parameter is redrawn from its profile, at the rank of its normal draw. The
    coefficients follow the profiles' paths, and scatter about them as widely as those scales imply.
    """
    draws, family, table = fit.parameter_draws, fit.family, fit.uncertainty.table
    if fit.diagnostics:
        return draws
    values, names, free = draws.values.copy(), fit.regression.names, free_columns(fit)[0]
    if family.limit:
        _make_reciprocal_normal(fit, values, str(family.shape))
    if fit.dataset.scale:
        _widen_like_the_profiles(fit, values)
    sds = [name for each in fit.regression.spreads for name in each.sd_names]
    scale = "sigma" if family.has_sigma or family.limit else str(family.shape)
    profiles = {
        name: each for name, each in fit.uncertainty.profiles.items() if name in [scale, *sds]
    }
    if not profiles and not sds:
        return Draws(values, [])
    estimates, growth = table["estimate"].to_numpy()[free], np.ones(len(values))
    centres, scatter = np.tile(estimates, (len(values), 1)), values[:, free] - estimates
    for name, profile in profiles.items():
        scores = normal_scores(values[:, at := names.index(name)])
        widening, *path = along_profile(profile, scores)
        values[:, at] = np.exp(path[at])
        # The path replaces the part of the scatter that went with the normal draws.
        scatter -= np.outer(scores, scores @ scatter / (scores @ scores))
        centres += np.array(path)[free].T - estimates
        if not sds:
            growth = np.exp(widening)
        elif name == scale:  # A shape that stands in for sigma is about 1 / sigma**2.
            growth = (values[:, at] / table["estimate"][name]) ** (1 if family.has_sigma else -0.5)
    if sds:
        return _with_groups(fit, values, centres, scatter, growth)
    values[:, free] = centres + growth[:, None] * scatter
    return Draws(values, [])


def _widen_like_the_profiles(fit: "RegressionFit", values: Floats) -> None:
    """Allow for a small sample where sigma has a formula, and so no single profile to follow.

    The coefficients' profiles show by how much Student's intervals exceed Wald's. About half of
    that, on the log scale, is the bias of sigma.
    """
    (mean, scale, _), uncertainty = fit.regression.predictors, fit.uncertainty
    if not (rows := [name for name in mean.names if name in uncertainty.profiles]):
        return
    profile, wald = (uncertainty.summary(0.95, kind).loc[rows] for kind in ("profile", "wald"))
    ratios = (profile["upper"] - profile["lower"]) / (wald["upper"] - wald["lower"])
    growth, size = np.clip(ratios.median(), 1, MOST_GROWTH), len(mean.names) + len(scale.names)
    estimates = uncertainty.estimates[:size]
    values[:, :size] = estimates + growth * (values[:, :size] - estimates)
    if scale.intercept in uncertainty.free:
        values[:, len(mean.names)] += np.log(growth) / 2


def _with_groups(
    fit: "RegressionFit", values: Floats, centres: Floats, scatter: Floats, growth: Floats
) -> Draws:
    """Complete draws whose scales are set, and whose sigma is `growth` times its estimate.

    Were the sd to grow alike, so would every standard error. Beyond that, it widens only the
    coefficients of what varies between groups.
    """
    (before, (effects,)), free = fit.parameter_draws, free_columns(fit)[0]
    if not values[:, -1].any():
        # An sd of 0 that has no profile has its plausible values only in the drawn effects.
        values[:, -1] = np.sqrt(np.mean(effects**2, axis=(1, 2)))
    model = WorkingModel.of(fit.regression, law_of(fit, fit.parameter_estimates), free)
    estimate, sds = fit.uncertainty.estimates[-1], values[:, -1] / growth
    values[:, free] = centres + growth[:, None] * model.widened(scatter, estimate, sds)
    moves, effects = values[:, free] - before[:, free], effects.copy()
    for some in blocks(*effects.shape[:2]):
        effects[some, :, 0] += model.effect_moves(moves[some], sds[some])
    return Draws(values, [effects])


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

"""What every answer takes from a fit: its parameters, its rows in blocks, and their labels."""

import numpy as np

from coarse_pp.data.types import Floats, Rows
from coarse_pp.formula.dataset import Designs
from coarse_pp.regression.answers.completion import eta_given
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.groups.effects import Conditional
from coarse_pp.regression.specification import ALL
from coarse_pp.results.draws import Draws, generator


def law_of(
    fit: FormulaFit,
    draws: Draws,
    rows: Rows = ALL,
    designs: Designs | None = None,
    values: Floats | None = None,
) -> Law:
    """Return the distribution of each row under each draw, shaped (draws, rows).

    Any coarse predictors have these `values`, or else are drawn.
    """
    if designs or not fit.dataset.coarse:
        return Law(fit.family, fit.family.natural(fit.regression.eta(draws, rows, designs)))
    return Law(fit.family, fit.family.natural(eta_given(fit.regression, draws, rows, values)))


def reference_draw(fit: FormulaFit) -> Draws:
    """Return the parameters at which to judge the fit: the estimates, or with groups one draw.

    Estimated effects absorb part of each row's noise, and leave residuals that are too small.
    Drawn effects leave residuals with the distribution that the true effects would.
    """
    if not fit.regression.spreads:
        return fit.parameter_estimates
    if fit.diagnostics:
        return fit.parameter_draws.take(slice(-1, None))
    given = Conditional.at(fit.regression, fit.uncertainty.estimates)
    normals = generator(0).spawn(1)[0].standard_normal((1, given.size))
    return Draws(given.values[None], given.draws(normals))


def window_ends(fit: FormulaFit, rows: Rows = ALL) -> tuple[Floats, Floats]:
    """Return the ends of the values at which these rows could have been in the table."""
    window = fit.dataset.window
    if window is None:
        return np.array(-np.inf), np.array(np.inf)
    return window.lower[rows], window.upper[rows]

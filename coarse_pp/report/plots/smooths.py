"""Plots of what each smooth term adds to its linear predictor."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from coarse_pp.formula.smooths import SmoothBasis, SmoothCall
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.smooths.curves import SmoothCurve
from coarse_pp.report.plots import style
from coarse_pp.report.plots.effects import draw_along
from coarse_pp.results.fit import Fit
from coarse_pp.results.propagation import Asked, Nature

GRID = 200


def smooth(fit: Fit, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw what one smooth adds to its linear predictor, with a pointwise 95% band.

    The curve has mean 0 over the fitted rows. A cyclic one is drawn for one period.

    Parameters
    ----------
    fit : Fit
    name : str
        ``"s(x)"``, or ``"s(x, by=g)[a]"`` for a level: what the summary has inside ``edf(...)``,
        after any prefix such as ``log_sigma:``.
    ax : Axes, optional
    """
    fit = style.of_kind(fit, FormulaFit, "a regression from cp.fit")  # type: ignore[type-abstract]
    curves = named_curves(fit)
    curve = curves[style.choose(name, list(curves), "smooth term")]
    call, recipe = SmoothCall.of(curve.call), curve.grouping.design.recipe
    basis = SmoothBasis.from_json(recipe.state[curve.call.source][curve.label])
    day = fit.dataset.origins.get(call.x.column or "")
    grid = (0 if call.period else basis.origin) + np.linspace(0, basis.span, GRID)
    # A line that another term holds is that term's.
    columns = basis(grid)[:, -len(curve.coefficients) :]
    places = pd.Index(fit.regression.names).get_indexer(curve.coefficients)
    plan = fit._propagator.plan(Nature(), Asked(), GRID, False)
    values = plan.answer(lambda draws: draws.values[:, places] @ columns.T)[None, :, [0, 2, 3]]
    along = pd.Series(pd.Timestamp(day) + pd.to_timedelta(grid, "D") if day else grid)
    what = style.label(curve.prefix + curve.label, 32)
    ax = draw_along(ax, along.rename(call.x.label), [], values, [], what)
    ax.axhline(0, color=style.GREY, linewidth=0.8, zorder=0)
    return ax


def named_curves(fit: FormulaFit) -> dict[str, SmoothCurve]:
    """Return the fit's curves, by the names that `smooth` takes."""
    return {curve.prefix + curve.label: curve for curve in fit.regression.smooths}

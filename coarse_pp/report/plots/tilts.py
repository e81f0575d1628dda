"""The plot of an estimate against the tilt of the values inside the coarse sets."""

import numpy as np
from matplotlib.axes import Axes

from coarse_pp.errors import DataError
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.tilts.sensitivity import CoarseningSensitivity
from coarse_pp.report.plots import style


def coarsening_sensitivity(
    result: CoarseningSensitivity | AnsweringFit, name: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw an estimate and its interval under each tilt, and mark its tipping point.

    Parameters
    ----------
    result : CoarseningSensitivity or Fit
        What ``fit.coarsening_sensitivity()`` returns, or the fit.
    name : str, optional
        The quantity to draw, if there are several.
    ax : Axes, optional
    """
    if isinstance(result, AnsweringFit):
        result = result.coarsening_sensitivity()
    if not isinstance(result, CoarseningSensitivity):
        raise DataError(f"This plot needs a regression from cp.fit, not {type(result).__name__}.")
    name = style.choose(name, list(result.tipping_points.index), "quantity")
    rows, tip, ax = result.table.loc[name], result.tipping_points[name], style.axis_for(ax)
    ax.fill_between(rows.index, rows["lower"], rows["upper"], color=style.PALE_BLUE, linewidth=0)
    ax.plot(rows.index, rows["estimate"], color=style.BLUE)
    ax.vlines(0, *rows.loc[0, ["lower", "upper"]], color=style.INK, linewidth=1)
    ax.plot(0, rows.at[0, "estimate"], "o", color=style.INK, markersize=4)
    if np.isfinite(tip):
        ax.axhline(result.null, color=style.GREY, linewidth=0.8)
    if abs(tip) > 0:
        ax.plot(tip, result.null, "D", color=style.ORANGE, markersize=5)
    ax.margins(x=0)
    ax.locator_params(nbins=5)
    ax.set_xlabel("Tilt of the values in their sets")
    ax.set_ylabel(style.label(name, 24), **style.AS_TEXT)
    return ax

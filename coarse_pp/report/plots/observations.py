"""A picture of the observed sets."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from coarse_pp.data.delays import Delays
from coarse_pp.data.intervals import Intervals
from coarse_pp.regression.result import RegressionFit
from coarse_pp.report.plots import style
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.results.fit import Fit

MOST_LINES = 120


def observed(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draw a line over the values that each observation allows, from the lowest to the highest.

    Of more than 120 observations, an evenly spaced selection is drawn.

    Parameters
    ----------
    fit : Fit
    ax : Axes, optional
    """
    fit = style.regression_of(fit)
    ax, dataset = style.axis_for(ax), fit.dataset
    observed, family = dataset.observed, fit.family
    # The support's ends fit on the axis, so they need no arrow.
    if family.ceiling < np.inf or isinstance(observed, Delays):
        observed = Intervals(*np.asarray(observed).clip(family.floor, family.ceiling).T)
    draw_intervals(ax, observed, dataset.weights, has_log_axis(fit))
    ax.set_xlabel(style.outcome_label(fit), **style.AS_TEXT)
    return ax


def has_log_axis(fit: RegressionFit) -> bool:
    """Tell whether a fit's observations are drawn on a logarithmic axis."""
    observed, family = fit.dataset.observed, fit.family
    # A delay's windows may all but touch, and a step baseline may rise at 0.
    is_clear_of_0 = not isinstance(observed, Delays) and bool(np.all(observed.upper > 0))
    return family.is_positive and not family.discrete and is_clear_of_0


def draw_intervals(
    ax: Axes, sets: Intervals, weights: NDArray | None = None, log_scale: bool = False
) -> None:
    """Draw the observations in order, or an evenly spaced selection when there are many."""
    kinds = sets.kinds(0.0 if log_scale else -np.inf)
    weights = np.ones(len(sets)) if weights is None else weights
    # An open end is drawn as an arrow that starts at the other end.
    lower = np.where(kinds["left-censored"], sets.upper, sets.lower)
    upper = np.where(kinds["right-censored"], sets.lower, sets.upper)
    side = kinds["right-censored"].astype(int) - kinds["left-censored"]
    rows = np.flatnonzero(~kinds["unbounded"] & (weights > 0))
    if not len(rows):
        return
    rows = rows[np.lexsort((side[rows], upper[rows], lower[rows]))]
    edges = np.array([lower[rows].min(), upper[rows].max()])
    ends = np.log(edges) if log_scale else edges
    ends = ends + np.array([-0.12, 0.12]) * (np.ptp(ends) or abs(ends[0]) or 1.0)
    left, right = np.exp(ends) if log_scale else ends

    lines = min(MOST_LINES, len(rows)) if np.ptp(weights[rows]) == 0 else MOST_LINES
    heights = (np.arange(lines) + 0.5) / lines
    rows = rows[np.searchsorted(np.cumsum(weights[rows]) / weights[rows].sum(), heights)]
    for kind, colour, marker, starts, stops in [
        ("exact", style.INK, "o", lower, upper),
        ("interval", style.BLUE, "", lower, upper),
        ("left-censored", style.GREEN, "<", upper, np.broadcast_to(left, len(lower))),
        ("right-censored", style.ORANGE, ">", lower, np.broadcast_to(right, len(lower))),
    ]:
        chosen = kinds[kind][rows]
        if chosen.any():
            y, start, stop = heights[chosen], starts[rows[chosen]], stops[rows[chosen]]
            ax.hlines(y, start, stop, colour, linewidth=1, capstyle="projecting")
            ax.plot(stop, y, marker=marker, linestyle="", color=colour, markersize=2.5)
            line = "" if kind == "exact" else "-"
            ax.plot([], [], marker=marker, linestyle=line, color=colour, ms=4, label=kind)
    if log_scale:
        ax.set_xscale("log")
        style.plain_log_ticks(ax.xaxis)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel("Observations, in order")
    legend_above(ax)

"""Plots of the rows of any fit's summary."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.report.plots import style
from coarse_pp.results.fit import Fit

MOST_TRACE_POINTS = 250


def estimates(fit: Fit, names: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw estimates with their 95% intervals.

    Parameters
    ----------
    fit : Fit
    names : sequence of str, optional
        Rows of the summary. By default, all that were estimated.
    ax : Axes, optional
    """
    style.require_fit(fit, "az.plot_forest(idata)")
    summary = fit.summary()
    if names is None:
        names = fit._shown.free or list(fit.uncertainty.profiles)  # An open bound is not free.
    names = [names] if isinstance(names, str) else names
    rows = [style.choose(name, list(summary.index), "parameter") for name in names]
    ax = style.axis_for(ax)
    style.forest(ax, rows, summary.loc[rows, ["estimate", "lower", "upper"]])
    ax.axvline(0, color=style.GREY, linewidth=0.8, zorder=0)
    ax.set_xlabel("Estimate and 95% interval")
    return ax


def density(fit: Fit, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of one parameter's draws, above its estimate and 95% interval.

    Parameters
    ----------
    fit : Fit
    name : str
        A row of the summary.
    ax : Axes, optional
    """
    style.require_fit(fit, "az.plot_dist(idata)")
    name, draws = _draws(fit, name)
    return draw_density(draws, fit.summary().loc[name], ax)


def draw_density(draws: Floats, row: pd.Series, ax: Axes | None) -> Axes:
    """Draw a histogram of the draws, above their row of the summary."""
    ax = style.axis_for(ax)
    heights, edges = np.histogram(draws, bins=40, range=tuple(np.quantile(draws, [0.001, 0.999])))
    ax.stairs(heights, edges, fill=True, color=style.PALE_BLUE)
    level, ends = -0.08 * heights.max(), np.clip([row["lower"], row["upper"]], edges[0], edges[-1])
    ax.plot(ends, [level] * 2, color=style.BLUE, linewidth=2.5)
    ax.plot(row["estimate"], level, "o", color=style.INK, markersize=5)
    ax.set_ylim(bottom=2.5 * level)
    ax.set_yticks([])
    ax.set_xlabel(style.label(row.name), **style.AS_TEXT)
    ax.locator_params(axis="x", nbins=4)
    ax.spines["left"].set_visible(False)
    return ax


def trace(fit: Fit, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw one parameter's draws in sequence, with a colour for each chain.

    Parameters
    ----------
    fit : Fit
        A fit by NUTS.
    name : str
        A row of the summary.
    ax : Axes, optional
    """
    style.require_fit(fit, "az.plot_trace(idata)")
    if fit.diagnostics is None:
        raise DataError("Only a fit with method='nuts' has chains to plot.")
    name, draws = _draws(fit, name)
    ax, steps = style.axis_for(ax), style.spaced(draws.shape[1], MOST_TRACE_POINTS)
    ax.plot(steps + 1, draws[:, steps].T, linewidth=0.5, alpha=0.75)
    ax.margins(x=0)
    ax.set_xlabel(f"Draws of {style.label(name)}", **style.AS_TEXT)
    ax.locator_params(nbins=4)
    return ax


def varying(fit: Fit) -> list[str]:
    """List the parameters whose draws can be plotted: neither fixed nor at a limit."""
    return [
        name
        for name, draws in fit.draws.items()
        if np.isfinite(draws).all() and np.ptp(draws) > 1e-12 * np.abs(draws).max()
    ]


def _draws(fit: Fit, name: str | None) -> tuple[str, Floats]:
    style.require_estimate(fit)
    choices = varying(fit)
    if name in fit.draws and name not in choices:
        raise DataError(f"{name!r} is fixed or at a limit, so it has no distribution to plot.")
    name = style.choose(name, choices, "parameter")
    return name, fit.draws[name]

"""Plots of a regression of label sets."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from coarse_pp.formula.calendar import is_date
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.report.plots import style
from coarse_pp.report.plots.effects import predictors, rows_along, tick_sparsely
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.results.fit import Fit

# Okabe and Ito's colours, which colour-blind readers can tell apart, with grey for their yellow.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", style.INK, style.GREY]


def label_probabilities(fit: Fit, column: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw each label's probability against one predictor, with 95% intervals.

    The other predictors are held at their median or commonest value. Of more than eight labels,
    the likeliest are drawn.

    Parameters
    ----------
    fit : Fit
    column : str
        A column that the formula's right side uses.
    ax : Axes, optional
    """
    fit = _categorical(fit)
    column = style.choose(column, predictors(fit), "predictor")
    rows, names = rows_along(fit, column)
    found = (
        fit.predict(rows)
        .drop(columns="std_error")
        .to_numpy()
        .reshape(len(rows), len(fit.labels), 3)
    )
    shown = np.sort(np.argsort(-found[..., 0].mean(axis=0), kind="stable")[: len(COLOURS)])
    ax = style.axis_for(ax)
    for at, colour, nudge in zip(shown, COLOURS, np.linspace(-0.2, 0.2, len(shown)), strict=False):
        estimate, lower, upper = found[:, at].T
        if names:
            heights = np.arange(len(rows)) + nudge
            ax.hlines(heights, lower, upper, colour)
            ax.plot(estimate, heights, "o", color=colour, markersize=4)
        else:
            ax.fill_between(rows[column], lower, upper, color=colour, alpha=0.2, linewidth=0)
            ax.plot(rows[column].to_numpy(), estimate, color=colour)
    if names:
        style.name_lines(ax, names)
    else:
        tick_sparsely(ax, is_date(rows[column]))
    along, across = (ax.yaxis, ax.xaxis) if names else (ax.xaxis, ax.yaxis)
    along.set_label_text(style.label(column, 28), **style.AS_TEXT)
    across.set_label_text("Probability")
    across.set_major_formatter(_percent)
    keys = [Line2D([], [], color=colour) for colour in COLOURS[: len(shown)]]
    legend_above(ax, keys, [style.label(fit.labels[at], 14) for at in shown])
    return ax


def label_shares(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draw each label's share with its 95% interval, over the bounds that need no model.

    Parameters
    ----------
    fit : Fit
    ax : Axes, optional
    """
    fit, ax = _categorical(fit), style.axis_for(ax)
    lower, upper = fit.bounds().to_numpy().T
    ax.barh(range(len(lower)), upper - lower, 0.6, lower, color=style.PALE_BLUE)
    style.forest(ax, fit.labels, fit.shares().drop(columns="std_error"))
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(_percent)
    ax.set_xlabel("Share, and its bounds (pale)")
    return ax


def _percent(value: float, _: object) -> str:
    return f"{100 * value:.6g}%"


def _categorical(fit: Fit) -> CategoricalFit:
    return style.of_kind(fit, CategoricalFit, "a fit of labels(column)")

"""Plots of a regression of label sets."""

from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.report.plots import style
from coarse_pp.report.plots.effects import draw_along, predictors, rows_along
from coarse_pp.results.fit import Fit

_SHARES = WeakKeyDictionary[Fit, pd.DataFrame]()


def shares_of(fit: CategoricalFit | OrdinalFit) -> pd.DataFrame:
    """Return ``fit.shares()``, which a report shows thrice and which averages over every row."""
    if fit not in _SHARES:
        _SHARES[fit] = fit.shares()
    return _SHARES[fit]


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
    found = fit.predict(rows).drop(columns="std_error").to_numpy().reshape(len(rows), -1, 3)
    shown = np.sort(np.argsort(-found[..., 0].mean(axis=0), kind="stable")[: len(style.COLOURS)])
    keys = [style.label(fit.labels[at], 14) for at in shown]
    what = f"Probability of {style.label(fit.dataset.outcome, 20)}"
    ax = draw_along(ax, rows[column], names, found[:, shown].swapaxes(0, 1), keys, what)
    (ax.xaxis if names else ax.yaxis).set_major_formatter(_percent)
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
    style.forest(ax, fit.labels, shares_of(fit).drop(columns="std_error"))
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(_percent)
    ax.set_xlabel("Share, and its bounds (pale)")
    ax.set_ylabel(style.label(fit.dataset.outcome, 20), **style.AS_TEXT)
    return ax


def _percent(value: float, _: object) -> str:
    return f"{100 * value:.6g}%"


def _categorical(fit: Fit) -> CategoricalFit:
    return style.of_kind(fit, CategoricalFit, "a fit of labels(column)")

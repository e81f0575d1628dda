"""The heaps in the reports, beside those that the fit expects."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from coarse_pp.data.heaps import Heaps
from coarse_pp.data.types import Floats
from coarse_pp.regression.answers.reports import expected_shares
from coarse_pp.regression.heaping import HeapedFit
from coarse_pp.report.plots import style
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.results.fit import Fit

MOST_BARS = 130
# The share of the people who may lie beyond each end of the plot.
TAIL = 0.005


def heaps(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draw the share of people who gave each report, and the share that the fit expects.

    If the finest steps have too many multiples to draw, only those of the others are shown.

    Parameters
    ----------
    fit : Fit
        A fit of ``heaped(y, 1, 5, 10)``.
    ax : Axes, optional
    """
    fit = style.of_kind(fit, HeapedFit, "a fit of heaped(...)")
    observed, weights = fit.dataset.observed, fit.dataset.weights
    points, ax = _points(observed, weights), style.axis_for(ax)
    places = np.searchsorted((points[1:] + points[:-1]) / 2, observed.reports)
    is_shown = np.abs(observed.reports - points[places]) <= observed.grids.slack(observed.reports)
    seen = np.bincount(places, weights * is_shown, len(points)) / weights.sum()
    width = 0.8 * np.diff(points).min(initial=(np.ptp(points) or 1) / 20)
    ax.bar(points, seen, width, color=style.PALE_BLUE, label="observed")
    ax.plot(points, expected_shares(fit, points), "o", color=style.INK, ms=2.5, label="expected")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylabel("Share of reports")
    ax.set_xlabel(f"Reported {style.label(fit.dataset.outcome)}", **style.AS_TEXT)
    legend_above(ax, flush_right=True)
    return ax


def _points(observed: Heaps, weights: Floats) -> Floats:
    """List the multiples of as many of the coarsest steps as can be drawn."""
    ends = np.quantile(observed.reports, [TAIL, 1 - TAIL], weights=weights, method="inverted_cdf")
    found = np.empty(0)
    for step in filter(None, observed.grids.spacings[::-1]):
        first, last = np.rint(ends / step)
        if last - first > MOST_BARS and len(found):
            break
        multiples = step * np.unique(np.rint(np.linspace(first, last, MOST_BARS + 1)))
        found = np.union1d(found, multiples)
    return found[np.append(True, np.diff(found) > observed.grids.slack(found[1:]))]

"""Plots of a mixture of Gaussians."""

import numpy as np
from matplotlib.axes import Axes

from coarse_pp.data.types import Floats
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.result import MixtureFit
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.report.plots.style import (
    BLUE,
    INK,
    MOST_POINTS,
    ORANGE,
    PALE_BLUE,
    axis_for,
    choose,
    of_kind,
    spaced,
)
from coarse_pp.results.fit import Fit

MOST_BARS = 60
# The plot reaches at least this many standard deviations beyond every component.
REACH = 4


def mixture(fit: Fit, outcome: object = None, *, ax: Axes | None = None) -> Axes:
    """Plot a mixture's density and its components over a histogram of the observed cells.

    A bounded cell is spread evenly, and an open one as the fit has it, in grey. Outliers are
    marked on the axis, at its end if they lie beyond it.

    Parameters
    ----------
    fit : MixtureFit
        The result of `fit_mixture`.
    outcome : optional
        The outcome's position, if there are several.
    ax : Axes, optional
        Where to draw.
    """
    fit = of_kind(fit, MixtureFit, "a fit from cp.fit_mixture")
    names = fit.layout.parts[0].outcomes
    at = names.index(choose(None if outcome is None else str(outcome), names, "outcome"))
    means, sds = fit.means[:, at], np.sqrt(fit.covariances[:, at, at])
    law = GaussianMixture(fit.weights, means, sds**2)
    lower, upper = np.asarray(fit.observed[fit._counted])[:, at].T
    shares, is_open = fit._weights / fit._weights.sum(), np.isinf(lower) | np.isinf(upper)
    # Rows that the fit misses must show too.
    left = min((means - REACH * sds).min(), upper.min() - sds.max() / 2)
    span = left, max((means + REACH * sds).max(), lower.max() + sds.max() / 2)
    edges = _edges(lower, upper, span, fit._weights.sum())

    ax, base = axis_for(ax), np.zeros(len(edges) - 1)
    for rows, text, colour in ((~is_open, "observed", PALE_BLUE), (is_open, "open", "#dfe2e6")):
        below = [shares[rows] @ _share_below(lower[rows], upper[rows], x, law) for x in edges]
        if (heights := np.diff(below) / np.diff(edges)).any():
            ax.stairs(base + heights, edges, baseline=base, fill=True, color=colour, label=text)
            base = base + heights
    # Points of its own for each component, so that a narrow one keeps its peak.
    grid = np.sort(means + sds * np.linspace(-REACH, REACH, 121)[:, None], axis=None)
    bells = np.exp(-(((grid[:, None] - means) / sds) ** 2) / 2) / (sds * np.sqrt(2 * np.pi))
    curves = fit.weights * bells
    ax.plot(grid, curves.sum(axis=1), color=INK, linewidth=1.5, label="fitted")
    ax.plot(grid, curves, "--", color=BLUE, linewidth=1)[0].set_label("components")
    for component, peak in enumerate(zip(means, curves.max(axis=0) / 2, strict=True)):
        ax.annotate(str(component), peak, color=BLUE, ha="center", va="center")
    if fit.outliers.any():
        ends = np.asarray(fit.observed[fit.outliers])[:, at]
        marks = np.unique(np.clip(np.ma.masked_invalid(ends).mean(axis=1).compressed(), *span))
        marks = marks[spaced(len(marks), MOST_POINTS)]
        ax.plot(marks, 0 * marks, "x", color=ORANGE, ms=4, clip_on=False, label="outliers")
    ax.set(xlim=span, xlabel=f"outcome {at}", ylabel="density")
    legend_above(ax)
    return ax


def _edges(lower: Floats, upper: Floats, span: tuple[float, float], people: float) -> Floats:
    """Return the data's own bins if they are few, or else even ones that respect any rounding."""
    ends = np.unique([lower, upper])
    ends = ends[(span[0] < ends) & (ends < span[1])]
    if (lower < upper).all() and len(ends) <= MOST_BARS:
        return np.r_[span[0], ends, span[1]]
    width = (span[1] - span[0]) / np.clip(2 * np.sqrt(people), 10, MOST_BARS)
    start = span[0]
    if len(ends) > 1 and (step := np.median(np.diff(ends))) > width / 20:
        # Bars that hold unequal numbers of rounded values would show ridges.
        width = step * max(round(width / step), 1)
        start = ends[0] - step / 2 - width * np.ceil((ends[0] - span[0]) / width)
    return np.arange(start, span[1] + width, width)


def _share_below(lower: Floats, upper: Floats, x: float, law: GaussianMixture) -> Floats:
    """Return how much of each cell lies at or below `x`."""
    shares, is_cut = (upper <= x).astype(float), (lower < x) & (x < upper)
    points = np.array([lower[is_cut], np.full(is_cut.sum(), x), upper[is_cut]])
    is_open = np.isinf(points).any(axis=0)
    points[:, is_open] = law.cdf(points[:, is_open])
    part, whole = points[1:] - points[0]
    shares[is_cut] = np.divide(part, whole, np.zeros(len(part)), where=whole > 0)
    return shares

"""Plots of a mixture."""

from collections.abc import Callable

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr

from coarse_pp.data.types import Floats
from coarse_pp.families.links import Range
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.family.result import FamilyMixtureFit
from coarse_pp.mixtures.result import MixtureFit
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.report.plots.style import (
    AS_TEXT,
    BLUE,
    INK,
    MOST_POINTS,
    ORANGE,
    PALE_BLUE,
    axis_for,
    choose,
    label,
    of_kind,
    plain_log_ticks,
    spaced,
)
from coarse_pp.results.fit import Fit

MOST_BARS = 60
# The plot reaches this many standard deviations beyond a normal component. It leaves out these
# shares of any other, and of a mixture with heavy tails.
REACH, TAIL, HEAVY_TAIL = 4, 0.002, 0.01
LINEAR, LOGARITHMIC, WIDE_RATIO = Range(), Range(0), 30


def mixture(fit: Fit, outcome: object = None, *, ax: Axes | None = None) -> Axes:
    """Plot a mixture's density and its components over a histogram of the observed cells.

    A bounded cell is spread evenly, and an open one as the fit has it, in grey. Outliers are
    marked on the axis, at its end if they lie beyond it. Under truncation the curves describe
    the rows that could be seen.

    Parameters
    ----------
    fit : MixtureFit
        The result of `fit_mixture`.
    outcome : optional
        The outcome's position, if there are several.
    ax : Axes, optional
        Where to draw.
    """
    fit = of_kind(fit, MixtureFit, "a fit from cp.fit_mixture")  # type: ignore[type-abstract]
    names = fit._outcomes
    at = names.index(choose(None if outcome is None else str(outcome), names, "outcome"))
    law, people = fit._margin(at), fit._weights.sum()
    scale = _scale(law)
    lower, upper = _on_axis(np.asarray(fit.observed[fit._counted])[:, at], law, scale)
    shares, is_open = fit._weights / people, np.isinf(lower) | np.isinf(upper)
    span = _span(lower, upper, law, scale)
    edges = _edges(lower, upper, span, people)

    def cdf(points: Floats) -> Floats:
        return law.cdf(scale.natural(points))

    ax, base = axis_for(ax), np.zeros(len(edges) - 1)
    for rows, text, colour in ((~is_open, "observed", PALE_BLUE), (is_open, "open", "#dfe2e6")):
        below = [shares[rows] @ _share_below(lower[rows], upper[rows], x, cdf) for x in edges]
        if (heights := np.diff(below) / np.diff(edges)).any():
            steps = scale.natural(edges)
            ax.stairs(base + heights, steps, baseline=base, fill=True, color=colour, label=text)
            base = base + heights
    _draw_curves(ax, fit, law, scale, span)
    if fit.outliers.any():
        ends = _on_axis(np.asarray(fit.observed[fit.outliers])[:, at], law, scale)
        marks = np.unique(np.clip(np.ma.masked_invalid(ends).mean(axis=0).compressed(), *span))
        marks = scale.natural(marks[spaced(len(marks), MOST_POINTS)])
        ax.plot(marks, 0 * marks, "x", color=ORANGE, ms=4, clip_on=False, label="outliers")
    is_log = scale == LOGARITHMIC
    height = "probability" if law.family.discrete else "density" + " of the logarithm" * is_log
    ax.set(xscale="log" if is_log else "linear", xlim=scale.natural(np.array(span)), ylabel=height)
    ax.set_xlabel(label(fit.outcome or f"outcome {at}"), **AS_TEXT)
    if is_log:
        plain_log_ticks(ax.xaxis)
    legend_above(ax)
    return ax


def _scale(law: FamilyMixture) -> Range:
    """Choose a logarithmic axis for positive values that a linear one would crowd at 0."""
    least, greatest = law.typical.min(), law.typical.max()
    is_wide = law.family.is_positive and not law.family.discrete and greatest > WIDE_RATIO * least
    return LOGARITHMIC if is_wide else LINEAR


@np.errstate(all="ignore")
def _on_axis(cells: Floats, law: FamilyMixture, scale: Range) -> Floats:
    """Return the lower and the upper ends. A count fills the unit around it."""
    (lower, upper), family = cells.T, law.family
    if family.discrete:
        return np.array([np.maximum(lower, family.floor) - 0.5, upper + 0.5])
    return np.array(
        [np.where(lower > family.floor, scale.working(lower), -np.inf), scale.working(upper)]
    )


@np.errstate(all="ignore")
def _span(lower: Floats, upper: Floats, law: FamilyMixture, scale: Range) -> tuple[float, float]:
    """Hold the components and the rows, but not far more than the rows show."""
    family, ends = law.family, np.append(lower, upper)
    first, last = np.sort(ends[np.isfinite(ends)])[[0, -1]]
    if family.allows_outliers:  # Its extremes would leave no room for the rest.
        left, right = scale.working(law.ppf([HEAVY_TAIL, 1 - HEAVY_TAIL]))
    else:
        tail = ndtr(-REACH) if family.name == "normal" else TAIL
        reach, margin = scale.working(law.quantiles([tail, 1 - tail])), (last - first) / 50
        # Rows that the fit misses must show too.
        left = min(reach.min(), upper.min() - margin)
        right = max(reach.max(), lower.max() + margin)
    room = (last - first) / 2 or np.ptp(scale.working(law.typical))
    half = family.discrete / 2
    floor, ceiling = scale.working(np.array([family.floor - half, family.ceiling + half]))
    return float(max(left, first - room, floor)), float(min(right, last + room, ceiling))


@np.errstate(all="ignore")
def _draw_curves(
    ax: Axes, fit: MixtureFit, law: FamilyMixture, scale: Range, span: tuple[float, float]
) -> None:
    """Draw the mixture and its components, as the rows' truncation windows would show them."""
    # Points of its own for each component, so that a narrow one keeps its peak.
    own = law.quantiles(ndtr(np.linspace(-REACH, REACH, 121)))
    grid = np.append(own, scale.natural(np.linspace(*span, 201)[1:-1]))
    grid = np.unique(np.rint(grid) if law.family.discrete else grid)
    grid = grid[(span[0] <= scale.working(grid)) & (scale.working(grid) <= span[1])]
    curves = np.transpose([law.component(at).pdf(grid) for at in range(len(law.weights))])
    curves *= law.weights * (scale.slope(grid) * _visibility(fit, law, grid))[:, None]
    marker = "." if law.family.discrete and len(grid) <= MOST_BARS else ""
    ax.plot(grid, curves.sum(axis=1), color=INK, linewidth=1.5, marker=marker, label="fitted")
    ax.plot(grid, curves, "--", color=BLUE, linewidth=1)[0].set_label("components")
    for component, curve in enumerate(curves.T):
        peak = grid[curve.argmax()], curve.max() / 2
        ax.annotate(str(component), peak, color=BLUE, ha="center", va="center")


def _visibility(fit: MixtureFit, law: FamilyMixture, grid: Floats) -> Floats:
    """Return the factor by which truncation changes the density at each point."""
    if not isinstance(fit, FamilyMixtureFit) or fit.window is None:
        return np.ones(len(grid))
    window = fit.window[fit._counted]
    shares = fit._weights / fit._weights.sum() / np.exp(law.log_masses(window))
    return np.array([shares @ ((window.lower <= x) & (x <= window.upper)) for x in grid])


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


def _share_below(lower: Floats, upper: Floats, x: float, cdf: Callable) -> Floats:
    """Return how much of each cell lies at or below `x`."""
    shares, is_cut = (upper <= x).astype(float), (lower < x) & (x < upper)
    points = np.array([lower[is_cut], np.full(is_cut.sum(), x), upper[is_cut]])
    is_open = np.isinf(points).any(axis=0)
    points[:, is_open] = cdf(points[:, is_open])
    part, whole = points[1:] - points[0]
    shares[is_cut] = np.divide(part, whole, np.zeros(len(part)), where=whole > 0)
    return shares

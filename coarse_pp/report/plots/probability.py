"""Probability paper, on which the distributions of a fit's family are straight lines."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.special import expit, logit

from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, require_shares
from coarse_pp.families.heaped import Heaped
from coarse_pp.families.location_scale import LocationScale
from coarse_pp.regression.answers.fitted import law_of
from coarse_pp.regression.result import RegressionFit
from coarse_pp.report.formatting import format_number
from coarse_pp.report.plots import style
from coarse_pp.report.plots.by_group import By, Group, groups_of, sample_of
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.results.fit import Fit
from coarse_pp.results.propagation import Asked

LINE_POINTS, KNOTS = 25, 5
# The ticks, in the order in which they claim their room.
PERCENTS = [50, 10, 90, 1, 99, 0.1, 99.9, 0.01, 99.99, 1e-3, 1e-4, 1e-5, 5, 20, 2, 30, 70, 95, 0.5]
PERCENTS += [0.2, 80, 98, 40, 60]


class Positions(NamedTuple):
    """Some values, the share at or below each, and which are only the end of an interval."""

    values: Floats
    shares: Floats
    is_end: Mask


def probability(
    fit: Fit,
    by: By = None,
    *,
    mark: float | None = None,
    prob: float = 0.95,
    side: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a probability plot, such as Weibull or lognormal paper, with confidence bounds.

    The points assume no family. Each exact value lies halfway up its Kaplan-Meier step, so tied
    values share one point. An open point is only a detection limit or an interval's upper end. A
    line describes its group's rows, and so bends if they differ in other predictors. A test with no
    failures has only its lower bound.

    Parameters
    ----------
    fit : Fit
        A regression whose family has a location and a scale, or is the gamma.
    by : str, list of str or dict, optional
        The predictors that make the groups, or their values, as in ``{"volts": [20, 30]}``. By
        default all of them, if that makes at most 8 groups, or else none. Given values, each line
        is that of all the rows set to them, and the points are of any rows that have them.
    mark : float, optional
        A share whose quantile is marked and written out, such as 0.1 for the B10 life.
    prob : float
        The probability that the bounds hold at each share.
    side : {"lower", "upper"}, optional
        For a one-sided bound on the quantiles.
    ax : Axes, optional
    """
    fit = style.regression_of(fit)
    height, is_endless = _paper(fit), fit.uncertainty.is_endless
    side = Asked(prob, side or ("lower" if is_endless else None)).side
    marks = [] if mark is None else [mark]
    for each in marks:
        require_shares(mark=each)
    groups = groups_of(fit, by)
    points = [_positions(group, fit.family.floor) for group in groups]
    counts, seen = fit._counts()[fit.dataset.outcome], np.concatenate([p.shares for p in points])
    # Far below the detection limits there is nothing to set the line against.
    is_cut = bool(len(seen) and counts["below a limit"] and not counts["above a limit"])
    least = max(seen.min() / 2, 0.01) if is_cut else 0.01
    seen = np.concatenate([[least, 0.99], marks, seen])
    shares = expit(np.linspace(logit(seen.min()) - 0.2, logit(seen.max()) + 0.2, LINE_POINTS))
    is_life = fit.family.is_positive and not sample_of(fit).has_nondetects

    ax, entries = style.axis_for(ax), []
    lines = _quantiles(fit, groups, np.append(shares, marks), prob, side)
    for group, own, found, colour in zip(groups, points, lines, style.COLOURS, strict=False):
        values = np.where(np.isfinite(found) & (found > fit.family.floor), found, np.nan)
        ax.plot(values[:LINE_POINTS, 0], height(shares), color=colour, linewidth=1.5)
        ax.plot(values[:LINE_POINTS, 1:], height(shares), "--", color=colour, linewidth=0.9)
        x, y, size = own.values, height(own.shares), 4 if len(own.values) < 100 else 2
        ax.plot(x[~own.is_end], y[~own.is_end], "o", color=colour, markersize=size)
        if own.is_end.any():
            ax.plot(x[own.is_end], y[own.is_end], "o", color=colour, mfc="white", ms=size + 1)
        words = [style.label(group.name)] if group.setting else []
        if mark is not None:
            level = height(np.full(3, mark))
            ax.plot(values[-1], level, "D", color=colour, markerfacecolor="white", markersize=4.5)
            name = f"B{100 * mark:.6g}" if is_life else f"{100 * mark:.6g}% point"
            words.append(f"{name} {_in_words(*values[-1])}")
        if words:
            entries.append(
                (Line2D([], [], color=colour, ls="--" if is_endless else "-"), ": ".join(words))
            )
    if mark is not None:
        ax.axhline(height(np.array([mark]))[0], color=style.GREY, linewidth=0.8, zorder=1)

    bounds = f"{100 * prob:.6g}% " + (f"{side} bound" if side in ("lower", "upper") else "bounds")
    entries.append((Line2D([], [], color=style.INK, linestyle="--", linewidth=0.9), bounds))
    if any(each.is_end.any() for each in points):
        ring = Line2D([], [], color=style.INK, linestyle="", marker="o", mfc="white", ms=5)
        entries.append((ring, "limit or interval's end"))
    if is_endless:
        times = np.unique(fit.dataset.observed.lower)
        times = times[style.spaced(len(times), style.MOST_POINTS)]
        foot: dict = {"transform": ax.get_xaxis_transform(), "color": style.INK, "markersize": 5}
        entries.append((ax.plot(times, np.full(len(times), 0.02), ">", **foot)[0], "not failed"))
    if fit.family.log_link:
        ax.set_xscale("log")
    _frame(ax, lines, [each.values for each in points], fit.family.log_link, is_cut)
    _percent_ticks(ax, height, shares[[0, -1]])
    ax.grid(color=style.GREY, alpha=0.25, linewidth=0.6)
    ax.set_xlabel(style.outcome_label(fit), **style.AS_TEXT)
    paper = fit.family.name.replace("weibull", "Weibull")
    ax.set_ylabel(f"Percent at or below ({paper} scale)", **style.AS_TEXT)
    legend_above(ax, *map(list, zip(*entries, strict=True)))
    return ax


def _paper(fit: RegressionFit) -> Callable[[Floats], Floats]:
    """Return the family's standard quantile function, at a typical fitted shape."""
    family = fit.family
    if isinstance(family, Heaped):
        raise DataError("Points on probability paper would follow the heaps. Use cp.plots.heaps.")
    if not isinstance(family, LocationScale) or family.discrete:
        raise DataError(
            f"The {family.name} family has no probability paper. Use cp.plots.survival(fit)."
        )
    rows = style.spaced(len(fit.dataset.weights), style.MOST_POINTS)
    shape = np.median(law_of(fit, fit.parameter_estimates, rows).values[-1]) if family.shape else 1

    def height(shares: Floats) -> Floats:
        return family.op.standard_quantile(
            np.log(np.minimum(shares, 1 - shares)), shares > 0.5, shape
        )

    return height


def _positions(group: Group, floor: float) -> Positions:
    """Return a group's plotting positions."""
    if not (found := group.curve()):
        return Positions(np.empty(0), np.empty(0), np.empty(0, bool))
    steps, above = found[0].steps, found[1]
    shares = 1 - np.where(steps.lower == steps.upper, (above[:-1] + above[1:]) / 2, above[1:])
    kept = np.flatnonzero(
        (shares > 0) & (shares < 1) & (floor < steps.upper) & (steps.upper < np.inf)
    )
    if len(kept) > style.MOST_POINTS:  # The paper spreads out the tails, so they keep the most.
        marks = np.linspace(logit(shares[kept[0]]), logit(shares[kept[-1]]), style.MOST_POINTS)
        kept = kept[np.unique(np.searchsorted(logit(shares[kept[:-1]]), marks))]
    return Positions(steps.upper[kept], shares[kept], (steps.lower < steps.upper)[kept])


@np.errstate(all="ignore")
def _quantiles(
    fit: RegressionFit, groups: list[Group], shares: Floats, prob: float, side: str | None
) -> Floats:
    """Return estimates and limits, shaped (groups, shares, 3). Any mark is the last share.

    A group's quantiles are those of its own rows, or else of all the rows under its setting. Limits
    that need draws are slow, so their distance from the delta method's is interpolated.
    """

    def found(at: Floats, intervals: str | None = None) -> Floats:
        ask = partial(fit.average, "quantile", at, prob=prob, side=side, intervals=intervals)
        if groups[0].is_chosen or groups[0].sample is None:
            table = pd.concat([ask(setting=group.setting) for group in groups])
        else:
            table = ask(by=list(groups[0].setting))
        return np.array(table[["estimate", "lower", "upper"]]).reshape(len(groups), -1, 3)

    if fit.method == "nuts" or fit.uncertainty.is_endless:
        return found(shares)
    places, knots = np.arange(LINE_POINTS), style.spaced(LINE_POINTS, KNOTS)
    lines, exact = found(shares, "wald"), found(np.append(shares[knots], shares[LINE_POINTS:]))
    gap, close = (np.divide, np.multiply) if fit.family.log_link else (np.subtract, np.add)
    gaps = gap(exact[:, :KNOTS], lines[:, knots])
    between = np.apply_along_axis(partial(np.interp, places, knots), 1, gaps)
    return np.hstack([close(lines[:, places], between), exact[:, KNOTS:]])


def _in_words(estimate: float, lower: float, upper: float) -> str:
    if np.isnan(estimate):
        return f"≥ {format_number(lower)}"
    limits = f"{format_number(lower)} to {format_number(upper)}"
    if np.isnan(lower + upper):
        limits = f"≥ {format_number(lower)}" if np.isnan(upper) else f"≤ {format_number(upper)}"
    return f"= {format_number(estimate)} ({limits})"


def _frame(ax: Axes, lines: Floats, points: list[Floats], is_log: bool, is_cut: bool) -> None:
    """Show the points, the lines and any mark. Wide bounds and `is_cut` lines may run off."""
    estimates, marked = lines[..., 0].ravel(), lines[:, LINE_POINTS:].ravel()
    if np.isfinite(estimates).all():
        if is_cut:
            estimates = estimates.clip(min(np.concatenate(points).min(), lines[:, 0, 0].max()))
        x = np.concatenate([estimates, *points, marked])
        x = np.log(x[x > 0]) if is_log else x
        x = x[np.isfinite(x)]
        ends = np.array([x.min(), x.max()]) + np.ptp(x) * np.array([-0.06, 0.06])
        ax.set_xlim(*(np.exp(ends) if is_log else ends))
    if is_log:
        style.plain_log_ticks(ax.xaxis)


def _percent_ticks(ax: Axes, height: Callable[[Floats], Floats], ends: Floats) -> None:
    (low, high), ticks = height(ends), dict[float, str]()
    for percent, level in zip(PERCENTS, height(np.array(PERCENTS) / 100), strict=True):
        if low <= level <= high and all(abs(level - each) > 0.05 * (high - low) for each in ticks):
            ticks[level] = f"{np.format_float_positional(percent, trim='-')}%"
    ax.set_yticks(sorted(ticks), [ticks[level] for level in sorted(ticks)])
    ax.set_ylim(low, high)

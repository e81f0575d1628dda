"""Probability paper, on which the distributions of a fit's family are straight lines."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.special import expit, logit

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, require_shares
from coarse_pp.families.heaped import Heaped
from coarse_pp.families.location_scale import LocationScale
from coarse_pp.nonparametric.sample import Estimator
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

    The points assume no family. Each exact value lies halfway up its Kaplan-Meier step, and
    intervals are drawn at their upper ends. A line describes its group's rows, and so bends if
    they differ in other predictors. A test with no failures has only its lower bound.

    Parameters
    ----------
    fit : Fit
        A regression whose family has a location and a scale, or is the gamma.
    by : str, list of str or dict, optional
        The predictors that make the groups, or their values, as in ``{"volts": [20, 30]}``. By
        default all of them, if that makes at most 8 groups, or else none.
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
    seen = np.concatenate([[0.01, 0.99], marks, *(shares for _, shares in points)])
    shares = expit(np.linspace(logit(seen.min()) - 0.2, logit(seen.max()) + 0.2, LINE_POINTS))
    is_life = fit.family.is_positive and sample_of(fit).estimator is not Estimator.FLIPPED

    ax, entries = style.axis_for(ax), []
    lines = _quantiles(fit, groups, np.append(shares, marks), prob, side)
    for group, (x, own), found, colour in zip(groups, points, lines, style.COLOURS, strict=False):
        values = np.where(np.isfinite(found) & (found > fit.family.floor), found, np.nan)
        ax.plot(values[:LINE_POINTS, 0], height(shares), color=colour, linewidth=1.5)
        ax.plot(values[:LINE_POINTS, 1:], height(shares), "--", color=colour, linewidth=0.9)
        ax.plot(x, height(own), "o", color=colour, markersize=4 if len(x) < 100 else 2)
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
    if is_endless:
        times = np.unique(fit.dataset.observed.lower)
        times = times[style.spaced(len(times), style.MOST_POINTS)]
        foot: dict = {"transform": ax.get_xaxis_transform(), "color": style.INK, "markersize": 5}
        entries.append((ax.plot(times, np.full(len(times), 0.02), ">", **foot)[0], "not failed"))
    if fit.family.log_link:
        ax.set_xscale("log")
    _frame(ax, lines, [x for x, _ in points], fit.family.log_link)
    _percent_ticks(ax, height, shares[[0, -1]])
    ax.grid(color=style.GREY, alpha=0.25, linewidth=0.6)
    ax.set_xlabel(style.label(fit.dataset.outcome), **style.AS_TEXT)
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


def _positions(group: Group, floor: float) -> tuple[Floats, Floats]:
    """Return the plotting positions: some values, and the share at or below each."""
    if not (found := group.curve()):
        return np.empty(0), np.empty(0)
    steps, above = found[0].steps, found[1]
    shares = 1 - np.where(steps.lower == steps.upper, (above[:-1] + above[1:]) / 2, above[1:])
    kept = np.flatnonzero(
        (shares > 0) & (shares < 1) & (floor < steps.upper) & (steps.upper < np.inf)
    )
    if len(kept) > style.MOST_POINTS:  # The paper spreads out the tails, so they keep the most.
        marks = np.linspace(logit(shares[kept[0]]), logit(shares[kept[-1]]), style.MOST_POINTS)
        kept = kept[np.unique(np.searchsorted(logit(shares[kept[:-1]]), marks))]
    return steps.upper[kept], shares[kept]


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
        if groups[0].sample is None:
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


def _frame(ax: Axes, lines: Floats, points: list[Floats], is_log: bool) -> None:
    """Show the points, the lines and any mark. Wide bounds may run off the paper."""
    estimates, marked = lines[..., 0].ravel(), lines[:, LINE_POINTS:].ravel()
    if np.isfinite(estimates).all():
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

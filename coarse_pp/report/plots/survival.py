"""Survival curves by group, with the numbers at risk."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from coarse_pp.data.delays import Delays
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.nonparametric.curve import Curve
from coarse_pp.nonparametric.result import Curves
from coarse_pp.nonparametric.sample import CurveSample, Estimator
from coarse_pp.regression.competing import CompetingFit
from coarse_pp.regression.result import RegressionFit
from coarse_pp.report.plots import style
from coarse_pp.report.plots.by_group import By, Group, groups_of, sample_of
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.report.plots.risk_table import RiskTable
from coarse_pp.results.fit import Fit
from coarse_pp.results.propagation import Asked

CURVE_POINTS, BAND_POINTS, MOST_MARKS, KNOTS = 60, 150, 1000, 16
BAND: dict[str, Any] = {"alpha": 0.15, "linewidth": 0}


def survival(
    source: Curves | Fit,
    by: By = None,
    *,
    band: bool = True,
    at_risk: bool = True,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's survival curve, with its band and the numbers at risk.

    Curves are drawn as steps, with a tick for each censored time. A fit's are adjusted
    (standardised over all its rows), and have the groups' own steps behind them. Nondetects are
    drawn as the share above each value, on a log axis and with no numbers at risk.

    Parameters
    ----------
    source : Fit, or a result of `cp.curves`
        Over 8 curves are drawn as plain lines, without names.
    by : str, list of str or dict, optional
        For a fit, the predictors that make the groups, or their values, as in
        ``{"age": [50, 70]}``. By default all of them, if that makes at most 8 groups, or else none.
        A value that no row has gets the model's curve alone.
    band, at_risk : bool
        Whether to draw the pointwise confidence bands, and the table of numbers at risk. The table
        follows any later change to the axis's ticks or limits.
    prob : float
        The probability that a band holds at each value.
    ax : Axes, optional
    """
    scores = Asked(prob).scores
    if isinstance(source, Curves):
        if by is not None and list(np.atleast_1d(np.array(by, object))) != source.by:
            raise DataError("The formula of cp.curves sets the groups. Leave by= out.")
        whole, outcome, names = source._sample, source.outcome, source._names
        samples: list = [each.sample for each in source._curves]
    else:
        kind: Any = CompetingFit if isinstance(source, CompetingFit) else RegressionFit
        source = style.regression_of(source) if isinstance(source, RegressionFit) else source
        fit = style.of_kind(source, kind, "a result of cp.curves or of cp.fit")
        whole, outcome, groups = sample_of(fit), style.outcome_label(fit), groups_of(fit, by)
        names, samples = [each.name for each in groups], [each.sample for each in groups]
    ends = np.asarray(whole.observed)
    is_flipped, is_few = whole.estimator is Estimator.FLIPPED, len(names) <= len(style.COLOURS)
    is_log = whole.has_nondetects and whole.floor == 0 and bool(np.all(whole.observed.upper > 0))
    if not isinstance(source, Curves) and isinstance(fit.dataset.observed, Delays):
        # A wide exposure window allows delays that are far longer than any real one.
        last = fit.average("quantile", 0.999, intervals="wald")["estimate"].item()
        ends, is_flipped, is_log = ends.clip(max=last), False, False
    grid = grid_over(ends, whole.start, is_log)
    colours = style.COLOURS if is_few else [style.BLUE] * len(names)

    ax = style.axis_for(ax)
    if isinstance(source, Curves):
        for curve, colour in zip(source._curves, colours, strict=False):
            draw_steps(
                ax, curve, curve.steps.survival, grid, color=colour, lw=1.4 if is_few else 0.5
            )
            if is_few:
                _marks(ax, curve, colour)
            if band and is_few:
                _band(ax, curve, grid, scores, colour)
    else:
        grid = np.unique(grid.round().clip(0)) if fit.family.discrete else grid
        if fit.family.has_free_baseline:  # Its steps need more points than a smooth curve.
            grid = np.interp(np.arange(0, len(grid) - 1, 0.125), range(len(grid)), grid)
        step: Any = "post" if fit.family.discrete else None
        for group, colour in zip(groups, colours, strict=False):
            estimate, lower, upper = _adjusted(group, grid, prob, band)
            if band:
                ax.fill_between(grid, lower, upper, step=step, fc=colour, **BAND)
            joins = "steps-post" if step else "default"
            ax.plot(grid, estimate, color=colour, linewidth=1.8, drawstyle=joins)
            if own := group.curve():
                draw_steps(ax, *own, grid, color=colour, linewidth=0.7, alpha=0.8, zorder=1.5)

    if is_log:
        ax.set_xscale("log")
    ax.set(xlim=(grid[0], grid[-1]), ylim=(-0.02, 1.02))
    is_lifetime = _is_lifetime(whole) or (
        not isinstance(source, Curves) and fit.family.proportional
    )
    ax.set_ylabel("Survival" if is_lifetime else "Share above")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel(style.label(outcome), **style.AS_TEXT)
    if is_log:
        style.plain_log_ticks(ax.xaxis)
    entries = [
        (Line2D([], [], color=c), style.label(n)) for n, c in zip(names, colours, strict=False)
    ]
    entries = entries if is_few and names != ["all"] else []
    if not isinstance(source, Curves) and any(samples):
        entries += [
            (Line2D([], [], color=style.INK, linewidth=1.8), "fitted model"),
            (Line2D([], [], color=style.INK, linewidth=0.7), "data alone"),
        ]
    if entries:
        legend_above(ax, *map(list, zip(*entries, strict=True)))
    if at_risk and is_few and any(samples) and not is_flipped:
        rows = zip(names, colours, samples, strict=False)
        ax.add_artist(RiskTable(ax, [row for row in rows if row[-1]]))
    return ax


def _adjusted(group: Group, grid: Floats, prob: float, band: bool) -> Floats:
    """Return the model's curve and its two limits.

    Limits that need draws are slow, so they are found at a few points and interpolated.
    """
    fit = group.fit

    def found(at: Floats, intervals: str | None = None) -> Floats:
        table = fit.average("survival", at, setting=group.setting, prob=prob, intervals=intervals)
        return table[["estimate", "lower", "upper"]].to_numpy().T.copy()

    if fit.method == "nuts" or fit.uncertainty.is_endless or len(grid) <= KNOTS:
        return found(grid)
    curves = found(grid, "wald")
    if band and not fit.family.has_free_baseline:
        from scipy.interpolate import PchipInterpolator  # slow to import

        angles = _angle(curves[0])
        # The knots lie evenly along the curve's length, and closer together at its start.
        length = np.sqrt(np.linspace(0, 4, len(grid))) + angles[0] - angles
        knots = np.unique(np.searchsorted(length, np.linspace(0, length[-1], KNOTS)))
        gaps = _angle(found(grid[knots])[1:]) - angles[knots]
        limits = angles + PchipInterpolator(length[knots], gaps, axis=1)(length)
        curves[1:] = np.sin(limits.clip(0, np.pi / 2)) ** 2
    return curves


def _angle(shares: Floats) -> Floats:
    """Return the scale on which a limit's distance from the estimate is smooth, even at 0 and 1."""
    return np.arcsin(np.sqrt(shares.clip(0, 1)))


def _is_lifetime(sample: CurveSample) -> bool:
    is_censored = sample.estimator is Estimator.KAPLAN_MEIER and not sample.observed.is_exact.all()
    return is_censored and sample.floor == 0


def grid_over(ends: Floats, start: float, is_log: bool) -> Floats:
    """Span the finite ends, from the start unless that is far below them all."""
    ends = ends[np.isfinite(ends)]
    if is_log:
        return np.geomspace(ends[ends > 0].min() / 1.3, ends.max() * 1.3, CURVE_POINTS)
    least, most = ends.min(), ends.max()
    span = most - least or abs(most) or 1.0
    first = start if least - start <= 3 * span else least - 0.04 * span
    return np.linspace(first, most + 0.03 * (most - first or span), CURVE_POINTS)


def draw_steps(ax: Axes, curve: Curve, shares: Floats, grid: Floats, **line: Any) -> None:
    """Draw the curve where it is determined. It slopes across a cell that has a width."""
    steps = curve.steps
    shown = style.spaced(len(steps.lower), 5 * style.MOST_POINTS)
    start = max(grid[0], curve.sample.start)
    x = np.column_stack([steps.lower[shown], steps.upper[shown]]).ravel()
    y = np.column_stack([shares[shown], shares[shown + 1]]).ravel()
    x, y = np.append(x[0] if np.isinf(x[0]) else start, x), np.append(shares[0], y)
    is_known = np.isfinite(x)
    ax.plot(x[is_known].clip(start), y[is_known], **line)


def _marks(ax: Axes, curve: Curve, colour: str) -> None:
    """Mark the censored values, if the curve is Kaplan and Meier's."""
    observed, estimator = curve.sample.observed, curve.sample.estimator
    if estimator is Estimator.TURNBULL:
        return
    ends = observed.upper if estimator is Estimator.FLIPPED else observed.lower
    at = np.unique(ends[~observed.is_exact])
    if 0 < len(at) <= MOST_MARKS:  # More would hide the curve.
        heights = curve.steps.survival[np.searchsorted(curve.steps.upper, at, "right")]
        ax.plot(at, heights, "|", color=colour, markersize=6, markeredgewidth=0.8)


def _band(ax: Axes, curve: Curve, grid: Floats, scores: Floats, colour: str) -> None:
    steps = curve.steps
    shown = style.spaced(len(steps.lower), BAND_POINTS if curve.sample.design else 4 * BAND_POINTS)
    x = np.concatenate([grid, steps.lower[shown], steps.upper[shown]])
    first = steps.upper[0] if np.isinf(steps.lower[0]) else curve.sample.start
    last = steps.lower[-1] if np.isinf(steps.upper[-1]) else steps.upper[-1]
    x = np.unique(x[(x >= max(first, grid[0])) & (x <= last)])
    if len(x) > 1:
        limits = curve.survival((x[:-1] + x[1:]) / 2, scores)[:, 2:]
        ax.fill_between(np.repeat(x, 2)[1:-1], *np.repeat(limits, 2, axis=0).T, fc=colour, **BAND)

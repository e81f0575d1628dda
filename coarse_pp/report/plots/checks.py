"""Plots that check a fit against its data and its priors."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.special import betaincinv, ndtr, ndtri

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.regression.answers.residuals import residuals_in
from coarse_pp.regression.answers.simulation import MAX_PEOPLE
from coarse_pp.report.plots import style
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.results.draws import spaced_people
from coarse_pp.results.fit import Fit
from coarse_pp.results.sensitivity import THRESHOLD

MOST_CLASSES = 16
# A plot replicates about this many values, in no fewer and no more tables than these.
VALUES, FEWEST_TABLES, MOST_TABLES = 2_000_000, 40, 200
# To draw a coarse predictor takes an integral, which costs as much as so many values.
COARSE_COST = 100


def residuals(fit: Fit, *, seed: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw the sorted quantile residuals against those that the right family would give.

    The band holds each point with 95% probability. It ignores a survey's design.

    Parameters
    ----------
    fit : Fit
    seed : int, optional
        For the residuals' random part. By default, the fit's seed.
    ax : Axes, optional
    """
    style.require_estimate(fit := style.regression_of(fit, takes_levels=True))
    rows = spaced_people(weights := fit.dataset.weights, max(MAX_PEOPLE, len(weights)))
    found = residuals_in(fit._continuous, rows, fit.seed if seed is None else seed)
    return draw_residuals(found, min(round(weights.sum()), len(rows)), ax)


def draw_residuals(found: Floats, people: int, ax: Axes | None) -> Axes:
    """Draw the quantiles of residuals, over the band for a normal sample of so many people."""
    people = max(people, 2)
    ranks = np.arange(people) if people <= style.MOST_POINTS else _ranks_for_tails(people)
    shares = (ranks + 0.5) / people
    seen = np.quantile(found, shares, method="inverted_cdf")
    low, high = ndtri(betaincinv(ranks + 1, people - ranks, [[0.025], [0.975]]))
    ax, expected = style.axis_for(ax), ndtri(shares)
    ax.fill_between(expected, low, high, color=style.PALE_BLUE, linewidth=0)
    ax.plot(expected, seen, "o", color=style.INK, markersize=2)
    ax.set(xlabel="Expected under the model", ylabel="Residual")
    return ax


def _ranks_for_tails(people: int) -> Floats:
    """Choose ranks that are evenly spaced on the plot, so that the extremes all show."""
    reach = ndtri(0.5 / people)
    return np.unique(np.floor(people * ndtr(np.linspace(reach, -reach, style.MOST_POINTS))))


def replicates(fit: Fit, *, seed: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw the share of observations in each range, beside that of tables drawn from the model.

    Those tables are coarsened by the data's own rule. A set counts at its upper end, or just
    above its lower end if it is open above. The tables ignore a survey's clusters.

    Parameters
    ----------
    fit : Fit
    seed : int, optional
        For the tables. By default, the fit's seed.
    ax : Axes, optional

    Raises
    ------
    DataError
        If the data do not show their rule.
    """
    style.require_estimate(fit := style.regression_of(fit))
    weights = fit.dataset.weights
    values = max(weights.sum(), len(weights))
    values += COARSE_COST * sum(weights[~each.sets.is_exact].sum() for each in fit.dataset.coarse)
    count = int(np.clip(VALUES // values, FEWEST_TABLES, MOST_TABLES))
    tables = fit.replicate(count, fit.seed if seed is None else seed)
    return draw_replicates(fit.dataset.observed, weights, tables, fit.dataset.outcome, ax)


def draw_replicates(
    observed: Intervals, weights: Floats, tables: Iterable[Intervals], outcome: str, ax: Axes | None
) -> Axes:
    """Draw the observed share of each range, beside its shares in the replicated tables."""
    recorded = _recorded(observed)
    cuts = np.unique(recorded)
    if len(cuts) > MOST_CLASSES:
        tenths = np.linspace(0.1, 1, 10)
        cuts = np.unique(np.quantile(recorded, tenths, weights=weights, method="inverted_cdf"))
    cuts = cuts[:-1] if len(cuts) > 1 else cuts

    def shares(values: Floats, weights: Floats | None = None) -> Floats:
        totals = np.bincount(np.searchsorted(cuts, values), weights, len(cuts) + 1)
        return totals / totals.sum()

    replicated = np.array([shares(_recorded(each)) for each in tables])
    return draw_shares(_range_names(cuts), shares(recorded, weights), replicated, outcome, ax)


def _range_names(cuts: Floats) -> list[str]:
    """Name the ranges that the cuts make. Each includes its upper end."""
    widths = np.diff(cuts, prepend=-np.inf, append=np.inf)
    ends = list(map(_short, cuts, np.minimum(widths[:-1], widths[1:])))
    between = [f"over {low} to {high}" for low, high in pairwise(ends)]
    return [f"{ends[0]} or less", *between, f"over {ends[-1]}"]


def _short(cut: float, width: float) -> str:
    """Round a cut by little beside the width of its ranges, and never a whole number."""
    rounded = (float(f"{cut:.{digits}g}") for digits in range(3, 10))
    close = (each for each in rounded if abs(each - cut) < min(width / 50, 0.5))
    return f"{next(close, cut):,.10g}"


def draw_shares(
    names: Iterable[str], observed: Floats, replicated: Floats, outcome: str, ax: Axes | None
) -> Axes:
    """Draw each class's observed share, over the middle 95% of its replicated shares."""
    low, high = np.quantile(replicated, [0.025, 0.975], axis=0)
    ax, heights = style.axis_for(ax), np.arange(len(observed))
    ax.hlines(heights, low, high, style.PALE_BLUE, linewidth=7, label="95% of replicates")
    ax.plot(observed, heights, "o", color=style.INK, ms=4, label="observed")
    style.name_lines(ax, names)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlim(left=-0.02 * ax.get_xlim()[1])
    ax.locator_params(axis="x", nbins=5, steps=[1, 2, 5, 10])
    ax.set_xlabel("Share of observations")
    ax.set_ylabel(style.label(outcome), **style.AS_TEXT)
    legend_above(ax, flush_right=True)
    return ax


def _recorded(sets: Intervals) -> Floats:
    return np.where(np.isfinite(sets.upper), sets.upper, np.nextafter(sets.lower, np.inf))


def influence(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draw each row's Pareto k, which says how far its leave-one-out score can be trusted.

    Under NUTS, a high k also marks a row that changes the fit much.
    Of more than 400 rows, the 200 highest and an evenly spaced 200 are drawn. An infinite k is
    drawn at the top.

    Parameters
    ----------
    fit : Fit
    ax : Axes, optional
    """
    style.require_fit(fit, "az.plot_khat(cp.loo(idata))")
    style.require_estimate(fit)
    if (result := fit._scores).design:
        raise DataError("Under a survey design whole clusters are left out, with no Pareto k.")
    return draw_influence(fit._pareto_k(result).dropna(), result.good_k, ax)


def draw_influence(k: pd.Series, good_k: float, ax: Axes | None) -> Axes:
    """Draw the Pareto k of some rows, and the limit above which a score is unreliable."""
    k = k.clip(upper=max(1.5, k[np.isfinite(k)].to_numpy().max(initial=0)))
    if len(k) > style.MOST_POINTS:
        half = style.MOST_POINTS // 2
        k = k.iloc[np.union1d(np.argsort(k.to_numpy())[-half:], style.spaced(len(k), half))]
    ax = style.axis_for(ax)
    for rows, colour in [(k[k <= good_k], style.BLUE), (k[k > good_k], style.ORANGE)]:
        ax.plot(rows.index.to_numpy(), rows.to_numpy(), "o", color=colour, markersize=2.5)
    ax.axhline(good_k, color=style.ORANGE, linestyle="--", linewidth=0.8)
    ax.set(xlabel="Row, counted from 0", ylabel="Pareto k")
    ax.locator_params(axis="x", integer=True)
    return ax


def prior_sensitivity(fit: Fit, *, ax: Axes | None = None) -> Axes:
    """Draw how far the prior and the data each move the 20 parameters that the prior moves most.

    Parameters
    ----------
    fit : Fit
        A fit with priors.
    ax : Axes, optional
    """
    style.require_fit(fit, "az.plot_psense_dist(idata)")
    return draw_sensitivity(fit.prior_sensitivity(), ax)


def draw_sensitivity(table: pd.DataFrame, ax: Axes | None) -> Axes:
    """Draw the table that `Fit.prior_sensitivity` returns."""
    table, ax = table.nlargest(style.MOST_LABELS, "prior"), style.axis_for(ax)
    heights = np.arange(len(table))
    ax.plot(table["prior"].to_numpy(), heights, "o", color=style.ORANGE, label="to the prior")
    ax.plot(table["likelihood"].to_numpy(), heights, "x", color=style.BLUE, label="to the data")
    ax.axvline(THRESHOLD, color=style.ORANGE, linestyle="--", linewidth=0.8)
    style.name_lines(ax, table.index)
    ax.set_xlim(left=-0.02 * ax.get_xlim()[1])
    ax.set_xlabel("Sensitivity")
    legend_above(ax, flush_right=True)
    return ax

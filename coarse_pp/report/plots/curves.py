"""The distribution that assumes no family, alone or against a fitted model."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from numpy.typing import NDArray

from coarse_pp.data.delays import refuse_delays
from coarse_pp.data.heaps import Heaps
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, NoEstimateError
from coarse_pp.labels.npmle.categorical import LabelEstimate
from coarse_pp.labels.npmle.turnbull import IntervalEstimate, turnbull
from coarse_pp.progress import shows_progress
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.fitted import law_of, window_ends
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.mixed_rows import MixedRows
from coarse_pp.regression.answers.population import FOR_DRAWS, averaged
from coarse_pp.regression.result import RegressionFit
from coarse_pp.report.plots import style
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.results.draws import generator
from coarse_pp.results.fit import Fit

MOST_ROWS = 20_000
# Windows with two ends take many fits in place of one.
MOST_DOUBLY_TRUNCATED = 500
MOST_AVERAGED, CURVE_POINTS, BAND_POINTS = 500, 100, 12


@shows_progress
def npmle(
    source: Fit | IntervalEstimate | LabelEstimate, *, band: bool = True, ax: Axes | None = None
) -> Axes:
    """Draw the distribution that assumes no family, with a regression's own curve over it.

    That curve is averaged over the fitted rows, and over the population of groups. Of more than
    20,000 rows, a random 20,000 are used.

    Parameters
    ----------
    source : Fit, or a result of `cp.npmle`
    band : bool
        Whether to draw 95% intervals, at up to 12 values or for each label. They take most of
        the time. They would ignore a survey's design, so a fit that has one gets none.
    ax : Axes, optional

    Raises
    ------
    NoEstimateError
        If a regression's truncation windows leave the distribution undetermined.
    """
    if isinstance(source, LabelEstimate):
        return _draw_labels(source, band, style.axis_for(ax))
    if isinstance(source, IntervalEstimate):
        ax = style.axis_for(ax)
        _draw_steps(ax, source, _grid(source.table[["lower", "upper"]].to_numpy()), band)
    else:
        ax = _draw_fit(style.regression_of(source), band, ax)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set(ylabel="Share at or below", ylim=(-0.02, 1.02))
    legend_above(ax)
    return ax


def most_rows(fit: RegressionFit) -> int:
    """Return the number of rows past which the curve is drawn from a sample."""
    both_vary = all(ends.min() < ends.max() for ends in window_ends(fit))
    return MOST_DOUBLY_TRUNCATED if both_vary else MOST_ROWS


def _draw_fit(fit: RegressionFit, band: bool, ax: Axes | None) -> Axes:
    fit, dataset, counts = fit._continuous, fit.dataset, fit.family.discrete
    refuse_delays(dataset.observed, "The curve that assumes no family")
    if isinstance(dataset.observed, Heaps):
        raise DataError("A curve of no set form would follow the heaps. Use cp.plots.heaps.")
    rows, weights = np.arange(len(dataset.weights)), dataset.weights
    if len(rows) > most_rows(fit):
        order = generator(fit.seed).permutation(rows)
        chosen, weights = _spaced_people(weights[order], most_rows(fit))
        rows = order[chosen]
    observed, window = dataset.observed[rows], dataset.window and dataset.window[rows]
    estimate = turnbull(observed, weights, window, counts)
    if estimate.problems:
        raise NoEstimateError(estimate.problems[0])
    log_scale = fit.family.is_positive and not counts
    grid = _grid(np.asarray(observed), log_scale)
    grid = np.unique(grid.round().clip(0)) if counts else grid
    ax = style.axis_for(ax)
    _draw_steps(ax, estimate, grid, band and not dataset.design)
    if not fit.uncertainty.is_endless:
        curve, joins = _model_curve(fit, rows, weights, grid), "steps-post" if counts else "default"
        ax.plot(grid, curve, c=style.ORANGE, linewidth=1.3, label="fitted model", drawstyle=joins)
    if log_scale:
        ax.set_xscale("log")
        style.plain_log_ticks(ax.xaxis)
    ax.set_xlabel(style.label(dataset.outcome), **style.AS_TEXT)
    return ax


def _spaced_people(weights: Floats, people: int) -> tuple[Indices, Floats]:
    """Take evenly spaced people, and return their rows and how many each row gave."""
    marks = (np.arange(people) + 0.5) / people * weights.sum()
    rows, taken = np.unique(np.searchsorted(np.cumsum(weights), marks), return_counts=True)
    return rows, taken.astype(float)


def _model_curve(fit: RegressionFit, rows: NDArray, weights: Floats, grid: Floats) -> Floats:
    """Average the rows' distributions between the least and the greatest end of their windows."""
    law, (low, high) = law_of(fit, fit.parameter_estimates, rows), window_ends(fit, rows)
    least, greatest = low.min(), high.max()
    # A row that was unlikely to pass its window stands for many that did not.
    log_people = np.log(weights) + (law.log_mass(least, greatest) - law.log_mass(low, high))[0]
    people = np.exp(log_people - log_people.max())
    if len(rows) > MOST_AVERAGED:
        order = np.argsort(np.broadcast_to(law.values[0], (1, len(rows)))[0], kind="stable")
        chosen, people = _spaced_people(people[order], MOST_AVERAGED)
        rows = rows[order[chosen]]
    # Estimated effects are shrunken, and would make the curve too steep.
    cases = Cases.of(fit.regression, None, "average", None).take(rows)
    mixed = MixedRows.of(cases, fit.parameter_estimates, None, people)
    people = people[mixed.owner] * mixed.shares(fit.parameter_estimates)[0]
    *eta, sd = mixed.members.predictors(fit.parameter_estimates)
    population = averaged(Law(fit.family, fit.family.natural(eta)), sd, FOR_DRAWS)
    below = np.vstack([population.log_mass(least, end) for end in np.minimum(grid, greatest)])
    return np.exp(below - population.log_mass(least, greatest)) @ people / people.sum()


def _grid(ends: Floats, log_scale: bool = False) -> Floats:
    """Span the finite ends, with a margin."""
    ends = ends[np.isfinite(ends)]
    ends = np.log(ends[ends > 0]) if log_scale else ends
    margin = 0.04 * (np.ptp(ends) or abs(ends[0]) or 1.0)
    grid = np.linspace(ends.min() - margin, ends.max() + margin, CURVE_POINTS)
    return np.exp(grid) if log_scale else grid


def _draw_steps(ax: Axes, estimate: IntervalEstimate, grid: Floats, band: bool) -> None:
    lower, upper, mass = estimate.table.to_numpy().T
    totals = np.concatenate([[0], np.cumsum(mass)])
    shown = np.arange(len(mass))
    if len(mass) > style.MOST_POINTS:
        shown = _spaced_people(mass, style.MOST_POINTS)[0]
    x = np.unique(np.concatenate([grid, lower[shown], upper[shown]]).clip(grid[0], grid[-1]))
    least, most = estimate.cdf(x), totals[np.searchsorted(lower, x, "right")]
    if (is_open := most > least + 1e-9).any():
        ax.fill_between(
            x,
            least,
            np.where(is_open, most, least),
            step="post",
            color=style.PALE_BLUE,
            linewidth=0,
            label="equally likely",
        )
    ax.step(x, least, where="post", color=style.BLUE, linewidth=1.3, label="no family assumed")
    if band:
        # Between the ends of the sets the share is not determined, so those are the places to show.
        edges = np.unique(upper[:-1]) if len(upper) > 1 else grid[[len(grid) // 2]]
        places = np.searchsorted(edges, grid[style.spaced(len(grid), BAND_POINTS + 2)[1:-1]])
        at = (
            edges[np.unique(places.clip(max=len(edges) - 1))] if len(edges) > BAND_POINTS else edges
        )
        limits = estimate.band(at.round() if estimate.counts else at)
        ax.vlines(limits.index, limits["lower"], limits["upper"], style.GREY, label="95% interval")


def _draw_labels(estimate: LabelEstimate, band: bool, ax: Axes) -> Axes:
    table = estimate.table
    values = estimate.band() if band else table[["mass"] * 3]
    pairs = zip(table["label"], table["determined"], strict=True)
    style.forest(ax, [name if known else f"{name} (undetermined)" for name, known in pairs], values)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel("Share")
    return ax

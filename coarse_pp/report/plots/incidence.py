"""The cumulative incidence of competing causes."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, NoEstimateError
from coarse_pp.formula.causes import asked_causes
from coarse_pp.nonparametric.competing import CompetingCurves
from coarse_pp.nonparametric.curve import Curve
from coarse_pp.nonparametric.incidence import Incidence
from coarse_pp.regression.answers.averages import Averages
from coarse_pp.regression.competing import CompetingFit
from coarse_pp.report.plots import style
from coarse_pp.report.plots.by_group import Group, groups_of, sample_of
from coarse_pp.report.plots.legends import legend_above
from coarse_pp.report.plots.survival import BAND, draw_steps, grid_over
from coarse_pp.results.propagation import Asked

CURVE_POINTS = 30
DASHES: list[Any] = ["-", "--", ":", "-."]


def incidence(
    source: CompetingCurves | CompetingFit,
    by: str | Sequence[str] | None = None,
    *,
    cause: Any = None,
    band: bool = True,
    prob: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Draw the cumulative incidence of each cause, in each group.

    The steps and their bands assume no family. A fit adds its own smooth curves, each averaged
    over the group's rows, which should stay near the steps.

    Parameters
    ----------
    source : Fit, or a result of `cp.curves`
        Its response must have ``cause=``.
    by : str or list of str, optional
        For a fit, the predictors that make up to 8 groups. By default, all rows are one group.
    cause : optional
        A cause or a list of them. By default, each cause.
    band : bool
        Whether to draw the pointwise confidence bands of the steps.
    prob : float
        The probability that a band holds at each time.
    ax : Axes, optional
    """
    if not isinstance(source, CompetingCurves | CompetingFit):
        raise DataError("This plot needs a fit or curves of a response that has cause=.")
    (labels, cells), scores = asked_causes(cause, source.causes), Asked(prob).scores
    own: list[Incidence | None]
    if isinstance(source, CompetingCurves):
        if by is not None:
            raise DataError("The formula of cp.curves sets the groups. Leave by= out.")
        whole, outcome, names, own = (
            source._sample,
            source.outcome,
            source._names,
            [*source._incidences],
        )
    else:
        whole, outcome = sample_of(source), source.dataset.outcome
        groups = groups_of(source, [] if by is None else by)
        names, own = [each.name for each in groups], list(map(_of_rows, groups))
    if len(names) > len(style.COLOURS) or (len(names) > 1 and len(labels) > len(DASHES)):
        raise DataError("One plot tells at most 8 groups apart, and with groups at most 4 causes.")
    grid = grid_over(np.asarray(whole.observed), whole.start, False)
    is_grouped, is_fit = len(names) > 1, isinstance(source, CompetingFit)
    if isinstance(source, CompetingFit):
        # An incidence may rise steeply at first.
        times = grid[0] + np.ptp(grid) * np.linspace(0, 1, CURVE_POINTS) ** 2
        question = source._asked("incidence", times, whole.start, list(labels))
        fitted = Averages.of(source, question, [*groups[0].setting], {}, None, None, None)
        heights = fitted.at_estimates().reshape(len(names), len(labels), -1)

    ax, entries = style.axis_for(ax), []
    for group, at in product(range(len(names)), range(len(labels))):
        colour = style.COLOURS[group if is_grouped else at % len(style.COLOURS)]
        dashes = DASHES[at if is_grouped else at // len(style.COLOURS)]
        look: dict[str, Any] = {"color": colour, "linestyle": dashes}
        if is_fit:
            ax.plot(times, heights[group, at], linewidth=1.8, **look)
        if (steps := own[group]) and steps.is_determined(cells[at]):
            width = 0.7 if is_fit else 1.4
            draw_steps(ax, steps.curve, steps.heights(cells[at]), grid, linewidth=width, **look)
            if band:
                _band(ax, steps, cells[at], grid, scores, colour)
        words = [names[group]] * is_grouped + [str(labels[at])] * (
            len(labels) > 1 or not is_grouped
        )
        entries.append((Line2D([], [], **look), style.label(", ".join(words))))
    if is_fit and any(own):
        entries += [
            (Line2D([], [], color=style.INK, linewidth=1.8), "fitted model"),
            (Line2D([], [], color=style.INK, linewidth=0.7), "data alone"),
        ]
    ax.set(xlim=(grid[0], grid[-1]), ylim=(0, min(ax.get_ylim()[1], 1.02)))
    title = "Cumulative incidence" + f" of {style.label(labels[0], 16)}" * (len(labels) == 1)
    ax.set_ylabel(title, **style.AS_TEXT)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_xlabel(style.label(outcome), **style.AS_TEXT)
    legend_above(ax, *map(list, zip(*entries, strict=True)))
    return ax


def _of_rows(group: Group) -> Incidence | None:
    """Estimate from a group's own rows, unless right truncation hides the size of the whole."""
    sample, dataset = group.sample, group.fit.dataset
    if sample is None or group.is_chosen:
        raise DataError("by= takes the names of predictors here, and not their values.")
    if np.isinf(sample.high).all():
        with suppress(NoEstimateError):
            cells = dataset.observed.cells[:, group.rows]
            return Incidence(Curve.of(sample, sample.estimator), cells, dataset.observed.causes)
    return None


def _band(
    ax: Axes, own: Incidence, chosen: Mask, grid: Floats, scores: Floats, colour: str
) -> None:
    steps = own.curve.steps
    last = steps.lower[-1] if np.isinf(steps.upper[-1]) else steps.upper[-1]
    # Each edge costs a pass over the rows, and steps finer than the grid cannot be seen.
    ends = steps.upper if len(steps.upper) <= 2 * len(grid) else steps.upper[[0, -1]]
    edges = np.unique(np.concatenate([grid, ends]).clip(max(grid[0], own.curve.sample.start), last))
    if len(edges) > 1:
        limits = np.array(
            [own.at(time, chosen, scores)[2:] for time in (edges[:-1] + edges[1:]) / 2]
        )
        ax.fill_between(edges.repeat(2)[1:-1], *limits.repeat(2, axis=0).T, fc=colour, **BAND)

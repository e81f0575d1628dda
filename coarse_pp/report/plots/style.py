"""What the plots share: colours, axes, and a user's text kept as text."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from numpy.typing import ArrayLike

from coarse_pp.data.delays import Delays
from coarse_pp.data.types import Indices
from coarse_pp.errors import DataError, NoEstimateError, suggestion
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.regression.result import RegressionFit
from coarse_pp.results.fit import Fit

BLUE, PALE_BLUE, ORANGE, GREEN = "#2166ac", "#b8d0e8", "#c8600a", "#1b7f5c"
INK, GREY = "#22272e", "#8c959f"
# Okabe and Ito's colours, which colour-blind readers can tell apart, with grey for their yellow.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", INK, GREY]
MOST_LABELS = 20
MOST_POINTS = 400
# Matplotlib would otherwise read $...$ as mathematics.
AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def axis_for(ax: Axes | None) -> Axes:
    """Return the given axis, or that of a new figure, without its top and right edges."""
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def of_kind[Kind: Fit](fit: Fit, kind: type[Kind], described: str) -> Kind:
    """Refuse any other kind of fit."""
    if not isinstance(fit, kind):
        raise DataError(f"This plot needs {described}, not {type(fit).__name__}.")
    return fit


def require_fit(fit: object, instead: str) -> None:
    """Refuse anything but a fit, and name the call that plots a PyMC model's draws."""
    if not isinstance(fit, Fit):
        raise DataError(
            f"This plot needs a fit, as from cp.fit, not {type(fit).__name__}. For the draws of a "
            f"PyMC model, use ArviZ: {instead}."
        )


def regression_of(fit: Fit, takes_levels: bool = False) -> RegressionFit:
    """Refuse a fit that has no numeric outcome and predictors."""
    if isinstance(fit, OrdinalFit) and not takes_levels:
        raise DataError("This plot needs a numeric outcome. Use cp.plots.level_shares(fit).")
    return of_kind(fit, RegressionFit, "a regression from cp.fit")


def require_estimate(fit: Fit) -> None:
    """Refuse a test in which nothing failed."""
    if fit.uncertainty.is_endless:
        raise NoEstimateError(
            "With no failure there is only a bound, and no estimate to work from."
        )


def choose(name: str | None, choices: Sequence[str], what: str) -> str:
    """Check a name. It may be left out if there is only one."""
    if not choices:
        raise DataError(f"This fit has no {what}.")
    if name is None and len(choices) == 1:
        return choices[0]
    if name is None:
        raise DataError(f"Name the {what} to plot. {suggestion('', choices)}")
    if name not in choices:
        raise DataError(f"There is no {what} {name!r}. {suggestion(name, choices)}")
    return name


def label(text: object, most: int = 36) -> str:
    """Fit text on one short line, keeping both of its ends."""
    line = "".join(each if each.isprintable() else " " for each in str(text))
    return line if len(line) <= most else f"{line[: most // 2]}…{line[1 - most // 2 :]}"


def unit_of(fit: FormulaFit) -> str:
    """Name the outcome's unit where the data settle it, as they do for a delay between dates."""
    observed = fit.dataset.observed
    return "days" if isinstance(observed, Delays) and observed.calendar.is_dated else ""


def outcome_label(fit: FormulaFit) -> str:
    """Name the outcome for an axis, with any unit."""
    unit = unit_of(fit)
    return label(fit.dataset.outcome + f" ({unit})" * bool(unit))


def spaced(count: int, most: int) -> Indices:
    """Return up to `most` evenly spaced positions, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def name_lines(
    ax: Axes, names: Iterable[object], most: int = MOST_LABELS, letters: int = 36
) -> None:
    """Label the heights 0, 1, ... from the top down. Of many, label an evenly spaced few."""
    names = list(names)
    shown = spaced(len(names), most)
    ax.set_yticks(shown, [label(names[at], letters) for at in shown], **AS_TEXT)
    ax.set_ylim(len(names) - 0.4, -0.6)


def forest(ax: Axes, names: Sequence[object], values: ArrayLike) -> None:
    """Draw a line for each name, from its row of (estimate, lower, upper)."""
    estimate, lower, upper = np.asarray(values, dtype=float).T
    heights, few = np.arange(len(names)), len(names) <= 2 * MOST_LABELS
    ends = np.array([estimate, lower, upper])
    # Matplotlib leaves out a line with an infinite end, so it runs a little past all the others.
    finite = ends[np.isfinite(ends)]
    least, greatest = finite.min(initial=0), finite.max(initial=0)
    margin = 0.1 * (greatest - least)
    lower, upper = np.clip([lower, upper], least - margin, greatest + margin)
    ax.hlines(heights, lower, upper, BLUE if few else PALE_BLUE, linewidth=2 if few else 0.8)
    ax.plot(estimate, heights, "o", color=INK, markersize=4.5 if few else 1.5)
    name_lines(ax, names)


def plain_log_ticks(axis: Axis) -> None:
    """Mark a logarithmic axis with ordinary numbers."""
    decades = np.ptp(np.log10(axis.get_view_interval()))
    locator = LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,), numticks=7)
    axis.set_major_locator(locator if decades > 1 else MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))

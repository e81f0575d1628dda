"""The NPMLE of a number's distribution, from intervals."""

from dataclasses import dataclass, field
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.intervals import Intervals, finite_span, snap_ties, subtraction_error
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, NoEstimateError, choice
from coarse_pp.inference.jobs import run_jobs
from coarse_pp.labels.npmle.profile import allowed_loss, greatest
from coarse_pp.labels.npmle.runs import Runs, likeliest
from coarse_pp.labels.npmle.solver import shares
from coarse_pp.progress import shows_progress


class SetRows(NamedTuple):
    """Each row's set (lower, upper], its window (low, high] and its positive weight."""

    lower: Floats
    upper: Floats
    low: Floats
    high: Floats
    weights: Floats


class Support(NamedTuple):
    """The rows that say something, and their sets and windows as runs of the cells with mass.

    `skipped` counts the cells that could have had mass but have none, before, between and after
    those. If the risk set empties, `cut_off` is the side that is left undetermined.
    """

    used: Mask
    sets: Runs
    windows: Runs
    skipped: Indices
    cut_off: str | None


@shows_progress
@dataclass(frozen=True, eq=False)
class IntervalEstimate:
    """The likeliest distribution of a number. Under truncation, it is that within the windows.

    Attributes
    ----------
    table : DataFrame
        The ``mass`` on each interval (``lower``, ``upper``] that has any. Equal ends are a single
        value, and a range of counts includes both ends. The data do not say where the mass lies
        inside its interval.
    loglik : float
        The log-likelihood, in which an exact value counts by its mass.
    gap : float
        No distribution has a log-likelihood above ``loglik + gap``. It is infinite when rows are
        truncated on both sides, where no bound is known.
    problems : list of str
        What the data leave undetermined. Empty when all is well.
    counts : bool
        Whether the values are counts.
    """

    table: pd.DataFrame
    loglik: float
    gap: float
    problems: list[str]
    counts: bool
    _rows: SetRows = field(repr=False)
    _support: Support = field(repr=False)

    def cdf(self, at: ArrayLike) -> Floats:
        """Return the probability at or below each value, with each mass at its upper end."""
        totals = np.concatenate([[0], np.cumsum(self.table["mass"])])
        steps = np.searchsorted(self.table["upper"], self._snapped(_values(at)), "right")
        return (totals / totals[-1])[steps]

    def survival(self, at: ArrayLike) -> Floats:
        """Return the probability above each value, with each mass at its upper end."""
        return 1 - self.cdf(at)

    def band(
        self,
        at: ArrayLike,
        kind: Literal["cdf", "survival"] = "cdf",
        prob: float = 0.95,
        *,
        n_jobs: int | None = None,
    ) -> pd.DataFrame:
        """Return the curve with a likelihood-ratio interval at each value.

        Each value costs about five fits. Weights count as numbers of people.

        Parameters
        ----------
        at : float or array_like
        kind : {"cdf", "survival"}
        prob : float
            The probability that an interval holds the true curve at its own value.
        n_jobs : int, optional
            How many values are worked on at once, through joblib. -1 uses every core.

        Returns
        -------
        DataFrame
            The columns ``estimate``, ``lower`` and ``upper``, indexed by the values.
        """
        is_survival = choice("kind", kind, ["cdf", "survival"]) == "survival"
        values, allowed = np.atleast_1d(_values(at)).ravel(), allowed_loss(prob)
        estimate = self.cdf(values)
        cuts = np.floor(values) if self.counts else self._snapped(values)
        limits = run_jobs(partial(self._limits, allowed), zip(cuts, estimate, strict=True), n_jobs)
        lower, upper = np.reshape(limits, (-1, 2)).T
        if is_survival:
            estimate, lower, upper = 1 - estimate, 1 - upper, 1 - lower
        columns = {"estimate": estimate, "lower": lower, "upper": upper}
        return pd.DataFrame(columns, index=pd.Index(values, name="at"))

    def _snapped(self, values: Floats) -> Floats:
        """Move a value such as 0.3 up to a step that a subtraction has left just above it."""
        steps = np.append(self.table["upper"], np.inf)
        above = steps[np.searchsorted(steps, values)]
        error = subtraction_error(values, finite_span(np.concatenate(self._rows[:2])))
        return np.where(above <= values + error, above, values)

    def _limits(self, allowed: float, value: float, estimate: float) -> tuple[float, float]:
        rows = self._rows
        low, high = rows.low.min(), rows.high.max()
        if not low < value < high:
            return estimate, estimate

        def most(lower: float, upper: float) -> float:
            ends = map(np.append, rows, (lower, upper, low, high))
            sets, windows = _cells(*ends)[2:]
            start = None

            def refit(weights: Floats) -> Floats:
                nonlocal start
                found = likeliest(sets, windows, shares(weights), start)
                start = found.found
                return found.log_probability

            return greatest(refit, rows.weights, self.loglik, allowed)

        above, below = most(value, high), most(-np.inf, value)
        return min(1 - above, estimate), max(below, estimate)


def turnbull(
    observed: Intervals, weights: Floats, window: Intervals | None, counts: bool
) -> IntervalEstimate:
    """Estimate from valid weights, and one window or one for each row."""
    if window is None:
        window = Intervals(-np.inf, np.inf)
    if counts:
        observed, window = observed.as_counts(), window.as_counts(what="truncation limit")
    else:
        lower, upper, *ends = snap_ties(observed.lower, observed.upper, window.lower, window.upper)
        observed = Intervals(lower, upper, includes_upper=observed.includes[1] | (lower == upper))
        window = Intervals(*ends)
    inside = observed.cut(window, counts)
    low, high = (np.broadcast_to(ends, len(observed)) for ends in (window.lower, window.upper))
    says_something = (inside.lower > low) | (inside.upper < high)
    if not (used := says_something & (weights > 0)).any():
        raise NoEstimateError("Every row allows all the values that it could have had.")
    shift = 1 if counts else 0
    lower, upper = observed.lower - shift, observed.upper
    # Text such as <1 leaves out its limit, which matters if other rows are exactly 1.
    is_strict = observed.included_ends()[1] != observed.upper
    upper = np.where(is_strict, np.nextafter(upper, -np.inf), upper)
    rows = SetRows(*(each[used] for each in (lower, upper, low - shift, high, weights)))
    starts, stops, sets, windows = _cells(*rows[:4])
    found = likeliest(sets, windows, shares(rows.weights))
    stops = np.where(np.isin(stops, upper[is_strict]), np.nextafter(stops, np.inf), stops)
    table = pd.DataFrame({"lower": starts + shift, "upper": stops, "mass": found.mass})
    problems, side, has_mass = [], None, found.mass > 0
    if found.emptied is not None:
        cell, side = found.emptied
        edge, end = (stops[cell], "low") if side == "above" else (starts[cell] + shift, "high")
        problems.append(
            f"The risk set empties at {edge:,.6g}: no row is known to pass that value, yet others "
            f"are seen only {side} it. The estimate puts no mass {side} it, which the data do not "
            f"determine. Move the {end} end of the truncation past it, and leave out the rows "
            "that then fall outside."
        )
    skipped = np.diff(np.flatnonzero(np.pad(has_mass, 1, constant_values=True))) - 1
    return IntervalEstimate(
        table[has_mass].reset_index(drop=True),
        float(rows.weights @ found.log_probability),
        found.gap * float(rows.weights.sum()),
        problems,
        counts,
        rows,
        Support(used, sets.among(has_mass), windows.among(has_mass), skipped, side),
    )


def _cells(
    lower: Floats, upper: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats, Runs, Runs]:
    """Return the ends of the cells that can hold mass, and the sets and windows as runs of them.

    Mass gains by moving into a set or out of a window. So it gathers between a cut where a set
    opens or a window closes, and a next cut where a set closes or a window opens.
    """
    values, ranks = _ranked(np.concatenate([lower, upper, low, high]))
    # The cut 2r lies just below the value of rank r, and 2r + 1 just above it.
    start, stop, entry, leave = 2 * ranks.reshape(4, -1) + 1
    start = start - (lower == upper)
    # An exact value on its window's low end widens that window. At the lowest end nobody else
    # would be at risk, so it shows that all those windows include it.
    on_entry, is_first = (start + 1 == entry) & (stop == entry), entry == entry.min()
    entry = entry - (on_entry | (is_first & on_entry[is_first].any()))
    start, stop = np.maximum(start, entry), np.minimum(stop, leave)

    opens, closes = np.zeros((2, 2 * len(values)), bool)
    opens[start] = opens[leave] = closes[stop] = closes[entry] = True
    cuts = np.flatnonzero(opens | closes)
    sets, windows = Runs(start, stop, len(opens)), Runs(entry, leave, len(opens))
    is_cell = opens[cuts[:-1]] & closes[cuts[1:]] & sets.held()[cuts[:-1]]
    first, last = cuts[:-1][is_cell], cuts[1:][is_cell]
    kept = np.zeros(len(opens), bool)
    kept[first] = True
    return values[first // 2], values[last // 2], sets.among(kept), windows.among(kept)


def _ranked(ends: Floats) -> tuple[Floats, Indices]:
    """Return the distinct ends and each one's rank. Most are infinite, and need no sorting."""
    is_finite = np.isfinite(ends)
    values, among = np.unique(ends[is_finite], return_inverse=True)
    ranks = (ends > 0) * (len(values) + 1)
    ranks[is_finite] = among + 1
    return np.concatenate([[-np.inf], values, [np.inf]]), ranks


def _values(at: ArrayLike) -> Floats:
    values = as_floats(at, "at")
    if np.isnan(values).any():
        raise DataError("at holds a missing value.")
    return values

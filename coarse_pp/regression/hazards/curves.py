"""The survival curves of a step baseline, and their features.

Where the data do not say when in an interval the events fell, a curve is straight across it, and
its limits reach about as far as the interval's ends allow. After a stratum's follow-up it is
unknown.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import NoEstimateError
from coarse_pp.regression.answers.features import Feature
from coarse_pp.regression.answers.interpolation import along_rows
from coarse_pp.regression.hazards.baseline import Baseline
from coarse_pp.results.draws import blocks
from coarse_pp.results.propagation import Nature

# An area under a curve of more steps than this merges those whose levels are so close.
MANY_STEPS, CLOSE = 1000, 0.01
# Of the interval in which a mixture has its quantile.
HALVINGS = 24


class Staircase(NamedTuple):
    """Steps, each of which may stand for a run that it ends, with their strata and their ends.

    `slack` is the width within which the data leave a step's place open.
    """

    strata: Indices
    steps: Indices
    lower: Floats
    upper: Floats
    slack: Floats


class StratumRows(NamedTuple):
    """A stratum's rows, their predictors, and its steps' ends and the levels before and after."""

    rows: Indices
    eta: Floats
    lower: Floats
    upper: Floats
    slack: Floats
    levels: Floats
    last: float


class Timeline:
    """The times at which any stratum's curve has a corner, and the steps that lie at each."""

    def __init__(self, baseline: Baseline) -> None:
        self.baseline, steps = baseline, baseline.steps
        self.times = np.unique(np.concatenate([[0], steps.lower, steps.upper]))
        self.keys = steps.strata * len(self.times) + np.searchsorted(self.times, steps.upper)
        # Where no row outlasts a stratum's last event, its curves end there.
        lasts = np.append(steps.upper, np.inf)[baseline.firsts[1:] - 1]
        is_over = (steps.follow_up == np.inf) & (np.diff(baseline.firsts) > 0)
        self.lasts = np.where(is_over, lasts, np.inf)
        # A step that lies nowhere follows the last, so that every step has a next.
        self.lower, self.upper = (np.append(each, np.inf) for each in (steps.lower, steps.upper))

    def place(self, strata: Indices, at: Floats) -> tuple[Indices, Floats]:
        """Return the last step that is over by each time, and the share of the next that is."""
        ranks = np.searchsorted(self.times, at * (1 + 1e-12), "right") - 1
        done = np.searchsorted(self.keys, strata * len(self.times) + ranks, "right") - 1
        with np.errstate(all="ignore"):
            share = (at - self.lower[done + 1]) / (self.upper[done + 1] - self.lower[done + 1])
        is_inside = (share > 0) & (share < 1) & (done + 1 < self.baseline.firsts[strata + 1])
        return done, np.where(is_inside, share, 0)

    @cached_property
    def whole(self) -> Staircase:
        """Every step."""
        strata, lower, upper, *_ = self.baseline.steps
        return Staircase(strata, np.arange(len(strata)), lower, upper, upper - lower)

    @cached_property
    def merged(self) -> Staircase:
        """Fewer steps with the same areas."""
        steps, order = self.baseline.steps, self.whole.steps
        if len(order) <= MANY_STEPS:
            return self.whole
        levels = steps.levels.clip(-1e3, 1e3)
        is_new = np.diff(np.floor(levels / CLOSE), prepend=np.inf) != 0
        # The first of a run may be a large step, so it stays apart.
        is_new |= np.diff(steps.strata, prepend=-1) != 0
        firsts = np.flatnonzero(is_new | np.roll(is_new, 1))
        lasts, rises = np.append(firsts[1:], len(order)) - 1, np.diff(levels, prepend=0).clip(1e-12)
        sums = np.add.reduceat([rises, rises * steps.lower, rises * steps.upper], firsts, axis=1)
        middles, slack = (sums[1] + sums[2]) / 2 / sums[0], (sums[2] - sums[1]) / sums[0]
        reach = np.minimum(middles - steps.lower[firsts], steps.upper[lasts] - middles).clip(0)
        return Staircase(steps.strata[lasts], lasts, middles - reach, middles + reach, slack)


@dataclass(frozen=True)
class HazardCurves:
    """Each row's curve under each draw or, with `shares`, their mixture. It serves as a `Law`."""

    timeline: Timeline
    eta: Floats
    strata: Indices
    values: Floats
    shares: Floats | None = None

    last_failure = np.inf

    @property
    def family(self) -> Any:
        """The family."""
        return self.timeline.baseline.regression.family

    def linear(self) -> Floats:
        """Return the predictor."""
        return self._mixed(self.eta)

    @np.errstate(all="ignore")
    def log_after(self, at: Any, end: Any = None) -> Floats:
        """Return the log probability of a time after `at`, as far as `end`."""
        if end is not None:
            return self.log_mass(at, end)
        logs = np.where(np.atleast_2d(at) > self._follow_up, np.nan, self._logs(np.atleast_2d(at)))
        return logs if self.shares is None else np.log1p(self._mixed(np.expm1(logs)))

    @np.errstate(all="ignore")
    def log_mass(self, lower: Any, upper: Any) -> Floats:
        """Return the log probability of a time between two."""
        before = self.log_after(lower)
        return before + np.log(-np.expm1(np.minimum(self.log_after(upper) - before, 0)))

    @np.errstate(all="ignore")
    def quantile(self, share: Any, given: Any = None) -> Floats:
        """Return the first time at which the share has had the event, or infinity if none shows."""
        start = -1.0 if given is None else given
        target = (1 - np.asarray(share)) * self._survival(start) * (1 + 1e-12)
        found = self._crossings(target) if self.shares is None else self._search(target)
        ends, lasts = self._follow_up, self.timeline.lasts[self.strata]
        if self.shares is not None:
            ends, lasts = ends.min(keepdims=True), lasts.max(keepdims=True)
        found = np.minimum(found, lasts)
        return np.where(np.maximum(found, start) > ends, np.inf, np.maximum(found, start))

    def mean(self) -> Floats:
        """Return the mean, if the longest time is an event's."""
        return self.restricted_mean(np.inf)

    @np.errstate(all="ignore")
    def restricted_mean(self, at: Any, given: Any = None) -> Floats:
        """Return the mean of the times cut off at `at`, among those after `given`."""
        if np.all(at == np.inf) and np.any(self._follow_up < np.inf):
            raise NoEstimateError(
                f"The mean is unknown, since follow-up ends at {self._follow_up.min():.6g} with "
                "some still free of the event. Ask for kind='median', 'survival' or "
                "'restricted_mean', or extrapolate with family='spline_hazard'."
            )
        at = np.atleast_2d(at)
        start = np.zeros((1, 1)) if given is None else np.minimum(np.atleast_2d(given), at)
        areas = self._areas(start, at) + self._mixed(np.where(at > self._follow_up, np.nan, 0))
        return start + areas / (1 if given is None else self._survival(given))

    @property
    def _follow_up(self) -> Floats:
        return self.timeline.baseline.steps.follow_up[self.strata] * (1 + 1e-9)

    def _mixed(self, values: Floats) -> Floats:
        if self.shares is None:
            return values
        return np.sum(self.shares * np.where(self.shares > 0, values, 0), axis=1, keepdims=True)

    @np.errstate(all="ignore")
    def _logs(self, at: Floats) -> Floats:
        """Return each row's log survival."""

        def after(steps: Indices) -> Floats:
            levels = self.timeline.baseline.at(steps, self.strata, self.values)
            logs = self.family.scale.log_survival(levels + self.eta)
            return np.where(is_over, -np.inf, logs) if is_over.any() else logs

        done, share = self.timeline.place(self.strata, at)
        is_over = at > self.timeline.lasts[self.strata] * (1 + 1e-9)
        if not share.any():
            return after(done)
        later, share = done + (share > 0), self._hastened(share)
        return np.logaddexp(after(done) + np.log1p(-share), after(later) + np.log(share))

    def _hastened(self, share: Floats) -> Floats:
        """Move a share of an interval's events. Two standard errors take a half to 0 or to 1."""
        return (share + self.values[:, -1:] * np.sqrt(share * (1 - share)) / 2).clip(0, 1)

    def _survival(self, at: Any) -> Floats:
        return self._mixed(np.exp(self._logs(np.atleast_2d(at))))

    def _parts(self, stairs: Staircase) -> Iterator[StratumRows]:
        strata = np.broadcast_to(self.strata[0], self.eta.shape[1])
        for stratum in np.unique(strata):
            own = slice(*np.searchsorted(stairs.strata, [stratum, stratum + 1]))
            rows, steps = np.flatnonzero(strata == stratum), np.append(-1, stairs.steps[own])
            levels = self.timeline.baseline.at(steps[None], np.full((1, 1), stratum), self.values)
            yield StratumRows(
                rows,
                self.eta[:, rows],
                stairs.lower[own],
                stairs.upper[own],
                stairs.slack[own],
                levels,
                float(self.timeline.lasts[stratum]),
            )

    def _crossings(self, target: Floats) -> Floats:
        """Find where each row's curve falls to its target. Draws need only the merged steps."""
        scale, found = self.family.scale, np.empty(self.eta.shape)
        heights = scale.op.standard_quantile(
            np.log(np.minimum(target, 1 - target)), target < 0.5, 1
        )
        stairs = self.timeline.whole if len(found) == 1 else self.timeline.merged
        for rows, eta, lower, upper, slack, levels, _ in self._parts(stairs):
            levels, draws = np.maximum.accumulate(levels, axis=1), np.arange(len(eta))[:, None]
            at = np.array(list(map(np.searchsorted, levels, heights[:, rows] - eta)))
            found[:, rows] = times = np.concatenate([[0], upper, [np.inf]])[at]
            if np.any(lower < upper):
                ends = (levels[draws, (at - k).clip(0, len(upper))] + eta for k in (1, 0))
                top, bottom = (np.exp(scale.log_survival(each)) for each in ends)
                early = np.nan_to_num((target[:, rows] - bottom) / (top - bottom)).clip(0, 1)
                shift = (self._hastened(early) - early) * np.pad(slack, 1)[at]
                found[:, rows] = times - early * np.pad(upper - lower, 1)[at] - shift
        return found

    def _search(self, target: Floats) -> Floats:
        """Find where the mixture's curve falls to its target, by bisection among the corners."""
        times = self.timeline.times
        low, high = np.full(target.shape, -1), np.full(target.shape, len(times))
        while (is_open := low + 1 < high).any():
            is_reached = self._survival(times[middle := (low + high) // 2]) <= target
            low = np.where(is_open & ~is_reached, middle, low)
            high = np.where(is_open & is_reached, middle, high)
        left, found = times[low.clip(0)], np.append(times, np.inf)[high]
        for _ in range(HALVINGS if self.timeline.whole.slack.any() else 0):
            is_reached = self._survival(time := (left + found) / 2) <= target
            left, found = np.where(is_reached, left, time), np.where(is_reached, time, found)
        return found

    def _areas(self, start: Floats, end: Floats) -> Floats:
        """Return the area under each curve."""

        def times(part: StratumRows) -> Floats:
            ends = (x[0, part.rows if x.size > 1 else slice(1), None] for x in (end, start))
            return np.subtract(*(_spent(part, at) for at in ends))

        if self.shares is not None:
            plain, shift = sum(curve @ times(part).mT for part, curve in self._mixtures)  # type: ignore[misc]
            return plain + shift * self.values[:, -1:]
        found = np.empty(self.eta.shape)
        for part in self._parts(self.timeline.merged):
            area = partial(self._log_areas, part.levels, spent := times(part))
            # Interpolation needs every row to have the same times.
            logs = (
                along_rows(area, part.eta, np.zeros(1), tolerance=1e-8)
                if spent.shape[1] == 1
                else area(part.eta)
            )
            found[:, part.rows] = np.exp(logs)
        return found

    @cached_property
    def _mixtures(self) -> list[tuple[StratumRows, Floats]]:
        """Each stratum's share of the mixture's survival, before and after each step."""
        found, shares = [], np.broadcast_to(self.shares, self.eta.shape)  # type: ignore[arg-type]
        for part in self._parts(self.timeline.merged):
            curve = np.zeros(part.levels.shape)
            for eta, share in zip(part.eta.T, shares[:, part.rows].T, strict=True):
                logs = self.family.scale.log_survival(part.levels + eta[:, None])
                curve += share[:, None] * np.exp(logs)
            found.append((part, curve))
        return found

    def _log_areas(self, levels: Floats, times: Floats, eta: Floats, *_: Any) -> Floats:
        found = np.empty(eta.shape)
        for some in blocks(len(eta), eta.shape[1] * times.shape[-1], 1_000_000):
            logs = self.family.scale.log_survival(levels[some, None] + eta[some, :, None])
            spent = times[0] + times[1] * self.values[some, -1:, None].clip(-2.5, 2.5)
            found[some] = np.log(np.sum(np.exp(logs) * spent, axis=-1))
        return found


@np.errstate(all="ignore")
def _spent(part: StratumRows, at: Floats) -> Floats:
    """Return the time up to each `at` that a curve spends before its steps, and after each one.

    Under it is stacked what those times gain when the events come a standard error earlier.
    """
    lower, upper = part.lower, part.upper
    at = np.minimum(at, part.last)
    inside = np.clip(at, lower, upper) - lower
    share = np.nan_to_num(inside / (upper - lower))
    means = np.minimum(at, lower) + inside * (1 - share / 2)
    shifts = -np.pi / 16 * part.slack * share**2 * (3 - 2 * share)
    return np.diff([np.hstack([0 * at, means, at]), np.hstack([0 * at, shifts, 0 * at])])


class StepFeature(Feature):
    """A feature of the curves of a step baseline."""

    def __init__(self, timeline: Timeline, kind: str, at: Any, given: Any) -> None:
        super().__init__(timeline.baseline.regression.family, kind, at, given)
        self.timeline = timeline
        self.cost = max(self.cost, 20 * (self._is_quantile or self.cost > 1))

    def nature(self) -> Nature:
        """Describe the values. A quantile jumps from step to step."""
        return super().nature()._replace(is_smooth=not self._is_quantile)

    def of_rows(self, predictors: list[Floats], is_rough: bool, **by_row: Floats) -> Floats:
        """Evaluate each row's curve."""
        curves, given = self._curves(predictors), by_row.get("given", self.given)
        found = (
            self.kind.of(curves, at, given)
            for at in ([by_row["at"]] if "at" in by_row else self.at)
        )
        return np.stack(np.broadcast_arrays(*found), axis=-1)

    def of_population(self, predictors: list[Floats], shares: Floats, is_rough: bool) -> Floats:
        """Evaluate the mixture of the rows' curves."""
        curves = replace(self._curves(predictors), shares=shares)
        return np.hstack([self.kind.of(curves, at, self.given) for at in self.at])

    def watch(self, predictors: list[Floats], is_estimate: bool) -> None:
        """Do nothing, since whether there is a mean does not depend on the predictors."""

    def _curves(self, predictors: list[Floats]) -> Any:
        eta, strata, *values, _ = predictors
        return HazardCurves(
            self.timeline, eta, np.rint(strata[:1]).astype(np.intp), np.hstack(values)
        )

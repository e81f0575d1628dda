"""Cox's partial likelihood, for exact and right-censored times with late entry."""

from collections.abc import Mapping
from copy import copy
from typing import NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import finite_span, subtraction_error
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.formula.dataset import Dataset
from coarse_pp.inference.newton import maximise
from coarse_pp.kernels.risk_sets import exposures, risk_sums, tied_sums
from coarse_pp.regression.hazards.steps import BaselineSteps, StepLikelihood, Trend, strata_of
from coarse_pp.results.draws import blocks

# A large table's search starts from that of about so many of its rows.
PILOT_ROWS = 25_000


class RiskSets:
    """The event times of all strata, and at which of them each of some `rows` is at risk."""

    def __init__(
        self, times: Floats, is_event: Mask, entries: Floats | None, strata: Indices
    ) -> None:
        rows, self._given = np.argsort(times), (times, entries)
        rows = rows[np.argsort(strata[rows], kind="stable")] if strata.any() else rows
        times, is_event, strata = times[rows], is_event[rows], strata[rows]
        slack = subtraction_error(times, finite_span(times))
        is_new = np.append(True, (np.diff(times) > slack[1:]) | (np.diff(strata) > 0))
        firsts = np.flatnonzero(is_new)
        has_event = np.logical_or.reduceat(is_event, firsts)
        stop = np.cumsum(has_event).repeat(np.diff(firsts, append=len(times)))
        self.times, self.strata = times[firsts[has_event]], strata[firsts[has_event]]
        lasts = np.searchsorted(strata, every := np.arange(strata[-1] + 1), "right") - 1
        # If the longest time is an event's, nobody is left whose time is unknown.
        is_over = np.logical_and.reduceat(is_event, firsts)[firsts.searchsorted(lasts, "right") - 1]
        self.follow_up = np.where(is_over, np.inf, times[lasts])
        start = np.searchsorted(self.strata, every)[strata]
        if entries is not None:  # Complex numbers sort by stratum and then by time.
            keys = strata + 1j * (entries[rows] + slack).clip(-1)
            start = np.searchsorted(self.strata + 1j * self.times, keys, "right")
            start = np.minimum(start, stop - is_event)
        used = np.flatnonzero(start < stop)
        self.rows, self.is_event = rows[used], is_event[used]
        self.start, self.stop, size = start[used], stop[used], len(self.times) + 1
        self.entries = np.argsort(self.start, kind="stable")
        changes = np.bincount(self.start + 1, minlength=size) - np.bincount(self.stop, None, size)
        self.is_fresh = np.cumsum(changes) == 0

    def at_risk(self, weights: Floats, at: Floats) -> Floats:
        """Sum the weights of all the table's rows, in any stratum, at risk at some rising times."""
        total = np.zeros(len(at) + 1)
        for ends, sign in zip(self._given, (1, -1), strict=True):
            if ends is not None:
                total += sign * np.bincount(np.searchsorted(at, ends, "right"), weights, len(total))
        return np.cumsum(total[::-1])[-2::-1]

    def of_events(self, values: Floats) -> Floats:
        """Sum some values of the rows over each time's events."""
        return np.bincount(self.stop - 1, values * self.is_event, len(self.times))


class _Sums(NamedTuple):
    """The sums over the risk sets at a point. `information` is filled when first needed."""

    eta: Floats
    risks: Floats
    shifts: Floats
    totals: Floats
    dying: Floats
    tied: Floats
    information: list[Floats]

    def between(self, first: int) -> Floats:
        """Weigh the columns' sums by two of `tied`: from 1 for means, or 3 for those over risk."""
        found, tied = self.tied[first] * self.totals[1:], np.flatnonzero(self.tied[first + 1])
        found[:, tied] -= self.tied[first + 1, tied] * self.dying[1:, tied]
        return found


class PartialLikelihood(StepLikelihood):
    """The likelihood of the order of the events. Ties are Efron's, unless they are Breslow's."""

    def __init__(
        self, dataset: Dataset, fixed: Mapping[str, float], sets: RiskSets, is_efron: bool
    ) -> None:
        super().__init__(dataset, fixed, sets.rows)
        self.is_efron, self.people = is_efron, dataset.counts[sets.rows]
        self.columns, self.offset = np.ascontiguousarray(self.basis.columns.T), self.basis.offset
        self.seconds = 3e-4 + len(sets.rows) * (2e-7 + 2e-10 * self.basis.size**2)
        self._every_weight = dataset.weights
        self._use(sets)

    def _use(self, sets: RiskSets) -> None:
        self.sets, self.events = sets, sets.of_events(self.weights)
        self.seen = self.weights * sets.is_event
        self.ties = (
            np.ceil(sets.of_events(self.people) - 1e-6).clip(1)
            if self.is_efron
            else np.ones(len(self.events))
        )
        self._last: tuple[Floats, _Sums] | None = None

    def start(self) -> Floats:
        """In a large table, climb by the curvature of every few of its rows."""
        origin, sets = super().start(), self.sets
        if (stride := len(self.rows) // PILOT_ROWS) < 3:
            return origin
        few, pilot = slice(None, None, stride), copy(self)
        own = RiskSets(
            sets.stop[few].astype(float),
            sets.is_event[few],
            sets.start[few].astype(float),
            0 * sets.stop[few],
        )
        rows = own.rows * stride
        if len(rows) < PILOT_ROWS / 10:
            return origin
        pilot.columns, pilot.offset = self.columns.take(rows, 1), self.offset[rows]
        pilot.weights, pilot.people = self.weights[rows], self.people[rows]
        pilot._use(own)
        if not (mode := maximise(pilot, origin, 10, 1e-3)).converged:
            return origin
        point, precision = mode.point, mode.precision * self.events.sum() / pilot.events.sum()
        for _ in range(2):
            step = np.linalg.solve(precision, self(point)[1])
            if not self.basis.reach(step) < 1:  # The few rows are no guide, as with a rare level.
                return origin
            point = point + step
        return point

    @np.errstate(all="ignore")
    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        sums = self._sums(point, self.columns[:0])
        value = self.seen @ sums.eta - self.events @ sums.shifts - sums.tied[0].sum()
        expected = self.weights * self._exposures(sums, *sums.tied[1:3])
        return value, self.columns @ (self.seen - expected)

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        return -self._plain(self._whole(point))

    def by_row(self, point: Floats) -> tuple[Floats, Floats]:
        """Return each event's log share of its risk set, and each row's score residuals."""
        sums, last = self._whole(point), self.sets.stop - 1
        logs = self.sets.is_event * (sums.eta - (sums.shifts + sums.tied[0] / self.events)[last])
        return self.in_table(logs), self.in_table(self._scores(sums, np.ones(len(self.events))))

    def trend(self, point: Floats, by_row: bool) -> Trend:
        """Let the effects vary with one minus the Kaplan-Meier curve, as R's cox.zph does."""
        # The test allows for a point that is just off the top, so the search's last will do.
        sums, sets, clock = self._whole(point, slack=1e-4), self.sets, self._clock()
        plain, (once, twice) = self._plain(sums), self._informations(sums, [clock, clock**2])
        seen, means = self.seen, sums.between(1)
        score = [
            self.columns @ seen - means.sum(axis=1),
            self.columns @ (seen * clock[sets.stop - 1]) - means @ clock,
        ]
        rows = None
        if by_row:
            rows = np.hstack([self._scores(sums, each) for each in (clock**0, clock)])
            rows = self.in_table(rows * self.weights[:, None])
        return Trend(np.concatenate(score), np.block([[plain, once], [once, twice]]), rows)

    def steps(self, point: Floats) -> BaselineSteps:
        """Return Breslow's estimate of the baselines, corrected for Efron's ties if need be."""
        sums, sets = self._whole(point), self.sets
        shifts, scale = self._scales(sums)
        rises = np.vstack([sums.tied[1], sums.tied[3] * scale, sums.between(3)]) * scale
        hazard, variance, *pulls = pd.DataFrame(rises.T).groupby(sets.strata).cumsum().to_numpy().T
        drift = -np.reshape(pulls, (-1, len(hazard))).T / hazard[:, None]
        levels = np.log(hazard) - shifts
        return BaselineSteps(
            sets.strata, sets.times, sets.times, levels, drift, variance, sets.follow_up
        )

    def covariance(self, point: Floats, chosen: Indices) -> Floats:
        """Return that of some steps' levels. The rises of a cumulative hazard are independent."""
        steps, (shifts, _) = self.steps(point), self._scales(self._whole(point))
        variances, hazards = steps.clock[chosen, None], np.exp(steps.levels + shifts)[chosen, None]
        return np.minimum(variances, variances.mT) / hazards / hazards.mT

    def influence(self, point: Floats, chosen: Indices) -> Floats:
        """Return how far a person in each row moves the level of their stratum's step."""
        sums, sets = self._whole(point), self.sets
        scale = self._scales(sums)[1] * (np.arange(len(sets.times)) <= chosen[sets.strata])
        hazards = np.bincount(sets.strata, sums.tied[1] * scale)
        scale = scale / np.where(hazards > 0, hazards, 1)[sets.strata]
        own = sets.is_event * (sums.tied[1] * scale / self.events)[sets.stop - 1]
        return self.in_table(own - self._exposures(sums, *sums.tied[3:5] * scale))

    def _sums(self, point: Floats, columns: Floats) -> _Sums:
        sets, eta, count = self.sets, point @ self.columns, len(self.events)
        eta += self.offset
        out = np.empty(len(eta)), np.empty(count), *np.zeros((2, 1 + len(columns), count))
        places, tied = (sets.is_event, sets.start, sets.stop, sets.entries), np.zeros((6, count))
        risk_sums(eta, self.weights, columns, *places, out)
        tied_sums(out[2][0], out[3][0], self.ties, self.events, tied)
        return _Sums(eta, out[0], out[1], out[2], out[3], tied, [])

    def _whole(self, point: Floats, slack: float = 0.0) -> _Sums:
        """Return the sums with those of the columns, which several results at one point share."""
        last = self._last
        if last is None or np.any(np.abs(last[0] - point) > slack):
            self._last = last = point.copy(), self._sums(point, self.columns)
        return last[1]

    def _plain(self, sums: _Sums) -> Floats:
        if not sums.information:
            sums.information.extend(self._informations(sums, [1.0]))
        return sums.information[0]

    def _exposures(self, sums: _Sums, rates: Floats, spared: Floats) -> Floats:
        sets, found = self.sets, np.empty(len(sums.eta))
        places = sets.is_event, sets.start, sets.stop, sets.is_fresh
        exposures(rates.copy(), spared, *sums[:3], *places, found)
        return found

    @np.errstate(all="ignore")
    def _informations(self, sums: _Sums, factors: list) -> list[Floats]:
        """Sum over the events the covariance of the columns in the risk set, times each factor."""
        _, once, spared, plain, first, second = sums.tied
        means, tied, found = sums.between(3), np.flatnonzero(self.ties > 1), []
        dying, rest = sums.dying[1:, tied], second[tied] - first[tied] ** 2 / plain[tied]
        for factor in factors:
            expected = self.weights * self._exposures(sums, once * factor, spared * factor)
            total = _squares(self.columns, expected) - _squares(means, factor / plain)
            found.append(total - _squares(dying, rest * np.broadcast_to(factor, len(once))[tied]))
        return found

    def _scores(self, sums: _Sums, factor: Floats) -> Floats:
        sets, last = self.sets, self.sets.stop - 1
        seen, expected = (
            sets.is_event * factor[last],
            self._exposures(sums, *sums.tied[1:3] * factor),
        )
        found = self.columns * (seen - expected) - seen * (sums.between(1) / self.events)[:, last]
        for own, *rates in zip(found, sums.between(3), sums.between(4), strict=True):
            own += self._exposures(sums, *rates * factor)
        return found.T

    def _scales(self, sums: _Sums) -> tuple[Floats, Floats]:
        """Return a shift that a stratum's times share, and what brings their sums to it."""
        shifts = pd.Series(sums.shifts).groupby(self.sets.strata).transform("median").to_numpy()
        return shifts, np.exp((shifts - sums.shifts).clip(-150, 150))

    def _clock(self) -> Floats:
        """Return the Kaplan-Meier curve of all strata together just before each time, centred."""
        sets, ranks = self.sets, np.arange(len(self.events))
        if sets.strata[0] == sets.strata[-1]:  # The rows are sorted already.
            starts, stops = (
                np.bincount(at, self.weights, len(ranks) + 1) for at in (sets.start, sets.stop)
            )
            at_risk = np.cumsum(starts - stops)[:-1]
        else:
            times, ranks = np.unique(sets.times, return_inverse=True)
            at_risk = sets.at_risk(self._every_weight, times)
        shares = np.bincount(ranks, self.events) / at_risk.clip(1e-300)
        curve = np.append(1, np.cumprod(1 - shares.clip(max=1)))[ranks]
        return np.average(curve, weights=self.events) - curve


def _squares(columns: Floats, weights: Floats) -> Floats:
    """Return the columns' weighted products, in blocks that stay in the processor's cache."""
    parts = blocks(len(weights), min(len(columns), 16) + 1, 30_000)
    products = (columns[:, rows] * weights[rows] @ columns[:, rows].T for rows in parts)
    return sum(products, np.zeros((len(columns),) * 2))


def risk_sets(dataset: Dataset) -> RiskSets | None:
    """Return the table's risk sets, if it has only exact and right-censored times."""
    observed, window = dataset.observed, dataset.window
    is_event = observed.is_exact
    if not np.all(is_event | (observed.upper == np.inf)):
        return None
    entries = None if window is None else window.lower
    return RiskSets(observed.lower.clip(-1), is_event, entries, strata_of(dataset))

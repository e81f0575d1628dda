"""One group's cumulative incidence: each mass of its curve, divided among the causes.

A mass is divided as the events in its cell are, which for exact times and known causes is Aalen and
Johansen's estimate. An event that may lie in several cells, or have several causes, is first shared
out by its probabilities. Those take the causes' proportions to be constant in each of a few
periods, and maximise the likelihood given the curve. With a period for each cell, a masked event at
an exact time would have no other event to learn from.

Errors come from each row's influence on all these steps (the infinitesimal jackknife).
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve
from scipy.special import ndtr

from coarse_pp.data.causes import Failures
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import ConvergenceError
from coarse_pp.nonparametric.curve import UNKNOWN_SHARE, Curve
from coarse_pp.nonparametric.log_rank import sandwich
from coarse_pp.nonparametric.sample import weight_below

MOST_PROPORTIONS, MOST_STEPS = 200, 500
# Each period has this much of a person's event of each cause, which keeps its proportions above 0.
TRACE = 1e-3
# A share that comes to fewer people than this has no usable standard error.
NEXT_TO_NONE = 0.05


class Share(NamedTuple):
    """An estimate, each row's influence on it, and its slopes in the curve's survival."""

    value: float
    influence: Floats
    slopes: Floats


class Incidence:
    """A curve of the first event, with the possible causes of its rows."""

    def __init__(self, curve: Curve, cells: Mask, causes: list) -> None:
        self.curve, sample, steps = curve, curve.sample, curve.steps
        observed, self.masses = Failures(sample.observed, causes, cells), -np.diff(steps.survival)
        self.inseparable = observed.inseparable()
        ends = observed.lower, observed.upper
        starts, stops = (np.searchsorted(steps.upper, each, "right") for each in ends)
        starts = np.where(observed.is_exact, np.searchsorted(steps.upper, observed.lower), starts)
        # The events, each in a run of cells.
        self._rows = rows = np.flatnonzero(observed.is_event & (starts < stops))
        self._starts, self._stops, self._cells = starts[rows], stops[rows], cells[:, rows]
        self._weights = sample.weights[rows]
        self._periods = self._split(sample.people[rows])
        self._fit_proportions(TRACE * sample.weights.sum() / sample.people.sum())
        self._chances = self._sums(self.masses * self._proportions)
        self._rates = self._spread(self._weights / self._chances)
        self._events = np.sum(self._proportions * self._rates, axis=0).clip(1e-300)

    def share(self, reach: Floats, chosen: Mask) -> Share:
        """Return the mass of some causes, of which each cell counts by its `reach`."""
        proportions, rates, chances = self._proportions, self._rates, self._chances
        own = chosen @ (proportions * rates) / self._events
        # The slopes in the rates, in each event's weight, and through both in the proportions.
        in_rates = reach * self.masses * proportions * (chosen[:, None] - own) / self._events
        direct = self._sums(in_rates) / chances
        through = self.masses * self._spread(self._weights * direct / chances)
        slopes = [
            np.bincount(self._periods, each) for each in in_rates * rates / proportions - through
        ]
        moves = self._solve(np.ravel(slopes)).reshape(len(chosen), -1)[:, self._periods]
        direct += self._sums(self.masses * moves) / chances
        back = self._spread(self._weights * direct / chances)
        in_masses = reach * own + np.sum(moves * rates - proportions * back, axis=0)
        in_survival = np.diff(np.pad(in_masses, 1))
        influence = self.curve.steps.influence(in_survival)
        influence[self._rows] += direct
        return Share(float(reach * self.masses @ own), influence, in_survival)

    def is_determined(self, chosen: Mask) -> bool:
        """Tell whether some causes hold all or none of those that are always masked together."""
        return all(chosen[group].all() or not chosen[group].any() for group in self.inseparable)

    def heights(self, chosen: Mask) -> Floats:
        """Return the incidence of some causes at each node of the curve."""
        own = chosen @ (self._proportions * self._rates) / self._events
        return np.append(0, np.cumsum(own * self.masses))

    @np.errstate(all="ignore")
    def at(self, time: float, chosen: Mask, scores: Floats) -> list[float]:
        """Return the incidence of some causes by a time, its standard error and its limits."""
        curve, steps = self.curve, self.curve.steps
        if curve.sample.hides(np.asarray(time)):
            return list(UNKNOWN_SHARE)
        slack, lower = curve.sample.slack(time), curve._lower
        passed, begun = steps.upper <= time + slack, lower < time - slack
        passed &= steps.upper < np.inf
        least, most = chosen.copy(), chosen.copy()
        for group in self.inseparable:
            least[group], most[group] = chosen[group].all(), chosen[group].any()
        below = above = middle = self._estimate(passed, least)
        if not self.is_determined(chosen) or (begun & ~passed).any():
            above, middle = self._estimate(passed | begun, most), (np.nan, np.nan)
        if (begun & np.isinf(steps.upper)).any():  # All who are left may yet have these causes.
            others, error = self._estimate(passed, ~most)
            above = 1 - others, error
        elif above is not below and self.is_determined(chosen):
            parts = np.where(begun & ~passed, (time - lower) / (steps.upper - lower), passed)
            middle = self._estimate(parts, chosen)
        return [*middle, self._limit(*below, scores[0], time), self._limit(*above, scores[1], time)]

    def _estimate(self, reach: np.ndarray, chosen: Mask) -> tuple[float, float]:
        found, sample = self.share(reach, chosen), self.curve.sample
        variance = sandwich(sample, found.influence[:, None]).item()
        variance += float(found.slopes**2 @ self.curve.steps.hidden)
        return min(found.value, 1), np.nan if self.curve.is_one_cluster else np.sqrt(variance)

    def _limit(self, share: float, error: float, score: float, time: float) -> float:
        """Return a log-log limit, or a binomial one for a share that is all but 0 or 1."""
        sample, end = self.curve.sample, float(score > 0)
        if np.isinf(score) or time < sample.start or np.isnan(error):
            return end * (np.isinf(score) or time >= sample.start)
        times = np.array([time])
        known = sample.at_risk(times) + weight_below(sample.observed.upper, sample.people, times)
        trials = max(known.item(), 1)
        if min(share, 1 - share) * sample.people.sum() > NEXT_TO_NONE:
            reach = self.curve._student(np.asarray(score)) * error
            return share ** np.exp(reach / (share * np.log(share)))
        trials *= sample.design.extent[0] / sample.people.sum() if sample.design else 1
        unseen = 1 - ndtr(-abs(score)) ** (1 / trials)
        return end if round(share) == end else abs(round(share) - unseen)

    def _sums(self, values: Floats) -> Floats:
        """Add up values, shaped (causes, cells), over each event's causes and cells."""
        totals = np.cumsum(np.pad(values, [(0, 0), (1, 0)]), axis=1)
        return np.sum(self._cells * (totals[:, self._stops] - totals[:, self._starts]), axis=0)

    def _spread(self, values: Floats) -> Floats:
        """Add up, for each cause and cell, the values of the events that may be there."""
        size, ends = len(self.masses) + 1, (self._starts, self._stops)
        steps = [
            np.subtract(*(np.bincount(at, values * own, size) for at in ends))
            for own in self._cells
        ]
        return np.cumsum(steps, axis=1)[:, :-1]

    def _split(self, people: Floats) -> np.ndarray:
        """Give each cell a period. Each period has about as many events of a known cause."""
        is_known = self._cells.sum(axis=0) == 1
        if not is_known.any() or (is_known.all() and np.all(self._stops - self._starts == 1)):
            return np.zeros(len(self.masses), np.intp)
        count = min(round(np.cbrt(people @ is_known)), MOST_PROPORTIONS // len(self._cells))
        survival = self.curve.steps.survival
        rates = people * is_known / (survival[self._starts] - survival[self._stops])
        known = self.masses * self._spread(rates).sum(axis=0)
        places = (np.cumsum(known) - known / 2) / known.sum() * max(count, 1)
        # The small shift keeps rounding from deciding a place that is exactly on an edge.
        periods = np.maximum.accumulate(np.floor(places + 1e-7).clip(0, max(count - 1, 0)))
        return np.unique(periods, return_inverse=True)[1]

    def _fit_proportions(self, trace: float) -> None:
        """Maximise the likelihood of the events over each period's proportions, which add to 1."""
        causes, count = len(self._cells), self._periods[-1] + 1
        edges, survival = (
            np.searchsorted(self._periods, np.arange(count + 1)),
            self.curve.steps.survival,
        )
        ends = self._starts, self._stops
        parts = (np.subtract(*survival[np.clip(ends, *each)]) for each in pairwise(edges))
        overlaps = sparse.vstack([sparse.csr_array(each[None]) for each in parts])
        # A row for each cause in each period, and a column for each event.
        design = sparse.vstack([overlaps.multiply(own) for own in self._cells], "csr")
        totals, found = np.tile(np.eye(count), causes), np.full(causes * count, 1 / causes)
        for _ in range(MOST_STEPS):
            # A step of EM lifts the proportions that a Newton step has taken too near to 0.
            found = found * (design @ (self._weights / (found @ design))) + trace
            found /= totals @ found @ totals
            rates = self._weights / (chances := found @ design)
            curvature = (design.multiply(rates / chances) @ design.T).toarray()
            curvature += np.diag(trace / found**2)
            system = np.block([[curvature, totals.T], [totals, np.zeros((count, count))]])
            self._system = lu_factor(system)
            step = self._solve(design @ rates + trace / found)
            found += step / max(1, np.max(-step / found) / 0.9)
            if np.abs(step).max() < 1e-10:
                self._proportions = found.reshape(causes, count)[:, self._periods]
                return
        raise ConvergenceError("The proportions of the causes were not found.")

    def _solve(self, slopes: Floats) -> Floats:
        """Apply the inverse information of the proportions, keeping each period's total."""
        padded = np.pad(slopes, (0, len(self._system[0]) - len(slopes)))
        return lu_solve(self._system, padded, check_finite=False)[: len(slopes)]

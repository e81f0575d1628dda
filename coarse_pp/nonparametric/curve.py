"""One group's curve: its shares, quantiles and means, each with its error and limits.

The data do not say where a mass lies in its cell. An estimate spreads it evenly, or is NaN if the
cell is open. The limits allow for every place that it could have.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from coarse_pp.data.types import Floats, Indices
from coarse_pp.nonparametric.kaplan_meier import Flipped, KaplanMeier
from coarse_pp.nonparametric.sample import CurveSample, Estimator, weight_below
from coarse_pp.nonparametric.steps import Steps
from coarse_pp.nonparametric.turnbull import Turnbull

# Shares that are closer than this are equal.
TOLERANCE = 1e-9
USUAL_SCORES = ndtri([0.025, 0.975])
UNKNOWN_SHARE = [np.nan, np.nan, 0, 1]
_ESTIMATORS: dict[Estimator, Callable[[CurveSample], Steps]] = {
    Estimator.KAPLAN_MEIER: KaplanMeier,
    Estimator.FLIPPED: Flipped,
    Estimator.TURNBULL: Turnbull,
}


@dataclass(frozen=True, eq=False)
class Curve:
    """Some rows and their estimate.

    Each answer takes the normal `scores` of its two limits, and has the columns estimate,
    standard error, lower and upper.
    """

    sample: CurveSample
    steps: Steps

    @classmethod
    def of(cls, sample: CurveSample, estimator: Estimator) -> "Curve":
        """Estimate the distribution."""
        return cls(sample, _ESTIMATORS[estimator](sample))

    @np.errstate(all="ignore")
    def survival(self, at: Floats, scores: Floats) -> Floats:
        """Return the share above each value."""
        steps, cells = self.steps, len(self.steps.lower)
        before, after, part = self._located(at)
        # The two ends have no error, and so take their limits from their neighbours.
        nodes = np.array([before, after, np.maximum(after, 1), np.minimum(before, cells - 1)])
        shares, errors = steps.survival[nodes], self._errors(nodes)
        lower, upper = (
            self._limit(shares[2 + end], errors[2 + end], scores[end], end) for end in (0, 1)
        )
        is_sure = (after == 0) & (at <= self.sample.start)
        lower[is_sure & np.isfinite(scores[0])] = 1
        if (early := (after == 0) & ~is_sure).any():
            unseen = self._unseen(at[early], ndtr(scores[0]), is_early=True)
            lower[early] = np.maximum(lower[early], 1 - unseen)
        if (late := before == cells).any():
            unseen = self._unseen(at[late], ndtr(-scores[1]), is_early=False)
            upper[late] = np.minimum(upper[late], unseen)
            upper[late & (at >= self.sample.high.max()) & np.isfinite(scores[1])] = 0
        estimate, error = (each[0] + part * (each[1] - each[0]) for each in (shares, errors))
        found = np.column_stack([estimate, error, lower, upper])
        found[self.sample.hides(at)] = UNKNOWN_SHARE
        return found

    @np.errstate(all="ignore")
    def quantile(self, p: float, scores: Floats) -> list[float]:
        """Return the value below which lies a share `p`, with Brookmeyer and Crowley's limits."""
        steps, shares, target = self.steps, self.steps.survival, 1 - p
        cell = int(np.argmax(shares[1:] <= target + TOLERANCE))
        low, high = steps.lower[cell], steps.upper[cell]
        if shares[cell + 1] >= target - TOLERANCE and cell + 1 < len(steps.lower):
            estimate = (high + steps.lower[cell + 1]) / 2  # the middle of a flat stretch
        elif np.isfinite(high - low):
            estimate = low + (high - low) * (shares[cell] - target) / self._masses[cell]
        else:
            estimate = np.nan
        errors = np.sqrt(steps.variances + steps.hidden)
        if self.sample.design and len(steps.lower) > 1:
            # The design's effect is found at the quantile, and taken to hold around it.
            node = np.array([min(cell + 1, len(steps.lower) - 1)])
            errors = errors * self._errors(node) / errors[node]
        limits = usual = self._crossings(target, errors, USUAL_SCORES)
        if not np.allclose(scores, USUAL_SCORES, rtol=1e-12):
            limits = self._crossings(target, errors, scores)
        error = (usual[1] - usual[0]) / np.ptp(self._student(USUAL_SCORES))
        is_known = np.isfinite(error + estimate)
        lower, upper = np.fmin(limits[0], estimate), np.fmax(limits[1], estimate)
        return [estimate, error if is_known else np.nan, lower, upper]

    @np.errstate(all="ignore")
    def mean(self, upto: float, scores: Floats) -> list[float]:
        """Return the mean of the values cut off at `upto`."""
        if upto <= self.sample.floor:
            return [upto, 0, upto, upto]
        if upto <= self.sample.start:
            return [np.nan, np.nan, self.sample.floor, upto]
        upto = self._snapped(upto)
        places, (factor, df) = self.mean_places(upto), self.mean_correction
        (estimate, error), *ends = map(self.total, places)
        reach = factor * as_student(scores, df)
        lower, upper = (end + far * its for (end, its), far in zip(ends, reach, strict=True))
        if places.shape[1] == 1 or error == 0:
            lower, upper = self._blind_limits(places[1, 0], places[2, -1], upto, scores)
        lower, upper = np.fmax(lower, self.sample.start), np.fmin(upper, upto)
        return [estimate, np.nan if np.isnan(estimate) else error and factor * error, lower, upper]

    @np.errstate(all="ignore")
    def mean_places(self, upto: float) -> Floats:
        """Return what each cell counts as in a mean: in the estimate, at least and at most."""
        steps, upto = self.steps, self._snapped(upto)
        least, most = np.minimum(self._lower, upto), np.minimum(steps.upper, upto)
        width = steps.upper - self._lower
        places = np.where(most > least, most - (most - least) ** 2 / (2 * width), most)
        places[(most > least) & np.isinf(width)] = np.nan
        if isinstance(steps, Flipped) and np.isinf(steps.lower[0]):
            # By custom, the mass below the lowest limit is put at the least detected value.
            # If no other value was detected, that would make it the mean.
            places[0] = most[1] if len(most) > 2 and steps.emptied is None else np.nan
        return np.array([places, least, np.fmax(most, places)])

    def share_places(self, at: float) -> Floats:
        """Return the part of each cell that lies above a value, in the rows of `mean_places`."""
        (before,), (after,), (part,) = self._located(np.array([at]))
        cells = np.arange(len(self.steps.lower))
        least, most = cells >= after, cells >= before
        return np.array([np.where(least == most, least, 1 - part), least, most])

    @cached_property
    @np.errstate(all="ignore")
    def mean_correction(self) -> tuple[float, float]:
        """The factor on a mean's standard error, and its degrees of freedom."""
        sample = self.sample
        if sample.design:
            return 1, sample.design.df
        if not (isinstance(self.steps, Flipped) or sample.observed.is_exact.all()):
            return 1, np.inf
        # With no nondetects, these give Student's interval.
        detects = sample.people @ sample.observed.is_exact
        return float(np.sqrt(detects / (detects - 1))), sample.people.sum() - 1

    @property
    def is_one_cluster(self) -> bool:
        """Whether all the rows lie in one cluster, which leaves their errors unknown."""
        return bool(self.sample.design and self.sample.design.extent[0] < 2)

    @cached_property
    def _lower(self) -> Floats:
        """The cells' lower ends, none of which is below the start."""
        return np.maximum(self.steps.lower, self.sample.start)

    @cached_property
    def _masses(self) -> Floats:
        return -np.diff(self.steps.survival)

    def _student(self, scores: Floats) -> Floats:
        """Allow for the degrees of freedom of the clusters that hold the rows."""
        design = self.sample.design
        return as_student(scores, design.df) if design else scores

    def _error(self, slopes: Floats) -> float:
        """Return the standard error of ``slopes @ survival``."""
        if self.is_one_cluster:
            return np.nan
        if self.sample.design:
            variance = float(np.sum(self._deviations(slopes) ** 2))
        else:
            variance = self.steps.variance(slopes)
        return float(np.sqrt(variance + slopes**2 @ self.steps.hidden))

    def _deviations(self, slopes: Floats) -> Floats:
        assert self.sample.design
        parts = self.sample.weights * self.steps.influence(slopes)
        return self.sample.design.deviations(parts[:, None])[:, 0]

    def _errors(self, nodes: Indices) -> Floats:
        if not self.sample.design:
            return np.sqrt((self.steps.variances + self.steps.hidden)[nodes])
        distinct, which = np.unique(nodes, return_inverse=True)
        size = len(self.steps.survival)
        return np.array([self._error(np.eye(1, size, node)[0]) for node in distinct])[which]

    def total(self, places: Floats) -> tuple[float, float]:
        """Return the mean and its error, if each cell's mass lies at its place."""
        total = float(places @ self._masses)
        return total, self._error(_slopes(places)) if np.isfinite(total) else np.nan

    def deviations(self, places: Floats) -> Floats:
        """Return each cluster's part in `total`. Their products give a design's covariances."""
        return self._deviations(_slopes(places))

    @np.errstate(all="ignore")
    def _located(self, at: Floats) -> tuple[Indices, Indices, Floats]:
        """Return the nodes before and after each value, and how far it is through any cell."""
        steps, slack = self.steps, self.sample.slack(at)
        before = np.searchsorted(steps.upper, at + slack, "right")
        after = np.maximum(np.searchsorted(self._lower, at - slack), before)
        cell = np.minimum(before, len(steps.lower) - 1)
        width = (steps.upper - steps.lower)[cell]
        part = np.where(np.isinf(width), np.nan, (at - steps.lower[cell]) / width)
        return before, after, np.where(after > before, part, 0)

    def _snapped(self, upto: float) -> float:
        """Move a horizon that passes the last follow-up by rounding alone back to it."""
        last = self._lower[-1]
        return min(upto, last) if upto - self.sample.slack(upto) <= last else upto

    def _limit(self, shares: Floats, errors: Floats, score: float, end: int) -> Floats:
        """Return log-log limits. One that is unknown is `end`, the 0 or 1 of its side."""
        reach = self._student(np.asarray(score)) * errors
        if isinstance(self.steps, Flipped):
            found = 1 - (1 - shares) ** np.exp(-reach / ((1 - shares) * np.log1p(-shares)))
        else:
            found = shares ** np.exp(reach / (shares * np.log(shares)))
        return np.where(np.isnan(found) | (shares == 0) | (shares == 1), end, found)

    def _unseen(self, at: Floats, tail: float, is_early: bool) -> Floats:
        """Bound the share beyond values that lie before, or after, all the estimate's mass.

        This is the exact binomial limit. Its number of trials is the rate at which the
        log-likelihood falls as mass moves there, which is the number at risk for Kaplan-Meier.
        """
        sample, trials = self.sample, np.zeros(len(at))
        for sign, (lower, upper), rates in zip((1, -1), self._ends, self._rates, strict=True):
            # The rows whose window, and then those whose set, reaches past the value.
            ends, marks = (lower, at) if is_early else (-upper, -at)
            trials += sign * weight_below(ends, rates, marks)
        if sample.design:
            trials *= sample.design.extent[0] / sample.weights.sum()
        return 1 - tail ** (1 / np.maximum(trials, 1e-9))

    @property
    def _ends(self) -> list[tuple[Floats, Floats]]:
        """The ends of the rows' windows, and those of their sets."""
        sample = self.sample
        return [(sample.low, sample.high), (sample.observed.lower, sample.observed.upper)]

    @cached_property
    def _rates(self) -> list[Floats]:
        """Each row's weight over the mass of its window, and over that of its set."""
        steps, found = self.steps, []
        for lower, upper in self._ends:
            first = np.searchsorted(steps.upper, lower, "right")
            stop = np.searchsorted(steps.upper, upper, "right")
            mass = steps.survival[first] - steps.survival[stop]
            found.append(self.sample.weights / np.where(mass > 0, mass, np.inf))
        return found

    def _crossings(self, target: float, errors: Floats, scores: Floats) -> tuple[float, float]:
        """Return where the curve's lower and upper limits first fall to `target`."""
        steps, sample = self.steps, self.sample
        first, last = (
            self._limit(steps.survival[1:], errors[1:], scores[end], end) <= target
            for end in (0, 1)
        )
        if sample.design:
            # The design's effect at the quantile would also inflate the dip at the first event.
            first = np.logical_and.accumulate(first[::-1])[::-1]
        lower = self._lower[first.argmax()]
        if first[0]:
            passed = np.append(sample.observed.lower[sample.observed.lower <= lower], lower)
            is_short = self._unseen(passed, ndtr(scores[0]), is_early=True) < 1 - target
            lower = passed[is_short].max(initial=sample.start)
        if last.any():
            return lower, steps.upper[last.argmax()]
        end = steps.upper[-1]
        later = np.append(sample.observed.upper[sample.observed.upper >= end], end)
        is_past = self._unseen(later, ndtr(-scores[1]), is_early=False) <= target
        return lower, later[is_past].min(initial=np.inf)

    def _blind_limits(
        self, least: float, most: float, upto: float, scores: Floats
    ) -> tuple[float, float]:
        """Bound a mean that shows no variance, by the mass that could have gone unseen."""
        lower, upper = np.array([least]), np.array([most])
        early = self._unseen(lower, ndtr(scores[0]), is_early=True)[0]
        late = self._unseen(upper, ndtr(-scores[1]), is_early=False)[0]
        return least - early * (least - self.sample.start), most + late * (upto - most)


def _slopes(places: Floats) -> Floats:
    """Return the slopes in `survival` of a mean whose cells have these places."""
    return np.pad(np.diff(places), 1)


def as_student(scores: Floats, df: float) -> Floats:
    """Turn normal scores into those of Student's t."""
    return np.where(np.isinf(scores), scores, stdtrit(max(df, 1), ndtr(scores)))

"""The rows behind a curve, and the estimator that suits them."""

from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

import numpy as np

from coarse_pp.data.intervals import Intervals, finite_span, snap_ties, subtraction_error
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.formula.survey import SurveyDesign


class Estimator(Enum):
    """The estimators, by the names that a printout gives them."""

    KAPLAN_MEIER = "Kaplan-Meier"
    FLIPPED = "Kaplan-Meier for left-censored values"
    TURNBULL = "Turnbull"


@dataclass(frozen=True, eq=False)
class CurveSample:
    """Each row's interval, its truncation window (`low`, `high`] and its weight.

    `floor` is the least possible value: 0 unless some row is negative, and then -inf.
    """

    observed: Intervals
    low: Floats
    high: Floats
    weights: Floats
    design: SurveyDesign | None
    floor: float

    @classmethod
    def of(
        cls,
        observed: Intervals,
        window: Intervals | None,
        weights: Floats,
        design: SurveyDesign | None,
    ) -> "CurveSample":
        """Restore the ties that a subtraction has broken, and find the floor."""
        window = Intervals(-np.inf, np.inf) if window is None else window
        lower, upper, *ends = snap_ties(observed.lower, observed.upper, window.lower, window.upper)
        low, high = (np.broadcast_to(each, len(lower)) for each in ends)
        is_negative = np.where(np.isinf(lower), upper <= 0, lower < 0)
        observed = Intervals(lower, upper, includes_upper=observed.includes[1] | (lower == upper))
        return cls(observed, low, high, weights, design, -np.inf if is_negative.any() else 0.0)

    def take(self, rows: Indices) -> "CurveSample":
        """Keep some rows. The design keeps its other clusters, as a subgroup's errors need."""
        design = self.design and replace(
            self.design, clusters=self.design.clusters[rows], counts=self.design.counts[rows]
        )
        ends = self.low[rows], self.high[rows]
        return CurveSample(self.observed[rows], *ends, self.weights[rows], design, self.floor)

    def flipped(self) -> "CurveSample":
        """Change the sign of every value, which makes left censoring right censoring."""
        observed = self.observed
        lower = np.where(observed.is_exact, observed.lower, -np.inf)
        mirror = Intervals(-observed.upper, -lower)
        # A window includes its upper end, so the row is at risk there.
        entries = np.nextafter(-self.high, -np.inf)
        return CurveSample(mirror, entries, -self.low, self.weights, self.design, -np.inf)

    @property
    def people(self) -> Floats:
        """How many of the sample's people each row holds."""
        return self.design.counts if self.design else self.weights

    @cached_property
    def start(self) -> float:
        """The least value that could have been seen."""
        return max(self.floor, float(self.low.min()))

    @property
    def is_truncated(self) -> bool:
        """Whether the rows' windows differ."""
        low = np.maximum(self.low, self.floor)
        return bool(low.min() < low.max() or self.high.min() < self.high.max())

    @property
    def has_nondetects(self) -> bool:
        """Whether the estimate is flipped for left-censored rows, not for truncation alone."""
        return self.estimator is Estimator.FLIPPED and not self.observed.is_exact.all()

    @property
    def highest_mean(self) -> float:
        """The mean of positive values with each nondetect at its limit, or else infinity."""
        if not (self.has_nondetects and self.floor == 0):
            return np.inf
        return float(np.average(self.observed.upper, weights=self.weights))

    @cached_property
    def window(self) -> tuple[float, float]:
        """The span of all the windows, on which the estimate is conditional, or infinite ends."""
        return self.start if self.start > self.floor else -np.inf, float(self.high.max())

    def hides(self, at: Floats) -> Mask:
        """Mark the values at which truncation hides all of the share on one side."""
        low, high = self.window
        # A value that was seen at the earliest entry has a share.
        is_early = (at <= low) & (at >= self.floor) & (at < self.observed.upper.min())
        return (is_early | (at >= high)) & np.isfinite(at)

    @cached_property
    def estimator(self) -> Estimator:
        """The simplest estimator that can take these rows."""
        lower, upper, is_exact = self.observed.lower, self.observed.upper, self.observed.is_exact
        if np.all((is_exact | np.isinf(upper)) & np.isinf(self.high)):
            return Estimator.KAPLAN_MEIER
        # A nondetect is often typed as the interval from 0 to its limit.
        floor = -np.inf if np.any(upper <= self.floor) else self.floor
        if np.all((is_exact | (lower <= floor) & np.isfinite(upper)) & (self.low <= floor)):
            return Estimator.FLIPPED
        return Estimator.TURNBULL

    def at_risk(self, at: Floats) -> Floats:
        """Count the people who have entered by each value, and are known to reach it."""
        slack, exits = self.slack(at), np.maximum(self.observed.lower, self.floor)
        # At the very start, those who enter then are counted.
        is_start = np.isclose(at, self.start, rtol=0, atol=slack)
        entered = np.where(is_start, np.nextafter(self.start, np.inf), at - slack)
        left = weight_below(exits, self.people, at - slack)
        return weight_below(self.low, self.people, entered) - left

    def slack(self, at: Floats | float) -> Floats:
        """Return how far from each value a row's end may lie by rounding alone."""
        return subtraction_error(np.asarray(at), self._span)

    @cached_property
    def _span(self) -> float:
        return finite_span(np.asarray(self.observed))


def weight_below(values: Floats, weights: Floats, marks: Floats) -> Floats:
    """Add up the weights of the values that are strictly below each mark."""
    distinct, which = np.unique(marks, return_inverse=True)
    totals = np.bincount(np.searchsorted(distinct, values, "right"), weights, len(distinct) + 1)
    return np.cumsum(totals)[which]

"""The Gompertz family, whose log hazard is a straight line in time."""

import math
from typing import Any

import numpy as np
from scipy.special import exp1

from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.constants import PRIOR_SD, stand_ins
from coarse_pp.families.family import Bounds, Guess, Parameter, PerParameter, Sample
from coarse_pp.families.transformation import HAZARD
from coarse_pp.families.univariate import Univariate

# Below this product of the shape and a time, the closed forms cancel and series take over.
SERIES = 0.02


class Gompertz(Univariate):
    """The hazard is ``exp(log_rate + shape * t)``. With a negative shape, some never fail."""

    name, floor, is_quick, may_never_fail = "gompertz", 0.0, True, True
    direction, proportional = -1, "hazard"
    scale = HAZARD
    why_no_mean = "shape is negative, so that some never have the event"
    parameters = (
        Parameter("log_rate"),
        Parameter(
            "shape",
            meaning="{} is the rise in the log hazard for each unit of time. At 0 the hazard is "
            "constant, and below 0 it dies away, so that some never have the event.",
            why_unbounded="the fit keeps improving as the events are confined to an ever shorter "
            "stretch of time",
        ),
    )
    ratios = {"hazard": None}  # noqa: RUF012

    def __reduce__(self) -> str:
        return "GOMPERTZ"

    @np.errstate(all="ignore")
    def masses(self, sets: Bounds, values: PerParameter) -> Floats:
        """Multiply the survival to a set's lower end by the risk within it, or by the hazard."""
        lower, upper, log_rate, shape = np.broadcast_arrays(
            np.maximum(sets.lower, 0), sets.upper, *values
        )
        log_span, centre = _span(lower, shape)
        before = np.exp(log_rate + log_span)
        rows = np.array([-before, -before, -before * centre])
        log_hazard, is_exact = log_rate + shape * lower, lower == upper
        rows += np.where(is_exact, [log_hazard, np.ones_like(lower), lower], 0)
        if len(closed := np.flatnonzero((lower < upper) & (upper < np.inf))):
            log_span, centre = _span(upper[closed] - lower[closed], shape[closed])
            log_within = log_hazard[closed] + log_span
            within = np.exp(log_within.clip(-600, 600))
            rows[0, closed] += np.log(-np.expm1(-within)) + np.minimum(log_within + 600, 0)
            rows[1, closed] += (slope := within / np.expm1(within))
            rows[2, closed] += slope * (lower[closed] + centre)
        is_empty = ~(rows[0] > -np.inf) | (lower > upper) | (upper <= 0) | (lower == np.inf)
        rows[0, is_empty], rows[1:, is_empty] = -np.inf, 0
        return rows

    def widths(self, sets: Bounds, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return the changes that move the log hazard by 1 at the last recorded time."""
        ends = np.where(sets.upper < np.inf, sets.upper, sets.lower)
        return [1.0, 1 / (ends.max(initial=0) or 1)]

    def starts(self, sample: Sample) -> Guess:
        """Start from the best fit without predictors."""
        return _FromExponential(self, sample)

    def quantile(self, log_tail: Floats, is_upper: Mask, values: PerParameter) -> Floats:
        """Invert the cumulative hazard."""
        heights = self.scale.op.standard_quantile(log_tail, is_upper, 1.0)
        return self.times(heights - values[0], values[1:])

    @np.errstate(all="ignore")
    def heights(self, times: Any, shapes: PerParameter) -> tuple[Floats, Floats]:
        """Return the baseline's log cumulative hazard, and the log of its slope in time."""
        found = np.where(np.isposinf(times), np.inf, _span(np.maximum(times, 0), shapes[0])[0])
        return found, shapes[0] * times - found

    @np.errstate(all="ignore")
    def times(self, heights: Floats, shapes: PerParameter) -> Floats:
        """Invert `heights`, which under a negative shape have a limit."""
        at_first_rate, shape = np.exp(heights), shapes[0]
        growth = np.log1p(np.maximum(shape * at_first_rate, -1))
        return np.where(growth == 0, at_first_rate, growth / shape)

    @np.errstate(all="ignore")
    def mean(self, *values: Floats) -> Floats:
        """Return the mean, by the exponential integral or, for a slight shape, its expansion."""
        rate, shape = np.exp(values[0]), values[1]
        series = np.polynomial.polynomial.polyval(-shape / rate, [1, 1, 2, 6, 24, 120]) / rate
        return np.where(
            rate > 500 * shape, series, np.exp(rate / shape) * exp1(rate / shape) / shape
        )

    def lacks_mean(self, *values: Floats) -> Any:
        """Mark the negative shapes."""
        return values[1] < 0


GOMPERTZ = Gompertz()


def _span(width: Floats, shape: Floats) -> tuple[Floats, Floats]:
    """Return the log of the integral of exp(shape t) from 0 to a width, and its slope in shape."""
    x = shape * width
    size, square = np.abs(x), x * x
    kept, is_slight = -np.expm1(-size), size < SERIES
    log_span = np.maximum(x, 0) + np.log(np.where(size > 1e-200, kept / np.abs(shape), width))
    series = width * (1 / 2 + x * (1 / 12 - square * (1 / 720 - square / 30240)))
    closed = width * np.where(x > 0, 1, kept - 1) / kept - 1 / shape
    return log_span, np.where(is_slight, series, closed)


class _FromExponential(Guess):
    """The best constants, from a constant hazard. The times' sd gives the shape its unit."""

    def __init__(self, family: Gompertz, sample: Sample) -> None:
        sets, shares = sample.sets, sample.shares
        times, widths = stand_ins(sets.lower.clip(0), sets.upper)
        mean = float(shares @ times) or 1.0
        sd = math.sqrt(shares @ ((times - mean) ** 2 + widths**2 / 12))
        self.unit, self.other_units = 1.0, [1 / (sd if sd > 1e-9 * mean else mean)]
        events = max(shares @ (sets.upper < np.inf), 0.5 / sample.weights.sum())
        # The rate of a given shape: the events over the exposure, as it and any offset weigh that.
        with np.errstate(all="ignore"):
            log_spans = _span(times, np.broadcast_to(sample.offsets[1], times.shape))[0]
            exposures = sample.offsets[0] + log_spans + np.log(shares)
        first = [math.log(events) - np.nan_to_num(np.logaddexp.reduce(exposures), neginf=0), 0.0]
        units = [1.0, self.other_units[0] * bool(sample.columns[1].size)]
        self.levels = sample.best_constants(family, sample.offsets, first, units) or first

    def moves(self) -> list[PerParameter]:
        return []

    def prior_scales(self) -> list[tuple[Any, float]]:
        return [(self.levels[0], 1.0), (0.0, PRIOR_SD * self.other_units[0])]

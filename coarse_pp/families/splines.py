"""Royston and Parmar's models: the log cumulative hazard, or log odds, is a spline in log time."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Integral
from typing import Any

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.families.constants import stand_ins
from coarse_pp.families.family import Bounds, Combined, Guess, Parameter, PerParameter, Sample
from coarse_pp.families.transformation import HAZARD, ODDS, MassDerivatives, Scale
from coarse_pp.families.univariate import Univariate
from coarse_pp.kernels.splines import (
    NARROW,
    spline_ends,
    spline_heights,
    spline_inverse,
)

type Knots = int | Sequence[float] | None

MOST_KNOTS = 20
# The numbers of events from which there is each further inner knot by default.
EVENTS_FOR_KNOTS = (15, 40, 100, 400, 1600)
# A lift bends sharply where it begins, so its differences need a short step.
LIFT_STEP = 1e-8
# Under the default priors, each curve typically changes the slope by this share of the line's.
CURVE_SHARE = 0.3


def spline_hazard(knots: Knots = None) -> Univariate:
    """Make the flexible parametric model of proportional hazards (Royston and Parmar, 2002).

    The log cumulative hazard is a natural cubic spline in log time, plus the formula. A positive
    coefficient raises the hazard.

    Parameters
    ----------
    knots : int or sequence of float, optional
        The number of inner knots, or the times of all knots, with the two boundary ones. By
        default there are up to three inner knots, at quantiles of the event times.

    Examples
    --------
    >>> cp.families.spline_hazard(knots=[0.2, 1, 6.5]).spelling
    'spline_hazard(knots=[0.2, 1.0, 6.5])'
    """
    return Spline("spline_hazard", HAZARD, read_knots(knots))


def spline_odds(knots: Knots = None) -> Univariate:
    """Make the flexible parametric model of proportional odds (Royston and Parmar, 2002).

    The log odds of the event by each time is a natural cubic spline in log time, plus the formula.

    Parameters
    ----------
    knots : int or sequence of float, optional
        As in `spline_hazard`.
    """
    return Spline("spline_odds", ODDS, read_knots(knots))


def read_knots(knots: Any) -> int | tuple[float, ...] | None:
    """Check the option ``knots``."""
    if knots is None or (isinstance(knots, Integral) and 0 <= int(knots) <= MOST_KNOTS - 2):
        return None if knots is None else int(knots)
    try:
        times = np.sort(np.array(knots, float, ndmin=1))
    except (TypeError, ValueError):
        times = np.empty(0)
    is_valid = (
        times.ndim == 1 and 2 <= len(times) <= MOST_KNOTS and 0 < times[0] < times[-1] < 1e300
    )
    if not is_valid or np.diff(np.log(times)).min() < NARROW:
        raise DataError(
            f"knots takes a number of inner knots, from 0 to {MOST_KNOTS - 2}, or a list of 2 to "
            f"{MOST_KNOTS} different times above 0, which includes the two boundary knots. They "
            "are times, and not their logarithms."
        )
    return tuple(times.tolist())


@dataclass(frozen=True, repr=False)
class Spline(Univariate):
    """The predictor, plus a line in log time, plus curves that are ever less smooth.

    Over the knots, the curves are orthogonal to the line and to each other. So the parameters are
    free of the unit of time, and priors that shrink the later curves more make a smooth baseline.

    Attributes
    ----------
    knots : tuple, int or None
        Their times, or else what `adapted` is to choose them by.
    is_free : bool
        Whether it stands for a baseline of no set form, and so takes more knots.
    """

    name: str
    scale: Scale
    knots: int | tuple[float, ...] | None
    is_free: bool = False

    floor, direction, is_quick, time_parameter = 0.0, -1, True, "log_time"
    has_barrier = True
    why_no_mean = "last piece rises too slowly"
    why_flat = "the times are too few, or too coarse, for so many knots and terms"

    def __post_init__(self) -> None:
        rate = "cumulative hazard" if self.scale is HAZARD else "odds"
        line = f"{{}} is how steeply the baseline's log {rate} rises with log time."
        curve = "{} and any rows like it bend that line. They mean nothing one by one."
        count = len(self.knots) - 2 if isinstance(self.knots, tuple) else 0
        part = partial(Parameter, why_unbounded=f"{self.why_flat}. Use fewer, or method='map'")
        curves = (
            part(f"spline{j + 1}", meaning=curve * (j == 0), is_nuisance=True) for j in range(count)
        )
        vars(self).update(
            parameters=(Parameter("predictor"), part("log_time", meaning=line), *curves),
            proportional=self.scale.name,
            ratios={self.scale.name: None},
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spline) and self.spelling == other.spelling

    def __hash__(self) -> int:
        return hash(self.spelling)

    def __reduce__(self) -> tuple:
        from coarse_pp.families.spelling import get_family

        return get_family, (self.spelling,)

    @property
    def spelling(self) -> str:
        """The text that stands for the family in a command or a saved file."""
        knots = list(self.knots) if isinstance(self.knots, tuple) else self.knots
        return f"{self.name}(knots={knots})"

    def adapted(self, observed: Intervals, weights: Floats) -> "Spline":
        """Put knots at quantiles of the event times, where an interval counts by its ends."""
        if isinstance(self.knots, tuple):
            return self
        is_event = (observed.upper > 0) & (observed.upper < np.inf)
        ends, weights = np.asarray(observed)[is_event].T, weights[is_event]
        times = np.where(ends > 0, ends, ends[1]).ravel()
        count = int(np.searchsorted(EVENTS_FOR_KNOTS, weights.sum() + 1e-6))
        count = (count if self.is_free else min(count, 3)) if self.knots is None else self.knots
        if not len(times):
            times, weights = np.array([observed.lower.max(initial=1e-300)] * 2), np.ones(1)
        shares = np.linspace(0, 1, count + 2)
        found = np.quantile(times, shares, weights=np.tile(weights, 2), method="inverted_cdf")
        if not np.diff(found).all():  # Many events share a time, as at a visit.
            found = np.quantile(np.unique(times), shares, method="inverted_cdf")
        logs = np.log(found)
        is_apart = np.diff(logs, prepend=-np.inf) > max(1e-3 * np.ptp(logs), 2 * NARROW)
        knots = found[is_apart] if is_apart.sum() > 1 else found[0] * np.array([0.5, 2])
        return replace(self, knots=tuple(knots.tolist()))

    def refuse_impossible(self, sets: Intervals, outcome: str, labels: Any) -> None:
        """Refuse events at 0, which only a step baseline can have."""
        why = (
            f"{outcome} is 0 or less, but a smooth baseline has no event at time 0. Give such an "
            "event an interval that ends above 0, such as the first day, in interval(lower, upper)"
        )
        refuse_rows(self.lies_above(sets.upper), why, labels)

    def why_no_maximum(
        self, sets: Bounds, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Explain a search that failed because the knots miss the times."""
        times, knots = np.append(sets.lower, sets.upper), np.ravel(self.knots or ())
        times = times[(times > 0) & (times < np.inf)]
        if not len(times) or (knots[0] <= times.max() and times.min() <= knots[-1]):
            return None
        return (
            f"The knots run from {knots[0]:.4g} to {knots[-1]:.4g}, but the times from "
            f"{times.min():.4g} to {times.max():.4g}. Give knots among the times, in their unit."
        )

    def masses(self, sets: Bounds, values: PerParameter) -> Floats:
        """Take the standard distribution's mass between the spline's values at the ends."""
        terms, of_a, of_b, _ = self._terms(sets, values)
        rows = np.empty((1 + len(of_a), len(terms.logs)))
        rows[0] = terms.logs
        np.multiply(of_a, terms.slope_a, out=rows[1:])
        rows[1:] += np.multiply(of_b, terms.slope_b, out=of_b)
        return rows

    def bends(self, sets: Bounds, eta: PerParameter, moving: Iterable[int]) -> Iterator[Floats]:
        """Yield the second derivatives. Only a lift makes the spline bend in its parameters."""
        terms, of_a, of_b, is_lifted = self._terms(sets, eta)
        for at in moving:
            pull = terms.tie * (of_b[at] - of_a[at])
            found = of_a * (pull - terms.bend_a * of_a[at]) - of_b * (
                pull + terms.bend_b * of_b[at]
            )
            if is_lifted and at:
                _, moved, *_ = self._ends(sets, [*eta[:at], eta[at] + LIFT_STEP, *eta[at + 1 :]])
                change = (moved[0] - of_a) * terms.slope_a + (moved[1] - of_b) * terms.slope_b
                found += change / LIFT_STEP
            yield found

    def starts(self, sample: Sample) -> Guess:
        """Start from a line, which is a Weibull or a log-logistic."""
        return _Line(self, sample)

    def widths(self, sets: Bounds, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return the change in each parameter that moves the spline by about 1."""
        return [1.0, 1 / self._logs.std(), *[1.0] * (len(eta) - 2)]

    def quantile(self, log_tail: Floats, is_upper: Mask, values: PerParameter) -> Floats:
        """Invert the spline."""
        heights = self.scale.op.standard_quantile(log_tail, is_upper, 1.0)
        return self.times(heights - values[0], values[1:])

    @np.errstate(all="ignore")
    def heights(self, times: Any, coefficients: PerParameter) -> tuple[Floats, Floats]:
        """Return the spline at some times, and the log of its slope in time. All broadcast."""
        own = np.broadcast_shapes(*map(np.shape, coefficients))
        shape = np.broadcast_shapes(own, np.shape(times))
        own = shape[len(shape) - len(own) :]
        columns = np.array([np.broadcast_to(each, own).ravel() for each in coefficients])
        logs = np.broadcast_to(np.log(np.maximum(times, 0)), shape)
        places = (logs - self.origin).reshape(-1, max(math.prod(own), 1))
        found, slopes = spline_heights(self._logs, self._table, columns, places)
        return found.reshape(shape), np.log(slopes).reshape(shape) - logs

    @np.errstate(over="ignore")
    def times(self, heights: Floats, coefficients: PerParameter) -> Floats:
        """Return the times at which the spline has some heights. All broadcast."""
        heights, *others = np.broadcast_arrays(heights, *coefficients)
        columns = np.array([each.ravel() for each in others])
        logs = spline_inverse(self._logs, self._table, columns, heights.flatten())
        return np.exp(logs + self.origin).reshape(heights.shape)

    def is_strained(self, values: PerParameter) -> Any:
        """Mark the values at which the spline is lifted somewhere."""
        coefficients = np.stack(np.broadcast_arrays(*values[1:]), -1)
        return np.any(coefficients @ self._slopes.T < 0, axis=-1)

    def lacks_mean(self, *values: Floats) -> Any:
        """Mark the values at which the last piece is too flat."""
        slope = sum(map(np.multiply, self._table[-1, 1], values[1:]))
        return slope <= (1 if self.scale is ODDS else 0.01)

    @cached_property
    def combined(self) -> dict[str, Combined]:  # type: ignore[override]
        """The coefficients in Royston and Parmar's own basis, as flexsurv prints them."""
        if not isinstance(self.knots, tuple):
            return {}
        z = np.log(self.knots)
        cubes, shares = np.subtract.outer(z, z).clip(0) ** 3, (z[-1] - z[1:-1]) / np.ptp(z)
        theirs = np.column_stack([z**0, z, cubes[:, 1:-1] - cubes[:, :1] * shares])
        weights = np.linalg.solve(theirs, np.column_stack([z**0, self._at_knots]))
        rows = ["Intercept", *(each.name for each in self.parameters[1:])]
        return {f"gamma{j}": Combined.weighted(rows, each) for j, each in enumerate(weights)}

    @cached_property
    def origin(self) -> float:
        """The log time at which the line is 0."""
        return float(np.average(np.log(self.knots or 1), weights=self._shares))

    @cached_property
    def _shares(self) -> Floats:
        """Each knot's share of the events, if they are at quantiles."""
        count = np.size(self.knots or ())
        return np.r_[0.5, np.ones(count - 2), 0.5] / (count - 1)

    @cached_property
    def _logs(self) -> Floats:
        return np.log(self.knots or 1) - self.origin

    @cached_property
    def _at_knots(self) -> Floats:
        """The line and the curves, a column for each. The curves are orthogonal polynomials."""
        roots, z = np.sqrt(self._shares)[:, None], self._logs
        # In the knots' ranks, so that the curves are as free where the events crowd as elsewhere.
        powers = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(z)), len(z) - 1)
        powers[:, 1] = z
        axes, sizes = np.linalg.qr(roots * powers)
        return np.column_stack([z, (axes * np.sign(np.diag(sizes)) / roots)[:, 2:]])

    @cached_property
    def _table(self) -> Floats:
        from scipy.interpolate import CubicSpline  # slow to import

        spline = CubicSpline(self._logs, self._at_knots, bc_type="natural")
        table = np.pad(spline.c[::-1].swapaxes(0, 1), [(1, 1), (0, 0), (0, 0)])
        table[[0, -1], 0], table[[0, -1], 1] = (
            self._at_knots[[0, -1]],
            spline(self._logs[[0, -1]], 1),
        )
        return np.ascontiguousarray(table)

    @cached_property
    def _slopes(self) -> Floats:
        """Those of the line and the curves, a column for each, at points between the knots."""
        x = np.linspace(0, 1, 9)[:, None, None] * np.diff(self._logs)[:, None]
        _, line, square, cube = self._table[1:-1].swapaxes(0, 1)
        return np.vstack(line + x * (2 * square + 3 * x * cube))

    def _ends(self, sets: Bounds, values: PerParameter) -> tuple[Floats, Floats, Floats, bool]:
        coefficients = np.empty((len(values) - 1, max(map(np.size, values[1:]))))
        for row, value in zip(coefficients, values[1:], strict=True):
            row[:] = value
        times, eta = np.array([sets.lower, sets.upper], float), np.array(values[0], float, ndmin=1)
        return spline_ends(self._logs, self._table, self.origin, coefficients, times, eta)

    def _terms(
        self, sets: Bounds, values: PerParameter
    ) -> tuple[MassDerivatives, Floats, Floats, bool]:
        """Return the terms, the slopes of a and of b in the parameters, and whether any is lifted.

        For an exact time, b is the spline's slope.
        """
        ends, slopes, jacobians, is_lifted = self._ends(sets, values)
        terms = self.scale.terms(*ends)
        for own, extra in zip((terms.logs, terms.slope_b, terms.bend_b), jacobians, strict=True):
            own += extra
        return terms, slopes[0], slopes[1], is_lifted


class _Line(Guess):
    """A line whose slope suits the spread of the events' log times, and its height their number."""

    has_one_mode = True

    @np.errstate(all="ignore")
    def __init__(self, family: Spline, sample: Sample) -> None:
        shares, has_end = sample.shares, family.sides(sample.sets)[1]
        ends = (np.log(np.maximum(each, 0)) for each in (sample.sets.lower, sample.sets.upper))
        logs, widths = stand_ins(*(each - family.origin for each in ends))
        events = shares * has_end if shares @ has_end else shares
        events = events / events.sum()
        spread = math.sqrt(events @ ((logs - events @ logs) ** 2 + widths**2 / 12))
        self.slope = 1 / (spread if spread > 1e-9 else 1)
        # Newton steps cross a thin tail slowly, so no row starts very far out in one.
        heights = (slope := min(self.slope, 5 / max(logs.max(), 1e-9))) * logs + sample.offsets[0]
        exposure = heights.max() + math.log(shares @ np.exp(heights - heights.max()))
        self.level = math.log(max(shares @ has_end, 0.5 / sample.weights.sum())) - exposure
        curves = len(family.parameters) - 2
        self.steepness = np.sqrt(np.mean(family._slopes[:, 1:] ** 2, axis=0))
        self.levels, self.unit = [self.level, slope, *[0.0] * curves], 1.0
        self.other_units = [self.slope, *[1.0] * curves]

    def moves(self) -> list[PerParameter]:
        return []

    def prior_scales(self) -> list[tuple[Any, float]]:
        curves = [(0.0, CURVE_SHARE * self.slope / each) for each in self.steepness]
        return [(self.level, 1.0), (self.slope, self.slope), *curves]

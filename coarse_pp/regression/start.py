"""Rough fits that set the internal scale and give the searches their starts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import NoEstimateError
from coarse_pp.inference.newton import distinct_modes, follow
from coarse_pp.inference.target import Target
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.leverage import Climb, earned_trust, least_trust, trusting
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import Regression

# Rows whose sigmas differ by more than this ratio do not count alike in the scale of mu.
UNEQUAL_SIGMAS = 100
# An open row is a wall if it bends the likelihood this many times as much as a barely extreme one.
WALL = 10


@dataclass(frozen=True, eq=False)
class Start:
    """A likelihood whose zero is the least-squares fit to one value from each row's interval.

    Attributes
    ----------
    centre, spread : float
        The mean and standard deviation of those values less the offset, on the scale of mu.
    residuals, widths : ndarray
        What least squares leaves of them, and the widths of the intervals that they stand for.
    unit : float
        The residual standard deviation, which is the length of a unit step in mu.
    target : Target
        The likelihood of the whole table, of which `likelihood` may hold only a sample.
    pilot : ndarray or None
        Where the search ended that settled how far to trust extreme rows, if one was needed.
    has_wall : bool
        Whether that end rests against the limit of an extreme row that is open on its other side.
    """

    likelihood: Likelihood
    centre: float
    spread: float
    residuals: Floats
    widths: Floats
    unit: float
    target: Target
    pilot: Floats | None = None
    has_wall: bool = False

    @classmethod
    def of(cls, regression: Regression, fixed: Mapping[str, float]) -> "Start":
        """Place and scale the internal coordinates of a regression."""
        dataset = regression.dataset
        is_telling = np.isfinite(regression.linked_bounds(open_at_window=True)).any(axis=0)
        if not (weights := dataset.weights * is_telling).any():
            raise NoEstimateError(
                f"Every row allows any value of {dataset.outcome}"
                f"{'' if dataset.window is None else ' in its window'}, so the data say nothing."
            )
        least = np.array([least_trust(each.matrix, weights) for each in regression.predictors[:2]])
        if least.min() == 1 and not dataset.scale:
            start = cls._placed(regression, fixed, weights, weights)
        else:
            start = trusting(partial(cls._climb, regression, fixed, weights, least), least).placed
        if regression.whole:
            return replace(start, target=regression.whole(start.likelihood))
        return start

    @classmethod
    def _climb(
        cls,
        regression: Regression,
        fixed: Mapping[str, float],
        weights: Floats,
        least: Floats,
        trust: Floats,
        last: "Climb[Start] | None",
    ) -> "Climb[Start]":
        """Search with this trust in the rows, which is given for mu and for log sigma."""
        start = cls._placed(regression, fixed, *(weights * trust))
        likelihood = start.likelihood
        for basis, own in zip(likelihood.bases, least, strict=False):
            basis.resist(weights, own)
        points = start._guesses() if regression.family.allows_outliers else [start._point()]
        if last and np.isfinite(last.mode.value):
            points = [likelihood.point_with(last.placed.likelihood.predictors(last.mode.point))]
        mode = distinct_modes(likelihood, points)[0]
        predictors, earned = likelihood.predictors(mode.point), least.copy()
        for at in np.flatnonzero(least.min(axis=1) < 1).tolist():
            curvatures = likelihood.differences(predictors, at)[at + 1]
            earned[at] = earned_trust(curvatures, weights, least[at])
        is_open = np.isinf(regression.linked_bounds(open_at_window=True)).any(axis=0)
        start = replace(start, has_wall=bool(np.any(is_open & (earned[0] > WALL * least[0]))))
        if mode.converged or not last:
            # Half way to weighted least squares, which would make the columns look collinear.
            excess = predictors[1] - np.log(UNEQUAL_SIGMAS) - predictors[1].min()
            earned[0] *= np.exp(-excess.clip(0, 25))
        return Climb(replace(start, pilot=mode.point if mode.converged else None), mode, earned)

    @classmethod
    def _placed(
        cls,
        regression: Regression,
        fixed: Mapping[str, float],
        weights: Floats,
        scale_weights: Floats,
    ) -> "Start":
        family, dataset = regression.family, regression.dataset
        lower, upper = regression.linked_bounds()
        pairs = zip(regression.predictors, (weights, scale_weights, weights), strict=True)
        mean, scale, shape = (Basis(predictor, fixed, own) for predictor, own in pairs)
        shares = weights / weights.sum()
        if family.allows_outliers and fixed.get(str(family.shape)) != np.inf:
            lower, upper = _without_gross_outliers(lower, upper, weights, mean.offset)
        values, widths = _stand_ins(lower, upper)
        values -= mean.offset
        residuals, centre = values - mean.columns @ mean.project(values), float(shares @ values)
        within, rounding = shares @ widths**2 / 12, 1e-14 * np.abs(values).max()
        spread = math.sqrt(shares @ (values - centre) ** 2 + within)
        if spread <= rounding:
            spread = 1.0 if family.log_link else abs(centre) or 1.0
        unit = math.sqrt(shares @ residuals**2 + within)
        if unit <= rounding:
            unit = spread
        if family.discrete:
            # Counts vary at least as a Poisson's do, which the stand-ins of rare ones hide.
            mean_count = float(shares @ np.maximum(dataset.observed.lower, 0))
            unit = max(unit, 1 / math.sqrt(max(mean_count, 0.1)))
        log_shape = family.shape_parameter.start(np.log(unit)) if family.shape_parameter else 0.0
        if not scale.columns.size and not (family.shape and not family.has_sigma):
            unit = max(unit, math.exp(scale.offset.max()))  # Sigma is known.
        # Newton steps cross a thin tail slowly, so no row starts very far out in one.
        fitted = values - residuals + mean.offset
        sigma = max(unit, np.maximum(lower - fitted, fitted - upper).max() / 20 * family.log_link)
        bases = [
            mean.placed(values, unit),
            scale.placed(np.log(sigma) - scale.offset),
            shape.placed(log_shape),
        ]
        likelihood = Likelihood(family, dataset.observed, dataset.weights, bases, dataset.window)
        return cls(likelihood, centre, spread, residuals, widths, unit, likelihood)

    def points(self) -> list[Floats]:
        """Return one start if the likelihood has a single mode, and several if it may not."""
        return self._guesses() if self.target is self.likelihood else self._from_sample

    @cached_property
    def _from_sample(self) -> list[Floats]:
        """The sample's modes, each moved to the whole table's with the sample's curvature."""
        modes = distinct_modes(self.likelihood, self._guesses())
        found = [follow(self.target, mode) for mode in modes if mode.converged]
        return found or self._guesses()[:1]

    def _guesses(self) -> list[Floats]:
        likelihood = self.likelihood
        _, scale, shape = likelihood.bases
        starts = [self._point() if self.pilot is None else self.pilot]
        if scale.columns.size and not scale.predictor.positive:
            for axis in np.eye(likelihood.size)[likelihood.parts[1]][:4]:
                starts += [axis, -axis]
        if likelihood.family.allows_outliers:
            starts += self._resistant_points()
        elif shape.columns.size:
            starts += [self._point(log_shape=-2), self._point(log_shape=2)]
        if likelihood.window is not None:
            # The law may be centred outside the windows, and be wider than what they show of it.
            outwards = likelihood.bases[0].project(2 * self.unit)
            starts += [self._point(side * outwards, log_sigma=0.7) for side in (-1, 1)]
        return starts

    def typical_residual(self) -> float | None:
        """Return a resistant residual spread, if enough rows have two ends to measure one."""
        likelihood = self.likelihood
        observed, weights = likelihood.observed, likelihood.weights
        weights = weights * ((observed.lower > likelihood.family.floor) & (observed.upper < np.inf))
        if weights.sum() < 2 * likelihood.size + 2:
            return None
        misses = np.hypot(self.residuals - _quantile(self.residuals, weights), self.widths / 4)
        typical = 1.5 * _quantile(misses, weights)
        return typical if typical > 1e-12 * self.unit else None

    def _point(
        self, mean: Floats | None = None, log_sigma: float = 0, log_shape: float = 0
    ) -> Floats:
        first, scale, shape = self.likelihood.bases
        mean = np.zeros(first.columns.shape[1]) if mean is None else mean
        return np.concatenate([mean, scale.project(log_sigma), shape.project(log_shape)])

    def _resistant_points(self) -> list[Floats]:
        """Return starts that ignore outliers in the outcome, in the predictors, or on one side."""
        columns, weights, starts = self.likelihood.bases[0].columns, self.likelihood.weights, []
        leverage = np.sum((columns / self.unit) ** 2, axis=1)
        central = leverage <= _quantile(leverage, weights, 0.6)
        low = self.residuals <= _quantile(self.residuals, weights)
        for chosen in (np.ones_like(low), central, low, ~low):
            point, size, trust = np.zeros(columns.shape[1]), self.unit, chosen.astype(float)
            for _ in range(15):
                weighted = columns.T * (trust * weights)
                point = np.linalg.lstsq(weighted @ columns, weighted @ self.residuals)[0]
                misses = np.abs(self.residuals - columns @ point)
                size = max(_quantile(misses, weights, 0.4), 1e-3 * size)
                trust = 1 / (1 + (misses / size) ** 2)
            # Tied values can be fitted exactly, which would start sigma at 0.
            size = _quantile(np.where(misses > 1e-9 * self.unit, misses, self.unit), weights, 0.4)
            starts.append(self._point(point, np.log(size / self.unit), np.log(1 / 4)))
        return starts


def _quantile(values: Floats, weights: Floats, at: float = 0.5) -> float:
    return float(np.quantile(values, at, weights=weights, method="inverted_cdf"))


def _without_gross_outliers(
    lower: Floats, upper: Floats, weights: Floats, offset: Floats
) -> tuple[Floats, Floats]:
    """Pull in the ends that are so far from the rest that they alone would set the scale."""
    ends = np.where(np.isfinite(lower), lower, upper) - offset
    low, high = (_quantile(ends, weights, at) for at in (0.1, 0.9))
    reach = 1e3 * (high - low) or np.inf
    least, greatest = offset + low - reach, offset + high + reach
    return (
        np.where(np.isfinite(lower), lower.clip(least, greatest), lower),
        np.where(np.isfinite(upper), upper.clip(least, greatest), upper),
    )


def _stand_ins(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return the midpoint and width of each interval, cut to the range that the data span.

    Beyond the least upper end and the greatest lower end, an end might as well be open.
    """
    span = np.sort([upper.min(), lower.max()])
    if not np.isfinite(span).all():
        ends = np.concatenate([lower, upper])
        span = np.quantile(ends[np.isfinite(ends)], [0, 1])
    lower, upper = lower.clip(*span), upper.clip(*span)
    return (lower + upper) / 2, upper - lower

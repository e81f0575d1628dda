"""Families in which the outcome, or its log, is ``mu + sigma * z``, and those of counts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from coarse_pp.data.level_matrix import least_squares, row_products
from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.constants import stand_ins
from coarse_pp.families.family import (
    Bounds,
    Guess,
    Limit,
    Parameter,
    PerParameter,
    Restated,
    Sample,
    event_weights,
)
from coarse_pp.families.univariate import Univariate
from coarse_pp.ops.interval import INTERVAL_OPS, IntervalLogp

# Of the default prior of log sigma.
SIGMA_SPREAD = 1.5


def scale(meaning: str) -> Parameter:
    """Describe ``sigma``, given what it is in a report's words."""
    meaning = f"{{}} is the variation that the terms leave unexplained: {meaning}."
    return Parameter("sigma", "log", meaning, power=1.0)


@dataclass(frozen=True)
class Shape(Parameter):
    """A shape that stands in for sigma, and is about 1 / sigma**2 when it is large."""

    name: str = "shape"
    link: str = "log"
    meaning: str = "The larger {} is, the less the outcome varies about its mean."
    # How far either way the search starts again.
    move: float = 2.0

    def start(self, log_spread: float) -> float:
        """Return its log, from the log of the residual spread."""
        return -log_spread if log_spread > 0 else -2 * log_spread

    def prior(self, log_sigma: float, spread: float) -> tuple[float, float]:
        """Return the centre and the sd of its log, from those of log sigma."""
        return self.start(log_sigma), 2 * spread

    def why_no_maximum(self, working: Floats) -> str | None:
        """Explain a search that failed at these values of its predictor."""
        return None


class TailWeight(Shape):
    """Degrees of freedom, which stand beside a sigma."""

    def __init__(self, limit: Limit) -> None:
        meaning = (
            "A small {} means frequent outliers. "
            f"Above about 30, the distribution is close to {limit.family}."
        )
        super().__init__("nu", meaning=meaning, limit=limit)

    def start(self, log_spread: float) -> float:
        """Start at moderately heavy tails."""
        return math.log(8)

    def prior(self, log_sigma: float, spread: float) -> tuple[float, float]:
        """Reach from tails like Cauchy's to those of a normal."""
        return math.log(10), 1.25


@dataclass(frozen=True, eq=False, repr=False)
class LocationScale(Univariate):
    """A family whose masses are those of an interval op, with ``mu`` as its first parameter.

    Attributes
    ----------
    op : IntervalLogp
    distribution, mean_of : callable
        Each takes the parameters, and gives the PyMC distribution or the mean. If PyMC has no such
        distribution, one is made from the op.
    sigma, shape : Parameter or None
        The other parameters, if the op has them.
    no_mean : callable or None
        Takes the parameters, and marks those at which there is no mean.
    """

    name: str = field()
    op: IntervalLogp
    distribution: Callable[..., Any] | None
    mean_of: Callable[..., Floats]
    centre: str = "mean"
    sigma: Parameter | None = None
    shape: Shape | None = None
    no_mean: Callable[..., Mask] | None = None
    why_no_mean: str = ""
    ratios: Mapping[str, Callable | None] = field(default_factory=dict)
    restated: Mapping[str, Restated] = field(default_factory=dict)

    is_quick, direction = True, 1

    def __post_init__(self) -> None:
        if (self.op.has_sigma, self.op.has_shape) != (bool(self.sigma), bool(self.shape)):
            raise TypeError(f"The {self.name} family's parameters are not those of its op.")
        vars(self).update(
            parameters=(Parameter("mu"), *filter(None, [self.sigma, self.shape])),
            discrete=self.op.discrete,
            log_link=self.op.log_scale,
            floor=0.0 if self.op.log_scale else -np.inf,
            allows_outliers=isinstance(self.shape, TailWeight),
        )

    def standard(self, values: PerParameter, absent: Any = 1.0) -> tuple[Any, Any, Any]:
        """Spell the parameters as mu, sigma and the shape."""
        return values[0], values[1] if self.sigma else absent, values[-1] if self.shape else absent

    def own(self, mu: Any, sigma: Any, shape: Any) -> list[Any]:
        """Keep those of mu, sigma and the shape that the family has."""
        return [mu, *[sigma] * bool(self.sigma), *[shape] * bool(self.shape)]

    def masses(self, sets: Bounds, values: PerParameter) -> Floats:
        """Evaluate the op."""
        rows = self.op.evaluate(sets.lower, sets.upper, *self.standard(values))
        if self.shape and not self.sigma:
            rows[2] = rows[3]
        return rows[: 1 + len(values)]

    def starts(self, sample: Sample) -> "LeastSquares":
        """Start from least squares."""
        return LeastSquares(self, sample)

    def ends(self, sets: Bounds) -> tuple[Floats, Floats]:
        """Return the ends on the scale of mu. A count reaches half a unit either way."""
        lower, upper = sets.lower, sets.upper
        if self.discrete:
            lower, upper = lower - 0.5, upper + 0.5
        if not self.log_link:
            return lower, upper
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(lower, 0)), np.log(upper)

    def widths(self, sets: Bounds, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return roughly the change in mu that moves a row by its own width, and 1 for a log."""
        mu, log_sigma, log_shape = self.standard(eta, 0.0)
        if self.discrete:
            log_shape = np.minimum(mu, log_shape) if self.shape else mu
        return self.own(np.exp(log_sigma if self.sigma else -np.maximum(log_shape, 0) / 2), 1, 1)

    def to_pymc(self, *values: Any) -> Any:
        """Return the PyMC distribution."""
        import pymc

        from coarse_pp.ops.general.family import family_variable

        if self.distribution is None:
            return family_variable(self, self._logp, values)
        return self.distribution(pymc, *values)

    def _logp(self, lower: Any, upper: Any, *values: Any) -> Any:
        return self.op(lower, upper, *self.standard(values))

    def why_no_maximum(
        self, sets: Bounds, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Ask the shape."""
        return self.shape.why_no_maximum(eta[-1]) if self.shape else None

    def mean(self, *values: Floats) -> Floats:
        """Return the mean, where there is one."""
        return self.mean_of(*values)

    def lacks_mean(self, *values: Floats) -> Any:
        """Mark the values at which the tails are too heavy to have a mean."""
        return self.no_mean is not None and self.no_mean(*values)

    def quantile(self, log_tail: Floats, is_upper: Mask, values: PerParameter) -> Floats:
        """Return the value beyond which lies a tail of at most a half."""
        mu, sigma, shape = self.standard(values)
        linked = mu + sigma * self.op.standard_quantile(log_tail, is_upper, shape)
        return np.exp(linked) if self.log_link else linked


class LeastSquares(Guess):
    """The least-squares fit to one value from each row's interval, on the scale of mu.

    Attributes
    ----------
    centre, spread : float
        The mean and standard deviation of those values, less the offset.
    residuals, widths : ndarray
        What least squares leaves of them, and the widths of the intervals that they stand for.
    """

    def __init__(self, family: LocationScale, sample: Sample) -> None:
        self.family, self.sample, shares = family, sample, sample.shares
        offset, sigma_offset, shape_offset = family.standard(sample.offsets, np.zeros(1))
        lower, upper = family.ends(sample.sets)
        if family.allows_outliers and np.isfinite(shape_offset).all():
            lower, upper = _without_gross_outliers(lower, upper, shares, offset)
        values, self.widths = stand_ins(lower, upper)
        values -= offset
        self.residuals = values - sample.columns[0] @ ((shares * values) @ sample.columns[0])
        self.centre = float(shares @ values)
        within, rounding = shares @ self.widths**2 / 12, 1e-14 * np.abs(values).max()
        self.spread = math.sqrt(shares @ (values - self.centre) ** 2 + within)
        if self.spread <= rounding:
            self.spread = 1.0 if family.log_link else abs(self.centre) or 1.0
        unit = math.sqrt(shares @ self.residuals**2 + within)
        if unit <= rounding:
            unit = self.spread
        elif (thinned := event_weights(family.sides(sample.sets), shares)) is not shares:
            unit = max(unit, math.sqrt(np.average(self.residuals**2, weights=thinned)))
        if family.discrete:
            # Counts vary at least as a Poisson's do, which the stand-ins of rare ones hide.
            mean_count = float(shares @ np.maximum(sample.sets.lower, 0))
            unit = max(unit, 1 / math.sqrt(max(mean_count, 0.1)))
        log_shape = family.shape.start(np.log(unit)) if family.shape else 0.0
        self.is_sigma_known = not (sample.columns[1].size if family.sigma else family.shape)
        self.unit = max(unit, math.exp(sigma_offset.max())) if self.is_sigma_known else unit
        # Newton steps cross a thin tail slowly, so no row starts very far out in one.
        fitted = values - self.residuals + offset
        reach = np.maximum(lower - fitted, fitted - upper).max() / 20 * family.log_link
        self.levels = family.own(
            values, *self._less_offsets(np.log(max(self.unit, reach)), log_shape)
        )

    def _less_offsets(self, log_sigma: float, log_shape: float) -> list[Any]:
        _, *offsets = self.family.standard(self.sample.offsets, 0.0)
        pairs = zip((log_sigma, log_shape), offsets, strict=True)
        return [level - np.nan_to_num(offset, posinf=0) for level, offset in pairs]

    def moves(self) -> list[PerParameter]:
        """Try other shapes, or with heavy tails, fits that ignore different outliers."""
        if self.family.allows_outliers:
            return self._resistant_moves
        if not ((shape := self.family.shape) and self.sample.columns[-1].size):
            return []
        return [self.family.own(0.0, 0.0, each) for each in (-shape.move, shape.move)]

    def prior_scales(self) -> list[tuple[Any, float]]:
        """Scale the priors to the outcome's spread."""
        family, (centre, spread) = self.family, self._outcome_scale()
        # Sigma's prior reaches from the outcome's whole spread down to what a rough fit leaves.
        explained = max(np.log(spread / (self._typical_residual() or spread)), 0)
        log_sigma, sigma_spread = np.log(spread) - explained / 2, SIGMA_SPREAD + explained / 2
        log_shape, shape_spread = (
            family.shape.prior(log_sigma, sigma_spread) if family.shape else (0, 1)
        )
        if not family.sigma:
            spread = max(spread, 1.0)
        elif self.is_sigma_known:  # It sets the scale of an outcome that has only a sign.
            spread = max(spread, self.unit)
        others = zip(
            self._less_offsets(log_sigma, log_shape), (sigma_spread, shape_spread), strict=True
        )
        return family.own((centre, spread), *others)

    def _outcome_scale(self) -> tuple[float, float]:
        """Return the outcome's centre and spread, from a fit without predictors.

        Values taken from the intervals would understate the spread under heavy censoring. The fit
        ignores truncation, under which it could slide far down a ridge and take the priors with it.
        """
        family, offsets = self.family, [self.sample.offsets[0], np.zeros(1)]
        if family.discrete:
            return self.centre, max(self.spread, 0.5)
        if family.shape or not family.sigma:
            op = INTERVAL_OPS["weibull" if family.log_link else "normal"]
            family = replace(family, op=op, sigma=scale(""), shape=None)
        first = [self.centre, np.log(self.spread)]
        if (best := self.sample.best_constants(family, offsets, first, [self.spread, 1])) is None:
            return self.centre, max(self.spread, float(family.log_link))
        return best[0], max(math.exp(best[1]), self.spread)

    def _typical_residual(self) -> float | None:
        """Return a resistant residual spread, if enough rows have two ends to measure one."""
        weights = self.sample.weights * self.family.sides(self.sample.sets).all(axis=0)
        if weights.sum() < 2 * sum(each.shape[1] for each in self.sample.columns) + 2:
            return None
        misses = np.hypot(self.residuals - _quantile(self.residuals, weights), self.widths / 4)
        typical = 1.5 * _quantile(misses, weights)
        return typical if typical > 1e-12 * self.unit else None

    @cached_property
    def _resistant_moves(self) -> list[PerParameter]:
        """Fits that ignore outliers in the outcome, in the predictors, or on one side."""
        columns, weights, residuals = self.sample.columns[0], self.sample.weights, self.residuals
        leverage, moves = row_products(columns, np.eye(columns.shape[1]), columns), []
        central = leverage <= _quantile(leverage, weights, 0.6)
        low = residuals <= _quantile(residuals, weights)
        for chosen in (np.ones_like(low), central, low, ~low):
            size, trust = self.unit, chosen.astype(float)
            for _ in range(15):
                move = least_squares(columns, trust * weights, residuals)
                misses = np.abs(residuals - move)
                size = max(_quantile(misses, weights, 0.4), 1e-3 * size)
                trust = 1 / (1 + (misses / size) ** 2)
            # Tied values can be fitted exactly, which would start sigma at 0.
            size = _quantile(np.where(misses > 1e-9 * self.unit, misses, self.unit), weights, 0.4)
            moves.append([move, np.log(size / self.unit), np.log(1 / 4)])
        return list(moves)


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

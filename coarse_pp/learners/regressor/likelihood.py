"""A family's likelihood as a function of each row's location, which a learner supplies."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import ConvergenceError, DataError, NoEstimateError, suggestion
from coarse_pp.families.cumulative import Ordinal
from coarse_pp.families.family import Bounds, Family, PerParameter, Sample
from coarse_pp.families.links import LINKS, check_fixed
from coarse_pp.families.spelling import get_family
from coarse_pp.families.univariate import Univariate

from .constants import Constants, free_moves
from .distribution import OutcomeDistribution
from .outcome import read_regressor_outcome

# Where the likelihood is nearly straight, a row asks for a step of at most so many of its widths.
# A count asks for at most so much in its logarithm.
LONGEST_STEP, LONGEST_COUNT_STEP = 3.0, 2.0
# No row's curvature counts as less than this share of the average.
LEAST_CURVATURE = 0.1
# Predictions are shifted only for this gain in the whole log-likelihood: three standard errors.
GAIN_FOR_SHIFT = 4.5


class Calibrated(NamedTuple):
    """The best distribution around some scores, its mean log-likelihood, and the search's end."""

    distribution: OutcomeDistribution
    value: float
    point: Floats


class Quadratic(NamedTuple):
    """Each row's log mass near a location: its slope, a positive curvature, and a typical step."""

    slopes: Floats
    curvatures: Floats
    widths: Floats


def read_family(family: Any) -> Univariate:
    """Look up a family of numbers."""
    if isinstance(found := get_family(family), Ordinal):
        raise DataError(
            "Ordered answers are labels, and a regressor predicts numbers. Use CoarseClassifier, "
            "or give each answer as an interval of a numeric scale."
        )
    return found


@dataclass(frozen=True, eq=False)
class LocationLikelihood:
    """Weighted intervals under a family.

    Attributes
    ----------
    weights : ndarray
        All are above 0.
    levels, units : ndarray
        Each predictor in the best fit without features, and a change in it that matters. The unit
        of a fixed parameter is 0.
    """

    family: Univariate
    sets: Intervals
    weights: Floats
    levels: Floats
    units: Floats

    @classmethod
    def of(
        cls, family: Univariate, sets: Intervals, weights: Floats, fixed: Mapping[str, float] | None
    ) -> "LocationLikelihood":
        """Find the best fit without features, or say why the data have no estimate."""
        family = family.adapted(sets, weights)
        read_regressor_outcome(sets, family)
        held = _read_fixed(fixed, family)
        require_estimate(family, sets, held)
        shares, count = weights / weights.sum(), len(family.parameters)
        offsets = [np.zeros(len(sets)), *(np.full(1, held.get(at, 0.0)) for at in range(1, count))]
        columns = [np.ones((len(each), int(at not in held))) for at, each in enumerate(offsets)]

        def best_constants(
            family: Family, offsets: PerParameter, first: list, units: list, other: Any = None
        ) -> list[float] | None:
            origin = list(map(np.add, offsets, first))
            target = Constants(family, other or sets, shares, origin, free_moves(units))
            mode = target.best()
            found = replace(target, origin=first).eta(mode.point)
            return list(np.concatenate(found)) if mode.converged else None

        guess = family.starts(Sample(sets, weights, shares, offsets, columns, best_constants))
        first = [shares @ np.broadcast_to(each, len(sets)) for each in guess.levels]
        units = np.array([guess.unit, *(guess.other_units or [1.0] * (count - 1))])
        levels = np.array([held.get(at, each) for at, each in enumerate(first)])
        units[list(held)] = 0
        rough = cls(family, sets, weights, levels, units)
        best = rough.calibrated(np.zeros(len(sets))).distribution
        found = np.array([best.shift, *best.others])
        # Without features the scale may have no finite estimate, although it has one with them.
        is_near = np.all(np.abs(found - levels) <= 10 * units)
        return replace(rough, levels=found) if is_near else rough

    @property
    def shares(self) -> Floats:
        """The weights, scaled to a sum of 1."""
        return self.weights / self.weights.sum()

    def take(self, rows: Indices, weights: Floats) -> Self:
        """Keep some rows, with new weights."""
        return replace(self, sets=self.sets[rows], weights=weights)

    def calibrated(
        self,
        scores: Floats,
        *,
        shifts: bool = True,
        stretches: bool = False,
        start: Floats | None = None,
        tolerance: float = 1e-10,
    ) -> Calibrated:
        """Fit the scale and any shape around some scores, which it may shift and stretch."""
        centre = self.shares @ scores
        shift = (self.levels[0] - centre) * shifts
        moves = free_moves([self.units[0] * shifts, *self.units[1:]])
        origin = [scores + shift, *self.levels[1:]]
        stretch = [(0, scores - centre)] * stretches
        target = Constants(self.family, self.sets, self.shares, origin, moves + stretch)
        mode = target.best(start, tolerance)
        if not np.isfinite(mode.value):
            raise ConvergenceError(
                f"The learner's scores give some rows no probability under the {self.family.name} "
                "family. Look for outliers in the data, or restrain the learner."
            )
        slope = 1 + mode.point[-1] if stretches else 1.0
        plain = replace(target, origin=[shift, *self.levels[1:]], moves=moves)
        found = np.concatenate(plain.eta(mode.point[: len(moves)]))
        shift = float(found[0] + (1 - slope) * centre)
        distribution = OutcomeDistribution(self.family, shift, found[1:], slope)
        return Calibrated(distribution, mode.value, mode.point)

    def unbiased(self, scores: Floats, people: float) -> OutcomeDistribution:
        """Fit the distribution around held-out scores, shifted only if they clearly need it."""
        shifted = self.calibrated(scores)
        with suppress(ConvergenceError):
            plain = self.calibrated(scores, shifts=False)
            if (shifted.value - plain.value) * people < GAIN_FOR_SHIFT:
                return plain.distribution
        return shifted.distribution

    def widened(self, distribution: OutcomeDistribution, log_factor: float) -> OutcomeDistribution:
        """Multiply the width by a factor, if the family has a scale and it is not fixed."""
        at, others = self.family.scale_at, distribution.others.copy()
        if at and self.units[at]:
            others[at - 1] += log_factor / self.family.parameters[at].power
        return replace(distribution, others=others)

    def widths(self, eta: PerParameter) -> Floats:
        """Return roughly the change in its location that matters to each row."""
        bounds = Bounds(self.sets.lower, self.sets.upper)
        return np.broadcast_to(self.family.widths(bounds, eta, self.shares)[0], len(self.sets))

    @np.errstate(all="ignore")
    def quadratic(self, locations: Floats, others: Floats) -> Quadratic:
        """Expand each row's log mass in its location.

        The slopes are exact, so the optimum is the likelihood's. The curvatures only set the
        steps, and are raised where the true ones vanish or change sign, as they do in tails.
        """
        family, eta = self.family, [locations, *others[:, None]]
        slopes = np.nan_to_num(family.rows(self.sets, eta)[1])
        curvatures = np.nan_to_num(-next(family.bends(self.sets, eta, [0]))[0])
        widths = self.widths(eta)
        if family.discrete:
            least = np.abs(slopes) / LONGEST_COUNT_STEP
        else:
            least = np.minimum(np.abs(slopes) * widths / LONGEST_STEP, 1) / widths**2
        relative = np.maximum(curvatures, least) * widths**2
        # The median row may say nothing, and one far out in a thin tail must not set the floor.
        floor = LEAST_CURVATURE * max(self.shares @ np.minimum(relative, 10), 1e-4)
        return Quadratic(slopes, np.maximum(relative, floor) / widths**2, widths)


def _read_fixed(fixed: Mapping[str, float] | None, family: Univariate) -> dict[int, float]:
    """Return the predictor of each fixed parameter, by its position."""
    if not isinstance(fixed, Mapping | None):
        raise DataError(f"fixed must be a dict such as {{'sigma': 1}}, not {fixed!r}.")
    links = {each.name: each.link for each in family.parameters[1:]}
    for name in (fixed or {}).keys() - links.keys():
        choices = suggestion(name, links) if links else "It has no scale or shape."
        raise DataError(f"The {family.name} family has no {name!r} to fix. {choices}")
    return {
        1 + list(links).index(name): float(LINKS[links[name]].working(value))
        for name, value in check_fixed(fixed or {}, links, {}).items()
    }


def require_estimate(family: Univariate, sets: Intervals, held: Iterable[int]) -> None:
    """Refuse sets that have no best location, or no best scale unless that is `held` still."""
    has_lower, has_upper = family.sides(Bounds(sets.lower, sets.upper)).any(axis=1)
    if not (has_lower or has_upper):
        raise NoEstimateError("Every row allows any value, so the data say nothing.")
    if not (has_lower and has_upper):
        side, end = ("below", "higher") if has_lower else ("above", "lower")
        raise NoEstimateError(
            f"Every row bounds the outcome only from {side}, so a {end} prediction always fits "
            "better, and there is no estimate."
        )
    if family.scale_at not in (None, *held) and sets.lower.max() <= sets.upper.min():
        name = family.parameters[family.scale_at or 0].name
        raise NoEstimateError(
            f"Every row holds or ends at the value {sets.lower.max():g}, so the data do not "
            f"determine {name}. If it is known, give it as fixed={{{name!r}: ...}}."
        )

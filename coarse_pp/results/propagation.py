"""From the uncertainty of the parameters to that of any function of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, choice, require_shares
from coarse_pp.families.links import Range
from coarse_pp.inference.contour import farthest
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.target import Surface
from coarse_pp.results.draws import Draws
from coarse_pp.results.matching import score_shifts
from coarse_pp.results.uncertainty import Uncertainty

# Takes draws of the parameters, and returns values shaped (draws, cells).
type Quantity = Callable[[Draws], Floats]

COLUMNS = ["estimate", "std_error", "lower", "upper"]
# The step of the delta method's differences, in standard errors.
STEP = 0.01
# Intervals take so many of a mode's evenly spread draws. A large job takes about `FEWER` of others.
BALANCED, FEWER = 2048, 1000
MAX_PROFILES, MAX_DRAWN = 2_000, 100_000_000


@dataclass(frozen=True)
class Asked:
    """The options that every answer takes."""

    prob: float = 0.95
    side: str | None = None
    intervals: str | None = None
    draws: bool = False

    def __post_init__(self) -> None:
        require_shares(prob=self.prob)
        for name, choices in (("side", "both lower upper"), ("intervals", "profile wald")):
            if (given := getattr(self, name)) is not None:
                object.__setattr__(self, name, choice(name, given, choices.split()))
        if not isinstance(self.draws, bool | np.bool_):
            raise DataError("draws= is True or False here. The fit sets how many there are.")

    @property
    def scores(self) -> Floats:
        """The standard normal scores of the lower and the upper limit."""
        prob = self.prob
        tails = {"lower": [1 - prob, 1], "upper": [0, prob]}
        return ndtri(tails.get(str(self.side), [(1 - prob) / 2, (1 + prob) / 2]))

    def table(self, found: Floats, index: pd.Index, **about: Any) -> pd.DataFrame:
        """Label what `Propagator.answer` found. Plots and reports read what it is `about`."""
        columns = pd.RangeIndex(found.shape[1], name="draw") if self.draws else COLUMNS
        table = pd.DataFrame(found, index, columns, copy=False)
        table.attrs = {"prob": float(self.prob), "side": self.side, "intervals": self.intervals}
        table.attrs |= about
        return table


class Nature(NamedTuple):
    """What is known of a quantity beforehand.

    Attributes
    ----------
    range : Range
        Where it lies. Wald's interval is taken on the scale that has no ends.
    is_smooth : bool
        Whether it is a smooth function of the parameters alone, as the delta method needs.
    is_heavy : bool
        Whether a few draws could rule its posterior mean, so that the median is its estimate.
    is_curved : bool
        Whether it may be far from linear even in a large sample.
    is_pooled : bool
        Whether it averages over many coefficients. Their errors then cancel and their draws' skews
        do not, so a mode's draws of it are centred on its estimate.
    """

    range: Range = Range()
    is_smooth: bool = True
    is_heavy: bool = False
    is_curved: bool = False
    is_pooled: bool = False


@dataclass(frozen=True, eq=False)
class Propagator:
    """Gives any quantity its estimate, standard error and limits, by the fit's method.

    Attributes
    ----------
    plausible : callable
        Returns the posterior's draws, or a mode's draws after they are bent to its likelihood.
    likeliest : callable
        Returns the likelihood and its maximum.
    is_location_scale : bool
        Whether the parameters are the coefficients of a location, and last one sigma.
    """

    uncertainty: Uncertainty
    estimates: Draws
    plausible: Callable[[], Draws]
    likeliest: Callable[[], tuple[Surface, Mode]]
    is_location_scale: bool = False

    def plan(self, nature: Nature, asked: Asked, cells: int, is_costly: bool) -> "LimitPlan":
        """Choose how to answer for so many cells. The choice of method depends on the fit alone."""
        known, method = self.uncertainty, asked.intervals
        is_single = known.root.shape[1] <= 1 and known.profiles and not self.estimates.effects
        if method == "profile":
            _refuse_profiles(known, nature, cells)
            method = "single" if is_single and known.log_prior is None else method
        elif method and known.is_endless:
            raise DataError("With no estimate there is no Wald interval. Leave intervals= out.")
        elif method is None and known.statistics is None:
            if is_single:
                method = "single"
            elif self._is_large and nature.is_smooth and not nature.is_curved:
                method = "wald"
        if known.statistics is None and nature.is_smooth and method and not asked.draws:
            return LimitPlan(self, nature, asked, method, None)
        draws = replace(self.plausible(), is_rough=True)
        if asked.draws and cells * len(draws.values) > MAX_DRAWN:
            raise DataError(f"Answers times draws may be at most {MAX_DRAWN:,}. Ask for fewer.")
        if known.is_balanced and not (draws.effects or asked.draws):
            draws = draws.take(slice(BALANCED))
        elif is_costly and not asked.draws:
            draws = draws.take(slice(None, None, max(len(draws.values) // FEWER, 1)))
        return LimitPlan(self, nature, asked, method, draws)

    def moved(self, moves: Floats) -> Draws:
        """Return the estimates with each row of `moves` added to their working values."""
        linked, estimates = self.uncertainty.linked, self.estimates
        values = linked.natural(linked.unlinked(estimates.values) + moves)
        return estimates.at(np.where(moves == 0, estimates.values, values))

    @cached_property
    def probes(self) -> Draws:
        """The estimates, a step up along each column of the covariance's root, and a step down."""
        steps = STEP * self.uncertainty.root.T
        return self.moved(np.vstack([np.zeros(steps.shape[1]), steps, -steps]))

    @cached_property
    def white(self) -> Floats:
        """The standard normal points behind the first balanced draws."""
        return self.uncertainty.white()[:BALANCED]

    @cached_property
    def _is_large(self) -> bool:
        """Whether the summary has only Wald's intervals, with nothing in their way."""
        return not (self.uncertainty.profiles or self.estimates.effects or self.is_bounded)

    @cached_property
    def is_bounded(self) -> bool:
        """Whether a prior bounds some parameter more closely than its own range does."""
        known = self.uncertainty
        with np.errstate(invalid="ignore"):
            ends = known.linked.unlinked(known.table[["least", "greatest"]].to_numpy().T)
        return bool(np.isfinite(ends[:, known.table["free"]]).any())


@dataclass(frozen=True, eq=False)
class LimitPlan:
    """A method of finding limits, or None for the quantiles of the `draws`."""

    propagator: Propagator
    nature: Nature
    asked: Asked
    method: str | None
    draws: Draws | None

    @property
    def width(self) -> int:
        """About how many sets of parameters each cell is evaluated at."""
        probes = 1 + 2 * self.propagator.uncertainty.root.shape[1]
        return len(self.draws.values) if self.draws else probes

    @property
    def columns(self) -> int:
        """The number of columns of an answer."""
        return self.width if self.asked.draws else len(COLUMNS)

    @np.errstate(all="ignore")
    def answer(self, quantity: Quantity, extra_variance: Floats | float = 0.0) -> Floats:
        """Return `COLUMNS` for each cell, or else its draws.

        `extra_variance` comes from other sources than the parameters.
        """
        known, ends = self.propagator.uncertainty, self.nature.range
        drawn = np.array(quantity(self.draws).T, order="C") if self.draws else None
        if drawn is not None and self.nature.is_pooled and known.statistics is None:
            drawn = _centred(drawn, quantity(self.propagator.estimates)[0], ends)
        if self.asked.draws:
            assert drawn is not None
            return _widened(drawn, extra_variance, ends) if np.any(extra_variance) else drawn
        estimate, error, slopes = self._centre(quantity, drawn)
        total = np.sqrt(np.maximum(error**2 + extra_variance, error**2 / 4))
        if self.method == "wald":
            return self.wald(estimate, total)
        is_finite = np.isfinite(scores := self.asked.scores)
        limits = np.array([np.broadcast_to(each, estimate.shape) for each in ends], float)
        near, stretch = known.student(scores[is_finite])
        if self.method == "single":
            found = self._along_profile(quantity, estimate, scores[is_finite])
        elif self.method:
            found = self._profiled(quantity, estimate, scores[is_finite], ends)
        else:
            assert drawn is not None
            found = self._quantiles(quantity, drawn, slopes, near)
            _allow_for_undefined(found, drawn, near, ends)
            if known.bread is not None:
                stretch = np.outer(stretch, np.where(total != error, total / error, 1))
                centre = ends.working(estimate)
                further = ends.natural(centre + stretch * (ends.working(found) - centre))
                found = np.where(np.isnan(further), found, further)
        if self.method == "profile" and not known.is_endless:
            # An infinite estimate has no slopes to follow, so nothing bounds it.
            found = np.where(np.isinf(estimate), limits[is_finite], found)
        limits[is_finite] = found
        return np.column_stack([estimate, total, *limits])

    @np.errstate(all="ignore")
    def wald(self, estimate: Floats, error: Floats) -> Floats:
        """Return `COLUMNS` for each cell, with limits on the scale that has no ends."""
        ends, found = self.nature.range, np.empty((len(COLUMNS), len(estimate)))
        found[0], found[1], found[2], found[3] = estimate, error, *ends
        centre, reach = ends.working(estimate), error / ends.slope(estimate)
        is_reached, is_finite = np.isfinite(reach), np.isfinite(scores := self.asked.scores)
        near, stretch = self.propagator.uncertainty.student(scores[is_finite])
        for at, score in zip(np.flatnonzero(is_finite) + 2, near * stretch, strict=True):
            limit = np.where(is_reached, ends.natural(centre + score * reach), estimate)
            # An infinite estimate has no slopes to follow, so nothing bounds it.
            np.copyto(found[at], limit, where=~np.isinf(estimate))
        return found.T

    def _centre(
        self, quantity: Quantity, drawn: Floats | None
    ) -> tuple[Floats, Floats, Floats | None]:
        """Return the estimates and standard errors, and any slopes from the delta method."""
        propagator = self.propagator
        is_posterior = propagator.uncertainty.statistics is not None
        if propagator.uncertainty.is_endless:
            return (limit := self._at_infinity(quantity)), np.full(len(limit), np.nan), None
        if self.nature.is_smooth and not is_posterior:
            values = quantity(propagator.probes)
            slopes = finite_differences(values[1:])
            error = np.sqrt(np.einsum("dc,dc->c", slopes, slopes))
            return values[0], np.where(np.isinf(values[0]), np.inf, error), slopes
        assert drawn is not None
        is_open = np.isinf(drawn).any(axis=1)
        error = np.where(is_open, np.inf, drawn.std(axis=1, ddof=1))
        if not is_posterior:
            # A few draws of a median may pass the follow-up. The middle ones still show its error.
            low, high = np.quantile(drawn[is_open], ndtr([-1, 1]), 1, method="nearest")
            error[is_open] = np.where(np.isfinite(high - low), (high - low) / 2, np.inf)
            return quantity(propagator.estimates)[0], error, None
        if not self.nature.is_heavy:
            return drawn.mean(axis=1), error, None
        drawn.partition(middle := drawn.shape[1] // 2, axis=1)
        return drawn[:, middle].copy(), error, None

    def _at_infinity(self, quantity: Quantity) -> Floats:
        """Return the quantity's limit as the only parameter, which is the first, grows for ever."""
        (profile,), estimates = (
            self.propagator.uncertainty.profiles.values(),
            self.propagator.estimates,
        )
        values = estimates.values.repeat(3, axis=0)
        values[:, 0] = [profile.beyond(spans) for spans in (-0.5, 1, 2)]
        near, far, further = quantity(estimates.at(values))
        slack = 1e-3 * np.abs(far - near) + 1e-9 * np.abs(far)
        limit = np.where(np.abs(further) < 1e-6 * np.abs(near), 0, further)
        return np.where(np.abs(further - far) <= slack, limit, np.copysign(np.inf, further - near))

    def _quantiles(
        self, quantity: Quantity, drawn: Floats, slopes: Floats | None, scores: Floats
    ) -> Floats:
        """Return the draws' quantiles at these normal scores, shaped (scores, cells)."""
        assert self.draws
        propagator, ends = self.propagator, self.nature.range
        count, cells = drawn.shape[1], np.arange(len(drawn))
        drawn.sort(axis=1)
        if slopes is None or self.draws.effects or not propagator.uncertainty.is_balanced:
            # Order statistics, since interpolation fails at an infinite draw and between counts.
            ranks = (ndtr(-np.abs(scores)) * count + 1e-9).astype(int)
            return drawn[:, np.where(scores < 0, ranks, -1 - ranks)].T
        # The ranks at which the quantity's linear part has its known quantiles are free of most
        # of the noise of the draws.
        sizes = np.linalg.norm(slopes, axis=0)
        axes = np.where((sizes > 0) & (sizes < np.inf), slopes / sizes, np.eye(len(slopes), 1))
        linear = axes.T @ propagator.white.T
        linear.sort(axis=1)
        found, shifts = [], np.zeros(len(cells))
        if propagator.is_location_scale:
            at = propagator.estimates.at
            shifts = score_shifts(propagator.uncertainty, lambda rows: quantity(at(rows)), slopes)
        for score in scores:
            rank = np.count_nonzero(linear < (score - shifts)[:, None], axis=1).clip(1, count - 1)
            (low, high), pair = (each[cells, [rank - 1, rank]] for each in (linear, drawn))
            first, second = ends.working(pair)
            between = ends.natural(first + (second - first) * (score - shifts - low) / (high - low))
            found.append(
                np.where(np.isfinite(second - first + between), between, pair[int(score > 0)])
            )
        return np.array(found)

    def _along_profile(self, quantity: Quantity, estimate: Floats, scores: Floats) -> Floats:
        """Return the quantity's extremes over the interval of the only parameter."""
        known, estimates = self.propagator.uncertainty, self.propagator.estimates
        ((name, profile),), found = known.profiles.items(), []
        for score in scores:
            both = np.array([-abs(score), abs(score)])
            limits = profile.at(both, is_plain=self.asked.intervals == "profile")
            working = known.linked.unlinked(estimates.values).repeat(33, axis=0)
            at = known.table.index.get_loc(name)
            low, high = np.where(np.isinf(limits), working[0, at], limits)
            working[:, at] = np.linspace(low, high, len(working))
            values = np.vstack([estimate, quantity(estimates.at(known.linked.natural(working)))])
            found.append(np.nanmax(values, axis=0) if score > 0 else np.nanmin(values, axis=0))
        return np.array(found)

    def _profiled(
        self, quantity: Quantity, estimate: Floats, scores: Floats, ends: Range
    ) -> Floats:
        surface, mode = self.propagator.likeliest()

        def limit(score: float, cell: int) -> float:
            def function(points: Floats) -> Floats:
                values = quantity(self.propagator.estimates.at(surface.values(points)))
                return ends.working(values)[:, cell]

            return farthest(surface.target, mode, function, score)

        cells = range(len(estimate))
        return ends.natural(np.array([[limit(each, cell) for cell in cells] for each in scores]))


def finite_differences(values: Floats) -> Floats:
    """Turn values at steps up and then at steps down into slopes for each standard error."""
    above, below = np.split(values, 2)
    return np.where(above == below, 0, above - below) / (2 * STEP)


def _allow_for_undefined(limits: Floats, drawn: Floats, scores: Floats, ends: Range) -> None:
    """Count against both limits each draw with no value, such as a gap between two infinities.

    Each cell's draws are sorted, so those come last.
    """
    cells, count = np.flatnonzero(np.isnan(drawn[:, -1])), drawn.shape[1]
    undefined = np.isnan(drawn[cells]).sum(axis=1)
    for limit, score in zip(limits, scores, strict=True):
        rank = int(ndtr(-abs(score)) * count + 1e-9)
        places = (rank - undefined).clip(0) if score < 0 else count - 1 - rank
        limit[cells] = np.where(rank < undefined, ends[int(score >= 0)], drawn[cells, places])


def _centred(drawn: Floats, estimate: Floats, ends: Range) -> Floats:
    """Shift each cell's draws on the scale that has no ends, until their median is the estimate."""
    shifts = ends.working(estimate)[:, None] - ends.working(np.median(drawn, 1, keepdims=True))
    return np.where(np.isfinite(shifts), ends.natural(ends.working(drawn) + shifts), drawn)


def _widened(drawn: Floats, extra_variance: Any, ends: Range) -> Floats:
    """Stretch each cell's draws about their median, as its limits are, to hold more variance."""
    stretch = np.sqrt(np.maximum(1 + extra_variance / drawn.var(axis=1), 1 / 4))[:, None]
    centre = np.median(working := ends.working(drawn), axis=1, keepdims=True)
    further = ends.natural(centre + stretch * (working - centre))
    return np.where(np.isnan(further), drawn, further)


def _refuse_profiles(known: Uncertainty, nature: Nature, cells: int) -> None:
    if known.bread is not None:
        raise DataError("A likelihood ratio ignores the survey's design. Leave intervals= out.")
    if not nature.is_smooth:
        raise DataError(
            "A profile interval needs a smooth function of the parameters, unlike a count's "
            "quantile or a group's own effect. Leave intervals= out."
        )
    if cells > MAX_PROFILES:
        raise DataError(
            f"Each profile interval is a search, so one call finds at most {MAX_PROFILES:,}. "
            "Ask for fewer rows, or leave intervals= out."
        )

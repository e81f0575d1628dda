"""Ordinal answers: a latent number, and the cut points that part its range into levels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.levels import Level, checked_levels, number
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import choice, listing, refuse_rows
from coarse_pp.families.family import Bounds, Combined, Guess, Parameter, PerParameter, Sample
from coarse_pp.families.univariate import Univariate
from coarse_pp.kernels.cuts import cut_ends, cut_slopes, standardise
from coarse_pp.ops.interval import IntervalLogp


class Noise(NamedTuple):
    """The standard distribution of the latent number.

    Attributes
    ----------
    slope : callable
        Gives the slope of its log density.
    unit : float
        Its standard deviation, as a share of the logistic's.
    """

    op: IntervalLogp
    slope: Callable[[Floats], Floats]
    unit: float


NOISES = {
    "logit": Noise(IntervalLogp("logistic"), lambda z: np.tanh(z * -0.5), 1.0),
    "probit": Noise(IntervalLogp("normal"), np.negative, 0.55),
    "cloglog": Noise(IntervalLogp("extreme_value"), lambda z: -np.expm1(z.clip(max=700)), 0.7),
}
_ONE, _BOTH_WAYS = np.ones(1), np.array([[1.0], [-1.0]])
# The standard deviation of the default prior of a level's log width.
WIDTH_SPREAD = 1.5
# A search that ends with a probability this small was taking it to 0.
VANISHED = 1e-6


def ordinal(link: str = "logit", levels: Iterable[Level] | None = None) -> "Ordinal":
    """Make the cumulative link model of ordered answers, such as ratings and grades.

    The probability of level j or lower is ``F((cut[j|j+1] - x'b) / sigma)``, as in R's ``clm``.
    A positive coefficient raises the answer. Without ``sigma=``, sigma is 1.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}
        The inverse of F. ``"logit"`` gives the proportional odds model.
    levels : sequence, optional
        Every answer, from the lowest to the highest. By default, those of an ordered Categorical
        or an Enum, or else the column's numbers in order. There may be at most 101.

    Examples
    --------
    >>> cp.families.ordinal("probit", levels=["low", "medium", "high"]).spelling
    "ordinal(link='probit', levels=['low', 'medium', 'high'])"
    """
    return Ordinal(choice("link", link, NOISES), () if levels is None else checked_levels(levels))


@dataclass(frozen=True, repr=False)
class Ordinal(Univariate):
    """A family of the levels' positions, from 0.

    One cut point is at 0, so that the intercept is minus that cut. The others follow from the
    widths of the levels between, which are positive, so that no draw has cuts out of order.
    Cuts that the user fixes or gives priors are parameters themselves, and there is no intercept.

    Attributes
    ----------
    empty : tuple of int
        The levels whose probability is 0.
    anchors : tuple of int
        The cuts from which the others are measured, counted among those that the fit has.
    is_anchored : bool
        Whether those are parameters. Otherwise there is one, which is at 0.
    """

    link: str = "logit"
    levels: tuple[Level, ...] = ()
    empty: tuple[int, ...] = ()
    anchors: tuple[int, ...] = (0,)
    is_anchored: bool = False
    has_sigma: bool = True

    name, anything, centre = "ordinal", "every level", "latent"
    discrete, floor, is_quick = True, 0.0, True
    _to_cuts = _weights = _open = np.empty(0)
    why_flat = "the answers are too few, or their ranges too wide, for so many cut points and terms"

    def __post_init__(self) -> None:
        kept = [at for at in range(len(self.levels)) if at not in self.empty]
        names = [_cut_name(self.levels[a], self.levels[b]) for a, b in pairwise(kept)]
        own, weights = self._layout(names, [self.levels[at] for at in kept[1:-1]])
        sigma = Parameter("sigma", "log", why_unbounded="some rows' answers hardly vary")
        sources = np.array(["Intercept", *(each.name for each in own)])
        signed = np.column_stack([np.full(len(names), self.is_anchored - 1.0), weights])
        # Each edge of a level is a cut, or else infinite.
        cuts_below = np.searchsorted(kept, np.arange(len(self.levels) + 1))
        vars(self).update(
            parameters=(Parameter("location"), *own, *[sigma] * self.has_sigma),
            ceiling=len(self.levels) - 1.0,
            combined={
                name: Combined.weighted(sources[row != 0].tolist(), row[row != 0])
                for name, row in zip(names, signed, strict=True)
            },
            hidden=("Intercept", *(each.name for each in own if each.is_nuisance)),
            ratios={} if self.has_sigma else _RATIOS[self.link],
            has_barrier=len(self.anchors) > 1,
            _to_cuts=weights,
            _weights=np.pad(weights, [(1, 1), (0, 0)]).take(cuts_below, axis=0, mode="clip"),
            _open=np.select([cuts_below == 0, cuts_below == len(kept)], [-np.inf, np.inf]),
        )

    def _layout(self, cuts: list[str], inner: list[Level]) -> tuple[list[Parameter], Floats]:
        """Return the parameters of the cuts, and the matrix that turns their values into cuts."""
        own, weights = list[Parameter](), np.zeros((len(cuts), len(cuts)))
        for at, name in enumerate(cuts):
            end = next((each for each in self.anchors if each > at), len(cuts))
            if at in self.anchors:
                if not self.is_anchored:
                    continue
                weights[at * (at > self.anchors[0]) : end, len(own)] = 1
                own.append(Parameter(name))
                continue
            is_below = at < self.anchors[0]
            weights[slice(at + 1) if is_below else slice(at, end), len(own)] = 1 - 2 * is_below
            level = inner[at if is_below else at - 1]
            why = f"the answers do not show how common {level!r} is"
            own.append(Parameter(f"width[{level}]", "log", why_unbounded=why, is_nuisance=True))
        return own, np.ascontiguousarray(weights[:, : len(own)])

    @property
    def spelling(self) -> str:
        """The text that stands for the family in a command."""
        return f"ordinal(link={self.link!r}{f', levels={[*self.levels]}' * bool(self.levels)})"

    @property
    def op(self) -> IntervalLogp:
        """The op of the latent number."""
        return NOISES[self.link].op

    @property
    def _count(self) -> int:
        """The number of parameters that give the cuts."""
        return len(self.parameters) - 1 - self.has_sigma

    @property
    def has_mass(self) -> Mask:
        """Marks the levels that are not `empty`."""
        return ~np.isin(np.arange(len(self.levels)), self.empty)

    @cached_property
    def scores(self) -> Floats:
        """The levels if they are rising numbers, and otherwise their positions from 1."""
        if np.all(np.diff(numbers := np.array([*map(number, self.levels)])) > 0):
            return numbers
        return np.arange(1.0, len(self.levels) + 1)

    def edges(self, values: PerParameter) -> Floats:
        """Return the ends of the levels on the latent scale, along a first axis."""
        own = values[1 : 1 + self._count]
        is_ragged = len({np.shape(each) for each in own}) > 1
        stacked = np.array(np.broadcast_arrays(*own) if is_ragged else own or np.empty((0, 1)))
        return (stacked.T @ self._weights.T + self._open).T

    def sigma(self, values: PerParameter) -> Any:
        """Return the scale of the latent number."""
        return values[-1] if self.has_sigma else _ONE

    def masses(self, sets: Bounds, values: PerParameter) -> Floats:
        """Take the latent number's mass between each row's two cuts."""
        places, _, slopes, found = self._terms(sets, values)
        rows = np.empty((1 + len(values), found.shape[1]))
        rows[-1], rows[:2] = found[2], found[:2]
        if self.has_sigma:
            slopes /= values[-1]
        cut_slopes(places, self._weights, slopes, rows[2 : len(rows) - self.has_sigma])
        return rows

    def bends(self, sets: Bounds, eta: PerParameter, moving: Iterable[int]) -> Iterator[Floats]:
        """Yield exact second derivatives, from those in each row's two ends."""
        values = self.natural(eta)
        places, ends, slopes, _ = self._terms(sets, values)
        tie, count = -slopes[0] * slopes[1], self._count
        bends = slopes * (slopes[0] + slopes[1] - NOISES[self.link].slope(ends))
        # How far each parameter's predictor moves a standardised end that it moves at all.
        scale, is_width = 1 / self.sigma(values), [each.is_nuisance for each in self.parameters]
        rates = [-scale, *(scale * values[at] ** is_width[at] for at in range(1, count + 1))]

        def chained(in_ends: Floats) -> Floats:
            found = np.empty((len(values), in_ends.shape[1]))
            np.add(in_ends[0], in_ends[1], out=found[0])
            cut_slopes(places, self._weights, in_ends, found[1 : count + 1])
            for row, rate in zip(found, rates, strict=False):
                row *= rate
            if self.has_sigma:
                found[-1] = -np.sum(ends * in_ends, axis=0)
            return found

        own = cache(lambda: chained(slopes))
        for at in moving:
            if at == 0:
                found = chained(bends * scale)
            else:
                moves = -ends if at > count else self._weights[:, at - 1].take(places) * rates[at]
                found = chained(_BOTH_WAYS * (tie * (moves[1] - moves[0])) - bends * moves)
            if at > count:
                found -= own()
            elif self.has_sigma:
                found[-1] -= own()[at]
            if is_width[at]:
                found[at] += own()[at]
            yield found

    def _terms(self, sets: Bounds, values: PerParameter) -> tuple[NDArray, Floats, Floats, Floats]:
        """Return each row's edges, its standardised ends, the slopes in those, and its mass."""
        edges, size = self.edges(values).reshape(len(self._open), -1), (2, len(sets.lower))
        if self.has_barrier:  # Cuts that are out of order allow no answer.
            edges[:, np.any(edges[1:] < edges[:-1], axis=0)] = 0
        given = sets.lower, sets.upper, edges, values[0], self.sigma(values)
        lower, upper, edges, mu, sigma = (np.ascontiguousarray(each, float) for each in given)
        places, ends, slopes = np.empty(size, np.uint8), np.empty(size), np.empty(size)
        cut_ends(lower, upper, edges, places, ends)
        found = self.op.evaluate(ends[0], ends[1], mu, sigma)
        standardise(ends, mu, sigma, found, slopes)
        return places, ends, slopes, found

    def chances(self, first: Any, last: Any, values: PerParameter) -> Floats:
        """Return the probabilities of some runs of levels, on a last axis. The values broadcast."""
        shape = np.broadcast_shapes(*map(np.shape, values))
        edges = np.moveaxis(np.maximum.accumulate(self.edges(values)), 0, -1)
        parts = edges[..., first], edges[..., np.add(last, 1)], values[0][..., None]
        whole = (*shape, len(first))
        lower, upper, mu = (np.broadcast_to(each, whole).ravel() for each in parts)
        sigma = np.broadcast_to(values[-1][..., None], whole).ravel() if self.has_sigma else 1.0
        logs = self.op.evaluate(lower, upper, mu, sigma)[0]
        return (np.exp(logs) * (lower < upper)).reshape(whole)

    def each_level(self, values: PerParameter) -> Floats:
        """Return the probability of each level, on a last axis."""
        return self.chances(every := np.arange(len(self.levels)), every, values)

    def inverse(self, share: Floats, values: PerParameter) -> Floats:
        """Count the cuts below a quantile of the latent number."""
        with np.errstate(divide="ignore"):
            noise = self.op.standard_quantile(np.log(np.minimum(share, 1 - share)), share > 0.5, 1)
        latent = values[0] + self.sigma(values) * noise
        return np.sum(self.edges(values)[1:-1] < latent, axis=0, dtype=float)

    def starts(self, sample: Sample) -> Guess:
        """Start from the cuts that give each level its share of the answers."""
        return _Shares(self, sample)

    def widths(self, sets: Bounds, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return sigma for the location, and 1 for the others."""
        return [self.sigma(self.natural(eta)), *[1.0] * (len(eta) - 1)]

    def kinds(self, sets: Intervals) -> list[Mask]:
        """Mark the rows that begin at each level."""
        return [sets.lower == at for at in range(len(self.levels))]

    def refuse_impossible(self, sets: Intervals, outcome: str, labels: Any) -> None:
        """Refuse what is no level's position."""
        is_odd = (sets.lower < 0) | (sets.upper > self.ceiling)
        refuse_rows(is_odd, f"{outcome} is none of the levels", labels)

    def why_no_maximum(
        self, sets: Bounds, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Explain a search that took a level's probability to 0, in all rows or in some."""
        if not flat:
            return None
        chances = np.atleast_2d(self.each_level(self.natural(eta)))
        is_alone = level_counts(sets.lower[sets.lower == sets.upper], len(self.levels)) > 0
        if (gone := self.has_mass & ~is_alone & (chances.max(axis=0) < VANISHED)).any():
            return (
                f"The probability of {self.named(gone)} runs to 0, since the answers are best "
                "explained without a level that is never seen alone."
            )
        terms = [name for name in flat if name not in self.hidden and name not in self.combined]
        if terms and np.any(self.has_mass & (chances.min(axis=0) < VANISHED)):
            return (
                f"There is no finite estimate of {listing(terms, 12)}: the predictors separate the "
                "answers, so the fit keeps improving as it rules some levels out in some rows. "
                "Merge rare levels, or leave a term out."
            )
        return None

    def named(self, chosen: Mask) -> str:
        """List some levels for a message."""
        return listing(repr(self.levels[at]) for at in np.flatnonzero(chosen))


def level_counts(codes: Floats, size: int, weights: Floats | None = None) -> Floats:
    """Count the rows at each position."""
    return np.bincount(codes.astype(np.intp), weights, size).astype(float)


def smoothed_counts(sets: Bounds, weights: Floats, size: int) -> Floats:
    """Count each level's people, with those of a range spread evenly, and half a person more."""
    each = weights / (sets.upper - sets.lower + 1)
    steps = level_counts(sets.lower, size + 1, each) - level_counts(sets.upper + 1, size + 1, each)
    return steps.cumsum()[:-1].clip(0) + 0.5


def _cut_name(below: Level, above: Level) -> str:
    return f"cut[{str(below).rpartition('|')[2]}|{str(above).partition('|')[0]}]"


def _opposite(logs: Floats, *_: Any) -> Floats:
    return -logs


_RATIOS: dict[str, dict] = {"logit": {"odds": None}, "probit": {}, "cloglog": {"hazard": _opposite}}


class _Shares(Guess):
    """The cuts of a fit without predictors, moved to pass through any that are fixed."""

    has_one_mode = True

    def __init__(self, family: Ordinal, sample: Sample) -> None:
        counts = smoothed_counts(sample.sets, sample.weights, len(family.levels))[family.has_mass]
        below = counts.cumsum()[:-1] / counts.sum()
        cuts = family.op.standard_quantile(np.log(np.minimum(below, 1 - below)), below > 0.5, 1)
        cuts += sample.shares @ np.broadcast_to(sample.offsets[0], len(sample.shares))
        own: Sequence[Parameter] = family.parameters[1 : 1 + family._count]
        names = list(family.combined)
        held = {
            names.index(each.name): sample.offsets[at].item()
            for at, each in enumerate(own, 1)
            if each.name in names and not sample.columns[at].size
        }
        if held:
            old, new = cuts[list(held)], np.array(list(held.values()))
            cuts += np.interp(cuts, old, new - old)
        location = 0.0 if family.is_anchored else -cuts[family.anchors[0]]
        values = np.linalg.lstsq(family._to_cuts, cuts + location)[0]
        working = [
            np.log(v) if each.link == "log" else v for each, v in zip(own, values, strict=True)
        ]
        self.levels = [location, *working, *[0.0] * family.has_sigma]
        self.unit, self.family = NOISES[family.link].unit, family

    def moves(self) -> list[PerParameter]:
        return []

    def prior_scales(self) -> list[tuple[Any, float]]:
        others = zip(self.levels[1:], self.family.parameters[1:], strict=True)
        return [
            (self.levels[0], self.unit),
            *(
                (level + WIDTH_SPREAD**2 / 2 * each.is_nuisance, WIDTH_SPREAD)
                for level, each in others
            ),
        ]

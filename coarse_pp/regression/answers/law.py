"""A family at given parameters: its masses, means and quantiles."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri_exp

from coarse_pp.data.types import FOREVER, Floats, Mask
from coarse_pp.families.family import Bounds, PerParameter
from coarse_pp.families.links import LINKS, Range
from coarse_pp.families.ranks import halfway, rank, unrank
from coarse_pp.families.univariate import Univariate
from coarse_pp.results.draws import blocks

# A set with under this log share of its tail is too narrow to be told from the tail's end.
_NARROW = -18.0
# Below this log probability, a tail underflows in SciPy's inverses that take no logarithm.
_REMOTE = -100.0
# Among those who ever fail, the normal score up to which a quantile is searched for.
LAST_SCORE = 5.5
_LARGEST_COUNT = 2.0**53
# A range of counts is split into at most this many pieces, and a narrower one is summed exactly.
COUNT_PIECES = 128
# A double exponential rule for an integral over the log of a distance.
_STEPS = np.linspace(-3.6, 3.6, 73)[:, None]
_DISTANCES, _SPACINGS = np.exp(np.pi / 2 * np.sinh(_STEPS)), np.pi / 20 * np.cosh(_STEPS)


@dataclass(frozen=True)
class Law:
    """The true value's distribution in each cell of an array. The parameters broadcast."""

    family: Univariate
    values: PerParameter

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array."""
        return np.broadcast_shapes(*map(np.shape, self.values))

    @property
    def size(self) -> int:
        """How many cells of a family one evaluation takes."""
        return math.prod(self.shape)

    @property
    def last_failure(self) -> float:
        """The greatest value that counts as finite."""
        return FOREVER if self.family.may_never_fail else np.inf

    def linear(self) -> Floats:
        """Return the first predictor."""
        return LINKS[self.family.parameters[0].link].working(self.values[0])

    def cells(self, chosen: Mask) -> Self:
        """Keep the chosen cells, in one dimension."""
        values = [np.broadcast_to(each, chosen.shape)[chosen] for each in self.values]
        return replace(self, values=values)

    def shifted(self, by: Floats) -> "Law":
        """Add to the first predictor, as a group's effect does."""
        first = LINKS[self.family.parameters[0].link].natural(self.linear() + by, np)
        return Law(self.family, [first, *self.values[1:]])

    @np.errstate(over="ignore")
    def rows(self, lower: ArrayLike, upper: ArrayLike) -> Floats:
        """Return log masses and their slopes in the predictors, on a first axis."""
        arrays = np.broadcast_arrays(lower, upper, *self.values)
        lower, upper, *values = (each.flatten() for each in arrays)
        found = self.family.rows_at(Bounds(lower, upper), values)
        return found.reshape(len(found), *arrays[0].shape)

    def log_mass(self, lower: ArrayLike, upper: ArrayLike) -> Floats:
        """Return the log probability of a set. A continuous family gives a single value none."""
        found = self.rows(lower, upper)[0]
        holds = np.less_equal if self.family.discrete else np.less
        return np.where(holds(lower, upper), found, -np.inf)

    def log_density(self, value: ArrayLike) -> Floats:
        """Return the log density, or a count's log probability."""
        return self.rows(value, value)[0]

    def exact_rows(self, values: Floats) -> Floats:
        """Return `rows` for exact values, of which an infinite one never fails."""
        return self.rows(np.minimum(values, FOREVER), values)

    def log_before(self, lower: ArrayLike, start: ArrayLike = -np.inf) -> Floats:
        """Return the log probability from `start` to the set that begins at `lower`."""
        return self.log_mass(start, np.ceil(lower) - 1 if self.family.discrete else lower)

    def log_after(self, upper: ArrayLike, end: ArrayLike = np.inf) -> Floats:
        """Return the log probability of a value above `upper`, as far as `end`."""
        return self.log_mass(np.floor(upper) + 1 if self.family.discrete else upper, end)

    def tail(self, value: Any, is_upper: Any) -> tuple[Floats, Floats]:
        """Return the ends of the set above a value, or else of the set at or below it."""
        above = np.floor(value) + 1 if self.family.discrete else value
        return np.where(is_upper, above, -np.inf), np.where(is_upper, np.inf, value)

    def score(self, value: Any) -> Floats:
        """Return the normal score of the probability at or below a value, from the smaller tail."""
        return nearer_score(*self.tails(value))

    def tails(self, value: Any) -> tuple[Floats, Floats]:
        """Return the log probabilities at or below a value, and above it."""
        return self.log_mass(-np.inf, value), self.log_after(value)

    def lacks_mean(self) -> Mask:
        """Mark the cells whose tails are too heavy to have a mean."""
        own = self.values[: len(self.family.parameters)]
        return np.broadcast_to(self.family.lacks_mean(*own), self.shape)

    @np.errstate(all="ignore")
    def mean(self) -> Any:
        """Return the mean. Where there is none: infinity above a floor, or else the median."""
        if (found := self.family.mean(*self.values)) is None:
            found = Law.restricted_mean(self, np.inf)
        if not (lacking := self.lacks_mean()).any():
            return found
        return np.where(
            lacking, np.inf if self.family.floor > -np.inf else self.quantile(0.5), found
        )

    @np.errstate(all="ignore")
    def restricted_mean(self, at: Any, given: Any = None) -> Floats:
        """Return the mean of the values cut off at `at`, among those above `given`."""
        at, past, *_ = np.broadcast_arrays(at, -np.inf if given is None else given, *self.values)
        law, shape, at, past = (
            self.cells(np.ones(at.shape, bool)),
            at.shape,
            at.ravel(),
            past.ravel(),
        )
        start, whole = law.tail(past, True)[0], law.log_after(past)
        if self.family.discrete:
            first, last = law.pieces(start, np.floor(at))
            inside = np.sum(np.exp(law.log_mass(first, last) - whole) * (first + last) / 2, axis=0)
            beyond = np.where(at < np.inf, at * np.exp(law.log_after(at) - whole), 0)
            found = np.where(start <= at, inside + beyond, at)
        else:
            # From the median, the area of the tail on one side is added and the other taken away.
            shares, top = np.array([[0.5], [0.999]]), self.last_failure
            if top < np.inf:  # That median is of those who fail, whose tail does die away.
                median, far = law._in_group(0).within(past, top, shares)
            else:
                median, far = law.quantile(shares, None if given is None else past)
            centre, width = np.minimum(median, at), far - median
            low = np.minimum(np.maximum(past, self.family.floor), centre)
            high = np.minimum(at, self.family.ceiling)
            found = centre + law._area(
                lambda x: np.exp(law.log_mass(past, x) - whole), centre, low, width
            )
            found += law._area(lambda x: np.exp(law.log_after(x, top) - whole), centre, high, width)
            if top < np.inf:
                never = np.exp(law.log_after(top) - whole)
                found += np.where(never > 0, never * (at - centre), 0)
            found = np.where(np.isinf(centre), centre, found)
        is_endless = (
            (at == np.inf) & law.lacks_mean() & (given is not None or self.family.floor > -np.inf)
        )
        return np.where(is_endless, np.inf, found).reshape(shape)

    @np.errstate(all="ignore")
    def gini(self) -> Floats:
        """Return the integral of F (1 - F), over the mean. The cells must have one dimension."""
        mean = self.mean()
        if self.family.discrete:
            first, last = self.pieces(-np.inf, np.inf)
            masses = np.exp([self.log_mass(*ends) for ends in zip(first, last, strict=True)])
            ranks = 2 * masses.cumsum(axis=0) - masses - 1
            return np.sum(masses * ranks * (first + last) / 2, axis=0) / mean
        median, far = (self.quantile(share) for share in (0.5, 0.999))
        # The mean stands in for the area of the upper tail, which may reach very far.
        below = self._area(
            lambda x: np.expm1(2 * self.log_after(x)), median, self.family.floor, far - median
        )
        above = self._area(
            lambda x: np.exp(2 * self.log_after(x)), median, self.family.ceiling, far - median
        )
        return np.where(np.isinf(mean), 1, 1 - (median - below + above) / mean)

    def _area(self, function: Callable, start: Floats, end: Any, width: Floats) -> Floats:
        """Integrate a function that dies away within some widths, from `start` up or down."""
        length, side, total = np.abs(end - start), np.sign(end - start), np.zeros(start.shape)
        for part in blocks(len(_STEPS), self.size):
            # Distances level off at the end, where the function may not be smooth.
            distances = 1 / (1 / (np.minimum(width, length) * _DISTANCES[part]) + 1 / length)
            heights = function(start + side * np.nan_to_num(distances))
            total += np.nansum(heights * distances * (1 - distances / length) * _SPACINGS[part], 0)
        return side * total

    def pieces(self, lower: ArrayLike, upper: ArrayLike) -> tuple[Floats, Floats]:
        """Split each set's likely counts into ranges, and return their ends on a first axis."""
        first, last = self.within(lower, upper, np.array([[1e-10], [1 - 1e-10]]))
        # Pieces widen with the count, as the slope of the score falls.
        steps = np.arange(COUNT_PIECES + 1)[:, None]
        spare = np.maximum(last + 1 - first - COUNT_PIECES, 0)
        edges = np.minimum(first + steps + np.floor(spare * (steps / COUNT_PIECES) ** 2), last + 1)
        return edges[:-1], edges[1:] - 1

    def quantile(self, share: Any, given: Any = None) -> Floats:
        """Return the least value with this probability or more at or below it, above `given`."""
        if given is not None:
            return self.within(self.tail(given, True)[0], np.inf, share)
        if self.family.discrete:
            return self.within(-np.inf, np.inf, share)
        return self._invert(np.log(np.minimum(share, 1 - share)), np.greater(share, 0.5))

    @np.errstate(all="ignore")
    def within(self, lower: ArrayLike, upper: ArrayLike, share: ArrayLike) -> Floats:
        """Return a quantile given that the value is in a set, strictly inside it if continuous."""
        lower, upper = np.maximum(lower, self.family.floor), np.minimum(upper, self.family.ceiling)
        lower, upper, share, *_ = np.broadcast_arrays(lower, upper, share, *self.values)
        found, wide = np.array(upper, float), lower < upper
        law = self.cells(wide)
        search = law._search_counts if self.family.discrete else law._inside
        found[wide] = search(lower[wide], upper[wide], share[wide])
        return found

    def _inside(self, lower: Floats, upper: Floats, share: Floats) -> Floats:
        mass = self.log_mass(lower, upper)
        below = np.logaddexp(self.log_before(lower), mass + np.log(share))
        above = np.logaddexp(self.log_after(upper), mass + np.log1p(-share))
        tail = np.minimum(below, above)
        found = self._invert(tail, above < below)
        trusted = (mass - tail > _NARROW) & (tail > _REMOTE) & (lower < found) & (found < upper)
        is_never = (found == np.inf) & (upper > self.last_failure)
        if (hard := ~(trusted | is_never)).any():
            ranks = self.cells(hard)._bisect(
                lower[hard], (mass + np.log(share))[hard], rank(lower[hard]), rank(upper[hard])
            )
            found[hard] = unrank(ranks)
        # If no number lies between the ends, the upper one belongs to the set.
        last = np.where(upper > self.last_failure, upper, np.nextafter(upper, lower))
        return np.maximum(np.minimum(found, last), np.nextafter(lower, upper))

    @np.errstate(all="ignore")
    def _invert(self, log_tail: Floats, is_upper: Any) -> Any:
        """Return the value beyond which lies a tail of at most a half."""
        found = self._formula(log_tail, is_upper)
        if found is not None and not np.isnan(found).any():
            return found
        scores, *_ = np.broadcast_arrays(
            np.where(is_upper, -1, 1) * ndtri_exp(log_tail), *self.values
        )
        found = np.full(scores.shape, np.nan if found is None else found)
        unknown = np.isnan(found)
        found[unknown] = self.cells(unknown)._search(scores[unknown])
        return found

    def _formula(self, log_tail: Floats, is_upper: Mask) -> Floats | None:
        return self.family.quantile(log_tail, is_upper, self.values)

    def _search(self, scores: Floats) -> Floats:
        """Find the values with these scores among the ranks of all floats, which needs no scale."""
        from scipy.optimize.elementwise import find_root  # slow to import

        def excess(place: Floats, target: Floats, *values: Floats) -> Floats:
            score = replace(self, values=values).score(unrank(place.astype(np.int64)))
            return np.arcsinh((score - target).clip(-1e6, 1e6))

        # Some densities square their argument, which must not overflow.
        low, high = rank(np.clip([self.family.floor, self.family.ceiling], -FOREVER, FOREVER)) * 1.0
        close = {"xatol": 1, "fatol": 1e-12}
        root = find_root(excess, (low + 1, high), args=(scores, *self.values), tolerances=close)
        # The least value may have a probability of its own, which reaches the score.
        ranks = np.where(np.isnan(root.x) & (root.f_bracket[0] > 0), low + 1, root.x)
        return np.where(np.isnan(ranks), self._unreached(root), unrank(ranks.astype(np.int64)))

    def around(self, least: Any, greatest: Any) -> tuple[Floats, Floats]:
        """Return values a little outside those with two normal scores, or the last failures."""
        low, high = self.quantile(ndtr(least - 0.1)), self.quantile(ndtr(greatest + 0.1))
        if not self.family.may_never_fail:
            return low, high
        last = self._in_group(LAST_SCORE).within(-np.inf, FOREVER, ndtr(LAST_SCORE))
        return np.minimum(low, last / 2), np.where(high < np.inf, high, last)

    def _in_group(self, score: float) -> "Law":
        """Return the distribution in one group, if the last value is the sd of group effects."""
        count = len(self.family.parameters)
        law, sds = Law(self.family, self.values[:count]), self.values[count:]
        return law.shifted(self.family.direction * score * sds[0]) if len(sds) else law

    def _search_between(self, low: Floats, high: Floats, scores: Floats) -> Floats:
        """Find the values with these scores in a bracket, which takes few steps."""
        from scipy.optimize.elementwise import find_root  # slow to import

        support = Range(self.family.floor, self.family.ceiling)
        reach = FOREVER if np.isinf(support).all() else 700.0

        def excess(working: Floats, target: Floats, *values: Floats) -> Floats:
            score = replace(self, values=values).score(support.natural(working))
            return np.arcsinh((score - target).clip(-1e6, 1e6))

        bracket = tuple(support.working(each).clip(-reach, reach) for each in (low, high))
        root = find_root(excess, bracket, args=(scores, *self.values), tolerances={"fatol": 1e-11})
        return np.where(np.isnan(root.x), self._unreached(root), support.natural(root.x))

    def _unreached(self, root: Any) -> Floats:
        """Return what a failed search gives: infinity, if too few ever fail."""
        return np.where((root.f_bracket[1] < 0) & self.family.may_never_fail, np.inf, np.nan)

    def _search_counts(self, lower: Floats, upper: Floats, share: Floats) -> Floats:
        target = self.log_mass(lower, upper) + np.log(share)
        upper = np.minimum(upper, _LARGEST_COUNT)
        reach = np.minimum(np.ceil(2 * np.fmax(lower.clip(0), self._rough_mean())) + 4, upper)
        short = reach < upper
        while short.any():
            short[short] = self.cells(short).log_mass(lower[short], reach[short]) < target[short]
            reach[short] = np.minimum(4 * reach[short], upper[short])
            short &= reach < upper
        return self._bisect(lower, target, lower.astype(np.int64) - 1, reach.astype(np.int64))

    def _rough_mean(self) -> Any:
        mean = self.family.mean(*self.values[: len(self.family.parameters)])
        return 0.0 if mean is None else mean

    def _bisect(self, lower: Floats, target: Floats, low: Any, high: Any) -> Any:
        """Find the least rank in (low, high] at which the log mass from `lower` reaches a target.

        A count is its own rank.
        """
        while (unsettled := low + 1 < high).any():
            left, right = low[unsettled], high[unsettled]
            middle = halfway(left, right)
            value = middle if self.family.discrete else unrank(middle)
            reached = self.cells(unsettled).log_mass(lower[unsettled], value) >= target[unsettled]
            low[unsettled] = np.where(reached, left, middle)
            high[unsettled] = np.where(reached, middle, right)
        return high


def nearer_score(below: Floats, above: Floats) -> Floats:
    """Turn the log probabilities of two tails into a normal score, by way of the smaller."""
    return np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))

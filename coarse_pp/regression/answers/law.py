"""A family at given parameters: its masses, means and quantiles."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri_exp

from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.family import Bounds, PerParameter
from coarse_pp.families.links import LINKS
from coarse_pp.families.univariate import Univariate

# A set with under this log share of its tail is too narrow to be told from the tail's end.
_NARROW = -18.0
# Below this log probability, a tail underflows in SciPy's inverses that take no logarithm.
_REMOTE = -100.0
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

    def cells(self, chosen: Mask) -> "Law":
        """Keep the chosen cells, in one dimension."""
        values = [np.broadcast_to(each, chosen.shape)[chosen] for each in self.values]
        return replace(self, values=values)

    def shifted(self, by: Floats) -> "Law":
        """Add to the first predictor, as a group's effect does."""
        link, (first, *others) = LINKS[self.family.parameters[0].link], self.values
        return Law(self.family, [link.natural(link.working(first) + by, np), *others])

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
        below, above = self.log_mass(-np.inf, value), self.log_after(value)
        return np.where(below < above, 1, -1) * ndtri_exp(np.minimum(below, above))

    def lacks_mean(self) -> Mask:
        """Mark the cells whose tails are too heavy to have a mean."""
        own = self.values[: len(self.family.parameters)]
        return np.broadcast_to(self.family.lacks_mean(*own), self.shape)

    @np.errstate(all="ignore")
    def mean(self) -> Any:
        """Return the mean. Where there is none: infinity above a floor, or else the median."""
        if (found := self.family.mean(*self.values)) is None:
            found, every = np.empty(self.shape), np.ones(self.shape, bool)
            found[every] = self.cells(every)._integrated_mean()
        if not (lacking := self.lacks_mean()).any():
            return found
        return np.where(
            lacking, np.inf if self.family.floor > -np.inf else self.quantile(0.5), found
        )

    def _integrated_mean(self) -> Floats:
        """Sum over the counts, or add to the median the area of the tail on each side of it."""
        if self.family.discrete:
            first, last = self.pieces(-np.inf, np.inf)
            return np.sum(np.exp(self.log_mass(first, last)) * (first + last) / 2, axis=0)
        median = self.quantile(0.5)
        found, width = median.copy(), self.quantile(0.999) - median
        for side, end in ((-1, self.family.floor), (1, self.family.ceiling)):
            # Distances level off at the end of the support, where the tail may not be smooth.
            distances = 1 / (1 / (width * _DISTANCES) + 1 / np.abs(end - median))
            tails = self.log_mass(*self.tail(median + side * distances, side > 0))
            areas = np.exp(tails) * distances * (1 - distances / np.abs(end - median)) * _SPACINGS
            found += side * np.nansum(areas, axis=0)
        return found

    def pieces(self, lower: ArrayLike, upper: ArrayLike) -> tuple[Floats, Floats]:
        """Split each set's likely counts into ranges, and return their ends on a first axis."""
        first, last = self.within(lower, upper, np.array([[1e-10], [1 - 1e-10]]))
        # Pieces widen with the count, as the slope of the score falls.
        steps = np.arange(COUNT_PIECES + 1)[:, None]
        spare = np.maximum(last + 1 - first - COUNT_PIECES, 0)
        edges = np.minimum(first + steps + np.floor(spare * (steps / COUNT_PIECES) ** 2), last + 1)
        return edges[:-1], edges[1:] - 1

    def quantile(self, share: Any) -> Floats:
        """Return the least value with at least this probability at or below it."""
        if self.family.discrete:
            return self.within(-np.inf, np.inf, share)
        return self._invert(np.log(np.minimum(share, 1 - share)), np.greater(share, 0.5))

    @np.errstate(all="ignore")
    def within(self, lower: ArrayLike, upper: ArrayLike, share: ArrayLike) -> Floats:
        """Return the quantile of the law cut to a set, strictly inside a continuous one."""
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
        if (hard := ~trusted).any():
            ranks = self.cells(hard)._bisect(
                lower[hard], (mass + np.log(share))[hard], _rank(lower[hard]), _rank(upper[hard])
            )
            found[hard] = _unrank(ranks)
        # If no number lies between the ends, the upper one belongs to the set.
        return np.maximum(np.minimum(found, np.nextafter(upper, lower)), np.nextafter(lower, upper))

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

        def excess(rank: Floats, target: Floats, *values: Floats) -> Floats:
            score = replace(self, values=values).score(_unrank(rank.astype(np.int64)))
            return np.arcsinh((score - target).clip(-1e6, 1e6))

        # Some densities square their argument, which must not overflow.
        low, high = _rank(np.clip([self.family.floor, self.family.ceiling], -1e150, 1e150)) * 1.0
        close = {"xatol": 1, "fatol": 1e-12}
        root = find_root(excess, (low + 1, high), args=(scores, *self.values), tolerances=close)
        # The least value may have a probability of its own, which reaches the score.
        ranks = np.where(np.isnan(root.x) & (root.f_bracket[0] > 0), low + 1, root.x)
        return np.where(np.isnan(ranks), np.nan, _unrank(ranks.astype(np.int64)))

    def _search_counts(self, lower: Floats, upper: Floats, share: Floats) -> Floats:
        target = self.log_mass(lower, upper) + np.log(share)
        upper = np.minimum(upper, _LARGEST_COUNT)
        mean = self.family.mean(*self.values[: len(self.family.parameters)])
        reach = np.minimum(
            np.ceil(2 * np.fmax(lower.clip(0), 0 if mean is None else mean)) + 4, upper
        )
        short = reach < upper
        while short.any():
            short[short] = self.cells(short).log_mass(lower[short], reach[short]) < target[short]
            reach[short] = np.minimum(4 * reach[short], upper[short])
            short &= reach < upper
        return self._bisect(lower, target, lower.astype(np.int64) - 1, reach.astype(np.int64))

    def _bisect(self, lower: Floats, target: Floats, low: Any, high: Any) -> Any:
        """Find the least rank in (low, high] at which the log mass from `lower` reaches a target.

        A count is its own rank.
        """
        while (unsettled := low + 1 < high).any():
            left, right = low[unsettled], high[unsettled]
            middle = (left >> 1) + (right >> 1) + (left & right & 1)
            value = middle if self.family.discrete else _unrank(middle)
            reached = self.cells(unsettled).log_mass(lower[unsettled], value) >= target[unsettled]
            low[unsettled] = np.where(reached, left, middle)
            high[unsettled] = np.where(reached, middle, right)
        return high


def _rank(values: Floats) -> NDArray[np.int64]:
    """Number the floats in order, so that 64 halvings find any of them whatever the scale."""
    return np.where(values < 0, -1, 1) * np.abs(values).view(np.int64)


def _unrank(ranks: NDArray[np.int64]) -> Floats:
    return np.sign(ranks) * np.abs(ranks).view(np.float64)

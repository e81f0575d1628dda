"""A family at given parameters: its masses, means and quantiles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.family import PerParameter
from coarse_pp.families.links import LINKS
from coarse_pp.families.univariate import Bounds, Univariate

# A set with under this log share of its tail is too narrow to be told from the tail's end.
_NARROW = -18.0
# Below this log probability, a tail underflows in SciPy's inverses that take no logarithm.
_REMOTE = -100.0
_LARGEST_COUNT = 2.0**53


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
        return Law(
            self.family, [np.broadcast_to(each, chosen.shape)[chosen] for each in self.values]
        )

    def shifted(self, by: Floats) -> "Law":
        """Add to the first predictor, as a group's effect does."""
        link, (first, *others) = LINKS[self.family.parameters[0].link], self.values
        return Law(self.family, [link.natural(link.working(first) + by, np), *others])

    @np.errstate(over="ignore")
    def rows(self, lower: ArrayLike, upper: ArrayLike) -> Floats:
        """Return log masses and their slopes in the predictors, on a first axis."""
        arrays = np.broadcast_arrays(lower, upper, *self.values)
        lower, upper, *values = (each.flatten() for each in arrays)
        return self.family.rows_at(Bounds(lower, upper), values).reshape(
            len(arrays) - 1, *arrays[0].shape
        )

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

    def lacks_mean(self) -> Mask:
        """Mark the cells whose tails are too heavy to have a mean."""
        return np.broadcast_to(self.family.lacks_mean(*self.values), self.shape)

    @np.errstate(all="ignore")
    def mean(self) -> Any:
        """Return the mean. Where there is none: infinity, or the centre of a symmetric family."""
        return self.family.mean(*self.values)

    def quantile(self, share: float) -> Floats:
        """Return the least value with at least this probability at or below it."""
        if self.family.discrete:
            return self.within(0.0, np.inf, share)
        return self._invert(np.log(min(share, 1 - share)), np.array(share > 0.5))

    @np.errstate(all="ignore")
    def within(self, lower: ArrayLike, upper: ArrayLike, share: ArrayLike) -> Floats:
        """Return the quantile of the law cut to a set, strictly inside a continuous one."""
        lower = np.maximum(lower, self.family.floor)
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
    def _invert(self, log_tail: Floats, is_upper: Mask) -> Any:
        """Return the value beyond which lies a tail of at most a half."""
        return self.family.quantile(log_tail, is_upper, self.values)

    def _search_counts(self, lower: Floats, upper: Floats, share: Floats) -> Floats:
        target = self.log_mass(lower, upper) + np.log(share)
        upper = np.minimum(upper, _LARGEST_COUNT)
        reach = np.minimum(np.ceil(2 * np.maximum(lower, self.mean())) + 4, upper)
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

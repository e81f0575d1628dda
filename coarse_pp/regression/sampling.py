"""A weighted sample of a table's rows that depends only on what they hold.

Each row gets a pseudo-random key in [0, 1) from its values, and is taken if that is below its
chance. Keys and chances rest on totals over the table, so neither the order of the rows, nor their
partitions, nor the merging of equal rows, nor a column's units change the sample.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.regression.specification import Regression

# The sample holds about this many rows of each rare level or kind of row, or all that there are.
RARE = 200
# Equal keys share a bucket, whose weight shows if they stand for much of the table.
BUCKETS, CROWDED = 2**15, 3
# How often a key goes round over a column's range. More turns would let rounding change the
# sample, but a gross outlier leaves the other rows so little of the range that they need them.
TURNS, TURNS_PAST_AN_OUTLIER, OUTLYING_SDS = 1e6, 1e10, 50
# Not a small number, from which simulated data might have been made too.
SEED = 0xC0A25E


class Summary(NamedTuple):
    """Each column's range and moments over its finite values, and the weight of each kind."""

    low: Floats
    high: Floats
    weight: Floats
    mean: Floats
    squares: Floats
    kinds: Floats

    @classmethod
    def pooled(cls, parts: Sequence["Summary"]) -> "Summary":
        """Combine the summaries of a table's parts."""
        low, high, weight, means, squares, kinds = map(np.array, zip(*parts, strict=True))
        mean = (weight * means).sum(0) / np.where(weight.any(0), weight.sum(0), 1)
        squares = (squares + weight * (means - mean) ** 2).sum(0)
        return cls(low.min(0), high.max(0), weight.sum(0), mean, squares, kinds.sum(0))

    @property
    def sd(self) -> Floats:
        """Each column's standard deviation, which is 0 if it has no two finite values."""
        varies = (self.high > self.low) & (self.squares > 0)
        return np.sqrt(np.where(varies, self.squares, 0) / self.kinds.sum())


class Tally(NamedTuple):
    """The least distinct keys, and the weight in each bucket of keys."""

    least: Floats
    buckets: Floats

    @classmethod
    def pooled(cls, parts: Sequence["Tally"], size: int) -> "Tally":
        """Combine the tallies of a table's parts."""
        least, buckets = zip(*parts, strict=True)
        return cls(np.unique(np.concatenate(least))[:size], np.sum(buckets, axis=0))


class SamplingPart:
    """A table or one of its partitions, which is summarised, then tallied, then sampled."""

    def __init__(self, regression: Regression) -> None:
        self.regression, self.weights = regression, regression.dataset.weights

    def summary(self) -> Summary:
        """Describe the columns."""
        from coarse_pp.kernels.columns import describe

        weights = np.ascontiguousarray(self.weights, float)
        described = np.transpose([describe(column, weights) for column in self._columns])
        kinds = [weights @ kind if kind.any() else 0.0 for kind in self._kinds]
        return Summary._make([*described, np.array(kinds)])

    def keys(self, whole: Summary) -> Floats:
        """Return each row's key, given the summary of the whole table."""
        from coarse_pp.kernels.columns import turn

        keys, ranges, sds = np.zeros(len(self.weights)), whole.high - whole.low, whole.sd
        turns = np.where(ranges > OUTLYING_SDS * sds, TURNS_PAST_AN_OUTLIER, TURNS)
        turns *= np.random.default_rng(SEED).uniform(1, 2, len(turns))
        for at in np.flatnonzero(sds):
            turn(keys, self._columns[at], whole.low[at], turns[at] / ranges[at])
        return keys

    def tally(self, keys: Floats, size: int) -> Tally:
        """Find the `size` least distinct keys, and weigh the buckets."""
        least = np.unique(keys[keys < 2 * size / len(keys)])
        least = least if len(least) >= size else np.unique(keys)
        return Tally(least[:size], np.bincount(_bucket(keys), self.weights, BUCKETS))

    def sample(
        self, keys: Floats, whole: Summary, tally: Tally, least_rows: int
    ) -> tuple[Indices, Floats]:
        """Choose rows, with weights that stand for all of this part's.

        All are chosen if the table has fewer distinct rows than about `least_rows`.
        """
        size, total = len(tally.least), whole.kinds.sum()
        # Halfway to the next key on average, so that rounding does not decide the last row.
        rate = tally.least[-1] * (1 + 0.5 / size)
        # The margin exceeds the error with which the rate tells the number of distinct rows.
        rate = 1.0 if size < 1.1 * least_rows * rate or size < RARE else rate
        by_bucket = np.maximum(rate, size * (tally.buckets / total - CROWDED / BUCKETS))
        chances = by_bucket[_bucket(keys)] if by_bucket.max() > rate else np.full(len(keys), rate)

        boost = rate * RARE / size
        for kind, weight in zip(self._kinds, whole.kinds, strict=True):
            if 0 < weight * size < RARE * total:
                chances[kind] = np.maximum(chances[kind], boost * total / weight)
        # A rare level or a gross outlier holds much of a column's variance.
        reach, sds = np.maximum(whole.high - whole.mean, whole.mean - whole.low), whole.sd
        for at in np.flatnonzero((sds > 0) & (reach > sds * np.sqrt(size / RARE))):
            scores = (self._columns[at] - whole.mean[at]) / sds[at]
            np.maximum(chances, boost * scores**2, out=chances, where=np.isfinite(scores))

        chosen = np.flatnonzero(keys < chances)
        return chosen, self.weights[chosen] / np.minimum(chances[chosen], 1)

    @cached_property
    def _kinds(self) -> list[Mask]:
        return self.regression.family.kinds(self.regression.dataset.observed)

    @cached_property
    def _columns(self) -> list[Floats]:
        family, dataset = self.regression.family, self.regression.dataset
        columns = [*(family.ends(dataset.observed) or family.columns(dataset.observed))]
        columns += [] if dataset.window is None else family.columns(dataset.window)
        for design in dataset.designs:
            varying = [term for name, term in design.terms.items() if name != "Intercept"]
            terms = [[design.matrix[:, at] for at in term] for term in varying]
            # Only the sum of a factor's columns shows that its reference level is rare.
            columns += [*chain(*terms), *(reduce(np.add, term) for term in terms if len(term) > 1)]
            columns += [design.offset] if design.recipe.offsets else []
        return [np.ascontiguousarray(column, float) for column in columns]


def _bucket(keys: Floats) -> Indices:
    return (keys * BUCKETS).astype(np.intp)

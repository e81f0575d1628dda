"""Families of one number, whose sets are intervals."""

from typing import Any

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import FOREVER, Floats, Mask
from coarse_pp.errors import refuse_rows
from coarse_pp.families.constants import BestConstants
from coarse_pp.families.family import Bounds, Family, Guess, PerParameter, Sample
from coarse_pp.families.ranks import halfway, rank, unrank

# A difference's step needs the widths only roughly, so this many rows measure them.
WIDTH_ROWS = 100


class Univariate(Family):
    """A family of real numbers or counts.

    A subclass needs `name`, `parameters` and `masses`.

    Attributes
    ----------
    floor, ceiling : float
        The ends of the support. A set's end at or beyond one is open.
    centre : str
        What the first parameter is of the outcome, in a report's words, such as "median". If
        this is empty, the report speaks of the parameter itself.
    why_no_mean : str
        When `lacks_mean` holds, in words.
    is_quick : bool
        Whether `masses` is so fast that answers need not be interpolated between rows.
    may_never_fail : bool
        Whether a share of the values may be infinite. Every set that is open above holds those.
    """

    floor, ceiling, centre, why_no_mean = -np.inf, np.inf, "", "tails are too heavy"
    is_quick = may_never_fail = False

    def __repr__(self) -> str:
        return self.spelling

    @property
    def spelling(self) -> str:
        """The text that stands for the family in a command or a saved file."""
        return self.name

    @property
    def is_positive(self) -> bool:
        """Whether the values run from 0 without end, and so are best seen on a log scale."""
        return self.floor >= 0 and self.ceiling == np.inf

    @property
    def timing(self) -> "Univariate":
        """The family that the main formula describes: this one, or that of its uncured."""
        return self

    def adapted(self, observed: Intervals, weights: Floats) -> "Univariate":
        """Return the family with whatever it leaves to the data settled, such as its knots."""
        return self

    def starts(self, sample: Sample) -> Guess:
        """Start from the best fit without predictors."""
        return BestConstants(self, sample, self.floor, self.ceiling)

    @np.errstate(all="ignore")
    def widths(self, sets: Bounds, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return 1 over the typical slope in each predictor, but at most 1 for a log or a logit.

        A wide set may have next to no slope, so the slope of an exact value at its end counts too.
        """
        rows = slice(None, None, 1 if shares is not None else len(sets.lower) // WIDTH_ROWS + 1)
        lower, upper, *eta = (
            each[rows] for each in np.broadcast_arrays(sets.lower, sets.upper, *eta)
        )
        end = np.where(lower > self.floor, lower, np.where(upper < np.inf, upper, 0))
        slopes = np.abs(
            [self.rows(Bounds(*each), eta)[1:] for each in [(lower, upper), (end, end)]]
        )
        typical = np.average(np.nan_to_num(slopes, posinf=0).max(axis=0), axis=1, weights=shares)
        is_linked = [each.link != "identity" for each in self.parameters]
        return 1 / np.maximum(np.where(typical > 0, typical, 1), is_linked)

    def mean(self, *values: Floats) -> Floats | None:
        """Return the mean, if it has a closed form."""
        return None

    def lacks_mean(self, *values: Floats) -> Any:
        """Mark the values at which the tails are too heavy to have a mean."""
        return False

    def quantile(self, log_tail: Floats, is_upper: Mask, values: PerParameter) -> Floats | None:
        """Return the value beyond which lies a tail of at most a half, if it has a closed form."""
        return None

    def inverse(self, share: Floats, values: PerParameter) -> Floats:
        """Return the least value with this probability at or below it. The arrays are flat."""
        log_tail, is_upper = np.log(np.minimum(share, 1 - share)), share > 0.5
        found = None if self.discrete else self.quantile(log_tail, is_upper, values)
        if found is not None and not np.isnan(found).any():
            return found
        low, high = (rank(np.full(len(share), each, float)) for each in (self.floor, self.ceiling))
        low, open_end = np.maximum(low - 1, rank(np.array(-np.inf))), np.full(len(share), -np.inf)
        while (low + 1 < high).any():
            middle = halfway(low, high)
            # Some densities square their argument, which must not overflow.
            value = unrank(middle).clip(-FOREVER, FOREVER)
            sets = Bounds(open_end, np.floor(value) if self.discrete else value)
            reached = (self.masses(sets, values)[0] >= np.log(share)) & (low < middle)
            low, high = np.where(reached, low, middle), np.where(reached, middle, high)
        return unrank(high)

    def to_pymc(self, *values: Any) -> Any:
        """Return a PyMC distribution that calls `masses` and `inverse`."""
        from coarse_pp.ops.general.family import IntervalsLogp, family_variable

        return family_variable(self, IntervalsLogp(self, Bounds), values)

    def sides(self, sets: Bounds) -> Mask:
        """Mark the rows that bound the outcome from below, and from above."""
        return np.array([sets.lower > self.floor, sets.upper < self.ceiling])

    def columns(self, sets: Intervals) -> list[Floats]:
        """Return the ends."""
        return [sets.lower, sets.upper]

    def kinds(self, sets: Intervals) -> list[Mask]:
        """Mark the exact rows, those between limits, and so on."""
        return list(sets.kinds(self.floor, self.ceiling).values())

    def lies_above(self, upper: Any) -> Any:
        """Whether sets with these upper ends miss the support. Only a count can be its floor."""
        return upper < self.floor if self.discrete else upper <= self.floor

    def refuse_impossible(self, sets: Intervals, outcome: str, labels: Any) -> None:
        """Refuse the rows that hold no value of the support."""
        if self.floor != 0 or self.ceiling < np.inf:
            is_over = np.greater if self.discrete else np.greater_equal
            ends = "from {:g} to {:g}" if self.discrete else "strictly between {:g} and {:g}"
            refuse_rows(
                self.lies_above(sets.upper) | is_over(sets.lower, self.ceiling),
                f"{outcome} is impossible: the {self.name} family has only values "
                + ends.format(self.floor, self.ceiling)
                + ". Divide a percentage by 100, and give a 0 or a 1 as the interval that it "
                "stands for" * (self.ceiling == 1 and not self.discrete),
                labels,
            )
        why = (
            f"{outcome} is negative, but the {self.name} family has only counts"
            if self.discrete
            else f"{outcome} is 0 or less, but the {self.name} family has only positive "
            "values. If it means 'below a limit', give the limit as the upper end, or name its "
            "column in flagged(result, qualifier, limit=...). Give an event at time 0 as an "
            "interval, such as from 0 to 1 day"
        )
        refuse_rows(self.lies_above(sets.upper), why, labels)

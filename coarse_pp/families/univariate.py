"""Families of one number, whose sets are intervals."""

from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import refuse_rows
from coarse_pp.families.family import Family, PerParameter


class Bounds(NamedTuple):
    """The ends of intervals, unchecked. `Intervals` serve wherever these do."""

    lower: Floats
    upper: Floats


class Univariate(Family):
    """A family of real numbers or counts.

    Attributes
    ----------
    floor : float
        The lower end of the support. A set's lower end at or below it is open.
    centre : str
        What the first parameter is of the outcome, in a report's words, such as "median".
    why_no_mean : str
        When `lacks_mean` holds, in words.
    """

    floor, centre, why_no_mean = -np.inf, "location", ""

    def mean(self, *values: Floats) -> Floats | None:
        """Return the mean, if it has a closed form."""
        return None

    def lacks_mean(self, *values: Floats) -> Any:
        """Mark the values at which the tails are too heavy to have a mean."""
        return False

    def quantile(self, log_tail: Floats, is_upper: Mask, values: PerParameter) -> Floats | None:
        """Return the value beyond which lies a tail of at most a half, if it has a closed form."""
        return None

    def sides(self, sets: Bounds) -> Mask:
        """Mark the rows that bound the outcome from below, and from above."""
        return np.array([sets.lower > self.floor, sets.upper < np.inf])

    def columns(self, sets: Intervals) -> list[Floats]:
        """Return the ends."""
        return [sets.lower, sets.upper]

    def kinds(self, sets: Intervals) -> list[Mask]:
        """Mark the exact rows, those between limits, and so on."""
        return list(sets.kinds(self.floor).values())

    def lies_above(self, upper: Any) -> Any:
        """Whether sets with these upper ends miss the support. Only a count can be its floor."""
        return upper < self.floor if self.discrete else upper <= self.floor

    def refuse_impossible(self, sets: Intervals, outcome: str, labels: Any) -> None:
        """Refuse the rows that hold no value of the support."""
        why = (
            f"{outcome} is negative, but the {self.name} family has only counts"
            if self.discrete
            else f"{outcome} is 0 or less, but the {self.name} family has only positive "
            "values. If it means 'below a limit', give the limit as the upper end"
        )
        refuse_rows(self.lies_above(sets.upper), why, labels)

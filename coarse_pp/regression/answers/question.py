"""What is asked of the true value's distribution, for a row or for a population."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any

import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.results.propagation import Nature


class Question(ABC):
    """A feature of a distribution, at one or more points. Its predictors are those of `Cases`.

    Attributes
    ----------
    points : Index or None
        The labels of the points, if the user gave a list of them.
    columns : dict
        The options, such as ``at``, that name a column, with its name.
    cost : int
        About how many masses one value costs.
    is_slow : bool
        Whether the values are positive, and too slow to find for every row under every draw.
    """

    name: str
    points: pd.Index | None = None
    columns: dict[str, str]
    cost, is_slow = 1, False

    @property
    def width(self) -> int:
        """The number of points."""
        return 1 if self.points is None else len(self.points)

    def about(self, outcome: str) -> dict[str, Any]:
        """Say what a table of the answers holds, in values that JSON can keep."""
        return {"kind": self.name, "outcome": outcome}

    @abstractmethod
    def nature(self) -> Nature:
        """Describe the values."""

    @abstractmethod
    def of_rows(self, predictors: list[Floats], is_rough: bool, **by_row: Floats) -> Floats:
        """Return each row's values, shaped (draws, rows, points)."""

    @abstractmethod
    def of_population(self, predictors: list[Floats], shares: Floats, is_rough: bool) -> Floats:
        """Return the values of the mixture of some rows, shaped (draws, points)."""

    def at_point(self, place: int) -> "Question":
        """Return the question at one of its points, which it lists in `at`."""
        other: Any = copy(self)
        other.at, other.points = other.at[place : place + 1], None
        return other

    def smoothed(self) -> "Question":
        """Return the same question with a fraction added to each count, so that it has no jumps."""
        raise NotImplementedError

    def checked(self, option: str, given: Any) -> Floats:
        """Return the values of an option that may name a column, or refuse them."""
        return given

    def watch(self, predictors: list[Floats], is_estimate: bool) -> None:  # noqa: B027
        """Refuse predictors at which there is no answer, or note them if they are only draws."""

    def announce(self, is_posterior: bool) -> Any:  # noqa: B027
        """Warn of what `watch` has noted."""

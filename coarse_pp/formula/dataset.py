"""What a fit needs of a formula and a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.rules import Rule
from coarse_pp.data.types import Floats, Mask
from coarse_pp.formula.design import Design
from coarse_pp.formula.groups import Grouping


@dataclass(frozen=True)
class Designs:
    """The predictors of some rows: for mu, for log sigma, and the group terms of mu."""

    mean: Design
    scale: Design | None
    groups: list[Grouping]

    @property
    def columns(self) -> list[str]:
        """The columns of the table that the predictors use."""
        designs = [self.mean, self.scale, *(grouping.design for grouping in self.groups)]
        names = [name for design in designs if design for name in design.recipe.columns]
        return list(dict.fromkeys(names + [name for each in self.groups for name in each.by]))

    def apply(self, new_data: Any) -> "Designs":
        """Build the same predictors for new rows, all of which must be complete."""
        return Designs(
            self.mean.recipe.apply(new_data),
            self.scale.recipe.apply(new_data) if self.scale else None,
            [grouping.apply(new_data) for grouping in self.groups],
        )


@dataclass(frozen=True)
class Sample(Designs):
    """The rows that a fit uses. Only `kept` and `labels` cover the rows that were left out."""

    formula: str
    outcome: str
    weights: Floats
    frame: pd.DataFrame
    kept: Mask
    labels: pd.Index
    notes: list[str]

    @property
    def extent(self) -> str:
        """The number of rows in words, with their total weight if they have weights."""
        weights = self.weights
        total = "" if np.all(weights == 1) else f" with a total weight of {weights.sum():,.10g}"
        return f"{len(weights):,} rows{total}"


@dataclass(frozen=True)
class Dataset(Sample):
    """A sample whose outcome is an interval in each row.

    `window` holds the values at which each row could have been in the table at all, and
    `observed` is already cut to it. `rule` is how true values become sets, if that is known.
    """

    observed: Intervals
    window: Intervals | None = None
    rule: Rule | None = None

"""Coarsening that is not at random, by a tilt that the analyst knows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.calibration.jobs import Held
from benchmarks.calibration.models import Regression, Values


@dataclass(frozen=True)
class NotAtRandom(Regression):
    """The top value of a bin is always binned, and the bottom one ``exp(-tilt)`` times as often."""

    tilt: float = 2.0

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Score each value by its rank and its position in its bin."""
        table = self._predictors(rng)
        law = self._law(values, table)
        outcomes = law.rvs(random_state=rng)
        lower, upper = self.coarsen(outcomes, rng)
        rank = (law.cdf(outcomes) - law.cdf(lower)) / (law.cdf(upper) - law.cdf(lower))
        score = (rank + (outcomes - lower) / (upper - lower)) / 2
        is_binned = rng.random(self.rows) < np.exp(self.tilt * (score - 1))
        table["lower"], table["upper"] = np.where(is_binned, [lower, upper], outcomes)
        return table

    def comparable(self, truth: dict[str, float]) -> dict[str, float]:
        """Return none, since the summary assumes coarsening at random."""
        return {}

    def predictions(self, values: Values, fit: Any) -> Held:
        """Read the intervals under the true tilt."""
        table = fit.coarsening_sensitivity(list(values), [self.tilt]).table
        return _held(values, table.xs(self.tilt, level="tilt"))

    def shortcut(self, values: Values, table: pd.DataFrame) -> Held:
        """Read the intervals under no tilt."""
        return _held(values, self.fit(table, method="mle").summary())


def _held(values: Values, rows: pd.DataFrame) -> Held:
    return {name: (rows["lower"][name], true, rows["upper"][name]) for name, true in values.items()}

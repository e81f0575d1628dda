"""Reports that each person rounded to one of several steps."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats

import coarse_pp as cp
from benchmarks.calibration.jobs import Held
from benchmarks.calibration.models import Floats, Model, Values


@dataclass(frozen=True)
class HeapedCounts(Model):
    """Negative binomial counts with one predictor, of which only positive reports are kept."""

    rows: int
    steps: tuple[int, ...] = (1, 5, 10)
    threshold: int = 20

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw reports until each row has a positive one."""
        x, reports = rng.normal(size=self.rows), np.zeros(self.rows)
        while (again := reports == 0).any():
            steps = rng.choice(self.steps, again.sum(), p=self._shares(values))
            counts = self._law(values, x[again]).rvs(again.sum(), random_state=rng)
            reports[again] = steps * np.floor(counts / steps + 0.5)
        return pd.DataFrame({"x": x, "y": reports})

    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Sum over the steps, given that the report is positive."""
        law, y, mass, seen = self._law(values, table["x"].to_numpy()), table["y"].to_numpy(), 0, 0
        for step, share in zip(self.steps, self._shares(values), strict=True):
            below, above = step // 2, (step - 1) // 2
            mass += share * (y % step == 0) * (law.cdf(y + above) - law.cdf(y - below - 1))
            seen += share * law.sf(above)
        return np.log(mass / seen)

    def fit(self, table: pd.DataFrame, response: str = "", **options: Any) -> Any:
        """Call `cp.fit`."""
        formula = f"{response or f'heaped(y, {str(self.steps)[1:-1]})'} ~ x"
        return cp.fit(formula, table, family="negative_binomial", truncation=(1, None), **options)

    def predictions(self, values: Values, fit: Any) -> Held:
        """Estimate the share of the rows above a threshold that lies on a heap."""
        row = fit.average("survival", self.threshold).iloc[0]
        return self._above(values, fit.dataset.frame, row["lower"], row["upper"])

    def shortcut(self, values: Values, table: pd.DataFrame) -> Held:
        """Take the reports as exact: fit the same family, and count those above the threshold."""
        with warnings.catch_warnings(action="ignore", category=cp.FitWarning):
            rows = self.fit(table, "y", method="mle").summary().itertuples()
        above = stats.binomtest(int(np.sum(table["y"] > self.threshold)), self.rows).proportion_ci()
        found = {row.Index: (row.lower, values[row.Index], row.upper) for row in rows}
        return found | self._above(values, table, *above)

    def _above(self, values: Values, table: pd.DataFrame, lower: float, upper: float) -> Held:
        true = self._law(values, table["x"].to_numpy()).sf(self.threshold).mean()
        return {f"share above {self.threshold}": (lower, true, upper)}

    def _shares(self, values: Values) -> list:
        return [values[f"share[{step}]"] for step in self.steps]

    def _law(self, values: Values, x: Any) -> Any:
        shape = values["shape"]
        return stats.nbinom(shape, shape / (shape + np.exp(values["Intercept"] + values["x"] * x)))

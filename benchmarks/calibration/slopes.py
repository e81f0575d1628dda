"""Repeated measures with a random intercept and slope, under a limit of quantification."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats

import coarse_pp as cp
from benchmarks.calibration.jobs import Held
from benchmarks.calibration.models import Floats, Model, Values

SLOPE_SD, CORRELATION = "sd(week | patient)", "corr(Intercept, week | patient)"


@dataclass(frozen=True)
class RandomSlopes(Model):
    """Normal values at the same visits for every patient, which are censored below `limit`."""

    patients: int
    visits: int
    limit: float

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw each patient's line, and the values about it."""
        patient, week = np.divmod(np.arange(self.patients * self.visits), self.visits)
        sds, corr = np.array([values["sd(patient)"], values[SLOPE_SD]]), values[CORRELATION]
        lines = sds * rng.multivariate_normal([0, 0], [[1, corr], [corr, 1]], self.patients)
        start, slope = (lines + np.array([values["Intercept"], values["week"]]))[patient].T
        y = rng.normal(mean := start + slope * week, values["sigma"])
        lower, upper = np.where(y > self.limit, y, -np.inf), np.maximum(y, self.limit)
        columns = {"patient": patient, "week": week, "lower": lower, "upper": upper, "mean": mean}
        return pd.DataFrame(columns)

    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Score each row, given its patient's line."""
        law = stats.norm(table["mean"], values["sigma"])
        return np.where(
            table.lower == table.upper, law.logpdf(table.upper), law.logcdf(table.upper)
        )

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit`."""
        formula = "interval(lower, upper) ~ week + (1 + week | patient)"
        return cp.fit(formula, table, family="normal", **options)

    def shortcut(self, values: Values, table: pd.DataFrame) -> Held:
        """Take the limit for the value."""
        rows = self.fit(table.assign(lower=table.upper), method="mle").summary()
        return {name: (rows.lower[name], true, rows.upper[name]) for name, true in values.items()}

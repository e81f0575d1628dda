"""A predictor that is often below its detection limit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import stats

import coarse_pp as cp
from benchmarks.calibration.jobs import Held
from benchmarks.calibration.models import Floats, Model, Values

FORMULA = "y ~ log(x) + z"


@dataclass(frozen=True)
class BelowALimit(Model):
    """A lognormal exposure x that depends on z, and a normal outcome that depends on both."""

    rows: int
    limit: float

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Type the exposure as a laboratory would."""
        z = rng.normal(size=self.rows)
        logs = rng.normal(_centre(values, z), values["log(x):sigma"])
        y = rng.normal(_mean(values, logs, z), values["sigma"])
        x = np.exp(logs)
        typed = np.where(x < self.limit, f"<{self.limit}", x.astype(str))
        return pd.DataFrame({"y": y, "z": z, "x": typed, "measured": np.maximum(x, self.limit)})

    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Score the outcome, and then the exposure given the outcome, in closed form."""
        y, z, x = table[["y", "z", "measured"]].to_numpy().T
        centre, sd, slope = _centre(values, z), values["log(x):sigma"], values["log(x)"]
        gaps, spread = y - _mean(values, centre, z), np.hypot(values["sigma"], slope * sd)
        median = np.exp(centre + slope * gaps * (sd / spread) ** 2)
        law = stats.lognorm(sd * values["sigma"] / spread, scale=median)
        own = np.where(x > self.limit, law.logpdf(x), law.logcdf(x))
        return own + stats.norm.logpdf(gaps, 0, spread)

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit`."""
        return cp.fit(FORMULA, table, family="normal", coarse={"x": "lognormal"}, **options)

    def predictions(self, values: Values, fit: Any) -> Held:
        """Predict the mean of a row below the limit."""
        centre, sd = values["log(x):Intercept"], values["log(x):sigma"]
        logs = stats.truncnorm(-np.inf, (np.log(self.limit) - centre) / sd, centre, sd)
        row = fit.predict({"x": [f"<{self.limit}"], "z": [0]}).iloc[0]
        return {"mean below the limit": (row["lower"], _mean(values, logs.mean(), 0), row["upper"])}

    def shortcut(self, values: Values, table: pd.DataFrame) -> Held:
        """Put half the limit in place of each nondetect."""
        halves = table["measured"] / np.where(table["measured"] > self.limit, 1, 2)
        rows = cp.fit(FORMULA, table.assign(x=halves), family="normal", method="mle").summary()
        return {name: (row["lower"], values[name], row["upper"]) for name, row in rows.iterrows()}


def _centre(values: Values, z: Any) -> Any:
    return values["log(x):Intercept"] + values["log(x):z"] * z


def _mean(values: Values, logs: Any, z: Any) -> Any:
    return values["Intercept"] + values["log(x)"] * logs + values["z"] * z

"""A curve in one predictor, seen through coarse rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.stats import norm

import coarse_pp as cp
from benchmarks.calibration.jobs import Held
from benchmarks.calibration.models import Coarsening, Floats, Model, Values


def curve(x: Any) -> Floats:
    """Return the true mean where z is 0."""
    return np.sin(2 * np.asarray(x)) + np.asarray(x) / 2


@dataclass(frozen=True)
class Curved(Model):
    """Normal rows about a curve in x, which is uniform on (-2, 2), and a line in z."""

    rows: int
    coarsen: Coarsening

    def latent(self, values: Values, rng: Generator) -> Values:
        """Draw the place at which this table's band is checked, which averages along the curve."""
        return {"place": rng.uniform(-2, 2)}

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw a table of coarse rows."""
        table = pd.DataFrame({"x": rng.uniform(-2, 2, self.rows), "z": rng.normal(size=self.rows)})
        true = rng.normal(curve(table["x"]) + values["z"] * table["z"], values["sigma"])
        table["lower"], table["upper"] = self.coarsen(true, rng)
        return table

    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Score each row about the true curve."""
        law = norm(curve(table["x"]) + values["z"] * table["z"].to_numpy(), values["sigma"])
        lower, upper = table[["lower", "upper"]].to_numpy().T
        return np.log(np.where(lower == upper, law.pdf(upper), law.cdf(upper) - law.cdf(lower)))

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit`."""
        return cp.fit("interval(lower, upper) ~ s(x) + z", table, family="normal", **options)

    def predictions(self, values: Values, fit: Any) -> Held:
        """Predict the mean at the table's place."""
        found = fit.predict(pd.DataFrame({"x": [values["place"]], "z": 0.0}), "mean").iloc[0]
        return {"mean along the curve": (found["lower"], curve(values["place"]), found["upper"])}

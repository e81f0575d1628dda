"""Whole jobs, whose coverage is that of the numbers that would be reported."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special, stats

import coarse_pp as cp
from benchmarks.calibration.models import Floats, Regression, Values

type Held = dict[str, tuple[float, float, float]]


def around(answer: pd.DataFrame, truth: float) -> tuple[float, float, float]:
    """Put the true value between the ends of an answer's interval."""
    return answer["lower"].item(), truth, answer["upper"].item()


@dataclass(frozen=True)
class TwoArms(Regression):
    """A trial with Weibull times. The truth is that of the table's own patients."""

    horizon: float = 1.5

    def _predictors(self, rng: Generator) -> pd.DataFrame:
        return pd.DataFrame({"x": rng.normal(size=self.rows), "arm": np.arange(self.rows) % 2})

    def predictions(self, values: Values, fit: Any) -> Held:
        """Ask for the hazard ratio, and for survival and its area in each arm."""
        at, sigma, patients = self.horizon, values["sigma"], fit.dataset.frame
        laws = [self._law(values, patients.assign(arm=arm)) for arm in (0, 1)]
        survival = [law.sf(at).mean() for law in laws]
        areas = [np.mean(law.mean() * special.gammainc(sigma, -law.logsf(at))) for law in laws]
        treated = fit.average("restricted_mean", at, setting={"arm": 1})
        return {
            "hazard ratio": around(
                fit.ratios("hazard").loc[["arm"]], np.exp(-values["arm"] / sigma)
            ),
            "difference in survival": around(
                fit.contrast("arm", "survival", at), survival[1] - survival[0]
            ),
            "restricted mean": around(treated, areas[1]),
            "difference in restricted means": around(
                fit.contrast("arm", "restricted_mean", at), areas[1] - areas[0]
            ),
        }


@dataclass(frozen=True)
class OneWell(Regression):
    """Lognormal concentrations with no predictors."""

    def predictions(self, values: Values, fit: Any) -> Held:
        """Ask for the one-sided upper limit of the mean."""
        mean = np.exp(values["Intercept"] + values["sigma"] ** 2 / 2)
        return {"upper limit of the mean": around(fit.average(side="upper"), mean)}


@dataclass(frozen=True)
class Households(Regression):
    """Lognormal incomes in a stratified sample of clusters, which favours low incomes.

    A quarter of the variance of the predictor, and of the noise, is shared within a cluster.
    """

    strata: int = 10
    clusters: int = 40

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw the clusters, and keep every household below the median and half of the others."""
        cluster = np.arange(self.rows) % self.clusters
        shared, own = rng.normal(size=(2, self.clusters)), rng.normal(size=(2, self.rows))
        x, noise = shared[:, cluster] / 2 + np.sqrt(0.75) * own
        logs = values["Intercept"] + values["x"] * x + values["sigma"] * noise
        weight = 1 + (logs > values["Intercept"])
        table = pd.DataFrame(
            {"x": x, "weight": weight, "psu": cluster, "stratum": cluster % self.strata}
        )
        table["lower"], table["upper"] = self.coarsen(np.exp(logs), rng)
        return table[rng.random(self.rows) < 1 / weight]

    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Weight each row's log-likelihood, with weights whose mean is 1."""
        return (
            super().log_masses(values, table) * table["weight"].to_numpy() / table["weight"].mean()
        )

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit` with the design."""
        survey = cp.Survey(weights="weight", strata="stratum", cluster="psu")
        return super().fit(table, survey=survey, **options)

    def predictions(self, values: Values, fit: Any) -> Held:
        """Ask for the whole population's median, its share below 0.6 of that, and its Gini."""
        median, sd = np.exp(values["Intercept"]), np.hypot(values["x"], values["sigma"])
        poor = stats.norm.cdf(np.log(0.6) / sd)
        return {
            "median": around(fit.average("median"), median),
            "poverty share": around(fit.average("cdf", 0.6 * median), poor),
            "Gini coefficient": around(fit.average("gini"), special.erf(sd / 2)),
        }

"""Models that simulate and score their own data, with NumPy and SciPy alone.

Only `fit` calls coarse_pp, so a fault in its likelihoods cannot cancel against one here.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import stats
from scipy.special import softmax

import coarse_pp as cp

type Floats = NDArray[np.float64]
# Numbers by the summary's names for them. Draws are columns, which broadcast against the rows.
type Values = dict[str, Any]
type Coarsening = Callable[[Floats, Generator], tuple[Floats, Floats]]

QUANTILES = {"median": 0.5, "90th percentile": 0.9}


class Model(ABC):
    """A distribution of data sets, and the call that fits it."""

    @abstractmethod
    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw a table of coarse rows."""

    @abstractmethod
    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Return each row's log-likelihood, along the last axis."""

    @abstractmethod
    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Fit the table as a user would."""

    def latent(self, values: Values, rng: Generator) -> Values:
        """Draw the unknowns that have no prior of the user's."""
        return {}

    def comparable(self, truth: dict[str, float]) -> dict[str, float]:
        """Return the true values that mean the same in every fit's summary."""
        return truth

    def given_priors(self) -> "Model":
        """Return the model as it is fitted with a prior for every parameter."""
        return self

    def draws(self, fit: Any) -> dict[str, Floats]:
        """Return the draws of every unknown, shaped (chains, draws)."""
        return fit.draws

    def predictions(self, values: Values, fit: Any) -> dict[str, tuple[float, float, float]]:
        """Return the lower end, true value and upper end of each prediction."""
        return {}

    def shortcut(
        self, values: Values, table: pd.DataFrame
    ) -> dict[str, tuple[float, float, float]]:
        """Return the same for some quantities, as the usual shortcut would estimate them."""
        return {}


@dataclass(frozen=True)
class Regression(Model):
    """Predictors, and perhaps groups of equal size or truncation.

    The predictors are standard normal, or lognormal if their logarithm has the sd `skew`.
    """

    family: str
    rows: int
    coarsen: Coarsening
    predictors: tuple[str, ...] = ("x",)
    groups: int = 0
    window: tuple[float, float] | None = None
    skew: float = 0

    def latent(self, values: Values, rng: Generator) -> Values:
        """Draw the effect of each group, and of one more that the table leaves out."""
        if not self.groups:
            return {}
        return {f"effect {g}": rng.normal(0, values["sd(group)"]) for g in range(self.groups + 1)}

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw each outcome given its predictors, and given that it lies in the window."""
        table = self._predictors(rng)
        if self.skew:
            table = np.exp(self.skew * table)
        if self.groups:
            table["group"] = np.arange(self.rows) % self.groups
        law = self._law(values, table)
        above = law.sf(self.window[1]) if self.window else 0
        with np.errstate(all="ignore"):
            outcomes = law.isf(above + rng.random(self.rows) * self._share_seen(law))
        table["lower"], table["upper"] = self.coarsen(outcomes, rng)
        return table

    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Score each row, given its group's effect."""
        law, (lower, upper) = self._law(values, table), table[["lower", "upper"]].to_numpy().T
        with np.errstate(all="ignore"):
            masses = np.where(lower == upper, law.pdf(lower), _mass(law, lower, upper))
            return np.log(masses / self._share_seen(law))

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit`."""
        terms = " + ".join([*self.predictors, *["(1 | group)"] * bool(self.groups)]) or "1"
        options["truncation"] = self.window
        return cp.fit(f"interval(lower, upper) ~ {terms}", table, family=self.family, **options)

    def draws(self, fit: Any) -> dict[str, Floats]:
        """Add the groups' effects to the rows of the summary."""
        if not self.groups:
            return fit.draws
        effects = fit.idata["posterior"]["1 | group"].to_numpy()
        return fit.draws | {f"effect {g}": effects[:, :, g, 0] for g in range(self.groups)}

    def predictions(self, values: Values, fit: Any) -> dict[str, tuple[float, float, float]]:
        """Predict quantiles for a row with every predictor at 1, and for a new group's."""
        row = pd.DataFrame([dict.fromkeys(self.predictors, 1.0) | {"group": self.groups}])
        at, law = list(QUANTILES.values()), self._law(values, row)
        cases = {"": ({}, law)}
        if self.groups:  # Their outcomes are normal, so those of the whole population are too.
            centre = law.mean() - values[f"effect {self.groups}"]
            population = stats.norm(centre, np.hypot(values["sigma"], values["sd(group)"]))
            cases = {"": ({}, population), ", new group": ({"groups": "new"}, law)}
        found = {}
        for suffix, (options, truth) in cases.items():
            table = fit.predict(row, "quantile", at, **options)
            ends = zip(table["lower"], truth.ppf(at), table["upper"], strict=True)
            found |= dict(zip((name + suffix for name in QUANTILES), ends, strict=True))
        return found

    def _predictors(self, rng: Generator) -> pd.DataFrame:
        columns = {name: rng.normal(size=self.rows) for name in self.predictors}
        return pd.DataFrame(columns, range(self.rows))

    def _law(self, values: Values, table: pd.DataFrame) -> Any:
        mu = values["Intercept"] + sum(values[x] * table[x].to_numpy() for x in self.predictors)
        if self.groups:
            groups = table["group"].to_numpy()
            mu = mu + sum(values[f"effect {g}"] * (groups == g) for g in set(groups))
        if self.family == "weibull":
            return stats.weibull_min(1 / values["sigma"], scale=np.exp(mu))
        if self.family == "lognormal":
            return stats.lognorm(values["sigma"], scale=np.exp(mu))
        return stats.norm(mu, values["sigma"])

    def _share_seen(self, law: Any) -> Any:
        return _mass(law, *self.window) if self.window else 1.0


@dataclass(frozen=True)
class Labels(Model):
    """Three labels and one predictor. A row may merge two labels, whichever label is true."""

    rows: int
    # A partition is chosen with equal odds. It lists the set that each label is reported as.
    partitions = (("a", "b", "c"), ("a|b", "a|b", "c"), ("a", "b|c", "b|c"), ("a|c", "b", "a|c"))

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw a label and a partition for each row."""
        x = rng.normal(size=self.rows)
        labels = rng.multinomial(1, self._shares(values, x)).argmax(axis=1)
        chosen = rng.integers(len(self.partitions), size=self.rows)
        return pd.DataFrame({"x": x, "answer": np.array(self.partitions)[chosen, labels]})

    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Score each row's set."""
        inside = [[label in answer for label in "abc"] for answer in table["answer"]]
        return np.log((self._shares(values, table["x"].to_numpy()) * inside).sum(axis=-1))

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit`."""
        return cp.fit("labels(answer) ~ x", table, labels=list("abc"), **options)

    def _shares(self, values: Values, x: Floats) -> Floats:
        b, c = (values[f"{label}:Intercept"] + values[f"{label}:x"] * x for label in "bc")
        return softmax(np.stack([np.zeros_like(b), b, c], axis=-1), axis=-1)


@dataclass(frozen=True)
class Bivariate(Model):
    """A Gaussian in the plane, seen through bounded boxes."""

    rows: int
    coarsen: Coarsening

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw the first coordinate, and then the second given it."""
        first = rng.normal(values["mean[0]"], values["sd[0]"], self.rows)
        second = self._second(values, first).rvs(random_state=rng)
        ends = [*self.coarsen(first, rng), *self.coarsen(second, rng)]
        return pd.DataFrame(np.transpose(ends), columns=["lower0", "upper0", "lower1", "upper1"])

    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Integrate over each box's first side by Gauss-Legendre quadrature."""
        lower0, upper0, lower1, upper1 = table.to_numpy().T
        nodes, weights = np.polynomial.legendre.leggauss(16)
        half = (upper0 - lower0) / 2
        first = lower0 + half * (1 + nodes[:, None, None])
        density = stats.norm.pdf(first, values["mean[0]"], values["sd[0]"])
        slices = density * _mass(self._second(values, first), lower1, upper1)
        return np.log(half * np.tensordot(weights, slices, 1))

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit_gaussian`."""
        lower, upper = (table.filter(like=end).to_numpy() for end in ("lower", "upper"))
        return cp.fit_gaussian(cp.Boxes(lower, upper), **options)

    def _second(self, values: Values, first: Floats) -> Any:
        score = (first - values["mean[0]"]) / values["sd[0]"]
        corr, sd = values["corr[0,1]"], values["sd[1]"]
        return stats.norm(values["mean[1]"] + corr * sd * score, sd * np.sqrt(1 - corr**2))


@dataclass(frozen=True)
class Mixture(Model):
    """Two normal components on the line."""

    rows: int
    coarsen: Coarsening
    # `priors=` cannot replace the prior of the weights, which does not depend on the data:
    # their contrast, log(w0 / w1) / sqrt(2), is normal about 0 with this standard deviation.
    balance_sd = 1.3

    def latent(self, values: Values, rng: Generator) -> Values:
        """Draw the first weight from the prior that `fit_mixture` gives it, unless it is set."""
        if "component0:weight" in values:
            return {}
        log_odds = np.sqrt(2) * rng.normal(0, self.balance_sd)
        return {"component0:weight": 1 / (1 + np.exp(-log_odds))}

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw each row's component, and then its value."""
        first, second = (law.rvs(self.rows, rng) for law in self._components(values))
        outcomes = np.where(rng.random(self.rows) < values["component0:weight"], first, second)
        return pd.DataFrame(np.transpose(self.coarsen(outcomes, rng)), columns=["lower", "upper"])

    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Score each row's interval."""
        lower, upper = table.to_numpy().T
        first, second = (
            np.where(lower == upper, law.pdf(lower), _mass(law, lower, upper))
            for law in self._components(values)
        )
        weight = values["component0:weight"]
        return np.log(weight * first + (1 - weight) * second)

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit_mixture`."""
        return cp.fit_mixture(cp.Intervals(table["lower"], table["upper"]), 2, **options)

    def _components(self, values: Values) -> list[Any]:
        names = [(f"component{at}:mean[0]", f"component{at}:sd[0]") for at in range(2)]
        return [stats.norm(values[mean], values[sd]) for mean, sd in names]


def _mass(law: Any, lower: Floats, upper: Floats) -> Floats:
    """Subtract in the nearer tail, where the difference keeps its digits."""
    below = law.cdf(lower)
    return np.where(below < 0.5, law.cdf(upper) - below, law.sf(lower) - law.sf(upper))

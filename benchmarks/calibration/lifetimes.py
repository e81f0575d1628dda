"""Models of times to an event, each written out as its survival function and its density."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special, stats
from scipy.interpolate import CubicSpline

import coarse_pp as cp
from benchmarks.calibration.jobs import Held, around
from benchmarks.calibration.models import Coarsening, Floats, Model, Values

# Predictions are for this row, at this time.
ROW, HORIZON = {"x": [1.0]}, 1.0
KNOTS = [0.1, 0.7, 2.5]


@dataclass(frozen=True)
class Lifetimes(Model):
    """Times that depend on one standard normal predictor."""

    family: str
    rows: int
    coarsen: Coarsening

    @abstractmethod
    def curves(self, values: Values, x: Any, times: Any) -> tuple[Floats, Floats]:
        """Return the survival and the density at positive, finite times."""

    @np.errstate(all="ignore")
    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Invert the survival function by bisection. Those who never fail get a vast time."""
        x, survival = rng.normal(size=self.rows), rng.random(self.rows)
        logs = np.zeros(self.rows)
        for step in 16 * 0.5 ** np.arange(45):
            logs += np.where(self.curves(values, x, np.exp(logs))[0] > survival, step, -step)
        lower, upper = self.coarsen(np.exp(logs), rng)
        return pd.DataFrame({"x": x, "lower": lower, "upper": upper})

    @np.errstate(all="ignore")
    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Score each row's exact time or interval."""
        x, lower, upper = table[["x", "lower", "upper"]].to_numpy().T
        (before, density), (after, _) = (self.curves(values, x, end) for end in (lower, upper))
        within = np.where(lower > 0, before, 1) - np.where(upper < np.inf, after, 0)
        return np.log(np.where(lower == upper, density, within))

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit`."""
        return cp.fit("interval(lower, upper) ~ x", table, family=self.family, **options)

    def predictions(self, values: Values, fit: Any) -> Held:
        """Predict survival."""
        truth = float(self.curves(values, 1.0, HORIZON)[0])
        return {"survival": around(fit.predict(ROW, "survival", HORIZON), truth)}


@dataclass(frozen=True)
class Splines(Lifetimes):
    """The log cumulative hazard, or the log odds, is a natural spline in log time with `KNOTS`."""

    def curves(self, values: Values, x: Any, times: Any) -> tuple[Floats, Floats]:
        """Add a line to a curve, which at the knots has unit size and is orthogonal to the line."""
        shares = np.array([0.25, 0.5, 0.25])
        knots, logs = (np.log(each) - shares @ np.log(KNOTS) for each in (KNOTS, times))
        bend = np.cross(shares, shares * knots)
        bend *= np.sign(bend[0]) / np.sqrt(shares @ bend**2)
        curve, inside = CubicSpline(knots, bend, bc_type="natural"), np.clip(logs, *knots[[0, -1]])
        level = values["baseline" if "baseline" in values else "Intercept"] + values["x"] * x
        slope = values["log_time"] + values["spline1"] * curve(inside, 1)
        height = level + values["log_time"] * inside + values["spline1"] * curve(inside)
        law = stats.logistic if "odds" in self.family else stats.gumbel_l
        height = height + slope * (logs - inside)
        return law.sf(height), law.pdf(height) * slope / times

    def comparable(self, truth: dict[str, float]) -> dict[str, float]:
        """Keep the coefficient, since a fit chooses knots or steps of its own."""
        return {"x": truth["x"]}

    def given_priors(self) -> Model:
        """Give the fit the true knots, without which the priors would describe another spline."""
        return Splines(f"{self.family}(knots={KNOTS})", self.rows, self.coarsen)


@dataclass(frozen=True)
class GeneralizedGamma(Lifetimes):
    """Prentice's form, for Q other than 0."""

    def curves(self, values: Values, x: Any, times: Any) -> tuple[Floats, Floats]:
        """Transform the time to a gamma variable."""
        q, sigma = values["Q"], values["sigma"]
        shape = 1 / q**2
        gamma = shape * np.exp(q * (np.log(times) - values["Intercept"] - values["x"] * x) / sigma)
        below = special.gammainc(shape, gamma)
        density = stats.gamma.pdf(gamma, shape) * gamma * np.abs(q) / (sigma * times)
        return np.where(q > 0, 1 - below, below), density


@dataclass(frozen=True)
class Gompertz(Lifetimes):
    """A log hazard that is a straight line in time."""

    def curves(self, values: Values, x: Any, times: Any) -> tuple[Floats, Floats]:
        """Integrate the hazard."""
        rate, growth = np.exp(values["Intercept"] + values["x"] * x), values["shape"] * times
        survival = np.exp(-rate * times * special.exprel(growth))
        return survival, rate * np.exp(growth) * survival


@dataclass(frozen=True)
class Cured(Lifetimes):
    """Weibull times, and a cured share whose logit also depends on the predictor."""

    def curves(self, values: Values, x: Any, times: Any) -> tuple[Floats, Floats]:
        """Mix the cured with the rest."""
        share, (cumulative, hazard) = self._share(values, x), _weibull(values, x, times)
        uncured = (1 - share) * np.exp(-cumulative)
        return share + uncured, uncured * hazard

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit` with a formula for the cured share."""
        return super().fit(table, formulas={"cure": "~ x"}, **options)

    def predictions(self, values: Values, fit: Any) -> Held:
        """Predict the cured share."""
        return {"cured share": around(fit.predict(ROW, "cured"), self._share(values, 1.0))}

    def _share(self, values: Values, x: Any) -> Any:
        return special.expit(values["logit_cure:Intercept"] + values["logit_cure:x"] * x)


@dataclass(frozen=True)
class MaskedCauses(Lifetimes):
    """The first of two Weibull causes, `a` and `b`. A share of the events is recorded as either."""

    masked: float = 0.3

    def curves(self, values: Values, x: Any, times: Any, cause: Any = "a|b") -> tuple[Floats, ...]:  # type: ignore[override]
        """Return the survival from both causes, and the density of events with these causes."""
        (sum_a, of_a), (sum_b, of_b) = (_weibull(values, x, times, f"{each}:") for each in "ab")
        survival = np.exp(-sum_a - sum_b)
        return survival, survival * (of_a * (cause != "b") + of_b * (cause != "a"))

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw a time for each cause, and record the first."""
        x = rng.normal(size=self.rows)
        a, b = (
            np.exp(values[f"{each}:Intercept"] + values[f"{each}:x"] * x)
            * rng.exponential(size=self.rows) ** values[f"{each}:sigma"]
            for each in "ab"
        )
        lower, upper = self.coarsen(np.minimum(a, b), rng)
        cause = np.where(rng.random(self.rows) < self.masked, "a|b", np.where(a < b, "a", "b"))
        cause = np.where(upper < np.inf, cause, None)
        return pd.DataFrame({"x": x, "lower": lower, "upper": upper, "cause": cause})

    @np.errstate(all="ignore")
    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Score each row's time and causes."""
        x, lower, upper, cause = (table[c].to_numpy() for c in ("x", "lower", "upper", "cause"))
        masses = np.where(upper == np.inf, *self.curves(values, x, lower, cause))
        at = (lower < upper) & (upper < np.inf)
        masses[..., at] = self._incidence(values, x[at], lower[at], upper[at], cause[at])
        return np.log(masses)

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit`."""
        formula = "interval(lower, upper, cause=cause) ~ x"
        return cp.fit(formula, table, family=self.family, **options)

    def predictions(self, values: Values, fit: Any) -> Held:
        """Predict the cumulative incidence of `a`."""
        truth = self._incidence(values, 1.0, 0.0, HORIZON, "a")
        return {"incidence": around(fit.predict(ROW, "incidence", HORIZON, cause="a"), truth)}

    def _incidence(self, values: Values, x: Any, lower: Any, upper: Any, cause: Any) -> Any:
        """Integrate with nodes that crowd at the lower end, where a hazard may be infinite."""
        total = 0.0
        for node, weight in zip(*special.roots_sh_legendre(20), strict=True):
            density = self.curves(values, x, lower + (upper - lower) * node**4, cause)[1]
            total += 4 * node**3 * weight * density
        return total * (upper - lower)


def _weibull(values: Values, x: Any, times: Any, prefix: str = "") -> tuple[Floats, Floats]:
    """Return the cumulative hazard and the hazard."""
    intercept, slope, sigma = (values[prefix + row] for row in ("Intercept", "x", "sigma"))
    cumulative = np.exp((np.log(times) - intercept - slope * x) / sigma)
    return cumulative, cumulative / (sigma * times)

"""What is simulated: each set-up's model, true values and priors."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from benchmarks.calibration.coarsening import bins, brackets, detection_limit, end_of_study, visits
from benchmarks.calibration.jobs import Households, OneWell, TwoArms
from benchmarks.calibration.models import Bivariate, Labels, Mixture, Model, Regression

_SCIPY = {
    "Normal": stats.norm,
    "HalfNormal": lambda sd: stats.halfnorm(scale=sd),
    "LogNormal": lambda mean, sd: stats.lognorm(sd, scale=np.exp(mean)),
    "Gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "Uniform": lambda low, high: stats.uniform(low, high - low),
}


class Prior(NamedTuple):
    """A distribution by PyMC's name and arguments."""

    kind: str
    arguments: tuple[float, ...]

    @property
    def law(self) -> Any:
        """The same distribution in SciPy, which draws the true values."""
        return _SCIPY[self.kind](*self.arguments)


@dataclass(frozen=True)
class Setup:
    """A model, with true values for coverage and, if it is also ranked, priors.

    `substituted` says whether midpoint substitution is ranked too. `effort` multiplies the number
    of tables.
    """

    name: str
    data: str
    model: Model
    truth: dict[str, float]
    priors: dict[str, Prior] = field(default_factory=dict)
    substituted: bool = False
    effort: int = 1

    @cached_property
    def pymc_priors(self) -> dict[str, Any]:
        """The argument for ``priors=``. Fits that get the same objects compile them once."""
        import pymc as pm

        return {name: getattr(pm, kind).dist(*args) for name, (kind, args) in self.priors.items()}

    def generator(self, part: str, replication: int) -> np.random.Generator:
        """Seed a replication, so that it does not depend on what else runs, or on which process."""
        return np.random.default_rng([zlib.crc32(f"{part} {self.name}".encode()), replication])


def _prior(kind: str, *arguments: float) -> Prior:
    return Prior(kind, arguments)


_SLOPE, _SPREAD = _prior("Normal", 0, 0.5), _prior("LogNormal", 0, 0.3)
_LINE = {"Intercept": 0.0, "x": 0.5, "sigma": 1.0}
_LABEL_TRUTH = {"b:Intercept": 0.3, "b:x": 0.8, "c:Intercept": -0.3, "c:x": -0.5}

_ALL = [
    Setup(
        "normal",
        "40 normal rows, in intervals 1 to 4 wide",
        Regression("normal", 40, brackets(1, 4)),
        _LINE,
        {"Intercept": _prior("Normal", 0, 2), "x": _prior("Normal", 0, 1), "sigma": _SPREAD},
        substituted=True,
    ),
    Setup(
        "weibull",
        "50 Weibull times, each seen at two visits",
        Regression("weibull", 50, visits(2)),
        {"Intercept": 0.5, "x": 0.5, "sigma": 0.5},
        {"Intercept": _prior("Normal", 0.5, 0.4), "x": _SLOPE, "sigma": _prior("Gamma", 9, 15)},
        substituted=True,
    ),
    Setup(
        "censored",
        "30 lognormal rows, about 70% below a detection limit",
        Regression("lognormal", 30, detection_limit(1.8)),
        _LINE,
        {"Intercept": _prior("Normal", 0, 0.3), "x": _SLOPE, "sigma": _SPREAD},
        substituted=True,
    ),
    Setup(
        "groups",
        "10 groups of 5 normal rows, in intervals 1 to 3 wide",
        Regression("normal", 50, brackets(1, 3), groups=10),
        _LINE | {"sd(group)": 0.8},
        {
            "Intercept": _prior("Normal", 0, 1),
            "x": _SLOPE,
            "sigma": _SPREAD,
            "sd(group)": _prior("HalfNormal", 1),
        },
    ),
    Setup(
        "truncated",
        "60 normal rows, seen only above 0, in bins 0.5 wide",
        Regression("normal", 60, bins(0.5), window=(0, np.inf)),
        _LINE | {"Intercept": 0.5},
        {"Intercept": _prior("Normal", 0.5, 0.5), "x": _SLOPE, "sigma": _SPREAD},
    ),
    Setup(
        "labels",
        "80 rows with one of 3 labels, half of them given as a pair",
        Labels(80),
        _LABEL_TRUTH,
        dict.fromkeys(_LABEL_TRUTH, _prior("Normal", 0, 1)),
    ),
    Setup(
        "bivariate",
        "40 Gaussian points, in squares 1.5 wide",
        Bivariate(40, bins(1.5)),
        {"mean[0]": 0.3, "mean[1]": -0.5, "sd[0]": 1.0, "sd[1]": 1.3, "corr[0,1]": 0.5},
        dict.fromkeys(["mean[0]", "mean[1]"], _prior("Normal", 0, 1))
        | dict.fromkeys(["sd[0]", "sd[1]"], _SPREAD)
        | {"corr[0,1]": _prior("Uniform", -0.8, 0.8)},
        substituted=True,
    ),
    Setup(
        "mixture",
        "150 rows from two normal components, in bins 0.5 wide",
        Mixture(150, bins(0.5)),
        {
            "component0:weight": 0.35,
            "component0:mean[0]": -2.0,
            "component0:sd[0]": 0.8,
            "component1:mean[0]": 2.0,
            "component1:sd[0]": 1.2,
        },
        # The priors of the means tell the components apart, so their labels cannot switch.
        {
            "component0:mean[0]": _prior("Normal", -2.5, 0.5),
            "component0:sd[0]": _SPREAD,
            "component1:mean[0]": _prior("Normal", 2.5, 0.5),
            "component1:sd[0]": _SPREAD,
        },
    ),
    Setup(
        "few-rows",
        "15 normal rows with 3 predictors, in intervals 0.5 to 2 wide",
        Regression("normal", 15, brackets(0.5, 2), predictors=("x", "x2", "x3")),
        _LINE | {"x2": -0.3, "x3": 0.0},
    ),
    Setup(
        "few-groups",
        "6 groups of 6 normal rows, in intervals 0.5 to 2 wide",
        Regression("normal", 36, brackets(0.5, 2), groups=6),
        _LINE | {"sd(group)": 0.3},
    ),
    Setup(
        "few-failures",
        "100 Weibull times, of which about 8 end before the study does",
        Regression("weibull", 100, end_of_study(0.255)),
        {"Intercept": 0.0, "x": 0.4, "sigma": 0.5},
    ),
    Setup(
        "right-truncated",
        "80 lognormal delays, seen only up to 8 days, in whole days",
        Regression("lognormal", 80, bins(1), window=(0, 8)),
        {"Intercept": 1.6, "x": 0.2, "sigma": 0.5},
    ),
    Setup(
        "skewed",
        "80 normal rows, about half of them cut off at 2, on a predictor whose log has the sd 2.5",
        Regression("normal", 80, end_of_study(2), skew=2.5),
        {"Intercept": 0.0, "x": 2.0, "sigma": 1.0},
    ),
    Setup(
        "trial",
        "120 Weibull times in two arms, of which about half end before the study does",
        TwoArms("weibull", 120, end_of_study(1.5), predictors=("x", "arm")),
        {"Intercept": 0.4, "x": 0.4, "arm": 0.4, "sigma": 0.7},
        effort=4,
    ),
    Setup(
        "one-well",
        "12 lognormal rows, about 30% below a detection limit",
        OneWell("lognormal", 12, detection_limit(0.6), predictors=()),
        {"Intercept": 0.0, "sigma": 1.0},
        effort=4,  # One side's misses are few, and these fits are quick.
    ),
    Setup(
        "survey",
        "About 600 lognormal incomes in bands 0.5 wide, with unequal weights, from 40 clusters in "
        "10 strata",
        Households("lognormal", 800, bins(0.5)),
        {"Intercept": 0.7, "x": 0.3, "sigma": 0.6},
    ),
]
SETUPS = {setup.name: setup for setup in _ALL}

"""What is simulated: each set-up's model, true values and priors."""

import zlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from benchmarks.calibration import (
    delays,
    heaps,
    lifetimes,
    mixtures,
    ordinal,
    predictors,
    slopes,
    smooths,
    tilts,
)
from benchmarks.calibration.coarsening import (
    bins,
    brackets,
    detection_limit,
    dilutions,
    end_of_study,
    follow_up,
    some_inspected,
    visits,
)
from benchmarks.calibration.jobs import Households, OneWell, TwoArms
from benchmarks.calibration.models import Bivariate, Coarsening, Labels, Mixture, Model, Regression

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
    of tables, and `fewer` sets it for the ranks or for a method where those are slow.
    """

    name: str
    data: str
    model: Model
    truth: dict[str, float]
    priors: dict[str, Prior] = field(default_factory=dict)
    substituted: bool = False
    effort: int = 1
    fewer: dict[str, int] = field(default_factory=dict)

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

_GENERAL = [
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
        "50 Weibull times, interval-censored by two visits",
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
        "60 normal rows, left-truncated at 0, in bins 0.5 wide",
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
        "100 Weibull times, right-censored, with about 8 failures",
        Regression("weibull", 100, end_of_study(0.255)),
        {"Intercept": 0.0, "x": 0.4, "sigma": 0.5},
    ),
    Setup(
        "right-truncated",
        "80 lognormal delays, right-truncated at 8 days, in whole days",
        Regression("lognormal", 80, bins(1), window=(0, 8)),
        {"Intercept": 1.6, "x": 0.2, "sigma": 0.5},
    ),
    Setup(
        "skewed",
        "80 normal rows, about half of them censored at 2, on a predictor whose log has the sd 2.5",
        Regression("normal", 80, end_of_study(2), skew=2.5),
        {"Intercept": 0.0, "x": 2.0, "sigma": 1.0},
    ),
    Setup(
        "trial",
        "120 Weibull times in two arms, about half of them right-censored",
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


def _spline(name: str, data: str, family: str, coarsen: Coarsening, ranks: int = 50) -> Setup:
    level = "Intercept" if family.startswith("spline") else "baseline"
    truth = {level: -0.7, "x": 0.5, "log_time": 1.3, "spline1": -0.2}
    # Under these priors the spline all but surely rises.
    priors = [
        _prior("Normal", -0.7, 0.3),
        _SLOPE,
        _prior("Gamma", 65, 50),
        _prior("Normal", 0, 0.1),
    ]
    model = lifetimes.Splines(family, 150, coarsen)
    fewer = {"ranks": ranks} | ({} if family.startswith("spline") else {"nuts": 50})
    return Setup(name, data, model, truth, dict(zip(truth, priors, strict=True)), fewer=fewer)


_FOLLOWED, _VISITED = "censored at U(0, 4)", "interval-censored by two visits"
_LEVEL, _SCALE = _prior("Normal", 0, 0.3), _prior("Gamma", 28, 40)
_CAUSES = {"a:Intercept": 0.3, "a:x": 0.4, "a:sigma": 0.6}
_CAUSES |= {"b:Intercept": 0.6, "b:x": -0.3, "b:sigma": 1.0}

_HAZARDS = [
    _spline("cox", f"150 times with proportional hazards, {_FOLLOWED}", "cox", follow_up(4)),
    _spline("cox-visits", f"150 times with proportional hazards, {_VISITED}", "cox", visits(1.5)),
    _spline(
        "proportional-odds",
        f"150 times with proportional odds, {_VISITED}",
        "proportional_odds",
        visits(1.5),
    ),
    _spline(
        "spline-hazard",
        f"150 times with proportional hazards, {_FOLLOWED}",
        "spline_hazard",
        follow_up(4),
        ranks=120,
    ),
    _spline(
        "spline-odds", f"150 times with proportional odds, {_FOLLOWED}", "spline_odds", follow_up(4)
    ),
    Setup(
        "generalized-gamma",
        f"150 generalised gamma times, {_FOLLOWED}",
        lifetimes.GeneralizedGamma("generalized_gamma", 150, follow_up(4)),
        {"Intercept": 0.0, "x": 0.5, "sigma": 0.7, "Q": 0.5},
        {"Intercept": _LEVEL, "x": _SLOPE, "sigma": _SCALE, "Q": _prior("Normal", 0.3, 0.5)},
        fewer={"ranks": 150, "nuts": 70},
    ),
    Setup(
        "gompertz",
        f"100 Gompertz times, {_FOLLOWED}",
        lifetimes.Gompertz("gompertz", 100, follow_up(4)),
        {"Intercept": -0.7, "x": 0.5, "shape": 0.5},
        {
            "Intercept": _prior("Normal", -0.7, 0.3),
            "x": _SLOPE,
            "shape": _prior("Normal", 0.2, 0.4),
        },
        fewer={"ranks": 70, "nuts": 70},
    ),
    Setup(
        "cured",
        "200 Weibull times, of which about 35% are cured, censored at U(0, 8)",
        lifetimes.Cured("cured(weibull)", 200, follow_up(8)),
        {"Intercept": 0, "x": 0.3, "sigma": 0.7, "logit_cure:Intercept": -0.6, "logit_cure:x": 0.5},
        {
            "Intercept": _LEVEL,
            "x": _LEVEL,
            "sigma": _SCALE,
            "logit_cure:Intercept": _prior("Normal", -0.6, 0.5),
            "logit_cure:x": _SLOPE,
        },
        fewer={"ranks": 70, "nuts": 70},
    ),
    Setup(
        "masked-causes",
        "120 times to the first of two Weibull causes, up to 2. A quarter are in intervals 0.5 "
        "wide, and 30% of the causes are masked",
        lifetimes.MaskedCauses("weibull", 120, some_inspected(0.25, 0.5, 2)),
        _CAUSES,
        dict(zip(_CAUSES, [_prior("Normal", 0.5, 0.3), _SLOPE, _SCALE] * 2, strict=True)),
        fewer={"ranks": 20, "nuts": 20, "map": 100, "mle": 100},
    ),
]

_HEAPED = {"Intercept": 2.7, "x": 0.3, "shape": 2.5}
# Each of these has a usual shortcut, which must fail.
_KINDS = [
    Setup(
        "not-at-random",
        "200 normal rows, exact or in bins 2 wide. High values in a bin are more likely to be "
        "binned, by a tilt of 2. The shortcut assumes coarsening at random",
        tilts.NotAtRandom("normal", 200, bins(2)),
        _LINE,
        fewer={"nuts": 40},
    ),
    Setup(
        "delays",
        "500 lognormal delays, from exposure windows of 1 to 10 days to a day of onset",
        delays.Incubation(500, 10),
        {"Intercept": 1.6, "sigma": 0.5},
    ),
    Setup(
        "delays-growing",
        "300 such delays with windows of 1 to 4 days, in an epidemic that grows by 15% a day. "
        "Onsets after the last day are not seen",
        delays.Incubation(300, 4, growth=0.15),
        {"Intercept": 1.6, "sigma": 0.5},
        fewer={"nuts": 40},
    ),
    Setup(
        "coarse-predictor",
        "150 normal rows, with a lognormal exposure that is below its limit in about half. The "
        "shortcut puts half the limit there",
        predictors.BelowALimit(150, 1.0),
        {"Intercept": 0, "log(x)": 0.8, "z": -0.5, "sigma": 0.6}
        | {"log(x):Intercept": 0, "log(x):z": 0.8, "log(x):sigma": 1.2},
        fewer={"nuts": 10, "map": 50, "mle": 100},
    ),
    Setup(
        "heaped",
        "300 negative binomial counts, which 20%, 20% and 60% round to 1, 5 and 10. Only positive "
        "reports are kept. The shortcut takes them as exact",
        heaps.HeapedCounts(300),
        _HEAPED | {"share[1]": 0.2, "share[5]": 0.2, "share[10]": 0.6},
        fewer={"nuts": 20, "map": 100},
    ),
    Setup(
        "heaped-rarely",
        "100 such counts, which 5%, 92% and 3% round to 1, 5 and 10",
        heaps.HeapedCounts(100),
        _HEAPED | {"share[1]": 0.05, "share[5]": 0.92, "share[10]": 0.03},
        fewer={"nuts": 60, "map": 100, "mle": 200},
    ),
    Setup(
        "ordinal-ranges",
        "300 answers at 5 levels, from three forms of which two merge some levels. The shortcut "
        "takes the middle of each range",
        ordinal.Ratings(300),
        dict(zip([*ordinal.CUTS, "x"], [-2.5, -0.8, 0.4, 1.8, 0.8], strict=True)),
        fewer={"nuts": 40},
    ),
    Setup(
        "ordinal-groups",
        "200 answers at 5 levels, in 20 groups. The shortcut is a linear regression of the levels",
        ordinal.ScoredRatings(200, forms=1, groups=20),
        dict(zip([*ordinal.CUTS, "x", "sd(group)"], [-3, -1.5, 0, 3, 0.8, 0.8], strict=True)),
        fewer={"nuts": 20, "map": 50, "mle": 100},
    ),
    Setup(
        "smooth",
        "200 normal rows about a curve, in bins 1 wide. Each fit's band is checked at one point",
        smooths.Curved(200, bins(1)),
        {"z": 0.5, "sigma": 0.7},
        fewer={"nuts": 20, "map": 100},
    ),
    Setup(
        "slopes-in-groups",
        "20 patients in 6 weeks, with random intercepts and slopes. 40% of the values are below "
        "a limit, which the shortcut takes for the value",
        slopes.RandomSlopes(20, 6, 2.5),
        {"Intercept": 4.0, "week": -0.5, "sigma": 0.5, "sd(patient)": 0.8}
        | {slopes.SLOPE_SD: 0.25, slopes.CORRELATION: -0.3},
        fewer={"nuts": 40, "map": 100},
    ),
]
_TWO = [f"component{row}" for row in ("0:weight", "0:mu", "0:sigma", "1:mu", "1:sigma")]
_MIXTURES = [
    Setup(
        "mic-mixture",
        "300 MICs from two lognormal components, in doubling dilutions from 0.125 to 32",
        mixtures.TwoOfAFamily(300, dilutions(0.125, 32), "lognormal", 0.99),
        dict(zip(_TWO, [0.7, -1.0, 0.55, 2.3, 0.9], strict=True)),
        fewer={"nuts": 20, "map": 100, "mle": 100},
    ),
    Setup(
        "failure-modes",
        "200 times from two Weibull components, about 15% of them right-censored",
        mixtures.TwoOfAFamily(200, end_of_study(11), "weibull", 0.1),
        dict(zip(_TWO, [0.35, 0.0, 0.7, 2.3, 0.25], strict=True)),
        fewer={"nuts": 20, "map": 100, "mle": 100},
    ),
]
SETUPS = {setup.name: setup for setup in _GENERAL + _HAZARDS + _KINDS + _MIXTURES}
# The ranks of each of these have a table, a picture and a family-wise level of their own.
RANKED_TOGETHER = {
    part: [setup.name for setup in setups if setup.priors]
    for part, setups in [("ranks", _GENERAL), ("ranks-of-hazards", _HAZARDS)]
}

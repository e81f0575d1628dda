"""The families that have names. `pm` is an argument, so that a fit need not import PyMC."""

import copyreg
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import numpy as np
from scipy.special import gammaln

from coarse_pp.families import generalized_gamma
from coarse_pp.families.family import Limit, Restated
from coarse_pp.families.gompertz import GOMPERTZ
from coarse_pp.families.location_scale import LocationScale, Shape, TailWeight, scale
from coarse_pp.families.univariate import Univariate
from coarse_pp.ops.interval import INTERVAL_OPS

FAMILIES: dict[str, Univariate] = {}
# Where a coefficient multiplies the outcome, it multiplies the mean as it does every quantile.
_SCALING: dict[str, Callable | None] = {"time": None, "mean": None}
_COUNTING: dict[str, Callable | None] = {"rate": None, "mean": None}


def _shortening(coefficient: Any, sigma: Any = 1.0) -> Any:
    """Return the log ratio of the hazards, or the odds, of an event that a coefficient delays."""
    return -coefficient / sigma


def _add(name: str, distribution: Callable | None, mean: Callable, **others: Any) -> None:
    FAMILIES[name] = LocationScale(name, INTERVAL_OPS[name], distribution, mean, **others)


_add(
    "normal",
    lambda pm, mu, sigma: pm.Normal.dist(mu, sigma),
    lambda mu, _: mu,
    sigma=scale("the standard deviation"),
)
_add(
    "logistic",
    lambda pm, mu, sigma: pm.Logistic.dist(mu, sigma),
    lambda mu, _: mu,
    sigma=scale("the standard deviation divided by 1.81"),
    ratios={"odds": np.divide},
)
_add(
    "student_t",
    lambda pm, mu, sigma, nu: pm.StudentT.dist(nu, mu, sigma=sigma),
    lambda mu, *_: mu,
    centre="median",
    sigma=scale("the distribution's scale"),
    shape=TailWeight(
        Limit(
            "normal",
            "the data show no heavier tails than a normal's, so this is the normal limit of "
            "the Student-t family.",
        )
    ),
    no_mean=lambda mu, sigma, nu: nu <= 1,
    why_no_mean="nu is 1 or less",
)
_add(
    "lognormal",
    lambda pm, mu, sigma: pm.LogNormal.dist(mu, sigma),
    lambda mu, sigma: np.exp(mu + sigma**2 / 2),
    centre="median",
    sigma=scale("the standard deviation of the outcome's logarithm"),
    ratios=_SCALING,
)
_add(
    "loglogistic",
    lambda pm, mu, sigma: pm.math.exp(pm.Logistic.dist(mu, sigma)),
    lambda mu, sigma: np.exp(mu) / np.sinc(sigma),
    centre="median",
    sigma=scale("the standard deviation of the outcome's logarithm, divided by 1.81"),
    no_mean=lambda mu, sigma: sigma >= 1,
    why_no_mean="sigma is 1 or more",
    ratios=_SCALING | {"odds": _shortening},
)
_add(
    "weibull",
    lambda pm, mu, sigma: pm.Weibull.dist(1 / sigma, pm.math.exp(mu)),
    lambda mu, sigma: np.exp(mu + gammaln(1 + sigma)),
    centre="63rd percentile",
    sigma=scale(
        "1 over the Weibull shape. Below 1 the hazard rises with time, and above 1 it falls"
    ),
    ratios={"hazard": _shortening} | _SCALING,
    restated={
        "shape": Restated("sigma", np.reciprocal, np.reciprocal),
        "characteristic_life": Restated("Intercept", np.exp, np.log),
    },
)
_add(
    "exponential",
    lambda pm, mu: pm.Exponential.dist(scale=pm.math.exp(mu)),
    np.exp,
    ratios={"hazard": _shortening} | _SCALING,
)
_add(
    "gamma",
    lambda pm, mu, shape: pm.Gamma.dist(shape, shape * pm.math.exp(-mu)),
    lambda mu, _: np.exp(mu),
    shape=Shape(power=-0.5),
    ratios={"mean": None, "time": None},
)
_add(
    "generalized_gamma",
    None,
    generalized_gamma.mean,
    centre="typical value",
    sigma=scale("the scale of the outcome's logarithm"),
    shape=generalized_gamma.Skew(),
    no_mean=lambda mu, sigma, q: sigma * q <= -1,
    why_no_mean="sigma times Q is -1 or less",
    ratios=_SCALING,
)
FAMILIES[GOMPERTZ.name] = GOMPERTZ
_add("poisson", lambda pm, mu: pm.Poisson.dist(pm.math.exp(mu)), np.exp, ratios=_COUNTING)
_add(
    "negative_binomial",
    lambda pm, mu, size: pm.NegativeBinomial.dist(mu=pm.math.exp(mu), alpha=size),
    lambda mu, _: np.exp(mu),
    shape=Shape(
        limit=Limit(
            "poisson",
            "the counts vary no more than a Poisson's, so this is the Poisson limit of the "
            "negative binomial family.",
        ),
        why_unbounded="the ranges do not bound how much the counts vary",
    ),
    ratios=_COUNTING,
)


def _named(name: str) -> Univariate:
    return FAMILIES[name]


def _reduce(family: LocationScale) -> Any:
    """Pickle a named family by its name, since it holds lambdas, and any other by its fields."""
    if FAMILIES.get(family.name) is family:
        return _named, (family.name,)
    return LocationScale, tuple(getattr(family, each.name) for each in fields(family))


copyreg.pickle(LocationScale, _reduce)

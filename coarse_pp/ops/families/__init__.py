"""One record for each family, by which the interval op and everything above it know the family.

Nothing here imports PyMC or PyTensor until it is called, since `fit` runs without them.
"""

from typing import Any

import numpy as np
from scipy.special import gammaln

from coarse_pp.errors import DataError, suggestion
from coarse_pp.kernels.laws import (
    extreme_value,
    log_gamma,
    logistic,
    negative_binomial,
    normal,
    poisson,
    student_t,
)
from coarse_pp.ops.families.record import Family, precision, tail_weight

_LOWEST = np.finfo(float).min


def _pm() -> Any:
    import pymc

    return pymc


def _from_poisson(mean: Any) -> tuple[Any, None, None]:
    """Take the log of a mean that may be 0, as it is for a row without exposure."""
    math = _pm().math
    is_zero = math.eq(mean, 0)
    return math.switch(is_zero, _LOWEST, math.log(math.switch(is_zero, 1, mean))), None, None


def _from_negative_binomial(size: Any, p: Any) -> tuple[Any, None, Any]:
    """Recover the log mean from the log odds that PyMC made p of, since p rounds to 1."""
    from coarse_pp.ops.tensors import log_odds

    math = _pm().math
    return math.maximum(math.log(size) - log_odds(p), _LOWEST), None, size


FAMILIES = {
    family.name: family
    for family in [
        Family(
            name="normal",
            law=normal,
            log_link=False,
            centre="mean",
            sigma_meaning="the standard deviation",
            shape_parameter=None,
            mean=lambda mu, *_: mu,
            no_mean=None,
            to_pymc=lambda mu, sigma, _: _pm().Normal.dist(mu, sigma),
            from_pymc={"Normal": lambda mu, sigma: (mu, sigma, None)},
        ),
        Family(
            name="logistic",
            law=logistic,
            log_link=False,
            centre="mean",
            sigma_meaning="the standard deviation divided by 1.81",
            shape_parameter=None,
            mean=lambda mu, *_: mu,
            no_mean=None,
            to_pymc=lambda mu, sigma, _: _pm().Logistic.dist(mu, sigma),
            from_pymc={"Logistic": lambda mu, sigma: (mu, sigma, None)},
        ),
        Family(
            name="student_t",
            law=student_t,
            log_link=False,
            centre="median",
            sigma_meaning="the distribution's scale",
            shape_parameter=tail_weight(
                "normal",
                "the data show no heavier tails than a normal's, so this is the normal limit of "
                "the Student-t family.",
            ),
            mean=lambda mu, *_: mu,
            no_mean=(lambda _, nu: nu <= 1, "nu is 1 or less"),
            to_pymc=lambda mu, sigma, nu: _pm().StudentT.dist(nu, mu, sigma=sigma),
            from_pymc={"StudentT": lambda nu, mu, sigma: (mu, sigma, nu)},
        ),
        Family(
            name="lognormal",
            law=normal,
            log_link=True,
            centre="median",
            sigma_meaning="the standard deviation of the outcome's logarithm",
            shape_parameter=None,
            mean=lambda mu, sigma, _: np.exp(mu + sigma**2 / 2),
            no_mean=None,
            to_pymc=lambda mu, sigma, _: _pm().LogNormal.dist(mu, sigma),
            from_pymc={"LogNormal": lambda mu, sigma: (mu, sigma, None)},
        ),
        Family(
            name="loglogistic",
            law=logistic,
            log_link=True,
            centre="median",
            sigma_meaning="the standard deviation of the outcome's logarithm, divided by 1.81",
            shape_parameter=None,
            mean=lambda mu, sigma, _: np.exp(mu) / np.sinc(sigma),
            no_mean=(lambda sigma, _: sigma >= 1, "sigma is 1 or more"),
            to_pymc=lambda mu, sigma, _: _pm().math.exp(_pm().Logistic.dist(mu, sigma)),
            from_pymc={},
        ),
        Family(
            name="weibull",
            law=extreme_value,
            log_link=True,
            centre="63rd percentile",
            sigma_meaning="1 over the Weibull shape. Below 1 the hazard rises with time, "
            "and above 1 it falls",
            shape_parameter=None,
            mean=lambda mu, sigma, _: np.exp(mu + gammaln(1 + sigma)),
            no_mean=None,
            to_pymc=lambda mu, sigma, _: _pm().Weibull.dist(1 / sigma, _pm().math.exp(mu)),
            from_pymc={"Weibull": lambda alpha, scale: (_pm().math.log(scale), 1 / alpha, None)},
        ),
        Family(
            name="exponential",
            law=extreme_value,
            log_link=True,
            centre="mean",
            sigma_meaning=None,
            shape_parameter=None,
            mean=lambda mu, *_: np.exp(mu),
            no_mean=None,
            to_pymc=lambda mu, *_: _pm().Exponential.dist(scale=_pm().math.exp(mu)),
            from_pymc={"Exponential": lambda scale: (_pm().math.log(scale), None, None)},
        ),
        Family(
            name="gamma",
            law=log_gamma,
            log_link=True,
            centre="mean",
            sigma_meaning=None,
            shape_parameter=precision(None, None),
            mean=lambda mu, *_: np.exp(mu),
            no_mean=None,
            to_pymc=lambda mu, _, shape: _pm().Gamma.dist(shape, shape * _pm().math.exp(-mu)),
            from_pymc={"Gamma": lambda shape, scale: (_pm().math.log(shape * scale), None, shape)},
        ),
        Family(
            name="poisson",
            law=poisson,
            log_link=True,
            centre="mean",
            sigma_meaning=None,
            shape_parameter=None,
            mean=lambda mu, *_: np.exp(mu),
            no_mean=None,
            to_pymc=lambda mu, *_: _pm().Poisson.dist(_pm().math.exp(mu)),
            from_pymc={"Poisson": _from_poisson},
        ),
        Family(
            name="negative_binomial",
            law=negative_binomial,
            log_link=True,
            centre="mean",
            sigma_meaning=None,
            shape_parameter=precision(
                "poisson",
                "the counts vary no more than a Poisson's, so this is the Poisson limit of the "
                "negative binomial family.",
            ),
            mean=lambda mu, *_: np.exp(mu),
            no_mean=None,
            to_pymc=lambda mu, _, n: _pm().NegativeBinomial.dist(mu=_pm().math.exp(mu), alpha=n),
            from_pymc={"NegativeBinomial": _from_negative_binomial},
        ),
    ]
}
# The kernel that mixtures of normals call.
NORMAL = FAMILIES["normal"].recipe


def get_family(name: str) -> Family:
    """Look a family up by its name, in any letter case."""
    key = str(name).strip().lower().replace("-", "_").replace(" ", "_")
    if key not in FAMILIES:
        raise DataError(f"There is no family {name!r}. {suggestion(name, FAMILIES)}")
    return FAMILIES[key]

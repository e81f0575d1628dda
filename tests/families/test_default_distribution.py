"""The PyMC distribution of a family that has only its masses. All data are simulated."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import coarse_pp as cp
from coarse_pp.families import Univariate
from coarse_pp.families.standard import FAMILIES
from coarse_pp.ops.general.mass import log_mass

BOUNDS = np.array([[0, 1], [1, 1], [0.5, 2], [3, np.inf], [2, 2]])


class Bare(Univariate):
    def __init__(self, name):
        self.known = known = FAMILIES[name]
        self.name, self.parameters = "bare", known.parameters
        self.floor, self.discrete = known.floor, known.discrete

    def masses(self, sets, values):
        return self.known.masses(sets, values)


def model_of(family, **options):
    with pm.Model() as model:
        dist = family.to_pymc(pm.Normal("mu"), pm.LogNormal("sigma"))
        cp.Coarse("y", dist, observed=BOUNDS, **options)
    return model


@pytest.mark.parametrize("options", [{}, {"truncation": (0.2, None), "weights": [1, 2, 0, 1, 3]}])
def test_the_model_is_that_of_the_named_family(options):
    models = [model_of(each, **options) for each in (Bare("weibull"), FAMILIES["weibull"])]
    point = {"mu": 0.3, "sigma_log__": -0.4}
    for compiled in ("compile_logp", "compile_dlogp"):
        assert_allclose(*(getattr(each, compiled)(mode="FAST_COMPILE")(point) for each in models))


def test_slopes_in_the_ends_are_the_kernels_and_second_derivatives_raise():
    ends, mu = pt.dvectors(2), pt.dscalar()
    totals = [
        log_mass(each.to_pymc(mu, 0.7), *ends).sum()
        for each in (Bare("weibull"), FAMILIES["weibull"])
    ]
    slopes = [pt.stack(pt.grad(each, ends)) for each in totals]
    found = pytensor.function([*ends, mu], slopes, mode="FAST_COMPILE")(*BOUNDS.T, 0.3)
    assert_allclose(*found, rtol=1e-6)
    with pytest.raises(pytensor.gradient.NullTypeGradError, match="no second derivatives"):
        pt.grad(pt.grad(totals[0], mu), mu)


@pytest.mark.parametrize(
    ("name", "values", "law"),
    [
        ("normal", [-2.0, 3.0], stats.norm(-2, 3)),
        ("lognormal", [20.0, 0.5], stats.lognorm(0.5, scale=np.exp(20))),
        ("poisson", [0.5], stats.poisson(np.exp(0.5))),
    ],
)
def test_quantiles_and_pymcs_functions_are_scipys(name, values, law):
    shares, family = np.array([1e-9, 0.1, 0.5, 0.999]), Bare(name)
    at = law.ppf(shares)
    assert_allclose(family.inverse(shares, values), at, rtol=1e-9)
    dist = family.to_pymc(*values)
    found = pt.stack([each(dist, at) for each in (pm.logcdf, pm.logccdf)])
    assert_allclose(found.eval(mode="FAST_COMPILE"), [law.logcdf(at), law.logsf(at)], atol=1e-12)


@pytest.mark.slow
def test_sampling_and_prediction_under_truncation():
    with model_of(Bare("weibull"), truncation=(0.2, None)):
        idata = pm.sample(200, tune=200, chains=1, random_seed=0, progressbar=False)
        draws = pm.sample_posterior_predictive(idata, random_seed=0, progressbar=False)
    mu, sigma = (idata.posterior[name].values[..., None] for name in ("mu", "sigma"))
    law = stats.weibull_min(1 / sigma, scale=np.exp(mu))
    shares = law.sf(draws.posterior_predictive["y"].values[..., 0]) / law.sf(0.2)
    assert stats.kstest(shares.ravel(), "uniform").pvalue > 0.001

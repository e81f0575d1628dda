"""The user's priors: as data, as text, and in a loaded fit's model."""

import copy
import json
import pickle

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.distributions import continuous
from scipy import integrate, optimize, stats

import coarse_pp as cp
from coarse_pp.inference.prior_records import KINDS, Prior
from coarse_pp.storage import container

Y = np.random.default_rng(0).normal(0.6, 0.7, 12)
# Each is also the text that `fit.priors` must give.
QUICK = ["Rice(nu=2, sigma=4)", "Truncated(Cauchy(alpha=0, beta=2), lower=0)"]
SLOW = """
AsymmetricLaplace(b=3, kappa=2, mu=0.4)
Beta(alpha=2, beta=3)
Cauchy(alpha=0.5, beta=2)
ExGaussian(mu=0.5, sigma=2, nu=3)
Exponential(2)
Flat()
Gamma(alpha=3, beta=2)
Gumbel(mu=0.5, beta=2)
HalfCauchy(2)
HalfFlat()
HalfNormal(2)
HalfStudentT(nu=3, sigma=2)
Interpolated(x_points=[-1, 0, 3], pdf_points=[0.25, 0.25, 0.25])
InverseGamma(alpha=3, beta=2)
Kumaraswamy(a=2, b=3)
Laplace(mu=0.6, b=0.1)
LogNormal(0.5, 2)
Logistic(mu=0.5, s=2)
LogitNormal(0.5, 2)
Mixture(w=[0.3, 0.7], comp_dists=[Normal(0, 1), StudentT(nu=3, mu=1, sigma=2)])
Moyal(0.5, 2)
Normal(0.5, 2)
Pareto(alpha=0.5, m=0.1)
SkewNormal(mu=0.5, sigma=2, alpha=3)
SkewStudentT(a=2, b=3, mu=0.5, sigma=4)
StudentT(nu=3, mu=0.5, sigma=2)
Triangular(lower=-1, c=0.6, upper=3)
Truncated(StudentT(nu=3, mu=0, sigma=2), lower=-1, upper=3)
TruncatedNormal(mu=0.5, sigma=2, lower=-1)
Uniform(lower=-1, upper=3)
VonMises(mu=0.5, kappa=2)
Wald(mu=2, lam=3, alpha=0.1)
Weibull(alpha=2, beta=3)
""".strip().splitlines()


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def written(text):
    names = {kind: getattr(pm, kind).dist for kind in KINDS}
    names["Interpolated"] = lambda **points: pm.Interpolated.dist(*map(np.array, points.values()))
    return eval(text, names)


def fitted(**priors):
    fixed = {name: 0.7 for name in ("Intercept", "sigma") if name not in priors}
    return cp.fit("y ~ 1", {"y": Y}, family="normal", method="map", priors=priors, fixed=fixed)


def reloaded(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return cp.load(tmp_path / "fit.nc")


def density(dist):
    value = pt.dscalar()
    return pm.compile([value], pm.logp(dist, value), on_unused_input="ignore")


def test_every_continuous_distribution_is_covered():
    covered = {text.partition("(")[0] for text in QUICK + SLOW}
    assert covered == set(KINDS)
    assert set(continuous.__all__) - covered == {
        "ChiSquared",
        "PolyaGamma",
    }  # The first is a Gamma.


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning", "ignore:SplineWrapper")
@pytest.mark.parametrize("text", QUICK + [pytest.param(t, marks=pytest.mark.slow) for t in SLOW])
def test_a_prior_is_fitted_printed_and_stored(text, tmp_path):
    logp = density(written(text))
    fit = reloaded(fitted(Intercept=written(text)), tmp_path)
    assert fit.priors["Intercept"] == text
    best = optimize.minimize_scalar(
        lambda mu: -stats.norm.logpdf(Y, mu, 0.7).sum() - logp(mu), bounds=(0.2, 0.95)
    )
    assert fit.summary().estimate["Intercept"] == pytest.approx(best.x, abs=1e-4)
    assert density(fit.model["Intercept"])(0.4) == pytest.approx(logp(0.4))
    assert np.isfinite(fit.model.compile_logp()(fit.model.initial_point()))


@pytest.mark.parametrize(
    "text",
    [
        "Normal(0.1, 1)",
        pytest.param("Cauchy(0.1, 1)", marks=pytest.mark.slow),
        pytest.param("Mixture([0.3, 0.7], Normal([-1, 1], 2))", marks=pytest.mark.slow),
    ],
)
def test_a_prior_that_is_cut_is_printed_and_stored_as_cut(text, tmp_path):
    fit, whole = reloaded(fitted(sigma=written(text)), tmp_path), density(written(text))
    wanted = whole(0.4) - np.log(integrate.quad(lambda x: np.exp(whole(x)), 0, np.inf)[0])
    for dist in (fit.model["sigma"], written(fit.priors["sigma"])):
        assert density(dist)(0.4) == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("prior", "reason"),
    [
        (pm.PolyaGamma.dist(1, 2), "gradient"),
        (pm.Censored.dist(pm.Normal.dist(), 0, None), "continuous"),
        (pm.HurdleGamma.dist(0.5, 2, 3), "continuous"),
        (pm.SkewNormal.dist(alpha=2), "no CDF for SkewNormal"),
        (pm.Uniform.dist(-3, -2), "allows no value"),
        (pm.LogNormal.dist(0, -1), "sigma > 0"),
        (pm.LogNormal.dist(np.nan), "numbers"),
    ],
)
def test_a_prior_that_cannot_work_says_why(prior, reason):
    with pytest.raises(cp.DataError, match=f"prior for 'sigma' .*{reason}"):
        fitted(sigma=prior)


def test_a_prior_that_is_code_costs_a_saved_fit_only_its_model(tmp_path):
    fit = fitted(Intercept=pm.CustomDist.dist(1.0, logp=lambda value, at: -((value - at) ** 2)))
    assert density(copy.deepcopy(fit).model["Intercept"])(3.0) == -4
    for again in (reloaded(fit, tmp_path), pickle.loads(pickle.dumps(fit))):
        assert again.summary().equals(fit.summary())
        with pytest.raises(cp.DataError, match=r"'Intercept' was CustomDist.*not be stored"):
            _ = again.model


@pytest.mark.parametrize(
    "prior", [{"kind": "sample", "arguments": {}}, {"kind": "Normal", "arguments": {"size": 9}}]
)
def test_a_file_can_name_only_distributions_and_their_parameters(prior, tmp_path):
    fitted(Intercept=pm.Normal.dist()).save(path := tmp_path / "fit.nc")
    contents, arrays = container.read(path)
    contents["priors"]["priors"]["Intercept"] = prior
    container.write(path, {}, json.loads(json.dumps(contents)), arrays)
    with pytest.raises(cp.DataError, match=r"not be stored|damaged"):
        _ = cp.load(path).model


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Normal(-1.5e-05, 2e+03)", "Normal(-1.5e-05, 2000)"),
        ("tanh of Normal(0, 0.8)", "tanh of Normal(0, 0.8)"),
        ("HalfNormal(2)", "HalfNormal(2)"),
        ("HalfFlat()", "HalfFlat()"),
        ("Gamma(3, scale=0.5)", "Gamma(alpha=3, beta=2)"),
        ("Exponential(scale=0.5)", "Exponential(2)"),
        ("InvGamma(3, 2)", "InverseGamma(alpha=3, beta=2)"),
        ("WeibullBeta(2, 3)", "Weibull(alpha=2, beta=3)"),
        ("TruncatedNormal(0.5, 2, -inf, 1)", "TruncatedNormal(mu=0.5, sigma=2, upper=1)"),
    ],
)
def test_the_text_of_the_first_format_is_read(old, new):
    assert str(Prior.from_text(old)) == new

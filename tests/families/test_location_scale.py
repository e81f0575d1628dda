"""The families' records, and two families that exist by nothing but a record each."""

import copy
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from scipy import optimize, stats

import coarse_pp as cp
from coarse_pp.errors import NoEstimateError
from coarse_pp.families.family import Limit
from coarse_pp.families.location_scale import LocationScale, TailWeight, scale
from coarse_pp.families.standard import FAMILIES
from coarse_pp.ops.general.graphs import recognise
from coarse_pp.ops.interval import IntervalLogp
from coarse_pp.regression.answers.law import Law
from tests.laws import LAWS, mle

FORMULA = "interval(lower, upper) ~ x"
GUMBEL = LocationScale(
    "gumbel_min",
    IntervalLogp("extreme_value"),
    lambda pm, mu, sigma: -pm.Gumbel.dist(-mu, sigma),
    lambda mu, sigma: mu - np.euler_gamma * sigma,
    centre="63rd percentile",
    sigma=scale("the standard deviation divided by 1.28"),
)
LOG_T = LocationScale(
    "log_t",
    IntervalLogp("student_t", log_scale=True, has_shape=True, has_limit=True),
    lambda pm, mu, sigma, nu: pm.math.exp(pm.StudentT.dist(nu, mu, sigma=sigma)),
    lambda mu, sigma, _: np.exp(mu + sigma**2 / 2),
    centre="median",
    sigma=scale("the scale of the outcome's logarithm"),
    shape=TailWeight(Limit("lognormal", "this is the lognormal limit.")),
    no_mean=lambda mu, sigma, nu: nu < np.inf,
    why_no_mean="nu is finite",
)
# SciPy's law of the linked value, and the way back from the link.
REFERENCES = {
    "gumbel_min": (lambda mu, sigma: stats.gumbel_l(mu, sigma), np.positive),
    "log_t": (lambda mu, sigma, nu: stats.t(nu, mu, sigma), np.exp),
}


@pytest.fixture(scope="module")
def added():
    with pytest.MonkeyPatch.context() as patch:
        for family in (GUMBEL, LOG_T):
            patch.setitem(FAMILIES, family.name, family)
        yield


class Example:
    """Values in cells of the linked scale, with their fit."""

    def __init__(self, name):
        self.name, (self.reference, self.unlink) = name, REFERENCES[name]
        rng = np.random.default_rng(0)
        self.x = rng.normal(size=300)
        self.truth = [1, 0.5, 0.7, 3][: 3 + (name == "log_t")]
        self.lower = np.floor(self.law(self.truth).rvs(random_state=rng) * 2) / 2
        self.upper = self.lower + 0.5
        self.table = pd.DataFrame(
            {"x": self.x, "lower": self.unlink(self.lower), "upper": self.unlink(self.upper)}
        )
        self.fit = mle(FORMULA, self.table, name)
        self.estimates = self.fit.summary()["estimate"]

    def law(self, values):
        intercept, slope, *others = values
        return self.reference(intercept + slope * self.x, *others)

    def loglik(self, values):
        law = self.law(values)
        return np.log(law.cdf(self.upper) - law.cdf(self.lower)).sum()


@pytest.fixture(scope="module", params=REFERENCES)
def new(request, added):
    return Example(request.param)


def test_a_new_family_has_scipys_maximum(new):
    options = {"xatol": 1e-7, "fatol": 1e-10}
    best = optimize.minimize(
        lambda values: -new.loglik(values), new.truth, method="Nelder-Mead", options=options
    )
    np.testing.assert_allclose(new.estimates, best.x, rtol=1e-5)
    assert new.fit.loglik == pytest.approx(-best.fun, abs=1e-8)


def test_a_new_family_has_default_priors(new):
    mode = cp.fit(FORMULA, new.table, family=new.name, method="map", seed=1).summary()["estimate"]
    # Weak priors move the mode, but by little.
    assert 0 < new.fit.loglik - new.loglik(mode) < 0.1


def test_a_new_family_predicts_as_scipy_does(new):
    law = new.law(new.estimates)
    for share in (0.01, 0.8):
        found = new.fit.predict(new.table[:5], "quantile", share)["estimate"]
        np.testing.assert_allclose(found, new.unlink(law.ppf(share)[:5]), rtol=1e-9)
    if new.name == "log_t":
        with pytest.raises(NoEstimateError, match="log_t family's nu is finite"):
            new.fit.predict()
    else:
        np.testing.assert_allclose(new.fit.predict()["estimate"], law.mean(), rtol=1e-9)


def test_a_new_family_imputes_from_its_law_within_each_set(new):
    fit = mle(FORMULA, new.table, new.name, fixed=new.estimates.to_dict())
    values = np.asarray(fit.impute(20, seed=0))
    law, linked = new.law(new.estimates), np.log(values) if fit.family.log_link else values
    below, above = law.cdf(new.lower), law.cdf(new.upper)
    shares = (law.cdf(linked) - below) / (above - below)
    assert ((shares > 0) & (shares < 1)).all()
    # By the side of the mode, where a wrong law would err in opposite directions.
    for side in (below < 0.5, below >= 0.5):
        assert stats.kstest(shares[:, side].ravel(), "uniform").pvalue > 0.001


def test_a_new_family_has_a_pymc_model(new):
    model, (intercept, slope) = new.fit.model, new.estimates.iloc[:2]
    point = {"Intercept at the means": intercept + slope * new.x.mean(), "x": slope}
    point |= new.estimates.iloc[2:].to_dict()
    plain = remove_value_transforms(model)
    logp = plain.compile_logp(plain["observed"], mode=Mode("py", None))
    assert logp(point) == pytest.approx(new.loglik(new.estimates), rel=1e-9)


def test_a_new_family_is_saved_and_loaded(new, tmp_path):
    new.fit.save(tmp_path / "fit.cpp")
    loaded = cp.load(tmp_path / "fit.cpp")
    assert loaded.family is FAMILIES[new.name]
    pd.testing.assert_frame_equal(loaded.summary(), new.fit.summary())


@pytest.mark.slow
def test_a_new_family_is_reported_in_its_own_words(new, tmp_path):
    new.fit.report(tmp_path / "fit.html")
    page = (tmp_path / "fit.html").read_text(encoding="utf-8").replace("&#39;", "'")
    family = new.fit.family
    assert f"{family.centre} of the true outcome" in page
    assert family.sigma.meaning.removeprefix("{}") in page
    assert ("close to lognormal" in page) == (family is LOG_T)


def test_a_new_family_reaches_its_limit(added):
    logs = np.linspace(-1, 1, 40)
    with pytest.warns(cp.FitWarning, match="nu runs to infinity: this is the lognormal limit"):
        fit = mle("y ~ 1", {"y": np.exp(logs)}, "log_t")
    assert fit.predict()["estimate"].iloc[0] == pytest.approx(stats.lognorm(logs.std()).mean())


def test_the_exp_of_a_family_is_found_once_and_only_once(added):
    dist = pt.exp(pm.StudentT.dist(3))
    assert recognise(dist)[0] == LOG_T.op
    assert recognise(pt.exp(dist)) is None


def test_a_family_has_the_parameters_of_its_op():
    with pytest.raises(TypeError, match="not those of its op"):
        replace(GUMBEL, sigma=None)


@pytest.mark.parametrize("name", [name for name in FAMILIES if name in LAWS])
def test_a_record_states_its_mean_and_its_centre(name):
    family = FAMILIES[name]
    sigma = 0.4 if family.sigma else 1.0
    law, expected = (
        Law(family, family.own(*np.array([[0.3], [sigma], [4.0]]))),
        LAWS[name](0.3, sigma, 4.0),
    )
    assert law.mean() == pytest.approx(expected.mean())
    centres = {
        "mean": expected.mean(),
        "median": expected.median(),
        "63rd percentile": expected.ppf(1 - 1 / np.e),
    }
    assert centres[family.centre] == pytest.approx(np.exp(0.3) if family.log_link else 0.3)


def test_a_family_is_copied_and_pickled_by_name():
    family = FAMILIES["weibull"]
    assert copy.deepcopy(family) is pickle.loads(pickle.dumps(family)) is family


def gumbel_mean(mu, sigma):
    return mu - np.euler_gamma * sigma


def gumbel_dist(pm, mu, sigma):
    return -pm.Gumbel.dist(-mu, sigma)


@pytest.mark.parametrize("name", ["unlisted", "normal"])
def test_a_family_of_ones_own_is_copied_and_pickled_whatever_its_name(name):
    op = IntervalLogp("extreme_value")
    family = LocationScale(name, op, gumbel_dist, gumbel_mean, sigma=scale("the scale"))
    fit, row = mle("y ~ 1", {"y": [1.0, 2.5, 3.0, 7.0]}, family), {"x": [0]}
    for other in (copy.deepcopy(fit), pickle.loads(pickle.dumps(fit))):
        assert other.family.op == op
        pd.testing.assert_frame_equal(other.predict(row), fit.predict(row))


def test_a_family_that_borrows_a_built_in_name_is_not_saved_as_that_one(tmp_path):
    skewed = replace(FAMILIES["normal"], op=FAMILIES["logistic"].op)
    fit = cp.fit("y ~ 1", {"y": [1.0, 2.0, 4.0, 8.0]}, family=skewed, method="mle")
    with pytest.raises(cp.DataError, match="cannot be saved"):
        fit.save(tmp_path / "fit.nc")

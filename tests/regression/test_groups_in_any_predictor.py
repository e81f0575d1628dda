"""Group terms in the formula of sigma, of a shape or of a cured share."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import integrate, optimize, special, stats

import coarse_pp as cp
from coarse_pp.families.spelling import get_family
from coarse_pp.formula.reader import read_dataset
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.posterior import HierarchySampler
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")


def simulate(rows=240, labs=12, seed=0):
    rng = np.random.default_rng(seed)
    lab, x = np.arange(rows) % labs, rng.normal(size=rows)
    levels, widths, cures = rng.normal(size=(3, labs))[:, lab]
    y = 1 + 0.5 * x + 0.6 * levels + np.exp(0.6 * widths) * rng.normal(size=rows)
    time = np.where(rng.random(rows) < special.expit(cures), np.inf, rng.weibull(1.5, rows))
    table = {"lab": lab, "x": x, "y": y, "amount": np.exp(y), "grade": np.digitize(y, [0, 1, 2])}
    table |= {"time": time.clip(max=4), "event": time < 4, "cause": rng.choice(["a", "b"], rows)}
    return pd.DataFrame(table)


def over_groups(function):
    return integrate.quad(lambda z: function(z) * stats.norm.pdf(z), -9, 9)[0]


@pytest.fixture(scope="module")
def fit():
    return cp.fit("y ~ x", simulate(), family="normal", sigma="~ (1 | lab)", method="mle")


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + (1 | lab)"])
def test_the_sampled_density_has_the_right_gradient(formula):
    dataset = read_dataset(formula, simulate(48, 4), formulas={"sigma": "~ (1 + x | lab)"})
    hierarchy = Hierarchy.of(Start.of(Regression(get_family("normal"), dataset), {}), {})
    bound, _ = HierarchySampler(hierarchy)._pilot(
        default_priors(hierarchy.start, set(), hierarchy.bases)
    )
    transport, size = bound.transport, hierarchy.size
    at = np.append(transport.quadratic.point + 0.1, bound.signs)
    wanted = optimize.approx_fprime(at, lambda x: transport(x[:size], x[size:])[0], 1e-7)
    slopes = np.concatenate(transport(at[:size], at[size:])[1:])
    np.testing.assert_allclose(slopes, wanted, rtol=1e-3, atol=1e-4)


def test_the_likelihood_is_the_integral_over_each_lab(fit):
    intercept, slope, level, sd = fit.summary().estimate
    assert list(fit.summary().index[2:]) == ["log_sigma:Intercept", "log_sigma:sd(lab)"]
    z, wanted = np.linspace(-8, 8, 801), 0
    for _, rows in simulate().groupby("lab"):
        errors = (rows.y - intercept - slope * rows.x).to_numpy()[:, None]
        logs = stats.norm.logpdf(errors, 0, np.exp(level + sd * z)).sum(axis=0)
        wanted += special.logsumexp(logs + stats.norm.logpdf(z), b=z[1] - z[0])
    assert fit.loglik == pytest.approx(wanted, abs=2e-3)


def test_a_known_lab_has_its_own_sigma_and_another_is_averaged_over(fit):
    intercept, _, level, sd = fit.summary().estimate
    own, rows = fit.group_effects().estimate.iloc[3], {"x": [0, 0], "lab": [3, 99]}

    def below(effect):
        return stats.norm.cdf(3, intercept, np.exp(level + effect))

    found = fit.predict(rows, "cdf", at=3).estimate
    assert list(found) == pytest.approx([below(own), over_groups(lambda z: below(sd * z))], 1e-5)
    assert fit.predict(rows, "cdf", at=3, groups="zero").estimate[1] == pytest.approx(below(0))
    density = over_groups(lambda z: stats.norm.pdf(3, intercept, np.exp(level + sd * z)))
    assert fit.score({"x": [0], "lab": [99], "y": [3]}) == pytest.approx(np.log(density), abs=1e-3)


def test_the_effects_stay_with_sigma_when_saved(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    rows = {"x": [0], "lab": [3]}
    found = cp.load(tmp_path / "fit.nc").predict(rows, "quantile", at=0.9)
    pd.testing.assert_frame_equal(found, fit.predict(rows, "quantile", at=0.9))


def test_a_parameter_has_each_effect_once():
    with pytest.raises(cp.DataError, match="Two terms let Intercept vary by lab"):
        cp.fit("y ~ x", simulate(), family="normal", sigma="~ (1 | lab) + (x | lab)")


@pytest.mark.slow
def test_effects_on_mu_and_sigma_are_both_averaged_over():
    fit = cp.fit("y ~ (1 | lab)", simulate(), family="normal", sigma="~ (1 | lab)", method="mle")
    intercept, level, between, sd = fit.summary().estimate

    def below(value):
        return over_groups(
            lambda z: stats.norm.cdf(value, intercept, np.hypot(between, np.exp(level + sd * z)))
        )

    assert fit.average("cdf", at=3).estimate.item() == pytest.approx(below(3), abs=1e-4)
    upper = fit.predict({"lab": ["other"]}, "quantile", at=0.95).estimate.item()
    assert below(upper) == pytest.approx(0.95, abs=1e-4)
    new, typical = (
        fit.predict({"lab": [0]}, "quantile", at=0.95, groups=each) for each in ("new", "zero")
    )
    assert new.std_error.item() > 2 * typical.std_error.item()


@pytest.mark.slow
def test_a_lognormal_whose_sigma_varies_has_no_mean_over_groups():
    fit = cp.fit("amount ~ 1", simulate(), family="lognormal", sigma="~ (1 | lab)", method="mle")
    with pytest.raises(cp.NoEstimateError, match="groups='zero'"):
        fit.predict({"lab": [99]}, "mean")
    assert np.isfinite(fit.predict({"lab": [3]}, "mean").estimate.item())


@pytest.mark.slow
def test_the_cured_share_is_averaged_over_centres():
    formulas = {"cure": "~ (1 | lab)"}
    table, family = simulate(600), "cured(weibull)"
    fit = cp.fit("surv(time, event) ~ 1", table, family=family, formulas=formulas, method="mle")
    level, sd = fit.summary().estimate[["logit_cure:Intercept", "logit_cure:sd(lab)"]]
    wanted = over_groups(lambda z: special.expit(level + sd * z))
    assert fit.predict({"lab": [99]}, "cured").estimate.item() == pytest.approx(wanted, abs=1e-5)


@pytest.mark.slow
def test_the_posterior_is_that_of_the_pymc_model():
    fit = cp.fit("y ~ x + (1 | lab)", simulate(), family="normal", sigma="~ (1 | lab)", seed=0)
    assert fit.problems == []
    posterior = pm.sample(model=fit.model, random_seed=0, target_accept=0.95).posterior
    for name, row in fit.summary().iterrows():
        assert abs(posterior[name].mean() - row.estimate) < 0.15 * row.std_error, name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "options", "names"),
    [
        ("grade ~ x", {"family": "ordinal"}, ["log_sigma:sd(lab)"]),
        (
            "surv(time, event, cause=cause) ~ 1",
            {"family": "weibull"},
            ["a:log_sigma:sd(lab)", "b:log_sigma:sd(lab)"],
        ),
    ],
)
def test_other_kinds_of_outcome_take_effects_on_sigma(formula, options, names):
    table = simulate().assign(cause=lambda t: t.cause.where(t.event))
    fit = cp.fit(formula, table, sigma="~ (1 | lab)", method="map", **options)
    assert list(fit.summary().index[-len(names) :]) == names
    at = {} if "grade" in formula else {"kind": "survival", "at": 1}
    assert fit.predict({"x": [0]}, **at).estimate.between(0, 1).all()

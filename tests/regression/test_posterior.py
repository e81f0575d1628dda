import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats

import coarse_pp as cp
from tests.cases import assert_matches, case, prior_arguments, read

QUIET = {"seed": 0, "progressbar": False}
SMALL = pd.DataFrame(
    {"lower": [-np.inf, -np.inf, 0, 1, 1, 2.5, 3], "upper": [0, 1, 1, 2, 3, 2.5, np.inf]}
)


def lung(method="map", **options):
    table = case("lung_weibull")[0]
    formula = "interval(lower, upper) ~ age + sex"
    return cp.fit(formula, table, family="weibull", method=method, **options)


def assert_is_pymc_s_map(fit):
    found = pm.find_MAP(
        model=fit.model,
        jitter=False,
        return_inferencedata=True,
        progressbar=False,
        options={"ftol": 1e-15, "gtol": 1e-10},
    )
    for name, row in fit.summary().loc[fit.vcov.index].iterrows():
        assert found.posterior[name].item() == pytest.approx(row.estimate, abs=1e-4 * row.std_error)


def test_map_equals_pymc_s_under_default_priors():
    assert_is_pymc_s_map(lung(sigma="~ sex"))


def test_map_equals_pymc_s_under_a_user_s_priors():
    priors = {
        "Intercept": pm.StudentT.dist(3, 6, sigma=1),
        "sex": pm.Uniform.dist(-1, 0),
        "sigma": pm.HalfNormal.dist(0.2),
    }
    fit = lung(priors=priors)
    assert fit.priors["sigma"] == "HalfNormal(0.2)"
    assert_is_pymc_s_map(fit)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mroz_tobit", {}),
        ("tobin_tobit", {"family": "student_t", "fixed": {"age": 0.1}}),
        ("cracks_weibull", {"weights": "count"}),
        ("nh4_gamma", {"priors": {"shape": pm.Normal.dist(1, 0.1)}}),
        ("gehan_exponential", {"method": "mle"}),
        ("veteran_loglogistic", {"priors": {"celltype": pm.Normal.dist(0, 0.1)}}),
        ("nh4_lognormal", {"priors": {"week": pm.Gamma.dist(3, 100)}}),
    ],
)
@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
def test_map_equals_pymc_s_for_every_family(name, options):
    table, expected = case(name)
    options = {"family": expected["family"], "method": "map", **options}
    assert_is_pymc_s_map(cp.fit(f"interval(lower, upper) ~ {expected['rhs']}", table, **options))


def test_map_under_flat_priors_is_the_mle():
    flat = dict.fromkeys(["Intercept", "age", "sex"], pm.Flat.dist())
    fit = lung(priors=flat | {"sigma": pm.HalfFlat.dist()})
    assert_matches(fit, case("lung_weibull")[1])


def test_a_mode_on_the_edge_of_a_prior_is_reported():
    with pytest.warns(cp.FitWarning, match="age is on the edge"):
        summary = lung(priors={"age": pm.HalfNormal.dist(1)}).summary()
    held = lung(fixed={"age": 0}).uncertainty.table.estimate
    np.testing.assert_allclose(summary.estimate[held.index], held, atol=1e-4)
    assert summary.lower["age"] == 0


@pytest.mark.parametrize("mean", [-3.0, -0.2, 0.4, 2.0])
def test_a_laplace_prior_soft_thresholds(mean):
    priors, y = {"Intercept": pm.Laplace.dist(0, 0.5)}, mean + np.array([-1, 0, 0, 1])
    fit = cp.fit(
        "y ~ 1", {"y": y}, family="normal", method="map", priors=priors, fixed={"sigma": 1}
    )
    expected = np.sign(mean) * max(abs(mean) - 1 / (0.5 * len(y)), 0)
    assert fit.summary().estimate["Intercept"] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    "prior", [3.0, pm.Poisson.dist(1), pm.Normal.dist([0, 1]), pm.Normal.dist(pm.Normal.dist())]
)
def test_an_unusable_prior_is_named(prior):
    with pytest.raises(cp.DataError, match="prior for 'age'"):
        lung(priors={"age": prior})


@pytest.mark.parametrize("own", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_posterior_matches_numerical_integration(own):
    priors = {"Intercept": pm.Uniform.dist(0.5, 4), "sigma": pm.HalfNormal.dist(2)} if own else {}
    fit = cp.fit(
        "interval(lower, upper) ~ 1", SMALL, family="normal", priors=priors, draws=3000, **QUIET
    )
    edges = np.linspace(*((0.5, 4) if own else (-30, 30)), 1201)
    mu, sigma = np.meshgrid((edges[1:] + edges[:-1]) / 2, np.geomspace(0.05, 200, 500))
    if own:
        density = stats.halfnorm.pdf(sigma, scale=2)
    else:
        # The defaults as the fit shows them.
        student, (log_m, log_s) = prior_arguments(fit).values()
        density = stats.t.pdf(mu, *student) * stats.lognorm.pdf(sigma, log_s, scale=np.exp(log_m))
    law, density = stats.norm(mu, sigma), density * sigma
    for lower, upper in SMALL.to_numpy():
        density *= law.pdf(lower) if lower == upper else law.cdf(upper) - law.cdf(lower)
    density /= density.sum()
    for name, grid, scale in (("Intercept", mu, np.tanh), ("sigma", sigma, np.log)):
        for power in (1, 2):
            draws = scale(fit.draws[name]) ** power
            error = draws.std() / np.sqrt(az.ess(draws, method="mean"))
            assert abs(draws.mean() - np.sum(density * scale(grid) ** power)) < 4 * error
    assert fit.problems == []


@pytest.mark.slow
def test_the_same_seed_gives_the_same_draws_on_any_number_of_cores():
    first = lung("nuts", progressbar=False, cores=1)
    second = lung("nuts", progressbar=False, cores=2, seed=first.seed)
    pd.testing.assert_frame_equal(first.summary(), second.summary(), check_exact=True)


def test_idata_serves_arviz():
    fit = lung("nuts", **QUIET)
    theirs, ours = az.summary(fit.idata, round_to="none"), fit.summary().loc[fit.vcov.index]
    for column, name in (("estimate", "mean"), ("ess_bulk", "ess_bulk"), ("r_hat", "r_hat")):
        np.testing.assert_allclose(ours[column], theirs.loc[ours.index, name])
    # Four parameters cost about four units of log-likelihood.
    assert az.loo(fit.idata).elpd == pytest.approx(fit.loglik - 4, abs=1)


def test_fractional_weights_leave_no_log_likelihood_to_mislead_loo():
    survey = cp.Survey(weights=np.linspace(1, 2, len(SMALL)))
    fit = cp.fit("interval(lower, upper) ~ 1", SMALL, family="normal", survey=survey, **QUIET)
    assert "log_likelihood" not in fit.idata.children


def test_too_few_draws_are_a_warning_and_a_problem():
    with pytest.warns(cp.FitWarning) as caught:
        fit = lung("nuts", draws=20, **QUIET)
    assert [str(warning.message) for warning in caught] == fit.problems
    assert any("effective sample size" in problem for problem in fit.problems)


@pytest.mark.slow
def test_nuts_fits_under_the_prior_where_there_is_no_mle():
    table = read("degenerate/level_censored.csv")
    with pytest.warns(cp.FitWarning) as caught:
        fit = cp.fit("interval(lower, upper) ~ x + g", table, family="lognormal", **QUIET)
    assert "g runs to +infinity" in str(caught[0].message)
    assert fit.summary().lower["g"] > 0


@pytest.mark.slow
def test_no_chain_sticks_when_every_row_is_censored():
    rng = np.random.default_rng(0)
    table = {"t": rng.lognormal(size=200), "x": rng.normal(size=200), "event": np.zeros(200)}
    with pytest.warns(cp.FitWarning):
        fit = cp.fit("surv(t, event) ~ x", table, family="weibull", **QUIET)
    assert fit.diagnostics.max_r_hat < 1.05


def test_map_finds_the_peak_of_a_shrinkage_prior():
    y, priors = 3 + np.array([-1.0, 1]).repeat(2), {"Intercept": pm.Cauchy.dist(0, 1e-5)}
    fit = cp.fit(
        "y ~ 1", {"y": y}, family="normal", method="map", priors=priors, fixed={"sigma": 1}
    )
    assert abs(fit.summary().estimate["Intercept"]) < 1e-8


@pytest.mark.parametrize("prior", [pm.HalfNormal.dist(1), pm.HalfFlat.dist()])
def test_map_stops_at_a_sign_constraint_that_the_data_oppose(prior):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    table = {"x": x, "y": noise - 2 * x}
    with pytest.warns(cp.FitWarning, match="x is on the edge"):
        fit = cp.fit("y ~ x", table, family="normal", method="map", priors={"x": prior})
    assert fit.summary().estimate["x"] == pytest.approx(0, abs=1e-7)

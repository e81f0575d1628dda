import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import coarse_pp as cp
from tests.cases import case, numbers

FORMULA = "interval(lower, upper) ~ x"
LAWS = {
    "normal": lambda mu, sigma: stats.norm(mu, sigma),
    "logistic": lambda mu, sigma: stats.logistic(mu, sigma),
    "student_t": lambda mu, sigma, nu=3: stats.t(nu, mu, sigma),
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "loglogistic": lambda mu, sigma: stats.fisk(1 / sigma, scale=np.exp(mu)),
    "weibull": lambda mu, sigma: stats.weibull_min(1 / sigma, scale=np.exp(mu)),
    "exponential": lambda mu, _=None: stats.expon(scale=np.exp(mu)),
    "gamma": lambda mu, shape: stats.gamma(shape, scale=np.exp(mu) / shape),
}


def simulate(family, seed, rows=200):
    """Return a table that mixes exact, binned, left-censored and right-censored rows."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = LAWS[family](1 + x / 2, 0.8).rvs(random_state=rng)
    exact, (low, high) = rng.random(rows) < 0.3, np.quantile(y, [0.1, 0.85])
    lower, upper = np.where(exact, y, np.floor(y)), np.where(exact, y, np.ceil(y))
    lower, upper = np.where(y < low, -np.inf, lower), np.where(y < low, low, upper)
    lower, upper = np.where(y > high, high, lower), np.where(y > high, np.inf, upper)
    return pd.DataFrame({"lower": lower, "upper": upper, "x": x})


def scipy_loglik(family, table, values):
    law = LAWS[family](values[0] + values[1] * table.x, *values[2:])
    exact = table.lower == table.upper
    masses = np.where(
        exact, law.pdf(table.upper.where(exact, 1)), law.cdf(table.upper) - law.cdf(table.lower)
    )
    return np.log(masses).sum()


@pytest.mark.parametrize("family", LAWS)
def test_mle_and_errors_match_a_likelihood_built_from_scipy(family):
    from statsmodels.tools.numdiff import approx_fprime, approx_hess

    table = simulate(family, 1)
    fit = cp.fit(FORMULA, table, family=family, method="mle")
    estimate, error = fit.summary().loc[fit.vcov.index, ["estimate", "std_error"]].to_numpy().T

    def loglik(values):
        return scipy_loglik(family, table, values)

    assert fit.loglik == pytest.approx(loglik(estimate), abs=1e-9)
    np.testing.assert_allclose(approx_fprime(estimate, loglik, centered=True) * error, 0, atol=1e-6)
    covariance = np.linalg.inv(-approx_hess(estimate, loglik))
    np.testing.assert_allclose(error, np.sqrt(np.diag(covariance)), rtol=1e-4)


@settings(max_examples=25)
@given(
    st.sampled_from(list(LAWS)),
    st.sampled_from(["mle", "map"]),
    st.integers(0, 1000),
    st.sampled_from([1e-8, 3.0, 1e8]),
)
@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
def test_counts_row_order_and_units_change_nothing(family, method, seed, unit):
    table = simulate(family, seed, rows=60)
    table["count"] = np.random.default_rng(seed).integers(1, 4, len(table))
    counted = cp.fit(FORMULA, table, family=family, method=method, weights="count")
    expanded = table.loc[table.index.repeat(table["count"])].sample(frac=1, random_state=seed)
    fit = cp.fit(FORMULA, expanded.assign(x=expanded.x * unit), family=family, method=method)
    summary = numbers(fit)
    summary.loc["x"] *= unit
    np.testing.assert_allclose(summary, numbers(counted), rtol=1e-5, atol=1e-7)
    assert fit.loglik == pytest.approx(counted.loglik, abs=1e-6)


def test_nu_at_infinity_gives_the_normal_limit():
    y = np.random.default_rng(0).uniform(size=100)
    with pytest.warns(cp.FitWarning, match="nu runs to infinity.*normal limit"):
        summary = cp.fit("y ~ 1", {"y": y}, family="student_t", method="mle").summary()
    np.testing.assert_allclose(summary.estimate, [y.mean(), y.std(), np.inf])
    np.testing.assert_allclose(summary.std_error[:2], y.std() / np.sqrt([100, 200]))


def test_student_t_finds_the_highest_of_several_modes():
    y = np.r_[np.linspace(-0.3, 0.3, 5), np.linspace(9.7, 10.3, 7), 5.0, -40]
    fixed = {"nu": 1, "sigma": 0.2}
    fit = cp.fit("y ~ 1", {"y": y}, family="student_t", method="mle", fixed=fixed)
    grid = np.linspace(-45, 15, 60_001)
    logliks = stats.cauchy.logpdf(y, grid[:, None], 0.2).sum(axis=1)
    assert fit.summary().estimate["Intercept"] == pytest.approx(grid[logliks.argmax()], abs=1e-3)


def test_two_equally_good_modes_are_reported():
    y, fixed = [-5.1, -5, -4.9, 4.9, 5, 5.1], {"nu": 1, "sigma": 0.2}
    with pytest.warns(cp.FitWarning, match="second solution.*Intercept"):
        cp.fit("y ~ 1", {"y": y}, family="student_t", method="mle", fixed=fixed)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_student_t_shrugs_off_a_gross_outlier(method):
    table = simulate("student_t", 2)
    table.loc[0, ["lower", "upper"]] = 1e15
    fit = cp.fit(FORMULA, table, family="student_t", method=method)
    best = optimize.minimize(
        lambda v: -scipy_loglik("student_t", table, v), [1, 0.5, 0.8, 2], method="Nelder-Mead"
    )
    summary = fit.summary()
    assert (abs(summary.estimate - best.x) < 0.5 * summary.std_error).all()


@pytest.mark.parametrize(("shift", "sigma"), [(0, 1e5), (1e11, 1)])
def test_a_known_sigma_gives_least_squares_at_any_scale(shift, sigma):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    table = {"x": x, "y": shift + x + noise}
    fit = cp.fit("y ~ x", table, family="normal", method="mle", fixed={"sigma": sigma})
    row = fit.summary().loc["x"]
    assert row.estimate == pytest.approx(np.polyfit(x, x + noise, 1)[0], abs=1e-4)
    assert row.std_error == pytest.approx(sigma / x.std() / np.sqrt(200))


def test_a_fixed_coefficient_is_an_offset():
    table = simulate("weibull", 3)
    fit = cp.fit(FORMULA, table, family="weibull", method="mle", fixed={"x": 0.25})
    offset = cp.fit("interval(lower, upper) ~ offset(x / 4)", table, family="weibull", method="mle")
    pd.testing.assert_frame_equal(fit.summary().drop("x"), offset.summary())
    assert list(fit.summary().loc["x"]) == [0.25, 0, 0.25, 0.25, "fixed"]


@pytest.mark.parametrize("method", ["mle", "map", "nuts"])
def test_with_everything_fixed_the_fit_evaluates_the_likelihood(method):
    table, fixed = simulate("gamma", 4), {"Intercept": 1, "x": 0.4, "shape": 2}
    fit = cp.fit(FORMULA, table, family="gamma", method=method, fixed=fixed)
    assert fit.loglik == pytest.approx(scipy_loglik("gamma", table, [1, 0.4, 2]), abs=1e-9)


def test_the_responses_are_spellings_of_intervals():
    table, expected = case("lung_weibull")
    table = table.assign(time=table.lower, died=table.upper.notna())
    fit = cp.fit("surv(time, died) ~ age + sex", table, family="weibull", method="mle")
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    table, expected = case("tobin_tobit")
    fit = cp.fit("censored(upper, lower=0) ~ age + quant", table, family="normal", method="mle")
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    table, expected = case("chest_binned")
    table["chest"] = table.lower + 0.5
    fit = cp.fit("rounded(chest, 1) ~ 1", table, family="normal", method="mle", weights="count")
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)


def test_default_priors_leave_a_raw_polynomial_alone():
    rng = np.random.default_rng(5)
    year = rng.uniform(1990, 2020, 100)
    table = {"year": year, "y": (year - 2005) ** 2 / 50 + rng.normal(size=100)}
    mle, map_ = (
        cp.fit("y ~ year + I(year**2)", table, family="normal", method=method).summary()
        for method in ("mle", "map")
    )
    assert (abs(map_.estimate - mle.estimate) < 0.2 * mle.std_error).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": None}, "Choose a family.*lognormal"),
        ({"family": "wiebull"}, "Did you mean 'weibull'"),
        ({"method": "mcmc"}, "no method 'mcmc'"),
        ({"fixed": {"sigam": 1}}, "Did you mean 'sigma'"),
        ({"fixed": {"sigma": 0}}, "positive"),
        ({"fixed": {"x": "a"}}, "finite number"),
        ({"priors": {"z": None}}, "'z', which is not a parameter"),
        ({"priors": {"x": 1}, "method": "mle"}, "uses no priors"),
        ({"priors": {"x": 1}, "fixed": {"x": 1}}, "cannot also have a prior"),
        ({"family": "gamma", "sigma": "~ x"}, "does not apply"),
        ({"draws": 0}, "draws must be"),
        ({"draws": 10**9}, "at most"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(cp.DataError, match=message):
        cp.fit(FORMULA, simulate("weibull", 0), **{"family": "weibull", **options})


def test_a_column_cannot_take_a_parameter_s_name():
    with pytest.raises(cp.DataError, match="named 'sigma'"):
        cp.fit("y ~ sigma", {"y": [1, 2, 4], "sigma": [1, 3, 2]}, family="normal", method="mle")


def test_an_mle_does_not_load_pymc():
    script = (
        "import sys, coarse_pp as cp;"
        "cp.fit('y ~ 1', {'y': [1, 2, 4]}, family='normal', method='mle');"
        "assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)

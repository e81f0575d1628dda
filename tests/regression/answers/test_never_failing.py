"""Every answer about distributions in which some never fail. All data are simulated."""

from functools import cache

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from scipy.special import expit

import coarse_pp as cp
from coarse_pp.families import Parameter, Univariate
from coarse_pp.families.standard import FAMILIES
from coarse_pp.regression.answers.law import Law

pytestmark = pytest.mark.filterwarnings("error")
NAMES, ROWS, END = ["cured(weibull)", "gompertz"], pd.DataFrame({"x": [-1.0, 0, 1.5]}), 8.0


class BareWeibull(Univariate):
    """It has no formula for its quantiles."""

    name, floor, parameters = "bare", 0.0, (Parameter("mu"), Parameter("sigma", "log"))

    def masses(self, sets, values):
        return FAMILIES["weibull"].masses(sets, values)


def survival(name, values, x, t):
    if name == "gompertz":
        return np.exp(-np.exp(values[0] + values[1] * x) * np.expm1(values[2] * t) / values[2])
    cure = expit(values[3] + values[4] * x)
    return cure + (1 - cure) * np.exp(-((t / np.exp(values[0] + values[1] * x)) ** (1 / values[2])))


def simulate(name, rows=400):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=rows), rng.exponential(size=rows)
    if name == "gompertz":
        with np.errstate(divide="ignore"):
            time = -np.log1p(-np.minimum(z / np.exp(0.1 - 0.5 * x), 1))
    else:
        time = np.where(rng.random(rows) < expit(x - 0.7), np.inf, np.exp(0.2 * x) * z**0.7)
    return pd.DataFrame({"time": time.clip(max=END), "x": x})


@cache
def fitted(name, rows=400):
    options = {"formulas": {"cure": "~ x"}} if "cured" in name else {}
    formula = f"censored(time, upper={END}) ~ x"
    fit = cp.fit(formula, simulate(name, rows), family=name, method="mle", draws=128, **options)
    values = fit.summary().estimate.to_numpy()
    return fit, lambda x, t: survival(name, values, x, t)


def quantile(curve, share, given=0.0):
    wanted = (1 - share) * curve(given)
    if curve(1e9) >= wanted:
        return np.inf
    return optimize.brentq(lambda t: curve(t) - wanted, given, 1e3, xtol=1e-13)


@pytest.mark.parametrize("given", [None, 0.5, 6.0, 300.0])
@pytest.mark.parametrize("name", NAMES)
def test_rows_and_their_population(name, given):
    (fit, of_rows), past = fitted(name), given or 0.0
    curves = [lambda t, x=x: of_rows(x, t) for x in ROWS.x]
    curves.append(lambda t: of_rows(ROWS.x.to_numpy(), t).mean())

    def check(kind, at, wanted):
        options = {"given": given, "intervals": "wald"}
        found = fit.predict(ROWS, kind, at, **options), fit.average(kind, at, data=ROWS, **options)
        assert_allclose(pd.concat(found).estimate, [*map(wanted, curves)], 1e-6, 1e-9)

    check("cured", None, lambda s: s(1e9) / s(past))
    check("survival", np.inf, lambda s: s(1e9) / s(past))
    check("cdf", past + 1, lambda s: 1 - s(past + 1) / s(past))
    check("hazard", past + 1, lambda s: np.log(s(past + 0.9999) / s(past + 1.0001)) / 2e-4)
    for share in (0.001, 0.4, 0.7, 0.99):
        check("quantile", share, lambda s, share=share: quantile(s, share, past))
    for at in (past + 0.1, past + 50):
        check("restricted_mean", at, lambda s, b=at: past + integrate.quad(s, past, b)[0] / s(past))
    check("restricted_mean", np.inf, lambda _: np.inf)


@pytest.mark.parametrize("name", NAMES)
def test_there_is_no_mean(name):
    fit = fitted(name)[0]
    for kind, given in [("mean", None), ("remaining_life", 1), ("gini", None)]:
        with pytest.raises(cp.NoEstimateError, match=r"never ha.*kind='restricted_mean'"):
            fit.average(kind, given=given)


@pytest.mark.parametrize("rows", [400, pytest.param(20_000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", NAMES)
def test_a_quantiles_interval_reaches_infinity_when_the_cured_shares_does(name, rows):
    fit, row = fitted(name, rows)[0], {"x": [0.0]}
    cured, error = fit.predict(row, "cured").iloc[0, :2]
    found = fit.predict(row, "quantile", 1 - cured + error * np.array([-3, -1, 1, 3]))
    is_finite = np.isfinite(found[["upper", "estimate", "lower"]]).to_numpy()
    assert is_finite.tolist() == [[1, 1, 1], [0, 1, 1], [0, 0, 1], [0, 0, 0]]
    assert not found.isna().any(axis=None) and np.isinf(found.std_error.iloc[2:]).all()
    for method in ("wald", "profile"):
        plain = fit.predict(row, "quantile", 1 - cured + error, intervals=method)
        assert plain.lower.item() <= found.lower.iloc[2]
    assert (
        fit.predict(row, "quantile", 1 - cured - error, intervals="profile").upper.item() == np.inf
    )


def test_a_contrast_of_infinite_medians_is_undefined():
    fit = fitted(NAMES[0])[0]
    found = fit.contrast({"x": (2, 3)}, "median").iloc[0]
    assert np.isnan(found.estimate) and (found.lower, found.upper) == (-np.inf, np.inf)
    assert fit.contrast({"x": (-1, 3)}, "median").iloc[0].lower == np.inf
    cured = fit.predict({"x": [-1, 3]}, "cured").estimate
    assert fit.contrast({"x": (-1, 3)}, "cured").estimate.item() == pytest.approx(np.ptp(cured))


@pytest.mark.parametrize("name", NAMES)
def test_imputations_residuals_and_replicates(name):
    (fit, curve), table = fitted(name), simulate(name)
    values, is_open = fit.impute(40, seed=0), (table.time == END).to_numpy()
    assert np.all(values[:, ~is_open] == table.time[~is_open].to_numpy())
    assert np.all(values[:, is_open] > END) and not np.any((values > 1e3) & (values < np.inf))
    wanted = (curve(table.x, 1e9) / curve(table.x, END))[is_open].mean()
    assert np.isinf(values[:, is_open]).mean() == pytest.approx(wanted, abs=0.005)
    assert stats.kstest(fit.residuals(seed=0), "norm").pvalue > 0.01
    assert fit.family_check().p_value > 0.01
    censored = np.mean([each.upper == np.inf for each in fit.replicate(20, seed=0)])
    assert censored == pytest.approx(is_open.mean(), abs=0.03)


def test_information_lost_is_the_variance_that_exact_data_would_save():
    rng, options = np.random.default_rng(0), {"family": "cured(weibull)", "method": "mle"}
    time = np.where(rng.random(4000) < 0.3, np.inf, rng.weibull(1.5, 4000))
    fits = [
        cp.fit("surv(t, seen) ~ 1", {"t": np.minimum(time, ends), "seen": time < ends}, **options)
        for ends in (rng.uniform(0, 4, 4000), 1e3)
    ]
    coarse, exact = (each.summary().std_error ** 2 for each in fits)
    lost = fits[0].information_lost()
    assert_allclose(lost, (1 - exact / coarse)[lost.index], atol=0.03)
    assert_allclose(fits[1].information_lost(), 0, atol=1e-6)


def test_replicates_of_exact_data_censor_those_who_never_fail():
    time = np.random.default_rng(0).exponential(size=30)
    fit = cp.fit("t ~ 1", {"t": time}, family="gompertz", method="mle", fixed={"shape": -0.5})
    ends = np.vstack(fit.replicate(5, seed=0))
    assert set(ends[ends[:, 1] == np.inf, 0]) == {time.max()}


def test_a_base_without_quantiles_is_searched():
    values, shares = [np.array([0.1, 0.5]), 0.7, np.array([0.2, 0.6])], np.array([[0.3], [0.7]])
    bare, known = (Law(cp.families.cured(each), values) for each in (BareWeibull(), "weibull"))
    assert np.isinf(known.quantile(shares)).sum() == 1
    assert_allclose(bare.quantile(shares), known.quantile(shares))
    assert_allclose(bare.within(1, np.inf, shares), known.within(1, np.inf, shares))
    assert_allclose(bare.restricted_mean(3), known.restricted_mean(3))
    assert_allclose(bare.family.inverse(np.full(2, 0.7), values), known.quantile(0.7))


@pytest.mark.slow
def test_plots_take_infinite_values():
    fit = fitted(NAMES[0])[0]
    assert "Share with time above" in cp.plots.effect(fit, "x", ax=Figure().subplots()).get_ylabel()
    medians = cp.plots.effect(fit, "x", kind="median", ax=Figure().subplots())
    assert np.isfinite(medians.get_ylim()).all()
    check = cp.plots.ppc(fit, ax=Figure().subplots())
    low, high = check.collections[0].get_segments()[-1][:, 0]
    assert low < check.lines[0].get_xdata()[-1] < high < low + 0.2


def test_only_such_families_have_a_cured_share():
    fit = cp.fit("time ~ 1", simulate("gompertz", 20), family="weibull", method="mle")
    with pytest.raises(cp.DataError, match="everyone has the event in the end"):
        fit.predict(kind="cured")


@pytest.mark.slow
@pytest.mark.parametrize("truncation", [None, (1.0, None)])
def test_predictive_draws_in_pymc_are_infinite_for_the_cured(truncation):
    with pm.Model():
        dist = cp.families.cured().to_pymc(0.0, 1.0, 0.3)
        y = cp.Coarse("y", dist, bounds=(np.full(4000, 2.0), None), truncation=truncation)
    wanted = 0.3 / (0.3 + 0.7 * np.exp(-1) if truncation else 1)
    assert np.isinf(pm.draw(y, random_seed=0)).mean() == pytest.approx(wanted, abs=0.025)

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import coarse_pp as cp
from tests.cases import numbers

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
MLE = {"method": "mle", "seed": 1}
ENDS = ["lower", "upper"]
CUTOFF = stats.chi2.ppf(0.95, 1) / 2


def normal_table(rows, predictors, seed=0):
    columns = ["y", *(f"x{at}" for at in range(predictors))]
    values = np.random.default_rng(seed).normal(size=(rows, len(columns)))
    return f"y ~ {' + '.join(columns[1:])}", pd.DataFrame(values, columns=columns)


def censored_table(seed, rows=30):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = np.exp(0.5 * x + rng.normal(size=rows))
    return pd.DataFrame(
        {"x": x, "y": np.maximum(y, np.quantile(y, 0.7)), "low": np.quantile(y, 0.7)}
    )


@pytest.mark.parametrize(("rows", "predictors"), [(8, 1), (15, 3), (30, 20)])
@pytest.mark.parametrize("prob", [0.8, 0.95, 0.99])
def test_exact_normal_rows_get_the_exact_intervals(rows, predictors, prob):
    formula, table = normal_table(rows, predictors)
    found = cp.fit(formula, table, family="normal", **MLE).summary(prob)
    exact = smf.ols(formula, table).fit()
    # The correction is a series, so this is to a few percent of the interval's half-width.
    reach = np.diff(exact.conf_int(1 - prob)) / 2
    assert (abs(found[ENDS][:-1].to_numpy() - exact.conf_int(1 - prob)) < 0.03 * reach).all(
        axis=None
    )
    greatest = np.sqrt(exact.ssr / stats.chi2.ppf((1 - prob) / 2, exact.df_resid))
    least = np.sqrt(exact.ssr / stats.chi2.ppf((1 + prob) / 2, exact.df_resid))
    assert found.upper["sigma"] == pytest.approx(greatest, rel=0.05)
    assert found.lower["sigma"] < least


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_an_interval_holds_the_likelihood_ratio_interval(seed):
    formula, table = "censored(y, lower=low) ~ x", censored_table(seed)
    fit = cp.fit(formula, table, family="lognormal", **MLE)
    logs, limit = np.log(table.y[table.y > table.low]), np.log(table.low[0])
    x_seen, x_below = table.x[table.y > table.low], table.x[table.y <= table.low]

    def loss(a, b, log_sigma):
        seen = stats.norm.logpdf(logs, a + b * x_seen, np.exp(log_sigma)) - logs
        return -seen.sum() - stats.norm.logcdf(limit, a + b * x_below, np.exp(log_sigma)).sum()

    working = fit.summary().iloc[:, [0, 2, 3]].to_numpy(copy=True)
    working[2] = np.log(working[2])
    for at in range(3):
        drops = [
            optimize.minimize(
                lambda rest, at=at, end=end: loss(*np.insert(rest, at, end)),
                np.delete(working[:, 0], at),
            ).fun
            + fit.loglik
            for end in working[at, 1:]
        ]
        assert 0.97 * CUTOFF < min(drops) < 1.5 * CUTOFF


def test_wald_intervals_are_there_on_request_and_for_plentiful_data():
    formula, table = normal_table(5000, 2)
    for rows, is_wald in [(20, False), (5000, True)]:
        fit = cp.fit(formula, table[:rows], family="normal", **MLE)
        wald = fit.summary(intervals="wald")
        reach = stats.norm.ppf(0.975) * wald.std_error["x0"]
        assert wald.upper["x0"] == pytest.approx(wald.estimate["x0"] + reach)
        assert wald.equals(fit.summary()) == is_wald
    with pytest.raises(cp.DataError, match="Did you mean 'profile'"):
        fit.summary(intervals="profil")


def test_the_summary_names_each_kind_of_interval():
    formula, table = normal_table(20, 2)

    def kinds(intervals="profile", **options):
        fit = cp.fit(formula, table, family="normal", fixed={"x1": 0}, **MLE | options)
        return fit.summary(intervals=intervals)["interval"].tolist()

    assert kinds() == ["profile", "profile", "fixed", "profile"]
    assert kinds("wald") == ["wald", "wald", "fixed", "wald"]
    assert kinds(method="nuts", progressbar=False) == [*["posterior"] * 2, "fixed", "posterior"]


def test_intervals_allow_for_lost_degrees_of_freedom_when_profiles_are_too_slow(monkeypatch):
    monkeypatch.setattr("coarse_pp.inference.profile.MOST_SECONDS", 0)
    formula, table = normal_table(200, 100)
    found, exact = (
        cp.fit(formula, table, family="normal", **MLE).summary(),
        smf.ols(formula, table).fit(),
    )
    assert found["interval"].tolist() == ["adjusted wald"] * 101 + ["profile"]
    np.testing.assert_allclose(np.diff(found[ENDS][:-1]), np.diff(exact.conf_int()), rtol=0.03)


@pytest.mark.slow
def test_the_intervals_of_a_mode_are_those_of_its_posterior():
    formula, table = normal_table(10, 3)
    options = {"family": "normal", "seed": 0, "draws": 3000, "progressbar": False}
    mode, drawn = (cp.fit(formula, table, method=m, **options).summary() for m in ("map", "nuts"))
    np.testing.assert_allclose(np.diff(mode[ENDS][:-1]), np.diff(drawn[ENDS][:-1]), rtol=0.05)


def test_intervals_do_not_depend_on_units_order_or_merging():
    formula, table = "censored(y, lower=low) ~ x", censored_table(1)
    twice = numbers(cp.fit(formula, pd.concat([table, table[::-1]]), family="normal", **MLE))
    other = table.assign(x=table.x * 1e6, y=table.y * 1e-3, low=table.low * 1e-3)
    counted = numbers(cp.fit(formula, other, family="normal", weights=np.full(30, 2), **MLE))
    np.testing.assert_allclose(counted.mul([1e3, 1e9, 1e3], axis=0), twice, rtol=1e-5)


def test_a_prediction_has_students_interval_when_each_level_has_its_own_sigma():
    y = np.random.default_rng(0).normal(size=(2, 6)) * [[1], [5]]
    table = pd.DataFrame({"y": y.ravel(), "g": np.repeat(["a", "b"], 6)})
    fit = cp.fit("y ~ 0 + g", table, family="normal", sigma="~ g", **MLE)
    student = np.diff(stats.ttest_1samp(y, 0, axis=1).confidence_interval(), axis=0).ravel()
    np.testing.assert_allclose(np.diff(fit.predict(table[::6])[ENDS]).ravel(), student, rtol=0.08)


def test_a_prediction_has_students_interval():
    formula, table = normal_table(12, 3)
    fit = cp.fit(formula, table, family="normal", draws=10_000, **MLE)
    exact = smf.ols(formula, table).fit().get_prediction().conf_int()
    widths = np.diff(fit.predict()[ENDS]) / np.diff(exact)
    np.testing.assert_allclose(widths, 1, atol=0.05)


def test_a_group_sd_of_zero_still_has_an_upper_end():
    groups, size = 6, 5
    noise = np.random.default_rng(0).normal(size=(groups, size))
    values = noise - 0.6 * noise.mean(axis=1, keepdims=True)
    table = pd.DataFrame({"y": values.ravel(), "g": np.repeat(np.arange(groups), size)})
    row = cp.fit("y ~ 1 + (1 | g)", table, family="normal", **MLE).summary().loc["sd(g)"]

    def height(sd):
        def loss(log_sigma):
            cov = np.exp(2 * log_sigma) * np.eye(size) + sd**2
            return (
                -stats.multivariate_normal(np.full(size, values.mean()), cov).logpdf(values).sum()
            )

        return -optimize.minimize_scalar(loss, (-1, 0)).fun

    assert row["estimate"] == row["lower"] == 0
    assert CUTOFF < height(0) - height(row["upper"]) < 2 * CUTOFF


def test_a_nu_that_may_be_infinite_has_only_a_lower_end():
    table = pd.DataFrame({"y": stats.norm.ppf((np.arange(80) + 0.5) / 80)})
    fit = cp.fit("y ~ 1", table, family="student_t", **MLE)
    row = fit.summary().loc["nu"]
    held = cp.fit("y ~ 1", table, family="student_t", fixed={"nu": row["lower"]}, **MLE)
    assert row["estimate"] == row["upper"] == np.inf
    assert 0.97 * CUTOFF < fit.loglik - held.loglik < 1.5 * CUTOFF


def test_a_correlation_among_three_outcomes_has_fishers_interval():
    cov = np.array([[1, 0.5, 0.3], [0.5, 1, 0.6], [0.3, 0.6, 1]])
    points = np.random.default_rng(0).multivariate_normal(np.zeros(3), cov, 25)
    summary = numbers(cp.fit_gaussian(cp.Boxes(points, points), **MLE))
    student = stats.ttest_1samp(points[:, 2], 0).confidence_interval()
    fisher = stats.pearsonr(points[:, 1], points[:, 2]).confidence_interval()
    np.testing.assert_allclose(summary.loc["mean[2]", ENDS], student, atol=0.05)
    np.testing.assert_allclose(summary.loc["corr[1,2]", ENDS], fisher, atol=0.05)
    assert summary.upper["mean[2]"] >= student.high - 0.005


def test_a_new_group_is_less_certain_than_a_known_one_even_if_sd_is_zero():
    table = pd.DataFrame({"y": np.tile([-1.0, 0.0, 1.0], 5), "g": np.repeat(list("abcde"), 3)})
    fit = cp.fit("y ~ 1 + (1 | g)", table, family="normal", **MLE)
    rows = pd.DataFrame({"g": ["a"]})
    known, new = (np.diff(fit.predict(rows, groups=each)[ENDS]).item() for each in (None, "new"))
    assert new > 1.1 * known
    assert list(fit.summary(intervals="wald").loc["sd(g)", ENDS]) == [0, np.inf]


def test_a_rare_level_is_profiled_however_many_other_rows_there_are():
    def ends(others):
        counts = [*np.random.default_rng(0).poisson(2, others), 1, 0, 0]
        table = pd.DataFrame({"y": counts, "k": ["a"] * others + ["b"] * 3})
        return cp.fit("y ~ 0 + k", table, family="poisson", **MLE).summary()[ENDS].iloc[1]

    np.testing.assert_allclose(ends(6000), ends(60), atol=0.05)


@pytest.mark.slow
def test_components_that_could_swap_keep_finite_intervals_and_pickle():
    values = np.random.default_rng(0).normal(np.repeat([-3, 0, 3], 30))
    fit = cp.fit_mixture(values, 3, method="map", seed=1)
    assert np.isfinite(numbers(fit)).all(axis=None)
    assert pickle.loads(pickle.dumps(fit)).summary().equals(fit.summary())


@pytest.mark.parametrize("seed", range(5))
def test_a_prediction_stays_in_its_interval_beside_a_ridge(seed):
    values = stats.truncnorm.rvs(-0.3, np.inf, 0.3, size=60, random_state=seed)
    table = pd.DataFrame({"y": values, "x": np.resize([-1, 0, 1], 60)})
    fit = cp.fit("y ~ x", table, family="normal", truncation=(0, None), **MLE)
    estimate, _, lower, upper = fit.predict(table[:1], "quantile", at=0.9).iloc[0]
    assert lower < estimate < upper

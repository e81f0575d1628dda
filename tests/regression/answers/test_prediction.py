import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import coarse_pp as cp
from tests.laws import COUNTS, LAWS, fitted_law, held, mle, simulate

FORMULA = "interval(lower, upper) ~ x"


@pytest.mark.parametrize("family", LAWS)
def test_every_kind_matches_scipy(family):
    fit = mle(FORMULA, simulate(family, 400, 0, width=2 if family in COUNTS else 0.5), family)
    new = pd.DataFrame({"x": [-1.0, 0.3, 2.0]})
    law = fitted_law(fit, new.x)
    for kind, at, wanted in [
        ("mean", None, law.mean()),
        *(("quantile", p, law.ppf(p)) for p in (0.01, 0.5, 0.9)),
        *(("cdf", y, law.cdf(y)) for y in (-1, 0, 2, 2.5, np.inf)),
        *(("survival", y, law.sf(y)) for y in (-1, 0, 2, 2.5, 12, np.inf)),
    ]:
        found = fit.predict(new, kind, at)
        assert_allclose(found.estimate, wanted, rtol=1e-7, err_msg=f"{kind} at {at}")
        assert ((found.lower <= found.estimate) & (found.estimate <= found.upper)).all()


def test_the_interval_for_a_mean_is_the_wald_interval():
    fit = mle(FORMULA, simulate("normal", 200, 1))
    wald = fit.summary(0.8).drop(columns="interval").loc["Intercept"]
    found = fit.predict({"x": [0.0]}, prob=0.8).iloc[0]
    assert_allclose(found[["lower", "upper"]], wald[["lower", "upper"]], atol=0.1 * wald.std_error)


def test_rows_stay_aligned():
    table = simulate("normal", 30, 2).set_axis(range(2, 32))
    table.loc[4, "x"] = np.nan
    with pytest.warns(cp.FitWarning, match="left out"):
        fit = mle(FORMULA, table)
    found = fit.predict()
    pd.testing.assert_frame_equal(found, fit.predict(table))
    assert list(found.index[found.estimate.isna()]) == [4]
    assert fit.predict(table.loc[[4]]).isna().all(axis=None)
    many = fit.predict(table, "cdf", [0, 1])
    pd.testing.assert_frame_equal(
        many.xs(1, level="at"), fit.predict(table, "cdf", 1).rename_axis("row")
    )


def test_an_empty_table_has_no_predictions():
    table = simulate("normal", 30, 2).assign(side=["a", "b"] * 15)
    numbers, labels = mle(FORMULA, table), cp.fit("labels(side) ~ x", table, method="mle")
    for predict in (
        numbers.predict,
        lambda rows: numbers.predict(rows, "cdf", [0, 1]),
        labels.predict,
    ):
        pd.testing.assert_frame_equal(predict(table[:0]), predict(table)[:0])
        assert predict({"x": []}).empty


def test_a_mean_that_does_not_exist_is_refused():
    for fit in held("student_t", [0], [1], shape=1), held("loglogistic", [0], [1], sigma=1):
        with pytest.raises(cp.NoEstimateError, match="mean does not exist"):
            fit.predict()
        assert np.isfinite(fit.predict(kind="quantile", at=0.5)).all(axis=None)


def test_draws_without_a_mean_open_the_interval():
    y = stats.fisk(1 / 0.9).ppf((np.arange(40) + 0.5) / 40)
    with pytest.warns(cp.FitWarning, match="may not exist"):
        found = mle("y ~ 1", {"y": y}, "loglogistic").predict().iloc[0]
    assert found.lower < found.estimate < found.upper == np.inf


@pytest.mark.filterwarnings("error")
def test_a_large_and_vague_nu_leaves_quantiles_near_the_normal_ones():
    table = {"y": stats.t(30).ppf((np.arange(300) + 0.5) / 300)}
    fit = mle("y ~ 1", table, "student_t")
    assert fit.summary(intervals="wald").lower["nu"] < 1
    assert_allclose(*(f.predict(kind="quantile", at=0.9) for f in (fit, mle("y ~ 1", table))), 0.05)
    fit.predict()


def test_bad_requests_name_their_cause():
    table = simulate("normal", 40, 3).assign(site=["a", "b"] * 20)
    fit = mle("y ~ site", table)
    for options, message in [
        ({"data": {"site": ["c"]}}, "'c'"),
        ({"data": {"x": [1]}}, "no column 'site'"),
        ({"kind": "quantil"}, "Did you mean 'quantile'"),
        ({"kind": "median", "at": 0.5}, "takes no at"),
        ({"groups": "all"}, "'average', 'zero' and 'new'"),
        ({"kind": "quantile", "at": 50}, "between 0 and 1"),
        ({"kind": "cdf"}, "at must be"),
        ({"at": 0.5}, "takes no at"),
        ({"prob": 95}, "prob must"),
    ]:
        with pytest.raises(cp.DataError, match=message):
            fit.predict(**options)


def test_a_new_group_carries_the_spread_between_groups():
    fit = mle("y ~ x + (1 | g)", simulate("normal", 2000, 4, group_sd=1))
    at = fit.summary().estimate
    new = pd.DataFrame({"x": 0.0, "g": [0, 999, np.nan]})
    known, _, missing = fit.predict(new).to_numpy()
    unseen = fit.predict(new, groups="new").iloc[1]
    wanted = at["Intercept"] * np.array([1, 0, 1, 1]) + np.array([0, 1, -1.96, 1.96]) * at["sd(g)"]
    assert_allclose(unseen, wanted, atol=0.15)
    assert known[3] - known[2] == pytest.approx(2 * 1.96 * at["sigma"] / 10**0.5, rel=0.1)
    assert np.isnan(missing).all()
    assert_allclose(fit.predict({"x": [0.0]}, groups="new").iloc[0], unseen)


@pytest.mark.slow
def test_nuts_gives_posterior_means_and_medians():
    table = simulate("lognormal", 60, 5)
    fit = cp.fit(FORMULA, table, family="lognormal", seed=1, cores=1, progressbar=False)
    law = LAWS["lognormal"](fit.draws["Intercept"], fit.draws["sigma"], None)
    assert fit.predict({"x": [0]}, "cdf", 3).estimate[0] == pytest.approx(law.cdf(3).mean())
    wanted = np.quantile(law.mean(), [0.5, 0.025, 0.975])
    assert_allclose(fit.predict({"x": [0]}).iloc[0].drop("std_error"), wanted, rtol=2e-3)

"""What a fit with a step baseline answers, saves and reports."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import coarse_pp as cp
from coarse_pp.regression.hazards import curves
from tests.cases import case

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
LUNG, FORMULA = case("cox_right")[0], "surv(time, event) ~ age + sex"
VISITS = case("po_interval")[0]


def cox(formula=FORMULA, table=LUNG, family="cox", **options):
    return cp.fit(formula, table, family=family, method="mle", **options)


@pytest.fixture(scope="module")
def fit():
    return cox()


def test_without_predictors_the_answers_are_those_of_nelson_and_aalen():
    fit, times = (
        cox("surv(time, event) ~ 1", family="cox(ties=breslow)"),
        np.unique(LUNG.time[LUNG.event == 1]),
    )
    events = np.array([LUNG.event[LUNG.time == each].sum() for each in times])
    at_risk = np.array([np.sum(LUNG.time >= each) for each in times])
    survival, variances = np.exp(-np.cumsum(events / at_risk)), events / at_risk**2
    found = fit.average("cumulative_hazard", times)
    np.testing.assert_allclose(found.estimate, -np.log(survival))
    np.testing.assert_allclose(found.std_error, np.cumsum(variances) ** 0.5, 1e-4)
    assert fit.average("median").estimate.item() == times[survival <= 0.5][0]
    areas = survival * np.diff(np.append(times, 2000).clip(max=500))
    estimate, error, *_ = fit.average("restricted_mean", 500).to_numpy()[0]
    assert estimate == pytest.approx(times[0] + areas.sum())
    assert error == pytest.approx(np.sqrt(variances @ np.cumsum(areas[::-1])[::-1] ** 2), 0.01)
    inside = (times > 300) & (times <= 400)
    estimate, error, *_ = fit.average("survival", 400, given=300).to_numpy()[0]
    assert estimate == pytest.approx(np.exp(-np.sum(inside * events / at_risk)))
    assert error == pytest.approx(estimate * np.sqrt(inside @ variances), 0.02)


def test_without_predictors_proportional_odds_gives_kaplan_meier():
    found = cox("surv(time, event) ~ 1", family="proportional_odds").average("survival", [100, 400])
    wanted = cp.curves("surv(time, event) ~ 1", LUNG).survival([100, 400])
    np.testing.assert_allclose(found.to_numpy()[:, :2], wanted.to_numpy()[:, :2], 0.01)
    np.testing.assert_allclose(found.estimate, wanted.estimate, 1e-5)


@pytest.mark.parametrize("family", ["cox", "proportional_odds"])
def test_the_kinds_agree_with_the_survival_curve(family):
    table = VISITS.assign(
        lower=np.floor((VISITS.lower - 0.1) / 4) * 4, upper=np.ceil(VISITS.upper / 4) * 4
    )
    fit, rows = cox("interval(lower, upper) ~ sex", table, family), table[:2]
    grid = np.linspace(0, 21, 421)
    survival = fit.predict(rows, "survival", grid).estimate.to_numpy().reshape(2, -1)
    np.testing.assert_allclose(
        fit.predict(rows, "restricted_mean", 21).estimate, np.trapezoid(survival, grid)
    )
    later = 6 + np.trapezoid(survival[:, 120:], grid[120:]) / survival[:, 120]
    np.testing.assert_allclose(fit.predict(rows, "restricted_mean", 21, given=6).estimate, later)
    medians = fit.predict(rows, "median").estimate
    np.testing.assert_allclose(fit.predict(rows.assign(t=medians), "cdf", "t").estimate, 0.5)
    median = fit.average("median").estimate.item()
    assert fit.predict(table, "survival", median).estimate.mean() == pytest.approx(0.5)


def test_merged_steps_and_interpolation_keep_the_areas(fit, monkeypatch):
    exact = pd.concat([fit.predict(LUNG[k : k + 10], "restricted_mean", 500) for k in (0, 10)])
    pd.testing.assert_frame_equal(fit.predict(LUNG, "restricted_mean", 500)[:20], exact, rtol=1e-6)
    table = pd.DataFrame(
        {"time": np.random.default_rng(0).weibull(2, 5000), "x": np.arange(5000) % 2}
    )
    merged = cox("time ~ x", table).predict(table[:2])
    monkeypatch.setattr(curves, "MANY_STEPS", 10_000)
    pd.testing.assert_frame_equal(merged, cox("time ~ x", table).predict(table[:2]), rtol=2e-3)
    assert merged.estimate.mean() == pytest.approx(table.time.mean(), 1e-3)


def test_nothing_is_claimed_past_the_follow_up(fit):
    assert fit.predict(LUNG[:1], "survival", [1022, 1023]).estimate.isna().tolist() == [False, True]
    late = fit.predict(LUNG[:1].assign(age=50, sex="female"), "quantile", 0.88).iloc[0]
    never = fit.predict(LUNG[:1].assign(age=20, sex="female"), "quantile", 0.99).iloc[0]
    assert np.isnan(never.lower)
    assert np.isnan(late.estimate) and 0 < late.lower < late.upper == np.inf
    with pytest.warns(cp.FitWarning, match="beyond the follow-up"):
        assert fit.average("restricted_mean", 1023).estimate.isna().all()
    with pytest.raises(cp.NoEstimateError, match="follow-up ends at 1022"):
        fit.predict()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["cox", "proportional_odds"])
def test_a_design_gives_the_variance_of_the_jackknife(family):
    rng = np.random.default_rng(0)
    table = LUNG.assign(id=np.arange(len(LUNG)) % 25, w=rng.uniform(1, 3, len(LUNG)))

    def answers(weights):
        own = cox(table=table, family=family, survey=cp.Survey(weights=weights, cluster="id"))
        found = [
            own.summary(),
            own.predict(table[:1], "survival", 300),
            own.average("restricted_mean", 400),
        ]
        return pd.concat(found)[["estimate", "std_error"]].to_numpy().T

    estimates, errors = answers(table.w)
    slopes = [
        (answers(table.w * (1 + 1e-3 * (table.id == k)))[0] - estimates) / 1e-3 for k in range(25)
    ]
    np.testing.assert_allclose(errors, np.sqrt(25 * np.var(slopes, axis=0, ddof=1)), 0.03)


def test_ratios_tests_and_scores(fit):
    np.testing.assert_allclose(fit.ratios("hazard").estimate, np.exp(fit.summary().estimate))
    without = cox("surv(time, event) ~ age")
    assert fit.test().statistic["sex"] == pytest.approx(2 * (fit.loglik - without.loglik))
    assert fit.score(LUNG) * len(LUNG) == pytest.approx(fit.loglik)
    assert fit.bic == pytest.approx(2 * np.log(LUNG.event.sum()) - 2 * fit.loglik)
    assert fit.loo().elpd == pytest.approx(fit.loglik - 2, abs=0.5)
    assert cp.compare({"with": fit, "without": without}).index[0] == "with"
    with pytest.raises(cp.DataError, match="different baselines"):
        cp.compare({"cox": fit, "weibull": cox(family="weibull")})


def test_what_needs_a_density_comes_from_a_spline(fit):
    smooth = cp.fit(FORMULA, LUNG, family="cox", method="map")
    pd.testing.assert_frame_equal(
        *(each.predict(LUNG[:2], "hazard", 100) for each in (fit, smooth))
    )
    assert np.all(fit.impute(seed=0) >= LUNG.time.to_numpy())
    assert "Intercept" not in smooth.summary().index
    gaps = (smooth.summary().estimate - fit.summary().estimate) / fit.summary().std_error
    assert gaps.abs().max() < 0.2


@pytest.mark.parametrize("right", ["1", "age + strata(sex)"])
def test_a_saved_fit_answers_alike_and_reports(right, tmp_path):
    fit = cox(f"surv(time, event) ~ {right}")
    fit.save(tmp_path / "fit.nc")
    for other in (cp.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        pd.testing.assert_frame_equal(other.summary(), fit.summary())
        pd.testing.assert_frame_equal(*(each.predict(LUNG[:9], "median") for each in (fit, other)))
    other.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "partial likelihood" in page
    assert ("Are the hazards proportional?" in page) == (right != "1")


@pytest.mark.parametrize("family", ["cox", "spline_hazard"])
def test_an_effect_that_fades_is_noticed_and_can_be_fitted(family):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": rng.choice(["a", "b"], 1500), "x": rng.normal(size=1500)})
    shapes = np.where(table.arm == "a", 1.5, 0.9)
    table["time"] = (rng.exponential(size=1500) * np.exp(-0.3 * table.x)) ** (1 / shapes)
    (problem,) = cox("time ~ arm + x", table, family).problems
    assert "effect of arm (" in problem and "formulas={'log_time': '~ arm'}" in problem
    varying = cox("time ~ arm + x", table, family, formulas={"log_time": "~ arm"})
    assert varying.problems == []
    times = np.array([0.1, 1.5])
    found = varying.contrast("arm", "hazard", times, scale="ratio", setting={"x": 0})
    assert np.all(np.abs(found.estimate - 0.6 * times**-0.6) < 3 * found.std_error)
    with pytest.warns(cp.FitWarning, match="arm varies with time"):
        assert list(varying.ratios().index) == ["x"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_an_event_at_0_is_drawn_but_has_no_density():
    fit = cox(table=LUNG.assign(time=LUNG.time - LUNG.time.min()))
    assert cp.plots.observed(fit, ax=Figure().subplots()).get_xscale() == "linear"
    with pytest.raises(cp.DataError, match=r"needs a spline.*has no event at time 0"):
        fit.predict(LUNG[:1], "hazard", 100)


def test_a_median_with_a_few_draws_past_the_follow_up_has_a_standard_error(fit):
    row, short = {"age": [60], "sex": [LUNG.sex[0]]}, LUNG.time.clip(upper=365)
    cut = cox(table=LUNG.assign(time=short, event=LUNG.event * (LUNG.time <= 365)))
    assert np.isinf(cut.predict(row, "median", draws=True).to_numpy()).any()
    found, whole = (each.predict(row, "median").std_error.item() for each in (cut, fit))
    assert found == pytest.approx(whole, rel=0.3)


def test_refusals_say_what_to_do(fit):
    with pytest.raises(cp.DataError, match="give it a spline"):
        cp.compare({"cox": fit, "weibull": cox(family="weibull")})
    with pytest.raises(cp.DataError, match="cluster='id'"):
        cox(FORMULA + " + cluster(age)")
    with pytest.warns(cp.FitWarning, match="baseline runs to -infinity"):
        cp.fit(FORMULA, LUNG.assign(event=0), family="cox", method="map")


def test_the_limits_inside_an_interval_allow_for_any_place_of_its_events():
    table = pd.DataFrame({"lower": [0, 1, 2], "upper": [1, 2, np.inf], "n": [4000, 4000, 2000]})
    fit = cox("interval(lower, upper) ~ 1", table, weights="n")
    at_visit, between = fit.average("survival", [1, 1.5]).to_numpy()
    assert at_visit[[0, 2, 3]] == pytest.approx([0.6, 0.59, 0.61], abs=1e-3)
    assert between[[0, 2, 3]] == pytest.approx([0.4, 0.2, 0.6], abs=0.03)
    for answer in (fit.average, lambda *each: fit.predict(table[:1], *each)):
        # The mean up to 2 is 0.8 if events come first in their intervals, and 1.6 if last.
        estimate, _, lower, upper = answer("restricted_mean", 2).to_numpy()[0]
        assert estimate == pytest.approx(1.2) and 0.8 < lower < 1 and 1.4 < upper < 1.6
        estimate, _, lower, upper = answer("quantile", 0.6).to_numpy()[0]
        assert estimate == pytest.approx(1.5) and 1 <= lower < 1.2 and 1.8 < upper <= 2


def test_nobody_outlives_the_last_of_complete_times():
    table = LUNG[LUNG.event == 1]
    fit, rows = cox(table=table), table[:3]
    assert fit.predict(rows, "survival", [883, 884]).estimate.gt(0).tolist() == [True, False] * 3
    pd.testing.assert_frame_equal(fit.predict(rows), fit.predict(rows, "restricted_mean", 5000))
    assert fit.predict(rows, "quantile", 1 - 1e-9).estimate.tolist() == [883] * 3

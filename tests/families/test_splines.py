"""Royston and Parmar's models."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import quad
from scipy.stats import norm

import coarse_pp as cp
from coarse_pp.families.family import Bounds, Family
from tests.cases import case

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
TABLE, EXPECTED = case("spline_hazard")
FORMULA = EXPECTED["formula"]
MAKERS = [cp.families.spline_hazard, cp.families.spline_odds]


def test_the_fit_matches_flexsurv():
    family = cp.families.spline_hazard(knots=EXPECTED["knots"])
    fit = cp.fit(FORMULA, TABLE, family=family, method="mle")
    summary = fit.summary().loc[list(EXPECTED["estimates"])]
    assert fit.loglik == pytest.approx(EXPECTED["loglik"], abs=1e-6)
    assert summary.estimate.to_dict() == pytest.approx(EXPECTED["estimates"], abs=1e-6)
    assert summary.std_error.to_dict() == pytest.approx(EXPECTED["std_errors"], 1e-5)
    assert fit.derive(lambda p: p["gamma1"]).estimate.item() == pytest.approx(
        summary.estimate.gamma1
    )
    rows = pd.DataFrame([each["at"] | each for each in EXPECTED["predictions"]])
    for kind, key in (("survival", "survival"), ("hazard", "hazard"), ("restricted_mean", "rmst")):
        np.testing.assert_allclose(fit.predict(rows, kind, at="time").estimate, rows[key], 1e-5)


@pytest.mark.parametrize(
    ("spline", "plain"), [("spline_hazard", "weibull"), ("spline_odds", "loglogistic")]
)
def test_no_inner_knot_gives_the_plain_family(spline, plain):
    table = case("po_interval")[0].assign(entry=lambda d: np.floor(d.lower / 3))
    options = {"method": "mle", "truncation": ("entry", None)}
    ours, theirs = (
        cp.fit("interval(lower, upper) ~ sex", table, family=each, **options)
        for each in (f"{spline}(knots=0)", plain)
    )
    assert ours.loglik == pytest.approx(theirs.loglik, abs=1e-7)
    for kind in ("median", "mean"):
        found, wanted = (
            each.predict(table[:60], kind, intervals="wald") for each in (ours, theirs)
        )
        pd.testing.assert_frame_equal(found, wanted, rtol=1e-4)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_the_unit_of_time_changes_nothing(method):
    fits = [
        cp.fit(FORMULA, TABLE.assign(time=TABLE.time * unit), family="spline_odds", method=method)
        for unit in (1, 1e-9, 1e9)
    ]
    for other in fits[1:]:
        pd.testing.assert_frame_equal(other.summary()[:7], fits[0].summary()[:7], rtol=1e-5)


@pytest.mark.parametrize("maker", MAKERS)
@pytest.mark.parametrize("seed", range(4))
def test_any_values_give_a_distribution_with_the_right_slopes(maker, seed):
    rng, family = np.random.default_rng(seed), maker(knots=[0.2, 0.7, 1, 2, 6])
    values = [0.3, 1.0, *rng.normal(0, 0.4 * seed, 3)]
    ends = np.geomspace(0.01, 20, 40)
    sets = Bounds(np.append(0, ends), np.append(ends, np.inf))
    masses = np.exp(family.masses(sets, values)[0])
    assert masses.sum() == pytest.approx(1) and masses.min() > 0

    def density(time):
        return np.exp(family.masses(Bounds(*np.full((2, 1), time)), values)[0, 0])

    largest = 1 + masses[1:-1].argmax()
    assert quad(density, *np.array(sets)[:, largest])[0] == pytest.approx(masses[largest], 1e-5)
    shares = np.cumsum(masses)[largest - 1 : largest + 1].mean(keepdims=True)
    time = family.inverse(shares, [np.full(1, each) for each in values])
    assert np.exp(family.masses(Bounds(0 * time, time), values)[0]) == pytest.approx(shares)

    lower = np.array([0, 0.1, 0.5, 3, time[0], time[0]])
    sets = Bounds(lower, np.array([0.4, 8, 2.5, np.inf, time[0], time[0] * (1 + 1e-9)]))
    rows = family.masses(sets, values)
    for at, step in enumerate(1e-6 * np.eye(5)):
        above, below = (family.masses(sets, list(values + side * step))[0] for side in (1, -1))
        np.testing.assert_allclose(rows[1 + at], (above - below) / 2e-6, 1e-4, 1e-6)
    exact, differenced = (
        list(each.bends(family, sets, values, range(5))) for each in (type(family), Family)
    )
    np.testing.assert_allclose(exact, differenced, 1e-5, 1e-6)


def test_a_gap_with_no_events_leaves_the_curve_level():
    rng = np.random.default_rng(0)
    time = np.append(rng.uniform(0.5, 1, 150), rng.uniform(20, 22, 150))
    table = pd.DataFrame({"lower": np.floor(time * 4) / 4, "upper": np.ceil(time * 4) / 4})
    fit = cp.fit("interval(lower, upper) ~ 1", table, family="spline_hazard", method="mle")
    draws = fit.predict(table[:1], "survival", np.geomspace(0.1, 40, 100), draws=True)
    assert np.diff(draws, axis=0).max() < 1e-12
    assert fit.predict(table[:1], "survival", 5).estimate.item() == pytest.approx(0.5, abs=0.06)


@pytest.mark.slow
def test_a_frailty_is_integrated_out():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(1200) % 60, "x": rng.normal(size=1200)})
    table["time"] = rng.exponential(size=1200) * np.exp(
        -0.5 * table.x - rng.normal(0, 0.7, 60)[table.g]
    )
    fit = cp.fit("time ~ x + (1 | g)", table, family="cox(knots=1)", method="mle")
    summary, row = fit.summary(), table[:1]
    assert np.all(
        np.abs(summary.estimate[["x", "sd(g)"]] - [0.5, 0.7])
        < 3 * summary.std_error[["x", "sd(g)"]]
    )
    hazard = fit.predict(row, "cumulative_hazard", 1, groups="zero").estimate.item()
    sd = summary.estimate["sd(g)"]
    wanted = quad(lambda u: np.exp(-hazard * np.exp(sd * u)) * norm.pdf(u), -9, 9)[0]
    assert fit.predict(row, "survival", 1, groups="average").estimate.item() == pytest.approx(
        wanted
    )


def test_strata_have_their_own_splines(tmp_path):
    family = cp.families.spline_hazard(knots=[0.2, 2, 6.5])
    fit = cp.fit("surv(time, event) ~ strata(group)", TABLE, family=family, method="mle")
    apart = cp.fit_each("surv(time, event) ~ 1", TABLE, "group", family=family, method="mle")
    assert fit.loglik == pytest.approx(sum(apart[each].loglik for each in set(TABLE.group)))
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(*(each.predict(TABLE[::99], "median") for each in (fit, loaded)))


@pytest.mark.slow
def test_the_posterior_of_cox_is_clean_and_near_the_partial_likelihood():
    table, expected = case("cox_right")
    fit = cp.fit(expected["formula"], table, family="cox", seed=0, progressbar=False)
    found, errors = (
        fit.summary().loc[list(expected["estimates"])],
        pd.Series(expected["std_errors"]),
    )
    assert fit.problems == []
    assert np.abs((found.estimate - pd.Series(expected["estimates"])) / errors).max() < 0.2
    np.testing.assert_allclose(found.std_error, errors, 0.06)


@pytest.mark.parametrize("knots", [-1, 19, [1], [0, 1], [1, 1, 2], [-0.5, 0.3], "many", [[1, 2]]])
def test_bad_knots_are_refused(knots):
    with pytest.raises(cp.DataError, match="knots takes"):
        cp.families.spline_hazard(knots)


@pytest.mark.parametrize("method", ["mle", "map"])
def test_a_tail_that_would_fall_is_level(method):
    upper = np.repeat([0.5, 1, 1.5, 2, np.inf], [30, 25, 10, 1, 40])
    table = pd.DataFrame({"lower": np.where(upper < np.inf, upper - 0.5, 30), "upper": upper})
    fit = cp.fit(
        "interval(lower, upper) ~ 1", table, family="spline_hazard(knots=1)", method=method
    )
    assert fit.problems == []
    found = fit.predict(table[:1], "survival", [2, 30]).estimate
    assert found.tolist() == pytest.approx([40 / 106] * 2, abs=0.02)


def test_the_sampler_straightens_the_funnel_of_age_as_the_time_scale(monkeypatch):
    def look(target, mode, sampling):
        # With hardly anyone at risk early, log H = log(C + H0), whose shape shrinks as 1 / C.
        assert target.power == pytest.approx(-1, abs=0.1)
        raise InterruptedError

    monkeypatch.setattr("coarse_pp.inference.estimate.sample", look)
    table = case("channing_weibull")[0]
    with pytest.raises(InterruptedError):
        cp.fit("interval(lower, upper) ~ sex", table, family="cox", truncation=("entry", None))


def test_the_uncured_of_each_stratum_have_their_own_spline(tmp_path):
    rng, knots = np.random.default_rng(0), [0.1, 1, 3]
    life = np.where(rng.random(300) < 0.3, np.inf, rng.weibull(1.5, 300))
    table = pd.DataFrame({"time": life.clip(max=8), "event": life < 8, "x": rng.normal(size=300)})
    table["arm"] = table.index % 2
    options = {"family": cp.families.cured(cp.families.spline_hazard(knots)), "method": "mle"}
    formula = "surv(time, event) ~ x + strata(arm)"
    fit = cp.fit(formula, table, formulas={"cure": "~ arm"}, fixed={"x": 0}, **options)
    apart = cp.fit_each("surv(time, event) ~ 1", table, "arm", **options)
    assert fit.loglik == pytest.approx(apart[0].loglik + apart[1].loglik)
    assert list(fit.ratios().index) == ["x"]
    fit.save(tmp_path / "fit.nc")
    both = (each.predict(table[:2], "cdf", 1) for each in (fit, cp.load(tmp_path / "fit.nc")))
    pd.testing.assert_frame_equal(*both)
    varying = cp.fit("surv(time, event) ~ x + arm", table, formulas={"log_time": "~ x"}, **options)
    with pytest.warns(cp.FitWarning, match="effect of x varies with time"):
        assert list(varying.ratios().index) == ["arm"]


def test_knots_in_another_unit_are_named_as_the_cause():
    with pytest.raises(cp.NoEstimateError, match="knots run from 100 to 900, but the times"):
        cp.fit(FORMULA, TABLE, family="spline_hazard(knots=[100, 300, 900])", method="mle")


def test_a_column_that_also_makes_the_strata_keeps_its_ratio_and_its_check(tmp_path):
    formula, table = "surv(time, event) ~ age + strata(age > 62)", case("cox_right")[0]
    cp.fit(formula, table, family="spline_hazard(knots=0)", method="mle").save(tmp_path / "fit.nc")
    fit = cp.load(tmp_path / "fit.nc")
    assert list(fit.ratios().index) == list(fit.proportionality_check().index) == ["age"]

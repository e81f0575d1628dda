"""The full likelihood of a step baseline, against icenReg and against a plain search."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import coarse_pp as cp
from coarse_pp.inference import network
from tests.cases import case

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
FORMULA = "interval(lower, upper) ~ x + z"


@pytest.mark.parametrize(
    ("name", "family", "sign"),
    [("cox_interval", "cox", 1), ("po_interval", "proportional_odds", -1)],
)
@pytest.mark.parametrize("unit", [1, 1e-9])
def test_intervals_match_icenreg(name, family, sign, unit):
    table, expected = case(name)
    table[["lower", "upper"]] *= unit
    fit = cp.fit(expected["formula"], table, family=family, method="mle")
    summary = fit.summary()
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    assert (sign * summary.estimate).to_dict() == pytest.approx(expected["estimates"], 1e-5)
    assert summary.std_error.to_dict() == pytest.approx(expected["std_errors_small_step"], 1e-4)
    rows = pd.DataFrame([each["at"] | each for each in expected["predictions"]])
    found = fit.predict(rows.assign(time=rows.time * unit), "survival", at="time")
    np.testing.assert_allclose(found.estimate, rows.survival, atol=1e-6)
    null = cp.fit("interval(lower, upper) ~ 1", table, family=family, method="mle")
    assert null.loglik == pytest.approx(expected["loglik_null"], abs=1e-6)


def visits(seed, size=60, late=0.0, exact=0.3):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"x": rng.normal(size=size), "z": rng.integers(0, 2, size)})
    time = rng.exponential(size=size) * np.exp(-0.5 * (table.x + table.z).to_numpy())
    entry = rng.uniform(0, 0.4, size) * (rng.random(size) < late)
    first, second = entry + np.cumsum(rng.random((2, size)), axis=0)
    is_exact = (rng.random(size) < exact) & (time < second)
    ends = np.array([entry, first, second, np.full(size, np.inf)])
    at = (time > ends).sum(axis=0)
    lower, upper = (np.where(is_exact, time, ends[k, range(size)]) for k in (at - 1, at))
    return table.assign(lower=lower, upper=upper, entry=entry)[time > entry]


def plain_maximum(table, family):
    """Search over the coefficients and a rise at every end of an interval."""
    times = np.unique(np.concatenate([table.upper, table.entry]))
    times = times[np.isfinite(times) & (times > 0)]
    lower, upper, entry = (table[name].to_numpy()[:, None] for name in ("lower", "upper", "entry"))
    ends = np.array([(times <= lower) & (times < upper), times <= upper, times <= entry], float)
    is_open, columns = np.isinf(table.upper.to_numpy()), table[["x", "z"]].to_numpy()

    def loss(point):
        risks = np.exp(columns @ point[:2])
        sums = ends @ point[2:] * risks
        logs, rates = (-sums, 1) if family == "cox" else (-np.log1p(sums), 1 / (1 + sums))
        drops = np.where(is_open, 1, -np.expm1(logs[1] - logs[0]))
        slopes = rates * np.array([1 / drops, 1 - 1 / drops, -np.ones_like(drops)])
        in_rises = np.einsum("en,enk->k", slopes * risks, ends)
        value = -np.sum(logs[0] + np.log(drops) - logs[2])
        return value, np.append((slopes * sums).sum(axis=0) @ columns, in_rises)

    def in_roots(point):
        value, slopes = loss(np.append(point[:2], point[2:] ** 2))
        return value, slopes * np.append([1, 1], 2 * point[2:])

    start = np.append([0, 0], np.full(len(times), 0.2))
    found = minimize(in_roots, start, jac=True, options={"gtol": 1e-8, "maxiter": 3000})
    return -found.fun, found.x[:2]


@pytest.mark.parametrize("family", ["cox", "proportional_odds"])
@pytest.mark.parametrize("late", [0, 0.5])
@pytest.mark.parametrize("seed", range(3))
def test_a_plain_search_finds_the_same_maximum(family, late, seed):
    table = visits(seed, late=late, exact=0.2 * seed)
    fit = cp.fit(FORMULA, table, family=family, method="mle", truncation=("entry", None))
    loglik, estimates = plain_maximum(table, family)
    assert fit.loglik == pytest.approx(loglik, abs=1e-4)
    np.testing.assert_allclose(fit.summary().estimate, estimates, atol=1e-3)


def assert_same(first, second):
    assert first.loglik == pytest.approx(second.loglik, abs=1e-6)
    columns = ["estimate", "std_error"]
    np.testing.assert_allclose(first.summary()[columns], second.summary()[columns], 1e-4)


@pytest.mark.parametrize("family", ["cox", "proportional_odds"])
def test_weights_order_and_a_narrow_band_change_nothing(family, monkeypatch):
    table = visits(0, 200).assign(n=np.arange(200) % 3 + 1)
    fit = cp.fit(FORMULA, table, family=family, method="mle", weights="n")
    long = table.loc[table.index.repeat(table.n)][::-1]
    monkeypatch.setattr(network, "BUDGET", 1)
    assert_same(fit, cp.fit(FORMULA, long, family=family, method="mle"))


def test_each_stratum_has_its_own_baseline():
    first, second = visits(1, 150), visits(2, 150)
    second[["lower", "upper"]] *= 7
    both = pd.concat([first.assign(s="a"), second.assign(s="b")])
    options = {"family": "proportional_odds", "method": "mle"}
    fit = cp.fit(FORMULA + " + strata(s)", both, **options)
    held = fit.summary().estimate.to_dict()
    apart = [cp.fit(FORMULA, each, fixed=held, **options) for each in (first, second)]
    assert fit.loglik == pytest.approx(sum(each.loglik for each in apart), abs=1e-6)
    ours, theirs = fit.predict(both[-2:], "survival", 3), apart[1].predict(both[-2:], "survival", 3)
    np.testing.assert_allclose(ours.estimate, theirs.estimate, 1e-4)


def test_splitting_rows_changes_no_odds():
    table, formula = case("cox_right")[0], "surv(start, time, event) ~ age + sex"
    table["start"] = 0
    first = table.assign(time=table.time.clip(upper=200), event=table.event * (table.time <= 200))
    split = pd.concat([first, table[table.time > 200].assign(start=200)])
    assert_same(
        *(
            cp.fit(formula, each, family="proportional_odds", method="mle")
            for each in (table, split)
        )
    )


def test_a_level_without_events_is_named():
    table = visits(0, 100).assign(z=lambda d: np.isinf(d.upper) & (d.x > 0))
    for family in ("cox", "proportional_odds", "spline_hazard"):
        with pytest.raises(cp.NoEstimateError, match=r"z\[T.True\] runs to -infinity"):
            cp.fit(FORMULA, table, family=family, method="mle")


def test_a_risk_set_that_empties_at_once_leads_to_a_spline():
    table = visits(3, 150, late=1, exact=1)
    table = pd.concat([table, table[:1].assign(entry=0, lower=1e-5, upper=1e-5)])
    fit = cp.fit(
        FORMULA, table, family="proportional_odds", method="mle", truncation=("entry", None)
    )
    assert fit.family.has_free_baseline != any("is a spline" in each for each in fit.problems)
    assert fit.summary().lower["x"] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("family", "exact"), [("cox", 0), ("cox", 0.5), ("cox", 1), ("spline_hazard", 0.5)]
)
def test_the_check_of_proportionality_has_its_level(family, exact):
    found = [
        cp.fit(FORMULA, visits(seed, 400, exact=exact), family=family, method="mle")
        .proportionality_check()
        .p_value[["x", "z"]]
        for seed in range(200)
    ]
    assert 0.02 < np.mean(np.less(found, 0.05)) < 0.085


@pytest.mark.parametrize(("family", "late"), [("cox", 0), ("proportional_odds", 1)])
def test_exact_times_leave_the_check_of_proportionality_its_variance(family, late):
    rng = np.random.default_rng(0)
    x, entry = rng.normal(size=1500), late * rng.random(1500)
    noise = np.log(rng.exponential(size=1500)) if family == "cox" else rng.logistic(size=1500)
    time, slack = np.exp(noise - 0.7 * x), 0.1 * (np.arange(1500) % 5 == 0)
    table = pd.DataFrame({"x": x, "lower": time, "upper": time * (1 + slack), "entry": entry})
    options = {"family": family, "method": "mle", "truncation": ("entry", None)}
    table = table[time > entry].rename_axis("id").reset_index()
    plain, robust = (
        cp.fit("interval(lower, upper) ~ x", table, cluster=each, **options).proportionality_check()
        for each in (None, "id")
    )
    assert plain.statistic["x"] == pytest.approx(robust.statistic["x"], rel=0.15)

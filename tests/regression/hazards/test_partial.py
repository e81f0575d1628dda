"""Cox's partial likelihood, against R's coxph and against identities."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

import coarse_pp as cp
from coarse_pp.regression.hazards import partial
from tests.cases import case

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
LUNG, HEART = case("cox_right"), case("cox_startstop")
FORMULA = LUNG[1]["formula"]


def cox(formula, table, family="cox", **options):
    return cp.fit(formula, table, family=family, method="mle", **options)


def predicted(fit, expected):
    rows = pd.DataFrame([each["at"] | each for each in expected["predictions"]]).drop(columns="at")
    return fit.predict(rows, "survival", at="time"), rows


def assert_same(first, second, tolerance=1e-7):
    columns = ["estimate", "std_error"]
    np.testing.assert_allclose(first.summary()[columns], second.summary()[columns], tolerance)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_right_censored_times_match_coxph(ties):
    table, expected = LUNG[0], LUNG[1].get(ties, LUNG[1])
    fit = cox(FORMULA, table, cp.families.cox(ties=ties))
    assert fit.summary().estimate.to_dict() == pytest.approx(expected["estimates"], 1e-7)
    assert fit.summary().std_error.to_dict() == pytest.approx(expected["std_errors"], 1e-7)
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-8)
    found, rows = predicted(fit, expected)
    np.testing.assert_allclose(found.estimate, rows.survival, 1e-7)
    np.testing.assert_allclose(found.std_error, rows.survival_se, 1e-4)
    null = cox("surv(time, event) ~ 1", table, f"cox(ties={ties!r})")
    assert null.loglik == pytest.approx(expected["loglik_null"], abs=1e-8)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_strata_late_entry_and_clusters_match_coxph(ties):
    table, expected, formula = HEART[0], HEART[1].get(ties, HEART[1]), HEART[1]["formula"]
    plain = cox(formula, table, f"cox(ties={ties})")
    robust = cox(formula, table, f"cox(ties={ties})", cluster="id")
    assert plain.loglik == pytest.approx(expected["loglik"], abs=1e-8)
    assert plain.summary().std_error.to_dict() == pytest.approx(expected["std_errors_model"], 1e-7)
    errors = robust.summary().std_error * np.sqrt(102 / 103)
    assert errors.to_dict() == pytest.approx(expected["std_errors"], 1e-7)
    found, rows = predicted(robust, expected)
    np.testing.assert_allclose(found.estimate, rows.survival, 1e-7)


def test_the_check_of_proportional_hazards_matches_cox_zph():
    # From survival 3.8: cox.zph(coxph(Surv(time, event) ~ age + sex + ph_ecog, lung)).
    found = cox(FORMULA, LUNG[0]).proportionality_check()
    assert found.statistic.tolist() == pytest.approx([0.188, 2.305, 2.054, 4.464], abs=1e-3)
    assert found.df.to_dict() == {"age": 1, "sex": 1, "ph_ecog": 1, "GLOBAL": 3}
    found = cox(HEART[1]["formula"], HEART[0]).proportionality_check()
    assert found.statistic.tolist() == pytest.approx([0.8028512, 1.4128013, 0.3018173, 3.1477164])


def written_out(table, beta):
    eta, total = table[["x", "z"]].to_numpy() @ beta, 0.0
    for (stratum, time), tied in table[table.event].groupby(["s", "time"]).groups.items():
        at_risk = ((table.s == stratum) & (table.entry < time) & (table.time >= time)).to_numpy()
        is_tied = table.index.isin(tied)[at_risk]
        for gone in np.arange(len(tied)) / len(tied):
            total -= logsumexp(eta[at_risk], b=1 - gone * is_tied)
        total += eta[tied].sum()
    return total


@pytest.mark.parametrize("seed", range(6))
def test_awkward_tables_have_the_written_out_likelihood(seed):
    rng = np.random.default_rng(seed)
    size = 40
    table = pd.DataFrame({"x": rng.standard_t(1, size), "z": rng.random(size) < 0.4})
    table["z"], table["s"] = table.z * 1.0, rng.integers(0, 3, size)
    table["time"] = np.ceil(5 * rng.exponential(size=size) * np.exp(-0.5 * table.x.clip(-3, 3)))
    table["entry"] = np.floor(table.time * rng.random(size) * (rng.random(size) < 0.5))
    table["event"] = rng.random(size) < 0.8
    fit = cox("surv(entry, time, event) ~ x + z + strata(s)", table)
    beta = fit.summary().estimate.to_numpy()
    assert fit.loglik == pytest.approx(written_out(table, beta), abs=1e-8)
    for step in 1e-3 * np.diag(fit.summary().std_error):
        above, below = (written_out(table, beta + side * step) for side in (1, -1))
        assert above == pytest.approx(below, abs=1e-8)


@pytest.mark.parametrize("most", [4, 3000])
def test_a_row_of_weight_w_is_w_rows(most):
    table = LUNG[0][:40].assign(n=np.random.default_rng(0).integers(1, most, 40))
    weighted, long = cox(FORMULA, table, weights="n"), table.loc[table.index.repeat(table.n)]
    assert_same(weighted, spread := cox(FORMULA, long), 1e-5)
    assert weighted.loglik == pytest.approx(spread.loglik, abs=1e-6)


def test_many_ties_have_efrons_sum():
    table = pd.DataFrame({"time": [1, 1, 2, 2], "event": [1, 1, 0, 0], "x": [0, 1, 0, 1]})
    counts = np.array([30_000, 50_000, 20, 10])
    fit = cox("surv(time, event) ~ x", table, weights=counts)
    risks = counts * np.exp((beta := fit.summary().estimate["x"]) * table.x.to_numpy())
    wanted = (
        50_000 * beta - np.log(risks.sum() - np.arange(80_000) / 80_000 * risks[:2].sum()).sum()
    )
    assert fit.loglik == pytest.approx(wanted, abs=1e-6)


def test_order_units_and_splitting_change_nothing():
    table, fit = LUNG[0], cox(FORMULA, LUNG[0])
    assert_same(
        fit, cox(FORMULA, table[::-1].assign(time=table.time**3 * 1e-9, age=table.age + 1e9)), 1e-6
    )
    first = table.assign(
        start=0, time=table.time.clip(upper=200), event=table.event * (table.time <= 200)
    )
    split = pd.concat([first, table[table.time > 200].assign(start=200)])
    assert_same(fit, cox(FORMULA.replace("(time", "(start, time"), split))
    # Subtraction must not break ties.
    shift = np.random.default_rng(0).random(len(table)) * 50
    assert_same(fit, cox(FORMULA, table.assign(time=(table.time / 7 + shift) - shift)))


def test_an_outlier_that_agrees_with_the_effect_changes_nothing():
    table = LUNG[0]
    extra = pd.concat([table, table[:1].assign(time=0, event=1, age=1e7)])
    np.testing.assert_allclose(
        cox(FORMULA, extra).summary().estimate, cox(FORMULA, table).summary().estimate, 1e-5
    )


def test_matched_pairs_give_the_conditional_logit():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 2))
    is_first = rng.random(3000) < 1 / (1 + np.exp(-0.7 * (x[:, 0] - x[:, 1])))
    event = np.column_stack([is_first, ~is_first]).ravel()
    table = pd.DataFrame({"x": x.ravel(), "pair": np.arange(6000) // 2, "event": event, "time": 1})
    gaps = (x[:, 0] - x[:, 1]) * np.where(is_first, 1, -1)
    wanted = minimize(lambda b: np.logaddexp(0, -b * gaps).sum(), [0.0], tol=1e-10)
    fit = cox("surv(time, event) ~ x + strata(pair)", table)
    assert fit.loglik == pytest.approx(-wanted.fun, abs=1e-7)
    assert fit.predict(table[:4], "survival", at=1).notna().all(axis=None)


def test_a_pilot_leads_to_the_same_maximum(monkeypatch):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=12_000), "s": rng.integers(0, 3, 12_000)})
    table["time"] = rng.exponential(size=12_000) * np.exp(-table.x)
    plain = cox("time ~ x + strata(s)", table)
    monkeypatch.setattr(partial, "PILOT_ROWS", 2000)
    assert_same(plain, cox("time ~ x + strata(s)", table), 1e-4)


def test_a_monotone_likelihood_names_its_coefficient():
    table = LUNG[0].assign(rare=lambda d: (d.event == 0) & (d.age < 55), early=lambda d: -d.time)
    with pytest.raises(cp.NoEstimateError, match=r"^rare\[T.True\] runs to -infinity: .*monotone"):
        cox(FORMULA + " + rare", table)
    with pytest.raises(cp.NoEstimateError, match=r"early runs to \+infinity"):
        cox("surv(time, event) ~ early", table.drop_duplicates("time"))
    held = cp.fit(FORMULA + " + rare", table, family="cox", method="map")
    assert any(each.startswith("Only the prior") and "rare" in each for each in held.problems)


@pytest.mark.parametrize("family", ["cox", "proportional_odds"])
def test_what_the_baseline_absorbs_is_named(family):
    with pytest.raises(cp.NoEstimateError, match=r"do not determine sex\[T.male\]\."):
        cox(FORMULA + " + strata(sex)", LUNG[0], family)
    with pytest.raises(cp.NoEstimateError, match="do not determine age and months"):
        cox(FORMULA + " + months", LUNG[0].assign(months=lambda d: 12 * d.age), family)
    with pytest.raises(cp.NoEstimateError, match="No row has an event"):
        cox(FORMULA, LUNG[0].assign(event=0), family)


def test_the_ways_of_writing_strata_and_intercepts_agree():
    table = LUNG[0].assign(
        old=lambda d: d.age > 62, both=lambda d: d.sex + (d.age > 62).astype(str)
    )
    fit = cox("surv(time, event) ~ ph_ecog + strata(both)", table)
    for right in ("strata(sex, old)", "strata(sex) + strata(old)", "0 + strata(sex, age > 62)"):
        assert_same(fit, cox(f"surv(time, event) ~ ph_ecog + {right}", table))
    assert_same(cox("surv(time, event) ~ sex", table), cox("surv(time, event) ~ 0 + sex", table))
    own = cox("surv(time, event) ~ age:strata(sex)", table).summary().estimate
    apart = [
        cox("surv(time, event) ~ age", rows).summary().estimate["age"]
        for _, rows in table.groupby("sex")
    ]
    assert own.tolist() == pytest.approx(apart)
    with pytest.raises(cp.DataError, match="sigma='~ 0 \\+ C"):
        cox("surv(time, event) ~ strata(sex)", table, "weibull")


def test_a_fixed_coefficient_is_an_offset():
    held = cox(FORMULA, LUNG[0], fixed={"age": 0.02})
    shifted = cox("surv(time, event) ~ sex + ph_ecog + offset(0.02 * age)", LUNG[0])
    assert held.loglik == pytest.approx(shifted.loglik)
    pd.testing.assert_frame_equal(
        *(each.predict(LUNG[0][:3], "survival", 300) for each in (held, shifted))
    )

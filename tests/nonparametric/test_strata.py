"""The stratified log-rank test."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.duration.survfunc import survdiff

import coarse_pp as cp
from tests.nonparametric.test_curves import KINDS, RIGHT, VISITS, trial


@pytest.mark.parametrize("strata", ["stratum", "stratum, people", "psu"])
def test_the_stratified_test_matches_statsmodels(strata):
    data = trial()
    codes = data.groupby(strata.split(", ")).ngroup()
    found = cp.curves(f"{RIGHT} ~ arm + strata({strata})", data).test()
    wanted = survdiff(data.time, data.event, data.arm, strata=codes)
    assert_allclose([found.statistic, found.p_value], wanted, rtol=1e-9)


@pytest.mark.parametrize(("response", "window"), KINDS.values(), ids=KINDS)
def test_scores_and_variances_add_up_over_the_strata(response, window):
    data = trial().assign(arm=lambda it: it.arm == "a")
    whole = cp.curves(f"{response} ~ arm + strata(stratum)", data, truncation=window).test()
    tests = [
        cp.curves(f"{response} ~ arm", rows, truncation=window).test()
        for _, rows in data.groupby("stratum")
    ]
    assert_allclose(whole.table, tests[0].table + tests[1].table)
    variance = sum(each.table.excess.iloc[0] ** 2 / each.statistic for each in tests)
    assert_allclose(whole.statistic, whole.table.excess.iloc[0] ** 2 / variance)


@pytest.mark.parametrize("response", [RIGHT, VISITS])
def test_a_design_counts_a_cluster_once_across_strata(response):
    data = trial()
    copies = pd.concat([data.assign(copy=0), data.assign(copy=1)])
    once = cp.curves(f"{response} ~ arm", data, cluster="psu").test()
    twice = cp.curves(f"{response} ~ arm + strata(copy)", copies, cluster="psu").test()
    assert_allclose([twice.statistic, twice.p_value], [once.statistic, once.p_value])


@pytest.mark.parametrize("response", [RIGHT, VISITS])
def test_strata_with_one_row_or_no_event_add_nothing(response):
    data = trial()
    idle = data[:3].assign(stratum=[2, 3, 3], event=[True, False, False], upper=np.nan)
    formula = f"{response} ~ arm + strata(stratum)"
    assert_allclose(
        *(cp.curves(formula, each).test().statistic for each in (data, pd.concat([data, idle])))
    )


def test_matched_pairs_give_the_sign_test():
    data = pd.DataFrame({"y": trial().share, "pair": np.arange(120) // 2, "arm": [0, 1] * 60})
    formula, wins = "y ~ arm + strata(pair)", np.sum(np.diff(data.y)[::2] > 0)
    assert_allclose(cp.curves(formula, data).test().statistic, (2 * wins - 60) ** 2 / 60)
    assert cp.curves(formula, data, cluster="pair").test().df == 1
    with pytest.raises(cp.NoEstimateError, match="strata of pair are too small"):
        cp.curves(formula, data, survey=cp.Survey()).test()


def test_a_cause_is_tested_within_strata_or_refused():
    data = trial().assign(why=lambda it: it.people.map({1: "x", 2: "y", 3: "y"}).where(it.event))
    curves = cp.curves("surv(time, event, cause=why) ~ arm + strata(stratum)", data)
    wanted = survdiff(data.time, data.why == "x", data.arm, strata=data.stratum)
    assert_allclose(curves.test("x").statistic, wanted[0])
    with pytest.raises(cp.NoEstimateError, match="no stratified form"):
        curves.test("x", "incidence")


def test_the_curves_pool_the_strata_and_say_so(tmp_path):
    curves = cp.curves(f"{RIGHT} ~ arm + strata(stratum)", trial())
    pd.testing.assert_frame_equal(curves.summary(), cp.curves(f"{RIGHT} ~ arm", trial()).summary())
    curves.report(tmp_path / "page.html")
    for text in (str(curves), str(curves.test()), (tmp_path / "page.html").read_text("utf-8")):
        assert "stratified by stratum" in text


def test_strata_alone_are_the_groups():
    alone, plain = (cp.curves(f"{RIGHT} ~ {right}", trial()) for right in ("strata(arm)", "arm"))
    pd.testing.assert_frame_equal(alone.summary(), plain.summary())
    assert alone.test().sentence == plain.test().sentence
    with pytest.raises(cp.NoEstimateError, match="in the same stratum"):
        cp.curves(f"{RIGHT} ~ arm + strata(arm)", trial()).test()

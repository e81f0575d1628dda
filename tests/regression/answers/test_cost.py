import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import coarse_pp as cp
from coarse_pp.regression.answers import information
from tests.laws import COUNTS, LAWS, mle, simulate

FORMULA = "interval(lower, upper) ~ x"


def test_exact_data_lose_nothing():
    lost = mle("y ~ x", simulate("gamma", 50, 0), "gamma").information_lost()
    assert lost.to_dict() == {"Intercept": 0, "x": 0, "shape": 0}


def test_a_sign_keeps_two_over_pi_of_a_normal_mean():
    table = {"lower": [-np.inf, 3], "upper": [3, np.inf]}
    fit = mle("interval(lower, upper) ~ 1", table, weights=[50, 50], fixed={"sigma": 2})
    assert fit.information_lost().to_dict() == pytest.approx({"Intercept": 1 - 2 / np.pi}, abs=1e-7)


def test_censored_lifetimes_lose_the_censored_share():
    table = {"time": [1, 2, 3, 4, 5], "event": [1, 0, 1, 1, 0]}
    lost = mle("surv(time, event) ~ 1", table, "exponential").information_lost()
    assert lost["Intercept"] == pytest.approx(2 / 5, abs=1e-6)


def test_none_or_some_of_a_poisson_count():
    table = {"lower": [0, 1], "upper": [0, np.inf]}
    lost = mle("interval(lower, upper) ~ 1", table, "poisson", weights=[1, 3]).information_lost()
    assert lost["Intercept"] == pytest.approx(1 - np.log(4) / 3, abs=1e-6)


def variance_lost(table, right, family="normal", **options):
    coarse = mle(f"interval(lower, upper) ~ {right}", table, family, **options)
    exact = mle(f"y ~ {right}", table, family, **options)
    return coarse, 1 - np.diag(exact.vcov) / pd.Series(np.diag(coarse.vcov), coarse.vcov.index)


@pytest.mark.parametrize("family", [family for family in LAWS if family != "student_t"])
def test_the_loss_is_what_a_fit_to_the_true_values_shows(family):
    table = simulate(family, 6000, 0, width=3 if family in COUNTS else 1.5)
    fit, wanted = variance_lost(table, "x", family)
    assert_allclose(fit.information_lost(), wanted, atol=0.06)


def test_the_loss_under_truncation():
    table = simulate("normal", 8000, 0).query("y > 0")
    fit, wanted = variance_lost(table, "x", truncation=(0, None))
    assert_allclose(fit.information_lost(), wanted, atol=0.05)


def test_the_loss_with_groups():
    table = simulate("normal", 6000, 0, group_sd=0.4, group_size=6)
    fit, wanted = variance_lost(table, "x + (1 | g)")
    assert_allclose(fit.information_lost(), wanted, atol=0.07)


def test_random_points_and_other_units_agree_with_the_full_rule(monkeypatch):
    table = simulate("normal", 4000, 0)
    wanted = mle(FORMULA, table).information_lost()
    assert_allclose(mle(FORMULA, table + 1e6).information_lost()[1:], wanted[1:], atol=1e-5)
    monkeypatch.setattr(information, "MAX_INTEGRATED_ROWS", 10)
    assert_allclose(mle(FORMULA, table).information_lost(), wanted, atol=0.02)


def test_bounds_match_a_table_worked_by_hand():
    table = {"lower": [-np.inf, 2, 3, 5], "upper": [1, 2, 6, 9]}
    found = mle("interval(lower, upper) ~ 1", table, "lognormal", weights=[3, 2, 4, 1]).bounds()
    assert list(found.index) == ["mean", "25%", "50%", "75%"]
    assert_allclose(found, [[(0 + 4 + 12 + 5) / 10, (3 + 4 + 24 + 9) / 10], [0, 1], [2, 2], [3, 6]])
    found = cp.bounds(cp.Intervals([None, 1, 2], [1, 2, None]), quantiles=0.5)
    assert_array_equal(found, [[-np.inf, np.inf], [1, 2]])


@given(st.lists(st.tuples(*[st.integers(0, 9)] * 3, st.integers(1, 4)), min_size=1))
def test_bounds_hold_the_truth(rows):
    values, below, above, counts = np.array(rows).T
    found = cp.bounds(cp.Intervals(values - below, values + above), counts)
    people = values.repeat(counts)
    truth = [people.mean(), *np.quantile(people, [0.25, 0.5, 0.75], method="inverted_cdf")]
    assert ((found.lower <= truth) & (found.upper >= truth)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1]}, "2 rows, but weights has the shape"),
        ({"weights": [1, -1]}, "row 1"),
        ({"weights": [0, 0]}, "no rows"),
        ({"quantiles": 50}, "between 0 and 1"),
        ({"floor": 1.5}, "below the floor"),
    ],
)
def test_bounds_refuse_bad_options(options, message):
    with pytest.raises(cp.DataError, match=message):
        cp.bounds(cp.Intervals([0, 1], [1, 2]), **options)


def test_a_second_grouping_with_no_spread_changes_no_loss():
    table = simulate("normal", 240, 0, group_sd=0.5, group_size=6).assign(h=np.arange(240) % 7)
    wanted = mle(FORMULA + " + (1 | g)", table).information_lost()
    found = mle(FORMULA + " + (1 | g) + (1 | h)", table, fixed={"sd(h)": 0}).information_lost()
    assert_allclose(found, wanted, atol=0.01)

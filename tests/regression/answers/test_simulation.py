import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import coarse_pp as cp
from coarse_pp.families.spelling import get_family
from coarse_pp.regression.answers.law import Law
from tests.laws import COUNTS, LAWS, held, mle, simulate

CONTINUOUS = [family for family in LAWS if family not in COUNTS]


@pytest.mark.parametrize("family", CONTINUOUS)
def test_imputed_values_follow_the_truncated_law(family):
    lower, upper = np.array([-np.inf, 0.5, 3, -np.inf]), np.array([0.4, 2, np.inf, np.inf])
    values = held(family, lower, upper).impute(2000, seed=0)
    cdf = LAWS[family](0, 1, 4).cdf
    shares = (cdf(values) - cdf(lower)) / (cdf(upper) - cdf(lower))
    assert stats.kstest(shares, "uniform").pvalue.min() > 1e-4


@pytest.mark.parametrize(
    ("lower", "upper"), [(40, np.inf), (-np.inf, -1000), (1000, 1000.001), (0.3, 0.3 + 1e-11)]
)
def test_far_and_narrow_sets(lower, upper):
    values = held("normal", [lower], [upper]).impute(2000, seed=0)[:, 0]
    assert ((lower < values) & (values < upper)).all()
    narrow = upper - lower < 1e-6
    law = stats.uniform(lower, upper - lower) if narrow else stats.truncnorm(lower, upper)
    assert stats.kstest(values, law.cdf).pvalue > 1e-4


@given(
    st.sampled_from(CONTINUOUS),
    st.floats(-30, 8),
    st.floats(-12, 3),
    st.floats(0.01, 0.99),
    st.floats(0.2, 50),
)
def test_a_quantile_within_a_set_splits_its_mass(family, position, narrowness, share, shape):
    law = Law(found := get_family(family), found.own(np.zeros(1), np.ones(1), np.array([shape])))
    lower = np.exp(position) if law.family.log_link else 30 * position
    upper = lower + max(abs(lower), 1e-3) * 10**narrowness
    value = law.within(lower, upper, share)
    assert lower < value < upper
    found = np.exp(law.log_mass(lower, value) - law.log_mass(lower, upper))
    assert_allclose(found, share, atol=1e-6 + 4 * abs(np.spacing(upper)) / (upper - lower))


@pytest.mark.parametrize("family", COUNTS)
def test_imputed_counts_follow_the_probabilities(family):
    lower, upper = [0, 3, 6, 300], [2, 5, np.inf, np.inf]
    values = held(family, lower, upper, mu=1.0).impute(4000, seed=0)
    for column, low, high in zip(values.T, lower, upper, strict=True):
        counts = np.arange(low, min(high, 600) + 1)
        logs = LAWS[family](1.0, 1, 4).logpmf(counts)
        wanted = np.exp(logs - logs.max())
        assert np.isin(column, counts).all()
        assert_allclose((column[:, None] == counts).mean(axis=0), wanted / wanted.sum(), atol=0.03)


def test_imputations_align_with_the_input_and_carry_the_uncertainty():
    table = simulate("normal", 12, 0)
    table.loc[0, ["lower", "upper"]] = 0.25
    table.loc[1, "x"] = np.nan
    table.loc[[2, 3], ["x", "lower", "upper"]] = 30, -1e3, 1e3
    with pytest.warns(cp.FitWarning):
        fit = mle("interval(lower, upper) ~ x", table)
    values = fit.impute(500, seed=3)
    assert_array_equal(values, fit.impute(500, seed=3))
    assert (values[:, 0] == 0.25).all()
    assert np.isnan(values[:, 1]).all()
    assert np.corrcoef(values[:, 2], values[:, 3])[0, 1] > 0.9
    for draws, message in (0, "whole number"), (1.5, "whole number"), (10**9, "at most"):
        with pytest.raises(cp.DataError, match=message):
            fit.impute(draws)


def test_a_counted_row_is_imputed_and_has_residuals_as_its_people_do():
    table = pd.DataFrame({"lower": [-np.inf, 0, 1, 2, 3], "n": [300, 400, 0, 200, 100]})
    table["upper"] = [0, 1, 2, 3, np.inf]
    rows = table.loc[table.index.repeat(table.n)]
    counted = mle("interval(lower, upper) ~ 1", table, weights="n")
    repeated = mle("interval(lower, upper) ~ 1", rows)
    assert_array_equal(counted.imputed_rows, rows.index)
    assert_allclose(counted.impute(20, seed=0), repeated.impute(20, seed=0), atol=1e-4)
    pd.testing.assert_series_equal(counted.residuals(0), repeated.residuals(0), atol=1e-4)


def test_a_counted_box_is_imputed_as_its_people_are():
    boxes = cp.Boxes([[0, 0], [1, 0], [0, 1]], [[1, 1], [2, 1], [1, 2]])
    fit = cp.fit_gaussian(boxes, cov=np.eye(2), weights=[500, 0, 300], method="mle", seed=1)
    points = fit.impute(20, seed=0)
    assert_array_equal(fit.imputed_rows, np.repeat([0, 2], [500, 300]))
    assert (np.floor(points) == boxes.lower[fit.imputed_rows]).all()
    assert points.mean(axis=1).std(axis=0).max() < 2 / np.sqrt(12 * 800)


def test_weights_are_people_within_the_limit():
    fit = held("normal", [0, 1, 2], [1, 2, 3], weights=[1, 0.1 * 30, 2])
    assert_array_equal(np.floor(fit.impute()), [[0, 1, 1, 1, 2, 2]])
    with pytest.raises(cp.DataError, match="weight w counts as w rows"):
        held("normal", [0, 1], [1, 2], weights=[1e12, 1]).impute()


def test_replicates_are_censored_like_the_data():
    table = simulate("normal", 500, 1)
    table["y"] = table.y.clip(lower=0.8)
    tables = mle("censored(y, lower=0.8) ~ x", table).replicate(50, seed=0)
    assert all(each.upper.min() == 0.8 and len(each) == 500 for each in tables)
    censored = np.mean([~each.is_exact for each in tables])
    assert censored == pytest.approx((table.y == 0.8).mean(), abs=0.03)


def test_replicates_have_an_entry_for_each_person_inside_the_window():
    fit = held("normal", [0, 1, 2], [1, 2, np.inf], weights=[7000, 2500, 500], truncation=(0, None))
    (table,) = fit.replicate(seed=0)
    ends, counts = np.unique(table.lower, return_counts=True)
    assert_array_equal(ends, [0, 1, 2])
    assert counts.sum() == 10_000
    assert_allclose(counts / 10_000, np.diff(stats.halfnorm.cdf([0, 1, 2, np.inf])), atol=0.02)


def test_replicates_need_a_rule():
    with pytest.raises(cp.DataError, match="rule"):
        held("normal", [0, 0.5], [1, 2]).replicate()

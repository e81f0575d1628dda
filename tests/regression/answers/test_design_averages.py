"""Averages under a survey design, against the linearised variance of a weighted mean."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import coarse_pp as cp
from tests.laws import mle

DESIGN = cp.Survey(weights="weight", cluster="area")


@pytest.fixture(scope="module")
def homes():
    rng = np.random.default_rng(0)
    area = np.arange(240) % 24
    x = rng.normal(size=240) + rng.normal(size=24)[area]
    table = pd.DataFrame({"area": area, "x": x, "weight": rng.uniform(1, 9, 240)})
    return table.assign(y=x + rng.normal(0, 0.3, 240), count=rng.poisson(np.exp(2 + x / 2)))


def error_of_total(values, clusters):
    totals = values.groupby(clusters).sum()
    return np.sqrt(len(totals) * totals.var())


def error_of_mean(values, weights, clusters):
    gaps = values - np.average(values, weights=weights)
    return error_of_total(gaps * weights / weights.sum(), clusters)


def test_the_fitted_rows_keep_their_design_in_any_order_or_in_part(homes):
    table = homes.assign(side=homes.index % 5 > 1, y=homes.y.mask(homes.index < 9))
    with pytest.warns(cp.FitWarning, match="left out"):
        fit = mle("y ~ x", table, "normal", survey=DESIGN)
    shuffled, used = table.sample(frac=1, random_state=0).reset_index(drop=True), table.dropna()
    found = fit.average(data=shuffled)
    np.testing.assert_allclose(found, fit.average())
    assert found.std_error.item() == pytest.approx(
        error_of_mean(used.y, used.weight, used.area), 1e-4
    )
    np.testing.assert_allclose(
        fit.average(data=shuffled[shuffled.side]), fit.average(by="side", data=table).tail(1)
    )
    assert (
        fit.average(data=table.assign(x=table.x + 1)).std_error.item() < found.std_error.item() / 3
    )


def test_with_no_design_rows_that_lack_an_outcome_are_averaged(homes):
    table = homes.assign(y=homes.y.mask(homes.x > 1))
    with pytest.warns(cp.FitWarning, match="left out"):
        fit = mle("y ~ x", table, "normal")
    expected = fit.predict(table).estimate.mean()
    for rows in (table, table[::-1], table[["x"]]):
        assert fit.average(data=rows).estimate.item() == pytest.approx(expected)


def test_errors_are_exact_with_many_clusters(homes):
    fit = mle("count ~ x", homes, "poisson", survey=cp.Survey(weights="weight"))
    expected = error_of_mean(homes["count"], homes.weight, homes.index)
    assert fit.average().std_error.item() == pytest.approx(expected, 1e-4)


def test_draws_of_an_average_have_its_standard_error(homes):
    fit = mle("y ~ x", homes, "normal", survey=DESIGN)
    spread = fit.average(draws=True).to_numpy().std()
    assert spread == pytest.approx(fit.average().std_error.item(), 0.01)


def test_a_median_count_has_the_interval_of_woodruff(homes):
    fit = mle("count ~ x", homes, "poisson", survey=DESIGN)
    median, _, lower, upper = fit.average("median").iloc[0]
    shares = fit.average("cdf", at=np.arange(30))
    reach = stats.t(23).ppf(0.975) * shares.std_error[median]
    woodruff = shares.estimate.searchsorted([0.5 - reach, 0.5, 0.5 + reach])
    assert median == woodruff[1] and upper - lower > 2
    np.testing.assert_allclose([lower, upper], woodruff[::2], atol=1)
    gain, _, lower, upper = fit.contrast({"x": (0, 1)}, "median").iloc[0]
    assert 0 < lower <= gain <= upper and lower < upper and lower % 1 == upper % 1 == 0


def test_a_term_that_is_the_cluster_has_no_test(homes):
    with pytest.warns(cp.FitWarning, match="Only one cluster has area = 0"):
        fit = mle("y ~ x + C(area)", homes, "normal", cluster="area")
    assert fit.test().p_value.isna().tolist() == [False, True]

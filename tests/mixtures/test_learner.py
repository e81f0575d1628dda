import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import coarse_pp as cp
from coarse_pp.mixtures.data import read_cells
from coarse_pp.mixtures.gaussians import GaussianData
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.learner import Proposal, half_of, ranking, refit
from coarse_pp.mixtures.outliers import outlying, tail_chances

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.errors.FitWarning")
TRUTH = GaussianMixture([0.6, 0.4], [-3, 3], [1, 1])


def by_tournament(observed, components=2, **options):
    return cp.fit_mixture(observed, components, method="tournament", seed=0, **options)


def with_strays(rows=600):
    return np.r_[TRUTH.rvs(rows, 1), np.linspace(15, 60, 12), np.linspace(-60, -15, 12)]


def test_the_fit_is_the_mle_of_the_rows_that_are_not_outliers():
    values = with_strays()
    fit = by_tournament(values)
    assert np.flatnonzero(fit.outliers).tolist() == list(range(600, 624))
    clean = cp.fit_mixture(values[:600], 2, method="mle", seed=0)
    assert fit.means == pytest.approx(clean.means, abs=1e-4)
    assert fit.covariances == pytest.approx(clean.covariances, abs=1e-4)


@pytest.mark.parametrize("trim", [0.05, 0.2])
def test_trimming_does_not_shrink_the_refit_of_clean_data(trim):
    data = GaussianData(read_cells(TRUTH.rvs(1000, 2)), np.ones(1000))
    trimmed, whole = (refit(data, Proposal(TRUTH, t)) for t in (trim, 0))
    assert trimmed.covariances == pytest.approx(whole.covariances, rel=1e-3)


def test_counts_are_people_and_the_order_of_rows_does_not_matter():
    rule = cp.Rounding(1)
    values = np.round(with_strays())
    distinct, counts = np.unique(values, return_counts=True)
    rows = by_tournament(rule.coarsen(values), coarsening=rule)
    table = by_tournament(rule.coarsen(distinct), weights=counts, coarsening=rule)
    assert table.means == pytest.approx(rows.means, abs=1e-6)
    assert set(distinct[table.outliers]) == set(values[rows.outliers]) == set(values[600:])


def test_each_row_may_have_its_own_limit():
    values = with_strays()
    rule = cp.Limits(lower=np.resize([-4.0, -3.0], len(values)))
    fit = by_tournament(rule.coarsen(values), coarsening=rule)
    # The low strays are censored, and so look like anyone else below a limit.
    assert np.flatnonzero(fit.outliers).tolist() == list(range(600, 612))
    assert fit.means[:, 0] == pytest.approx([-3, 3], abs=0.3)


def test_one_wild_value_is_left_out_whichever_half_it_falls_in():
    values = np.r_[TRUTH.rvs(300, 3), 1e6]
    for seed in range(4):
        fit = cp.fit_mixture(values, 2, method="tournament", seed=seed)
        assert np.flatnonzero(fit.outliers).tolist() == [300]


def test_too_few_people_are_refused():
    with pytest.raises(cp.NoEstimateError, match="too few"):
        by_tournament(TRUTH.rvs(7, 0))


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=8))
def test_half_of_a_row_is_a_binomial_share_of_its_people(people):
    people = np.array(people)
    half = half_of(people, np.random.default_rng(0))
    assert ((half >= 0) & (half <= people)).all()
    assert (np.abs(half - people / 2) <= 3 * np.sqrt(people) + 1).all()


def test_clean_data_seldom_have_an_outlier():
    samples = TRUTH.rvs((300, 200), 4)
    assert (
        sum(outlying(GaussianData(read_cells(x), np.ones(200)), TRUTH).any() for x in samples) <= 9
    )


def test_a_box_is_judged_by_its_nearest_point():
    cov = np.array([[1, 0.8], [0.8, 2]])
    law, precision = GaussianMixture([1], [[0, 0]], [cov]), np.linalg.inv(cov)
    nearest = optimize.minimize(lambda z: z @ precision @ z, [2, 0], bounds=[(2, 3), (-1, 4)])
    boxes = cp.Boxes([[2, -1], [2, None], [None, None]], [[3, 4], [2, None], [None, None]])
    expected = [stats.chi2.sf(nearest.fun, 2), 2 * stats.norm.sf(2), 1]
    assert tail_chances(boxes, law) == pytest.approx(expected, rel=1e-6)


def test_points_with_missing_coordinates_need_no_rule():
    points = GaussianMixture([0.5, 0.5], [[0, 0], [6, 6]], [np.eye(2)] * 2).rvs(400, 5)
    points[::7, 0], points[::11, 1], points[7, 1] = np.nan, np.nan, 80
    fit = by_tournament(points)
    assert np.flatnonzero(fit.outliers).tolist() == [7]
    assert fit.means == pytest.approx(np.array([[0, 0], [6, 6]]), abs=0.3)


def test_a_component_must_earn_its_place():
    table = pd.DataFrame({"components": [1, 2, 2, 3], "discrepancy": [0.2, 0.04, 0.03, 0.02]})
    assert list(ranking(table, judges=1000)) == [2, 3, 1, 0]
    assert list(ranking(table, judges=1e6)) == [3, 2, 1, 0]

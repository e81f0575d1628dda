"""Mixtures of what a user's learner returns."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import coarse_pp as cp

TRUTH = cp.GaussianMixture([0.6, 0.4], [-3, 3], [1, 1])
CLEAN = TRUTH.rvs(600, 1)
VALUES = np.r_[CLEAN, np.linspace(15, 60, 12)]
GRID = np.linspace(-30, 30, 3001)


def normal(x):
    return stats.norm(x.mean(), x.std())


def learned(observed, learner, components=2, **options):
    return cp.fit_mixture(observed, components, learner=learner, seed=0, **options)


def distance(fit):
    return 1 - np.trapezoid(np.minimum(fit.density(GRID), TRUTH.pdf(GRID)), GRID)


def test_the_components_are_the_learner_s_own_answers():
    answers = []

    def laplace(x):
        answers.append(stats.laplace(*stats.laplace.fit(x)))
        return answers[-1]

    fit = learned(VALUES, laplace)
    assert all(any(part is each for each in answers) for part in fit.components)
    joint = fit.weights * np.transpose([part.pdf(VALUES) for part in fit.components])
    np.testing.assert_allclose(fit.density(VALUES), joint.sum(axis=1))
    np.testing.assert_allclose(fit.memberships(), joint / joint.sum(axis=1, keepdims=True))
    assert fit.loglik == pytest.approx(np.log(joint[~fit.outliers].sum(axis=1)).sum())
    assert [part.median() for part in fit.components] == pytest.approx([-3, 3], abs=0.2)
    assert stats.kstest(fit.sample(2000, 0), fit.law.cdf).pvalue > 0.01


def test_a_learner_of_a_bounded_support_keeps_separate_groups_apart():
    values = np.r_[np.linspace(0, 2, 600), np.linspace(3, 12, 400)]
    fit = learned(values, lambda x: stats.uniform(x.min(), np.ptp(x)))
    assert fit.weights == pytest.approx([0.6, 0.4], abs=0.02)
    ends = np.array([part.support() for part in fit.components])
    np.testing.assert_allclose(ends, [[0, 2], [3, 12]], atol=0.3)


def test_the_result_is_as_good_or_as_bad_as_the_learner():
    assert distance(learned(CLEAN, normal)) < 0.06
    shifted = learned(CLEAN, lambda x: stats.norm(x.mean() + 1, x.std()))
    assert [part.mean() for part in shifted.components] == pytest.approx([-2, 4], abs=0.2)
    blind = learned(CLEAN, lambda x: stats.norm(0, 3))
    np.testing.assert_allclose(blind.density(GRID), stats.norm.pdf(GRID, 0, 3))
    assert distance(blind) > 0.3


def test_the_normal_learner_gives_the_gaussian_fit_without_the_strays():
    fit, mle = learned(VALUES, normal, range(1, 3)), cp.fit_mixture(CLEAN, 2, method="mle")
    assert np.flatnonzero(fit.outliers).tolist() == list(range(600, 612))
    assert fit.loglik == pytest.approx(mle.loglik, abs=0.2)
    assert cp.tournament([stats.norm(0, 3), fit], TRUTH.rvs(200, 2)).winner == 1
    assert "12 of them set aside" in repr(fit)


@pytest.mark.slow
def test_a_learner_that_is_often_wrong_still_serves():
    rng = np.random.default_rng(0)
    fit = learned(CLEAN, lambda x: normal(x + 20 * (rng.random() < 0.3)))
    assert distance(fit) < 0.08


@pytest.mark.slow
def test_the_edges_of_a_support_are_no_outliers():
    rng = np.random.default_rng(0)
    values = np.r_[rng.exponential(1, 500), 20 + rng.exponential(2, 300)]
    fit = learned(values, lambda x: stats.expon(x.min(), x.mean() - x.min()))
    assert fit.outliers.sum() <= 4
    assert [part.mean() for part in fit.components] == pytest.approx([1, 22], abs=0.3)


@pytest.mark.slow
def test_a_learner_of_intervals_may_return_fits():
    def weibull(cells):
        table = {"low": cells.lower, "high": cells.upper}
        return cp.fit("interval(low, high) ~ 1", table, family="weibull", method="mle")

    rng = np.random.default_rng(0)
    cells = cp.Rounding(1).coarsen(np.r_[3 * rng.weibull(3, 600), 12 * rng.weibull(5, 400)])
    mle = cp.fit_mixture(cells, 2, family="weibull", method="mle")
    assert learned(cells, weibull).loglik == pytest.approx(mle.loglik, abs=0.5)


@pytest.mark.slow
def test_a_learner_of_counts_from_a_table_may_return_pymc_distributions():
    counts = np.r_[np.random.default_rng(0).poisson([2] * 300 + [15] * 200), 200, np.nan]
    fit = learned("n", lambda x: pm.Poisson.dist(x.mean()), data=pd.DataFrame({"n": counts}))
    mle = cp.fit_mixture(counts[:500], 2, family="poisson", method="mle")
    assert np.flatnonzero(fit.outliers).tolist() == [500]
    assert fit.loglik == pytest.approx(mle.loglik, abs=0.2)


@pytest.mark.slow
def test_heavy_tails_in_two_dimensions():
    errors = stats.multivariate_t([0, 0], df=4).rvs(800, random_state=0)
    points = np.r_[errors + np.repeat([[0, 0], [9, 9]], 400, axis=0), [[500, 0]]]
    fit = learned(points, lambda x: stats.multivariate_t(np.median(x, axis=0), df=4))
    assert np.flatnonzero(fit.outliers).tolist() == [800]
    np.testing.assert_allclose([part.loc for part in fit.components], [[0, 0], [9, 9]], atol=0.2)


@pytest.mark.slow
@settings(derandomize=True, max_examples=15, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 2, 7, 8, 1e6, np.nan]), st.integers(1, 9)), min_size=3
    )
)
def test_awkward_rows_count_once_each_in_any_order(rows):
    def outcome(values, weights=None):
        try:
            return learned(values, normal, range(1, 3), weights=weights).loglik
        except (cp.NoEstimateError, cp.DataError) as error:
            return type(error)

    values, weights = np.array(rows).T
    assert outcome(values, weights) == outcome(values.repeat(weights.astype(int))[::-1])


@pytest.mark.parametrize(
    ("learner", "options", "message"),
    [
        (stats.norm(), {}, "must be a function"),
        (np.mean, {}, "learner's result, a float64, is not one distribution"),
        (lambda x: stats.multivariate_normal([0, 0]), {}, "has dimension 2"),
        (normal, {"method": "mle"}, "for method='tournament'"),
        (normal, {"family": "normal"}, "no family="),
        (normal, {"truncation": (-9, None)}, "no truncation"),
    ],
)
def test_bad_input_is_explained(learner, options, message):
    with pytest.raises(cp.DataError, match=message):
        learned(CLEAN, learner, **options)


def test_a_learner_without_an_answer_gives_no_estimate():
    with pytest.raises(cp.NoEstimateError, match="returned None"):
        learned(CLEAN, lambda x: None)
    with pytest.raises(cp.NoEstimateError, match="cannot carry"):
        learned(CLEAN, lambda x: normal(x) if len(x) == len(CLEAN) else None)

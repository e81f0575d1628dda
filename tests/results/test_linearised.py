import numpy as np
import pytest
from scipy.special import log_expit
from scipy.stats import norm

from coarse_pp.results.linearised import linearised_scores
from coarse_pp.results.scores import Scores

DRAWS = 1500


def normal_regression(rows, weights, outlier=0.0):
    """Return the rows' log-likelihood and nearly exact posterior draws."""
    rng = np.random.default_rng(0)
    design = np.column_stack([np.ones(rows), rng.normal(size=(rows, 2))])
    y = design @ [1, 2, -1] + rng.normal(size=rows)
    design[0, 1] += outlier
    covariance = np.linalg.inv(design.T * weights @ design)
    best = covariance @ (design.T * weights @ y)
    variance = weights @ (y - design @ best) ** 2 / rng.chisquare(weights.sum() - 3, (DRAWS, 1))
    slopes = best + np.sqrt(variance) * rng.multivariate_normal([0] * 3, covariance, DRAWS)
    values = np.hstack([slopes, np.sqrt(variance)])
    return norm.logpdf(y, slopes @ design.T, np.sqrt(variance)), values


def both(matrix, values, weights, guess=None):
    cells = []

    def log_likelihood(rows, draws):
        cells.append(matrix[draws][:, rows].size)
        return matrix[draws][:, rows]

    quick, total = linearised_scores(log_likelihood, values, weights, 1.0, guess)
    exact = Scores.of(lambda rows: matrix[:, rows], weights, DRAWS, 1.0, guess)
    return quick, exact, total, sum(cells)


@pytest.mark.parametrize("choices", [[1.0], [0, 0.3, 1, 4]])
def test_scores_and_totals_are_those_from_every_draw(choices):
    weights = np.random.default_rng(1).choice(choices, 1000)
    matrix, values = normal_regression(1000, weights)
    quick, exact, total, cells = both(matrix, values, weights)
    assert quick.elpd == pytest.approx(exact.elpd, abs=0.01)
    assert quick.total() == pytest.approx(exact.total(), abs=0.1)
    assert quick.effective_parameters == pytest.approx(exact.effective_parameters, abs=0.1)
    assert np.std(total - matrix @ weights) < 0.2 * np.std(total)
    assert cells < matrix.size / 10


def test_rows_that_are_influential_curved_or_impossible_get_every_draw():
    weights = np.ones(600)
    matrix, values = normal_regression(600, weights, outlier=40)
    # A rare level that the data separate: nearly always certain, but with a heavy tail.
    odds = np.random.default_rng(2).normal(12, 3, DRAWS)
    matrix[:, 1], matrix[:, 2], matrix[:, 3] = log_expit(odds), -np.inf, 0
    quick, exact, _, _ = both(matrix, np.column_stack([values, odds]), weights)
    assert np.flatnonzero(exact.pareto_k > exact.good_k).tolist() == [0, 1, 2]
    assert np.flatnonzero(quick.pareto_k > quick.good_k).tolist() == [0, 1, 2]
    assert quick.elpd[:4] == pytest.approx(exact.elpd[:4])


def test_units_and_redundant_parameters_change_nothing():
    weights = np.ones(300)
    matrix, values = normal_regression(300, weights)
    other = np.column_stack([values * [1e-9, 1, 1e9, 1], 1 - values[:, 0], np.full(DRAWS, np.inf)])
    first, second = (both(matrix, each, weights)[0] for each in (values, other))
    assert second.elpd == pytest.approx(first.elpd, abs=1e-8)


def test_a_subsample_has_the_same_people(monkeypatch):
    monkeypatch.setattr("coarse_pp.results.scores.SUBSAMPLE", 200)
    weights = np.ones(1000)
    matrix, values = normal_regression(1000, weights)
    quick, exact, _, _ = both(matrix, values, weights, matrix.mean(axis=0))
    assert quick.rows.tolist() == exact.rows.tolist()
    assert quick.total() == pytest.approx(exact.total(), abs=0.2)

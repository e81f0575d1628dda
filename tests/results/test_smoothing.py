import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

from coarse_pp.results.smoothing import pareto_smooth


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(100, 4000), st.floats(0.02, 3), st.floats(-4, 1.5), st.integers(0, 999))
def test_weights_and_k_are_those_of_arviz(draws, efficiency, log_spread, seed):
    rng = np.random.default_rng(seed)
    shapes = [rng.normal(size=draws), rng.exponential(size=draws), rng.uniform(size=draws)]
    ratios = 10**log_spread * np.array(shapes) + 50
    log_weights, k = pareto_smooth(ratios, efficiency)
    with np.errstate(all="ignore"):
        expected, expected_k = array_stats.psislw(-ratios, r_eff=efficiency)
    assert k == pytest.approx(np.where(np.isnan(expected_k), np.inf, expected_k), abs=1e-8)
    assert log_softmax(log_weights, axis=1) == pytest.approx(expected, abs=1e-8)


def test_level_and_impossible_rows_leave_the_others_alone():
    ratios = np.random.default_rng(0).normal(size=(3, 400))
    ratios[0], ratios[1, 7] = 2.0, np.inf
    log_weights, k = pareto_smooth(ratios, 1.0)
    assert k.tolist() == [0, np.inf, pytest.approx(pareto_smooth(ratios[2:], 1.0)[1][0])]
    assert not log_weights[0].any()
    assert np.flatnonzero(np.exp(log_weights[1])).tolist() == [7]

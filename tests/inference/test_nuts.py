import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats

from coarse_pp.inference import nuts
from coarse_pp.inference.newton import Mode


def log_gammas(shape, size, draws):
    """Sample the logs of gamma variables, which are nearly normal at a large shape."""

    def target(point):
        return shape * np.sum(point - np.expm1(point)), -shape * np.expm1(point)

    sampling = nuts.Sampling(draws, seed=1, progressbar=False)
    points, statistics = nuts.sample(
        target, Mode(np.zeros(size), 0.0, shape * np.eye(size), True), sampling
    )
    return np.moveaxis(points, -1, 0), statistics


def test_one_step_a_draw_finds_the_skew_that_the_normal_lacks():
    draws, statistics = log_gammas(400, 6, draws=4000)
    assert (statistics["n_steps"] == 1).all() and not statistics["maxdepth_reached"].any()
    assert array_stats.ess(draws, method="bulk").min() > 16_000
    assert array_stats.ess(draws, method="tail", prob=(0.05, 0.95)).min() > 10_000
    exact = stats.loggamma(400, loc=-np.log(400))
    error = exact.std() / np.sqrt(draws.size)
    assert abs(draws.mean() - exact.mean()) < 3 * error < abs(exact.mean()) - 2 * error
    assert draws.std() == pytest.approx(exact.std(), rel=0.02)


def test_a_skewed_posterior_gets_longer_trajectories():
    assert log_gammas(4, 3, 50)[1]["n_steps"].mean() > 2


def test_single_steps_that_are_often_refused_are_not_kept(monkeypatch):
    monkeypatch.setattr(nuts, "_attempts", lambda *_: [nuts.ONE_STEP, *nuts.ATTEMPTS])
    assert log_gammas(4, 10, 50)[1]["n_steps"].mean() > 2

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


def exponential_tail(x):
    return 10 * (x / 10**0.5 - np.expm1(x / 10**0.5))


def shelf(x):
    return np.logaddexp(-(x**2) / 2, -4.5 - (x - 6) ** 2 / 50 - np.logaddexp(0, 15 - 6 * x))


@pytest.mark.parametrize(("along", "size"), [(exponential_tail, 150), (shelf, 3), (shelf, 30)])
def test_one_heavy_tail_among_normal_directions_rules_out_single_steps(along, size):
    axis = np.ones(size) / np.sqrt(size)

    def log_density(point):
        x = point @ axis
        slope = (along(x + 1e-6) - along(x - 1e-6)) / 2e-6
        return along(x) + (x**2 - point @ point) / 2, (slope + x) * axis - point

    assert nuts.ONE_STEP not in nuts._attempts(log_density, along(0.0), size)
    assert nuts.ONE_STEP in nuts._attempts(lambda point: (-point @ point / 2, -point), 0.0, size)

import numpy as np
import pytest
from scipy.optimize import approx_fprime

import coarse_pp as cp
from coarse_pp.inference.funnel import Straightened
from coarse_pp.inference.tails import ShortTails
from coarse_pp.inference.target import Funnel


@pytest.mark.parametrize("power", [-0.5, 1, 1.7])
def test_the_density_has_the_volume_of_the_map_and_its_own_gradient(power):
    def target(point):
        return -(point @ point) / 2, -point

    rng = np.random.default_rng(0)
    funnel = Funnel(slice(0, 2), np.array([0, 0, 0.8, 0.3]))
    straight = Straightened(target, funnel, rng.normal(size=4), rng.normal(size=2), power)
    value, gradient = straight(free := rng.normal(size=4))
    volume = np.linalg.slogdet(approx_fprime(free, straight.leave))[1]
    assert value == pytest.approx(target(straight.leave(free))[0] + volume, abs=1e-5)
    assert gradient == pytest.approx(
        approx_fprime(free, lambda at: straight(at)[0]), rel=1e-4, abs=1e-5
    )


def test_a_shortened_tail_has_the_volume_of_the_map_and_its_own_gradient():
    tails = ShortTails(np.array([0, 2]), np.array([1, 0.5]), np.array([0.5, 2]), np.array([0.3, 1]))

    def density(free):
        point = tails.leave(free)
        return tails.pull_back(free, -(point @ point) / 2, -point)

    value, gradient = density(free := np.random.default_rng(0).normal(size=3))
    point, volume = tails.leave(free), np.linalg.slogdet(approx_fprime(free, tails.leave))[1]
    assert value == pytest.approx(volume - point @ point / 2, abs=1e-5)
    assert gradient == pytest.approx(approx_fprime(free, lambda at: density(at)[0]), abs=1e-4)


@pytest.mark.slow
def test_a_life_test_with_few_failures_samples_efficiently():
    rng = np.random.default_rng(0)
    x = rng.normal(size=100)
    table = {"x": x, "y": np.minimum(rng.weibull(2, 100) * np.exp(0.4 * x), 0.255)}
    fit = cp.fit("censored(y, upper=0.255) ~ x", table, family="weibull", seed=0, progressbar=False)
    assert not fit.problems
    assert fit.diagnostics.min_ess_bulk > 1500

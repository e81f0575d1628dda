"""The generalised gamma's kernel against mpmath, on either side of each of its switches."""

from functools import cache

import mpmath as mp
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp.kernels.laws.generalized_gamma import NEAR_NORMAL, ONE_TERM, SERIES
from coarse_pp.ops.interval import INTERVAL_OPS

OP, MU, SIGMA = INTERVAL_OPS["generalized_gamma"], 0.25, 0.5
EITHER_SIDE = (1 - 1e-9, 1 + 1e-9)


def log_density(z, q):
    if q == 0:
        return -(z**2 + mp.log(2 * mp.pi)) / 2
    a = q**-2
    with mp.extradps(int(2 * max(mp.log10(a), 0))):
        a = q**-2
        return mp.log(abs(q)) + a * (mp.log(a) + q * z - mp.exp(q * z)) - mp.loggamma(a)


def in_q(z, q):
    if q == 0:
        return -(z**3) / 6
    with mp.extradps(int(max(-4 * mp.log10(abs(q)), 0))):
        a, x = q**-2, q * z
        in_a = mp.log(a) + 1 + x - mp.exp(x) - mp.digamma(a)
        return 1 / q - 2 * in_a * a / q - a * z * mp.expm1(x)


@mp.workdps(25)
def precise(lower, upper, q):
    """Integrate Prentice's density and its slope in q, outwards from the end nearer the mode."""
    a, b = ((mp.log(end) - MU) / SIGMA for end in (lower, upper))
    q, near = mp.mpf(q), min(max(a, 0), b)
    top, slope = log_density(near, q), -mp.expm1(q * near) / q if q else -near
    if lower == upper:
        found = top - mp.log(SIGMA * lower), -slope / SIGMA, -(1 + a * slope) / SIGMA, in_q(a, q)
        return [*map(float, found)]
    height, cuts = cache(lambda z: mp.exp(log_density(z, q) - top)), {near}
    for side, end in ((-1, a), (1, b)):
        z, step = near, 1 / mp.sqrt(slope**2 + mp.exp(q * near) + q**2)
        while z != end and height(z) > 1e-22:
            z, step = min(max(near + side * step, a), b), 2 * step
            cuts.add(z)
    mass, moment = (
        mp.quad(each, sorted(cuts), method="gauss-legendre", maxdegree=4)
        for each in (height, lambda z: height(z) * in_q(z, q))
    )
    ends = [(side * height(z), z) for side, z in ((1, a), (-1, b)) if mp.isfinite(z)]
    slopes = sum(h for h, _ in ends) / SIGMA, sum(h * z for h, z in ends) / SIGMA, moment
    return [float(top + mp.log(mass)), *(float(each / mass) for each in slopes)]


def assert_precise(low, high, q):
    lower, upper = np.exp(MU + SIGMA * np.array([low, high]))
    found = OP.evaluate([lower], [upper], MU, SIGMA, q)[:, 0]
    assert_allclose(found, precise(lower, upper, q), 2e-11, 2e-12, err_msg=str((low, high, q)))


def assert_precise_at(z, q):
    for low, high in [(z, z), (z, np.inf) if z > 0 else (-np.inf, z)]:
        assert_precise(low, high, q)


@pytest.mark.parametrize("q", [0.0, 1e-12, -1e-7, 1e-3, -0.3, 1.5])
def test_every_kind_of_row(q):
    for ends in [(0.7, 0.7), (-np.inf, -0.01), (0.01, np.inf), (-1, 2), (1, 1 + 1e-6), (3, 5)]:
        assert_precise(*ends, q)


@pytest.mark.slow
@pytest.mark.parametrize("q", [0, 1e-9, 1e-5, 0.004, 0.05, 0.1, 0.6, 1, 3, 8])
def test_both_far_tails(q):
    for z in (-1000, -40, -6, -0.3, 0.3, 6, 40, 1000):
        for signed in {q, -q}:
            if signed * z < 10:
                assert_precise_at(z, signed)


@pytest.mark.slow
@pytest.mark.parametrize("side", EITHER_SIDE)
@pytest.mark.parametrize("sign", [-1, 1])
def test_either_side_of_each_switch(sign, side):
    for q in (ONE_TERM, NEAR_NORMAL, 200**-0.5, 12**-0.5, 1):
        for z in (-3, -0.02, 0.02, 3):
            assert_precise_at(z, sign * q * side)
    for q in (1e-3, 0.03, 0.069, 0.5):
        for z in (-SERIES / q, SERIES / q):
            assert_precise_at(z * side, sign * q)


def test_it_holds_the_lognormal_the_weibull_and_the_gamma():
    ends = np.exp(np.sort(np.random.default_rng(0).normal(0, 3, (2, 200)), axis=0))
    ends[0, :40], ends[1, 40:80], ends[1, 80:120] = 0, np.inf, ends[0, 80:120]
    for name, q in [("lognormal", 0), ("weibull", 1)]:
        wanted = INTERVAL_OPS[name].evaluate(*ends, MU, SIGMA)[:3]
        assert_allclose(OP.evaluate(*ends, MU, SIGMA, q)[:3], wanted, 1e-11, 1e-13)
    wanted = INTERVAL_OPS["gamma"].evaluate(*ends, MU, 1, SIGMA**-2)[:2]
    assert_allclose(OP.evaluate(*ends, MU, SIGMA, SIGMA)[:2], wanted, 1e-11, 1e-13)
    for q in (np.nan, np.inf, -np.inf):
        assert OP.evaluate([1], [2], MU, SIGMA, q)[:, 0].tolist() == [-np.inf, 0, 0, 0]


@pytest.mark.parametrize("q", [0, 1e-6, -0.0099, 0.0101, -0.5, 2, -12, 30])
def test_quantiles_invert_the_tails(q):
    logs, is_upper = np.log([1e-6, 0.01, 0.5] * 2), np.arange(6) < 3
    at = np.exp(0.01 * OP.standard_quantile(logs, is_upper, q))
    found = OP.evaluate(np.where(is_upper, at, 0), np.where(is_upper, np.inf, at), 0, 0.01, q)
    assert_allclose(found[0], logs, 1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("q", [0.0, -0.8])
def test_the_op_has_second_derivatives_at_any_shape(q):
    x, lower, upper = pt.dvector(), np.array([0, 1, 1, 2.0]), np.array([1, 1, 3, np.inf])
    total = cp.ops.interval_logp("generalized_gamma", lower, upper, x[0], x[1], x[2]).sum()
    slopes = pt.grad(total, x)
    bends = pytensor.function([x], [pt.grad(slopes[k], x) for k in range(3)], "FAST_COMPILE")
    point = np.array([MU, SIGMA, q])
    moved = [
        [OP.evaluate(lower, upper, *(point + side * step))[1:].sum(axis=1) for side in (1, -1)]
        for step in 1e-5 * np.eye(3)
    ]
    assert_allclose(bends(point), [(up - down) / 2e-5 for up, down in moved], 1e-6)

"""Derivatives of `interval_logp` in its bounds, and second derivatives, against mpmath."""

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy import inf
from pytensor.compile.mode import Mode
from pytensor.gradient import NullTypeGradError
from pytensor.graph.traversal import applys_between

import coarse_pp as cp
from coarse_pp.ops import interval_logp
from coarse_pp.ops.interval import INTERVAL_OPS, IntervalDerivatives
from tests.kernels import oracle
from tests.kernels.test_count_kernel import summed

PYTHON = Mode("py", None)
SLOW = pytest.mark.slow
STORED = [family for family in oracle.FAMILIES if family != "exponential"]
# The last row and column, of the shape, are differences.
WITHIN = np.pad(np.full((4, 4), 1e-9), (0, 1), constant_values=1e-7)


def errors(family, row):
    """Return the errors of the gradient and the Hessian, in units, over max(1, |expected|)."""
    op, units = INTERVAL_OPS[family], oracle.units_of(family, *row)
    gradient, hessian = oracle.precise_derivatives(family, *row)
    slopes = op.evaluate(*row, bounds=True)[[4, 5, 1, 2, 3], 0] * units
    with np.errstate(all="ignore"):
        size, bends = np.maximum(1, abs(hessian)), op.hessian(*row) * units * units[:, None]
        is_double = abs(np.log10(size / units / units[:, None])) < 300
    if family in ("exponential", "gamma"):
        # A far tail is nearly straight in y and the shape, so the slope's rounding shows.
        size += np.diag(1e-4 * abs(gradient) * [1, 1, 0, 0, 1])
    gaps = np.where(is_double, abs(bends - hessian) / size, 0)
    return abs(slopes - gradient) / np.maximum(1, abs(gradient)), gaps


def assert_precise(family, rows):
    for row in rows:
        of_gradient, of_hessian = errors(family, list(map(float, row)))
        assert of_gradient[:2].max() < 1e-10, row  # The kernel's own tests hold the other three.
        assert (of_hessian < WITHIN).all(), row


@pytest.mark.parametrize(("family", "step"), [("normal", 3), ("weibull", 3), ("gamma", 23)])
def test_a_sample_of_the_hard_intervals(family, step):
    assert_precise(family, oracle.stored_rows(family)[0].T[::step])


@SLOW
@pytest.mark.parametrize("family", STORED)
def test_all_the_hard_intervals(family):
    assert_precise(family, oracle.stored_rows(family)[0].T)


@SLOW
@pytest.mark.parametrize("family", oracle.FAMILIES)
def test_random_intervals(family):
    rng = np.random.default_rng(0)
    assert_precise(family, [oracle.random_row(family, rng) for _ in range(30)])


@pytest.mark.parametrize("start", [0, 3, 31.6, 31.7, -31.7, 1e3])
@pytest.mark.parametrize("width", [0.99e-3, 1.01e-3, 1, 39, 41, inf])
def test_both_sides_of_each_switch_of_method(start, width):
    assert_precise("normal", [(start, start + width / max(1, abs(start)), 0, 1, 1)])


@pytest.mark.parametrize("size", [None, 0.01, 3.0, 1e6])
@pytest.mark.parametrize(
    "row",
    [(0, 0, 1), (7, 7, -9), (2, 6, 1.5), (4, inf, 0), (30, 100, 9), (1e6, 1e6 + 200, 13.8)],
    ids=str,
)
def test_second_derivatives_of_counts(row, size):
    units, free = np.array([1, size or 1]), [0, 1] if size else [0]
    expected = oracle.differences(
        lambda mu, k: summed(*row[:2], mu, k if size else None), [row[2], units[1]], units, free
    )[1]
    found = INTERVAL_OPS["negative_binomial" if size else "poisson"].hessian(*row, 1, units[1])
    assert found[2::2, 2::2] * np.outer(units, units) == pytest.approx(expected, 1e-7, 1e-7)


def test_rows_without_mass_and_open_ends_have_zeros():
    op = INTERVAL_OPS["weibull"]
    lower, upper, sigma = [2, np.nan, 1, 0, -3, 1], [1, 1, 2, inf, 2, inf], [1, 1, -1, 1, 1, 1]
    slopes, hessian = (
        op.evaluate(lower, upper, 0, sigma, bounds=True),
        op.hessian(lower, upper, 0, sigma),
    )
    assert not slopes[1:, :4].any()
    assert not hessian[..., :4].any()
    assert slopes[4:, 4:] == pytest.approx(np.array([[0, -1], [1 / np.expm1(2), 0]]))
    assert not hessian[0, :, 4].any()
    assert not hessian[1, :, 5].any()


@pytest.mark.parametrize("mode", [PYTHON, pytest.param("NUMBA", marks=SLOW)])
def test_a_graph_has_the_derivatives_of_the_arrays(mode):
    x, op = pt.tensor(dtype="float64", shape=(5,)), INTERVAL_OPS["gamma"]
    stretch = np.array([[1, 1.5, 2]])
    logp = interval_logp("gamma", x[0] * stretch, x[1] * 2, x[2], shape=x[4]).sum()
    outputs = [pt.grad(logp, x), pytensor.gradient.hessian(logp, x)]
    gradient, hessian = pytensor.function([x], outputs, mode=mode)([1, 1, 0.5, 1, 3])
    row, chain = (stretch[0], [2] * 3, 0.5, 1, 3), np.ones((5, 3))
    chain[0], chain[1] = stretch, 2
    slopes = op.evaluate(*row, bounds=True)[[4, 5, 1, 2, 3]]
    assert gradient == pytest.approx((slopes * chain).sum(1))
    assert hessian == pytest.approx((op.hessian(*row) * chain * chain[:, None]).sum(2))


def test_one_tensor_as_both_ends_has_the_derivatives_of_the_log_density():
    y = pt.dscalar()
    slope = pt.grad(interval_logp("gamma", y, y, np.log(1.5), shape=3), y)
    found = pytensor.function([y], [slope, pt.grad(slope, y)], mode=PYTHON)(4)
    assert found == pytest.approx([2 / 4 - 2, -2 / 4**2])


def test_derivatives_that_are_not_asked_for_are_not_in_the_graph():
    lower, mu = pt.dscalars("lower", "mu")
    gradient = pt.grad(interval_logp("normal", lower, 1, mu, 1), mu)
    assert not any(isinstance(n.op, IntervalDerivatives) for n in applys_between([], [gradient]))


def test_derivatives_that_are_not_provided_raise():
    lower, mu = pt.dscalars("lower", "mu")
    with pytest.raises(NullTypeGradError, match="counts has no derivatives in its bounds"):
        pt.grad(interval_logp("poisson", lower, 9, mu), lower)
    with pytest.raises(cp.DataError, match="counts has no derivatives in its bounds"):
        INTERVAL_OPS["poisson"].evaluate(1, 9, 0, bounds=True)
    with pytest.raises(NullTypeGradError, match="third derivatives"):
        pt.grad(pt.grad(pt.grad(interval_logp("normal", lower, 1, mu, 1), mu), lower), mu)


@pytest.mark.parametrize("mode", ["FAST_COMPILE", pytest.param("NUMBA", marks=SLOW)])
def test_find_hessian_is_exact(mode):
    lower, upper = [0, 1, 40, 2.5], [1, inf, 41, 2.5]
    with pm.Model(), pytensor.config.change_flags(mode=mode):
        dist = pm.Normal.dist(pm.Flat("mu"), pt.exp(pm.Flat("log_sigma")))
        cp.Coarse("y", dist, observed=cp.Intervals(lower, upper))
        found = pm.find_hessian({"mu": 0.3, "log_sigma": -0.2}, negate_output=False)

    def logp(mu, log_sigma):
        rows = zip(lower, upper, strict=True)
        return sum(oracle._logp("normal", *ends, mu, mp.exp(log_sigma), 1) for ends in rows)

    assert found == pytest.approx(oracle.differences(logp, [0.3, -0.2], [1, 1], [0, 1])[1], 1e-11)

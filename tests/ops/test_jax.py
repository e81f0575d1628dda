"""The ops in JAX, against PyTensor's own backends."""

import os
import subprocess
import sys

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from numpy import inf
from pytensor.compile.mode import Mode
from pytensor.gradient import NullTypeGradError

import coarse_pp as cp

PYTHON = Mode("py", None)
SLOW = pytest.mark.slow
SETS = cp.LabelSets([["a", "b"], "c", ["b", "a"], ["b", "c"]])
POINT = np.array([0.3, 1.1, 2.5])
WEDGES = cp.Polytopes([([[0, -1], [-1, 1]], [0, 0]), ([[1, 1]], [2])])


def covariance(x):
    return x[2] * np.eye(2) + x[0]


GRAPHS = {
    "normal": lambda x: cp.ops.interval_logp("normal", [0, 40, 2], [1, inf, 2], x[0], x[1]),
    "bounds": lambda x: cp.ops.interval_logp("gamma", x[0] * POINT, x[1] * 3, x[0], shape=x[2]),
    "counts": lambda x: cp.ops.interval_logp("poisson", 2, 5, x[1]),
    "logits": lambda x: cp.ops.set_logp(SETS, logits=x),
    "p_by_row": lambda x: cp.ops.set_logp(SETS, p=(x + np.arange(4)[:, None]) / 20),
    "boxes": lambda x: cp.ops.box_logp([[0, -inf], [1, 1]], [[1, 0], [1, 2]], x[:2], covariance(x)),
    "delays": lambda x: cp.ops.delay_logp("gamma", 0, 1, [5, 1], [6, 2], x[1], shape=x[2]),
    "polytopes": lambda x: cp.ops.polytope_logp(WEDGES, x[:2], covariance(x)),
}
GRAPHS["both"] = lambda x: GRAPHS["normal"](x)[0] + GRAPHS["logits"](x)


def cases(fast, names=GRAPHS):
    return [pytest.param(name, marks=() if name in fast else SLOW) for name in names]


@pytest.fixture(name="jax")
def imported_jax():
    """Import JAX only where it is used, since it makes a later fork unsafe."""
    import jax

    return jax


def converted(name):
    """Return a cost as a JAX function, and as a graph with its input."""
    from pymc.sampling.jax import get_jaxified_graph

    x = pt.tensor(dtype="float64", shape=(3,))
    cost = pt.sin(GRAPHS[name](x)).sum()
    function = get_jaxified_graph([x], [cost])
    return lambda point: function(point)[0], cost, x


@pytest.mark.parametrize("name", cases({"both"}))
def test_values_and_gradients_are_those_of_numba(jax, name):
    function, cost, x = converted(name)
    in_numba = pytensor.function([x], [cost, pt.grad(cost, x)], mode="NUMBA")
    points = np.array([POINT, POINT + 0.25])
    values, gradients = jax.jit(jax.vmap(jax.value_and_grad(function)))(points)
    assert values.dtype == gradients.dtype == np.float64
    for k, point in enumerate(points):
        np.testing.assert_allclose(np.r_[values[k], gradients[k]], np.r_[*in_numba(point)], 1e-10)


@SLOW
@pytest.mark.parametrize("name", GRAPHS)
def test_forward_mode_and_a_gradient_made_by_pytensor(jax, name):
    function, cost, x = converted(name)
    expected = pt.grad(cost, x).eval({x: POINT}, mode=PYTHON)
    np.testing.assert_allclose(jax.jacfwd(function)(POINT), expected, 1e-10)
    np.testing.assert_allclose(pt.grad(cost, x).eval({x: POINT}, mode="JAX"), expected, 1e-10)


@pytest.mark.parametrize("name", cases({"normal"}, list(GRAPHS)[:5]))
def test_second_derivatives_are_those_of_pytensor(jax, name):
    function, cost, x = converted(name)
    expected = pytensor.gradient.hessian(cost, x).eval({x: POINT}, mode=PYTHON)
    np.testing.assert_allclose(jax.jit(jax.hessian(function))(POINT), expected, 1e-9, 1e-12)


@SLOW
def test_derivatives_that_are_not_provided_raise(jax):
    with pytest.raises(NullTypeGradError, match="only first derivatives"):
        jax.hessian(converted("boxes")[0])(POINT)
    with pytest.raises(NullTypeGradError, match="third derivatives"):
        jax.jacfwd(jax.hessian(converted("normal")[0]))(POINT)


@pytest.mark.slow
def test_numpyro_samples_intervals_and_sets():
    with pm.Model():
        dist = pm.Normal.dist(pm.Normal("mu"), 1)
        cp.Coarse("y", dist, observed=cp.Intervals([1, 2, -inf], [1, 2, 50]))
        dist = pm.Categorical.dist(logit_p=pt.stack([0, 0, pm.Flat("logit")]))
        cp.Coarse("label", dist, observed=cp.LabelSets([["a", "b"]] * 6 + ["c"] * 2))
        options = {"chains": 1, "tune": 100, "progressbar": False, "random_seed": 0}
        draws = pm.sample(
            300, compute_convergence_checks=False, nuts_sampler="numpyro", **options
        ).posterior
    # The posteriors are N(1, 1 / 3) and, for the last label, Beta(2, 6).
    assert (draws["mu"].mean(), draws["mu"].std()) == pytest.approx((1, 3**-0.5), abs=0.12)
    assert (1 / (1 + 2 * np.exp(-draws["logit"]))).mean() == pytest.approx(0.25, abs=0.03)


@SLOW
def test_jax_loads_only_when_asked_for_and_runs_chains_in_parallel():
    script = """
import sys, numpy as np, pymc as pm, coarse_pp as cp
y = np.floor(np.random.default_rng(0).normal(3, 2, 20_000))
with pm.Model() as model:
    cp.Coarse("y", pm.Normal.dist(pm.Normal("mu", 0, 10), 2), observed=cp.Intervals(y, y + 1))
    model.compile_dlogp()({"mu": 0.0})
    assert "jaxlib" not in sys.modules
    draws = pm.sample(50, tune=100, chains=4, nuts_sampler="numpyro", progressbar=False).posterior
assert sys.modules["jax"].local_device_count() >= 4
assert abs(draws["mu"].mean("draw") - y.mean() - 0.5).max() < 0.02
"""
    clean = {name: value for name, value in os.environ.items() if name != "XLA_FLAGS"}
    subprocess.run([sys.executable, "-c", script], check=True, env=clean, timeout=300)

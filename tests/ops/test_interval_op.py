import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode
from pytensor.graph import vectorize_graph
from scipy import stats

import coarse_pp
from coarse_pp.errors import DataError
from coarse_pp.ops import interval_logp
from coarse_pp.ops.interval import INTERVAL_OPS, IntervalLogp
from tests.kernels.oracle import FAMILIES, error, parameters_of, stored_rows

# PyTensor warns when an op falls back to object mode.
pytestmark = pytest.mark.filterwarnings("error:Numba will use object mode")

PYTHON = Mode("py", None)
MODES = pytest.mark.parametrize("mode", ["NUMBA", PYTHON], ids=["numba", "python"])


def normal_logp(lower, upper, mu, sigma):
    return np.log(stats.norm.cdf(upper, mu, sigma) - stats.norm.cdf(lower, mu, sigma))


@MODES
@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "exponential"])
def test_stored_rows_from_one_node(family, mode):
    inputs = pt.dvectors("lower", "upper", "mu", "sigma", "shape")
    given = {x.name: x for x in inputs if x.name in parameters_of(family)}
    logp = interval_logp(family, *inputs[:3], **given)
    gradients = pt.grad(logp.sum(), inputs[2:], disconnected_inputs="ignore")
    function = pytensor.function(inputs, [logp, *gradients], mode=mode)
    row, expected = stored_rows(family)
    row.flags.writeable = False
    assert error(np.array(function(*row)), expected, *row[3:]).max() < 1e-12
    assert sum(isinstance(node.op, IntervalLogp) for node in function.maker.fgraph.toposort()) == 1


@pytest.mark.parametrize(
    ("last", "is_folded"), [((3, 4), True), ((3, 3 + 1e-11), False), ((0, 0), False)], ids=str
)
@pytest.mark.parametrize("family", ["lognormal", "weibull"])
def test_constant_bounds_have_their_logs_taken_once(family, last, is_folded):
    ends = np.array([(0, 1), (-1, 2), (2, 2), (1, np.inf), (0, np.inf), (50, 60), last], float).T
    mu, sigma = pt.dvector("mu"), pt.dscalar("sigma")
    logp = interval_logp(family, *ends, mu, sigma)
    outputs = [logp, *pt.grad(logp.sum(), [mu, sigma])]
    function = pytensor.function([mu, sigma], outputs, mode=Mode("py", "fast_run"))
    [op] = [each.op for each in function.maker.fgraph.toposort() if type(each.op) is IntervalLogp]
    assert op.log_scale != is_folded
    centres = np.linspace(-1, 1, 7)
    expected = INTERVAL_OPS[family].evaluate(*ends, centres, 0.7)
    for found, wanted in zip(
        function(centres, 0.7), [*expected[:2], expected[2].sum()], strict=True
    ):
        np.testing.assert_allclose(found, wanted, rtol=1e-13, atol=1e-14)


@MODES
@pytest.mark.parametrize(
    "shapes", [[(), (), (), ()], [(3,), (), (2, 1), (1,)], [(0,), (0,), (), ()]], ids=str
)
def test_arguments_broadcast(shapes, mode):
    rng = np.random.default_rng(0)
    values = [rng.uniform(k, k + 1, shape) for k, shape in zip([0, 1, 0, 1], shapes, strict=True)]
    inputs = [pt.tensor(shape=shape) for shape in shapes]
    result = pytensor.function(inputs, interval_logp("normal", *inputs), mode=mode)(*values)
    np.testing.assert_allclose(result, normal_logp(*values), strict=True)


@pytest.mark.parametrize("shapes", [[(), (), ()], [(2, 1), (3,), (1, 1)], [(4, 1, 1), (), (2, 3)]])
def test_gradients_sum_over_broadcast_axes(shapes):
    rng = np.random.default_rng(0)
    pytensor.gradient.verify_grad(
        lambda *parameters: interval_logp("student_t", [-np.inf, 0, 2], [1, 3, 2], *parameters),
        [np.array(rng.uniform(1, 2, shape)) for shape in shapes],
        rng=rng,
        mode=PYTHON,
    )


@MODES
def test_transposed_input_and_mismatched_shapes(mode):
    lower, mu = pt.dmatrices("lower", "mu")
    logp = interval_logp("normal", lower, lower + 1, mu.T, 2)
    function = pytensor.function([lower, mu], logp, mode=mode)
    grid = np.arange(6.0).reshape(2, 3)
    means = grid.reshape(3, 2)
    np.testing.assert_allclose(function(grid, means), normal_logp(grid, grid + 1, means.T, 2))
    with pytest.raises(ValueError, match="different shapes"):
        function(grid, grid)


def test_other_types_are_cast():
    mu = pt.fscalar("mu")
    logp = interval_logp("exponential", np.array([0, 1]), pt.constant([1, 3], dtype="int8"), mu)
    value = logp.eval({mu: np.float32(0)}, mode=PYTHON)
    np.testing.assert_allclose(value, np.log(-np.diff(np.exp([0, -1, -3]))), rtol=1e-14)


@pytest.mark.parametrize("mode", [pytest.param("NUMBA", marks=pytest.mark.slow), PYTHON])
def test_vectorize_graph_batches_values_and_gradients(mode):
    mu, draws = pt.dscalar("mu"), pt.dvector("draws")
    logp = interval_logp("normal", [0, 1, 2], [1, 3, 4], mu, 2)
    batch, slopes = vectorize_graph([logp, pt.grad(logp.sum(), mu)], {mu: draws})
    values, slopes = pytensor.function([draws], [batch, slopes], mode=mode)([0.0, 1.0])

    def expected(shift):
        return normal_logp([0, 1, 2], [1, 3, 4], np.c_[[0, 1]] + shift, 2)

    np.testing.assert_allclose(values, expected(0))
    np.testing.assert_allclose(slopes, (expected(1e-5) - expected(-1e-5)).sum(1) / 2e-5)


@pytest.mark.parametrize(
    ("family", "given", "message"),
    [
        ("gauss", {}, "no family 'gauss'"),
        ("weibul", {}, "Did you mean 'weibull'"),
        ("normal", {}, "normal family needs `sigma`"),
        ("student_t", {"sigma": 1}, "needs `shape`"),
        ("gamma", {"sigma": 1, "shape": 1}, "gamma family takes no `sigma`"),
        ("weibull", {"sigma": 1, "shape": 1}, "takes no `shape`"),
    ],
)
def test_wrong_parameters_are_named(family, given, message):
    with pytest.raises(DataError, match=message):
        interval_logp(family, 0, 1, 0, **given)


@pytest.mark.slow
def test_nutpie_samples_with_bounds_as_data():
    with pm.Model():
        bounds = pm.Data("bounds", [[1.0, 1.0], [2.0, 2.0], [-np.inf, np.inf]])
        pm.Potential("y", interval_logp("normal", bounds[:, 0], bounds[:, 1], pm.Normal("mu"), 1))
        idata = pm.sample(2000, chains=1, nuts_sampler="nutpie", random_seed=0, progressbar=False)
    draws = idata.posterior["mu"].values
    assert (draws.mean(), draws.std()) == pytest.approx((1, 3**-0.5), abs=0.08)


@pytest.mark.slow
def test_both_caches_follow_an_edit_to_a_helper(tmp_path):
    package = Path(coarse_pp.__file__).parent
    shutil.copytree(package, tmp_path / "coarse_pp", ignore=shutil.ignore_patterns("__pycache__"))
    script = """
import pytensor.tensor as pt
from coarse_pp.kernels.interval import family_kernel
from coarse_pp.ops import interval_logp
from coarse_pp.ops.interval import INTERVAL_OPS
mu = pt.dscalar()
print(interval_logp("normal", 50, 50, mu, 1).eval({mu: 0}, mode="NUMBA"))
print(len(family_kernel(INTERVAL_OPS["normal"].recipe).stats.cache_hits))
"""
    flags = {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path / 'graphs'}", "PYTHONPATH": tmp_path}

    def run():
        command = [sys.executable, "-c", script]
        output = subprocess.check_output(command, cwd=tmp_path, env=os.environ | flags)
        return [float(word) for word in output.split()]

    def cached_graphs():
        return set((tmp_path / "graphs").rglob("*.nbc"))

    value = stats.norm.logpdf(50)
    assert run() == pytest.approx([value, 0])
    graphs = cached_graphs()
    assert graphs
    assert run() == pytest.approx([value, 1])
    assert cached_graphs() == graphs
    with (tmp_path / "coarse_pp" / "kernels" / "special.py").open("a") as file:
        file.write("LOG_ROOT_2PI += 1\n")
    assert run() == pytest.approx([value - 1, 0])
    with (tmp_path / "coarse_pp" / "kernels" / "laws" / "normal.py").open("a") as file:
        file.write("LOG_ROOT_2PI += 1\n")
    assert run() == pytest.approx([value - 2, 0])

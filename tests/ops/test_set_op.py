"""`set_logp` against dense masks and PyTensor's own derivatives."""

import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.mode import Mode

import coarse_pp as cp
from coarse_pp.ops import set_logp
from coarse_pp.ops.sets import SetLogp

pytestmark = pytest.mark.filterwarnings("error")
PYTHON = Mode("py", None)
SETS = cp.LabelSets([["a", "b"], "c", ["b", "a"], ["b", "c", "d"], "a"])
WEIGHTS = np.array([1, 2, -3, 0.5, 4])


def run(kind, point, mode="FAST_COMPILE", sets=SETS, weights=WEIGHTS):
    x = pt.tensor(shape=(None,) * np.ndim(point))
    logp = set_logp(sets, **{kind: x})
    gradient = pytensor.grad(None, x, known_grads={logp: pt.constant(weights, dtype="float64")})
    return pytensor.function([x], [logp, gradient], mode=mode)(point)


@pytest.mark.parametrize("mode", ["FAST_COMPILE", pytest.param("NUMBA", marks=pytest.mark.slow)])
@pytest.mark.parametrize("shape", [(4,), (1, 4), (5, 4)])
@pytest.mark.parametrize("kind", ["p", "logits"])
def test_values_and_gradients_match_a_dense_mask(kind, shape, mode):
    point = np.random.default_rng(0).dirichlet(np.ones(4), shape[:-1])
    x = pt.tensor(shape=shape)
    p = x if kind == "p" else pt.exp(x) / pt.exp(x).sum(-1, keepdims=True)
    dense = pt.log((SETS.mask() * p).sum(-1))
    outputs = [dense, pytensor.grad((dense * WEIGHTS).sum(), x)]
    expected = pytensor.function([x], outputs, mode="FAST_COMPILE")(point)
    for ours, theirs in zip(run(kind, point, mode), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-14)


def test_a_zero_in_p_has_its_gradient_and_an_impossible_set_adds_none():
    logp, gradient = run("p", [0.5, 0, 0, 0.5])
    assert np.exp(logp) == pytest.approx([0.5, 0, 0.5, 0.5, 0.5])
    assert gradient == pytest.approx([4, -3, 1, 1])


def test_extreme_logits_keep_their_values_and_gradients():
    logp, gradient = run("logits", [1000, -1000, -1000, -np.inf])
    assert logp == pytest.approx([0, -2000, 0, np.log(2) - 2000, 0], abs=1e-12)
    assert gradient == pytest.approx([-2.5, 0.25, 2.25, 0])


def test_shared_probabilities_need_no_table_of_rows_by_labels():
    # Such a table would take 320 GB.
    k = 200_000
    logp, gradient = run("logits", np.zeros(k), sets=cp.LabelSets(range(k)), weights=np.ones(k))
    np.testing.assert_allclose(logp, -np.log(k))
    np.testing.assert_allclose(gradient, 0, atol=1e-12)


def test_misuse_is_refused():
    with pytest.raises(cp.DataError, match="either logits or p"):
        set_logp(SETS)
    with pytest.raises(cp.DataError, match="for 3 labels, but the sets have 4"):
        set_logp(SETS, p=np.ones(3) / 3)
    with pytest.raises(ValueError, match="one column for each"):
        run("logits", np.zeros(5))
    with pytest.raises(ValueError, match="one for each set"):
        run("logits", np.zeros((2, 4)))


@pytest.mark.parametrize("known", [True, False])
@pytest.mark.parametrize("shape", [(1, 4), (5, 4)])
@pytest.mark.parametrize("kind", ["p", "logits"])
def test_higher_derivatives_match_a_dense_mask(kind, shape, known):
    point, *steps = np.random.default_rng(0).dirichlet(np.ones(4), (3, shape[0]))
    x = pt.tensor(shape=shape if known else (None, None))
    rows = x if shape[0] > 1 else x[0]
    p = rows if kind == "p" else pt.exp(rows) / pt.exp(rows).sum(-1, keepdims=True)
    outputs = []
    for logp in set_logp(SETS, **{kind: x}), pt.log((SETS.mask() * p).sum(-1)):
        outputs.append(pytensor.grad((logp**2 * WEIGHTS).sum(), x))
        for step in steps[: 1 + known]:
            outputs.append(pytensor.grad((outputs[-1] * step).sum(), x))
    ours, theirs = np.split(np.array(pytensor.function([x], outputs, mode=PYTHON)(point)), 2)
    np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("mode", [PYTHON, pytest.param("NUMBA", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("kind", "point"),
    [("p", [0.5, 0, 0, 0.5]), ("logits", [0.1, 2, -1, 0]), ("logits", [900, -900, -901, -np.inf])],
)
def test_the_hessian_on_arrays_is_that_of_the_graph(kind, point, mode):
    x = pt.tensor(shape=(4,))
    hessian = pytensor.gradient.hessian((set_logp(SETS, **{kind: x}) * WEIGHTS).sum(), x)
    rows = SetLogp(4, kind == "logits").hessian(SETS.starts, SETS.members, np.array([point]))
    assert hessian.eval({x: point}, mode=mode) == pytest.approx(rows.T @ WEIGHTS, abs=1e-13)


@pytest.mark.parametrize("kind", ["p", "logits"])
def test_arrays_give_what_the_graph_gives(kind):
    point = np.random.default_rng(0).dirichlet(np.ones(4), 5)
    found = SetLogp(4, kind == "logits").evaluate(SETS.starts, SETS.members, point, WEIGHTS)
    for ours, theirs in zip(found, run(kind, point), strict=True):
        np.testing.assert_array_equal(ours, theirs)

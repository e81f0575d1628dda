"""`cp.ops.box_logp`."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import vectorize_graph
from scipy import stats

import coarse_pp as cp
from tests.boxes import REFERENCE, allowed_error, random_boxes, random_covariance

pytestmark = pytest.mark.filterwarnings("error")
FAST = {"mode": "FAST_COMPILE"}


@pytest.fixture(scope="module")
def one_box():
    inputs = [*pt.dvectors("lower", "upper", "mean"), pt.dmatrix("cov")]
    logp = cp.ops.box_logp(*inputs)
    return pytensor.function(inputs, [logp, *pt.grad(logp, inputs[2:])])


@pytest.mark.parametrize("box", REFERENCE, ids=lambda box: f"{box['d']}-{box['regime']}")
def test_reference_boxes(one_box, box):
    fixed, cov = (box["lower"], box["upper"], box["mean"]), box["cov"]
    logp, d_mean, d_cov = one_box(*fixed, cov)
    assert abs(logp - box["logp"]) < allowed_error(box)
    assert np.abs((d_mean - box["dmean"]) * np.diag(cov) ** 0.5).max() < allowed_error(box)
    root = np.linalg.cholesky(cov)
    bend = 1e-5 * root @ np.random.default_rng(0).normal(size=cov.shape) @ root.T
    change = (one_box(*fixed, cov + bend)[0] - one_box(*fixed, cov - bend)[0]) / 2
    assert change == pytest.approx((d_cov * bend).sum(), rel=1e-5, abs=1e-11)


def test_the_lower_quadrant_with_infinite_limits():
    logp = cp.ops.box_logp([[-np.inf] * 2], [[0, 0]], [0, 0], [[1, 0.5], [0.5, 1]])
    assert logp.eval(**FAST) == pytest.approx([-1.09861228867], abs=1e-11)


def test_no_jump_where_the_tightest_coordinate_changes():
    shift = pt.dscalar()
    mean = shift * np.array([1, -1, 0, 0, 0, 0])
    cov = random_covariance(np.random.default_rng(0), 6)
    logp = cp.ops.box_logp(np.zeros(6), np.full(6, np.inf), mean, cov, points=64)
    function = pytensor.function([shift], [logp, pt.grad(logp, shift)], **FAST)
    grid, step = np.linspace(-1, 1, 401, retstep=True)
    values, slopes = np.transpose([function(point) for point in grid])
    assert np.diff(values) == pytest.approx(step * (slopes[1:] + slopes[:-1]) / 2, abs=1e-7)


@pytest.mark.parametrize("shape", [(3,), (1, 3), (4, 3)])
def test_gradients_with_a_shared_mean_or_one_for_each_row(shape):
    rng = np.random.default_rng(0)
    lower, upper = random_boxes(rng, 4, 3)
    point = [rng.normal(size=shape), random_covariance(rng, 3)]
    pytensor.gradient.verify_grad(
        lambda mean, cov: cp.ops.box_logp(lower, upper, mean, cov), point, rng=rng, **FAST
    )


def test_a_batch_of_parameters_and_a_single_box_under_many_means():
    mean, means = pt.dvector(), np.random.default_rng(0).normal(size=(4, 3))
    box = np.zeros(3), np.ones(3)
    batched = vectorize_graph(
        cp.ops.box_logp(*box, mean, np.eye(3) + 1), {mean: pt.constant(means)}
    )
    expected = cp.ops.box_logp(*box, means, np.eye(3) + 1).eval(**FAST)
    assert batched.eval(**FAST) == pytest.approx(expected)


def test_unavailable_derivatives_raise():
    lower, mean = pt.dvectors(2)
    logp = cp.ops.box_logp(lower, [1, 1], mean, np.eye(2) + 0.5)
    for cost, variable in (logp, lower), (pt.grad(logp, mean).sum(), mean):
        with pytest.raises(NullTypeGradError):
            pt.grad(cost, variable)


def test_more_points_give_a_smaller_error():
    box = np.zeros(6), np.full(6, np.inf), np.zeros(6), (np.eye(6) + 1) / 2
    few, many = (cp.ops.box_error(*box, points=points)[0] for points in (64, 4096))
    assert many < few / 10
    assert abs(cp.ops.box_logp(*box, points=4096).eval(**FAST) + np.log(7)) < 4 * many


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"lower": [2, 0]}, "coordinate 0 has its lower end above"),
        ({"cov": [[1, 2], [2, 1]]}, "not positive definite"),
        ({"cov": [[1, 0.5], [0, 1]]}, "not symmetric"),
        ({"mean": [0, 0, 0]}, "shapes are"),
        ({"points": 10**9}, "points must be"),
        (
            dict.fromkeys(["lower", "upper", "mean"], np.ones(101)) | {"cov": np.eye(101) + 1},
            "most 100",
        ),
    ],
)
def test_bad_arguments_are_named(change, message):
    arguments = {"lower": [0, 0], "upper": [1, 1], "mean": [0, 0], "cov": np.eye(2)}
    with pytest.raises(cp.DataError, match=message):
        cp.ops.box_logp(**arguments | change)


def test_independent_coordinates_multiply():
    lower, upper = np.array([[0, -np.inf, 40], [1, 2, 3]]), np.array([[1, 0, 41], [1, 3, np.inf]])
    cov, symbol = np.diag([1.0, 4, 9]), pt.dmatrix()
    quick = cp.ops.box_logp(lower, upper, [0, 1, 2], cov).eval()
    general = cp.ops.box_logp(lower, upper, [0, 1, 2], symbol).eval({symbol: cov})
    np.testing.assert_allclose(quick, general, rtol=1e-6)


def independent_box(d):
    """Return a box, standard deviations, and each coordinate's log mass and slope in its mean."""
    rng = np.random.default_rng(d)
    lower, sds = rng.normal(size=d), rng.uniform(0.5, 2, d)
    upper = lower + rng.choice([0, 1, np.inf], d)
    law, is_exact = stats.norm(0, sds), lower == upper
    masses = np.where(is_exact, law.pdf(lower), law.sf(lower) - law.sf(upper))
    slopes = np.where(is_exact, lower / sds**2, (law.pdf(lower) - law.pdf(upper)) / masses)
    return lower, upper, sds, np.log(masses).sum(), slopes


def test_independent_coordinates_have_no_limit(one_box):
    lower, upper, sds, expected, slopes = independent_box(101)
    arguments = lower, upper, np.zeros(101), np.diag(sds**2)
    logp, d_mean, d_cov = one_box(*arguments)
    assert [logp, cp.ops.box_logp(*arguments).eval(**FAST)] == pytest.approx([expected] * 2)
    assert d_mean == pytest.approx(slopes)
    # The density solves the heat equation, and so the mass does.
    assert np.triu(d_cov, 1) == pytest.approx(np.triu(np.outer(slopes, slopes) / 2, 1))
    assert cp.ops.box_error(*arguments) == 0
    with pytest.raises(cp.DataError, match="at most 100 coordinates, unless they are independent"):
        one_box(*arguments[:3], np.eye(101) + 1)


@pytest.mark.parametrize(
    "spread",
    [
        lambda sds: {"cov": pt.diag(sds**2)},
        lambda sds: {"cov": sds**2 * np.eye(300)},
        lambda sds: {"chol": pt.diag(sds)},
    ],
)
def test_a_model_of_independent_coordinates_takes_the_interval_op(spread):
    lower, upper, sds, expected, _ = independent_box(300)
    with pm.Model() as model:
        dist = pm.MvNormal.dist(np.zeros(300), **spread(pm.Flat("sds", shape=300)))
        cp.Coarse("y", dist, observed=cp.Boxes([lower], [upper]))
    assert "BoxLogp" not in pytensor.dprint(model.logp(), file="str")
    assert model.compile_logp(**FAST)({"sds": sds}) == pytest.approx(expected)

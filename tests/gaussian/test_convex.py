import numpy as np
import pytest
from scipy import optimize, stats

import coarse_pp as cp


def in_boxes(lower, upper):
    return lambda z, rows: ((lower[rows] < z) & (z <= upper[rows])).all(axis=1)


def exact(loglik, start):
    """The maximum, and the inverse of the curvature there by central differences."""
    best = optimize.minimize(lambda mean: -loglik(mean), start).x
    steps = 1e-3 * np.eye(len(best))
    curvature = [
        [sum(s * t * loglik(best + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    return best, np.linalg.inv(-np.array(curvature) / 4e-6)


def assert_agrees(fit, mean, cov):
    errors = np.sqrt(np.diag(cov))
    assert (abs(fit.mean - mean) < 4 * fit.simulation_error).all()
    assert (fit.simulation_error < 0.06 * errors).all()
    assert fit.std_error == pytest.approx(errors, rel=0.1)


def box_loglik(lower, upper, weights=1):
    return lambda m: np.sum(weights * np.log(stats.norm.cdf(upper - m) - stats.norm.cdf(lower - m)))


@pytest.mark.parametrize("step", [[2, 3], [1e-4, 4], [1, 2, 3, 1, 2]])
def test_sheared_boxes_match_their_exact_likelihood(step):
    d, rng = len(step), np.random.default_rng(0)
    boxes = cp.Grid(step).coarsen(rng.normal(0.7, 1, (200, d)))
    mean, cov = exact(box_loglik(boxes.lower, boxes.upper), np.zeros(d))
    shear = rng.normal(size=(d, d)) * np.logspace(-2, 2, d)[:, None]
    undo, contains = np.linalg.inv(shear), in_boxes(boxes.lower, boxes.upper)
    inner = (0.9 * boxes.lower + 0.1 * boxes.upper) @ shear.T
    fit = cp.fit_convex(lambda z, r: contains(z @ undo.T, r), inner, cov=shear @ shear.T, seed=1)
    assert_agrees(fit, shear @ mean, shear @ cov @ shear.T)


def test_balls_match_the_noncentral_chi_squared():
    rng = np.random.default_rng(0)
    centres, radii = rng.normal([1, -2, 0], 1.5, (150, 3)), rng.uniform(0.5, 3, 150)

    def contains(z, rows):
        return np.linalg.norm(z - centres[rows], axis=1) <= radii[rows]

    def loglik(mean):
        return stats.ncx2.logcdf(radii**2, 3, ((centres - mean) ** 2).sum(axis=1)).sum()

    fit = cp.fit_convex(contains, centres, cov=np.eye(3), seed=1)
    assert_agrees(fit, *exact(loglik, centres.mean(axis=0)))
    assert fit.summary().equals(cp.fit_convex(contains, centres, cov=np.eye(3), seed=1).summary())


@pytest.mark.parametrize("far", [1, 300])
@pytest.mark.slow
def test_weighted_half_lines_give_the_probit(far):
    lower, upper = np.array([[-np.inf], [0]]), np.array([[0], [np.inf]])
    weights = np.array([100, 900])
    inner = [[-far], [far]]
    fit = cp.fit_convex(in_boxes(lower, upper), inner, cov=[[1]], weights=weights, seed=1)
    assert_agrees(fit, *exact(box_loglik(lower, upper, weights[:, None]), [0]))


@pytest.mark.parametrize("d", [2, 4])
def test_oblique_strips_are_flat(d):
    rng = np.random.default_rng(0)
    normals = np.eye(d)[1:] - np.eye(d)[0]
    inner = rng.normal(size=(50, d))
    contains = in_boxes(inner @ normals.T - 1, inner @ normals.T + 1)
    with pytest.raises(cp.NoEstimateError, match=rf"flat along \(-?{d**-0.5:.2g}, -?{d**-0.5:.2g}"):
        cp.fit_convex(lambda z, r: contains(z @ normals.T, r), inner, cov=np.eye(d), seed=1)


@pytest.mark.parametrize("n", [1, 40])
def test_sets_that_all_open_one_way_are_a_runaway(n):
    inner = np.random.default_rng(0).normal(size=(n, 2))
    contains = in_boxes(inner - [np.inf, 1], inner + 1)
    with pytest.raises(cp.NoEstimateError, match=r"runs away towards \(-1, 0\)"):
        cp.fit_convex(contains, inner, cov=np.eye(2), seed=1)


def in_ball(z, rows):
    return (z**2).sum(axis=1) < 1


def test_a_tolerance_out_of_reach_is_an_error(monkeypatch):
    monkeypatch.setattr("coarse_pp.gaussian.convex._MOST_SWEEPS", 16)
    with pytest.raises(cp.ConvergenceError, match="did not fix"):
        cp.fit_convex(in_ball, [[0, 0]], cov=np.eye(2), tolerance=1e-5, seed=1)


@pytest.mark.parametrize(
    ("contains", "inner", "cov", "message"),
    [
        (in_ball, [[0, 0], [2, 0]], np.eye(2), "row 1, the inner point"),
        (in_ball, [[0, 0]], [[1, 2], [2, 1]], "positive definite"),
        (in_ball, [[0, 0]], np.eye(3), "shape"),
        (in_ball, np.zeros((1, 21)), np.eye(21), "20 dimensions"),
        (lambda z, rows: True, [[0, 0]], np.eye(2), "one True or False"),
        (lambda z, rows: z[:, 0] == 0, [[0, 0]], np.eye(2), "no volume"),
        (lambda z, rows: ~in_ball(z, rows), np.full((20, 2), 2), np.eye(2), "not convex"),
    ],
)
def test_bad_input_is_named(contains, inner, cov, message):
    with pytest.raises(cp.DataError, match=message):
        cp.fit_convex(contains, inner, cov=cov, seed=1)

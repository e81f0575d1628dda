import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.gradient import NullTypeGradError

import coarse_pp as cp

SITES = np.random.default_rng(0).normal(size=(6, 2))
SQUARES = np.sum(SITES**2, axis=1)
CELLS = cp.Polytopes([(SITES - s, (SQUARES - SQUARES[i]) / 2) for i, s in enumerate(SITES)])
MEAN, COV = np.array([0.3, -0.2]), np.array([[1, 0.4], [0.4, 0.8]])


@pytest.mark.parametrize(("mode", "shape"), [("NUMBA", (2,)), ("FAST_COMPILE", (6, 2))])
def test_gradients_match_finite_differences(mode, shape):
    mean, cov = pt.tensor(shape=(None,) * len(shape)), pt.matrix()
    total = cp.ops.polytope_logp(CELLS, mean, cov, near=(MEAN, COV)) @ np.arange(1.0, 7)
    f = pytensor.function([mean, cov], [total, *pt.grad(total, [mean, cov])], mode=mode)
    at, u, v = (
        MEAN + np.zeros(shape),
        1e-6 * np.random.default_rng(0).normal(size=shape),
        1e-6 * COV,
    )
    _, d_mean, d_cov = f(at, COV)
    change = (f(at + u, COV + v)[0] - f(at - u, COV - v)[0]) / 2
    assert change == pytest.approx(np.sum(d_mean * u) + np.sum(d_cov * v), rel=1e-6)
    assert f(at, -COV)[0] == -np.inf
    with pytest.raises(NullTypeGradError):
        pt.grad(pt.grad(total, mean).sum(), mean)


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ((CELLS.cells, MEAN, COV), "cp.Polytopes"),
        ((CELLS, np.zeros(3), COV), "6 cells in 2 dimensions"),
        ((CELLS, MEAN, [[1, 2], [2, 1]]), "not positive definite"),
        ((cp.Polytopes([(np.ones((1, 101)), [0])]), np.zeros(101), np.eye(101)), "at most 100"),
    ],
)
def test_bad_arguments_are_refused(arguments, why):
    with pytest.raises(cp.DataError, match=why):
        cp.ops.polytope_logp(*arguments)


def test_coarse_weighs_the_rows_and_predicts_points():
    counts = np.array([5, 0, 2, 7, 1, 3])
    with pm.Model() as model:
        dist = pm.MvNormal.dist(pm.Normal("mu", shape=2), COV)
        cp.Coarse("z", dist, observed=CELLS, weights=counts, dims="cell")
        cp.Coarse("first", dist, observed=CELLS[:3])
        cp.Coarse("last", dist, observed=CELLS[3:])
    logp = cp.ops.polytope_logp(CELLS, MEAN, COV).eval(mode="FAST_COMPILE")
    assert cp.ops.polytope_error(CELLS, MEAN, COV).max() < 1e-4
    found = model.compile_logp(model.observed_RVs, sum=False, mode="FAST_COMPILE")({"mu": MEAN})
    np.testing.assert_allclose(np.concatenate(found), np.r_[logp.repeat(counts), logp], atol=1e-3)
    assert pm.draw(model["z"], mode="FAST_COMPILE", random_seed=0).shape == (6, 2)
    with model, pytest.raises(cp.DataError, match="MvNormal"):
        cp.Coarse("bad", pm.Normal.dist(), observed=CELLS)


@pytest.mark.slow
def test_nuts_recovers_a_normal_from_voronoi_cells():
    z = np.random.default_rng(1).multivariate_normal(MEAN, COV, 2000)
    counts = np.bincount(np.linalg.norm(z[:, None] - SITES, axis=2).argmin(axis=1), minlength=6)
    with pm.Model():
        dist = pm.MvNormal.dist(pm.Normal("mu", shape=2), pm.HalfNormal("scale", 2) * COV)
        cp.Coarse("z", dist, observed=CELLS, weights=counts)
        idata = pm.sample(400, tune=300, chains=2, cores=1, random_seed=1, progressbar=False)
    draws = np.c_[
        idata.posterior["mu"].values.reshape(-1, 2), idata.posterior["scale"].values.ravel()
    ]
    assert np.all(np.abs(draws.mean(0) - [*MEAN, 1]) < 3 * draws.std(0))
    assert draws.std(0).max() < 0.1
    assert not idata.sample_stats["diverging"].values.any()

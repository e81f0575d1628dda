"""`Coarse` with boxes under a multivariate normal."""

import arviz as az
import numpy as np
import pymc as pm
import pytest
from scipy import optimize

import coarse_pp as cp
from coarse_pp.kernels.boxes import BoxMass
from tests.boxes import one_factor_logp, random_boxes

# LKJCholeskyCov gives that warning by itself, where PyTensor was installed by pip.
pytestmark = pytest.mark.filterwarnings("error", "ignore:PyTensor could not link to a BLAS")
FAST, QUIET = {"mode": "FAST_COMPILE"}, {"progressbar": False}
LOADING = np.array([0.8, -0.5, 0.6])
COV = np.outer(LOADING, LOADING) + np.diag(1 - LOADING**2)
BOXES = cp.Boxes(*random_boxes(np.random.default_rng(0), 6, 3))


def expected_logp(boxes, mean=0.0):
    ends = zip(boxes.lower - mean, boxes.upper - mean, strict=True)
    return np.array([one_factor_logp(lower, upper, LOADING) for lower, upper in ends])


def row_logp(model, **point):
    return model.compile_logp(model["y"], sum=False, **FAST)(point)[0]


def censored(rows, seed):
    values = np.random.default_rng(seed).multivariate_normal(np.zeros(3), COV, rows)
    return cp.Boxes(np.where(values < 0, -np.inf, values), np.maximum(values, 0))


@pytest.mark.parametrize(
    "spread", [{"cov": COV}, {"chol": np.linalg.cholesky(COV)}, {"tau": np.linalg.inv(COV)}]
)
@pytest.mark.parametrize("shape", [(3,), (6, 3)])
def test_weighted_rows_under_each_form_of_the_covariance(spread, shape):
    mean, weights = np.random.default_rng(1).normal(size=shape), np.arange(6)
    with pm.Model() as model:
        dist = pm.MvNormal.dist(pm.Normal("mu", shape=shape), **spread)
        cp.Coarse("y", dist, observed=BOXES, weights=weights)
    assert row_logp(model, mu=mean) == pytest.approx(
        expected_logp(BOXES, mean).repeat(weights), abs=1e-4
    )


def test_new_data_and_predictive_draws():
    new = censored(4000, seed=0)
    with pm.Model() as model:
        bounds = pm.Data("bounds", np.asarray(BOXES))
        y = cp.Coarse("y", pm.MvNormal.dist(np.zeros(3), COV), observed=bounds, dims="row")
        assert "MultivariateNormal" in y.str_repr()
        pm.set_data({"bounds": np.asarray(new)})
    assert row_logp(model)[:5] == pytest.approx(expected_logp(new[:5]), abs=1e-5)
    draws = pm.draw(y, random_seed=0, **FAST)
    np.testing.assert_array_equal(draws[..., 0], draws[..., 1])
    assert np.cov(draws[..., 0].T) == pytest.approx(COV, abs=0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda: {"dist": pm.Normal.dist()}, "MvNormal"),
        (lambda: {"dist": pm.MvNormal("x", np.zeros(3), COV)}, "unnamed"),
        (lambda: {"dist": pm.MvNormal.dist(np.zeros(2), np.eye(2))}, "3 coordinates"),
        (lambda: {"dist": pm.MvNormal.dist(np.zeros((5, 3)), COV)}, "6 boxes"),
        (lambda: {"dist": pm.MvNormal.dist(np.zeros(3), COV - 0.9)}, "not positive definite"),
        (lambda: {"dist": pm.MvNormal.dist(np.zeros(3), np.stack([COV] * 6))}, "one covariance"),
        (lambda: {"observed": BOXES.lower}, "cp.Boxes"),
        (lambda: {"truncation": (0, 1)}, "no truncation"),
        (lambda: {"weights": [1, 2]}, "6 rows"),
        (lambda: {"points": 0}, "points must be"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pm.Model(), pytest.raises(cp.DataError, match=message):
        cp.Coarse("y", **{"dist": pm.MvNormal.dist(np.zeros(3), COV), "observed": BOXES} | change())


@pytest.mark.slow
def test_find_map_reaches_the_mode():
    boxes = censored(100, seed=1)
    with pm.Model():
        cp.Coarse("y", pm.MvNormal.dist(pm.Flat("mu", shape=3), COV), observed=boxes)
        mode = pm.find_MAP(jitter=False, return_inferencedata=True, **QUIET)
    mass = BoxMass(boxes.lower, boxes.upper, np.zeros(3), COV)
    best = optimize.minimize(lambda mean: -mass(mean, COV)[0].sum(), np.zeros(3)).x
    assert mode.posterior["mu"].values.ravel() == pytest.approx(best, abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["pymc", "nutpie"])
def test_nuts_on_three_correlated_censored_outcomes(sampler):
    boxes = censored(150, seed=2)
    with pm.Model(coords={"analyte": list("abc")}):
        mu = pm.Normal("mu", 0, 3, dims="analyte")
        chol, *_ = pm.LKJCholeskyCov("cov", n=3, eta=2, sd_dist=pm.HalfNormal.dist(3))
        cp.Coarse("y", pm.MvNormal.dist(mu, chol=chol), observed=boxes, dims=("row", "analyte"))
        idata = pm.sample(
            2000, tune=500, chains=2, cores=1, nuts_sampler=sampler, random_seed=0, **QUIET
        )
        few = idata.isel(draw=slice(20))
        pm.compute_log_likelihood(few, **QUIET)
        predicted = pm.sample_posterior_predictive(few, random_seed=0, **QUIET)

    assert not idata.sample_stats["diverging"].any()
    summary = az.summary(idata, var_names=["mu", "cov"], round_to="none")
    assert summary["r_hat"].max() < 1.01 and summary["ess_bulk"].min() > 400
    truth = [0, 0, 0, *np.linalg.cholesky(COV)[np.tril_indices(3)]]
    assert (np.abs(summary["mean"] - truth) < 3.5 * summary["sd"]).all()
    draw = few.posterior.isel(chain=0, draw=0)
    cov = draw["cov_corr"].values * np.outer(draw["cov_stds"], draw["cov_stds"])
    expected = BoxMass(boxes.lower, boxes.upper)(draw["mu"], cov)[0]
    assert few.log_likelihood["y"].dims == ("chain", "draw", "row")
    assert few.log_likelihood["y"].values[0, 0] == pytest.approx(expected)
    assert predicted.posterior_predictive["y"].shape == (2, 20, 150, 3, 2)


def test_variables_that_differ_in_their_points_have_different_ops():
    boxes, dist = cp.Boxes([[0, 0, 0]], [[1, 1, 1]]), pm.MvNormal.dist(np.zeros(3), np.eye(3) + 1)
    with pm.Model():
        rough, fine = (cp.Coarse(f"y{n}", dist, observed=boxes, points=n) for n in (8, 1024))
    assert rough.owner.op != fine.owner.op

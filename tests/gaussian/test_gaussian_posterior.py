import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp.gaussian.coordinates import OutcomeCovariance
from coarse_pp.gaussian.layout import GaussianLayout
from tests.gaussian.designs import COV, TRUTH, censored, latent, mle


def test_every_correlation_has_about_the_same_default_prior():
    basis = OutcomeCovariance(GaussianLayout(list("abcdef")), np.eye(6), {}, ())
    priors = basis.default_priors(np.ones(6))
    points = np.random.default_rng(0).normal(priors.centre, priors.spread, (4000, 21))
    spreads = basis.reported(points)[:, 6:].std(axis=0)
    assert spreads.max() < 1.1 * spreads.min()


@pytest.mark.slow
def test_nuts_on_three_censored_outcomes_is_clean():
    boxes = censored(latent(200))
    fit = cp.fit_gaussian(boxes, seed=1, cores=1, progressbar=False)
    summary, classical = fit.summary(), mle(boxes).summary()
    assert fit.problems == []
    assert not fit.idata["sample_stats"]["diverging"].any()
    assert summary.r_hat.max() < 1.01
    assert summary.ess_bulk.min() > 1000
    assert np.all(np.abs(summary.estimate - TRUTH) < 3.5 * summary.std_error)
    assert np.all(np.abs(summary.estimate - classical.estimate) < 0.4 * summary.std_error)
    assert_allclose(summary.std_error, classical.std_error, rtol=0.15)


@pytest.mark.slow
def test_a_normal_prior_on_the_mean_is_conjugate():
    z = latent(12)
    fit = mle(cp.Boxes(z, z), cov=COV, method="map", priors={"mean": pm.Normal.dist(1, 0.3)})
    posterior = np.linalg.inv(12 * np.linalg.inv(COV) + np.eye(3) / 0.09)
    assert_allclose(fit.mean, posterior @ (np.linalg.solve(COV, z.sum(axis=0)) + 1 / 0.09))
    assert_allclose(fit.summary().std_error, np.sqrt(np.diag(posterior)))


@pytest.mark.slow
def test_any_one_correlation_may_have_a_prior():
    boxes, prior = censored(latent(60)), pm.Normal.dist(-0.4, 0.001)
    fit = mle(boxes, method="map", priors={"corr[1,2]": prior})
    assert fit.summary().estimate["corr[1,2]"] == pytest.approx(-0.4, abs=1e-3)
    with pytest.raises(cp.DataError, match="cannot have a prior of its own"):
        mle(boxes, method="map", priors={"corr": prior})


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"cov": COV}, {"covariates": np.arange(40) % 3}])
def test_the_pymc_model_has_the_same_likelihood(options):
    boxes, weights = censored(latent(40)), 1 + np.arange(40) % 2
    fit = mle(boxes, weights=weights, method="map", **options)
    model = fit.model
    rows = [model[name] for name in fit.summary().index]
    outputs = model.replace_rvs_by_values(rows)
    evaluate = model.compile_fn([model.datalogp, *outputs], inputs=model.value_vars)
    loglik, *values = evaluate(model.initial_point(1) | {model.value_vars[-1].name: np.array(0.3)})
    fixed = dict(zip(fit.summary().index, map(float, values), strict=True))
    assert loglik == pytest.approx(mle(boxes, weights=weights, fixed=fixed, **options).loglik, 1e-4)


def test_the_pymc_model_integrates_on_the_points_that_the_fit_was_given():
    lower, cov = np.floor(np.random.default_rng(0).normal(size=(10, 4))), np.eye(4) * 0.5 + 0.5
    boxes = cp.Boxes(lower, lower + 1)
    fit = mle(boxes, cov=cov, points=4096)
    model = fit.model
    logp = pm.logp(model["observed"], np.asarray(boxes))
    found = logp.eval(dict(zip(model.free_RVs, fit.mean, strict=True)), mode="FAST_COMPILE")
    given, default = (
        cp.ops.box_logp(lower, lower + 1, fit.mean, cov, points=points).eval(mode="FAST_COMPILE")
        for points in (4096, None)
    )
    assert np.abs(found - given).max() < 1e-12 < np.abs(found - default).max()

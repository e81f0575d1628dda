"""Delays as the observed sets of a PyMC model."""

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import coarse_pp as cp
from tests.cases import case

PYTHON = {"mode": "FAST_COMPILE"}
DELAYS = cp.Delays([0, 1, 0, 2], [2, 1, 5, 3], [4, 3, 3, 1], [5, 3, 4, None], growth=0.2)


def log_masses(dist, **options):
    with pm.Model() as model:
        cp.Coarse("y", dist, observed=DELAYS, **options)
    return model.compile_logp(sum=False, **PYTHON)({})[0]


def averaged(cdf, pdf):
    early, late, opens, closes, growth = DELAYS.windows.T
    times = early + (late - early) * (np.arange(4000)[:, None] + 0.5) / 4000
    given = np.where(opens == closes, pdf(opens - times), cdf(closes - times) - cdf(opens - times))
    return np.log(np.average(given, axis=0, weights=np.exp(growth * times)))


def test_truncated_dates_have_rs_maximum():
    table, expected = case("delay_truncated")
    with pm.Model() as model:
        dist = pm.LogNormal.dist(pm.Flat("Intercept"), pm.Flat("sigma"))
        delays = cp.Delays(table.exposure_date, table.onset_date)
        cp.Coarse("y", dist, observed=delays, truncation=(None, table.cutoff_date))
    point = expected["estimates"]
    assert model.compile_logp(**PYTHON)(point) == pytest.approx(expected["loglik"], abs=1e-8)
    assert model.compile_dlogp(**PYTHON)(point) == pytest.approx(0, abs=1e-6)


def test_mixtures_and_weights():
    laws, shares = stats.norm([2, 5], 1), np.array([0.25, 0.75])
    expected = averaged(*(lambda t, f=f: f(t[..., None]) @ shares for f in (laws.cdf, laws.pdf)))
    for parts in [pm.Normal.dist([2, 5]), [pm.Normal.dist(2), pm.Normal.dist(5)]]:
        found = log_masses(pm.Mixture.dist(shares, parts), weights=[1, 2, 0, 1])
        assert found.sum() == pytest.approx(expected @ [1, 2, 0, 1], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dist", "law"),
    [
        (lambda: pm.Wald.dist(mu=3.0, lam=6.0), stats.invgauss(0.5, scale=6)),
        (lambda: pm.Uniform.dist(0.5, 3.25), stats.uniform(0.5, 2.75)),
        (lambda: pm.HalfNormal.dist(np.full(4, 3.0)), stats.halfnorm(scale=3)),
        (lambda: pm.Gamma.dist(2, 1) + 1, None),
        (lambda: pm.Truncated.dist(pm.Gamma.dist(2, 1), upper=9), None),
        (lambda: pm.Poisson.dist(3), None),
    ],
)
def test_other_distributions(dist, law):
    if law is None:
        with pytest.raises(cp.DataError, match="continuous"):
            log_masses(dist())
    else:
        assert log_masses(dist()) == pytest.approx(averaged(law.cdf, law.pdf), abs=1e-6)


@pytest.mark.slow
def test_truncated_draws_weigh_each_exposure_by_its_chance_of_being_seen():
    delays = cp.Delays(np.zeros(4000), 4, 3, 4)
    with pm.Model():
        y = cp.Coarse("y", pm.Exponential.dist(scale=3), observed=delays, truncation=(None, 4))
    drawn, rng = pm.draw(y, random_seed=0, **PYTHON)[:, 0], np.random.default_rng(0)
    every = rng.exponential(3, 100_000)
    assert stats.ks_2samp(drawn, every[every + rng.uniform(0, 4, 100_000) < 4]).pvalue > 0.001


@pytest.mark.slow
def test_nutpie_samples_and_a_check_of_plain_intervals_is_refused():
    table, expected = case("delay")
    with pm.Model() as model:
        dist = pm.LogNormal.dist(pm.Normal("mu"), pm.HalfNormal("sigma"))
        cp.Coarse("y", dist, observed=cp.Delays(*table.to_numpy().T))
        options = {"random_seed": 0, "progressbar": False}
        idata = pm.sample(300, tune=300, chains=2, nuts_sampler="nutpie", **options)
        pm.sample_posterior_predictive(idata, extend_inferencedata=True, **options)
    found = idata["posterior"]["mu"].mean().item()
    assert found == pytest.approx(expected["estimates"]["Intercept"], abs=0.012)
    for given in [model, None]:
        with pytest.raises(cp.DataError, match="plain intervals"):
            cp.plots.ppc(idata, given)

"""A fit's draws and its PyMC model describe the same thing."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest

import coarse_pp as cp
from coarse_pp.inference.names import variable_name

pytestmark = [
    pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning"),
    pytest.mark.filterwarnings("error::pymc.exceptions.ImplicitFreezeWarning"),
]
QUICK = {"draws": 50, "chains": 2, "seed": 1, "progressbar": False}
PYTHON = {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}


def simulated(rows=72):
    rng = np.random.default_rng(0)
    x, z, g = rng.normal(5, 1, rows), rng.normal(2, 1, rows), np.arange(rows) % 8
    mu = 0.5 + 0.3 * x + 0.4 * rng.normal(size=8)[g]
    y = np.exp(mu + 0.3 * rng.normal(size=rows))
    table = {"x": x, "z": z, "g": g, "h": np.arange(rows) % 9, "y": y, "count": np.floor(y)}
    table |= {"even": rng.uniform(size=rows), "n": 1 + g % 3}
    return pd.DataFrame(table | {"label": rng.choice(["a", "b", "c", "a|b", "a|b|c"], rows)})


def regression(right="x", left="rounded(count, 1)", family="lognormal", **options):
    return lambda: cp.fit(f"{left} ~ {right}", simulated(), family=family, **QUICK | options)


def points(columns):
    rng = np.random.default_rng(0)
    values = 3 + rng.normal(size=(40, columns)) + rng.normal(size=(40, 1))
    return cp.Boxes(values, values)


def gaussian(columns=3, **options):
    return lambda: cp.fit_gaussian(points(columns), **QUICK | options)


def slabs():
    normals, lows = np.array([[1.0, 1], [1, -1]]), np.floor(points(2).lower)
    return cp.Polytopes((np.vstack([normals, -normals]), np.append(low + 1, -low)) for low in lows)


def mixture(columns=1, components=2, **options):
    values = points(columns).lower + 12 * (components - 1) * (np.arange(40) % 4 == 0)[:, None]
    return lambda: cp.fit_mixture(cp.Boxes(values, values), components, **QUICK | options)


OWN = {"x": pm.Truncated.dist(pm.Cauchy.dist(0, 1), lower=0), "sigma": pm.Normal.dist(0.3, 1)}
QUICK_FITS = {
    "sigma, fixed": regression("x + z", method="map", sigma="~ x", fixed={"z": 0.1}),
    "slopes": regression("x + (1 + x + z | g) + (1 | h)"),
    "labels": regression(left="labels(label)", family=None, method="map"),
    "gaussian": gaussian(method="map", covariates=np.arange(40.0), fixed={"corr[1,2]": 0.4}),
    "mixture": mixture(method="mle"),
}
FAMILIES = ["normal", "logistic", "student_t", "loglogistic", "weibull", "exponential", "gamma"]
SLOW_FITS = {name: regression(family=name, method="mle") for name in FAMILIES} | {
    "poisson": regression("x + offset(z / 9)", "count", "poisson"),
    "negative binomial": regression("x", "count", "negative_binomial", method="map"),
    "vague nu": regression("x", "x", "student_t", method="mle", fixed={"x": 0}),
    "nu at its limit": regression("x", "even", "student_t", method="mle"),
    "nu fixed at its limit": regression(family="student_t", fixed={"nu": np.inf}),
    "truncation": regression(truncation=(1, 40), method="map"),
    "own priors": regression(priors=OWN),
    "own intercept": regression(priors={"Intercept": pm.Normal.dist(0, 3)}, method="map"),
    "no intercept": regression("0 + x", method="mle"),
    "groups by mle": regression("x + (1 | g)", method="mle"),
    "groups by map": regression("x + (1 | g)", method="map"),
    "sd at 0": regression("1 + (1 | h)", "rounded(g, 1)", "normal", method="mle"),
    "sd fixed at 0": regression("x + (1 + x || g)", fixed={"sd(x | g)": 0}),
    "own sd": regression("x + (1 + x | g)", priors={"sd(g)": pm.HalfNormal.dist(1)}),
    "uncorrelated": regression("x + (1 + x || g)"),
    "labels by mle": regression(left="labels(label)", family=None, method="mle"),
    "gaussian by nuts": gaussian(4, priors={"corr[1,2]": pm.Normal.dist(0.3, 0.3)}),
    "gaussian by mle": gaussian(method="mle"),
    "polytopes": lambda: cp.fit_gaussian(slabs(), cov=np.eye(2), method="mle", **QUICK),
    "known covariance": gaussian(cov=np.eye(3), method="map"),
    "mixture by nuts": mixture(3),
    "diagonal mixture": mixture(2, covariance="diagonal", method="map"),
    "one component": mixture(components=1, method="map"),
}
FITS = QUICK_FITS | SLOW_FITS


@pytest.fixture(
    scope="module",
    params=[*QUICK_FITS, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_FITS)],
)
def fit(request, tmp_path_factory):
    """A fit that has been saved and loaded."""
    path = tmp_path_factory.mktemp("fit") / "fit.nc"
    FITS[request.param]().save(path)
    return cp.load(path)


def test_pymc_finds_the_log_likelihood_of_every_draw(fit):
    found = pm.compute_log_likelihood(
        fit.idata, model=fit.model, extend_inferencedata=False, **PYTHON
    )
    wanted = fit._log_likelihood(slice(None))
    np.testing.assert_allclose(found["observed"].to_numpy().reshape(100, -1), wanted, 1e-7, 1e-9)


def test_the_free_variables_imply_the_rows_of_the_summary(fit):
    model, posterior = fit.model, fit.idata["posterior"].to_dataset()
    assert set(posterior) == {each.name for each in model.free_RVs + model.deterministics}
    assert set(fit.uncertainty.free) <= set(posterior)
    if model.deterministics:
        for name, found in pm.compute_deterministics(posterior, model=model, **PYTHON).items():
            np.testing.assert_allclose(found, posterior[name], 1e-7, 1e-9, err_msg=name)


def log_prior(fit):
    options = {"var_names": list(map(variable_name, fit.priors)), "extend_inferencedata": False}
    found = pm.stats.compute_log_prior(fit.idata, model=fit.model, **options, **PYTHON)
    return found.to_dataarray().sum("variable")


def test_the_model_has_the_priors_of_the_fit(fit):
    # At a mode with groups, idata's sd follows the profile and not the normal approximation.
    if fit.method == "nuts" or (fit.priors and "sd(g)" not in fit.priors):
        np.testing.assert_allclose(log_prior(fit), fit.uncertainty.log_prior, 1e-6)


def test_posterior_predictive_draws_are_like_the_data(fit):
    found = pm.sample_posterior_predictive(fit.idata, model=fit.model, random_seed=0, **PYTHON)
    drawn = found["posterior_predictive"]["observed"].to_numpy()
    if hasattr(fit, "labels"):
        shares = np.bincount(drawn.ravel()) / drawn.size
        np.testing.assert_allclose(shares, fit.shares().estimate, atol=0.05)
        return
    if "facets" in fit.idata["observed_data"]:
        np.testing.assert_allclose(drawn.mean(axis=(0, 1, 2)), fit.mean, atol=0.1)
        return
    # Under the prior, a replicate's median would stray by several times the data's sd.
    data = fit.idata["observed_data"]["observed"].mean("end").to_numpy()
    gaps = np.median(drawn.reshape(100, -1), axis=1) - np.median(data)
    assert np.sqrt(np.mean(gaps**2)) < 0.6 * data.std()


@pytensor.config.change_flags(mode="FAST_COMPILE")
def test_a_fit_is_pickled_and_copied_after_its_model_is_read():
    fit = regression(priors=OWN, method="map")()
    names, _ = list(fit.model.named_vars), fit.idata
    for again in (pickle.loads(pickle.dumps(fit)), copy.deepcopy(fit)):
        pd.testing.assert_frame_equal(again.summary(), fit.summary())
        assert (again.priors, list(again.model.named_vars)) == (fit.priors, names)


@pytest.mark.slow
def test_idata_saving_and_loading_do_not_import_pymc(tmp_path):
    regression(priors=OWN, method="map")().save(path := tmp_path / "fit.nc")
    code = (
        "import sys, coarse_pp as cp; fit = cp.load(sys.argv[1]); fit.idata.load(); "
        "fit.save(sys.argv[1]); assert 'pymc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, path], check=True)


def test_arviz_and_pymc_count_the_people_of_a_weighted_fit():
    table, options = simulated(), QUICK | {"family": "lognormal", "draws": 500}
    fit = cp.fit("y ~ x", table, weights="n", **options)
    expanded = cp.fit("y ~ x", table.loc[table.index.repeat(table.n)], **options)
    ours = az.loo(fit.idata)
    assert ours.elpd == pytest.approx(fit.loo().elpd)
    assert ours.elpd == pytest.approx(expanded.loo().elpd, abs=0.5)
    pm.compute_log_likelihood(fit.idata, model=fit.model, **PYTHON)
    assert az.loo(fit.idata).elpd == pytest.approx(ours.elpd)
    assert cp.loo(fit.idata).elpd == pytest.approx(ours.elpd)


STORED = sorted(Path(__file__).parents[1].glob("storage/format_*/*.nc"))


@pytest.mark.parametrize(
    "path",
    [path for path in STORED if path.stem not in ("distributed", "steps")],
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_a_stored_file_has_the_model_that_was_fitted(path):
    fit = cp.load(path)
    assert {each.name for each in fit.model.free_RVs} <= set(fit.idata["posterior"].data_vars)
    if fit.priors:  # Format 1 has three digits of each argument.
        np.testing.assert_allclose(log_prior(fit), fit.uncertainty.log_prior, atol=0.05)

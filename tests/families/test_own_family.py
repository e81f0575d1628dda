"""The family that the manual adds, by its masses alone. All data are simulated."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

import coarse_pp as cp

PAGE = (Path(__file__).parents[2] / "docs/families.md").read_text(encoding="utf-8")
[SOURCE] = re.findall(r"```python\n(import numpy[^`]*class ZeroLognormal.*?)```", PAGE, re.DOTALL)
FORMULA = "censored(y, lower=0.5) ~ x"


def fit_of(table, formula=FORMULA, method="mle", **options):
    exec(SOURCE, names := {})
    family = names["ZeroLognormal"]()
    return cp.fit(formula, table, family=family, method=method, seed=1, **options)


def simulate(sd=0.0):
    rng, g = np.random.default_rng(0), np.arange(300) % 15
    x, z = rng.normal(size=(2, 300))
    y = rng.lognormal(1 + 0.5 * x + sd * rng.normal(size=15)[g], 0.6)
    return pd.DataFrame(
        {"y": (y * (rng.random(300) > expit(z - 1))).clip(0.5), "x": x, "z": z, "g": g}
    )


def parts(values, table):
    intercept, slope, sigma, level, rise = values
    return stats.lognorm(sigma, scale=np.exp(intercept + slope * table.x)), expit(
        level + rise * table.z
    )


def log_masses(values, table):
    law, zero = parts(values, table)
    return np.log(
        np.where(table.y > 0.5, (1 - zero) * law.pdf(table.y), zero + (1 - zero) * law.cdf(0.5))
    )


@pytest.fixture(scope="module")
def fit():
    return fit_of(simulate(), formulas={"zero": "~ z"}, draws=100)


def test_the_model_is_short():
    assert SOURCE.count("\n") < 60


@np.errstate(all="ignore")
def test_the_maximum_is_scipys_and_the_mode_is_near(fit):
    table, summary = simulate(), fit.summary()
    best = optimize.minimize(lambda values: -log_masses(values, table).sum(), [1, 0.5, 0.6, -1, 1])
    assert list(summary.index[2:]) == ["sigma", "logit_zero:Intercept", "logit_zero:z"]
    assert_allclose(summary.estimate, best.x, rtol=1e-4)
    mode = fit_of(table, method="map", formulas={"zero": "~ z"}).summary()
    assert np.all(np.abs(mode.estimate - summary.estimate) < 0.3 * summary.std_error)
    assert fit.loo().elpd == pytest.approx(fit.loglik - 5, abs=1.5)


def test_means_and_quantiles_need_no_formula(fit):
    rows = simulate()[:8]
    law, zero = parts(fit.summary().estimate, rows)
    assert_allclose(fit.predict(rows).estimate, (1 - zero) * law.mean(), rtol=1e-6)
    assert zero.min() < 0.3 < zero.max()
    for share in (0.3, 0.99):
        wanted = law.ppf(((share - zero) / (1 - zero)).clip(0))
        assert_allclose(fit.predict(rows, "quantile", share).estimate, wanted, 1e-7, 1e-300)


def test_imputed_nondetects_are_zeros_as_often_as_they_should_be(fit):
    table = simulate()
    law, zero = parts(fit.summary().estimate, table)
    wanted = (zero / (zero + (1 - zero) * law.cdf(0.5)))[table.y == 0.5].mean()
    assert np.mean(fit.impute(50, seed=0)[:, table.y == 0.5] < 1e-300) == pytest.approx(
        wanted, abs=0.02
    )
    assert fit.family_check().p_value > 0.01


@pytest.mark.slow
def test_groups_are_averaged_as_a_wider_lognormal():
    fit = fit_of(simulate(0.5), f"{FORMULA} + (1 | g)", draws=50)
    at, row = fit.summary().estimate, {"x": [0]}
    assert at["sd(g)"] == pytest.approx(0.5, abs=0.2)
    law, zero = stats.lognorm(np.hypot(at.sigma, at["sd(g)"]), scale=np.exp(at.Intercept)), at.zero
    assert_allclose(fit.predict(row).estimate, (1 - zero) * law.mean(), rtol=1e-6)
    assert_allclose(fit.predict(row, "survival", 40).estimate, (1 - zero) * law.sf(40), rtol=1e-6)
    assert_allclose(
        fit.predict(row, "quantile", 0.9).estimate, law.isf(0.1 / (1 - zero)), rtol=1e-6
    )


def test_a_share_that_runs_to_zero_is_named():
    table = simulate().query("y > 0.5")
    with pytest.raises(cp.NoEstimateError, match="zero runs to 0"):
        fit_of(table)


def test_it_is_not_saved_as_code(fit, tmp_path):
    with pytest.raises(cp.DataError, match="zero_lognormal is neither built into"):
        fit.save(tmp_path / "fit.nc")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_nuts_the_model_and_the_report(fit, tmp_path):
    table, best = simulate(), fit.summary()
    sampled = fit_of(table, method="nuts", formulas={"zero": "~ z"}, draws=500, chains=2)
    assert np.all(np.abs(sampled.summary().estimate - best.estimate) < 0.4 * best.std_error)
    found = pm.compute_log_likelihood(
        sampled.idata, model=sampled.model, extend_inferencedata=False
    )
    draw = [each[0, 0] for each in sampled.draws.values()]
    assert_allclose(found["observed"][0, 0], log_masses(draw, table))
    sampled.report(tmp_path / "report.html")
    assert "is the share of true zeros" in (tmp_path / "report.html").read_text()

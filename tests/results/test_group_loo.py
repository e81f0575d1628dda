"""LOO of grouped models, against the closed form for exact normal rows."""

import copy

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp

import coarse_pp as cp

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
OPTIONS = {"family": "normal", "draws": 1000, "chains": 2, "seed": 1, "progressbar": False}


def pairs(rows=100, slope_sd=0.0, other_sd=0.0):
    rng = np.random.default_rng(0)
    g, h, x = np.arange(rows) // 2, rng.integers(rows // 4, size=rows), rng.normal(size=rows)
    intercepts, slopes, others, noise = rng.normal(size=(4, rows))
    y = x + intercepts[g] + slope_sd * slopes[g] * x + other_sd * others[h] + 0.3 * noise
    return pd.DataFrame({"x": x, "y": y, "g": g, "h": h})


def exact_scores(fit, table):
    """Each row given all the others, with every effect integrated out, averaged over draws."""
    draws, x = pd.DataFrame({k: v.ravel() for k, v in fit.draws.items()}), table.x.to_numpy()
    g, h = (np.equal.outer(*[table[name].to_numpy()] * 2) for name in "gh")
    inverses = []
    for _, draw in draws.iterrows():
        a, b, r = (draw.get(k, 0) for k in ("sd(g)", "sd(x | g)", "corr(Intercept, x | g)"))
        cov = g * (a**2 + r * a * b * np.add.outer(x, x) + b**2 * np.outer(x, x))
        cov += h * draw.get("sd(h)", 0) ** 2 + np.eye(len(x)) * draw.sigma**2
        precision = np.linalg.inv(cov)
        misses, own = precision @ (table.y - draw.Intercept - draw.x * x), np.diag(precision)
        inverses.append(1 / stats.norm.pdf(misses / own, scale=own**-0.5))
    return -np.log(np.mean(inverses, axis=0))


def refitted_total(table):
    """Leave out each row of a random-intercept model of pairs, by sums over a flat grid."""
    axes = np.linspace(-0.7, 0.9, 15), np.linspace(0.75, 1.25, 15)
    grid = np.meshgrid(*axes, np.geomspace(0.18, 0.5, 15), np.geomspace(0.55, 1.6, 15))
    intercept, slope, sigma, sd = np.reshape(grid, (4, -1, 1))
    misses, variance = table.y.to_numpy() - intercept - slope * table.x.to_numpy(), sigma**2 + sd**2
    partners, share = misses[:, np.arange(len(table)) ^ 1], sd**2 / variance
    given = stats.norm.logpdf(misses, share * partners, np.sqrt(variance * (1 - share**2)))
    whole = np.sum(given + stats.norm.logpdf(partners, 0, np.sqrt(variance)), axis=1) / 2
    return np.sum(logsumexp(whole) - logsumexp(whole[:, None] - given, axis=0))


@pytest.mark.slow
def test_every_method_scores_small_groups_alike(monkeypatch):
    table = pairs()
    fits = {
        m: cp.fit("y ~ x + (1 | g)", table, method=m, **OPTIONS) for m in ("nuts", "map", "mle")
    }
    wanted = refitted_total(table)
    np.testing.assert_allclose(cp.compare(fits).elpd, wanted, atol=1)
    for fit in fits.values():
        assert az.loo(fit.idata).elpd == pytest.approx(wanted, abs=1)
        # The effects count among the parameters, and most of the 50 are nearly free.
        assert 35 < fit.loo().p < 60
    monkeypatch.setattr("coarse_pp.results.fit.MOST_ROWS", 10)
    monkeypatch.setattr("coarse_pp.results.scores.SUBSAMPLE", 40)
    nuts, mle = (copy.copy(fits[method]).loo() for method in ("nuts", "mle"))
    assert abs(nuts.elpd - wanted) < 4 * nuts.subsampling_se
    assert nuts.subsampling_se < 2 * mle.subsampling_se


@pytest.mark.slow
def test_slopes_are_scored_as_if_every_effect_were_integrated_out():
    table = pairs(slope_sd=0.7)
    fit = cp.fit("y ~ x + (1 + x | g)", table, **OPTIONS)
    wanted = exact_scores(fit, table).sum()
    assert fit.loo().elpd == pytest.approx(wanted, abs=2)
    assert az.loo(fit.idata).elpd == pytest.approx(wanted, abs=2)


@pytest.mark.slow
def test_sparse_crossed_groups_lose_most_of_their_bias_and_are_flagged():
    # With 75 effects for 100 rows, a row also moves the effects of groups that it is not in.
    table = pairs(other_sd=1)
    fit = cp.fit("y ~ x + (1 | g) + (1 | h)", table, **OPTIONS)
    wanted, draws = exact_scores(fit, table).sum(), fit.idata.copy()
    draws["log_likelihood"]["observed"] = draws["log_likelihood"]["observed"].copy(
        data=fit._log_likelihood(slice(None)).reshape(2, 1000, -1)
    )
    assert abs(fit.loo().elpd - wanted) < abs(cp.loo(draws).elpd - wanted) / 2
    assert fit.loo().warning


def test_the_effects_in_idata_go_with_its_other_draws():
    # Five distant groups leave the intercept vague, but each group's own mean is known well.
    rng, g = np.random.default_rng(0), np.arange(100) % 5
    table = {"g": g, "y": 10 * rng.normal(size=5)[g] + rng.normal(size=100)}
    fit = cp.fit("y ~ (1 | g)", table, method="mle", **OPTIONS)
    posterior = fit.idata["posterior"]
    spreads = (posterior["Intercept"] + posterior["1 | g"]).std(["chain", "draw"])
    np.testing.assert_allclose(spreads, fit.summary().estimate["sigma"] / np.sqrt(20), rtol=0.15)

"""Answers from fits with group effects, against sums over plain grids. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp, softmax

import coarse_pp as cp
from coarse_pp.inference import profile
from coarse_pp.results import fit as any_fit
from tests.laws import mle, simulate

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")

PAIRS = "surv(time, event) ~ 1 + (1 | g)"
TRUTH = {"Intercept": 0.5, "sigma": 0.8, "sd(g)": 1.0}
GRID = np.linspace(-7, 7, 141)


@pytest.fixture
def no_profiles(monkeypatch):
    monkeypatch.setattr(profile, "MOST_SECONDS", 0)


def pairs(count, intercept=0.5, sigma=0.8, sd=1.0, limit=1.0, seed=0):
    """Return Weibull lifetimes in pairs, of which about 60% outlast the limit."""
    rng, g = np.random.default_rng(seed), np.arange(2 * count) // 2
    time = np.exp(intercept + sd * rng.normal(size=count)[g]) * rng.weibull(1 / sigma, 2 * count)
    return pd.DataFrame({"g": g, "time": np.minimum(time, limit), "event": time < limit})


def on_grid(table, intercept, sigma, sd, grid=GRID):
    """Return each row's log-likelihood at each effect, and each pair's log integrand."""
    time, event = (table[name].to_numpy(float)[:, None] for name in ("time", "event"))
    z = (np.log(time) - intercept - sd * grid) / sigma
    rows = event * (z - np.log(sigma * time)) - np.exp(z)
    weighted = rows * np.asarray(table.get("w", 1.0))[..., None]
    return rows, weighted[::2] + weighted[1::2] + stats.norm.logpdf(grid)


def variances(table, estimates):
    def height(point):
        return logsumexp(on_grid(table, point[0], *np.exp(point[1:]))[1], axis=1).sum()

    top, steps = np.append(estimates[0], np.log(estimates[1:])), 1e-3 * np.eye(3)
    bends = [
        [sum(i * j * height(top + i * a + j * b) for i in (1, -1) for j in (1, -1)) for a in steps]
        for b in steps
    ]
    return np.diag(np.linalg.inv(-np.array(bends) / 4e-6))


def test_censored_pairs_lose_what_uncensored_pairs_show(no_profiles):
    table = pairs(400)
    fit = mle(PAIRS, table, "weibull", draws=25)
    estimates = fit.summary().estimate[:3].to_numpy()
    exact = 20 * variances(pairs(8000, *estimates, limit=np.inf, seed=1), estimates)
    wanted = 1 - exact / variances(table, estimates)
    assert_allclose(fit.information_lost(), wanted, atol=0.04)


@pytest.mark.slow
@pytest.mark.parametrize("people", [3, 150])
def test_counts_lose_and_score_as_their_people_do(no_profiles, people):
    table = simulate("normal", 24, 0, group_sd=0.5, group_size=3)
    formula, options = "interval(lower, upper) ~ x + (1 | g)", {"draws": 50}
    counted = mle(formula, table, weights=np.full(24, people), **options)
    expanded = mle(formula, table.loc[table.index.repeat(people)], **options)
    assert_allclose(counted.information_lost(), expanded.information_lost(), atol=0.03)
    assert counted.loo().elpd == pytest.approx(expanded.loo().elpd, abs=0.5)


@pytest.mark.slow
def test_a_posterior_with_a_slight_second_grouping_loses_what_a_mode_without_it_does():
    options = {"draws": 200, "chains": 2, "seed": 0, "fixed": {"sd(h)": 0.01}}
    table = pairs(100).assign(h=np.arange(200) % 7)
    fit = cp.fit(PAIRS + " + (1 | h)", table, family="weibull", **options)
    wanted = mle(PAIRS, table, "weibull").information_lost()
    assert_allclose(fit.information_lost(), wanted, atol=0.1)
    table = simulate("normal", 400, 0, group_sd=0.5).assign(h=np.arange(400) % 7)
    formula = "interval(lower, upper) ~ x + (1 | g)"
    wanted = mle(formula, table).information_lost()
    fit = cp.fit(formula + " + (1 | h)", table, family="normal", **options)
    assert_allclose(fit.information_lost(), wanted, atol=0.05)


@pytest.mark.parametrize("sigma", [0.8, 0.1])
def test_known_parameters_give_the_exact_scores_and_effects(sigma):
    table = pairs(12, sigma=sigma).assign(w=np.resize([1, 1, 3, 2, 1], 24))
    fixed, fine = TRUTH | {"sigma": sigma}, np.linspace(-8, 8, 8001)
    fit = mle(PAIRS, table, "weibull", weights="w", fixed=fixed)
    rows, integrands = on_grid(table, *fixed.values(), fine)
    rest = (rows * table.w.to_numpy()[:, None])[np.arange(24) ^ 1] + stats.norm.logpdf(fine)
    rest += np.maximum(table.w.to_numpy() - 1, 0)[:, None] * rows
    wanted = logsumexp(rest + rows, axis=1) - logsumexp(rest, axis=1)
    assert_allclose(fit.loo().elpd_i, table.w * wanted, atol=1e-3)
    masses, effects = softmax(integrands, axis=1), fit.group_effects()
    assert_allclose(effects.estimate, masses @ fine, atol=1e-6)
    for end, share in (("lower", 0.025), ("upper", 0.975)):
        below = np.sum(masses * (fine < effects[end].to_numpy()[:, None]), axis=1)
        assert_allclose(below, share, atol=0.01)  # four standard errors of 4,000 draws


@pytest.mark.slow
def test_loo_of_censored_pairs_is_that_of_refitting():
    table, heights, scores = pairs(150), [], []
    axes = np.linspace(-0.2, 1.4, 17), np.geomspace(0.45, 1.4, 17), np.linspace(0.05, 2, 20)
    for point in np.reshape(np.meshgrid(*axes), (3, -1)).T:
        rows, integrands = on_grid(table, *point, GRID[::2])
        both = logsumexp(integrands, axis=1)
        partner = logsumexp(rows + stats.norm.logpdf(GRID[::2]), axis=1)[np.arange(300) ^ 1]
        heights.append(both.sum())
        scores.append(both.repeat(2) - partner)
    without = np.array(heights)[:, None] - scores
    wanted = np.sum(logsumexp(heights) - logsumexp(without, axis=0))
    for method in ("mle", "map"):
        found = cp.fit(PAIRS, table, family="weibull", method=method, seed=1).loo()
        assert found.elpd == pytest.approx(wanted, abs=0.7)
        assert not found.warning


def test_a_subsample_scores_as_all_rows_do(monkeypatch):
    wanted = mle(PAIRS, pairs(20), "weibull", fixed=TRUTH, draws=25).loo().elpd
    monkeypatch.setattr(any_fit, "MOST_ROWS", 10)
    monkeypatch.setattr("coarse_pp.results.scores.SUBSAMPLE", 8)
    found = mle(PAIRS, pairs(20), "weibull", fixed=TRUTH, draws=25).loo()
    assert found.subsample_size <= 8
    assert found.elpd == pytest.approx(wanted, abs=1e-3)


@pytest.mark.slow
def test_a_vague_nu_leaves_the_effects_much_as_the_normal_family_has_them(no_profiles):
    table = simulate("normal", 160, 1, group_sd=0.5, group_size=4)
    formula = "interval(lower, upper) ~ x + (1 | g)"
    found, wanted = (mle(formula, table, each).group_effects() for each in ("student_t", "normal"))
    assert_allclose(found.std_error, wanted.std_error, rtol=0.3)


def alike_groups(count):
    """Return groups of 5 whose means differ a little less than chance would make them."""
    y = np.random.default_rng(0).normal(size=(count, 5))
    y -= y.mean(axis=1, keepdims=True)
    means = stats.zscore(np.arange(count)) * 0.8 * y.std() / 2
    return pd.DataFrame({"g": np.arange(5 * count) // 5, "y": (y + means[:, None]).ravel()})


def posterior_widths(table):
    """Return the width of each effect's and group mean's 95% interval, under flat priors."""
    y, rng = table.y.to_numpy().reshape(-1, 5), np.random.default_rng(0)
    count, means = len(y), y.mean(axis=1)
    sigma = np.sqrt(5 * y.var(axis=1).sum() / rng.chisquare(4 * count, (100_000, 1)))
    sd = rng.uniform(0, 3, sigma.shape)
    total = sd**2 + sigma**2 / 5
    logs = -(count - 1) / 2 * np.log(total) - count * means.var() / total / 2
    chosen = rng.choice(len(sd), 20_000, p=softmax(logs[:, 0]))
    trust, noise = (sd**2 / total)[chosen], sigma[chosen] / np.sqrt(5)
    centre = rng.normal(means.mean(), np.sqrt(total[chosen] / count))
    effects = rng.normal(trust * (means - centre), np.sqrt(trust) * noise)
    return [np.ptp(np.quantile(x, [0.025, 0.975], axis=0), 0) for x in (effects, effects + centre)]


@pytest.mark.parametrize("has_profile", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_sd_of_zero_leaves_the_effects_uncertain(request, tmp_path, has_profile):
    if not has_profile:
        request.getfixturevalue("no_profiles")
    table = alike_groups(20)
    fit = mle("y ~ 1 + (1 | g)", table)
    assert fit.summary().estimate["sd(g)"] == 0
    effects, known = fit.group_effects(), fit.predict(table[::5])
    assert (effects.estimate == 0).all()
    for found, wanted in zip((effects, known), posterior_widths(table), strict=True):
        assert_allclose(found.upper - found.lower, wanted, rtol=0.2)
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(loaded.group_effects(), effects)
    assert loaded.loo().elpd == fit.loo().elpd

"""Predictions over groups, against SciPy's quadrature and closed forms. All data are simulated."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import coarse_pp as cp
from coarse_pp.families.standard import FAMILIES
from coarse_pp.regression.answers.interpolation import interpolated
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.population import FOR_DRAWS, Population, averaged
from tests.laws import COUNTS, LAWS, mle, simulate

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")


@np.errstate(all="ignore")
def by_quadrature(family, method, value, mu, sigma, shape, sd):
    """Average SciPy's cdf or sf over a normal effect, in panels that narrow towards its step."""
    linked = np.log(value + (family in COUNTS)) if FAMILIES[family].log_link else value
    near = (linked - mu) / sd + np.outer([-1, 1], np.geomspace(1e-5, 1, 25)).ravel()
    ends = np.unique(np.append(np.linspace(-20, 20, 81), near.clip(-20, 20)))
    nodes, weights = np.polynomial.legendre.leggauss(12)
    half = np.diff(ends)[:, None] / 2
    effects = ends[:-1, None] + half * (1 + nodes)
    tails = getattr(LAWS[family](mu + sd * effects, sigma, shape), method)(value)
    return np.sum(np.nan_to_num(tails) * stats.norm.pdf(effects) * half * weights)


@pytest.mark.parametrize("family", LAWS)
def test_quantiles_and_tails_are_those_of_quadrature(family):
    rng, record = np.random.default_rng(0), FAMILIES[family]
    for ratio in (0.02, 0.5, 3, 300):
        mu, shape = rng.normal(1, 1), rng.uniform(1, 30)
        sigma = min(0.7, 1.5 / ratio) if bool(record.sigma) else 1.0
        parameters = mu, sigma, shape, sd = mu, sigma, shape, min(ratio * sigma, 1.5)
        law = averaged(Law(record, record.own(*np.c_[[mu, sigma, shape]])), np.array([sd]))
        for share in (1e-9, rng.uniform(0.05, 0.95), 1 - 1e-9):
            (value,) = law.quantile(share)
            below, above = (by_quadrature(family, m, value, *parameters) for m in ("cdf", "sf"))
            assert_allclose(np.exp(law.log_mass(-np.inf, value)), below, rtol=1e-5)
            assert_allclose(np.exp(law.log_after(value)), above, rtol=1e-5)
            if family not in COUNTS:
                assert_allclose([below, above], [share, 1 - share], rtol=1e-5)
                continue
            assert above <= 1 - share
            assert not value or by_quadrature(family, "sf", value - 1, *parameters) > 1 - share


@pytest.mark.parametrize("family", ["student_t", "weibull", "poisson"])
def test_many_cells_get_the_answers_that_each_gets_alone(family):
    rng, record = np.random.default_rng(1), FAMILIES[family]
    mu, sd = rng.normal(1, 1, (200, 50)), rng.uniform(0, 1.5, (200, 50))
    sigma = rng.uniform(0.4, 0.6, (200, 1)) if bool(record.sigma) else np.ones((1, 1))
    shape = 1 / rng.uniform(0, 0.3, (200, 1)) if record.shape else np.ones((1, 1))
    law, some = Law(record, record.own(mu, sigma, shape)), rng.random(mu.shape) < 0.002
    many, few = averaged(law, sd, FOR_DRAWS), averaged(law.cells(some), sd[some])
    assert_allclose(many.log_after(4)[some], few.log_after(4), rtol=2e-3, atol=2e-3)
    assert_allclose(many.quantile(0.9)[some], few.quantile(0.9), rtol=2e-3, atol=2e-3)


def test_interpolation_closes_in_on_a_corner():
    x, y = np.random.default_rng(0).normal(size=(2, 50_000))
    found = interpolated(lambda x, y: np.abs(x) * np.exp(y), x, y, tolerance=1e-7)
    assert_allclose(found, np.abs(x) * np.exp(y), atol=1e-5)


@pytest.mark.parametrize("family", ["weibull", "negative_binomial"])
def test_a_fit_averages_unseen_groups_and_keeps_known_ones(family):
    table = simulate(family, 120, 0, group_sd=0.8)
    fixed = {"sd(g)": 0.8, "sigma" if family == "weibull" else "shape": 0.5}
    fit = mle("y ~ x + (1 | g)", table, family, fixed=fixed, draws=50)
    mu, effect = fit.summary().estimate["Intercept"], fit.group_effects().estimate.iloc[0]
    rows = pd.DataFrame({"x": 0.0, "g": [0, 99, np.nan]})
    own, typical = (LAWS[family](each, 0.5, 0.5) for each in (mu + effect, mu))
    population = by_quadrature(family, "sf", 9, mu, 0.5, 0.5, 0.8)
    for groups, wanted in [
        (None, [own.sf(9), population, np.nan]),
        ("average", [population] * 3),
        ("zero", [typical.sf(9)] * 3),
        ("new", [typical.sf(9)] * 3),
    ]:
        assert_allclose(fit.predict(rows, "survival", 9, groups=groups).estimate, wanted, 1e-6)
    mean = integrate.quad(lambda u: typical.mean() * np.exp(u) * stats.norm.pdf(u, 0, 0.8), -9, 9)
    assert_allclose(fit.predict({"x": [0]}).estimate, mean[0])
    edges = fit.predict({"x": [0]}, "cdf", [-np.inf, -1, np.inf]).to_numpy()
    assert_allclose(edges.T, [[0, 0, 1], [0, 0, 0], [0, 0, 1], [0, 0, 1]])


@pytest.mark.parametrize("method", ["mle", "map", pytest.param("nuts", marks=pytest.mark.slow)])
def test_predictions_without_a_group_describe_the_data(method):
    rng, g = np.random.default_rng(0), np.arange(600) // 10
    effects = stats.norm.ppf((np.arange(60) + 0.5) / 60)
    y = np.exp(effects[g] + rng.normal(0, 0.5, 600))
    options = {"family": "lognormal", "method": method, "chains": 1, "seed": 1}
    fit, row = cp.fit("y ~ 1 + (1 | g)", {"y": y, "g": g}, **options), {"other": [0]}
    low, high = fit.predict(row, "quantile", [0.05, 0.95]).estimate
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.025)
    assert fit.predict(row).estimate[0] == pytest.approx(y.mean(), rel=0.1)
    assert fit.predict(row, "survival", 3).estimate[0] == pytest.approx(np.mean(y > 3), abs=0.025)
    at = fit.summary().estimate
    typical = stats.norm.sf(np.log(1.5), at["Intercept"], at["sigma"])
    found = fit.predict(row, "survival", 1.5, groups="new").estimate[0]
    assert found == pytest.approx(typical, abs=0.025)
    grid, curve = cp.plots.npmle(fit, band=False).lines[-1].get_data()
    wanted = stats.norm.cdf(np.log(grid), at["Intercept"], np.hypot(at["sigma"], at["sd(g)"]))
    assert_allclose(curve, wanted, atol=1e-6)


@pytest.mark.slow
def test_only_the_unknown_groupings_are_averaged_with_their_slopes():
    table = simulate("normal", 200, 0, group_sd=0.5).assign(h=np.arange(200) % 7)
    fit = cp.fit(
        "y ~ x + (1 + x | g) + (1 | h)", table, family="normal", draws=100, chains=1, seed=1
    )
    draws = {name: each[0] for name, each in fit.draws.items()}
    of_g, of_h = (fit.idata["posterior"][n].to_numpy()[0, :, 0] for n in ("1 + x | g", "1 | h"))
    level, slope = draws["sd(g)"], 2 * draws["sd(x | g)"]
    between = level**2 + slope**2 + 2 * draws["corr(Intercept, x | g)"] * level * slope
    found = fit.predict({"x": 2.0, "g": [0, 99, 99], "h": [99, 0, 99]}, "cdf", 3).estimate
    cases = [(of_g @ [1, 2], draws["sd(h)"] ** 2), (of_h[:, 0], between)]
    for at, (effect, variance) in enumerate([*cases, (0, between + draws["sd(h)"] ** 2)]):
        mu, sd = (
            draws["Intercept"] + 2 * draws["x"] + effect,
            np.sqrt(draws["sigma"] ** 2 + variance),
        )
        assert found[at] == pytest.approx(stats.norm.cdf(3, mu, sd).mean())


def test_few_groups_give_students_intervals():
    """A balanced design has exact ones: from the group means, and from within the groups."""
    rng, g, x = np.random.default_rng(0), np.arange(36) // 6, np.tile(np.arange(6) - 2.5, 6)
    y = 3 * rng.normal(size=6)[g] + rng.normal(size=36)
    fit = mle("y ~ x + (1 | g)", {"y": y, "x": x, "g": g})
    means = y.reshape(6, 6).mean(axis=1)
    within = y - means[g]
    sigma = np.sqrt((within @ within - (within @ x) ** 2 / (x @ x)) / 29)
    between = stats.t.ppf(0.975, 5) * means.std(ddof=1)
    for row, groups, reach in [
        ({"x": [0]}, "average", between / np.sqrt(6)),
        ({"x": [0]}, "new", between * np.sqrt(7 / 6)),
        ({"x": [0], "g": [0]}, None, stats.t.ppf(0.975, 29) * sigma / np.sqrt(6)),
        ({"x": [1e4]}, "average", 1e4 * stats.t.ppf(0.975, 29) * sigma / np.sqrt(x @ x)),
    ]:
        found = fit.predict(row, groups=groups).iloc[0]
        assert (found.upper - found.lower) / 2 == pytest.approx(reach, rel=0.1)


@pytest.mark.parametrize("family", ["weibull", "loglogistic", "gamma"])
@pytest.mark.parametrize(("at", "given"), [(2.0, None), (30.0, 4.0), (0.5, 1.0)])
def test_a_restricted_mean_over_groups_is_the_area_under_their_survival(family, at, given):
    sds = np.array([0, 1e-3, 0.4, 3])
    law = Population(FAMILIES[family], [np.full(4, 0.1), np.full(4, 0.6), sds])
    expected = Law.restricted_mean(law, at, given)
    np.testing.assert_allclose(law.restricted_mean(at, given), expected, rtol=1e-6)


def test_interpolation_reuses_the_series_that_it_has_found():
    calls, boxes = [], []

    def function(x):
        calls.append(len(x))
        return np.sin(x)

    for low, high, is_new in [(0, 2, True), (-2, 1, True), (-1, 1.5, False)]:
        calls.clear()
        x = np.arange(1024 * low, 1024 * high + 1) / 1024
        assert_allclose(
            interpolated(function, x, tolerance=1e-9, boxes=boxes), np.sin(x), atol=1e-9
        )
        assert bool(calls) == is_new

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import statsmodels.formula.api as smf
from scipy import integrate, optimize, stats

import coarse_pp as cp
from coarse_pp.families.spelling import get_family
from coarse_pp.formula.reader import read_dataset
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.posterior import HierarchySampler
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start
from tests.cases import assert_matches, case, numbers

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")


def simulate(rows=240, groups=12, sd=0.8, slope_sd=0.0, other_sd=0.0, seed=0):
    rng = np.random.default_rng(seed)
    g, h, age = np.arange(rows) % groups, rng.integers(7, size=rows), rng.normal(55, 10, rows)
    ward = g * 3 + rng.integers(3, size=rows)
    slopes = 0.03 + slope_sd * rng.normal(size=groups)
    mu = 1 + sd * rng.normal(size=groups)[g] + slopes[g] * (age - 55)
    mu += other_sd * (rng.normal(size=7)[h] + rng.normal(size=3 * groups)[ward])
    y = mu + rng.normal(size=rows)
    table = {"g": g, "h": h, "ward": ward, "age": age, "y": y, "lower": np.floor(y)}
    table |= {"time": np.exp(mu) * rng.weibull(1.5, rows), "count": rng.poisson(np.exp(mu))}
    return pd.DataFrame(table).assign(upper=lambda t: t.lower + 1)


def hierarchy_of(formula, table, family="normal"):
    return Hierarchy.of(
        Start.of(Regression(get_family(family), read_dataset(formula, table)), {}), {}
    )


def test_wine_matches_its_reference():
    table, expected = case("wine_random_intercept")
    fit = cp.fit(
        f"interval(lower, upper) ~ {expected['rhs']}", table, family="normal", method="mle"
    )
    assert_matches(fit, expected)
    found = fit.summary().estimate[["sigma", "sd(judge)"]]
    np.testing.assert_allclose(found, [expected["scale"], expected["group_sd"]], rtol=1e-6)


def test_exact_data_match_a_linear_mixed_model():
    table = simulate()
    fit = cp.fit("y ~ age + (1 | g)", table, family="normal", method="mle", seed=0)
    peer = smf.mixedlm("y ~ age", table, groups="g").fit(reml=False, gtol=1e-9)
    assert fit.loglik == pytest.approx(peer.llf, abs=1e-6)
    wanted = [*peer.fe_params, np.sqrt(peer.scale), np.sqrt(peer.cov_re.iloc[0, 0])]
    np.testing.assert_allclose(fit.summary().estimate, wanted, rtol=1e-3)
    effects = [each.iloc[0] for each in peer.random_effects.values()]
    np.testing.assert_allclose(fit.group_effects().estimate, effects, atol=1e-3)


@pytest.mark.parametrize("sd", [0.01, 1, 30])
def test_the_integral_holds_for_groups_censored_throughout(sd):
    table = pd.DataFrame({"g": [0] * 20 + [1] * 3, "lower": 1.0, "upper": [np.inf] * 20 + [2] * 3})
    fixed = {"Intercept": 0.3, "sigma": 0.5, "sd(g)": sd}
    fit = cp.fit("interval(lower, upper) ~ (1 | g)", table, family="normal", fixed=fixed)
    effects = np.linspace(-12, 12, 400_001) * sd
    above, beyond = (stats.norm.sf(end, 0.3 + effects, 0.5) for end in (1, 2))
    integrands = np.array([above**20, (above - beyond) ** 3]) * stats.norm.pdf(effects, 0, sd)
    assert fit.loglik == pytest.approx(
        np.log(integrate.simpson(integrands, x=effects)).sum(), abs=1e-7
    )


def test_weights_units_and_order_change_nothing():
    table = simulate(60, 6).assign(n=np.arange(60) % 3 + 1)
    options = {"family": "normal", "method": "map"}
    counted = numbers(cp.fit("y ~ age + (1 | g)", table, weights="n", **options))
    expanded = table.loc[table.index.repeat(table.n)][::-1].assign(y=lambda t: 1e6 * t.y)
    found = numbers(cp.fit("y ~ age + (1 | g)", expanded, **options))
    np.testing.assert_allclose(found / 1e6, counted, rtol=1e-5)


def test_groups_that_do_not_differ_give_the_pooled_fit():
    table = simulate(60, 6)
    table["y"] -= table.groupby("g").y.transform("mean")
    fit = cp.fit("y ~ (1 | g)", table, family="normal", method="mle")
    assert fit.summary().estimate["sd(g)"] == 0
    assert "estimated at 0" in fit.problems[0]
    assert fit.loglik == pytest.approx(stats.norm.logpdf(table.y, 0, table.y.std(ddof=0)).sum())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_no_spread_within_groups_has_no_estimate(seed):
    table = simulate(40, 8, sd=3, seed=seed)
    table[["lower", "upper"]] = table.groupby("g")[["lower", "upper"]].transform("first")
    with pytest.raises(cp.NoEstimateError, match="sigma"):
        cp.fit("interval(lower, upper) ~ (1 | g)", table, family="normal", method="mle")


def test_the_sampled_density_has_the_right_gradient_and_marginal():
    table = simulate(90, 5, slope_sd=0.05, other_sd=0.5).assign(x=lambda t: np.sin(t.index))
    hierarchy = hierarchy_of("y ~ age + (1 + age + x | g) + (1 | h)", table)
    priors = default_priors(hierarchy.start, set(), hierarchy.bases)
    bound, _ = HierarchySampler(hierarchy)._pilot(priors)
    transport, size, rng = bound.transport, hierarchy.size, np.random.default_rng(0)
    at = np.append(transport.quadratic.point + rng.normal(0, 0.2, size), bound.signs)
    value, *slopes = transport(at[:size], at[size:])
    wanted = optimize.approx_fprime(at, lambda x: transport(x[:size], x[size:])[0], 1e-7)
    np.testing.assert_allclose(np.concatenate(slopes), wanted, rtol=1e-3, atol=1e-4)

    # The density of the scores is that of the effects, times the volume that the map stretches.
    def effects(scores):
        found = zip(hierarchy.bases, transport.effects(at[:size], scores), strict=True)
        return np.concatenate([basis.uncentred(each).ravel() for basis, each in found])

    intercept, slope, sigma, *sds, ia, ix, ax, sd_h = hierarchy.reported(at[:size])
    by_g, by_h = effects(at[size:])[:15].reshape(5, 3), effects(at[size:])[15:]
    covariance = np.outer(sds, sds) * [[1, ia, ix], [ia, 1, ax], [ix, ax, 1]]
    varying = (by_g[table.g] * np.column_stack([np.ones(90), table.age, table.x])).sum(axis=1)
    joint = stats.norm.logpdf(
        table.y, intercept + slope * table.age + varying + by_h[table.h], sigma
    )
    joint = joint.sum() + stats.multivariate_normal(cov=covariance).logpdf(by_g).sum()
    joint += stats.norm.logpdf(by_h, 0, sd_h).sum() + 22 / 2 * np.log(2 * np.pi)
    stretch = np.linalg.slogdet(optimize.approx_fprime(at[size:], effects, 1e-3))[1]
    assert value == pytest.approx(joint + stretch, abs=1e-6)


@pytest.mark.slow
def test_the_posterior_matches_numerical_integration():
    table = simulate(24, 6)
    priors = {"Intercept": pm.Normal.dist(0, 3), "sd(g)": pm.Uniform.dist(0, 4)}
    fit = cp.fit("y ~ (1 | g)", table, family="normal", fixed={"sigma": 1}, priors=priors, seed=0)
    mean, sd = np.meshgrid(np.linspace(-6, 8, 400), np.linspace(0.005, 3.995, 400))
    log_density = stats.norm.logpdf(mean, 0, 3) + sum(
        stats.norm.logpdf(y, mean, np.sqrt(sd**2 + 1 / 4)) for y in table.groupby("g").y.mean()
    )
    mass = np.exp(log_density) / np.exp(log_density).sum()
    for name, grid in (("Intercept", mean), ("sd(g)", sd)):
        row, wanted = fit.summary().loc[name], (mass * grid).sum()
        assert abs(row.estimate - wanted) < 4 * row.std_error / np.sqrt(row.ess_bulk)
        assert row.std_error == pytest.approx(np.sqrt((mass * (grid - wanted) ** 2).sum()), rel=0.1)


@pytest.mark.slow
def test_the_pymc_model_has_the_same_posterior():
    priors = {"sd(age | g)": pm.HalfNormal.dist(0.1)}
    formula, table = "interval(lower, upper) ~ age + (1 + age | g)", simulate(slope_sd=0.05)
    fit = cp.fit(formula, table, family="normal", priors=priors, seed=0)
    posterior = pm.sample(5000, model=fit.model, random_seed=0, target_accept=0.95).posterior
    for name, row in fit.summary().iterrows():
        assert abs(posterior[name].mean() - row.estimate) < 0.15 * row.std_error, name
    ours, theirs = (each["1 + age | g"] for each in (fit.idata.posterior, posterior))
    gaps = (ours - theirs).mean(["chain", "draw"]) / theirs.std(["chain", "draw"])
    assert abs(gaps).max() < 0.2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("interval(lower, upper) ~ age + (1 | g)", "normal", {"groups": 3}),
        ("interval(lower, upper) ~ age + (1 | g)", "normal", {"groups": 5, "sd": 0}),
        ("interval(lower, upper) ~ age + (1 | g)", "normal", {"groups": 120}),
        ("interval(lower, upper) ~ age + (1 | g)", "student_t", {"sd": 30}),
        ("interval(lower, upper) ~ age + (1 + age | g)", "normal", {"slope_sd": 0.05}),
        ("censored(y, lower=1) ~ age + (1 + center(age) || g)", "normal", {"sd": 2}),
        ("y ~ age + (1 | g/ward) + (1 | h)", "normal", {"other_sd": 1, "rows": 1200}),
        ("time ~ age + (1 | g) + (1 | h)", "weibull", {"other_sd": 0.3}),
        ("count ~ age + (1 | g)", "poisson", {"sd": 2, "groups": 40}),
    ],
)
def test_ordinary_data_sample_cleanly(formula, family, options):
    fit = cp.fit(formula, simulate(**options), family=family, seed=0, progressbar=False)
    assert fit.problems == []
    assert abs(fit.summary().estimate["age"] - 0.03) < 4 * fit.summary().std_error["age"]


def test_dates_serve_as_groups_and_survive_saving(tmp_path):
    table = simulate(60, 6).assign(
        day=lambda t: pd.Timestamp(2024, 1, 1) + pd.to_timedelta(t.g, "D")
    )
    by_number = cp.fit("y ~ (1 | g)", table, family="normal", method="mle", seed=0)
    cp.fit("y ~ (1 | day)", table, family="normal", method="mle", seed=0).save(tmp_path / "a.nc")
    found = cp.load(tmp_path / "a.nc").predict(table.assign(day=table.day.dt.date))
    pd.testing.assert_frame_equal(found, by_number.predict(table))


def test_a_known_group_in_another_spelling_is_not_taken_for_a_new_one():
    table = simulate(60, 6).assign(site=lambda t: t.g.map("{:02}".format))
    fit = cp.fit("y ~ (1 | site)", table, family="normal", method="mle")
    with pytest.raises(cp.DataError, match="spelled another way"):
        fit.predict({"site": [1]})


@pytest.mark.slow
def test_uncorrelated_slopes_far_from_the_origin_do_not_diverge():
    # Either spread can explain the groups here, so their posterior is a bent ridge.
    formula = "censored(y, lower=1) ~ age + (1 + age || g)"
    fit = cp.fit(formula, simulate(sd=2), family="normal", seed=0, progressbar=False)
    assert fit.diagnostics.divergences == 0

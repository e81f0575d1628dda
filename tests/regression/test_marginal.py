"""Any group structure by maximum likelihood, with the effects integrated out."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import coarse_pp as cp
from coarse_pp.families.categorical import Categorical
from coarse_pp.families.spelling import get_family
from coarse_pp.formula.label_sets import read_label_dataset
from coarse_pp.formula.reader import read_dataset
from coarse_pp.inference import profile
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.marginal import Marginal
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start
from tests.cases import case, numbers
from tests.regression.test_groups import simulate

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")


def mle(formula, table, family="normal", **options):
    return cp.fit(formula, table, family=family, method="mle", **options)


def marginal_of(formula, table, family, **formulas):
    if family is None:
        dataset = read_label_dataset(formula, table)
        regression = Regression(Categorical(dataset.observed.labels), dataset)
    else:
        regression = Regression(get_family(family), read_dataset(formula, table, formulas=formulas))
    return Marginal(Hierarchy.of(Start.of(regression, {}), {}))


def normal_loglik(y, mean, covariance):
    return stats.multivariate_normal.logpdf(y, mean + 0 * y, covariance)


def same(column):
    return np.equal.outer(np.asarray(column), np.asarray(column))


@pytest.mark.parametrize("name", ["slopes", "slopes_rounded", "crossed"])
def test_cases_match_their_references(name):
    table, expected = case(name)
    fit, errors = mle(expected["formula"], table), pd.Series(expected["std_errors"])
    summary = fit.summary().loc[errors.index]
    assert fit.loglik == pytest.approx(expected["loglik"], abs=2e-5)
    assert ((summary["estimate"] - pd.Series(expected["estimates"])) / errors).abs().max() < 1e-3
    np.testing.assert_allclose(summary["std_error"], errors, rtol=1e-3)
    assert fit.problems == []


@pytest.mark.parametrize(
    ("formula", "family", "formulas"),
    [
        ("time ~ age + (1 | g)", "weibull", {}),
        ("interval(lower, upper) ~ age + (1 + age | g) + (1 | h)", "logistic", {}),
        ("count ~ (1 | g/ward)", "poisson", {}),
        ("y ~ (1 | g)", "student_t", {"sigma": "~ (1 | g) + (1 | h)"}),
        ("labels(label) ~ age + (1 | g)", None, {}),
    ],
)
def test_the_gradient_is_that_of_the_value_under_any_rules(formula, family, formulas):
    table = simulate(48, 6, slope_sd=0.03, other_sd=0.3)
    table["label"] = np.array(["a", "b", "c", "a|b"])[table["count"] % 4]
    plain = marginal_of(formula, table, family, **formulas)
    point = np.random.default_rng(1).normal(0, 0.2, plain.hierarchy.size)
    refined = plain.refined(point, 1e-3)
    assert refined.cells > 0
    for target in (plain, refined):
        steps = 1e-4 * np.eye(len(point))
        wanted = [(target(point + each)[0] - target(point - each)[0]) / 2e-4 for each in steps]
        np.testing.assert_allclose(target(point)[1], wanted, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("seed", range(4))
def test_exact_rows_have_the_multivariate_normal_likelihood(seed):
    table, rng = simulate(50, 7, seed=seed), np.random.default_rng(seed)
    table["x"] = rng.lognormal(0, 1.5, 50)
    sigma, first, slope, ward, crossed = rng.lognormal(-0.5, 1.5, 5)
    corr = rng.uniform(-1, 1)
    fixed = {"Intercept": 1, "sigma": sigma, "sd(g)": first, "sd(x | g)": slope, "sd(h)": crossed}
    fixed |= {"corr(Intercept, x | g)": corr, "sd(g:ward)": ward}
    fit = mle("y ~ (1 + x | g) + (1 | g:ward) + (1 | h)", table, fixed=fixed)
    columns = np.column_stack([np.full(50, first), slope * table.x])
    covariance = same(table.g) * (columns @ [[1, corr], [corr, 1]] @ columns.T)
    covariance += ward**2 * same(table.ward) + crossed**2 * same(table.h) + sigma**2 * np.eye(50)
    assert fit.loglik == pytest.approx(normal_loglik(table.y, 1, covariance), abs=1e-6)


def test_the_factor_solves_scatters_and_inverts_as_the_dense_matrix_does():
    marginal = marginal_of("count ~ (1 + age | g) + (1 | ward) + (1 | h)", simulate(60), "poisson")
    found = marginal.expansion(np.zeros(marginal.hierarchy.size))
    size, (rows, columns) = found.layout.size, found.layout._places
    dense = np.zeros((size, size))
    dense[rows, columns] = dense[columns, rows] = found.precision
    inverse, root = np.linalg.inv(dense), found.factor.scatter(np.eye(size))
    np.testing.assert_allclose(found.factor.inverse(), inverse[rows, columns], atol=1e-12)
    np.testing.assert_allclose(found.factor.solve(np.eye(size)), inverse, atol=1e-12)
    np.testing.assert_allclose(root.T @ root, inverse, atol=1e-12)


def test_effects_on_sigma_are_integrated_with_those_on_the_mean():
    table = simulate(20, 4)
    fixed = {"Intercept": 1, "log_sigma:Intercept": 0, "sd(g)": 0.8, "log_sigma:sd(g)": 0.5}
    fit = mle("y ~ (1 | g)", table, sigma="~ (1 | g)", fixed=fixed)
    z = np.linspace(-8, 8, 801)
    rows = stats.norm.logpdf(table.y.to_numpy()[:, None, None], 1 + 0.8 * z[:, None], np.exp(z / 2))
    prior = np.add.outer(*[stats.norm.logpdf(z) + np.log(0.02)] * 2)
    wanted = sum(special.logsumexp(rows[table.g == g].sum(axis=0) + prior) for g in range(4))
    assert fit.loglik == pytest.approx(wanted, abs=1e-4)


def lines(sds, seed, groups=12):
    rng = np.random.default_rng(seed)
    g, x = np.arange(5 * groups) // 5, np.arange(5 * groups) % 5 * 1.0
    effects = rng.normal(size=(groups, 2))[g] * sds
    y = effects[:, 0] + effects[:, 1] * x + rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "x": x, "y": y})


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(each, marks=pytest.mark.slow) for each in range(3, 12))]
)
@pytest.mark.slow
def test_slopes_that_do_not_vary_end_at_the_highest_limit(seed):
    table = lines([seed % 3 / 2, 0], seed)
    fit, columns = mle("y ~ (1 + x | g)", table), np.column_stack([np.ones(60), table.x])

    def loss(point):
        loadings = columns @ [[point[2], 0], [point[3], point[4]]]
        covariance = same(table.g) * (loadings @ loadings.T) + np.exp(2 * point[1]) * np.eye(60)
        gaps = table.y.to_numpy() - point[0]
        return (
            np.linalg.slogdet(2 * np.pi * covariance)[1] + gaps @ np.linalg.solve(covariance, gaps)
        ) / 2

    best = optimize.minimize(loss, [0, 0, 0.5, 0.1, 0.1], method="BFGS", options={"gtol": 1e-7})
    assert fit.loglik == pytest.approx(-best.fun, abs=2e-5)
    summary = fit.summary()
    slope, corr = summary.loc["sd(x | g)"], summary.iloc[-1]
    is_significant = 2 * (fit.loglik - mle("y ~ (1 | g)", table).loglik) > stats.chi2.ppf(0.95, 1)
    assert (slope["lower"] > 0.03) == is_significant
    assert 0.1 < slope["upper"] < 1
    assert -1 <= corr["lower"] < corr["upper"] - 0.5 <= 0.5
    assert (abs(corr["estimate"]) == 1) == any("singular" in each for each in fit.problems)


def test_weights_units_and_order_change_nothing():
    table = simulate(60, 6, slope_sd=0.08).assign(n=np.arange(60) % 3 + 1)
    formula = "interval(lower, upper) ~ age + (1 + age | g)"
    counted = mle(formula, table, weights="n")
    long = table.loc[table.index.repeat(table.n)][::-1].copy()
    long[["lower", "upper"]] *= 1e6
    found = pickle.loads(pickle.dumps(mle(formula, long)))
    scales = np.array([[1e6]] * 5 + [[1]])
    gaps = (numbers(found) / scales - numbers(counted)).div(numbers(counted)["std_error"], axis=0)
    assert gaps.abs().to_numpy().max() < 0.01


def pairs_in_families(inner, sds=(2, 2), seed=0):
    """Yes or no, from two rows in each of some small groups, in each of 50 larger ones."""
    rng, rows = np.random.default_rng(seed), np.arange(100 * inner)
    table = pd.DataFrame({"a": rows // (2 * inner), "b": rows // 2})
    hidden = sds[0] * rng.normal(size=50)[table.a] + sds[1] * rng.normal(size=50 * inner)[table.b]
    return table.assign(y=hidden + rng.logistic(size=len(rows)) > 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("inner", "sds", "seed"),
    # In the last two, a rule for each grouping alone puts the inner sd at 0.
    [(2, (2, 2), 0), (5, (2, 2), 0), (2, (2.5, 0.8), 3), (2, (2.5, 0.8), 5)],
)
def test_small_nested_groups_match_the_double_integral(inner, sds, seed):
    table = pairs_in_families(inner, sds, seed)
    fit, counts = mle("y ~ (1 | a/b)", table, "ordinal"), table.y.to_numpy().reshape(50, inner, 2)
    z, weights = np.polynomial.hermite_e.hermegauss(60)

    def loss(point):
        chance = special.expit(np.add.outer(point[1] * z, point[2] * z) - point[0])
        given = np.array([chance**k * (1 - chance) ** (2 - k) for k in range(3)]) @ weights
        whole = (given / weights.sum())[counts.sum(axis=2)].prod(axis=1) @ weights
        return -np.log(whole / weights.sum()).sum()

    best, summary = optimize.minimize(loss, [0, 2, 2]), fit.summary()
    best.x[1:] = np.abs(best.x[1:])
    assert ((summary["estimate"] - best.x) / summary["std_error"]).abs().max() < 0.1
    assert fit.loglik == pytest.approx(-best.fun, abs=2e-3 if inner == 2 else 0.2)


@pytest.mark.slow
@pytest.mark.parametrize(("sds", "seed"), [((2, 2), 0), ((2.5, 0.8), 1)])
def test_the_error_that_remains_under_small_crossed_groups_is_told(sds, seed):
    table = pairs_in_families(2, sds, seed)
    fit = mle("y ~ (1 | a) + (1 | c)", table.assign(c=(table.index + 1) // 2), "ordinal")
    assert any("error that remains" in each for each in fit.problems)
    assert seed == 0 or fit.summary().estimate["sd(c)"] == 0


@pytest.mark.slow
def test_sds_at_zero_have_their_profiles_even_where_other_rows_cannot(monkeypatch):
    table = lines([0, 0], 2).assign(y=np.tile([1.0, -1, 0.5, -1, 0.5], 12))
    table["y"] += np.random.default_rng(0).normal(0, 0.3, 60)
    wanted = mle("y ~ (1 + x | g)", table).summary()
    assert wanted["estimate"].iloc[2:].tolist() == [0, 0, 0]
    assert wanted["upper"].iloc[2:4].between(0.05, 1).all()
    monkeypatch.setattr(profile, "MOST_SECONDS", 0.3)
    found = mle("y ~ (1 + x | g)", table).summary()
    assert found["interval"].tolist() == ["wald", "wald", "profile", "profile", "wald"]
    np.testing.assert_allclose(*(e[["lower", "upper"]][2:] for e in (found, wanted)), atol=1e-3)


@pytest.mark.slow
def test_an_intercept_that_need_not_vary_has_zero_in_its_interval():
    table = lines([0.5, 0], 4)
    fit, simpler = (mle(f"y ~ ({each} + x | g)", table) for each in (1, 0))
    assert fit.loglik - simpler.loglik < 1.9 and fit.summary()["lower"]["sd(g)"] == 0


@pytest.mark.slow
def test_vague_sds_of_a_large_table_have_nearly_the_intervals_of_their_profiles(monkeypatch):
    table = lines([1, 0.1], 1, groups=300).assign(x=lambda t: t.x - 2, h=np.arange(1500) % 7)
    table["y"] += np.random.default_rng(0).normal(0, 0.1, 7)[table.h]
    formula, rows = "y ~ (1 + x | g) + (1 | h)", ["sd(x | g)", "corr(Intercept, x | g)", "sd(h)"]
    monkeypatch.setattr(profile, "MOST_SECONDS", np.inf)
    wanted = mle(formula, table)
    monkeypatch.setattr(profile, "MOST_SECONDS", 0)
    found = mle(formula, table)
    assert found.problems == wanted.problems == []
    ends = [each.summary().loc[rows, ["lower", "upper"]] for each in (found, wanted)]
    np.testing.assert_allclose(*ends, rtol=0.1, atol=0.01)
    np.testing.assert_allclose(*(e.group_effects().std_error for e in (found, wanted)), rtol=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_slope_that_laplaces_bias_puts_at_zero_is_found(seed):
    rng = np.random.default_rng(seed)
    g, x = rng.integers(3000, size=9000), rng.normal(size=9000)
    intercepts, slopes = rng.normal(0, [1, 0.25], (3000, 2))[g].T
    halves = np.floor(2 * (intercepts + slopes * x + rng.standard_t(5, 9000))) / 2
    low, high = np.where(halves < -0.5, -np.inf, halves), np.maximum(halves + 0.5, -0.5)
    table = pd.DataFrame({"low": low, "high": high, "x": x, "g": g})
    formula = "interval(low, high) ~ x + (1 + x | g)"
    at_truth = mle(formula, table, "logistic", fixed={"sd(x | g)": 0.25})
    assert mle(formula, table, "logistic").loglik > at_truth.loglik - 2e-3

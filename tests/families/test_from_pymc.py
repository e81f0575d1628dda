"""PyMC distributions as families, against SciPy and the named families. All data are simulated."""

import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

import coarse_pp as cp
from coarse_pp.cli.process import _LOST
from coarse_pp.cli.spelling import with_shell_options
from coarse_pp.families import from_pymc, pymc_family
from coarse_pp.families.spelling import get_family
from coarse_pp.regression.answers.law import Law
from tests.laws import mle

FORMULA = "interval(lower, upper) ~ x"
BETA = "from_pymc(Beta, mu='logit', nu='log')"
# For each family: SciPy's distribution from the predictor and the others, true values, and edges.
CASES = {
    "from_pymc(Logistic, mu='identity', s='log')": (stats.logistic, [1, 0.5, 0.5], range(-9, 20)),
    "from_pymc(Gumbel, mu='identity', beta='log')": (stats.gumbel_r, [1, 0.5, 0.7], range(-9, 20)),
    BETA: (
        lambda eta, nu: stats.beta(expit(eta) * nu, expit(-eta) * nu),
        [-0.5, 0.6, 4],
        [0, 0.05, 0.25, 0.5, 0.75, 1],
    ),
    "from_pymc(SkewNormal, mu='identity', sigma='log', alpha='identity')": (
        lambda mu, sigma, alpha: stats.skewnorm(alpha, mu, sigma),
        [1, 0.5, 2, -3],
        range(-20, 20),
    ),
    "from_pymc(Binomial, p='logit', n=10)": (
        lambda eta: stats.binom(10, expit(eta)),
        [0.3, 0.6],
        [-1, 0, 2, 5, 8, 10],
    ),
}
LOGISTIC, *_, BINOMIAL = CASES
EACH = [LOGISTIC, *(pytest.param(text, marks=pytest.mark.slow) for text in list(CASES)[1:])]


@pytest.fixture(autouse=True)
def compile_only_for_slow_tests(request, monkeypatch):
    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(pymc_family, "COMPILED", pymc_family.UNCOMPILED)


def law(text, values, x):
    return CASES[text][0](values[0] + values[1] * x, *values[2:])


def table_of(text, sd=0.0, rows=200):
    rng, (_, truth, edges) = np.random.default_rng(0), CASES[text]
    x, g, edges = rng.normal(size=rows), np.arange(rows) % 10, np.array(edges, float)
    values = law(text, truth, x + sd / truth[1] * rng.normal(size=10)[g]).rvs(random_state=rng)
    at = np.searchsorted(edges, values)
    lower = edges[at - 1] + (text == BINOMIAL)
    return pd.DataFrame({"x": x, "g": g, "lower": lower, "upper": edges[at]})


@np.errstate(all="ignore")
def log_masses(text, values, table):
    own = law(text, values, table.x)
    return np.log(own.cdf(table.upper) - own.cdf(table.lower - (text == BINOMIAL)))


@np.errstate(all="ignore")
def assert_is_maximum(fit, loglik):
    found = fit.summary().estimate.to_numpy()
    assert fit.loglik == pytest.approx(loglik(found), abs=1e-7)
    best = optimize.minimize(
        lambda values: -loglik(values), found * 1.05, method="Nelder-Mead", tol=1e-8
    )
    assert_allclose(found, best.x, rtol=1e-3, atol=1e-4)


@cache
def fitted(text):
    return mle(FORMULA, table_of(text), text, draws=100)


@pytest.mark.parametrize("text", EACH)
def test_the_maximum_is_scipys(text):
    table = table_of(text)
    assert_is_maximum(fitted(text), lambda values: log_masses(text, values, table).sum())


@pytest.mark.parametrize("text", EACH)
def test_predictions_are_scipys(text):
    fit, rows = fitted(text), table_of(text)[:30]
    own = law(text, fit.summary().estimate.to_numpy(), rows.x)
    for kind, at, wanted in [
        ("mean", None, own.mean()),
        ("quantile", 0.3, own.ppf(0.3)),
        ("quantile", 1 - 1e-7, own.isf(1e-7)),
        ("cdf", 0.6, own.cdf(0.6)),
        ("survival", 0.6, own.sf(0.6)),
    ]:
        found = fit.predict(rows, kind, at)
        assert_allclose(found.estimate, wanted, rtol=1e-6)
        assert (found.lower <= found.estimate + 1e-9).all()
        assert (found.estimate <= found.upper + 1e-9).all()


@pytest.mark.parametrize("text", EACH)
def test_imputed_values_lie_in_their_sets_and_residuals_are_normal(text):
    fit, table = fitted(text), table_of(text)
    values = fit.impute(3, seed=0)
    assert np.all((values >= table.lower.to_numpy()) & (values <= table.upper.to_numpy()))
    assert stats.kstest(fit.residuals(0), "norm").pvalue > 0.01
    assert fit.information_lost().between(0.001, 0.9).all()


@pytest.mark.parametrize("text", EACH)
def test_the_family_check_is_that_of_scipys_scores_and_tails(text):
    table, values = table_of(text), fitted(text).summary().estimate.to_numpy()
    steps, own = 1e-5 * np.eye(len(values)), law(text, values, table.x)
    scores = np.transpose(
        [log_masses(text, values + h, table) - log_masses(text, values - h, table) for h in steps]
    )
    inside = np.exp(log_masses(text, values, table))
    shares = own.cdf(table.upper) - np.outer(np.arange(0.001, 1, 0.002), inside)
    terms = np.polynomial.legendre.legvander(2 * shares - 1, 4).mean(axis=0)[:, 1:]
    left = (terms - scores @ np.linalg.lstsq(scores, terms)[0]) * np.sqrt([3, 5, 7, 9])
    variances, axes = np.linalg.eigh(left.T @ left)
    statistic = np.sum((left.sum(axis=0) @ axes) ** 2 / (variances + 6 + len(values)))
    wanted = stats.chi2.sf(statistic, max(np.sum(variances / (variances + 1)), 1))
    assert fitted(text).family_check().p_value == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("text", EACH)
def test_a_fit_is_saved_by_name_and_pickled(text, tmp_path):
    fit = fitted(text)
    fit.save(tmp_path / "fit.nc")
    for copy in (cp.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert copy.family is fit.family
        pd.testing.assert_frame_equal(copy.predict({"x": [1]}), fit.predict({"x": [1]}))


def test_results_and_default_priors_do_not_depend_on_units():
    table = table_of(LOGISTIC)
    moved = table.assign(lower=1e-7 * (table.lower + 1e3), upper=1e-7 * (table.upper + 1e3))
    # The scale comes first here, so that the location is in the data's units among the others.
    family = from_pymc(pm.Logistic, s="log", mu="identity")
    options = {"family": family, "method": "map", "formulas": {"mu": "~ x"}, "draws": 10}
    first, second = (
        cp.fit("interval(lower, upper) ~ 1", each, **options).summary() for each in (table, moved)
    )
    wanted = first.estimate * [1, 1e-7, 1e-7] + [np.log(1e-7), 1e-4, 0]
    assert np.all(np.abs(second.estimate - wanted) < 1e-4 * second.std_error)
    assert_allclose(second.std_error, first.std_error * [1, 1e-7, 1e-7], rtol=1e-4)


def test_the_lognormal_and_the_gamma_are_the_named_families():
    table = table_of(LOGISTIC).assign(w=np.arange(200) % 3 + 1)
    table[["lower", "upper"]] = np.exp(table[["lower", "upper"]])
    options = {"weights": "w", "truncation": (0.01, None), "formulas": {"sigma": "~ x"}}
    ours, named = (
        mle(FORMULA, table, family, draws=50, **options)
        for family in (from_pymc(pm.LogNormal, mu="identity", sigma="log"), "lognormal")
    )
    columns = ["estimate", "std_error"]
    assert_allclose(ours.summary()[columns], named.summary()[columns], rtol=1e-6)
    ours, named = (
        mle(FORMULA, table, family, draws=50)
        for family in (from_pymc(pm.Gamma, beta="log", alpha="log"), "gamma")
    )
    assert ours.loglik == pytest.approx(named.loglik, abs=1e-8)
    assert_allclose(ours.predict().estimate, named.predict().estimate, rtol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("text", [BETA, BINOMIAL])
def test_group_effects_are_integrated_out(text):
    table = table_of(text, sd=0.7)
    fit = mle(f"{FORMULA} + (1 | g)", table, text, draws=100)
    *values, sd = fit.summary().estimate
    nodes, weights = np.linspace(-8, 8, 321), stats.norm.pdf(np.linspace(-8, 8, 321)) / 20
    shifted = [[values[0] + sd * node, *values[1:]] for node in nodes]
    groups = [np.bincount(table.g, log_masses(text, each, table)) for each in shifted]
    assert fit.loglik == pytest.approx(np.log(weights @ np.exp(groups)).sum(), abs=1e-5)
    own, row = law(text, np.transpose(shifted), 1.0), {"x": [1.0]}
    assert_allclose(fit.predict(row).estimate, weights @ own.mean(), rtol=1e-6)
    (value,) = fit.predict(row, "quantile", 0.8).estimate
    assert_allclose(fit.predict(row, "cdf", value).estimate, weights @ own.cdf(value), rtol=1e-6)
    before = value - (1 if text == BINOMIAL else 1e-5)
    assert weights @ own.cdf(before) < 0.8 < weights @ own.cdf(value + 1e-5)


@pytest.mark.slow
def test_nuts_the_model_and_loo_agree_with_the_maximum():
    best, table = fitted(BETA), table_of(BETA)
    fit = cp.fit(FORMULA, table, family=BETA, draws=500, chains=2, seed=1)
    gaps = (fit.summary().estimate - best.summary().estimate) / best.summary().std_error
    assert gaps.abs().max() < 0.4
    assert fit.loo().elpd == pytest.approx(best.loglik - 3, abs=1)
    normal = mle(FORMULA, table, "normal")
    assert cp.compare({"beta": fit, "normal": normal}).index[0] == "beta"
    draw = {name: each[0, 0] for name, each in fit.draws.items()}
    found = pm.compute_log_likelihood(fit.idata, model=fit.model, extend_inferencedata=False)
    assert_allclose(found["observed"][0, 0], log_masses(BETA, list(draw.values()), table))


@pytest.mark.slow
def test_a_dask_table_gives_the_same_fit():
    frames = pytest.importorskip("dask.dataframe")
    fit = mle(FORMULA, frames.from_pandas(table_of(BETA), npartitions=4), BETA)
    assert_allclose(fit.summary().estimate, fitted(BETA).summary().estimate, rtol=1e-6)


@pytest.mark.slow
def test_the_report_speaks_of_the_logit_and_the_ceiling(tmp_path):
    fit, table = fitted(BETA), table_of(BETA)
    assert f"{(table.upper == 1).sum()} above a limit" in str(fit)
    assert fit.bounds().at["mean", "upper"] == pytest.approx(table.upper.mean())
    fit.report(tmp_path / "report.html")
    text = " ".join((tmp_path / "report.html").read_text().split())
    assert "the logit of the Beta distribution's <code>mu</code>" in text
    assert not any(words in text for words in ("A ratio", "log scale", "logarithm"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [
        ([0, 0, 0, 0.25, 0.5, 0], [0.25, 0.25, 0.25, 0.5, 1, 0.25], "mu runs to 0 in rows"),
        ([0.25] * 6, [0.5] * 6, "nu runs to infinity"),
        ([0] * 6, [1] * 6, "Every row allows any value"),
    ],
)
def test_no_estimate_is_made_up(lower, upper, message):
    table = {"lower": lower, "upper": upper, "x": [0, 0, 0, 1, 1, 1]}
    with pytest.raises(cp.NoEstimateError, match=message):
        mle(FORMULA, table, BETA)


@pytest.mark.parametrize("text", EACH)
def test_a_mean_and_a_quantile_need_no_formula(text, monkeypatch):
    family, x = get_family(text), np.array([-3.0, 0.0, 4.0])
    for formula in ("_mean", "_icdf"):
        monkeypatch.setitem(vars(family), formula, None)
    intercept, slope, *others = truth = CASES[text][1]
    first = family.natural([intercept + slope * x, *others])[0]
    found, wanted = Law(family, [first, *others]), law(text, truth, x)
    assert_allclose(found.mean(), wanted.mean(), rtol=1e-6)
    assert_allclose(found.quantile(1e-4), wanted.ppf(1e-4), rtol=1e-6)


def test_a_mean_that_does_not_exist_is_refused():
    family = from_pymc(pm.StudentT, mu="identity", sigma="log", nu=0.9)
    with pytest.raises(cp.NoEstimateError, match="mean does not exist"):
        mle("x ~ 1", table_of(LOGISTIC), family).predict()


@pytest.mark.parametrize(
    ("text", "ends"),
    [
        (BETA, (0, 1)),
        (BINOMIAL, (0, 10)),
        ("from_pymc(pm.Geometric, p='logit')", (1, np.inf)),
        ("from_pymc(Pareto, alpha='log', m=2)", (2, np.inf)),
    ],
)
def test_a_set_outside_the_support_is_refused(text, ends):
    family = get_family(text)
    assert (family.floor, family.ceiling) == ends
    outside = ends[0] - 1 if ends[1] == np.inf else ends[1] + 1
    with pytest.raises(cp.DataError, match="In row 0, y is impossible"):
        mle("y ~ 1", {"y": [outside]}, family)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from_pymc(Beta, mean='logit')", "Beta has no parameter 'mean'"),
        ("from_pymc(Beta, mu='logti', nu='log')", "no link 'logti'. Did you mean 'logit'"),
        ("from_pymc(Beta, mu='logit')", "gives no family"),
        ("from_pymc(Beta, alpha='log', beta='log', mu='logit')", "ignores one of these"),
        ("from_pymc(Beta, alpha=1, beta=2)", "at least one parameter a link"),
        ("from_pymc(Binomial, p='logit', n='log')", "whole number"),
        ("from_pymc(Binomial, p='logit', n=10.5)", "whole number"),
        (f"from_pymc(Binomial, p='logit', n={10**400})", "n is too large"),
        ("from_pymc(TruncatedNormal, mu='identity', upper=1e999)", "open end, leave it out"),
        ("from_pymc(Censored, dist='log')", "gives no family"),
        ("os.from_pymc(Beta, mu='logit', nu='log')", "cannot be read"),
        ("from_pymc(Dirichlet, a='log')", "univariate"),
        ("from_pymc(HurdleGamma, mu='log', sigma='log', psi='logit')", "either continuous or"),
        ("from_pymc(Betta, mu='logit')", "Did you mean 'Beta'"),
        ("from_pymc(sample, draws=1)", "no distribution 'sample'"),
        ("from_pymc(Beta, mu=str('logit'))", "cannot be read"),
        ("from_pymc(Beta, mu='logit'", "cannot be read"),
    ],
)
def test_a_wrong_call_is_explained(text, message):
    with pytest.raises(cp.DataError, match=message):
        get_family(text)


@pytest.mark.slow
def test_the_command_takes_the_call_as_text(tmp_path):
    table_of(BETA).to_csv(tmp_path / "cover.csv")
    words = ["fit", "cover.csv", FORMULA, "--family", BETA, "--method", "mle"]
    command = Path(sys.executable).with_name("coarse-pp")
    run = subprocess.run(
        [command, *words], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert f"Log-likelihood {fitted(BETA).loglik:.3f}" in run.stdout
    assert _LOST not in run.stderr


def test_the_call_may_be_written_as_in_python():
    assert get_family("cp.families.from_pymc(pm.Beta, mu='logit', nu='log')") is get_family(BETA)


def test_the_command_leaves_a_call_in_a_message_alone():
    message = "from_pymc(Normal, sigma='log') gives no family"
    assert with_shell_options(message) == message


def test_a_distribution_of_ones_own_is_not_saved(tmp_path):
    class Normal(pm.Normal):
        rv_op = pm.Normal.rv_op

    fit = mle("x ~ 1", table_of(LOGISTIC), from_pymc(Normal, mu="identity", sigma=1), draws=10)
    (path := tmp_path / "fit.nc").write_text("an earlier fit")
    with pytest.raises(cp.DataError, match="cannot be saved"):
        fit.save(path)
    assert path.read_text() == "an earlier fit"

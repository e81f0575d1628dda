"""The default priors give way to ample data, hold what the data do not, and report conflicts."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from scipy.optimize import minimize

import coarse_pp as cp
from tests.cases import read

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
QUICK = {"seed": 1, "draws": 250, "chains": 2, "progressbar": False}
FAMILIES = [
    *["normal", "logistic", "student_t", "lognormal", "loglogistic", "weibull", "exponential"],
    *["gamma", "poisson", "negative_binomial"],
]
KINDS = [*FAMILIES, "labels", "sigma", "groups", "probit", "gaussian", "mixture"]
SHAPES = ["skewed", "outlying", "saturating"]


def predictor(shape, rng, rows):
    """Return a column whose large values push the outcome past its limit, and so say nothing."""
    if shape == "skewed":
        return rng.lognormal(0, rng.uniform(2, 5), rows)
    if shape == "saturating":
        return rng.uniform(0, rng.uniform(8, 20), rows)
    x = rng.uniform(0, 3, rows)
    x[: rng.integers(1, 4)] = 10 ** rng.uniform(4, 10)
    return x


def awkward_fit(kind, shape, seed):
    """Simulate a table, and return a function that fits it by some method."""
    rng = np.random.default_rng([KINDS.index(kind), SHAPES.index(shape), seed])
    rows = 500 if kind == "groups" else 1200
    x, z, g = predictor(shape, rng, rows), rng.normal(size=rows), rng.integers(25, size=rows)
    mu, noise = 2 - x + z / 2, rng.normal(size=rows)
    table = pd.DataFrame({"x": x * 10 ** rng.uniform(-6, 6), "z": z, "g": g})
    if kind == "gaussian":
        values = np.column_stack([mu + noise, z + noise / 2 + rng.normal(size=rows)])
        boxes = cp.Boxes(np.where(values < [0, -9], -np.inf, values), np.maximum(values, [0, -9]))
        return lambda **how: cp.fit_gaussian(boxes, covariates=table[["x", "z"]], **how)
    if kind == "mixture":
        far, rare = {"skewed": (40, 0.5), "outlying": (1e4, 0.04), "saturating": (5, 0.5)}[shape]
        values = np.where(rng.random(rows) < rare, far + noise * rng.uniform(0.5, 2), noise)
        bins = cp.Intervals(np.floor(2 * values) / 2, np.floor(2 * values + 1) / 2)
        return lambda **how: cp.fit_mixture(bins, 2, **how)
    response, options = "censored(y, lower=0)", {"family": kind if kind in FAMILIES else "normal"}
    if kind == "labels":
        scores = np.column_stack([0 * mu, mu, mu / 2 + z]) + rng.gumbel(size=(rows, 3))
        labels = np.array(list("abc"))[scores.argmax(axis=1)]
        table["y"] = np.where((labels != "a") & (rng.random(rows) < 0.3), "b|c", labels)
        response, options = "labels(y)", {}
    elif kind == "probit":
        table["lo"], table["hi"] = np.where(4 * mu + noise > 0, [[0], [np.inf]], [[-np.inf], [0]])
        response, options["fixed"] = "interval(lo, hi)", {"sigma": 1}
    elif kind in ("poisson", "negative_binomial"):
        frailty = rng.gamma(2, 1 / 2, rows) if kind != "poisson" else 1
        table["y"], response = rng.poisson(np.exp(mu) * frailty), "y"
    elif kind in FAMILIES[3:]:
        errors = {"lognormal": np.exp(noise), "loglogistic": np.exp(rng.logistic(0, 0.5, rows))}
        errors |= {"weibull": rng.weibull(2, rows), "gamma": rng.gamma(3, 1 / 3, rows)}
        values = np.exp(mu) * errors.get(kind, rng.exponential(size=rows))
        table["y"], response = np.maximum(values, 1), "censored(y, lower=1)"
    else:
        errors = {"logistic": rng.logistic(size=rows), "student_t": rng.standard_t(4, rows)}
        errors |= {"sigma": noise * np.exp(z / 2), "groups": noise + rng.normal(size=25)[g]}
        table["y"] = np.maximum(mu + errors.get(kind, noise), 0)
    options |= {"sigma": "~ z"} if kind == "sigma" else {}
    formula = f"{response} ~ x + z" + " + (1 | g)" * (kind == "groups")
    return lambda **how: cp.fit(formula, table, **options, **how)


def assert_near_the_mle(fit_by, methods=("map", "nuts")):
    mle = fit_by(method="mle")
    wanted = mle.summary().loc[mle.uncertainty.table.query("link == 'identity'").index]
    for method in methods:
        fit = fit_by(method=method, **QUICK)
        gaps = (fit.summary()["estimate"][wanted.index] - wanted["estimate"]) / wanted["std_error"]
        assert gaps.abs().max() < 0.5, (method, gaps)
        assert not [each for each in fit.problems if "conflict" in each or "determines" in each]
    return mle.summary()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_the_mode_is_near_the_mle_on_awkward_predictors(kind, shape):
    assert_near_the_mle(awkward_fit(kind, shape, 0), ["map"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", KINDS)
def test_both_methods_are_near_the_mle_on_awkward_predictors(kind, shape, seed):
    assert_near_the_mle(awkward_fit(kind, shape, seed))


def fitter(formula, columns, **options):
    return lambda **how: cp.fit(formula, pd.DataFrame(columns), **options, **how)


def mammals(**options):
    table = read("field/mammals.csv")
    return fitter("censored(brain, upper=20) ~ body", table, family="normal", **options)


def test_the_brains_of_mammals_grow_as_survreg_has_it():
    slope = assert_near_the_mle(mammals()).loc["body"]
    assert slope["estimate"] == pytest.approx(4.81, abs=0.005)


@pytest.mark.parametrize("kind", ["labels", "poisson", "lognormal", "probit"])
def test_rows_that_say_nothing_do_not_scale_a_prior(kind):
    rng = np.random.default_rng(0)
    x, z, noise = rng.lognormal(0, 2.5, 2000), *rng.normal(size=(2, 2000))
    if kind == "labels":
        labels = np.where(rng.logistic(size=2000) < x - 1, "b", "a")
        fit_by, slope = fitter("labels(y) ~ x", {"x": x, "y": labels}), 1
    elif kind == "poisson":
        fit_by, slope = fitter("y ~ x", {"x": x, "y": rng.poisson(np.exp(2 - x))}, family=kind), -1
    elif kind == "lognormal":
        table = {"x": x, "y": np.maximum(np.exp(2 - x + noise), 1)}
        fit_by, slope = fitter("censored(y, lower=1) ~ x", table, family=kind), -1
    else:
        lo, hi = np.where(15 * z + noise > 0, [[0], [np.inf]], [[-np.inf], [0]])
        options = {"family": "normal", "fixed": {"sigma": 1}}
        fit_by, slope = fitter("interval(lo, hi) ~ x", {"x": z, "lo": lo, "hi": hi}, **options), 15
    estimate, error = assert_near_the_mle(fit_by).filter(like="x", axis=0).iloc[0, :2]
    assert abs(estimate - slope) < 3 * error < abs(slope) / 2


@pytest.mark.parametrize("typo", [99999, 1e6])
@pytest.mark.slow
def test_a_mistyped_predictor_is_an_outlier_to_student_t(typo):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    y = x + rng.standard_t(4, 1500)
    x[0] = typo
    summary = assert_near_the_mle(fitter("y ~ x", {"x": x, "y": y}, family="student_t"))

    def loss(p):
        return -stats.t.logpdf(y, np.exp(p[3]), p[0] + p[1] * x, np.exp(p[2])).sum()

    found = minimize(loss, [0, 1, 0, 1.4]).x
    assert summary["estimate"].tolist() == pytest.approx([*found[:2], *np.exp(found[2:])], abs=1e-3)


def test_the_mle_is_found_beside_predictors_a_million_times_the_rest():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 4, 1500)
    y = np.maximum(3 - 2 * x + rng.normal(size=1500), 0)
    fit = fitter("censored(y, lower=0) ~ x", {"x": x, "y": y}, family="normal")(method="mle")

    def loss(p):
        law = stats.norm(p[0] + p[1] * x, p[2])
        return -np.where(y > 0, law.logpdf(y), law.logcdf(0)).sum()

    assert fit.summary()["estimate"].tolist() == pytest.approx(
        minimize(loss, [3, -2, 1]).x, abs=1e-4
    )


@pytest.mark.parametrize("method", ["mle", "map", "nuts"])
@pytest.mark.parametrize("rows", [30, 2000])
def test_outcomes_near_a_trillion_give_the_fit_of_those_near_zero(method, rows):
    x, noise = np.random.default_rng(rows).normal(size=(2, rows))
    y = x + noise + 1e12
    far, near = (
        fitter("y ~ x", {"x": x, "y": each}, family="normal")(method=method, **QUICK).summary()
        for each in (y, y - 1e12)
    )
    gaps = (far["estimate"] - [1e12, 0, 0] - near["estimate"]) / near["std_error"]
    assert gaps.abs().max() < (0.3 if method == "nuts" else 0.03)
    assert np.allclose(far["std_error"], near["std_error"], 0.2 if method == "nuts" else 0.01)


@pytest.mark.parametrize("sds", [(1, 1e8, 1e4), (1e8, 1, 1), (1, 1, 1e8)])
def test_levels_whose_sigmas_differ_by_a_hundred_million_have_their_own(sds):
    levels = np.repeat(list("abc"), 200)
    y = np.random.default_rng(0).normal(size=(3, 200)) * np.array(sds)[:, None]
    fit_by = fitter("y ~ g", {"g": levels, "y": y.ravel()}, family="normal", sigma="~ g")
    found = assert_near_the_mle(fit_by, ["map"])["estimate"].to_numpy().reshape(2, 3)
    found = found + found[:, :1] * [0, 1, 1]
    assert np.all(np.abs(found[0] - y.mean(axis=1)) < 1e-5 * np.array(sds))
    assert found[1] == pytest.approx(np.log(y.std(axis=1)), abs=1e-6)


@pytest.mark.parametrize("method", ["map", "nuts"])
@pytest.mark.slow
def test_the_defaults_hold_separated_and_collinear_models(method, tmp_path):
    x, noise = np.random.default_rng(0).normal(size=(2, 60))
    table = {"x": x, "twice": 2 * x, "y": x + noise, "sign": np.where(x > 0, "b", "a")}
    separated = fitter("labels(sign) ~ x", table)(method=method, **QUICK)
    assert 2 < separated.summary()["estimate"]["b:x"] < 30
    collinear = fitter("y ~ x + twice", table, family="normal")(method=method, **QUICK)
    estimates = collinear.summary()["estimate"]
    assert estimates["x"] + 2 * estimates["twice"] == pytest.approx(
        np.polyfit(x, x + noise, 1)[0], abs=0.03
    )
    assert collinear.summary()["std_error"].max() < 10
    assert all("Only the prior determines" in fit.problems[0] for fit in (separated, collinear))
    separated.report(tmp_path / "report.html")
    assert "priors would change little" not in (tmp_path / "report.html").read_text()


TIGHT, WIDE = pm.Normal.dist(0, 0.03), pm.Normal.dist(0, 30)


def conflicts(fit):
    return [problem for problem in fit.problems if "conflicts with the data" in problem]


@pytest.mark.parametrize("method", ["map", "nuts"])
def test_a_prior_that_overrules_the_data_is_reported(method):
    with pytest.warns(cp.FitWarning, match=r"prior for body, Normal\(.*between about 3.6"):
        mammals(priors={"body": TIGHT})(method=method, **QUICK)
    assert not conflicts(mammals(priors={"body": WIDE})(method=method, **QUICK))


@pytest.mark.parametrize(
    ("name", "dist", "is_in_conflict"),
    [
        ("body", pm.Uniform.dist(0, 1), True),
        ("body", pm.Cauchy.dist(0, 0.01), True),
        ("sigma", pm.Gamma.dist(100, 1), True),
        ("sigma", pm.HalfNormal.dist(1e4), False),
        ("body", pm.Normal.dist(4.5, 0.01), False),
    ],
)
def test_a_conflict_is_a_matter_of_place_and_not_of_strength(name, dist, is_in_conflict):
    assert bool(conflicts(mammals(priors={name: dist})(method="map"))) == is_in_conflict


@pytest.mark.parametrize(
    ("kind", "name", "method"),
    [
        ("labels", "b:z", "map"),
        ("groups", "Intercept", "map"),
        ("groups", "Intercept", "nuts"),
        ("gaussian", "mean[0]", "map"),
        ("mixture", "mean", "map"),
    ],
)
@pytest.mark.slow
def test_every_kind_of_fit_reports_a_conflict(kind, name, method):
    fit = awkward_fit(kind, "saturating", 0)(method=method, priors={name: TIGHT}, **QUICK)
    assert any(name in problem for problem in conflicts(fit))


@pytest.mark.slow
def test_priors_that_the_truth_came_from_seldom_conflict():
    rng, count = np.random.default_rng(0), 0
    for _ in range(100):
        x, noise = rng.normal(size=(2, 12))
        table = {"x": x, "y": rng.normal(0, 0.03) * x + noise / 10}
        count += len(
            conflicts(
                fitter("y ~ x", table, family="normal")(method="map", priors={"x": TIGHT}, draws=10)
            )
        )
    assert count <= 4


@pytest.mark.parametrize("seed", range(4))
def test_an_extreme_row_that_bounds_a_coefficient_on_one_side_narrows_nothing(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(0, 2.5 + seed / 2, 1500)
    y = np.maximum(3 - 2 * x - 0.02 * x**2 + rng.normal(size=1500), 0)
    fit_by = fitter("censored(y, lower=0) ~ x + I(x**2)", {"x": x, "y": y}, family="normal")
    mle, mode = fit_by(method="mle"), fit_by(method="map").summary()
    for name, end in (("x", "upper"), ("I(x ** 2)", "lower")):
        row = mle.summary().loc[name]
        assert abs(mode[end][name] - row[end]) < 0.05 * (row["upper"] - row["lower"])
        # The likelihood ratio at the end of a 95% interval is 1.92, or more where it is widened.
        assert 1.8 < mle.loglik - fit_by(method="mle", fixed={name: row[end]}).loglik < 4


@pytest.mark.parametrize(("rows", "slope"), [(600, 15), (4000, 50)])
def test_a_separated_level_leaves_the_other_coefficients_to_the_data(rows, slope):
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    rare = np.arange(rows) < 3
    lo, hi = np.where((slope * x + noise > 0) | rare, [[0], [np.inf]], [[-np.inf], [0]])
    table, options = (
        pd.DataFrame({"x": x, "rare": rare * 1, "lo": lo, "hi": hi}),
        {"fixed": {"sigma": 1}, "family": "normal"},
    )
    fit = cp.fit("interval(lo, hi) ~ x + rare", table, method="map", **options)
    wanted = (
        cp.fit("interval(lo, hi) ~ x", table[~rare], method="mle", **options).summary().loc["x"]
    )
    assert abs(fit.summary()["estimate"]["x"] - wanted["estimate"]) < wanted["std_error"] / 4
    assert len(fit.problems) == 1

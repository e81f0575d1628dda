import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy.optimize import minimize
from scipy.stats import chi2, multivariate_normal

import coarse_pp as cp
from tests.cases import case, numbers

OPTIONS = ["by=g", "bs='cc'", "by=z"]
GRID = pd.DataFrame({"x": np.linspace(-1.9, 1.9, 9), "g": "a", "z": 0.0})


def simulated(rows=120, seed=0, curve=lambda x: np.sin(2 * x)):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(-2, 2, rows), rng.normal(size=rows)
    y = curve(x) + z / 2 + rng.normal(0, 0.5, rows)
    table = pd.DataFrame({"x": x, "z": z, "y": y, "g": np.resize(["a", "b"], rows)})
    return table.assign(lower=np.floor(y), upper=np.floor(y) + 1)


def fitted(formula, table, **options):
    return cp.fit(formula, table, **{"family": "normal", "method": "mle"} | options)


@pytest.fixture(scope="module")
def fit():
    return fitted("y ~ s(x) + z", simulated())


@pytest.mark.parametrize(
    "method", ["mle", *(pytest.param(each, marks=pytest.mark.slow) for each in ("map", "nuts"))]
)
def test_the_motorcycle_curve_is_mgcvs(method):
    table, expected = case("smooth")
    fit = fitted(expected["formula"], table, method=method, seed=1, progressbar=False)
    theirs = pd.DataFrame(expected["predictions"])
    ours = fit.predict(pd.DataFrame(list(theirs["at"])), "mean")
    assert np.all(np.abs(ours["estimate"] - theirs["fitted"]) < 0.3 * theirs["std_error"])
    assert list(ours["std_error"]) == pytest.approx(list(theirs["std_error"]), rel=0.15)
    summary = fit.summary()
    assert list(summary.index) == ["Intercept", "sigma", "sd(s(times))", "edf(s(times))"]
    assert summary["estimate"].iloc[-1] == pytest.approx(expected["edf_smooth"], abs=0.1)
    assert fit.problems == []


def test_exact_normal_rows_give_the_linear_mixed_model(fit):
    design, y = fit.dataset.mean, simulated()["y"].to_numpy()
    is_effect = np.array([name[-2].isdigit() for name in (f" {n}" for n in design.names)])
    plain, effects = design.matrix[:, ~is_effect], design.matrix[:, is_effect]

    def minus_loglik(point):
        cov = np.exp(2 * point[-2]) * np.eye(len(y)) + np.exp(2 * point[-1]) * effects @ effects.T
        return -multivariate_normal.logpdf(y, plain @ point[:-2], cov)

    best = minimize(minus_loglik, np.zeros(5))
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-5)
    assert fit.aic == pytest.approx(2 * best.fun + 10, abs=1e-4)
    sigma, sd = np.exp(best.x[-2:])
    gram = design.matrix.T @ design.matrix
    inverse = np.linalg.inv(gram + np.diag(is_effect * (sigma / sd) ** 2))
    means = fit.predict(simulated(), "mean")["estimate"]
    np.testing.assert_allclose(means, design.matrix @ inverse @ design.matrix.T @ y, atol=1e-4)
    edf = fit.summary().loc["edf(s(x))", "estimate"]
    assert edf == pytest.approx(np.trace(inverse @ gram) - 2, abs=1e-3)


@pytest.mark.slow
def test_the_coefficients_move_with_the_other_parameters_as_refits_do():
    table, formula = simulated(), "interval(lower, upper) ~ s(x) + z"
    known = fitted(formula, table).uncertainty
    for name, change in [("z", 1e-3), ("sd(s(x))", 1e-3)]:
        at = known.table.index.get_loc(name)
        moved = fitted(formula, table, fixed={name: known.estimates[at] + change}).uncertainty
        slopes = known.covariance[at] / known.covariance[at, at]
        np.testing.assert_allclose((moved.estimates - known.estimates) / change, slopes, atol=5e-3)


def test_the_penalty_is_the_integral_of_the_squared_second_derivative(fit):
    x = np.linspace(*simulated()["x"].agg(["min", "max"]), 4001)
    columns = fit.dataset.mean.recipe.apply(pd.DataFrame({"x": x, "z": 0})).matrix[:, 2:-1]
    penalty = np.diff(columns, 2, axis=0).T @ np.diff(columns, 2, axis=0)
    np.testing.assert_allclose(penalty / penalty[0, 0], np.eye(8), atol=2e-3)
    # The means are taken over values of x that are rounded to 1e-7 of their range.
    np.testing.assert_allclose(fit.dataset.mean.matrix[:, 1:-1].mean(axis=0), 0, atol=1e-7)


@pytest.mark.filterwarnings("ignore:The basis")  # Repeated noise is a fine pattern.
@pytest.mark.parametrize(
    "term",
    ["s(x)", *(pytest.param(f"s(x, {each})", marks=pytest.mark.slow) for each in OPTIONS)],
)
def test_units_order_and_weights_change_nothing(term):
    table = simulated(60).assign(w=np.resize([1, 2, 3], 60))
    formula, grid = f"interval(lower, upper) ~ {term}", GRID.assign(z=1.0)
    one = fitted(formula, table, weights="w")

    def rescaled(rows):
        return rows.assign(x=1e6 + 1e3 * rows["x"], z=rows["z"] / 1e4)

    other = fitted(formula, rescaled(table.loc[table.index.repeat(table["w"])][::-1]))
    assert other.problems == one.problems
    assert other.loglik == pytest.approx(one.loglik, abs=1e-5)
    pd.testing.assert_frame_equal(other.predict(rescaled(grid)), one.predict(grid), atol=1e-4)
    pd.testing.assert_frame_equal(other.test(), one.test(), rtol=1e-3)


def test_new_values_outside_the_range_extend_linearly(fit):
    top = simulated()["x"].max()
    x = top + np.array([-1e-5, 0, 1, 2, 50])
    means = fit.predict(pd.DataFrame({"x": x, "z": 0}), "mean")["estimate"].to_numpy()
    slopes = np.diff(means) / np.diff(x)
    np.testing.assert_allclose(slopes, slopes[0], rtol=1e-5)


@pytest.mark.slow
def test_one_distant_value_does_not_flatten_the_curve_among_the_rest():
    table = simulated()
    table.loc[0, "x"] = 1e4
    found = fitted("y ~ s(x) + z", table).predict(GRID)
    assert np.all(np.abs(found["estimate"] - np.sin(2 * GRID["x"])) < 3 * found["std_error"])


def test_a_cyclic_smooth_repeats():
    fit = fitted("y ~ s(x, period=3.1416) + z", simulated())
    first, later = (fit.predict(GRID.assign(x=GRID["x"] + each)) for each in (0, 31.416))
    pd.testing.assert_frame_equal(first, later, atol=1e-9)
    assert np.all(np.abs(first["estimate"] - np.sin(2 * GRID["x"])) < 3 * first["std_error"])


def test_a_smooth_that_shrinks_to_a_line_is_that_line():
    table = simulated()
    # Each pair of rows averages to the line, so nothing speaks for a bend.
    table = pd.concat([table.assign(y=table["x"] + side * table["z"]) for side in (1, -1)])
    smooth, line = fitted("y ~ s(x)", table), fitted("y ~ x", table)
    assert smooth.problems == []
    assert smooth.loglik == pytest.approx(line.loglik)
    edf = smooth.summary().loc["edf(s(x))"]
    assert edf["estimate"] == edf["lower"] == 1 < edf["upper"]
    ours, straight = smooth.predict(GRID), line.predict(GRID)
    np.testing.assert_allclose(ours["estimate"], straight["estimate"], 0, 1e-5)
    assert smooth.test().loc["s(x)", "df"] == 1
    # The band leaves room for a slight bend, unless that is ruled out.
    assert (ours["std_error"] / straight["std_error"]).between(1.01, 1.4).all()
    assert (ours["upper"] - ours["lower"] > straight["upper"] - straight["lower"]).all()
    held = fitted("y ~ s(x)", table, fixed={"sd(s(x))": 0}).predict(GRID)
    np.testing.assert_allclose(held["std_error"], straight["std_error"], 0, 1e-5)


def test_a_smooth_with_no_line_is_tested_by_its_likelihood_ratio():
    table, known = simulated(curve=lambda x: np.sin(2 * x) / 4), {"fixed": {"sigma": 0.5, "z": 0.5}}
    smooth, flat = (fitted(f"y ~ z{each}", table, **known) for each in (" + s(x, bs='cc')", ""))
    statistic, df, p_value = smooth.test().iloc[-1]
    assert statistic == pytest.approx(2 * (smooth.loglik - flat.loglik), abs=1e-3)
    assert (df, p_value) == (1, pytest.approx(0.35 * chi2.sf(statistic, 1)))


@pytest.mark.slow
def test_the_curves_of_a_term_are_tested_jointly():
    table = simulated(curve=lambda x: x).assign(g=np.resize([*"abc"], 120))
    names = ["s(x)", *(f"s(x, by=g)[{each}]" for each in "abc")]
    straight = fitted("y ~ s(x) + s(x, by=g)", table, fixed={f"sd({n})": 0 for n in names})
    lines = fitted("y ~ x * g", table)
    slopes = ["x:g[T.b]", "x:g[T.c]"]
    gaps = lines.summary().loc[slopes, "estimate"]
    wald = gaps @ np.linalg.solve(lines.vcov.loc[slopes, slopes], gaps)
    assert list(straight.test().iloc[-1, :2]) == pytest.approx([wald, 2], rel=1e-4)


@pytest.mark.slow
def test_each_level_of_a_cyclic_smooth_has_the_period_of_all_rows():
    table = simulated(curve=lambda x: np.sin(np.pi * x / 2)).query("g == 'a' or x < 1")
    fit, rows = fitted("y ~ s(x, bs='cc', by=g) + z", table), GRID.assign(g="b")
    later = fit.predict(rows.assign(x=rows["x"] + np.ptp(table["x"])))
    pd.testing.assert_frame_equal(fit.predict(rows), later, atol=1e-9)


@pytest.mark.slow
def test_a_group_term_holds_the_levels_of_a_smooth():
    table = simulated().assign(site=np.resize([1, 2, 3], 120))
    fit = fitted("y ~ s(x, by=site) + z + (1 | site)", table.eval("y = y + site"))
    assert list(fit.test().index) == ["s(x, by=site)", "z"]
    assert len(fit.regression.smooths) == 3
    assert fit.summary().loc["sd(site)", "estimate"] == pytest.approx(np.std([1, 2, 3]), abs=0.15)


@pytest.mark.slow
def test_two_factors_may_each_have_curves_of_one_predictor():
    table = simulated().assign(h=np.resize([*"uuvv"], 120))
    names = [f"sd(s(x, by={by})[{level}])" for by, level in zip("gghh", "abuv", strict=True)]
    straight = fitted("y ~ s(x, by=g) + s(x, by=h)", table, fixed=dict.fromkeys(names, 0))
    assert straight.loglik == pytest.approx(fitted("y ~ x * (g + h)", table).loglik)


@pytest.mark.slow
def test_information_lost_allows_for_the_penalty():
    # Unpenalised, the smooth would take up all of u but what the few censored rows say.
    table = simulated(curve=lambda x: x).eval("u = x**2 + (x > 1.5) * z")
    table = table.assign(lower=table["y"].clip(upper=1), upper=table["y"].mask(table["y"] > 1))
    smooth = fitted("interval(lower, upper) ~ s(x) + u", table, fixed={"sd(s(x))": 1e-5})
    lost, expected = smooth.information_lost(), fitted("interval(lower, upper) ~ x + u", table)
    assert lost["u"] == pytest.approx(expected.information_lost()["u"], abs=1e-3)


@pytest.mark.slow
def test_warnings_name_a_curve_and_not_its_hidden_coefficients():
    with pytest.warns(cp.FitWarning):
        fit = fitted("y ~ s(x)", simulated(), method="nuts", draws=30, seed=1, progressbar=False)
    assert any(each.count("the curve s(x)") == 1 for each in fit.problems)
    assert "s(x)[" not in " ".join(fit.problems)


def test_a_small_basis_is_noticed_and_the_advice_works():
    table = simulated(300, curve=lambda x: np.sin(9 * x))
    with pytest.warns(cp.FitWarning, match=r"too small.*Use s\(x, k=20\)"):
        fitted("y ~ s(x) + z", table)
    assert fitted("y ~ s(x, k=20) + z", table).problems == []


@pytest.mark.slow
def test_each_level_has_its_own_mean_and_curve():
    table = simulated(200)
    table["y"] += np.where(table["g"] == "b", 3 - np.sin(2 * table["x"]), 0)
    fit = fitted("y ~ s(x, by=g) + z", table)
    estimates = fit.summary()["estimate"]
    assert estimates["edf(s(x, by=g)[b])"] < 3 < 4 < estimates["edf(s(x, by=g)[a])"]
    assert list(fit.test().index) == ["g", "s(x, by=g)", "z"]
    found = fit.predict(GRID.assign(g="b"))
    assert np.all(np.abs(found["estimate"] - 3) < 3 * found["std_error"])
    coded = fitted("y ~ s(x, by=g) + C(g) + z", table.assign(g=np.resize([1, 2], 200)))
    assert coded.loglik == pytest.approx(fit.loglik)


def test_a_line_that_the_formula_has_already_is_not_repeated(fit):
    assert fitted("y ~ x + s(x) + z", simulated()).loglik == pytest.approx(fit.loglik)


@pytest.mark.slow
def test_a_saved_fit_gives_the_same_answers_and_the_plot_draws_them(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(numbers(loaded), numbers(fit))
    x, curve = cp.plots.smooth(loaded, ax=Figure().subplots()).lines[0].get_data()
    means = fit.predict(pd.DataFrame({"x": x, "z": 0}), "mean")["estimate"]
    np.testing.assert_allclose(curve + fit.summary().loc["Intercept", "estimate"], means)


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("s(x, z)", {}, "takes one predictor"),
        ("s(x, k=1000)", {}, "from 3 to 100"),
        ("s(x, period=0)", {}, "above 0"),
        ("s(x, bs='re')", {}, r"may be 'cc'.*\(1 \| g\)"),
        ("s(x):g", {}, "by=g"),
        ("I(2 * s(x))", {}, "term of its own"),
        ("s(x > 0)", {}, "3 distinct values"),
        ("s(x, by=C(z))", {}, "limit of 30 curves"),
        ("(s(x) | C)", {}, "inside a group term"),
        ("s(x)", {"cluster": "C"}, "survey design"),
        ("s(x)", {"fixed": {"s(x)": 0}}, r"sd\(s\(x\)\)"),
    ],
)
def test_what_cannot_be_a_smooth_is_refused(terms, options, message):
    with pytest.raises(cp.DataError, match=message):
        fitted(f"y ~ {terms}", simulated().assign(C=np.arange(120) % 4), **options)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["mle", "map", "nuts"])
def test_smooths_of_the_mean_and_of_sigma_beside_groups(method, tmp_path):
    rng, table = np.random.default_rng(1), simulated(400)
    table["id"] = np.arange(400) % 20
    noise = rng.normal(0, np.exp(np.cos(2 * table["x"]) / 2 - 0.5))
    table["y"] = np.sin(2 * table["x"]) + rng.normal(0, 0.5, 20)[table["id"]] + noise
    options = {"sigma": "~ s(x)", "method": method, "seed": 1, "progressbar": False}
    fit = fitted("y ~ s(x) + (1 | id)", table, **options)
    found = fit.predict(GRID, "mean")
    assert np.all(np.abs(found["estimate"] - np.sin(2 * GRID["x"])) < 3 * found["std_error"])
    assert np.all(fit.test().loc[["s(x)", "log_sigma:s(x)"], "p_value"] < 1e-6)
    assert fit.loo().elpd > fitted("y ~ s(x) + (1 | id)", table).loo().elpd + 10
    fit.report(tmp_path / "report.html")
    assert "The curve log_sigma:s(x)" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_the_pymc_model_has_the_same_likelihood(fit):
    import pymc as pm

    draws = fit.idata.isel(chain=[0], draw=slice(5))
    expected = draws.log_likelihood["observed"].to_numpy()
    found = pm.compute_log_likelihood(
        draws, model=fit.model, extend_inferencedata=False, progressbar=False
    )
    np.testing.assert_allclose(found["observed"], expected, rtol=1e-8)


@pytest.mark.slow
def test_tilts_move_the_estimates_from_those_of_the_fit():
    fit = fitted("interval(lower, upper) ~ s(x) + z", simulated())
    table = fit.coarsening_sensitivity("Intercept", tilts=[-1, 0, 1]).table
    low, middle, high = table["estimate"]
    assert middle == pytest.approx(fit.summary().loc["Intercept", "estimate"])
    assert low < middle < high


@pytest.mark.slow
def test_the_seasonal_model_matches_mgcv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["model.py", "mle"])
    fit = runpy.run_path(str(Path(__file__).parents[2] / "models/seasonal_trend/model.py"))["fit"]
    dates = ["1990-07-01", "2000-05-20", "2000-11-01", "2010-07-01"]
    found = fit.predict(pd.DataFrame({"date": dates, "flow": 150}), "linear")
    # From mgcv 1.9-4: cnorm by REML, with bs = "cc" on the day within a year of 365.25 days.
    expected, errors = [-2.4119, -2.4164, -3.7270, -3.0293], [0.1214, 0.1134, 0.1212, 0.1384]
    assert np.all(np.abs(found["estimate"] - expected) < errors)
    assert list(found["std_error"]) == pytest.approx(errors, rel=0.2)
    assert fit.problems == []
    assert (tmp_path / "seasonal_trend.png").exists()

"""Predictors that are known only to intervals, against closed forms and SciPy's integrals."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, special, stats

import coarse_pp as cp
from coarse_pp.cli import main
from coarse_pp.families.panels import Axis
from coarse_pp.families.panels import integrate_panels as integrate_panels
from coarse_pp.regression.refitting import likeliest_refit
from coarse_pp.regression.start import Start
from coarse_pp.results.draws import Draws
from tests.cases import case, numbers

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
OZONE = {"family": "normal", "coarse": {"ozone": "lognormal"}, "method": "mle"}
FORMULA = "temp ~ log(ozone) + wind"


def typed(values, below=0.7, above=np.inf):
    cells = np.where(values < below, f"<{below}", values.astype(str))
    return np.where(values > above, f">{above}", cells)


def table(rows=150, seed=0):
    """Return a table whose `true` predictor is typed as `x`, with an outcome of every kind."""
    rng = np.random.default_rng(seed)
    z, arm = rng.normal(size=rows), rng.choice(["a", "b"], rows)
    true = np.exp(0.4 * z + 0.7 * rng.normal(size=rows))
    g = rng.integers(10, size=rows)
    eta = 0.8 * np.log(true) - 0.4 * z
    y, time = eta + 0.6 * rng.normal(size=rows), np.exp(eta) * rng.weibull(1.5, rows)
    end, is_cured = rng.uniform(1, 12, rows), rng.random(rows) < 0.3
    start, count = rng.integers(0, 9, rows), rng.poisson(np.exp(2.5 + eta / 2))
    columns = {"z": z, "arm": arm, "true": true, "x": typed(true, above=3), "g": g, "y": y}
    columns |= {"count": count, "time": np.minimum(time, end), "event": time < end}
    columns |= {"wild": eta + 0.5 * rng.standard_t(3, rows), "grouped": y + rng.normal(size=10)[g]}
    columns |= {"ctime": np.where(is_cured, end, np.minimum(time, end))}
    columns |= {"cevent": ~is_cured & (time < end), "mode": rng.choice(["p", "q"], rows)}
    columns |= {"label": np.array(["a", "b", "c"])[np.digitize(y + rng.normal(size=rows), [0, 1])]}
    columns |= {"answer": np.digitize(y, [-0.5, 0.3, 1]), "start": start}
    columns |= {"onset": np.floor(start + rng.random(rows) + 4 * time)}
    columns |= {"heap": np.where(rng.random(rows) < 0.4, 5 * np.round(count / 5), count)}
    return pd.DataFrame(columns)


def fit_to(data, formula="y ~ log(x) + z", **options):
    usual = {"family": "normal", "coarse": {"x": "lognormal"}, "method": "mle"}
    return cp.fit(formula, data, **usual | options)


def estimates(fit):
    return fit.summary()["estimate"]


def ends(fit, at=0):
    return np.asarray(fit.dataset.coarse[at].sets)


def over_x(fit, row, function):
    """Integrate a function of log x against its fitted density, in one row's interval."""
    p, z = estimates(fit), fit.dataset.frame["z"].iloc[row]
    centre, sd = p["log(x):Intercept"] + p["log(x):z"] * z, p["log(x):sigma"]
    with np.errstate(divide="ignore"):
        low, high = np.log(ends(fit)[row])

    def integrand(t):
        return function(t, z) * np.exp(-(((t - centre) / sd) ** 2) / 2) / sd / np.sqrt(2 * np.pi)

    if low == high:
        return integrand(low) / np.exp(low)
    span, step = (max(low, -9), min(high, 9)), [np.log(0.5)]
    return integrate.quad(integrand, *span, points=step, epsabs=0, epsrel=1e-10)[0]


@pytest.fixture(scope="module")
def air():
    data, expected = case("predictor")
    cells = np.where(data["ozone_lower"].isna(), "<22", data["ozone_upper"].astype(str))
    return data.assign(ozone=cells), expected


@pytest.fixture(scope="module")
def fit(air):
    return cp.fit(FORMULA, air[0], **OZONE)


def test_the_reference_case(air, fit):
    expected, summary = air[1], fit.summary()
    assert set(summary.index) == set(expected["estimates"])
    assert fit.loglik == pytest.approx(expected["loglik_x_scale"], abs=1e-5)
    errors = pd.Series(expected["std_errors"])
    assert ((summary["estimate"] - pd.Series(expected["estimates"])) / errors).abs().max() < 1e-4
    assert (summary["std_error"] / errors - 1).abs().max() < 1e-4
    assert "Predictor ozone (lognormal): 75 exact, 41 below a limit" in repr(fit)


@settings(max_examples=40)
@given(
    st.floats(-12, 12),
    st.floats(-9, 1),
    st.sampled_from([(-np.inf, 0.5), (-2, np.inf), (-np.inf, np.inf), (-3, 40), (1, 1.001)]),
)
def test_a_peak_of_any_width_is_found_anywhere(centre, log_width, interval):
    def function(panels):
        scores = (panels.nodes[0].ravel() - centre) / np.exp(log_width)
        return np.array([-(scores**2) / 2 - log_width - np.log(2 * np.pi) / 2])

    low, high = (np.array(interval) - centre) / np.exp(log_width)
    low, high = (-high, -low) if low > 0 else (low, high)
    wanted = special.log_ndtr(high) + np.log1p(
        -np.exp(special.log_ndtr(low) - special.log_ndtr(high))
    )
    panels = Axis("identity", 0, 1).panels(*np.array(interval, float)[:, None])
    found = integrate_panels(panels, function, 1).totals[0]
    assert found == pytest.approx(wanted, abs=2e-6, rel=1e-8)


def test_two_narrow_peaks_are_both_found():
    def function(panels):
        return -(((panels.nodes[0].ravel() - 0.3) ** 2 - 2) ** 2)[None] / 2e-6

    found = integrate_panels(Axis("identity", 0, 1).panels(*np.array([[-2.0], [2.0]])), function, 1)
    assert found.totals[0] == pytest.approx(np.log(np.sqrt(np.pi * 1e-6)), abs=1e-5)


@pytest.mark.parametrize("sigma", [1e-3, pytest.param(0.05, marks=pytest.mark.slow)])
def test_an_outcome_that_pins_the_predictor_down_has_the_closed_form(sigma):
    data = table(40)
    noise = np.random.default_rng(1).normal(size=len(data))
    data["y"] = 3 * np.log(data["true"]) + data["z"] + sigma * noise
    fit = fit_to(data, cluster="g")  # which spares the profiles
    p, (lower, upper) = estimates(fit), ends(fit).T
    assert p["sigma"] == pytest.approx(sigma, rel=0.4)
    centre, sd, slope = p["log(x):Intercept"] + p["log(x):z"] * data["z"], p.iloc[-1], p["log(x)"]
    gaps = data["y"] - p["Intercept"] - p["z"] * data["z"] - slope * centre
    variance = p["sigma"] ** 2 + (slope * sd) ** 2
    x = stats.lognorm(
        sd * p["sigma"] / variance**0.5, 0, np.exp(centre + slope * sd**2 * gaps / variance)
    )
    rows = np.where(lower == upper, x.pdf(upper), x.cdf(upper) - x.cdf(lower))
    wanted = np.sum(np.log(rows) + stats.norm.logpdf(gaps, 0, variance**0.5))
    assert fit.loglik == pytest.approx(wanted, abs=1e-5)


@pytest.mark.slow
def test_raw_squared_and_stepped_terms_with_a_censored_outcome():
    data = table(40)
    fit = fit_to(data, "censored(y, lower=0) ~ x:z + I(log(x) ** 2) + I(x > 0.5)")
    p = estimates(fit)

    def mass(y, t, z):
        terms = [1, t**2, np.exp(t) > 0.5, np.exp(t) * z]
        mu = p.iloc[:4].to_numpy() @ terms
        if y <= 0:
            return special.ndtr(-mu / p["sigma"])
        return np.exp(-(((y - mu) / p["sigma"]) ** 2) / 2) / p["sigma"] / np.sqrt(2 * np.pi)

    rows = [over_x(fit, at, lambda t, z, y=y: mass(y, t, z)) for at, y in enumerate(data["y"])]
    assert fit.loglik == pytest.approx(np.log(rows).sum(), abs=1e-5)
    assert fit.score(data) * len(data) == pytest.approx(fit.loglik, abs=1e-4)


def test_exact_values_give_the_two_separate_fits():
    data = table(60).assign(x=lambda each: each["true"])
    joint, parts = fit_to(data, "y ~ log(x) * z"), ["y ~ log(x) * z", "x ~ z"]
    outcome, own = map(
        lambda f, each: cp.fit(f, data, family=each, method="mle"), parts, ["normal", "lognormal"]
    )
    assert joint.loglik == pytest.approx(outcome.loglik + own.loglik)
    assert np.allclose(estimates(joint), [*estimates(outcome), *estimates(own)])
    assert list(estimates(joint).index[-5:]) == [
        *["log(x):z", "sigma"],
        *["log(x):Intercept", "log(x)~z", "log(x):sigma"],
    ]


def test_predictions_integrate_over_an_interval(fit):
    p, new = estimates(fit), pd.DataFrame({"ozone": ["40", "<22", "30-60", ""], "wind": 10})
    centre, sd = p["log(ozone):Intercept"] + 10 * p["log(ozone):wind"], p["log(ozone):sigma"]
    base, slope = p["Intercept"] + 10 * p["wind"], p["log(ozone)"]
    laws = [
        stats.truncnorm((low - centre) / sd, (high - centre) / sd, centre, sd)
        for low, high in [(-np.inf, np.log(22)), np.log([30, 60])]
    ]
    wanted = base + slope * np.array([np.log(40), *(each.mean() for each in laws), np.nan])
    assert np.allclose(fit.predict(new)["estimate"], wanted, equal_nan=True, rtol=1e-7)
    median = fit.predict(new.iloc[[1]], "median")["estimate"].item()
    below = laws[0].expect(lambda t: special.ndtr((median - base - slope * t) / p["sigma"]))
    assert below == pytest.approx(0.5, abs=1e-6)
    by_row = fit.predict(new.assign(limit=median), "cdf", at="limit")["estimate"]
    assert by_row[1] == pytest.approx(0.5, abs=1e-6)


def test_averages_and_contrasts(air, fit):
    mean = fit.predict()["estimate"].mean()
    for data in (None, air[0]):
        assert fit.average(data=data)["estimate"].item() == pytest.approx(mean)
        found = fit.contrast({"ozone": (20, 60)}, data=data)
        wanted = numbers(fit).loc["log(ozone)", ["estimate", "std_error"]] * np.log(3)
        assert np.allclose(found[["estimate", "std_error"]], wanted, rtol=1e-3)


def test_imputed_predictors_follow_the_closed_form(air, fit):
    data, p = air[0], estimates(fit)
    values, is_low = fit.impute_predictors(100, seed=1)["ozone"], data["ozone"] == "<22"
    assert np.all(values[:, ~is_low] == data["ozone_upper"][~is_low].to_numpy())
    centre, sd = p["log(ozone):Intercept"] + p["log(ozone):wind"] * data["wind"], p.iloc[-1]
    slope, sigma = p["log(ozone)"], p["sigma"]
    gaps = data["temp"] - p["Intercept"] - p["wind"] * data["wind"] - slope * centre
    variance = sigma**2 + (slope * sd) ** 2
    law = stats.norm((centre + slope * sd**2 * gaps / variance)[is_low], sd * sigma / variance**0.5)
    shares = law.cdf(np.log(values[:, is_low])) / law.cdf(np.log(22))
    assert shares.max() <= 1
    assert stats.kstest(shares.ravel(), "uniform").statistic < 0.03


@pytest.mark.slow
def test_saving_and_pickling(air, fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    new = air[0].iloc[:4]
    for other in (cp.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert repr(other) == repr(fit)
        assert other.score(new) == pytest.approx(fit.score(new))


@pytest.mark.slow
def test_columns_of_ends_and_flags_are_the_same_intervals(air, fit):
    data = air[0].drop(columns="ozone")
    data["flag"] = np.where(data["ozone_lower"].isna(), "U", "")
    for response in ("interval(ozone_lower, ozone_upper)", "flagged(ozone_upper, flag) ~ wind"):
        other = cp.fit(FORMULA, data, **OZONE | {"coarse": {"ozone": ("lognormal", response)}})
        assert other.loglik == pytest.approx(fit.loglik)
        for new, same in [(data[:4], air[0][:4]), (data[:4].assign(ozone=30),) * 2]:
            assert other.average(data=new).iloc[0, 0] == pytest.approx(
                fit.average(data=same).iloc[0, 0]
            )


@pytest.mark.parametrize(
    ("term", "cells"),
    [
        ("x", ["<18", "20", "31.5", "44"]),
        ("x", ["<18", "<18", "<18", "44"]),
        ("x", ["BDL", "BDL", "BDL", "4.5"]),
        ("x", ["Not detected", "Not detected", "TNTC", "4.5"]),
        ("x", ["10-20", "10-20", "10-20", "4.5"]),
        ("log(x)", ["<18", "18-34", "35+", "35+"]),
        ("log(x)", pd.cut([1, 2, 3, 4], 2)),
    ],
)
def test_a_typed_predictor_shows_the_option(term, cells):
    with pytest.raises(cp.DataError, match=r"coarse=\{'x': 'lognormal'\}"):
        cp.fit(f"y ~ {term}", {"y": [1, 2, 4, 3], "x": cells}, family="normal", method="mle")


@pytest.mark.parametrize(
    ("term", "cells"),
    [
        ("x", ["<18", "18-34", "35+"]),
        ("x", ["0", "1-2", "3+"]),
        ("x", ["absent", "1", "2+"]),
        ("C(x)", ["<18", "20", "31.5"]),
    ],
)
def test_bands_alone_stay_a_factor(term, cells):
    data = {"y": [1, 2, 4, 3, 7, 5], "x": cells * 2}
    assert len(cp.fit(f"y ~ {term}", data, family="normal", method="mle").summary()) == 4


@pytest.mark.parametrize(
    ("formula", "coarse", "message"),
    [
        ("y ~ x", "x", "takes columns and their families"),
        ("y ~ z", {"x": "lognormal"}, "which the formula does not use"),
        ("y ~ x", {"y": "normal"}, "is in the response"),
        ("y ~ C(x)", {"x": "lognormal"}, "cannot be inside C"),
        ("y ~ z + (x | g)", {"x": "lognormal"}, "or a group term"),
        ("y ~ x", {"x": "cox"}, "cannot have the cox family"),
        ("y ~ log(x)", {"x": "normal"}, r"log\(x\) is undefined. Give it a family of positive"),
        ("y ~ bs(x, df=4)", {"x": "lognormal"}, r"Use cr\("),
        ("y ~ x", {"x": ("lognormal", "~ arm")}, "cannot use arm"),
        ("y ~ z", {"z": "lognormal"}, "z is 0 or less"),
    ],
)
def test_misuse_is_refused(formula, coarse, message):
    with pytest.raises(cp.DataError, match=message):
        fit_to(table(40), formula, coarse=coarse)


@pytest.mark.parametrize("method", ["mle", "nuts"])
def test_a_predictor_that_is_always_below_one_limit_has_no_estimate(method):
    with pytest.raises(cp.NoEstimateError, match="x is never measured"):
        fit_to(table(20).assign(x="<5"), method=method)


def test_too_many_coarse_values_in_a_row_are_refused():
    data = table(20).assign(a=lambda t: t["x"], b=lambda t: t["x"], c=lambda t: t["x"])
    with pytest.raises(cp.DataError, match="more than 3 predictors are coarse at once"):
        fit_to(data, "y ~ x + a + b + c", coarse=dict.fromkeys("xabc", "lognormal"))


MODELS = {
    "counts": ("count ~ log(x) + z", {"family": "poisson"}),
    "limit": ("count ~ log(x) + z", {"family": "negative_binomial"}),
    "outliers": ("wild ~ x * arm + z", {"family": "student_t"}),
    "sigma": ("rounded(round, 1) ~ cr(log(x), df=3) + z - 1", {"sigma": "~ log(x)"}),
    "weibull": ("surv(time, event) ~ log(x) + z", {"family": "weibull"}),
    "gompertz": ("surv(time, event) ~ log(x) + z", {"family": "gompertz"}),
    "cure": ("surv(ctime, cevent) ~ log(x) + z", {"family": "cured(weibull)"}),
    "cox": ("surv(time, event) ~ log(x) + z + strata(arm)", {"family": "cox"}),
    "causes": ("surv(time, event, cause=mode) ~ log(x) + z", {"family": "weibull"}),
    "labels": ("labels(label) ~ log(x) + z", {"family": None}),
    "ordinal": ("answer ~ log(x) + z", {"family": "ordinal"}),
    "heaped": ("heaped(heap, 1, 5) ~ log(x) + z", {"family": "poisson"}),
    "delay": ("delay(start, start + 1, onset, onset + 1) ~ log(x) + z", {"family": "weibull"}),
    "truncated": ("y ~ log(x) + z", {"truncation": ("floor", None)}),
    "survey": ("y ~ log(x) + z", {"cluster": "g"}),
    "gamma": ("y ~ sqrt(x) + z", {"coarse": {"x": "gamma"}}),
    "two": ("y ~ log(x) * log(w) + z", {"coarse": {"x": "lognormal", "w": "lognormal"}}),
    "whole": ("y ~ k + z", {"coarse": {"k": "poisson"}}),
}


def wider(rows=120):
    data, rng = table(rows), np.random.default_rng(3)
    k = rng.poisson(np.exp(0.5 + 0.3 * data["y"]))
    data["w"] = typed(np.exp(0.3 * data["y"] + rng.normal(size=rows)).to_numpy(), 0.4)
    data["floor"] = np.where(data["y"] > -1, -1, np.nan)
    data["floor"] = data["floor"].fillna(-9)
    return data.assign(round=data["y"].round(), k=np.where(k > 2, "3+", k.astype(str)))


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_model_has_right_derivatives_and_every_answer(name, tmp_path):
    data, (formula, options) = wider(), MODELS[name]
    fit = fit_to(data, formula, **options, draws=50)
    held = estimates(fit).reindex(fit.regression.names)
    likelihood = Start.of(fit.regression, dict(held[np.isinf(held)])).likelihood
    point = likelihood.parameters.point_at(fit.uncertainty.estimates) + 0.01
    step = 1e-4 * np.random.default_rng(0).normal(size=len(point))
    (high, above), (low, below) = likelihood(point + step), likelihood(point - step)
    assert (high - low) / 2 == pytest.approx(likelihood(point)[1] @ step, rel=1e-3, abs=1e-8)
    assert np.allclose((above - below) / 2, likelihood.hessian(point) @ step, 1e-3, 2e-6)

    # The score integrates on other nodes, and through the answers' own distributions.
    assert fit.score(data) * len(data) == pytest.approx(fit.loglik, abs=2e-3)
    asked = {"kind": "cdf", "at": 1} if fit.family.name != "categorical" else {}
    asked = {"at": 1} if name == "causes" else asked
    rows, whole = fit.predict(**asked)["estimate"], fit.average(**asked)["estimate"]
    assert np.allclose(rows.to_numpy().reshape(len(data), -1).mean(axis=0), whole, atol=2e-4)
    assert np.isfinite(fit.loo().elpd)
    for (lower, upper), values in zip(
        [ends(fit, at).T for at in range(len(fit.dataset.coarse))],
        fit.impute_predictors(2, seed=0).values(),
        strict=True,
    ):
        assert np.all((lower <= values) & (values <= upper))
    if name == "causes":
        assert np.allclose(fit.cause_probabilities().dropna().sum(axis=1), 1)
    else:
        assert fit.impute(2, seed=0).shape == (2, len(data))
        assert fit.information_lost().between(0, 0.95).all()
    if name not in ("causes", "labels"):
        assert abs(fit.residuals(0).std() - 1) < 0.25
        assert fit.family_check().p_value > 1e-4 or name in ("gompertz", "two", "whole")
    fit.save(tmp_path / "fit.nc")
    assert cp.load(tmp_path / "fit.nc").score(data[:5]) == pytest.approx(fit.score(data[:5]))


@pytest.mark.slow
def test_truncation_is_inside_the_integral():
    data = table(200).query("y > -0.5")
    fit = fit_to(data, truncation=(-0.5, None))
    p, total = estimates(fit), 0.0

    def density(y, t, z):
        score, floor = (np.array([y, -0.5]) - p.iloc[:3].to_numpy() @ [1, t, z]) / p["sigma"]
        return np.exp(-(score**2) / 2 - special.log_ndtr(-floor)) / p["sigma"] / np.sqrt(2 * np.pi)

    for at, y in enumerate(data["y"][:12]):
        total += np.log(over_x(fit, at, lambda t, z, y=y: density(y, t, z)))
    rows = fit.regression.log_likelihood(fit.parameter_estimates)[0]
    assert rows[:12].sum() == pytest.approx(total, abs=1e-6)


@pytest.mark.slow
def test_a_count_is_summed_over():
    data = wider(60)
    fit = fit_to(data, "y ~ k", coarse={"k": "poisson"})
    p, k = estimates(fit), np.arange(200)[:, None]
    masses = stats.poisson.pmf(k, np.exp(p["log(k):Intercept"]))
    masses = masses * stats.norm.pdf(data["y"], p["Intercept"] + p["k"] * k, p["sigma"])
    allowed = (ends(fit)[:, 0] <= k) & (k <= ends(fit)[:, 1])
    assert fit.loglik == pytest.approx(np.log(np.sum(masses * allowed, axis=0)).sum(), abs=1e-6)


@pytest.mark.slow
def test_two_predictors_have_the_normal_boxes_likelihood():
    data = wider(80)
    fit = fit_to(data, "y ~ log(x) + log(w)", coarse={"x": "lognormal", "w": "lognormal"})
    assert "log(w):log(x)" in fit.summary().index
    with np.errstate(divide="ignore"):
        logs = np.log([ends(fit), ends(fit, 1)])
    boxes = cp.Boxes(*(np.column_stack([*logs[..., at], data["y"]]) for at in (0, 1)))
    jacobian = logs[..., 0][logs[..., 0] == logs[..., 1]].sum()
    assert fit.loglik == pytest.approx(
        cp.fit_gaussian(boxes, method="mle").loglik - jacobian, abs=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("method", ["mle", "map"])
def test_weights_order_units_and_blanks_change_nothing(method):
    data = table(50).assign(n=np.arange(50) % 3 + 1)
    fit = fit_to(data, weights="n", method=method)
    repeated = data.loc[data.index.repeat(data["n"])].sample(frac=1, random_state=0)
    assert np.allclose(estimates(fit_to(repeated, method=method)), estimates(fit), atol=1e-6)
    scaled = data.assign(x=typed(data["true"].to_numpy() * 1e6, 7e5, 3e6))
    scaled = pd.concat([scaled, data[:1].assign(x="")], ignore_index=True)
    other, slopes = fit_to(scaled, weights="n", method=method), ["log(x)", "z", "log(x):z", "sigma"]
    assert np.allclose(numbers(other).loc[slopes], numbers(fit).loc[slopes], atol=1e-4)
    assert "because x is missing" in other.problems[0]


@pytest.mark.slow
def test_bands_alone_and_pandas_intervals_recover_the_slope():
    data = table(1500)
    data["x"] = pd.cut(data["true"], [0, 0.5, 1, 2, np.inf])
    row = fit_to(data).summary().loc["log(x)"]
    assert abs(row["estimate"] - 0.8) < 3 * row["std_error"] < 0.1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["<1", "<2", "<5"], r"In the model of x, log\(x\):Intercept runs to -infinity"),
        (["<1", ">1", ">1"], r"In the model of x, sigma cannot be told.*'log\(x\):sigma': 1"),
    ],
)
def test_limits_alone_have_no_estimate(cells, message):
    with pytest.raises(cp.NoEstimateError, match=message):
        fit_to(table(30).assign(x=cells * 10))


@pytest.mark.slow
def test_a_line_through_every_row_has_no_estimate():
    data = {"y": [4.515295, 2.966661, 2.329233], "x": ["67", "<18", "<18"]}
    with pytest.raises(cp.NoEstimateError, match="sigma runs to 0"):
        fit_to(data, "y ~ log(x)")


def test_measurements_stored_as_categories_show_the_option():
    data = table(60).astype({"x": "category"})
    with pytest.raises(cp.DataError, match=r"coarse=\{'x': 'lognormal'\}"):
        fit_to(data, "y ~ x", coarse=None)
    ages = pd.Categorical([*map(str, range(29)), "29+"] * 2)
    assert len(fit_to(data.assign(x=ages), "y ~ x", coarse=None).summary(intervals="wald")) == 31


def test_an_undefined_function_names_no_nodes():
    with pytest.raises(cp.DataError, match=r"may have, log\(x\) is undefined"):
        fit_to(table(30), coarse={"x": "normal"})


def test_an_impossible_value_matters_only_in_a_row_that_is_used():
    data = table(30).assign(n=np.arange(30).clip(0, 1))
    data.loc[0, "x"] = "0"
    data.index += 100
    assert fit_to(data, weights="n").loglik == pytest.approx(fit_to(data[1:]).loglik)
    with pytest.raises(cp.DataError, match="In row 100, x is 0 or less"):
        fit_to(data)


def test_new_rows_need_no_column_of_limits():
    data, new = table(30), {"x": ["2", "<0.7"], "z": [0, 0]}
    worded = data.assign(x=data["x"].replace("<0.7", "ND"), lod=0.7)
    fits = fit_to(worded, nondetect="lod"), fit_to(data)
    assert np.allclose(*(each.predict(new, intervals="wald") for each in fits))


def test_a_thinned_average_does_not_depend_on_the_order_of_rows(monkeypatch):
    data = table(60).assign(n=np.arange(60) % 7 + 1, z=lambda rows: rows["z"].round())
    fits = [fit_to(each, weights="n") for each in (data, data.sample(frac=1, random_state=0))]
    whole = fits[0].average(intervals="wald")
    monkeypatch.setattr("coarse_pp.regression.answers.mixed_rows.MEMBERS", 100)
    first, second = (each.average(intervals="wald") for each in fits)
    assert np.allclose(first, second, rtol=0, atol=1e-7)
    assert 0 < np.abs(first - whole).max(axis=None) < 0.02


@pytest.mark.slow
def test_a_mean_that_an_open_interval_makes_infinite_is_refused():
    fit = fit_to(table(), "count ~ x + z", family="poisson")
    with pytest.raises(cp.NoEstimateError, match="The mean does not exist"):
        fit.predict({"x": [">3"], "z": [0]})
    assert np.isfinite(fit.predict({"x": [">3"], "z": [0]}, "median")).all(axis=None)


@pytest.mark.slow
def test_groups_have_the_marginal_likelihood():
    data = table(60)
    fit = fit_to(data, "grouped ~ log(x) + z + (1 | g)", draws=50)
    values, (scores, weights) = fit.uncertainty.estimates[None], special.roots_hermitenorm(150)
    effects = np.tile(scores[:, None, None] * values[0, -1], (1, 10, 1))
    rows = fit.regression.log_likelihood(Draws(values.repeat(len(scores), 0), [effects]))
    groups = pd.DataFrame(rows.T).groupby(data["g"]).sum().to_numpy()
    wanted = special.logsumexp(groups, b=weights / weights.sum(), axis=1).sum()
    assert fit.loglik == pytest.approx(wanted, abs=2e-3)
    problem, top = likeliest_refit(fit.regression, {})
    target, step = problem.surface.target, np.full(len(top.mode.point), 1e-4)
    change = (target(top.mode.point + step)[1] - target(top.mode.point - step)[1]) / 2
    assert np.allclose(target.hessian(top.mode.point) @ step, change, rtol=2e-3, atol=1e-6)
    assert np.isfinite(fit.predict(data[:3].drop(columns="g"))).all(axis=None)
    assert np.isfinite(fit.score(data[:3].assign(g=99)))


@pytest.mark.slow
def test_a_large_table_is_fitted_through_a_sample():
    data = table(52_000)
    fit = fit_to(data, "y ~ log(x) * arm + z")
    likelihood = Start.of(fit.regression, {}).likelihood
    value, gradient = likelihood(likelihood.parameters.point_at(fit.uncertainty.estimates))
    assert fit.loglik == pytest.approx(value, abs=1e-3)
    assert np.abs(gradient).max() < 0.01
    assert fit.average()["estimate"].item() == pytest.approx(data["y"].mean(), abs=0.005)


@pytest.mark.slow
def test_the_posterior_and_the_pymc_model(air, fit):
    import pytensor.tensor as pt

    posterior = cp.fit(FORMULA, air[0], **OZONE | {"method": "nuts"}, draws=300, chains=2, seed=1)
    gaps = (estimates(posterior) - estimates(fit)) / fit.summary()["std_error"]
    assert gaps.abs().max() < 0.6
    assert posterior.loo().elpd == pytest.approx(fit.loglik - 7, abs=2)
    assert np.allclose(posterior.predict()["estimate"], fit.predict()["estimate"], atol=0.4)
    model, draw = fit.model, fit.idata["posterior"].to_dataset().isel(chain=0, draw=0)
    rows = model.compile_fn(
        model.logp(model["observed"], sum=False), inputs=model.value_vars, on_unused_input="ignore"
    )
    point = {
        model.rvs_to_values[each].name: model.rvs_to_transforms[each]
        .forward(pt.as_tensor(draw[each.name].to_numpy()))
        .eval()
        for each in model.free_RVs
    }
    assert np.allclose(rows(point)[0], fit._log_likelihood(slice(None))[0])
    assert np.isfinite(model.compile_dlogp()(point)).all()


@pytest.mark.slow
def test_the_report_says_what_a_predictor_cost_an_exact_outcome(tmp_path):
    fit_to(table(30), "y ~ log(x)").report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "every value is exact" not in page
    assert "Information lost" in page


@pytest.mark.slow
def test_the_report_comparisons_and_many_fits(air, fit, tmp_path):
    fit.report(tmp_path / "report.html")
    assert "75 exact, 41 below a limit" in (tmp_path / "report.html").read_text()
    halves = air[0].assign(ozone=air[0]["ozone_lower"].fillna(11))
    with pytest.raises(cp.DataError, match="different coarse predictors"):
        cp.compare({"a": fit, "b": cp.fit(FORMULA, halves, family="normal", method="mle")})
    both = pd.concat([air[0].assign(site=site) for site in "ab"], ignore_index=True)
    with warnings.catch_warnings(action="error"):
        fits = cp.fit_each(FORMULA, both, by="site", **OZONE)
    assert fits["b"].loglik == pytest.approx(fit.loglik)


@pytest.mark.slow
def test_two_predictors_by_nuts():
    data, formula = wider(60), "y ~ log(x) + log(w)"
    options = {"coarse": {"x": "lognormal", "w": "lognormal"}}
    posterior = fit_to(data, formula, **options, method="nuts", draws=150, chains=2, seed=0)
    best = fit_to(data, formula, **options, cluster="g")
    gaps = (estimates(posterior) - estimates(best)) / posterior.summary()["std_error"]
    assert gaps.abs().max() < 0.8


@pytest.mark.slow
def test_the_command_line(air, fit, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    air[0].to_csv("air.csv", index=False)
    command = ["fit", "air.csv", FORMULA, "--family", "normal", "--method", "mle"]
    assert main(command) != 0
    assert "--coarse ozone=lognormal" in capsys.readouterr().err
    assert main([*command, "--coarse", "ozone=lognormal", "--save", "fit.nc"]) == 0
    assert cp.load("fit.nc").loglik == pytest.approx(fit.loglik)
    assert main(["impute", "fit.nc", "--output", "out.parquet"]) == 0
    rows = pd.read_parquet("out.parquet")
    assert (rows["ozone"] == "<22").equals(rows["ozone_draw_1"] < 22)

"""The generalised gamma, Gompertz and cure families, against flexsurv and written-out likelihoods.

All data but the reference cases are simulated.
"""

import copy
import pickle
from contextlib import suppress
from functools import cache, partial

import mpmath as mp
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

import coarse_pp as cp
from coarse_pp.families.family import Bounds, Family
from coarse_pp.families.gompertz import SERIES
from coarse_pp.families.spelling import get_family
from coarse_pp.report.page import render_report
from tests.cases import case

pytestmark = pytest.mark.filterwarnings("error")
FAMILIES = {"gengamma": "generalized_gamma", "gompertz": "gompertz", "cure": "cured(weibull)"}


@cache
def fitted(name, method="mle", unit=1.0):
    table, expected = case(name)
    formulas = {"cure": expected["cure_formula"]} if name == "cure" else None
    table = table.assign(time=table.time * unit)
    options = {"family": FAMILIES[name], "formulas": formulas, "method": method}
    return cp.fit(expected["formula"], table, **options, draws=256, seed=0, progressbar=False)


def as_in_r(fit):
    summary = fit.summary()[["estimate", "std_error"]]
    if "sigma" in summary.index:
        value, error = summary.loc["sigma"]
        summary.loc["log_sigma"] = np.log(value), error / value
    return summary.rename(index=lambda name: name.removeprefix("logit_"))


@pytest.mark.parametrize("name", FAMILIES)
def test_estimates_and_predictions_are_flexsurvs(name):
    fit, (_, expected) = fitted(name), case(name)
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6) and not fit.problems
    wanted = pd.DataFrame({key: expected[key] for key in ("estimates", "std_errors")})
    found = as_in_r(fit).loc[wanted.index]
    assert np.all(np.abs(found.estimate - wanted.estimates) < 1e-4 * wanted.std_errors)
    assert_allclose(found.std_error, wanted.std_errors, 1e-4)
    rows = pd.DataFrame([each["at"] | each for each in expected["predictions"]])
    for kind, column in {"hazard": "hazard", "restricted_mean": "rmst"}.items():
        found = fit.predict(rows, kind, "time", intervals="wald")
        assert_allclose(found.estimate, rows[column], 1e-6)
    found = fit.predict(rows, "survival", "time")
    assert_allclose(found.estimate, rows.survival, 1e-6)
    assert_allclose(found.std_error, rows.survival_se, 1e-3)
    for each in expected.get("cure_fractions", []):
        found = fit.predict(pd.DataFrame([each["at"]]), "cured").estimate
        assert found.item() == pytest.approx(each["cured"], 1e-6)


@pytest.mark.parametrize("unit", [1e-9, pytest.param(1e9, marks=pytest.mark.slow)])
@pytest.mark.parametrize("method", ["mle", pytest.param("map", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FAMILIES)
def test_the_unit_of_time_does_not_matter(name, method, unit):
    plain, scaled, rows = fitted(name, method), fitted(name, method, unit), case(name)[0]
    assert scaled.loglik + rows.event.sum() * np.log(unit) == pytest.approx(plain.loglik, abs=1e-5)
    for kind, at, size in [("survival", 3, 1), ("restricted_mean", 3, unit)]:
        found = scaled.predict(rows[:2], kind, at * unit) / size
        assert_allclose(found, plain.predict(rows[:2], kind, at), 1e-4)
    best = fitted(name).summary()
    assert np.all(np.abs(plain.summary().estimate - best.estimate) < 0.25 * best.std_error)


def gengamma(values, x):
    intercept, slope, sigma, q = values
    scale = np.exp(intercept + slope * x) * (q**2) ** (sigma / q)
    law = stats.gengamma(q**-2, q / sigma, scale=scale)
    return law.sf, law.pdf


def gompertz(values, x):
    rate, shape = np.exp(values[0] + values[1] * x), values[2]

    def survival(t):
        return np.exp(-rate * np.expm1(shape * t) / shape)

    return survival, lambda t: rate * np.exp(shape * t) * survival(t)


def cured_lognormal(values, x):
    law, cure = stats.lognorm(values[2], scale=np.exp(values[0] + values[1] * x)), values[3]
    return lambda t: cure + (1 - cure) * law.sf(t), lambda t: (1 - cure) * law.pdf(t)


MODELS = {
    "generalized_gamma": (gengamma, [0.2, 0.5, 0.7, -0.6]),
    "gompertz": (gompertz, [-0.3, 0.5, -0.5]),
    "cured(lognormal)": (cured_lognormal, [-0.2, 0.3, 0.6, 0.3]),
}


def visits(name, rows=500, sd=0.0):
    """Rows of every kind, some with late entry and some with weights."""
    (model, truth), rng = MODELS[name], np.random.default_rng(1)
    x, g, grid = rng.normal(size=rows), np.arange(rows) % 20, np.geomspace(1e-3, 8, 1500)[:, None]
    survival = model(truth, x + sd * rng.normal(size=20)[g] / truth[1])[0]
    entry = np.where(rng.random(rows) < 0.3, 0.25, 0)
    passed = (survival(grid) > rng.random(rows) * survival(entry)).sum(axis=0)
    time, is_binned = np.append(grid, np.inf)[passed], rng.random(rows) < 0.5
    lower = np.maximum(np.where(is_binned, np.ceil(2 * time) / 2 - 0.5, time).clip(max=8), entry)
    upper = np.where(is_binned, np.ceil(2 * time) / 2, time)
    columns = {"entry": entry, "x": x, "g": g, "w": rng.integers(1, 3, rows)}
    return pd.DataFrame({"lower": lower, "upper": upper} | columns)


def fit_visits(name, table, right="x", **options):
    options = {"method": "mle", "weights": "w", "truncation": ("entry", None)} | options
    formula = f"interval(lower, upper) ~ {right}"
    return cp.fit(formula, table, family=name, seed=0, progressbar=False, **options)


@np.errstate(all="ignore")
def log_masses(name, values, table):
    survival, density = MODELS[name][0](list(values), table.x)
    beyond = np.where(table.upper < np.inf, survival(table.upper), 0)
    mass = np.where(
        table.lower == table.upper, density(table.lower), survival(table.lower) - beyond
    )
    return np.log(mass / survival(table.entry))


@pytest.mark.parametrize("name", MODELS)
def test_every_kind_of_row_gives_the_written_out_maximum(name):
    table = visits(name)
    fit = fit_visits(name, table, draws=50)
    summary = fit.summary()
    assert fit.loglik == pytest.approx(table.w @ log_masses(name, summary.estimate, table), 1e-10)
    slopes = optimize.approx_fprime(
        summary.estimate.to_numpy(), lambda values: table.w @ log_masses(name, values, table)
    )
    assert np.all(np.abs(slopes) * summary.std_error < 1e-4)
    assert np.all(np.abs(summary.estimate - MODELS[name][1]) < 4 * summary.std_error)


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_nuts_the_model_loo_saving_and_the_report(name, tmp_path):
    table = visits(name)
    best, fit = fit_visits(name, table), fit_visits(name, table, method="nuts", draws=400, chains=4)
    summary = best.summary()
    assert np.all(np.abs(fit.summary().estimate - summary.estimate) < 0.4 * summary.std_error)
    assert fit.loo().elpd == pytest.approx(best.loglik - len(summary), abs=2)
    first = fit.idata.isel(draw=[0], chain=[0], missing_dims="ignore")
    found = pm.compute_log_likelihood(first, model=fit.model, extend_inferencedata=False)
    wanted = log_masses(name, [each[0, 0] for each in fit.draws.values()], table)
    assert_allclose(found["observed"][0, 0], np.repeat(wanted, table.w), 1e-8)
    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert loaded.family == fit.family
    pd.testing.assert_frame_equal(*(each.predict(table[:3], "median") for each in (fit, loaded)))
    page = render_report(best)
    assert ("of the population never have the event" in page) == (name != "generalized_gamma")
    assert ("ratios describe only those who" in page) == name.startswith("cured")


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_answers_are_averaged_over_groups(name):
    fit = fit_visits(name, visits(name, sd=0.4), "x + (1 | g)", weights=None, draws=25)
    (*values, sd), row = fit.summary().estimate, {"x": [0.0]}
    assert sd == pytest.approx(0.4, abs=0.2)
    nodes, weights = np.polynomial.hermite_e.hermegauss(40)
    each_group = MODELS[name][0](values, sd * nodes / values[1])[0]

    def survival(t):
        return each_group(np.asarray(t)[..., None]) @ weights / weights.sum()

    def found(kind, at=None):
        return fit.predict(row, kind, at, intervals="wald").estimate.item()

    assert found("survival", 2) == pytest.approx(survival(2), 1e-6)
    assert survival(found("median")) == pytest.approx(0.5, 1e-6)
    grid = np.linspace(0, 4, 4001)
    assert found("restricted_mean", 4) == pytest.approx(np.trapezoid(survival(grid), grid), 1e-6)
    if fit.family.may_never_fail:
        assert found("cured") == pytest.approx(survival(1e6), 1e-6)
        assert found("quantile", 0.95) == np.inf
        shares = 1 - survival(1e6) + np.array([-0.2, -1e-3, 1e-3])
        *inside, beyond = fit.average("quantile", shares, data=row, intervals="wald").estimate
        assert_allclose(1 - survival(inside), shares[:2], 1e-6)
        assert beyond == np.inf
    later = fit.predict(row, "restricted_mean", 4, given=1, intervals="wald").estimate.item()
    area = np.trapezoid(survival(grid[1000:]), grid[1000:])
    assert later == pytest.approx(1 + area / survival(1), 1e-6)
    slope = np.log(survival(1.9999) / survival(2.0001)) / 2e-4
    assert found("hazard", 2) == pytest.approx(slope, 1e-5)
    assert fit.information_lost().between(0, 1).all()


@pytest.mark.parametrize("name", MODELS)
def test_a_family_is_the_same_when_spelled_or_copied(name):
    family = get_family(name)
    assert get_family(family.spelling) == copy.deepcopy(family) == family
    assert pickle.loads(pickle.dumps(family)) == family


@pytest.mark.parametrize("q", [-0.9, -0.0101, -0.0099, 0, 1e-7, 0.001, 0.0101, 3])
def test_the_generalised_gammas_mean_is_smooth(q):
    with mp.workdps(60):
        a, power = (exact := mp.mpf(q or 1e-15)) ** -2, 0.75 / exact
        wanted = mp.exp(0.3 + mp.loggamma(a + power) - mp.loggamma(a) - power * mp.log(a))
    assert get_family("generalized_gamma").mean(0.3, 0.75, np.float64(q)) == pytest.approx(
        float(wanted), 1e-10
    )


@mp.workdps(120)
@pytest.mark.parametrize("shape", [-3, -SERIES * 1.001, -1e-9, 0, 1e-14, SERIES * 0.999, 0.5, 4])
def test_gompertz_masses_and_slopes_are_exact(shape):
    def precise(lower, upper, log_rate, shape):
        def before(t):
            return mp.exp(log_rate) * (mp.expm1(shape * t) / shape if shape else t)

        if lower == upper:
            return log_rate + shape * lower - before(lower)
        within = before(upper) - before(lower) if upper < np.inf else mp.inf
        return mp.log(-mp.expm1(-within)) - before(lower)

    sets = [(1, 1), (0, 1e-30), (0, 1), (1, 1 + 2**-40), (1, 2), (20, 21), (1, np.inf), (40, 40)]
    found = get_family("gompertz").masses(Bounds(*np.array(sets).T), [-0.5, shape])
    for ends, own in zip(sets, found.T, strict=True):
        wanted = [
            mp.diff(lambda *at, ends=ends: precise(*ends, *at), (-0.5, shape), order)
            for order in [(0, 0), (1, 0), (0, 1)]
        ]
        assert_allclose(own, np.array(wanted, float), 1e-12, 1e-300)


@pytest.mark.parametrize("shape", [0, 1e-5, 0.0019, 0.0021, 2])
def test_the_gompertz_mean(shape):
    wanted = mp.quad(lambda u: mp.exp(-u) / (1 + shape * u), [0, 1, 10, mp.inf])
    assert get_family("gompertz").mean(0.0, np.float64(shape)) == pytest.approx(
        float(wanted), 1e-12
    )


@pytest.mark.parametrize("base", ["weibull", "exponential", "gompertz", "generalized_gamma"])
def test_a_cure_models_curvature_is_that_of_its_slopes(base):
    family, table = cp.families.cured(base), visits("gompertz", 40)
    sets, moving = Bounds(table.lower.values, table.upper.values), range(len(family.parameters))
    eta = list(np.random.default_rng(0).normal(0, 0.2, (len(moving), 40)))
    found, wanted = [*family.bends(sets, eta, moving)], [*Family.bends(family, sets, eta, moving)]
    assert_allclose(found, wanted, 1e-5, 1e-7)


@pytest.mark.slow
def test_a_spline_with_a_cure_fits_better_and_with_no_knots_is_the_weibull(tmp_path):
    (table, expected), weibull = case("cure"), fitted("cure")
    options = {"formulas": {"cure": expected["cure_formula"]}, "method": "mle"}
    fit = partial(cp.fit, expected["formula"], table, **options)
    line = fit(family="cured(spline_hazard(knots=0))")
    with pytest.warns(cp.FitWarning, match="too short"):  # A spline can have a long tail.
        curved = fit(family="cured(spline_hazard(knots=1))")
    assert line.loglik == pytest.approx(weibull.loglik, abs=1e-6) and curved.loglik > line.loglik
    for kind, at in [("cured", None), ("quantile", 0.3), ("restricted_mean", 5)]:
        assert_allclose(
            *(each.predict(table[:3], kind, at).estimate for each in (line, weibull)), 1e-5
        )
    assert_allclose(line.ratios().estimate, weibull.ratios().estimate, 1e-5)
    curved.save(tmp_path / "fit.nc")
    assert cp.load(tmp_path / "fit.nc").family == curved.family
    assert "too short to tell a cure" in render_report(curved)


@pytest.mark.parametrize(
    ("base", "why"),
    [("normal", "positive times"), ("cox", "level off"), ("cured", "already has")],
)
def test_only_positive_times_can_be_cured(base, why):
    with pytest.raises(cp.DataError, match=why):
        cp.families.cured(base)


def mle(family, formula="surv(time, event) ~ 1", **table):
    return cp.fit(formula, table, family=family, method="mle", draws=50)


@pytest.mark.parametrize(("power", "sign"), [(1, r"\+"), (-1, "-")])
def test_a_q_that_runs_away_is_named(power, sign):
    with pytest.raises(cp.NoEstimateError, match=f"Q runs to {sign}infinity"):
        mle("generalized_gamma", "time ~ 1", time=np.arange(1.0, 13) ** power)


@pytest.mark.slow
def test_a_q_that_is_nearly_unbounded_still_has_intervals():
    for seed in range(6):
        time = np.random.default_rng(seed).weibull(1.5, 15)
        with suppress(cp.NoEstimateError):
            summary = mle("generalized_gamma", "time ~ 1", time=time).summary()
            assert np.all((summary.lower < summary.estimate) & (summary.estimate < summary.upper))


def test_a_steep_gompertz_is_found_from_one_inspection_each():
    rng = np.random.default_rng(0)
    time, seen = rng.weibull(12, 300), rng.uniform(0, 4, 300)
    ends = {"a": np.where(time < seen, 0, seen), "b": np.where(time < seen, seen, np.inf)}
    found = mle("gompertz", "interval(a, b) ~ 1", **ends).predict({"row": [0]}, "median")
    assert found.estimate.item() == pytest.approx(np.median(time), abs=0.05)


@pytest.mark.parametrize(("family", "sign"), [("gompertz", "-"), ("cured(weibull)", r"\+")])
def test_a_level_without_events_is_named(family, sign):
    table = case("cure")[0][::8]
    table = table.assign(event=table.event * (1 - table.node4))
    with pytest.raises(cp.NoEstimateError, match=f"node4 runs to {sign}infinity.*right-censored"):
        mle(family, "surv(time, event) ~ node4", **table)


@pytest.mark.parametrize("end", [1.2, np.inf])
def test_data_without_a_plateau_have_no_cured_share(end):
    time = stats.uniform(0.1, 1.2).ppf(np.linspace(0.01, 0.99, 60))
    with pytest.raises(cp.NoEstimateError, match=r"cure runs to 0.*Use the weibull family"):
        mle("cured(weibull)", time=time.clip(max=end), event=time < end)


def test_a_level_in_which_no_one_is_cured_is_named():
    table = case("cure")[0][::5].query("event == 1 or node4 == 0")
    with pytest.raises(cp.NoEstimateError, match=r"cure runs to 0 in .*logit_cure:node4"):
        options = {"family": "cured(weibull)", "formulas": {"cure": "~ node4"}, "method": "mle"}
        cp.fit("surv(time, event) ~ 1", table, **options)


def test_short_follow_up_is_a_problem():
    table = case("cure")[0]
    with pytest.warns(cp.FitWarning, match="too short to tell a cure from a long tail.*near 2,"):
        fit = mle(
            "cured(weibull)", time=table.time.clip(upper=2), event=table.event * (table.time < 2)
        )
    assert len(fit.problems) == 1


def test_survival_within_a_short_follow_up_is_as_precise_as_the_data_make_it():
    rng, row = np.random.default_rng(0), {"row": [0]}
    time = np.where(rng.random(150) < 0.3, np.inf, rng.weibull(1.5, 150))
    with pytest.warns(cp.FitWarning, match="Follow-up is too short"):
        fit = mle("cured(weibull)", time=time.clip(max=1.6), event=time < 1.6)
    assert fit.summary().lower["cure"] == 0 and fit.predict(row, "cured").lower.item() < 0.01
    drawn, exact = (fit.predict(row, "survival", 0.8, intervals=k) for k in (None, "profile"))
    assert_allclose(drawn[["lower", "upper"]], exact[["lower", "upper"]], atol=0.015)


def test_ratios_say_that_they_hold_among_the_uncured():
    fit = fitted("cure")
    at = fit.summary().estimate
    assert fit.ratios().attrs["scale"] == "uncured_hazard"
    assert fit.ratios().estimate.item() == pytest.approx(np.exp(-at.node4 / at.sigma))
    assert fit.ratios("uncured_time").estimate.item() == pytest.approx(np.exp(at.node4))
    with pytest.raises(cp.DataError, match=r"no constant hazard ratios.*'uncured_hazard'"):
        fit.ratios("hazard")
    slopes = fitted("gompertz").summary().estimate.iloc[1:3]
    assert_allclose(fitted("gompertz").ratios("hazard").estimate, np.exp(slopes))
    assert expit(at["logit_cure:Intercept"]) == pytest.approx(
        fit.predict({"treat": ["lev"], "node4": [0]}, "cured").estimate.item()
    )

"""Regressions with competing causes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.polynomial.hermite_e import hermegauss
from numpy.testing import assert_allclose
from scipy import integrate, stats

import coarse_pp as cp
from tests.cases import case
from tests.causes import failures

EXACT = "surv(time, event, cause=mode) ~ x + arm"
VISITS = "interval(lower, upper, cause=mode) ~ x + arm"
NEW = pd.DataFrame({"x": [0.5, -1], "arm": ["p", "q"]})
WALD = {"intervals": "wald"}


def mle(formula, data, family="weibull", **options):
    return cp.fit(formula, data, family=family, method="mle", **options)


def weibulls(values, row, effects=(0, 0)):
    """Return SciPy's distribution of each cause by itself."""
    found = []
    for k, effect in zip("ab", effects, strict=True):
        mu = values[f"{k}:Intercept"] + values[f"{k}:x"] * row["x"] + effect
        mu += values[f"{k}:arm[T.q]"] * (row["arm"] == "q")
        found.append(stats.weibull_min(1 / values[f"{k}:sigma"], scale=np.exp(mu)))
    return found


@pytest.fixture(scope="module")
def data():
    return failures(300, masked=0.2)


@pytest.fixture(scope="module")
def fit(data):
    return mle(EXACT, data)


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("causes", 1),
        ("causes_masked", 1e6),
        pytest.param("causes_masked", 1e-6, marks=pytest.mark.slow),
    ],
)
def test_reference_cases(name, unit):
    table, expected = case(name)
    fit = mle("surv(time, event, cause=cause) ~ age + sex", table.assign(time=table.time * unit))
    assert abs(fit.loglik + table.event.sum() * np.log(unit) - expected["loglik"]) < 1e-6
    summary = fit.summary()
    for key, value in expected["estimates"].items():
        found, error = summary.loc[key.replace("log_", ""), ["estimate", "std_error"]]
        found, error = (np.log(found), error / found) if "log_" in key else (found, error)
        assert abs(found - value - np.log(unit) * ("Intercept" in key)) < 1e-4 * error
        assert abs(error / expected["std_errors"][key] - 1) < 1e-4
    wanted = pd.DataFrame(expected["predictions"])
    rows = pd.DataFrame([*wanted["at"]]).assign(t=wanted.time * unit)
    assert_allclose(fit.predict(rows, "survival", "t", **WALD).estimate, wanted.survival, 1e-6)
    for cause in expected["causes"]:
        found = fit.predict(rows, "incidence", "t", cause=cause, **WALD)
        assert_allclose(found.estimate, wanted[f"incidence_{cause}"], 1e-6)
        assert_allclose(found.std_error, wanted[f"incidence_{cause}_se"], 1e-3)


@pytest.mark.parametrize(
    "family",
    ["weibull", *(pytest.param(f, marks=pytest.mark.slow) for f in ["lognormal", "gompertz"])],
)
def test_known_causes_are_separate_fits(family):
    data = failures(300, seed=1).assign(entry=np.tile([0, 0.3], 150), w=np.tile([1, 2, 3], 100))
    data, options = data[data.time > data.entry], {"weights": "w", "cluster": "site"}
    both = mle("surv(entry, time, event, cause=mode) ~ x", data, family, **options)
    for cause in "ab":
        own = data.assign(own=data["mode"] == cause)
        alone = mle("surv(entry, time, own) ~ x", own, family, **options)
        names = [f"{cause}:{name}" for name in alone.regression.names]
        assert_allclose(both.summary().loc[names].iloc[:, :2], alone.summary().iloc[:3, :2], 1e-4)
        assert_allclose(both.ratios().loc[f"{cause}:x"][:2], alone.ratios().loc["x"][:2], 1e-4)
        for kind in ("hazard", "cumulative_hazard"):
            found = both.predict(NEW, kind, 1.2, given=0.2, cause=cause)
            assert_allclose(
                found.iloc[:, :2], alone.predict(NEW, kind, 1.2, given=0.2).iloc[:, :2], 1e-4
            )


def test_predictions_match_scipy(fit):
    a, b = weibulls(fit.summary().estimate, NEW.iloc[0])

    def found(kind, at=None, **options):
        return fit.predict(NEW[:1], kind, at, **options, **WALD).estimate.iloc[0]

    def survival(t):
        return a.sf(t) * b.sf(t)

    later = integrate.quad(lambda t: a.pdf(t) * b.sf(t), 0.4, 2)[0] / survival(0.4)
    assert_allclose(found("incidence", 2, given=0.4, cause="A"), later, 1e-8)
    assert_allclose(found("incidence", 1, cause="a|b"), 1 - survival(1), 1e-10)
    assert_allclose(survival(found("median")), 0.5, 1e-9)
    assert_allclose(found("restricted_mean", 2), integrate.quad(survival, 0, 2)[0], 1e-6)
    assert_allclose(found("mean"), integrate.quad(survival, 0, np.inf)[0], 1e-6)
    assert_allclose(found("hazard", 1), a.pdf(1) / a.sf(1) + b.pdf(1) / b.sf(1), 1e-10)
    table = fit.predict(NEW, "incidence", [-1, 0, np.inf], **WALD).estimate
    assert table.index.names == ["row", "cause", "at"]
    assert_allclose(table.groupby(["row", "at"]).sum(), [0, 0, 1] * 2, atol=1e-9)


def test_averages_are_of_the_population(fit, data):
    def mean(kind, at, rows=data, **options):
        return fit.predict(rows, kind, at, **options, **WALD).estimate.to_numpy()

    alive = mean("survival", 0.5)
    for kind, at, given in [("incidence", 1, 0.5), ("hazard", 0.5, None)]:
        found = fit.average(kind, at, cause="a", given=given, **WALD).estimate
        assert_allclose(
            found, np.average(mean(kind, at, cause="a", given=given), weights=alive), 1e-4
        )
    found = fit.contrast("arm", "incidence", [1, 2], **WALD).estimate
    p, q = (mean("incidence", 2, data.assign(arm=each), cause="b").mean() for each in "pq")
    assert_allclose(found["q", "b", 2], q - p, 1e-4)


def test_masked_events_are_shared_by_the_hazards(fit, data):
    found, row = fit.cause_probabilities(), data[data["mode"] == "a|b"].iloc[0]
    hazards = [d.pdf(row.time) / d.sf(row.time) for d in weibulls(fit.summary().estimate, row)]
    assert_allclose(found.loc[row.name], hazards / np.sum(hazards))
    assert found[data.event == 0].isna().all(axis=None)
    assert (found.a[data["mode"] == "a"] == 1).all()


def test_scores_and_saving(fit, data, tmp_path):
    fit.save(tmp_path / "fit.nc")
    for copy in (cp.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert str(copy) == str(fit)
        assert_allclose(copy.score(data) * len(data), fit.loglik)
    only = data["mode"] == "b"
    assert_allclose(fit.score(data[only], by_row=True), fit.score(data, by_row=True)[only])
    with pytest.raises(cp.DataError, match="'c', which is not a fitted cause"):
        fit.score(data.replace({"mode": {"b": "c"}}))


@pytest.mark.slow
def test_interval_times_have_the_likelihood_of_scipy(data):
    fit = mle(VISITS, data[:120])
    total, values = 0, fit.summary().estimate
    for _, row in data[:120].iterrows():
        laws = dict(zip("ab", weibulls(values, row), strict=True))
        if not row.event:
            total += sum(each.logsf(row.lower) for each in laws.values())
            continue
        pairs = [(laws[k], laws["ab"[k == "a"]]) for k in row["mode"].split("|")]
        parts = [
            integrate.quad(
                lambda t, f=f, g=g: f.pdf(t) * g.sf(t), row.lower, row.upper, epsabs=1e-11
            )[0]
            for f, g in pairs
        ]
        total += np.log(sum(parts))
    assert abs(fit.loglik - total) < 1e-7


@pytest.mark.slow
def test_weights_order_tests_and_comparisons(fit, data):
    weights = np.tile([1, 3], 150)
    counted = mle(EXACT, data, weights=weights, sigma="~ arm")
    repeated = mle(EXACT, data.loc[data.index.repeat(weights)][::-1], sigma="~ arm")
    assert_allclose(counted.summary().iloc[:, :2], repeated.summary().iloc[:, :2], 1e-5, 1e-7)
    assert "b:log_sigma:arm[T.q]" in counted.summary().index
    smaller = mle("surv(time, event, cause=mode) ~ x", data)
    assert_allclose(fit.test().loc["arm"][:2], [2 * (fit.loglik - smaller.loglik), 2])
    assert cp.compare({"x": smaller, "both": fit}).index[0] == "both"
    with pytest.raises(cp.DataError, match="different causes"):
        cp.compare({"any": mle("surv(time, event) ~ x", data), "each": fit})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda d: d[~(d["mode"].isin(["b", "a|b"]) & (d.arm == "q"))],
            r"b:arm\[T.q\]: the hazard of 'b'",
        ),
        (lambda d: d.replace({"mode": {"b": "b|c", "a|b": "a"}}), "'b' and 'c' are always masked"),
    ],
)
def test_no_estimate(data, change, message):
    with pytest.raises(cp.NoEstimateError, match=message):
        mle(EXACT, change(data))


def test_refusals(fit, data):
    for call, message in [
        (lambda: mle(EXACT, data, "normal"), "positive, continuous times"),
        (lambda: mle(EXACT, data, "poisson"), "not one of counts"),
        (lambda: fit.predict(NEW, "incidence", 1, cause="c"), "no cause 'c'"),
        (lambda: fit.predict(NEW, "incidence"), "kind='incidence', at must be"),
        (lambda: fit.average("median", cause="a"), "first event of any cause"),
        (lambda: mle("surv(time, event) ~ 1", data).average("incidence", 1), "competing causes"),
    ]:
        with pytest.raises(cp.DataError, match=message):
            call()


@pytest.mark.slow
def test_the_pymc_model_has_the_same_likelihood(data):
    import pymc as pm

    rows = data[data.lower > 0][:80].assign(entry=lambda d: 0.1 * (d.site % 2), w=[1, 2] * 40)
    fit = mle(VISITS, rows, truncation=("entry", None), weights="w")
    model, values = fit.model, fit.idata["posterior"].isel(chain=0, draw=0)
    at = {each: values[each.name].to_numpy() for each in model.free_RVs}
    logp = pm.logp(model["observed"], model.rvs_to_values[model["observed"]]).sum()
    assert_allclose(logp.eval(at), fit.idata["log_likelihood"]["observed"][0, 0].sum())
    assert np.all(pm.draw(pm.do(model, at)["observed"], random_seed=0)[:, 0] > rows.entry)


@pytest.mark.slow
def test_unmasked_causes_with_groups_are_separate_mixed_models():
    data = failures(240, seed=2, masked=0, group_sd=0.6)
    fit = mle("surv(time, event, cause=mode) ~ x + (1 | site)", data)
    own = [data.assign(event=data["mode"].eq(cause) & (data.event > 0)) for cause in "ab"]
    a, b = (mle("surv(time, event) ~ x + (1 | site)", each) for each in own)
    assert_allclose(fit.loglik, a.loglik + b.loglik, atol=1e-4)
    assert_allclose(fit.summary().estimate["b:sd(site)"], b.summary().estimate["sd(site)"], 1e-3)


@pytest.mark.slow
def test_group_effects_are_integrated_out_of_each_cause():
    data = failures(240, seed=2, masked=0.1, group_sd=0.4)
    fit = cp.fit(EXACT + " + (1 | site)", data, family="weibull", draws=400, chains=2, seed=1)
    summary = fit.summary()
    for name, truth in {"a:x": 0.5, "b:arm[T.q]": -0.4, "b:sd(site)": 0.4, "b:sigma": 0.5}.items():
        assert abs(summary.estimate[name] - truth) < 3 * summary.std_error[name]
    found = fit.predict(NEW[:1], "incidence", 1, cause="a", draws=True).iloc[0, 0]
    values, (nodes, weights) = {k: v[0, 0] for k, v in fit.draws.items()}, hermegauss(30)
    a, b = weibulls(values, NEW.iloc[0], [values[f"{k}:sd(site)"] * nodes for k in "ab"])
    expected = integrate.quad(lambda t: (a.pdf(t) @ weights) * (b.sf(t) @ weights), 0, 1)[0]
    assert_allclose(found, expected / weights.sum() ** 2, 1e-4)
    assert np.isfinite([fit.loo().elpd, fit.score(data[:20].drop(columns="site"))]).all()


@pytest.mark.slow
@pytest.mark.parametrize("family", ["cox", "proportional_odds", "spline_hazard"])
def test_each_cause_has_its_own_spline(family, tmp_path):
    data, right = failures(300, seed=1), "x + strata(arm)" if family == "cox" else "x + arm"
    both = mle(f"surv(time, event, cause=mode) ~ {right}", data, family)
    total = 0
    for cause, base in zip("ab", both.family.bases, strict=True):
        own = data.assign(own=data["mode"] == cause)
        alone = mle(f"surv(time, own) ~ {right}", own, base.spelling)
        assert base.knots[-1] == own.time[own.own].max()
        assert_allclose(both.ratios().loc[f"{cause}:x"][:2], alone.ratios().loc["x"][:2], 1e-4)
        total += alone.loglik
    assert_allclose(both.loglik, total)
    both.save(tmp_path / "fit.nc")
    found = cp.load(tmp_path / "fit.nc").predict(NEW, "incidence", 1.5, **WALD).estimate
    assert_allclose(
        found.groupby("row").sum(), both.predict(NEW, "cdf", 1.5, **WALD).estimate, 1e-9
    )


@pytest.mark.slow
def test_an_averages_draws_are_close_to_those_of_every_row(data):
    fit = mle(EXACT, data, draws=50)
    found = fit.average("incidence", 1, cause="b", draws=True).to_numpy()[0]
    exact = fit.predict(None, "incidence", 1, cause="b", draws=True).mean().to_numpy()
    assert np.std(found - exact) < 0.03 * exact.std()
    assert abs(np.mean(found - exact)) < 0.03 * exact.std()

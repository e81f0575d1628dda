import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from scipy.special import logsumexp

import coarse_pp as cp
from coarse_pp.results import fit as fit_module
from coarse_pp.results import scores

MODEL = "interval(lower, upper) ~ x"
QUICK = {"method": "map", "draws": 500, "chains": 2, "seed": 1}


def simulated(rows, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2, rows)
    y = np.exp(1.5 + 0.4 * x + 0.4 * rng.normal(size=rows))
    return pd.DataFrame({"x": x, "y": y, "lower": np.floor(y), "upper": np.floor(y) + 1})


def counted(table):
    return table.groupby(["x", "lower", "upper"]).size().rename("n").reset_index()


@pytest.mark.parametrize("method", ["nuts", "map", "mle"])
@pytest.mark.slow
def test_loo_agrees_with_exact_refitting(method):
    # Each refit is a sum over a grid of the mean and log sigma, under flat or the stated priors.
    table = simulated(30)
    mu, sigma = np.meshgrid(np.linspace(2, 10, 201), np.geomspace(0.8, 8, 201))
    law = stats.norm(mu.reshape(-1, 1), sigma.reshape(-1, 1))
    each = np.log(law.sf(table.lower) - law.sf(table.upper) + 1e-300)
    priors, log_prior = None, 0
    if method != "mle":
        priors = {"Intercept": pm.Normal.dist(5, 3), "sigma": pm.LogNormal.dist(1, 1)}
        log_prior = (stats.norm.logpdf(mu, 5, 3) + stats.norm.logpdf(np.log(sigma), 1, 1)).ravel()
    joint = each.sum(axis=1) + log_prior
    exact = logsumexp(joint) - logsumexp(joint[:, None] - each, axis=0)
    fit = cp.fit(
        "interval(lower, upper) ~ 1",
        table,
        family="normal",
        method=method,
        priors=priors,
        draws=4000,  # One row has a Pareto k near 0.7, which makes 1,000 too noisy.
        seed=1,
        progressbar=False,
    )
    found = fit.loo()
    assert found.elpd == pytest.approx(exact.sum(), abs=0.25)
    assert ("normal approximation" in str(found)) == (method != "nuts")


def test_without_weights_the_results_are_arvizs():
    table = simulated(120)
    options = QUICK | {"method": "nuts", "progressbar": False}
    fits = {name: cp.fit(MODEL, table, family=name, **options) for name in ("gamma", "normal")}
    ours, theirs = fits["gamma"].loo(), az.loo(fits["gamma"].idata, pointwise=True)
    assert isinstance(ours, type(theirs))
    for field in ("elpd", "se", "p", "elpd_i", "pareto_k", "good_k"):
        np.testing.assert_allclose(ours[field], theirs[field], rtol=1e-7, atol=1e-9)
    ours = cp.compare(fits)
    theirs = az.compare({name: fit.idata for name, fit in fits.items()}, round_to="none")
    pd.testing.assert_frame_equal(ours, theirs, check_dtype=False, atol=2e-3)


def test_counts_give_the_results_of_the_expanded_table():
    table = simulated(300)
    families = ("lognormal", "weibull", "gamma")
    long = {name: cp.fit(MODEL, table, family=name, **QUICK) for name in families}
    short = {
        name: cp.fit(MODEL, counted(table), family=name, weights="n", **QUICK) for name in families
    }
    pd.testing.assert_frame_equal(cp.compare(short), cp.compare(long), atol=1e-4)
    found = short["gamma"].loo()
    assert found.n_data_points == 300
    assert found.elpd_i.sum() == pytest.approx(long["gamma"].loo().elpd, abs=1e-4)


@pytest.mark.slow
def test_a_weighted_pymc_model_loses_one_person():
    bounds, counts = np.array([[0.0, 1], [1, 2], [2, 3], [5, 6]]), np.array([20, 50, 30, 0])
    draws = np.random.default_rng(0).normal(1.6, 0.08, (2, 300))

    def draws_of(observed, weights):
        with pm.Model():
            dist = pm.Normal.dist(pm.Normal("mu"), 0.8)
            cp.Coarse("y", dist, observed=observed, weights=weights)
            idata = pm.sample_prior_predictive(1, var_names=["mu"])
            idata["posterior"] = az.from_dict({"posterior": {"mu": draws}})["posterior"]
            pm.compute_log_likelihood(idata, progressbar=False)
        return idata

    short, long = draws_of(bounds, counts), draws_of(bounds.repeat(counts, axis=0), None)
    ours, theirs = cp.loo(short), az.loo(long)
    assert (ours.elpd, ours.se, ours.p) == pytest.approx((theirs.elpd, theirs.se, theirs.p))
    assert cp.compare({"a": short, "b": short}).elpd.tolist() == [ours.elpd] * 2
    with pytest.raises(cp.DataError, match="different data"):
        cp.compare({"a": short, "b": long})
    with pytest.raises(cp.DataError, match="compute_log_likelihood"):
        cp.loo(xr.DataTree())


def test_the_score_is_on_the_datas_own_scale():
    table = simulated(60).assign(log_y=lambda table: np.log(table.y))
    options = QUICK | {"method": "mle"}
    days = cp.fit("y ~ x", table, family="lognormal", **options)
    logs = cp.fit("log_y ~ x", table, family="normal", **options)
    # The two fits have different draws. The Jacobian is about 100.
    assert days.loo().elpd == pytest.approx(logs.loo().elpd - table.log_y.sum(), abs=0.25)
    with pytest.raises(cp.DataError, match="different observed sets"):
        cp.compare({"days": days, "logs": logs})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data": simulated(50)[1:]}, "50 and 49 rows"),
        ({"weights": np.full(50, 2)}, "different weights"),
        ({"truncation": (None, 100)}, "different truncation"),
        ({"family": "poisson"}, "not a density"),
    ],
)
def test_fits_of_different_data_are_refused(change, message):
    options = {"data": simulated(50), "family": "gamma", **QUICK}
    with pytest.raises(cp.DataError, match=message):
        cp.compare({"a": cp.fit(MODEL, **options), "b": cp.fit(MODEL, **options | change)})


def test_a_subsample_finds_the_full_result_and_says_so(monkeypatch):
    table = simulated(1200).assign(n=np.tile([1, 2, 9], 400))

    def fits():
        return {
            name: cp.fit("y ~ x", table, family=name, weights="n", **QUICK)
            for name in ("lognormal", "gamma")
        }

    full = cp.compare(fits())
    monkeypatch.setattr(fit_module, "MOST_ROWS", 1000)
    monkeypatch.setattr(scores, "SUBSAMPLE", 200)
    some = fits()
    found, ranked = some["gamma"].loo(), cp.compare(some)
    assert "subsample" in str(found)
    assert abs(found.elpd - full.elpd["gamma"]) < 4 * found.subsampling_se < found.se / 10
    assert abs(ranked.elpd_diff - full.elpd_diff).max() < 4 * ranked.subsampling_dse.max()
    np.testing.assert_allclose(ranked[["se", "dse"]], full[["se", "dse"]], rtol=0.02)


def test_draws_times_rows_are_never_held(monkeypatch):
    monkeypatch.setattr(scores, "BLOCK", 50_000)
    monkeypatch.setattr(fit_module, "BLOCK", 50_000)
    fit = cp.fit(MODEL, simulated(1000), family="lognormal", **QUICK)
    sizes, whole = [], type(fit)._log_likelihood

    def spy(self, rows):
        sizes.append((values := whole(self, rows)).size)
        return values

    monkeypatch.setattr(type(fit), "_log_likelihood", spy)
    fit.loo(), fit.prior_sensitivity()
    assert (max(sizes), sum(sizes)) == (50_000, 2_000_000)


def test_rows_and_fits_that_do_not_vary_have_their_plain_score():
    table = simulated(40)
    table.loc[0, ["lower", "upper"]] = 0, np.inf
    assert cp.fit(MODEL, table, family="gamma", **QUICK).loo().elpd_i[0] == pytest.approx(0)
    held = cp.fit(MODEL, table, family="normal", fixed={"Intercept": 5, "x": 1, "sigma": 2})
    assert (held.loo().elpd, held.loo().p) == pytest.approx((held.loglik, 0))


def test_an_outlier_is_flagged():
    table = simulated(20)
    table.loc[7, "y"] = 200
    found = cp.fit("y ~ x", table, family="normal", **QUICK).loo()
    assert found.warning
    assert found.pareto_k.idxmax() == 7


@pytest.mark.filterwarnings("ignore:DataTree.ds")
def test_prior_sensitivity_is_arvizs_and_finds_a_conflict():
    table = simulated(200)
    options = QUICK | {"family": "lognormal", "priors": {"x": pm.Normal.dist(-0.5, 0.1)}}
    fit = cp.fit(MODEL, table, **options)
    found, theirs = fit.prior_sensitivity(), az.psense_summary(fit.idata, round_to=9)
    theirs = theirs.drop("Intercept at the means")
    pd.testing.assert_frame_equal(found, theirs, check_dtype=False, atol=1e-4, check_like=True)
    assert found.diagnosis["x"] == "potential prior-data conflict"
    short = cp.fit(MODEL, counted(table), weights="n", **options).prior_sensitivity()
    pd.testing.assert_frame_equal(short, found, atol=1e-4)


def test_weak_flat_and_absent_priors():
    table = simulated(200)
    found = cp.fit(MODEL, table, family="lognormal", **QUICK).prior_sensitivity()
    assert set(found.diagnosis) == {"✓"}
    flat = {"Intercept": pm.Flat.dist(), "x": pm.Flat.dist(), "sigma": pm.HalfFlat.dist()}
    found = cp.fit(MODEL, table, family="lognormal", priors=flat, **QUICK).prior_sensitivity()
    assert found.prior.max() < 1e-3
    with pytest.raises(cp.DataError, match="no priors"):
        cp.fit(MODEL, table, family="lognormal", method="mle").prior_sensitivity()


def test_the_display_spells_out_control_characters():
    table = simulated(40).assign(x=lambda table: table.x.map({0: "a", 1: "b\x1b[2J"}))
    assert r"x[T.b\x1b[2J]" in repr(cp.fit(MODEL, table, family="gamma", **QUICK))


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
def test_a_vague_nu_scores_about_as_well_as_the_normal():
    table = pd.DataFrame({"y": stats.t.ppf((np.arange(100) + 0.5) / 100, 15)})
    fits = [cp.fit("y ~ 1", table, family=f, method="mle", seed=1) for f in ("student_t", "normal")]
    assert fits[0].summary().std_error["nu"] > fits[0].summary().estimate["nu"] > 20
    assert fits[0].loo().elpd == pytest.approx(fits[1].loo().elpd, abs=1.5)


@pytest.mark.parametrize("weights", [None, 2, [[2], [1]], [[1, 0, 3]]])
def test_the_sets_of_a_matrix_are_left_out_one_by_one(weights):
    lower, draws = np.arange(6).reshape(2, 3) / 4, np.random.default_rng(0).normal(0, 0.1, (2, 200))
    with pm.Model():
        cp.Coarse("y", pm.Normal.dist(pm.Flat("mu")), bounds=(lower, lower + 1), weights=weights)
        idata = pm.to_inference_data(prior={"mu": draws[0]})
        idata["posterior"] = az.from_dict({"posterior": {"mu": draws}})["posterior"]
        pm.compute_log_likelihood(idata, compile_kwargs={"mode": "FAST_COMPILE"}, progressbar=False)
    normal = stats.norm(draws[..., None])
    each = np.log(normal.cdf(lower.ravel() + 1) - normal.cdf(lower.ravel()))
    each = each.repeat(np.broadcast_to(weights or 1, (2, 3)).ravel(), axis=-1)
    expected = az.loo(az.from_dict({"posterior": {"mu": draws}, "log_likelihood": {"y": each}}))
    found = cp.loo(idata)
    assert (found.elpd, found.se) == pytest.approx((expected.elpd, expected.se))
    assert list(found.elpd_i["row"]) == list(range(6))
    assert cp.compare({"a": idata, "b": idata})["elpd"].tolist() == pytest.approx([found.elpd] * 2)


RAIN, CLOUD = np.array([0, 0.4, 0, 1.5, 0.8, 2.1]), np.linspace(-1, 2, 6)


def rain_model(is_coarse=True):
    """Return a model of values censored at 0, and draws with their log-likelihood."""
    with pm.Model(coords={"day": list("abcdef")}) as model:
        dist = pm.Normal.dist(pm.Flat("slope") * pm.Data("x", CLOUD, dims="day"))
        if is_coarse:
            sets = pm.Data("sets", np.asarray(cp.Limits(lower=0).coarsen(RAIN)))
            cp.Coarse("y", dist, observed=sets, dims="day")
        else:
            pm.Censored("y", dist, lower=0, upper=None, observed=RAIN, dims="day")
        draws = np.random.default_rng(0).normal(1, 0.1, (2, 200))
        idata = pm.to_inference_data(prior={"slope": draws[0]})
        idata["posterior"] = az.from_dict({"posterior": {"slope": draws}})["posterior"]
        return model, pm.compute_log_likelihood(idata, progressbar=False)


@pytest.mark.parametrize("call", [cp.loo, cp.plots.ppc])
@pytest.mark.parametrize(
    ("data", "coords", "named"),
    [
        ({"x": CLOUD + 1}, None, "'x'"),
        ({"x": CLOUD[:3]}, {"day": list("ghi")}, "'x' and 'day'"),
        ({"sets": np.ones((6, 2))}, None, "'y'"),
    ],
)
def test_a_model_whose_data_were_replaced_is_refused(call, data, coords, named):
    model, idata = rain_model()
    pm.set_data(data, coords=coords, model=model)
    with pytest.raises(cp.DataError, match=f"not those that were sampled.*{named}"):
        call(idata, model=model)


def test_a_fits_model_has_the_data_of_its_draws():
    fit = cp.fit("labels(y) ~ 1", {"y": ["a", "b", "a|b", "c", "a"]}, **QUICK)
    expected = cp.loo(fit.idata).elpd
    assert cp.loo(fit.idata, model=fit.model).elpd == pytest.approx(expected)


def test_the_log_likelihood_that_was_computed_last_is_used():
    model, idata = rain_model()
    right = cp.loo(idata).elpd
    idata["log_likelihood"]["y"].values -= 1
    assert cp.loo(idata, model=model).elpd == cp.loo(idata).elpd == pytest.approx(right)
    idata["row_log_likelihood"]["y"].values -= 1
    pm.compute_log_likelihood(idata, model=model, progressbar=False)
    assert cp.loo(idata).elpd == pytest.approx(right)


def test_a_censored_model_is_left_to_arviz_and_scores_the_same():
    draws = {"censored": rain_model(is_coarse=False)[1], "coarse": rain_model()[1]}
    with pytest.raises(cp.DataError, match=r"'censored' plain values.*az\.compare"):
        cp.compare(draws)
    assert az.compare(draws, round_to="none")["elpd_diff"].values == pytest.approx([0, 0], abs=1e-9)
    xr.testing.assert_allclose(
        cp.loo(draws["coarse"]).elpd_i, az.loo(draws["censored"], pointwise=True).elpd_i
    )

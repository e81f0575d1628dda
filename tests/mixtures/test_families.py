"""Mixtures of the families of `cp.fit`, from arrays and from tables. The data are simulated."""

import runpy
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import brentq, minimize
from scipy.special import expit, logit

import coarse_pp as cp
from coarse_pp.mixtures.family.law import FamilyMixture

pytestmark = pytest.mark.filterwarnings("error")
slow = pytest.mark.slow
# For each family: SciPy's form, and two components.
FAMILIES = {
    "normal": (stats.norm, [[0, 1], [6, 1.5]]),
    "logistic": (stats.logistic, [[0, 1], [10, 1.5]]),
    "student_t": (lambda mu, sigma, nu: stats.t(nu, mu, sigma), [[0, 1, 2], [12, 1.5, 1]]),
    "lognormal": (lambda mu, s: stats.lognorm(s, scale=np.exp(mu)), [[0, 0.5], [2.5, 0.6]]),
    "loglogistic": (lambda mu, s: stats.fisk(1 / s, scale=np.exp(mu)), [[0, 0.3], [2.5, 0.3]]),
    "weibull": (lambda mu, s: stats.weibull_min(1 / s, scale=np.exp(mu)), [[0, 0.8], [2.5, 0.25]]),
    "exponential": (lambda mu: stats.expon(scale=np.exp(mu)), [[0], [3]]),
    "gamma": (lambda mu, a: stats.gamma(a, scale=np.exp(mu) / a), [[0, 3], [2.5, 8]]),
    "poisson": (lambda mu: stats.poisson(np.exp(mu)), [[0.5], [2.5]]),
    "negative_binomial": (
        lambda mu, a: stats.nbinom(a, a / (a + np.exp(mu))),
        [[0.8, 2], [3.5, 10]],
    ),
}


def mle(*arguments, **options):
    return cp.fit_mixture(*arguments, method="mle", **options)


def drawn(family, rows=400):
    rng, (make, values) = np.random.default_rng(0), FAMILIES[family]
    return np.where(rng.random(rows) < 0.6, *(make(*own).rvs(rows, rng) for own in values))


def mics(resistant=3.0):
    rng = np.random.default_rng(0)
    steps = np.ceil(
        np.where(rng.random(400) < 0.6, *rng.normal([[-2], [resistant]], 0.9, (2, 400)))
    )
    return pd.DataFrame({"mic": np.where(steps > 5, ">32", (2**steps).astype(str))})


@cache
def of_mics():
    return mle("dilution(mic)", mics(), 2)


def likeliest(minus_loglik, start):
    # Short first steps keep SciPy's parameters in their ranges.
    return minimize(minus_loglik, start, options={"hess_inv0": np.eye(len(start)) / 10_000})


def mixed(method, x, family, rows):
    return sum(w * getattr(FAMILIES[family][0](*own), method)(x) for w, *own in rows)


@slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_censored_and_truncated_fit_maximises_scipys_likelihood(family):
    x, is_count = drawn(family), family in ("poisson", "negative_binomial")
    low, top = np.quantile(x, [0.03, 0.95], method="lower")
    x = x[x > low]
    observed = cp.Intervals(np.minimum(x, top), np.where(x < top, x, np.inf))
    fit = mle(observed, 2, family=family, truncation=(low + is_count, None))

    def minus_loglik(point):
        weight = expit(point[0])
        rows = np.column_stack([[weight, 1 - weight], point[1:].reshape(2, -1)])
        seen = mixed("pmf" if is_count else "pdf", x[x < top], family, rows)
        above, window = mixed("sf", [top - is_count, low], family, rows)
        return len(x) * np.log(window) - np.log(seen).sum() - (x >= top).sum() * np.log(above)

    best = likeliest(minus_loglik, np.append(logit(0.6), FAMILIES[family][1]))
    assert fit.loglik == pytest.approx(-best.fun, abs=1e-4)
    assert_allclose(fit.law.values.ravel(), best.x[1:], rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_distribution_is_scipys(family):
    law = FamilyMixture(family, [0.6, 0.4], FAMILIES[family][1])
    x, rows = law.ppf([0.01, 0.3, 0.9]), law.row.reshape(2, -1)
    assert_allclose(law.cdf(x), mixed("cdf", x, family, rows))
    assert_allclose(law.sf(x), mixed("sf", x, family, rows))
    assert_allclose(law.pdf(x), mixed("pmf" if law.family.discrete else "pdf", x, family, rows))
    assert np.all(law.cdf(x - 1e-6) < [0.01, 0.3, 0.9])
    assert np.all(law.cdf(x + 1e-6) > [0.01, 0.3, 0.9])


def test_the_cut_offs_follow_from_the_estimates():
    fit = of_mics()
    (w0, *low), (w1, *high) = fit.law.row.reshape(2, -1)
    low, high = (FAMILIES["lognormal"][0](*own) for own in (low, high))
    crossing = brentq(lambda x: w0 * low.pdf(x) - w1 * high.pdf(x), low.median(), high.median())
    for table, wanted in [(fit.quantile(0.99, 0), low.ppf(0.99)), (fit.crossing(), crossing)]:
        assert table["lower"].item() < table["estimate"].item() < table["upper"].item()
        assert table["estimate"].item() == pytest.approx(wanted)
    assert fit.ecoff()["estimate"].item() == pytest.approx(2 ** np.ceil(np.log2(low.ppf(0.99))))
    assert fit.law.cdf(fit.quantile(0.7)["estimate"].item()) == pytest.approx(0.7)


def test_a_medians_limits_are_where_the_likelihood_ratio_reaches_its_bound():
    fit = of_mics()
    for limit in fit.quantile(0.5, 0)[["lower", "upper"]].iloc[0]:
        held = mle("dilution(mic)", mics(), 2, fixed={"component0:mu": np.log(limit)})
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(stats.chi2(1).ppf(0.95), abs=0.02)


def test_the_wild_type_is_not_a_wide_component_of_strays_with_a_lower_median():
    readings = ["<=1", "2", "4", "8", "16", "32", ">32"]
    table = {"mic": readings, "n": [47, 186, 2367, 77, 10, 4, 10]}
    fit = mle("dilution(mic)", table, 2, weights="n")
    assert fit.weights[0] < 0.1
    assert fit.ecoff().equals(fit.ecoff(component=1))


def test_weights_order_blanks_and_spellings_change_nothing():
    table = mics().value_counts().reset_index()[::-1]
    table.loc[99] = [None, 5]
    with pytest.warns(cp.FitWarning, match="1 of"):
        fit = mle("dilution(mic) ~ 1", [1, 2, 3], data=table, family="lognormal", weights="count")
    assert_allclose(fit.law.row, of_mics().law.row, atol=1e-5)
    assert_allclose(fit.memberships()[-1], fit.weights)
    assert fit.selection["chosen"].tolist() == [False, True, False]


@slow
def test_units_change_nothing_and_lognormals_are_gaussians_of_the_logs():
    x = drawn("lognormal")
    fit, logs = mle(x * 1e9, 2, family="lognormal"), mle(np.log(x * 1e9), 2)
    assert_allclose(fit.law.row, logs.summary()["estimate"], atol=1e-5)
    assert_allclose(np.log(fit.crossing()["upper"]), logs.crossing()["upper"], atol=1e-3)


@slow
def test_one_component_is_the_fit_of_one_distribution():
    table = pd.DataFrame({"time": (x := drawn("weibull")), "event": x < 12, "entry": x.min() / 2})
    response = "surv(entry, time, event)"
    alone = cp.fit(f"{response} ~ 1", table, family="weibull", method="mle")
    assert mle(response, table, 1, family="weibull").loglik == pytest.approx(alone.loglik)


@slow
def test_tails_that_are_not_heavy_reach_the_normal_limit_with_a_lower_bound():
    x = np.append(np.linspace(-1, 1, 200), np.linspace(9, 11, 100))
    with pytest.warns(cp.FitWarning, match="runs to infinity"):
        fit = mle(x, 2, family="student_t")
    assert fit.loglik == pytest.approx(mle(x, 2).loglik)
    nu = fit.summary().loc["component0:nu"]
    assert 5 < nu["lower"] < nu["estimate"] == np.inf


@slow
def test_a_component_beyond_the_panel_needs_priors_and_is_not_passed_over_in_silence():
    table = mics(resistant=12)
    with pytest.raises(cp.NoEstimateError, match="beyond a limit"):
        mle("dilution(mic)", table, 2)
    with pytest.warns(cp.FitWarning, match="2 components fit better"):
        assert len(mle("dilution(mic)", table, [1, 2]).weights) == 1
    with pytest.warns(cp.FitWarning, match="Only the prior"):
        fit = cp.fit_mixture("dilution(mic)", table, [1, 2], method="map")
    wild = table[table["mic"] != ">32"]
    alone = cp.fit("dilution(mic) ~ 1", wild, family="lognormal", method="mle").summary()
    assert_allclose(fit.law.row[:3], [len(wild) / 400, *alone["estimate"]], atol=0.005)


@pytest.mark.parametrize("family", [None, "poisson"])
@pytest.mark.parametrize("method", ["map", "mle", pytest.param("tournament", marks=slow)])
def test_a_range_does_not_skip_a_component_beyond_a_limit_or_at_zero_in_silence(family, method):
    if family:  # More zeros than any two positive means explain.
        seen, weights, share = np.arange(8), [215, 40, 70, 70, 52, 30, 15, 8], 0.4
    else:
        values = stats.norm.ppf((np.arange(70) + 0.5) / 70)
        seen = cp.Intervals(np.r_[values, 5], np.r_[values, np.inf])
        weights, share = [1] * 70 + [30], 0.7
    with pytest.warns(cp.FitWarning, match="Only the prior|2 components fit better"):
        fit = cp.fit_mixture(seen, [1, 2], weights=weights, family=family, method=method, seed=0)
    assert fit.weights == pytest.approx([share, 1 - share] if method == "map" else [1], abs=0.02)


@slow
def test_the_report_names_no_row_by_its_label(tmp_path):
    table = pd.DataFrame({"y": drawn("weibull", 100)}, [f"patient{at}" for at in range(100)])
    table.iloc[3] = np.nan
    with pytest.warns(cp.FitWarning, match="row patient3"):
        mle("y", table, 2, family="weibull").save(tmp_path / "fit.nc")
    cp.load(tmp_path / "fit.nc").report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "(row 3)" in page
    assert "patient" not in page


def test_a_far_draw_of_a_vague_component_keeps_its_label():
    layout, mode = of_mics().layout, np.array([0.6, -1, 0.5, 0.4, 4, 0.1])
    draw = np.array([0.6, -1, 0.5, 0.4, 30, 0.1])
    assert_allclose(layout.relabelled(np.array([draw, np.roll(draw, 3)]), mode), [draw, draw])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("y ~ x", {"y": [1, 2], "x": [1, 2]}, 2), {}, "no predictors"),
        (("y", 2), {}, "needs its table"),
        (("heaped(y, 1, 5)", {"y": [1, 5]}, 2), {}, "who rounded"),
        (([0, 1, 2], 2), {"family": "weibull"}, "only positive"),
        (([1, 2, 3], 2), {"family": "cox"}, "parametric"),
        ((np.ones((5, 2)), 2), {"family": "gamma"}, "one outcome"),
        (([1, 2, 3], 2), {"fixed": {"weight": 0.5}}, "weights cannot be fixed"),
    ],
)
def test_bad_input_is_refused(arguments, options, message):
    with pytest.raises(cp.DataError, match=message):
        mle(*arguments, **options)


@slow
def test_a_truncated_posterior_is_saved_scored_reported_and_the_same_in_pymc(tmp_path):
    x = drawn("weibull")
    table = pd.DataFrame({"<b>": x[x > 0.1]})
    options = {"family": "weibull", "truncation": (0.1, None)}
    fit = cp.fit_mixture("<b>", table, 2, seed=1, progressbar=False, **options)
    best = mle("<b>", table, 2, **options)
    gaps = (fit.summary()["estimate"] - best.summary()["estimate"]) / best.summary()["std_error"]
    assert gaps.abs().max() < 0.5
    assert fit.loo().elpd == pytest.approx(best.loglik - 5, abs=1)

    fit.save(tmp_path / "fit.nc")
    loaded = cp.load(tmp_path / "fit.nc")
    assert repr(loaded) == repr(fit)
    assert loaded.crossing().equals(fit.crossing())
    assert loaded.loo().elpd == fit.loo().elpd

    model, point = loaded.model, loaded.model.initial_point()
    free = model.compile_fn(model.replace_rvs_by_values([model[n] for n in fit.layout.links]))
    law = fit.layout.law(np.array(free(point)))
    wanted = np.log(mixed("pdf", table["<b>"], "weibull", law.row.reshape(2, -1)) / law.sf(0.1))
    assert model.compile_logp(model.observed_RVs)(point) == pytest.approx(wanted.sum())

    loaded.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "becomes likelier" in page
    assert "for &lt;b&gt;" in page
    curve = cp.plots.mixture(loaded, ax=Figure().subplots()).lines[0].get_xydata()
    assert np.trapezoid(curve[:, 1], np.log(curve[:, 0])) == pytest.approx(1, abs=0.01)


@slow
def test_the_collections_mic_mixture_maximises_scipys_likelihood(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", ["model.py", "mle"])
    found = runpy.run_path(str(Path(__file__).parents[2] / "models/mic_mixture/model.py"))
    edges, counts = np.r_[0, 2.0 ** np.arange(6), np.inf], found["data"]["isolates"].astype(float)

    def minus_loglik(point):
        rows = np.column_stack([expit([point[0], -point[0]]), point[1:].reshape(2, 2)])
        return -counts @ np.log(np.diff(mixed("cdf", edges, "lognormal", rows)))

    best = likeliest(minus_loglik, [3, 0.5, 0.4, 4, 2])
    assert found["fit"].loglik == pytest.approx(-best.fun, abs=1e-5)
    assert found["cutoff"]["estimate"].item() == 4
    assert (tmp_path / "mic_mixture.png").exists()

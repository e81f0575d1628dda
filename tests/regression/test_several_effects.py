"""Answers from modes with several group effects, against closed forms for exact normal rows.

The data are simulated, but for the case `crossed`.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

import coarse_pp as cp
from coarse_pp.inference import profile
from coarse_pp.regression.answers import group_information
from coarse_pp.regression.groups import solution
from coarse_pp.regression.groups.effects import Conditional
from tests.cases import case
from tests.laws import mle

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")

RIGHT = "x + (1 + x | g) + (1 | h)"
CORRELATION = "corr(Intercept, x | g)"
VARIANCES = {"sigma": 0.5, "sd(g)": 0.8, "sd(x | g)": 0.4, CORRELATION: 0.5, "sd(h)": 0.6}
COV = np.array([[0.64, 0.16], [0.16, 0.16]])


@pytest.fixture
def no_profiles(monkeypatch):
    monkeypatch.setattr(profile, "MOST_SECONDS", 0)


def simulated(groups, size, crossed=4, cov=COV, seed=0):
    rng, g = np.random.default_rng(seed), np.arange(groups * size) // size
    x, h = rng.normal(1, 1, len(g)), rng.integers(crossed, size=len(g))
    own = rng.multivariate_normal([0, 0], cov, groups)[g]
    y = 1 + x / 2 + own[:, 0] + own[:, 1] * x + rng.normal(0, 0.5, len(g))
    y += rng.normal(0, 0.6, crossed)[h]
    return pd.DataFrame({"g": g, "h": h, "x": x, "y": y})


def mixed_model(table):
    """Return the design of the effects, and their covariance."""
    by_g, by_h = (pd.get_dummies(table[name]).to_numpy(float) for name in "gh")
    slopes = np.stack([by_g, by_g * table[["x"]].to_numpy()], axis=-1).reshape(len(table), -1)
    cov = np.diag(np.full(slopes.shape[1] + by_h.shape[1], 0.36))
    cov[: slopes.shape[1], : slopes.shape[1]] = np.kron(np.eye(by_g.shape[1]), COV)
    return np.hstack([slopes, by_h]), cov


def test_effects_predictions_and_scores_are_those_of_hendersons_equations(no_profiles):
    table = simulated(8, 5)
    fit, (design, cov) = mle(f"y ~ {RIGHT}", table, fixed=VARIANCES), mixed_model(table)
    every = np.column_stack([np.ones(40), table.x, design])
    prior = np.pad(np.linalg.inv(cov), (2, 0))
    joint = np.linalg.inv(every.T @ every / 0.25 + prior)
    means, effects, own = joint @ every.T @ table.y / 0.25, fit.group_effects(), fit.predict()
    assert_allclose(effects.estimate, means[2:], atol=1e-5)
    assert_allclose(effects.std_error, np.sqrt(np.diag(joint))[2:], rtol=0.05)
    variances = np.sum(every @ joint * every, axis=1)
    assert_allclose(own.estimate, every @ means, atol=1e-5)
    assert_allclose(own.std_error, np.sqrt(variances), rtol=0.05)
    kept = 1 - variances / 0.25
    wanted = stats.norm.logpdf((table.y - every @ means) / kept, 0, 0.5 / np.sqrt(kept))
    assert_allclose(fit.loo().elpd_i, wanted, atol=0.1)
    assert fit.loo().elpd == pytest.approx(wanted.sum(), abs=0.4)


def test_crossed_effects_are_those_of_lme4(no_profiles):
    table, expected = case("crossed")
    effects = mle(expected["formula"], table, draws=25).group_effects().estimate
    for grouping, levels in expected["group_effects"].items():
        assert_allclose(effects[grouping].loc[list(levels)], list(levels.values()), atol=1e-3)


@pytest.mark.slow
def test_few_crossed_groups_widen_the_mean_and_their_effects_as_students_t_does():
    table, expected = case("crossed")
    fit, means = mle(expected["formula"], table), table.groupby("sample").diameter.mean()
    # The six samples' variance dwarfs the others, so they are nearly six exact values.
    least, most = (2 * stats.t.ppf(0.975, df) * means.std() / np.sqrt(df + 1) for df in (5, 4))
    average, effects = fit.average(), fit.group_effects().loc["sample"]
    for found in (average, effects):
        assert (found.upper - found.lower).between(0.93 * least, 1.07 * most).all()
    # Whatever the intercept gains, the effects lose.
    assert fit.predict().std_error.max() < 0.3


def test_a_group_that_is_censored_throughout_has_skewed_slopes():
    table = simulated(6, 4).assign(lower=lambda t: t.y, upper=lambda t: t.y)
    table.loc[:3, ["lower", "upper"]] = -np.inf, 1.0
    fixed = {name: each for name, each in VARIANCES.items() if name != "sd(h)"}
    fixed |= {"Intercept": 1, "x": 0.5, "sigma": 0.2}
    found = mle("interval(lower, upper) ~ x + (1 + x | g)", table, fixed=fixed).group_effects()[:2]
    grid = np.random.default_rng(0).multivariate_normal([0, 0], COV, 200_000)
    mu = 1 + grid[:, :1] + (0.5 + grid[:, 1:]) * table.x[:4].to_numpy()
    shares = softmax(stats.norm.logcdf(1, mu, 0.2).sum(axis=1))
    sds = np.sqrt(shares @ (grid - shares @ grid) ** 2)
    assert_allclose((found.estimate - shares @ grid) / sds, 0, atol=0.2)
    assert_allclose(found.std_error, sds, rtol=0.15)


@pytest.mark.parametrize("has_profile", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_correlation_of_one_leaves_the_effects_uncertain(request, has_profile):
    if not has_profile:
        request.getfixturevalue("no_profiles")
    # Every group has the same noise, so its intercept and slope lie exactly on a line.
    g, x = np.divmod(np.arange(48), 4)
    y = stats.zscore(np.arange(12))[g] * (1 + x / 2) + np.array([1, -1, -1, 1])[x] / 2
    fit = mle("y ~ x + (1 + x | g)", {"g": g, "x": x, "y": y}, draws=250)
    assert fit.summary().estimate[CORRELATION] == 1
    ends = ["lower", "upper"]
    assert fit.summary(intervals="wald").loc[CORRELATION, ends].tolist() == [-1, 1]
    lower, upper = fit.summary().loc[CORRELATION, ends]
    assert (0 < lower < 0.98 if has_profile else lower == -1) and upper == 1
    drawn = fit.idata.posterior[CORRELATION].to_numpy()
    assert np.quantile(drawn, 0.025) < 0.98 and np.mean(drawn == 1) < 0.05
    effects = fit.idata.posterior["1 + x | g"].to_numpy()
    assert np.std(effects[..., 1] - effects[..., 0] / 2) > 0.05


@pytest.mark.parametrize("method", ["mle", pytest.param("map", marks=pytest.mark.slow)])
def test_a_mode_with_very_many_effects_takes_fewer_draws(monkeypatch, no_profiles, method):
    monkeypatch.setattr(solution, "MODE_EFFECT_DRAWS", 8_000)
    monkeypatch.setattr(solution, "MAX_EFFECT_DRAWS", 10_000)
    fit = cp.fit(f"y ~ {RIGHT}", simulated(8, 5), family="normal", method=method, fixed=VARIANCES)
    assert fit.idata.posterior["1 + x | g"].shape == (4, 100, 8, 2)
    assert (fit.group_effects().std_error > 0).all()


@pytest.mark.slow
def test_an_average_draws_no_effects_and_a_file_needs_none(monkeypatch, no_profiles, tmp_path):
    table = simulated(8, 5)
    fit = mle(f"y ~ {RIGHT}", table, draws=25)
    with monkeypatch.context() as patched:
        patched.delattr(Conditional, "draws")
        assert np.isfinite([fit.average().std_error, fit.predict({"x": [0.0]}).std_error]).all()
    # Older files hold draws of the effects.
    older = replace(fit, _effects=list(fit.parameter_draws.effects))
    for at, each in enumerate((fit, older)):
        each.save(tmp_path / f"{at}.nc")
        pd.testing.assert_frame_equal(cp.load(tmp_path / f"{at}.nc").predict(), fit.predict())


@pytest.mark.slow
def test_effects_depend_on_neither_units_nor_the_order_of_rows(no_profiles):
    table = simulated(12, 6).assign(y=lambda t: t.y.clip(0.8))
    first = mle(f"censored(y, lower=0.8) ~ {RIGHT}", table).group_effects()
    other = table[::-1].assign(y=table.y * 1024)
    second = mle(f"censored(y, lower=819.2) ~ {RIGHT}", other).group_effects()
    assert_allclose(second / 1024, first, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("origin", [5, 2000])
def test_intervals_hardly_depend_on_the_origin_of_a_slopes_column(origin):
    table = simulated(15, 6).assign(x=lambda t: t.x - 1)
    near, far = (mle("y ~ x + (1 + x | g)", table.assign(x=table.x + each)) for each in (0, origin))
    for ask in (
        lambda fit: fit.predict(),
        lambda fit: fit.predict(groups="new"),
        lambda fit: fit.average(),
    ):
        found, wanted = ask(far), ask(near)
        assert_allclose(found.upper - found.lower, wanted.upper - wanted.lower, rtol=0.12)
    assert far.loo().elpd == pytest.approx(near.loo().elpd, abs=1)


@pytest.mark.slow
def test_the_loss_is_what_a_fit_to_the_true_values_shows(monkeypatch, no_profiles):
    table = simulated(1000, 8, 40).assign(
        lower=lambda t: np.floor(t.y), upper=lambda t: t.lower + 1
    )
    coarse, exact = (mle(f"{y} ~ {RIGHT}", table) for y in ("interval(lower, upper)", "y"))
    lost = coarse.information_lost()
    assert_allclose(lost, 1 - np.diag(exact.vcov) / np.diag(coarse.vcov), atol=0.05)
    monkeypatch.setattr(group_information, "ENOUGH_ROWS", 2000)
    assert len(group_information._thinned(coarse.regression)) == 2000
    assert_allclose(coarse.information_lost(), lost, atol=0.03)


@pytest.mark.slow
def test_labels_in_groups_lose_the_share_that_is_blank(no_profiles):
    rng, g = np.random.default_rng(0), np.arange(1200) // 12
    logits = rng.normal(0, [0, 0.05, 0.05], (100, 3))[g] + rng.gumbel(size=(1200, 3))
    labels = np.where(np.arange(1200) % 4, np.array([*"abc"])[logits.argmax(axis=1)], "a|b|c")
    fixed = {"b:sd(g)": 0.05, "c:sd(g)": 0.05}
    fit = cp.fit("labels(y) ~ 1 + (1 | g)", {"g": g, "y": labels}, method="mle", fixed=fixed)
    assert_allclose(fit.information_lost(), 0.25, atol=0.01)
    assert len(fit.group_effects()) == 200 and np.isfinite(fit.loo().elpd)

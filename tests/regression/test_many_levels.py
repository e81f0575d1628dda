"""A factor of many levels has a sparse design, which must give what the dense one does."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import coarse_pp as cp
from coarse_pp.data.level_matrix import LevelMatrix
from coarse_pp.formula import design

pytestmark = pytest.mark.filterwarnings("ignore::coarse_pp.errors.FitWarning")
slow = pytest.mark.slow


def table(rows=2500, levels=110, seed=0):
    rng = np.random.default_rng(seed)
    shares = rng.uniform(1, 3, levels)
    g, x = rng.choice(levels, rows, p=shares / shares.sum()), rng.normal(size=rows)
    y = rng.normal(0, 0.3, levels)[g] + x / 2 + rng.normal(size=rows)
    t, end = np.exp(y / 2), rng.exponential(12, rows)
    columns = {"g": [f"s{each:03}" for each in g], "x": x, "year": 2e3 + rng.integers(9, size=rows)}
    columns |= {"y": y, "lo": np.floor(y), "hi": np.floor(y) + 1, "t": np.minimum(t, end)}
    columns |= {
        "event": t < end,
        "k": rng.poisson(np.exp(y / 3 + 1)),
        "h": np.where(x > y, "a", "b"),
    }
    return pd.DataFrame(columns | {"w": rng.integers(1, 3, rows), "size": g % 7 * 1.5})


def fit_dense(monkeypatch, *arguments, **options):
    with monkeypatch.context() as patch:
        patch.setattr(design, "MANY_LEVELS", 10**9)
        for module in ("curvature", "normal_points", "target"):
            patch.setattr(f"coarse_pp.inference.{module}.WIDE", 10**9)
        return cp.fit(*arguments, **options)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("y ~ x + g + year", "normal", {"weights": "w", "fixed": {"sigma": 1, "g[T.s003]": 0}}),
        *(
            pytest.param(*each, marks=slow)
            for each in [
                ("k ~ 0 + g + x", "poisson", {"method": "map", "fixed": {"g[s003]": 1, "x": 0.1}}),
                ("interval(lo, hi) ~ x + g + year", "normal", {"weights": "w"}),
                ("surv(t, event) ~ x + g", "weibull", {"method": "map"}),
                ("surv(t, event) ~ x + g", "cox", {}),
                ("surv(t, event) ~ x + g", "spline_hazard", {}),
                ("y ~ x + g", "normal", {"sigma": "~ g"}),
                ("y ~ x", "normal", {"sigma": "~ g", "truncation": (-9, None)}),
                ("y ~ x + g", "normal", {"cluster": "year"}),
                ("y ~ x + g + (1 | year)", "normal", {}),
                ("y ~ s(x) + g", "normal", {}),
                ("y ~ g:h", "normal", {"method": "map"}),
                ("lo ~ x + g", "ordinal", {}),
                ("labels(h) ~ g + x", None, {"method": "map"}),
            ]
        ),
    ],
)
def test_a_sparse_design_gives_the_dense_fit(monkeypatch, formula, family, options):
    data, options = table(), {"family": family, "method": "mle"} | options
    fit = cp.fit(formula, data, **options)
    dense = fit_dense(monkeypatch, formula, data, **options)
    assert any(isinstance(each.matrix, LevelMatrix) for each in fit.dataset.designs)
    np.testing.assert_allclose(fit.loglik, dense.loglik, rtol=1e-7)
    ours, theirs = fit.summary(), dense.summary()
    columns, errors = ["estimate", "std_error", "lower", "upper"], theirs[["std_error"]].to_numpy()
    assert np.all(np.abs(ours[columns] - theirs[columns]) <= 2e-3 * errors)


def test_a_predictor_that_is_constant_in_each_level_is_named_as_collinear():
    with pytest.raises(cp.NoEstimateError, match=r"size.* are collinear"):
        cp.fit("y ~ x + size + g", table(), family="normal", method="mle")


@slow
@pytest.mark.parametrize("levels", [["s005"], ["s000"], ["s005", "s009"]])
def test_a_level_with_no_event_gets_the_dense_reason(monkeypatch, levels):
    data = table(900).assign(event=lambda data: ~data["g"].isin(levels))
    arguments, options = ("surv(t, event) ~ x + g", data), {"family": "weibull", "method": "mle"}
    with pytest.raises(cp.NoEstimateError) as ours:
        cp.fit(*arguments, **options)
    with pytest.raises(cp.NoEstimateError) as theirs:
        fit_dense(monkeypatch, *arguments, **options)
    assert str(ours.value) == str(theirs.value)


@slow
def test_other_reasons_are_found_by_sparse_linear_programs():
    data = table(900).assign(lo=lambda data: data["x"] - 1, hi=lambda data: data["x"] + 1)
    with pytest.raises(cp.NoEstimateError, match="sigma runs to 0: one fitted line"):
        cp.fit("interval(lo, hi) ~ x + g", data, family="normal", method="mle")
    data = data.assign(event=data.index > 9, z=1.0 * (data.index <= 9))
    with pytest.raises(cp.NoEstimateError, match=r"^z runs to \+infinity"):
        cp.fit("surv(t, event) ~ z + g", data, family="weibull", method="mle")


def test_memory_does_not_grow_with_rows_times_levels():
    data = table(40_000, 300)
    cp.fit("y ~ x", data[:99], family="normal", method="mle").predict(data[:9])
    tracemalloc.start()
    cp.fit("y ~ x + g", data, family="normal", method="mle").predict(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40_000 * 300 * 8 / 3


def test_limits_of_a_normal_mean_are_students():
    from scipy.stats import t

    data = table(3000, 300)
    found = cp.fit("y ~ g", data, family="normal", method="mle").predict(data)
    by_level, df = data.groupby("g")["y"], 3000 - data["g"].nunique()
    means, counts = by_level.transform("mean"), by_level.transform("size")
    reach = t.ppf(0.975, df) * np.sqrt(np.sum((data["y"] - means) ** 2) / df / counts)
    np.testing.assert_allclose(found["upper"] - means, reach, rtol=5e-3)
    np.testing.assert_allclose(means - found["lower"], reach, rtol=5e-3)


@slow
def test_limits_follow_the_skew_of_a_levels_likelihood():
    data = table(6000, 400)
    fit = cp.fit("surv(t, event) ~ x + g", data, family="weibull", method="mle")
    ours, profile, wald = (
        fit.predict(data[:4], "linear", intervals=each)[["lower", "upper"]]
        for each in (None, "profile", "wald")
    )
    # A posterior's limits lie a little further than the likelihood ratio's from Wald's.
    moved = (ours - wald).mean(axis=1) / (profile - wald).mean(axis=1)
    assert moved.between(1, 2).all()
    drawn = fit.predict(data[:200], "linear", draws=True).quantile([0.025, 0.975], axis=1).T
    found = fit.predict(data[:200], "linear")
    gaps = (drawn.to_numpy() - found[["lower", "upper"]]).div(found["std_error"], axis=0)
    assert gaps.mean().abs().max() < 0.05
    survival = fit.predict(data[:50], "survival", at=[1e-30, 0.5, 2, 1e3])
    assert (survival["lower"] <= survival["estimate"]).all()
    assert (survival["estimate"] <= survival["upper"]).all()


@slow
def test_the_rest_of_a_fit_works_on_a_sparse_design(tmp_path):
    data = table(1500)
    fit = cp.fit("interval(lo, hi) ~ x + g", data, family="normal", method="map", draws=100)
    for other in (
        pickle.loads(pickle.dumps(fit)),
        (fit.save(tmp_path / "a.nc"), cp.load(tmp_path / "a.nc"))[1],
    ):
        pd.testing.assert_frame_equal(other.predict(), fit.predict())
        np.testing.assert_array_equal(other.uncertainty.values, fit.uncertainty.values)
    assert np.isfinite(fit.model.compile_logp()(fit.model.initial_point()))
    assert fit.test().loc["g", "df"] == 109
    assert fit.average().iloc[0]["estimate"] == pytest.approx(data["y"].mean(), abs=0.05)


@pytest.mark.parametrize("levels", [60, 150])
def test_the_interval_of_an_average_over_many_levels_stays_about_its_estimate(levels):
    rng = np.random.default_rng(0)
    means = np.exp(rng.normal(0, 0.3, levels)).repeat(10)
    data = pd.DataFrame({"g": np.arange(levels).repeat(10), "t": rng.exponential(means)})
    found = cp.fit("t ~ C(g)", data, family="exponential", method="mle").average().iloc[0]
    # The estimate is the sample's mean, which is unbiased and all but normal.
    assert found["estimate"] == pytest.approx(data["t"].mean(), rel=1e-5)
    reaches = (found[["lower", "upper"]] - found["estimate"]) / found["std_error"]
    np.testing.assert_allclose(reaches, [-1.96, 1.96], atol=0.4)


@slow
def test_partitions_give_the_limits_of_a_sparse_design(tmp_path):
    from tests.regression.distributed.cases import assert_close, both

    data = table(1500)
    found, wanted = both("surv(t, event) ~ x + g", data, family="weibull")
    found.save(tmp_path / "a.nc")
    assert_close(found.predict(data[:20]), wanted.predict(data[:20]), 0.01)
    assert_close(found.average(), wanted.average(), 0.01)
    assert_close(cp.load(tmp_path / "a.nc").average(data=data), wanted.average(), 0.01)


@slow
def test_limits_beside_dozens_of_levels_lean_as_the_profiles_do():
    data = table(900, 70)
    fit = cp.fit("surv(t, event) ~ x + g", data, family="weibull", method="mle")
    ours, profile = (fit.predict(data[:7], "linear", intervals=each) for each in (None, "profile"))
    gaps = (ours - profile)[["lower", "upper"]].div(ours["std_error"], axis=0)
    # Widening for sigma's bias moves the two limits apart, and leaves their middle.
    assert gaps.mean(axis=1).abs().max() < 0.15

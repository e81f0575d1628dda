"""Sensitivity to coarsening that is not at random."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import coarse_pp as cp

COLUMNS = ["estimate", "std_error", "lower", "upper"]


def table(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "arm": np.resize(["a", "b"], rows)})
    data["g"] = np.arange(rows) % 15
    y = 1 + 0.4 * data.x + 0.6 * (data.arm == "b") + rng.normal(size=rows)
    end, count = rng.uniform(0, 15, rows), rng.poisson(np.exp(y / 2))
    return data.assign(
        lower=np.floor(y),
        upper=np.floor(y) + 1,
        time=np.minimum(np.exp(y), end),
        event=np.exp(y) < end,
        least=np.where(paired := rng.random(rows) < 0.6, count // 2 * 2, count),
        most=np.where(paired, count // 2 * 2 + 1, count),
        cause=rng.choice(["u", "v"], rows),
        label=rng.choice(["p", "q", "r", "p|q", "q|r"], rows),
    )


def binned(data=None, right="x + arm", method="mle", **options):
    data = table() if data is None else data
    formula = f"interval(lower, upper) ~ {right}"
    return cp.fit(formula, data, family="normal", method=method, **options)


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("interval(lower, upper) ~ x", "normal", {"method": "mle"}),
        ("interval(lower, upper) ~ x", "normal", {"method": "mle", "cluster": "g"}),
        ("surv(time, event) ~ arm", "weibull", {"method": "map"}),
        ("surv(time, event) ~ arm", "cox", {"method": "mle"}),
        ("surv(time, event, cause=cause) ~ 1", "exponential", {"method": "mle"}),
    ],
)
def test_no_tilt_gives_the_fit_itself_and_a_slight_one_nearly_so(formula, family, options):
    fit = cp.fit(formula, table(), family=family, **options)
    summary, found = fit.summary()[COLUMNS], fit.coarsening_sensitivity(tilts=[1e-3]).table
    same, near = (found.xs(tilt, level="tilt").loc[summary.index] for tilt in (0, 1e-3))
    np.testing.assert_array_equal(same, summary)
    gaps = (near - summary).abs().div(summary["std_error"], axis=0).to_numpy()
    assert 0 < gaps.max() < 0.01


@pytest.mark.parametrize("tilt", [-1.5, 3])
def test_pairs_of_counts_match_the_likelihood_of_the_selection_model(tilt):
    data = table()
    fit = cp.fit("interval(least, most) ~ x", data, family="poisson", method="mle")

    def loss(point):
        law = stats.poisson(np.exp(point[0] + point[1] * data.x))
        higher = np.exp(tilt) * law.pmf(data.most) * (data.most > data.least)
        return -np.log(law.pmf(data.least) + higher).sum()

    best = optimize.minimize(loss, [0, 0], method="Nelder-Mead", options={"xatol": 1e-8}).x
    steps = 1e-3 * np.eye(2)
    curvature = [
        [sum(s * t * loss(best + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    errors = np.sqrt(np.diag(np.linalg.inv(np.array(curvature) / 4e-6)))
    found = fit.coarsening_sensitivity(["Intercept", "x"], [tilt]).table.xs(tilt, level="tilt")
    np.testing.assert_allclose(found["estimate"], best, atol=1e-3 * errors.min())
    np.testing.assert_allclose(found["std_error"], errors, rtol=2e-3)


def test_censored_times_move_as_under_a_smooth_tilt_of_their_ranks():
    data, tilt = table(), 2
    fit = cp.fit("surv(time, event) ~ 1", data, family="exponential", method="mle")
    untilted, ranks = fit.summary()["estimate"].item(), (np.arange(20_000) + 0.5) / 20_000

    def loss(level):
        # What is left of a life is exponential too, so each censored row gains the same factor.
        fitted = -np.expm1(np.exp(level - untilted) * np.log1p(-ranks))
        gain = (~data.event).sum() * np.log(np.exp(tilt * fitted).mean())
        return data.event.sum() * level + data.time.sum() * np.exp(-level) - gain

    moved = optimize.minimize_scalar(loss, (1, 2)).x - untilted
    found = fit.coarsening_sensitivity(tilts=[tilt]).table.at[("Intercept", tilt), "estimate"]
    assert found - untilted == pytest.approx(moved, rel=0.03)


@pytest.mark.parametrize("family", ["normal", "lognormal", "gamma", "poisson"])
@pytest.mark.parametrize("seed", range(2))
def test_extreme_tilts_reach_the_bounds_of_the_mean(family, seed):
    rng = np.random.default_rng(seed)
    edges = np.array([0, 2, 5, 9, 20, 400])  # The fit thinks the last edge very remote.
    at = np.searchsorted(edges, rng.gamma(2, 4, 40).clip(max=399)) - 1
    data = pd.DataFrame({"lower": edges[at], "upper": edges[at + 1], "n": rng.integers(1, 9, 40)})
    data.loc[:5, "lower"] = data["upper"]
    fit = cp.fit("interval(lower, upper) ~ 1", data, family=family, method="mle", weights="n")
    tilts, (least, most) = [-1e4, -30, -3, 3, 30, 1e4], fit.bounds().loc["mean"]
    means = fit.coarsening_sensitivity(tilts=tilts).table.loc["sample mean", "estimate"]
    assert means.is_monotonic_increasing
    np.testing.assert_allclose(means.iloc[[0, -1]], [least, most], atol=2e-3 * (most - least))


def test_an_extreme_tilt_is_the_fit_to_the_ends():
    data = table()
    found = binned(data).coarsening_sensitivity(tilts=[1e4]).table.xs(1e4, level="tilt")
    ends = binned(data.assign(lower=data.upper)).summary()[COLUMNS[:2]]
    np.testing.assert_allclose(found.loc[ends.index, COLUMNS[:2]], ends, atol=2e-4)


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("interval(lower, upper)", "normal"),
        ("heaped(heap, 1, 5)", "poisson"),
        ("delay(0 * g, 1 + g % 4, most + 2, most + 3)", "gamma"),
    ],
)
def test_the_sample_mean_is_that_of_the_imputed_values(response, family):
    data = table(60).eval("heap = most + 3")
    data["heap"] = data["heap"].where(data.arm == "a", (data["heap"] + 2) // 5 * 5)
    fit = cp.fit(f"{response} ~ 1", data, family=family, method="mle")
    means = fit.impute(400, seed=0).mean(axis=1)
    row = fit.coarsening_sensitivity("sample mean", []).table.loc[("sample mean", 0)]
    assert row["estimate"] == pytest.approx(means.mean(), abs=4 * means.std() / 400**0.5)
    assert row["std_error"] == pytest.approx(means.std(), rel=0.15)


def test_an_interval_ends_at_the_null_under_its_tipping_point():
    fit = cp.fit("surv(time, event) ~ arm + g", table(), family="weibull", method="mle")
    options = {"of": lambda each: each.ratios("hazard"), "where": {"arm": "b"}}
    found = fit.coarsening_sensitivity(**options)
    assert (found.null, found.tipping_points["g"]) == (1, 0)
    tip = fit.coarsening_sensitivity(null=0.6, **options).tipping_points["arm[T.b]"]
    assert tip < 0  # Shorter lives in the better arm shrink its gain.
    there = fit.coarsening_sensitivity(tilts=[tip], **options).table.loc[("arm[T.b]", tip)]
    assert there["upper"] == pytest.approx(0.6, abs=1e-3)
    assert np.isnan(binned().coarsening_sensitivity("sigma").tipping_points["sigma"])


def test_results_depend_on_neither_units_nor_order_nor_the_counting_of_rows():
    data = table(60).assign(n=np.resize([1, 3], 60))
    options = {"of": "arm[T.b]", "tilts": [2], "where": {"arm": "b"}}
    counted = binned(data, weights="n").coarsening_sensitivity(**options).table
    long = data.loc[data.index.repeat(data.n)][::-1].copy()
    long[["lower", "upper"]] = long[["lower", "upper"]] * 1e3 + 1e6
    options["where"] = (long.arm == "b").to_numpy()
    spread = binned(long).coarsening_sensitivity(**options).table
    np.testing.assert_allclose(spread[COLUMNS[:2]] / 1e3, counted[COLUMNS[:2]], rtol=1e-4)


def test_exact_values_do_not_move():
    data = table()
    found = binned(data.assign(lower=data.upper)).coarsening_sensitivity("x").table
    assert len(found) > 1
    assert len(found.drop_duplicates()) == 1


def test_a_coarse_predictor_is_tilted_to_its_limit():
    data = table(60)
    dose = np.exp(data.x).clip(0.7)
    data = data.assign(dose=dose, typed=dose.astype(str).where(dose > 0.7, "<0.7"))
    options = {"family": "normal", "method": "mle"}
    fit = cp.fit("lower ~ log(typed)", data, coarse={"typed": "lognormal"}, **options)
    found = fit.coarsening_sensitivity("log(typed)", [1e4]).table.iloc[-1]
    limit = cp.fit("lower ~ log(dose)", data, **options).summary().loc["log(dose)"]
    np.testing.assert_allclose(found[COLUMNS[:2]], limit[COLUMNS[:2]].astype(float), rtol=2e-3)


def test_a_favoured_label_reaches_the_bounds_of_its_share():
    fit = cp.fit("labels(label) ~ x", table(), method="mle")
    found = fit.coarsening_sensitivity(tilts=[-50, 50], label="q").table.loc["sample mean"]
    np.testing.assert_allclose(found["estimate"][[-50, 50]], fit.bounds().loc["q"])
    with pytest.raises(cp.DataError, match="name the one that a tilt favours"):
        fit.coarsening_sensitivity()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"of": "z"}, "no parameter 'z'"),
        ({"of": lambda fit: 3}, "must return a table"),
        ({"tilts": [np.nan]}, "tilts= takes"),
        ({"tilts": np.arange(1000)}, "at most 200"),
        ({"where": {"arm": "c"}}, "No fitted row has arm = 'c'"),
        ({"where": {"g": 1}}, "does not use a column 'g'"),
        ({"where": [True]}, "for each row"),
        ({"label": "a"}, "of a fit of labels"),
        ({"where": (table().arm == "a").sort_values()}, "in another order"),
        ({"null": [0, 1]}, "one finite number"),
        ({"null": np.nan}, "one finite number"),
        ({"of": 3}, "of= takes"),
        ({"of": []}, "of= takes"),
        ({"of": table()}, "of= takes"),
        ({"column": "x"}, "neither the outcome nor a coarse predictor"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(cp.DataError, match=message):
        binned().coarsening_sensitivity(**options)


@pytest.mark.slow
def test_a_strong_prior_holds_under_every_tilt_after_saving(tmp_path):
    import pymc as pm

    fit = binned(right="1", method="nuts", priors={"Intercept": pm.Normal.dist(1.3, 0.02)}, seed=1)
    fit.save(tmp_path / "fit.nc")
    found = cp.load(tmp_path / "fit.nc").coarsening_sensitivity("Intercept", [1e4]).table
    data = table()
    priors = {"Intercept": pm.Normal.dist(1.3, 0.02)}
    ends = binned(data.assign(lower=data.upper), "1", "map", priors=priors).summary()
    assert found["estimate"].iloc[-1] == pytest.approx(ends["estimate"].iloc[0], abs=0.002)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
@pytest.mark.parametrize(("term", "method"), [("(1 | g)", "mle"), ("(1 + x | g)", "nuts")])
def test_groups_are_tilted_too(term, method):
    data = table()
    data[["lower", "upper"]] = data[["lower", "upper"]].add(data.g % 3, axis=0)
    fit = binned(data, f"x + {term}", method, seed=0)
    found = fit.coarsening_sensitivity(lambda each: each.average(), [1e4]).table["estimate"]
    ends = binned(data.assign(lower=data.upper), f"x + {term}", method, seed=0).average().iloc[0]
    assert found.iloc[-1] == pytest.approx(ends["estimate"], abs=0.25 * ends["std_error"])


def test_a_tipping_point_does_not_depend_on_the_tilts_that_were_asked_for():
    fit = binned()
    options = {"of": "arm[T.b]", "where": {"arm": "b"}}
    options["null"] = fit.summary().at["arm[T.b]", "lower"] - 0.15
    close, far = (
        fit.coarsening_sensitivity(tilts=tilts, **options).tipping_points.item()
        for tilts in (np.linspace(-3, 0, 7), [-1000, 1000])
    )
    assert far == pytest.approx(close, abs=0.03)


def test_answers_that_share_a_name_are_told_apart():
    rows = table().iloc[[0, 0, 1]]
    found = binned().coarsening_sensitivity(lambda each: each.predict(rows), [1])
    assert found.tipping_points.index.tolist() == ["0 (1)", "0 (2)", "1"]
    assert "0 (2)" in repr(found)

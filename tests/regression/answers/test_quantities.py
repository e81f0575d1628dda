"""Each kind of prediction and average, against SciPy's distributions and direct sums."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, stats

import coarse_pp as cp
from tests.laws import COUNTS, LAWS, fitted_law, mle, simulate

FORMULA = "interval(lower, upper) ~ x"
QUICK = ("normal", "weibull", "poisson")
NEW = pd.DataFrame({"x": [-1.0, 0.5], "age": [1.0, 2.0], "next": [2.0, 5.0]})


def slow(family):
    return pytest.param(family, marks=pytest.mark.slow)


@pytest.fixture(scope="module", params=[each if each in QUICK else slow(each) for each in LAWS])
def fitted(request):
    table = simulate(request.param, 600, 0)
    fit = mle(FORMULA, table, request.param)
    return fit, table, partial(fitted_law, fit)


def restricted(survival, at, given, is_count):
    """Return the mean of min(value, at) among values above `given`."""
    if is_count:
        return given + survival(np.arange(given, min(at, 3000))).sum() / survival(given)
    return given + integrate.quad(survival, given, at, epsabs=0)[0] / survival(given)


def features(survival, density, at, given, is_count):
    def quantile(share):
        if is_count:
            return np.argmax(survival(np.arange(3000)) <= survival(given) * (1 - share))
        return optimize.brentq(lambda y: survival(y) - survival(given) * (1 - share), given, 1e4)

    ratio, mean = survival(at) / survival(given), restricted(survival, np.inf, given, is_count)
    return {
        ("survival", at): ratio,
        ("cdf", at): 1 - ratio,
        ("cumulative_hazard", at): -np.log(ratio),
        ("hazard", at): density(at) / survival(at - is_count),
        ("restricted_mean", at): restricted(survival, at, given, is_count),
        ("mean", None): mean,
        ("remaining_life", None): mean - given,
        ("median", None): quantile(0.5),
        ("quantile", 0.9): quantile(0.9),
        ("remaining_life", 0.9): quantile(0.9) - given,
    }


def density_of(law):
    return law.pmf if hasattr(law.dist, "pmf") else law.pdf


def test_each_kind_given_the_life_so_far(fitted):
    fit, _, law_at = fitted
    law, is_count = law_at(0.5), fit.family.name in COUNTS
    for (kind, at), wanted in features(law.sf, density_of(law), 3, 1, is_count).items():
        found = fit.predict(NEW, kind, at, given=1).iloc[1]
        assert found.estimate == pytest.approx(wanted, rel=1e-6), kind
        assert found.lower <= found.estimate <= found.upper, kind


def test_columns_give_each_row_its_own_times(fitted):
    fit = fitted[0]
    for kind in ("survival", "restricted_mean", "hazard"):
        found = fit.predict(NEW, kind, "next", given="age")
        for row in NEW.itertuples():
            alone = fit.predict(NEW.loc[[row.Index]], kind, row.next, given=row.age)
            np.testing.assert_allclose(found.loc[[row.Index]], alone, rtol=1e-3)


def test_a_restricted_mean_from_the_start_and_the_linear_predictor(fitted):
    fit, _, law_at = fitted
    law, at = law_at(0.5), fit.summary()["estimate"]
    wanted = law.expect(lambda y: y, ub=2) + 2 * law.sf(2)
    assert fit.predict(NEW, "restricted_mean", 2).estimate[1] == pytest.approx(wanted, rel=1e-6)
    linear = fit.predict(NEW, "linear").iloc[1]
    assert linear.estimate == pytest.approx(at["Intercept"] + at["x"] / 2)
    assert linear.std_error == pytest.approx(np.sqrt([1, 0.5] @ fit.vcov.iloc[:2, :2] @ [1, 0.5]))


def test_an_average_is_a_feature_of_the_mixture_of_the_rows(fitted):
    fit, table, law_at = fitted
    law, is_count = law_at(table.x.to_numpy()), fit.family.name in COUNTS

    def mixed(function):
        return lambda y: function(np.asarray(y)[..., None]).mean(axis=-1)

    survival = mixed(law.sf)
    for (kind, at), wanted in features(survival, mixed(density_of(law)), 3, 1, is_count).items():
        assert fit.average(kind, at, given=1).estimate.item() == pytest.approx(wanted, rel=1e-5), (
            kind
        )
    assert fit.average().estimate.item() == pytest.approx(law.mean().mean(), rel=1e-6)
    median = fit.average("median").estimate.item()
    assert survival(median) <= 0.5 + 1e-6
    assert survival(median - max(is_count, 1e-4)) > 0.5
    if fit.family.floor == 0:
        mean_of_least = restricted(lambda y: survival(y) ** 2, np.inf, -is_count, is_count)
        gini = 1 - mean_of_least / law.mean().mean()
        assert fit.average("gini").estimate.item() == pytest.approx(
            gini, rel=2e-3 if is_count else 1e-5
        )


@pytest.mark.parametrize(
    ("family", "gini"),
    [
        ("lognormal", lambda sigma: 2 * stats.norm.cdf(sigma / np.sqrt(2)) - 1),
        ("loglogistic", lambda sigma: sigma),
        ("weibull", lambda sigma: 1 - 2**-sigma),
    ],
)
@pytest.mark.parametrize("sigma", [0.01, 0.9])
def test_the_gini_coefficient_has_its_closed_forms(family, gini, sigma):
    fit = mle("y ~ 1", {"y": [1e6, 1.01e6]}, family, fixed={"sigma": sigma})
    assert fit.average("gini").estimate.item() == pytest.approx(gini(sigma), rel=1e-6)


@pytest.mark.parametrize("seed", range(6))
def test_averages_over_awkward_rows_are_those_of_the_rows_themselves(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([8, 300, 5000]))
    table = pd.DataFrame({"x": rng.lognormal(0, 1 + seed % 2, size), "z": rng.normal(size=size)})
    table["site"], table["n"] = np.resize(["a", "b"], size), rng.integers(1, 9, size)
    table["y"] = np.exp(np.log1p(table.x) + rng.normal(0, 0.1 + 0.2 * (seed % 3), size))
    table.loc[0, "z"] = np.nan
    sigma = [None, "~ site", "~ z"][seed % 3] if size > 8 else None
    with pytest.warns(cp.FitWarning, match="left out"):
        fit = mle("y ~ log1p(x) + z + site", table, "lognormal", weights="n", sigma=sigma)
    for kind, at in (("survival", 2.0), ("restricted_mean", 3.0), ("mean", None)):
        rows = fit.predict(kind=kind, at=at, intervals="wald").estimate
        weights = table.n * rows.notna()
        wanted = (rows * weights).groupby(table.site).sum() / weights.groupby(table.site).sum()
        np.testing.assert_allclose(fit.average(kind, at, by="site").estimate, wanted, rtol=1e-5)


@pytest.fixture(scope="module")
def arms():
    table = simulate("weibull", 240, 3, group_sd=0.4)
    return table.assign(
        arm=np.resize(["b", "a", "c"], 240), dose=np.arange(240) % 2, ward=table.g % 2
    )


def test_contrasts_compare_each_level_with_the_reference(arms):
    fit = mle(f"{FORMULA} + C(arm, Treatment('b')) + dose", arms, "weibull")
    levels = fit.average("median", setting={"arm": ["b", "a", "c"]}).estimate
    found = fit.contrast("arm", "median")
    assert found.estimate.to_dict() == pytest.approx((levels - levels["b"])[1:].to_dict())
    # With a log link, every ratio of medians or means is the time ratio.
    ratio = fit.contrast("dose", "median", scale="ratio", by="arm")
    np.testing.assert_allclose(
        ratio.iloc[:, :2], [fit.ratios("time").loc["dose"][:2]] * 3, rtol=1e-4
    )
    assert ratio.index.tolist() == [("a", 1), ("b", 1), ("c", 1)]
    step = fit.contrast({"x": (1, 3)}, "linear", setting={"dose": [0, 1]})
    np.testing.assert_allclose(step.estimate, 2 * fit.summary().estimate["x"])


def test_a_column_outside_the_formula_splits_the_table_that_is_passed(arms):
    fit = mle(FORMULA, arms, "weibull")
    with pytest.raises(cp.DataError, match="pass the table as data="):
        fit.average(by="ward")
    found = fit.average(by=["ward", "dose"], data=arms)
    wanted = fit.predict().estimate.groupby([arms.ward, arms.dose]).mean()
    pd.testing.assert_series_equal(found.estimate, wanted, rtol=1e-6)


@pytest.mark.parametrize("family", [slow("weibull"), "lognormal", slow("poisson")])
def test_group_effects_are_integrated_out_of_the_new_kinds(family):
    table = simulate(family, 120, 3, group_sd=0.6)
    fit = mle(f"{FORMULA} + (1 | g)", table, family, draws=50)
    at, (nodes, weights) = fit.summary().estimate, np.polynomial.hermite_e.hermegauss(80)
    law = LAWS[family](at["Intercept"] + at["x"] / 2 + at["sd(g)"] * nodes, at.get("sigma"), None)

    def mixed(function):
        return lambda y: function(np.asarray(y)[..., None]) @ weights / weights.sum()

    wanted = features(mixed(law.sf), mixed(density_of(law)), 3, 1, family in COUNTS)
    for kind, point in [("hazard", 3), ("restricted_mean", 3), ("median", None), ("cdf", 3)]:
        found = fit.predict({"x": [0.5]}, kind, point, given=1)
        assert found.estimate.item() == pytest.approx(wanted[kind, point], rel=1e-5), kind
        found = fit.average(kind, point, given=1, setting={"x": 0.5})
        assert found.estimate.item() == pytest.approx(wanted[kind, point], rel=1e-5), kind
    own = fit.predict().estimate.groupby(table.g).mean()
    np.testing.assert_allclose(fit.average(by="g").estimate, own, rtol=1e-6)


def test_a_posterior_answers_from_its_draws(arms):
    fit = cp.fit(f"{FORMULA} + dose", arms, family="weibull", seed=1, progressbar=False)
    draws = {name: each.ravel()[:, None] for name, each in fit.draws.items()}
    mu = draws["Intercept"] + draws["x"] * arms.x.to_numpy()
    low, high = (
        LAWS["weibull"](mu + each * draws["dose"], draws["sigma"], None) for each in (0, 1)
    )
    wanted = (high.sf(3) - low.sf(3)).mean(axis=1)
    np.testing.assert_allclose(
        fit.contrast("dose", "survival", 3, draws=True).iloc[0], wanted, atol=1e-5
    )
    found = fit.contrast("dose", "survival", 3).iloc[0]
    ends = np.quantile(wanted, [0.025, 0.975])
    np.testing.assert_allclose(found, [wanted.mean(), wanted.std(), *ends], atol=2e-4)
    ratios = np.exp(-draws["x"] / draws["sigma"])
    assert fit.ratios().estimate["x"] == pytest.approx(np.median(ratios), rel=1e-3)
    assert fit.derive(lambda p: p["shape"], side="lower").lower.item() == pytest.approx(
        np.quantile(1 / draws["sigma"], 0.05), rel=1e-3
    )
    np.testing.assert_allclose(np.sqrt(np.diag(fit.vcov)), fit.summary().std_error[:4])
    assert fit.test().p_value["x"] < 1e-6 < 0.01 < fit.test().p_value["dose"]
    masses = LAWS["weibull"](mu + draws["dose"] * arms.dose.to_numpy(), draws["sigma"], None)
    wanted = np.log((masses.cdf(arms.upper) - masses.cdf(arms.lower)).mean(axis=0)).mean()
    assert fit.score(arms) == pytest.approx(wanted, abs=2e-3)


def test_terms_are_tested_without_the_interactions_that_contain_them(arms):
    def loglik(terms, sigma="~ dose"):
        return mle(f"interval(lower, upper) ~ {terms}", arms, "weibull", sigma=sigma).loglik

    found = mle("interval(lower, upper) ~ x * arm", arms, "weibull", sigma="~ dose").test()
    wanted = {
        "x": loglik("x + arm") - loglik("arm"),
        "arm": loglik("x + arm") - loglik("x"),
        "x:arm": loglik("x * arm") - loglik("x + arm"),
        "log_sigma:dose": loglik("x * arm") - loglik("x * arm", None),
    }
    assert (found.statistic / 2).to_dict() == pytest.approx(wanted, abs=1e-6)
    assert found.df.tolist() == [1, 2, 2, 1]


def test_the_score_of_the_fitted_rows_is_the_log_likelihood(arms, tmp_path):
    table = arms.assign(n=1 + arms.dose, entry=arms.lower / 2, y=np.where(arms.y < 1, "ND", arms.y))
    options = {"weights": "n", "truncation": ("entry", None), "nondetect": 1}
    mle("y ~ x + arm", table, "weibull", **options).save(tmp_path / "fit.nc")
    fit = cp.load(tmp_path / "fit.nc")
    assert fit.score(table) == pytest.approx(fit.loglik / table.n.sum())
    rows = fit.score(table.assign(x=table.x.mask(table.index == 2))[:3], by_row=True)
    np.testing.assert_allclose(rows, [*fit.score(table, by_row=True)[:2], np.nan])


def test_labels_have_the_same_answers():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"vote": rng.choice(["a", "b", "c", "ab"], 300), "sex": ["f", "m"] * 150})
    fit = cp.fit("labels(vote) ~ sex", table, taxonomy={"ab": ["a", "b"]}, method="mle")
    rows = fit.predict({"sex": ["f", "m"]}).estimate
    np.testing.assert_allclose(fit.contrast("sex").estimate, rows[1] - rows[0])
    np.testing.assert_allclose(fit.shares().estimate, (rows[0] + rows[1]) / 2)
    odds = rows[1, "c"] / rows[1, "a"] / (rows[0, "c"] / rows[0, "a"])
    assert fit.ratios("odds").estimate["c:sex[T.m]"] == pytest.approx(odds)
    null = cp.fit("labels(vote) ~ 1", table, taxonomy={"ab": ["a", "b"]}, method="mle")
    assert fit.test().loc["sex"].tolist()[:2] == pytest.approx([2 * (fit.loglik - null.loglik), 2])
    assert fit.score(table) == pytest.approx(fit.loglik / 300)
    with pytest.raises(cp.DataError, match="only to a numeric outcome"):
        fit.score(table, truncation=(0, None))


def test_derive_takes_several_numbers_and_any_kind_of_fit(arms):
    fit = mle(FORMULA, arms, "weibull")
    found = fit.derive(
        lambda p: {"slope": p["x"], "top": max(p["x"], p["sigma"])}, intervals="wald"
    )
    wanted = fit.summary(intervals="wald").loc["x", found.columns]
    np.testing.assert_allclose(found.loc["slope"], wanted.astype(float))
    assert found.estimate["top"] == fit.summary().estimate[["x", "sigma"]].max()
    mixture = cp.fit_mixture(cp.Intervals(arms.x, arms.x + 0.1), 1, method="mle")
    name = next(name for name in mixture.draws if "mean" in name)
    assert mixture.derive(lambda p: 2 * p[name]).std_error.item() == pytest.approx(
        2 * mixture.summary().std_error[name]
    )
    assert mixture.aic == pytest.approx(4 - 2 * mixture.loglik)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda fit: fit.predict(kind="gini"), "average"),
        (lambda fit: fit.predict(kind="remaining_life"), "needs given="),
        (lambda fit: fit.predict(kind="survival", at="age"), "pass the table"),
        (lambda fit: fit.predict(NEW, "quantile", "age"), "the column 'age'"),
        (lambda fit: fit.predict(side="left"), "no side 'left'"),
        (lambda fit: fit.predict(draws=100), "True or False"),
        (lambda fit: fit.average("survival", at="x"), "needs numbers"),
        (lambda fit: fit.average(setting={"z": 1}), "does not use a column 'z'"),
        (lambda fit: fit.contrast("x"), "Say which values"),
        (lambda fit: fit.contrast({"x": [1]}), "two or more"),
        (lambda fit: fit.contrast({"x": [1, 2]}, scale="odds"), "no scale 'odds'"),
        (lambda fit: fit.ratios("odds"), "no constant odds ratios. It has those of 'hazard'"),
        (lambda fit: fit.derive(lambda p: p["sigam"]), "Did you mean 'sigma'"),
        (lambda fit: fit.derive(lambda p: "one"), "must return a number"),
        (lambda fit: fit.derive(lambda p: np.log(-p["sigma"])), "gives no number"),
    ],
)
def test_a_bad_question_is_refused_with_its_cause(arms, ask, message):
    with pytest.raises(cp.DataError, match=message):
        ask(mle(FORMULA, arms[:60], "weibull"))


def test_a_hazard_ratio_is_refused_where_it_is_not_constant(arms):
    with pytest.raises(cp.DataError, match="changes with time"):
        mle(FORMULA, arms, "weibull", sigma="~ dose").ratios("hazard")


def test_a_ratio_of_means_is_refused_where_sigma_moves_the_mean():
    table = simulate("lognormal", 100, 0).assign(z=np.arange(100) % 2)
    with pytest.raises(cp.DataError, match="mean depends on x through sigma"):
        mle(FORMULA, table, "lognormal", sigma="~ x").ratios("mean")
    fit = mle(FORMULA, table, "lognormal", sigma="~ z")
    expected = fit.contrast({"x": (0, 1)}, scale="ratio").estimate
    np.testing.assert_allclose(fit.ratios("mean").estimate, expected, rtol=1e-5)


@pytest.mark.parametrize("intervals", [None, "wald", "profile"])
def test_a_ratio_of_means_may_be_negative(intervals):
    x = np.linspace(-2, 2, 200)
    fit = mle("y ~ x", {"x": x, "y": x + np.random.default_rng(0).normal(0, 0.2, 200)}, "normal")
    found = fit.contrast({"x": (-1, 1)}, scale="ratio", intervals=intervals).iloc[0]
    ends = found.estimate + np.array([-1.96, 1.96]) * found.std_error
    np.testing.assert_allclose(found[["lower", "upper"]], ends, atol=found.std_error / 5)
    assert fit.contrast({"x": (-1, 1)}, scale="ratio", side="upper").lower.item() == -np.inf


def test_a_life_with_no_estimate_has_no_variance():
    units = {"hours": [10.0] * 5, "failed": [0] * 5}
    with pytest.warns(cp.FitWarning, match="lower bound"):
        fit = mle("surv(hours, failed) ~ 1", units, "exponential")
    assert np.isnan(fit.vcov.to_numpy()).tolist() == [[True]]


def test_levels_that_stand_in_for_an_intercept_are_no_ratios(arms):
    fit = mle("y ~ 0 + arm + x + C(dose)", arms, "weibull")
    assert fit.ratios().index.tolist() == ["x", "C(dose)[T.1]"]


@pytest.mark.parametrize("failures", [1, 2, 3, 6])
def test_the_risk_after_a_few_failures_has_its_gamma_limits(failures):
    """Under flat priors, the hazard of a whole test is gamma whatever the Weibull's shape."""
    hours = np.append(np.linspace(600, 900, failures), [1000] * (2000 - failures))
    units = {"hours": hours, "failed": hours < 1000}
    fit = cp.fit("surv(hours, failed) ~ 1", units, family="weibull", method="mle")
    found = fit.average("cumulative_hazard", at=1000, prob=0.9)[["lower", "upper"]] * 2000
    np.testing.assert_allclose(found.iloc[0], stats.gamma(failures).ppf([0.05, 0.95]), rtol=0.1)

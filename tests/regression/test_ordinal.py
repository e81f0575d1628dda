"""Regression of ordered answers, against R's package ordinal and against identities."""

import pickle
import warnings
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import minimize
from scipy.special import expit

import coarse_pp as cp
from coarse_pp.cli import main
from tests.cases import case, numbers, read

WINE, RANGES, JUDGED = (case(name)[0] for name in ("ordinal", "ordinal_ranges", "ordinal_groups"))
FORMULA, WORDS = "rating ~ temp + contact", ["none", "Mild", "so-so", "bad", "very bad"]
CUTS = ["cut[1|2]", "cut[2|3]", "cut[3|4]", "cut[4|5]"]
FIVE = cp.families.ordinal(levels=range(1, 6))
slow = pytest.mark.slow


def fit(table=WINE, formula=FORMULA, **options):
    usual = {"family": "ordinal", "method": "mle", "seed": 0, "progressbar": False}
    return cp.fit(formula, table, **usual | options)


@cache
def ranged():
    return fit(RANGES)


def simulate(rows, cuts=(-1, 0.3, 1.5), groups=1, seed=0, spread=0.0):
    rng = np.random.default_rng(seed)
    x, group = rng.normal(size=rows), np.arange(rows) % groups
    latent = x + rng.logistic(size=rows) * np.exp(spread * x)
    latent += rng.normal(0, 0.7, groups)[group] * (groups > 1)
    return pd.DataFrame({"x": x, "group": group, "rating": 1 + np.searchsorted(cuts, latent)})


def chances(table, values):
    """Return each row's five probabilities under the wine model, from its written-out form."""
    eta = values[4] * (table["temp"] == "warm") + values[5] * (table["contact"] == "yes")
    below = expit(np.asarray(values[:4]) - eta.to_numpy()[:, None])
    return np.diff(below, prepend=0, append=1)


def inside(table):
    return np.array([[str(at) in str(cell) for at in range(1, 6)] for cell in table["rating"]])


def loglik(table, values):
    return np.log(np.sum(chances(table, values) * inside(table), axis=1).clip(1e-300)).sum()


@pytest.mark.parametrize(
    "name", ["ordinal", "ordinal_ranges", pytest.param("ordinal_groups", marks=slow)]
)
def test_the_reference_cases(name):
    table, expected = case(name)
    found = fit(table, expected["formula"])
    summary = found.summary()
    assert list(summary.index) == list(found.vcov.index) == list(found.draws)
    assert list(summary.index) == list(expected["estimates"])
    assert found.loglik == pytest.approx(expected["loglik"], abs=1e-8)
    assert found.aic == pytest.approx(2 * len(summary) - 2 * expected["loglik"])
    np.testing.assert_allclose(summary["estimate"], [*expected["estimates"].values()], atol=1e-7)
    np.testing.assert_allclose(summary["std_error"], [*expected["std_errors"].values()], rtol=1e-6)
    for each in expected.get("predictions", []):
        predicted = found.predict(pd.DataFrame([each["at"]]))
        np.testing.assert_allclose(predicted["estimate"], each["probabilities"], atol=1e-8)
        np.testing.assert_allclose(predicted["std_error"], each["std_errors"], rtol=1e-3)


@pytest.mark.parametrize("row", [*read("ordinal_links.csv").itertuples()], ids=lambda row: row.link)
def test_links_and_scales_agree_with_clm(row):
    found = fit(family=f"ordinal(link={row.link})", sigma=row.sigma)
    assert found.loglik == pytest.approx(row.loglik, abs=1e-8)
    expected = np.array([row.estimates.split(), row.std_errors.split()], float).T
    np.testing.assert_allclose(numbers(found).iloc[:, :2], expected, atol=1e-6)
    assert found.fixed == {}


def test_tests_and_ratios():
    found = fit()
    np.testing.assert_allclose(found.test()["statistic"], [26.928, 11.043], atol=1e-3)  # drop1
    slopes = numbers(found).iloc[4:, [0, 2, 3]]
    np.testing.assert_allclose(found.ratios("odds").iloc[:, [0, 2, 3]], np.exp(slopes))
    with pytest.raises(cp.DataError, match="no constant odds ratios"):
        fit(sigma="~ temp").ratios("odds")
    hazards = fit(family="ordinal(cloglog)")
    rows = pd.DataFrame({"temp": ["cold", "warm"], "contact": "no"})
    cold, warm = np.log(hazards.predict(rows, "survival", 2)["estimate"])
    assert hazards.ratios("hazard")["estimate"].iloc[0] == pytest.approx(warm / cold)


def test_two_levels_are_a_logistic_regression():
    table = WINE.assign(rating=WINE["rating"] > 2)
    own, labels = (
        fit(table),
        cp.fit("labels(rating) ~ temp + contact", table.astype(str), method="mle"),
    )
    np.testing.assert_allclose(own.summary()["estimate"] * [-1, 1, 1], labels.summary()["estimate"])
    assert own.summary().index[0] == "cut[False|True]"


def spelled(spell):
    return RANGES.assign(
        rating=[spell(list(map(int, each.split("|")))) for each in RANGES["rating"]]
    )


IN_WORDS = spelled(lambda run: " | ".join(WORDS[at - 1] for at in run))
SPELLINGS = {
    "floats": (spelled(lambda run: "|".join(f" {at}.0" for at in run[::-1])), {}),
    "tenths": (spelled(lambda run: "|".join(str(np.float32(at / 10).item()) for at in run)), {}),
    "mixed": (spelled(lambda run: run if run[1:] else run[0]), {}),
    "dashes": (spelled(lambda run: "-".join(map(str, run))), {}),
    "shouted": (IN_WORDS.assign(rating=IN_WORDS["rating"].str.upper()), {"labels": WORDS}),
    "to": (
        spelled(lambda run: " to ".join(WORDS[at - 1] for at in run)),
        {
            "family": cp.families.ordinal(levels=WORDS),
            "formula": "labels(rating) ~ 0 + temp + contact",
        },
    ),
    "categorical": (
        IN_WORDS.astype(
            {
                "rating": pd.CategoricalDtype(
                    pd.unique(pd.Series([*WORDS, *IN_WORDS["rating"]])), True
                )
            }
        ),
        {},
    ),
    "ends": (
        RANGES.assign(
            low=RANGES["rating"].str[0].astype(int).replace(1, None),
            high=RANGES["rating"].str[-1].astype(int),
        ),
        {"formula": "interval(low, high) ~ temp + contact"},
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_gives_the_same_fit(name):
    table, options = SPELLINGS[name]
    found = fit(table, **options)
    np.testing.assert_allclose(numbers(found), numbers(ranged()), rtol=1e-6)
    assert found.score(table) == pytest.approx(found.loglik / 72)


def test_an_enum_states_its_order():
    words = pl.Series([WORDS[at - 1] for at in WINE["rating"]], dtype=pl.Enum(WORDS))
    found = fit(pl.from_pandas(WINE).with_columns(rating=words))
    assert found.levels == WORDS
    assert found.loglik == pytest.approx(case("ordinal")[1]["loglik"])


@pytest.mark.parametrize(
    ("cell", "options", "message"),
    [
        ("often", {}, "holds text, such as 'often', whose order is not known.*levels="),
        ("6-10", {}, "order is not known"),
        ("1|3", {}, r"In row 0, rating holds '1\|3', which skips a level"),
        ("2|", {}, "order is not known"),
        ("inf", {}, "order is not known"),
        ("6", {"family": FIVE}, "In row 0, rating holds '6', but the levels are 1, 2, 3, 4 and 5"),
        ("2", {"fixed": {"cut[1|3]": 0}}, r"no parameter 'cut\[1\|3\]'"),
        ("2", {"fixed": {"cut[1|2]": 1, "cut[3|4]": 0}}, "must be above"),
        ("2", {"formulas": {"width[2]": "~ temp"}}, "does not apply"),
        ("2", {"formula": "rounded(rating, 1) ~ temp"}, "An ordinal response is a column"),
        ("2", {"truncation": (0, None)}, "a column's name or a level"),
        ("2", {"truncation": (2, None)}, "outside the truncation window"),
    ],
)
def test_bad_input_is_refused(cell, options, message):
    with pytest.raises(cp.DataError, match=message):
        fit(WINE.assign(rating=[cell, *WINE["rating"][1:]]), **options)


def test_a_continuous_outcome_is_refused():
    with pytest.raises(cp.DataError, match=r"x has 500 different values.*at most 101"):
        fit(simulate(500), "x ~ 1")


def test_blanks_and_words_for_no_answer_are_left_out():
    table = RANGES.assign(rating=[" ", None, "Refused", 99, *RANGES["rating"][4:]])
    with pytest.warns(cp.FitWarning, match="4 of 72 rows were left out because rating is missing"):
        found = fit(table, missing=["refused", "99"])
    assert found.loglik == pytest.approx(fit(RANGES[4:]).loglik)
    imputed = found.impute(20, seed=0)
    assert np.isnan(imputed[:, :4]).all()
    assert inside(RANGES)[np.arange(4, 72), imputed[:, 4:].astype(int) - 1].all()


def test_a_code_far_from_the_others_is_pointed_out():
    with pytest.warns(cp.FitWarning, match="between 5 and 99.*missing="):
        fit(WINE.assign(rating=[99, *WINE["rating"][1:]]))


def test_weights_order_and_units_change_nothing():
    table = simulate(60).assign(count=np.arange(60) % 3)
    weighted = fit(table, "rating ~ x", weights="count")
    repeated = table.loc[table.index.repeat(table["count"])][::-1]
    np.testing.assert_allclose(numbers(fit(repeated, "rating ~ x")), numbers(weighted), rtol=1e-6)
    moved = table.assign(x=table["x"] * 1e3 + 1e9)
    far = fit(moved, "rating ~ x", weights="count")
    np.testing.assert_allclose(far.predict(moved), weighted.predict(table), rtol=1e-4)


@pytest.mark.parametrize("gone", [1, 3, 5])
def test_an_unseen_level_has_probability_zero_at_the_maximum(gone):
    table = WINE[WINE["rating"] != gone]
    with pytest.warns(cp.FitWarning, match=f"No row has rating at {gone}"):
        found = fit(table, family=FIVE)
    plain = fit(table, family=cp.families.ordinal(levels=sorted({*table["rating"]})))
    pd.testing.assert_frame_equal(found.summary(), plain.summary(), rtol=1e-6)
    shares = found.shares()
    assert shares.loc[gone].tolist() == [0, 0, 0, 0]
    assert shares["estimate"].sum() == pytest.approx(1)
    with pytest.warns(cp.FitWarning, match=f"gives {gone} probability 0"):
        scores = found.score(WINE, by_row=True)
    assert np.isneginf(scores).equals(WINE["rating"] == gone)
    with pytest.raises(cp.DataError, match=f"holds '{gone}', but the levels are"):
        plain.score(WINE)


@pytest.mark.parametrize("method", ["map", pytest.param("nuts", marks=slow)])
@pytest.mark.parametrize("gone", [1, 3])
def test_priors_keep_an_unseen_level_rare(gone, method):
    with pytest.warns(cp.FitWarning) as caught:
        found = fit(WINE[WINE["rating"] != gone], family=FIVE, method=method)
    assert f"No row has rating at {gone}" in str(caught[0].message)
    assert 1e-4 < found.shares()["estimate"][gone] < 0.03
    assert np.all(np.diff([found.draws[name] for name in CUTS], axis=0) > 0)
    assert np.isfinite(found.score(WINE))


@slow
@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["2|3"], "only inside ranges. The likelihood is greatest when"),
        (["2|3", "3|4"], "only inside ranges. Its share rests on"),
        (["2", "4"] * 12 + ["2|3", "3|4"], "only inside ranges. The likelihood is greatest when"),
    ],
)
def test_a_level_seen_only_in_ranges_reaches_the_maximum(cells, message):
    table = WINE.astype(str)
    table.loc[table["rating"] == "3", "rating"] = np.resize(cells, 26)
    with pytest.warns(cp.FitWarning, match=message):
        found = fit(table)

    def loss(point):
        return -loglik(table, [*np.cumsum(point[:4]), *point[4:]])

    limits = [(None, None), *[(0, None)] * 3, *[(None, None)] * 2]
    best = minimize(loss, [-1, 1, 1, 1, 0, 0], bounds=limits, method="SLSQP", tol=1e-12)
    assert found.loglik == pytest.approx(-best.fun, abs=1e-6)


def test_levels_that_always_occur_together_are_one():
    table = WINE.assign(rating=WINE["rating"].replace({2: "2|3", 3: "2|3"}))
    with pytest.warns(cp.FitWarning, match="2 and 3 occur only together"):
        found = fit(table)
    assert found.levels == [1, "2|3", 4, 5]
    assert list(found.summary().index[:3]) == ["cut[1|2]", "cut[3|4]", "cut[4|5]"]
    merged = fit(WINE.assign(rating=WINE["rating"].replace({3: 2, 4: 3, 5: 4})))
    assert found.score(table) == pytest.approx(merged.loglik / 72)
    with pytest.raises(cp.DataError, match="only a part"):
        found.score(WINE)


@slow
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
@pytest.mark.parametrize("term", ["I(rating2 > 4)", "I(rating2 > 2)", "rating2"])
def test_separation_is_named(term, link):
    with pytest.raises(cp.NoEstimateError, match=r"no finite estimate of .*rating2.* separate"):
        fit(
            WINE.assign(rating2=WINE["rating"]),
            f"rating ~ temp + {term}",
            family=f"ordinal({link})",
        )


@pytest.mark.parametrize(
    ("cells", "family"), [([3, 3], "ordinal"), ([3, 3], FIVE), (["1|2", "2|3"], "ordinal")]
)
def test_one_answer_has_no_estimate(cells, family):
    with pytest.raises(cp.NoEstimateError, match="needs answers at two levels"):
        fit({"rating": cells}, "rating ~ 1", family=family)


@slow
@pytest.mark.parametrize("held", [[1], [0, 3], [0, 1, 2, 3]])
def test_cuts_can_be_fixed(held):
    values = np.array([-1, 1.5, 3, 5.5, 2, 1])
    free = np.setdiff1d(range(6), held)
    found = fit(RANGES, fixed={CUTS[at]: values[at] for at in held})

    def loss(point):
        values[free] = point
        return -loglik(RANGES, values)

    assert found.loglik == pytest.approx(-minimize(loss, values[free]).fun, abs=1e-7)
    summary = found.summary().loc[ranged().summary().index]
    np.testing.assert_allclose(summary["estimate"], values, atol=1e-3)
    assert {*summary.index[free]} == {*found.vcov.index}
    assert (summary["interval"].iloc[held] == "fixed").all()


def test_truncation_divides_by_each_window():
    table = WINE.assign(least=np.minimum(WINE["rating"], 1 + np.arange(72) % 3))
    found = fit(table, truncation=("least", None))
    every = chances(table, found.summary()["estimate"].to_numpy())
    seen = np.sum(every * (np.arange(1, 6) >= table[["least"]].to_numpy()), axis=1)
    expected = np.log(np.sum(every * inside(table), axis=1) / seen)
    assert found.loglik == pytest.approx(expected.sum())
    np.testing.assert_allclose(found.score(table, by_row=True), expected)
    with pytest.raises(cp.NoEstimateError, match="No row's truncation window holds 1"):
        fit(WINE[WINE["rating"] > 1], family=FIVE, truncation=(2, None))


def test_every_kind_follows_from_the_probabilities():
    found, rows = ranged(), RANGES.drop_duplicates(["temp", "contact"])
    values = found.summary()["estimate"].to_numpy()
    each = chances(rows, values)
    below = each.cumsum(axis=1)
    expected = {
        ("cumulative", None): below[:, :4],
        ("survival", 2): 1 - below[:, 1],
        ("at_least", None): 1 - below[:, :4],
        ("probability", "4|5"): 1 - below[:, 2],
        ("mean", None): each @ range(1, 6),
        ("quantile", 0.8): 1 + np.sum(below < 0.8, axis=1),
        ("linear", None): [0, values[5], values[4], values[4] + values[5]],
    }
    for asked, wanted in expected.items():
        np.testing.assert_allclose(found.predict(rows, *asked)["estimate"], np.ravel(wanted))
    change = each[2:].mean(axis=0) - each[:2].mean(axis=0)
    np.testing.assert_allclose(found.contrast("temp")["estimate"], change, atol=1e-6)
    bounds, shares = found.bounds(), found.shares()["estimate"]
    np.testing.assert_allclose(bounds["upper"], inside(RANGES).mean(axis=0))
    assert shares.between(bounds["lower"], bounds["upper"]).all()
    gap = found.derive(lambda p: p["cut[3|4]"] - p["cut[2|3]"])["std_error"].item()
    assert gap**2 == pytest.approx([-1, 1] @ found.vcov.iloc[1:3, 1:3] @ [-1, 1], rel=1e-3)
    with pytest.raises(cp.DataError, match="at= takes levels"):
        found.predict(rows, "cdf", 2.5)


@slow
def test_saving_and_pickling_keep_the_fit(tmp_path):
    table, options = SPELLINGS["shouted"]
    with pytest.warns(cp.FitWarning, match="No row has rating at 'worst'"):
        found = fit(table, labels=[*WORDS, "worst"], sigma="~ temp", fixed={"cut[none|Mild]": -1})
    found.save(tmp_path / "fit.nc")
    for again in cp.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(found)):
        pd.testing.assert_frame_equal(again.summary(), found.summary())
        pd.testing.assert_frame_equal(again.predict(table[:2]), found.predict(table[:2]))
        assert again.score(table) == found.score(table)
        assert {*again.impute(seed=0)[0]} == {*options["labels"]}


@slow
def test_each_group_has_the_tables_levels():
    with pytest.warns(cp.FitWarning):
        fits = cp.fit_each("rating ~ contact", RANGES, "temp", family="ordinal", method="mle")
    assert [each.levels for each in fits.values()] == [[1, 2, 3, 4, 5]] * 2
    np.testing.assert_allclose(fits.average()["estimate"].groupby("temp").sum(), 1)


@slow
@pytest.mark.parametrize("seed", range(60))
def test_tiny_tables_give_the_maximum_or_a_reason(seed):
    rng = np.random.default_rng(seed)
    table = RANGES.sample(rng.integers(3, 16), random_state=rng)
    with warnings.catch_warnings(action="ignore", category=cp.FitWarning):
        try:
            found = fit(table, "rating ~ contact", family=FIVE)
        except cp.NoEstimateError as error:
            assert any(words in str(error) for words in ["separate", "two levels", "flat in"])
            return

    def loss(point):
        return -loglik(table, [*np.cumsum(point[:4]), 0, point[4]])

    limits = [(-30, 30), *[(0, 60)] * 3, (-30, 30)]
    best = minimize(loss, [-1, 1, 1, 1, 0], bounds=limits, method="SLSQP", tol=1e-12)
    assert found.loglik == pytest.approx(-best.fun, abs=1e-4)


@slow
@pytest.mark.parametrize("survey", [None, cp.Survey(cluster="person")])
def test_the_check_of_proportional_odds_has_its_level_and_power(survey):
    def p_value(seed, spread=0.0):
        table = simulate(400, seed=seed, spread=spread).astype({"rating": str})
        is_vague = (table.index % 3 == 0) & table["rating"].isin(["2", "3"])
        table = table.assign(rating=table["rating"].mask(is_vague, "2|3"), person=table.index // 2)
        return fit(table, "rating ~ x", survey=survey).proportionality_check()["p_value"]["x"]

    assert stats.kstest([*map(p_value, range(150))], "uniform").pvalue > 0.01
    assert p_value(0, spread=0.6) < 1e-4


@slow
def test_predictions_for_a_new_group_integrate_over_groups():
    found = fit(JUDGED, f"{FORMULA} + (1 | judge)")
    *cuts, _, _, sd = found.summary()["estimate"]
    below = [quad(lambda z, c=c: expit(c - sd * z) * stats.norm.pdf(z), -9, 9)[0] for c in cuts]
    row = pd.DataFrame({"temp": ["cold"], "contact": "no", "rating": 2, "judge": "new"})
    np.testing.assert_allclose(found.predict(row, "cdf")["estimate"], below, atol=1e-8)
    assert found.score(row) == pytest.approx(np.log(below[1] - below[0]), abs=1e-5)


@slow
@pytest.mark.parametrize(("rows", "groups"), [(150, 30), (5000, 50)])
def test_the_errors_with_groups_are_those_of_a_directly_integrated_likelihood(rows, groups):
    table = simulate(rows, groups=groups)
    found = fit(table, "rating ~ x + (1 | group)", sigma="~ x").summary()
    found = found.loc[["x", "log_sigma:x", "sd(group)", "cut[1|2]", "cut[2|3]", "cut[3|4]"]]
    x, rating, scores = table["x"].to_numpy(), table["rating"], np.linspace(-8, 8, 801)[:, None]
    members = pd.get_dummies(table["group"]).to_numpy(float)

    def loglik(values):
        slope, widening, sd, *cuts = values
        edges, centre = np.array([-np.inf, *cuts, np.inf]), slope * x + sd * scores
        upper, lower = (
            expit((edges[rating - at] - centre) / np.exp(widening * x)) for at in (0, 1)
        )
        logs = np.log((upper - lower).clip(1e-300)) @ members - scores**2 / 2
        return np.logaddexp.reduce(logs).sum()

    best, steps = found.estimate.to_numpy(), np.diag(found.std_error / 100)

    def bend(one, other):
        return sum(a * b * loglik(best + a * one + b * other) for a in (1, -1) for b in (1, -1)) / 4

    hessian = np.array([[bend(one, other) for one in steps] for other in steps])
    errors = np.diag(steps) * np.sqrt(np.diag(np.linalg.inv(-hessian)))
    np.testing.assert_allclose(found.std_error, errors, rtol=1e-3)


@slow
def test_effects_of_large_groups_are_drawn_from_their_distribution():
    table = simulate(5000, groups=50)
    cuts = {"cut[1|2]": -1, "cut[2|3]": 0.3, "cut[3|4]": 1.5}
    found = fit(table, "rating ~ x + (1 | group)", fixed=cuts | {"x": 1})
    sd, own = found.summary()["estimate"]["sd(group)"], table[table["group"] == 0]
    grid, edges = np.linspace(-3, 3, 2001)[:, None], np.array([-np.inf, *cuts.values(), np.inf])
    upper, lower = (expit(edges[own["rating"] - at] - own["x"].to_numpy() - grid) for at in (0, 1))
    masses = np.prod(upper - lower, axis=1) * stats.norm.pdf(grid[:, 0] / sd)
    expected = np.interp([0.025, 0.975], masses.cumsum() / masses.sum(), grid[:, 0])
    np.testing.assert_allclose(found.group_effects().iloc[0, 2:], expected, atol=0.025)


@slow
def test_a_large_table_keeps_its_rarest_level():
    table = simulate(80_000)
    table.loc[7, "rating"] = 5
    found = fit(table, "rating ~ x")
    assert found.shares()["estimate"][5] == pytest.approx(1 / 80_000, rel=0.05)
    assert found.score(table) * 80_000 == pytest.approx(found.loglik)


@slow
@pytest.mark.parametrize("formula", ["rating ~ x", "rating ~ x + (1 | group)"])
def test_nuts_does_not_diverge_when_levels_are_rare(formula):
    table = simulate(300, groups=15)
    table["rating"] = table["rating"].map({1: 2, 2: 4, 3: 5, 4: 6})
    table.loc[:2, "rating"] = [1, 3, 7]
    found = fit(table, formula, method="nuts")
    assert found.problems == []
    assert not found.idata["sample_stats"]["diverging"].any()
    assert list(found.diagnostics.table.index) == list(found.summary().index)
    draws = found.idata["posterior"]["cut[2|3]"]
    assert draws.mean().item() == pytest.approx(found.summary()["estimate"]["cut[2|3]"])


@slow
@pytest.mark.parametrize("named", [CUTS[1:2], CUTS])
def test_cuts_take_priors(named):
    import pymc as pm

    centres = dict(zip(CUTS, [-2, 0.5, 3, 5], strict=True))
    priors = {name: pm.Normal.dist(centres[name], 0.5) for name in named}
    priors |= {"temp": pm.Normal.dist(0, 3), "contact": pm.Normal.dist(0, 3)}
    mode, drawn = (fit(RANGES, method=each, priors=priors) for each in ("map", "nuts"))
    assert drawn.problems == []
    gaps = (numbers(mode) - numbers(drawn))["estimate"].abs()
    np.testing.assert_array_less(gaps, drawn.summary()["std_error"] / 2)

    def loss(point):
        gaps = [point[CUTS.index(name)] - centres[name] for name in named]
        return 2 * np.sum(np.square(gaps)) + point[4:] @ point[4:] / 18 - loglik(RANGES, point)

    found = mode.summary()["estimate"][ranged().summary().index]
    best = minimize(loss, [-2, 0.5, 3, 5, 2, 1])
    np.testing.assert_allclose(found, best.x, atol=1e-4 if named == CUTS else 0.15)


@slow
def test_the_pymc_model_has_the_same_likelihood():
    import pymc as pm

    found = fit(RANGES, method="map", sigma="~ temp", draws=50, chains=2)
    draws = found.idata.copy()
    del draws["log_likelihood"]
    pm.compute_log_likelihood(draws, model=found.model, progressbar=False)
    own, theirs = (each["log_likelihood"]["observed"] for each in (found.idata, draws))
    np.testing.assert_allclose(own, theirs, rtol=1e-8)
    assert {*CUTS} <= {*found.model.named_vars}


@slow
def test_fits_are_compared_and_tilted():
    labels = cp.fit("labels(rating) ~ 1", RANGES, method="map")
    assert cp.compare({"labels": labels, "ordinal": ranged()}).index[0] == "ordinal"
    table = ranged().coarsening_sensitivity(tilts=[-1000, 1000]).table["estimate"]
    ends = [RANGES["rating"].str[at].astype(int) for at in (0, -1)]
    np.testing.assert_allclose(table["sample mean"][[-1000, 1000]], np.mean(ends, axis=1))
    highest = fit(RANGES.assign(rating=ends[1])).summary()["estimate"]
    np.testing.assert_allclose(table.xs(1000, level="tilt")[highest.index], highest, atol=1e-5)


@slow
def test_the_report_keeps_text_as_text_and_hides_the_rows_labels(tmp_path):
    levels = ["<b>low</b>", "$x$", "c", "d", "e"]
    table = spelled(lambda run: "|".join(levels[at - 1] for at in run))
    table.index = [f"secret{at}" for at in range(72)]
    found = fit(table, labels=levels)
    found.report(tmp_path / "page.html", ["temp", found.predict(table[:2])])
    page = (tmp_path / "page.html").read_text()
    assert "the odds of a higher" in page
    assert "proportional odds" in page
    assert not any(word in page for word in ["<b>low", "secret", "width[", "Intercept"])
    with pytest.raises(cp.DataError, match="level_shares"):
        cp.plots.survival(found)


@slow
def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    IN_WORDS.to_csv("wine.csv", index=False)
    family = f"ordinal(link=probit, levels={WORDS})"
    commands = [
        ["fit", "wine.csv", FORMULA, "--family", family, "--method", "mle", "--save", "fit.nc"],
        ["predict", "fit.nc", "wine.csv", "--output", "shares.csv"],
        ["impute", "fit.nc", "--output", "imputed.csv"],
        ["contrast", "fit.nc", "temp", "--kind", "at_least", "--at", "bad", "very bad"],
    ]
    assert not any(main(each) for each in commands)
    shares = pd.read_csv("shares.csv").filter(like="estimate")
    assert [name.rpartition("_")[2] for name in shares] == WORDS
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert {*pd.read_csv("imputed.csv").iloc[:, -1]} == {*WORDS}
    assert "cut[so-so|bad]" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
def test_levels_that_name_numbers_are_averaged_as_those_numbers():
    table = WINE.assign(rating=WINE["rating"].astype(int) * 10)
    mean = fit(table).average("mean")["estimate"].item()
    typed = fit(table, labels=["10", "20", "30", "40", "50"])
    assert typed.average("mean")["estimate"].item() == pytest.approx(mean)
    joined = fit(pd.DataFrame({"rating": ["0", "1|2", "1|2", "3"]}), "rating ~ 1")
    assert joined.average("mean")["estimate"].item() == pytest.approx(1.5)


def test_there_is_no_intercept_to_fix():
    with pytest.raises(cp.DataError, match="cut points in the place of an Intercept"):
        fit(fixed={"Intercept": 0})


@pytest.mark.parametrize("answers", [[-1, 0, 1], WORDS, ["1", "2|3", "4"]])
def test_the_family_is_suggested_for_ratings(answers):
    with pytest.raises(cp.DataError, match=r"Choose a family.*try 'ordinal'"):
        cp.fit("rating ~ 1", pd.DataFrame({"rating": answers}))


def test_a_range_in_other_words_is_shown_how_to_be_written():
    with pytest.raises(cp.DataError, match=r"'2 or 3'.*Write a range as 2\|3"):
        fit(pd.DataFrame({"rating": ["1", "2", "3", "2 or 3"]}), "rating ~ 1")

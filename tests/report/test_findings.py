import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import coarse_pp as cp
from coarse_pp.report import shared
from coarse_pp.report.comparisons import effects, measure_of
from coarse_pp.report.formatting import format_answer
from coarse_pp.report.kinds import categorical, regression
from coarse_pp.report.page import render_report
from coarse_pp.report.plots import forests
from tests.cases import case
from tests.report.test_page import Page

pytestmark = pytest.mark.filterwarnings("error", "ignore::coarse_pp.errors.FitWarning")
TRIAL = case("answers")[0]
ENDS = ["estimate", "lower", "upper"]


@pytest.fixture
def words(monkeypatch):
    """Return a report's text. Its pictures take most of its time, so they are left out."""
    for module in (forests, shared, regression, categorical):
        monkeypatch.setattr(module, "picture", lambda *_, **__: "data:,")
    return lambda fit, contrasts=None: Page(render_report(fit, contrasts)).text


def mle(terms, family="weibull", data=TRIAL, response="surv(time, event)", **options):
    return cp.fit(f"{response} ~ {terms}", data, family=family, method="mle", draws=100, **options)


@pytest.fixture(scope="module")
def trial():
    return mle("hormone + grade + nodes")


def hormone_limits(fit):
    return "({lower:.2f} to {upper:.2f})".format(**fit.ratios("hazard").loc["hormone[T.yes]"])


def test_a_trial_opens_with_its_median_and_hazard_ratios(trial, words):
    text = words(trial)
    median = "{} (95% confidence interval {} to {})".format(
        *format_answer(*trial.average("median")[ENDS].iloc[0])
    )
    # The ratios and the statistic are those of R's survreg.
    statistic = case("answers")[1]["likelihood_ratio"]["statistic"]
    phrases = [
        f"The median time in the population is {median}.",
        "With each increase of 1 in nodes, the hazard is 1.061 times as high",
        f"With hormone = yes the hazard is 0.69 times that with no {hormone_limits(trial)}.",
        "These are associations",
        f"grade {statistic:.1f} 2 < 0.001",
        "Standard error",
    ]
    assert (places := [text.index(phrase) for phrase in phrases]) == sorted(places)
    assert "may be no difference" not in text
    assert re.search(r"shape [\d.]+ [\d.]+ [\d.]+ to", text)


@pytest.mark.slow
def test_times_get_curves_by_arm_and_a_life_test_its_paper(trial):
    page = Page(render_report(trial))
    curves = page.picture_text("The fitted survival curves")
    assert {"hormone = yes", "At risk", str(sum(TRIAL["hormone"] == "yes"))} <= set(curves)
    assert {"hormone yes vs no", "nodes +1", f"0.69 {hormone_limits(trial)}"} <= set(
        page.picture_text("A forest plot of the comparisons")
    )
    assert not page.count("The nonparametric estimate")
    page = Page(render_report(mle("1", data=TRIAL.head(40))))
    assert any(
        text.startswith("B10")
        for text in page.picture_text("The data and the fit on probability paper")
    )


def test_differences_keep_their_direction_and_own_up_to_no_effect(words):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"wage": rng.uniform(0, 5e4, 80), "arm": ["a", "b"] * 40})
    data["y"] = np.repeat(rng.normal(size=40), 2) - data["wage"] / 5e3 + np.tile([0, 0.1], 40)
    fit = mle("wage + arm", "normal", data, "y")
    slope, low, high = format_answer(*-1e4 * fit.summary().loc["wage", ENDS].iloc[[0, 2, 1]])
    text = words(fit)
    assert (
        f"each increase of 10,000 in wage, the mean y is {slope} lower ({low} to {high} lower)."
        in text
    )
    assert re.search(r"than with a \(\S+ lower to \S+ higher\). The interval includes 0", text)


@pytest.mark.parametrize(
    ("terms", "family", "options", "kind"),
    [
        ("hormone * grade + bs(nodes, df=3)", "weibull", {}, "hazard"),
        ("hormone * nodes", "weibull", {}, "hazard"),
        ("0 + grade + np.log(nodes)", "lognormal", {}, "median"),
        ("C(grade, Sum) + nodes + I(nodes**2)", "normal", {}, "mean"),
        ("C(grade, Treatment('g2')) + nodes + offset(np.log(nodes))", "gamma", {}, "mean"),
        ("hormone + nodes", "weibull", {"sigma": "~ hormone + grade"}, "median"),
    ],
)
def test_each_comparison_is_that_of_two_predictions(terms, family, options, kind):
    fit = mle(terms, family, **options)
    measure = measure_of(fit)
    found = effects(fit, measure)
    assert measure.kind == kind
    assert {each.of.column for each in found} == set(fit.dataset.mean.recipe.columns)
    for (column, base, value, step, where), _, (estimate, lower, upper), _ in found:
        # The columns that a comparison does not name must make no difference, nor a step's start.
        ends = [20, 20 + step] if step else [base, value]
        rows = pd.DataFrame({"hormone": "yes", "grade": "g3", "nodes": 11} | where | {column: ends})
        before, after = fit.predict(rows, kind, 99 if kind == "hazard" else None)["estimate"]
        assert estimate == pytest.approx(after / before if measure.is_ratio else after - before)
        assert lower < estimate < upper


def test_a_column_that_only_sets_a_threshold_is_compared_across_it():
    (found,) = effects(fit := mle("I(nodes > 20)"), measure_of(fit))
    assert found.of.base <= 20 < found.of.value
    np.testing.assert_allclose(found.values, fit.ratios()[ENDS].iloc[0])


def test_labels_get_shares_and_odds(words):
    votes = case("chile_coarse_multinomial")[0].head(400)
    fit = cp.fit("labels(labels) ~ statusquo + I(statusquo**2)", votes, method="mle", draws=100)
    for of, label, values, _ in effects(fit, measure_of(fit)):
        chances = fit.predict({"statusquo": [of.base, of.value]})["estimate"].unstack()
        before, after = chances[label] / chances[fit.labels[0]]
        assert values[0] == pytest.approx(after / before)
    text = words(fit)
    assert re.search(r"In [\d.]+% of the population, the true label is Y \(", text)
    assert "the odds of Y against A are" in text


def test_a_concentration_gets_geometric_means_and_a_warning_below_its_limit(words):
    data = {"level": np.exp(np.random.default_rng(0).normal(size=80)), "well": ["a", "b"] * 40}
    text = words(mle("well", "lognormal", data, "censored(level, lower=2)"))
    assert "With well = b the geometric mean level is" in text
    assert "outside the range of the recorded values and limits" in text


def test_a_survey_is_described_as_one(words):
    table = case("survey")[0]
    survey = cp.Survey(weights="weight", strata="stratum", cluster="psu")
    text = words(fit := mle("sex", data=table, survey=survey))
    clusters, strata = len(table.groupby(["stratum", "psu"])), table["stratum"].nunique()
    for phrase in [
        f"in {clusters} clusters within {strata} strata, with sampling weights",
        f"with {clusters - strata} degrees of freedom",
        f"uncensored exact {table['event'].sum():,} {table['event'].mean():.1%}",
        "leaving out one cluster at a time",
        "shares for a simple random sample",
    ]:
        assert phrase in text
    assert not re.search(r"says nothing about another|Total weight|sways the fit|\bnan\b", text)
    with pytest.raises(cp.DataError, match="no Pareto k"):
        cp.plots.influence(fit)
    assert (
        "95% interval"
        not in cp.plots.npmle(fit, ax=Figure().subplots()).get_legend_handles_labels()[1]
    )


@pytest.fixture(scope="module")
def unfailed():
    data = {"time": [500, 800, 1000, 1000, 1200], "event": [0] * 5}
    return mle("1", data=data, fixed={"shape": 2})


def test_a_test_with_no_failures_leads_with_its_bound(unfailed):
    text = Page(render_report(unfailed)).text
    life = np.sqrt(np.sum(np.square([500, 800, 1000, 1000, 1200])) / -np.log(0.05))  # Weibayes
    assert f"90% of the population last beyond {life * np.sqrt(-np.log(0.9)):.0f} " in text
    assert text.index("With 95% confidence, the median time is at least") < text.index("Estimates")
    assert "shape 2 fixed" in text
    assert not re.search(r"\b(nan|inf|None)\b", text)


def test_with_no_failures_a_plot_is_drawn_or_says_why_not(unfailed):
    for plot in (cp.plots.observed, cp.plots.npmle, cp.plots.estimates):
        plot(unfailed, ax=(ax := Figure().subplots()))
        ax.figure.draw_without_rendering()
        assert ax.has_data()
    for name in ("residuals", "replicates", "ppc", "influence", "density"):
        with pytest.raises(cp.NoEstimateError, match="only a bound"):
            getattr(cp.plots, name)(unfailed)


def test_contrasts_come_in_every_form(trial, words):
    survival = {"column": "hormone", "kind": "survival", "at": 365, "prob": 0.9}
    ratio = trial.derive(lambda p: p["nodes"] / p["sigma"])
    given = ["grade", "nodes", {"nodes": (2, 9)}, survival, {"<b>Mine</b>": ratio}]
    text = words(trial, given)
    for table in [
        trial.contrast("grade"),
        trial.contrast({"nodes": (1, 7)}),
        trial.contrast({"nodes": (2, 9)}),
        trial.contrast(**survival),
        ratio,
    ]:
        for name, row in table[ENDS].iterrows():
            assert "{} {} {} to {}".format(name, *format_answer(*row)) in text
    for phrase in [
        "Difference in the share with time above 365",
        "90% confidence interval",
        "<b>Mine</b>",
    ]:
        assert phrase in text


@pytest.mark.parametrize(
    ("contrasts", "message"),
    [
        ("hormon", "Did you mean 'hormone'"),
        ({"column": "hormone", "knd": "median"}, "Did you mean 'kind'"),
        ({"kind": "median"}, "name the column too"),
        ({"column": "hormone", "draws": True}, "without draws=True"),
        (["hormone", 3], "not int"),
        ({"Title": None}, "not NoneType"),
        (pd.DataFrame(1, range(1001), ENDS), "up to 1,000 rows"),
    ],
)
def test_bad_contrasts_leave_the_file_alone(trial, tmp_path, contrasts, message):
    (path := tmp_path / "report.html").write_text("earlier")
    with pytest.raises(cp.DataError, match=message):
        trial.report(path, contrasts=contrasts)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize("name", [None, "patient"])
def test_predictions_do_not_leak_row_labels(name, words):
    data = TRIAL.head(120).set_axis(pd.Index([f"ID{at}" for at in range(120)], name=name))
    fit = mle("nodes", data=data.head(100))
    tables = [
        fit.predict(data.iloc[[77]], "median"),
        fit.predict(data.iloc[98:103], "survival", at=[100, 200]),
        fit.predict(pd.DataFrame({"nodes": [3]}, ["a typical patient"]).rename_axis("case")),
        fit.predict(data.tail(2)),
        fit.predict(data.tail(2), "survival", at=[100, 200]),
        fit.predict(data.tail(2)).iloc[0],
        fit.predict(data.tail(2).rename_axis(None).set_index("grade", append=True)),
        fit.average("median"),
    ]
    text = words(fit, tables)
    assert not re.search(r"ID\d", text)
    assert "77 {} {} to {}".format(*format_answer(*tables[0][ENDS].iloc[0])) in text
    assert "a typical patient" not in text
    assert "median {} {} to {}".format(*format_answer(*tables[-1][ENDS].iloc[0])) in text


@pytest.mark.slow
def test_a_dask_fit_has_the_findings_that_need_no_rows(trial, words):
    import dask.dataframe as dd

    fit = mle("hormone + grade + nodes", data=dd.from_pandas(TRIAL, 2))
    text = words(fit, {"column": "hormone", "data": TRIAL})
    assert f"yes the hazard is 0.69 times that with no {hormone_limits(fit)}" in text
    assert "With each increase of 1 in nodes, the hazard is 1.061 times" in text
    assert "Difference in the mean time" in text
    assert "The median time in the population" in words(mle("1", data=dd.from_pandas(TRIAL, 2)))


@pytest.mark.parametrize(
    ("options", "kind", "other"),
    [
        ({"method": "mle"}, "confidence", "credible"),
        ({"method": "map"}, "credible", "confidence"),
        ({"method": "map", "cluster": "nodes"}, "confidence", "credible"),
    ],
)
def test_intervals_are_named_by_the_method(words, options, kind, other):
    fit = cp.fit("surv(time, event) ~ hormone", TRIAL[::4], family="weibull", draws=100, **options)
    text = words(fit, "hormone")
    assert f"95% {kind} interval" in text and f"95% {kind} band" in text and other not in text


def test_a_constant_effect_keeps_its_hazard_ratio_beside_one_that_varies(words):
    fit = mle("hormone + grade", "cox", formulas={"log_time": "~ grade"})
    text, ratio = words(fit), fit.ratios("hazard").loc["hormone[T.yes]", "estimate"]
    assert f"With hormone = yes the hazard is {ratio:.2f} times that with no" in text
    assert "With grade = g3 the share still free of the event" in text
    assert "With hormone = yes the share" not in text


def test_a_one_sided_answer_is_headed_as_a_limit(trial, words):
    options = {"kind": "median", "side": "upper", "intervals": "wald"}
    upper = format_answer(*trial.contrast("hormone", **options)[ENDS].iloc[0])[2]
    text = words(trial, {"column": "hormone"} | options)
    assert re.search(rf"95% upper confidence limit \(Wald\) yes \S+ {upper} ", text)


def test_a_life_test_is_split_by_its_stress_and_tiny_numbers_keep_their_digits(words):
    rng, temp = np.random.default_rng(0), np.repeat([150, 170, 190, 205, 220], 8)
    life = np.exp(-13 + 0.8 * 11605 / (temp + 273.15)) * rng.weibull(3, 40)
    data = pd.DataFrame({"temp": temp, "time": life.clip(max=6000), "event": life < 6000})
    fit = mle("I(11605 / (temp + 273.15))", data=data)
    text = words(fit)
    assert "with temp set to one value" in text and "with every predictor at 0" in text
    shown = re.search(r"baseline_characteristic_life (\S+) \S+ (\S+) to (\S+)", text).groups()
    wanted = fit.summary().loc["baseline_characteristic_life", ENDS].tolist()
    assert [float(each.replace("−", "-")) for each in shown] == pytest.approx(wanted, rel=0.005)
    pooled = words(mle("nodes"))
    assert "the two can differ" in pooled and "stay near the thin steps" not in pooled


def test_an_outlier_is_named_though_its_pareto_k_is_low(words):
    values = np.append(np.exp(np.linspace(3.3, 5.5, 55)), 3000)
    assert "The fit leans on row 55:" in words(mle("1", "lognormal", {"y": values}, "y"))


def test_dated_delays_are_in_days_and_are_truncated_at_a_date(words):
    exposed = pd.Timestamp("2020-02-01") + pd.to_timedelta(np.arange(12), "D")
    onset = exposed + pd.to_timedelta([1, 3, 4, 5, 8, 6] * 2, "D")
    data = pd.DataFrame({"exposed": exposed, "onset": onset})
    fit = mle("1", "lognormal", data, "delay(exposed, onset)", truncation=(None, "2020-02-24"))
    text = words(fit)
    assert re.search(r"median delay in the population is \S+ days", text)
    assert "an onset after 2020-02-24 would have" in text and "logarithmic axis" not in text
    ax = cp.plots.observed(fit, ax=Figure().subplots())
    assert (ax.get_xscale(), ax.get_xlabel()) == ("linear", "delay (days)")


def test_a_row_censored_at_time_0_is_not_called_missing(words):
    data = {"time": [0, 1, 2, 3, 5, 8], "event": [0, 1, 1, 0, 1, 1]}
    assert "censored at time 0 unknown 1 " in words(mle("1", data=data))


@pytest.mark.parametrize(
    ("response", "label"),
    [("interval(lower, upper)", "Median true value"), ("`days to go`", "Median days to go")],
)
def test_an_outcome_named_by_its_ends_does_not_read_as_an_interval(response, label):
    ends = {"lower": TRIAL.time, "upper": TRIAL.time + 1, "days to go": TRIAL.time}
    fit = mle("nodes", data=TRIAL.assign(**ends), response=response)
    assert cp.plots.effect(fit, ax=Figure().subplots()).get_ylabel() == label


def test_a_forest_plot_names_groups_that_are_only_numbers():
    data = TRIAL.assign(odd=np.arange(len(TRIAL)) % 2, many=1 * (TRIAL.nodes > 3))
    options = {"family": "weibull", "method": "mle"}
    tables = {
        by: cp.fit_each("surv(time, event) ~ hormone", data, by, **options).ratios()
        for by in ("odd", "many")
    }

    def names(table):
        ax = cp.plots.forest(table, ax=Figure().subplots())
        return [each.get_text() for each in ax.get_yticklabels()]

    assert names(tables["odd"]) == ["odd = 0", "odd = 1"]
    assert names(pd.concat(tables)) == ["odd = 0", "odd = 1", "many = 0", "many = 1"]


def test_a_forest_plot_of_draws_points_to_arviz(trial):
    with pytest.raises(cp.DataError, match="plot_forest"):
        cp.plots.forest(trial.idata)

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

import coarse_pp as cp
from coarse_pp.report.formatting import format_answer
from tests.cases import case

pytestmark = pytest.mark.filterwarnings("error", "ignore::coarse_pp.errors.FitWarning")
TRIAL = case("answers")[0]
ENDS = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def trial():
    formula = "surv(time, event) ~ hormone + grade + nodes"
    return cp.fit(formula, TRIAL, family="weibull", method="mle")


def drawn(plot, *given, **options):
    ax = plot(*given, ax=Figure(layout="constrained").subplots(), **options)
    ax.figure.draw_without_rendering()
    return ax


def texts(items):
    return [each.get_text() for each in items]


@pytest.mark.parametrize(("kind", "title"), [(None, "Hazard ratio"), ("time", "Time ratio")])
def test_a_fit_shows_its_ratios_on_a_log_axis(trial, kind, title):
    ax, ratios = drawn(cp.plots.forest, trial, kind), trial.ratios(kind)
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", title)
    assert texts(ax.get_yticklabels()) == list(ratios.index)
    np.testing.assert_allclose(ax.lines[0].get_xdata(), ratios["estimate"])
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, ratios[["lower", "upper"]])
    assert list(ax.lines[-1].get_xdata()) == [1, 1]
    assert kind or ax.texts[0].get_text() == "0.69 ({:.2f} to {:.2f})".format(*ends[0])


def test_a_table_of_answers_says_what_it_holds(trial):
    for table, scale, title in [
        (trial.ratios(), "log", "Hazard ratio"),
        (trial.contrast("grade", "median", scale="ratio"), "log", "Ratio of the median time"),
        (trial.average("cdf", 365, by="grade"), "linear", "Share with time up to 365"),
    ]:
        ax = drawn(cp.plots.forest, table)
        assert (ax.get_xscale(), ax.get_xlabel()) == (scale, title)


def test_a_family_without_ratios_shows_its_slopes():
    fit = cp.fit("time ~ nodes", TRIAL, family="normal", method="mle")
    ax = drawn(cp.plots.forest, fit)
    assert (ax.get_xscale(), ax.get_xlabel()) == ("linear", "Difference in the mean time")
    assert ax.lines[0].get_xdata() == pytest.approx(np.polyfit(TRIAL.nodes, TRIAL.time, 1)[:1])


@pytest.mark.parametrize("kind", ["ratio", "difference", None])
def test_a_stacked_table_may_have_open_ends_and_blanks(kind):
    index = pd.MultiIndex.from_product([[r"$\no{$", "Zn"], [1.0, 2.5]], names=["metal", "at"])
    rows = [[2, 1, np.inf], [None, None, None], [np.inf, 3, np.inf], [0.5, 0, 4]]
    ax = drawn(cp.plots.forest, pd.DataFrame(rows, index, ENDS).astype("Float64"), kind)
    assert texts(ax.get_yticklabels()) == [r"$\no{$, 1", r"$\no{$, 2.5", "Zn, 1", "Zn, 2.5"]
    assert texts(ax.texts)[:3] == ["2.0 (at least 1.0)", "no estimate", "∞ (at least 3.00)"]
    (arrows,) = (line for line in ax.lines if line.get_marker() == ">")
    assert list(arrows.get_ydata()) == [0, 2]
    assert 4 < arrows.get_xdata()[0] < ax.get_xlim()[1] < 10


def test_unlike_values_and_a_far_limit_stay_readable():
    index = pd.MultiIndex.from_product([["As", "Cd", "Zn"], ["mean"]], names=["metal", "quantity"])
    rows = [[3.4, 0, 5.8], [0.05, 0, 1e15], [420, 0, 600]]
    ax = drawn(cp.plots.forest, pd.DataFrame(rows, index, ENDS))
    assert (ax.get_xscale(), ax.get_xlabel()) == ("log", "Estimate (quantity = mean)")
    assert texts(ax.get_yticklabels()) == ["As", "Cd", "Zn"]
    assert ax.texts[0].get_text() == "3.4 (at most 5.8)"
    assert 600 < ax.get_xlim()[1] < 6000
    assert list(ax.lines[-1].get_ydata()) == [1]


def test_a_long_table_is_all_drawn_with_few_names():
    values = np.arange(500.0)[:, None] + [0, -1, 1]
    ax = drawn(cp.plots.forest, pd.DataFrame(values, columns=ENDS))
    assert (len(ax.lines[0].get_xdata()), len(ax.get_yticks()), len(ax.texts)) == (500, 30, 0)


@pytest.mark.parametrize(
    ("source", "kind", "message"),
    [
        (pd.DataFrame({"estimate": [1]}), None, "needs the columns"),
        (pd.DataFrame(columns=ENDS), None, "no rows"),
        (pd.DataFrame([["a", 0, 1]], columns=ENDS), None, "must hold numbers"),
        (pd.DataFrame([[0, -1, 1]], columns=ENDS), "ratio", "cannot be negative"),
        (pd.DataFrame([[0, -1, 1]], columns=ENDS), "diference", "Did you mean 'difference'"),
        ([1, 2], None, "not list"),
    ],
)
def test_what_cannot_be_drawn_is_refused(source, kind, message):
    with pytest.raises(cp.DataError, match=message):
        cp.plots.forest(source, kind)


@given(st.floats(-1e3, 1e3), st.floats(0.1, 10), st.integers(-20, 20))
def test_rounding_is_small_beside_the_interval(centre, reach, power):
    values = np.array([centre, centre - 1, centre + reach]) * 10.0**power
    shown = [float(text.replace(",", "").replace("−", "-")) for text in format_answer(*values)]
    np.testing.assert_allclose(shown, values, rtol=0, atol=0.051 * max(reach, 1) * 10.0**power)
    assert shown[1] < shown[0] < shown[2]


def test_an_effect_has_a_curve_for_each_group(trial):
    ax = drawn(cp.plots.effect, trial, "nodes", by="hormone", kind="survival", at=365)
    assert texts(ax.get_legend().get_texts()) == ["hormone = no", "hormone = yes"]
    assert ax.get_ylabel() == "Share with time above 365"
    p = trial.summary()["estimate"]
    for line, shift in zip(ax.lines, [0, p["hormone[T.yes]"]], strict=True):
        nodes, share = line.get_data()
        life = np.exp(p["Intercept"] + shift + p["grade[T.g2]"] + p["nodes"] * nodes)
        np.testing.assert_allclose(share, np.exp(-((365 / life) ** p["shape"])))


def test_a_number_splits_an_effect_at_its_quartiles(trial):
    ax = drawn(cp.plots.effect, trial, "grade", by="nodes")
    assert texts(ax.get_legend().get_texts()) == ["nodes = 1", "nodes = 7"]
    assert (ax.get_xlabel(), texts(ax.get_yticklabels())) == ("Median time", ["g1", "g2", "g3"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "nodes"}, "no other predictor 'nodes'"),
        ({"kind": "survival", "at": [1, 2]}, "one number"),
        ({"kind": "survival"}, "at must be"),
    ],
)
def test_an_effect_refuses_what_it_cannot_draw(trial, options, message):
    with pytest.raises(cp.DataError, match=message):
        cp.plots.effect(trial, "nodes", **options)


@pytest.mark.parametrize(
    ("ends", "name"),
    [
        ("income_low, income_high", "income"),
        ("incomeLow, incomeHigh", "income"),
        ("age.min, age.max", "age"),
        ("time1, time2", "time"),
        ("lower, upper", "lower to upper"),
        ("lower_bound, upper_bound", "lower_bound to upper_bound"),
        ("onset_lo - seen_hi, onset_hi - seen_lo", "onset - seen"),
    ],
)
def test_an_interval_is_named_after_its_ends(ends, name):
    from coarse_pp.formula.responses import Response
    from coarse_pp.formula.syntax import tokenize

    assert Response(tokenize(f"interval({ends})")).outcome == name


def test_the_tables_of_curves_say_what_they_hold():
    curves = cp.curves("days ~ arm", {"days": [1, 2, 3, 4, 5, 6], "arm": list("ababab")})
    for table, words in [
        (curves.mean(), "Mean days"),
        (curves.mean(4, prob=0.9), "Restricted mean days up to 4"),
        (curves.cdf(3), "Share with days up to 3"),
        (curves.quantile(0.25), "0.25 quantile of days"),
    ]:
        assert cp.plots.forest(table, ax=Figure().subplots()).get_xlabel() == words
    assert curves.survival([2, 3], prob=0.9).attrs["prob"] == 0.9

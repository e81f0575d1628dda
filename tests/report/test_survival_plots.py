"""Survival plots, probability paper and the report on curves."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from numpy.testing import assert_allclose

import coarse_pp as cp
from coarse_pp.report.plots.risk_table import RiskTable
from tests.cases import case

TIMES = "surv(time, event)"


def drawn(plot, *given, **options):
    ax = Figure().subplots()
    assert plot(*given, ax=ax, **options) is ax
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def at_risk(ax):
    (table,) = ax.findobj(RiskTable)
    return [int(text.get_text()) for text in table.findobj(Text) if text.get_text().isdigit()]


def report(curves, folder):
    curves.report(folder / "curves.html")
    return " ".join((folder / "curves.html").read_text().split())


@pytest.fixture(scope="module")
def trial():
    return case("answers")[0]


@pytest.fixture(scope="module")
def weibull(trial):
    return cp.fit(f"{TIMES} ~ hormone + nodes", trial, family="weibull", method="mle")


def test_steps_and_numbers_at_risk_are_those_of_the_curves(trial):
    curves = cp.curves(f"{TIMES} ~ hormone", trial)
    ax = drawn(cp.plots.survival, curves)
    x, y = ax.lines[0].get_data()
    assert_allclose(y[2::2], curves.survival(x[2::2]).loc["no", "estimate"], rtol=1e-12)
    ticks = [tick for tick in ax.get_xticks() if tick <= ax.get_xlim()[1]]
    assert at_risk(ax) == curves.at_risk(ticks).to_numpy().ravel().tolist()
    assert (ax.get_xlabel(), legend(ax)) == ("time", ["hormone = no", "hormone = yes"])
    bare = drawn(cp.plots.survival, curves, band=False, at_risk=False)
    assert not bare.findobj(RiskTable) and not bare.collections


def test_numbers_at_risk_follow_the_ticks(trial):
    curves, figure = cp.curves(f"{TIMES} ~ hormone", trial), Figure(layout="constrained")
    ax = cp.plots.survival(curves, ax=figure.subplots())
    figure.draw_without_rendering()
    ax.set(xticks=range(0, 3000, 365), xlim=(0, 1095))
    figure.draw_without_rendering()
    ticks = [0, 365, 730, 1095]
    assert at_risk(ax) == curves.at_risk(ticks).to_numpy().ravel().tolist()
    boxes = [text.get_window_extent() for text in ax.findobj(RiskTable)[0].findobj(Text)]
    places = ax.get_xaxis_transform().transform([(tick, 0) for tick in ticks])[:, 0]
    assert_allclose([box.intervalx.mean() for box in boxes[-4:]], places)
    assert all(figure.bbox.contains(*box.min) for box in boxes)


def test_chosen_values_show_the_rows_that_have_them(trial, weibull):
    by, own = {"nodes": [1.5, 2]}, trial[trial.nodes == 2]
    assert at_risk(drawn(cp.plots.survival, weibull, by))[0] == len(own)
    lines = drawn(cp.plots.probability, weibull, by).lines
    assert len(lines[3].get_xdata()) == 0
    assert_allclose(lines[7].get_xdata(), np.unique(own.time[own.event == 1]))


def test_a_detection_limit_is_an_open_point_and_the_paper_starts_near_it():
    data = {"y": ["<1"] * 20 + ["2", "3", "10", "80"]}
    ax = drawn(cp.plots.probability, cp.fit("y ~ 1", data, family="lognormal", method="mle"))
    detects, limits = ax.lines[3:5]
    assert (list(detects.get_xdata()), list(limits.get_xdata())) == ([2, 3, 10, 80], [1])
    assert limits.get_markerfacecolor() == "white" != detects.get_markerfacecolor()
    assert ax.get_xlim()[0] > 0.001


def test_a_fit_is_drawn_as_its_adjusted_curves(weibull):
    x, y = drawn(cp.plots.survival, weibull, "hormone").lines[2].get_data()
    assert_allclose(y, weibull.average("survival", x, setting={"hormone": "yes"}).estimate)
    assert legend(drawn(cp.plots.survival, weibull, {"nodes": [1, 9]})) == [
        "nodes = 1",
        "nodes = 9",
        "fitted model",
        "data alone",
    ]
    with pytest.raises(cp.DataError, match="over 8 values of nodes"):
        cp.plots.survival(weibull, "nodes")


def test_nondetects_have_a_log_axis():
    curves = cp.curves("flagged(result, qualifier) ~ 1", case("nondetect_summary")[0])
    ax = drawn(cp.plots.survival, curves)
    assert (ax.get_xscale(), ax.get_ylabel()) == ("log", "Share above")
    assert ax.lines[0].get_xdata().min() == 2  # Nothing is known below the lowest limit.


def test_weibull_paper_makes_the_fit_straight_and_marks_b10():
    hours = np.array([16.0, 34, 53, 75, 93, 120])
    fit = cp.fit("hours ~ 1", {"hours": hours}, family="weibull", method="mle")
    ax, estimates = drawn(cp.plots.probability, fit, mark=0.1), fit.summary().estimate
    x, y = ax.lines[0].get_data()
    assert_allclose(y, estimates["shape"] * np.log(x / estimates["characteristic_life"]), atol=1e-6)
    assert_allclose(ax.lines[3].get_data(), [hours, np.log(-np.log1p(-np.arange(0.5, 6) / 6))])
    b10 = fit.average("quantile", 0.1).iloc[0]
    assert_allclose(ax.lines[4].get_xdata(), b10[["estimate", "lower", "upper"]], rtol=1e-6)
    ticks = {each.get_text(): each.get_position()[1] for each in ax.get_yticklabels()}
    assert_allclose(ticks["10%"], np.log(-np.log(0.9)))
    assert legend(ax)[0].startswith(f"B10 = {b10.estimate:.3g}")


def test_positions_allow_for_the_share_that_truncation_hides():
    true = np.random.default_rng(0).weibull(2, 4000)
    options = {"family": "weibull", "method": "mle", "truncation": (0.8, None)}
    fit = cp.fit("life ~ 1", {"life": true[true > 0.8]}, **options)
    x, y = drawn(cp.plots.probability, fit).lines[3].get_data()
    assert_allclose(y, 2 * np.log(x), atol=0.3)


def test_a_test_with_no_failures_shows_its_bound():
    data = {"time": [500] * 10, "event": [0] * 10}
    with pytest.warns(cp.FitWarning, match="lower bound"):
        fit = cp.fit(f"{TIMES} ~ 1", data, family="weibull", method="mle", fixed={"shape": 2})
    ax = drawn(cp.plots.probability, fit, mark=0.1, prob=0.9)
    bound = 500 * np.sqrt(10 * np.log(0.9) / np.log(0.1))
    assert legend(ax)[:2] == [f"B10 ≥ {bound:.0f}", "90% lower bound"]


def test_counts_have_curves_but_no_paper():
    fit = cp.fit("n ~ 1", {"n": ["0", "1", "2-3", "1", "4+"]}, family="poisson", method="mle")
    x, y = drawn(cp.plots.survival, fit).lines[1].get_data()
    assert_allclose(y[x == 3], 0.2)
    with pytest.raises(cp.DataError, match="no probability paper"):
        cp.plots.probability(fit)


def test_the_report_opens_with_the_finding(trial, tmp_path):
    text = re.sub("<.*?>", "", report(cp.curves(f"{TIMES} ~ hormone", trial), tmp_path))
    assert "(p = 0.0034). It tends to be higher for hormone = yes than for hormone = no." in text
    assert "the median of time is 2,018 (95% confidence interval: 1,918 or more)" in text


def test_the_report_keeps_text_as_text_and_row_labels_out(tmp_path):
    wells = ["<script>$x^$"] * 3 + ["b"] * 3 + [None]
    data = pd.DataFrame({"y": ["<1", "<1", "2", "7", "8", "9", "3"], "well": wells})
    with pytest.warns(cp.FitWarning, match="patient-6"):
        curves = cp.curves("y ~ well", data.rename(index="patient-{}".format))
    page = report(curves, tmp_path)
    assert "<script>" not in page and "patient-" not in page and "(row 6)" in page
    assert "higher for <code>well = b</code>" in page and "lies below a detection limit" in page


def test_an_interpolated_band_is_close_to_the_limits_of_a_small_sample(trial):
    fit = cp.fit(f"{TIMES} ~ 1", trial[:25], family="weibull", method="mle")
    ax = drawn(cp.plots.survival, fit)
    outline = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1]
    band = outline.agg(["min", "max"])
    assert_allclose(band, fit.average("survival", band.index)[["lower", "upper"]], atol=0.005)


def test_a_band_is_right_where_the_delta_method_runs_wild():
    formula = "delay(exposed_from, exposed_to, onset_from, onset_to) ~ 1"
    fit = cp.fit(formula, cp.datasets.load("influenza"), family="lognormal", method="mle")
    outline = pd.DataFrame(drawn(cp.plots.survival, fit).collections[0].get_paths()[0].vertices)
    band = outline.groupby(0)[1].agg(["min", "max"])
    # The delta method's lower limit is out by 0.98 here. A fortieth of the axis is hard to see.
    assert_allclose(band, fit.average("survival", band.index)[["lower", "upper"]], atol=0.025)


def test_interpolated_bounds_are_close_to_the_limits_of_a_small_sample(trial):
    fit = cp.fit(f"{TIMES} ~ 1", trial[:25], family="weibull", method="mle")
    lower, upper = drawn(cp.plots.probability, fit).lines[1:3]
    wanted = fit.average("quantile", -np.expm1(-np.exp(lower.get_ydata())))
    found = np.log([lower.get_xdata(), upper.get_xdata()]).T
    # The paper spans about four powers of ten, of which this is 1%.
    assert_allclose(found, np.log(wanted[["lower", "upper"]]), atol=0.09)


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
@pytest.mark.parametrize("family", ["cox", "cured(weibull)"])
def test_under_late_entry_the_data_keep_their_own_plateau(family):
    rng = np.random.default_rng(0)
    life = np.where(rng.random(200) < 0.4, np.inf, rng.weibull(2, 200))
    table = {"entry": np.full(200, 1e-3), "time": life.clip(max=5), "event": life < 5}
    fit = cp.fit("surv(entry, time, event) ~ 1", table, family=family, method="mle")
    steps = drawn(cp.plots.survival, fit, band=False).lines[1].get_ydata()
    assert steps[-1] == pytest.approx(np.mean(life > 5), abs=1e-3)

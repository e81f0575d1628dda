"""Curves against R's survival, EnvStats and npsurv."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import coarse_pp as cp
from tests.cases import case


@pytest.mark.parametrize("group", ["no", "yes"])
def test_kaplan_meier_matches_survfit(group):
    data, expected = case("answers")
    curves, wanted = cp.curves("surv(time, event) ~ hormone", data), expected["kaplan_meier"]
    wanted = wanted["groups"][group]
    points = pd.DataFrame(wanted["curve"])
    found = curves.survival(points.time).loc[group]
    assert_allclose(found, points[["survival", "std_error", "lower", "upper"]], rtol=1e-9)
    assert curves.at_risk(points.time).loc[group].tolist() == points.at_risk.tolist()
    median = [np.inf if each is None else each for each in wanted["median"].values()]
    assert curves.summary().loc[group].tolist() == [wanted["n"], wanted["events"], *median]
    mean = curves.mean(wanted["rmst"]["time"]).loc[group]
    assert_allclose(mean[:2], [wanted["rmst"]["estimate"], wanted["rmst"]["std_error"]], rtol=1e-9)
    assert_allclose(mean.upper - mean.estimate, 1.959964 * mean.std_error, rtol=1e-6)


@pytest.mark.parametrize("column", ["hormone", "grade"])
def test_log_rank_matches_survdiff(column):
    data, expected = case("answers")
    found, wanted = cp.curves(f"surv(time, event) ~ {column}", data).test(), expected["log_rank"]
    for name, value in wanted[column].items():
        own = getattr(found, name)
        assert (own.to_dict() if isinstance(value, dict) else own) == pytest.approx(value, rel=1e-9)


def test_every_spelling_of_nondetects_matches_envstats():
    data, expected = case("nondetect_summary")
    below, wanted = data.qualifier == "<", expected["kaplan_meier"]
    data["typed"] = data.qualifier.fillna("") + data.result.astype(str)
    data["blank"], data["zero"] = data.result.mask(below), data.result.mask(below, 0)
    for response in (
        "flagged(result, qualifier)",
        "typed",
        "interval(blank, result)",
        "interval(zero, result)",
    ):
        mean = cp.curves(f"{response} ~ 1", data).mean(side="upper").iloc[0]
        assert_allclose(mean[:2], [wanted["mean"], wanted["std_error_corrected"]], rtol=1e-9)
        # 1.710882 is the 95% point of Student's t with 24 degrees of freedom.
        assert_allclose(mean.upper, wanted["mean"] + 1.710882 * wanted["std_error_corrected"], 1e-6)


def test_lung_matches_survfit_at_every_step():
    data, expected = case("lung_kaplan_meier")
    steps = pd.DataFrame(expected["survfit"])
    found = cp.curves("interval(lower, upper) ~ 1", data).survival(steps.time)
    assert_allclose(found[["estimate", "std_error"]], steps[["surv", "greenwood_se"]], rtol=1e-9)


def test_turnbull_matches_npsurv():
    data, expected = case("bcdeter_turnbull")
    curves, cells = cp.curves("interval(lower, upper) ~ 1", data), pd.DataFrame(expected["support"])
    assert curves.method == "Turnbull"
    assert_allclose(curves.cdf(cells.upper).estimate, cells.mass.cumsum(), atol=1e-7)
    median = curves.quantile(0.5).iloc[0]
    assert median.lower < 38 < median.estimate < 40 < median.upper
    assert_allclose(curves.mean().estimate, cells.mass @ (cells.lower + cells.upper) / 2, 1e-6)

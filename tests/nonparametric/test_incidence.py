"""Cumulative incidence with no family assumed."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

import coarse_pp as cp
from tests.cases import case
from tests.causes import failures

EXACT, VISITS = "surv(time, event, cause=mode)", "interval(lower, upper, cause=mode)"
LATE = "surv(entry, time, event, cause=mode)"


def test_aalen_johansen_matches_survfit():
    table, expected = case("causes")
    curves = cp.curves("surv(time, event, cause=cause) ~ 1", table)
    assert curves.method == "Aalen-Johansen"
    for cause in expected["causes"]:
        wanted = pd.DataFrame(expected["aalen_johansen"][cause])
        found = curves.incidence(wanted.time, cause=cause)
        assert_allclose(found.iloc[:, :2], wanted[["incidence", "std_error"]], 1e-9)


def test_late_entry_follows_the_product_formula():
    data = failures(80).round(1).assign(entry=np.tile([0, 0.4], 40)).query("time > entry")
    alive, total = 1.0, 0.0
    for time in np.unique(data.time[data.time <= 1.5]):
        at_risk, now = ((data.entry < time) & (data.time >= time)).sum(), data[data.time == time]
        total += alive * (now["mode"] == "b").sum() / at_risk
        alive *= 1 - now.event.sum() / at_risk
    assert_allclose(cp.curves(f"{LATE} ~ 1", data).incidence(1.5, "b").estimate, total)


def test_common_visits_give_the_multinomial_estimate():
    cells = {"lower": [0, 0, 0, 1, 1, 1, 2], "upper": [1, 1, 1, 2, 2, 2, None]}
    modes, counts = ["a", "b", "a|b", "a", "b", "a|b", None], [30, 10, 8, 5, 15, 12, 20]
    curves = cp.curves(f"{VISITS} ~ 1", cells | {"mode": modes, "n": counts}, weights="n")
    found = curves.incidence([1, 2, 3], "a")
    assert_allclose(found.estimate[:2], [0.48 * 0.75, 0.48 * 0.75 + 0.32 * 0.25], 1e-4)
    assert_allclose(
        found.std_error[1], np.sqrt(0.75**2 * 0.48 * 0.52 / 100 + 0.48**2 * 0.1875 / 40), 1e-4
    )
    assert np.isnan(found.estimate[3])
    assert found.lower[3] == found.lower[2]
    assert found.upper[3] > 0.64


@pytest.mark.parametrize("response", [EXACT, VISITS, LATE])
def test_errors_are_those_of_the_weights_and_causes_add_up(response):
    data = (
        failures(40, seed=3, masked=0.3).assign(entry=np.tile([0, 0.1], 20)).query("time > entry")
    )
    curves = cp.curves(f"{response} ~ 1", data)
    assert_allclose(curves.incidence(1.0).estimate.sum(), curves.cdf(1.0).estimate)
    assert_allclose(
        cp.curves(f"{response} ~ 1", data[::-1]).incidence(1), curves.incidence(1), 1e-6
    )
    weights, change = np.random.default_rng(0).uniform([[1], [-1]], [[2], [1]], (2, len(data)))

    weights /= weights.mean()  # as a design scales them

    def moved(step):
        survey = cp.Survey(weights=weights + step * change)
        (own,) = cp.curves(f"{response} ~ 1", data, survey=survey)._incidences
        return own.share(1.0 * (own.curve.steps.upper <= 1), np.array([True, False]))

    slope = (moved(1e-4).value - moved(-1e-4).value) / 2e-4
    assert_allclose(moved(0).influence @ change, slope, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("response", [EXACT, VISITS])
def test_masked_causes_recover_the_truth(response):
    data = failures(40_000, masked=0.5).query("arm == 'p'")
    x, weights = np.polynomial.hermite_e.hermegauss(20)
    a, b = (
        stats.weibull_min(0.8, scale=np.exp(0.5 + 0.5 * x)),
        stats.weibull_min(2, scale=np.exp(0.3)),
    )
    truth = [
        integrate.quad(lambda t: a.pdf(t) @ weights * b.sf(t), 0, at)[0] / weights.sum()
        for at in (0.4, 1, 2)
    ]
    found = cp.curves(f"{response} ~ 1", data).incidence([0.4, 1, 2], "a")
    assert np.all(np.abs(found.estimate - truth) < 3 * found.std_error)
    assert found.std_error.max() < 0.02


def test_tests_of_one_cause():
    data = failures(400)
    curves = cp.curves(f"{EXACT} ~ arm", data)
    alone = cp.curves("surv(time, own) ~ arm", data.assign(own=data["mode"] == "b")).test()
    assert curves.test("b").statistic == alone.statistic
    assert curves.test("b").name == "Cause-specific log-rank test of 'b'"
    assert curves.incidence([1, 2]).index.names == ["arm", "cause", "at"]
    # With nobody censored, the area is a mean of the time lost.
    events = data[data.event == 1]
    lost = ((events.time.max() - events.time) * (events["mode"] == "b")).groupby(events.arm)
    wald = lost.mean().diff().iloc[1] ** 2 / (lost.var(ddof=0) / lost.size()).sum()
    assert_allclose(cp.curves(f"{EXACT} ~ arm", events).test("b", "incidence").statistic, wald)
    masked = cp.curves(f"{EXACT} ~ arm", failures(100, masked=0.3))
    assert masked.test("b").name.startswith("Pepe")
    with pytest.raises(cp.DataError, match="not masked"):
        masked.test("b", "hazard")


def test_groups_that_say_little():
    data = {
        "time": [1, 2, 3, 1, 2, 3, 1, 2, 3],
        "event": [1, 1, 0, 0, 0, 0, 1, 1, 1],
        "mode": ["a", "b", None, None, None, None, "a|b", "a|b", "a|b"],
        "g": [*"xxxyyyzzz"],
    }
    with pytest.warns(cp.FitWarning, match="always masked together for g = z"):
        curves = cp.curves(f"{EXACT} ~ g", data)
    found = curves.incidence(2, "a")
    assert_allclose(found.estimate, [1 / 3, 0, np.nan])
    assert_allclose(found.loc["y", ["lower", "upper"]], [0, 1 - 0.025 ** (1 / 2)])
    assert found.lower["z"] == 0
    assert found.upper["z"] > 2 / 3
    assert_allclose(curves.incidence(2, "a|b").estimate, [2 / 3, 0, 2 / 3])

"""Identities, awkward inputs, and what curves say when the data do not determine an answer."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import coarse_pp as cp
from coarse_pp.nonparametric import turnbull
from coarse_pp.nonparametric.curve import USUAL_SCORES, Curve
from coarse_pp.nonparametric.log_rank import log_rank
from coarse_pp.nonparametric.sample import Estimator
from coarse_pp.nonparametric.steps import Steps

RIGHT, LEFT, VISITS = "surv(time, event)", "flagged(result, below)", "interval(lower, upper)"
KINDS = {
    "right": (RIGHT, None),
    "late entry": (RIGHT, ("entry", None)),
    "left": (LEFT, None),
    "visits": (VISITS, None),
    "visits after entry": (VISITS, ("start", None)),
}


def trial(n=120, seed=0):
    rng = np.random.default_rng(seed)
    true, stop = np.ceil(rng.weibull(1.5, n) * 100) / 10, rng.integers(3, 25, n)
    limit, step = rng.choice([2.0, 5.0], n), rng.choice([2.0, 3.0], n)
    lower, time = (np.ceil(true / step) - 1) * step, np.minimum(true, stop)
    return pd.DataFrame(
        {
            "time": time,
            "event": true <= stop,
            "entry": np.floor(time * rng.random(n) * (rng.random(n) < 0.5)),
            "result": np.maximum(true, limit),
            "below": true < limit,
            "lower": np.minimum(lower, 12),
            "upper": np.where(lower < 12, lower + step, np.nan),
            "start": np.minimum(lower, 6) * (rng.random(n) < 0.3),
            "arm": rng.choice(["a", "b", "c"], n),
            "people": rng.integers(1, 4, n),
            "share": rng.uniform(1, 3, n),
            "psu": np.arange(n) % 12,
            "stratum": np.arange(n) % 2,
        }
    )


def answers(curves, unit=1):
    shares = curves.survival(np.array([4, 6, 9]) * unit)
    values = [curves.quantile([0.4, 0.6]) / unit, curves.mean(9 * unit) / unit]
    return np.append(np.vstack([shares, *values]), curves.test().statistic)


@pytest.mark.parametrize(("response", "window"), KINDS.values(), ids=KINDS)
def test_weights_are_rows_in_any_order_and_unit(response, window):
    data, formula = trial(), f"{response} ~ arm"
    repeated = data.loc[data.index.repeat(data.people)].sample(frac=1, random_state=0)
    repeated[["time", "entry", "result", "lower", "upper", "start"]] *= 1e-7
    weighted = cp.curves(formula, data, weights="people", truncation=window)
    plain = cp.curves(formula, repeated, truncation=window)
    assert_allclose(answers(weighted), answers(plain, 1e-7), rtol=1e-6)
    assert_allclose(weighted.at_risk([0, 6]), plain.at_risk([0, 6e-7]))


def test_late_entry_matches_a_count_of_the_risk_sets():
    data = trial()
    curves = cp.curves(f"{RIGHT} ~ 1", data, truncation=("entry", None))
    times = np.unique(data.time[data.event])[:-1]
    at_risk = np.array([((data.entry < t) & (data.time >= t)).sum() for t in times])
    events = np.array([(data.event & (data.time == t)).sum() for t in times])
    found, survival = curves.survival(times), np.cumprod(1 - events / at_risk)
    assert_allclose(found.estimate, survival)
    assert_allclose(
        found.std_error**2, survival**2 * np.cumsum(events / at_risk / (at_risk - events))
    )
    assert curves.at_risk(times).iloc[0].tolist() == at_risk.tolist()


@pytest.mark.parametrize("kind", ["right", "late entry"])
def test_turnbull_on_censored_times_has_greenwood_errors_and_log_rank_scores(kind):
    curves = cp.curves(f"{RIGHT} ~ arm", trial(), truncation=KINDS[kind][1])
    own, at = curves._curves[0], np.array([0.01, 3, 8, 12])
    general = Curve.of(own.sample, Estimator.TURNBULL)
    assert_allclose(general.survival(at, USUAL_SCORES), own.survival(at, USUAL_SCORES), rtol=1e-6)
    assert_allclose(general.mean(10, USUAL_SCORES), own.mean(10, USUAL_SCORES), rtol=1e-6)
    test = log_rank(curves._sample, Estimator.TURNBULL, curves._rows, curves.groups)
    assert_allclose(test.table.excess, curves.test().table.excess, atol=1e-6)


def test_errors_from_a_few_knots_are_close_to_the_full_ones(monkeypatch):
    rng = np.random.default_rng(1)
    true, width = rng.gamma(3, size=500), rng.random(500) * (rng.random(500) < 0.3)
    data = {"lower": true * (1 - width / 2), "upper": true + width}
    full = cp.curves(f"{VISITS} ~ 1", data)
    wanted = pd.concat([full.survival([1, 3, 6]), full.mean()])
    monkeypatch.setattr(turnbull, "MOST_KNOTS", 80)
    few = cp.curves(f"{VISITS} ~ 1", data)
    assert_allclose(pd.concat([few.survival([1, 3, 6]), few.mean()]), wanted, rtol=0.02)


def test_bins_have_binomial_errors_and_say_nothing_of_their_insides():
    data = {"income": ["0-10", "10-20", "20+"], "n": [3000, 5000, 2000]}
    curves = cp.curves("income ~ 1", data, weights="n")
    shares = curves.cdf([10, 15, 20, 25])
    assert_allclose(shares.estimate, [0.3, 0.55, 0.8, np.nan])
    assert_allclose(shares.std_error[[10, 20]], np.sqrt([0.21e-4, 0.16e-4]))
    assert shares.lower[15] == shares.lower[10] and shares.upper[15] == shares.upper[20]
    assert shares.upper[25] == 1
    found = curves.quantile([0.5, 0.9]).drop(columns="std_error")
    assert_allclose(found, [[14, 10, 20], [np.nan, 20, np.inf]])


def test_left_censoring_mirrors_right_censoring():
    data = trial().assign(time=lambda it: 100 - it.result, event=lambda it: ~it.below)
    left, right = (cp.curves(f"{response} ~ arm", data) for response in (LEFT, RIGHT))
    assert_allclose(left.cdf([3.05, 8.05]), right.survival([96.95, 91.95]))
    assert_allclose(left.test().table, right.test().table)
    assert_allclose(left.test().statistic, right.test().statistic)


@pytest.mark.parametrize(("response", "window"), KINDS.values(), ids=KINDS)
def test_design_errors_are_those_of_numerical_linearisation(response, window, monkeypatch):
    monkeypatch.setattr(turnbull.Turnbull, "hidden", Steps.hidden)  # which no weight's slope shows
    data = trial()

    def found(weights):
        survey = cp.Survey(weights=weights, strata="stratum", cluster="psu")
        curves = cp.curves(f"{response} ~ I(arm == 'a')", data, survey=survey, truncation=window)
        return pd.concat([curves.survival(6), curves.mean(9)]), curves.test()

    def values(weights):
        table, test = found(weights)
        return np.append(table.estimate, test.table.excess.iloc[0] * weights.mean() / mean)

    mean, (table, test) = data.share.mean(), found(data.share)
    moved = [values(data.share * (1 + 1e-4 * (data.psu == psu))) for psu in range(12)]
    slopes = ((moved - values(data.share)) / 1e-4).reshape(6, 2, -1)
    errors = np.sqrt(6 * slopes.var(axis=0, ddof=1).sum(axis=0))
    assert_allclose(table.std_error, errors[:4], rtol=2e-3)
    assert_allclose(test.p_value, stats.f.sf(test.statistic, 1, 10))
    if response != VISITS:
        assert_allclose(test.statistic, (test.table.excess.iloc[0] / errors[4]) ** 2, rtol=2e-3)


def test_copies_within_a_cluster_add_no_information():
    data = trial().reset_index()
    once = cp.curves(f"{RIGHT} ~ arm", data, cluster="index")
    often = cp.curves(f"{RIGHT} ~ arm", pd.concat([data] * 5), cluster="index")
    assert_allclose(answers(once), answers(often))
    assert_allclose(once.survival(0.01), often.survival(0.01))


def test_a_group_in_one_cluster_has_no_errors():
    with pytest.warns(cp.FitWarning, match="lie in one cluster"):
        curves = cp.curves(f"{RIGHT} ~ psu", trial(), cluster="psu")
    assert_allclose(curves.survival(8).iloc[0, 1:], [np.nan, 0, 1])
    assert_allclose(curves.mean(8).iloc[0, 1:], [np.nan, 0, 8])
    with pytest.raises(cp.NoEstimateError, match="too few clusters"):
        curves.test()


def test_nothing_is_claimed_past_the_last_follow_up():
    curves = cp.curves(f"{RIGHT} ~ 1", {"time": range(1, 41), "event": [1] * 4 + [0] * 36})
    shares = curves.survival([40, 41])
    assert_allclose(shares.estimate, [0.9, np.nan])
    assert shares.lower[41] == 0 and shares.upper[41] == shares.upper[40]
    assert_allclose(curves.quantile().iloc[0], [np.nan, np.nan, 40, np.inf])
    with pytest.warns(cp.FitWarning, match="upto=40 or less"):
        means = curves.mean([40, 50, np.inf])
    assert_allclose(means.estimate, [36.25, np.nan, np.nan])
    assert_allclose(means.lower, means.lower[40])
    assert means.upper[40] < means.upper[50] < means.upper[np.inf] == np.inf


def test_shares_of_none_and_all_have_exact_binomial_limits():
    curves = cp.curves("time ~ 1", {"time": np.arange(1.0, 21)})
    bound = stats.binomtest(0, 20).proportion_ci().high
    assert_allclose(
        curves.cdf([0, 0.5, 20]), [[0, 0, 0, 0], [0, 0, 0, bound], [1, 0, 1 - bound, 1]]
    )
    assert curves.quantile(0.5).estimate.item() == 10.5
    assert curves.quantile(0.1).lower.item() == 0


def test_a_test_with_no_events_has_bounds():
    data = {"time": [5] * 50 + [9], "event": [0] * 51, "arm": np.arange(51) % 2}
    curves = cp.curves(f"{RIGHT} ~ 1", data)
    assert_allclose(curves.survival(5, side="lower").lower, 0.05 ** (1 / 51))
    assert_allclose(curves.quantile(0.1).iloc[0], [np.nan, np.nan, 5, np.inf])
    assert 4.5 < curves.mean(5).lower.item() < 5
    with pytest.raises(cp.NoEstimateError, match="cannot be compared"):
        cp.curves(f"{RIGHT} ~ arm", data).test()


def test_a_median_among_nondetects_is_only_bounded():
    curves = cp.curves("result ~ 1", {"result": ["<1"] * 80 + ["5", "10"] * 10})
    assert_allclose(curves.quantile().iloc[0], [np.nan, np.nan, 0, 1])
    assert np.isnan(curves.cdf(0.5).estimate.item())
    assert curves.mean().lower.item() < 1.5  # the mean if every nondetect is 0


@pytest.mark.parametrize("upper", [2, 2.5])
def test_a_risk_set_that_empties_leaves_the_rest_undetermined(upper):
    data = {"lower": [1, 2, 6, 7], "upper": [1, upper, 6, 7], "entry": [0, 0, 5, 5]}
    with pytest.warns(cp.FitWarning, match="risk set empties at 2"):
        curves = cp.curves(f"{VISITS} ~ 1", data, truncation=("entry", None))
    assert_allclose(curves.survival([1, 6]).estimate, [0.5, np.nan])


def test_groups_are_the_combinations_in_their_own_order():
    data = trial().assign(arm=lambda it: pd.Categorical(it.arm, ["c", "unused", "b", "a"]))
    curves = cp.curves(f"{RIGHT} ~ arm * stratum", data)
    assert curves.groups[:3].tolist() == [("c", 0), ("c", 1), ("b", 0)]
    alone = cp.curves(f"{RIGHT} ~ 1", data.query("arm == 'b' and stratum == 1"))
    pd.testing.assert_frame_equal(curves.survival([3, 6]).loc["b", 1], alone.survival([3, 6]))
    ordered = cp.curves(f"{RIGHT} ~ C(arm, levels=['b', 'a', 'c'])", data).groups
    assert (ordered.name, ordered.tolist()) == ("arm", ["b", "a", "c"])


def test_dates_and_blanks_are_read_as_in_a_fit():
    data = {
        "start": ["2020-01-01"] * 3,
        "end": ["2020-01-11", "2020-01-31", None],
        "event": [1] * 3,
    }
    with pytest.warns(cp.FitWarning, match="1 of 3 rows was left out"):
        curves = cp.curves("surv(end - start, event) ~ 1", data)
    assert curves.mean().estimate.item() == 20
    assert curves.survival(pd.Timedelta(days=15)).estimate.item() == 0.5


def test_times_that_differ_by_rounding_are_ties():
    curves = cp.curves(f"{RIGHT} ~ 1", {"time": [55.6 - 55.3, 60.4 - 60.1, 1], "event": [1, 0, 1]})
    assert_allclose(curves.survival(0.3).estimate, 2 / 3)
    assert curves.at_risk(0.3).iloc[0, 0] == 3


@pytest.mark.parametrize(("response", "window"), KINDS.values(), ids=KINDS)
def test_tiny_samples_give_ordered_limits(response, window):
    for seed in range(12):
        data = trial(1 + seed, seed)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            warnings.simplefilter("ignore", cp.FitWarning)
            cluster = "psu" if seed % 3 == 2 else None
            curves = cp.curves(f"{response} ~ 1", data, truncation=window, cluster=cluster)
            at, side = [-1, 0, 1, 4, 7.5, 50, np.inf], [None, "lower", "upper", None][seed % 4]
            tables = [curves.cdf(at, side=side), curves.mean(at, side=side)]
            found = pd.concat([*tables, curves.quantile([0.01, 0.5, 0.99], side=side)])
        assert (found.lower <= found.upper).all()
        assert not (
            (found.estimate < found.lower - 1e-12) | (found.estimate > found.upper + 1e-12)
        ).any()
        assert (np.diff(tables[0].estimate.dropna()) >= 0).all()
        assert side != "upper" or (tables[0].lower == 0).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: cp.curves("labels(arm) ~ 1", data), "numeric outcome"),
        (lambda data: cp.curves("time ~ (1 | arm)", data), "pass cluster="),
        (lambda data: cp.curves("time ~ bs(share, df=4)", data), "does not split"),
        (lambda data: cp.curves("time ~ share", trial(1001)), "1,001 groups"),
        (lambda data: cp.curves("time ~ 1", data, weights="share"), "sampling weights"),
        (lambda data: cp.curves("time ~ 1", data).test(), "two or more groups"),
        (lambda data: cp.curves("time ~ 1", data).quantile(50), "between 0 and 1"),
        (lambda data: cp.curves("time ~ 1", data).survival([1, np.nan]), "none of them missing"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(cp.DataError, match=message):
        call(trial())


def test_the_mean_of_exact_values_has_students_interval():
    values = trial(9).share
    found = cp.curves("y ~ 1", {"y": values}).mean().iloc[0]
    assert_allclose(found[2:], stats.ttest_1samp(values, 0).confidence_interval())
    assert_allclose(found.std_error, stats.sem(values))


def test_a_mean_above_any_that_the_sample_allows_is_pointed_out():
    with pytest.warns(cp.FitWarning, match="every nondetect at its limit"):
        found = cp.curves("y ~ 1", {"y": ["<1"] * 8 + ["20", "40"]}).mean().estimate
    assert_allclose(found, (9 * 20 + 40) / 10)


def test_a_test_past_its_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr("coarse_pp.nonparametric.log_rank.MOST_CELLS", 100)
    with pytest.raises(cp.DataError, match="Compare fewer groups"):
        cp.curves(f"{RIGHT} ~ arm", trial()).test()


def test_one_detected_value_is_not_taken_for_the_mean():
    curves = cp.curves("y ~ well", {"y": ["<0.5", *["<1"] * 58, "50"], "well": [0] * 30 + [1] * 30})
    with pytest.warns(cp.FitWarning, match="for well = 0 and well = 1"):
        assert curves.mean().estimate.isna().all()
    assert curves.quantile().upper.tolist() == [1, 1]


def test_a_design_does_not_drag_a_medians_limit_to_the_first_event():
    survey = cp.Survey(weights="share", strata="stratum", cluster="psu")
    curves = cp.curves(f"{RIGHT} ~ arm + stratum", trial(300), survey=survey)
    assert curves.quantile().lower.min() > 2


def test_nobody_is_at_risk_before_the_first_entry():
    data = {"age": [70, 80, 90], "entry": [65, 65, 75]}
    curves = cp.curves("age ~ 1", data, truncation=("entry", None))
    assert curves.at_risk([60, 65, 75, 80, 95]).iloc[0].tolist() == [0, 2, 1, 2, 0]


def test_a_misspelt_group_is_refused_and_codes_are_not():
    data = {"y": [1, 2, 3], "arm": ["drug", "DRUG", "none"], "dose": ["0.5", "1.5", "none"]}
    with pytest.raises(cp.DataError, match="differ only in letter case"):
        cp.curves("y ~ arm", data)
    assert len(cp.curves("y ~ C(arm)", data).groups) == len(cp.curves("y ~ dose", data).groups) == 3
    assert cp.curves("y ~ id", {"y": [1, 2], "id": ["01", "02"]}).groups.tolist() == ["01", "02"]


def test_right_truncation_is_conditional_and_has_no_words_of_nondetects(tmp_path):
    data = pd.DataFrame({"delay": [1, 2, 2, 3, 5, 1, 4], "cutoff": [3, 8, 4, 6, 8, 5, 7]})
    curves = cp.curves("delay ~ 1", data, truncation=(None, "cutoff"))
    times = np.arange(5, 1, -1)
    falls = [
        (data.delay == t).sum() / ((data.delay <= t) & (data.cutoff >= t)).sum() for t in times
    ]
    assert_allclose(curves.cdf(times - 1).estimate, np.cumprod(1 - np.array(falls)))
    assert_allclose(curves.survival([8, 10]), [[np.nan, np.nan, 0, 1]] * 2)
    assert curves.survival(7).upper.item() > 0
    curves.report(tmp_path / "page.html")
    for text in (str(curves), (tmp_path / "page.html").read_text("utf-8")):
        assert "conditional on a value of at most 8" in text and "right-truncated" in text
        assert "etect" not in re.sub('src=".*?"', "", text) and "left-censored" not in text


def test_left_truncation_states_each_groups_condition():
    data = {
        "age": [70, 80, 90, 75],
        "entry": [65, 68, 60, 60],
        "arm": list("aabb"),
        "why": ["x", "y"] * 2,
        "died": [1] * 4,
    }
    curves = cp.curves("surv(entry, age, died, cause=why) ~ arm", data)
    assert "a value above 65 for arm = a and a value above 60 for arm = b." in str(curves)
    for shares in (curves.cdf(62), curves.incidence(62, "x")):
        assert_allclose(shares.loc["a"], [np.nan, np.nan, 0, 1])
        assert shares.estimate["b"] == 0 < shares.upper["b"] < 1
    with pytest.warns(cp.FitWarning, match="for arm = a: truncation hides"):
        assert_allclose(curves.mean(62).loc["a"], [np.nan, np.nan, 0, 62])
    from_zero = cp.curves(f"{RIGHT} ~ 1", trial(), truncation=("entry", None))
    assert "conditional" not in str(from_zero) and from_zero.survival(0).lower.item() == 1

"""The response delay(...), from the table to the report."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import coarse_pp as cp
from tests.cases import case, numbers

ENDS = ["exposure_lower", "exposure_upper", "onset_lower", "onset_upper"]
RESPONSE = f"delay({', '.join(ENDS)})"
WINDOWS, DATES = f"{RESPONSE} ~ 1", "delay(exposure_date, onset_date) ~ 1"


def fitted(formula, table, family="lognormal", method="mle", **options):
    return cp.fit(formula, table, family=family, method=method, **options)


def simulated(rows=200, widest=6, seed=0, sd=0.0):
    """Return windows of days, with the true delays, a predictor and groups."""
    rng = np.random.default_rng(seed)
    early, width = rng.integers(30, size=rows) * 1.0, rng.integers(1, widest + 1, rows)
    x, site = rng.integers(2, size=rows), np.arange(rows) % 10
    true = rng.lognormal(1.5 + 0.3 * x + sd * rng.normal(size=10)[site], 0.4)
    onset = np.floor(early + width * rng.random(rows) + true)
    ends = dict(zip(ENDS, [early, early + width, onset, onset + 1], strict=True))
    return pd.DataFrame(ends | {"x": x, "site": site, "true": true})


def assert_matches(fit, expected):
    assert fit.loglik == pytest.approx(expected["loglik"], abs=1e-6)
    for name, error in expected["std_errors"].items():
        row = fit.summary().loc[name]
        assert row["estimate"] == pytest.approx(expected["estimates"][name], abs=1e-3 * error)
        assert row["std_error"] == pytest.approx(error, rel=1e-3)


@pytest.fixture(scope="module")
def truncated():
    return fitted(DATES, case("delay_truncated")[0], truncation=(None, "cutoff_date"))


@pytest.mark.parametrize("family", ["lognormal", "weibull", "gamma"])
def test_influenza_matches_r(family):
    table, expected = case("delay")
    assert_matches(fitted(WINDOWS, table, family), expected["other_families"].get(family, expected))


@pytest.mark.parametrize(
    ("formula", "cutoff"),
    [
        (WINDOWS, "cutoff"),
        (WINDOWS, 40),
        (DATES, "cutoff_date"),
        (DATES, "2024-03-11"),
        (DATES, pd.Timestamp("2024-03-11")),
        ("delay(exposure_date, exposure_date, onset_date, onset_date) ~ 1", "cutoff_date"),
        ("delay(exposure_lower, onset_lower) ~ 1", 39),
        (DATES, None),
    ],
)
def test_truncation_on_the_calendar_matches_r(formula, cutoff):
    table, expected = case("delay_truncated")
    expected = expected if cutoff else expected["ignoring_truncation"]
    assert_matches(fitted(formula, table, truncation=(None, cutoff)), expected)


def test_growth_and_both_ends_of_truncation_give_the_likelihood_written_out():
    table = simulated(60).query("10 <= onset_lower < 33").assign(rate=lambda t: 0.3 - 0.5 * t.x)
    fit = fitted(f"{RESPONSE[:-1]}, growth=rate) ~ 1", table, truncation=(10, 33))
    mu, sigma = fit.summary()["estimate"]
    early, late, opens, closes = table[ENDS].to_numpy().T
    times = early + (late - early) * (np.arange(2000)[:, None] + 0.5) / 2000
    cdf, shares = stats.lognorm(sigma, scale=np.exp(mu)).cdf, np.exp(table.rate.values * times)
    seen, whole = (
        np.sum(shares * (cdf(b - times) - cdf(a - times)), 0)
        for a, b in [(opens, closes), (10, 33)]
    )
    assert fit.loglik == pytest.approx(np.log(seen / whole).sum(), abs=1e-4)


def test_a_known_exposure_gives_the_plain_interval():
    table = simulated(50)
    table.loc[:5, "onset_upper"], table.loc[6:9, "onset_lower"] = np.nan, np.nan
    ours = fitted("delay(exposure_lower, exposure_lower, onset_lower, onset_upper) ~ x", table)
    plain = fitted(
        "interval(onset_lower - exposure_lower, onset_upper - exposure_lower) ~ x", table
    )
    pd.testing.assert_frame_equal(numbers(ours), numbers(plain), rtol=1e-6)


def test_units_order_and_weights_change_nothing():
    table = simulated(80).assign(n=np.arange(80) % 3 + 1)
    weighted = fitted(f"{RESPONSE[:-1]}, growth=0.24) ~ x", table, weights="n")
    hours = table.loc[table.index.repeat(table.n)][::-1]
    hours[ENDS] = 24 * hours[ENDS] + 1e6
    other = fitted(f"{RESPONSE[:-1]}, growth=0.01) ~ x", hours)
    assert other.loglik == pytest.approx(weighted.loglik, abs=1e-7)
    gaps = other.summary()["estimate"] - weighted.summary()["estimate"]
    assert gaps.tolist() == pytest.approx([np.log(24), 0, 0], abs=1e-6)


def windows_of(*times, **options):
    windows = cp.Delays(*times, **options).windows[:, :4]
    return (windows - windows[:, :1]).round(9).tolist()


def test_days_and_moments():
    assert windows_of(["2024-03-01"], ["2024-03-01"]) == [[0, 1, 0, 1]]
    assert windows_of("2024-03-01", "2024-03-03", [None], "2024-03-05") == [[0, 3, -np.inf, 5]]
    assert windows_of([3, 4], [8, 4]) == [[0, 1, 5, 6], [0, 1, 0, 1]]
    assert windows_of([3, 4], [8, 4.5]) == [[0, 0, 5, 5], [0, 0, 0.5, 0.5]]
    onsets = ["2024-03-04 06:00", "2024-03-04"]
    assert windows_of("2024-03-01", onsets) == [[0, 1, 3.25, 3.25], [0, 1, 3, 4]]
    evening = "2024-03-01 18:00", "2024-03-02"
    assert windows_of(*evening, "2024-03-04", "2024-03-04") == [[0, 0.25, 2.25, 3.25]]


def test_a_change_of_the_clocks_shortens_hours_and_not_days():
    days = pd.Series(pd.to_datetime(["2024-03-30", "2024-04-01"])).dt.tz_localize("Europe/Paris")
    assert windows_of(days[:1], days[1:]) == [[0, 1, 2, 3]]
    noon = days + pd.Timedelta(hours=12)
    assert 24 * windows_of(noon[:1], noon[1:])[0][2] == pytest.approx(47)
    with pytest.raises(cp.DataError, match="time zone"):
        cp.Delays(noon[:1], "2024-04-01 12:00")


def test_rows_that_lack_an_exposure_or_a_whole_onset_are_left_out():
    table = case("delay_truncated")[0].head(60)
    table.loc[0, "exposure_date"] = table.loc[1, "onset_date"] = None
    table.loc[0, "exposure_upper"] = table.loc[1, ENDS[2:]] = np.nan
    with pytest.warns(cp.FitWarning, match="exposure_"):
        dated, numbered = fitted(DATES, table), fitted(WINDOWS, table)
    assert dated.loglik == pytest.approx(fitted(DATES, table[2:]).loglik)
    assert numbered.loglik == pytest.approx(dated.loglik)


def test_a_blank_date_opens_the_onset():
    table = case("delay_truncated")[0].head(60)
    table = table.assign(last=table.onset_date.where(table.index > 9))
    dated = fitted("delay(exposure_date, exposure_date, onset_date, last) ~ 1", table)
    table["onset_upper"] = table.onset_upper.where(table.index > 9, np.inf)
    assert dated.loglik == pytest.approx(fitted(WINDOWS, table).loglik)


@pytest.mark.parametrize(
    ("formula", "change", "options", "message"),
    [
        (WINDOWS, {"exposure_lower": -np.inf}, {}, "row 3, the exposure has an open end"),
        (WINDOWS, {"exposure_lower": 99}, {}, "row 3, the exposure window ends before"),
        (WINDOWS, {"onset_upper": 0}, {}, "row 3, the onset window ends before"),
        (DATES, {"onset_date": "2024-01-01"}, {}, "row 3, the onset is no later"),
        (DATES, {"cutoff_date": "2024-03-08"}, {"truncation": (None, "cutoff_date")}, "row 3"),
        (DATES, {}, {"truncation": (None, 40)}, "mix of dates and numbers"),
        (WINDOWS, {}, {"truncation": (None, "2024-03-11")}, "mix of dates and numbers"),
        ("delay(exposure_lower, onset_date) ~ 1", {}, {}, "mix of dates and numbers"),
        ("delay(exposure_date, onset_date, 0.1) ~ 1", {}, {}, "The forms are"),
        ("delay(exposure_date, onset_date, growth=500) ~ 1", {}, {}, "growth rate times"),
        (DATES, {}, {"family": "poisson"}, "continuous family"),
    ],
)
def test_bad_input_is_refused(formula, change, options, message):
    table = case("delay_truncated")[0].head(10).astype(dict.fromkeys(ENDS, float))
    for name, value in change.items():
        table.loc[3, name] = value
    with pytest.raises(cp.DataError, match=message):
        fitted(formula, table, **options)


def test_serial_intervals_may_be_negative():
    rng = np.random.default_rng(0)
    first = rng.uniform(0, 50, 20_000)
    table = np.floor(pd.DataFrame({"a": first, "b": first + rng.normal(0.5, 0.6, 20_000)}))
    estimates = fitted("delay(a, b) ~ 1", table, "normal").summary()["estimate"]
    assert estimates.tolist() == pytest.approx([0.5, 0.6], abs=0.015)


@pytest.mark.parametrize("onsets", [[5], [5] * 9, [5, 5, 6, 6, 5], [0] * 6])
def test_delays_that_show_no_spread_have_no_estimate(onsets):
    with pytest.raises(cp.NoEstimateError, match="runs to"):
        fitted("delay(0, onset) ~ 1", {"onset": onsets})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
@pytest.mark.parametrize(
    "family",
    ["generalized_gamma", "cox", "spline_odds", "from_pymc(LogNormal, mu='identity', sigma='log')"],
)
def test_flexible_families_find_the_quantiles(family):
    table = simulated(1500, seed=1)
    found = fitted(WINDOWS, table, family).average("quantile", [0.5, 0.95])
    assert np.all(np.abs(found.estimate - table.true.quantile([0.5, 0.95])) < 3 * found.std_error)


def test_scores_and_copies_keep_the_exposure(truncated, tmp_path):
    table = case("delay_truncated")[0]
    truncated.save(tmp_path / "fit.nc")
    for fit in [truncated, cp.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(truncated))]:
        assert fit.score(table) * 600 == pytest.approx(truncated.loglik)
        assert fit._log_likelihood_at_estimates().sum() == pytest.approx(truncated.loglik)
        assert (
            fit.replicate(seed=0)[0].upper.tolist() == truncated.replicate(seed=0)[0].upper.tolist()
        )


def test_replicates_are_truncated_as_the_data_were(truncated):
    observed, tables = truncated.dataset.observed, truncated.replicate(20, seed=0)
    assert max(each.windows[:, 3].max() for each in tables) == observed.windows[:, 3].max()
    assert np.mean([each.upper for each in tables]) == pytest.approx(observed.upper.mean(), abs=0.1)
    assert np.std([each.upper for each in tables]) == pytest.approx(observed.upper.std(), abs=0.15)
    with pytest.raises(cp.DataError, match="rule"):
        fitted(WINDOWS, case("delay")[0]).replicate()


def test_information_lost_is_that_beside_the_true_delays():
    table = simulated(3000, widest=10)
    coarse, exact = fitted(f"{RESPONSE} ~ x", table), fitted("true ~ x", table)
    expected = 1 - (exact.summary()["std_error"] / coarse.summary()["std_error"]) ** 2
    assert coarse.information_lost().tolist() == pytest.approx(expected.tolist(), abs=0.04)


@pytest.mark.slow
def test_groups():
    table = simulated(600, sd=0.3)
    coarse, exact = (fitted(f"{each} ~ x + (1 | site)", table) for each in (RESPONSE, "true"))
    gaps = (coarse.summary()["estimate"] - exact.summary()["estimate"]).abs()
    assert np.all(gaps < 2.5 * coarse.summary()["std_error"])
    expected = 1 - (exact.summary()["std_error"] / coarse.summary()["std_error"]) ** 2
    assert coarse.information_lost()["x"] == pytest.approx(expected["x"], abs=0.1)
    # The onsets of a new group's calendar hold all the probability.
    days = pd.DataFrame(dict(zip(ENDS, [0, 3, np.arange(200), np.arange(1, 201)], strict=True)))
    scores = coarse.score(days.assign(x=0, site=99), by_row=True)
    assert np.exp(scores).sum() == pytest.approx(1, abs=1e-4)


def test_what_would_take_delays_for_intervals_refuses(truncated):
    table, delays = case("delay_truncated")[0], truncated.dataset.observed
    for call in [
        lambda: cp.curves(DATES, table),
        lambda: cp.npmle(delays),
        lambda: cp.fit_mixture(delays, 2),
        lambda: cp.plots.npmle(truncated, ax=Figure().subplots()),
    ]:
        with pytest.raises(cp.DataError, match="exposure window"):
            call()
    plain = "interval(onset_lower - exposure_upper, onset_upper - exposure_lower) ~ 1"
    with pytest.warns(cp.FitWarning, match=re.escape(RESPONSE)):
        biased = fitted(plain, table)
    with pytest.raises(cp.DataError, match="exposure windows"):
        cp.compare({"delay": fitted(WINDOWS, table), "plain": biased})


@pytest.mark.slow
def test_the_report(truncated, tmp_path):
    truncated.report(tmp_path / "report.html")
    text = " ".join((tmp_path / "report.html").read_text(encoding="utf-8").split())
    assert "The 95th percentile of" in text
    assert "double interval censoring" in text
    assert "Turnbull" not in text


@pytest.mark.slow
@pytest.mark.parametrize("method", ["map", "nuts"])
def test_posteriors_and_their_pymc_model(truncated, method):
    import pymc as pm

    table = case("delay_truncated")[0]
    options = {"truncation": (None, "cutoff_date"), "draws": 600, "chains": 2, "seed": 0}
    fit, best = fitted(DATES, table, method=method, **options), truncated.summary()
    assert np.all(np.abs(fit.summary()["estimate"] - best["estimate"]) < 0.4 * best["std_error"])
    assert fit.loo().elpd == pytest.approx(truncated.loglik - 2, abs=1)
    found = pm.compute_log_likelihood(
        fit.idata.isel(draw=[0, 1]), model=fit.model, extend_inferencedata=False, progressbar=False
    )
    np.testing.assert_allclose(found["observed"][0, 0], fit._log_likelihood(slice(None))[0])


def test_one_time_of_day_leaves_the_other_dates_whole_days():
    days = ["2024-03-04"] * 9
    found = windows_of("2024-03-01", "2024-03-01", *[["2024-03-04 06:00", *days]] * 2)
    assert found == [[0, 1, 3.25, 3.25]] + [[0, 1, 3, 4]] * 9
    evening = windows_of(["2024-03-04 18:00", *days], ["2024-03-04"] * 10, *["2024-03-09"] * 2)
    assert evening[:2] == [[0, 0.25, 4.25, 5.25], [0, 1, 5, 6]]


def test_midnight_is_a_moment_among_times_that_are_as_common():
    starts = pd.Series(pd.date_range("2024-03-01", periods=40, freq="12h"))
    delays = cp.Delays(starts, starts + pd.Timedelta(days=1), *["2024-04-01"] * 2)
    assert delays.exposure_width.tolist() == [1] * 40


def test_a_stray_fraction_among_day_numbers_is_refused():
    table = simulated(30)
    table.loc[3, "onset_lower"] += 0.5
    with pytest.raises(cp.DataError, match="row 3, a time has a fraction"):
        fitted("delay(exposure_lower, onset_lower) ~ 1", table)
    assert fitted("delay(0, true) ~ 1", table).loglik == pytest.approx(
        fitted("true ~ 1", table).loglik
    )


def test_a_plain_interval_is_queried_only_where_it_is_biased():
    table, formula = simulated(40), "interval(onset_upper - exposure_upper, onset_upper - {}) ~ 1"
    assert not fitted(formula.format("exposure_lower"), table).problems
    assert not fitted(formula.format("exposure_upper"), table, "normal").problems
    for name in ENDS:
        table[name] = (pd.Timestamp("2024-03-01") + pd.to_timedelta(table[name], "D")).astype(str)
    with pytest.warns(cp.FitWarning, match="exposure_upper, onset_upper, onset_upper"):
        fitted(formula.format("exposure_lower"), table)


def test_equal_rows_share_their_log_likelihood():
    fit = fitted(f"{RESPONSE} ~ x", simulated(40, widest=1), truncation=(None, 60))
    rows = np.array([30, 2, 17, 2, *range(20)])
    direct = fit.regression.log_likelihood(fit._scored_draws, rows)
    np.testing.assert_allclose(fit._log_likelihood(rows), direct, rtol=1e-12)


@pytest.mark.filterwarnings("ignore:A second solution")
def test_a_far_tail_that_beats_the_nearest_mode_is_not_missed():
    """Early in an epidemic, exposures that reach back to its start make long delays look likely."""
    rng = np.random.default_rng(0)
    exposed = 60 - rng.exponential(8, 100)
    onset = exposed + rng.gamma(6, 1, 100)
    early = np.where(rng.random(100) < 0.75, 0, exposed - 2 * rng.random(100)).clip(None, exposed)
    late = np.minimum(exposed + 2 * rng.random(100), onset)
    table = pd.DataFrame(dict(zip(ENDS, [early, late, onset, onset + 0.1], strict=True)))

    def loglik(last, **options):
        seen = table[table.onset_upper < last]
        return fitted(WINDOWS, seen, "gamma", truncation=(None, last), **options).loglik

    assert loglik(78) > loglik(78, fixed={"Intercept": 12})
    with pytest.raises(cp.NoEstimateError, match="growth="):
        loglik(70)


def test_the_printout_gives_the_last_day_observed_even_after_saving(tmp_path):
    fit = fitted(DATES, case("delay_truncated")[0], truncation=(None, "2024-03-11"))
    fit.save(tmp_path / "fit.nc")
    for each in (fit, cp.load(tmp_path / "fit.nc")):
        assert "Right-truncated at 2024-03-11." in str(each)

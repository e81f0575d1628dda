from contextlib import nullcontext

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, special, stats

import coarse_pp as cp
from benchmarks.npmle import interval_coverage, right_censored, two_visits
from coarse_pp.labels.npmle import runs, solver
from tests.cases import case

INF = np.inf


def sets_of(table):
    return cp.Intervals(table.lower, table.upper)


@pytest.mark.parametrize("name", ["bcdeter_turnbull", "lung_kaplan_meier"])
def test_matches_r(name):
    table, expected = case(name)
    found = cp.npmle(sets_of(table))
    support = [[each["lower"], each["upper"] or INF, each["mass"]] for each in expected["support"]]
    np.testing.assert_allclose(found.table, support, atol=1e-8, rtol=0)
    assert abs(found.loglik - expected["loglik"]) < 1e-6
    assert found.gap < 1e-8
    assert found.problems == []


def test_entry_times_change_survival_at_channing_house():
    table, _ = case("channing_weibull")
    found = cp.npmle(sets_of(table), truncation=(table.entry, None))
    assert cp.npmle(sets_of(table)).survival(85) == pytest.approx(0.65, abs=0.005)
    assert found.survival(85) == pytest.approx(0.39, abs=0.005)
    ages, deaths = np.unique(table.lower[table.lower == table.upper], return_counts=True)
    at_risk = [((table.entry < age) & (age <= table.lower)).sum() for age in ages]
    np.testing.assert_allclose(found.survival(ages), np.cumprod(1 - deaths / at_risk), atol=1e-12)


def test_an_empty_risk_set_is_reported_on_either_side():
    values, limits = np.array([1, 2, 5, 6]), np.array([0, 0, 3, 3])
    with pytest.warns(cp.FitWarning, match="empties at 2.*above"):
        late = cp.npmle(cp.Intervals(values, values), truncation=(limits, None))
    with pytest.warns(cp.FitWarning, match="empties at -2.*below"):
        cp.npmle(cp.Intervals(-values, -values), truncation=(None, -limits))
    assert late.loglik == pytest.approx(4 * np.log(0.5))
    assert late.band(4).lower.item() < 0.5


def random_rows(seed, sides):
    """Rows on the whole numbers up to 8, with masks of their sets and windows on a finer grid."""
    rng = np.random.default_rng(seed)
    lower = rng.integers(1, 7, 30).astype(float)
    upper = lower + rng.integers(0, 3, 30)
    low = lower - rng.integers(1, 6, 30) if "low" in sides else np.full(30, -INF)
    high = upper + rng.integers(0, 6, 30) if "high" in sides else np.full(30, INF)
    if sides == "low high":  # narrower windows can cut off the outermost values
        low, high = low - 1, high + 2
    grid = np.arange(1, 8.5, 0.5)[:, None]
    sets = ((lower < grid) | (lower == upper) & (grid == upper)) & (grid <= upper)
    windows = (low < grid) & (grid <= high)
    return cp.Intervals(lower, upper), rng.uniform(0.2, 3, 30), (low, high), sets.T, windows.T


@pytest.mark.filterwarnings("ignore::coarse_pp.FitWarning")
@pytest.mark.parametrize("sides", ["", "low", "high", "low high"])
@settings(max_examples=12, derandomize=True, deadline=None)
@given(seed=st.integers(0, 10**6))
def test_agrees_with_a_general_optimiser_on_a_grid(sides, seed):
    observed, weights, truncation, sets, windows = random_rows(seed, sides)

    def loss(logits):
        p = special.softmax(logits)
        slope = (weights / (sets @ p)) @ sets - (weights / (windows @ p)) @ windows
        return -weights @ np.log(sets @ p / (windows @ p)), -p * slope

    best = -optimize.minimize(loss, np.zeros(15), jac=True, tol=1e-9).fun
    found = cp.npmle(observed, weights, truncation)
    assert best - 1e-7 < found.loglik < best + 1e-3
    assert found.gap < 1e-8 or sides == "low high"
    assert found.table.mass.sum() == pytest.approx(1)


@pytest.mark.parametrize("sides", ["", "low", "high"])
def test_the_gap_bounds_what_an_early_stop_leaves(sides, monkeypatch):
    arguments = random_rows(0, sides)[:3]
    best = cp.npmle(*arguments).loglik

    def stop_at_the_start(problem):
        return problem._start(), problem.gap(problem._start())

    monkeypatch.setattr(solver.Concave, "maximise", stop_at_the_start)
    early = cp.npmle(*arguments)
    assert 0.01 < best - early.loglik <= early.gap < INF


def test_windows_with_two_ends_claim_no_bound_and_must_overlap():
    assert cp.npmle(*random_rows(0, "low high")[:3]).gap == INF
    values = np.array([1, 2, 5, 6])
    with pytest.raises(cp.NoEstimateError, match="overlap too little"):
        cp.npmle(cp.Intervals(values, values), truncation=([0, 0, 0, 4], [3, 3, 7, 7]))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_overlap_is_the_strong_connection_of_sets_to_their_windows(seed):
    rng, cells = np.random.default_rng(seed), np.arange(6)
    stops = np.minimum(cells + rng.integers(1, 3, 6), 6)
    wider = (cells - rng.integers(0, 3, 6)).clip(0), (stops + rng.integers(0, 3, 6)).clip(0, 6)
    sets, windows = runs.Runs(cells, stops, 6), runs.Runs(*wider, 6)
    held, seen = (
        (r.starts[:, None] <= cells) & (cells < r.stops[:, None]) for r in (sets, windows)
    )
    connected = np.linalg.matrix_power(held.T @ seen, 6).all()
    with nullcontext() if connected else pytest.raises(cp.NoEstimateError):
        runs._require_overlap(sets, windows)


def test_an_exact_value_may_lie_on_the_window_s_end():
    found = cp.npmle(cp.Intervals([5, 6, 7, 7], [5, 6, 7, 7]), truncation=(5, 7))
    np.testing.assert_allclose(found.table.mass, [0.25, 0.25, 0.5])


def test_ranges_of_counts_include_both_ends():
    found = cp.npmle(cp.Intervals([0, 2, 5], [2, 4, None]), counts=True)
    np.testing.assert_allclose(found.table, [[2, 2, 2 / 3], [5, INF, 1 / 3]])
    typed = cp.npmle(cp.Intervals.parse(["<3", "3", ">3"]), truncation=(1, None), counts=True)
    np.testing.assert_allclose(typed.table[["lower", "upper"]], [[1, 2], [3, 3], [4, INF]])


@pytest.mark.parametrize("seed", range(8))
def test_weights_may_span_many_decades(seed):
    observed = random_rows(seed, "")[0]
    weights = np.exp(5 * np.random.default_rng(seed).normal(size=30))
    assert cp.npmle(observed, weights).gap < 1e-9 * weights.sum()


def test_weights_are_repeats_and_order_and_units_do_not_matter():
    table, _ = case("bcdeter_turnbull")
    weights = np.arange(len(table)) % 3
    weighted = cp.npmle(sets_of(table), weights)
    repeated = cp.npmle(sets_of(1e-9 * table.loc[table.index.repeat(weights)[::-1]]))
    np.testing.assert_allclose(repeated.table, weighted.table * [1e-9, 1e-9, 1], rtol=1e-8)
    assert repeated.loglik == pytest.approx(weighted.loglik)


def test_many_rows_reach_a_small_gap():
    rng = np.random.default_rng(0)
    assert cp.npmle(two_visits(2 * rng.weibull(2, 20_000), rng)[0]).gap < 1e-6


def test_the_band_on_exact_values_is_the_binomial_likelihood_ratio_interval():
    values = np.arange(1, 41)
    found = cp.npmle(cp.Intervals(values, values))
    band, allowed = found.band([0, 10.5], prob=0.9), stats.chi2.ppf(0.9, 1) / 2
    losses = stats.binom.logpmf(10, 40, 0.25) - stats.binom.logpmf(10, 40, band.iloc[1, 1:])
    np.testing.assert_allclose(losses, allowed, rtol=1e-3)
    np.testing.assert_allclose(band.iloc[0], [0, 0, -np.expm1(-allowed / 40)], rtol=1e-3)
    survival = found.band(10.5, "survival", 0.9)
    np.testing.assert_allclose(survival.iloc[0], 1 - band.iloc[1, [0, 2, 1]])


@pytest.mark.slow
@pytest.mark.parametrize(("design", "samples"), [(right_censored, 400), (two_visits, 100)])
def test_bands_cover(design, samples):
    assert interval_coverage(design, samples).min() > 0.95 - 3 * np.sqrt(0.95 * 0.05 / samples)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -1]}, "row 1, the weight"),
        ({"weights": [0, 0]}, "no rows"),
        ({"truncation": 3}, "must be a pair"),
        ({"truncation": ("entry", None)}, "must be numbers"),
        ({"truncation": ([0, 0, 0], None)}, "2 rows"),
        ({"truncation": ([0, 9], None)}, "row 1, the outcome lies outside"),
        ({"truncation": (2, 2)}, "holds no values"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(cp.DataError, match=message):
        cp.npmle(cp.Intervals([1, 2], [3, 4]), **options)


def test_rows_that_say_nothing_give_no_estimate():
    with pytest.raises(cp.NoEstimateError):
        cp.npmle(cp.Intervals([None], [None]))


@pytest.mark.filterwarnings("ignore:The risk set empties")
def test_cells_that_truncation_leaves_alike_share_their_mass(monkeypatch):
    rng = np.random.default_rng(0)
    for values in rng.gamma(2, 2, (12, 200)):
        lower, upper = values - rng.uniform(0, 4, 200), values + rng.uniform(0, 4, 200)
        limits = np.where(np.arange(200) % 3, upper + rng.exponential(2, 200), INF)
        rows, window = cp.Intervals(lower, upper), (-INF, limits)
        quick = cp.npmle(rows, truncation=window)
        with monkeypatch.context() as patch:
            patch.setattr("coarse_pp.labels.npmle.support.CROWDED", 0)
            central = cp.npmle(rows, truncation=window)
        assert quick.loglik == pytest.approx(central.loglik, abs=1e-10)
        # The central path's even split drifts by rounding, since the likelihood is flat there.
        np.testing.assert_allclose(quick.cdf(upper), central.cdf(upper), atol=1e-4)

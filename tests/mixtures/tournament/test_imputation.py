"""Tournaments with no rule, and under truncation."""

import numpy as np
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import coarse_pp as cp

RIVALS = [stats.weibull_min(2, scale=4), stats.weibull_min(2, scale=5), stats.expon(0, 5)]


def lifetimes(size=4000):
    rng = np.random.default_rng(0)
    return rng, RIVALS[1].rvs(size, random_state=rng)


def test_lifetimes_censored_at_random_need_no_rule():
    rng, times = lifetimes()
    ends = rng.uniform(0, 8, len(times))
    cells = cp.Limits(upper=ends).coarsen(times)
    result = cp.tournament([RIVALS[0], pm.Weibull.dist(2, 5), RIVALS[2]], cells)
    assert (result.winner, result.coarsening, result.guarantee()) == (1, "imputed", None)
    # The first two densities cross once, and the first shares out each censored row.
    first, crossing = RIVALS[0], np.sqrt(np.log(25 / 16) / (1 / 16 - 1 / 25))
    before = np.where(times < ends, times < crossing, 1 - first.sf(crossing) / first.sf(ends))
    duel = result.duels.iloc[0]
    assert duel["first_mass"] == pytest.approx(first.cdf(crossing), abs=1e-3)
    assert duel["observed"] == pytest.approx(before.clip(0).mean(), abs=1e-3)


def test_intervals_that_never_repeat_need_no_rule():
    rng, times = lifetimes()
    visits = rng.uniform(0, 10, len(times))
    cells = cp.Intervals(
        np.where(times > visits, visits, 0), np.where(times > visits, np.inf, visits)
    )
    gaps = cp.tournament(RIVALS, cells).table["discrepancy"]
    assert gaps[1] < 0.015 < 0.04 < gaps[[0, 2]].min()


@pytest.mark.parametrize("low", [1, 9])
def test_one_window_gives_the_duels_of_truncated_distributions(low):
    twins = [stats.truncnorm(low - mean, np.inf, mean) for mean in (2, 0)]
    values = twins[1].rvs(3000, random_state=0)
    found = cp.tournament([stats.norm(2), stats.norm(0)], values, truncation=(low, None))
    assert found.winner == 1
    np.testing.assert_allclose(found.duels, cp.tournament(twins, values).duels, atol=2e-3)


def test_late_entry_does_not_favour_longer_lives():
    rng, times = lifetimes(8000)
    entry = rng.uniform(0, 8, len(times))
    times, entry = times[times > entry], entry[times > entry]
    rivals = [stats.weibull_min(2.6, scale=6.2), RIVALS[1]]
    assert cp.tournament(rivals, times).winner == 0
    result = cp.tournament(rivals, times, truncation=(entry, None))
    assert result.winner == 1 and result.table["discrepancy"][1] < 0.015


def test_a_window_of_counts_includes_its_ends():
    counts = stats.poisson(1).rvs(3000, random_state=0)
    counts, levels = counts[counts > 0], np.arange(1, 40)
    masses = [stats.poisson.pmf(levels, mean) / -np.expm1(-mean) for mean in (1.6, 1)]
    twins = [stats.rv_discrete(values=(levels, each)) for each in masses]
    found = cp.tournament([stats.poisson(1.6), pm.Poisson.dist(1)], counts, truncation=(1, None))
    assert found.winner == 1
    np.testing.assert_allclose(found.duels, cp.tournament(twins, counts).duels, atol=1e-6)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 1e6])] * 2, st.integers(1, 3)), min_size=1))
def test_awkward_rows_count_once_each_in_any_order(rows):
    lower, width, weights = np.array(rows).T
    cells, rivals = cp.Intervals(lower, lower + width), [*RIVALS, stats.uniform(0, 1)]
    weighted = cp.tournament(rivals, cells, weights=weights, truncation=(0, None))
    repeats = np.repeat(np.arange(len(rows)), weights.astype(int))[::-1]
    repeated = cp.tournament(rivals, cells[repeats], truncation=(0, None))
    np.testing.assert_allclose(
        weighted.table["discrepancy"], repeated.table["discrepancy"], atol=1e-9
    )
    assert weighted.duels["observed"].between(-1e-9, 1 + 1e-9).all()

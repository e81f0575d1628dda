import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import coarse_pp as cp
from coarse_pp.mixtures.blend import Blend, component_of
from coarse_pp.mixtures.exhaustive import assignments, weight_cover


def normal(rows):
    return stats.norm(np.mean(rows), np.std(rows)) if np.ptp(rows) else None


@pytest.mark.parametrize(("rows", "k", "smallest"), [(5, 1, 2), (6, 2, 2), (5, 3, 1), (7, 2, 3)])
def test_assignments_and_their_count_match_labelling_every_row(rows, k, smallest):
    expected = set()
    for labels in product(range(k + 1), repeat=rows):
        blocks = [tuple(i for i in range(rows) if labels[i] == j) for j in range(k)]
        if min(map(len, blocks)) >= smallest:
            expected.add(tuple(sorted(blocks)))
    assert sorted(assignments(tuple(range(rows)), k, smallest)) == sorted(expected)
    grid = len(list(weight_cover(k, 2 * k)))
    assert cp.exhaustive_count(rows, k, 0.5, smallest=smallest) == len(expected) * grid


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.lists(st.floats(0.001, 1), min_size=1, max_size=4), st.integers(1, 9))
def test_the_grid_covers_the_simplex(raw, steps):
    grid = np.array(list(weight_cover(len(raw), steps))) / steps
    assert grid.sum(axis=1) == pytest.approx(1)
    assert np.abs(grid - np.divide(raw, sum(raw))).max(axis=1).min() <= 1 / steps


def test_the_search_finds_the_split_and_discards_the_stray_row():
    rng = np.random.default_rng(0)
    fresh = rng.normal(np.where(rng.random(400) < 0.75, -4, 4))
    sample = pd.Series([-5, 3, 40, -3, 5], index=list("abcde"))
    found = cp.exhaustive_mixture(normal, sample, fresh, 2, accuracy=0.5, seed=0)
    assert found.law.weights.tolist() == [0.75, 0.25]
    assert [(part.mean(), part.std()) for part in found.law.components] == [(-4, 1), (4, 1)]


def test_any_base_learner_serves_and_the_fresh_rows_may_be_bins():
    rng, bins = np.random.default_rng(0), cp.Bins([0.5, 1, 2, 5, 20, 50, 100])
    fresh = bins.coarsen(rng.exponential(rng.choice([1, 50], 2000)))
    found = cp.exhaustive_mixture(
        lambda rows: stats.expon(0, rows.mean()),
        [1, 50, 400],
        fresh,
        2,
        accuracy=0.5,
        smallest=1,
        coarsening=bins,
    )
    assert [part.mean() for part in found.law.components] == [1, 50]


@pytest.mark.parametrize(
    ("rows", "amount"), [(7, "6,006"), (50, "4e\\+24"), (1_000_000, "over 1e\\+60")]
)
def test_too_many_candidates_are_refused_before_any_is_made(rows, amount):
    with pytest.raises(cp.DataError, match=f"make {amount} candidates, and the limit is"):
        cp.exhaustive_mixture(pytest.fail, np.zeros(rows), [0.0], 2, accuracy=0.2)


@pytest.mark.parametrize("sample", [[1, 2, 3], [1, 1, 1, 1]])
def test_a_sample_without_candidates_says_so(sample):
    with pytest.raises(cp.NoEstimateError, match="no candidate"):
        cp.exhaustive_mixture(normal, sample, [0.0], 2, accuracy=0.5)


def test_a_blend_draws_from_its_own_law():
    blend = Blend(np.array([0.3, 0.7]), tuple(map(component_of, [stats.expon(), stats.norm(5)])))
    assert stats.kstest(blend.rvs(5000, 0), blend.cdf).pvalue > 0.01
    slope = (blend.cdf(2.001) - blend.cdf(1.999)) / 0.002
    assert np.exp(blend.logpdf(2.0)) == pytest.approx(slope, rel=1e-5)


def test_the_rates_grow_as_the_theorems_say():
    def rate(dimension, accuracy, **options):
        return cp.mixture_sample_rates(3, dimension, accuracy, **options)

    assert rate(5, 0.1).sufficient / rate(5, 0.2).sufficient == pytest.approx(16)
    assert rate(5, 0.1).necessary == pytest.approx(1500)
    for diagonal, power in [(True, 1), (False, 2)]:
        small, large = (rate(d, 0.1, diagonal=diagonal).sufficient for d in (10**5, 10**6))
        assert math.log10(large / small) == pytest.approx(power, abs=1e-3)
    assert "without constants" in str(rate(1, 0.1))
    with pytest.raises(cp.DataError, match="accuracy must lie between 0 and 1"):
        rate(1, 5)

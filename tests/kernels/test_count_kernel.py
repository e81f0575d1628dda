import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan

from tests.kernels.oracle import interval_logp

NO_MASS = [-inf, 0, 0, 0]


def one(lower, upper, mu, size=None):
    family = "poisson" if size is None else "negative_binomial"
    return interval_logp(family, lower, upper, mu, 1, 1 if size is None else size)[:, 0]


def log_pmf(k, mu, size):
    if size is None:
        return k * mu - mp.exp(mu) - mp.loggamma(k + 1)
    ways = mp.loggamma(k + size) - mp.loggamma(size) - mp.loggamma(k + 1)
    return ways + k * (mu - mp.log(size)) - (k + size) * mp.log1p(mp.exp(mu) / size)


def summed(lower, upper, mu, size):
    """Add up every count in the range, or every one outside it."""
    if upper == inf:
        return mp.log(1 - mp.exp(summed(0, lower - 1, mu, size)))
    mean, term, total = mp.exp(mu), mp.mpf(1), 0
    for k in range(int(lower), int(upper) + 1):
        total += term
        term *= mean / (k + 1) * (1 if size is None else (size + k) / (size + mean))
    return log_pmf(mp.mpf(lower), mu, size) + mp.log(total)


def assert_precise(lower, upper, mu, size, within=1e-10, truth=summed):
    found = one(lower, upper, mu, size) * [1, 1, 1, size or 1]
    lost = int(-found[0] / 2) if upper == inf and truth is summed else 0
    with mp.workdps(70 + lost):
        step, mu, wide = mp.mpf(10) ** -25, mp.mpf(mu), size and mp.mpf(size)
        value = truth(lower, upper, mu, wide)
        d_mu = (truth(lower, upper, mu + step, wide) - value) / step
        d_size = (truth(lower, upper, mu, wide * (1 + step)) - value) / step if size else 0
    expected = np.array([value, d_mu, 0, d_size], dtype=float)
    assert found == pytest.approx(expected, rel=within, abs=within), (lower, upper, mu, size)


@pytest.mark.parametrize("count", [60, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("has_size", [False, True])
def test_random_ranges_match_a_precise_sum(has_size, count):
    rng = np.random.default_rng(count)
    for _ in range(count):
        size = 10 ** rng.uniform(-4, rng.choice([2, 14])) if has_size else None
        is_open = rng.random() < 0.3
        lower = int(10 ** rng.uniform(-0.5, 2.3 if is_open else rng.choice([2, 7]))) + is_open
        upper = inf if is_open else lower + int(10 ** rng.uniform(-0.5, 2.5))
        spread = rng.choice([2 / np.sqrt(lower + 1), 1, 3 if is_open else 20])
        assert_precise(lower, upper, np.log(lower + 1) + spread * rng.normal(), size)


@pytest.mark.parametrize("size", [None, 1e-3, 3.0, 1e9])
@pytest.mark.parametrize("mu", [-800, -30, 25, 60, 300])
@pytest.mark.parametrize("ends", [(0, 0), (0, 3), (3, 5), (7, 7), (30, 100)])
def test_means_far_from_the_range(ends, mu, size):
    if size is None and mu == 300:
        assert one(*ends, mu)[:2] == pytest.approx([-np.exp(mu)] * 2, rel=1e-12)
    else:
        assert_precise(*ends, mu, size)


@pytest.mark.parametrize("mean", [1e3, 1e9, 1e15])
@pytest.mark.parametrize("ends", [(0, 0.5), (0.9, 1.1), (1, 1.001), (2, inf), (1e3, 2e3)])
def test_huge_ranges_match_the_geometric_law(ends, mean):
    def geometric(lower, upper, mu, _):
        rate = mp.log1p(mp.exp(-mu))
        return -lower * rate + mp.log(-mp.expm1(-(mp.mpf(upper) - lower + 1) * rate))

    lower, upper = np.round(np.multiply(ends, mean))
    with mp.workdps(50):
        expected = [
            mp.diff(lambda m: geometric(lower, upper, m, 1), np.log(mean), n) for n in (0, 1)
        ]
    found = one(lower, upper, np.log(mean), 1.0)[:2]
    assert found == pytest.approx(np.array(expected, dtype=float), rel=1e-10, abs=1e-10)


@pytest.mark.parametrize("size", [None, 0.01, 50.0, 1e8, 1e13])
@pytest.mark.parametrize("ends", [(-30, -2), (-1, 0.5), (0.2, 0.21), (3, 4)])
def test_wide_ranges_of_huge_counts_match_euler_maclaurin(ends, size):
    def integrated(lower, upper, mu, size):
        def pmf(k):
            return mp.exp(log_pmf(k, mu, size))

        cuts = mp.linspace(lower - 0.5, upper + 0.5, 9)
        nodes, weights = np.polynomial.legendre.leggauss(24)
        half = (cuts[1] - cuts[0]) / 2
        rule = list(zip(nodes, weights, strict=True))
        area = half * sum(w * pmf(cut + half * (x + 1)) for cut in cuts[:-1] for x, w in rule)
        slopes = [pmf(end + 0.5) - pmf(end - 0.5) for end in (cuts[0], cuts[-1])]
        return mp.log(area - (slopes[1] - slopes[0]) / 24)

    unit = min(np.sqrt(1e10 + 1e20 / (size or inf)), 2e8)
    lower, upper = np.round(1e10 + unit * np.array(ends))
    assert_precise(lower, upper, np.log(1e10), size, 1e-9 * 1e6 / min(unit, 1e6), integrated)


@given(
    st.lists(st.integers(0, 300), min_size=2, max_size=2, unique=True).map(sorted),
    st.floats(-10, 10),
    st.none() | st.floats(1e-3, 1e6),
)
def test_a_partition_has_all_the_mass(cuts, mu, size):
    ends = [(0, cuts[0]), (cuts[0] + 1, cuts[1]), (cuts[1] + 1, inf)]
    rows = np.array([one(*each, mu, size) for each in ends])
    masses = np.exp(rows[:, 0])
    assert masses.sum() == pytest.approx(1, abs=1e-12)
    assert masses @ rows[:, 1:] * [1, 1, size or 1] == pytest.approx(np.zeros(3), abs=1e-10)


@pytest.mark.parametrize("ends", [(0, 0), (2, 2), (3, 9), (40, inf), (0, 50), (500, 900)])
@pytest.mark.parametrize("mu", [-3, 1, 3.7, 9])
def test_an_infinite_size_is_poisson(ends, mu):
    assert one(*ends, mu, inf) == pytest.approx(one(*ends, mu), rel=1e-12, abs=1e-12)


@pytest.mark.parametrize("size", [None, 2.0])
def test_ends_are_taken_inwards_and_bad_rows_have_no_mass(size):
    assert list(one(1.5, 4.5, 1, size)) == list(one(2, 4, 1, size))
    assert list(one(-inf, 4, 1, size)) == list(one(0, 4, 1, size))
    assert list(one(-3, inf, 1, size)) == [0, 0, 0, 0]
    for row in [(1.2, 1.8, 0), (-2, -1, 0), (3, 2, 0), (nan, 2, 0), (inf, inf, 0), (1, 2, nan)]:
        assert list(one(*row, size)) == NO_MASS
    for bad in (0.0, -1.0, nan):
        assert list(one(1, 2, 0, bad)) == NO_MASS

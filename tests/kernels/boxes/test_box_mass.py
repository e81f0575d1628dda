"""The box kernel against references, identities and finite differences."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from coarse_pp.errors import DataError
from coarse_pp.kernels.boxes import BoxMass
from tests.boxes import REFERENCE, allowed_error, one_factor_logp, random_boxes, random_covariance
from tests.kernels.oracle import interval_logp

pytestmark = pytest.mark.filterwarnings("error")
generators = st.integers(0, 2**32).map(np.random.default_rng)


def evaluate(lower, upper, mean, cov, points=None):
    return BoxMass(lower, upper, mean, cov, points)(mean, cov)


@pytest.mark.parametrize("box", REFERENCE, ids=lambda box: f"{box['d']}-{box['regime']}")
def test_reference_boxes(box):
    logp, d_mean, _ = evaluate([box["lower"]], [box["upper"]], box["mean"], box["cov"])
    assert abs(logp[0] - box["logp"]) < allowed_error(box)
    assert np.abs((d_mean[0] - box["dmean"]) * np.diag(box["cov"]) ** 0.5).max() < allowed_error(
        box
    )


@given(generators, st.integers(2, 8), st.sampled_from([1, 4]))
def test_one_factor_boxes_in_any_units(rng, d, spread):
    [lower], [upper] = random_boxes(rng, 1, d, spread)
    loading, unit = rng.uniform(-0.95, 0.95, d), 10 ** rng.uniform(-9, 9, d)
    cov = (np.outer(loading, loading) + np.diag(1 - loading**2)) * np.outer(unit, unit)
    [logp] = evaluate([lower * unit], [upper * unit], np.zeros(d), cov)[0]
    expected = one_factor_logp(lower, upper, loading) - np.log(unit[lower == upper]).sum()
    assert logp == pytest.approx(expected, abs=1e-9 if d == 2 else 1e-3)


@given(generators, st.floats(0, 9), st.sampled_from([-1, 1]), st.sampled_from([1, 30]))
def test_two_coordinates_in_either_order_at_any_correlation(rng, nines, sign, spread):
    rho = sign * (1 - 10**-nines)
    cov, (lower, upper) = [[1, rho], [rho, 1]], random_boxes(rng, 30, 2, spread)
    logp = evaluate(lower, upper, [0, 0], cov)[0]
    swapped = evaluate(lower[:, ::-1], upper[:, ::-1], [0, 0], cov)[0]
    assert np.isfinite(logp).all()
    assert logp == pytest.approx(swapped, rel=1e-9, abs=1e-9)
    [orthant] = evaluate([[0, 0]], np.inf, [0, 0], cov)[0]
    assert orthant == pytest.approx(np.log(np.arccos(-rho) / (2 * np.pi)), abs=1e-8)


@given(generators, st.integers(1, 7), st.sampled_from([1, 5, 40]))
def test_the_gradient_is_that_of_the_value_even_on_few_points(rng, d, spread):
    mass = BoxMass(*random_boxes(rng, 6, d, spread), np.zeros(d), np.eye(d), points=64)
    mean, cov = rng.normal(size=(6, d)), random_covariance(rng, d)
    move, bend = 1e-6 * rng.normal(size=(6, d)), 1e-6 * random_covariance(rng, d)
    logp, d_mean, d_cov = mass(mean, cov)
    change = (mass(mean + move, cov + bend)[0] - mass(mean - move, cov - bend)[0]) / 2
    expected = (d_mean * move).sum(axis=1) + (d_cov * bend).sum(axis=(1, 2))
    assert (np.abs(change - expected) < 1e-12 * (1 + np.abs(logp))).all()
    weights = rng.exponential(size=6)
    assert mass(mean, cov, weights)[2] == pytest.approx(np.tensordot(weights, d_cov, 1))
    np.testing.assert_array_equal(d_cov, d_cov.mT)


@given(generators, st.integers(1, 5), st.sampled_from([1, 6]))
def test_the_log_mass_is_concave_in_the_mean(rng, d, spread):
    cov = random_covariance(rng, d)
    mass = BoxMass(*random_boxes(rng, 4, d, spread), np.zeros(d), cov)
    one, other, share = *(spread * rng.normal(size=(2, d))), rng.uniform(0.1, 0.9)
    chord = share * mass(one, cov)[0] + (1 - share) * mass(other, cov)[0]
    assert (mass(share * one + (1 - share) * other, cov)[0] >= chord - 1e-6).all()


@pytest.mark.parametrize("d", [1, 2, 3, 4])
def test_the_cells_of_a_grid_sum_to_one(d):
    cells = np.array(list(itertools.product([(-np.inf, -1), (-1, 0.5), (0.5, np.inf)], repeat=d)))
    cov = random_covariance(np.random.default_rng(d), d)
    logp = evaluate(cells[..., 0], cells[..., 1], np.zeros(d), cov)[0]
    assert special.logsumexp(logp) == pytest.approx(0, abs=1e-12 if d < 3 else 1e-5)


@given(generators, st.integers(1, 7), st.sampled_from([1, 100]))
def test_independent_coordinates_are_intervals(rng, d, spread):
    [lower], [upper] = random_boxes(rng, 1, d, spread)
    sd = rng.uniform(0.5, 2, d)
    logp, d_mean, _ = evaluate([lower], [upper], np.zeros(d), np.diag(sd**2), points=64)
    expected = interval_logp("normal", lower, upper, 0, sd)
    assert logp[0] == pytest.approx(expected[0].sum(), rel=1e-11, abs=1e-11)
    assert d_mean[0] == pytest.approx(expected[1], rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("d", [2, 3, 6])
@pytest.mark.parametrize("width", [0, 2.0**-40])
def test_narrow_boxes_approach_the_density(d, width):
    cov, value = random_covariance(np.random.default_rng(d), d), np.arange(d, dtype=float)
    logp, d_mean, _ = evaluate([value], [value + width], np.zeros(d), cov, points=64)
    density = stats.multivariate_normal(cov=cov).logpdf(value)
    assert logp[0] == pytest.approx(density + d * np.log(width or 1), abs=1e-8)
    assert d_mean[0] == pytest.approx(np.linalg.solve(cov, value), rel=1e-7)


def test_the_error_estimate_has_the_size_of_the_error():
    cov, mean = random_covariance(np.random.default_rng(0), 7), np.zeros(7)
    lower, upper = random_boxes(np.random.default_rng(1), 40, 7)
    mass = BoxMass(lower, upper, mean, cov, points=128)
    actual = mass(mean, cov)[0] - evaluate(lower, upper, mean, cov)[0]
    estimate = mass.error(mean, cov)
    assert (np.abs(actual) <= 4 * estimate).all()
    assert 0.3 < np.linalg.norm(actual) / np.linalg.norm(estimate) < 2


@pytest.mark.parametrize("box", [box for box in REFERENCE if box["d"] in (2, 5)])
def test_draws_have_the_mean_that_the_reference_gradient_implies(box):
    mean, cov, n = box["mean"], box["cov"], 2000
    mass = BoxMass(np.tile(box["lower"], (n, 1)), box["upper"])
    draws = mass.draw(mean, cov, np.random.default_rng(0))
    assert ((draws >= box["lower"]) & (draws <= box["upper"])).all()
    gap = np.abs(draws.mean(axis=0) - mean - cov @ box["dmean"])
    assert (gap < 4.5 * draws.std(axis=0) / np.sqrt(n) + 1e-9).all()


@pytest.mark.parametrize("cov", [[[1, 2], [2, 1]], [[1, 1], [1, 1]], [[1, 0], [0, np.nan]]])
def test_an_invalid_covariance_has_no_mass_and_no_draws(cov):
    mass = BoxMass([[0, 0], [0, -np.inf]], np.inf, [0, 0], cov)
    logp, d_mean, d_cov = mass([0, 0], cov)
    assert (logp == -np.inf).all() and not d_mean.any() and not d_cov.any()
    with pytest.raises(DataError, match="covariance"):
        mass.draw([0, 0], cov, np.random.default_rng(0))

"""Rows that share a shape are read from a table, which must be as good as the series."""

import numpy as np
import pytest
from numpy import inf, nan

from coarse_pp.kernels.interval import family_kernel
from coarse_pp.kernels.tables import LEAST_ROWS
from coarse_pp.ops.interval import INTERVAL_OPS
from tests.kernels.oracle import error, interval_logp, precise, stored_rows

SHAPES = {
    "student_t": [0.02, 0.3, 1, 2.5, 30, 1e4, 1e7, inf],
    "gamma": [1e-4, 0.02, 0.5, 1, 2.5, 40, 300, 1e6],
    "generalized_gamma": [-8, -1, -0.05, 0, 1e-5, 0.3, 2],
}


def rows_of(family, shape, count=4000):
    """Return intervals of many widths and places, some open, exact or with an end at the mode."""
    rng, op = np.random.default_rng(count), INTERVAL_OPS[family]
    sigma = 10 ** rng.uniform(-0.5, 0.3, count) if op.has_sigma else np.ones(count)
    spread = sigma / np.sqrt(max(shape, 1)) if family == "gamma" else sigma
    start = rng.normal(size=count) * rng.choice([0, 0.1, 1, 1, 1, 3, 20], count)
    ends = np.array([start, start + 10 ** rng.uniform(-3.5, 1, count)])
    kind = rng.integers(8, size=count)
    ends[0, kind == 0], ends[1, kind == 1], ends[1, kind == 2] = -inf, inf, start[kind == 2]
    mu = rng.normal(size=count) * spread
    ends = mu + ends * spread
    return *(np.exp(ends) if op.log_scale else ends), mu, sigma


def by_series(family, *rows, shape):
    return interval_logp(family, *rows, np.full(len(rows[0]), shape))


@pytest.mark.parametrize("family", SHAPES)
def test_the_table_agrees_with_the_series(family):
    for shape in SHAPES[family]:
        rows, unit = rows_of(family, shape), min(abs(shape), 1e7) or 1
        found, expected = interval_logp(family, *rows, shape), by_series(family, *rows, shape=shape)
        has_mass = expected[0] > -inf
        np.testing.assert_array_equal(found[:, ~has_mass], expected[:, ~has_mass])
        # A large gamma shape makes the slope in mu as large as its root.
        scale = rows[3][has_mass] / np.sqrt(max(shape, 1) if family == "gamma" else 1)
        assert error(found[:, has_mass], expected[:, has_mass], scale, unit).max() < 2e-11, shape


@pytest.mark.parametrize("family", ["student_t", "gamma"])
def test_stored_rows_among_many(family):
    for row, expected in zip(*(each.T for each in stored_rows(family)), strict=True):
        found = interval_logp(family, *np.repeat(row[:2, None], LEAST_ROWS, 1), *row[2:])[:, 0]
        assert error(found, expected, *row[3:]).max() < 1e-12, row


@pytest.mark.slow
@pytest.mark.parametrize("family", ["student_t", "gamma"])
def test_the_table_agrees_with_mpmath(family):
    for shape in SHAPES[family][:-1]:
        rows = np.array(rows_of(family, shape))
        found = interval_logp(family, *rows, shape)
        for row, own in zip(rows.T[:30], found.T, strict=False):
            assert error(own, precise(family, *row, shape), row[3], shape).max() < 1e-11, row


@pytest.mark.parametrize("family", SHAPES)
def test_the_table_serves_ordinary_rows(family):
    rng, op = np.random.default_rng(0), INTERVAL_OPS[family]
    lower = rng.uniform(-2, 0.5, 1000)
    upper = lower + rng.uniform(0.05, 0.5, 1000)
    lower[:100], upper[100:200], upper[200:300] = -inf, inf, lower[200:300]
    ends = np.exp([lower, upper]) if op.log_scale else (lower, upper)
    parameters = np.array([[0.0], [1.2], [1.5]])
    assert family_kernel(op.recipe)(*ends, *parameters, np.empty((4, 1000))) == 0


@pytest.mark.parametrize("family", SHAPES)
@pytest.mark.parametrize("shape", [2.5, 1e-300, 1e300, 0, -1, inf, nan])
def test_awkward_rows_and_shapes_are_as_without_a_table(family, shape):
    ends = [-inf, -1, 0, 5e-324, 1, 2, 1e308, inf, nan]
    grid = np.meshgrid(ends, ends, [0, 1e308, inf, nan], [1, 0, -1, inf, nan])
    rows = [each.ravel() for each in grid]
    found, expected = interval_logp(family, *rows, shape), by_series(family, *rows, shape=shape)
    if 0 < shape < 1:  # As everywhere, the slope in a shape is measured in its logarithm.
        found[3], expected[3] = found[3] * shape, expected[3] * shape
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)

import re

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan

from coarse_pp.families import standard as families
from coarse_pp.families.spelling import get_family
from coarse_pp.kernels.interval import family_kernel
from tests.cases import case
from tests.kernels.oracle import (
    FAMILIES,
    POSITIVE,
    error,
    interval_logp,
    parameters_of,
    precise,
    random_row,
    stored_rows,
)

VECTORISED = [family for family in FAMILIES if family not in ("student_t", "gamma")]
NO_MASS = [-inf, 0, 0, 0]
EITHER_SIDE = (1 - 1e-9, 1 + 1e-9)


def one(family, *row):
    return interval_logp(family, *row)[:, 0]


def assert_precise(family, *row, within=2e-12):
    assert error(one(family, *row), precise(family, *row), *row[3:]).max() < within, row


def careful_rows(family, lower, upper, mu=0.0, sigma=1.0):
    arrays = [np.atleast_1d(x).astype(float) for x in (lower, upper, mu, sigma, 1)]
    return family_kernel(get_family(family).op.recipe)(*arrays, np.empty((4, len(arrays[0]))))


def test_the_oracles_know_every_family():
    tested_apart = {"poisson", "negative_binomial", "generalized_gamma", "gompertz"}
    assert {*FAMILIES, *tested_apart} == set(families.FAMILIES)


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "exponential"])
def test_stored_rows(family):
    row, expected = stored_rows(family)
    assert error(interval_logp(family, *row), expected, *row[3:]).max() < 1e-12


@pytest.mark.parametrize("count", [40, pytest.param(1500, marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", FAMILIES)
def test_random_rows(family, count):
    rng = np.random.default_rng(count)
    for _ in range(count):
        assert_precise(family, *random_row(family, rng), within=1e-9)


@pytest.mark.parametrize(
    ("family", "row", "output", "expected"),
    [
        ("normal", (45, inf, 0), 0, -1017.22609424),
        ("normal", (11, inf, 0), 0, -63.8249340944),
        ("normal", (-inf, -11, 0), 0, -63.8249340944),
        ("normal", (41, 42, 0), 0, -845.133104602),
        ("normal", (1, 1 + 2**-50, 0), 0, -36.0762975612),
        ("weibull", (200, inf, 0), 1, 200.0),
        ("normal", (1, inf, 0, 2), 2, 0.285269442592),
        ("gamma", (1e100, inf, 0, 1, 3), 0, -3e100),
        ("gamma", (1e100, inf, 0, 1, 3), 1, 3e100),
        ("lognormal", (0, 2, 0), 0, -0.27985755834),
        ("gamma", (0, 0.5, 0, 1, 2), 0, -1.3308932682),
        ("normal", (0, 1, 0), 0, -1.07486232686),
        ("normal", (0, 1, 0), 1, 0.459862229286),
        ("normal", ([-1, 1], [0, 2], 0), 0, -3.07066059604),
        ("normal", ([-inf, 0], [0, inf], 0), 0, -1.38629436112),
        ("normal", ([-inf, -1], [1, inf], 0), 0, -0.345507558047),
        ("normal", (-1, 1, 0), 0, -0.381715146302),
    ],
)
def test_faults_that_other_tools_have_had(family, row, output, expected):
    assert interval_logp(family, *row)[output].sum() == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize("family", VECTORISED)
@pytest.mark.parametrize("path", ["narrowing", "receding", "exact"])
def test_either_side_of_the_switch_to_the_careful_pass(family, path):
    def row(t):
        ends = {"narrowing": (0.7, 1.7 - t), "receding": (-inf, -500 * t), "exact": [-500 * t] * 2}
        return *(np.exp(ends[path]) if family in POSITIVE else ends[path]), 0.0

    ordinary, careful = 0.0, 1 - 1e-9
    for _ in range(50):
        middle = (ordinary + careful) / 2
        if careful_rows(family, *row(middle)):
            careful = middle
        else:
            ordinary = middle
    assert [careful_rows(family, *row(t)) for t in (ordinary, careful)] == [0, 1]
    assert_precise(family, *row(ordinary))
    assert_precise(family, *row(careful))


@pytest.mark.parametrize(
    ("family", "start", "shape"),
    [("normal", -40, 1), ("logistic", 500, 1), ("weibull", -500, 1), ("weibull", 6.4, 1)]
    + [("student_t", start, nu) for start in (-0.2, 3) for nu in (0.3, 50)]
    + [("gamma", start, a) for start in (-0.2, 1) for a in (0.01, 50)],
)
def test_either_side_of_the_switch_to_quadrature(family, start, shape):
    law = get_family(family).op.recipe.law
    steepness = numba.njit(lambda z, shape: law.steepness(z, law.prepare(shape)))
    start, shape, width = float(start), float(shape), 0.0
    for _ in range(30):
        width = 0.5 / max(steepness(start, shape), steepness(start + width, shape))
    for side in (0.999, 1.001):
        ends = np.array([start, start + side * width])
        assert_precise(family, *(np.exp(ends) if family in POSITIVE else ends), 0.0, 1.0, shape)


@pytest.mark.parametrize("nu", [0.05, 1, 13.9, 14.1, 23.9, 24.1, 1e3, 1e7])
def test_student_t_either_side_of_its_switches(nu):
    for z in np.outer([np.sqrt(min(nu / 2, 7)), np.sqrt(nu * np.expm1(0.3))], EITHER_SIDE).flat:
        row = (z, inf, 0.0, 1.0, nu)
        # Relative, since the derivative in nu falls as 1 / nu^2 and fits still follow it.
        np.testing.assert_allclose(one("student_t", *row), precise("student_t", *row), rtol=2e-12)


@pytest.mark.parametrize("a", [1e-4, 0.0999, 0.1, 0.9999, 1, 3, 11.99, 12, 200, 200.01, 1e6])
def test_gamma_either_side_of_its_switches(a):
    switches = [2.5 / a] if a < 1 else [1 + 1.5 / a] if a <= 200 else np.exp([-0.3, 0, 0.3])
    for y in np.outer(switches, EITHER_SIDE).flat:
        assert_precise("gamma", y, inf, 0.0, 1.0, a)
        assert_precise("gamma", 0.0, y, 0.0, 1.0, a)


def test_families_meet_at_their_special_cases():
    lower, upper = np.array([0, 0.5, 2, 2, 2, 90]), np.array([1, 3, 2, 2 + 1e-9, inf, 91])

    def at(family, **parameters):
        return interval_logp(family, lower, upper, 0.3, **parameters)

    np.testing.assert_allclose(at("student_t", shape=inf), at("normal"), rtol=1e-12)
    np.testing.assert_allclose(at("exponential")[:2], at("weibull")[:2], rtol=1e-12)
    np.testing.assert_allclose(at("exponential")[:2], at("gamma")[:2], rtol=1e-12)
    np.testing.assert_array_equal(at("exponential", sigma=nan, shape=-1), at("exponential"))


@pytest.mark.parametrize("family", FAMILIES)
@given(
    cuts=st.lists(st.floats(1e-3, 1e3), min_size=1, max_size=8, unique=True),
    mu=st.floats(-3, 3),
    sigma=st.floats(0.1, 10),
    shape=st.floats(0.01, 1e3),
)
def test_a_partition_has_mass_one_and_mean_score_zero(family, cuts, mu, sigma, shape):
    edges = np.r_[-inf, sorted(cuts), inf]
    logp, *scores = interval_logp(family, edges[:-1], edges[1:], mu, sigma, shape)
    assert np.exp(logp).sum() == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(scores @ np.exp(logp), 0, atol=1e-10)


@pytest.mark.parametrize("family", FAMILIES)
def test_no_argument_gives_nan_or_a_mass_above_one(family):
    sizes = np.array([0, 5e-324, 1e-300, 1e-20, 0.3, 1, 7, 720, 1e9, 1e20, 1e160, 1.7e308, inf])
    row = np.random.default_rng(0).choice(np.r_[sizes, sizes, -sizes, nan], (5, 200_000))
    result = interval_logp(family, *row)
    assert np.isfinite(result[1:]).all()
    assert (result[0] < inf).all()
    assert (result[0, row[0] != row[1]] <= 0).all()
    assert (result[1:, result[0] == -inf] == 0).all()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("ends", [(1, 2), (1, 1), (-inf, inf)])
def test_invalid_parameters_have_no_mass(family, ends):
    bad = [("mu", value) for value in (nan, inf, -inf)]
    bad += [(name, value) for name in parameters_of(family) for value in (nan, inf, 0, -1)]
    for name, value in bad:
        if (family, name, value) != ("student_t", "shape", inf):
            assert list(interval_logp(family, *ends, **{"mu": 0, name: value})[:, 0]) == NO_MASS


@pytest.mark.parametrize("family", FAMILIES)
def test_empty_and_whole_sets(family):
    empty = [(2, 1), (inf, inf), (-inf, -inf), (nan, 1), (1, nan)]
    if family in POSITIVE:
        empty += [(0, 0), (-1, -1), (-2, 0)]
        np.testing.assert_array_equal(one(family, -3, 2, 0), one(family, 0, 2, 0))
    for ends in empty:
        assert list(one(family, *ends, 0)) == NO_MASS
    assert list(one(family, -inf, inf, 0)) == [0, 0, 0, 0]


@pytest.mark.parametrize("family", VECTORISED)
def test_ordinary_rows_skip_the_careful_pass(family):
    rng = np.random.default_rng(0)
    lower = rng.uniform(-3, 2, 1000)
    upper = lower + rng.uniform(0.05, 1.5, 1000)
    lower[:100], upper[100:200], upper[200:300] = -inf, inf, lower[200:300]
    ends = np.exp([lower, upper]) if family in POSITIVE else (lower, upper)
    assert careful_rows(family, *ends, rng.normal(0, 0.3, 1000), 1.2) == 0


@pytest.mark.parametrize("family", ["normal", "lognormal", "logistic", "weibull"])
def test_llvm_vectorises_the_ordinary_loop(family):
    cached = family_kernel(
        get_family(family).op.recipe
    )  # Code loaded from disk cannot be inspected.
    fresh = numba.jit(cached.signatures, **cached.targetoptions)(cached.py_func)
    assert re.search(r"fdiv [a-z ]*<(vscale x )?\d+ x double>", *fresh.inspect_llvm().values())


def test_one_compilation_serves_every_kind_of_array():
    values = np.arange(6.0)
    expected = interval_logp("normal", values[::2], values[1::2], [1, 1, 1], [2, 2, 2])
    frozen = values[::2].copy()
    frozen.flags.writeable = False
    np.testing.assert_array_equal(interval_logp("normal", frozen, [1, 3, 5], 1, 2), expected)
    assert len(family_kernel(get_family("normal").op.recipe).signatures) == 1
    assert interval_logp("gamma", [], [], [], [], []).shape == (4, 0)


def test_bad_calls_are_refused():
    with pytest.raises(ValueError, match="different lengths"):
        interval_logp("normal", [0, 0, 0], [1, 1, 1], [0, 0])


def test_income_bands_stay_on_the_vectorised_path():
    bands, expected = case("income_binned")
    ends = bands.lower.fillna(-inf), bands.upper.fillna(inf)
    assert careful_rows("lognormal", *ends, expected["coef"]["(Intercept)"], expected["scale"]) == 0

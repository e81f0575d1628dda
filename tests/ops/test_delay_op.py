"""The delay op, against mpmath."""

import pickle

import mpmath as mp
import numpy as np
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.gradient import NullTypeGradError
from scipy import integrate, stats

import coarse_pp as cp
from coarse_pp.families.spelling import get_family
from coarse_pp.ops.delays import delay_masses
from tests.cases import read

ENDS = ["exposure_lower", "exposure_upper", "onset_lower", "onset_upper"]
REFERENCE = read("delay_logp.csv").fillna({"onset_upper": np.inf})
REFERENCE["second"] = REFERENCE["sigma"].fillna(REFERENCE["shape"])


def cdf_and_area(family, t, mu, second):
    """Return F(t) and its integral up to t, which is t F(t) less the partial mean."""
    if family == "normal":
        z = (t - mu) / second
        return mp.ncdf(z), second * (z * mp.ncdf(z) + mp.npdf(z))
    if t <= 0:
        return mp.mpf(0), mp.mpf(0)
    if family == "lognormal":
        z = (mp.log(t) - mu) / second
        cdf, partial = mp.ncdf(z), mp.exp(mu + second**2 / 2) * mp.ncdf(z - second)
    elif family == "weibull":
        x = min(mp.exp((mp.log(t) - mu) / second), 5000)
        cdf, partial = -mp.expm1(-x), mp.exp(mu) * mp.gammainc(1 + second, 0, x)
    else:
        x = t * second / mp.exp(mu)
        cdf = mp.gammainc(second, 0, x, regularized=True)
        partial = mp.exp(mu) * mp.gammainc(second + 1, 0, x, regularized=True)
    return cdf, t * cdf - partial


def exact_logp(family, ends, mu, second):
    """Take the difference of differences, with digits to spare."""
    early, late, opens, closes = map(mp.mpf, ends)

    def mean_cdf(onset, part=1):
        if mp.isinf(onset):
            return int(onset > 0)
        first, last = (cdf_and_area(family, onset - each, mu, second) for each in (early, late))
        return first[0] if early == late else (first[part] - last[part]) / (late - early)

    return mp.log(mean_cdf(opens, 0) if opens == closes else mean_cdf(closes) - mean_cdf(opens))


def ours(family, ends, mu, second, growth=0.0):
    return delay_masses(get_family(family), np.array([[*ends, growth]], float), [mu, second])[:, 0]


def assert_agrees(family, ends, mu, second):
    """Check the value and both slopes, each for a change of its parameter's own size."""
    found = ours(family, ends, mu, second)
    with mp.workdps(70 + int(abs(found[0]) / 2.3)):
        mu, second, h = mp.mpf(mu), mp.mpf(second), mp.mpf(10) ** -22
        steps = [(0, 0), (h, 0), (0, h)]
        value, *moved = (exact_logp(family, ends, mu + a, second + b) for a, b in steps)
        expected = np.array([value, *((each - value) / h for each in moved)], float)
    units = np.array([1, 1 if family == "gamma" else second, second], float)
    assert found * units == pytest.approx(expected * units, rel=1e-9, abs=1e-9), (family, ends)


@pytest.mark.parametrize("family", ["lognormal", "weibull", "gamma"])
def test_the_reference_values(family):
    rows = REFERENCE[REFERENCE["family"] == family]
    second = {"shape" if family == "gamma" else "sigma": rows["second"]}
    logp = cp.ops.delay_logp(family, *rows[ENDS].to_numpy().T, rows["mu"], **second)
    assert logp.eval(mode="FAST_COMPILE") == pytest.approx(rows["logp"], rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("family", ["lognormal", "weibull", "gamma"])
def test_the_gradients_of_the_reference_rows(family):
    for _, row in REFERENCE[REFERENCE["family"] == family].iterrows():
        assert_agrees(family, row[ENDS].tolist(), row["mu"], row["second"])


@pytest.mark.parametrize(
    ("family", "ends", "mu", "second"),
    [
        ("lognormal", (0, 30, 10, 50), 3.3, 1e-4),  # A spike on the falling stretch
        ("lognormal", (0, 300, 100, 400), 1.5, 0.01),
        ("normal", (0, 1000, 3, 900), -400, 1e-3),
        ("normal", (0, 2, -9, -8), 1, 0.5),
        ("normal", (0, 2, -np.inf, 1), 4, 1),
        ("gamma", (0, 1, 0, 1), 0, 0.02),  # A pole where the chance is greatest
        ("gamma", (0, 5, 2, 2), 1, 0.1),
        ("weibull", (0, 3, 1, 2), 1, 8),
        ("lognormal", (0, 1e-12, 5, 5 + 1e-11), 1.5, 0.4),
        ("lognormal", (0, 1e-20, 5, 5), 1.5, 0.4),
        ("lognormal", (-1000.3, -1000.1, 5, 5 + 1e-12), 7, 0.4),
        ("lognormal", (1.7e9, 1.7e9 + 0.3, 1.7e9 + 4.1, 1.7e9 + 4.4), 1.5, 0.4),
        ("gamma", (0.1, 0.1 + 0.2, 0.1, 0.3), 0, 0.1),  # Kinks that only rounding parts from 0
    ],
)
def test_awkward_rows(family, ends, mu, second):
    assert_agrees(family, ends, mu, second)


@pytest.mark.parametrize("count", [10, pytest.param(300, marks=pytest.mark.slow)])
@pytest.mark.parametrize("family", ["normal", "lognormal", "weibull", "gamma"])
def test_random_rows(family, count):
    rng = np.random.default_rng(count)
    for _ in range(count):
        width, span = 10 ** rng.uniform(-3, 2, 2) if rng.random() < 0.5 else rng.uniform(0, 6, 2)
        closes, second = rng.uniform(0, 8) + width * rng.random(), 10 ** rng.uniform(-1, 0.7)
        ends, mu = (0, width, closes - span * (rng.random() < 0.9), closes), rng.uniform(0, 2)
        if ours(family, ends, mu, second)[0] > -500:
            assert_agrees(family, ends, mu, second)


@pytest.mark.parametrize("growth", [0.2, -0.7, 12.0, -20.0, 1e-12])
@pytest.mark.parametrize("ends", [(0, 4, 6, 7), (0, 2, 1, 9), (0, 4, 5, 5), (0, 3, 4, np.inf)])
def test_growth_tilts_the_exposure(ends, growth):
    law, (_, width, opens, closes) = stats.lognorm(0.5, scale=np.exp(1.2)), ends
    at = np.linspace(0, width, 2**13 + 1)
    given = law.pdf(opens - at) if opens == closes else law.sf(opens - at) - law.sf(closes - at)
    expected = integrate.romb(given * np.exp(growth * at)) / integrate.romb(np.exp(growth * at))
    found = ours("lognormal", ends, 1.2, 0.5, growth)
    assert found[0] == pytest.approx(np.log(expected), abs=1e-9)
    above, below = (ours("lognormal", ends, 1.2 + h, 0.5, growth)[0] for h in (1e-5, -1e-5))
    assert found[1] == pytest.approx((above - below) / 2e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("family", "values"),
    [
        ("student_t", [1.0, 2.0, 1.5]),
        ("loglogistic", [1.0, 1.5]),
        ("generalized_gamma", [1.0, 0.8, 2.5]),
        ("gompertz", [-1.0, -0.3]),
        ("cured(weibull)", [1.0, 1.3, 0.3]),
        ("spline_hazard(knots=[1, 3, 9])", [-0.5, 1.5, 0.1]),
    ],
)
def test_the_onset_windows_of_a_calendar_hold_all_the_mass(family, values):
    edges = np.r_[-np.inf, np.arange(-3, 12, 0.7), np.inf]
    windows = cp.Delays(0, 2.5, edges[:-1], edges[1:], growth=0.3).windows
    rows = delay_masses(get_family(family), windows, values)
    assert np.exp(rows[0]).sum() == pytest.approx(1, abs=1e-10)
    assert rows[1:] @ np.exp(rows[0]) == pytest.approx(0, abs=1e-9)


def test_a_spline_that_is_lifted_keeps_its_masses():
    family, values = get_family("spline_hazard(knots=[1, 3, 9])"), [-0.5, 0.4, -0.5]
    assert family.is_strained(values)
    opens, times = np.arange(1.0, 14), (np.arange(4000)[:, None] + 0.5) / 2000
    plain = family.masses(
        cp.Intervals((opens - times).ravel(), (opens + 1 - times).ravel()), values
    )
    expected = np.exp(plain[0]).reshape(4000, -1).mean(axis=0)
    found = delay_masses(family, cp.Delays(0, 2, opens, opens + 1).windows, values)
    np.testing.assert_allclose(np.exp(found[0]), expected, rtol=1e-4)


def test_invalid_rows_have_no_mass_and_no_slope():
    windows = [(1, 0, 3, 4), (0, 1, 4, 3), (-np.inf, 1, 3, 4), (np.nan, 1, 3, 4), (5, 6, 1, 5)]
    for ends in [*windows, (0, 1, np.inf, np.inf)]:
        assert ours("lognormal", ends, 1, 1).tolist() == [-np.inf, 0, 0]
    for mu, sigma in [(np.nan, 1), (1, -1), (1, 0)]:
        assert ours("lognormal", (0, 1, 3, 4), mu, sigma).tolist() == [-np.inf, 0, 0]


@pytest.mark.parametrize("mode", ["FAST_COMPILE", pytest.param("NUMBA", marks=pytest.mark.slow)])
def test_a_graph_broadcasts_and_has_gradients(mode):
    mu, sigma = pt.dcol(), pt.dscalar()
    logp = cp.ops.delay_logp("weibull", 0, 2, [3, 1, 5], [4, 2, np.nan], mu, sigma, growth=0.1)
    outputs = [logp, *pt.grad(logp.sum(), [mu, sigma])]
    mu, sigma, *outputs = pickle.loads(pickle.dumps([mu, sigma, *outputs]))
    found = pytensor.function([mu, sigma], outputs, mode)([[1.0], [1.5]], 0.6)
    onsets = [(3, 4), (1, 2), (5, np.inf)]
    rows = np.array([[ours("weibull", (0, 2, *e), m, 0.6, 0.1) for e in onsets] for m in (1, 1.5)])
    np.testing.assert_allclose(found[0], rows[..., 0])
    np.testing.assert_allclose(found[1][:, 0], rows[..., 1].sum(axis=1))
    np.testing.assert_allclose(found[2], rows[..., 2].sum())


def test_what_it_lacks_raises():
    x = pt.dscalar()
    with pytest.raises(NullTypeGradError, match="windows"):
        pt.grad(cp.ops.delay_logp("normal", 0, 1, 2, 3, 1, 1, growth=x), x)
    with pytest.raises(NullTypeGradError, match="second"):
        pt.grad(pt.grad(cp.ops.delay_logp("normal", 0, 1, 2, 3, x, 1), x), x)
    with pytest.raises(cp.DataError, match="only counts"):
        cp.ops.delay_logp("poisson", 0, 1, 2, 3, 1)
    with pytest.raises(cp.DataError, match="needs `shape`"):
        cp.ops.delay_logp("gamma", 0, 1, 2, 3, 1)

"""Distributions with no logcdf, against the integrals of their densities in high precision."""

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats

import coarse_pp as cp

inf = np.inf
INTERPRETED = pytensor.compile.Mode("py", None)
MODES = [
    pytest.param(INTERPRETED, id="python"),
    pytest.param("NUMBA", marks=pytest.mark.slow, id="numba"),
]
pytestmark = pytest.mark.filterwarnings("error")


def compile_rows(make_dist, bounds, mode=INTERPRETED):
    """Give each row its own copy of the parameter, so that each has its own slope."""
    with pm.Model() as model:
        a = pm.Flat("a", shape=len(bounds), initval=np.ones(len(bounds)))
        y = cp.Coarse("y", make_dist(a), observed=bounds)
    [rows], [value] = model.logp(y, sum=False), model.value_vars
    function = pytensor.function([value], [rows, pt.grad(rows.sum(), value)], mode=mode)
    return np.errstate(all="ignore")(lambda a: function(np.full(len(bounds), float(a))))


def between(law, lower, upper):
    with np.errstate(all="ignore"):
        high = law.cdf(lower) > 0.5
        mass = np.where(high, law.sf(lower) - law.sf(upper), law.cdf(upper) - law.cdf(lower))
        return np.where(lower == upper, law.logpdf(lower), np.log(mass))


class HalfT:
    def __init__(self, nu):
        self.t = stats.t(nu)

    def sf(self, x):
        return 2 * self.t.sf(np.maximum(x, 0))

    def cdf(self, x):
        return 1 - self.sf(x)

    def logpdf(self, x):
        return np.log(2) + self.t.logpdf(x)


def logistic_logp(value, mu, scale):
    return -pt.softplus((value - mu) / scale) - pt.softplus((mu - value) / scale) - pt.log(scale)


ROWS = np.array([[-inf, inf], [-inf, 0.7], [-0.1, 0.5], [0, 2], [1.5, 1.5], [1, 3], [0.2, inf]])
CASES = {
    "skew normal": (lambda a: pm.SkewNormal.dist(alpha=a), stats.skewnorm, [0, 3, 60, -1], ROWS),
    "far and narrow": (
        lambda a: pm.SkewNormal.dist(alpha=a, mu=np.float64(1e-3), sigma=np.float64(1e-6)),
        lambda a: stats.skewnorm(a, 1e-3, 1e-6),
        [2],
        1e-3 + 1e-6 * ROWS,
    ),
    "kink": (
        lambda a: pm.AsymmetricLaplace.dist(kappa=np.float64(2), mu=a, b=np.float64(1)),
        lambda a: stats.laplace_asymmetric(2, a),
        [0.37, -4],
        ROWS,
    ),
    "heavy tail": (
        lambda a: pm.HalfStudentT.dist(nu=a, sigma=1),
        HalfT,
        [0.4, 30],
        [*ROWS, [1e6, inf]],
    ),
    "rice": (lambda a: pm.Rice.dist(b=a, sigma=1), stats.rice, [0.5, 3], ROWS),
    "only a logp": (
        lambda a: pm.CustomDist.dist(500 + a, 1.0, logp=logistic_logp),
        lambda a: stats.logistic(500 + a),
        [1, -20],
        500 + ROWS,
    ),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (at > 0)) for at, name in enumerate(CASES)],
)
def test_masses_and_slopes_match_scipy(name, mode):
    make_dist, make_law, values, bounds = CASES[name]
    function, ends = compile_rows(make_dist, bounds, mode), np.transpose(bounds)
    for a in values:
        rows, slopes = function(a)
        np.testing.assert_allclose(rows, between(make_law(a), *ends), rtol=1e-8, atol=1e-8)
        above, below = (between(make_law(a + step), *ends) for step in (1e-5, -1e-5))
        np.testing.assert_allclose(slopes, (above - below) / 2e-5, rtol=1e-5, atol=1e-5)


def check_integrals(function, density, a, bounds):
    """Integrate on pieces that shrink towards both ends, where a tail has all its mass."""

    def log_mass(a, lower, upper):
        near = (upper - lower) / 2 * np.array([0, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3, 1])
        top = max(density(a, mp.mpf(end)) for end in (lower, upper))
        points = [*(lower + near), *(upper - near[-2::-1])]
        area = mp.quad(lambda x: density(a, x) / top, points, method="gauss-legendre")
        return mp.log(area * top)

    rows, slopes = function(a)
    with mp.workdps(20):
        below, above = (
            np.array([log_mass(mp.mpf(a) + step, *row) for row in bounds]) for step in (-1e-7, 1e-7)
        )
        expected, steps = ((above + below) / 2).astype(float), (above - below).astype(float) / 2e-7
    np.testing.assert_allclose(rows, expected, rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(slopes, steps, rtol=1e-6, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("mode", MODES)
def test_both_far_tails_of_a_skew_normal(mode):
    bounds = np.array(
        [[-inf, -3], [-inf, -20], [-9, -8], [40, inf], [12, 12.001], [-inf, -1.1], [6, inf]]
    )
    function = compile_rows(lambda a: pm.SkewNormal.dist(alpha=a), bounds, mode)
    check_integrals(function, lambda a, x: 2 * mp.npdf(x) * mp.ncdf(a * x), 4, bounds.clip(-25, 45))


@pytest.mark.slow
@pytest.mark.parametrize("mu", [0.3, 3.0])
def test_a_von_mises_lies_on_the_circle(mu):
    bounds = np.array([[-inf, inf], [-inf, -2], [-1, 0.5], [2, inf], [-3, 3]])
    function = compile_rows(lambda a: pm.VonMises.dist(np.float64(mu), a), bounds)

    def density(a, x):
        return mp.exp(a * mp.cos(x - mu)) / (2 * mp.pi * mp.besseli(0, a))

    check_integrals(function, density, 8, bounds.clip(-np.pi, np.pi))


@pytest.mark.slow
def test_invalid_parameters_have_no_mass():
    with pm.Model() as model:
        sigma = pm.Flat("sigma")
        cp.Coarse("y", pm.VonMises.dist(0, sigma), observed=[[0, 1]])
    with np.errstate(all="ignore"):
        assert model.compile_logp(mode="FAST_COMPILE")({"sigma": -1.0}) == -inf


@pytest.mark.slow
def test_a_density_that_quadrature_cannot_integrate_is_refused():
    def two_modes(value):
        return pt.logaddexp(logistic_logp(value, 0, 1), logistic_logp(value, 900, 1)) - np.log(2)

    with pm.Model(), pytest.raises(cp.DataError, match=r"integrates to .* not 1"):
        cp.Coarse("y", pm.CustomDist.dist(logp=two_modes), observed=[[0, 1]])

"""Far tails and atoms, with their gradients, against closed forms in high precision."""

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import special, stats

import coarse_pp as cp

inf = np.inf
INTERPRETED = pytensor.compile.Mode("py", None)
MODES = [
    pytest.param(INTERPRETED, id="python"),
    pytest.param("NUMBA", marks=pytest.mark.slow, id="numba"),
]
pytestmark = pytest.mark.filterwarnings("error")


def rows_and_slopes(make_dist, bounds, a, mode=INTERPRETED, **options):
    """Give each row its own copy of the parameter, so that each has its own slope."""
    with pm.Model() as model:
        dist = make_dist(pm.Flat("a", shape=len(bounds)))
        y = cp.Coarse("y", dist, observed=bounds, **options)
    [rows], [value] = model.logp(y, sum=False), model.value_vars
    function = pytensor.function([value], [rows, pt.grad(rows.sum(), value)], mode=mode)
    with np.errstate(all="ignore"):
        return function(np.full(len(bounds), float(a)))


def check(make_dist, mass, bounds, a, mode, **options):
    rows, slopes = rows_and_slopes(make_dist, bounds, a, mode, **options)
    with mp.workdps(500):
        step = mp.mpf(10) ** -20
        ends = [[mp.mpf(float(end)) for end in row] for row in bounds]
        below, above = (
            np.array([mp.log(mass(mp.mpf(a) + shift, *row)) for row in ends])
            for shift in (-step, step)
        )
        expected, expected_slopes = above.astype(float), ((above - below) / 2 / step).astype(float)
    np.testing.assert_allclose(rows, expected, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(slopes, expected_slopes, rtol=1e-6, atol=1e-6)


def between(cdf, low=-mp.inf, high=mp.inf, closed=False):
    def at(a, x):
        return 0 if x < low or (x == low and not closed) else 1 if x >= high else cdf(a, x)

    return lambda a, lower, upper: at(a, upper) - at(a, lower - closed)


def beta_cdf(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def wald_cdf(a, x):
    return mp.ncdf((x / a - 1) / x**0.5) + mp.exp(2 / a) * mp.ncdf(-(x / a + 1) / x**0.5)


# The distribution, its mass, the parameter's value, and rows from the middle to the far tails.
TAILS = {
    "beta": (
        lambda a: pm.Beta.dist(2, a),
        between(lambda a, x: beta_cdf(2, a, x), 0, 1),
        40,
        [[0.95, 1], [0.95, inf], [0.1, 0.2], [0.28, 1], [0.31, 1], [0.5, 0.6], [-1, 1e-200]],
    ),
    "beta with poles": (
        lambda a: pm.Beta.dist(a, 0.5),
        between(lambda a, x: beta_cdf(a, 0.5, x), 0, 1),
        0.2,
        [[0, 1e-90], [1e-80, 1e-40], [1 - 1e-6, 1], [1 - 1e-10, 1]],
    ),
    "inverse gamma": (
        lambda a: pm.InverseGamma.dist(a, 20),
        between(lambda a, x: mp.gammainc(a, 20 / x, regularized=True), 0),
        20,
        [[20, inf], [20, 21], [3, inf], [3.5, inf], [1e9, 1e12], [0, 0.02], [0.3, 0.4], [0, 0.3]],
    ),
    "cauchy": (
        lambda a: pm.Cauchy.dist(1, a),
        between(lambda a, x: 0.5 + mp.atan((x - 1) / a) / mp.pi),
        2,
        [[1e18, inf], [-inf, -1e18], [1e6, 1e12], [-1e4, 0], [3, 3 + 1e-9]],
    ),
    "half normal": (
        lambda a: pm.HalfNormal.dist(a),
        between(lambda a, x: mp.erf(x / a / mp.sqrt(2)), 0),
        1,
        [[40, inf], [4.5, inf], [9, 10], [0, 1e-20]],
    ),
    "pareto": (
        lambda a: pm.Pareto.dist(0.3, a),
        between(lambda a, x: 1 - (a / x) ** 0.3, 2),
        2,
        [[1e60, inf], [1e20, 1e30], [0, 2.00001]],
    ),
    "gumbel": (
        lambda a: pm.Gumbel.dist(0, a),
        between(lambda a, x: mp.exp(-mp.exp(-x / a))),
        1,
        [[900, inf], [-inf, -3], [-7, -6], [-inf, -20]],
    ),
    "wald": (lambda a: pm.Wald.dist(a, 1), between(wald_cdf, 0), 1, [[200, inf], [0, 0.001]]),
    "triangular": (
        lambda a: pm.Triangular.dist(lower=0, c=1, upper=a),
        between(lambda a, x: 1 - (a - x) ** 2 / a / (a - 1), 0, 3),
        3,
        [[2.9999, inf], [2.999, 2.9995]],
    ),
    "reflected": (
        lambda a: 1 - 2 * pm.Beta.dist(2, a),
        between(lambda a, x: 1 - beta_cdf(2, a, (1 - x) / 2), -1, 1),
        4,
        [[-inf, -0.9999], [0, 0.5]],
    ),
    "truncated": (
        lambda a: pm.Truncated.dist(pm.Laplace.dist(0, a), lower=50),
        between(lambda a, x: 1 - mp.exp((50 - x) / a), 50),
        1,
        [[0, 51], [900, inf]],
    ),
    "truncated normal": (
        lambda a: pm.TruncatedNormal.dist(a, 1, lower=0),
        between(lambda a, x: 1 - mp.ncdf(a - x) / mp.ncdf(a), 0),
        1.25,
        [[40, inf], [-1, 1e-9], [1, 2]],
    ),
    "discrete weibull": (
        lambda a: pm.DiscreteWeibull.dist(0.9, a),
        between(lambda a, x: 1 - mp.mpf(0.9) ** (x + 1) ** a, 0, closed=True),
        0.7,
        [[5000, inf], [5000, 5040], [5000, 5100], [900, inf], [3, 90]],
    ),
    "binomial": (
        lambda a: pm.Binomial.dist(1500, a),
        lambda a, lower, upper: mp.fsum(
            mp.binomial(1500, k) * a**k * (1 - a) ** (1500 - k)
            for k in range(int(lower), int(min(upper, 1500)) + 1)
        ),
        0.5,
        [[840, 1000], [900, 940], [1400, inf], [0, 40], [560, 660]],
    ),
}
QUICK = ["beta", "cauchy", "discrete weibull"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "case", [pytest.param(name, marks=[] if name in QUICK else pytest.mark.slow) for name in TAILS]
)
def test_far_tails(case, mode):
    make_dist, mass, a, bounds = TAILS[case]
    check(make_dist, mass, bounds, a, mode)


@pytest.mark.slow
def test_random_tails_of_random_betas():
    rng = np.random.default_rng(0)
    a, b = np.exp(rng.uniform(0, 6, (2, 60)))
    cuts = special.betainccinv(a, b, 10 ** -rng.uniform(1, np.minimum(6 * b, 200)))
    bounds = np.column_stack([cuts, np.full(60, inf)])
    rows, slopes = rows_and_slopes(lambda one: pm.Beta.dist(a * one, b), bounds, 1)
    with mp.workdps(40):
        tails = [
            mp.log(beta_cdf(*row[:2], 1 - mp.mpf(row[2]))) for row in zip(b, a, cuts, strict=True)
        ]
    np.testing.assert_allclose(rows, np.array(tails, float), rtol=1e-9)
    assert (slopes > 0).all()


def with_atom(share, at, continuous):
    """The mass under a law that gives `share(a)` to one value, and the rest to `continuous(a)`."""

    def mass(a, lower, upper):
        a, lower, upper = float(a), float(lower), float(upper)
        if lower == upper:
            return share(a) if lower == at else (1 - share(a)) * continuous(a).pdf(lower)
        spread = continuous(a).sf(lower) - continuous(a).sf(upper)
        return share(a) * (lower < at <= upper) + (1 - share(a)) * spread

    return mass


def of_counts(masses):
    counts = np.arange(400)
    return lambda a, lower, upper: masses(a, counts)[(lower <= counts) & (counts <= upper)].sum()


def hurdle_poisson(a, k):
    return np.where(k == 0, 1 - a, a * stats.poisson.pmf(k, 3 * a) / -np.expm1(-3 * a))


AMOUNTS = [[0, 0], [-inf, 0], [-inf, 1], [0, 1], [-1, 2], [0, inf], [2, 2], [90, inf], [-inf, inf]]
COUNTS = [[0, 0], [0, 2], [1, 1], [0, inf], [1, inf], [-inf, 0], [6, 50]]
ATOMS = {
    "hurdle lognormal": (
        lambda a: pm.HurdleLogNormal.dist(a, a, 1),
        with_atom(lambda a: 1 - a, 0, lambda a: stats.lognorm(1, scale=np.exp(a))),
        AMOUNTS,
    ),
    "hurdle gamma": (
        lambda a: pm.HurdleGamma.dist(a, alpha=a, beta=2),
        with_atom(lambda a: 1 - a, 0, lambda a: stats.gamma(a, scale=0.5)),
        AMOUNTS,
    ),
    "spike and slab": (
        lambda a: pm.Mixture.dist([0.3, 0.7], [pm.DiracDelta.dist(0.0), pm.Normal.dist(a, 9)]),
        with_atom(lambda a: 0.3, 0, lambda a: stats.norm(a, 9)),
        AMOUNTS,
    ),
    "censored": (
        lambda a: pm.Censored.dist(pm.Normal.dist(a, 9), lower=0, upper=None),
        with_atom(
            lambda a: stats.norm.cdf(-a / 9), 0, lambda a: stats.truncnorm(-a / 9, inf, a, 9)
        ),
        AMOUNTS,
    ),
    "hurdle poisson": (
        lambda a: pm.HurdlePoisson.dist(a, 3 * a),
        of_counts(hurdle_poisson),
        [*COUNTS, [90, inf]],
    ),
    "zero-inflated binomial": (
        lambda a: pm.ZeroInflatedBinomial.dist(a, 9, a),
        of_counts(lambda a, k: (1 - a) * (k == 0) + a * stats.binom.pmf(k, 9, a)),
        COUNTS,
    ),
}


def check_atoms(make_dist, mass, bounds, mode=INTERPRETED, **options):
    rows, slopes = rows_and_slopes(make_dist, bounds, 0.6, mode, **options)
    below, at, above = (
        np.log([mass(0.6 + step, *row) for row in bounds]) for step in (-1e-6, 0, 1e-6)
    )
    np.testing.assert_allclose(rows, at, rtol=1e-9, atol=1e-9)
    np.testing.assert_allclose(slopes, (above - below) / 2e-6, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", ATOMS)
@pytest.mark.slow
def test_rows_that_are_or_touch_an_atom(case, mode):
    check_atoms(*ATOMS[case], mode)


def test_a_window_holds_an_atom_on_its_edge():
    make_dist, mass, _ = ATOMS["hurdle lognormal"]

    def share(a, lower, upper):
        return mass(a, lower, min(upper, 5)) / mass(a, -1, 5)

    check_atoms(make_dist, share, [[0, 0], [-inf, 1], [0, 1], [-inf, inf]], truncation=(0, 5))


def test_a_table_of_masses():
    p = np.r_[np.full(10, 0.1), np.full(50, 1e-30)]
    with pm.Model() as model:
        y = cp.Coarse("y", pm.Categorical.dist(p), observed=cp.Intervals([2, 5, 12], [3, 59, 14]))
    with np.errstate(all="ignore"):
        rows = model.logp(y, sum=False)[0].eval(mode=INTERPRETED)
    assert rows == pytest.approx(np.log([0.2, 0.5, 3e-30]))


def test_a_density_that_is_more_than_arithmetic_on_its_value():
    def logp(x, a):
        return pt.log(a) - pt.stack([x, x], axis=-1).mean(axis=-1) * a + pt.log(x >= 0)

    def make_dist(a):
        return pm.CustomDist.dist(
            a,
            logp=logp,
            logcdf=lambda x, a: pt.log(-pt.expm1(-a * x)),
            support_point=lambda rv, size, a: pt.ones(size),
        )

    mass = between(lambda a, x: 1 - mp.exp(-a * x), 0)
    check(make_dist, mass, [[1, 2], [50, inf], [400, 401], [-inf, 1e-25]], 2, INTERPRETED)

"""The log-likelihood of each row, against SciPy and values known to many digits."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytensor.tensor.random.basic import NormalRV
from scipy import special, stats

import coarse_pp as cp
from coarse_pp.families.standard import FAMILIES
from coarse_pp.ops.general.graphs import recognise
from coarse_pp.ops.interval import INTERVAL_OPS

inf = np.inf
INTERPRETED = pytensor.compile.Mode("py", None)
pytestmark = pytest.mark.filterwarnings("error")


def evaluator(make_dist, bounds, mode=INTERPRETED, **options):
    """Compile a function of one parameter that gives each row's logp and the total's slope."""
    with pm.Model() as model:
        y = cp.Coarse("y", make_dist(pm.Flat("a")), observed=bounds, **options)
    [rows] = model.logp(y, sum=False)
    [a] = model.value_vars
    function = pytensor.function([a], [rows, pt.grad(rows.sum(), a)], mode=mode)
    # The interpreted mode computes both branches of a switch in NumPy.
    return np.errstate(all="ignore")(lambda value: function(value))


def reference(law, bounds):
    lower, upper = np.array(bounds, dtype=float).T
    with np.errstate(all="ignore"):
        if hasattr(law, "pmf"):
            counts = np.arange(3000)
            inside = (lower[:, None] <= counts) & (counts <= upper[:, None])
            return special.logsumexp(np.where(inside, law.logpmf(counts), -inf), axis=1)
        high = law.cdf(lower) > 0.5
        mass = np.where(high, law.sf(lower) - law.sf(upper), law.cdf(upper) - law.cdf(lower))
        return np.where(lower == upper, law.logpdf(lower), np.log(mass))


def check(make_dist, make_law, bounds, a=1.3, mode=INTERPRETED):
    rows, slope = evaluator(make_dist, bounds, mode)(a)
    np.testing.assert_allclose(rows, reference(make_law(a), bounds), rtol=1e-9, atol=1e-9)
    above, below = (reference(make_law(a + step), bounds).sum() for step in (1e-5, -1e-5))
    assert slope == pytest.approx((above - below) / 2e-5, rel=1e-6)


MIXED = [[-inf, 0.7], [-2, 0.5], [0, 2], [1.5, 1.5], [1, 3], [4, inf], [-inf, inf], [-1, inf]]
RANGES = [[0, 0], [3, 3], [-4, 2], [0.5, 3.5], [2, 60], [3, inf], [-inf, 1], [-inf, inf], [6, 6]]


@pytest.mark.parametrize(
    ("make_dist", "name", "parameters"),
    [
        (lambda: pm.Normal.dist(1, tau=3), "normal", (1, 3**-0.5, None)),
        (lambda: pm.Logistic.dist(1, 2), "logistic", (1, 2, None)),
        (lambda: pm.StudentT.dist(5, 1, lam=4), "student_t", (1, 0.5, 5)),
        (lambda: pm.LogNormal.dist(1, 2), "lognormal", (1, 2, None)),
        (lambda: pt.exp(pm.Normal.dist(1, 2)), "lognormal", (1, 2, None)),
        (lambda: pt.exp(pm.Logistic.dist(1, 2)), "loglogistic", (1, 2, None)),
        (lambda: pm.Weibull.dist(3, 5), "weibull", (np.log(5), 1 / 3, None)),
        (lambda: pm.Exponential.dist(3), "exponential", (-np.log(3), None, None)),
        (lambda: pm.Gamma.dist(2, 3), "gamma", (np.log(2 / 3), None, 2)),
        (lambda: pm.Gamma.dist(mu=2, sigma=3), "gamma", (np.log(2), None, 4 / 9)),
    ],
)
def test_each_parameterisation_is_recognised(make_dist, name, parameters):
    op, found = recognise(make_dist())
    assert op == INTERVAL_OPS[name]
    values = [None if isinstance(value, float) else value.eval(mode=INTERPRETED) for value in found]
    assert values == [value and pytest.approx(value, rel=1e-14) for value in parameters]


IN_PYMC = {name: each for name, each in FAMILIES.items() if getattr(each, "distribution", None)}


@pytest.mark.parametrize("family", IN_PYMC.values(), ids=IN_PYMC)
def test_a_family_recognises_its_own_distribution(family):
    found, parameters = recognise(family.to_pymc(*map(pt.constant, family.own(0.3, 0.7, 2.1))))
    assert found == INTERVAL_OPS[family.name]
    for parameter, expected in zip(parameters, (0.3, 0.7, 2.1), strict=True):
        assert isinstance(parameter, float) or parameter.eval(mode=INTERPRETED) == pytest.approx(
            expected
        )


def test_look_alikes_are_not_recognised():
    class OtherRV(NormalRV):
        pass

    for dist in [
        OtherRV()(0, 1, rng=pt.random.shared_rng(seed=0), return_next_rng=True)[1],
        pm.HalfNormal.dist(),
        pm.InverseGamma.dist(2, 1),
        pm.TruncatedNormal.dist(lower=0),
        pt.exp(pm.LogNormal.dist()),
        pt.exp2(pm.Normal.dist()),
    ]:
        assert recognise(dist) is None


def test_the_exponential_of_a_student_t_has_the_mass_of_its_logs():
    bounds = np.array([[0, 0.7], [1, 3], [4, inf]])
    assert recognise(pt.exp(pm.StudentT.dist(3)))[0].log_scale
    rows, _ = evaluator(lambda a: pt.exp(pm.StudentT.dist(3, a)), bounds)(1.3)
    with np.errstate(divide="ignore"):
        assert rows == pytest.approx(reference(stats.t(3, 1.3), np.log(bounds)))


GENERAL = {
    "gumbel": (lambda a: pm.Gumbel.dist(0, a), lambda a: stats.gumbel_r(0, a), [*MIXED, [60, 61]]),
    "pareto": (lambda a: pm.Pareto.dist(a, 0.25), lambda a: stats.pareto(a, scale=0.25), MIXED),
    "uniform": (lambda a: pm.Uniform.dist(0, 4 * a), lambda a: stats.uniform(0, 4 * a), MIXED),
    "derived": (lambda a: pm.Laplace.dist(0, 2) + a, lambda a: stats.laplace(a, 2), MIXED),
    "poisson": (
        pm.Poisson.dist,
        stats.poisson,
        [*RANGES, [300, 300], [200, 210], [40, inf], [40, 400]],
    ),
    "beta_binomial": (
        lambda a: pm.BetaBinomial.dist(alpha=a, beta=2, n=7),
        lambda a: stats.betabinom(7, a, 2),
        RANGES,
    ),
    "binomial": (
        lambda a: pm.Binomial.dist(6, a - 0.35),
        lambda a: stats.binom(6, a - 0.35),
        RANGES,
    ),
}


@pytest.mark.parametrize(
    "mode", [INTERPRETED, pytest.param("NUMBA", marks=pytest.mark.slow)], ids=["python", "numba"]
)
@pytest.mark.parametrize("case", GENERAL)
def test_the_general_path_matches_scipy(case, mode):
    check(*GENERAL[case], mode=mode)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("make_dist", "make_law", "bounds"),
    [
        (lambda a: pm.Logistic.dist(1, a), lambda a: stats.logistic(1, a), MIXED),
        (lambda a: pm.StudentT.dist(a, 1, sigma=2), lambda a: stats.t(a, 1, 2), MIXED),
        (lambda a: pm.LogNormal.dist(0, a), stats.lognorm, MIXED),
        (lambda a: pt.exp(pm.Logistic.dist(0, a)), lambda a: stats.fisk(1 / a), MIXED),
        (lambda a: pm.Weibull.dist(a, 2), lambda a: stats.weibull_min(a, scale=2), MIXED),
        (pm.Exponential.dist, lambda a: stats.expon(scale=1 / a), MIXED),
        (lambda a: pm.Gamma.dist(a, 3), lambda a: stats.gamma(a, scale=1 / 3), MIXED),
        (pm.HalfNormal.dist, lambda a: stats.halfnorm(scale=a), MIXED),
        (lambda a: pm.NegativeBinomial.dist(n=a, p=0.3), lambda a: stats.nbinom(a, 0.3), RANGES),
    ],
)
def test_compiled_models_match_scipy(make_dist, make_law, bounds):
    check(make_dist, make_law, bounds, mode="NUMBA")


def test_the_general_path_keeps_a_thin_interval():
    rows, _ = evaluator(lambda a: pm.Gumbel.dist(a, 1), [[1, 1 + 2**-50]])(0.0)
    assert rows == pytest.approx(stats.gumbel_r.logpdf(1) - 50 * np.log(2), rel=1e-12)


def test_a_hypergeometric_range():
    bounds = [[-inf, 2], [3, 3], [4, inf]]
    with pm.Model() as model:
        y = cp.Coarse("y", pm.HyperGeometric.dist(N=20, k=12, n=7), observed=bounds)
    with np.errstate(all="ignore"):
        rows = model.logp(y, sum=False)[0].eval(mode=INTERPRETED)
    assert rows == pytest.approx(reference(stats.hypergeom(20, 12, 7), bounds))


def test_ranges_of_counts_include_both_ends():
    rows, _ = evaluator(pm.Poisson.dist, [[3, inf], [3.01, inf], [1, 2]])(2.0)
    assert rows == pytest.approx([-1.12910164975, -1.94577438176, -0.61370563888], rel=1e-10)
    with pm.Model() as model:
        cp.Coarse("y", pm.Poisson.dist(2), observed=pm.Data("bounds", np.array([[1, 2]])))
    with np.errstate(all="ignore"):
        assert model.logp().eval(mode=INTERPRETED) == pytest.approx(-0.61370563888, rel=1e-10)


def normal(a):
    return pm.Normal.dist(a, 1)


def test_rows_are_assembled_one_by_one():
    assert evaluator(normal, [[0, 1]])(0.0) == pytest.approx([-1.07486232686, 0.459862229286])
    assert evaluator(normal, [[-1, 0], [1, 2]])(0.0)[0].sum() == pytest.approx(-3.07066059604)
    assert evaluator(normal, [[-inf, 0], [0, inf]])(0.0)[0].sum() == pytest.approx(-1.38629436112)


def test_truncation():
    rows, _ = evaluator(normal, [[-50.01, -50.01]], truncation=(-60, -50))(0.0)
    assert rows == pytest.approx(3.41237260622, rel=1e-10)
    _, slope = evaluator(normal, [[2, 2]], truncation=(1, 3))(0.0)
    assert slope == pytest.approx(0.489950486756, rel=1e-10)
    bounds = [[-2, -2], [2, 2], [0, 0], [-1, 0], [-1, 1], [-inf, inf]]
    rows, _ = evaluator(normal, bounds, truncation=(0, None))(0.0)
    half = stats.halfnorm
    assert rows == pytest.approx([-inf, -2.22579135264, half.logpdf(0), -inf, half.logcdf(1), 0])


def test_a_window_of_counts_includes_both_ends():
    rows, _ = evaluator(pm.Poisson.dist, [[0, 1], [0, 0], [3, 9]], truncation=(1, [3, 3, 4]))(2.0)
    pmf = stats.poisson(2).pmf(np.arange(5))
    expected = [np.log(pmf[1] / pmf[1:4].sum()), -inf, np.log(pmf[3:].sum() / pmf[1:].sum())]
    assert rows == pytest.approx(expected)


def test_a_window_may_be_a_parameter():
    with pm.Model() as model:
        window = (pm.Flat("low"), None)
        cp.Coarse("y", pm.Normal.dist(), observed=[[2, 2], [-1, 3]], truncation=window)
    [low] = model.value_vars
    with np.errstate(all="ignore"):
        found = pt.grad(model.logp(), low).eval({low: 0.5}, mode=INTERPRETED)
    law = stats.norm
    assert found == pytest.approx(law.pdf(0.5) * (2 / law.sf(0.5) - 1 / (law.sf(0.5) - law.sf(3))))


def test_a_weight_repeats_a_row_and_a_zero_removes_it():
    def pareto(a):
        return pm.Pareto.dist(a, 1)

    weighted = evaluator(pareto, [[1, 2], [0.5, 0.5], [3, 3]], weights=[2, 0, 1])(1.3)
    repeated = evaluator(pareto, [[1, 2], [1, 2], [3, 3]])(1.3)
    assert weighted[0] == pytest.approx(repeated[0])
    assert weighted[1] == pytest.approx(repeated[1])


def test_the_masses_of_a_partition_add_up_to_one():
    bounds = pytensor.shared(np.array([[-inf, inf]]))
    evaluate = evaluator(pm.Poisson.dist, bounds)

    @given(st.sets(st.integers(0, 200), min_size=1, max_size=6), st.floats(0.01, 150))
    def adds_up(cuts, mean):
        cuts = np.sort(list(cuts))
        bounds.set_value(np.column_stack([[-inf, *(cuts + 1)], [*cuts, inf]]))
        rows, slope = evaluate(mean)
        assert special.logsumexp(rows) == pytest.approx(0, abs=1e-10)
        assert np.isfinite(rows).all()
        assert np.isfinite(slope)

    adds_up()

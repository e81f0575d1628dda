"""The masses of competing causes, against SciPy's quadrature and closed forms."""

import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose
from scipy import integrate, stats

from coarse_pp.data.causes import Failures
from coarse_pp.data.intervals import Intervals
from coarse_pp.families.competing import Competing
from coarse_pp.families.family import Family
from coarse_pp.families.spelling import get_family

SCIPY = {
    "weibull": lambda mu, sigma: stats.weibull_min(1 / sigma, scale=np.exp(mu)),
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
}
ENDS = [(0, 1e-6), (0, 0.7), (0, 40), (0.5, 2), (1e-9, 1e12), (3, 3 + 1e-11), (30, 45), (0, inf)]


def masses(name, values, lower, upper, cells):
    """The values are each cause's mu, and then each one's sigma."""
    cells = np.array(cells, bool).reshape(len(values) // 2, -1)
    causes, times = list(range(len(cells))), Intervals(lower, upper)
    sets = Failures(times, causes, np.broadcast_to(cells, (len(cells), len(times))))
    return Competing([get_family(name)] * len(cells), causes).masses(sets, values)


def by_quadrature(name, values, lower, upper):
    own, other = (SCIPY[name](*values[k::2]) for k in (0, 1))

    def log_height(log_time):
        return own.logpdf(np.exp(log_time)) + other.logsf(np.exp(log_time)) + log_time

    if upper - lower < 1e-9:
        return log_height(np.log((lower + upper) / 2)) + np.log((upper - lower) / lower)
    grid = np.linspace(*np.log([max(lower, 1e-200), min(upper, 1e12)]), 20_001)
    logs = np.fmax(log_height(grid), -inf)
    start, stop = np.flatnonzero(logs > logs.max() - 40)[[0, -1]]
    ends = grid[max(start - 1, 0)], grid[min(stop + 1, len(grid) - 1)]
    total = integrate.quad(lambda x: np.exp(log_height(x) - logs.max()), *ends, epsrel=1e-11)[0]
    return logs.max() + np.log(total)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SCIPY)
@pytest.mark.parametrize(
    "values", [(0, 1, 1, 0.7), (1, 0, 4, 0.4), (0, 2, 0.3, 5), (4, -1, 0.5, 1.3), (0.2, 0, 1, 0.1)]
)
def test_integrals_match_scipy(name, values):
    ends = [(low, high) for low, high in ENDS if SCIPY[name](*values[1::2]).logsf(low) > -1e5]
    expected = [by_quadrature(name, values, *each) for each in ends]
    assert_allclose(masses(name, values, *np.transpose(ends), [1, 0])[0], expected, 1e-12, 1e-9)


def random_rows(seed, causes, size=300):
    rng = np.random.default_rng(seed)
    values = [*rng.normal(0, 2, (causes, size)), *np.exp(rng.uniform(-1.5, 1.5, (causes, size)))]
    lower = np.exp(rng.normal(-1, 2, size)) * (rng.random(size) < 0.7)
    return values, lower, lower + np.exp(rng.normal(0, 5, size))


@pytest.mark.parametrize("name", ["weibull", "lognormal", "loglogistic", "gamma"])
def test_the_causes_add_up_to_the_closed_form(name):
    values, lower, upper = random_rows(0, 3)
    parts = [masses(name, values, lower, upper, cells) for cells in ([1, 0, 1], [0, 1, 0])]
    whole = masses(name, values, lower, upper, [1, 1, 1])
    assert_allclose(np.logaddexp(parts[0][0], parts[1][0]), whole[0], rtol=1e-11, atol=1e-9)
    slopes = sum(np.exp(each[0] - whole[0]) * each[1:] for each in parts)
    is_near = whole[0] > -1e3
    assert_allclose(slopes[:, is_near], whole[1:, is_near], rtol=1e-6, atol=1e-6)


def test_proportional_hazards_share_every_interval_alike():
    (first, second, sigma, _), lower, upper = random_rows(1, 2)
    values = [first, second, sigma, sigma]
    own, whole = (masses("weibull", values, lower, upper, each)[0] for each in ([1, 0], [1, 1]))
    assert_allclose(own, whole - np.logaddexp(0, (first - second) / sigma), rtol=1e-11, atol=1e-9)


@pytest.mark.parametrize("cells", [[1, 0, 0], [0, 1, 1], [1, 1, 1]])
def test_slopes_are_those_of_the_masses(cells):
    lower, upper = np.transpose([*ENDS, (2, 2)])
    values = np.array([1, 2, 1.5, 2.5, 0.6, 1])
    found = masses("weibull", values, lower, upper, cells)
    for at, step in enumerate(1e-5 * np.eye(6), 1):
        above, below = (
            masses("weibull", values + s, lower, upper, cells)[0] for s in (step, -step)
        )
        assert_allclose(found[at], (above - below) / 2e-5, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("name", ["weibull", "spline_hazard(knots=[0.3, 1, 2.5])"])
def test_second_derivatives_are_those_of_the_slopes(name):
    lower, upper = [0, 0.5, 0.2, 2, 2, 1, 0, 3], [0.7, 2, 4, 2, 2, inf, 1, 3 + 1e-9]
    cells = np.array([[1, 0, 1, 1, 0, 1, 1, 0], [0, 1, 1, 1, 1, 1, 1, 0], [0, 1, 1, 0, 0, 1, 0, 1]])
    sets = Failures(Intervals(lower, upper), [*"abc"], cells.astype(bool))
    family = Competing([get_family(name)] * 3, sets.causes)
    eta = [np.linspace(-1, 1, 8) * k for k in (1, -1, 0.5)] + [0.8, 0.6, 1.1] * (name == "weibull")
    eta += [1.2, 0.1, 0.7, -0.05, 2.0, 0.0] * (name != "weibull")
    moving = range(len(eta))
    assert_allclose(
        [*family.bends(sets, eta, moving)], [*Family.bends(family, sets, eta, moving)], 1e-5, 1e-6
    )

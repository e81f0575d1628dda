"""Right answers for interval log masses: a stored table, and mpmath on any row."""

import csv
from itertools import combinations_with_replacement
from pathlib import Path

import mpmath as mp
import numpy as np

from coarse_pp.families.spelling import get_family

POSITIVE = {"lognormal", "loglogistic", "weibull", "exponential", "gamma"}
FAMILIES = ["normal", "logistic", "student_t", *sorted(POSITIVE)]


def stored_rows(family):
    """Return the table's (lower, upper, mu, sigma, shape) and its four results, as arrays."""
    with (Path(__file__).parents[1] / "reference" / "interval_logp.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["family"] == family]

    def columns(names, blank):
        return np.array([[float(row[name] or blank) for row in rows] for name in names.split()])

    return columns("lower upper mu sigma shape", 1), columns("logp dmu dsigma dshape", 0)


def error(result, expected, sigma=1.0, shape=1.0):
    """Return errors over max(1, |expected|), with derivatives first made free of units."""
    units = np.array(np.broadcast_arrays(np.ones_like(expected[0]), sigma, sigma, shape))
    return abs(result - expected) * units / np.maximum(1, abs(expected * units))


def _log_density(family, z, k):
    if family in ("normal", "lognormal"):
        return -z * z / 2 - mp.log(2 * mp.pi) / 2
    if family in ("logistic", "loglogistic"):
        return -2 * mp.log(2 * mp.cosh(z / 2))
    if family == "student_t":
        return -(k + 1) / 2 * mp.log1p(z * z / k) - mp.log(mp.sqrt(k) * mp.beta(k / 2, 0.5))
    return k * (mp.log(k) + z - mp.exp(z)) - mp.loggamma(k)


def _tail(family, z, k):
    """Return the mass beyond z, away from 0."""
    if mp.isinf(z):
        return mp.mpf(0)
    if family in ("normal", "lognormal"):
        return mp.ncdf(-abs(z))
    if family in ("logistic", "loglogistic"):
        return 1 / (1 + mp.exp(abs(z)))
    if family in ("weibull", "exponential"):
        return mp.exp(-mp.exp(z)) if z > 0 else -mp.expm1(-mp.exp(z))
    if k < 300 and family == "student_t":
        return mp.betainc(k / 2, 0.5, 0, k / (k + z * z), regularized=True) / 2
    if k < 300:
        ends = (k * mp.exp(z), mp.inf) if z > 0 else (0, k * mp.exp(z))
        return mp.gammainc(k, *ends, regularized=True)
    # mpmath's series stall at large shapes, where the density falls fast enough to integrate.
    if family == "student_t":
        step = 1 / (k * abs(z) + mp.sqrt(k * (k + z * z))) * (k + z * z)

        def fall(s):
            return (k + 1) / 2 * mp.log1p(s * (2 * z + s) / (k + z * z))
    else:
        step = 1 / (k * abs(mp.expm1(z)) + mp.sqrt(k * mp.exp(z)))

        def fall(s):
            return k * (mp.exp(z) * mp.expm1(s) - s)

    side = 1 if z > 0 else -1
    area = mp.quad(
        lambda t: mp.exp(-fall(side * step * t)), [0, 8, 32, 200], method="gauss-legendre"
    )
    return step * area * mp.exp(_log_density(family, z, k))


def _logp(family, lower, upper, mu, sigma, k):
    scale = mp.log if family in POSITIVE else mp.mpf
    a, b = (scale(lower) - mu) / sigma, (scale(upper) - mu) / sigma
    if lower == upper:
        return _log_density(family, a, k) - mp.log(sigma * (lower if family in POSITIVE else 1))
    tail_a, tail_b = _tail(family, a, k), _tail(family, b, k)
    return mp.log(1 - tail_a - tail_b if a <= 0 < b else abs(tail_a - tail_b))


def precise(family, lower, upper, mu, sigma=1.0, shape=1.0):
    """Return the log mass and its three derivatives, by differences at 60 digits."""
    with mp.workdps(60):
        lower, upper, *point = map(mp.mpf, (lower, upper, mu, sigma, shape))
        result = [_logp(family, lower, upper, *point), 0, 0, 0]
        free = [True, family not in ("gamma", "exponential"), family in ("gamma", "student_t")]
        for k in np.flatnonzero(free):
            moved, step = list(point), point[max(k, 1)] * mp.mpf("1e-22")
            moved[k] += step
            result[k + 1] = (_logp(family, lower, upper, *moved) - result[0]) / step
        return np.array(result, float)


def random_row(family, rng):
    """Draw (lower, upper, mu, sigma, shape) from a mix of central, remote and narrow regimes."""
    mu = rng.normal(0, 3)
    sigma = 1.0 if family in ("gamma", "exponential") else 10 ** rng.uniform(-2, 1)
    shape = 1.0
    if family in ("gamma", "student_t"):
        shape = 10 ** rng.uniform(*[(-4, 6 if family == "gamma" else 7), (-1, 2)][rng.integers(2)])
    spread = sigma / np.sqrt(shape) if family == "gamma" else sigma
    start = rng.normal() * rng.choice([0.01, 1, 1, 3, 10, 50, 1e3, 1e5]) * spread
    width = 10 ** rng.uniform(*[(-14, -3), (-3, 1), (-1, 2)][rng.integers(3)]) * spread
    ends = np.array([start, start + width])
    if family in POSITIVE:
        if abs(ends).max() > 500 * min(sigma, 1) and family in ("weibull", "exponential", "gamma"):
            return random_row(family, rng)
        if abs(ends).max() > 600:
            return random_row(family, rng)
        lower, upper = np.exp(mu + ends)
    else:
        lower, upper = mu + ends
    floor = 0.0 if family in POSITIVE else -np.inf
    kinds = [(lower, lower), (floor, upper), (lower, np.inf), *[(lower, upper)] * 4]
    return *kinds[rng.integers(7)], mu, sigma, shape


def interval_logp(family, *row, **parameters):
    """Call the kernel under test by its family's name."""
    return get_family(family).op.evaluate(*row, **parameters)


def parameters_of(family):
    recipe = get_family(family).op.recipe
    return ["sigma"] * recipe.has_sigma + ["shape"] * recipe.has_shape


def units_of(family, lower, upper, mu, sigma, shape):
    """Return the distance in each of these five over which a log mass changes by about 1."""
    width = upper - lower if lower < upper else np.inf
    ends = [
        min(min(sigma, 1) * end if family in POSITIVE else sigma, width) for end in (lower, upper)
    ]
    return np.array([*(end if 0 < end < np.inf else 1 for end in ends), sigma, sigma, shape])


def differences(function, point, units, free, digits=60):
    """Return a function's gradient and Hessian in the free coordinates, per unit, by mpmath."""
    gradient, hessian, step = np.zeros(len(point)), np.zeros((len(point),) * 2), mp.mpf(10) ** -14

    def at(*moved):
        pairs = enumerate(zip(point, units, strict=True))
        return function(*(mp.mpf(x) + moved.count(k) * step * unit for k, (x, unit) in pairs))

    with mp.workdps(digits):
        size = abs(at())
    with mp.workdps(digits + 20 * int(mp.log10(1 + size) / 20 + 0.8)):
        centre, once = at(), {k: at(k) for k in free}
        for j, k in combinations_with_replacement(free, 2):
            gradient[j] = (once[j] - centre) / step
            hessian[j, k] = hessian[k, j] = (at(j, k) - once[j] - once[k] + centre) / step**2
    return gradient, hessian


def precise_derivatives(family, *row):
    """Return the gradient and Hessian in (lower, upper, mu, sigma, shape), in `units_of`."""

    def logp(lower, upper, *parameters):
        if row[0] == row[1]:  # Each end of an exact value carries half of its log density.
            return sum(_logp(family, end, end, *parameters) for end in (lower, upper)) / 2
        return _logp(family, lower, upper, *parameters)

    free = [row[0] > (0 if family in POSITIVE else -np.inf), row[1] < np.inf, True]
    free += [family not in ("gamma", "exponential"), family in ("gamma", "student_t")]
    return differences(logp, row, units_of(family, *row), np.flatnonzero(free).tolist())

"""The mass of one interval, under a shifted and scaled law of y or of log y."""

import math
from types import ModuleType
from typing import Any

from coarse_pp.kernels.jit import helper, inlined
from coarse_pp.kernels.laws import End
from coarse_pp.kernels.special import SMALLEST_NORMAL, gauss_legendre, log

# A log mass, and its derivatives in mu, sigma and the shape.
type Row = tuple[float, float, float, float]

NO_MASS = (-math.inf, 0.0, 0.0, 0.0)

_NODES, _WEIGHTS = gauss_legendre(8)
_NARROW = 0.5  # Width times steepness, up to which that rule is exact to rounding.


@inlined
def ordinary_row(
    law: ModuleType, log_scale: bool, lower: float, upper: float, mu: float, sigma: float
) -> tuple[bool, float, float, float]:
    """Return `ordinary_mass`, with the logarithm taken."""
    valid, mass, d_mu, d_sigma = ordinary_mass(law, log_scale, lower, upper, mu, sigma)
    return valid, log(mass), d_mu, d_sigma


@inlined
def ordinary_mass(
    law: ModuleType, log_scale: bool, lower: float, upper: float, mu: float, sigma: float
) -> tuple[bool, float, float, float]:
    """Return whether plain formulas are accurate, then their mass and its log's two derivatives.

    Every condition selects between values already computed, so a loop over this vectorises.
    """
    scale = 1 / sigma
    first = _bulk_end(law, standard_end(log_scale, lower, mu, scale))
    last = _bulk_end(law, standard_end(log_scale, upper, mu, scale))
    return between_ends(log_scale, lower, upper, mu, scale, first, last)[:4]


@inlined
def standard_end(log_scale: bool, y: float, mu: float, scale: float) -> float:
    """Return the z of an end, which may be open. One with a subnormal's logarithm is NaN."""
    if log_scale:
        found = log(y)
        found = found if y >= SMALLEST_NORMAL else math.nan
        found = found if y < math.inf else y
        y = -math.inf if y <= 0 else found
    return (y - mu) * scale


@inlined
def _bulk_end(law: ModuleType, z: float) -> End:
    """Evaluate an end. An open one is brought to a finite point with negligible mass beyond it."""
    z = -1e3 if z < -1e3 else z
    z = 1e3 if z > 1e3 else z
    is_upper, tail, height, slope = law.bulk(z)
    return z, tail if is_upper else -tail, height, slope, 0.0


@inlined
def between_ends(
    log_scale: bool, lower: float, upper: float, mu: float, scale: float, first: End, last: End
) -> tuple[bool, float, float, float, float]:
    """Return whether the ends give an accurate likelihood, then it and its log's derivatives."""
    a, tail_a, height_a, slope, d_shape_a = first
    b, tail_b, height_b, _, d_shape_b = last
    exact = lower == upper
    mass = tail_a - tail_b + (math.copysign(0.5, tail_b) - math.copysign(0.5, tail_a))
    # The difference magnifies the rounding of both tails, and of both logarithms.
    least, jacobian = (abs(tail_a) + abs(tail_b)) * 2.0**-10, scale
    if log_scale:
        rounding = abs(b + mu * scale) if (lower > 0) & (upper < math.inf) else 0.0
        least, jacobian = least + (height_a + height_b) * rounding * 2.0**-15, scale / upper
    valid = (scale > 1e-100) & (scale < 1e100) & (abs(mu) < math.inf)
    valid &= (a <= b) & (lower <= upper) & (exact | (mass > least))
    mass = height_a if exact else mass
    likelihood = mass * jacobian if exact else mass
    valid &= (mass > 1e-200) & (likelihood > 1e-300) & (likelihood < 1e300)
    inverse = 1 / mass
    d_mu = -slope if exact else (height_a - height_b) * inverse
    d_sigma = -1 - a * slope if exact else (a * height_a - b * height_b) * inverse
    d_shape = d_shape_a if exact else (d_shape_a - d_shape_b) * inverse
    return valid, likelihood, d_mu * scale, d_sigma * scale, d_shape


@helper
def careful_row(
    law: ModuleType,
    log_scale: bool,
    lower: float,
    upper: float,
    mu: float,
    sigma: float,
    constants: Any,
) -> Row:
    """Return the log mass and its derivatives, however narrow or remote the interval is."""
    exact, width, log_jacobian = lower == upper, upper - lower, 0.0
    if log_scale:
        if upper <= 0:
            return NO_MASS
        width = math.log1p(width / lower) if lower > 0 else math.inf
        lower, upper = math.log(lower) if lower > 0 else -math.inf, math.log(upper)
        log_jacobian = -upper
    a, b, span = (lower - mu) / sigma, (upper - mu) / sigma, width / sigma
    if exact:
        logp, slope, d_shape = law.density(a, constants)
        logp += log_jacobian - math.log(sigma)
        d_mu, d_sigma = -slope, -1 - a * slope
    elif (
        span * law.steepness(a, constants) < _NARROW
        and span * law.steepness(b, constants) < _NARROW
    ):
        logp, d_mu, d_sigma, d_shape = _mean_density(law, a, span, constants)
        logp += math.log(width) - math.log(sigma)
    else:
        a_is_upper, tail_a = _tail(law, a, constants)
        b_is_upper, tail_b = _tail(law, b, constants)
        least_drop = span * min(abs(tail_a[1]), abs(tail_b[1]))
        if a_is_upper:
            logp, d_mu, d_sigma, d_shape = tail_difference(tail_a, tail_b, least_drop)
        elif b_is_upper:
            logp, d_mu, d_sigma, d_shape = between_tails(tail_a, tail_b)
        else:
            logp, d_mu, d_sigma, d_shape = tail_difference(tail_b, tail_a, least_drop)
    return logp, d_mu / sigma, d_sigma / sigma, d_shape


@helper
def _mean_density(law: ModuleType, start: float, span: float, constants: Any) -> Row:
    """Average the density over a narrow interval, where two tails would cancel."""
    reference = law.density(start, constants)[0]
    total = d_mu = d_sigma = d_shape = 0.0
    for k in range(len(_NODES)):
        z = start + span * _NODES[k]
        log_height, slope, d_log_height = law.density(z, constants)
        mass = _WEIGHTS[k] * math.exp(log_height - reference)
        total += mass
        d_mu -= mass * slope
        d_sigma -= mass * slope * z
        d_shape += mass * d_log_height
    return reference + math.log(total), d_mu / total, d_sigma / total - 1, d_shape / total


@helper
def _tail(law: ModuleType, z: float, constants: Any) -> tuple[bool, Row]:
    """Return whether the smaller tail at z is the upper one, and that tail at unit sigma."""
    if abs(z) < math.inf:
        is_upper, log_mass, hazard, d_shape = law.tail(z, constants)
        if log_mass > -math.inf:
            d_mu = hazard if is_upper else -hazard
            return is_upper, (log_mass, d_mu, z * d_mu, d_shape)
    return z > 0, NO_MASS


@helper
def tail_difference(near: Row, far: Row, least_drop: float) -> Row:
    """Take a tail from a larger one on the same side.

    `least_drop` bounds the difference of their logarithms, for when rounding has swallowed it.
    """
    drop = near[0] - far[0]
    drop = least_drop if drop < least_drop else drop
    if not drop < 700:
        return near
    odds = 1 / math.expm1(drop)
    return (
        near[0] - math.log1p(odds),
        near[1] + odds * (near[1] - far[1]),
        near[2] + odds * (near[2] - far[2]),
        near[3] + odds * (near[3] - far[3]),
    )


@helper
def between_tails(below: Row, above: Row) -> Row:
    """Return what a lower and an upper tail leave."""
    mass_below, mass_above = math.exp(below[0]), math.exp(above[0])
    below, above = below if mass_below else NO_MASS, above if mass_above else NO_MASS
    scale = 1 / (mass_below + mass_above - 1)
    return (
        math.log1p(-mass_below - mass_above),
        scale * (mass_below * below[1] + mass_above * above[1]),
        scale * (mass_below * below[2] + mass_above * above[2]),
        scale * (mass_below * below[3] + mass_above * above[3]),
    )

"""The log-mass of an interval under any distribution, from its own logcdf and logp."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.gradient import disconnected_grad
from pytensor.graph.basic import equal_computations
from pytensor.tensor import TensorVariable

from coarse_pp.ops.general.graphs import map_draws
from coarse_pp.ops.general.mixtures import log_sum
from coarse_pp.ops.general.quadrature import (
    Chosen,
    Density,
    QuadratureNodes,
    find_mode,
    integral,
    log_total,
    support,
)
from coarse_pp.ops.general.skew_normal import SkewNormal

# Most of PyMC's tails are one minus the other, and so have an absolute error of a few roundings.
# That shows in a mass below SMALL, and never exceeds ROUNDING.
SMALL, ROUNDING = 1e-5, 1e-13
# A tail that is too small to be such a difference, and has not underflowed, keeps these digits.
UNDERFLOW, BELOW_ROUNDING, RELATIVE_ERROR = 1e-300, 1e-17, 1e-6
SUMMED_COUNTS = 40
# Under these weights, the six counts next to an integral make it stand for a sum over the counts
# that it covers: the Euler-Maclaurin formula, with differences for the derivatives.
END_WEIGHTS = 1 + np.linalg.solve(
    np.vander(np.arange(6) + 0.5, increasing=True).T, [0, -1 / 24, 0, 7 / 960, 0, -31 / 8064]
)
# Their logcdf takes only one value at a time, so every count up to this parameter is added up.
TRIALS_PARAMETER = {pm.BetaBinomial.rv_type: 0, pm.HyperGeometric.rv_type: 2}


def is_discrete(dist: TensorVariable) -> bool:
    """Whether the distribution's values are whole numbers."""
    return not dist.dtype.startswith("float")


def general_logp(
    dist: TensorVariable, lower: TensorVariable, upper: TensorVariable
) -> TensorVariable:
    """Return each row's log-mass. A range of counts includes both ends, taken inwards."""
    if type(dist.owner.op) is pm.SkewNormal.rv_type:
        dist = SkewNormal.rv_op.make_node(*dist.owner.inputs).default_output()
    typical = disconnected_grad(map_draws(support_point, dist)).astype("float64")
    lower, upper, typical = pt.broadcast_arrays(lower, upper, typical)
    if (position := TRIALS_PARAMETER.get(type(dist.owner.op))) is not None:
        trials = dist.owner.op.dist_params(dist.owner)[position]
        counts = pt.shape_padright(pt.arange(trials.max() + 1), lower.ndim)
        return _sum(dist, counts, (lower <= counts) & (counts <= upper), typical)
    if is_discrete(dist):
        return _counts_logp(dist, pt.ceil(lower), pt.floor(upper), typical)
    if has_logcdf(dist):
        mass = _continuous_logp(dist, lower, upper, typical)
    else:
        mass, typical = _integrated_logp(dist, lower, upper, typical)
    is_exact = pt.eq(lower, upper)
    return pt.switch(is_exact, _evaluate(pm.logp, dist, lower, is_exact, typical), mass)


def has_logcdf(dist: TensorVariable) -> bool:
    """Whether PyMC has a logcdf for the distribution, or can derive one."""
    try:
        pm.logcdf(dist, dist.type(), warn_rvs=False)
    except NotImplementedError:
        return False
    return True


def has_valid_parameters(dist: TensorVariable) -> TensorVariable:
    """Whether the distribution exists, which PyMC tells only by a density at a typical value."""
    return _plain(pm.logp, dist, support_point(dist)) > -np.inf


def _continuous_logp(
    dist: TensorVariable, lower: TensorVariable, upper: TensorVariable, typical: TensorVariable
) -> TensorVariable:
    """Subtract two tails, or integrate the density where their difference is small."""
    difference, error, is_high = _tail_difference(dist, lower, upper, typical)
    low, high = support(dist)
    start, stop = pt.maximum(lower, low), pt.minimum(upper, high)
    is_small = (difference < np.log(SMALL)) & (start < stop)
    chosen = Chosen(dist, is_small, typical)
    near, far = pt.switch(is_high, start, stop), pt.switch(is_high, stop, start)
    safe = chosen.take(typical)
    near, far = chosen.take(near), chosen.take(far)
    terms = integral(chosen.density, near, far, pt.abs(near - safe))
    return _refined(difference, error, chosen.spread(log_total(chosen.density, terms, safe)))


def _integrated_logp(
    dist: TensorVariable, lower: TensorVariable, upper: TensorVariable, typical: TensorVariable
) -> tuple[TensorVariable, TensorVariable]:
    """Integrate the density outwards from its mode, where any kink lies. Return the mode too."""
    low, high = support(dist)
    start, stop = pt.maximum(lower, low), pt.minimum(upper, high)
    chosen = Chosen(dist, start < stop, typical)
    found = find_mode(chosen.density, *(chosen.take(each) for each in (typical, low, high)))
    mode, log_height = map(chosen.spread, found)
    typical = pt.switch(chosen.wanted, mode, typical)
    near = pt.switch(mode <= start, start, pt.switch(mode >= stop, stop, mode))
    # One over the greatest density is the width of the distribution.
    reach, far = pt.abs(near - mode) + pt.exp(-log_height), pt.stack([start, stop])
    sides = Chosen(dist, chosen.wanted & pt.neq(near, far), pt.stack([typical] * 2))
    terms = integral(sides.density, *map(sides.take, (near, far, reach)))
    mass = log_sum(sides.spread(log_total(sides.density, terms, sides.take(typical))))
    # The chosen rows' density leaves out PyMC's checks of the parameters.
    return pt.switch(_plain(pm.logp, dist, typical) > -np.inf, mass, -np.inf), typical


def _counts_logp(
    dist: TensorVariable, lower: TensorVariable, upper: TensorVariable, typical: TensorVariable
) -> TensorVariable:
    """Subtract two tails, or add up a range that is short or whose mass is small."""
    # A typical count may be the largest, where the log of the upper tail has no gradient.
    below_top = pt.switch(_plain(pm.logcdf, dist, typical) < 0, typical, typical - 1)
    mass, error, is_high = _tail_difference(dist, lower - 1, upper, below_top)
    is_short = upper - lower < SUMMED_COUNTS
    is_small = ~is_short & (mass < np.log(SMALL))
    near, far = pt.switch(is_high, lower, upper), pt.switch(is_high, upper, lower)
    # A distribution that looks its masses up in a table has none between the counts.
    with suppress(IndexError, TypeError):
        chosen = Chosen(dist, is_small, typical)
        total = _long_sum(chosen.density, *map(chosen.take, (near, far, typical)))
        mass = _refined(mass, error, chosen.spread(total))
    counts = lower + pt.shape_padright(np.arange(SUMMED_COUNTS), lower.ndim)
    wanted = is_short & (counts <= upper) & (pt.abs(counts) < 2.0**62)
    return pt.switch(
        is_short, _sum(dist, pt.switch(wanted, counts, typical), wanted, typical), mass
    )


def _sum(
    dist: TensorVariable, counts: TensorVariable, wanted: TensorVariable, typical: TensorVariable
) -> TensorVariable:
    terms = QuadratureNodes(counts.astype("int64"), pt.switch(wanted, np.float64(0), -np.inf))
    return log_total(partial(pm.logp, dist, warn_rvs=False), terms, typical.astype("int64"))


def _long_sum(
    density: Density, near: TensorVariable, far: TensorVariable, typical: TensorVariable
) -> TensorVariable:
    """Add up the nearest counts of a long range and the farthest, and integrate those between."""
    last, outwards = len(END_WEIGHTS), pt.sign(far - near)
    first, steps = SUMMED_COUNTS - last, np.arange(SUMMED_COUNTS)[:, None]
    counts = pt.switch(steps < first, near + outwards * steps, far - outwards * steps[::-1])
    weights = np.concatenate([np.ones(first - last), END_WEIGHTS[::-1], END_WEIGHTS])[:, None]
    summed = counts, pt.switch(pt.isinf(counts), -np.inf, np.log(weights))
    ends = near + outwards * (first - 0.5), far - outwards * (last - 0.5)
    pairs = zip(summed, integral(density, *ends, pt.abs(ends[0] - typical)), strict=True)
    return log_total(density, QuadratureNodes(*map(pt.concatenate, pairs)), typical)


def _refined(
    difference: TensorVariable, error: TensorVariable, total: TensorVariable
) -> TensorVariable:
    """Prefer the quadrature, unless it is off by more than rounding, as at a jump or a pole."""
    agrees = (total > -np.inf) & (pt.abs(pt.exp(total) - pt.exp(difference)) <= error)
    return pt.switch(agrees, total, difference)


def _tail_difference(
    dist: TensorVariable, lower: TensorVariable, upper: TensorVariable, safe: TensorVariable
) -> tuple[TensorVariable, TensorVariable, TensorVariable]:
    """Return the log-mass of (lower, upper], the mass's error, and if it is of the upper tail."""
    ends = pt.stack([lower, upper])
    is_finite = ~pt.isinf(ends)
    points = pt.switch(is_finite, ends, safe)
    is_high = is_finite[0] & (_plain(pm.logcdf, dist, points)[0] > np.log(0.5))
    varying = np.log(UNDERFLOW), 0.0
    if _has_upper_tail(dist):
        below = _evaluate(pm.logcdf, dist, points, is_finite & ~is_high, safe, varying)
        above = _evaluate(pm.logccdf, dist, points, is_finite & is_high, safe, varying)
    else:
        # One logcdf serves both sides, which halves the code to compile and to run.
        below = _evaluate(pm.logcdf, dist, points, is_finite, safe, varying)
        has_rest = is_high & (below > -np.inf) & (below < -UNDERFLOW)
        above = pt.switch(has_rest, pt.log1mexp(pt.switch(has_rest, below, -1.0)), -np.inf)
    tail = pt.switch(is_high, above[0], pt.switch(is_finite[1], below[1], 0.0))
    beyond = pt.switch(is_high, above[1], below[0])
    is_cut = (beyond < tail) & (beyond > -np.inf)
    kept = pt.log1mexp(pt.switch(is_cut, beyond - tail, -1.0))
    difference = tail + pt.switch(is_cut, kept, pt.switch(beyond < tail, 0.0, -np.inf))
    is_direct = (tail > np.log(UNDERFLOW)) & (tail < np.log(BELOW_ROUNDING))
    return difference, pt.switch(is_direct, RELATIVE_ERROR * pt.exp(tail), ROUNDING), is_high


def _has_upper_tail(dist: TensorVariable) -> bool:
    """Whether PyMC's logccdf is anything but the complement of the logcdf."""
    value = pt.tensor(dtype="float64", shape=(None,) * dist.ndim)
    below, above = (each(dist, value, warn_rvs=False) for each in (pm.logcdf, pm.logccdf))
    return not equal_computations([pt.log1mexp(below)], [above])


def _plain(function: Callable, dist: TensorVariable, points: TensorVariable) -> TensorVariable:
    return disconnected_grad(function(dist, points, warn_rvs=False))


def _evaluate(
    function: Callable,
    dist: TensorVariable,
    points: TensorVariable,
    wanted: TensorVariable,
    safe: TensorVariable,
    varying: tuple[float, float] = (-np.inf, np.inf),
) -> TensorVariable:
    """Evaluate a log-probability at the wanted points, and give -inf at the others.

    As in `log_total`, the differentiated pass sees `safe` where the gradient might be NaN.
    """
    plain = _plain(function, dist, points)
    varies = wanted & (plain > varying[0]) & (plain < varying[1])
    second = function(dist, pt.switch(varies, points, safe), warn_rvs=False)
    return pt.switch(varies, second, pt.switch(wanted & ~pt.isnan(plain), plain, -np.inf))

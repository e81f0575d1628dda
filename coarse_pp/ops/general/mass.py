"""The log-mass of each row's set, and what a truncation window does to it."""

from functools import reduce
from operator import or_

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from coarse_pp.ops.general.family import FamilyRV
from coarse_pp.ops.general.graphs import op_of, own_draws, recognise
from coarse_pp.ops.general.mixtures import is_mixture, mix_components, parts_of, side_by_side
from coarse_pp.ops.general.tails import general_logp, has_valid_parameters, is_discrete

type Window = tuple[TensorVariable, TensorVariable]

# One step finds a float's sign, 11 its exponent and 53 its digits.
BISECTIONS = 66
TRUNCATED = pm.Truncated.rv_type, pm.TruncatedNormal.rv_type


def log_mass(dist: TensorVariable, lower: TensorVariable, upper: TensorVariable) -> TensorVariable:
    """Return each row's log-mass, by the best op that the distribution has."""
    if is_mixture(dist):
        shares, components = parts_of(dist)
        if len(components) == 1:
            masses = log_mass(components[0], lower[..., None], upper[..., None])
        else:
            masses = side_by_side([log_mass(one, lower, upper) for one in components])
            if has_atoms(dist):
                # Beside the probability of an exact value, a density there counts for nothing.
                hits = side_by_side([_is_atom(one, lower, upper) for one in components])
                masses = pt.switch(hits | ~hits.any(axis=-1, keepdims=True), masses, -np.inf)
        # An invalid component has no mass, and the others would otherwise carry on without it.
        return pt.switch(_is_valid(dist), mix_components(shares, masses), -np.inf)
    op = op_of(dist)
    if isinstance(op, pm.DiracDelta.rv_type):
        [value] = _atoms(dist)
        holds = _starts_by(dist, lower, upper, value) & (value <= upper)
        return pt.switch(holds, np.float64(0), -np.inf)
    if isinstance(op, TRUNCATED):
        base, window = _unwrapped(dist)
        return truncated_log_mass(base, lower, upper, window)
    if isinstance(op, pm.Censored.rv_type):
        return _censored_log_mass(dist, lower, upper)
    if isinstance(op, FamilyRV):
        return op.logp(lower, upper, *op.dist_params(dist.owner))[0]
    if known := recognise(dist):
        interval_op, parameters = known
        return interval_op(lower, upper, *parameters)[0]
    return general_logp(dist, lower, upper)


def _unwrapped(dist: TensorVariable) -> tuple[TensorVariable, Window]:
    """Return what a truncated or censored distribution was made from, and its limits."""
    *inputs, low, high = dist.owner.inputs
    op = dist.owner.op
    if isinstance(op, pm.Truncated.rv_type):
        base = op.base_rv_op.make_node(*inputs).default_output()
    else:
        base = inputs[0] if isinstance(op, pm.Censored.rv_type) else pm.Normal.dist(*inputs[-2:])
    return base, (low.astype("float64"), high.astype("float64"))


def _censored_log_mass(
    dist: TensorVariable, lower: TensorVariable, upper: TensorVariable
) -> TensorVariable:
    """Open each end that holds a limit, since the values beyond that are reported as the limit."""
    base, (low, high) = _unwrapped(dist)
    is_possible = _starts_by(dist, lower, upper, high) & (upper >= low)
    start = pt.switch(_starts_by(dist, lower, upper, low) | ~is_possible, -np.inf, lower)
    stop = pt.switch((upper >= high) | ~is_possible, np.inf, upper)
    return pt.switch(is_possible, log_mass(base, start, stop), -np.inf)


def _starts_by(
    dist: TensorVariable, lower: TensorVariable, upper: TensorVariable, value: TensorVariable
) -> TensorVariable:
    """Whether each set reaches down to a value. Only counts and exact rows hold their lower end."""
    if is_discrete(dist):
        return lower <= value
    return (lower < value) | (pt.eq(lower, value) & pt.eq(lower, upper))


def has_atoms(dist: TensorVariable) -> bool:
    """Whether a distribution of real numbers gives a probability to single values."""
    kinds = pm.DiracDelta.rv_type, pm.Censored.rv_type
    return not is_discrete(dist) and any(isinstance(op_of(one), kinds) for one in own_draws(dist))


def _atoms(dist: TensorVariable) -> list[TensorVariable]:
    if isinstance(op_of(dist), pm.DiracDelta.rv_type):
        return dist.owner.inputs[-1:]
    if isinstance(op_of(dist), pm.Censored.rv_type):
        return dist.owner.inputs[-2:]
    components = parts_of(dist)[1] if is_mixture(dist) else []
    return [atom for one in components for atom in _atoms(one)] if len(components) > 1 else []


def _is_atom(dist: TensorVariable, lower: TensorVariable, upper: TensorVariable) -> TensorVariable:
    hits = [pt.eq(lower, atom) for atom in _atoms(dist)]
    return pt.eq(lower, upper) & reduce(or_, hits, np.array(False))


def _closed(dist: TensorVariable, window: Window) -> Window:
    """Move a window's lower end just below its edge, if that may have a probability of its own."""
    low, high = window
    return (low - 1e-15 * pt.abs(low) - 1e-300, high) if has_atoms(dist) else window


def _is_valid(dist: TensorVariable) -> TensorVariable:
    if is_mixture(dist):
        each = [_is_valid(component) for component in parts_of(dist)[1]]
        return pt.atleast_1d(each[0] if len(each) == 1 else side_by_side(each)).all(axis=-1)
    if isinstance(op_of(dist), (*TRUNCATED, pm.Censored.rv_type)):
        return _is_valid(_unwrapped(dist)[0])
    if recognise(dist) or isinstance(op_of(dist), FamilyRV):
        return log_mass(dist, pt.constant(-np.inf), pt.constant(np.inf)) > -np.inf
    return has_valid_parameters(dist)


def truncated_log_mass(
    dist: TensorVariable, lower: TensorVariable, upper: TensorVariable, window: Window
) -> TensorVariable:
    """Return the log of the share of its window's mass that each row's set holds."""
    low, high = _closed(dist, window)
    start, stop = pt.maximum(lower, low), pt.minimum(upper, high)
    if is_discrete(dist):
        inside = start <= stop
    else:
        # An interval that only touches its window must not turn into an exact value.
        inside = (start < stop) | (pt.eq(lower, upper) & pt.eq(start, stop) & (low < high))
    part = log_mass(dist, pt.switch(inside, start, -np.inf), pt.switch(inside, stop, np.inf))
    whole = log_mass(dist, low, high)
    return pt.switch(inside & (whole > -np.inf), part - whole, -np.inf)


def move_into_window(
    dist: TensorVariable, draws: TensorVariable, uniform: TensorVariable, window: Window
) -> TensorVariable:
    """Replace each draw outside its window by the `uniform` quantile of the truncated distribution.

    Bisection on the log-mass needs no quantile function, and holds however far out the window is.
    """
    low, high = window = _closed(dist, window)
    target = pt.log(uniform) + log_mass(dist, low, high)
    inside = (low <= draws) & (draws <= high)

    def halve(left: TensorVariable, right: TensorVariable) -> list[TensorVariable]:
        middle = _middle(left, right)
        is_enough = log_mass(dist, low, middle) >= target
        return [pt.switch(is_enough, left, middle), pt.switch(is_enough, middle, right)]

    # Some logcdfs square their argument, which must not overflow.
    bracket = [pt.switch(inside, draws, pt.clip(end, -1e150, 1e150)) for end in window]
    _, rights = pytensor.scan(halve, outputs_info=bracket, n_steps=BISECTIONS, return_updates=False)
    quantile = pt.round(rights[-1]) if is_discrete(dist) else rights[-1]
    quantile = pt.switch(quantile >= 1e150, high, quantile)  # Some never fail.
    return pt.switch(inside, draws, pt.switch(target > -np.inf, quantile, np.nan))


def _middle(left: TensorVariable, right: TensorVariable) -> TensorVariable:
    """Split a bracket so that about as many floats lie on either side."""
    near = pt.maximum(pt.minimum(pt.abs(left), pt.abs(right)), 1e-300)
    far = pt.maximum(pt.abs(left), pt.abs(right))
    geometric = pt.sign(left + right) * pt.sqrt(near) * pt.sqrt(far)
    same_sign = pt.switch(far > 2 * near, geometric, (left + right) / 2)
    return pt.switch((left < 0) & (right > 0), 0.0, same_sign)

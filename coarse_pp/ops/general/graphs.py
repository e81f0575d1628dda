"""Reading and rebuilding the graph of a PyMC distribution."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import walk
from pytensor.scalar import Cast, Exp
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape

from coarse_pp.ops.interval import INTERVAL_OPS, IntervalLogp
from coarse_pp.ops.tensors import log_odds

_LOWEST = np.finfo(float).min


def op_of(variable: TensorVariable) -> Any:
    """Return the op that computes a variable, or None for an input."""
    return variable.owner.op if variable.owner else None


def is_draw(variable: TensorVariable) -> bool:
    """Whether a variable comes straight from a distribution, and not from arithmetic on one."""
    return isinstance(op_of(variable), RandomVariable | pm.SymbolicRandomVariable)


def own_draws(dist: TensorVariable, registered: Collection = ()) -> list[TensorVariable]:
    """Find the draws in `dist`, outermost first, without those of the model's own variables."""

    def sources(variable: Any) -> list:
        # A mixture's size comes from the shape of a draw whose value is never used.
        is_end = variable in registered or isinstance(op_of(variable), Shape | None)
        return [] if is_end else variable.owner.inputs

    found: Any = walk([dist], sources)
    return [variable for variable in found if is_draw(variable) and variable not in registered]


def map_draws(function: Callable, dist: TensorVariable, registered: Collection = ()) -> Any:
    """Apply a function to the draw under elementwise arithmetic, as in ``exp(Normal.dist())``."""
    if not own_draws(dist, registered):
        return dist
    if is_draw(dist):
        return function(dist)
    inputs = [map_draws(function, variable, registered) for variable in dist.owner.inputs]
    op = dist.owner.op
    if isinstance(op, DimShuffle) and inputs[0].ndim == dist.ndim:
        return inputs[0]
    # A plain Elemwise, since PyMC takes the result of its own subclass for a random variable.
    return (Elemwise(op.scalar_op) if isinstance(op, Elemwise) else op)(*inputs)


def with_shape(dist: TensorVariable, shape: Any, registered: Collection) -> TensorVariable:
    """Copy a distribution, with an independent draw for each element of this shape."""
    return map_draws(lambda draw: change_dist_size(draw, tuple(shape)), dist, registered)


def detach(dist: TensorVariable, registered: Collection) -> tuple[TensorVariable, dict]:
    """Return a copy of `dist` with placeholders for its parameters, and the placeholders."""
    placeholders = {}
    pending = [dist]
    while pending:
        for variable in pending.pop().owner.inputs:
            if own_draws(variable, registered):
                pending.append(variable)
            elif isinstance(variable, TensorVariable) and not isinstance(variable, Constant):
                placeholders[variable] = variable.type()
    return clone_replace(dist, placeholders), placeholders


def recognise(dist: TensorVariable) -> tuple[IntervalLogp, tuple] | None:
    """Find the interval op of `dist`, with its ``(mu, sigma, shape)``, or else None."""
    op = op_of(dist)
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, Exp):
        of_log = recognise(dist.owner.inputs[0])
        if of_log and not of_log[0].log_scale:
            return IntervalLogp(**of_log[0]._props_dict() | {"log_scale": True}), of_log[1]
        return None
    # Not isinstance: a subclass of the op may have any other density.
    if type(op) not in _RECOGNISED:
        return None
    name, read = _RECOGNISED[type(op)]
    return INTERVAL_OPS[name], read(*map(_in_double, op.dist_params(dist.owner)))


def _from_poisson(mean: TensorVariable) -> tuple:
    """Take the log of a mean that may be 0, as it is for a row without exposure."""
    is_zero = pt.eq(mean, 0)
    return pt.switch(is_zero, _LOWEST, pt.log(pt.switch(is_zero, 1, mean))), 1.0, 1.0


def _from_negative_binomial(size: TensorVariable, p: TensorVariable) -> tuple:
    """Recover the log mean from the log odds that PyMC made p of, since p rounds to 1."""
    return pt.maximum(pt.log(size) - log_odds(p), _LOWEST), 1.0, size


_RECOGNISED: dict[type, tuple[str, Callable[..., tuple]]] = {
    pm.Normal.rv_type: ("normal", lambda mu, sigma: (mu, sigma, 1.0)),
    pm.Logistic.rv_type: ("logistic", lambda mu, sigma: (mu, sigma, 1.0)),
    pm.StudentT.rv_type: ("student_t", lambda nu, mu, sigma: (mu, sigma, nu)),
    pm.LogNormal.rv_type: ("lognormal", lambda mu, sigma: (mu, sigma, 1.0)),
    pm.Weibull.rv_type: ("weibull", lambda alpha, scale: (pt.log(scale), 1 / alpha, 1.0)),
    pm.Exponential.rv_type: ("exponential", lambda scale: (pt.log(scale), 1.0, 1.0)),
    pm.Gamma.rv_type: ("gamma", lambda shape, scale: (pt.log(shape * scale), 1.0, shape)),
    pm.Poisson.rv_type: ("poisson", _from_poisson),
    pm.NegativeBinomial.rv_type: ("negative_binomial", _from_negative_binomial),
}


def _in_double(parameter: TensorVariable) -> TensorVariable:
    """Redo single-precision arithmetic: PyMC turns ``beta=3`` into a float32 scale of 1/3."""
    op = op_of(parameter)
    is_arithmetic = isinstance(op, Elemwise) and not isinstance(op.scalar_op, Cast)
    if parameter.dtype == "float32" and (is_arithmetic or isinstance(op, DimShuffle)):
        parameter = op(*map(_in_double, parameter.owner.inputs))
    return parameter.astype("float64")

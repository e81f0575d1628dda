"""Reading and rebuilding the graph of a PyMC distribution."""

from collections.abc import Callable, Collection
from typing import Any

import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph.basic import Constant
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import walk
from pytensor.scalar import Cast, Exp
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.shape import Shape

from coarse_pp.ops.families import FAMILIES, Family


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


def with_rows(dist: TensorVariable, rows: Any, registered: Collection) -> TensorVariable:
    """Copy a distribution, with an independent draw for each row."""
    return map_draws(lambda draw: change_dist_size(draw, (rows,)), dist, registered)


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


def recognise(dist: TensorVariable) -> tuple[Family, tuple] | None:
    """Find the family that `dist` is, with its ``(mu, sigma, shape)``, or else None."""
    op = op_of(dist)
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, Exp):
        if of_log := recognise(dist.owner.inputs[0]):
            logged, parameters = of_log
            wanted = logged.recipe._replace(log_scale=True)
            for family in FAMILIES.values():
                if family.recipe == wanted and not logged.log_link:
                    return family, parameters
        return None
    for family in FAMILIES.values():
        for name, read in family.from_pymc.items():
            # Not isinstance: a subclass of the op may have any other density.
            if type(op) is getattr(pm, name).rv_type:
                return family, read(*map(_in_double, op.dist_params(dist.owner)))
    return None


def _in_double(parameter: TensorVariable) -> TensorVariable:
    """Redo single-precision arithmetic: PyMC turns ``beta=3`` into a float32 scale of 1/3."""
    op = op_of(parameter)
    is_arithmetic = isinstance(op, Elemwise) and not isinstance(op.scalar_op, Cast)
    if parameter.dtype == "float32" and (is_arithmetic or isinstance(op, DimShuffle)):
        parameter = op(*map(_in_double, parameter.owner.inputs))
    return parameter.astype("float64")

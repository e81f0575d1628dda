"""The random variable behind `Coarse`, whatever the kind of set."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from types import MethodType
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob
from pytensor.graph.basic import Apply
from pytensor.tensor import TensorVariable

from coarse_pp.distributions import arguments
from coarse_pp.distributions.weights import weighted
from coarse_pp.ops.general.graphs import detach, with_shape
from coarse_pp.ops.general.mass import Window, move_into_window


@dataclass(frozen=True)
class Observation:
    """Checked sets of one kind, and how to compute their log-masses."""

    value: TensorVariable
    shape: arguments.Shape
    # The names and lengths of the axes that one set adds to `shape`.
    axes: dict[str, int]
    # Takes the value, the distribution, the weights, the `inputs` and the window's ends.
    log_mass: Callable[..., TensorVariable]
    inputs: Sequence[TensorVariable] = ()
    # The core dimensions of the distribution, the weights and the `inputs`.
    signature: str = "(),()"
    window: Window | None = None
    # The sets themselves, if the value only stands for them.
    sets: Any = None


class CoarseRV(pm.SymbolicRandomVariable):
    """Draws of the true values, from the distribution that is its first input.

    The second input is the weights. Bounds that are not data are the last, and then `moves` is set.
    """

    # PyMC's documented attribute for the name that a printed model shows.
    _print_name = ("Coarse", "\\operatorname{Coarse}")
    # Whether PyMC scales the log-likelihood, by the length of the observed value.
    is_scaled = False

    def __init__(self, *args: Any, log_mass: Callable, sets: Any, moves: bool, **rest: Any) -> None:
        self.log_mass, self.sets, self.moves = log_mass, sets, moves
        super().__init__(*args, **rest)

    def __eq__(self, other: Any) -> bool:
        """Tell apart variables that draw alike but differ in their cells, labels or points."""
        return super().__eq__(other) and self.log_mass is other.log_mass

    __hash__ = pm.SymbolicRandomVariable.__hash__

    def dist_params(self, node: Apply) -> list[TensorVariable]:
        """Return the inputs that a printed model shows."""
        return node.inputs[:1]


# PyMC's documented dispatcher for new densities. A `pm.Distribution.logp` is not given the op.
@_logprob.register(CoarseRV)
def _coarse_logp(
    op: CoarseRV, values: Sequence[TensorVariable], *inputs: TensorVariable, **kwargs: Any
) -> TensorVariable:
    [value] = values
    if op.moves:
        why = "Tensor bounds cannot be observed anew, and a batch of them keeps its number of rows."
        fits = pt.eq(value.shape[0], inputs[-1].shape[0]) | np.array(not op.is_scaled)
        value = arguments.require(inputs[-1], pt.isnan(value).all() & fits, why)
        inputs = inputs[:-1]
    return weighted(op.log_mass(value, *inputs), inputs[1])


def add_variable(
    name: str,
    dist: TensorVariable,
    observed: Observation,
    weights: Any,
    dims: Any,
    total_size: int | None,
    model: pm.Model,
) -> TensorVariable:
    """Check the weights and the dimensions, and add the variable to the model."""
    value, shape, moves = observed.value, observed.shape, arguments.is_random(observed.value)
    counts = arguments.read_tensor_weights(weights, shape)
    dims = arguments.read_dims(dims, name, shape, observed.axes, model)

    # The model changes only from here on, so that a refused call can be repeated.
    counts = counts if total_size else np.broadcast_to(counts, shape)
    weights = arguments.register_weights(weights, counts, name, model)
    # Lengths follow the dimensions, or else the bounds, so that pm.set_data may change them.
    lengths = list(value.shape)[: len(shape)]
    follows = None in value.type.shape and not moves
    for dim, length in zip(dims, lengths if follows else shape, strict=False):
        if dim not in model.dim_lengths:
            model.add_coord(dim, length=length)
    for dim, (axis, length) in zip(dims[len(shape) :], observed.axes.items(), strict=False):
        if dim not in model.dim_lengths:
            model.add_coord(dim, arguments.ENDS if axis == "end" else None, length=length)
    lengths = [model.dim_lengths[dim] for dim in dims[: len(shape)]] or lengths
    variable = _draws(with_shape(dist, lengths, model.root.basic_RVs), weights, observed, model)
    if moves:
        # PyMC takes only data as observed, and reads from them no more than their shape.
        value = pt.full((*(lengths if dims else shape), 2), np.nan)
        variable.owner.op.is_scaled = total_size is not None
    value.name = value.name or model.name_for(name)
    variable = model.register_rv(
        variable, name, observed=value, dims=dims or None, total_size=total_size
    )
    variable.str_repr = MethodType(pm.printing.str_for_dist, variable)
    variable._repr_latex_ = partial(variable.str_repr, formatting="latex")
    return variable


def _draws(
    dist: TensorVariable, weights: TensorVariable, observed: Observation, model: pm.Model
) -> TensorVariable:
    """Build the random variable. An absent window costs nothing."""
    inputs = [dist, weights, *observed.inputs]
    inner, signature = list(map(_placeholder, inputs)), observed.signature
    draws = inner[0].astype("float64") if observed.axes else inner[0]
    if observed.window:
        detached, parameters = detach(dist, model.root.basic_RVs)
        given = [*observed.window, pm.Uniform.dist(shape=dist.shape)]
        low, high, uniform = map(_placeholder, given)
        window = _for_each_row(low, draws), _for_each_row(high, draws)
        draws = move_into_window(detached, draws, uniform, window)
        inputs += [*given, *parameters]
        inner += [low, high, uniform, *parameters.values()]
        signature += ",()" * (3 + len(parameters))
    if moves := arguments.is_random(observed.value):
        inputs, inner = [*inputs, observed.value], [*inner, _placeholder(observed.value)]
        signature += ",(2)"
    core = ",".join("2" if axis == "end" else "d" for axis in observed.axes)
    op = CoarseRV(
        inputs=inner,
        outputs=[pt.stack([draws] * 2, axis=-1) if "end" in observed.axes else draws.copy()],
        extended_signature=f"{signature}->({core})",
        log_mass=observed.log_mass,
        sets=observed.sets,
        moves=moves,
    )
    return op(*inputs)


def _for_each_row(end: TensorVariable, draws: TensorVariable) -> TensorVariable:
    """Check that an end of truncation fits the rows, whose number `pm.set_data` may change."""
    why = (
        "The truncation is for another number of rows than is being predicted. Put its ends in "
        "a pm.Data with the rows' dims, and give the new rows' ends to pm.set_data."
    )
    for axis in range(-end.ndim, 0):
        if not end.broadcastable[axis]:
            rows = draws.shape[axis]
            # PyTensor may use the shape before the values. An index makes both wait for the check.
            checked = arguments.require(rows, pt.eq(end.shape[axis], rows), why)
            end = pt.take(end, pt.arange(checked), axis=axis)
    return end


def _placeholder(tensor: TensorVariable) -> TensorVariable:
    """Make an input like a tensor but of any length, so that all the data can replace a batch."""
    return pt.tensor(dtype=tensor.dtype, shape=[1 if one else None for one in tensor.broadcastable])

"""The tensors that the ops take."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Variable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import graph_inputs
from pytensor.scalar import Sigmoid
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle, Elemwise

# Numba does not cache a function that holds a larger constant.
LARGEST_CONSTANT_BYTES = 10**6


def as_float64(value: Any) -> TensorVariable:
    """Make a tensor of doubles, without passing a Python number through single precision."""
    tensor = pt.as_tensor(value if isinstance(value, Variable) else np.asarray(value, float))
    return tensor.astype("float64")


def as_data(values: NDArray, name: str | None = None) -> TensorVariable:
    """Hold an array in a graph: as a constant if it is small, or else as a shared variable."""
    if values.nbytes > LARGEST_CONSTANT_BYTES:
        return pytensor.shared(values, name=name, shape=values.shape)
    return pt.constant(values, name=name)


def constant_value(tensor: TensorVariable) -> NDArray | None:
    """Return the value of a tensor that depends on constants alone, or else None."""
    if isinstance(tensor, Constant):
        return tensor.data
    is_constant = all(isinstance(source, Constant) for source in graph_inputs([tensor]))
    return tensor.eval(mode="FAST_COMPILE") if is_constant else None


def log_odds(p: TensorVariable) -> TensorVariable:
    """Return the logit of a probability, without rounding if it was computed from its logit."""
    op = p.owner.op if p.owner else None
    if isinstance(op, DimShuffle):
        return op(log_odds(p.owner.inputs[0]))
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, Sigmoid):
        return p.owner.inputs[0]
    return pt.log(p) - pt.log1p(-p)

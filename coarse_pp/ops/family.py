"""Any family's masses and quantiles as PyTensor ops, which call Python."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Apply, Variable

from coarse_pp.ops.base import KernelOp, is_used
from coarse_pp.ops.tensors import as_float64


@dataclass(eq=False, repr=False)
class FamilyOp(KernelOp):
    """An op of a family's parameters, which are its last inputs. All inputs broadcast."""

    family: Any
    is_compiled = False

    def outputs(self, columns: list[NDArray], values: list[NDArray]) -> Sequence[NDArray]:
        """Compute the outputs from flat arrays."""
        raise NotImplementedError

    @property
    def output_count(self) -> int:
        """How many outputs there are."""
        return 1

    def make_node(self, *arguments: Any) -> Apply:
        """Broadcast the inputs to one shape, which the outputs have too."""
        inputs = pt.broadcast_arrays(*map(as_float64, arguments))
        return self.node(inputs, [inputs[0].type() for _ in range(self.output_count)])

    def evaluator(self, node: Apply) -> Callable:
        """Return the function that computes a node's outputs."""
        first = len(node.inputs) - len(self.family.parameters)

        @np.errstate(all="ignore")
        def evaluate(*inputs: NDArray) -> Any:
            flat = [each.flatten() for each in inputs]
            found = self.outputs(flat[:first], flat[first:])
            shaped = tuple(np.array(each, float).reshape(inputs[0].shape) for each in found)
            return shaped if self.output_count > 1 else shaped[0]

        return evaluate

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give each output the shape of the inputs."""
        return [shapes[0]] * self.output_count

    def __str__(self) -> str:
        return f"{type(self).__name__}{{{self.family.name}}}"


@dataclass(eq=False, repr=False)
class FamilyLogp(FamilyOp):
    """Maps columns of sets, and then the parameters, to the log mass and its slope in each.

    Parameters
    ----------
    family : Family
    sets : callable
        Takes the columns, as flat arrays of floats, and gives the sets that the family reads.
    """

    __props__ = ("family", "sets")

    sets: Callable[..., Any]

    @property
    def output_count(self) -> int:
        """The log mass, and a slope for each parameter."""
        return 1 + len(self.family.parameters)

    def outputs(self, columns: list[NDArray], values: list[NDArray]) -> Any:
        """Ask the family. Where it gives no number, there is no mass and no slope."""
        rows = self.family.masses(self.sets(*columns), values)
        is_lost = ~(rows[0] > -np.inf)
        rows[0, is_lost], rows[1:, is_lost] = -np.inf, 0
        return rows

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Apply the chain rule to the slopes that the node already has."""
        if any(map(is_used, cotangents[1:])):
            return self.refuse(inputs, f"The {self.family.name} family has no second derivatives.")
        columns = inputs[: -len(self.family.parameters)]
        why = f"The {self.family.name} family has no derivatives in its sets."
        return self.refuse(columns, why) + [cotangents[0] * each for each in outputs[1:]]


class FamilyQuantile(FamilyOp):
    """Maps a probability, and then a `Univariate`'s parameters, to the quantile."""

    __props__ = ("family",)

    def outputs(self, columns: list[NDArray], values: list[NDArray]) -> list[NDArray]:
        """Ask the family."""
        return [self.family.inverse(columns[0], values)]

"""What every op shares: one function on arrays, which serves each of PyTensor's backends."""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numpy.typing import NDArray
from pytensor.compile import optdb
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, FunctionGraph, Op, Variable
from pytensor.graph.rewriting.basic import graph_rewriter

_KERNELS, _LINKING = Path(__file__).parents[1] / "kernels", Path(__file__).with_name("linking.py")


class KernelOp(Op):
    """An op that calls a Numba kernel. Its `evaluate` does so on arrays, with no graph compiled.

    A subclass is built from its ``__props__``, in their order.
    """

    __props__: tuple[str, ...] = ()
    # Whether Numba can compile the evaluator. If not, a graph calls Python, and is not cached.
    is_compiled = True

    def evaluator(self, node: Apply) -> Callable:
        """Return the function from a node's inputs to its outputs, for Python or for Numba."""
        raise NotImplementedError

    def node(self, inputs: Sequence[Variable], outputs: Sequence[Variable]) -> Apply:
        """Apply the op, and make it known to the backends."""
        _register_backends()
        return Apply(self, inputs, outputs)

    def perform(self, node: Apply, inputs: Sequence[NDArray], outputs: list[list]) -> None:
        """Run the kernel from Python."""
        found = self.evaluator(node)(*inputs)
        for output, value in zip(outputs, found if len(outputs) > 1 else [found], strict=True):
            output[0] = value

    def refuse(self, inputs: Sequence[Variable], why: str) -> list[Variable]:
        """Return gradients that raise if they are asked for."""
        return [grad_not_implemented(self, k, each, why) for k, each in enumerate(inputs)]

    def __reduce__(self) -> tuple:
        return _unpickled, (type(self), *self._props())


def is_used(cotangent: Variable) -> bool:
    """Whether the cost depends on the output that has this cotangent."""
    return not isinstance(cotangent.type, DisconnectedType)


def _unpickled(kind: type[KernelOp], *props: object) -> KernelOp:
    _register_backends()
    return kind(*props)


@graph_rewriter
def _prepare_for_jax(graph: FunctionGraph) -> None:
    """Import JAX only once a graph is bound for it, and mark the outputs that the graph uses."""
    from coarse_pp.ops.jax_backend import for_jax, jax_funcify

    jax_funcify.register(KernelOp, for_jax)
    for node in graph.apply_nodes:
        if isinstance(node.op, KernelOp):
            node.tag.used = [k for k, output in enumerate(node.outputs) if graph.clients[output]]


@cache
def _register_backends() -> None:
    """Wait for the first graph, since PyTensor's backends load slowly and add warning filters."""
    from pytensor.link.numba.dispatch import basic

    optdb.register("coarse_pp_for_jax", _prepare_for_jax, "jax", position=101)  # After all merges

    @basic.register_funcify_and_cache_key(KernelOp)
    def for_numba(op: KernelOp, node: Apply, **kwargs: Any) -> tuple[Callable, str | None]:
        evaluate = op.evaluator(node)
        if op.is_compiled:
            sources = [*sorted(_KERNELS.rglob("*.py")), _LINKING, Path(inspect.getfile(type(op)))]
            patterns = [each.type.broadcastable for each in node.inputs]
            key = repr((str(op), patterns, [path.read_bytes() for path in sources]))
            return basic.numba_njit(evaluate), sha256(key.encode()).hexdigest()
        kinds = [basic.get_numba_type(output.type) for output in node.outputs]
        kind = numba.types.Tuple(kinds) if len(kinds) > 1 else kinds[0]

        def unpack(inputs: tuple) -> Any:
            return evaluate(*inputs)

        @basic.numba_njit
        def call_python(*inputs: NDArray) -> Any:
            with numba.objmode(found=kind):
                found = unpack(inputs)
            return found

        return call_python, None

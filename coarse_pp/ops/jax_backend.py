"""The ops in JAX: a call back to the kernel, differentiated by the op's own chain rule."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pytensor.tensor as pt
from jax.custom_derivatives import SymbolicZero
from pytensor.compile.mode import JAX
from pytensor.gradient import pushforward
from pytensor.graph import Apply, FunctionGraph
from pytensor.link.jax.dispatch import jax_funcify


def for_jax(op: Any, node: Apply, **kwargs: Any) -> Callable:
    """Return the function of a node. Its outputs that nothing uses are None, and need no slopes."""
    used, evaluate = getattr(node.tag, "used", range(len(node.outputs))), op.evaluator(node)

    def on_host(*arrays: Any) -> list:
        found = evaluate(*map(np.asarray, arrays))
        return [found[k] for k in used] if len(node.outputs) > 1 else [found]

    @jax.custom_jvp
    def call(*arrays: Any) -> list:
        shapes = op.infer_shape(node, [np.shape(each) for each in arrays])
        results = [jax.ShapeDtypeStruct(shapes[k], np.float64) for k in used]
        return jax.pure_callback(on_host, results, *arrays, vmap_method="sequential")

    def differentiate(arrays: tuple, tangents: tuple) -> tuple[list, list]:
        # This graph holds the op again, so each higher derivative is right or raises in its turn.
        moved = [k for k, each in enumerate(tangents) if not isinstance(each, SymbolicZero)]
        inputs = [pt.tensor(dtype=each.dtype.name, shape=each.shape) for each in arrays]
        outputs = [op.make_node(*inputs).outputs[k] for k in used]
        steps = [inputs[k].type() for k in moved]
        pushed: Any = pushforward(outputs, [inputs[k] for k in moved], steps)
        graph = FunctionGraph([*inputs, *steps], [*outputs, *pushed])
        JAX.optimizer.rewrite(graph)
        found = list(jax_funcify(graph)(*arrays, *(tangents[k] for k in moved)))
        return found[: len(used)], found[len(used) :]

    call.defjvp(differentiate, symbolic_zeros=True)

    def run(*inputs: Any) -> Any:
        arrays = map(jax.numpy.asarray, inputs, [each.dtype for each in node.inputs])
        found = dict(zip(used, call(*arrays), strict=True))
        return tuple(map(found.get, range(len(node.outputs)))) if node.outputs[1:] else found[0]

    return run

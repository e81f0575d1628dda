"""The interval kernel as a PyTensor op: shapes, chain rule and dispatch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor import TensorVariable

from coarse_pp.errors import DataError
from coarse_pp.kernels.interval import family_kernel
from coarse_pp.ops.families import get_family
from coarse_pp.ops.tensors import as_float64, cache_key


def interval_logp(
    family: str, lower: Any, upper: Any, mu: Any, sigma: Any = None, shape: Any = None
) -> TensorVariable:
    """Return log P(lower < y <= upper), element by element.

    All tensor arguments broadcast against each other.

    Parameters
    ----------
    family : str
        ``"normal"``, ``"logistic"``, ``"student_t"``, ``"lognormal"``, ``"loglogistic"``,
        ``"weibull"``, ``"exponential"``, ``"gamma"``, ``"poisson"`` or ``"negative_binomial"``.
    lower, upper : tensor_like
        The ends, on the data's own scale. An open end is infinite. Equal ends are an exact
        value, and give its log density. A range of counts includes both ends.
    mu : tensor_like
        The location of y, or of log y for a positive family. For ``"gamma"`` and counts, the
        log mean.
    sigma : tensor_like, optional
        The scale that goes with `mu`. Needed by all but ``"exponential"``, ``"gamma"`` and counts.
    shape : tensor_like, optional
        The degrees of freedom of ``"student_t"``, the shape of ``"gamma"``, or the size of
        ``"negative_binomial"``.

    Returns
    -------
    TensorVariable
        The log masses, in float64: -inf where a parameter is invalid or a set is empty. They
        have first derivatives in the parameters. Asking for any other derivative raises.

    Examples
    --------
    >>> cp.ops.interval_logp("normal", [0, 11], [1, np.inf], mu=0, sigma=1).eval().round(3)
    array([ -1.075, -63.825])
    """
    found = get_family(family)
    for name, value, needed in [("sigma", sigma, found.has_sigma), ("shape", shape, found.shape)]:
        if (value is None) == bool(needed):
            verb = "needs" if value is None else "takes no"
            raise DataError(f"The {family} family {verb} `{name}`.")
    others = [1.0 if value is None else value for value in (sigma, shape)]
    return IntervalLogp(found.name)(lower, upper, mu, *others)[0]


class IntervalLogp(Op):
    """Maps (lower, upper, mu, sigma, shape) to the log mass and its three partial derivatives."""

    __props__ = ("family",)

    def __init__(self, family: str) -> None:
        self.family = family

    def make_node(self, *arguments: Any) -> Apply:
        """Broadcast the inputs to one shape, except parameters that are a single number."""
        tensors = [as_float64(argument) for argument in arguments]
        ndim = max(tensor.ndim for tensor in tensors)
        tensors = [pt.atleast_Nd(tensor, n=ndim) for tensor in tensors]
        full = pt.broadcast_arrays(*tensors)
        kind = pt.add(*tensors).type
        inputs = [
            tensor
            if tensor.broadcastable == kind.broadcastable or (k >= 2 and _is_single(tensor))
            else full[k]
            for k, tensor in enumerate(tensors)
        ]
        return Apply(self, inputs, [kind() for _ in range(4)])

    def perform(self, node: Apply, inputs: Sequence[NDArray], outputs: list[list]) -> None:
        """Run the kernel from Python."""
        for output, value in zip(outputs, _evaluator(node)(*inputs), strict=True):
            output[0] = value

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give each output the shape of the bounds."""
        return [shapes[0]] * 4

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Apply the chain rule to the partial derivatives that the node already has."""
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            why = "interval_logp has no second derivatives."
            return [grad_not_implemented(self, k, x, why) for k, x in enumerate(inputs)]
        why = "interval_logp has no derivatives in its bounds."
        gradients = [grad_not_implemented(self, k, inputs[k], why) for k in range(2)]
        for parameter, partial in zip(inputs[2:], outputs[1:], strict=True):
            gradient = cotangents[0] * partial
            gradients.append(gradient.sum(keepdims=True) if _is_single(parameter) else gradient)
        return gradients


def _is_single(tensor: TensorVariable) -> bool:
    return all(tensor.broadcastable)


def _evaluator(node: Apply) -> Callable:
    """Return the function that computes a node's outputs, in Python or compiled by Numba."""
    fill = family_kernel(get_family(node.op.family).recipe)
    single_mu, single_sigma, single_shape = map(_is_single, node.inputs[2:])

    def evaluate_intervals(
        lower: NDArray, upper: NDArray, mu: NDArray, sigma: NDArray, shape: NDArray
    ) -> tuple[NDArray, ...]:
        size = lower.shape
        if not (
            upper.shape == size
            and (single_mu or mu.shape == size)
            and (single_sigma or sigma.shape == size)
            and (single_shape or shape.shape == size)
        ):
            raise ValueError("The bounds and the parameters have different shapes.")
        out = np.empty((4, lower.size))
        fill(
            np.ascontiguousarray(lower).ravel(),
            np.ascontiguousarray(upper).ravel(),
            np.ascontiguousarray(mu).ravel(),
            np.ascontiguousarray(sigma).ravel(),
            np.ascontiguousarray(shape).ravel(),
            out,
        )
        return (
            out[0].reshape(size),
            out[1].reshape(size),
            out[2].reshape(size),
            out[3].reshape(size),
        )

    return evaluate_intervals


@register_funcify_and_cache_key(IntervalLogp)
def _funcify(op: IntervalLogp, node: Apply, **kwargs: Any) -> tuple[Callable, str]:
    recipe = get_family(op.family).recipe
    variant = recipe.fingerprint, [_is_single(tensor) for tensor in node.inputs[2:]]
    return numba_njit(_evaluator(node)), cache_key(family_kernel, __file__, *variant)

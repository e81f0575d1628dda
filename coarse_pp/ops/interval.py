"""The interval kernel as a PyTensor op: shapes, chain rule and dispatch."""

from collections.abc import Callable, Collection, Sequence
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from coarse_pp.errors import DataError, suggestion
from coarse_pp.kernels import interval as kernel
from coarse_pp.kernels.interval import Recipe, family_kernel
from coarse_pp.ops.base import KernelOp
from coarse_pp.ops.tensors import as_float64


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
    op = INTERVAL_OPS[family_name(family, INTERVAL_OPS)]
    for name, value, needed in [("sigma", sigma, op.has_sigma), ("shape", shape, op.has_shape)]:
        if (value is None) == needed:
            verb = "needs" if value is None else "takes no"
            raise DataError(f"The {family} family {verb} `{name}`.")
    others = [1.0 if value is None else value for value in (sigma, shape)]
    return op(lower, upper, mu, *others)[0]


def family_name(given: object, names: Collection[str]) -> str:
    """Find a family's name among these, in any letter case."""
    name = str(given).strip().lower().replace("-", "_").replace(" ", "_")
    if name not in names:
        raise DataError(f"There is no family {given!r}. {suggestion(given, names)}")
    return name


class IntervalLogp(KernelOp):
    """Maps (lower, upper, mu, sigma, shape) to the log mass and its three partial derivatives.

    Parameters
    ----------
    law : str
        The module of `coarse_pp.kernels.laws` that z follows, where y is ``mu + sigma * z``.
    log_scale : bool
        Whether that is the log of y instead.
    has_sigma, has_shape : bool
        Whether these parameters count. Otherwise they are 1.
    has_limit : bool
        Whether the shape may be infinite.
    """

    __props__ = ("law", "log_scale", "has_sigma", "has_shape", "has_limit")
    kernel_module = kernel.__name__

    def __init__(
        self,
        law: str,
        log_scale: bool = False,
        has_sigma: bool = True,
        has_shape: bool = False,
        has_limit: bool = False,
    ) -> None:
        self.law, self.log_scale = law, log_scale
        self.has_sigma, self.has_shape, self.has_limit = has_sigma, has_shape, has_limit

    @property
    def recipe(self) -> Recipe:
        """What the kernel is compiled from."""
        return _recipe(*self._props())

    @property
    def discrete(self) -> bool:
        """Whether the values are counts."""
        return self.recipe.discrete

    def evaluate(
        self, lower: Any, upper: Any, mu: Any, sigma: Any = 1.0, shape: Any = 1.0
    ) -> NDArray[np.float64]:
        """Return the four outputs for arrays, stacked, with no graph compiled.

        The bounds have one dimension, and each parameter has their length or is one number.
        """
        return kernel.interval_logp(self.recipe, lower, upper, mu, sigma, shape)

    def standard_quantile(self, log_tail: NDArray, is_upper: NDArray, shape: Any) -> NDArray:
        """Return the z beyond which lies a tail of at most a half."""
        return self.recipe.law.quantile(log_tail, is_upper, shape)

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
        return self.node(inputs, [kind() for _ in range(4)])

    def evaluator(self, node: Apply) -> Callable:
        """Return the function that computes a node's outputs."""
        return _evaluator(node)

    def variant(self, node: Apply) -> object:
        """Return the family's fingerprint, and which parameters are a single number."""
        return self.recipe.fingerprint, [_is_single(tensor) for tensor in node.inputs[2:]]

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


INTERVAL_OPS = {
    "normal": IntervalLogp("normal"),
    "logistic": IntervalLogp("logistic"),
    "student_t": IntervalLogp("student_t", has_shape=True, has_limit=True),
    "lognormal": IntervalLogp("normal", log_scale=True),
    "loglogistic": IntervalLogp("logistic", log_scale=True),
    "weibull": IntervalLogp("extreme_value", log_scale=True),
    "exponential": IntervalLogp("extreme_value", log_scale=True, has_sigma=False),
    "gamma": IntervalLogp("log_gamma", log_scale=True, has_sigma=False, has_shape=True),
    "poisson": IntervalLogp("poisson", log_scale=True, has_sigma=False),
    "negative_binomial": IntervalLogp(
        "negative_binomial", log_scale=True, has_sigma=False, has_shape=True, has_limit=True
    ),
}


@cache
def _recipe(name: str, *switches: bool) -> Recipe:
    law = import_module(f"coarse_pp.kernels.laws.{name}")
    return Recipe._make([law, *switches, getattr(law, "DISCRETE", False)])


def _is_single(tensor: TensorVariable) -> bool:
    return all(tensor.broadcastable)


def _evaluator(node: Apply) -> Callable:
    """Return the function that computes a node's outputs, in Python or compiled by Numba."""
    fill = family_kernel(node.op.recipe)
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

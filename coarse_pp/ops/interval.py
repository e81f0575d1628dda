"""The interval kernel as a PyTensor op: shapes and the chain rule."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib import import_module
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Apply, Constant, FunctionGraph, Variable, node_rewriter
from pytensor.tensor import TensorVariable
from pytensor.tensor.rewriting.basic import register_specialize

from coarse_pp.errors import DataError, suggestion
from coarse_pp.kernels.derivatives import bounds_kernel, interval_hessian, interval_rows
from coarse_pp.kernels.ends import ends_kernel
from coarse_pp.kernels.interval import Recipe, family_kernel
from coarse_pp.kernels.jit import helper
from coarse_pp.ops.base import KernelOp, is_used
from coarse_pp.ops.linking import by_name
from coarse_pp.ops.tensors import as_float64

_NO_BOUNDS = "A range of counts has no derivatives in its bounds."


def interval_logp(
    family: str, lower: Any, upper: Any, mu: Any, sigma: Any = None, shape: Any = None
) -> TensorVariable:
    """Return log P(lower < y <= upper), element by element.

    All tensor arguments broadcast against each other.

    Parameters
    ----------
    family : str
        ``"normal"``, ``"logistic"``, ``"student_t"``, ``"lognormal"``, ``"loglogistic"``,
        ``"weibull"``, ``"exponential"``, ``"gamma"``, ``"generalized_gamma"``, ``"poisson"`` or
        ``"negative_binomial"``.
    lower, upper : tensor_like
        The ends, on the data's own scale. An open end is infinite. Equal ends are an exact
        value, and give its log density. A range of counts includes both ends.
    mu : tensor_like
        The location of y, or of log y for a positive family. For ``"gamma"`` and counts, the
        log mean.
    sigma : tensor_like, optional
        The scale that goes with `mu`. Needed by all but ``"exponential"``, ``"gamma"`` and counts.
    shape : tensor_like, optional
        The degrees of freedom of ``"student_t"``, the shape of ``"gamma"``, Prentice's Q of
        ``"generalized_gamma"``, which has either sign, or the size of ``"negative_binomial"``.

    Returns
    -------
    TensorVariable
        The log masses, in float64: -inf where a parameter is invalid or a set is empty. They
        have first and second derivatives in the parameters and the ends, except the ends of
        counts. Each end of an exact value gets half the slope of its log density, and an open end
        gets 0. Asking for any other derivative raises.

    Examples
    --------
    >>> cp.ops.interval_logp("normal", [0, 11], [1, np.inf], mu=0, sigma=1).eval().round(3)
    array([ -1.075, -63.825])
    """
    op, parameters = op_and_parameters(family, mu, sigma, shape)
    return op(lower, upper, *parameters)[0]


def op_and_parameters(family: str, mu: Any, sigma: Any, shape: Any) -> tuple["IntervalLogp", list]:
    """Find a family's op, and check that it has just these parameters. An absent one is 1."""
    op = INTERVAL_OPS[family_name(family, INTERVAL_OPS)]
    for name, value, needed in [("sigma", sigma, op.has_sigma), ("shape", shape, op.has_shape)]:
        if (value is None) == needed:
            verb = "needs" if value is None else "takes no"
            raise DataError(f"The {family} family {verb} `{name}`.")
    return op, [mu, *(1.0 if value is None else value for value in (sigma, shape))]


def family_name(given: object, names: Collection[str]) -> str:
    """Find a family's name among these, in any letter case."""
    name = str(given).strip().lower().replace("-", "_").replace(" ", "_")
    if name not in names:
        raise DataError(f"There is no family {given!r}. {suggestion(given, names)}")
    return name


@dataclass(eq=False, repr=False)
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

    law: str
    log_scale: bool = False
    has_sigma: bool = True
    has_shape: bool = False
    has_limit: bool = False

    @cached_property
    def recipe(self) -> Recipe:
        """What the kernel is compiled from."""
        law = import_module(f"coarse_pp.kernels.laws.{self.law}")
        return Recipe._make([law, *self._props()[1:], getattr(law, "DISCRETE", False)])

    @property
    def discrete(self) -> bool:
        """Whether the values are counts."""
        return self.recipe.discrete

    def evaluate(
        self, lower: Any, upper: Any, mu: Any, sigma: Any = 1, shape: Any = 1, bounds: bool = False
    ) -> NDArray[np.float64]:
        """Return the four outputs for arrays, stacked, with no graph compiled.

        The bounds have one dimension, and each parameter has their length or is one number. With
        `bounds`, two more rows hold the derivatives in lower and upper.
        """
        if bounds and self.discrete:
            raise DataError(_NO_BOUNDS)
        return interval_rows(self.recipe, 6 if bounds else 4, lower, upper, mu, sigma, shape)

    def hessian(self, lower: Any, upper: Any, mu: Any, sigma: Any = 1, shape: Any = 1) -> NDArray:
        """Return each row's second derivatives in these five, shaped (5, 5, *rows).

        They are 0 in what the family lacks, and in the bounds of counts.
        """
        arrays = np.broadcast_arrays(lower, upper, mu, sigma, shape)
        found = interval_hessian(self.recipe, *(each.flatten() for each in arrays))
        return found.reshape(5, 5, *arrays[0].shape)

    def in_ends(self, a: NDArray, b: NDArray) -> tuple[NDArray, ...]:
        """Return the log masses of standard intervals, and the five rows of `ends_kernel`."""
        (logs, pulls, *_), out = self.evaluate(a, b, 0.0), np.zeros((5, len(a)))
        ends_kernel(self.recipe)(a, b, logs, pulls, out)
        return logs, *out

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
        run = _runner(by_name(family_kernel(self.recipe)), 4, *map(_is_single, node.inputs[2:]))

        def evaluate_intervals(*inputs: NDArray) -> tuple[NDArray, ...]:
            out, size = run(*inputs), inputs[0].shape
            a, b, c, d = out[0], out[1], out[2], out[3]
            return a.reshape(size), b.reshape(size), c.reshape(size), d.reshape(size)

        return evaluate_intervals

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give each output the shape of the bounds."""
        return [shapes[0]] * 4

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Apply the chain rule to the partial derivatives that the node already has."""
        slopes = IntervalDerivatives(self, 1)(*inputs)
        gradient = [slopes[0], slopes[1], *outputs[1:]] if is_used(cotangents[0]) else []
        of_slopes = {k + 1: each for k, each in enumerate(cotangents) if k and is_used(each)}
        return self.chain(inputs, [cotangents[0] * each for each in gradient], of_slopes)

    def chain(self, inputs: Sequence[Any], direct: list[Any], of_slopes: dict[int, Any]) -> list:
        """Add to the direct gradients those through the slopes in the numbered inputs."""
        hessian, gradients = IntervalDerivatives(self, 2)(*inputs), []
        for j, tensor in enumerate(inputs):
            total = pt.add(*direct[j : j + 1], *(c * hessian[k, j] for k, c in of_slopes.items()))
            gradients.append(total.sum(keepdims=True) if _is_single(tensor) else total)
        return self.refuse(inputs[:2], _NO_BOUNDS) + gradients[2:] if self.discrete else gradients


class IntervalDerivatives(KernelOp):
    """Gives an `IntervalLogp`'s slopes in its bounds (order 1), or its Hessian (order 2), stacked.

    These have a node of their own, so that a graph which does not ask for them pays nothing.
    """

    __props__ = ("op", "order")

    def __init__(self, op: IntervalLogp, order: int) -> None:
        self.op, self.order, self.axes = op, order, (2,) if order == 1 else (5, 5)
        self.is_compiled = order == 1

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Take the inputs of a node of the op."""
        return self.node(inputs, [inputs[0].type.clone(shape=self.axes + inputs[0].type.shape)()])

    def evaluator(self, node: Apply) -> Callable:
        """Return the function that computes a node's output."""
        if self.order == 2:
            return self.op.hessian
        run = _runner(bounds_kernel(self.op.recipe), 6, *map(_is_single, node.inputs[2:]))

        def slopes_in_bounds(*inputs: NDArray) -> NDArray:
            return run(*inputs)[4:].reshape((2, *inputs[0].shape))

        return slopes_in_bounds

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Put the derivatives before the axes of the bounds."""
        return [(*self.axes, *shapes[0])]

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Differentiate the slopes in the bounds, and refuse to go further."""
        if self.order == 2:
            return self.refuse(inputs, "interval_logp has no third derivatives.")
        return self.op.chain(inputs, [], {k: cotangents[0][k] for k in range(2)})


INTERVAL_OPS = {
    "normal": IntervalLogp("normal"),
    "logistic": IntervalLogp("logistic"),
    "student_t": IntervalLogp("student_t", has_shape=True, has_limit=True),
    "lognormal": IntervalLogp("normal", log_scale=True),
    "loglogistic": IntervalLogp("logistic", log_scale=True),
    "weibull": IntervalLogp("extreme_value", log_scale=True),
    "exponential": IntervalLogp("extreme_value", log_scale=True, has_sigma=False),
    "gamma": IntervalLogp("log_gamma", log_scale=True, has_sigma=False, has_shape=True),
    "generalized_gamma": IntervalLogp("generalized_gamma", log_scale=True, has_shape=True),
    "poisson": IntervalLogp("poisson", log_scale=True, has_sigma=False),
    "negative_binomial": IntervalLogp(
        "negative_binomial", log_scale=True, has_sigma=False, has_shape=True, has_limit=True
    ),
}


@register_specialize
@node_rewriter([IntervalLogp])
def _take_logs_once(graph: FunctionGraph, node: Apply) -> list[Variable] | None:
    """Give the logarithms of constant bounds to the family of log y, which saves a third."""
    op, (lower, upper, *parameters) = node.op, node.inputs
    are_constant = isinstance(lower, Constant) and isinstance(upper, Constant)
    if not are_constant or not op.log_scale or op.discrete or op.has_shape:
        return None
    is_exact = lower.data == upper.data
    with np.errstate(all="ignore"):
        logs = np.log(np.maximum(lower.data, 0)), np.log(upper.data)
        # A narrow row needs its width on the data's own scale. The kernel draws the line here too.
        is_wide = logs[1] - logs[0] >= np.abs(logs[1]) * 2.0**-14
    if not np.all(np.where(is_exact, np.isfinite(logs[1]), is_wide)):
        return None
    logp, *slopes = replace(op, log_scale=False)(*logs, *parameters)
    return [logp - np.where(is_exact, logs[1], 0) if is_exact.any() else logp, *slopes]


def _is_single(tensor: TensorVariable) -> bool:
    return all(tensor.broadcastable)


@cache
def _runner(fill: Callable, rows: int, *is_single: bool) -> Callable:
    """Return the function that runs a kernel on a node's inputs, in Python or compiled by Numba."""
    single_mu, single_sigma, single_shape = is_single

    @helper
    def run_kernel(
        lower: NDArray, upper: NDArray, mu: NDArray, sigma: NDArray, shape: NDArray
    ) -> NDArray:
        size = lower.shape
        if not (
            upper.shape == size
            and (single_mu or mu.shape == size)
            and (single_sigma or sigma.shape == size)
            and (single_shape or shape.shape == size)
        ):
            raise ValueError("The bounds and the parameters have different shapes.")
        out = np.empty((rows, lower.size))
        fill(lower.ravel(), upper.ravel(), mu.ravel(), sigma.ravel(), shape.ravel(), out)
        return out

    return run_kernel

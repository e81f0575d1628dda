"""The box kernel as a PyTensor op: shapes and the chain rule."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pytensor.graph import Apply, Variable
from pytensor.graph.basic import Constant
from pytensor.scalar import Mul
from pytensor.tensor import TensorVariable
from pytensor.tensor.basic import AllocDiag
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Dot

from coarse_pp.data.boxes import Boxes
from coarse_pp.errors import DataError
from coarse_pp.kernels.boxes import BoxMass
from coarse_pp.kernels.boxes.mass import (
    box_rows,
    check_covariance,
    check_points,
    check_size,
    point_table,
)
from coarse_pp.kernels.boxes.mass import default_points as default_points
from coarse_pp.kernels.boxes.rows import MOST_COORDINATES, TOO_MANY
from coarse_pp.ops.base import KernelOp, is_used
from coarse_pp.ops.interval import interval_logp
from coarse_pp.ops.tensors import as_data, as_float64, constant_value
from coarse_pp.progress import counted

__all__ = ["BoxLogp", "BoxPlan", "box_error", "box_logp", "check_covariance", "check_size"]


def box_logp(
    lower: Any, upper: Any, mean: Any, cov: Any, *, points: int | None = None
) -> TensorVariable:
    """Return log P(lower < y <= upper) for each box, where y is multivariate normal.

    A row with at most two coarse coordinates is exact to rounding. Others are integrated on fixed
    points, in an order that the bounds alone decide, so the result is smooth in the parameters.
    Independent coordinates go to the much quicker `interval_logp`, in any dimension.

    Parameters
    ----------
    lower, upper : tensor_like
        The ends, of the shape (n, d) or (d,), with d at most 100 unless `cov` is diagonal. An open
        end is infinite. Equal ends are an exact coordinate, which contributes its density.
    mean : tensor_like
        Of the shape (d,) or (n, d).
    cov : tensor_like
        Of the shape (d, d), symmetric and positive definite.
    points : int, optional
        How many points to integrate on, rounded up to a power of 2. By default it grows with the
        number of coarse coordinates. `box_error` estimates the error.

    Returns
    -------
    TensorVariable
        The log masses, of the shape (n,), or a scalar for one box and one mean. They are -inf
        where a symbolic argument is invalid. They have first derivatives in `mean` and `cov`, and
        any other derivative raises, unless `cov` is diagonal.

    Raises
    ------
    DataError
        If the shapes do not match, or a constant is invalid.

    Examples
    --------
    >>> cov = [[1, 0.5], [0.5, 1]]
    >>> cp.ops.box_logp([[-np.inf, -np.inf]], [[0, 0]], [0, 0], cov).eval().round(4)
    array([-1.0986])
    """
    lower, upper, mean, cov = map(as_float64, (lower, upper, mean, cov))
    vectors = lower, upper, mean
    dimension = _check_shapes(vectors, cov)
    check_points(points)
    if isinstance(cov, Constant):
        check_covariance(cov.data)
    if isinstance(mean, Constant) and not np.isfinite(mean.data).all():
        raise DataError("The mean must be finite.")
    if isinstance(lower, Constant) and isinstance(upper, Constant):
        boxes = Boxes(np.atleast_2d(lower.data), np.atleast_2d(upper.data))
        lower, upper = as_data(boxes.lower), as_data(boxes.upper)
    lower, upper, mean = (pt.atleast_2d(vector) for vector in (lower, upper, mean))
    if lower.broadcastable[0] or upper.broadcastable[0]:
        lower, upper, _ = pt.broadcast_arrays(lower, upper, mean)
    if not mean.broadcastable[0]:
        mean = pt.specify_shape(mean, (lower.shape[0], None))
    if _is_diagonal(cov):
        is_valid = (pt.diag(cov) > 0).all()
        sds = pt.sqrt(pt.switch(is_valid, pt.diag(cov), 1.0)) * is_valid
        logp = interval_logp("normal", lower, upper, mean, sds).sum(axis=1)
    elif isinstance(cov, Constant) and dimension > MOST_COORDINATES:
        raise DataError(TOO_MANY)
    else:
        table, layout = point_table(dimension, points)
        logp = BoxLogp()(lower, upper, mean, cov, as_data(table), as_data(layout))[0]
    return logp if any(vector.ndim == 2 for vector in vectors) else logp[0]


def box_error(lower: Any, upper: Any, mean: Any, cov: Any, *, points: int | None = None) -> NDArray:
    """Estimate the absolute error of `box_logp`, for arguments that are numbers and not tensors.

    Returns
    -------
    numpy.ndarray
        A standard error for each row, from the scatter over independent sets of points. It is 0
        for a row with at most two coarse coordinates.
    """
    mass = BoxPlan(np.atleast_2d(lower), np.atleast_2d(upper), points=points)
    return mass.error(mean, cov)


def _is_diagonal(matrix: TensorVariable) -> bool:
    """Whether a matrix is diagonal whatever its parameters are, as ``pt.diag(variances)`` is."""
    if matrix.ndim < 2 or matrix.broadcastable[-2] != matrix.broadcastable[-1]:
        return False
    if (known := constant_value(matrix)) is not None:
        return not (np.triu(known, 1).any() or np.tril(known, -1).any())
    op, inputs = (matrix.owner.op, matrix.owner.inputs) if matrix.owner else (None, [])
    if isinstance(op, Elemwise) and isinstance(op.scalar_op, Mul):
        return any(not each.broadcastable[-1] and _is_diagonal(each) for each in inputs)
    if isinstance(getattr(op, "core_op", op), Dot | DimShuffle):
        return all(_is_diagonal(each) and not each.broadcastable[-1] for each in inputs)
    return isinstance(op, AllocDiag) and op.offset == 0


def _check_shapes(vectors: Sequence[TensorVariable], cov: TensorVariable) -> int:
    """Refuse shapes that cannot match, and return the dimension, or its limit if it is unknown."""
    shapes = [tensor.type.shape for tensor in (*vectors, cov)]
    if all(vector.ndim in (1, 2) for vector in vectors) and cov.ndim == 2:
        widths = {*(shape[-1] for shape in shapes), shapes[-1][0]} - {None}
        rows = {shape[0] for shape in shapes[:-1] if len(shape) == 2} - {None, 1}
        if len(widths) <= 1 and len(rows) <= 1:
            return max(widths, default=MOST_COORDINATES)
    raise DataError(
        "lower, upper and mean must have the shape (n, d) or (d,), and cov the shape (d, d), "
        f"but their shapes are {', '.join(map(str, shapes))}."
    )


class NormalLogp(KernelOp):
    """Gives log masses under a multivariate normal, then each row's gradients in mean and cov."""

    first_parameter = 0  # Where the mean is among the inputs. The covariance follows it.

    def node_of_rows(self, inputs: Sequence[Variable], n: int | None, d: int | None) -> Apply:
        """Give each row a value, and a gradient in each parameter."""
        shapes = (n,), (n, d), (n, d, d)
        return self.node(inputs, [pt.tensor(dtype="float64", shape=shape) for shape in shapes])

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Take the sizes that are not known in advance from the bounds."""
        n, d = (node.outputs[1].type.shape[axis] or shapes[0][axis] for axis in range(2))
        return [(n,), (n, d), (n, d, d)]

    def evaluator(self, node: Apply) -> Callable:
        """Return `evaluate`, whose first arguments are the node's inputs."""
        return self.evaluate

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Apply the chain rule to the gradients that the node already has."""
        why = "Boxes and polytopes have only first derivatives, in the mean and the covariance."
        gradients, at = self.refuse(inputs, why), self.first_parameter
        if not any(map(is_used, cotangents[1:])):
            d_mean = cotangents[0][:, None] * outputs[1]
            gradients[at] = d_mean.sum(0, keepdims=True) if inputs[at].broadcastable[0] else d_mean
            gradients[at + 1] = (cotangents[0][:, None, None] * outputs[2]).sum(0)
        return gradients


class BoxLogp(NormalLogp):
    """Maps (lower, upper, mean, cov, points, layout) to the log masses and their two gradients."""

    gufunc_signature = "(n,d),(n,d),(m,d),(d,d),(a,b),(c,e)->(n),(n,d),(n,d,d)"
    first_parameter = 2

    @property
    def evaluate(self) -> Callable[..., tuple[NDArray, NDArray, NDArray]]:
        """Maps the inputs, as arrays, to the outputs. `BoxPlan` prepares them for fixed boxes.

        Two more arguments may give each row's order of integration, and weights by which to sum
        the gradients in the covariance.
        """
        return box_rows()

    def make_node(self, *inputs: TensorVariable) -> Apply:
        """Take the sizes from the bounds."""
        return self.node_of_rows(inputs, *inputs[0].type.shape)


def is_coarse(boxes: "Boxes | BoxMass") -> NDArray:
    """Mark the coordinates that are neither exact nor missing."""
    return (boxes.lower < boxes.upper) & (np.isfinite(boxes.lower) | np.isfinite(boxes.upper))


def is_integrated(boxes: "Boxes | BoxMass") -> NDArray:
    """Mark the boxes whose masses need quasi-random points."""
    return is_coarse(boxes).sum(axis=1) > 2


# Rows times coordinates times points, for about a third of a second.
MOST_AT_ONCE = 10_000_000


class BoxPlan(BoxMass):
    """Fixed boxes, with the order and the points at which `BoxLogp` integrates them."""

    op, evaluate = BoxLogp(), BoxMass.__call__

    def error(self, mean: ArrayLike, cov: ArrayLike) -> NDArray:
        """Estimate the error of each log mass."""
        is_exact = not is_integrated(self).any()
        return np.zeros(len(self.lower)) if is_exact else super().error(mean, cov)

    def _rows(self, *arguments: Any) -> tuple[NDArray, NDArray, NDArray]:
        """Go through the rows in parts, since Ctrl-C cannot stop a kernel."""
        lower, upper, mean, cov, points, layout, *by_row = arguments
        step = max(MOST_AT_ONCE // (lower.shape[1] * max(points.shape[1], 16)), 1)
        if len(lower) <= step:
            return self.op.evaluate(*arguments)
        found, starts = [], range(0, len(lower), step)
        for rows in (slice(start, start + step) for start in counted(starts, len(starts))):
            own = lower[rows], upper[rows], mean[rows] if len(mean) > 1 else mean
            found.append(self.op.evaluate(*own, cov, points, layout, *(x[rows] for x in by_row)))
        logp, d_mean, d_cov = map(np.concatenate, zip(*found, strict=True))
        return logp, d_mean, d_cov.sum(axis=0, keepdims=True) if by_row[1:] else d_cov

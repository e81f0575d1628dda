"""The polytope kernel as a PyTensor op: shapes, chain rule and dispatch."""

from collections.abc import Callable, Sequence
from typing import Any

import numba
import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor import TensorVariable

from coarse_pp.data.polytopes import Polytopes
from coarse_pp.errors import DataError
from coarse_pp.kernels.boxes.mass import check_covariance
from coarse_pp.kernels.polytopes import PolytopeMass
from coarse_pp.kernels.polytopes.reference import rough_fit
from coarse_pp.ops.tensors import as_float64, constant_value


def polytope_logp(
    observed: Polytopes,
    mean: Any,
    cov: Any,
    *,
    points: int | None = None,
    near: tuple[ArrayLike, ArrayLike] | None = None,
) -> TensorVariable:
    """Return log P(A @ z <= b) for each cell, where z is multivariate normal.

    Parameters
    ----------
    observed : Polytopes
        The cells. A direction that a cell gives exactly contributes its density.
    mean : tensor_like
        Of the shape (d,) or (n, d), with d at most 100.
    cov : tensor_like
        Of the shape (d, d), symmetric and positive definite.
    points : int, optional
        How many points integrate each cell. `polytope_error` estimates the error.
    near : tuple, optional
        A mean and a covariance, as numbers, near which the result is analytic and quickest. By
        default they are the arguments where those are constant, and else a rough fit to the cells.

    Returns
    -------
    TensorVariable
        The log-masses, of the shape (n,). They are -inf where a symbolic argument is invalid. They
        have first derivatives in `mean` and `cov`, and asking for any other derivative raises.

    Raises
    ------
    DataError
        If the shapes do not match, or a constant is invalid.

    Examples
    --------
    >>> wedge = cp.Polytopes([([[0, -1], [-1, 1]], [0, 0])])
    >>> np.exp(cp.ops.polytope_logp(wedge, [0, 0], np.eye(2)).eval()).round(6)
    array([0.125])
    """
    mean, cov = as_float64(mean), as_float64(cov)
    return PolytopeLogp(mass_for(observed, mean, cov, points, near))(mean, cov)[0]


def polytope_error(
    observed: Polytopes, mean: ArrayLike, cov: ArrayLike, *, points: int | None = None
) -> NDArray:
    """Estimate the standard error of each row of `polytope_logp`, from numbers, not tensors."""
    return mass_for(observed, as_float64(mean), as_float64(cov), points).error(mean, cov)


def mass_for(
    observed: Polytopes,
    mean: TensorVariable,
    cov: TensorVariable,
    points: int | None,
    near: tuple[ArrayLike, ArrayLike] | None = None,
    weights: ArrayLike | None = None,
) -> PolytopeMass:
    """Check the arguments, and place the points where the parameters are likely to be."""
    if not isinstance(observed, Polytopes):
        raise DataError(f"observed must be cp.Polytopes(cells), not {type(observed).__name__}.")
    n, d = len(observed), observed.dimension
    if not (_fits(cov, (d, d)) and any(_fits(mean, shape) for shape in [(d,), (1, d), (n, d)])):
        raise DataError(
            f"There are {n} cells in {d} dimensions, but the mean has the shape {mean.type.shape} "
            f"and the covariance {cov.type.shape}."
        )
    known_mean, known_cov = constant_value(mean), constant_value(cov)
    if known_cov is not None:
        check_covariance(known_cov)
    if near is None and known_mean is not None and known_mean.size > d:
        near = known_mean, rough_fit(observed, weights, None, known_cov)[1]
    elif near is None:
        shared = None if known_mean is None else known_mean.ravel()
        near = rough_fit(observed, weights, shared, known_cov)
    return PolytopeMass(observed, *near, points)


def _fits(tensor: TensorVariable, shape: tuple[int, ...]) -> bool:
    return tensor.ndim == len(shape) and all(
        size in (None, wanted) for size, wanted in zip(tensor.type.shape, shape, strict=True)
    )


class PolytopeLogp(Op):
    """Maps (mean, cov) to the log-masses of fixed cells and their two gradients."""

    def __init__(self, mass: PolytopeMass) -> None:
        self.mass = mass

    def make_node(self, mean: TensorVariable, cov: TensorVariable) -> Apply:
        """Give each row a value, and a gradient in each parameter."""
        n, d = self.mass.shape
        mean = pt.atleast_2d(mean)
        mean = mean if mean.broadcastable[0] else pt.specify_shape(mean, (n, d))
        outputs = [pt.tensor(dtype="float64", shape=shape) for shape in [(n,), (n, d), (n, d, d)]]
        return Apply(self, [mean, cov], outputs)

    def perform(self, node: Apply, inputs: Sequence[NDArray], outputs: list[list]) -> None:
        """Run the kernel from Python."""
        for output, value in zip(outputs, self.mass(*inputs), strict=True):
            output[0] = value

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Apply the chain rule to the gradients that the node already has."""
        if not all(isinstance(cotangent.type, DisconnectedType) for cotangent in cotangents[1:]):
            why = "polytope_logp has only first derivatives."
            return [grad_not_implemented(self, k, x, why) for k, x in enumerate(inputs)]
        d_mean = cotangents[0][:, None] * outputs[1]
        return [
            d_mean.sum(0, keepdims=True) if inputs[0].broadcastable[0] else d_mean,
            (cotangents[0][:, None, None] * outputs[2]).sum(0),
        ]


_RESULT = numba.types.Tuple([numba.float64[::1], numba.float64[:, ::1], numba.float64[:, :, ::1]])


@register_funcify_and_cache_key(PolytopeLogp)
def _funcify(op: PolytopeLogp, node: Apply, **kwargs: Any) -> tuple[Callable, None]:
    """Call back into Python, which holds the points. Such a function has no cache key."""

    def evaluate(mean: NDArray, cov: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        return op.mass(mean, cov)

    @numba_njit
    def call(mean: NDArray, cov: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        with numba.objmode(result=_RESULT):
            result = evaluate(mean, cov)
        return result

    return call, None

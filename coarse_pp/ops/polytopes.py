"""The polytope kernel as a PyTensor op."""

from typing import Any

import pytensor.tensor as pt
from numpy.typing import ArrayLike, NDArray
from pytensor.graph import Apply
from pytensor.tensor import TensorVariable

from coarse_pp.data.polytopes import Polytopes
from coarse_pp.errors import DataError
from coarse_pp.kernels.boxes.mass import check_covariance
from coarse_pp.kernels.polytopes import PolytopeMass
from coarse_pp.kernels.polytopes.reference import rough_fit
from coarse_pp.ops.boxes import NormalLogp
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


class PolytopeLogp(NormalLogp):
    """Maps (mean, cov) to the log-masses of fixed cells and their two gradients."""

    __props__ = ("mass",)
    is_compiled = False

    def __init__(self, mass: PolytopeMass) -> None:
        self.mass, self.error, self.draw = mass, mass.error, mass.draw

    @classmethod
    def plan(
        cls, cells: Polytopes, mean: ArrayLike, cov: ArrayLike, points: int | None = None
    ) -> "PolytopeLogp":
        """Place the points near these parameters. The op has the methods of a `BoxPlan`."""
        return cls(PolytopeMass(cells, mean, cov, points))

    def evaluate(
        self, mean: ArrayLike, cov: ArrayLike, weights: ArrayLike | None = None
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Return each row's log mass and gradients, with those in `cov` summed under `weights`."""
        return self.mass(mean, cov, weights)

    def make_node(self, mean: TensorVariable, cov: TensorVariable) -> Apply:
        """Take one mean, or one for each cell."""
        mean = pt.atleast_2d(mean)
        mean = mean if mean.broadcastable[0] else pt.specify_shape(mean, self.mass.shape)
        return self.node_of_rows([mean, cov], *self.mass.shape)

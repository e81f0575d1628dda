"""The mass of fixed boxes, as a smooth function of the mean and the covariance."""

from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from numpy.typing import ArrayLike, NDArray

from coarse_pp.data.boxes import Boxes
from coarse_pp.errors import DataError
from coarse_pp.kernels.boxes.algebra import factorise
from coarse_pp.kernels.boxes.draws import draw_rows
from coarse_pp.kernels.boxes.order import order_by_mass, order_by_width
from coarse_pp.kernels.boxes.points import lattice_points, sobol_points
from coarse_pp.kernels.boxes.rows import MOST_COORDINATES, box_kernel
from coarse_pp.kernels.boxes.separation import BLOCK
from coarse_pp.kernels.jit import helper

MOST_POINTS = 2**17
_MOST_ON_LATTICE = 5
_REPLICATES = 8


class BoxMass:
    """The log masses of boxes under a multivariate normal.

    Parameters
    ----------
    lower, upper : array_like
        The ends, of the shape (n, d), as `Boxes` takes them.
    mean, cov : array_like, optional
        Reference parameters, at which the order of integration is chosen once and for all. They
        affect only the error, which is least near them. A mean has the shape (d,) or (n, d).
        Without them the order follows the bounds alone.
    points : int, optional
        How many points integrate a row with three or more coarse coordinates, rounded up to a
        power of 2 that is at least 64. By default it grows with their number.
    """

    def __init__(
        self,
        lower: ArrayLike,
        upper: ArrayLike,
        mean: ArrayLike | None = None,
        cov: ArrayLike | None = None,
        points: int | None = None,
    ) -> None:
        boxes = Boxes(lower, upper)
        check_points(points)
        self.lower, self.upper, self.points = boxes.lower, boxes.upper, points
        if mean is None or cov is None:
            self._orders = order_by_width(self.lower, self.upper)
        else:
            self._orders = order_by_mass(self.lower, self.upper, *self._parameters(mean, cov))
        self._table = point_table(boxes.dimension, points)

    def __call__(
        self, mean: ArrayLike, cov: ArrayLike, weights: ArrayLike | None = None
    ) -> tuple[NDArray, NDArray, NDArray]:
        """Return each row's log mass, and the exact derivatives of that number in both parameters.

        The gradient in `cov` is symmetric: (n, d, d), or with `weights` their weighted sum (d, d).
        The other two are never weighted. Invalid parameters give -inf and zero gradients.
        """
        inputs = self.lower, self.upper, *self._parameters(mean, cov), *self._table, self._orders
        if weights is None:
            return self._rows(*inputs)
        logp, d_mean, d_cov = self._rows(*inputs, np.ascontiguousarray(weights, float))
        return logp, d_mean, d_cov[0]

    def error(self, mean: ArrayLike, cov: ArrayLike) -> NDArray:
        """Estimate the error of each log mass, from its spread over independent sets of points.

        It is on the scale of a standard error, and 0 for rows that need no points.
        """
        fixed = self.lower, self.upper, *self._parameters(mean, cov)
        d, unused = self.lower.shape[1], np.zeros(len(self.lower))
        # Past the cache, which would otherwise hold on to every replicate.
        tables = (
            point_table.__wrapped__(d, self.points, seed) for seed in range(1, _REPLICATES + 1)
        )
        others = np.array([self._rows(*fixed, *table, self._orders, unused)[0] for table in tables])
        with np.errstate(invalid="ignore"):
            gaps = np.nan_to_num(others - self(mean, cov, unused)[0])
        return np.maximum(gaps.std(axis=0, ddof=1), np.abs(gaps.mean(axis=0)))

    def draw(self, mean: ArrayLike, cov: ArrayLike, rng: np.random.Generator) -> NDArray:
        """Draw the true value inside each box, in the shape (n, d)."""
        mean, cov = self._parameters(mean, cov)
        check_covariance(cov)
        if not np.isfinite(mean).all():
            raise DataError("The mean must be finite.")
        orders = order_by_mass(self.lower, self.upper, mean, cov)
        return draw_rows(self.lower, self.upper, mean, cov, orders, rng)

    def _rows(self, *arguments: NDArray) -> tuple[NDArray, NDArray, NDArray]:
        return box_rows()(*arguments)

    def _parameters(self, mean: ArrayLike, cov: ArrayLike) -> tuple[NDArray, NDArray]:
        n, d = self.lower.shape
        mean, cov = np.array(mean, float, order="C"), np.array(cov, float, order="C")
        if mean.shape not in [(d,), (1, d), (n, d)] or cov.shape != (d, d):
            raise DataError(
                f"There are {n} boxes of {d} coordinates, but the mean has the shape {mean.shape} "
                f"and the covariance {cov.shape}."
            )
        return mean.reshape(-1, d), cov


@cache
def box_rows() -> Callable:
    """Return the kernel for arrays of any layout, with the order and the weights optional."""
    rows, whole = box_kernel(), np.ascontiguousarray

    @helper
    def evaluate_boxes(
        lower: NDArray,
        upper: NDArray,
        mean: NDArray,
        cov: NDArray,
        points: NDArray,
        layout: NDArray,
        orders: NDArray | None = None,
        weights: NDArray | None = None,
    ) -> tuple[NDArray, NDArray, NDArray]:
        if lower.shape != upper.shape:
            raise ValueError("The lower and the upper ends have different shapes.")
        ends = whole(lower), whole(upper)
        order = order_by_width(*ends) if orders is None else orders
        rest = order, whole(points), whole(layout), np.empty(0) if weights is None else weights
        return rows(*ends, whole(mean), whole(cov), *rest, weights is not None)

    return evaluate_boxes


def check_size(dimension: int, points: int | None) -> None:
    """Refuse a dimension or a number of points that is past its limit."""
    if dimension > MOST_COORDINATES:
        raise DataError(f"A box may have at most {MOST_COORDINATES} coordinates, not {dimension}.")
    check_points(points)


def check_points(points: int | None) -> None:
    """Refuse a number of points that is past its limit."""
    if points is not None and not (
        isinstance(points, int | np.integer) and 0 < points <= MOST_POINTS
    ):
        raise DataError(f"points must be a whole number from 1 to {MOST_POINTS:,}, not {points!r}.")


def check_covariance(cov: NDArray) -> None:
    """Refuse a square matrix that is not a covariance of full rank."""
    if not np.isfinite(cov).all():
        raise DataError("The covariance must be finite.")
    scale = np.sqrt(np.abs(np.diag(cov)))
    if (np.abs(cov - cov.T) > 1e-6 * np.outer(scale, scale)).any():
        raise DataError("The covariance is not symmetric.")
    if not factorise(np.array(cov, float), len(cov)):
        least = np.linalg.eigvalsh(cov)[0]
        raise DataError(f"The covariance is not positive definite: an eigenvalue is {least:.3g}.")


def default_points(coarse: int) -> int:
    """Return how many points a row with this many coarse coordinates gets."""
    return {3: 128, 4: 1024, 5: 4096}.get(coarse, 16384)


@lru_cache(maxsize=4)
def point_table(dimension: int, points: int | None, seed: int = 0) -> tuple[NDArray, NDArray]:
    """Stack the point sets, and give each number of coarse coordinates its first row and count.

    A set's first row holds the logarithms of its weights.
    """
    dimension = min(dimension, MOST_COORDINATES)
    layout, sets, rows = np.zeros((dimension + 1, 2), np.intp), [], 0
    for k in range(dimension, 2, -1):
        count = max(BLOCK, 1 << (int(points or default_points(k)) - 1).bit_length())
        if k <= _MOST_ON_LATTICE and count >= 8 ** (k - 2):
            nodes, weights = lattice_points(count, k - 1, seed)
            layout[k] = rows, count
            sets.append(np.vstack([np.log(weights), nodes]))
            rows += k
        elif not sets:  # The start of a Sobol set is one too, so the largest serves all.
            sets.append(np.vstack([np.zeros(count), sobol_points(count, k - 1, seed)]))
            rows += k
        layout[k, 1] = count
    table = np.zeros((rows, layout[:, 1].max()))
    for first, nodes in zip(np.cumsum([0, *map(len, sets)]), sets, strict=False):
        table[first : first + len(nodes), : nodes.shape[1]] = nodes
    return table, layout

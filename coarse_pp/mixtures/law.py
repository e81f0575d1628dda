"""A mixture of Gaussians with known parameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError
from coarse_pp.families.mixed import mix
from coarse_pp.families.standard import FAMILIES
from coarse_pp.mixtures.data import read_cells, read_shares
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.masses import ComponentMasses
from coarse_pp.ops.boxes import check_covariance


@dataclass(frozen=True, eq=False)
class GaussianMixture:
    """A mixture of k Gaussians in d dimensions, used like a frozen SciPy distribution.

    Parameters
    ----------
    weights : array_like
        The components' shares, shaped (k,), which sum to 1.
    means, covariances : array_like
        Shaped (k, d) and (k, d, d). In one dimension, k means and k variances will do.

    Examples
    --------
    >>> float(cp.GaussianMixture([0.5, 0.5], [-2, 2], [1, 1]).cdf(0))
    0.5
    """

    weights: Floats
    means: Floats
    covariances: Floats

    def __post_init__(self) -> None:
        weights, means, covariances = (
            as_floats(getattr(self, name), f"A mixture's {name}").copy()
            for name in ("weights", "means", "covariances")
        )
        means = means[:, None] if means.ndim == 1 else means
        covariances = covariances[:, None, None] if covariances.ndim == 1 else covariances
        shapes = weights.shape, means.shape, covariances.shape
        if means.ndim != 2 or shapes[::2] != (means.shape[:1], (*means.shape, means.shape[1])):
            raise DataError(
                "The weights, means and covariances must have the shapes (k,), (k, d) and "
                f"(k, d, d), not {', '.join(map(str, shapes))}."
            )
        weights = read_shares(weights)
        if not np.isfinite(means).all():
            raise DataError("The means must be finite.")
        for cov in covariances:
            check_covariance(cov)
        checked = {"weights": weights, "means": means, "covariances": covariances}
        for name, values in checked.items():
            values.flags.writeable = False
            object.__setattr__(self, name, values)

    @property
    def dimension(self) -> int:
        """The number of coordinates."""
        return self.means.shape[1]

    @property
    def is_diagonal(self) -> bool:
        """Whether the coordinates are independent within every component."""
        return not np.triu(self.covariances, 1).any()

    def logpdf(self, x: ArrayLike) -> Floats:
        """Return the log density at numbers, or at points that lie along the last axis."""
        points, size = as_floats(x, "x"), self.dimension
        if size == 1 and (points.ndim < 2 or points.shape[-1] != 1):
            points = points[..., None]
        if points.shape[-1:] != (size,):
            raise DataError(f"The mixture has {size} coordinates, but x is shaped {points.shape}.")
        finite = np.isfinite(points).all(axis=-1)
        values = np.where(np.isnan(points).any(axis=-1), np.nan, -np.inf)
        values[finite] = self.log_masses(points[finite])
        return values[()]

    def pdf(self, x: ArrayLike) -> Floats:
        """Return the density at numbers, or at points that lie along the last axis."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Floats:
        """Return the probability of a value up to `x`, in one dimension."""
        return ndtr(self._standardised(x)) @ self.weights

    def sf(self, x: ArrayLike) -> Floats:
        """Return the probability of a value above `x`, in one dimension."""
        return ndtr(-self._standardised(x)) @ self.weights

    def ppf(self, q: ArrayLike) -> Floats:
        """Return the values with the probabilities `q` below them, in one dimension."""
        if self.dimension != 1:
            raise DataError(f"ppf needs one dimension, and the mixture has {self.dimension}.")
        return self.margin(0).ppf(q)

    def rvs(self, size: int | tuple[int, ...] = 1, random_state: Any = None) -> Floats:
        """Draw points shaped (size, d), or (size,) in one dimension."""
        rng = read_seed(random_state, "random_state")
        labels = rng.choice(len(self.weights), size, p=self.weights)
        points = rng.standard_normal((*labels.shape, self.dimension))
        for at, root in enumerate(np.linalg.cholesky(self.covariances)):
            points[labels == at] = self.means[at] + points[labels == at] @ root.T
        return points[..., 0] if self.dimension == 1 else points

    def log_masses(self, cells: Any) -> Floats:
        """Return each cell's log probability, which is a density in its exact coordinates."""
        return self._mixed(cells)[0]

    def memberships(self, cells: Any) -> Floats:
        """Return the probability that each cell's point is from each component, shaped (n, k)."""
        return self._mixed(cells)[1].T

    def margin(self, at: int) -> FamilyMixture:
        """Return the distribution of one coordinate."""
        values = np.column_stack([self.means[:, at], np.sqrt(self.covariances[:, at, at])])
        return FamilyMixture(FAMILIES["normal"], self.weights, values)

    def reordered(self, order: Indices) -> "GaussianMixture":
        """Return the same mixture with its components in another order."""
        return GaussianMixture(self.weights[order], self.means[order], self.covariances[order])

    @property
    def order(self) -> Indices:
        """The order of the components' means, by the first coordinate in which they differ."""
        return np.lexsort(self.means.T[::-1])

    def _mixed(self, observed: Any) -> tuple[Floats, Floats]:
        cells, moments = read_cells(observed), (self.means, self.covariances)
        if cells.dimension != self.dimension:
            raise DataError(
                f"The mixture has the dimension {self.dimension}, but the data have the dimension "
                f"{cells.dimension}."
            )
        return mix(ComponentMasses(cells, *moments, self.is_diagonal)(*moments).logp, self.weights)

    def _standardised(self, x: ArrayLike) -> Floats:
        if self.dimension != 1:
            raise DataError(f"cdf and sf need one dimension, and the mixture has {self.dimension}.")
        gaps = as_floats(x, "x")[..., None] - self.means[:, 0]
        return gaps / np.sqrt(self.covariances[:, 0, 0])

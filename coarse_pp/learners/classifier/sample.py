"""The training rows of a logistic regression, in a form free of units."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse
from sklearn.utils.sparsefuncs import mean_variance_axis, min_max_axis

from coarse_pp.data.labels import LabelSets


@dataclass(frozen=True)
class TrainingRows:
    """Weighted rows with standardised features, which are ``(X - centre) @ axes``.

    Dense features are centred and turned to their principal axes, which leaves the ridge as it is
    and makes the curvature nearly diagonal. Either step would fill a sparse matrix, so that is only
    scaled, and the objective subtracts its means.
    """

    design: Any  # a column for each axis, then a column of ones
    shift: NDArray  # what is still to be subtracted from each column
    squares: NDArray  # each column's mean square, after that
    sets: LabelSets
    weights: NDArray
    centre: NDArray
    axes: Any  # (features, axes)

    @classmethod
    def of(cls, X: Any, sets: LabelSets, weights: NDArray) -> "TrainingRows":
        """Standardise an array or a CSR matrix, whose rows have positive weights."""
        share, ones = weights / weights.sum(), np.ones((len(weights), 1))
        if sparse.issparse(X):
            centre, variance = mean_variance_axis(X, axis=0, weights=share)
            varies = np.not_equal(*min_max_axis(X, axis=0)) & (variance > 0)
            axes = sparse.eye_array(len(centre), format="csc")[:, varies]
            axes.data /= np.sqrt(variance[varies])
            design = sparse.hstack([X @ axes, sparse.csr_array(ones)], format="csr")
            shift = np.append(centre @ axes, 0)
            return cls(design, shift, np.ones(len(shift)), sets, weights, centre, axes)

        centre = share @ X
        # An infinite scale drops a constant column, whose centred values are only round-off.
        scale = np.where(np.ptp(X, axis=0) > 0, np.sqrt(share @ (X - centre) ** 2), np.inf)
        standard = (X - centre) / scale
        _, spread, turn = linalg.svd(np.sqrt(share)[:, None] * standard, full_matrices=False)
        turn = turn[spread > 1e-8].T
        design = np.column_stack([standard @ turn, ones])
        squares = share @ design**2
        return cls(design, 0 * squares, squares, sets, weights, centre, turn / scale[:, None])

    def in_given_units(self, coefficients: NDArray) -> tuple[NDArray, NDArray]:
        """Return the slopes, shaped (labels, features), and the intercepts."""
        slopes = (self.axes @ coefficients[:-1]).T
        return slopes, coefficients[-1] - slopes @ self.centre

"""Factors of a precision matrix, and products that stay quick with a thousand parameters."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from coarse_pp.data.types import Floats, Mask

# From this size on, a decomposition into eigenvectors takes longer than passes over the rows.
WIDE = 100
# A matrix is definite if its eigenvalues, or else its pivots, keep these shares of its diagonal.
FLAT, LEAST_PIVOT = 1e-14, 1e-12
# What is added to a wide matrix's diagonal, as a share of it, until the matrix has a factor.
RIDGES = (1e-8, 1e-3, 0.03, 0.3, 3.0)


class Curvature(ABC):
    """A factored precision. Where it curves the wrong way it is changed, so that steps go uphill.

    Attributes
    ----------
    is_definite : bool
        Whether it needed no change.
    root : ndarray
        A matrix whose product with its transpose is the inverse.
    log_determinant : float
        That of the matrix, if it is definite.
    """

    is_definite: bool
    root: Floats
    log_determinant: float

    def __init__(self, precision: Floats) -> None:
        self._precision = precision

    @staticmethod
    def of(precision: Floats) -> "Curvature":
        """Factor a symmetric matrix in the way that suits its size and its zeros."""
        if len(precision) < WIDE:
            return _Spectral(precision)
        if (alone := _uncoupled(precision)).any():
            return _Bordered(precision, alone)
        if (lower := _cholesky(precision)) is not None:
            return _Triangular(precision, lower, True)
        changed = precision.copy()
        for ridge in RIDGES:
            np.fill_diagonal(changed, _sizes(precision) * (1 + ridge))
            if (lower := _cholesky(changed)) is not None:
                return _Triangular(precision, lower, False)
        return _Spectral(precision)

    @abstractmethod
    def solve(self, slopes: Floats) -> Floats:
        """Multiply a vector by the inverse."""

    def log_determinant_across(self, direction: Floats) -> float:
        """Return the log determinant of the precision with this direction as its border.

        That measures the curvature at right angles to the direction, and not that along it.
        """
        if self.is_definite and len(direction) >= WIDE:
            return self.log_determinant + float(np.log(direction @ self.solve(direction)))
        bordered = np.block([[self._precision, direction[:, None]], [direction, np.zeros(1)]])
        return np.linalg.slogdet(bordered)[1]


class _Spectral(Curvature):
    """By eigenvectors, with negative curvature reflected."""

    def __init__(self, precision: Floats) -> None:
        super().__init__(precision)
        scale = np.sqrt(_sizes(precision))
        curvatures, axes = np.linalg.eigh(precision / scale / scale[:, None])
        sizes = np.maximum(np.abs(curvatures), FLAT)
        self.root = axes / np.sqrt(sizes) / scale[:, None]
        self.is_definite = bool(np.all(curvatures > FLAT))
        self.log_determinant = np.log(sizes * scale**2).sum()

    def solve(self, slopes: Floats) -> Floats:
        return self.root @ (self.root.T @ slopes)


class _Triangular(Curvature):
    """By Cholesky's factor."""

    def __init__(self, precision: Floats, lower: Floats, is_definite: bool) -> None:
        super().__init__(precision)
        self._lower, self.is_definite = lower, is_definite
        self.log_determinant = 2 * np.log(np.diag(lower)).sum()

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
        return lapack.dtrtri(self._lower, lower=True)[0].T

    def solve(self, slopes: Floats) -> Floats:
        return blas.dtrsv(self._lower, blas.dtrsv(self._lower, slopes, lower=1), lower=1, trans=1)


class _Bordered(Curvature):
    """With the coordinates that are `alone` eliminated first, which is one division each."""

    def __init__(self, precision: Floats, alone: Mask) -> None:
        super().__init__(precision)
        self._alone, self._sizes = alone, _sizes(precision)[alone]
        border = precision[~alone][:, alone]
        self._slopes = border / self._sizes
        rest = precision[np.ix_(~alone, ~alone)] - self._slopes @ border.T
        self._rest, pivots = Curvature.of(rest), np.diag(precision).copy()
        pivots[~alone] = np.diag(rest)
        self.is_definite = self._rest.is_definite and all(pivots > FLAT * _sizes(precision))
        self.log_determinant = self._rest.log_determinant + np.log(self._sizes).sum()

    @cached_property
    def root(self) -> Floats:  # type: ignore[override]
        alone, rest, count = self._alone, self._rest.root, len(self._sizes)
        root = np.zeros(self._precision.shape)
        root[alone, np.arange(count)] = self._sizes**-0.5
        root[alone, count:], root[~alone, count:] = -self._slopes.T @ rest, rest
        return root

    def solve(self, slopes: Floats) -> Floats:
        alone, step = self._alone, np.empty(len(slopes))
        step[~alone] = self._rest.solve(slopes[~alone] - self._slopes @ slopes[alone])
        step[alone] = slopes[alone] / self._sizes - step[~alone] @ self._slopes
        return step


def _sizes(precision: Floats) -> Floats:
    return np.maximum(np.abs(np.diag(precision)), 1e-100)


def _uncoupled(precision: Floats) -> Mask:
    """Mark coordinates of which no two share an entry, as a factor's levels, if there are many."""
    is_entry, alone = precision != 0, np.zeros(len(precision), bool)
    np.fill_diagonal(is_entry, False)
    sparse = np.flatnonzero(2 * is_entry.sum(axis=1, dtype=np.int32) < len(precision))
    is_entry = is_entry[sparse]
    is_entry[:, np.delete(np.arange(len(precision)), sparse)] = False
    # A coordinate is taken unless it shares an entry with an earlier one.
    alone[sparse] = ~is_entry.any(axis=1) | (is_entry.argmax(axis=1) > sparse)
    return alone & (2 * alone.sum() >= WIDE)


def _cholesky(matrix: Floats) -> Floats | None:
    # The transpose of a symmetric matrix is itself, in the order that LAPACK wants.
    lower, failure = lapack.dpotrf(matrix.T, lower=True)
    is_sound = not failure and np.all(np.diag(lower) ** 2 > LEAST_PIVOT * np.diag(matrix))
    return lower if is_sound else None


def product(left: Floats, right: Floats) -> Floats:
    """Return ``left @ right``, sooner if `left` is wide and mostly zeros, as a factor makes it."""
    if min(*left.shape, right.shape[1]) < WIDE or 20 * np.count_nonzero(left != 0) > left.size:
        return left @ right
    return _sparse(left) @ right


def weighted_square(matrix: Floats, weights: Floats) -> Floats:
    """Return ``matrix.T @ diag(weights) @ matrix``, sooner if most of the rows are sparse."""
    if len(matrix) < WIDE:
        return matrix.T * weights @ matrix
    is_full = 20 * np.count_nonzero(matrix, axis=1) > matrix.shape[1]
    found, rest = matrix[is_full].T * weights[is_full] @ matrix[is_full], _sparse(matrix)[~is_full]
    square = (rest.T @ (rest * weights[~is_full, None])).tocoo()
    found[square.coords] += square.data
    return found


def _sparse(matrix: Floats) -> Any:
    from scipy.sparse import csr_array

    places = np.divmod(np.flatnonzero(matrix != 0), matrix.shape[1])
    return csr_array((matrix[places], places), matrix.shape)

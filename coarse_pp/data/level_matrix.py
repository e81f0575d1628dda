"""A sparse design matrix, for a factor with many levels, and products that suit it or an array."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError

MOST_CELLS = 250_000_000  # 2 GB of floats


@dataclass(frozen=True, eq=False)
class LevelMatrix(NDArrayOperatorsMixin):
    """A matrix with a run of `count` columns from `start`, in which each row has one entry.

    That entry, which may be 0, is in `entries`, and its place in the run in `codes`. `dense` has
    the other columns. Products, and choices of rows or of columns, never fill in the zeros. To any
    other use this is the whole `array`, so code that needs no speed can ignore the difference.
    """

    dense: Floats
    codes: Indices
    entries: Floats
    start: int
    count: int

    ndim, dtype = 2, np.dtype(float)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return len(self.codes), self.dense.shape[1] + self.count

    @property
    def size(self) -> int:
        """The number of cells."""
        return self.shape[0] * self.shape[1]

    @property
    def run(self) -> slice:
        """The levels' columns."""
        return slice(self.start, self.start + self.count)

    @cached_property
    def others(self) -> Indices:
        """The places of the `dense` columns."""
        return np.delete(np.arange(self.shape[1]), self.run)

    @cached_property
    def array(self) -> Floats:
        """The matrix with its zeros, in column-major order."""
        if self.size > MOST_CELLS:
            raise DataError(
                f"This needs the whole design of {len(self):,} rows and {self.shape[1]:,} columns, "
                f"and the limit is {MOST_CELLS:,} cells. Use fewer rows or fewer levels."
            )
        found = np.zeros(self.shape, order="F")
        found[:, self.others] = self.dense
        found[np.arange(len(self)), self.start + self.codes] = self.entries
        return found

    def sparse(self) -> Any:
        """Return the matrix as a sparse array of SciPy's, stored by rows."""
        from scipy.sparse import csr_array, hstack

        places, dense = (self.codes, np.arange(len(self) + 1)), csr_array(self.dense)
        levels = csr_array((self.entries, *places), (len(self), self.count))
        return hstack([dense[:, : self.start], levels, dense[:, self.start :]], "csr")

    @cached_property
    def levels(self) -> Indices:
        """Each row's level. Those with no entry, as of a reference level, are given a last one."""
        return np.where(self.entries != 0, self.codes, self.count)

    def totals(self, weights: Floats, columns: Floats | None = None) -> Floats:
        """Sum the entries times the weights in each level, or times each of some `columns` too."""
        if columns is None:
            return np.bincount(self.codes, self.entries * weights, self.count).astype(float)
        from scipy.sparse import csc_array

        places = self.codes, np.arange(len(self) + 1)
        return csc_array((self.entries * weights, *places), (self.count, len(self))) @ columns

    def apart(self, weights: Floats, columns: Floats) -> tuple[Floats, Floats]:
        """Regress some columns on the levels. Return the coefficients and the residuals."""
        squares = self.totals(weights * self.entries)
        slopes = self.totals(weights, columns) / np.where(squares > 0, squares, 1)[:, None]
        return slopes, columns - (slopes.T[:, self.codes] * self.entries).T

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, key: Any) -> Any:
        rows, columns = key if isinstance(key, tuple) and len(key) == 2 else (key, slice(None))
        if isinstance(rows, slice) and rows == slice(None) and columns is not None:
            return self._columns(np.arange(self.shape[1])[columns])
        if rows is key and (isinstance(rows, slice) or np.ndim(rows) == 1):
            dense = np.asfortranarray(self.dense[rows])
            return replace(self, dense=dense, codes=self.codes[rows], entries=self.entries[rows])
        return self.array[key]

    def _columns(self, chosen: Any) -> Any:
        if not np.ndim(chosen):
            if (level := chosen - self.start) in range(self.count):
                return self.entries * (self.codes == level)
            return self.dense[:, np.searchsorted(self.others, chosen)]
        if chosen.ndim > 1 or np.any(np.diff(chosen) <= 0):
            return self.array[:, chosen]
        is_chosen = np.isin(np.arange(self.shape[1]), chosen)
        dense, kept = self.dense[:, is_chosen[self.others]], is_chosen[self.run]
        if not kept.any():
            return dense
        codes, entries = (kept.cumsum() - 1).clip(0)[self.codes], self.entries * kept[self.codes]
        start = int(is_chosen[: self.start].sum())
        return LevelMatrix(dense, codes, entries, start, int(kept.sum()))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(each, LevelMatrix) for each in options.get("out", ())):
            return NotImplemented
        if method == "__call__" and len(inputs) == 2 and not options:
            is_first = inputs[0] is self
            other = np.asarray(inputs[is_first])
            if ufunc is np.matmul and other.ndim in (1, 2):
                return combined(other.T, self).T if is_first else self._pulled(other)
            is_scaling = ufunc is np.multiply or (ufunc is np.divide and is_first)
            if is_scaling and other.shape in ((), self.shape[1:]):
                scales = np.broadcast_to(other, self.shape[1:])
                entries = ufunc(self.entries, scales[self.run][self.codes])
                return replace(self, dense=ufunc(self.dense, scales[self.others]), entries=entries)
        arrays = (each.array if isinstance(each, LevelMatrix) else each for each in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def _pulled(self, weights: Floats) -> Floats:
        found = np.empty((*weights.shape[:-1], self.shape[1]))
        found[..., self.others] = weights @ self.dense
        found[..., self.run] = (
            self.totals(weights) if weights.ndim == 1 else self.totals(np.ones(1), weights.T).T
        )
        return found

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        return np.array(self.array, dtype, copy=copy)

    def __iter__(self) -> Any:
        return iter(self.array)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.array, name)


def dense_part(matrix: Any) -> Floats:
    """Return the columns apart from those of a factor with many levels."""
    return matrix.dense if isinstance(matrix, LevelMatrix) else matrix


def telling_columns(matrix: Any) -> list[Floats]:
    """List columns in which two rows agree only if they do in the matrix."""
    levels = [matrix.codes.astype(float), matrix.entries] if isinstance(matrix, LevelMatrix) else []
    return [*dense_part(matrix).T, *levels]


def combined(coefficients: Floats, matrix: Any) -> Floats:
    """Return ``coefficients @ matrix.T``."""
    if not isinstance(matrix, LevelMatrix):
        return coefficients @ matrix.T
    found = coefficients[..., matrix.start + matrix.codes] * matrix.entries
    found += coefficients[..., matrix.others] @ matrix.dense.T
    return found


def weighted_product(left: Any, weights: Floats, right: Any, out: Any = None) -> Floats:
    """Return ``left.T @ diag(weights) @ right``, in `out` if that is given, full of zeros.

    A matrix of one row stands for all.
    """
    out = np.zeros((left.shape[1], right.shape[1])) if out is None else out
    if len(right) == 1:
        out[:] = np.outer(weights @ left if len(left) > 1 else weights.sum() * left, right)
    elif len(left) == 1:
        out[:] = np.outer(left, weights @ right)
    elif not isinstance(right, LevelMatrix):
        out[:] = (right.T * weights @ left).T
    else:
        out[:, right.others] = (right.dense.T * weights @ left).T
        if not isinstance(left, LevelMatrix):
            out[:, right.run] = right.totals(weights, left).T
            return out
        out[left.others, right.run] = right.totals(weights, left.dense).T
        if left.codes is right.codes:
            np.fill_diagonal(out[left.run, right.run], left.totals(weights * right.entries))
        else:
            products = left.entries * weights * right.entries
            np.add.at(out[left.run, right.run], (left.codes, right.codes), products)
    return out


def row_products(left: Any, middle: Floats, right: Any) -> Floats:
    """Return the diagonal of ``left @ middle @ right.T``. A matrix of one row stands for all."""
    if len(left) == 1 and not isinstance(left, LevelMatrix):
        return right @ (left[0] @ middle)
    if not isinstance(right, LevelMatrix):
        if len(right) == 1:
            return left @ (middle @ right[0])
        return np.einsum("ij,ji->i", right, combined(middle.T, left))
    found, places = row_products(left, middle[:, right.others], right.dense), right.codes
    own = middle[:, right.run]
    if isinstance(left, LevelMatrix):
        found = found + own[left.run][left.codes, places] * left.entries * right.entries
        own, left = own[left.others], left.dense
    return found + np.einsum("ij,ji->i", left, own[:, places]) * right.entries


def least_squares(matrix: Any, weights: Floats, values: Floats) -> Floats:
    """Return the fitted values of a weighted regression on orthonormal columns."""
    columns, left = matrix, values
    if isinstance(matrix, LevelMatrix):
        both = matrix.apart(weights, np.vstack([matrix.dense.T, values]).T)[1]
        columns, left = both[:, :-1], both[:, -1]
    weighted = columns.T * weights
    return values - left + columns @ np.linalg.lstsq(weighted @ columns, weighted @ left)[0]

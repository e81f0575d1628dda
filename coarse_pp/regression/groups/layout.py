"""Which rows each effect moves, and the sparse precision matrix that this gives the effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd
import qdldl
from scipy import sparse

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError
from coarse_pp.inference.coordinates import slices
from coarse_pp.kernels.sparse import (
    add_moves,
    add_products,
    block_times,
    level_totals,
    pull_back_products,
    selected_inverse,
    solve_lower,
    solve_upper,
)
from coarse_pp.regression.groups.hierarchy import GroupBasis

# Two groupings that are fully crossed, with so many effects each, take minutes for one factor.
MOST_CROSSED = 8_000


class Pair(NamedTuple):
    """Two bases, with the block of the matrix that each row adds to and each block's two levels."""

    first: int
    second: int
    blocks: Indices
    levels: tuple[Indices, Indices]


class EffectLayout:
    """The standard normal scores of all bases, end to end, and the blocks of their precision.

    `loadings` are always a list, with each basis's columns times the root of its covariance.
    Those of a single level, such as a smooth's, are dense, and go to BLAS.

    Attributes
    ----------
    predictors : list of int
        The linear predictors that have effects. `slots` has the place of each basis among them.
    """

    def __init__(self, bases: Sequence[GroupBasis]) -> None:
        self.indices = [np.ascontiguousarray(each.spread.grouping.index, np.intp) for each in bases]
        self.shapes = [each.shape for each in bases]
        self.predictors = sorted({each.spread.at for each in bases})
        self.slots = [self.predictors.index(each.spread.at) for each in bases]
        self.parts = slices(levels * width for levels, width in self.shapes)
        self.size = self.parts[-1].stop
        self.pairs = [self._pair(*at) for at in combinations_with_replacement(range(len(bases)), 2)]
        self._entries = slices(prod(self._shape(pair)) for pair in self.pairs)

    def _pair(self, first: int, second: int) -> Pair:
        left, right, count = self.indices[first], self.indices[second], self.shapes[second][0]
        if self.shares_groups(first, second):
            return Pair(first, second, left, (np.arange(count), np.arange(count)))
        index, keys = pd.factorize(left * count + right)
        sizes = [self.parts[at].stop - self.parts[at].start for at in (first, second)]
        if min(sizes) > MOST_CROSSED and len(keys) > 3 * max(count, self.shapes[first][0]):
            raise DataError(
                f"Two crossed groupings both have over {MOST_CROSSED:,} effects, which is too many "
                "to integrate out. Use method='nuts'."
            )
        return Pair(first, second, index, np.divmod(keys, count))

    def _shape(self, pair: Pair) -> tuple[int, int, int]:
        return len(pair.levels[0]), self.shapes[pair.first][1], self.shapes[pair.second][1]

    def shares_groups(self, first: int, second: int) -> bool:
        """Tell whether two bases have effects for the very same groups."""
        return np.array_equal(self.indices[first], self.indices[second])

    def split(self, scores: Floats) -> list[Floats]:
        """Return the scores of each basis, shaped (levels, effects)."""
        return [
            scores[part].reshape(each) for part, each in zip(self.parts, self.shapes, strict=True)
        ]

    def moves(self, loadings: list[Floats], scores: Floats) -> Floats:
        """Return what the scores add to each of the `predictors`."""
        found = np.zeros((len(self.predictors), len(self.indices[0])))
        for at, own in enumerate(self.split(scores)):
            if len(own) == 1:
                found[self.slots[at]] += loadings[at] @ own[0]
            else:
                add_moves(self.indices[at], loadings[at], own, found[self.slots[at]])
        return found

    def totals(self, loadings: list[Floats], slopes: Floats) -> Floats:
        """Turn each row's slopes in every linear predictor into slopes in the scores."""
        parts = zip(self.indices, loadings, self.slots, self.shapes, strict=True)
        return np.concatenate(
            [
                level_totals(index, own, slopes[self.predictors[slot]], levels).ravel()
                if levels > 1
                else slopes[self.predictors[slot]] @ own
                for index, own, slot, (levels, _) in parts
            ]
        )

    def blocks(self, entries: Floats) -> list[Floats]:
        """View the entries of a symmetric matrix as the blocks of each pair."""
        parts = zip(self._entries, self.pairs, strict=True)
        return [entries[part].reshape(self._shape(pair)) for part, pair in parts]

    def precision(self, loadings: list[Floats], curvatures: Floats) -> Floats:
        """Return the precision's entries, given the rows' curvatures in each two `predictors`."""
        entries = self._identity.copy()
        for (first, second, index, _), out in zip(self.pairs, self.blocks(entries), strict=True):
            own = curvatures[self.slots[first], self.slots[second]]
            if len(out) > 1:
                add_products(index, own, loadings[first], loadings[second], out)
            else:
                out += (loadings[first] * own[:, None]).T @ loadings[second]
        return entries

    def pull_back(
        self, loadings: list[Floats], curvatures: Floats, slopes: Floats, in_loadings: list[Floats]
    ) -> Floats:
        """Turn slopes in the whole symmetric `precision` into those in the curvatures.

        Those in the loadings are added to `in_loadings`.
        """
        in_curvatures = np.zeros(curvatures.shape)
        for (first, second, index, _), own in zip(self.pairs, self.blocks(slopes), strict=True):
            for left, right in {(first, second), (second, first)}:
                at, blocks = (self.slots[left], self.slots[right]), own.mT if left < right else own
                if len(blocks) > 1:
                    products = block_times(index, blocks.copy(), loadings[right])
                else:
                    products = loadings[right] @ blocks[0]
                outs = in_curvatures[at], in_loadings[left]
                pull_back_products(curvatures[at], loadings[left], products, *outs)
        return in_curvatures

    def factor(self, entries: Floats) -> "PrecisionFactor":
        """Factor a precision matrix."""
        matrix, order, solver = self._solver
        matrix.data[:] = entries[order]
        solver.update(matrix, upper=True)
        lower, pivots, places = solver.factors()
        return PrecisionFactor(self, lower, pivots, np.asarray(places))

    @cached_property
    def _places(self) -> Indices:
        """The row and the column of each entry."""
        found = []
        for pair in self.pairs:
            (_, height, width), (left, right) = self._shape(pair), pair.levels
            rows = self.parts[pair.first].start + np.add.outer(left * height, np.arange(height))
            columns = self.parts[pair.second].start + np.add.outer(right * width, np.arange(width))
            found.append(
                np.reshape(np.broadcast_arrays(rows[..., None], columns[:, None]), (2, -1))
            )
        return np.hstack(found)

    @cached_property
    def _identity(self) -> Floats:
        return np.equal(*self._places) * 1.0

    @cached_property
    def _solver(self) -> tuple[sparse.csc_array, Indices, qdldl.Solver]:
        """The upper triangle, the entries that fill it, and a solver that has ordered it."""
        rows, columns = self._places
        upper = np.flatnonzero(rows <= columns)
        matrix = sparse.csc_array((upper + 1.0, (rows[upper], columns[upper])), (self.size,) * 2)
        order = matrix.data.astype(np.intp) - 1
        matrix.data[:] = np.where(self._identity[order], self.size, 1e-3)
        return matrix, order, qdldl.Solver(matrix, upper=True)

    @cached_property
    def in_factor(self) -> Indices:
        """Where each entry is among those that `selected_inverse` returns."""
        lower, _, places = self._solver[2].factors()
        rows, columns = np.sort(np.argsort(places)[self._places], axis=0)[::-1]
        keys = np.arange(self.size).repeat(np.diff(lower.indptr)) * self.size + lower.indices
        below = np.searchsorted(keys, columns * self.size + rows)
        return np.where(rows == columns, len(keys) + rows, below)

    def __getstate__(self) -> dict:
        return {name: each for name, each in vars(self).items() if name != "_solver"}


@dataclass(frozen=True, eq=False)
class PrecisionFactor:
    """A precision matrix as L D L', with its rows and columns in the order of `places`."""

    layout: EffectLayout
    lower: sparse.csc_array
    pivots: Floats
    places: Indices

    @property
    def log_det(self) -> float:
        """The log of the determinant."""
        return float(np.log(self.pivots).sum())

    def solve(self, values: Floats) -> Floats:
        """Multiply a vector, or the columns of a matrix, by the inverse."""
        own = np.ascontiguousarray(values[self.places].reshape(len(values), -1))
        solve_lower(*self._columns, own)
        return self._upwards(own / self.pivots[:, None]).reshape(values.shape)

    def scatter(self, normals: Floats) -> Floats:
        """Give standard normal draws, along the last axis, the inverse as their covariance."""
        own = normals.reshape(-1, len(self.pivots)).T / np.sqrt(self.pivots[:, None])
        return self._upwards(np.ascontiguousarray(own)).T.reshape(normals.shape)

    def inverse(self) -> Floats:
        """Return the inverse's entries where the matrix has some, as `Layout.blocks` takes them."""
        return selected_inverse(*self._columns, self.pivots)[self.layout.in_factor]

    @property
    def _columns(self) -> tuple[Indices, Indices, Floats]:
        return self.lower.indptr, self.lower.indices, self.lower.data

    def _upwards(self, values: Floats) -> Floats:
        solve_upper(*self._columns, values)
        found = np.empty_like(values)
        found[self.places] = values
        return found

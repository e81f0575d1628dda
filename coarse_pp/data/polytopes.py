"""Observations that are convex polytopes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.slabs import EMPTY, ROUND_OFF, Slabs, as_slabs
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, refuse_rows

type Cell = tuple[Floats, Floats]

MOST_FACETS = 2000


class Polytopes:
    """Immutable observations, each a convex cell ``A @ z <= b`` that holds the true point.

    Parameters
    ----------
    cells : iterable of (A, b)
        For each row, `A` of shape (facets, dimension) and `b` of shape (facets,). A cell may be
        unbounded, and has at most 2,000 facets. Two opposite facets with no gap between them
        give ``a @ z`` exactly, where ``a`` is the first of the two.

    Attributes
    ----------
    dimension : int
        The number of coordinates.
    slabs : list of Slabs
        Each distinct cell, as bounds along its distinct directions.
    codes : ndarray
        For each row, the position of its cell in `slabs`.

    Raises
    ------
    DataError
        If a cell is malformed or empty.

    Examples
    --------
    A triangle and a half-plane:

    >>> cells = cp.Polytopes([([[-1, 0], [0, -1], [1, 1]], [0, 0, 1]), ([[1, 0]], [0])])
    >>> cells.contains([0.2, 0.2])
    array([ True, False])
    """

    def __init__(self, cells: Iterable[tuple[ArrayLike, ArrayLike]]) -> None:
        if not isinstance(cells, Iterable):
            raise DataError(f"Polytopes takes a list of pairs (A, b), not {type(cells).__name__}.")
        seen: dict[tuple, int] = {}
        distinct: list[Cell] = []
        codes = []
        for row, cell in enumerate(cells):
            A, b = _read(cell, row)
            code = seen.setdefault((A.shape, A.tobytes(), b.tobytes()), len(seen))
            if code == len(distinct):
                A.flags.writeable = b.flags.writeable = False
                distinct.append((A, b))
            codes.append(code)
        if not distinct:
            raise DataError("Polytopes needs at least one cell.")
        self.dimension: int = distinct[0][0].shape[1]

        def refuse(bad: list, why: str) -> None:
            refuse_rows(np.array(bad)[codes], why)

        refuse(
            [A.shape[1] != self.dimension for A, _ in distinct],
            f"A does not have the {self.dimension} columns that it has in row 0",
        )
        refuse(
            [not np.isfinite(A).all() or np.isnan(b).any() for A, b in distinct],
            "A has a missing or infinite entry, or b has a missing one",
        )
        refuse(
            [len(b) > MOST_FACETS for _, b in distinct],
            f"the cell has more than {MOST_FACETS:,} facets",
        )
        slabs = [as_slabs(A, b) for A, b in distinct]
        refuse([each is None for each in slabs], EMPTY)
        self._hold(distinct, [each for each in slabs if each is not None], np.array(codes))

    def _hold(self, distinct: list[Cell], slabs: list[Slabs], codes: Indices) -> None:
        self._distinct, self.slabs, self.codes = distinct, slabs, codes
        self.codes.flags.writeable = False

    @property
    def cells(self) -> list[Cell]:
        """Each row's ``(A, b)``."""
        return [self._distinct[code] for code in self.codes]

    @property
    def inner_points(self) -> Floats:
        """A point inside each row's cell, of shape (rows, dimension)."""
        return np.reshape([each.inner for each in self.slabs], (-1, self.dimension))[self.codes]

    def rows_by_cell(self) -> list[Indices]:
        """Return the rows that have each of the distinct cells."""
        ends = np.cumsum(np.bincount(self.codes))
        return np.split(np.argsort(self.codes, kind="stable"), ends)[:-1]

    def contains(self, points: ArrayLike) -> Mask:
        """Tell whether each cell holds its point, allowing for round-off.

        Parameters
        ----------
        points : array_like
            One point, or one for each row. Further leading axes, such as draws, are kept.
        """
        points = as_floats(points, "The points")
        shape = (len(self), self.dimension)
        if points.shape[-2:] not in [shape, shape[1:], (1, self.dimension)]:
            raise DataError(f"The points must have shape {shape[1:]} or {shape}: {points.shape}.")
        points = np.broadcast_to(points, (*points.shape[:-2], *shape))
        inside = np.empty(points.shape[:-1], dtype=bool)
        for (A, b), rows in zip(self._distinct, self.rows_by_cell(), strict=True):
            z = points[..., rows, :]
            allowance = 100 * ROUND_OFF * (np.abs(z) @ np.abs(A).T)
            inside[..., rows] = np.all(z @ A.T <= b + allowance, axis=-1)
        return inside

    def merged(self, weights: ArrayLike | None = None) -> tuple["Polytopes", Floats, Indices]:
        """Return the distinct cells, the total weight of each, and each row's place among them."""
        totals = np.bincount(self.codes, read_weights(weights, len(self)))
        return self[np.unique(self.codes, return_index=True)[1]], totals.astype(float), self.codes

    @property
    def shape(self) -> tuple[int]:
        """The number of rows. It lets scikit-learn's splitters select rows."""
        return (len(self),)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Polytopes":
        used, codes = np.unique(np.atleast_1d(self.codes[rows]), return_inverse=True)
        chosen = object.__new__(Polytopes)
        chosen.dimension = self.dimension
        chosen._hold([self._distinct[i] for i in used], [self.slabs[i] for i in used], codes)
        return chosen

    def __repr__(self) -> str:
        return (
            f"Polytopes({len(self):,} rows, {len(self.slabs):,} distinct, "
            f"dimension {self.dimension})"
        )


def _read(cell: Any, row: int) -> Cell:
    """Copy one cell into float arrays."""
    try:
        A, b = cell
        # Adding zero makes a copy, in which -0.0 and 0.0 have the same bytes.
        A, b = as_floats(A, "A") + 0.0, np.atleast_1d(as_floats(b, "b")) + 0.0
    except (TypeError, ValueError) as error:
        raise DataError(
            f"In row {row}, the cell is not a pair (A, b) of arrays: {str(error).rstrip('.')}."
        ) from None
    if A.ndim != 2 or A.shape[1] == 0 or b.shape != A.shape[:1]:
        raise DataError(
            f"In row {row}, A has shape {A.shape} and b has shape {b.shape}, but they must be "
            "(facets, dimension) and (facets,)."
        )
    return A, b

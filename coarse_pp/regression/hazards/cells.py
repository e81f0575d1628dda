"""The intervals on which a step baseline can rise: Turnbull's, with Frydman's for late entry."""

import numpy as np
from scipy import sparse

from coarse_pp.data.intervals import snap_ties
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.formula.dataset import Dataset
from coarse_pp.regression.hazards.steps import strata_of

# A search starts with about so many rises, beside those that some row needs.
FIRST_RISES = 30


class Cells:
    """The cells of all strata, and the *nodes* between them, at which a baseline has its levels.

    A stratum's first and last nodes are infinite. Each row has a *term* for its set and, if it
    entered late, one for its window, each of which runs from a node to a later one.

    Attributes
    ----------
    strata, lower, upper : ndarray
        For each node, its stratum and the ends of the cell before it.
    owners, left, right, signs : ndarray
        For each term, its row, its nodes, and -1 if it is a window.
    is_needed : ndarray
        Marks the nodes before which the baseline must rise, or a stratum begins.
    """

    def __init__(self, dataset: Dataset) -> None:
        observed, window, count = dataset.observed, dataset.window, len(dataset.weights)
        ends = [observed.lower, observed.upper, *([window.lower] if window else [])]
        times, ranks = np.unique(np.concatenate(snap_ties(*ends)), return_inverse=True)
        # Half a rank before an exact time, its set begins. A lower end of 0 is open.
        places, strata = 2 * ranks.reshape(-1, count) + 2, strata_of(dataset)
        is_exact = places[0] == places[1]
        places[::2][np.array(ends[::2]) <= 0] = 0
        places[0] = np.where(is_exact, places[1] - 1, places[0])
        places[2:3] = np.minimum(places[2:3], places[0])
        stride = 2 * len(times) + 2
        keys = places + stride * strata
        starts, stops = _cells(keys, stride)

        firsts = np.searchsorted(starts // stride, np.arange(strata.max() + 2))
        self.strata = np.arange(len(firsts) - 1).repeat(np.diff(firsts) + 1)
        self.is_first, self.is_last = (np.diff(self.strata, **{side: -1}) != 0 for side in _SIDES)
        self.lower, self.upper = np.zeros((2, len(self.strata)))
        times = np.append(0, times).clip(0)
        self.lower[~self.is_first] = times[(starts % stride + 1) // 2]
        self.upper[~self.is_first] = times[stops % stride // 2]

        left = np.searchsorted(starts, keys[::2]) + strata
        right = np.searchsorted(stops, keys[1], "right") + strata
        last = np.flatnonzero(self.is_last)[strata]
        entry = left[1] if window else last - np.diff(firsts)[strata]
        # A row whose set is its whole window says nothing.
        rows = np.flatnonzero((left[0] > entry) | (right < last))
        late = rows[~self.is_first[entry[rows]]]
        self.left, self.right = (
            np.append(left[0, rows], entry[late]),
            np.append(right[rows], last[late]),
        )
        self.owners, self.is_truncated = np.append(rows, late), bool(len(late))
        self.signs = np.repeat([1.0, -1.0], [len(rows), len(late)])
        self.is_inner = ~(self.is_first | self.is_last)
        self.is_needed = ~self.is_inner | (np.roll(self.is_first, 1) & (not self.is_truncated))
        self.is_needed[right[rows][right[rows] == left[0, rows] + 1]] = True

    def shares(self, weights: Floats) -> Floats:
        """Return a rough distribution function, with few rises, that gives every set some mass."""
        size, is_set = len(self.strata), self.signs > 0
        left, right, weights = self.left[is_set], self.right[is_set], weights[is_set]
        rises = self.is_needed | np.roll(self.is_first, 1)
        rises[:: max(size // FIRST_RISES, 1)] = True
        while (bare := np.equal(*np.cumsum(rises)[[left, right]])).any():
            rises[np.unique(right[bare])[::4]] = True
        masses = 1.0 * (rises & ~self.is_first)
        for _ in range(5):  # Steps of the EM algorithm
            pulls = weights / np.subtract(*np.cumsum(masses)[[right, left]])
            masses *= _covering(left + 1, right + 1, pulls, size).clip(0)
            masses += 0.01 * weights.mean() * (rises & ~self.is_first)
        totals = self.running(masses)
        return totals / totals[self.is_last][self.strata].clip(1e-300)

    def hats(self, clock: Floats, weights: Floats) -> sparse.csr_array:
        """Return a basis of the levels that are broken lines in a clock, which spans at most 1.

        A stratum with n events has a corner after each n ** (2 / 3) of them, and at its ends.
        """
        size, inner = len(self.strata), np.flatnonzero(self.is_inner)
        events = self.running(np.bincount(self.right, weights.clip(0), size) * self.is_inner)
        pieces = np.floor(events / events[self.is_last][self.strata].clip(1) ** (2 / 3))
        is_corner = (np.diff(pieces, prepend=0) > 0) | np.roll(self.is_first, 1)
        is_corner |= np.roll(self.is_last, -1)
        places = (clock + 2 * self.strata)[inner]
        corners = np.unique(places[is_corner[inner]])
        along = np.interp(places, corners, np.arange(len(corners))) if len(inner) else places
        shares, before = along % 1, along.astype(int)
        entries = np.tile(inner, 2), np.append(before, before + 1)
        return sparse.csr_array((np.append(1 - shares, shares), entries), (size, len(corners) + 1))

    def running(self, rises: Floats) -> Floats:
        """Sum the rises within each stratum."""
        totals = np.cumsum(rises)
        return totals - totals[self.is_first][self.strata]


_SIDES = ("prepend", "append")


def _cells(keys: Indices, stride: int) -> tuple[Indices, Indices]:
    """Find where a set begins next before one ends or a row enters."""
    opening, closing = np.unique(keys[0]), np.unique(keys[1:])
    starts = opening[np.searchsorted(opening, closing) - 1]
    is_cell: Mask = (starts < closing) & (starts // stride == closing // stride)
    is_cell[1:] &= starts[1:] >= closing[:-1]
    starts, stops = starts[is_cell], closing[is_cell]
    runs = np.searchsorted(starts, keys[0]), np.searchsorted(stops, keys[1], "right")
    is_covered = _covering(*runs, None, len(starts)) > 0
    return starts[is_covered], stops[is_covered]


def _covering(starts: Indices, stops: Indices, weights: Floats | None, size: int) -> Floats:
    """Sum, at each place, the weights of the runs that hold it."""
    return np.cumsum(np.subtract(*(np.bincount(at, weights, size + 1) for at in (starts, stops))))[
        :size
    ]

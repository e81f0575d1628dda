"""Sums over runs of neighbouring cells, each run from its start up to but not including its stop.

A run's sum is a difference of running totals. These carry their rounding error beside them, so a
tiny run is still accurate after a large total.
"""

import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.jit import inlined, kernel


@inlined
def _add(total: float, error: float, value: float) -> tuple[float, float]:
    """Add to a total, and to its error what rounding lost (Knuth's two-sum)."""
    result = total + value
    taken = result - total
    return result, error + ((total - (result - taken)) + (value - taken))


@inlined
def _ends(starts: NDArray, stops: NDArray, run: int) -> tuple[np.uintp, np.uintp]:
    """Return a run's ends as unsigned numbers, which index with no check for a negative."""
    return np.uintp(starts[run]), np.uintp(stops[run])


@kernel()
def run_sums(values: NDArray, starts: NDArray, stops: NDArray) -> NDArray:
    """Return the sum of the cells' values over each run."""
    totals, total, error = np.zeros((len(values) + 1, 2)), 0.0, 0.0
    for cell in range(len(values)):
        total, error = _add(total, error, values[cell])
        totals[cell + 1, 0], totals[cell + 1, 1] = total, error
    sums = np.empty(len(starts))
    for run in range(len(starts)):
        start, stop = _ends(starts, stops, run)
        sums[run] = (totals[stop, 0] - totals[start, 0]) + (totals[stop, 1] - totals[start, 1])
    return sums


@kernel()
def run_spread(values: NDArray, starts: NDArray, stops: NDArray, cells: int) -> NDArray:
    """Return, for each cell, the sum of the values of the runs that hold it."""
    jumps = np.zeros((cells + 1, 2))
    for run in range(len(starts)):
        start, stop = _ends(starts, stops, run)
        jumps[start, 0], jumps[start, 1] = _add(jumps[start, 0], jumps[start, 1], values[run])
        jumps[stop, 0], jumps[stop, 1] = _add(jumps[stop, 0], jumps[stop, 1], -values[run])
    sums, total, error = np.empty(cells), 0.0, 0.0
    for cell in range(cells):
        total, error = _add(total, error + jumps[cell, 1], jumps[cell, 0])
        sums[cell] = total + error
    return sums

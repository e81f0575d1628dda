"""For Newton steps over runs of cells: their ties, and a preconditioner that keeps the shortest."""

import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.jit import kernel


@kernel()
def run_ties(values: NDArray, starts: NDArray, stops: NDArray, cells: int) -> NDArray:
    """Add up, for each cell, the runs of it alone, and the longer runs with an end just past it."""
    ties = np.zeros((2, cells + 1))
    for run in range(len(starts)):
        start, stop = np.uintp(starts[run]), np.uintp(stops[run])
        if stop - start == 1:
            ties[0, stop] += values[run]
        else:
            ties[1, start] += values[run]
            ties[1, stop] += values[run]
    return ties[:, 1:].copy()


@kernel()
def factor_chain(own: NDArray, running: NDArray) -> NDArray:
    """Factorise the quadratic form ``own @ d**2 + running @ cumsum(d)**2``, for `solve_chain`.

    The pivots are found without subtraction, so `own` may span any number of decades.
    """
    factors, stiffness = np.empty((len(own), 3)), 0.0
    for cell in range(len(own) - 1, -1, -1):
        stiffness += running[cell]
        inverse = 1 / (own[cell] + stiffness)
        feedback, passed = stiffness * inverse, own[cell] * inverse
        factors[cell, 0], factors[cell, 1], factors[cell, 2] = inverse, feedback, passed
        stiffness *= passed
    return factors


@kernel()
def solve_chain(factors: NDArray, slope: NDArray) -> NDArray:
    """Return the d that minimises half the factorised form, less ``slope @ d``."""
    step, pull, total = np.empty(len(slope)), 0.0, 0.0
    for cell in range(len(slope) - 1, -1, -1):
        step[cell] = (slope[cell] + pull) * factors[cell, 0]
        pull = pull * factors[cell, 2] - factors[cell, 1] * slope[cell]
    for cell in range(len(slope)):
        step[cell] -= factors[cell, 1] * total
        total += step[cell]
    return step


@kernel()
def merge_ties(left: NDArray, right: NDArray, ties: NDArray, blocks: NDArray) -> tuple:
    """Move each tie's ends to their rising blocks, and add up those that join the same two."""
    size = blocks[-1] + 1
    # The ties from each block form a list, which spares a sort.
    heads, following = np.full(size, -1), np.empty(len(ties), np.intp)
    for tie in range(len(ties)):
        block = np.uintp(blocks[np.uintp(left[tie])])
        following[tie], heads[block] = heads[block], tie
    lefts, rights = np.empty(len(ties), np.intp), np.empty(len(ties), np.intp)
    totals, places, count = np.empty(len(ties)), np.full(size, -1), 0
    for start in range(size):
        first, tie = count, heads[start]
        while tie >= 0:
            stop = blocks[np.uintp(right[tie])]
            if places[stop] >= first:
                totals[places[stop]] += ties[tie]
            elif stop > start:
                lefts[count], rights[count], totals[count] = start, stop, ties[tie]
                places[stop], count = count, count + 1
            tie = following[tie]
    return lefts[:count], rights[:count], totals[:count]

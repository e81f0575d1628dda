"""Sums over rows that each touch one level of some effects, and uses of a sparse LDL' factor.

`loadings` are shaped (rows, effects) and `scores` (levels, effects). A factor's L is given by
columns, as `starts`, sorted `below` and `entries`, without its diagonal of ones.
"""

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.kernels.jit import kernel


@kernel()
def add_moves(index: Indices, loadings: Floats, scores: Floats, moves: Floats) -> None:
    """Add to each row the product of its loadings and its level's scores."""
    for row, level in enumerate(index):
        total = 0.0
        for at in range(loadings.shape[1]):
            total += loadings[row, at] * scores[level, at]
        moves[row] += total


@kernel()
def level_totals(index: Indices, loadings: Floats, slopes: Floats, levels: int) -> Floats:
    """Sum the loadings times the slopes in each level."""
    totals = np.zeros((levels, loadings.shape[1]))
    for row, level in enumerate(index):
        for at in range(loadings.shape[1]):
            totals[level, at] += loadings[row, at] * slopes[row]
    return totals


@kernel()
def add_products(index: Indices, weights: Floats, left: Floats, right: Floats, out: Floats) -> None:
    """Add the weighted outer product of each row's two sets of loadings to its block."""
    for row, block in enumerate(index):
        for i in range(left.shape[1]):
            scaled = weights[row] * left[row, i]
            for j in range(right.shape[1]):
                out[block, i, j] += scaled * right[row, j]


@kernel()
def block_times(index: Indices, blocks: Floats, right: Floats) -> Floats:
    """Multiply each row's loadings by its block."""
    found = np.zeros((len(index), blocks.shape[2]))
    for row, block in enumerate(index):
        for j in range(right.shape[1]):
            for i in range(blocks.shape[2]):
                found[row, i] += right[row, j] * blocks[block, j, i]
    return found


@kernel()
def pull_back_products(
    weights: Floats, left: Floats, products: Floats, in_weights: Floats, in_left: Floats
) -> None:
    """Add the slopes of `add_products`, given each row's right side times the slopes in its block.

    The matrix is symmetric, so its other side doubles those in `left`.
    """
    for row, weight in enumerate(weights):
        total = 0.0
        for at in range(left.shape[1]):
            total += products[row, at] * left[row, at]
            in_left[row, at] += 2 * weight * products[row, at]
        in_weights[row] += total


@kernel()
def add_scaled(index: Indices, scores: Floats, slopes: Floats, out: Floats) -> None:
    """Add to each row its level's scores times its slope."""
    for row, level in enumerate(index):
        for at in range(scores.shape[1]):
            out[row, at] += scores[level, at] * slopes[row]


@kernel()
def differences(rows: Floats, above: Floats, below: Floats, steps: Floats) -> None:
    """Overwrite `above` with the first differences, and `below` with minus the second."""
    for at in range(len(rows)):
        for row, step in enumerate(steps):
            up, down, per_step = above[at, row], below[at, row], 1 / step
            above[at, row] = (up - down) * per_step / 2
            below[at, row] = (2 * rows[at, row] - up - down) * per_step**2


@kernel()
def solve_lower(starts: Indices, below: Indices, entries: Floats, values: Floats) -> None:
    """Overwrite the columns of `values` with the inverse of L times them."""
    for column in range(len(values)):
        for at in range(starts[column], starts[column + 1]):
            for each in range(values.shape[1]):
                values[below[at], each] -= entries[at] * values[column, each]


@kernel()
def solve_upper(starts: Indices, below: Indices, entries: Floats, values: Floats) -> None:
    """Overwrite the columns of `values` with the inverse of the transpose of L times them."""
    for column in range(len(values) - 1, -1, -1):
        for at in range(starts[column], starts[column + 1]):
            for each in range(values.shape[1]):
                values[column, each] -= entries[at] * values[below[at], each]


@kernel()
def selected_inverse(starts: Indices, below: Indices, entries: Floats, pivots: Floats) -> Floats:
    """Return the inverse's entries where L has one, and then its diagonal.

    By Takahashi's recurrence, each column of those needs only later ones.
    """
    size, count = len(pivots), len(entries)
    found, own, sums = np.zeros(count + size), np.zeros(size), np.zeros(size)
    for column in range(size - 1, -1, -1):
        first, end = starts[column], starts[column + 1]
        for at in range(first, end):
            own[below[at]], sums[below[at]] = entries[at], 0.0
        for at in range(first, end):
            k, entry = below[at], entries[at]
            total = found[count + k] * entry
            if starts[k + 1] - starts[k] == size - 1 - k:  # A full column needs no scan.
                for later in range(at + 1, end):
                    known = found[starts[k] + below[later] - k - 1]
                    sums[below[later]] += known * entry
                    total += known * entries[later]
            else:
                for place in range(starts[k], starts[k + 1]):
                    sums[below[place]] += found[place] * entry
                    total += found[place] * own[below[place]]
            sums[k] += total
        diagonal = 1 / pivots[column]
        for at in range(first, end):
            found[at], own[below[at]] = -sums[below[at]], 0.0
            diagonal -= entries[at] * found[at]
        found[count + column] = diagonal
    return found

"""How far each of several laws leads each other one, over cells with known log masses."""

import numpy as np
from numpy.typing import NDArray

from coarse_pp.data.types import Floats
from coarse_pp.kernels.jit import kernel

# Log masses this close are equal, so that rounding errors do not draw the sets.
TIE = 1e-9


def signs(first: Floats, second: Floats) -> NDArray[np.int8]:
    """Say which of two log masses is greater: 1, -1, or 0 for a tie."""
    return (first > second + TIE).view(np.int8) - (second > first + TIE).view(np.int8)


def leads(scores: Floats, masses: Floats) -> Floats:
    """Sum ``masses[i] * signs(scores[i], scores[j])`` over the cells, for every i and j."""
    totals = np.zeros((len(scores), len(scores)))
    masses = np.broadcast_to(masses, scores.shape)
    # Narrow blocks stay in the processor's cache while every pair reads them.
    for start in range(0, scores.shape[1], 512):
        block = np.s_[:, start : start + 512]
        _add_leads(scores[block].copy(), masses[block].copy(), totals)
    return totals


@kernel()
def _add_leads(scores: Floats, masses: Floats, totals: Floats) -> None:
    count, cells = scores.shape
    # With the rivals innermost, the loop vectorises without reordering any sum.
    rivals = scores.T.copy()
    for i in range(count):
        total = totals[i]
        for cell in range(cells):
            low, high, mass = scores[i, cell] - TIE, scores[i, cell] + TIE, masses[i, cell]
            for j in range(count):
                rival = rivals[cell, j]
                total[j] += (mass if rival < low else 0.0) - (mass if rival > high else 0.0)

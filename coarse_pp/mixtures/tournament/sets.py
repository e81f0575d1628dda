"""Masses of Scheffé's sets.

The set of a pair (i, j) is where i has more mass than j, and a tie counts as half in it. So a
measure's share of the set is (1 + lead) / 2, where its lead is its mean of sign(f_i - f_j).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats, Indices
from coarse_pp.kernels.jit import kernel
from coarse_pp.mixtures.tournament.candidates import Candidate, score

# Log masses this close are equal, so that rounding errors do not draw the sets.
TIE = 1e-9
# Candidates this close in total variation are one candidate.
DUPLICATE = 1e-3
# Cells are scored in blocks of about this many numbers, which bounds the memory.
BLOCK = 2_000_000


@dataclass(frozen=True)
class Leads:
    """Each candidate's own lead over each other one, with the accuracy of the shares."""

    own: Floats
    error: float = 0.0
    effective_draws: float = np.inf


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


def cell_leads(
    candidates: list[Candidate], cells: Boxes, shares: Floats, observed: bool = False
) -> Floats:
    """Return the leads of the observed shares, or of each candidate's masses times the shares."""
    totals = np.zeros((len(candidates), len(candidates)))
    size = max(BLOCK // len(candidates), 1)
    for start in range(0, len(cells), size):
        scores, part = score(candidates, cells[start : start + size]), shares[start : start + size]
        totals += leads(scores, part if observed else part * np.exp(scores))
    return totals


def representatives(distances: Floats) -> Indices:
    """Map each candidate to the first one that is kept and is nearly the same, or to itself."""
    chosen = np.arange(len(distances))
    for i in range(len(chosen)):
        near = (distances[i, :i] <= DUPLICATE) & (chosen[:i] == np.arange(i))
        if near.any():
            chosen[i] = near.argmax()
    return chosen

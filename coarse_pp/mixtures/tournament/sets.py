"""Masses of Scheffé's sets.

The set of a pair (i, j) is where i has more mass than j, and a tie counts as half in it. So a
measure's share of the set is (1 + lead) / 2, where its lead is its mean of sign(f_i - f_j).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.kernels.leads import leads
from coarse_pp.mixtures.tournament.candidates import score_candidates
from coarse_pp.results.draws import blocks

# Candidates this close in total variation are one candidate.
DUPLICATE = 1e-3
# Cells are scored in blocks of about this many numbers, which bounds the memory.
BLOCK = 2_000_000


@dataclass(frozen=True)
class Leads:
    """Each candidate's own lead over each other one, with the accuracy of the shares.

    `imputed` stands for the observed leads, if each candidate must complete the rows for itself.
    """

    own: Floats
    error: float = 0.0
    effective_draws: float = np.inf
    merged_within: float = 0.0
    imputed: Floats | None = None


def cell_leads(candidates: list, cells: Any, shares: Floats, observed: bool = False) -> Floats:
    """Return the leads of the observed shares, or of each candidate's masses times the shares."""
    totals = np.zeros((len(candidates), len(candidates)))
    for rows in blocks(len(cells), len(candidates), BLOCK):
        scores, part = score_candidates(candidates, cells[rows]), shares[rows]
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

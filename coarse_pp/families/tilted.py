"""A family under coarsening that is not at random.

The chance that a true value was reported as its row's set is ``exp(tilt * score)`` times a
constant, where the score is that of the piece of the set in which the value lies. Had the data
arisen so, this would be their likelihood.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.families.family import Family, PerParameter
from coarse_pp.families.relay import Relay

# So many rows' pieces fit in the processor's cache.
BLOCK = 2_000


@dataclass(frozen=True, eq=False)
class Pieces:
    """Observed sets, of which those that are `is_cut` come in the same number of pieces.

    Attributes
    ----------
    parts : sets
        The pieces of one row, then those of the next.
    log_chances : ndarray
        The chance of the row's set given a value in each piece, when there is no tilt. Like
        `scores`, it is shaped (cut rows, pieces).
    """

    observed: Any
    is_cut: Mask
    parts: Any
    log_chances: Floats
    scores: Floats

    def __getitem__(self, rows: Any) -> "Pieces":
        is_cut, size = self.is_cut[rows], self.scores.shape[1]
        kept = (np.cumsum(self.is_cut) - 1)[rows][is_cut]
        parts = self.parts[np.add.outer(size * kept, np.arange(size)).ravel()]
        return Pieces(self.observed[rows], is_cut, parts, self.log_chances[kept], self.scores[kept])

    @cached_property
    def cut_rows(self) -> Indices:
        """The positions of the rows that are in pieces."""
        return np.flatnonzero(self.is_cut)


class Tilted(Relay):
    """A family of `Pieces`. The pieces themselves are sets of the `plain` family."""

    def __init__(self, base: Family, plain: Family, tilt: float) -> None:
        super().__init__(base)
        self.plain, self.tilt = plain, tilt

    def masses(self, sets: Pieces, values: PerParameter) -> Floats:
        """Multiply each row's mass by the mean of ``exp(tilt * score)`` over its set."""
        rows = self.base.masses(sets.observed, values)
        for first in range(0, len(sets.scores) if self.tilt else 0, BLOCK):
            block = slice(first, first + BLOCK)
            logs, slopes = self.of_pieces(sets, values, block)
            (whole, before), (tilted, after) = map(
                summed, (logs, logs + self.tilt * sets.scores[block])
            )
            rows[0, sets.cut_rows[block]] += tilted - whole
            rows[1:, sets.cut_rows[block]] += np.einsum("krp,rp->kr", slopes, after - before)
        return rows

    def of_pieces(self, sets: Pieces, values: PerParameter, block: slice) -> tuple[Floats, Floats]:
        """Return the untilted log masses of some cut rows' pieces, and their slopes."""
        at, size = sets.cut_rows[block], sets.scores.shape[1]
        parts = sets.parts[block.start * size : (block.start + len(at)) * size]
        own = [each if np.size(each) == 1 else each[at].repeat(size) for each in values]
        found = self.plain.masses(parts, own).reshape(-1, len(at), size)
        logs = found[0] + sets.log_chances[block]
        return logs, np.where(logs > -np.inf, found[1:], 0)


@np.errstate(all="ignore")
def summed(logs: Floats) -> tuple[Floats, Floats]:
    """Return the log of each row's total, and each entry's share of it."""
    greatest = logs.max(axis=1, keepdims=True)
    terms = np.exp(logs - greatest)
    totals = terms.sum(axis=1, keepdims=True)
    return (greatest + np.log(totals))[:, 0], terms / totals

"""The candidates' leads when only the cells are known, and not the rule that made them."""

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.kernels.leads import leads
from coarse_pp.labels.npmle.estimate import npmle
from coarse_pp.mixtures.tournament.candidates import Candidate, score
from coarse_pp.mixtures.tournament.design import ASK_FOR_RULE, require_repeats
from coarse_pp.mixtures.tournament.sets import Leads

# Above one dimension, the most pieces into which the boxes' edges may cut the space.
_MOST_PIECES = 3000


def heuristic_leads(candidates: list[Candidate], cells: Boxes, weights: Floats) -> Leads:
    """Take the chance that a cell is on offer to be its frequency over its nonparametric mass."""
    counts = candidates[0].is_discrete
    if cells.is_exact.any() and not counts:
        raise DataError(f"Some values are exact, and the others share no limits. {ASK_FOR_RULE}")
    require_repeats(cells, weights)
    cells, totals, _ = cells.merged(weights)
    fitted = (
        _interval_masses(cells, totals, counts)
        if cells.dimension == 1
        else _box_masses(cells, totals)
    )
    offered = totals / np.maximum(totals.sum() * fitted, totals)
    scores = score(candidates, cells)
    masses = offered * np.exp(scores)
    # The cells that no row has are taken as one.
    unseen = np.maximum(1 - masses.sum(axis=1), np.finfo(float).tiny)
    return Leads(leads(np.c_[scores, np.log(unseen)], np.c_[masses, unseen]))


def _interval_masses(cells: Boxes, totals: Floats, counts: bool) -> Floats:
    lower, upper = cells.lower[:, 0], cells.upper[:, 0]
    table = npmle(Intervals(lower, upper), totals, counts=counts).table
    places = np.searchsorted(table["upper"], [lower - counts, upper], side="right")
    below, through = np.r_[0, table["mass"].cumsum()][places]
    return through - below


def _box_masses(cells: Boxes, totals: Floats) -> Floats:
    """Treat each box as a set of labels, which are the upper corners where mass may lie."""
    holds = np.ones((len(cells), 1), bool)
    for lower, upper in zip(cells.lower.T, cells.upper.T, strict=True):
        ends = np.unique(upper)
        spans = (lower[:, None] < ends) & (ends <= upper[:, None])
        pieces = []
        for span in spans.T:
            piece = holds & span[:, None]
            pieces.append(piece[:, piece.any(axis=0)])
            if sum(each.shape[1] for each in pieces) > _MOST_PIECES:
                raise DataError(f"The boxes overlap in over {_MOST_PIECES:,} ways. {ASK_FOR_RULE}")
        holds = np.hstack(pieces)
    table = npmle(LabelSets([np.flatnonzero(row).tolist() for row in holds]), totals).table
    return holds[:, table["label"].to_numpy(int)] @ table["mass"].to_numpy()

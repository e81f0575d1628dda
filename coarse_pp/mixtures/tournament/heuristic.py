"""The candidates' leads when only the cells are known, and not the rule that made them."""

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.kernels.leads import leads
from coarse_pp.labels.npmle.categorical import set_log_masses
from coarse_pp.labels.npmle.estimate import npmle
from coarse_pp.mixtures.tournament.candidates import score_candidates
from coarse_pp.mixtures.tournament.design import ASK_FOR_RULE, NoRuleError, require_repeats
from coarse_pp.mixtures.tournament.sets import Leads

# Above one dimension, the most pieces into which the boxes' edges may cut the space.
_MOST_PIECES = 3000


def heuristic_leads(candidates: list, cells: Boxes | LabelSets, weights: Floats) -> Leads:
    """Take the chance that a cell is on offer to be its frequency over its nonparametric mass."""
    counts = candidates[0].is_discrete
    if isinstance(cells, Boxes) and cells.is_exact.any() and not counts:
        raise NoRuleError(f"Some values are exact, and the others share no limits. {ASK_FOR_RULE}")
    cells, totals, place = cells.merged(weights)
    require_repeats(place, weights)
    if isinstance(cells, Boxes) and cells.dimension == 1:
        lower, upper = cells.lower[:, 0], cells.upper[:, 0]
        estimate = npmle(Intervals(lower, upper), totals, counts=counts)
        fitted = estimate.cdf(upper) - estimate.cdf(lower - counts)
    else:
        sets = _as_labels(cells) if isinstance(cells, Boxes) else cells
        fitted = np.exp(set_log_masses(sets, npmle(sets, totals).table["mass"].to_numpy()))
    offered = totals / np.maximum(totals.sum() * fitted, totals)
    scores = score_candidates(candidates, cells)
    masses = offered * np.exp(scores)
    # The cells that no row has are taken as one.
    unseen = np.maximum(1 - masses.sum(axis=1), np.finfo(float).tiny)
    return Leads(leads(np.c_[scores, np.log(unseen)], np.c_[masses, unseen]))


def _as_labels(cells: Boxes) -> LabelSets:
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
    return LabelSets.from_mask(holds)

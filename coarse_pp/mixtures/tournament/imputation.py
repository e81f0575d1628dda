"""Leads on the line when no rule is known, as under random censoring, or under truncation.

Each candidate shares every row among the values in its cell, as the E step of EM does. Under
coarsening at random, the true distribution expects to get its own masses back, whatever the rule.
"""

import numpy as np
from scipy.special import softmax

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.kernels.leads import leads
from coarse_pp.labels.npmle.runs import Runs
from coarse_pp.mixtures.tournament.candidates import Candidate, score_candidates
from coarse_pp.mixtures.tournament.sets import Leads

# Exact values are grouped into this many pieces of equal weight.
_EXACT_PIECES = 1000
_MOST_SCORES = 50_000_000
# Every piece gets this much mass, so that a row which a candidate rules out still counts.
_LEAST_MASS = 1e-20


def imputed_leads(
    candidates: list[Candidate], cells: Boxes, weights: Floats, window: Intervals | None
) -> Leads:
    """Compare each candidate's masses, averaged over the rows' windows, with its imputed shares."""
    counts, shares = candidates[0].is_discrete, weights / weights.sum()
    lower, upper = cells.lower[:, 0] - counts, cells.upper[:, 0]
    low, high = (window.lower - counts, window.upper) if window else np.outer([-np.inf, np.inf], 1)
    low, high, is_exact = np.broadcast_arrays(low, high, lower == upper)
    between = _between(upper[is_exact], shares[is_exact])
    edges = np.unique(np.r_[low, high, lower[~is_exact], upper[~is_exact], between])
    if len(candidates) * len(edges) > _MOST_SCORES:
        raise DataError(
            f"{len(candidates):,} candidates on {len(edges):,} distinct ends are too many to judge "
            "without a rule. Use fewer candidates or rows."
        )
    windows = Runs(edges.searchsorted(low), edges.searchsorted(high), len(edges) - 1)
    # An exact value may lie on the lower end of its window.
    stops = np.maximum(edges.searchsorted(upper), windows.starts + 1)
    rows = Runs(np.where(is_exact, stops - 1, edges.searchsorted(lower)), stops, windows.cells)
    scores = score_candidates(candidates, Boxes(edges[:-1, None] + counts, edges[1:, None]))
    masses = softmax(scores.clip(-1e300, 0), axis=1) + _LEAST_MASS
    expected, imputed = (
        np.array([mass * runs.spread(shares / runs.sums(mass)) for mass in masses])
        for runs in (windows, rows)
    )
    scores = np.log(expected.clip(0))
    return Leads(leads(scores, expected), imputed=leads(scores, imputed))


def _between(values: Floats, weights: Floats) -> Floats:
    """Return cuts between exact values, and just outside the least and the greatest."""
    values, place = np.unique(values, return_inverse=True)
    if len(values) < 2:
        return values
    middles = values[:-1] / 2 + values[1:] / 2
    ranks = np.floor(_EXACT_PIECES * np.bincount(place, weights).cumsum() / weights.sum() - 1e-9)
    outer = 2 * values[[0, -1]] - middles[[0, -1]]
    return np.r_[outer, middles[np.diff(ranks, prepend=-1)[:-1] > 0]]

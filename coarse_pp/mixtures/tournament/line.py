"""The candidates' leads in one dimension, from their distribution functions."""

import numpy as np
from scipy.spatial.distance import pdist, squareform

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.partitions import ByAxis, Grid, Partition
from coarse_pp.data.rules import Bins, Limits, Rounding, Rule
from coarse_pp.data.types import Floats
from coarse_pp.kernels.leads import leads, signs
from coarse_pp.mixtures.tournament.candidates import Candidate, score_candidates
from coarse_pp.mixtures.tournament.crossings import (
    NEGLIGIBLE,
    density_leads,
    quantile_grid,
    subdivide,
)
from coarse_pp.mixtures.tournament.design import Stratum
from coarse_pp.mixtures.tournament.sets import BLOCK, Leads, cell_leads, representatives

# Each partition with endless cells is searched by itself, so beyond this many they are simulated.
_MOST_LATTICES = 64


def line_leads(candidates: list[Candidate], design: list[Stratum]) -> Leads | None:
    """Return the leads, or None if the candidates or the rules are such that they are simulated."""
    if not all(each.is_on_line for each in candidates):
        return None
    counts = candidates[0].is_discrete
    cells, windows, lattices = [], [], list[tuple[Rule | None, float]]()
    for part in design:
        if (rules := _single_rules(part)) is None:
            return None
        for rule, share in rules:
            if isinstance(rule, Bins):
                ends = np.r_[-np.inf, np.floor(rule.edges) if counts else rule.edges, np.inf]
                ends = np.unique(ends)
                cells.append(np.c_[ends[:-1] + counts, ends[1:], np.full(len(ends) - 1, share)])
            elif counts or (isinstance(rule, Rounding) and rule.step.any()):
                lattices.append((rule, float(share[0])))
            else:
                limits = rule if isinstance(rule, Limits) else Limits()
                low, high, each, far = np.broadcast_arrays(
                    limits.lower, limits.upper, share, np.inf
                )
                windows.append(np.c_[low, high, each])
                cells += [np.c_[-far, low, each][low > -far], np.c_[high, far, each][high < far]]
            if len(lattices) > _MOST_LATTICES:
                return None
    points, cdfs = quantile_grid(candidates)
    # Merging on the grid first spares the search for crossings among copies.
    distances = squareform(pdist(np.diff(cdfs), "cityblock")) / 2
    kept, place = np.unique(representatives(distances), return_inverse=True)
    candidates, within = [candidates[i] for i in kept], distances[kept[place], range(len(place))]
    found = [_lattice_leads(candidates, rule, share, points) for rule, share in lattices]
    if windows:
        found.append(density_leads(candidates, points, cdfs[kept], np.vstack(windows)))
    if cells:
        listed = np.vstack(cells)
        boxes, shares, _ = Boxes(listed[:, :1], listed[:, 1:2]).merged(listed[:, 2])
        found.append(Leads(cell_leads(candidates, boxes, shares)))
    own = np.sum([each.own for each in found], axis=0)[np.ix_(place, place)]
    return Leads(own, sum(each.error for each in found), merged_within=within.max())


def _single_rules(part: Stratum) -> list[tuple[Rule | None, Floats]] | None:
    """Split a rule whose steps or limits vary by row. Continuous limits are handled all at once."""
    rule = part.rule
    if isinstance(rule, ByAxis):
        rule = rule.rules[0]
    if isinstance(rule, Grid) and np.isfinite(rule.step[0]):
        rule = Rounding(rule.step, rule.origin + rule.step / 2)
    if isinstance(rule, Partition):
        return None
    if not isinstance(rule, Limits | Rounding):
        return [(rule, part.shares.sum(keepdims=True))]
    settings = np.column_stack(np.broadcast_arrays(*rule.arguments().values()))
    if len(settings) == 1:
        return [(rule, part.shares.sum(keepdims=True))]
    if isinstance(rule, Limits) and not rule.counts:
        return [(rule, part.shares)]
    _, first, group = np.unique(settings, axis=0, return_index=True, return_inverse=True)
    shares = np.bincount(group.ravel(), part.shares)
    if len(first) > _MOST_LATTICES:
        return None
    return [(rule.rows([row]), shares[[k]]) for k, row in enumerate(first)]


def _lattice_leads(
    candidates: list[Candidate], rule: Rule | None, share: float, points: Floats
) -> Leads:
    """Sum over endless cells, taking as one each run of cells along which no pair changes order."""
    counts = candidates[0].is_discrete
    part = Stratum(rule, np.zeros(1, np.intp), np.ones(1))
    while True:
        points = np.floor(points) if counts else points
        found = part.coarsen(np.maximum(points, 0)[:, None] if counts and rule else points[:, None])
        lower, first = np.unique(found.lower, return_index=True)
        upper, points = found.upper[first, 0], points[first]
        scores = score_candidates(candidates, found[first])
        starts, stops = upper[:-1], lower[1:] - counts
        gaps = np.flatnonzero(stops - starts > 1e-6 * np.minimum(upper - lower, 1e5)[1:])
        starts, stops = starts[gaps], stops[gaps]
        runs = np.array([each.between(starts, stops) for each in candidates])
        left, right = scores[:, gaps], scores[:, gaps + 1]
        errors, doubts = np.empty(len(candidates)), np.zeros(len(gaps))
        for i in range(len(candidates)):
            changes = signs(left[i], left) != signs(right[i], right)
            errors[i] = (changes @ runs[i]).max()
            doubts = np.maximum(doubts, changes.any(axis=0) * runs[i])
        split = doubts > 100 * NEGLIGIBLE
        if not split.any() or (len(points) + 7 * split.sum()) * len(candidates) > BLOCK:
            break
        inner = subdivide(starts[split] + counts, stops[split], np.full(split.sum(), 8))
        points = np.r_[points, inner]
    own = leads(scores, np.exp(scores)) + leads(left, runs)
    missed = abs(1 - np.exp(scores).sum(axis=1) - runs.sum(axis=1))
    return Leads(share * own, share * (errors + missed).max())

"""Where densities on the line cross, and the masses between the crossings."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from coarse_pp.data.types import Floats, Indices
from coarse_pp.kernels.leads import signs
from coarse_pp.mixtures.tournament.candidates import Candidate
from coarse_pp.mixtures.tournament.sets import Leads
from coarse_pp.mixtures.tournament.univariate import FARTHEST

NEGLIGIBLE = 1e-9  # the mass that a candidate may have beyond each end of the grid
# No candidate has more mass than this between neighbouring points of the grid.
_STEP = 1e-3
# A crossing is narrowed down until about this much mass is in doubt.
_BRACKET = 1e-7
# SciPy sums some discrete tails term by term, so the search for their ends stops here.
_FARTHEST_COUNT = 1e5
_MOST_CROSSINGS = 500_000


def quantile_grid(candidates: list[Candidate]) -> tuple[Floats, Floats]:
    """Return points that are dense wherever any candidate has mass, and each one's cdf there."""
    probes = np.concatenate([each.probe[:, 0] for each in candidates])
    # A density may jump at the end of its support.
    ends = np.ravel([each.law.support() for each in candidates if hasattr(each.law, "support")])
    new = np.r_[np.quantile(probes, np.linspace(0, 1, 256)), ends[np.isfinite(ends)]]
    whole = candidates[0].is_discrete
    points, cdfs = np.empty(0), np.empty((len(candidates), 0))
    for _ in range(200):
        new = np.setdiff1d(np.floor(new) if whole else new, points)
        if not len(new):
            break
        order = np.argsort(points := np.r_[points, new])
        points, cdfs = points[order], np.c_[cdfs, [each.cdf(new) for each in candidates]][:, order]
        tails = np.minimum(cdfs[:, 1:], 1 - cdfs[:, :-1])
        excess = (np.diff(cdfs) / np.clip(tails / 2, NEGLIGIBLE, _STEP)).max(axis=0)
        pieces = np.where(excess > 1, np.clip(np.ceil(1.5 * excess), 4, 32), 1).astype(int)
        new = subdivide(points[:-1], points[1:], pieces)
        if (width := np.ptp(points) or 1.0) < (_FARTHEST_COUNT if whole else FARTHEST):
            reach = width * np.array([0.25, 1, 4])
            below, above = cdfs[:, 0].max() > NEGLIGIBLE, cdfs[:, -1].min() < 1 - NEGLIGIBLE
            new = np.r_[new, points[0] - below * reach, points[-1] + above * reach]
    return points, cdfs


def subdivide(lower: Floats, upper: Floats, pieces: NDArray[np.int_]) -> Floats:
    """Return the inner points that cut each interval into its number of equal pieces."""
    owner = np.repeat(np.arange(len(lower)), pieces - 1)
    rank = 1 + np.arange(len(owner)) - np.searchsorted(owner, owner)
    return lower[owner] + (upper - lower)[owner] * rank / pieces[owner]


def density_leads(
    candidates: list[Candidate], points: Floats, cdfs: Floats, windows: Floats
) -> Leads:
    """Integrate each pair's sign over windows of exact values: rows of lower, upper and share."""
    count = len(candidates)
    knots, place = np.unique(windows[:, :2], return_inverse=True)
    exposure = np.bincount(place.ravel(), np.outer(windows[:, 2], [1, -1]).ravel()).cumsum()[:-1]
    # Midpoints fall inside every stretch between two ends of support.
    middles = np.r_[points[0], (points[1:] + points[:-1]) / 2, points[-1]]
    scores = np.array([each.log_density(middles[:, None]) for each in candidates])
    near = np.diff(cdfs, prepend=0, append=1)

    def exposed(i: int, values: Floats) -> Floats:
        """Return the chance of an exact value at or below each of these."""
        levels = candidates[i].cdf(np.r_[knots, values])
        at_knots = levels[: len(knots)]
        totals = np.r_[0, (np.diff(at_knots) * exposure).cumsum()]
        return np.interp(levels[len(knots) :], at_knots, totals)

    # By parts: the last sign times the whole mass, plus each drop in sign times the mass below.
    wholes = np.array([exposed(i, knots[-1:]) for i in range(count)])
    own, errors = signs(scores[:, -1:], scores[:, -1]) * wholes, np.zeros((count, count))
    for first, second, at, before, after in _sign_changes(scores):
        pair = np.array([first, second])
        doubt = (near[pair, at] + near[pair, at + 1]).max(axis=0, initial=0)
        lower, upper = _narrow(candidates, pair, before, middles[[at, at + 1]], doubt)
        for i, side, places in _by_candidate(pair):
            rivals, drop = pair[1 - side, places], (before - after)[places] * (1 - 2 * side)
            low, high = exposed(i, np.r_[lower[places], upper[places]]).reshape(2, -1)
            own[i] += np.bincount(rivals, drop * (low + high) / 2, count)
            errors[i] += np.bincount(rivals, high - low, count)
    unsearched = near[:, [0, -1]] @ [knots[0] < points[0], knots[-1] > points[-1]]
    return Leads(own, errors.max() + unsearched.max())


def _sign_changes(scores: Floats) -> Iterator[Indices]:
    """Yield batches of crossings: the two candidates, the place, and the signs either side."""
    found, size = [], 0
    for i in range(len(scores)):
        sign = signs(scores[i], scores[i + 1 :])
        j, at = np.divmod(np.flatnonzero(sign[:, 1:] != sign[:, :-1]), sign.shape[1] - 1)
        found.append([np.full(len(j), i), i + 1 + j, at, sign[j, at], sign[j, at + 1]])
        if (size := size + len(j)) > _MOST_CROSSINGS or i == len(scores) - 1:
            yield np.concatenate(found, axis=1)
            found, size = [], 0


def _narrow(
    candidates: list[Candidate], pair: NDArray, before: NDArray, ends: Floats, doubt: Floats
) -> Floats:
    """Bisect every bracket at once. Unlike a faster search, this also finds jumps and ties."""
    groups, logs = _by_candidate(pair), np.zeros(pair.shape)
    while (live := doubt > _BRACKET).any():
        middle = ends.mean(axis=0)
        for i, side, places in groups:
            if (own := live[places]).any():
                logs[side[own], places[own]] = candidates[i].log_density(middle[places[own], None])
        is_past = signs(logs[0], logs[1]) != before
        ends = np.where(live & [~is_past, is_past], middle, ends)
        doubt = doubt / 2
    return ends


def _by_candidate(pair: Indices) -> list[tuple[int, Indices, Indices]]:
    """List where each candidate stands in the pairs, so that one call serves all its crossings."""
    order = np.argsort(pair.ravel(), kind="stable")
    groups = np.split(order, np.bincount(pair.ravel()).cumsum()[:-1])
    return [(i, *np.divmod(group, pair.shape[1])) for i, group in enumerate(groups) if len(group)]

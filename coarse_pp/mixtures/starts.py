"""Where the search for a mixture starts: clusterings of a point from each cell."""

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats, Indices
from coarse_pp.gaussian.cells import rough_scale
from coarse_pp.mixtures.law import GaussianMixture

# The share of people that a resistant start ignores.
IGNORED = 0.15
LLOYD_STEPS = 8
# A cell this many times wider than the data's spread is as good as open.
WIDE = 4.0


def starts(
    cells: Boxes, weights: Floats, components: int, count: int, rng: np.random.Generator
) -> list[GaussianMixture]:
    """Return `count` starts for EM.

    The first slices the central rows along their longest axis. The others take turns: k-means
    that ignores the furthest rows, plain k-means, and the cells around random rows. All but plain
    k-means resist outliers.
    """
    cells, weights = cells[weights > 0], weights[weights > 0]
    centre, spread = rough_scale(cells, weights)
    points, blur = _stand_ins((cells.lower - centre) / spread, (cells.upper - centre) / spread)
    central = without_lowest(-np.linalg.norm(points, axis=1), weights, IGNORED)
    found = []
    for turn in range(count):
        if turn == 0:
            labels, kept = _slices(points, central, components), central
        else:
            trim, steps = [(IGNORED / 3, 1), (IGNORED, LLOYD_STEPS), (0.0, LLOYD_STEPS)][turn % 3]
            seeds = _seeds(points, central if trim else weights, components, rng)
            labels, kept = _k_means(points, weights, seeds, trim, steps)
        shares, means, covariances = _moments(points, blur, labels, kept, components)
        scaled = centre + means * spread, covariances * np.outer(spread, spread)
        found.append(GaussianMixture(shares, *scaled))
    return found


def without_lowest(scores: Floats, weights: Floats, share: float) -> Floats:
    """Return the weights that are left once this share of people, the lowest first, is dropped."""
    if not share:
        return weights
    order, kept = np.argsort(scores), np.empty(len(weights))
    running = np.cumsum(weights[order])
    kept[order] = np.minimum(np.maximum(running - share * running[-1], 0), weights[order])
    return kept


def _stand_ins(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return a point in each standardised cell, and the variance that it leaves out."""
    wide, nearest = upper - lower > WIDE, np.clip(0, lower, upper)
    lower = np.where(wide, np.maximum(lower, nearest - WIDE / 2), lower)
    upper = np.where(wide, np.minimum(upper, nearest + WIDE / 2), upper)
    return (lower + upper) / 2, (upper - lower) ** 2 / 12


def _slices(points: Floats, weights: Floats, count: int) -> Indices:
    centred = points - weights @ points / weights.sum()
    order = np.argsort(centred @ np.linalg.eigh(centred.T * weights @ centred)[1][:, -1])
    ranks = np.empty(len(points))
    ranks[order] = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
    return np.minimum(ranks * count, count - 1).astype(np.intp)


def _seeds(points: Floats, weights: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Choose rows that tend to be far apart, as k-means++ does."""
    seeds, odds, nearest = [], weights, np.full(len(points), np.inf)
    for _ in range(count):
        seeds.append(points[rng.choice(len(points), p=odds / odds.sum())])
        nearest = np.minimum(nearest, ((points - seeds[-1]) ** 2).sum(axis=1))
        odds = weights * nearest if weights @ nearest else weights
    return np.array(seeds)


def _k_means(
    points: Floats, weights: Floats, centres: Floats, trim: float, steps: int
) -> tuple[Indices, Floats]:
    for _ in range(steps):
        distances = np.array([((points - centre) ** 2).sum(axis=1) for centre in centres])
        labels = distances.argmin(axis=0)
        kept = without_lowest(-distances.min(axis=0), weights, trim)
        held = (labels == np.arange(len(centres))[:, None]) * kept
        sizes = held.sum(axis=1, keepdims=True)
        np.divide(held @ points, sizes, out=centres, where=sizes > 0)
    return labels, kept


def _moments(
    points: Floats, blur: Floats, labels: Indices, weights: Floats, count: int
) -> tuple[Floats, Floats, Floats]:
    """Describe each cluster, with a little of the others' spread so that none starts collapsed."""
    held = (labels == np.arange(count)[:, None]) * weights
    held[~held.any(axis=1)] = weights / (10 * count)
    shares = held.sum(axis=1) / held.sum()
    held /= held.sum(axis=1, keepdims=True)
    means, identity = held @ points, np.eye(points.shape[1])
    gaps = points - means[:, None]
    covariances = gaps.mT * held[:, None] @ gaps + (held @ blur)[..., None] * identity
    variances = np.linalg.diagonal(covariances)
    pooled = shares @ variances
    extra = 0.02 * np.where(pooled > 1e-20, pooled, 1.0) + 1e-6 * variances
    return shares, means, covariances + extra[..., None] * identity

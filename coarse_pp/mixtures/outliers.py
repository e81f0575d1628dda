"""Telling the rows that a mixture cannot explain from those in its own tails."""

import numpy as np
from scipy.special import chdtrc

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats, Mask
from coarse_pp.mixtures.law import GaussianMixture

# The expected share of the outliers that belong to the mixture after all. It is also about the
# chance that clean data have any outlier.
FALSE_DISCOVERIES = 0.01
SWEEPS = 30


def outlying(cells: Boxes, weights: Floats, law: GaussianMixture) -> Mask:
    """Mark the rows too far from every component, by Benjamini and Hochberg's rule on people."""
    chances = tail_chances(cells, law)
    order = np.argsort(chances)
    allowed = FALSE_DISCOVERIES * np.cumsum(weights[order]) / weights.sum()
    cut = allowed[chances[order] <= allowed].max(initial=-1.0)
    return (chances <= cut) & (weights > 0)


def tail_chances(cells: Boxes, law: GaussianMixture) -> Floats:
    """Return the chance that a component's draw is as far out as the cell, at its largest.

    A cell is judged by its nearest point, so an open or a wide one gets the benefit of the doubt.
    """
    distances = [
        _squared_distance(cells.lower - mean, cells.upper - mean, np.linalg.inv(covariance))
        for mean, covariance in zip(law.means, law.covariances, strict=True)
    ]
    seen = cells.is_bounded.sum(axis=1)
    return chdtrc(np.maximum(seen, 1), np.min(distances, axis=0))


def _squared_distance(lower: Floats, upper: Floats, precision: Floats) -> Floats:
    """Return each box's least squared Mahalanobis length, by descent along one axis at a time."""
    points = np.clip(0, lower, upper)
    if np.triu(precision, 1).any() and (lower < upper).any():
        for _, axis in np.ndindex(SWEEPS, len(precision)):
            best = points[:, axis] - points @ precision[axis] / precision[axis, axis]
            points[:, axis] = np.clip(best, lower[:, axis], upper[:, axis])
    with np.errstate(over="ignore"):
        return (points @ precision * points).sum(axis=1)

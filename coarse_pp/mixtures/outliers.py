"""Telling the rows that a mixture cannot explain from those in its own tails."""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Mask
from coarse_pp.mixtures.data import MixtureData
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.tournament.candidates import Candidate

# The expected share of the outliers that belong to the mixture after all. It is also about the
# chance that clean data have any outlier.
FALSE_DISCOVERIES = 0.01
SWEEPS = 30
# The draws that show how low a component's density goes, and the share of them in its tail.
DRAWS, TAIL = 2000, 0.05


def outlying(data: MixtureData, law: Any) -> Mask:
    """Mark the rows too far from every component, by Benjamini and Hochberg's rule on people."""
    chances, weights = tail_chances(data.cells, law, getattr(data, "window", None)), data.weights
    order = np.argsort(chances)
    allowed = FALSE_DISCOVERIES * np.cumsum(weights[order]) / weights.sum()
    cut = allowed[chances[order] <= allowed].max(initial=-1.0)
    return (chances <= cut) & (weights > 0)


@np.errstate(all="ignore")
def tail_chances(cells: Boxes, law: Any, window: Intervals | None = None) -> Floats:
    """Return the chance that a component's draw is as far out as the cell, at its largest.

    A cell is judged by its nearest point, so an open or a wide one gets the benefit of the doubt.
    """
    if isinstance(law, GaussianMixture):
        distances = [
            _squared_distance(cells.lower - mean, cells.upper - mean, np.linalg.inv(covariance))
            for mean, covariance in zip(law.means, law.covariances, strict=True)
        ]
        return chdtrc(np.maximum(cells.is_bounded.sum(axis=1), 1), np.min(distances, axis=0))
    if isinstance(law, FamilyMixture):
        parts = map(law.component, range(len(law.weights)))
        chances = [_on_line(part, cells, law.family.discrete, window) for part in parts]
    else:
        chances = [_of_any(part, cells) for part in law.parts]
    return np.array(chances).max(axis=0)


def _on_line(part: Any, cells: Boxes, counts: bool, window: Intervals | None = None) -> Floats:
    """Double the smaller of the two tails.

    Each is a share of what the window's other end allows. Its own end is ignored, since a value
    just inside a window is no outlier.
    """
    below, above = part.cdf(cells.upper[:, 0]), part.sf(cells.lower[:, 0] - counts)
    if window is not None:
        below, above = below / part.cdf(window.upper), above / part.sf(window.lower - counts)
    return np.nan_to_num(2 * np.minimum(below, above)).clip(0, 1)


def _of_any(part: Candidate, cells: Boxes) -> Floats:
    """Judge points by their density too, since one on the edge of a support has no tail."""
    if isinstance(part.law, GaussianMixture):
        return tail_chances(cells, part.law)
    exact = cells.is_exact.all(axis=1)
    chances = np.where(exact, 0.0, 1.0)
    if part.is_on_line:
        chances = _on_line(part, cells, part.is_discrete)
    if exact.any():
        own = part.log_density(part.draw(DRAWS, np.random.default_rng(0)))
        own = np.sort(own[np.isfinite(own)])[: int(TAIL * DRAWS)]
        # Beyond the draws, take the chance to fall as a power of the density, of at most 1.
        power = 1 / max(np.mean(own[-1] - own), 1)
        rarity = TAIL * np.exp(power * (part.log_density(cells.lower[exact]) - own[-1]))
        chances[exact] = np.maximum(chances[exact], rarity.clip(0, 1))
    return chances


def _squared_distance(lower: Floats, upper: Floats, precision: Floats) -> Floats:
    """Return each box's least squared Mahalanobis length, by descent along one axis at a time."""
    points = np.clip(0, lower, upper)
    if np.triu(precision, 1).any() and (lower < upper).any():
        for _, axis in np.ndindex(SWEEPS, len(precision)):
            best = points[:, axis] - points @ precision[axis] / precision[axis, axis]
            points[:, axis] = np.clip(best, lower[:, axis], upper[:, axis])
    return (points @ precision * points).sum(axis=1)

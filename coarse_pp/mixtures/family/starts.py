"""Where the search for a family's mixture starts."""

import numpy as np
from scipy.special import ndtri

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.families.univariate import Univariate
from coarse_pp.mixtures.family.law import TYPICAL, FamilyMixture
from coarse_pp.mixtures.family.rows import FamilyRows, guess
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.starts import starts

SCORES = ndtri((np.arange(TYPICAL) + 0.5) / TYPICAL)
# From this many starts on, the last has components that share a centre and differ in spread.
NESTED_FROM = 4


def family_starts(
    data: FamilyRows, count: int, number: int, rng: np.random.Generator
) -> list[FamilyMixture]:
    """Cluster the rows as for Gaussians, on a scale without ends, and imitate each cluster."""
    found = starts(data.on_line, data.weights, count, number, rng)
    if number >= NESTED_FROM and count > 1:
        [whole] = starts(data.on_line, data.weights, 1, 1, rng)
        variances = whole.covariances.item() * np.geomspace(0.3, 6, count)
        found[-1] = GaussianMixture(np.full(count, 1 / count), whole.means.repeat(count), variances)
    layout, laws = data.layout(count), []
    for each in (law.reordered(law.order) for law in found):
        points = data.scale.natural(each.means + np.sqrt(each.covariances[:, 0]) * SCORES)
        values = np.array([_imitation(data.family, own) for own in points])
        laws.append(layout.with_fixed(each.weights, values))
    return laws


def _imitation(family: Univariate, points: Floats) -> Floats:
    """Return parameters at which the family is roughly like these evenly spaced quantiles."""
    if family.discrete:
        points = np.rint(points).clip(family.floor, family.ceiling)
    else:  # Rounding can put a far point on an end of the support.
        ends = np.array([family.floor, family.ceiling])
        points = points.clip(*np.nextafter(ends, ends[::-1]))
    levels = guess(family, Intervals(points, points), np.ones(len(points))).levels
    return np.array(family.natural([np.mean(each) for each in levels]))

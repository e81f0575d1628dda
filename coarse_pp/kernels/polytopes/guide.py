"""A Gaussian that resembles the standard normal cut to a cell, by expectation propagation.

Each slab is replaced by a Gaussian factor along its normal, as in Cunningham, Hennig and
Lacoste-Julien (2011). The result only guides the sampler: its errors cost precision, not bias.
"""

import math

import numpy as np

from coarse_pp.data.slabs import pushes
from coarse_pp.data.types import Floats
from coarse_pp.kernels.boxes.step import cut_mean
from coarse_pp.kernels.jit import helper, kernel

_SWEEPS, _SETTLED = 300, 1e-7
# A factor may shrink a variance this far, so that it can still be divided out again.
_LEAST_SHRINKAGE = 1e-8


@helper
def _cut(lower: float, upper: float, mu: float, sd: float) -> tuple[float, float, float]:
    """Return the log-mass of an interval, and the mean and variance on it in standard units."""
    log_mass, mean, loss, _ = cut_mean(lower, upper, mu, sd)
    # Round-off swamps the variance of a narrow or remote interval, whose limit is known.
    limit = 1 / (1 + 12 * (sd / (upper - lower)) ** 2 + mean * mean)
    return log_mass, mean, max(limit if limit < 1e-4 else 1 + loss, _LEAST_SHRINKAGE)


def fit_factors(normals: Floats, lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the guide's mean, a square root of its covariance, and three rows for the slabs.

    The rows are each factor's precision, its slope at the mean, and minus the log of the share
    of the mass that its slab keeps of what the other factors leave.
    """
    # From outside the cell, the factors would stiffen against each other. So they start at its
    # mode, where the density falls away from each facet at the rate of that facet's push.
    slope = pushes(normals, lower, upper)
    triangle = np.linalg.qr(np.vstack([slope[:, None] * normals, np.eye(normals.shape[1])]), "r")
    centre, root = slope @ normals, np.linalg.inv(triangle)
    factors = np.array([slope**2, slope, np.zeros(len(slope))])
    _propagate(normals, lower, upper, centre, root, factors, normals @ centre)
    return centre, root, factors


@kernel()
def _propagate(
    normals: Floats,
    lower: Floats,
    upper: Floats,
    centre: Floats,
    root: Floats,
    factors: Floats,
    anchors: Floats,
) -> None:
    """Refit the factors in turn, in place. Each slope is taken at that factor's anchor."""
    count, rank = normals.shape
    precision, slope, tightness = factors[0], factors[1], factors[2]
    along = np.empty(rank)
    for _ in range(_SWEEPS):
        change = 0.0
        for k in range(count):
            mean = variance = 0.0
            for j in range(rank):
                along[j] = 0.0
                for i in range(rank):
                    along[j] += normals[k, i] * root[i, j]
                mean += normals[k, j] * centre[j]
                variance += along[j] ** 2
            others = variance / max(1 - precision[k] * variance, _LEAST_SHRINKAGE / 2)
            middle = mean - others * (slope[k] - precision[k] * (mean - anchors[k]))
            sd = math.sqrt(others)
            log_mass, shift, shrinkage = _cut(lower[k], upper[k], middle, sd)
            precision[k], slope[k] = (1 / shrinkage - 1) / others, shift / sd
            tightness[k], anchors[k] = -log_mass, middle + shift * sd

            # Updating the root, not the covariance, keeps the shape of a very small cell.
            move, stretch = anchors[k] - mean, math.sqrt(others * shrinkage / variance) - 1
            for i in range(rank):
                gain = 0.0
                for j in range(rank):
                    gain += root[i, j] * along[j] / variance
                centre[i] += gain * move
                for j in range(rank):
                    root[i, j] += gain * stretch * along[j]
            change = max(change, abs(move) / math.sqrt(variance), abs(stretch))
        if change < _SETTLED:
            break

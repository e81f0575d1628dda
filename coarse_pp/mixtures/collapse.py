"""Telling a component that the data support from one that has shrunk onto a point or a cell."""

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats, Mask
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.ops.interval import INTERVAL_OPS

# The least eigenvalue of a component's correlations, and its least sd as a share of the data's.
SINGULAR, POINTLIKE = 1e-10, 1e-10
# Any sample has a few points that happen to lie close together, or near a plane. A component is
# one of those if it has under this many people for each that it needs, and is this much thinner
# than the average component.
HANDFUL, THIN = 4, 0.03
# The least information on a log sd: below it, the standard error passes 1.
LEAST_INFORMATION = 1.0


def people_needed(dimension: int, diagonal: bool) -> int:
    """Return the fewest points that show a spread in every direction."""
    return 2 if diagonal else dimension + 1


def is_degenerate(means: Floats, covariances: Floats, spread: Floats) -> bool:
    """Whether some covariance is singular but for rounding, in data with this spread."""
    variances = np.linalg.diagonal(covariances)
    if not np.all(variances > np.maximum(POINTLIKE * spread, 1e-14 * np.abs(means)) ** 2):
        return True
    if not np.isfinite(covariances).all():
        return True
    if len(spread) == 1:
        return False
    sds = np.sqrt(variances)
    return bool(np.linalg.eigvalsh(covariances / sds[:, None] / sds[..., None]).min() < SINGULAR)


def as_people(held: Floats) -> Floats:
    """Scale weights that are shares of 1, which still stand for a person in each row."""
    return held * max(1.0, held.any(axis=0).sum() / held.sum())


def is_spurious(people: Floats, needed: Floats | int, variance_ratios: Floats) -> Mask:
    """Mark the components that are a handful of points which happen to lie close together."""
    return (people < HANDFUL * needed) & (variance_ratios < THIN**2)


def left_over(information: Floats) -> float:
    """Return the information on the last of one or two parameters, when the other is unknown."""
    if len(information) == 1:
        return float(information[0, 0])
    (first, shared), (_, last) = information
    return float(last - shared**2 / first) if first > 0 else 0.0


def gaussian_flaws(
    cells: Boxes, held: Floats, law: GaussianMixture, diagonal: bool
) -> tuple[Mask, Mask]:
    """Mark the components that have shrunk onto a few points, and those that the cells hide.

    `held`, shaped (k, n), is the weight of each row that belongs to each component.
    """
    held = as_people(held)
    people, needed = held.sum(axis=1), people_needed(law.dimension, diagonal)
    whitener = np.linalg.inv(np.linalg.cholesky(np.tensordot(law.weights, law.covariances, 1)))
    thinnest = np.linalg.eigvalsh(whitener @ law.covariances @ whitener.T)[:, 0]
    shrunk = (people < needed - 0.5) | is_spurious(people, needed, thinnest)
    hidden = np.zeros(len(held), bool)
    for at, j in np.ndindex(law.means.shape):
        mean, sd = float(law.means[at, j]), float(np.sqrt(law.covariances[at, j, j]))
        known = _information(cells.lower[:, j], cells.upper[:, j], held[at], mean, sd)
        hidden[at] |= known < LEAST_INFORMATION
    return shrunk, hidden & ~shrunk


def _information(lower: Floats, upper: Floats, held: Floats, mean: float, sd: float) -> float:
    """Measure what intervals say of a log sd when the mean is unknown.

    It is 0 inside one bin, and also across two, where a shift can make up for any shrinking.
    """
    exact = lower == upper
    coarse = ~exact & (held > 0)
    scores = sd * INTERVAL_OPS["normal"].evaluate(lower[coarse], upper[coarse], mean, sd)[1:3]
    return left_over(scores * held[coarse] @ scores.T + held[exact].sum() * np.diag([1.0, 2.0]))

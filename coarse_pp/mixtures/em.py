"""Expectation maximisation for a Gaussian mixture on cells, with optional trimming."""

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats
from coarse_pp.families.mixed import mix
from coarse_pp.gaussian.cells import rough_scale
from coarse_pp.gaussian.likelihood import ROUGH_POINTS
from coarse_pp.mixtures.collapse import gaussian_flaws, is_degenerate
from coarse_pp.mixtures.data import Climb
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.masses import ComponentMasses, Masses
from coarse_pp.mixtures.starts import without_lowest


def expectation_maximisation(
    cells: Boxes,
    weights: Floats,
    start: GaussianMixture,
    *,
    diagonal: bool = False,
    trim: float = 0.0,
    steps: int = 60,
    tolerance: float = 1e-6,
) -> Climb:
    """Climb for at most `steps` steps, or until one gains under `tolerance` for each person.

    Each step ignores the share `trim` of people whose cells have the least mass for their size.
    """
    shares, means = start.weights, start.means
    pattern = np.eye(cells.dimension) if diagonal else 1.0
    covariances, spread = start.covariances * pattern, rough_scale(cells, weights)[1]
    masses = ComponentMasses(cells, means, covariances, diagonal, ROUGH_POINTS)
    sizes, last, failed = log_sizes(cells, spread), -np.inf, False
    with np.errstate(all="ignore"):
        for step in range(steps + 1):
            found = masses(means, covariances)
            logp, memberships = mix(found.logp, shares)
            scores = logp - sizes
            kept = without_lowest(scores, weights, trim)
            held, value = memberships * kept, float(kept @ scores / kept.sum())
            if step == steps or abs(value - last) < tolerance:
                break
            moved, last = _maximised(found, held, means, covariances, pattern), value
            if failed := is_degenerate(*moved, spread):
                break
            shares, (means, covariances) = held.sum(axis=1) / held.sum(), moved
        law = GaussianMixture(shares, means, covariances)
        if failed:
            return Climb(law, float(kept @ logp), kept, True)
        flaws = gaussian_flaws(cells, held, law, diagonal)
        return Climb.judged(law, float(kept @ logp), kept, *flaws)


def log_sizes(cells: Boxes, spread: Floats) -> Floats:
    """Return what turns the log mass of each cell into a log density, so that cells compare.

    A side counts as no longer than the middle half of the data, or an open cell would always
    look like the worst fitted.
    """
    sides = np.minimum(cells.upper - cells.lower, 2 * spread)
    return np.log(np.where(cells.is_exact, 1, sides)).sum(axis=1)


def _maximised(
    found: Masses, held: Floats, means: Floats, covariances: Floats, pattern: Floats | float
) -> tuple[Floats, Floats]:
    """Average the first two moments within the cells, which follow from the slopes."""
    held = held / held.sum(axis=1, keepdims=True)
    moves = held[:, None] @ found.d_means @ covariances
    wider = covariances + 2 * covariances @ found.d_covariances(held) @ covariances
    wider -= moves.mT * moves * pattern
    return means + moves[:, 0], (wider + wider.mT) / 2

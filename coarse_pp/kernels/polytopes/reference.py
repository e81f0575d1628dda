"""A rough normal fit to cells, to place points for when the parameters are still unknown."""

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.polytopes import Polytopes
from coarse_pp.data.types import Floats
from coarse_pp.kernels.polytopes.mass import PolytopeMass

_MOST_CELLS, _POINTS, _MOST_STEPS = 200, 256, 40
# Cells may favour a singular covariance, which would make a poor reference.
_WORST_CONDITION = 1e6


def rough_fit(
    polytopes: Polytopes, weights: ArrayLike | None, mean: Floats | None, cov: Floats | None
) -> tuple[Floats, Floats]:
    """Take a few EM steps in whichever of the shared mean and the covariance is None."""
    if mean is not None and cov is not None:
        return mean, cov
    cells, counts, _ = polytopes.merged(weights)
    shares = counts / counts.sum() if counts.any() else np.full(len(cells), 1 / len(cells))
    if len(cells) > _MOST_CELLS:
        chosen = np.random.default_rng(0).choice(len(cells), _MOST_CELLS, p=shares)
        cells, shares, _ = cells[chosen].merged(1 / _MOST_CELLS)
    inner = cells.inner_points
    centre = shares @ inner if mean is None else mean
    variances = shares @ (inner - centre) ** 2
    spread = np.diag(np.where(variances > 0, variances, 1)) if cov is None else cov
    for _ in range(_MOST_STEPS):
        _, d_mean, d_cov = PolytopeMass(cells, centre, spread, _POINTS)(centre, spread, shares)
        score = shares @ d_mean * (mean is None)
        change = (2 * d_cov - np.outer(score, score)) @ spread * (cov is None)
        sds, proposal = np.sqrt(np.diag(spread)), spread + 0.9 * spread @ change
        if score @ spread @ score + np.trace(change @ change) < 1e-5:
            break
        if np.linalg.cond(proposal / np.outer(sds, sds)) > _WORST_CONDITION:
            break
        centre, spread = centre + spread @ score, (proposal + proposal.T) / 2
    return centre, spread

"""How far a posterior's limits miss the coverage that they claim, in a location-scale model.

Under priors that are flat in the coefficients and in log sigma, limits have the right coverage if
the quantity's level sets are planes in the coefficients and sigma, as a quantile's are. Otherwise
their normal scores are off by the curvature of those sets, by the condition of Welch and Peers
(1963). For a lognormal mean from a dozen rows, that is one or two points of coverage.
"""

from collections.abc import Callable

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.results.uncertainty import Uncertainty

# The step of the second differences, in standard errors, of which there is one for each pair.
STEP, MOST_PARAMETERS = 0.03, 40
# Past this, the first term of an expansion is no guide.
MOST_SHIFT = 0.5


def score_shifts(
    known: Uncertainty, quantity: Callable[[Floats], Floats], slopes: Floats
) -> Floats:
    """Return what to take from each cell's normal scores. Sigma is the last parameter.

    `quantity` takes rows of parameters, and has these `slopes` along the columns of the root.
    """
    size, estimates = len(slopes), known.estimates
    if size > MOST_PARAMETERS:
        return np.zeros(slopes.shape[1])
    axes = STEP * known.root.T * np.append(np.ones(len(estimates) - 1), estimates[-1])
    first, second = np.triu_indices(size)
    moves = axes[first] + axes[second]
    values = quantity(estimates + np.vstack([0 * estimates, moves, -moves]))
    bends = np.empty((size, size, slopes.shape[1]))
    bends[first, second] = bends[second, first] = sum(np.split(values[1:] - values[0], 2)) / STEP**2
    own = np.diagonal(bends).T / 4
    hessians = (bends - own - own[:, None]) / 2
    errors = np.linalg.norm(slopes, axis=0)
    along = np.einsum("jc,jkc,kc->c", slopes / errors, hessians, slopes / errors)
    return np.nan_to_num((own.sum(axis=0) - along) / errors).clip(-MOST_SHIFT, MOST_SHIFT)

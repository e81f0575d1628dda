"""How much rows with extreme predictors count in the scale of the internal coordinates.

Such a row can hold nearly all of a column's variance and still say nothing of its coefficient: it
may lie far past a censoring limit, or be an outlier that the family ignores. Coordinates, tests of
flatness and default priors that were scaled by it would be wrong by orders of magnitude. So each
row has a *trust* between 0 and 1. It never enters the likelihood.
"""

import numpy as np

from coarse_pp.data.level_matrix import dense_part
from coarse_pp.data.types import Floats

# A value is extreme past this many median deviations from its column's median.
EXTREME = 10
# Extreme values are left alone unless they hold more than this share of their column's variance.
DOMINANT = 0.9


def least_trust(matrix: Floats, weights: Floats) -> Floats:
    """Return the trust under which no row counts for more than a barely extreme one."""
    trust = np.ones(len(weights))
    for column in dense_part(matrix).T if len(matrix) > 1 else ():
        # Distinct values, so that neither weights nor a column of mostly zeros matter.
        if len(values := np.unique(column)) < 3:
            continue
        middle = values[len(values) // 2]
        reach = EXTREME * np.partition(np.abs(values - middle), len(values) // 2)[len(values) // 2]
        if max(middle - values[0], values[-1] - middle) > reach:
            own = (reach / np.maximum(np.abs(column - middle), reach)) ** 2
            squares = weights * ((column - middle) / reach) ** 2
            if squares @ own < (1 - DOMINANT) * squares.sum():
                trust = np.minimum(trust, own)
    return trust.clip(1e-200)


def earned_trust(curvatures: Floats, weights: Floats, least: Floats) -> Floats:
    """Trust a row as far as its log-likelihood bends like that of the others."""
    curvatures = np.abs(np.nan_to_num(curvatures, posinf=0, neginf=0))
    typical = np.average(curvatures, weights=weights * least)
    return np.clip(curvatures / max(typical, 1e-300), least, 1)

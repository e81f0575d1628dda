"""Each row as a mixture of a few intervals: its log mass and derivatives, from theirs.

The intervals lie flat, and those of a row run from its entry of `starts` to the next. Each belongs
to one of the `components`. Arrays of the components' shares end in an axis of rows, or of length 1.
"""

import math

import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.jit import kernel


@kernel()
def mix(
    own: NDArray, components: NDArray, starts: NDArray, log_shares: NDArray, share_slopes: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the rows' log masses and slopes, and the chance of each interval given its row.

    `own` has the intervals' log masses and slopes. `share_slopes` has those of the log shares in
    further parameters, shaped (parameters, components, rows or 1).
    """
    size, further = len(own), len(share_slopes)
    rows, chances = np.zeros((size + further, len(starts) - 1)), np.zeros(own.shape[1])
    for row in range(len(starts) - 1):
        first, end = starts[row], starts[row + 1]
        column = row if log_shares.shape[1] > 1 else 0
        top, total = -math.inf, 0.0
        for at in range(first, end):
            chances[at] = own[0, at] + log_shares[components[at], column]
            top = top if chances[at] <= top or math.isnan(top) else chances[at]
        for at in range(first, end):
            chances[at] = 1.0 if chances[at] == top else math.exp(chances[at] - top)
            total += chances[at]
        rows[0, row] = top if total == 1 else top + math.log(total)
        for at in range(first, end):
            chances[at] /= total
            if chances[at] > 0:  # An impossible interval may have no slopes.
                for j in range(1, size):
                    rows[j, row] += chances[at] * own[j, at]
                for j in range(further):
                    rows[size + j, row] += chances[at] * share_slopes[j, components[at], column]
    return rows, chances


@kernel()
def bend(
    own: NDArray,
    own_bends: NDArray,
    components: NDArray,
    starts: NDArray,
    share_slopes: NDArray,
    chances: NDArray,
    means: NDArray,
    moving: int,
) -> NDArray:
    """Return the derivatives of the rows' slopes, `means`, in one parameter.

    They are the mean of the intervals' own, plus the covariance of the intervals' slopes. Each
    further parameter must be the logit of a factor of the shares, or of 1 minus that factor.
    """
    size, further = len(own), len(share_slopes)
    rows = np.zeros((size + further, len(starts) - 1))
    for row in range(len(starts) - 1):
        column = row if share_slopes.shape[2] > 1 else 0
        for at in range(starts[row], starts[row + 1]):
            chance, component = chances[at], components[at]
            if not chance > 0:
                continue
            if moving < size:
                slope = own[moving, at]
                for j in range(size):
                    rows[j, row] += chance * own_bends[j, at]
            else:
                slope = share_slopes[moving - size, component, column]
                rows[moving, row] -= chance * abs(slope) * (1 - abs(slope))
            gap = chance * (slope - means[moving, row])
            for j in range(size):
                rows[j, row] += gap * own[j, at]
            for j in range(further):
                rows[size + j, row] += gap * share_slopes[j, component, column]
    return rows

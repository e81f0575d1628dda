"""Each row as a mixture of a few intervals: its log mass and derivatives, from theirs.

The intervals lie flat, each with its entry of `rows`, which rise, and of `components`. Arrays of
the components' shares end in an axis of rows, or of length 1. No loop runs over a row's intervals,
since the processor could not predict its end.
"""

import math

import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.jit import helper, kernel
from coarse_pp.kernels.special import exp_and_expm1, log


@helper
def _spread(shares: NDArray, rows: NDArray, components: NDArray, out: NDArray) -> NDArray:
    """Give each interval its entry of an array shaped (components, rows or 1)."""
    stride = np.uintp(shares.shape[1] > 1)
    for at in range(len(rows)):
        out[at] = shares[np.uintp(components[at]), stride * np.uintp(rows[at])]
    return out


@helper
def _add(out: NDArray, rows: NDArray, weights: NDArray, values: NDArray) -> None:
    """Add weighted values to their rows. An impossible interval has no weight, and may have NaN."""
    for at in range(len(rows)):
        term = weights[at] * values[at]
        out[np.uintp(rows[at])] += term if weights[at] != 0 else 0.0


@kernel()
def mix(
    own: NDArray, rows: NDArray, components: NDArray, log_shares: NDArray, share_slopes: NDArray
) -> tuple[NDArray, NDArray]:
    """Return the rows' log masses and slopes, and the chance of each interval given its row.

    `own` has the intervals' log masses and slopes. `share_slopes` has those of the log shares in
    further parameters, shaped (parameters, components, rows or 1).
    """
    size, count = len(rows), rows[-1] + 1 if len(rows) else 0
    found, totals = np.zeros((len(own) + len(share_slopes), count)), np.zeros(count)
    tops, spare = np.full(count, -math.inf), np.empty(size)
    chances = _spread(log_shares, rows, components, np.empty(size))
    for at in range(size):
        chances[at] += own[0, at]
        row = np.uintp(rows[at])
        tops[row] = chances[at] if chances[at] > tops[row] else tops[row]
    for at in range(size):
        chances[at] -= tops[np.uintp(rows[at])]
    for at in range(size):
        chances[at] = exp_and_expm1(chances[at])[0]
    for at in range(size):
        totals[np.uintp(rows[at])] += chances[at]
    for at in range(count):
        total = max(totals[at], 1.0)
        found[0, at], totals[at] = tops[at] + log(total), 1 / total
    for at in range(size):
        chances[at] *= totals[np.uintp(rows[at])]
    for j in range(1, len(own)):
        _add(found[j], rows, chances, own[j])
    for j in range(len(share_slopes)):
        _add(found[len(own) + j], rows, chances, _spread(share_slopes[j], rows, components, spare))
    return found, chances


@kernel()
def bend(
    slopes: NDArray, own: NDArray, rows: NDArray, chances: NDArray, means: NDArray, moving: int
) -> NDArray:
    """Return the derivatives of the rows' slopes, `means`, in the `moving` parameter.

    They are the covariance of the intervals' `slopes`, plus the mean of the intervals' `own`
    derivatives. Those are of the first slopes if it is among them, and otherwise only of its own.
    """
    found, gaps = np.zeros(means.shape), np.empty(len(rows))
    for at in range(len(rows)):
        gap = chances[at] * (slopes[moving, at] - means[moving, np.uintp(rows[at])])
        gaps[at] = gap if chances[at] != 0 else 0.0
    for j in range(len(slopes)):
        _add(found[j], rows, gaps, slopes[j])
    for j in range(len(own)):
        _add(found[j if moving < len(own) else moving], rows, chances, own[j])
    return found

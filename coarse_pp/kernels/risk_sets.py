"""Sums over the risk sets of a partial likelihood.

The event times of all strata are numbered in order. A row is at risk at those from its `start` up
to, but not at, its `stop`. If it has an event, that is at the last of them. Each time's sums are
divided by the exponential of its `shift`, so that no predictor can overflow.

The kernels fill arrays from NumPy, whose large pages are much quicker to touch than Numba's own.
"""

import math

import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.jit import kernel

# A shift moves only when a predictor passes it by this much.
SLACK = 20.0
# Efron's terms are summed in blocks of this share of those that are left, by Gauss's rule.
BLOCK = 0.004


@kernel()
def risk_sums(
    eta: NDArray,
    weights: NDArray,
    columns: NDArray,
    is_event: NDArray,
    start: NDArray,
    stop: NDArray,
    entries: NDArray,
    out: tuple[NDArray, NDArray, NDArray, NDArray],
) -> None:
    """Find each row's risk, and each time's shift and sums over those at risk and its events.

    The sums are of the weighted risk, and then of its products with each of the `columns`. Rows
    are sorted by `stop`, and `entries` sorts them by `start`. Each is at risk at some time.
    """
    (risks, shifts, totals, dying), (width, count) = out, out[2].shape
    sums = np.zeros(width)
    row, entry, at_risk, shift = len(eta) - 1, len(eta) - 1, 0, -math.inf
    for time in range(count - 1, -1, -1):
        last, gone = entry, 0
        while entry >= 0 and start[entries[entry]] > time:
            entry, gone = entry - 1, gone + 1
        at_risk -= gone
        if not at_risk:
            sums[:], shift = 0.0, -math.inf
        for place in range(entry + 1, last + 1 if at_risk else 0):
            i = entries[place]
            risk = weights[i] * math.exp(eta[i] - shift)
            sums[0] -= risk
            for j in range(1, width):
                sums[j] -= risk * columns[j - 1, i]
        first, top = row, -math.inf
        while row >= 0 and stop[row] > time:
            top, row = max(top, eta[row]), row - 1
        if top > shift + SLACK:
            for j in range(width):
                sums[j] *= math.exp(shift - top)
            shift = top
        for i in range(row + 1, first + 1):
            risks[i] = math.exp(eta[i] - shift)
            for j in range(width):
                part = weights[i] * risks[i] * (columns[j - 1, i] if j else 1.0)
                sums[j] += part
                if is_event[i]:
                    dying[j, time] += part
        at_risk, shifts[time] = at_risk + first - row, shift
        for j in range(width):
            totals[j, time] = sums[j]


@kernel()
def tied_sums(
    totals: NDArray, dying: NDArray, ties: NDArray, events: NDArray, out: NDArray
) -> None:
    """Sum over each time's tied events, of which the jth has lost a share f = j / ties of `dying`.

    With d for the risk that is left, the sums are of log d, 1 / d and f / d, and of 1, f and f**2
    over d**2. Each event counts by the mean weight.
    """
    for time in range(len(ties)):
        count, each, done = ties[time], 1 / ties[time], 0.0
        while done < count:
            size = max(math.floor(BLOCK * (count - done)), 1.0)
            nodes, reach = (1, 0.0) if size == 1 else (2, math.sqrt((size * size - 1) / 12))
            weight = events[time] * each * (size / 2 if nodes == 2 else 1.0)
            for node in range(nodes):
                f = (done + (size - 1) / 2 + (2 * node - 1) * reach) * each
                inverse = 1 / (totals[time] - f * dying[time])
                once, twice = weight * inverse, weight * inverse * inverse
                out[0, time] -= weight * math.log(inverse)
                out[1, time] += once
                out[2, time] += once * f
                out[3, time] += twice
                out[4, time] += twice * f
                out[5, time] += twice * f * f
            done += size


@kernel()
def exposures(
    rates: NDArray,
    spared: NDArray,
    eta: NDArray,
    risks: NDArray,
    shifts: NDArray,
    is_event: NDArray,
    start: NDArray,
    stop: NDArray,
    is_fresh: NDArray,
    out: NDArray,
) -> None:
    """Sum a rate over each row's times at risk, less what is `spared` at its event, times its risk.

    A time `is_fresh` if nobody who is at risk then was so before. The `rates` are overwritten.
    """
    sums = rates
    for time in range(len(rates)):
        if not is_fresh[time]:
            fall = shifts[time] - shifts[time - 1]
            sums[time] += sums[time - 1] * (math.exp(fall) if fall else 1.0)
    for i in range(len(eta)):
        out[i] = risks[i] * (sums[stop[i] - 1] - is_event[i] * spared[stop[i] - 1])
        if not is_fresh[start[i]]:
            out[i] -= math.exp(eta[i] - shifts[start[i] - 1]) * sums[start[i] - 1]

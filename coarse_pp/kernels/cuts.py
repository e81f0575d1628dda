"""The chain rule from the two ends of an ordinal answer to the parameters of all cut points.

Level j, counted from 0, lies between the edges j and j + 1, of which the outer ones are infinite.
The edges, mu and sigma may have one column for all rows.
"""

import math

from numpy.typing import NDArray

from coarse_pp.kernels.jit import kernel


@kernel()
def cut_ends(
    lower: NDArray, upper: NDArray, edges: NDArray, places: NDArray, ends: NDArray
) -> None:
    """Find the `places` of each row's edges, and their values. With no width, they are reversed."""
    last, is_many = len(edges) - 1, edges.shape[1] > 1
    for i in range(len(lower)):
        places[0, i] = below = math.ceil(min(max(lower[i], 0.0), last))
        places[1, i] = above = math.floor(min(max(upper[i] + 1, 0.0), last))
        a, b = edges[below, i * is_many], edges[above, i * is_many]
        ends[0, i], ends[1, i] = a if a < b else 1.0, b if a < b else 0.0


@kernel()
def standardise(ends: NDArray, mu: NDArray, sigma: NDArray, masses: NDArray, out: NDArray) -> None:
    """Standardise the `ends`, with 0 for an open one, and fill `out` with the slopes in them.

    Those follow from the slopes in mu and sigma, which move both ends and stretch them.
    """
    many_mu, many_sigma = len(mu) > 1, len(sigma) > 1
    for i in range(ends.shape[1]):
        m, s = mu[i] if many_mu else mu[0], sigma[i] if many_sigma else sigma[0]
        a, b, both = (ends[0, i] - m) / s, (ends[1, i] - m) / s, -masses[1, i] * s
        in_b = -(a * both + masses[2, i] * s) * s / (ends[1, i] - ends[0, i])
        out[1, i] = in_b = in_b if a > -math.inf else both
        out[0, i] = both - in_b
        ends[0, i], ends[1, i] = a if a > -math.inf else 0.0, b if b < math.inf else 0.0


@kernel()
def cut_slopes(places: NDArray, weights: NDArray, slopes: NDArray, out: NDArray) -> None:
    """Turn slopes in the two ends into those in the parameters, whose `weights` give the edges."""
    for j in range(len(out)):
        own = weights[:, j].copy()
        for i in range(places.shape[1]):
            out[j, i] = slopes[0, i] * own[places[0, i]] + slopes[1, i] * own[places[1, i]]

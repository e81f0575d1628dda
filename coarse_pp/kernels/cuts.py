"""The chain rule from the two ends of an ordinal answer to the parameters of all cut points.

A row's levels run from `lower` to `upper`, counted from 0. Level j lies between the edges j and
j + 1, of which the outer ones are infinite. Any array may have one column for all rows.
"""

import math

from numpy.typing import NDArray

from coarse_pp.kernels.jit import inlined, kernel


@inlined
def _edges(lower: float, upper: float, last: int) -> tuple[int, int]:
    return math.ceil(min(max(lower, 0.0), last)), math.floor(min(max(upper + 1, 0.0), last))


@kernel()
def cut_ends(lower: NDArray, upper: NDArray, edges: NDArray, out: NDArray) -> None:
    """Fill `out` with each row's two ends. Those of a row with no width are reversed."""
    last, is_many = len(edges) - 1, edges.shape[1] > 1
    for i in range(len(lower)):
        below, above = _edges(lower[i], upper[i], last)
        a, b = edges[below, i * is_many], edges[above, i * is_many]
        out[0, i], out[1, i] = (a, b) if a < b else (1.0, 0.0)


@kernel()
def cut_slopes(
    lower: NDArray,
    upper: NDArray,
    weights: NDArray,
    in_lower: NDArray,
    in_upper: NDArray,
    out: NDArray,
) -> None:
    """Turn slopes in the two ends into those in the parameters, whose `weights` give the edges."""
    last = len(weights) - 1
    for i in range(len(lower)):
        below, above = _edges(lower[i], upper[i], last)
        for j in range(len(out)):
            out[j, i] = in_lower[i] * weights[below, j] + in_upper[i] * weights[above, j]

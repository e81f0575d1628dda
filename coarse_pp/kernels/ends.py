"""The derivatives of a standard interval's log mass in its ends, without loss of digits."""

import math
from collections.abc import Callable
from functools import cache

from numpy.typing import NDArray

from coarse_pp.kernels.derivatives import _heights_and_gaps
from coarse_pp.kernels.interval import Recipe
from coarse_pp.kernels.jit import kernel


@cache
def ends_kernel(recipe: Recipe) -> Callable[..., None]:
    """Compile the kernel that takes the log masses and their slopes in mu, for a law with no shape.

    It fills `out` with the slope at each end, the bend at each end, and their tie. An exact value
    has only a first end.
    """
    law = recipe.law

    @kernel(variant=recipe.fingerprint)
    def fill(a: NDArray, b: NDArray, logs: NDArray, pulls: NDArray, out: NDArray) -> None:
        for i in range(len(a)):
            if logs[i] == -math.inf:
                continue
            if a[i] == b[i]:
                out[0, i], out[2, i] = -pulls[i], -law.bend(a[i], 0.0)
            elif b[i] - a[i] < math.inf:
                found = _heights_and_gaps(law, 0.0, a[i], b[i], b[i] - a[i], logs[i], -pulls[i])
                if found[0] > 0:
                    out[0, i], out[2, i] = -found[0], max(-found[0] * found[2], 0.0)
                if found[1] > 0:
                    out[1, i], out[3, i] = found[1], max(found[1] * found[3], 0.0)
                out[4, i] = -out[0, i] * out[1, i]
            elif pulls[i]:  # With one end open, the other has the whole slope.
                side = int(b[i] < math.inf)
                slope = law.density(b[i] if side else a[i], 0.0)[1]
                out[side, i], out[2 + side, i] = -pulls[i], max(pulls[i] * (pulls[i] + slope), 0.0)

    return fill

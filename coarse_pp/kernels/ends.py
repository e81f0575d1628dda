"""The derivatives of a standard interval's log mass in its ends, without loss of digits."""

import math
from collections.abc import Callable
from functools import cache

from numpy.typing import NDArray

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
                continue
            for side, sign, end in ((0, -1.0, a[i]), (1, 1.0, b[i])):
                if abs(end) < math.inf:
                    density, slope, _ = law.density(end, 0.0)
                    # With one end open, the other has the whole slope.
                    is_alone = b[i] - a[i] == math.inf
                    out[side, i] = -pulls[i] if is_alone else sign * math.exp(density - logs[i])
                    if out[side, i]:
                        out[2 + side, i] = max(-out[side, i] * (pulls[i] + slope), 0.0)
            out[4, i] = -out[0, i] * out[1, i]

    return fill

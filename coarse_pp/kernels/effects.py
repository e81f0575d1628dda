"""Group effects from their standard scores in a normal approximation, and the reverse pass.

A level's effects are ``root @ white``, where `white` is N(0, I) a priori. Its data are replaced by
the quadratic ``strength * (pull @ effects - effects @ block @ effects / 2)``, under which `white`
is normal with a covariance of ``inverse.T @ inverse``.
"""

import math

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.kernels.jit import helper, kernel


@kernel()
def place(
    root: Floats, blocks: Floats, pulls: Floats, strength: float, scores: Floats
) -> tuple[Floats, float, tuple[Floats, Floats, Floats]]:
    """Return the effects, the log of their prior density per unit of score, and the workings."""
    levels, size = scores.shape
    effects, means, white = np.zeros((3, levels, size))
    inverses, log_density = np.zeros((levels, size, size)), 0.0
    precision, pull, scaled = np.empty((size, size)), np.empty(size), np.empty(size)
    product = np.empty((size, size))
    for j in range(levels):
        _times_root(blocks, j, root, product)
        for a in range(size):
            pull[a] = 0.0
            for b in range(size):
                pull[a] += strength * pulls[j, b] * root[b, a]
                precision[a, b] = a == b
                for c in range(a, size):
                    precision[a, b] += strength * root[c, a] * product[c, b]
        _invert_cholesky(precision, inverses, j)
        for a in range(size):
            scaled[a] = 0.0
            for b in range(a + 1):
                scaled[a] += inverses[j, a, b] * pull[b]
            for b in range(a + 1):
                means[j, b] += inverses[j, a, b] * scaled[a]
                white[j, b] += inverses[j, a, b] * (scaled[a] + scores[j, a])
        for a in range(size):
            log_density += math.log(inverses[j, a, a]) - white[j, a] ** 2 / 2
            for b in range(a + 1):
                effects[j, a] += root[a, b] * white[j, b]
    return effects, log_density, (inverses, means, white)


@kernel()
def pull_back_placing(
    root: Floats,
    blocks: Floats,
    pulls: Floats,
    strength: float,
    scores: Floats,
    workings: tuple[Floats, Floats, Floats],
    in_effects: Floats,
) -> tuple[Floats, Floats, float, Floats]:
    """Return slopes in the root, pulls, log strength and scores, the log density's included."""
    (levels, size), (inverses, means, white) = scores.shape, workings
    in_pulls, in_scores = np.zeros((2, levels, size))
    in_root, in_strength = np.zeros((size, size)), 0.0
    in_precision, in_white, in_pull = np.empty((size, size)), np.empty(size), np.empty(size)
    product = np.empty((size, size))
    for j in range(levels):
        for a in range(size):
            in_white[a], in_pull[a] = -white[j, a], 0.0
            for b in range(a, size):
                in_white[a] += in_effects[j, b] * root[b, a]
            for b in range(a + 1):
                in_scores[j, a] += inverses[j, a, b] * in_white[b]
            for b in range(a + 1):
                in_pull[b] += inverses[j, a, b] * in_scores[j, a]
        for c in range(size):
            for b in range(size):
                product[c, b] = 0.0
                # The derivative of a Cholesky factor takes a lower triangle, and half its diagonal.
                for d in range(b, c + 1):
                    inner = scores[j, c] * in_scores[j, d]
                    product[c, b] += ((inner + 1) / 2 if c == d else inner) * inverses[j, d, b]
        for a in range(size):
            for b in range(size):
                in_precision[a, b] = -in_pull[a] * means[j, b]
                for c in range(a, size):
                    in_precision[a, b] -= inverses[j, c, a] * product[c, b]
        _times_root(blocks, j, root, product)
        for a in range(size):
            for b in range(a + 1):
                through_pull, through_block = strength * pulls[j, a] * in_pull[b], 0.0
                for d in range(size):
                    both = in_precision[d, b] + in_precision[b, d]
                    through_block += strength * product[a, d] * both
                in_root[a, b] += in_effects[j, a] * white[j, b] + through_pull + through_block
                in_strength += root[a, b] * (through_pull + through_block / 2)
                in_pulls[j, a] += strength * root[a, b] * in_pull[b]
    return in_root, in_pulls, in_strength, in_scores


@helper
def _times_root(blocks: Floats, j: int, root: Floats, product: Floats) -> None:
    """Write ``blocks[j] @ root`` to `product`, for a lower triangular root."""
    for a in range(len(root)):
        for b in range(len(root)):
            product[a, b] = 0.0
            for c in range(b, len(root)):
                product[a, b] += blocks[j, a, c] * root[c, b]


@helper
def _invert_cholesky(matrix: Floats, inverses: Floats, j: int) -> None:
    """Factor a matrix in place, and write the inverse of its lower factor to ``inverses[j]``."""
    for a in range(len(matrix)):
        for b in range(a + 1):
            for c in range(b):
                matrix[a, b] -= matrix[a, c] * matrix[b, c]
            matrix[a, b] = math.sqrt(matrix[a, a]) if a == b else matrix[a, b] / matrix[b, b]
        inverses[j, a, a] = 1 / matrix[a, a]
        for b in range(a):
            for c in range(b, a):
                inverses[j, a, b] -= matrix[a, c] * inverses[j, c, b] / matrix[a, a]

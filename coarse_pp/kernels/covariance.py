"""Covariance matrices from unbounded numbers.

The numbers are the logs of the standard deviations and then, unless the matrix is diagonal, the
inverse hyperbolic tangents of the partial correlations, column by column: that of i and j is
given the coordinates before j. Any values give a valid matrix. The partial correlations of the
first coordinate are its plain correlations.
"""

import math

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.kernels.jit import kernel


@kernel()
def cholesky_from(working: Floats, size: int) -> Floats:
    """Return the covariance's lower Cholesky factor."""
    root, at = np.zeros((size, size)), size
    for row in range(size):
        root[row, row] = math.exp(working[row])  # What the earlier columns have left of the row.
    for column in range(size if len(working) > size else 0):
        for row in range(column + 1, size):
            root[row, column] = root[row, row] * math.tanh(working[at])
            root[row, row] /= math.cosh(working[at])
            at += 1
    return root


@kernel()
def pull_back_cholesky(working: Floats, slopes: Floats) -> Floats:
    """Turn slopes in the factor's entries into slopes in `working`."""
    size, at = len(slopes), len(working)
    root, found, left_over = cholesky_from(working, size), np.zeros(at), np.empty(size)
    for row in range(size):
        found[row], left_over[row] = slopes[row, row] * root[row, row], root[row, row]
    for column in range(size - 1 if at > size else -1, -1, -1):
        for row in range(size - 1, column, -1):
            at -= 1
            stretch = math.cosh(working[at])
            direct = slopes[row, column] * left_over[row] / stretch
            found[at] = direct - math.tanh(working[at]) * found[row]
            found[row] += slopes[row, column] * root[row, column]
            left_over[row] *= stretch
    return found


def sds_and_correlations(roots: Floats) -> tuple[Floats, Floats]:
    """Describe the covariances that are the products of `roots` with their transposes."""
    sds = np.linalg.norm(roots, axis=-1)
    rows = roots / np.where(sds > 0, sds, 1)[..., None]
    return sds, rows @ rows.mT

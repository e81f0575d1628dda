"""The curvature of a likelihood in the levels of a step function, which is sparse."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.linalg import LinAlgError
from scipy import sparse
from scipy.linalg import cho_solve_banded, cholesky_banded
from scipy.sparse.linalg import LinearOperator, cg, splu

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import ConvergenceError
from coarse_pp.kernels.chain import merge_ties

# The multiplications that a factor may cost. It takes in as wide a band as that allows.
BUDGET = 2e7
# The shares of a curvature's negative part to try. Reflected, it is positive definite.
DAMPINGS = (1.0, 0.999, 0.99, 0.9, 0.5, -0.1, -1.0)
MOST_DROPS = 50
UNSETTLED = "The search for the baseline did not converge."


class Links(NamedTuple):
    """The matrix of the form ``sum(ties * (x[right] - x[left])**2) + sum(grounds * x**2)``."""

    left: Indices
    right: Indices
    ties: Floats
    grounds: Floats

    def times(self, values: Floats) -> Floats:
        """Multiply a vector. Differences come first, since an exact time's tie is very strong."""
        pulls, size = self.ties * (values[self.right] - values[self.left]), len(values)
        both = np.bincount(self.right, pulls, size) - np.bincount(self.left, pulls, size)
        return self.grounds * values + both

    def diagonal(self) -> Floats:
        """Return the diagonal."""
        ends = (np.bincount(each, self.ties, len(self.grounds)) for each in self[:2])
        return self.grounds + sum(ends)

    def damped(self, share: float) -> "Links":
        """Keep only a share of the negative grounds."""
        return self._replace(grounds=np.maximum(self.grounds, share * self.grounds) + 1e-14)

    def solver(self, basis: sparse.csr_array) -> Callable[[Floats], Floats]:
        """Return what divides a vector by the matrix, if the levels move only within a basis."""
        rises = basis[self.right] - basis[self.left]
        matrix = rises.T * self.ties @ rises + basis.T * self.grounds @ basis
        factor = splu(sparse.csc_array(matrix + 1e-10 * sparse.eye_array(basis.shape[1])))
        return lambda values: basis @ factor.solve(values @ basis)

    def merged(self, blocks: Indices) -> "Links":
        """Return the matrix for levels that move together, in these rising blocks."""
        left, right, ties = merge_ties(self.left, self.right, self.ties, blocks)
        return Links(left, right, ties, np.bincount(blocks, self.grounds))


class Network:
    """Solves with a matrix by conjugate gradients, helped by the Cholesky factor of its band.

    Strong ties join levels that are close, so the band holds nearly all of the matrix.

    Raises
    ------
    LinAlgError
        If the matrix is not positive definite.
    """

    def __init__(self, links: Links) -> None:
        self.links, self.size, spans = links, len(links.grounds), links.right - links.left
        width = min(int(spans.max(initial=0)), max(int((BUDGET / self.size) ** 0.5), 2))
        band, near = np.zeros((width + 1, self.size), order="F"), spans <= width
        band[0], band[spans[near], links.left[near]] = links.diagonal(), -links.ties[near]
        self.factor = cholesky_banded(band, lower=True, overwrite_ab=True, check_finite=False)
        self.is_exact = bool(near.all())

    @classmethod
    def of(cls, links: Links) -> "Network":
        """Factor a curvature, with as much of its negative part as leaves it positive definite."""
        for share in DAMPINGS:
            with suppress(LinAlgError):
                return cls(links.damped(share))
        raise ConvergenceError(UNSETTLED)

    def solve(self, values: Floats) -> Floats:
        """Divide a vector by the matrix."""
        if self.is_exact:
            return self._roughly(values)
        whole, rough = self._operators
        return cg(whole, values, self._roughly(values), rtol=1e-8, maxiter=100, M=rough)[0]

    def _roughly(self, values: Floats) -> Floats:
        return cho_solve_banded((self.factor, True), values, check_finite=False)

    @cached_property
    def _operators(self) -> list[LinearOperator]:
        shape = self.size, self.size
        return [LinearOperator(shape, f, dtype=float) for f in (self.links.times, self._roughly)]


def rising_move(
    links: Links, slopes: Floats, levels: Floats, may_fall: Mask, is_hasty: bool
) -> Floats:
    """Climb a quadratic, while dropping the rises between levels that would turn negative.

    If it `is_hasty` it drops them all at once, which is quick and usually right. Otherwise it drops
    the first that it meets on the way, and so never goes down.
    """
    has_rise, reached = np.ones(len(levels), bool), np.zeros(len(levels))
    for _ in range(MOST_DROPS):
        blocks = np.cumsum(has_rise) - 1
        move = levels[has_rise][blocks] - levels
        network = Network.of(links if has_rise.all() else links.merged(blocks))
        move += network.solve(np.bincount(blocks, slopes - links.times(move)))[blocks]
        before, after = (np.diff(levels + each, prepend=0) for each in (reached, move))
        if not (falls := has_rise & may_fall & (after < 0)).any():
            return move
        shares = np.where(falls, before.clip(0) / (before.clip(0) - after), 1)
        reached += shares.min() * (move - reached)
        has_rise &= ~falls if is_hasty else shares > shares.min()
    return reached

"""Pieces of internal coordinates that several kinds of model share."""

from collections.abc import Collection, Iterable
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.types import Floats
from coarse_pp.inference.target import Parameters
from coarse_pp.kernels.covariance import cholesky_from, pull_back_cholesky


def slices(sizes: Iterable[int], start: int = 0) -> list[slice]:
    """Return the places of parts that are laid end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(map(int, sizes), initial=start))]


def correlation_matrix(correlations: ArrayLike, size: int) -> Floats:
    """Lay out correlations that are listed pair by pair along the last axis, or else left out."""
    values = np.asarray(correlations)
    above = np.zeros((*values.shape[:-1], size, size))
    if values.size:
        above[..., *np.triu_indices(size, 1)] = values
    return above + above.mT + np.eye(size)


def partial_correlations(matrix: Floats) -> list[Floats]:
    """List, pair by pair, the correlation of i and j given the coordinates before both."""
    found: list[Floats] = []
    while matrix.shape[-1] > 1:
        first = matrix[..., 1:, :1]
        found += list(np.moveaxis(first[..., 0], -1, 0))
        matrix = standardised(matrix[..., 1:, 1:] - first * first.mT)[1]
    return found


def standardised(cov: Floats) -> tuple[Floats, Floats]:
    """Return standard deviations and correlations, which are 0 for what does not vary."""
    sds = np.sqrt(np.linalg.diagonal(cov).clip(0))
    units = np.where(sds > 0, sds, np.inf)
    scaled = (cov / units[..., None] / units[..., None, :]).clip(-1, 1)
    return sds, np.where(np.eye(cov.shape[-1], dtype=bool), 1, scaled)


class CovarianceCoordinates:
    """Steps from these `values` of `size` sds, and of their partial correlations if they have any.

    The order is that of `kernels.covariance`. The `names` that are `fixed` get no coordinate.
    """

    def __init__(self, names: list[str], values: list, size: int, fixed: Collection[str]) -> None:
        self.size, self.free = size, np.array([name not in fixed for name in names], dtype=bool)
        links = ["log"] * size + ["atanh"] * (len(names) - size)
        shift = Parameters.plain(names, links).unlinked(np.array(values))
        self.parameters = Parameters(names, np.eye(len(names))[:, self.free], shift, links)

    @property
    def free_names(self) -> list[str]:
        """What each coordinate stands for. Only the first column's correlations are plain ones."""
        names, plain = self.parameters.names, 2 * self.size - 1
        return [
            f"partial {names[at]}" if at >= plain else names[at] for at in np.flatnonzero(self.free)
        ]

    @property
    def free_parameters(self) -> Parameters:
        """What the priors are on."""
        every, free = self.parameters, self.free
        links = np.array(every.links)[free].tolist()
        return Parameters(self.free_names, every.matrix[free], every.shift[free], links)

    def root(self, point: Floats) -> Floats:
        """Return the covariance's Cholesky factor."""
        return cholesky_from(self.parameters.working(point), self.size)

    def pull_back(self, point: Floats, slopes: Floats) -> Floats:
        """Turn slopes in the entries of `root` into slopes in the coordinates."""
        return pull_back_cholesky(self.parameters.working(point), slopes)[self.free]

"""Pieces of internal coordinates that several kinds of model share."""

from collections.abc import Collection, Iterable
from itertools import accumulate, pairwise

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.target import Parameters
from coarse_pp.kernels.covariance import cholesky_from, pull_back_cholesky


def slices(sizes: Iterable[int], start: int = 0) -> list[slice]:
    """Return the places of parts that are laid end to end."""
    return [slice(*ends) for ends in pairwise(accumulate(map(int, sizes), initial=start))]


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

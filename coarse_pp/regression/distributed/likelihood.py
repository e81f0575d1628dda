"""The log-likelihood of every partition, of which only sums leave the workers."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.distributed.partitions import Partitions
from coarse_pp.regression.large import Blocks
from coarse_pp.regression.likelihood import Likelihood

# A scheduler takes longer than the sums of a modest table. So one of up to so many numbers (160 MB)
# comes to the user's process once a search, or NUTS, has taken more passes than is usual.
MOST_FETCHED, USUAL_PASSES = 20_000_000, 12


class Summed:
    """A `Target` over partitions that each hold a `Regression`, in a sample's coordinates."""

    def __init__(self, partitions: Partitions, rows: int, sample: Sequence[Basis]) -> None:
        # The coordinates travel with every task, so the sample's rows are left behind.
        light = [_without_rows(basis) for basis in sample]
        self.blocks = partitions.then(lambda regression: Blocks(regression, light))
        self.cells = rows * (4 + sum(basis.size for basis in sample))
        self.passes, self.fetched = 0, list[Blocks]()

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        values, gradients = zip(*self._gather(lambda each: each(point)), strict=True)
        return float(np.sum(values)), np.sum(gradients, axis=0)

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        return np.sum(self._gather(lambda each: each.hessian(point)), axis=0)

    def at_each(self, points: Floats) -> Floats:
        """Return the value at each of many points, from one pass."""
        found = self.blocks.gather(lambda each: sum(values_at(part, points) for part in each.parts))
        return np.sum(found, axis=0)

    def _gather(self, step: Callable[[Blocks], Any]) -> list[Any]:
        self.passes += 1
        if self.passes > USUAL_PASSES and self.cells <= MOST_FETCHED and not self.fetched:
            self.fetched = self.blocks.gather(lambda each: each)
        return list(map(step, self.fetched)) or self.blocks.gather(step)


@np.errstate(all="ignore")
def values_at(likelihood: Likelihood, points: Floats) -> Floats:
    """Return the log-likelihood of rows in memory at each of many points."""
    family, sets, weights = likelihood.family, likelihood.sets, likelihood.weights
    values = (family.natural(likelihood.predictors(point)) for point in points)
    return np.array([family.masses(sets, each)[0] @ weights for each in values])


def _without_rows(basis: Basis) -> Basis:
    light, predictor = copy(basis), basis.predictor
    light.predictor = predictor._replace(matrix=predictor.matrix[:1], offset=predictor.offset[:1])
    for name in ("columns", "base", "offset", "shares"):
        setattr(light, name, getattr(basis, name)[:1])
    return light

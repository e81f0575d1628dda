"""The log-likelihood of every partition, of which only sums leave the workers."""

from collections.abc import Sequence
from copy import copy

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.distributed.partitions import Partitions
from coarse_pp.regression.large import Blocks


class Summed:
    """A `Target` over partitions that each hold a `Regression`, in a sample's coordinates."""

    def __init__(self, partitions: Partitions, sample: Sequence[Basis]) -> None:
        # The coordinates travel with every task, so the sample's rows are left behind.
        light = [_without_rows(basis) for basis in sample]
        self.blocks = partitions.then(lambda regression: Blocks(regression, light))

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        values, gradients = zip(*self.blocks.gather(lambda each: each(point)), strict=True)
        return float(np.sum(values)), np.sum(gradients, axis=0)

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        return np.sum(self.blocks.gather(lambda each: each.hessian(point)), axis=0)


def _without_rows(basis: Basis) -> Basis:
    light, predictor = copy(basis), basis.predictor
    light.predictor = predictor._replace(matrix=predictor.matrix[:1], offset=predictor.offset[:1])
    for name in ("columns", "base", "offset", "shares"):
        setattr(light, name, getattr(basis, name)[:1])
    return light

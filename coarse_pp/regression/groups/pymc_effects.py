"""Group effects in a regression's PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform
from pytensor.tensor import TensorVariable

from coarse_pp.regression.groups.spread import Spread


class Whitened(Transform):
    """Samples a zero-mean MvNormal as independent standard normals: the non-centred form."""

    name = "whitened"
    ndim_supp = 1

    def forward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map effects to their scores."""
        return pt.linalg.solve_triangular(self._root(inputs), value.T, lower=True).T

    def backward(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Map scores to effects."""
        return value @ self._root(inputs).T

    def log_jac_det(self, value: TensorVariable, *inputs: Any) -> TensorVariable:
        """Return the log determinant of `backward`, for each group."""
        return pt.full_like(value[..., 0], pt.log(pt.diag(self._root(inputs))).sum())

    @staticmethod
    def _root(inputs: tuple[Any, ...]) -> TensorVariable:
        cov = inputs[-1]
        return pt.linalg.cholesky(cov.reshape(cov.shape[-2:]))


def add_effects(spread: Spread, cov: TensorVariable) -> TensorVariable:
    """Add one spread's effects to the current model, and return what they add to its predictor."""
    grouping, dims = spread.grouping, tuple(spread.coords)
    pm.modelcontext(None).add_coords(spread.coords)
    zeros = np.zeros(len(grouping.design.names))
    effects = pm.MvNormal(spread.name, zeros, cov, dims=dims, default_transform=Whitened())
    return (effects[grouping.index] * grouping.design.matrix).sum(axis=1)

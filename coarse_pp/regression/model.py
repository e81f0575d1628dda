"""A regression as a PyMC model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform
from pytensor.tensor import TensorVariable

from coarse_pp.formula.groups import Grouping
from coarse_pp.inference.pymc_model import (
    Tensors,
    add_priors,
    covariance,
    linear_predictor,
    observe,
    scalar,
)
from coarse_pp.inference.variables import Coefficients, Scalar
from coarse_pp.ops.families import FAMILIES

if TYPE_CHECKING:
    from coarse_pp.regression.result import RegressionFit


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


def model_of(fit: "RegressionFit") -> pm.Model:
    """Return the model with a variable for each free row of the summary, named as it is there."""
    regression, dataset, family = fit.regression, fit.dataset, fit.family
    mean, scale, shape, *spreads = fit._parts
    if family.limit and shape.held.get(family.shape) == np.inf:
        family = FAMILIES[family.limit]
    window = dataset.window
    with pm.Model(coords={"row": regression.row_labels}, model=None) as model:
        tensors = add_priors(fit._variables, fit._prior_record)
        mu = linear_predictor(mean, tensors, "mu")
        for name, grouping, part in zip(
            regression.effect_names, dataset.groups, spreads, strict=True
        ):
            mu += _group_effects(name, grouping, covariance(part, tensors))
        dist = family.to_pymc(mu, _positive(scale, tensors), _positive(shape, tensors))
        truncation = None if window is None else (window.lower, window.upper)
        observe(dist, dataset.observed, dataset.weights, truncation=truncation)
    return model


def _positive(part: Coefficients | Scalar, tensors: Tensors) -> TensorVariable:
    """Return sigma or the shape."""
    if isinstance(part, Coefficients):
        return pt.exp(linear_predictor(part, tensors, "log_sigma"))
    return scalar(part, tensors)


def _group_effects(name: str, grouping: Grouping, cov: TensorVariable) -> TensorVariable:
    """Add one grouping's effects, and return what they add to mu."""
    coords = {f"{name} level": grouping.levels, f"{name} effect": grouping.design.names}
    pm.modelcontext(None).add_coords(coords)
    zeros = np.zeros(len(grouping.design.names))
    effects = pm.MvNormal(name, zeros, cov, dims=tuple(coords), default_transform=Whitened())
    return (effects[grouping.index] * grouping.design.matrix).sum(axis=1)

"""A Gaussian fit as a PyMC model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from coarse_pp.inference.names import variable_name
from coarse_pp.inference.pymc_model import (
    Tensors,
    add_priors,
    covariance,
    linear_predictor,
    observe,
)

if TYPE_CHECKING:
    from coarse_pp.gaussian.result import GaussianFit


def model_of(fit: "GaussianFit") -> pm.Model:
    """Return the model with a variable for each free row of the summary, named as it is there."""
    sample, (*means, spread) = fit.sample.counted, fit._parts
    layout, zeros = sample.layout, pt.zeros(len(sample.design))
    with pm.Model(coords={"row": sample.rows}, model=None) as model:
        tensors = add_priors(fit._variables, fit._prior_record)
        columns = [
            zeros + linear_predictor(each, tensors, variable_name(each.names[0])) for each in means
        ]
        mean = pt.stack(columns, axis=1)[slice(None) if layout.covariates else 0]
        cov = outcomes_covariance(spread, tensors) if layout.sds else layout.known
        observe(pm.MvNormal.dist(mean, cov), sample.observed, sample.weights, points=fit.points)
    return model


def outcomes_covariance(part: Any, tensors: Tensors) -> TensorVariable:
    """Return the covariance that a `CovarianceBasis` describes, in the order of the outcomes."""
    back = np.argsort(part.coordinates.order)
    return covariance(part, tensors)[back][:, back]

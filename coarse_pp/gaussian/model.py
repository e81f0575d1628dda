"""A Gaussian fit as a PyMC model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from coarse_pp.gaussian.coordinates import CovarianceBasis
from coarse_pp.gaussian.likelihood import Likelihood
from coarse_pp.inference.names import variable_name
from coarse_pp.inference.pymc_model import cholesky_of, observe, refuse_lost_priors
from coarse_pp.inference.pymc_priors import add_priors
from coarse_pp.regression.model import linear_predictor

if TYPE_CHECKING:
    from coarse_pp.gaussian.result import GaussianFit


def model_of(fit: "GaussianFit") -> pm.Model:
    """Return the model with a variable for each free row of the summary, named as it is there."""
    chosen, sample = fit._chosen_priors, fit.sample.counted
    refuse_lost_priors(chosen)
    layout = sample.layout
    likelihood = Likelihood.of(sample, fit.fixed, chosen, fit.points)
    coordinates = likelihood.coordinates
    with pm.Model(coords={"row": sample.rows}, model=None) as model:
        variables = add_priors(
            likelihood.default_priors(chosen).choose(chosen), fit.method == "mle"
        )
        zeros = pt.zeros(len(likelihood.sample.design))
        means = [
            zeros + linear_predictor(basis, variables, variable_name(rows[0]))
            for basis, rows in zip(coordinates.means, layout.means, strict=True)
        ]
        mean = pt.stack(means, axis=1)[sample.kinds if layout.covariates else 0]
        cov = covariance(coordinates.covariance, variables) if layout.sds else layout.known
        observe(pm.MvNormal.dist(mean, cov), sample.observed, sample.weights, points=fit.points)
    return model


def covariance(basis: CovarianceBasis, variables: Mapping[str, TensorVariable]) -> TensorVariable:
    """Return the covariance in the model's variables, and add the correlations that they imply."""
    root = cholesky_of(basis, variables)[np.argsort(basis.order)]
    cov = root @ root.T
    for (i, j), name in basis.layout.correlations.items():
        if f"partial {name}" in variables:
            pm.Deterministic(variable_name(name), cov[i, j] / pt.sqrt(cov[i, i] * cov[j, j]))
    return cov

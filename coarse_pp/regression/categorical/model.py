"""A regression of label sets as a PyMC model."""

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from coarse_pp.inference.names import variable_name
from coarse_pp.inference.pymc_model import add_priors, linear_predictor, observe

if TYPE_CHECKING:
    from coarse_pp.regression.categorical.result import CategoricalFit


def model_of(fit: "CategoricalFit") -> pm.Model:
    """Return the model with a variable for each free row of the summary, named as it is there."""
    dataset = fit.dataset
    with pm.Model(coords={"row": np.flatnonzero(dataset.kept)}, model=None) as model:
        tensors = add_priors(fit._variables, fit._prior_record)
        base = pt.zeros(len(dataset.weights))
        logits = [
            base + linear_predictor(part, tensors, variable_name(f"logit {label}"))
            for part, label in zip(fit._parts, fit.labels[1:], strict=True)
        ]
        dist = pm.Categorical.dist(logit_p=pt.stack([base, *logits], axis=1))
        observe(dist, dataset.observed, dataset.weights)
    return model

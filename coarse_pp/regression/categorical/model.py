"""A regression of label sets as a PyMC model."""

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from coarse_pp.inference.names import variable_name
from coarse_pp.inference.pymc_model import observe, refuse_lost_priors
from coarse_pp.inference.pymc_priors import add_priors
from coarse_pp.regression.categorical.likelihood import Likelihood
from coarse_pp.regression.model import linear_predictor

if TYPE_CHECKING:
    from coarse_pp.regression.categorical.result import CategoricalFit


def model_of(fit: "CategoricalFit") -> pm.Model:
    """Return the model with a variable for each free row of the summary, named as it is there."""
    chosen, dataset = fit._chosen_priors, fit.dataset
    refuse_lost_priors(chosen)
    likelihood = Likelihood.of_rows(fit.multinomial, fit.fixed, dataset.weights)
    priors = likelihood.default_priors(chosen).choose(chosen)
    with pm.Model(coords={"row": np.flatnonzero(dataset.kept)}, model=None) as model:
        variables, base = add_priors(priors, fit.method == "mle"), pt.zeros(len(dataset.weights))
        logits = [
            base + linear_predictor(basis, variables, variable_name(f"logit {label}"))
            for basis, label in zip(likelihood.bases, fit.labels[1:], strict=True)
        ]
        dist = pm.Categorical.dist(logit_p=pt.stack([base, *logits], axis=1))
        observe(dist, dataset.observed, dataset.weights)
    return model

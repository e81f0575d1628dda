"""A mixture fit as a PyMC model."""

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from coarse_pp.data.intervals import Intervals
from coarse_pp.gaussian.model import outcomes_covariance
from coarse_pp.inference.names import variable_name
from coarse_pp.inference.pymc_model import add_priors, observe

if TYPE_CHECKING:
    from coarse_pp.mixtures.result import MixtureFit


def model_of(fit: "MixtureFit") -> pm.Model:
    """Return the model with a variable for each row of the summary, named as it is there."""
    layout, rows, (balances, *parts) = fit.layout, fit._counted, fit._parts
    with pm.Model(coords={"row": rows}, model=None) as model:
        tensors, components = add_priors(fit._variables, fit._prior_record), []
        spreads = parts[layout.dimension :: layout.dimension + 1]
        for each, spread in zip(layout.parts, spreads, strict=True):
            mean = pt.stack([tensors[name] for [name] in each.means])
            if layout.dimension == 1:
                components.append(pm.Normal.dist(mean[0], tensors[each.sds[0]]))
            else:
                components.append(pm.MvNormal.dist(mean, outcomes_covariance(spread, tensors)))
        law = components[0]
        if balances.names:
            logs = pt.stack([tensors[name] for name in balances.names]) @ balances.contrasts
            shares = pt.special.softmax(logs, axis=-1)
            for at, name in enumerate(layout.weights):
                pm.Deterministic(variable_name(name), shares[at])
            law = pm.Mixture.dist(shares, components)
        cells = fit.observed[rows]
        observed = cells if layout.dimension > 1 else Intervals(*np.asarray(cells)[:, 0].T)
        observe(law, observed, fit._weights)
    return model

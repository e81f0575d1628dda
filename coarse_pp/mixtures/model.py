"""A mixture fit as a PyMC model."""

from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from coarse_pp.data.intervals import Intervals
from coarse_pp.gaussian.model import covariance
from coarse_pp.inference.names import variable_name
from coarse_pp.inference.pymc_model import observe, refuse_lost_priors
from coarse_pp.inference.pymc_priors import add_priors
from coarse_pp.mixtures.data import distinct_cells
from coarse_pp.mixtures.likelihood import Likelihood
from coarse_pp.mixtures.maximum import maximum_likelihood

if TYPE_CHECKING:
    from coarse_pp.mixtures.result import MixtureFit


def model_of(fit: "MixtureFit") -> pm.Model:
    """Return the model with a variable for each row of the summary, named as it is there."""
    chosen, layout, rows = fit._chosen_priors, fit.layout, fit._counted
    refuse_lost_priors(chosen)
    data, centre = distinct_cells(fit.observed, fit.row_weights), fit.law
    if fit.priors:  # The default priors took their scale from the maximum of the likelihood.
        centre = maximum_likelihood(*data, layout.components, layout.diagonal).law
    likelihood = Likelihood(*data, centre, layout.diagonal, chosen)
    with pm.Model(coords={"row": rows}, model=None) as model:
        variables = add_priors(likelihood.default_priors().choose(chosen), not fit.priors)
        balances = [variables[f"balance[{at}]"] for at in range(layout.components - 1)]
        parts = []
        for each in likelihood.components:
            mean = pt.stack([variables[name] for [name] in each.layout.means])
            if layout.dimension == 1:
                parts.append(pm.Normal.dist(mean[0], variables[each.layout.sds[0]]))
            else:
                parts.append(pm.MvNormal.dist(mean, covariance(each.covariance, variables)))
        law = parts[0]
        if balances:
            shares = pt.special.softmax(pt.stack(balances) @ likelihood.contrasts, axis=-1)
            for at, name in enumerate(layout.weights):
                pm.Deterministic(variable_name(name), shares[at])
            law = pm.Mixture.dist(shares, parts)
        cells = fit.observed[rows]
        observed = cells if layout.dimension > 1 else Intervals(*np.asarray(cells)[:, 0].T)
        observe(law, observed, fit._weights)
    return model

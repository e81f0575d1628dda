"""What the parameters' variances would be, had the coarse predictors and the outcome been exact."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.families.joint import averaged, nodes_of, taken
from coarse_pp.regression.answers.group_information import covariance
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.large import merged, sample_of
from coarse_pp.regression.start import Start

# Each coarse row is a double integral, so a sample of so many stands for a larger table.
ROWS = 2_000
LEAST_LOG_SHARE = -12.0


def joint_variances(fit: FormulaFit, missing: Callable[[FormulaFit, Law], Floats] | None) -> list:
    """Return each parameter's variance with these data and with exact data, unless it has groups.

    `missing` gives the information that the outcome's sets hide, where the predictors are exact.
    """
    if fit.dataset.groups:
        return [pd.Series(dtype=float)] * 2
    regression, table = merged(fit.regression), fit.uncertainty.table
    if len(regression.dataset.weights) > 2 * ROWS:
        regression = sample_of(regression, ROWS, 2 * ROWS)
    likelihood: Any = Start.of(regression, table["estimate"][~table["free"]].to_dict()).likelihood
    joint, every = likelihood.family, range(len(likelihood.family.parameters))
    eta = [each[0] for each in regression.every_eta(fit.parameter_estimates)]
    observed, own = -np.array([*joint.bends(likelihood.sets, eta, every)]), joint.parts[0]
    sets = joint.seen(likelihood.sets)
    means, exact = averaged(sets, eta, joint.exact_rows)[1:], observed.copy()
    for owner, nodes, logs in nodes_of(sets, eta, joint.exact_rows):
        owner, nodes, shares = (each[logs > LEAST_LOG_SHARE] for each in (owner, nodes, logs))
        shares, at_nodes = np.exp(shares), taken(eta, owner)
        gaps = joint.exact_rows(nodes, at_nodes)[1:] - means[:, owner]
        hidden = gaps[:, None] * gaps
        if missing:
            rows = replace(fit, regression=regression.at_stand_ins.take(owner, shares))
            values = fit.family.natural(np.broadcast_arrays(*joint.moved(nodes, at_nodes)[own]))
            inner = np.zeros(hidden.shape)
            inner[own, own] = missing(rows, Law(fit.family, values))  # type: ignore[arg-type]
            joint.chain(nodes, inner)
            joint.chain(nodes, inner.swapaxes(0, 1))
            hidden += inner
        np.add.at(exact.T, owner, (hidden * shares).T)
    matrix = likelihood.parameters.matrix
    return [
        pd.Series(np.sum(matrix @ covariance(total) * matrix, axis=1), table.index)
        for total in (likelihood.summed(each, every) for each in (observed, exact))
    ]

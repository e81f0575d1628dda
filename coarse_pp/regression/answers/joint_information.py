"""What the parameters' variances would be, had the coarse predictors and the outcome been exact."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats
from coarse_pp.families.joint import averaged, nodes_of, taken
from coarse_pp.regression.answers.group_information import covariance
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.large import merged, weighted_sample
from coarse_pp.regression.start import Start

# Each coarse row is a double integral, so a sample of so many stands for a larger table.
ROWS = 2_000
LEAST_LOG_SHARE = -12.0


@np.errstate(all="ignore")
def jointly_lost(fit: FormulaFit, missing: Callable[[FormulaFit, Law], Floats] | None) -> pd.Series:
    """Return the share of each parameter's information that is lost. With groups it is NaN.

    `missing` gives the information that the outcome's sets hide, where the predictors are exact.
    """
    if fit.dataset.groups:
        return pd.Series(np.nan, fit.uncertainty.free, name="information_lost")
    regression, table = merged(fit.regression), fit.uncertainty.table
    if len(regression.dataset.weights) > 2 * ROWS:
        regression = weighted_sample(regression, ROWS, 2 * ROWS)
    likelihood: Any = Start.of(regression, table["estimate"][~table["free"]].to_dict()).likelihood
    joint, every = likelihood.family, range(len(likelihood.family.parameters))
    eta = [each[0] for each in regression.every_eta(fit.parameter_estimates)]
    observed, own = -np.array([*joint.bends(likelihood.sets, eta, every)]), joint.parts[0]
    sets = likelihood.sets
    means, exact = averaged(sets, eta, joint.exact_rows)[1:], observed.copy()
    for owner, nodes, logs in nodes_of(sets, eta, joint.exact_rows):
        kept = np.flatnonzero(logs > LEAST_LOG_SHARE)
        owner, nodes, shares = owner[kept], nodes[kept], np.exp(logs[kept])
        at_nodes = taken(eta, owner)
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
    matrix = likelihood.parameters.matrix[table["free"]]
    now, ideal = (
        np.sum(matrix @ covariance(likelihood.summed(each, every)) * matrix, axis=1)
        for each in (observed, exact)
    )
    return pd.Series(1 - ideal / now, fit.uncertainty.free, name="information_lost").clip(0, 1)


def hidden_by_labels(fit: FormulaFit, law: Law) -> Floats:
    """Return the information that sets of labels hide. Any exact label has the same curvature."""
    sets, every = fit.dataset.observed, range(len(law.values))
    firsts = LabelSets.from_mask(np.eye(1, len(sets.labels), dtype=bool).repeat(len(sets), axis=0))
    coarse, exact = ([*fit.family.bends(each, law.values, every)] for each in (sets, firsts))
    return np.subtract(coarse, exact)

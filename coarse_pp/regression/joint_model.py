"""The PyMC model of a fit with coarse predictors, whose likelihood has them integrated out."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.links import LINKS
from coarse_pp.inference.prior_records import PriorRecord
from coarse_pp.inference.variables import Coefficients, Part, Scalar
from coarse_pp.regression.specification import Regression


def further_parts(
    regression: Regression, held: Mapping[str, float], record: PriorRecord
) -> list[Part]:
    """Return the linear predictors that follow the outcome's: the models' own, and the slopes."""
    found = list[Part]()
    for model in regression.models:
        first, *others = model.predictors
        part = Coefficients(first.names, first.matrix, first.offset, held, label=first.prefix[:-1])
        telling = model.dataset.weights * model.sides.any(axis=0)
        found.append(part.centred(record, telling) if first.intercept else part)
        found += [Scalar(each.names[0], each.link, held) for each in others]
    for each in regression.loadings[len(regression.every_predictor) :]:
        names = [regression.names[at] for at in each.places]
        zeros = np.zeros(len(regression.dataset.weights))
        matrix = each.matrix + zeros[:, None]
        found.append(Coefficients(names, matrix, zeros, held, label=f"slope {names[0]}"))
    return found


def observe_jointly(regression: Regression, outcome: list[Any], further: list[Any]) -> Any:
    """Add the rows to the current model, given the outcome's parameters and the `further_parts`.

    The observed value is each row's position, by which the likelihood finds its sets.
    """
    import pymc as pm
    import pytensor.tensor as pt

    from coarse_pp.ops.family import FamilyLogp

    likelihood, values = regression.likelihood, [*outcome, *further]
    for at, each in enumerate(regression.every_predictor):
        if at >= len(outcome) and not each.is_shared:
            values[at] = LINKS[likelihood.family.parameters[at].link].natural(values[at], pt)
    op, weights = FamilyLogp(likelihood.family, partial(_at, likelihood.sets)), likelihood.weights
    pm.CustomDist(
        "observed",
        *values,
        logp=lambda rows, *own: op(rows, *own)[0] * weights,
        random=_refuse_draws,
        observed=np.arange(len(weights), dtype=float),
        dims="row",
    )


def _at(sets: Any, rows: Floats) -> Any:
    """Keep the sets themselves if all are asked for, since they hold their nodes."""
    return sets if np.array_equal(rows, sets.rows) else sets[rows.astype(np.intp)]


def _refuse_draws(*_: Any, **__: Any) -> None:
    raise DataError(
        "This model has its coarse predictors integrated out, so PyMC cannot draw its outcome. "
        "Use fit.replicate(), fit.predict() or fit.impute()."
    )

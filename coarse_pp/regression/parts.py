"""The parts of a regression's PyMC model."""

from collections.abc import Mapping

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.coordinates import CovarianceCoordinates
from coarse_pp.inference.prior_records import PriorRecord
from coarse_pp.inference.variables import AT_MEANS, Coefficients, Covariance, Part, Scalar
from coarse_pp.regression.groups.spread import Spread
from coarse_pp.regression.specification import Predictor, Regression


def parts_of(regression: Regression, held: Mapping[str, float], record: PriorRecord) -> list[Part]:
    """Return mu, sigma and the shape, then the covariance of each grouping."""
    weights = regression.dataset.weights
    telling = weights * np.isfinite(regression.linked_bounds(open_at_window=True)).any(axis=0)
    parts: list[Part] = [
        Scalar("".join(each.names), "log", {**held, "": 1})
        if each.positive
        else coefficients(each, held, record, telling)
        for each in regression.predictors
    ]
    return parts + [_covariance(each, held, record, weights) for each in regression.spreads]


def coefficients(
    predictor: Predictor, held: Mapping[str, float], record: PriorRecord, weights: Floats
) -> Coefficients:
    """Return a predictor as a part. `weights` are 0 for the rows that allow every value."""
    part = Coefficients(predictor.names, predictor.matrix, predictor.offset, held)
    return part.centred(record, weights) if predictor.intercept else part


def _covariance(
    spread: Spread, held: Mapping[str, float], record: PriorRecord, weights: Floats
) -> Covariance:
    values = [held.get(name, 0.0) for name in spread.names]
    coordinates = CovarianceCoordinates(spread.names, values, len(spread.sd_names), held)
    if spread.sd_names[0] + AT_MEANS not in record.priors:
        return Covariance(coordinates)
    means = weights / weights.sum() @ spread.grouping.design.matrix
    return Covariance(coordinates, np.append(0, means[1:]))

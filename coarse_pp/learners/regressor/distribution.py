"""From a learner's raw scores to the outcome's distribution."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.families.univariate import Univariate
from coarse_pp.regression.answers.features import Feature

from .outcome import read_regressor_outcome


@dataclass(frozen=True, eq=False)
class OutcomeDistribution:
    """A family whose location follows a learner's raw score, with its other parameters settled.

    Attributes
    ----------
    family : a family from `coarse_pp.families`
    shift, slope : float
        The family's first predictor is ``shift + slope * score``. The slope is 1 in any that a
        user is given.
    others : ndarray
        The other predictors, such as log sigma. `parameters` has them by name.
    """

    family: Univariate
    shift: float
    others: Floats
    slope: float = 1.0

    @property
    def parameters(self) -> dict[str, float]:
        """The scale and any shape, such as ``{"sigma": 0.5}``."""
        pairs = zip(self.family.parameters, self.family.natural([0.0, *self.others]), strict=True)
        return {each.name: float(value) for each, value in list(pairs)[1:]}

    def predict(
        self,
        scores: ArrayLike,
        kind: str = "median",
        at: ArrayLike | None = None,
        *,
        given: float | None = None,
    ) -> Floats:
        """Return a feature of each row's distribution, as `CoarseRegressor.predict` does."""
        if isinstance(at, str) or isinstance(given, str):
            raise DataError("at= and given= take numbers here, and not the name of a column.")
        feature = Feature(self.family, kind, at, given)
        predictors = [each[None] for each in [*self._eta(read_scores(scores)), np.zeros(1)]]
        feature.watch(predictors, is_estimate=True)
        found = feature.of_rows(predictors, is_rough=False)[0]
        return found if at is not None and np.ndim(at) else found[:, 0]

    def log_score(
        self, scores: ArrayLike, observed: Any, weights: ArrayLike | None = None
    ) -> float:
        """Return the rows' mean log probability, in which an exact value counts by its density."""
        eta = self._eta(read_scores(scores))
        sets = read_regressor_outcome(observed, self.family, len(eta[0]))
        counts = read_weights(weights, len(sets), require_some=True)
        logs = np.where(counts > 0, self.family.rows(sets, eta)[0], 0)
        return float(np.average(logs, weights=counts))

    def _eta(self, scores: Floats) -> list[Floats]:
        return [self.shift + self.slope * scores, *self.others[:, None]]


def read_scores(scores: Any) -> Floats:
    """Return a learner's predictions, one for each row."""
    values = as_floats(scores, "The raw scores")
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise DataError(
            f"The learner must give one score for each row, not the shape {values.shape}. A "
            "booster does so if its label is one column, such as zeros, and not the intervals."
        )
    refuse_rows(~np.isfinite(values), "the learner's score is NaN or infinite")
    return values

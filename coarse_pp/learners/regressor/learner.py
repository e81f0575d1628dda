"""One step of Newton's method, taken by a regressor that minimises squared error."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.learners.features import take_rows
from coarse_pp.learners.wrapped import as_copies, fit_weighted

from .distribution import read_scores
from .likelihood import LocationLikelihood

# Without weights, no response lies more than about this many Newton steps from its guess.
LONGEST_UNWEIGHTED_STEP = 20.0


class Guesses(NamedTuple):
    """A location for each row, and the other predictors, which allow for its error."""

    locations: Floats
    others: Floats


@dataclass(frozen=True, eq=False)
class Learner:
    """A regressor with its rows. It learns locations less their level, over their unit."""

    estimator: Any
    takes_weights: bool
    features: Any
    likelihood: LocationLikelihood

    def responses(self, weights: Floats, guesses: Guesses) -> tuple[Floats, Floats]:
        """Return the working response of each row that has weight, and how much it tells."""
        rows = np.flatnonzero(weights)
        own, locations = self.likelihood.take(rows, weights[rows]), guesses.locations[rows]
        slopes, curvatures, widths = own.quadratic(locations, guesses.others)
        if not self.takes_weights:
            # One curvature for all, leaning to the large ones so that no region overshoots.
            relative = np.minimum(curvatures * widths**2, LONGEST_UNWEIGHTED_STEP)
            shared = np.average(relative, weights=own.weights * relative)
            curvatures = np.maximum(shared / widths**2, curvatures / LONGEST_UNWEIGHTED_STEP)
        # Rounding errors would break a tree's ties differently in other units, so they are dropped.
        mean = own.shares @ curvatures
        precisions = np.exp2(_rounded(np.log2(curvatures / mean), 2.0**-10))
        level, unit = own.levels[0], own.units[0]
        responses = (locations - level + slopes / (precisions * mean)) / unit
        return _rounded(responses, 2.0**-30), precisions

    def table(self, weights: Floats, guesses: Guesses) -> tuple[Any, Floats, Floats | None]:
        """Return the features, the responses and any weights for one Newton step."""
        responses, precisions = self.responses(weights, guesses)
        rows = np.flatnonzero(weights)
        copies, counts = as_copies(weights[rows])
        counts = counts * precisions[copies]
        is_weighted = self.takes_weights and np.any(counts != 1)
        features = take_rows(self.features, rows[copies])
        return features, responses[copies], counts if is_weighted else None

    def fit(self, weights: Floats, guesses: Guesses) -> Any:
        """Return the regressor after one Newton step from the guesses."""
        return fit_weighted(self.estimator, *self.table(weights, guesses))

    def scores(self, fitted: Any, weights: Floats) -> Floats:
        """Return the predicted location of each row that has weight, and 0 for the others."""
        rows, found = np.flatnonzero(weights), np.zeros(len(weights))
        standard = read_scores(fitted.predict(take_rows(self.features, rows)))
        found[rows] = self.likelihood.levels[0] + self.likelihood.units[0] * standard
        return found

    def step(self, training: Floats, others: Floats, guesses: Guesses) -> Floats:
        """Fit some rows, and return the `scores` of others."""
        return self.scores(self.fit(training, guesses), others)

    def pooled(self, held: list[Floats], scores: list[Floats]) -> tuple[LocationLikelihood, Floats]:
        """Lay the held-out rows of several models end to end, with their scores."""
        weights = np.array(held)
        models, rows = np.nonzero(weights)
        return self.likelihood.take(rows, weights[models, rows]), np.array(scores)[models, rows]


def _rounded(values: Floats, step: float) -> Floats:
    return np.round(values / step) * step

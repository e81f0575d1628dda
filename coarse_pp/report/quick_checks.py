"""The two checks that read every row at every draw, made quickly where a table is large."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.gaussian.likelihood import ROUGH_POINTS
from coarse_pp.gaussian.result import GaussianFit
from coarse_pp.mixtures.result import GaussianMixtureFit
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.results.fit import Fit
from coarse_pp.results.linearised import is_worthwhile, linearised_scores
from coarse_pp.results.scores import Scores
from coarse_pp.results.sensitivity import prior_sensitivity

# Draws times rows.
MOST_EVALUATIONS = 200_000_000


@dataclass(frozen=True)
class QuickChecks:
    """A fit's LOO and prior sensitivity, which share one pass over its rows."""

    fit: Fit

    @property
    def reads_every_row(self) -> bool:
        """Whether the table is small enough to need no subsample."""
        return len(self.fit.uncertainty.pooled) * len(self.fit._weights) <= MOST_EVALUATIONS

    def scores(self) -> Scores:
        """Return the scores of `Fit.loo`, to within their Monte Carlo error."""
        fit = self.fit
        if not self._is_large or (isinstance(fit, FormulaFit) and fit.dataset.design):
            return fit._scores
        return fit._refined(self._linearised[0])

    def prior_sensitivity(self) -> pd.DataFrame:
        """Return the table of `Fit.prior_sensitivity`, for a check that `reads_every_row`."""
        if not self._is_large:
            return self.fit.prior_sensitivity()
        known = self.fit._shown if self.fit._hidden else self.fit.uncertainty
        return prior_sensitivity(known, lambda: self._linearised[1])

    @property
    def _is_large(self) -> bool:
        fit, (draws, size) = self.fit, self.fit.uncertainty.pooled.shape
        size += fit._effect_count if isinstance(fit, FormulaFit) else 0
        return is_worthwhile(draws, len(fit._weights), size)

    @cached_property
    def _linearised(self) -> tuple[Scores, Floats]:
        fit, values = self.fit, self.fit.uncertainty.pooled
        guess = None if self.reads_every_row else fit._log_likelihood_at_estimates()
        if isinstance(fit, FormulaFit):
            draws = fit._scored_draws
            effects = [each.reshape(len(values), -1) for each in draws.effects]
            values = np.hstack([draws.values, *effects])
        efficiency = fit._draw_efficiency
        return linearised_scores(self._log_likelihood, values, fit._weights, efficiency, guess)

    def _log_likelihood(self, rows: Indices, draws: Rows) -> Floats:
        """Integrate boxes of 3 or more sides in full at the estimates, and roughly for changes."""
        fit, known = self.fit, self.fit.uncertainty
        if isinstance(fit, GaussianFit) and len(fit.names) > 2:
            sample = fit.sample.counted.take(rows)
            full = partial(fit._log_masses, sample)
            rough = partial(replace(fit, points=ROUGH_POINTS)._log_masses, sample)
        elif isinstance(fit, GaussianMixtureFit) and fit.layout.dimension > 2:
            full = partial(fit._log_masses, rows)
            rough = partial(fit._log_masses, rows, points=ROUGH_POINTS)
        else:
            return fit._log_likelihood(rows, draws)
        found = rough(np.vstack([known.estimates, known.pooled[draws]]))
        return found[1:] + (full(known.estimates[None]) - found[0])

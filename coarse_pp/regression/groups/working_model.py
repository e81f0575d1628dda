"""How the coefficients' uncertainty and the group effects depend on the sd of one group effect."""

from dataclasses import dataclass

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws

# Draws are widened in this many classes of similar sds.
CLASSES = 64


@dataclass(frozen=True)
class WorkingModel:
    """The linear mixed model in which each row's precision is its log-likelihood's curvature.

    Attributes
    ----------
    within : ndarray
        A triangle whose square is the information on the coefficients from within the groups.
    means : ndarray
        Each group's regression of the predictors on its effect's column, shaped (groups, columns).
    precisions : ndarray
        The information that each group has on its own effect.
    """

    within: Floats
    means: Floats
    precisions: Floats

    @classmethod
    def of(cls, regression: Regression, estimates: Draws, columns: Indices) -> "WorkingModel":
        """Take the curvatures at the estimates, for the coefficients of `columns`."""
        dataset, (spread,) = regression.dataset, regression.spreads
        eta = [each[0] for each in regression.every_eta(estimates)]
        weights = dataset.weights * np.fmax(regression.likelihood.curvatures(eta), 0)
        design, matrix = (
            spread.design(spread.grouping.design.matrix),
            dataset.mean.matrix[:, columns],
        )
        precisions = design.power(2).T @ weights
        means = design.T @ (weights[:, None] * matrix) / precisions.clip(1e-300)[:, None]
        within = np.linalg.qr(np.sqrt(weights)[:, None] * (matrix - design @ means), mode="r")
        return cls(within, means, precisions)

    def widened(self, scatter: Floats, estimate: float, sds: Floats) -> Floats:
        """Give centred draws, made at the estimated sd, the covariance that goes with their own."""
        white, root = np.linalg.qr(scatter)
        # In these coordinates the draws have a precision of 1, whatever the predictors' units.
        axes = root.T / np.sqrt(len(scatter))
        within, means = self.within @ axes, self.means @ axes

        def information(sd: float) -> Floats:
            between = self.precisions / (1 + sd**2 * self.precisions)
            return within.T @ within + means.T * between @ means

        # What the rows do not account for comes from priors, and stays as it is.
        sizes, turn = np.linalg.eigh(information(estimate))
        priors = turn * (1 - sizes).clip(0) @ turn.T
        to_white = turn * np.sqrt(sizes.clip(1)) @ turn.T
        for some in np.array_split(np.argsort(sds), min(CLASSES, len(sds))):
            sizes, turn = np.linalg.eigh(priors + information(np.median(sds[some])))
            white[some] = white[some] @ to_white @ (turn / np.sqrt(sizes.clip(1e-12))) @ turn.T
        return white @ root

    def effect_moves(self, moves: Floats, sds: Floats) -> Floats:
        """Return how far each group's effect makes up for moves of the coefficients, by draw."""
        odds = np.outer(sds**2, self.precisions)
        return -odds / (1 + odds) * (moves @ self.means.T)

"""Many one-dimensional integrals of a likelihood, each over one standard normal score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
from scipy.special import ndtri, softmax

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.regression.likelihood import Likelihood

# The trapezoid rule's error is about squared when its step is halved. So two steps need agree only
# this well for a mean, for quantiles, and for a row's score.
FOR_MEANS, FOR_QUANTILES, FOR_SCORES = 1e-5, 1e-3, 1e-2
LEAST_STEP, NEGLIGIBLE = 1 / 32, 1e-6
# The rule hardly depends on its centre, which may miss the mode by this squared number of sds.
MODE_TOLERANCE = 0.05
# Nodes are evenly spaced within this many standard deviations of the mode, then ever wider.
EVEN_REACH = 3.0
# A row's log-mass is cut off here, so that it can be taken from its line's total again.
LEAST_LOG_MASS = -1e8


@dataclass(frozen=True, eq=False)
class Lines:
    """Sets of rows, each of which one score moves along a line.

    The trapezoid rule refines and extends until the integrals settle. A fixed rule would not do for
    a group that is censored throughout, whose integrand is a sharp edge beside a wide tail.

    Attributes
    ----------
    predictors : list of ndarray
        The rows' predictors with every score at 0.
    index, loadings : ndarray
        Each row's line, and what a score of 1 adds to its predictor `at`.
    start : ndarray
        For each line, where the search for its mode begins.
    """

    likelihood: Likelihood
    predictors: list[Floats]
    index: Indices
    loadings: Floats
    start: Floats
    at: int = 0

    def take(self, chosen: Mask) -> "Lines":
        """Keep some of the lines."""
        rows = np.flatnonzero(chosen[self.index])
        return replace(
            self,
            likelihood=self.likelihood.take(rows),
            predictors=[each[rows] if len(each) > 1 else each for each in self.predictors],
            index=np.cumsum(chosen)[self.index[rows]] - 1,
            loadings=self.loadings[rows],
            start=self.start[chosen],
        )

    @np.errstate(all="ignore")
    def heights(self, scores: Floats) -> Floats:
        """Return each line's log integrand at its score."""
        return self._total(self._log_masses(scores)) - scores**2 / 2

    def means(self) -> Floats:
        """Return each score's mean given its rows."""
        steps, shares = self._table(FOR_MEANS)
        return np.sum(self._scores(steps[:, None]) * shares, axis=0)

    def quantiles(self, normals: Floats) -> Floats:
        """Turn standard normal numbers, shaped (draws, lines), into scores given their rows."""
        steps, shares = self._table(FOR_QUANTILES)
        edges = self._scores((steps[1:] + steps[:-1])[:, None] / 2)
        below = ndtri(shares.cumsum(axis=0)[:-1].clip(1e-12, 1 - 1e-12))
        return np.transpose([*map(np.interp, normals.T, below.T, edges.T)])

    def left_out(self) -> Floats:
        """Return the log-mass of one person in each row, given the rest of its line."""
        # A row with less than one person cannot lose more than it has.
        kept = -np.minimum(self.likelihood.weights, 1) + np.array([[0], [1]])

        def without_and_with(step: float) -> Floats:
            rows = self._log_masses(scores := self._scores(step))
            return (self._total(rows) - scores**2 / 2)[self.index] + kept * rows

        return np.diff(self._integrate(without_and_with, 1.0, FOR_SCORES), axis=0)[0]

    def _table(self, agreement: float) -> tuple[Floats, Floats]:
        """Return evenly spaced steps, and each line's share at each, shaped (steps, lines)."""
        seen = dict[float, Floats]()

        def heights(step: float) -> Floats:
            return seen.setdefault(step, self.heights(self._scores(step)))

        self._integrate(heights, 0.5, agreement)
        steps = np.array(sorted(seen))
        return steps, softmax([seen[each] + _log_stretch(each) for each in steps], axis=0)

    @np.errstate(all="ignore")
    def _integrate(
        self, heights: Callable[[float], Floats], stride: float, agreement: float
    ) -> Floats:
        """Return log integrals over the steps, up to a constant for each line."""
        totals, negligible = heights(0.0).copy(), np.log(min(NEGLIGIBLE, agreement**2))

        def sweep(first: float) -> None:
            for side in (1, -1):
                for step in count(side * first, side * stride):
                    masses = heights(step) + _log_stretch(step)
                    np.logaddexp(totals, masses, out=totals)
                    if not np.any(masses - totals > negligible):
                        break

        sweep(stride)
        while stride > LEAST_STEP:
            coarse = totals + np.log(2)
            sweep(stride / 2)
            stride /= 2
            if not np.abs(coarse - totals).max() > agreement:
                break
        return totals

    def _scores(self, steps: Floats | float) -> Floats:
        modes, widths = self._modes
        return modes + widths * EVEN_REACH * np.sinh(steps / EVEN_REACH)

    def _predictors(self, scores: Floats) -> list[Floats]:
        moved = list(self.predictors)
        moved[self.at] = moved[self.at] + self.loadings * scores.take(self.index)
        return moved

    def _log_masses(self, scores: Floats) -> Floats:
        return np.fmax(self.likelihood.rows(self._predictors(scores))[0], LEAST_LOG_MASS)

    def _total(self, rows: Floats) -> Floats:
        return np.bincount(self.index, rows * self.likelihood.weights, len(self.start))

    @cached_property
    @np.errstate(all="ignore")
    def _modes(self) -> tuple[Floats, Floats]:
        """Return each integrand's mode and width, by Newton steps that only climb."""

        def height_and_slope(scores: Floats) -> tuple[Floats, Floats]:
            rows = self.likelihood.rows(self._predictors(scores))
            slopes = self._total(rows[1 + self.at] * self.loadings) - scores
            return self._total(rows[0]) - scores**2 / 2, slopes

        modes, trust = self.start, np.ones(len(self.start))
        peaks, slopes = height_and_slope(modes)
        for _ in range(200):
            curvatures = self.likelihood.curvatures(self._predictors(modes), self.at)
            precisions = 1 + np.fmax(self._total(curvatures * self.loadings**2), 0)
            steps = trust * (slopes / precisions).clip(-2 - np.abs(modes), 2 + np.abs(modes))
            if not np.max(steps**2 * precisions) > MODE_TOLERANCE:
                break
            values, new_slopes = height_and_slope(modes + steps)
            better = values > peaks
            modes, peaks = np.where(better, modes + steps, modes), np.fmax(values, peaks)
            slopes = np.where(better, new_slopes, slopes)
            trust = np.where(better, np.minimum(2 * trust, 1), trust / 4)
        return modes, precisions**-0.5


def _log_stretch(step: float) -> float:
    """Return the log of how much further apart than at the mode the nodes are."""
    return np.log(np.cosh(step / EVEN_REACH))

"""Turnbull's estimate, with variances from the observed information on its support."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import LinAlgError, cho_factor, cho_solve

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.labels.npmle.runs import Runs
from coarse_pp.labels.npmle.turnbull import turnbull
from coarse_pp.nonparametric.kaplan_meier import sums_from
from coarse_pp.nonparametric.sample import CurveSample
from coarse_pp.nonparametric.steps import Steps

# With more nodes than these, the curve's errors are interpolated between so many.
MOST_KNOTS = 600


class Turnbull(Steps):
    """The estimate from any intervals and windows."""

    def __init__(self, sample: CurveSample) -> None:
        window = Intervals(sample.low, sample.high)
        found = turnbull(sample.observed, sample.weights, window, counts=False)
        self.lower, self.upper, mass = np.array(found.table.to_numpy().T)
        self.survival = np.append(sums_from(mass) / mass.sum(), 0).clip(0, 1)
        self.survival[0] = 1
        self._used, self._sets, self._windows, self._skipped, side = found._support
        self._weights = sample.weights[self._used]
        if side == "above":
            self.emptied, self.upper[-1] = self.upper[-1], np.inf
        elif side == "below":
            self.emptied, self.lower[0] = self.lower[0], -np.inf

    @cached_property
    def variances(self) -> Floats:
        """The diagonal of the inverse information."""
        knots, found = self._knots, np.pad(np.diag(self._covariance), 1)
        return np.interp(-self.survival, -self.survival[knots], found)

    @cached_property
    def hidden(self) -> Floats:
        """The variance of the true curve along a stretch where the estimate pools several cells.

        The information takes such a stretch to be flat. The truth falls along it by about as much
        as the steps on either side, though no further than sampling error could hide.
        """
        masses = -np.diff(self.survival) * (self.lower < self.upper)  # An exact value stays put.
        falls = np.pad((masses[:-1] + masses[1:]) / 2, 1) * (self._skipped > 0)
        return np.minimum(falls**2 / 12, self.variances)

    def variance(self, slopes: Floats) -> float:
        """Apply the inverse information."""
        return float(slopes @ self._response(slopes))

    def influence(self, slopes: Floats) -> Floats:
        """Apply the inverse information to each row's score."""
        return self.scores(self._response(slopes))

    def scores(self, change: Floats) -> Floats:
        """Return the slope of each row's log-likelihood along a change in `survival`."""
        inside, window = (
            _drops(change, runs) / self._masses(runs) for runs in (self._sets, self._windows)
        )
        found = np.zeros(len(self._used))
        found[self._used] = inside - window
        return found

    def _masses(self, runs: Runs) -> Floats:
        return np.maximum(_drops(self.survival, runs), 1e-100)

    def _response(self, slopes: Floats) -> Floats:
        return self._basis @ (self._covariance @ (slopes @ self._basis))

    @cached_property
    def _knots(self) -> np.ndarray:
        """The nodes that are parameters, and the two ends. They are closest in the tails."""
        cells = len(self.lower)
        if cells <= MOST_KNOTS:
            return np.arange(cells + 1)
        spread = cells * np.sin(np.linspace(0, np.pi / 2, MOST_KNOTS + 1)) ** 2
        return np.unique(spread.round().astype(np.intp))

    @cached_property
    def _basis(self) -> sparse.csr_array:
        """How far each node moves with each inner knot."""
        knots, nodes = self._knots, np.arange(len(self.survival))
        place = np.interp(-self.survival, -self.survival[knots], np.arange(len(knots)))
        place[knots] = np.arange(len(knots))
        left = np.minimum(place.astype(np.intp), len(knots) - 2)
        shares = np.append(left + 1 - place, place - left)
        return sparse.csr_array((shares, (np.tile(nodes, 2), np.append(left, left + 1))))[:, 1:-1]

    @cached_property
    def _covariance(self) -> Floats:
        def curvature(rows: Runs) -> Floats:
            runs, weights = rows.merged(self._weights)
            slopes = self._basis[runs.starts] - self._basis[runs.stops]
            return (slopes.T @ (slopes * (weights / self._masses(runs) ** 2)[:, None])).toarray()

        information = curvature(self._sets) - curvature(self._windows)
        try:
            return cho_solve(cho_factor(information), np.eye(len(information)))
        except LinAlgError:
            return np.full_like(information, np.nan)


def _drops(values: Floats, runs: Runs) -> Floats:
    return values[runs.starts] - values[runs.stops]

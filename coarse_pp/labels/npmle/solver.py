"""The concave problem behind every estimate: maximise ``w @ log(link(A @ x)) - cost @ x``, x >= 0.

Row i of A marks the cells of set i. When x holds masses, the link is the identity. When it holds
hazards, the link is ``1 - exp(-s)``. Primal-dual Newton steps follow the central path until the
support is plain, and Newton steps on that support finish with exact zeros.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError

MOST_STEPS = 200
# Gaps for each unit of weight: where the support is first tried, the aim, and the worst accepted.
NEAR, AIM, ACCEPTED = 1e-8, 1e-12, 1e-7
# A share of the curvature, added so that masses which the sets cannot separate stay still.
RIDGE = 1e-10
# A curvature that holds a cell where it is.
HELD = 1e150
# The likelihood is nearly flat in a large hazard, where a whole Newton step would overshoot.
LONGEST_STEP = 2.0


def shares(weights: Floats) -> Floats:
    """Scale weights to a total of 1, and lift those too small to register beside it."""
    return np.maximum(weights / weights.sum(), 1e-20)


class Sets(Protocol):
    """The matrix A, by what the solver needs of it."""

    def sums(self, values: Floats) -> Floats:
        """Return ``A @ values``."""

    def spread(self, values: Floats) -> Floats:
        """Return ``A.T @ values``."""

    def solve(self, curvature: Floats, diagonal: Floats, slope: Floats, x: Floats) -> Floats:
        """Solve ``(A.T @ diag(curvature) @ A + diag(diagonal)) @ step = slope``, from `x`."""


@dataclass(frozen=True)
class Concave:
    """Sets, their positive weights, and a positive cost for each cell. Weights are of total 1."""

    sets: Sets
    weights: Floats
    cost: Floats
    hazards: bool = False

    def maximise(self) -> tuple[Floats, float]:
        """Return the maximum, and a bound on what is still to gain.

        Where the maximum is not unique, it is one whose support holds that of every other.
        """
        sets, weights = self.sets, self.weights
        x = self._start()
        barrier = self.cost * x
        slack, rates = barrier / x, weights / self.odds(sets.sums(x))
        best, least = x, np.inf
        for _ in range(MOST_STEPS):
            odds = self.odds(sets.sums(x))
            wanted = weights / odds
            curvature = self.curvature(rates, odds)
            if barrier.sum() < NEAR:
                for found in (self._finish(x, slack), x):
                    # The point with exact zeros is preferred to one that is only a little better.
                    if (gap := self.gap(found)) < least / (100 if found is x else 1):
                        best, least = found, gap
                    if least < AIM:
                        return best, least
                if barrier.sum() < 1e-6 * AIM and least < ACCEPTED:
                    break
            slope = sets.spread(wanted) - self.cost + barrier / x
            step = sets.solve(curvature, slack / x, slope, x)
            length = 1 / max(
                1, np.max(-step / x) / 0.99, self.hazards * np.max(step) / LONGEST_STEP
            )
            rates = np.maximum(wanted - curvature * sets.sums(step), rates / 10)
            slack = np.maximum((barrier - slack * step) / x, slack / 100)
            x = x + length * step
            barrier *= 0.05 if length > 0.9 else 0.2 if length > 0.4 else 0.7 if length > 0.1 else 1
        if not least < ACCEPTED:
            raise ConvergenceError(f"The NPMLE was not found in {MOST_STEPS} Newton steps.")
        return best, least

    @np.errstate(all="ignore")
    def gap(self, x: Floats) -> float:
        """Bound what is still to gain."""
        sums = self.sets.sums(x)
        slope = self.sets.spread(self.weights / self.odds(sums)) - self.cost
        return self.tangent_rise(x, slope) if np.all(sums > 0) else np.inf

    def tangent_rise(self, x: Floats, slope: Floats) -> float:
        """Return the tangent's greatest rise where a maximum can lie."""
        # At a maximum of masses, cost @ x is 1.
        top = np.maximum(slope, 0) @ self._most if self.hazards else np.max(slope / self.cost)
        rise = top - slope @ x
        return max(float(rise), 0.0) if np.isfinite(rise) else np.inf

    @cached_property
    def _most(self) -> Floats:
        """A cell's hazard is greatest if all the sets that hold it hold nothing else."""
        return np.log1p(self.sets.spread(self.weights) / self.cost)

    def _start(self) -> Floats:
        sizes = self.sets.sums(np.ones(len(self.cost)))
        even = self.sets.spread(self.weights / sizes) + 0.1 * self.cost / len(self.cost)
        return np.log1p(even / self.cost) if self.hazards else even / self.cost

    def odds(self, sums: Floats) -> Floats:
        """Return the reciprocal of the slope of the log link."""
        return np.expm1(np.minimum(sums, 60)) if self.hazards else sums

    def curvature(self, rates: Floats, odds: Floats) -> Floats:
        """Return minus the second derivative of each set's term, from its first."""
        return rates / odds + rates if self.hazards else rates / odds

    def _finish(self, x: Floats, slack: Floats) -> Floats:
        """Empty the cells that only the barrier keeps filled, and maximise over the others."""
        sets, odds = self.sets, self.odds(self.sets.sums(x))
        free = x * sets.spread(self.curvature(self.weights / odds, odds)) > slack
        # A set of negligible weight must still keep some mass.
        needed = sets.spread((sets.sums(free.astype(float)) == 0).astype(float)) > 0
        x = np.where(free | needed, x, 0)
        for _ in range(3):
            odds = self.odds(sets.sums(x))
            rates = self.weights / odds
            slope = (sets.spread(rates) - self.cost) * free
            step = (
                sets.solve(self.curvature(rates, odds), np.where(free, 0.0, HELD), slope, x) * free
            )
            moved = np.maximum(x + step, 0)
            ratios = sets.sums(moved) / sets.sums(x)
            if not 0.1 < ratios.min() <= ratios.max() < 10:  # too far from the maximum to finish
                break
            x, free = moved, free & (moved > 0)
        return x

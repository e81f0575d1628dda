"""Convex sets known only by a membership test: draws inside them, and directions without end."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import refuse_rows

type Membership = Callable[[Floats, Indices], Mask]

# A set that reaches this many standard deviations is as good as endless.
ENDLESS = 1e4
_MOST_SHRINKS = 100


@dataclass(frozen=True)
class Moments:
    """Averages over a run of the chains.

    Attributes
    ----------
    means : ndarray
        Each set's mean, of shape (n, d).
    offsets : ndarray
        Each chain's mean less its set's, of shape (n, chains, d).
    squares : ndarray
        Each chain's second moments about its set's mean, of shape (n, chains, d, d).
    """

    means: Floats
    offsets: Floats
    squares: Floats

    @property
    def between(self) -> Floats:
        """The covariance of the chains' means, for each set."""
        return self.offsets.mT @ self.offsets / (self.offsets.shape[1] - 1)

    @property
    def covariances(self) -> Floats:
        """Each set's covariance, corrected for the error in its mean."""
        return self.squares.mean(axis=1) + self.between / self.offsets.shape[1]


class Chains:
    """Markov chains for a normal with unit covariance, truncated to each of some convex sets."""

    def __init__(
        self, contains: Membership, inner: Floats, chains: int, rng: np.random.Generator
    ) -> None:
        n, d = inner.shape
        self._contains, self._rng, self._shape = contains, rng, (n, chains, d)
        self._rows = np.repeat(np.arange(n), chains)
        self._points = inner[self._rows]
        self._axes = np.linalg.qr(rng.normal(size=(n, d, d))).Q

    def run(self, mean: Floats, sweeps: int) -> Moments:
        """Average over some sweeps, after a quarter as many in which to forget the last mean."""
        for _ in range(sweeps // 4):
            self._sweep(mean)
        # Sums about a point of each set keep their precision when the set is small.
        origin = self._points.reshape(self._shape).mean(axis=1, keepdims=True)
        first, second = np.zeros(self._shape), np.zeros((*self._shape, self._shape[2]))
        for _ in range(sweeps):
            self._sweep(mean)
            z = self._points.reshape(self._shape) - origin
            first += z / sweeps
            second += z[..., None] * (z / sweeps)[..., None, :]
        centre = first.mean(axis=1, keepdims=True)
        offsets = first - centre
        squares = second - _outer(first) + _outer(offsets)
        moments = Moments((origin + centre)[:, 0], offsets, squares)
        # Moves along a set's own principal axes cross it quickly, however thin and oblique it is.
        spreads, self._axes = np.linalg.eigh(moments.covariances)
        refuse_rows(spreads[:, -1] < 1e-16, "the set has no volume around its inner point")
        points = self._points.reshape(self._shape)
        middles = ((points + np.roll(points, 1, axis=1)) / 2).reshape(self._points.shape)
        convex = self._contains(middles, self._rows).reshape(self._shape[:2]).all(axis=1)
        refuse_rows(~convex, "the set is not convex")
        return moments

    def _sweep(self, mean: Floats) -> None:
        for axis in range(self._shape[2]):
            self._slice(mean, self._axes[self._rows, :, axis])

    def _slice(self, mean: Floats, directions: Floats) -> None:
        """Move each chain along a line, by the slice sampler with shrinkage of Neal (2003)."""
        position = np.einsum("ij,ij->i", self._points - mean, directions)
        radius = np.sqrt(position**2 + 2 * self._rng.exponential(size=len(position)))
        low, high, waiting = -radius - position, radius - position, np.arange(len(position))
        for _ in range(_MOST_SHRINKS):
            move = low + (high - low) * self._rng.random(len(waiting))
            trial = self._points[waiting] + move[:, None] * directions[waiting]
            inside = self._contains(trial, self._rows[waiting])
            self._points[waiting[inside]] = trial[inside]
            if inside.all():
                return
            waiting, move = waiting[~inside], move[~inside]
            low = np.where(move < 0, move, low[~inside])
            high = np.where(move < 0, high[~inside], move)


def reach(contains: Membership, inner: Floats, direction: Floats) -> float:
    """Return the greatest multiple of a direction that every inner point can move by."""
    rows, low, high = np.arange(len(inner)), -20.0, 20.0
    for _ in range(24):
        middle = (low + high) / 2
        inside = contains(inner[rows] + np.exp(middle) * direction, rows)
        # A set that holds a further point than another set does cannot be the first to end.
        low, high, rows = (middle, high, rows) if inside.all() else (low, middle, rows[~inside])
    return float(np.exp(low))


def endless_direction(contains: Membership, inner: Floats, guess: Floats) -> Floats | None:
    """Look on the side of a unit vector for a direction in which none of the sets ends."""
    sideways = null_space(guess[None])

    def gauge(tilt: Floats) -> float:
        # This is convex in the tilt, because the sets are convex.
        return 1 / reach(contains, inner, guess + sideways @ tilt)

    tilt = np.zeros(len(guess) - 1)
    if len(tilt) and gauge(tilt) > 1 / ENDLESS:
        simplex = np.vstack([tilt, 0.1 * np.eye(len(tilt))])
        options = dict(initial_simplex=simplex, xatol=1e-8, fatol=1e-8, adaptive=len(tilt) > 1)
        tilt = minimize(gauge, tilt, method="Nelder-Mead", options=options).x
    return guess + sideways @ tilt if gauge(tilt) <= 1 / ENDLESS else None


def _outer(vectors: Floats) -> Floats:
    return vectors[..., None] * vectors[..., None, :]

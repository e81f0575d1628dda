"""Coordinates that shorten a long lower tail, such as that of the log of an sd that may be 0."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from coarse_pp.data.types import Floats, Indices
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.target import Target

# A tail is measured this many standard deviations out, and is long if a normal would have fallen
# as far by the second.
REACH, LONG = 4.0, 3.0


@dataclass(frozen=True)
class ShortTails:
    """A map that, below the `origin`, adds a square to some coordinates' distance from it."""

    places: Indices
    origin: Floats
    sds: Floats
    bends: Floats

    @classmethod
    def of(cls, target: Target, mode: Mode, places: Indices) -> "ShortTails":
        """Bend those of these coordinates whose tails are long."""
        sds = np.abs(np.diag(mode.precision)[places]) ** -0.5
        probes = mode.point - REACH * sds[:, None] * np.eye(len(mode.point))[places]
        drops = np.array([mode.value - target(probe)[0] for probe in probes])
        scores = np.sqrt(2 * drops.clip(1))
        # Half of what would make the tail normal, since more builds a wall at which NUTS diverges.
        bends, is_long = (REACH - scores) / np.logaddexp(0, scores) ** 2 / 2, scores < LONG
        return cls(places[is_long], mode.point[places][is_long], sds[is_long], bends[is_long])

    def leave(self, free: Floats) -> Floats:
        """Return the unbent coordinates, along the last axis."""
        if not len(self.places):
            return free
        depth, found = (self.origin - free[..., self.places]) / self.sds, free.copy()
        found[..., self.places] -= self.sds * self.bends * np.logaddexp(0, depth) ** 2
        return found

    def pull_back(self, free: Floats, value: float, gradient: Floats) -> tuple[float, Floats]:
        """Express in these coordinates a log density and gradient that were found at `leave`."""
        if not len(self.places):
            return value, gradient
        depth, found = (self.origin - free[self.places]) / self.sds, gradient.copy()
        soft, share = np.logaddexp(0, depth), expit(depth)
        slopes = 1 + 2 * self.bends * soft * share
        bending = 2 * self.bends * share * (share + soft * (1 - share)) / self.sds
        found[self.places] = gradient[self.places] * slopes - bending / slopes
        return value + np.log(slopes).sum(), found

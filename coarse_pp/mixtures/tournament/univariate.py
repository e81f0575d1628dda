"""Distributions on the line that are known by their log-masses alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coarse_pp.data.intervals import finite_span
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.labels.npmle.runs import Runs
from coarse_pp.labels.npmle.turnbull import IntervalEstimate
from coarse_pp.results.draws import shares

# Some distribution functions square their argument, which must not overflow.
FARTHEST = 1e150


@dataclass(frozen=True)
class MassFunction:
    """Gives SciPy's methods to `log_mass`, which reads its two ends as the interval op does."""

    log_mass: Callable[[Floats, Floats], Floats]
    is_discrete: bool

    def logpdf(self, x: Floats) -> Floats:
        """Return the log density, or the log mass of a count."""
        return self.log_mass(x, x)

    def cdf(self, x: Floats) -> Floats:
        """Return the probability of a value up to `x`."""
        return np.exp(self.log_mass(np.full(len(x), -np.inf), x)) * (x > -np.inf)

    def sf(self, x: Floats) -> Floats:
        """Return the probability of a value above `x`."""
        return np.exp(self.log_mass(x + self.is_discrete, np.full(len(x), np.inf))) * (x < np.inf)

    def rvs(self, size: int, random_state: np.random.Generator) -> Floats:
        """Invert the cdf by a search among the floats' bit patterns, which suits any scale."""
        first, at_zero, last = self.cdf(np.array([-FARTHEST, 0, FARTHEST]))
        if not last - first > 1e-6:  # A cure model's may rise only a little.
            raise ValueError("its cdf does not rise from 0 to 1")
        wanted = shares(random_state, size)
        sign = np.where(at_zero < wanted, 1, -1)
        near, width = np.zeros(size, np.int64), int(np.float64(FARTHEST).view(np.int64))
        pieces = 16 if size < 100 else 2  # With few draws, the calls cost more than their points.
        while width > 1:
            width = -(-width // pieces)
            trials = sign * (near + width * np.arange(1, pieces)[:, None]).view(float)
            levels = self.cdf(trials.ravel()).reshape(trials.shape)
            near += width * np.sum(sign * (levels - wanted) < 0, axis=0)
        found = sign * (near + 1).view(float)
        return np.round(found) if self.is_discrete else found


def of_npmle(estimate: IntervalEstimate) -> MassFunction:
    """Return an NPMLE's masses, which exist only for cells that cut none of its intervals."""
    (lower, upper, mass), counts = estimate.table.to_numpy().T, estimate.counts
    lower = lower - counts
    points = np.where(upper < np.inf, upper, lower + 1 + abs(lower))
    slack = 1e-9 * finite_span(np.r_[lower, upper])

    def log_mass(start: Floats, stop: Floats) -> Floats:
        ends = np.array([start - counts, stop])
        cuts = np.searchsorted(lower, ends - slack) > np.searchsorted(upper, ends + slack, "right")
        # The cdf, whose cells start at -inf, only guides the search, and may be asked anywhere.
        if np.any((cuts | (ends[0] == ends[1])) & (start > -np.inf)):
            raise DataError(
                "An NPMLE has no density, and does not say where its mass lies inside an interval. "
                "It can be judged only on counts, or on cells that cut none of its intervals."
            )
        first, last = np.searchsorted(points, ends + slack, "right")
        return np.log(Runs(first, last, len(mass)).sums(mass))

    return MassFunction(log_mass, counts)

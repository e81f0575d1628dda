"""A mixture of any distributions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.mixed import mix
from coarse_pp.mixtures.tournament.candidates import Candidate, read_observed, score_candidates


@dataclass(frozen=True, eq=False, repr=False)
class Blend:
    """A mixture of what a base learner returned, used like a frozen SciPy distribution.

    Attributes
    ----------
    weights : ndarray
        The components' shares, all positive.
    """

    weights: Floats
    parts: tuple[Candidate, ...]

    @property
    def components(self) -> tuple[Any, ...]:
        """The distributions or fits, as the base learner returned them."""
        return tuple(part.given for part in self.parts)

    @property
    def dimension(self) -> int:
        """The number of coordinates."""
        return self.parts[0].dimension

    @property
    def is_discrete(self) -> bool:
        """Whether the values are counts."""
        return self.parts[0].is_discrete

    def logpdf(self, x: ArrayLike) -> Floats:
        """Return the log density, or a count's log probability. Points lie along the last axis."""
        points, size = as_floats(x, "x"), self.dimension
        if size > 1 and points.shape[-1:] != (size,):
            raise DataError(f"The mixture has {size} coordinates, but x is shaped {points.shape}.")
        logs = np.array([part.log_density(points.reshape(-1, size)) for part in self.parts])
        shape = points.shape[:-1] if size > 1 else points.shape
        return mix(logs, self.weights)[0].reshape(shape)[()]

    def pdf(self, x: ArrayLike) -> Floats:
        """Return the density, or a count's probability."""
        return np.exp(self.logpdf(x))

    def cdf(self, x: ArrayLike) -> Floats:
        """Return the probability of a value up to `x`, in one dimension."""
        return self._averaged(Candidate.cdf, x)

    def sf(self, x: ArrayLike) -> Floats:
        """Return the probability of a value above `x`, in one dimension."""
        return self._averaged(Candidate.sf, x)

    def rvs(self, size: int = 1, random_state: Any = None) -> Floats:
        """Draw points shaped (size, d), or (size,) in one dimension."""
        rng = read_seed(random_state, "random_state")
        labels = rng.choice(len(self.parts), size, p=self.weights)
        points = np.empty((size, self.dimension))
        for at, count in zip(*np.unique(labels, return_counts=True), strict=True):
            points[labels == at] = self.parts[at].draw(count, rng)
        return points[:, 0] if self.dimension == 1 else points

    def log_masses(self, cells: Any) -> Floats:
        """Return each cell's log probability, which is a density in its exact coordinates."""
        return self.mixed(read_observed(cells, self.parts))[0]

    def memberships(self, cells: Any) -> Floats:
        """Return the probability that each cell's point is from each component, shaped (n, k).

        It is NaN for a cell that every component rules out.
        """
        return self.mixed(read_observed(cells, self.parts))[1].T

    @np.errstate(all="ignore")
    def mixed(self, cells: Boxes) -> tuple[Floats, Floats]:
        """Return the log masses of boxes, and their memberships shaped (k, n)."""
        return mix(score_candidates(self.parts, cells), self.weights)

    def _averaged(self, function: Any, x: ArrayLike) -> Floats:
        if self.dimension != 1:
            raise DataError(f"cdf and sf need one dimension, and the mixture has {self.dimension}.")
        values = as_floats(x, "x")
        levels = self.weights @ [function(part, values.ravel()) for part in self.parts]
        return levels.reshape(values.shape)[()]

    def __repr__(self) -> str:
        return f"Blend(weights {np.round(self.weights, 3).tolist()})"


def component_of(learned: Any) -> Candidate | None:
    """Check what a base learner returned. None says that its sample determines no distribution."""
    return None if learned is None else Candidate(learned, "The learner's result")

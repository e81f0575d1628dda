"""One interface over the kinds of distribution that may enter a tournament."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import stats

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.masses import ComponentMasses, mix

_FROZEN_NORMAL = type(stats.multivariate_normal())
# Few points integrate a box well enough, since the simulation of the sets' masses errs by more.
_BOX_POINTS = 64


class Candidate:
    """A distribution's draws, densities and masses. Ranges of counts include both ends."""

    def __init__(self, given: Any, position: int) -> None:
        law = getattr(given, "law", given)
        if isinstance(law, _FROZEN_NORMAL):
            law = GaussianMixture(np.ones(1), law.mean[None], law.cov[None])
        self.law, self.name = law, f"Candidate {position}"
        self._is_new_style = hasattr(law, "ccdf")
        try:
            self.probe = self.draw(8, np.random.default_rng(0))
            self.is_discrete = hasattr(law, "pmf") and bool(np.any(law.pmf(self._flat_probe()) > 0))
            self._log_density = law.logpmf if self.is_discrete else law.logpdf
        except (AttributeError, TypeError, ValueError) as error:
            raise DataError(
                f"{self.name}, a {type(given).__name__}, is not one distribution with valid "
                f"parameters, such as scipy.stats.norm(0, 1) or a fitted mixture: {error}"
            ) from None
        if not np.isfinite(self.probe).all():
            raise DataError(f"{self.name} has invalid parameters: its draws are not finite.")
        self.dimension = self.probe.shape[1]

    def _flat_probe(self) -> Floats:
        return self.probe[:, 0] if self.probe.shape[1] == 1 else self.probe

    def draw(self, size: int, rng: np.random.Generator) -> Floats:
        """Return points of the shape (size, d)."""
        if isinstance(self.law, GaussianMixture):
            points = self.law.rvs(size, rng)
        elif self._is_new_style:
            points = self.law.sample(size, rng=rng)
        else:
            points = self.law.rvs(size=size, random_state=rng)
        return np.asarray(points, dtype=float).reshape(size, -1)

    def log_density(self, points: Floats) -> Floats:
        """Return the log density, or a discrete law's log mass, at points of the shape (n, d)."""
        with np.errstate(all="ignore"):
            return np.ravel(self._log_density(points[:, 0] if self.dimension == 1 else points))

    def cdf(self, values: Floats) -> Floats:
        """Return the mass at or below each value."""
        with np.errstate(all="ignore"):
            levels = self.law.cdf(values)
        if not (abs(levels - 0.5) < 0.5 + 1e-6).all():
            raise DataError(f"{self.name} is not a law on the line: its cdf leaves 0 to 1.")
        return levels

    def between(self, lower: Floats, upper: Floats) -> Floats:
        """Return the mass of each (lower, upper], from the tail in which it is accurate."""
        above = self.law.ccdf if self._is_new_style else self.law.sf
        below = self.cdf(lower)
        masses = self.cdf(upper) - below
        if (far := below > 0.99).any():
            with np.errstate(all="ignore"):
                masses[far] = above(lower[far]) - above(upper[far])
        return np.maximum(masses, 0)

    def log_masses(self, cells: Boxes) -> Floats:
        """Return each cell's log mass, which is a density along its exact coordinates."""
        exact = cells.is_exact.all(axis=1)
        if exact.all():
            return self.log_density(cells.lower)
        if isinstance(self.law, GaussianMixture):
            moments = self.law.means, self.law.covariances
            masses = ComponentMasses(cells, *moments, self.law.is_diagonal, _BOX_POINTS)
            return mix(masses(*moments).logp, self.law.weights)[0]
        if self.dimension > 1:
            raise DataError(
                f"{self.name} cannot be judged on boxes: above one dimension, coarse data need "
                "Gaussians or their mixtures."
            )
        logs = np.empty(len(cells))
        logs[exact] = self.log_density(cells.lower[exact])
        lower, upper = cells.lower[~exact, 0] - self.is_discrete, cells.upper[~exact, 0]
        with np.errstate(divide="ignore"):
            logs[~exact] = np.log(self.between(lower, upper))
        return logs


def read_candidates(given: Sequence[Any], dimension: int) -> list[Candidate]:
    """Check that the candidates describe the same kind of value as the data and each other."""
    if not given:
        raise DataError("A tournament needs at least one candidate.")
    candidates = [Candidate(each, position) for position, each in enumerate(given)]
    for candidate in candidates:
        if candidate.dimension != dimension:
            raise DataError(
                f"{candidate.name} has dimension {candidate.dimension}, "
                f"but the data have dimension {dimension}."
            )
        if candidate.is_discrete != candidates[0].is_discrete:
            raise DataError(
                f"{candidate.name} and candidate 0 cannot be compared: "
                "one is discrete and the other continuous."
            )
    return candidates


def score(candidates: Iterable[Candidate], cells: Boxes) -> Floats:
    """Return the log masses, with a row for each candidate and a column for each cell."""
    rows = []
    for candidate in candidates:
        rows.append(candidate.log_masses(cells))
        if np.isnan(rows[-1]).any():
            raise DataError(f"{candidate.name} gives a density or a mass that is not a number.")
    return np.array(rows)

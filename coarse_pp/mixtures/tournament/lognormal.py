"""Several outcomes whose logs are jointly normal."""

from dataclasses import dataclass

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats
from coarse_pp.mixtures.law import GaussianMixture


@dataclass(frozen=True)
class JointLognormal:
    """The outcomes' distribution in their own units, given that of their `logs`."""

    logs: GaussianMixture

    def rvs(self, size: int, random_state: np.random.Generator) -> Floats:
        """Draw points shaped (size, d)."""
        return np.exp(self.logs.rvs(size, random_state))

    def logpdf(self, points: Floats) -> Floats:
        """Return the log density at points shaped (n, d)."""
        return self.log_masses(Boxes(points, points))

    @np.errstate(divide="ignore")
    def log_masses(self, cells: Boxes) -> Floats:
        """Return each cell's log probability, which is a density in its exact coordinates."""
        found, possible = np.full(len(cells), -np.inf), (cells.upper > 0).all(axis=1)
        if possible.any():
            logged = Boxes(np.log(cells.lower[possible].clip(0)), np.log(cells.upper[possible]))
            stretch = np.where(logged.is_exact, logged.lower, 0).sum(axis=1)
            found[possible] = self.logs.log_masses(logged) - stretch
        return found

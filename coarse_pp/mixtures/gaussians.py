"""The rows of a mixture of Gaussians, as the search sees them."""

from dataclasses import dataclass

import numpy as np

from coarse_pp.data.types import Floats, Mask
from coarse_pp.mixtures.collapse import people_needed
from coarse_pp.mixtures.data import Climb, MixtureData
from coarse_pp.mixtures.em import expectation_maximisation
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.layout import MixtureLayout
from coarse_pp.mixtures.likelihood import MixtureLikelihood
from coarse_pp.mixtures.starts import starts


@dataclass(frozen=True, eq=False)
class GaussianData(MixtureData):
    """Boxes for Gaussian components, whose covariances may be `diagonal`."""

    diagonal: bool = False

    family = window = None
    why_collapsed = (
        "a component empties, or collapses onto a point, a plane, or one or two cells, where the "
        "data show no variation. Rounded values should be given as intervals, and "
        "method='tournament' sets outliers aside"
    )
    why_unclear = (
        "the likelihood has no clear maximum, as when the cells are too few or too wide, or two "
        "components coincide"
    )

    @property
    def people_needed(self) -> int:
        """The fewest points that show a spread in every direction."""
        return people_needed(self.cells.dimension, self.diagonal)

    def layout(self, count: int) -> MixtureLayout:
        """Name the rows of the summary."""
        return MixtureLayout(count, self.cells.dimension, self.diagonal)

    def starts(self, count: int, number: int, rng: np.random.Generator) -> list[GaussianMixture]:
        """Return `number` starts with `count` components."""
        pattern = np.eye(self.cells.dimension) if self.diagonal else 1.0
        found = starts(self.cells, self.weights, count, number, rng)
        return [GaussianMixture(law.weights, law.means, law.covariances * pattern) for law in found]

    def climb(
        self, start: GaussianMixture, trim: float = 0.0, steps: int = 60, tolerance: float = 1e-6
    ) -> Climb:
        """Climb by EM."""
        options = {"trim": trim, "steps": steps, "tolerance": tolerance, "diagonal": self.diagonal}
        return expectation_maximisation(self.cells, self.weights, start, **options)  # type: ignore[arg-type]

    def likelihood(self, law: GaussianMixture) -> MixtureLikelihood:
        """Return the likelihood in coordinates whose 0 is this mixture."""
        return MixtureLikelihood(self.cells, self.weights, law, self.diagonal)

    def log_masses(self, law: GaussianMixture) -> Floats:
        """Return each row's log mass."""
        return law.log_masses(self.cells)

    def collapsed(self, law: GaussianMixture) -> Mask:
        """Mark the components whose spread the data do not show."""
        return self.likelihood(law).collapsed(law)

"""The search for a family's mixture: its starts, its climbs and its checks."""

from dataclasses import dataclass, replace

import numpy as np

from coarse_pp.data.types import Mask
from coarse_pp.errors import DataError
from coarse_pp.inference.newton import Mode
from coarse_pp.mixtures.data import Climb
from coarse_pp.mixtures.family.climb import score_steps, summit
from coarse_pp.mixtures.family.collapse import flaws
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.family.likelihood import FamilyLikelihood
from coarse_pp.mixtures.family.rows import FamilyRows
from coarse_pp.mixtures.family.starts import family_starts


@dataclass(frozen=True, eq=False)
class FamilyData(FamilyRows):
    """Intervals for components of one family, as the search sees them."""

    screened_rows = 5_000
    why_collapsed = (
        "a component empties, or collapses onto one value or one or two cells, where the data "
        "show no variation. Rounded values should be given as intervals, and method='tournament' "
        "sets outliers aside"
    )

    @property
    def why_unclear(self) -> str:  # type: ignore[override]
        """Words for a flat likelihood."""
        if self.family.timing is not self.family and not self.fixed:
            return (
                "they show the cured share of the whole, and not of each component. Hold it in "
                "all but one, as with fixed={'component0:cure': 1e-9}"
            )
        return (
            "the likelihood has no clear maximum, as when the cells are too few or too wide, two "
            "components coincide, or one lies wholly beyond a limit or at an end of the range"
        )

    def starts(self, count: int, number: int, rng: np.random.Generator) -> list[FamilyMixture]:
        """Return `number` starts with `count` components."""
        return family_starts(self, count, number, rng)

    def climb(
        self, start: FamilyMixture, trim: float = 0.0, steps: int = 60, tolerance: float = 1e-6
    ) -> Climb:
        """Climb by scoring steps."""
        likelihood, sizes = self.likelihood(start), self.log_sizes if trim else 0.0
        point, value, kept = score_steps(likelihood, sizes, trim, steps, tolerance)
        try:
            law = likelihood.law(point)
        except DataError:  # A parameter has run to an end of its range.
            return Climb(start, value, kept, True)
        counted = replace(self, weights=kept) if trim else self
        return Climb.judged(law, value, kept, *flaws(counted, law))

    def summit(self, law: FamilyMixture, steps: int) -> tuple[FamilyLikelihood, Mode]:
        """Finish with Newton's method, allowing for shapes that run to their limits."""
        return summit(self.likelihood(law), steps)

    def likelihood(self, law: FamilyMixture) -> FamilyLikelihood:
        """Return the likelihood in coordinates whose 0 is this mixture."""
        return FamilyLikelihood(self, law)

    def collapsed(self, law: FamilyMixture) -> Mask:
        """Mark the components whose spread the data do not show."""
        return np.logical_or(*flaws(self, law))

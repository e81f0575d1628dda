"""The rows of a family's mixture, with their windows and the scale that suits them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.family import Family, Guess, PerParameter, Sample
from coarse_pp.families.links import Range
from coarse_pp.families.truncated import Truncated, Windowed
from coarse_pp.families.univariate import Univariate
from coarse_pp.gaussian.cells import rough_scale
from coarse_pp.inference.newton import maximise
from coarse_pp.mixtures.data import MixtureData
from coarse_pp.mixtures.em import log_sizes
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.family.layout import FamilyLayout
from coarse_pp.regression.basis import Basis, Predictor
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.results.draws import blocks

# So many rows' arrays stay in the processor's cache.
ROWS_PER_BLOCK = 8_000


@dataclass(frozen=True, eq=False)
class FamilyRows(MixtureData):
    """Intervals for components of one family. `fixed` is the option as the user gave it."""

    family: Univariate
    window: Intervals | None = None
    fixed: Any = None

    def take(self, rows: Any, weights: Floats | None = None) -> Self:
        """Keep some of the rows, with their windows."""
        window = None if self.window is None else self.window[rows]
        return replace(super().take(rows, weights), window=window)

    @property
    def columns(self) -> list[Floats]:
        """The ends of the cells and of their windows."""
        return self.truncated(self.family).columns(self.sets)

    @property
    def is_informative(self) -> Mask:
        """Marks the rows that rule out some value that they could have had."""
        return self.truncated(self.family).sides(self.sets).any(axis=0)

    @property
    def people_needed(self) -> int:
        """The number of parameters that are free in every component."""
        held = {str(name).rpartition(":")[2] for name in self.fixed or ()}
        return max(len(self.family.parameters) - len(held), 1)

    @property
    def needs_spread(self) -> bool:
        """Whether equal values leave no estimate. They do for counts, or with a known spread."""
        return self.people_needed > 1 and not self.family.discrete

    @cached_property
    def observed(self) -> Intervals:
        """The cells as intervals."""
        return Intervals(self.cells.lower[:, 0], self.cells.upper[:, 0])

    @cached_property
    def sets(self) -> Any:
        """What a `truncated` family reads."""
        return self.observed if self.window is None else Windowed(self.observed, self.window)

    @cached_property
    def blocks(self) -> list[tuple[Any, Floats]]:
        """The `sets` and their weights, a few thousand at a time."""
        parts = blocks(len(self), cells=ROWS_PER_BLOCK)
        return [(self.sets[rows], self.weights[rows]) for rows in parts]

    def truncated(self, family: Univariate) -> Family:
        """Divide a family's masses by those of the windows, if there are any."""
        return family if self.window is None else Truncated(family)

    @cached_property
    def scale(self) -> Range:
        """The map of the family's values onto the whole line. A count of 0 lies inside it."""
        return Range(*np.add([self.family.floor, self.family.ceiling], self._margins))

    @cached_property
    def on_line(self) -> Boxes:
        """The cells on that `scale`."""
        ends = np.moveaxis(np.asarray(self.cells) + self._margins / 2, -1, 0)
        return Boxes(*self.scale.working(ends))

    @property
    def _margins(self) -> Floats:
        return np.array([-1.0, 1.0]) * self.family.discrete

    @cached_property
    def spread(self) -> float:
        """A typical distance between the rows, on that `scale`."""
        return float(rough_scale(self.on_line, self.weights)[1][0])

    @cached_property
    def log_sizes(self) -> Floats:
        """What turns each cell's log mass into a log density on that `scale`."""
        slopes = np.where(self.on_line.is_exact, self.scale.slope(self.cells.lower), 1)
        return log_sizes(self.on_line, np.array([self.spread])) - np.log(slopes[:, 0])

    @cached_property
    def prior_scales(self) -> Floats:
        """The level of each parameter's default prior for one distribution, and its scale."""
        with np.errstate(all="ignore"):
            scales = guess(self.family, self.observed, self.weights).prior_scales()
        return np.array([(np.mean(level), size) for level, size in scales]).T

    def layout(self, count: int) -> FamilyLayout:
        """Name the rows of the summary."""
        return FamilyLayout(count, self.family).holding(self.fixed)

    def log_masses(self, law: FamilyMixture) -> Floats:
        """Return each row's log mass, as a share of its window's."""
        with np.errstate(all="ignore"):
            return self.truncated(law.mixed).masses(self.sets, law.row)[0]

    def in_order(self, law: FamilyMixture) -> FamilyMixture:
        """Number the components by their medians, unless fixed values tell them apart."""
        return super().in_order(law) if self.layout(len(law.weights)).is_symmetric else law


def guess(family: Univariate, sets: Intervals, weights: Floats) -> Guess:
    """Ask the family where it would start a fit of one distribution."""

    def best_constants(
        asked: Any, offsets: PerParameter, first: list[float], units: list, other: Any = None
    ) -> list[float] | None:
        constant = Predictor(["Intercept"], np.ones((1, 1)), np.zeros(1), {}, is_shared=True)
        places = zip(first, units, strict=True)
        bases = [Basis(constant, {}, weights).placed(*each) for each in places]
        likelihood = Likelihood(asked, other or sets, weights, bases)
        mode = maximise(likelihood, np.zeros(likelihood.size), 50, tolerance=0.01)
        return list(likelihood.parameters.working(mode.point)) if mode.converged else None

    size = len(family.parameters)
    offsets, columns = [np.zeros(1)] * size, [np.ones((len(sets), 1))] * size
    with np.errstate(all="ignore"):
        shares = weights / weights.sum()
        return family.starts(Sample(sets, weights, shares, offsets, columns, best_constants))

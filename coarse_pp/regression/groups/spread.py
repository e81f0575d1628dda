"""The standard deviations and correlations of a grouping's effects."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from coarse_pp.data.types import Floats
from coarse_pp.formula.groups import Grouping
from coarse_pp.inference.coordinates import correlation_matrix
from coarse_pp.inference.names import variable_name


@dataclass(frozen=True)
class Spread:
    """The standard deviations and correlations of one grouping's random effects, as parameters.

    They add to the predictor `at`, whose names start with `prefix`.
    """

    grouping: Grouping
    at: int = 0
    prefix: str = ""

    @property
    def name(self) -> str:
        """What PyMC and ArviZ call the effects, such as ``1 + x | g``."""
        effects = " + ".join(self.grouping.design.names).replace("Intercept", "1", 1)
        return variable_name(f"{self.prefix}{effects} | {self.grouping.name}")

    @property
    def coords(self) -> dict[str, list[str]]:
        """The dimensions of the effects, with their labels."""
        grouping = self.grouping
        return {f"{self.name} level": grouping.levels, f"{self.name} effect": grouping.design.names}

    @property
    def sd_names(self) -> list[str]:
        """``sd(g)`` for the intercept, and ``sd(x | g)`` for a slope."""
        effects, by = self.grouping.design.names, self.grouping.name
        return [f"{self.prefix}sd({f'{each} | ' * (each != 'Intercept')}{by})" for each in effects]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The row and column of each correlation, below the diagonal."""
        size = len(self.sd_names) * self.grouping.correlated
        return [(row, column) for column in range(size) for row in range(column + 1, size)]

    @property
    def correlation_names(self) -> list[str]:
        """Such as ``corr(Intercept, x | g)``."""
        effects, by = self.grouping.design.names, self.grouping.name
        return [
            f"{self.prefix}corr({effects[column]}, {effects[row]} | {by})"
            for row, column in self.pairs
        ]

    @property
    def names(self) -> list[str]:
        """The standard deviations, then the correlations."""
        return self.sd_names + self.correlation_names

    @property
    def links(self) -> list[str]:
        """The link of each name."""
        return ["log"] * len(self.sd_names) + ["atanh"] * len(self.pairs)

    def design(self, columns: Floats) -> sparse.csr_array:
        """Map the effects of all levels, laid end to end, to rows with these columns."""
        (rows, size), grouping = columns.shape, self.grouping
        places = grouping.index[:, None] * size + np.arange(size)
        starts, shape = np.arange(rows + 1) * size, (rows, len(grouping.levels) * size)
        return sparse.csr_array((columns.ravel(), places.ravel(), starts), shape)

    def root_of(self, values: Mapping[str, Floats]) -> Floats:
        """Return matrices whose products with their transposes are the covariance of each draw."""
        own, size = np.column_stack([values[name] for name in self.names]), len(self.sd_names)
        sizes, axes = np.linalg.eigh(correlation_matrix(own[:, size:], size))
        return own[:, :size, None] * axes * np.sqrt(sizes.clip(0))[:, None]

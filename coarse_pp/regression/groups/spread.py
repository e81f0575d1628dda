"""The standard deviations and correlations of a grouping's effects."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from coarse_pp.data.types import Floats
from coarse_pp.formula.groups import Grouping


@dataclass(frozen=True)
class Spread:
    """The rows of the summary that give the covariance of one grouping's effects."""

    grouping: Grouping

    @property
    def sd_names(self) -> list[str]:
        """``sd(g)`` for the intercept, and ``sd(x | g)`` for a slope."""
        effects, by = self.grouping.design.names, self.grouping.name
        return [f"sd({by})" if each == "Intercept" else f"sd({each} | {by})" for each in effects]

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The row and column of each correlation, below the diagonal."""
        size = len(self.sd_names) * self.grouping.correlated
        return [(row, column) for column in range(size) for row in range(column + 1, size)]

    @property
    def correlation_names(self) -> list[str]:
        """Such as ``corr(Intercept, x | g)``."""
        effects, by = self.grouping.design.names, self.grouping.name
        return [f"corr({effects[column]}, {effects[row]} | {by})" for row, column in self.pairs]

    @property
    def names(self) -> list[str]:
        """The standard deviations, then the correlations."""
        return self.sd_names + self.correlation_names

    @property
    def links(self) -> list[str]:
        """The link of each name."""
        return ["log"] * len(self.sd_names) + ["atanh"] * len(self.pairs)

    def design(self, columns: Floats) -> sparse.csr_array:
        """Map the effects of all levels, laid end to end, to rows that have these columns."""
        (rows, size), grouping = columns.shape, self.grouping
        places = grouping.index[:, None] * size + np.arange(size)
        entries = columns.ravel(), places.ravel(), np.arange(rows + 1) * size
        return sparse.csr_array(entries, (rows, len(grouping.levels) * size))

    def root_of(self, values: Mapping[str, Floats]) -> Floats:
        """Return matrices whose products with their transposes are the covariance of each draw."""
        sds = np.column_stack([values[name] for name in self.sd_names])
        correlations = np.tile(np.eye(sds.shape[1]), (len(sds), 1, 1))
        for (row, column), name in zip(self.pairs, self.correlation_names, strict=True):
            correlations[:, row, column] = values[name]
        sizes, axes = np.linalg.eigh(correlations)
        return sds[:, :, None] * axes * np.sqrt(sizes.clip(0))[:, None]

"""The names of a mixture's parameters, and the matching of draws to components."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from coarse_pp.data.types import Floats
from coarse_pp.gaussian.layout import GaussianLayout
from coarse_pp.inference.target import Parameters
from coarse_pp.mixtures.law import GaussianMixture


class Layout(ABC):
    """The rows of a summary: for each component its weight, and then its own parameters.

    Attributes
    ----------
    fixed : mapping
        The rows that are held still, with their values.
    """

    components: int
    dimension: int
    fixed: Mapping[str, float] = {}

    @cached_property
    def prefixes(self) -> list[str]:
        """What starts the names of each component's rows."""
        return [f"component{at}:" for at in range(self.components)]

    @cached_property
    def weights(self) -> list[str]:
        """The rows of the weights."""
        return [f"{prefix}weight" for prefix in self.prefixes]

    @cached_property
    def parameters(self) -> Parameters:
        """Every row, with its link."""
        return Parameters.plain(list(self.links), list(self.links.values()))

    @cached_property
    def terms(self) -> dict[str, list[str]]:
        """Keys for several rows, such as ``sd``, ``sd[0]`` and ``component1:sd``."""
        terms: dict[str, list[str]] = {}
        for name in self.parameters.names:
            own = name.partition(":")[2]
            for key in {own, own.partition("[")[0], name.partition("[")[0]} - {name}:
                terms.setdefault(key, []).append(name)
        return dict(sorted(terms.items()))

    @cached_property
    def limits(self) -> dict[str, float]:
        """The rows at whose infinite value the component is of a simpler family."""
        return {}

    @property
    def is_symmetric(self) -> bool:
        """Whether the same values are fixed in every component."""
        return True

    def relabelled(self, draws: Floats, reference: Floats) -> Floats:
        """Reorder each draw's components to be nearest to those of `reference`, in all rows.

        Sorting by one coordinate would mix up components that share it.
        """
        shape, units = (self.components, -1), self.units(reference)
        flat, ordered = draws.reshape(-1, len(reference)), []

        def finite(values: Floats) -> Floats:  # A row may be fixed at infinity.
            return np.nan_to_num(self.parameters.unlinked(values), posinf=1e3, neginf=-1e3)

        target = finite(reference).reshape(shape)
        for values, working in zip(flat, finite(flat), strict=True):
            gaps = (working.reshape(shape) - target[:, None]) / units[:, None]
            # With plain squares, a vague component's far draws would displace a sharp one.
            costs = np.log1p(gaps.clip(-1e50, 1e50) ** 2 / 4).sum(axis=-1)
            order = linear_sum_assignment(costs)[1]
            ordered.append(values.reshape(shape)[order])
        return np.reshape(ordered, draws.shape)

    @cached_property
    @abstractmethod
    def links(self) -> dict[str, str]:
        """Each row's link."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of free parameters."""

    @abstractmethod
    def law(self, values: Floats) -> Any:
        """Return the mixture whose rows have these values."""

    @abstractmethod
    def units(self, values: Floats) -> Floats:
        """Return a change in each working value that matters, with a row for each component."""


@dataclass(frozen=True)
class MixtureLayout(Layout):
    """For each Gaussian component its weight, means, sds and correlations."""

    components: int
    dimension: int
    diagonal: bool

    @cached_property
    def parts(self) -> list[GaussianLayout]:
        """Each component as a Gaussian."""
        outcomes = list(map(str, range(self.dimension)))
        return [GaussianLayout(outcomes, prefix=p, diagonal=self.diagonal) for p in self.prefixes]

    @cached_property
    def links(self) -> dict[str, str]:
        """Each row's link."""
        parts = zip(self.weights, self.parts, strict=True)
        return {k: v for weight, part in parts for k, v in [(weight, "logit"), *part.links.items()]}

    @property
    def size(self) -> int:
        """The number of free parameters."""
        pairs = 0 if self.diagonal else self.dimension * (self.dimension - 1) // 2
        return self.components * (1 + 2 * self.dimension + pairs) - 1

    def law(self, values: Floats) -> GaussianMixture:
        """Return the mixture whose rows have these values."""
        return GaussianMixture(*self.unpack(values))

    def unpack(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Turn the rows' values into weights, means and covariances."""
        rows = values.reshape(self.components, -1)
        means, covariances = zip(*map(self.parts[0].unpack, rows[:, 1:]), strict=True)
        return rows[:, 0], np.vstack(means), np.array(covariances)

    def units(self, values: Floats) -> Floats:
        """Measure each mean by its sd."""
        rows, size = values.reshape(self.components, -1), self.dimension
        units = np.ones_like(rows)
        units[:, 1 : 1 + size] = rows[:, 1 + size : 1 + 2 * size]
        return units

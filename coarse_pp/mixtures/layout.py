"""The names of a mixture's parameters, and the matching of draws to components."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment

from coarse_pp.data.types import Floats
from coarse_pp.gaussian.layout import GaussianLayout
from coarse_pp.inference.target import Parameters
from coarse_pp.mixtures.law import GaussianMixture


@dataclass(frozen=True)
class MixtureLayout:
    """The rows of a summary: for each component its weight, means, sds and correlations."""

    components: int
    dimension: int
    diagonal: bool

    @cached_property
    def parts(self) -> list[GaussianLayout]:
        """Each component as a Gaussian."""
        outcomes = list(map(str, range(self.dimension)))
        prefixes = [f"component{at}:" for at in range(self.components)]
        return [GaussianLayout(outcomes, prefix=each, diagonal=self.diagonal) for each in prefixes]

    @cached_property
    def weights(self) -> list[str]:
        """The rows of the weights."""
        return [f"{part.prefix}weight" for part in self.parts]

    @cached_property
    def links(self) -> dict[str, str]:
        """Each row's link."""
        parts = zip(self.weights, self.parts, strict=True)
        return {k: v for weight, part in parts for k, v in [(weight, "logit"), *part.links.items()]}

    @cached_property
    def parameters(self) -> Parameters:
        """Every row, with its link."""
        return Parameters.plain(list(self.links), list(self.links.values()))

    @property
    def size(self) -> int:
        """The number of free parameters."""
        pairs = 0 if self.diagonal else self.dimension * (self.dimension - 1) // 2
        return self.components * (1 + 2 * self.dimension + pairs) - 1

    @cached_property
    def terms(self) -> dict[str, list[str]]:
        """Keys for several rows, such as ``sd``, ``sd[0]`` and ``component1:sd``."""
        terms: dict[str, list[str]] = {}
        for name in self.parameters.names:
            own = name.partition(":")[2]
            for key in {own, own.partition("[")[0], name.partition("[")[0]} - {name}:
                terms.setdefault(key, []).append(name)
        return dict(sorted(terms.items()))

    def law(self, values: Floats) -> GaussianMixture:
        """Return the mixture whose rows have these values."""
        return GaussianMixture(*self.unpack(values))

    def unpack(self, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Turn the rows' values into weights, means and covariances."""
        rows = values.reshape(self.components, -1)
        means, covariances = zip(*map(self.parts[0].unpack, rows[:, 1:]), strict=True)
        return rows[:, 0], np.vstack(means), np.array(covariances)

    def relabelled(self, draws: Floats, reference: Floats) -> Floats:
        """Reorder each draw's components to be nearest to those of `reference`, in all rows.

        Sorting by one coordinate would mix up components that share it.
        """
        shape, size = (self.components, -1), self.dimension
        target = self.parameters.unlinked(reference).reshape(shape)
        units = np.ones_like(target)
        units[:, 1 : 1 + size] = np.exp(target[:, 1 + size : 1 + 2 * size])
        flat, ordered = draws.reshape(-1, len(reference)), []
        for values, working in zip(flat, self.parameters.unlinked(flat), strict=True):
            gaps = (working.reshape(shape) - target[:, None]) / units[:, None]
            order = linear_sum_assignment(np.minimum(gaps**2, 1e100).sum(axis=-1))[1]
            ordered.append(values.reshape(shape)[order])
        return np.reshape(ordered, draws.shape)

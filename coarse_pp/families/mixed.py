"""A finite mixture of any family of numbers, as a family itself."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.families.family import Bounds, Parameter, PerParameter
from coarse_pp.families.univariate import Univariate

# What mixing leaves as it is.
KEPT = ("floor", "ceiling", "discrete", "is_quick", "may_never_fail")


def mix(logp: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return each row's log mass under the mixture, and its memberships shaped (k, n).

    The shares are shaped (k,), or (k, n) if each row has its own.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        joint = logp + np.log(shares if shares.ndim > 1 else shares[:, None])
        top = np.maximum(joint.max(axis=0), -np.finfo(float).max)
        scaled = np.exp(joint - top)
        total = scaled.sum(axis=0)
        return top + np.log(total), scaled / total


@dataclass(frozen=True, repr=False)
class Mixed(Univariate):
    """Each component has a weight and then the base's parameters. Weights need not sum to 1."""

    base: Univariate
    components: int

    def __post_init__(self) -> None:
        own = Parameter("weight", "log"), *self.base.parameters
        parameters = tuple(
            Parameter(f"component{at}:{each.name}", each.link, each.meaning, limit=each.limit)
            for at in range(self.components)
            for each in own
        )
        vars(self).update(
            {name: getattr(self.base, name) for name in KEPT},
            name=f"{self.base.name} mixture",
            parameters=parameters,
        )

    def of_component(self, values: PerParameter, at: int) -> PerParameter:
        """Keep the entries for one component's parameters, without its weight."""
        size = 1 + len(self.base.parameters)
        return values[at * size + 1 : (at + 1) * size]

    def weights_in(self, values: PerParameter) -> Floats:
        """Return the weights, shaped (k, rows) or (k, 1)."""
        own = values[:: 1 + len(self.base.parameters)]
        weights = own if isinstance(own, np.ndarray) else np.array(np.broadcast_arrays(*own))
        return weights.reshape(self.components, -1)

    @np.errstate(all="ignore")
    def masses(self, sets: Bounds, values: PerParameter) -> Floats:
        """Add up the components' masses. Each one's slopes count by the row's membership of it."""
        weights = self.weights_in(values)
        shares = weights / weights.sum(axis=0)
        rows = np.empty((1 + len(values), len(sets.lower)))
        own = rows[1:].reshape(self.components, 1 + len(self.base.parameters), len(sets.lower))
        for at in range(self.components):
            own[at] = self.base.masses(sets, self.of_component(values, at))
        rows[0], memberships = mix(own[:, 0], shares)
        own[:, 0] = (memberships - shares) / weights
        own[:, 1:] = _weighted(own[:, 1:], memberships[:, None])
        return rows

    def bends(self, sets: Bounds, eta: PerParameter, moving: Iterable[int]) -> Iterator[Floats]:
        """Build the second derivatives from the base's, so that a step moves only one component."""
        count, weights = self.components, self.weights_in(self.natural(eta))
        shares = weights / weights.sum(axis=0)
        slopes = np.array([self.base.rows(sets, self.of_component(eta, at)) for at in range(count)])
        memberships = mix(slopes[:, 0], shares)[1]
        slopes[:, 0] = 1
        scores = _weighted(slopes, memberships[:, None])
        for place in moving:
            at, own = divmod(place, slopes.shape[1])
            bends, inner = -scores[at, own] * scores, slopes[at] * slopes[at, own]
            if own:
                inner[1:] += next(self.base.bends(sets, self.of_component(eta, at), [own - 1]))
            else:
                bends[:, 0] += shares[at] * (shares - np.eye(count)[:, [at]])
            bends[at] += _weighted(inner, memberships[at])
            yield bends.reshape(len(eta), -1)


def _weighted(slopes: Floats, memberships: Floats) -> Floats:
    """Multiply them. A component that gives a row no mass may have an endless slope there."""
    return np.where(memberships > 0, slopes * memberships, 0)

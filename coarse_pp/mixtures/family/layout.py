"""The rows of the summary of a family's mixture."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.family import Bounds, Restated
from coarse_pp.families.links import LINKS, check_fixed
from coarse_pp.families.mixed import Mixed
from coarse_pp.families.univariate import Univariate
from coarse_pp.inference.priors import by_parameter
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.layout import Layout


@dataclass(frozen=True)
class FamilyLayout(Layout):
    """For each component its weight and the family's parameters, of which some may be `fixed`."""

    components: int
    family: Univariate
    fixed: Mapping[str, float] = field(default_factory=dict)

    dimension = 1

    def holding(self, fixed: Any) -> "FamilyLayout":
        """Read the option ``fixed=``, in which a parameter's bare name covers every component."""
        if not fixed:
            return self
        restated = self.restated
        terms = self.terms | {
            own: [prefix + own for prefix in self.prefixes] for own in self.family.restated
        }
        given = by_parameter("fixed", fixed, [*self.links, *restated], terms)
        if given.keys() & self.weights:
            raise DataError("The weights cannot be fixed. Only the components' parameters can.")
        held = check_fixed(given, dict.fromkeys(restated, "log") | self.links, self.limits)
        for name in held.keys() & restated:
            source, _, inverse = restated[name]
            if source in held or not inverse:
                raise DataError(f"{name} follows from {source}, so fix only {source}.")
            held[source] = float(inverse(held.pop(name)))
        return replace(self, fixed={name: held[name] for name in self.links if name in held})

    @cached_property
    def mixed(self) -> Mixed:
        """The family whose parameters are the rows."""
        return Mixed(self.family, self.components)

    @cached_property
    def links(self) -> dict[str, str]:
        """Each row's link."""
        links = {each.name: each.link for each in self.mixed.parameters}
        return links | dict.fromkeys(self.weights, "logit")

    @cached_property
    def limits(self) -> dict[str, float]:
        """The rows at whose infinite value the component is of a simpler family."""
        return {each.name: np.inf for each in self.mixed.parameters if each.limit}

    @cached_property
    def restated(self) -> dict[str, Restated]:
        """Further rows in the terms that the family's users know, such as a Weibull's shape."""
        first = {"Intercept": self.family.parameters[0].name}
        return {
            prefix + name: row._replace(source=prefix + first.get(row.source, row.source))
            for prefix in self.prefixes
            for name, row in self.family.restated.items()
        }

    @cached_property
    def held_values(self) -> Floats:
        """Each component's fixed values, with NaN for a free one, shaped (k, parameters)."""
        values = [self.fixed.get(name, np.nan) for name in self.links]
        return np.reshape(values, (self.components, -1))[:, 1:]

    @property
    def is_symmetric(self) -> bool:
        """Whether the same values are fixed in every component."""
        return all(np.array_equal(self.held_values[0], each, True) for each in self.held_values)

    @property
    def size(self) -> int:
        """The number of free parameters."""
        return self.components * (1 + len(self.family.parameters)) - 1 - len(self.fixed)

    def law(self, values: Floats) -> FamilyMixture:
        """Return the mixture whose rows have these values."""
        rows = values.reshape(self.components, -1)
        return self.with_fixed(rows[:, 0], rows[:, 1:])

    def with_fixed(self, weights: Floats, values: Floats) -> FamilyMixture:
        """Return the mixture that has these values where none is fixed."""
        held = self.held_values
        return FamilyMixture(self.family, weights, np.where(np.isnan(held), values, held))

    @np.errstate(all="ignore")
    def units(self, values: Floats) -> Floats:
        """Return a change in each working value that matters, with a row for each component."""
        law, parameters = self.law(values), self.family.parameters
        units = np.ones((self.components, 1 + len(parameters)))
        for own, points, row in zip(units, law.typical, law.values, strict=True):
            eta = [LINKS[each.link].working(v) for each, v in zip(parameters, row, strict=True)]
            own[1:] = self.family.widths(Bounds(points, points), eta, np.ones(len(points)))
        return np.where(np.isfinite(units) & (units > 0), units, 1)

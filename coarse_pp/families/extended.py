"""What families share that add some shares, each with a logit link, to another's parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from coarse_pp.data.types import Floats
from coarse_pp.families.family import Bounds, Guess, Parameter, PerParameter, Sample
from coarse_pp.families.univariate import Univariate

# What a base family says of itself that further parameters do not change.
INHERITED = ("direction", "is_quick", "has_barrier", "allows_outliers", "restated", "combined")


@dataclass(frozen=True, repr=False)
class Extended(Univariate):
    """A family whose first parameters are those of its `base`."""

    base: Univariate

    def extend(self, added: Sequence[Parameter], *kept: str, **own: Any) -> None:
        """Set the parameters, the attributes that are `kept` from the base, and one's `own`."""
        inherited = {name: getattr(self.base, name) for name in (*INHERITED, *kept)}
        vars(self).update(inherited | own, parameters=(*self.base.parameters, *added))

    def of_base(self, values: PerParameter) -> PerParameter:
        """Keep the entries for the base family's parameters."""
        return values[: len(self.base.parameters)]

    def base_starts(self, sample: Sample) -> Guess:
        """Find where the base family would start."""
        offsets, columns = (list(self.of_base(each)) for each in (sample.offsets, sample.columns))
        return self.base.starts(replace(sample, offsets=offsets, columns=columns))

    def widths(self, sets: Bounds, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return the base family's, and 1 for each logit."""
        own = self.base.widths(sets, self.of_base(eta), shares)
        return [*own, *[1.0] * (len(eta) - len(own))]

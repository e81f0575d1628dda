"""The base of the families that change another's masses, and leave all else to it."""

from dataclasses import replace
from typing import Any

from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.family import Family, Guess, PerParameter, Sample


class Relay(Family):
    """A family with the parameters of its `base`, whose sets hold the base's as ``observed``."""

    def __init__(self, base: Family) -> None:
        self.base, self.name, self.parameters = base, base.name, base.parameters
        self.leads = base.leads

    def inner(self, sets: Any) -> Any:
        """Return the sets that the base family reads."""
        return sets.observed

    def starts(self, sample: Sample) -> Guess:
        """Start as the base family does."""
        return self.base.starts(replace(sample, sets=self.inner(sample.sets)))

    def sides(self, sets: Any) -> Mask:
        """Return the base family's."""
        return self.base.sides(self.inner(sets))

    def columns(self, sets: Any) -> list[Floats]:
        """Return the base family's."""
        return self.base.columns(self.inner(sets))

    def kinds(self, sets: Any) -> list[Mask]:
        """Return the base family's."""
        return self.base.kinds(self.inner(sets))

    def refuse_impossible(self, sets: Any, outcome: str, labels: Any) -> None:
        """Refuse what the base family does."""
        self.base.refuse_impossible(self.inner(sets), outcome, labels)

    def widths(self, sets: Any, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return the base family's."""
        return self.base.widths(self.inner(sets), eta, shares)

    def why_undetermined(self, sets: Any, is_free: list[bool]) -> list[tuple[list[int], str]]:
        """Return the base family's."""
        return self.base.why_undetermined(self.inner(sets), is_free)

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

    def starts(self, sample: Sample) -> Guess:
        """Start as the base family does."""
        return self.base.starts(replace(sample, sets=sample.sets.observed))

    def sides(self, sets: Any) -> Mask:
        """Return the base family's."""
        return self.base.sides(sets.observed)

    def columns(self, sets: Any) -> list[Floats]:
        """Return the base family's."""
        return self.base.columns(sets.observed)

    def kinds(self, sets: Any) -> list[Mask]:
        """Return the base family's."""
        return self.base.kinds(sets.observed)

    def refuse_impossible(self, sets: Any, outcome: str, labels: Any) -> None:
        """Refuse what the base family does."""
        self.base.refuse_impossible(sets.observed, outcome, labels)

    def widths(self, sets: Any, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return the base family's."""
        return self.base.widths(sets.observed, eta, shares)

    def why_undetermined(self, sets: Any, is_free: list[bool]) -> list[tuple[list[int], str]]:
        """Return the base family's."""
        return self.base.why_undetermined(sets.observed, is_free)

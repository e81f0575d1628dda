"""A guess at a table's response."""

from dataclasses import dataclass, field, replace
from typing import Any

from coarse_pp.cli.inspection.columns import Column

MOST_PARTNERS = 6  # columns that are tried beside another


@dataclass(frozen=True)
class ResponseGuess:
    """A response, with the options of `fit` that it needs and what it takes for granted.

    If it `is_plain` from the cells, a failure to read it is worth showing. If it `is_delay`, it is
    a difference of dates, whose order is a guess too.
    """

    response: str
    columns: tuple[Column, ...]
    positive_family: str | None = "lognormal"
    options: dict[str, Any] = field(default_factory=dict)
    assumptions: tuple[str, ...] = ()
    is_plain: bool = False
    is_delay: bool = False

    @property
    def formula(self) -> str:
        """The model with no predictors."""
        return f"{self.response} ~ 1"

    def assuming(self, sentence: str, **options: Any) -> "ResponseGuess":
        """Add options, and the sentence that says what they assume."""
        assumptions = (*self.assumptions, sentence)
        return replace(self, options=self.options | options, assumptions=assumptions)


type Choices = list[ResponseGuess]  # ways to read the same columns, the best first

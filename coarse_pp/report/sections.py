"""What a page is made of, and the place where each kind of fit adds its part."""

from dataclasses import dataclass, field
from functools import singledispatch
from typing import Any, Literal, NamedTuple

from coarse_pp.results.fit import Fit

type Status = Literal["passed", "note", "warning", "not made"]


class Finding(NamedTuple):
    """One line of the verdict. Only a ``warning`` counts against the fit."""

    question: str
    status: Status
    answer: str


@dataclass(frozen=True)
class Section:
    """A template's name, the values that it shows, and what it tells the verdict."""

    template: str
    values: dict[str, Any] = field(default_factory=dict)
    finding: Finding | None = None

    @property
    def anchor(self) -> str:
        """The section's id in the page."""
        return self.template.rpartition("/")[2]


@dataclass(frozen=True)
class Contents:
    """What one kind of fit adds to the shared sections.

    Attributes
    ----------
    opening, overview : list of Section
        Sections that precede the verdict, and follow it.
    results, setup, checks, closing : list of Section
        Sections that follow the estimates, precede the priors, precede the shared checks, and
        end the page.
    ratios : list of str
        The parameters whose exponential is worth showing.
    secondary : list of str
        The parameters that a prior may shape without a warning, since data seldom say much of them.
    remarks : list of str
        The entries of ``fit.problems`` that concern the table, not the computation.
    """

    opening: list[Section] = field(default_factory=list)
    overview: list[Section] = field(default_factory=list)
    results: list[Section] = field(default_factory=list)
    setup: list[Section] = field(default_factory=list)
    checks: list[Section] = field(default_factory=list)
    closing: list[Section] = field(default_factory=list)
    ratios: list[str] = field(default_factory=list)
    secondary: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


@singledispatch
def contents_of(fit: Fit) -> Contents:
    """Return a fit's own sections. Each module of `kinds` registers one kind of fit."""
    return Contents()

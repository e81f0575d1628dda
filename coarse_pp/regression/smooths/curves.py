"""The curves of a regression's smooth terms, and their rows of the summary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from coarse_pp.formula.design import Design
from coarse_pp.formula.groups import Grouping
from coarse_pp.formula.smooths import LINE, SmoothBasis
from coarse_pp.formula.syntax import Expression
from coarse_pp.regression.groups.spread import Spread


@dataclass(frozen=True, kw_only=True)
class SmoothCurve(Spread):
    """One curve of a term ``s(...)``: a single group, all of whose effects have one sd.

    Attributes
    ----------
    call : Expression
        The term.
    lines : list of str
        The coefficient of its straight line, if it has one.
    """

    call: Expression
    lines: list[str]

    @property
    def label(self) -> str:
        """Such as ``s(x)``, or ``s(x, by=g)[a]`` for a level."""
        return self.grouping.name

    @property
    def penalised(self) -> list[str]:
        """The coefficients that are the effects."""
        return [self.prefix + name for name in self.grouping.design.names]

    @property
    def coefficients(self) -> list[str]:
        """All of them, which the summary hides."""
        return self.lines + self.penalised

    @property
    def sd_names(self) -> list[str]:
        """The one standard deviation, which is the larger the more the curve bends."""
        return [f"{self.prefix}sd({self.label})"]

    @property
    def edf_name(self) -> str:
        """The row of the effective degrees of freedom."""
        return f"{self.prefix}edf({self.label})"


def curves_of(designs: Sequence[Design | None], prefixes: Sequence[str]) -> list[SmoothCurve]:
    """List the curves in each predictor's design."""
    return [
        _curve(design, call, label, at, prefix)
        for at, (design, prefix) in enumerate(zip(designs, prefixes, strict=True))
        if design
        for call in design.recipe.smooths
        for label in design.recipe.state[call.source]
    ]


def _curve(design: Design, call: Expression, label: str, at: int, prefix: str) -> SmoothCurve:
    keys = SmoothBasis.from_json(design.recipe.state[call.source][label]).keys
    names = [f"{label}[{key}]" for key in keys if key != LINE]
    first = design.names.index(names[0])
    own = replace(
        design, matrix=design.matrix[:, first : first + len(names)], names=names, terms={}
    )
    everyone = Grouping([label], [label], np.zeros(len(own.matrix), np.intp), own, False)
    lines = [prefix + name for name in design.names if name == f"{label}[{LINE}]"]
    return SmoothCurve(everyone, at, prefix, call=call, lines=lines)

"""A coarse predictor as a dataset holds it, and how a design's columns change with its value."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.counts import Counts, count_values
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.errors import DataError
from coarse_pp.families.links import LINKS
from coarse_pp.families.panels import Axis
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.design import Design, DesignRecipe
from coarse_pp.formula.factors import Factor, evaluate_factor
from coarse_pp.formula.functions import columns_of, stateful_calls
from coarse_pp.formula.syntax import Expression
from coarse_pp.formula.table import Table, column_names, select
from coarse_pp.formula.transforms import Evaluator

_WITH_CORNERS = ("minimum", "maximum", "abs", "np.minimum", "np.maximum", "np.abs")


def support_link(family: Univariate) -> str | None:
    """Name the link that takes a family's support to the whole line, if there is one."""
    ends = family.floor, family.ceiling
    return next((name for name in ("identity", "log", "logit") if LINKS[name].ends == ends), None)


@dataclass(frozen=True)
class Reading:
    """How a predictor's intervals are read from a table.

    Attributes
    ----------
    response : str
        Any response that gives intervals. By default, the column itself.
    columns : list of str
        Those that the response reads.
    options : dict
        Those of `fit` that settle how text is read.
    texts : dict
        The typed bands of the fitted rows, which show new rows the gaps between bands.
    typical : float
        Stands in where a row allows every value.
    is_new : bool
        Whether the fitted table had no column of this name. One in new rows then counts first.
    """

    name: str
    family: Univariate
    response: str
    columns: list[str]
    options: dict[str, Any]
    texts: dict[str, list[str]] = field(default_factory=dict)
    typical: float = np.nan
    is_new: bool = False

    def is_in(self, source: Any) -> bool:
        """Tell whether a table has the predictor, under its name or in the response's columns."""
        present = column_names(source, [self.name, *self.columns])
        return self.name in present or {*self.columns} <= {*present}

    @property
    def label(self) -> str:
        """What its linear predictor describes, which starts the names of its parameters."""
        return f"log({self.name})" if self.family.log_link else self.name

    @np.errstate(all="ignore")
    def stand_ins(self, lower: Floats, upper: Floats) -> Floats:
        """Return the middle of each interval, or a value just inside its only finite end."""
        is_whole = (lower == self.family.floor) & (upper == self.family.ceiling)
        found = np.where(np.isinf(lower), upper - 1e-12 * abs(upper), (lower + upper) / 2)
        found = np.where(np.isinf(upper), np.nextafter(lower + 1e-12 * abs(lower), np.inf), found)
        found = found.round() if self.family.discrete else found
        return np.where(is_whole, self.typical, found)


@dataclass(frozen=True)
class CoarsePredictor:
    """A predictor's `sets` in some rows, and the `design` of its own model there."""

    reading: Reading
    sets: Intervals
    design: Design

    def take(self, rows: Rows) -> "CoarsePredictor":
        """Keep some of the rows."""
        return replace(self, sets=self.sets[rows], design=self.design.take(rows))

    def counts(self, weights: Floats) -> Counts:
        """Count the kinds of interval."""
        return count_values(
            self.sets, weights, self.reading.family.floor, self.reading.family.ceiling
        )

    @property
    def cells(self) -> list[str]:
        """Each row's number or interval, as it could have been typed."""
        family = self.reading.family
        equal = "=" * family.discrete

        def typed(lower: float, upper: float) -> str:
            if lower == upper:
                return str(lower).removesuffix(".0")
            if upper == family.ceiling:
                return f">{equal}{lower:.10g}"
            if lower == family.floor:
                return f"<{equal}{upper:.10g}"
            return f"{lower:.10g} to {upper:.10g}"

        return list(map(typed, self.sets.lower, self.sets.upper))

    @np.errstate(all="ignore")
    def axis(self, recipes: Sequence[DesignRecipe]) -> Axis:
        """Say how to integrate over it, where it enters these right sides."""
        family, link = self.reading.family, str(support_link(self.reading.family))
        values = self.reading.stand_ins(self.sets.lower, self.sets.upper)
        values = np.unique(LINKS[link].working(values))
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        # A few wild values must not set the scale, and a few bands must not shrink it to nothing.
        low, centre, high = np.quantile(values, [0.1, 0.5, 0.9])
        spread = (high - low) / 2.5 or (abs(centre) if link == "identity" else 0) or 1
        cuts = sorted({cut for each in recipes for cut in _corners(each, self.reading.name)})
        return Axis(link, float(centre), float(spread), cuts, family.discrete)


def _corners(recipe: DesignRecipe, name: str) -> list[float]:
    """List values at which a function of a column may jump or bend: knots, and limits in it."""
    found: list[float] = []
    for factor in (each for each in recipe.factors if name in columns_of(each)):
        for call in stateful_calls(factor.tree):
            if Expression.of(call.operand).column == name:
                found += recipe.state.get(call.source, {}).get("knots", [])
        for node in ast.walk(factor.tree):
            is_call = isinstance(node, ast.Call) and ast.unparse(node.func) in _WITH_CORNERS
            if is_call or isinstance(node, ast.Compare):
                numbers = (each.value for each in ast.walk(node) if isinstance(each, ast.Constant))
                found += [float(each) for each in numbers if isinstance(each, int | float)]
    return found


class Moving(NamedTuple):
    """Some `columns` of a design that are one `function` of coarse predictors, times a `matrix`.

    A matrix of one row stands for all.
    """

    function: int
    columns: list[int]
    matrix: Floats


class _Lenient(Evaluator):
    """Evaluates at nodes so far out that a function may overflow. They then count for nothing."""

    def finite(self, values: Floats, node: ast.expr) -> Floats:
        return values


class Functions:
    """The distinct functions of coarse predictors in some designs, on the rows of a `frame`.

    Attributes
    ----------
    moving : list of list of Moving
        For each of the `recipes`, its columns that hold one of the functions.
    inputs : dict
        The exact columns that the functions read too.
    """

    def __init__(
        self, recipes: Sequence[DesignRecipe], names: list[str], frame: pd.DataFrame
    ) -> None:
        self.names, self.size = names, len(frame)
        # A function is a product of named columns of factors, each as some recipe evaluates it.
        self.products: dict[tuple[str, ...], int] = {}
        self.factors: dict[Expression, tuple[DesignRecipe, Factor]] = {}
        table = Table.of(select(frame, [*names, *(n for each in recipes for n in each.columns)]))
        self.moving = [self._split(recipe, table) for recipe in recipes]
        read = columns_of(*self.factors)
        self.inputs = {name: table.columns[name] for name in read if name not in names}
        self.stand_ins = np.array([table.columns[name] for name in names], float)

    def _split(self, recipe: DesignRecipe, table: Table) -> list[Moving]:
        if not (own := [each for each in recipe.factors if {*columns_of(each)} & {*self.names}]):
            return []
        evaluator = Evaluator(table, recipe.state, is_training=False)
        coded = {each: evaluate_factor(each, evaluator, recipe.levels) for each in own}
        self.factors |= {factor: (recipe, each) for factor, each in coded.items()}
        coarse = {name for each in coded.values() for name in _named_columns(each)}
        found: dict[int, dict[int, Floats]] = {}
        for at, (_, parts) in enumerate(recipe.products(evaluator)):
            if key := tuple(sorted(c.names[i] for c, i in parts if c.names[i] in coarse)):
                exact = (c.column(i) for c, i in parts if c.names[i] not in coarse)
                function = self.products.setdefault(key, len(self.products))
                found.setdefault(function, {})[at] = prod(exact, start=np.ones(self.size))
        matrices = (np.transpose(list(each.values())) for each in found.values())
        return [
            Moving(function, list(columns), matrix[:1] if np.all(matrix == 1) else matrix)
            for (function, columns), matrix in zip(found.items(), matrices, strict=True)
        ]

    def __call__(self, rows: Indices, values: Floats) -> Floats:
        """Return each function at these values in these rows, less that at the rows' stand-ins."""
        try:
            return self._at(rows, values) - self._at_stand_ins[:, rows]
        except DataError as error:
            # The rows that the error names are nodes, which the user has never seen.
            why = re.sub(r"^In rows? (?:[\d, ]|and|more)+, ", "", str(error)).rstrip(".")
            advice = (
                "Use cr(...), which goes on beyond the fitted values"
                if "outside the range" in why
                else "Give it a family of positive values, such as 'lognormal'"
            )
            raise DataError(
                f"For some values that the coarse {' or '.join(self.names)} may have, {why}. "
                f"{advice}."
            ) from None

    @cached_property
    def _at_stand_ins(self) -> Floats:
        return self._at(np.arange(self.size), self.stand_ins)

    @np.errstate(all="ignore")
    def _at(self, rows: Indices, values: Floats) -> Floats:
        labels = pd.RangeIndex(len(rows))
        columns: dict[str, Any] = dict(zip(self.names, values, strict=True))
        columns |= {name: each.iloc[rows].set_axis(labels) for name, each in self.inputs.items()}
        table, named = Table(columns, labels), dict[str, Floats]()
        for factor, (recipe, coded) in self.factors.items():
            evaluator = _Lenient(table, recipe.state, is_training=False)
            if factor.source not in recipe.levels:
                named |= _named_columns(evaluate_factor(factor, evaluator, {}))
                continue
            # A comparison is a factor, whose coding is slow to find and already known.
            is_level = evaluator.numbers(factor.tree)[:, None] == recipe.levels[factor.source]
            for coding in filter(None, [coded.full, coded.reduced]):
                named |= zip(coding.names, map(is_level.dot, coding.columns), strict=True)
        return np.array([prod(map(named.get, each)) for each in self.products], float)  # type: ignore[arg-type]


def _named_columns(coded: Factor) -> dict[str, Floats]:
    codings = filter(None, [coded.full, coded.reduced])
    return {name: each.column(at) for each in codings for at, name in enumerate(each.names)}

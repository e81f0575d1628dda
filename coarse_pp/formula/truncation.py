"""The window of values at which each row could have entered the table."""

import ast
import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.dates import holds_dates
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats
from coarse_pp.data.windows import read_window
from coarse_pp.errors import DataError
from coarse_pp.formula.calendar import is_date
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.syntax import Expression, parse_expression, tokenize
from coarse_pp.formula.table import Table, numbers_in
from coarse_pp.formula.transforms import Evaluator

type End = str | float | date | timedelta | None


@dataclass(frozen=True)
class Truncation:
    """The window's ends. Each is an expression, in which fixed text is a date, or a number."""

    low: Expression | float | None = None
    high: Expression | float | None = None

    @classmethod
    def of(cls, option: Any, columns: Collection[str] = ()) -> "Truncation":
        """Read the ``truncation`` option, given the table's columns."""
        ends = (None, None) if option is None else option
        is_pair = isinstance(ends, tuple | list) and len(ends) == 2
        kinds = str | Real | date | timedelta | np.datetime64 | None
        if not is_pair or not all(isinstance(end, kinds) for end in ends):
            raise DataError(
                "truncation must be a pair (low, high), each a column's name, an expression, a "
                "number, a date or None, as in truncation=('entry', None)."
            )
        return cls(*(_read_end(end, columns) for end in ends))

    @property
    def expressions(self) -> list[Expression]:
        """The ends that are not numbers."""
        return [end for end in (self.low, self.high) if isinstance(end, Expression)]

    def window(self, table: Table, counts: bool, times: list[Expression]) -> Intervals | None:
        """Return the window of each row, in which no end may be missing.

        `times` are the response's expressions, which say what a date means for the outcome.
        """
        if self.low is None and self.high is None:
            return None
        evaluator = Evaluator(table)
        ends = [
            on_scale(end, times, evaluator) if isinstance(end, Expression) else end
            for end in (self.low, self.high)
        ]
        ends = [None if end is None else np.broadcast_to(end, len(table)) for end in ends]
        window = read_window(ends, len(table), counts, table.labels)
        return window.as_counts(table.labels, "truncation limit") if counts else window


def plain_end(end: End) -> str | float | None:
    """Write an end as JSON can hold it."""
    if isinstance(end, str | date | np.datetime64):
        return str(end)
    return None if end is None else float(as_floats(end, "An end of truncation"))


def truncation_lines(reading: Mapping[str, Any]) -> list[str]:
    """Word the ends among a dataset's options, as they were given."""
    ends = zip(("Left", "Right"), reading.get("truncation") or (), strict=False)
    return [
        f"{side}-truncated at {end if isinstance(end, str) else format(end, '.10g')}."
        for side, end in ends
        if isinstance(end, str) or (end is not None and np.isfinite(end))
    ]


def _read_end(end: Any, columns: Collection[str]) -> Expression | float | None:
    if isinstance(end, str) and end in columns:
        return Expression.for_column(end)
    if isinstance(end, date | np.datetime64) or (
        isinstance(end, str) and holds_dates(pd.Series([end]))
    ):
        return Expression.of(ast.Constant(str(end)))
    if not isinstance(end, str):
        return None if end is None else float(as_floats(end, "An end of truncation"))
    try:
        expression = parse_expression(tokenize(end))
    except DataError:
        return Expression.for_column(end)  # most likely a name, which the table will refuse
    return expression if columns_of(expression) else Expression.for_column(end)


def on_scale(end: Expression, times: list[Expression], evaluator: Evaluator) -> Floats:
    """Evaluate an end. A date stands where the response has its own, as exit in exit - birth."""
    value = evaluator.value(end.tree)
    if not (is_date(value) or isinstance(value, str)):
        return evaluator.as_numbers(value, end.tree)

    class Substitution(ast.NodeTransformer):
        def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
            sides = (evaluator.value(node.left), evaluator.value(node.right))
            is_span = is_date(sides[0]) and (is_date(sides[1]) or isinstance(sides[1], str))
            if isinstance(node.op, ast.Sub) and is_span:
                return ast.BinOp(end.tree, node.op, node.right)
            return self.generic_visit(node)

    found = {Expression.of(Substitution().visit(copy.deepcopy(each.tree))) for each in times}
    if len(found) != 1 or (found <= set(times) and end.source not in times[0].source):
        raise DataError(
            f"The truncation end {end.label} is a date, but the response does not count from one "
            f'starting date. Subtract the start in the end itself, as in "{end.source} - start".'
        )
    return evaluator.numbers(found.pop().tree)


def per_row(option: str | float, table: Table) -> Floats:
    """Spread a number over the rows, or read a column."""
    if isinstance(option, str):
        return numbers_in(table.columns[option])
    return np.full(len(table), float(option))

"""Responses as a laboratory reports them: a result, perhaps with a flag, perhaps from dilutions."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.formula.conversion import Use, uses_in
from coarse_pp.formula.dilutions import Dilutions
from coarse_pp.formula.flags import OWN_FLAGS, Flags
from coarse_pp.formula.functions import blank_rows, columns_of, inputs_of
from coarse_pp.formula.syntax import Expression, bind
from coarse_pp.formula.table import Table
from coarse_pp.formula.transforms import Evaluator

CALLS = {
    "flagged": ("result", "qualifier", "limit", *OWN_FLAGS),
    "dilution": ("mic", "factor"),
    "titre": ("column", "factor"),
    "titer": ("column", "factor"),
}


@dataclass(frozen=True)
class Reported:
    """A result, and what the calls around it say of it. With neither, it is read as it stands."""

    result: Expression
    flags: Flags | None = None
    dilutions: Dilutions | None = None

    @classmethod
    def of(cls, whole: Expression) -> "Reported":
        """Take off the calls, which may be nested in either order."""
        if (function := whole.function) not in CALLS:
            return cls(whole)
        given = bind(whole.tree, CALLS[function], 2 if function == "flagged" else 1)
        inner = cls.of(Expression.of(given[CALLS[function][0]]))
        if function == "flagged" and inner.flags is None:
            return replace(inner, flags=Flags.of(given, columns_of(inner.result)))
        if function != "flagged" and inner.dilutions is None:
            factor = _factor(function, inner.result, given.get("factor", ast.Constant(2)))
            return replace(inner, dilutions=Dilutions(factor, function != "dilution"))
        raise DataError(f"{whole.source} says the same thing twice. Leave out one of its calls.")

    @property
    def arguments(self) -> dict[str, Expression]:
        """The expressions that use the table's columns."""
        found = {"y": self.result}
        if self.flags:
            found["qualifier"] = self.flags.qualifier
        if self.flags and self.flags.limit:
            found["limit"] = self.flags.limit
        return found

    def uses(self) -> Iterator[tuple[str, Use]]:
        """Say how each column is used."""
        result = Use.NUMBER if self.result.column is None else Use.TYPED
        # A spreadsheet turns the titre 1:40 into a time, which must not pass for a duration.
        result = Use.LABEL if self.dilutions and self.result.column else result
        uses = {"y": result, "qualifier": Use.LABEL, "limit": Use.NUMBER}
        for key, each in self.arguments.items():
            yield from uses_in(each.tree, uses[key])

    def cells(self, column: pd.Series) -> pd.Series:
        """Return the text of the results, as the parser of typed values takes it."""
        return self.dilutions.plain(column) if self.dilutions else column

    def limits(self, table: Table, nondetect: Floats | None) -> Floats | None:
        """Return each row's detection limit, from the call or else from the fit's option."""
        if self.flags is None or self.flags.limit is None:
            return nondetect
        limits = numbers_where_given(table, self.flags.limit)
        return limits if nondetect is None else np.where(np.isnan(limits), nondetect, limits)

    def read(self, table: Table, limits: Floats | None, typed: Intervals | None) -> Intervals:
        """Return each row's reading, which is unbounded if it has none.

        `typed` holds the results if they are text. Readings from dilutions are not yet widened.
        """
        if typed is None:
            numbers = numbers_where_given(table, self.result)
            typed = Intervals(numbers, numbers, row_labels=table.labels)
        if self.flags is None:
            return typed
        qualifier = self.flags.qualifier
        if qualifier.column is None:
            flags = pd.Series(_truths(table, qualifier), table.labels)
        else:
            flags = table.columns[qualifier.column]
        limits = np.full(len(table), np.nan) if limits is None else limits
        return self.flags.apply(typed, self.flags.signs(flags), limits, table.labels)


def numbers_where_given(table: Table, expression: Expression) -> Floats:
    """Evaluate an expression, with NaN in the rows where one of its columns is blank."""
    return Evaluator.where(table, expression, ~blank_rows(table, expression), np.nan)


def _truths(table: Table, comparison: Expression) -> Floats:
    """Evaluate a comparison. A blank number gives no flag, and blank text differs from all."""
    texts = [name for name in columns_of(comparison) if table.columns[name].dtype == "category"]
    numeric = [each for each in inputs_of(comparison) if each.column not in texts]
    return Evaluator.where(table, comparison, ~blank_rows(table, *numeric), 0.0)


def _factor(function: str, result: Expression, node: ast.expr) -> float:
    given = Expression.of(node)
    if columns_of(given):
        raise DataError(
            f"The factor of {function} is a number, such as 2. For signs in another column, write "
            f"{function}(flagged({result.source}, {given.source}))."
        )
    [factor] = Evaluator(Table({}, pd.RangeIndex(1)), {}).numbers(node)
    if not 1 < factor < np.inf:
        raise DataError(f"The factor of {function} must be above 1, not {given.source}.")
    return float(factor)

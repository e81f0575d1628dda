"""The evaluation of a formula's expressions on a table."""

import ast
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, refuse_rows, suggestion
from coarse_pp.formula import filling, limits
from coarse_pp.formula.calendar import DAYS_IN_A_YEAR, as_labels, days_between, is_date, on_dates
from coarse_pp.formula.functions import (
    BOUNDS,
    ELEMENTWISE,
    FUNCTIONS,
    SPLINES,
    StatefulCall,
    blank_rows,
    bound_call,
    columns_of,
    literal_option,
    read_contrasts,
)
from coarse_pp.formula.splines import spline_state
from coarse_pp.formula.sums import read_degree, state_from_sums, too_few_values
from coarse_pp.formula.syntax import NAMED_NUMBERS, Expression, column_name, quote
from coarse_pp.formula.table import (
    SLIGHT_DIFFERENCES,
    Table,
    fold_level,
    is_categorical,
    numbers_in,
)

_OPERATORS: dict[type, Callable] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.UAdd: np.positive,
    ast.USub: np.negative,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_LOGIC: dict[type, Callable] = {
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.Invert: np.logical_not,
}


@dataclass(frozen=True)
class BasisColumns:
    """The columns of a polynomial or spline, by name. Some splines' columns sum to 1."""

    columns: dict[Any, Floats]
    spans_intercept: bool


@dataclass(frozen=True)
class Categories:
    """Values to be coded as a factor, as ``C(...)`` asks."""

    values: Any
    contrasts: Any
    levels: list | None = None


class Evaluator:
    """Computes expressions on a table.

    `state` holds what stateful transforms have learnt. It is filled in while `is_training`.
    With no `state`, this `is_response`, and then text that differs only slightly is equal, as the
    words for an event are. In a predictor it is refused, as such levels of a factor are.
    """

    def __init__(
        self, table: Table, state: dict[str, Any] | None = None, is_training: bool = True
    ) -> None:
        self.table, self.state = table, {} if state is None else state
        self.is_training, self.is_response = is_training, state is None

    @classmethod
    def where(cls, table: Table, expression: Expression, chosen: Mask, otherwise: float) -> Floats:
        """Evaluate a part of the response in the chosen rows only."""
        if chosen.all():
            return cls(table).numbers(expression.tree)
        found = np.full(len(table), otherwise)
        own = replace(table, columns={name: table.columns[name] for name in columns_of(expression)})
        if chosen.any():  # A column of nothing but blanks has no type.
            found[chosen] = cls(own.rows(chosen)).numbers(expression.tree)
        return found

    def value(self, node: ast.expr) -> Any:
        """Return a constant, an array, a column, a `BasisColumns` or `Categories`."""
        match node:
            case ast.Name(name):
                column = column_name(node)
                return NAMED_NUMBERS[name] if column is None else self.table.columns[column]
            case ast.Call():
                return self._call(node)
            case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]):
                return self._operate(node, operator, [left, right])
            case ast.UnaryOp(operator, operand):
                return self._operate(node, operator, [operand])
        return literal_option(node)

    def numbers(self, node: ast.expr) -> Floats:
        """Return a float for each row."""
        return self.as_numbers(self.value(node), node)

    def time(self, node: ast.expr) -> Any:
        """Return a column of dates, one typed date, or else a float for each row."""
        value = self.value(node)
        return value if is_date(value) or isinstance(value, str) else self.as_numbers(value, node)

    def as_numbers(self, value: Any, node: ast.expr) -> Floats:
        """Turn a node's value into floats, so that no power or product can grow without bound."""
        if is_date(value):
            return self._days(value, Expression.of(node))
        if isinstance(value, pd.Series):
            return numbers_in(value)
        if not isinstance(value, int | float | np.ndarray) or (
            isinstance(value, int) and value.bit_length() > 1000
        ):
            raise DataError(f"{ast.unparse(node)} is used where one number per row is needed.")
        return np.broadcast_to(np.asarray(value, dtype=float), len(self.table))

    def _days(self, dates: pd.Series, expression: Expression) -> Floats:
        """Count days from the earliest fitted date in the expression's columns."""
        if self.is_response:
            raise DataError(
                f"{expression.label} holds dates, but a length of time is needed. Subtract the "
                f"start, as in {expression.source} - start or {expression.source} - '2021-03-04'."
            )
        columns = [self.table.columns[name] for name in columns_of(expression)]
        for column in filter(is_date, columns):
            if self.is_training:
                self.state.setdefault(origin_key(column.name), column.min().isoformat())
            elif origin_key(column.name) not in self.state:
                raise DataError(f"{column.name} holds dates, but the fitted column did not.")
        saved = [self.state[origin_key(each.name)] for each in filter(is_date, columns)]
        origin = pd.Timestamp(min(map(datetime.fromisoformat, saved)))
        return days_between(dates, origin, f"{expression.label} and the fitted rows")

    def finite(self, values: Floats, node: ast.expr) -> Floats:
        """Return the values, or name the rows in which they are not finite."""
        if not np.isfinite(values).all():
            why = f"{Expression.of(node).label} is not a finite number"
            refuse_rows(~np.isfinite(values), why, self.table.labels)
        return values

    def _operate(self, node: ast.expr, operator: ast.AST, operands: list[ast.expr]) -> Any:
        values = [self.value(operand) for operand in operands]
        if isinstance(operator, ast.Eq | ast.NotEq) and _are_texts(values):
            return self._same_text(node, *values) == isinstance(operator, ast.Eq)
        if type(operator) not in _LOGIC:
            return self._compute(node, _OPERATORS[type(operator)], values, operands)
        numbers = list(map(self.as_numbers, values, operands))
        if not all(np.isin(each, (0, 1)).all() for each in numbers):
            raise DataError(
                f"In {ast.unparse(node)}, &, | and ~ need true or false values, "
                "as in (x > 0) & (x < 5)."
            )
        return _LOGIC[type(operator)](*numbers)

    def _same_text(self, node: ast.expr, left: Any, right: Any) -> Mask:
        """Compare text, which people type with slips. ``C(...)`` asks for it to the letter."""
        to_the_letter = any(isinstance(side, Categories) for side in (left, right))
        column, other = sorted(map(_uncoded, (left, right)), key=is_categorical, reverse=True)
        if self.is_training and isinstance(other, str) and other:
            spell = fold_level if self.is_response and not to_the_letter else str
            if spell(other) not in map(spell, texts := list(map(str, column.cat.categories))):
                hint = suggestion(other, texts)
                raise DataError(f"The column {column.name!r} never holds {other!r}. {hint}")
        if to_the_letter:
            return _equal(column, other, str)
        alike = _equal(column, other, fold_level)
        if self.is_response:
            return alike
        same, source = _equal(column, other, str), ast.unparse(node)
        if self.is_training:  # Recipes in files of release 0.1.0 lack this, and compare exactly.
            self.state[source] = {"refuses_slips": True}
        if source in self.state:
            why = (
                f"the two sides of {source} differ only in {SLIGHT_DIFFERENCES}. Spell them alike "
                f"or, if they are different, compare C({quote(str(column.name))})"
            )
            refuse_rows(alike & ~same, why, self.table.labels)
        return same

    def _compute(
        self, node: ast.expr, function: Callable, values: list[Any], operands: list[ast.expr]
    ) -> Any:
        dated = on_dates(function, values, node, lambda value: self.as_numbers(value, node))
        if dated is not None:
            return dated
        numbers = list(map(self.as_numbers, values, operands))
        with np.errstate(all="ignore"):
            result = function(*numbers)
        refuse_rows(np.isnan(result), f"{ast.unparse(node)} is undefined", self.table.labels)
        return result

    def _crossed(self, nodes: list[ast.expr]) -> Any:
        """Label each combination of some columns' values."""
        columns = [as_labels(_uncoded(self.value(node))) for node in nodes]
        if len(columns) == 1:
            return columns[0]
        codes, keys = pd.MultiIndex.from_arrays(columns).factorize()
        # A whole number is spelled alike whether its column holds floats or integers.
        labels = [", ".join(str(each).removesuffix(".0") for each in key) for key in keys]
        return pd.Series(pd.Categorical(labels)[codes], self.table.labels)

    def _coalesce(self, call: ast.Call, choices: Iterable[ast.expr]) -> Any:
        """Evaluate each choice in the rows that it is the first to fill."""
        if not self.is_response:
            raise DataError(
                f"{ast.unparse(call)} can be only in the response or in truncation=. Fill a "
                "predictor's blanks in the table."
            )
        parts, is_open = [], np.ones(len(self.table), bool)
        for node in choices:
            if (rows := is_open & ~blank_rows(self.table, Expression.of(node))).any():
                parts.append((np.flatnonzero(rows), Evaluator(self.table.rows(rows)).time(node)))
                is_open &= ~rows
        return filling.joined(parts, self.table.labels, call)

    def _call(self, node: ast.Call) -> Any:
        function, arguments = bound_call(node)
        if function == "I":
            return self.value(arguments["x"])
        if function == "Q":
            return self.table.columns[str(literal_option(arguments["name"]))]
        if function == "C":
            levels = literal_option(arguments["levels"]) if "levels" in arguments else None
            contrasts = read_contrasts(arguments.get("contrasts"))
            return Categories(as_labels(self.value(arguments["data"])), contrasts, levels)
        if function == "strata":
            return Categories(self._crossed(list(arguments.values())), read_contrasts(None))
        if function == "coalesce":
            return self._coalesce(
                node, (arguments[name] for name in FUNCTIONS[function] if name in arguments)
            )
        if function == "s":
            raise DataError(f"{ast.unparse(node)} must be a term of its own, joined with +.")
        if function == "years":
            return self.numbers(arguments["x"]) / DAYS_IN_A_YEAR
        if function in ELEMENTWISE:
            operands = [arguments[name] for name in FUNCTIONS[function]]
            values = list(map(self.value, operands))
            return self._compute(node, ELEMENTWISE[function], values, operands)
        source, _, operand, options = StatefulCall.of(node)
        x = self.finite(self.numbers(operand), operand)
        try:
            with np.errstate(all="ignore"):
                return self._stateful(source, function, x, options)
        except DataError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
            raise DataError(f"Cannot compute {source}: {error}") from None

    def _stateful(self, source: str, function: str, x: Floats, options: dict[str, Any]) -> Any:
        _check_size(source, options, len(x))
        if options.get("knots") is not None:
            options["knots"] = sorted(options["knots"])
        if is_new := self.is_training and source not in self.state:
            state = _restored(_learnt(source, function, x, self.table.weights, options))
        else:
            state = _restored(self.state[source])
        if function == "bs" and not is_new and options.get("extrapolation", "raise") == "raise":
            low, high = (state[bound] for bound in BOUNDS)
            why = f"{source} is outside the range that was fitted, {low:g} to {high:g}"
            refuse_rows((x < low) | (x > high), why, self.table.labels)
        if function == "poly" and not options.get("raw"):
            # The basis is the same in any units, but high powers of large numbers overflow.
            x = TRANSFORMS["scale"](x, _state=state["units"])
        result = TRANSFORMS[function](x, **options, _state=state)
        if is_new:
            self.state[source] = json.loads(json.dumps(state, default=lambda a: a.tolist()))
        if function == "poly":
            first = 0 if options.get("raw") else 1
            return BasisColumns(dict(enumerate(np.asarray(result).T, first)), False)
        if function == "bs":
            return BasisColumns(dict(result), bool(options.get("include_intercept")))
        if function in ("cr", "cc"):
            return BasisColumns(dict(result), options.get("constraints") is None)
        return np.asarray(result, dtype=float)


def origin_key(column: object) -> str:
    """Name the entry of a recipe's state that holds a column's earliest date."""
    return f"earliest {column}"


def _uncoded(value: Any) -> Any:
    return value.values if isinstance(value, Categories) else value


def _are_texts(values: list[Any]) -> bool:
    """Tell whether a column of text is compared with another, or with quoted text."""
    sides = list(map(_uncoded, values))
    return any(map(is_categorical, sides)) and all(
        is_categorical(side) or isinstance(side, str) for side in sides
    )


def _equal(column: pd.Series, other: pd.Series | str, spell: Callable[[str], str]) -> Mask:
    """Compare the spellings of cells, each distinct one once. A blank cell is spelled ''."""
    numbers: dict[str, int] = {}

    def numbered(side: pd.Series | str) -> Any:
        texts = [side] if isinstance(side, str) else [*map(str, side.cat.categories), ""]
        found = np.array([numbers.setdefault(spell(text), len(numbers)) for text in texts])
        return found if isinstance(side, str) else found[side.cat.codes.to_numpy()]

    return numbered(column) == numbered(other)


def _learnt(
    source: str, function: str, x: Floats, weights: Floats | None, options: dict[str, Any]
) -> dict[str, Any]:
    """Return what a transform learns from rows that are each repeated by their weight."""
    if function != "center":
        _check_spread(source, options, x)
    if function in SPLINES:  # With no weights, formulaic fills in the state as it evaluates.
        return {} if weights is None else spline_state(function, x, weights, options)
    return state_from_sums(source, function, options, lambda sums: np.array(sums(x, weights)))


def _check_size(source: str, options: dict[str, Any], rows: int) -> None:
    for name, option in options.items():
        if name != "knots" and isinstance(option, list | tuple):
            raise DataError(f"In {source}, {name} must be a single value.")
    width = read_degree(source, options) + (options.get("df") or len(options.get("knots") or ()))
    limits.refuse_large_design(rows, width, source)


def _check_spread(source: str, options: dict[str, Any], x: Floats) -> None:
    if len(pd.unique(x)) <= options.get("degree", 1):
        raise too_few_values(source)
    low, high = options.get("lower_bound", x.min()), options.get("upper_bound", x.max())
    if not all(low < knot < high for knot in options.get("knots") or ()):
        raise DataError(f"In {source}, the knots must lie between {low:g} and {high:g}.")


def _restored(state: Any) -> Any:
    """Copy a state, with the arrays and integer keys that JSON turns into lists and strings."""
    if isinstance(state, dict):
        return {int(key) if key.isdigit() else key: _restored(each) for key, each in state.items()}
    return np.array(state, dtype=float) if isinstance(state, list) else state

"""Turning text into dates or numbers, in the columns that a formula uses as quantities."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from coarse_pp.data import dates
from coarse_pp.data.parsing import exact_numbers
from coarse_pp.errors import DataError
from coarse_pp.formula.design import DesignRecipe
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.syntax import Expression, quote
from coarse_pp.formula.table import (
    LIKE_A_NUMBER,
    MOST_CODES,
    has_digits,
    is_categorical,
    with_columns,
)
from coarse_pp.formula.typed_predictors import refuse_typed_predictor

# With so few distinct cells, text such as 1-2-3 may be a factor's codes and not dates.
_FEW_CODES = 5


class Use(IntEnum):
    """What a formula does with a column. Of several uses, the highest counts."""

    PREDICTOR = -1  # beside another use, marks a column that coarse= could name
    LABEL = 0
    TYPED = 1  # a response that may hold ranges
    TERM = 2  # a number or a factor, as its cells decide
    NUMBER = 3


type Uses = Iterable[tuple[str, Use]]


def uses_in(node: ast.expr, use: Use) -> Iterator[tuple[str, Use]]:
    """Say how an expression uses each of its columns, given how it is used itself."""
    whole = Expression.of(node)
    if whole.column is not None or whole.function == "Q":
        yield columns_of(whole)[0], use
    elif isinstance(node, ast.Call):
        inner = {"C": Use.LABEL, "strata": Use.LABEL, "I": use}.get(str(whole.function), Use.NUMBER)
        for argument in [*node.args, *(keyword.value for keyword in node.keywords)]:
            if whole.function != "C" or _is_data(node, argument):
                yield from uses_in(argument, inner)
    else:
        sides = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
        is_match = isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.Eq | ast.NotEq)
        for side in sides:
            yield from uses_in(side, Use.LABEL if is_match else Use.NUMBER)


def _is_data(call: ast.Call, argument: ast.expr) -> bool:
    named = [keyword.value for keyword in call.keywords if keyword.arg == "data"]
    return argument in [*call.args[:1], *named]


def recipe_uses(recipes: Iterable[DesignRecipe]) -> Iterator[tuple[str, Use]]:
    """Say how some right sides use each of their columns."""
    for recipe in recipes:
        for expressions, use in ((recipe.factors, Use.TERM), (recipe.offsets, Use.NUMBER)):
            for expression in expressions:
                yield from uses_in(expression.tree, use)
        yield from ((name, Use.PREDICTOR) for name in columns_of(*recipe.factors))


@dataclass(frozen=True)
class Conversion:
    """The columns to read as dates and as numbers, and what settles their spellings.

    `usual_order` is the order of day, month and year that the table has shown, and `terms` are
    the columns that could be meant as factors, and `predictors` all those in any term.
    """

    dates: list[str] = field(default_factory=list)
    numbers: list[str] = field(default_factory=list)
    terms: list[str] = field(default_factory=list)
    predictors: list[str] = field(default_factory=list)
    date_order: str | None = None
    usual_order: str | None = None
    decimal: str | None = None
    file_decimal: str | None = None

    @classmethod
    def of(
        cls,
        frame: pd.DataFrame,
        uses: Uses,
        source: Any,
        date_order: str | None,
        decimal: str | None,
    ) -> "Conversion":
        """Decide from the cells. The frame's `source` may know its file's decimal mark."""
        found, uses = cls._empty(source, date_order, decimal), list(uses)
        found.predictors.extend(name for name, use in uses if use == Use.PREDICTOR)
        for name, use in _highest(uses).items():
            column = frame[name]
            if use < Use.NUMBER and is_categorical(column):
                continue
            if use >= Use.TERM and dates.holds_dates(column):
                if use == Use.TERM:
                    _refuse_codes(column)
                found.dates.append(name)
            elif _is_text(column) and _is_quantity(column, use):
                found.numbers.append(name)
            elif use == Use.NUMBER and name in found.predictors and _kind(column) == "interval":
                refuse_typed_predictor(column)
            if use == Use.TERM:
                found.terms.append(name)
        return found.settled_by(frame)

    @classmethod
    def like(
        cls,
        fitted: pd.DataFrame,
        frame: pd.DataFrame,
        uses: Uses,
        source: Any,
        date_order: str | None,
    ) -> "Conversion":
        """Give the columns of new rows the types that the fitted ones had."""
        found = cls._empty(source, date_order, None)
        # A Dask fit of format 1 kept no columns.
        for name in filter(fitted.__contains__, _highest(uses)):
            if fitted[name].dtype.kind == "M":
                found.dates.append(name)
            elif fitted[name].dtype.kind in "iufm" and _is_text(frame[name]):
                found.numbers.append(name)
        return found.settled_by(frame)

    @classmethod
    def _empty(cls, source: Any, date_order: str | None, decimal: str | None) -> "Conversion":
        file = getattr(source, "attrs", {})
        return cls(
            date_order=dates.check_order(date_order),
            decimal=decimal or file.get("decimal"),
            file_decimal=file.get("file_decimal"),
        )

    @property
    def columns(self) -> list[str]:
        """The columns that are converted."""
        return self.dates + self.numbers

    def settled_by(self, frame: pd.DataFrame | dict[str, pd.Series]) -> "Conversion":
        """Learn the order of day, month and year from the columns that show it, if they agree."""
        columns = [frame[name] for name in self.dates if name in frame]
        shown = set[str]().union(*map(dates.shown_orders, columns))
        agreed = min(shown) if len(shown) == 1 else None
        return replace(self, usual_order=self.date_order or agreed)

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the table with these columns converted, and the others as they are."""
        return with_columns(frame, {name: self.column(frame[name]) for name in self.columns})

    def column(self, cells: pd.Series) -> pd.Series:
        """Convert one of the columns."""
        try:
            if cells.name in self.dates:
                return dates.read_dates(cells, self.date_order, self.usual_order)
            if dates.holds_durations(cells, hours=True):
                return dates.read_durations(cells)
            numbers = exact_numbers(cells, decimal=self.decimal, file_decimal=self.file_decimal)
        except DataError as error:
            if cells.name in self.predictors and cells.name in self.numbers:
                refuse_typed_predictor(cells)
            if cells.name not in self.terms:
                raise
            raise DataError(f"{error} For a factor, write C({quote(str(cells.name))}).") from None
        return pd.Series(numbers, cells.index, name=cells.name)


def _highest(uses: Uses) -> dict[str, Use]:
    """Give each column its highest use, and leave out those that are only labels."""
    return {name: use for name, use in sorted(uses, key=lambda each: each[1]) if use > 0}


def _refuse_codes(column: pd.Series) -> None:
    """Refuse a few cells such as 10-10-10, which are as likely to be codes as dates."""
    texts = dates.sample_texts(column).drop_duplicates()
    if 0 < len(texts) <= _FEW_CODES and texts.str.fullmatch(r"\d\d?([-.]\d\d?){2}").all():
        name = quote(str(column.name))
        raise DataError(
            f"{column.name} holds {texts.iloc[0]!r}, which could be a date or a code. For dates, "
            f"write I(1 * {name}). For a factor, write C({name})."
        )


def _kind(column: pd.Series) -> str:
    return infer_dtype(column.cat.categories if is_categorical(column) else column, skipna=True)


def _is_text(column: pd.Series) -> bool:
    return _kind(column) in ("string", "mixed", "mixed-integer")


def _is_quantity(column: pd.Series, use: Use) -> bool:
    """Tell whether text is meant as amounts or durations, and not as ranges, words or levels."""
    if dates.holds_durations(column, hours=use != Use.TERM):
        return True
    if use == Use.TYPED:
        return False
    if use == Use.NUMBER:  # Words alone get a message about their part in the formula.
        return bool(has_digits(column.drop_duplicates()).any())
    if not dates.sample_texts(column).str.match(LIKE_A_NUMBER).any():
        return False
    texts = column.dropna().drop_duplicates().astype("string[pyarrow]").str.strip()
    if texts.str.fullmatch("[0-9]*").all():
        return False
    try:
        exact_numbers(texts, decimal=None, file_decimal=".")
    except DataError:
        return False
    # A few doses such as "10 mg" are levels.
    return len(texts) > MOST_CODES or bool(texts.str.contains("[%$€£^]|,[0-9]{3}").any())

"""From a formula whose response is an ordered answer to the rows that a fit uses."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.distinct import DistinctCells
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.levels import Level, Levels, checked_levels, key, levels_among, numeric_levels
from coarse_pp.data.parsing import Words, listed_words
from coarse_pp.data.taxonomy import is_collection
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, NoEstimateError, listing, warn
from coarse_pp.families.cumulative import Ordinal
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import DesignRecipe
from coarse_pp.formula.label_sets import LabelledRows
from coarse_pp.formula.right_side import sides
from coarse_pp.formula.syntax import bind, column_name, parse_expression, tokenize
from coarse_pp.formula.table import as_frame, is_categorical, select

_CALLS = {"labels": ("column",), "interval": ("lower", "upper")}


class Answers:
    """A table's answers, in one column or as the two ends of a range, and their windows.

    Attributes
    ----------
    columns : list of str
        Those of the response, then any that hold an end of the `truncation`.
    """

    def __init__(self, formula: str, source: Any, missing: Words, truncation: Any) -> None:
        self.names, self.truncation = answer_columns(formula), truncation or (None, None)
        if not (isinstance(self.truncation, tuple | list) and len(self.truncation) == 2):
            raise DataError("truncation must be a pair, each a level, a column's name or None.")
        present = set(map(str, source.columns))
        self.limits = [end for end in self.truncation if isinstance(end, str) and end in present]
        self.columns = list(dict.fromkeys(self.names + self.limits))
        self.frame = select(source, self.columns)
        self.blanks = {"", *map(key, listed_words(missing) or [])}
        self.cells = {name: self._distinct(self.frame[name]) for name in self.columns}

    @property
    def outcome(self) -> str:
        """What messages and reports call the answer."""
        return self.names[0] if len(self.names) == 1 else "answer"

    def absent(self) -> dict[str, Mask]:
        """Mark the rows that have no answer, and those that lack an end of their window."""
        unanswered = np.all([self.cells[name].codes < 0 for name in self.names], axis=0)
        return {self.outcome: unanswered} | {n: self.cells[n].codes < 0 for n in self.limits}

    def keep(self, kept: Mask) -> None:
        """Forget the other rows, and the cells that only they have."""
        if not kept.all():
            self.cells = {n: self._distinct(each.column[kept]) for n, each in self.cells.items()}

    def levels(self) -> tuple[Level, ...]:
        """Return the order that the column's type states, or else that of its numbers."""
        for column in (self.frame[name] for name in self.names):
            if is_categorical(column) and column.cat.ordered:
                stated = [e for e in column.cat.categories.tolist() if key(e) not in self.blanks]
                stated = [str(e) if isinstance(e, pd.Interval) else e for e in stated]
                found = levels_among(stated)
                break
        else:
            values = [value for name in self.names for value in self.cells[name].values]
            found = numeric_levels(self.outcome, values)
        if len(found) < 2:
            raise NoEstimateError(
                f"{self.outcome} is {listing(map(repr, found)) or 'no number'} in every row. A fit "
                "needs answers at two levels."
            )
        return checked_levels(found, self.outcome)

    def sets(self, levels: Sequence[Level]) -> tuple[Intervals, Intervals | None]:
        """Return each row's range of positions, and its window."""
        reader, first = Levels(levels), self.cells[self.names[0]]
        ends = [reader.read(self.cells[name]) for name in self.names]
        labels = first.column.index
        observed = Intervals(ends[0][0], ends[-1][1], row_labels=labels)
        if all(end is None for end in self.truncation):
            return observed, None
        low, high = (self._limit(reader, end, len(labels)) for end in self.truncation)
        window = Intervals(low[0], high[1], row_labels=labels)
        return observed.cut(window, True, labels), window

    def _limit(self, reader: Levels, end: Any, rows: int) -> Floats:
        if isinstance(end, str) and end in self.limits:
            return reader.read(self.cells[end])
        run = (0, len(reader.levels) - 1) if end is None else reader.run(end)
        if isinstance(run, str):
            raise DataError(
                f"An end of truncation must be a column's name or a level, unlike {end!r}. The "
                f"levels are {listing(map(repr, reader.levels), 12)}."
            )
        return np.repeat(np.array(run, float)[:, None], rows, axis=1)

    def _distinct(self, column: pd.Series) -> DistinctCells:
        cells = None
        with suppress(DataError):
            cells = DistinctCells.of(column)
        if cells is None or any(map(is_collection, cells.values)):
            cells = DistinctCells.of(column.map(_joined))
        is_blank = np.array([key(each) in self.blanks for each in cells.values], bool)
        if not is_blank.any():
            return cells
        places = np.append(np.where(is_blank, -1, np.cumsum(~is_blank) - 1), -1)
        values = [each for each, blank in zip(cells.values, is_blank, strict=True) if not blank]
        return DistinctCells(cells.column, places[cells.codes], values)


def holds_ratings(formula: str, source: Any) -> bool:
    """Tell whether a response that is not numeric has mostly words, or ranges such as ``2|3``."""
    try:
        answers = Answers(formula, as_frame(source), None, None)
    except DataError:
        return False
    cells = [str(each) for column in answers.cells.values() for each in column.values]
    words = sum(any(map(str.isalpha, each)) for each in cells)
    return 2 * words > len(cells) or any("|" in each for each in cells)


def _joined(cell: Any) -> Any:
    return "|".join(sorted(map(str, cell))) if is_collection(cell) else cell


def answer_columns(formula: str) -> list[str]:
    """Return the column of an ordinal response, or those of its lower and upper ends."""
    response = parse_expression(sides(tokenize(formula))[0])
    nodes: Any = [response.tree]
    if isinstance(response.tree, ast.Call) and (slots := _CALLS.get(str(response.function))):
        nodes = map(bind(response.tree, slots, len(slots)).get, slots)
    if None in (names := list(map(column_name, nodes))):
        raise DataError(
            f"An ordinal response is a column, or interval(lower, upper) of two columns, unlike "
            f"{response.source}."
        )
    return list(map(str, names))


def read_ordered_dataset(
    formula: str,
    data: Any,
    levels: Sequence[Level],
    has_intercept: bool,
    formulas: Mapping[str, str],
    *,
    truncation: Any,
    missing: Words,
    **options: Any,
) -> tuple[Dataset, tuple[Level, ...]]:
    """Evaluate a formula on a table. Return its rows, and the levels that their sets count."""
    missing = listed_words(missing)
    answers = Answers(formula, as_frame(data), missing, truncation)
    rows = LabelledRows(formula, data, answers.columns, formulas, **options)
    answers.keep(rows.keep(answers.absent()))
    levels = tuple(levels) or answers.levels()
    observed, window = answers.sets(levels)
    for at, recipe in enumerate(rows.right.recipes):
        settle_intercept(recipe, has_intercept and not at)
    ends = [each.item() if isinstance(each, np.generic) else each for each in answers.truncation]
    reading = {"missing": missing, "truncation": None if window is None else ends}
    dataset = rows.dataset(answers.outcome, observed, reading)
    texts = {name: each.column.array for name, each in answers.cells.items()}
    frame = dataset.frame.assign(**{n: each for n, each in texts.items() if each.dtype == "O"})
    grouped = {each.parameter for each in dataset.groups}
    others = {n: each for n, each in dataset.others.items() if each.recipe.columns or n in grouped}
    return replace(dataset, window=window, frame=frame, others=others), levels


def settle_intercept(recipe: DesignRecipe, has_intercept: bool) -> None:
    """Code the factors against a constant, whether or not it has a column or was typed."""
    recipe.terms[:] = [()] * has_intercept + [term for term in recipe.terms if term]
    recipe.absorbed[:] = [()] * (not has_intercept)


def read_held_out(
    family: Ordinal, formula: str, source: Any, reading: dict[str, Any]
) -> tuple[Mask, Intervals, Intervals | None]:
    """Read a fitted response from new rows. Return which rows have one, their sets and windows."""
    for name in reading.keys() & {"gaps", "nondetect", "taxonomy"}:
        raise DataError(f"{name}= does not apply to an ordinal fit. Leave it out.")
    answers = Answers(formula, source, reading["missing"], reading["truncation"])
    answers.keep(kept := ~np.any([*answers.absent().values()], axis=0))
    sets, window = answers.sets(family.levels)
    possible, (lower, upper) = np.append(0, family.has_mass.cumsum()), np.asarray(sets, np.intp).T
    if len(ruled_out := lower[possible[lower] == possible[upper + 1]]):
        warn(
            f"The fit gives {family.named(np.bincount(ruled_out) > 0)} probability 0, so a row "
            "with that answer scores -inf. method='map' and 'nuts' allow every level."
        )
    return kept, sets, window

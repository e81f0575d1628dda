"""Reading once what a whole table settles, which a few of its rows may leave in doubt."""

import ast
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.cells import MARKS, number_pattern
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.parsing import parse_ends
from coarse_pp.data.spellings import spelled
from coarse_pp.data.types import Indices
from coarse_pp.errors import DataError, listing, refuse_rows
from coarse_pp.families.cumulative import Ordinal
from coarse_pp.families.spelling import get_family
from coarse_pp.fitting.each.attempts import attempt
from coarse_pp.fitting.each.grouping import Split, take
from coarse_pp.formula.conversion import Conversion, Use, recipe_uses
from coarse_pp.formula.flags import TRUTHS, read_signs
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.label_sets import read_label_dataset, response_column
from coarse_pp.formula.ordered import Answers
from coarse_pp.formula.reader import Reader
from coarse_pp.formula.right_side import RightSide
from coarse_pp.formula.screening import text_factor_notes, weight_columns
from coarse_pp.formula.stray_flags import suggest_flagged
from coarse_pp.formula.survey import Survey
from coarse_pp.formula.syntax import Expression, column_name, quote, tokenize
from coarse_pp.formula.table import (
    LIKE_A_NUMBER,
    Table,
    has_digits,
    is_categorical,
    select,
    with_columns,
)
from coarse_pp.regression.cut_points import ordinal_asked
from coarse_pp.regression.posing import own_formulas

_READING = ["weights", "survey", "truncation", "gaps", "nondetect", "missing", "decimal"]
_SIDES: dict = {(1, 1): "both", (1, 0): "left", (0, 1): "right", (0, 0): "neither"}


class Settled:
    """A table whose columns have been checked against a formula and the options of `fit`.

    Attributes
    ----------
    frame : DataFrame
        The columns that are used, and no others, so that no group takes one for ignored flags.
    options : dict
        Those of `fit`, with the decimal mark, the order of dates and the labels that were found.
    bands : dict
        The response's distinct cells as they were written, if the gaps between them were closed.
    """

    frame: pd.DataFrame

    def __init__(self, formula: str, source: Any, split: Split, options: dict[str, Any]) -> None:
        self.split, self.options = split, dict(options)
        self.reader: Reader | None = None
        self._unknown: pd.Series | None = None
        self.bands: dict[str, list[str]] = {}
        if asked := ordinal_asked(options["family"], options["labels"]):
            right = self._read_answers(formula, source, asked)
        elif outcome := response_column(formula):
            right = self._read_labels(formula, source, outcome)
        else:
            right = self._read_numbers(formula, source)
        self._settle_terms(right)
        self._settle_spellings()
        self._settle_comparisons(right)
        if self.reader:
            self._refuse_stray_flags(self.reader, source)
            self._refuse_statuses(self.reader)
            self._settle_truths(self.reader)
            self._close_gaps(self.reader)
        self._settle_dot(formula, source, right)
        with suppress(DataError):  # Else each group is converted alone, and only some are refused.
            self.frame, self.conversion = self._converted(self.frame), Conversion()

    def rows(self, chosen: Indices) -> pd.DataFrame:
        """Return some rows, with their dates and amounts read."""
        if self._unknown is not None and (flags := self._unknown.iloc[chosen]).notna().any():
            why = (
                f"{flags.name} holds the unknown flag "
                f"{listing(map(repr, flags.dropna().drop_duplicates().tolist()))}. The column also "
                f"holds {self._other_flags}, so it is not one of true and false. Say what each "
                "flag means, by listing it in the call's below=[...], above=[...] or measured=[...]"
            )
            refuse_rows(flags.notna().to_numpy(), why, flags.index)
        return self._converted(self.frame.iloc[chosen])

    def _read_numbers(self, formula: str, source: Any) -> RightSide:
        given = self.options
        family = get_family("normal" if given["family"] is None else given["family"])
        self._formulas = own_formulas(family, given["sigma"], given["formulas"])
        self.reader = Reader(
            formula,
            source,
            formulas=self._formulas,
            counts=family.discrete,
            date_order=given["date_order"],
            **{name: given[name] for name in _READING},
        )
        self.frame = self.reader.frame
        self.conversion = self.reader.conversion
        return self.reader.right

    def _read_labels(self, formula: str, source: Any, outcome: str) -> RightSide:
        given, self._formulas = self.options, {}
        right = self._read_beside(formula, source, [outcome])
        # Every group has the table's labels, and so the same base.
        reading = {name: given[name] for name in ("labels", "taxonomy", "missing")}
        read = partial(read_label_dataset, f"labels({quote(outcome)}) ~ 1", **reading)
        if given["labels"] is None and (found := self._of_most_rows(read)):
            given["labels"] = list(found[1].observed.labels)
        return right

    def _read_answers(self, formula: str, source: Any, asked: Ordinal) -> RightSide:
        given = self.options
        self._formulas = own_formulas(Ordinal(), given["sigma"], given["formulas"])
        read = partial(Answers, formula, missing=given["missing"], truncation=given["truncation"])
        right = self._read_beside(formula, source, read(source).columns)
        # Every group has the table's levels.
        if not asked.levels and (found := self._of_most_rows(lambda rows: read(rows).levels())):
            given["labels"] = found[1]
        return right

    def _read_beside(self, formula: str, source: Any, responses: list[str]) -> RightSide:
        """Take the columns of a formula whose responses are labels."""
        given = self.options
        weighing = weight_columns(given["weights"], given["survey"])
        taken = [*responses, *weighing, *(given["survey"] or Survey()).columns]
        right = RightSide(formula, self._formulas, source, taken)
        self.frame = select(source, [*taken, *right.columns])
        uses = [*recipe_uses(right.every_recipe), *((name, Use.NUMBER) for name in weighing)]
        spellings = given["date_order"], given["decimal"]
        self.conversion = Conversion.of(self.frame, uses, source, *spellings)
        return right

    def _settle_terms(self, right: RightSide) -> None:
        """Keep numbers from turning into a factor, where a stray word has made them text."""
        for name in set(self.conversion.terms) - set(self.conversion.columns):
            column = Table.of(self.frame[[name]]).columns[name]
            if is_categorical(column):
                is_number = column.dropna().astype(str).str.fullmatch(LIKE_A_NUMBER)
                if is_number.all():
                    own = [recipe for recipe in right.every_recipe if name in recipe.columns]
                    frame = self.frame[list({each for r in own for each in r.columns})]
                    text_factor_notes(own, Table.of(frame), frame)
                elif is_number.mean() >= 0.5:
                    self.conversion.numbers.append(name)

    def _settle_spellings(self) -> None:
        """Find the table's decimal mark and order of dates."""
        found, frame = self.conversion, self.frame
        texts = [*found.numbers, *filter(None, [self.reader and self.reader.text])]
        decimal = found.decimal or _usual_mark([frame[name] for name in texts])
        order = found.usual_order
        if found.dates and not order:  # A cell that is no date hides what the others show.
            dates, groups = frame[found.dates], self.split.rows.values()
            shown = {found.settled_by(dates.iloc[rows]).usual_order for rows in groups} - {None}
            order = shown.pop() if len(shown) == 1 else None
        self.conversion = replace(found, decimal=decimal, usual_order=order)
        self.options |= {"decimal": decimal, "date_order": order}
        self._attrs = {"file_decimal": found.file_decimal}

    def _settle_comparisons(self, right: RightSide) -> None:
        """Give compared text the table's levels, since a group may never hold ``'dead'``."""
        expressions = [each for recipe in right.every_recipe for each in recipe.factors]
        expressions += self.reader.response.arguments.values() if self.reader else []
        nodes = (node for each in expressions for node in ast.walk(each.tree))
        compared = columns_of(*(Expression.of(n) for n in nodes if isinstance(n, ast.Compare)))
        read = [*self.conversion.columns, self.reader and self.reader.text]
        texts = [n for n in compared if n not in read and self.frame[n].dtype.kind == "O"]
        self.frame = with_columns(self.frame, Table.of(self.frame[texts]).columns)

    def _settle_dot(self, formula: str, source: Any, right: RightSide) -> None:
        """Leave the groups' own columns out of a dot, and keep those that ``. - x`` removes."""
        texts = [formula, *self._formulas.values()]
        words = {column_name(ast.Name(token.text)) for text in texts for token in tokenize(text)}
        if "." in words:
            groups = {*right.columns} & {*self.split.index.names} - words
            removed = {*map(str, source.columns)} & words - {*self.frame}
            self.frame = self.frame.drop(columns=groups).assign(**dict.fromkeys(removed, 0.0))

    def _converted(self, frame: pd.DataFrame) -> pd.DataFrame:
        if names := self.conversion.columns:
            clean = self.conversion(self.reader.blanked(frame) if self.reader else frame)
            frame = with_columns(frame, {name: clean[name] for name in names})
        frame.attrs = self._attrs
        return frame

    def _refuse_stray_flags(self, reader: Reader, source: Any) -> None:
        """Look for ignored flags in the whole table, where the evidence is strongest."""
        if not (result := reader.response.unflagged_result) or not suggest_flagged(source, result):
            return
        reader.conversion, reader.weights, reader.survey = self.conversion, None, None
        if found := self._of_most_rows(reader.screen):
            rows, screened = found
            reader.refuse_stray_flags(take(source, rows), screened)
        else:  # The groups differ, perhaps in their units.
            for rows in self.split.rows.values():
                if screened := attempt(partial(reader.screen, self.frame.iloc[rows])).result:
                    reader.refuse_stray_flags(take(source, rows), screened)

    def _refuse_statuses(self, reader: Reader) -> None:
        """Refuse codes such as 1 and 2, or F and S, of which a group may hold only the truth."""
        event = reader.response.arguments.get("event")
        if event and event.column:
            cells = reader.blanked(self.frame)[event.column].dropna().drop_duplicates()
            meanings = {TRUTHS.get(word) for word in map(spelled, cells.tolist()) if word}
            if meanings in ({True, None}, {False, None}):
                reader.observe(reader.screen(self.frame).complete())

    def _settle_truths(self, reader: Reader) -> None:
        """Find unknown flags such as T (trace), which a group with no others would read as true."""
        flags = reader.response.reported.flags
        if not flags or not flags.qualifier.column:
            return
        cells = reader.blanked(self.frame)[flags.qualifier.column]
        distinct = cells.dropna().drop_duplicates().tolist()
        is_truth = cells.isin([each for each in distinct if spelled(each) in TRUTHS])
        if (is_unknown := is_truth & (read_signs(cells, flags.own) == "?")).any():
            self._unknown = cells.astype(object).where(is_unknown.to_numpy())
            others = (each for each in distinct if spelled(each) not in {"", *TRUTHS})
            self._other_flags = listing(map(repr, others))

    def _close_gaps(self, reader: Reader) -> None:
        """Close the gaps in one scheme of bands, of which a small group may have no neighbours."""
        if not (name := reader.text) or reader.counts or reader.response.is_reported:
            return

        def parse(frame: pd.DataFrame, gaps: str | None) -> tuple[pd.Index, Intervals]:
            cells = reader.blanked(frame)[name].drop_duplicates()
            cells, marks = (
                cells[has_digits(cells)],
                (self.options["decimal"], self.conversion.file_decimal),
            )
            ends = parse_ends(cells, gaps=gaps, decimal=marks[0], file_decimal=marks[1])
            return pd.Index(cells), Intervals(**ends)

        if not (found := self._of_most_rows(partial(parse, gaps="keep"))):
            return
        rows, (cells, written) = found
        ends = np.asarray(written)
        bands = np.unique(ends[np.isfinite(ends).all(axis=1) & ~written.is_exact], axis=0)
        if not len(bands) or np.any(bands[1:, 0] < bands[:-1, 1]):  # The groups have their own.
            return
        _, closed = parse(self.frame.iloc[rows], reader.gaps)
        read = self.frame[name].astype(object).to_numpy(copy=True)
        places = cells.get_indexer(self.frame[name])
        for at in np.flatnonzero((np.asarray(closed) != ends).any(axis=1)):
            sides = _SIDES[closed.includes[0][at], closed.includes[1][at]]
            read[places == at] = pd.Interval(closed.lower[at], closed.upper[at], sides)
        self.bands = {name: list(map(str, cells[~written.is_exact]))}
        self.frame = with_columns(
            self.frame, {name: pd.Series(read, self.frame.index, object, name)}
        )

    def _of_most_rows(self, read: Callable) -> tuple[Indices, Any] | None:
        """Read all rows, or failing that those of the groups that can be read. Say which."""

        def tried(rows: Indices) -> tuple[Indices, Any] | None:
            return attempt(lambda: (rows, read(self.frame.iloc[rows]))).result

        if whole := tried(np.arange(len(self.frame))):
            return whole
        good = list(filter(tried, self.split.rows.values()))
        return tried(np.sort(np.concatenate(good))) if good else None


def _usual_mark(columns: Collection[pd.Series]) -> str | None:
    """Return the decimal mark that most numbers show, if any of them allows only one."""
    if not columns:
        return None
    cells = pd.concat([each.dropna().astype(str) for each in columns]).drop_duplicates()
    numbers = cells.str.findall("[0-9]+[.,][0-9.,]*[0-9]").explode().dropna().astype(str)
    counts = {mark: numbers.str.fullmatch(number_pattern(mark)).sum() for mark in MARKS}
    return max(counts, key=counts.__getitem__) if len(set(counts.values())) > 1 else None

"""From a formula and a table to everything that a fit needs of them."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.categories import trimmed_frame, trimmed_index
from coarse_pp.data.causes import Cause, Failures
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.parsing import Words, blank_out, check_options, listed_words, parse_ends
from coarse_pp.data.rules import Rule, detection_rule
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError
from coarse_pp.formula.causes import as_typed, read_causes
from coarse_pp.formula.conversion import Conversion, Use, recipe_uses, uses_in
from coarse_pp.formula.dataset import Dataset, Designs
from coarse_pp.formula.delays import read_delays
from coarse_pp.formula.functions import blank_rows, columns_of, inputs_of, stateful_calls
from coarse_pp.formula.heaps import read_heaps
from coarse_pp.formula.responses import Response
from coarse_pp.formula.right_side import RightSide, sides
from coarse_pp.formula.screening import (
    Screening,
    screen,
    single_level_notes,
    text_factor_notes,
    weight_columns,
)
from coarse_pp.formula.stray_flags import find_stray
from coarse_pp.formula.stray_units import mixed_units, refuse_mixed_units
from coarse_pp.formula.survey import Survey
from coarse_pp.formula.syntax import tokenize
from coarse_pp.formula.table import Table, as_frame, has_digits, select, with_columns
from coarse_pp.formula.truncation import End, Truncation, per_row, plain_end


class Rows(NamedTuple):
    """Rows as they were given and with their types settled, and their response if it is text."""

    frame: pd.DataFrame
    table: Table
    parsed: Intervals | None
    screening: Screening

    def complete(self) -> "Rows":
        """Drop the rows that the screening does not keep."""
        if (kept := self.screening.kept).all():
            return self
        parsed = None if self.parsed is None else self.parsed[kept]
        return Rows(self.frame[kept], self.table.rows(kept), parsed, self.screening)


@dataclass
class Reader:
    """A formula and the options of `fit`, checked against the columns of a table.

    If the outcome `counts` something, intervals and windows include both of their ends. If it is
    `positive`, it cannot be below 0. Held-out rows come with the `fitted` ones, whose text
    settles how theirs is read, and with any competing `causes`. Their predictors are not read.

    Attributes
    ----------
    frame : pandas.DataFrame
        The columns of `source` that are used, and any `units`.
    units : str or None
        An unused column that gives the response more than one unit of measure.
    text : str or None
        The name of the response, if it is a column of text.
    columns : list of str
        The columns that a `Table` of the rows holds.
    notes : list of str
        What `observe` has to say of the rows that it last read.
    """

    formula: str
    source: Any
    _: KW_ONLY
    formulas: Mapping[str, str] | None = None
    weights: str | ArrayLike | None = None
    survey: Survey | None = None
    truncation: tuple[End, End] | None = None
    counts: bool = False
    positive: bool = False
    gaps: str | None = None
    nondetect: str | float | None = None
    missing: Words = None
    decimal: str | None = None
    date_order: str | None = None
    fitted: pd.DataFrame | None = None
    causes: list[Cause] | None = None

    def __post_init__(self) -> None:
        names, self.notes = list(map(str, self.source.columns)), list[str]()
        self.response, self.ends = (
            Response(sides(tokenize(self.formula))[0]),
            Truncation.of(self.truncation, names),
        )
        self.missing = listed_words(self.missing)
        check_options(self.gaps, self.decimal)
        if not isinstance(self.nondetect, str | Real | None):
            raise DataError("nondetect must be a number, or the name of a column of limits.")
        named = weight_columns(self.weights, self.survey)
        named += [self.nondetect] if isinstance(self.nondetect, str) else []
        options = [*named, *columns_of(*self.ends.expressions), *(self.survey or Survey()).columns]
        taken = [*self.response.columns, *options]
        formula = self.formula if self.fitted is None else "y ~ 1"
        self.right = RightSide(formula, self.formulas, self.source, taken)
        self.predictors = self.right.columns
        used = [*self.response.columns, *self.predictors, *options]
        self.frame = select(self.source, used)
        results = columns_of(*self.response.times) if self.fitted is None else []
        self.units = mixed_units(self.source, results, used) if results else None
        if self.units:  # It stays beside its result, since only some rows may be fitted together.
            self.frame = select(self.source, [results[0], self.units, *used])
        if cause := self.response.cause:
            if self.counts:
                raise DataError("Competing causes need a family of times, and not one of counts.")
            self.frame = with_columns(self.frame, {cause: as_typed(self.frame[cause])})
        self.known = self._known_texts()
        as_text = {name: self.frame[name].astype(object) for name in self.known}
        self.frame = with_columns(self.frame, as_text)
        uses = [*self.response.uses(), *recipe_uses(self.right.every_recipe)]
        uses += [(name, Use.NUMBER) for name in named]
        uses += [use for end in self.ends.expressions for use in uses_in(end.tree, Use.NUMBER)]
        self.conversion = Conversion.of(
            self.blanked(self.frame), uses, self.source, self.date_order, self.decimal
        )
        self.text = self.response.text_column(self.frame)
        self.text = None if self.text in self.conversion.numbers else self.text
        # Sorting the response's cells into levels would be wasted work, unless it has another use.
        is_only_text = self.text not in self.predictors + options
        unread = self.units, self.text if is_only_text else None
        self.columns = [name for name in self.frame if name not in unread]

    def _known_texts(self) -> dict[str, pd.Series]:
        """Return the distinct cells of the fitted response, in those of its columns with text."""
        fitted = {} if self.fitted is None else self.fitted
        return {
            name: blank_out(fitted[name].drop_duplicates().astype(object), self.missing).dropna()
            for name in self.response.columns
            if name in fitted and fitted[name].dtype.kind in "OU"
        }

    def blanked(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Blank the response's cells that the user lists as missing, and words among its limits."""
        names = self.response.columns if self.missing is not None else []
        blanks = {name: blank_out(frame[name], self.missing) for name in names}
        # A laboratory may type "unknown" where no limit is needed.
        limit = self.response.arguments.get("limit")
        if limit and limit.column and (cells := frame[limit.column]).dtype.kind == "O":
            blanks[limit.column] = blanks.get(limit.column, cells).where(has_digits(cells))
        return with_columns(frame, blanks)

    def convert(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Read the dates and amounts that are text."""
        return self.conversion(frame)

    def screen(self, given: pd.DataFrame, is_labelled: bool = False) -> Rows:
        """Read rows that have the columns of `frame`, and find those that can be used."""
        clean = self.convert(self.blanked(given))
        converted = {name: clean[name] for name in self.conversion.columns}
        frame = with_columns(given, converted)
        table = Table.of(select(clean, self.columns))
        for name in self.known.keys() & table.columns.keys():
            table = table.with_levels(name, self.known[name])
        if self.text is None and not self.response.is_reported:
            parsed, absent = None, self.response.missing(table)
        else:
            limits, reported = self.limits(table), self.response.reported
            typed = self._typed(clean[self.text], limits) if self.text else None
            parsed = reported.read(table, limits, typed)
            absent = {self.response.outcome: parsed.kinds()["unbounded"]}
        if self.missing is not None:
            for name in self.response.remarks:  # A blank is no remark, but these are unknown.
                absent[name] = (clean[name].isna() & given[name].notna()).to_numpy()
        absent |= {e.label: blank_rows(table, e) for e in inputs_of(*self.ends.expressions)}
        screening = screen(table, absent, self.predictors, self.weights, is_labelled, self.survey)
        return Rows(frame, table, parsed, screening)

    def limits(self, table: Table) -> Floats | None:
        """Return each row's detection limit, if the response or the options give any."""
        given = None if self.nondetect is None else per_row(self.nondetect, table)
        return self.response.reported.limits(table, given)

    def _typed(self, cells: pd.Series, limits: Floats | None) -> Intervals:
        """Read the results beside any fitted ones, which show the gaps and the decimal mark."""
        count = len(cells)
        if (known := self.known.get(str(cells.name))) is not None:
            cells = pd.concat([cells, known])
            limits = limits if limits is None else np.append(limits, np.ones(len(known)))
        return self.parse(self.response.reported.cells(cells), limits)[:count]

    def parse(self, cells: pd.Series, limits: Floats | None) -> Intervals:
        """Read a response of text, given each row's detection limit."""
        ends = parse_ends(
            cells,
            gaps="keep" if self.counts or self.response.reported.dilutions else self.gaps,
            nondetect=limits,
            decimal=self.conversion.decimal,
            file_decimal=self.conversion.file_decimal,
        )
        return Intervals(**ends)

    def refuse_stray_flags(
        self, source: Any, rows: Rows, coarse: tuple[str, str] | None = None
    ) -> None:
        """Refuse a response that ignores its flags, in a column of the rows' `source`.

        If the response gives the intervals of a predictor, `coarse` has its name and family.
        """
        result = self.response.unflagged_result
        if result is None or not (found := find_stray(source, result, self.response.columns)):
            return
        # No flag changes a row that is censored, or that is left out although it has a result.
        parsed, whole = rows.parsed, rows.complete()
        blank = rows.table.missing([result]) if parsed is None else parsed.kinds()["unbounded"]
        heeded = ~(blank & rows.screening.lost)
        heeded[rows.screening.kept] = self.response.is_censored(whole.table, whole.parsed)
        if (ignored := found.rows & ~heeded).any():
            series = self.response.reported.dilutions
            call = f"{'titre' if series.is_titre else 'dilution'}({{}})" if series else "{}"
            raise found.error(result, ignored, call, coarse)

    def designs(self, rows: Rows) -> Designs:
        """Train the recipes on complete rows, and return their predictors."""
        return self.right.train(rows.table, rows.screening.weights, self.counts)

    def observe(self, rows: Rows) -> tuple[Intervals, Intervals | None, Rule | None]:
        """Return the sets of complete rows, their windows, and any rule that made them."""
        if self.fitted is None:
            self.response.refuse_censoring_flag(rows.table)
        if self.units:
            terms = (rows.frame[name] for name in self.predictors)
            refuse_mixed_units(rows.frame[self.units], self.response.outcome, terms)
        if self.response.form == "delay":
            support = self.counts, self.positive
            return read_delays(self.response.arguments, self.ends, rows.table, *support)
        window = self.ends.window(rows.table, self.counts, self.response.times)
        if self.response.form == "heaped":
            return *read_heaps(self.response.arguments, rows.table, self.counts, window), None
        window = self.response.at_risk(rows.table, self.counts, window)
        options = self.counts, self.positive, window, rows.parsed
        observed, rule = self.response.observe(rows.table, *options)
        if cause := self.response.cause:
            # A window gives an upper end to a censored row, whose cell still means nothing.
            uncut = self.response.observe(rows.table, *options[:2], None, None)[0]
            column, weights = rows.table.columns[cause], rows.table.weights
            causes, cells, self.notes = read_causes(
                column, uncut.upper < np.inf, weights, self.causes
            )
            return Failures(observed, causes, cells), window, None
        return observed, window, rule

    def dataset(self, rows: Rows) -> Dataset:
        """Evaluate the formula on complete rows, as if there had been no others."""
        rows = rows._replace(table=(table := rows.table.weighted(rows.screening.weights)))
        observed, window, rule = self.observe(rows)
        reading = {
            name: getattr(self, name) for name in ("gaps", "nondetect", "missing", "decimal")
        }
        # Open ends say that the response alone makes the windows.
        ends = self.truncation or (None if window is None else (None, None))
        reading["truncation"] = ends and list(map(plain_end, ends))
        return Dataset(
            **vars(self.designs(rows)),
            formula=self.formula,
            outcome=self.response.outcome,
            observed=observed,
            weights=rows.screening.weights,
            frame=table.frame,
            kept=np.ones(len(table), bool),
            labels=table.labels,
            notes=[],
            date_order=self.conversion.usual_order,
            window=window,
            rule=rule,
            design=rows.screening.design,
            reading=reading | {"weights": weight_columns(self.weights, self.survey)},
        )


def read_dataset(formula: str, data: Any, **options: Any) -> Dataset:
    """Evaluate a formula on a table in memory, with the options of a `Reader`.

    Messages and notes name the table's rows by their index labels.
    """
    reader = Reader(formula, as_frame(data), **options)
    frame = reader.frame
    rows = reader.screen(frame, is_labelled=isinstance(data, pd.DataFrame))
    reader.refuse_stray_flags(reader.source, rows)
    notes, kept = rows.screening.notes(frame.index), rows.screening.kept
    notes += text_factor_notes(reader.right.every_recipe, rows.table, rows.frame)
    reader.response.refuse_blank_events(rows.table)
    rows = rows.complete()
    dataset = reader.dataset(rows)
    rule, limits = None, reader.limits(rows.table)
    if rows.parsed is not None and limits is not None and not reader.counts:
        rule = detection_rule(
            dataset.observed if reader.response.is_reported else rows.parsed, limits
        )
    used = (
        select(rows.frame, [name for name in frame if name != reader.units])
        if reader.units
        else rows.frame
    )
    return replace(
        dataset,
        frame=trimmed_frame(_snapshot(used, data) if kept.all() else used),
        kept=kept,
        labels=trimmed_index(frame.index),
        notes=notes + reader.notes + single_level_notes(reader.right.recipes),
        rule=rule or dataset.rule,
    )


def read_outcome(
    formula: str,
    source: Any,
    fitted: pd.DataFrame,
    coarse: tuple[str, str] | None = None,
    **options: Any,
) -> tuple[Mask, Intervals, Any]:
    """Read only a formula's response. Return which rows have one, their sets and their windows.

    If it gives the intervals of a predictor, `coarse` has that predictor's name and family.
    """
    reader = Reader(formula, source, fitted=fitted, **options)
    for call in stateful_calls(*(each.tree for each in reader.response.arguments.values())):
        raise DataError(
            f"{call.source} would put other rows on another scale. To score them, make it a "
            "column before the fit."
        )
    rows = reader.screen(reader.frame)
    reader.refuse_stray_flags(source, rows, coarse)
    rows.screening.notes(reader.frame.index)
    reader.response.refuse_blank_events(rows.table)
    return rows.screening.kept, *reader.observe(rows.complete())[:2]


def _snapshot(frame: pd.DataFrame, data: Any) -> pd.DataFrame:
    """Return a frame that later edits of the user's `data` cannot change."""
    if isinstance(data, pd.DataFrame) and int(pd.__version__.partition(".")[0]) >= 3:
        return frame  # From pandas 3, an edit makes its own copy.
    # DataFrame.copy would copy twice, to gather the columns into one block.
    columns = {name: frame[name].array.copy() for name in frame.columns}
    return pd.DataFrame(columns, index=frame.index.copy(), copy=False)

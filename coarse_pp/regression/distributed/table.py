"""From a Dask DataFrame to a sample that can be solved, with the whole table behind it.

A regression is first posed on a *pilot*, as if that were a table in memory. It has every level,
and each kind of answer with its whole weight. What the pilot settles, such as cut points or the
order of shares, then holds for every partition. A small table is its own pilot and its own sample.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.causes import Failures
from coarse_pp.data.heaps import Heaps
from coarse_pp.data.parsing import blank_out, listed_words
from coarse_pp.data.row_numbers import first_rows, number_rows
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.label_sets import (
    check_label_design,
    hashable,
    read_label_dataset,
    response_column,
)
from coarse_pp.formula.ordered import Answers, read_ordered_dataset, settle_intercept
from coarse_pp.formula.reader import Rows
from coarse_pp.formula.screening import Census
from coarse_pp.formula.stray_flags import flag_candidates
from coarse_pp.formula.table import Table, column_names
from coarse_pp.regression import large
from coarse_pp.regression.distributed.coded import CodedReader, without_predictors
from coarse_pp.regression.distributed.fitted import FittedRows, Template
from coarse_pp.regression.distributed.knots import with_exact_knots
from coarse_pp.regression.distributed.likelihood import Summed
from coarse_pp.regression.distributed.partitions import Partitions
from coarse_pp.regression.distributed.reader import PartitionReader
from coarse_pp.regression.distributed.result import DistributedFit
from coarse_pp.regression.distributed.stacking import stacked
from coarse_pp.regression.distributed.survey import PartitionedDesign
from coarse_pp.regression.distributed.training import (
    joined_frames,
    learn_design,
    refuse_untrainable,
    telling_rows,
)
from coarse_pp.regression.hazards.problem import StepRegression
from coarse_pp.regression.sampling import SamplingPart, Summary, Tally
from coarse_pp.regression.specification import Regression

FIRST_ROWS = 10_000  # that decide whether a column of text holds dates, amounts or levels


class PartitionedTable:
    """Reads a Dask DataFrame for one fit. The family of a numeric outcome is what `asked` gives."""

    def __init__(self, data: Any, asked: Callable[[], Univariate]) -> None:
        self.data, self.asked = data, asked
        self.first = data.partitions[0].map_partitions(pd.DataFrame.head, FIRST_ROWS).compute()
        self.design: PartitionedDesign | None = None

    def numbers(self, formula: str, _: Any, **options: Any) -> Dataset:
        """Return the pilot of a numeric outcome."""
        self._settle(PartitionReader(formula, self.first, **options))
        # With no family yet, the rows are read only to suggest one.
        return self._pilot(self.asked() if "counts" in options else None)

    def labels(
        self, formula: str, _: Any, *, labels: Any, taxonomy: Any, missing: Any, **options: Any
    ) -> Dataset:
        """Return the pilot of ``labels(column)``."""
        missing = listed_words(missing)
        read = partial(read_label_dataset, labels=labels, taxonomy=taxonomy, missing=missing)
        if (name := response_column(formula)) is None:
            return read(formula, self.first)  # This says what is wrong.

        def is_absent(cells: pd.DataFrame) -> Any:
            return blank_out(cells[name].astype(object).map(hashable), missing).isna().to_numpy()

        reader = CodedReader.of(formula, self.data, self.first, name, [name], is_absent, **options)
        self._settle(reader)
        used = self._used_cells(reader)
        reader.adopt(read(without_predictors(formula), reader.cells.iloc[used]), used)
        check_label_design(pilot := self._pilot())
        return pilot

    def answers(
        self,
        formula: str,
        _: Any,
        levels: Sequence,
        has_intercept: bool,
        formulas: Mapping[str, str],
        *,
        truncation: Any,
        missing: Any,
        **options: Any,
    ) -> tuple[Dataset, tuple]:
        """Return the pilot of ordered answers, and their levels."""
        own = {"missing": listed_words(missing), "truncation": truncation}
        first = Answers(formula, self.first, **own)

        def is_absent(cells: pd.DataFrame) -> Any:
            return np.any([*Answers(formula, cells, **own).absent().values()], axis=0)

        source = formula, self.data, self.first, first.outcome, first.columns, is_absent
        reader = CodedReader.of(*source, formulas=formulas, **options)
        for at, recipe in enumerate(reader.right.recipes):
            settle_intercept(recipe, has_intercept and not at)
        self._settle(reader)
        used, own = self._used_cells(reader), own | dict.fromkeys(options)
        model, levels = read_ordered_dataset(
            without_predictors(formula), reader.cells.iloc[used], levels, True, {}, **own
        )
        reader.adopt(model, used)
        pilot = self._pilot()
        others = {name: each for name, each in pilot.others.items() if each.recipe.columns}
        return replace(pilot, others=others), tuple(levels)

    def spread(self, posed: Regression, result: Callable) -> tuple[Regression, Callable]:
        """Pose on every partition what was `posed` on the pilot.

        Returns a sample to solve, and what makes the fit from that sample's `result`.
        """
        if isinstance(posed, StepRegression):
            raise DataError(
                f"Under method='mle', {posed.family.name} has a step function for a baseline, "
                "which ties the rows together and so needs the table in memory. For a spline in "
                f"its place, use family='{posed.family.name}(knots=3)' or another method."
            )
        reader, family, dataset, whole = self.reader, posed.family, posed.dataset, None
        if isinstance(reader, CodedReader):  # Some levels may have been joined.
            reader.adopt(dataset, reader.codes(dataset.frame))
        if not self._is_small:
            family = with_exact_knots(posed, self.asked, self.complete.then(reader.dataset))
        template = Template.of(reader, family, dataset)
        regressions = self.complete.then(template.regression).held()
        del self.complete  # The cluster can now forget the rows as they were read.
        if not self._is_small:
            samples = _samples(regressions, *large.sample_sizes(len(posed.names)))
            dataset = replace(_stacked(samples), notes=dataset.notes)
            whole = partial(Summed, regressions, self.census.used)
        people = self.people if self._is_small else dataset.weights
        design = self.design and replace(self.design, counts=people, regressions=regressions)
        rows = FittedRows(self.data, template, self.design, self.census.used)

        def fit(**fields: Any) -> DistributedFit:
            solved, census = result(**fields), self.census
            counts = _summed(regressions.gather(partial(template.counts, type(solved))))
            left_out = census.total - census.used
            return DistributedFit.of(solved, rows, left_out, self.total_weight, *counts)

        return Regression(family, replace(dataset, design=design), whole), fit

    def _settle(self, reader: PartitionReader) -> None:
        """Settle how the table is read, and leave the complete rows of each partition in place."""
        self.reader = reader
        refuse_untrainable(reader)
        frames = Partitions.of(self.data, reader.needs)
        if reader.text is not None or reader.converted_text:
            reader.settle(frames.gather(reader.spellings_in))
        reader.check_flags(reader.source)
        if not isinstance(reader, CodedReader) and (result := reader.response.unflagged_result):
            # Only a column that is named as flags is worth a pass over the whole table.
            names = column_names(self.data, reader.response.columns)
            suspects = flag_candidates(names, result, reader.response.columns)
            if any(suspects.values()):
                Partitions.of(self.data, [*reader.needs, *suspects]).gather(reader.check_flags)
        screened = frames.then(reader.complete_rows).held()
        if reader.survey:
            Counting(screened).gather(len)  # This refuses a table with no row to use.
            self.design, reader.scale = PartitionedDesign.of(reader.survey, screened)
            screened = screened.then(reader.scaled)
        counting = Counting(screened)
        doubts = learn_design(reader, counting.gather)
        self.census, self.total_weight = counting.census, float(round(counting.weight))
        if self.census.lost and "event" in reader.response.arguments:
            reader.response.refuse_blank_events(
                Table.of(joined_frames(frames.gather(reader.event_rows)))
            )
        self.complete = screened.then(lambda rows: rows if len(rows.table) else None)
        if reader.response.cause:
            doubts += reader.settle_causes(self.complete.gather(reader.cause_cells))
        if reader.response.form == "delay":
            reader.check_calendars(self.complete.gather(reader.midnights))
        self.notes = counting.notes + doubts

    @property
    def _is_small(self) -> bool:
        return self.census.used < large.LEAST_TO_SAMPLE

    def _used_cells(self, reader: CodedReader) -> Indices:
        found = self.complete.gather(lambda rows: np.unique(reader.codes(rows.frame)))
        return np.unique(np.concatenate(found))

    def _pilot(self, family: Univariate | None = None) -> Dataset:
        stride = 1 if self._is_small else max(self.census.used // large.SAMPLE, 1)
        parts = self.complete.gather(partial(_pilot_rows, self.reader, family, stride))
        self.people = np.hstack([each.counts for each in parts])
        return replace(_stacked(parts), notes=self.notes)


class Counting:
    """Passes over screened partitions that also count their rows, which saves a pass."""

    def __init__(self, screened: Partitions) -> None:
        self.screened = screened

    def gather(self, step: Callable[[Rows], Any]) -> list[Any]:
        """Return a step's result for each partition that has rows, or refuse a table with none."""

        def counted(rows: Rows) -> tuple:
            results = [step(rows)] if len(rows.table) else []
            return *rows.screening.census, rows.screening.weights.sum(), results

        if not (found := self.screened.gather(counted)):
            raise DataError("The table has no rows.")
        totals, used, lost, flags, weights, results = zip(*found, strict=True)
        causes = {name: any(each[name] for each in flags) for name in flags[0]}
        self.census = Census(sum(totals), sum(used), sum(lost), causes)
        self.weight, self.notes = float(sum(weights)), self.census.notes()
        return list(chain(*results))


def _pilot_rows(
    reader: PartitionReader, family: Univariate | None, stride: int, rows: Rows
) -> Dataset:
    """Take every so many rows and the telling ones, and give each kind its whole weight."""
    dataset = reader.dataset(rows)
    sets, window, weights = dataset.observed, dataset.window, dataset.weights
    if family:
        family.refuse_impossible(sets, dataset.outcome, dataset.frame.index)
    if stride == 1:
        return dataset
    columns: list[Any]
    if isinstance(reader, CodedReader):
        columns = [reader.codes(rows.frame)]
    else:
        columns = [sets.upper < np.inf]
        columns += [] if window is None else [window.upper < np.inf, window.lower > -np.inf]
        columns += [sets.patterns] if isinstance(sets, Heaps) else []
        columns += [*sets.cells] if isinstance(sets, Failures) else []
    kinds = number_rows(columns)
    firsts, spaced = first_rows(kinds), np.arange(0, len(kinds), stride)
    chosen = np.unique(np.concatenate([firsts, spaced, telling_rows(reader, rows.table)]))
    growth: Floats = np.bincount(kinds, weights) / np.bincount(kinds[chosen], weights[chosen])
    return dataset.with_rows(
        lambda _, design: design.take(chosen),
        sets[chosen],
        None if window is None else window[chosen],
        weights[chosen] * growth[kinds[chosen]],
        dataset.frame.iloc[chosen],
    )


def _samples(regressions: Partitions, size: int, least_rows: int) -> list[Dataset]:
    """Take from each partition its share of the sample that the table in memory would give."""
    parts = regressions.then(SamplingPart)
    summary = Summary.pooled(parts.gather(SamplingPart.summary))
    tally = Tally.pooled(parts.gather(lambda part: part.tally(part.keys(summary), size)), size)

    def sample(part: SamplingPart) -> Dataset | None:
        rows, weights = part.sample(part.keys(summary), summary, tally, least_rows)
        return large.merged(part.regression.take(rows, weights)).dataset if len(rows) else None

    return parts.gather(sample)


def _stacked(parts: list[Dataset]) -> Dataset:
    return stacked(parts, joined_frames([each.frame for each in parts]))


def _summed(found: list[tuple[dict, dict]]) -> list[dict[str, float]]:
    """Add up the partitions' counts of values, and those of events."""
    totals: list[Any] = [Counter(), Counter()]
    for own in found:
        for total, counts in zip(totals, own, strict=True):
            total.update(counts)
    return list(map(dict, totals))

"""From a Dask DataFrame to a sample that can be solved, with the whole table behind it."""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.counts import Counts, count_values, named_counts
from coarse_pp.data.intervals import Intervals
from coarse_pp.errors import DataError
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import Design
from coarse_pp.formula.reader import Rows
from coarse_pp.formula.screening import Census
from coarse_pp.formula.stray_flags import flag_candidates
from coarse_pp.formula.table import Table, column_names
from coarse_pp.regression import large
from coarse_pp.regression.distributed.likelihood import Summed
from coarse_pp.regression.distributed.partitions import Partitions
from coarse_pp.regression.distributed.reader import PartitionReader
from coarse_pp.regression.distributed.training import (
    joined,
    refuse_untrainable,
    train,
)
from coarse_pp.regression.sampling import Part, Summary, Tally
from coarse_pp.regression.specification import Regression

FIRST_ROWS = 10_000  # that decide whether a column of text holds dates, amounts or levels


class Reading(NamedTuple):
    """A sample whose dataset has the whole table's notes, and that table's size and counts."""

    sample: Regression
    census: Census
    total_weight: float
    counts: Counts


def read_partitions(formula: str, data: Any, family: Univariate, **options: Any) -> Reading:
    """Settle how the table is read, leave each partition's regression in place, and sample it."""
    first = data.partitions[0].map_partitions(pd.DataFrame.head, FIRST_ROWS).compute()
    reader = PartitionReader(formula, first, **options)
    refuse_untrainable(reader)
    frames = _partitions(data, reader.frame.columns)
    if reader.text is not None or reader.converted_text:
        reader.settle(frames.gather(reader.spellings_in))
    reader.check_flags(reader.source)
    if result := reader.response.unflagged_result:
        # Only a column that is named as flags is worth a pass over the whole table.
        names = column_names(data, reader.response.columns)
        suspects = flag_candidates(names, result, reader.response.columns)
        if any(suspects.values()):
            _partitions(data, [*reader.frame.columns, *suspects]).gather(reader.check_flags)
    screened = frames.then(reader.complete_rows).held()
    counting = Counting(screened)
    width, doubts = train(reader, counting.gather)
    census, weight, notes = counting.census, counting.weight, counting.notes
    if census.lost and "event" in reader.response.arguments:
        reader.response.refuse_blank_events(Table.of(joined(frames.gather(reader.event_rows))))
    complete = screened.then(lambda rows: rows if len(rows.table) else None)
    regressions = complete.then(lambda rows: Regression(family, reader.dataset(rows))).held()
    scalars = len(family.parameters) - len(reader.right.recipes)
    size, least_rows = large.sample_sizes(width + scalars)
    if census.used < least_rows:
        dataset, whole = (
            _stacked(regressions.gather(lambda each: each.dataset), notes + doubts),
            None,
        )
        counts = count_values(dataset.observed, dataset.weights, family.floor, family.ceiling)
    else:
        samples, summary = _samples(regressions, size, least_rows)
        dataset, whole = _stacked(samples, notes + doubts), partial(Summed, regressions)
        counts = named_counts(dict(zip(dataset.observed.kinds(), summary.kinds, strict=True)))
    return Reading(Regression(family, dataset, whole), census, weight, counts)


def _partitions(data: Any, names: Collection[str]) -> Partitions:
    pairs = zip(data.columns, column_names(data, names), strict=True)
    return Partitions(list(data[[own for own, name in pairs if name in names]].to_delayed()))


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


def _samples(regressions: Partitions, size: int, least_rows: int) -> tuple[list[Dataset], Summary]:
    """Take from each partition its share of the sample that the table in memory would give."""
    parts = regressions.then(Part)
    summary = Summary.pooled(parts.gather(Part.summary))
    tally = Tally.pooled(parts.gather(lambda part: part.tally(part.keys(summary), size)), size)

    def sample(part: Part) -> Dataset | None:
        rows, weights = part.sample(part.keys(summary), summary, tally, least_rows)
        return large.merged(part.regression.take(rows, weights)).dataset if len(rows) else None

    return parts.gather(sample), summary


def _stacked(samples: list[Dataset], notes: list[str]) -> Dataset:
    def stacked(at: int, first: Design) -> Design:
        parts = [each.designs[at] for each in samples]
        matrix = np.asfortranarray(np.vstack([each.matrix for each in parts]))
        return replace(first, matrix=matrix, offset=np.hstack([each.offset for each in parts]))

    def sets(parts: list[Any]) -> Intervals:
        return Intervals(*np.vstack([np.asarray(each) for each in parts]).T)

    return replace(samples[0], notes=notes).with_rows(
        stacked,
        sets([each.observed for each in samples]),
        None if samples[0].window is None else sets([each.window for each in samples]),
        np.hstack([each.weights for each in samples]),
        joined([each.frame[each.columns] for each in samples]),
    )

"""From a Dask DataFrame to a sample that can be solved, with the whole table behind it."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from dask.dataframe.utils import make_meta

from coarse_pp.data.intervals import Intervals
from coarse_pp.errors import DataError
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import Design
from coarse_pp.formula.screening import Census
from coarse_pp.formula.table import Table
from coarse_pp.ops.families import Family
from coarse_pp.regression import large
from coarse_pp.regression.distributed.likelihood import Summed
from coarse_pp.regression.distributed.partitions import Partitions
from coarse_pp.regression.distributed.reader import PartitionReader, telling_cells
from coarse_pp.regression.distributed.training import (
    joined,
    refuse_untrainable,
    telling_rows,
    train,
)
from coarse_pp.regression.specification import Regression


class Reading(NamedTuple):
    """A sample whose dataset has the whole table's notes, and that table's size."""

    sample: Regression
    census: Census
    total_weight: float


def read_partitions(formula: str, data: Any, family: Family, **options: Any) -> Reading:
    """Settle how the table is read, leave each partition's regression in place, and sample it."""
    reader = PartitionReader(formula, make_meta(data), **options)
    refuse_untrainable(reader)
    used = [name for name in data.columns if str(name) in reader.frame.columns]
    frames = Partitions(list(data[used].to_delayed()))
    if reader.text is not None:
        reader.spellings = telling_cells(pd.concat(frames.gather(reader.spellings_in)))
        reader.check_spellings()
    screened = frames.then(reader.complete_rows).held()
    census, weight = _count(screened)
    notes = census.notes()
    complete = screened.then(lambda rows: rows if len(rows.table) else None)
    width, doubts = train(reader, complete)
    regressions = complete.then(lambda rows: Regression(family, reader.dataset(rows))).held()
    size = max(large.SAMPLE, large.ROWS_PER_PARAMETER * width)
    is_small = census.used < max(large.LEAST_TO_SAMPLE, 3 * size)
    samples = regressions.gather(partial(_sample, reader, None if is_small else size / weight))
    whole = None if is_small else partial(Summed, regressions)
    return Reading(Regression(family, _stacked(samples, notes + doubts), whole), census, weight)


def _count(screened: Partitions) -> tuple[Census, float]:
    """Add up the partitions' rows, and the weights of those that are used."""
    found = screened.gather(lambda rows: (*rows.screening.census, rows.screening.weights.sum()))
    if not found:
        raise DataError("The table has no rows.")
    totals, used, lost, flags, weights = zip(*found, strict=True)
    causes = {name: any(each[name] for each in flags) for name in flags[0]}
    return Census(sum(totals), sum(used), sum(lost), causes), float(sum(weights))


def _sample(reader: PartitionReader, rate: float | None, regression: Regression) -> Dataset:
    """Take `rate` rows for each unit of weight and one of every level, or else all rows."""
    dataset = regression.dataset
    if rate is None:
        return dataset
    positions, stand_for = large.pilot_rows(regression, int(rate * dataset.weights.sum()) + 1)
    weights = dataset.weights.astype(float)
    weights[positions] = stand_for
    positions = np.union1d(positions, telling_rows(reader, Table.of(dataset.frame)))
    return regression.take(positions, weights[positions]).dataset


def _stacked(samples: list[Dataset], notes: list[str]) -> Dataset:
    def designs(parts: list[Any]) -> Design:
        matrix = np.asfortranarray(np.vstack([each.matrix for each in parts]))
        return replace(parts[0], matrix=matrix, offset=np.hstack([each.offset for each in parts]))

    def sets(parts: list[Any]) -> Intervals:
        return Intervals(*np.vstack([np.asarray(each) for each in parts]).T)

    first = samples[0]
    frame = joined([each.frame[first.columns] for each in samples])
    return replace(
        first,
        mean=designs([each.mean for each in samples]),
        scale=first.scale and designs([each.scale for each in samples]),
        observed=sets([each.observed for each in samples]),
        window=None if first.window is None else sets([each.window for each in samples]),
        weights=np.hstack([each.weights for each in samples]),
        frame=frame,
        kept=np.ones(len(frame), bool),
        labels=frame.index,
        notes=notes,
    )

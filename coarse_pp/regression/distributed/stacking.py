"""Datasets made of others: the partitions' rows end to end, or one row that says nothing."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.causes import Failures
from coarse_pp.data.delays import Delays
from coarse_pp.data.heaps import Heaps
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets
from coarse_pp.errors import DataError
from coarse_pp.families.cumulative import Ordinal
from coarse_pp.families.family import Family
from coarse_pp.formula.calendar import is_date
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import Design
from coarse_pp.formula.table import Table, is_categorical

MIXED_CALENDARS = (
    "Some partitions give the delays' times as whole days and others do not. With a Dask "
    "DataFrame, give all four ends as numbers: delay(a, a + 1, b, b + 1) for days, "
    "delay(a, a, b, b) for exact times, or columns that mix them."
)


def stacked(parts: list[Dataset], frame: pd.DataFrame) -> Dataset:
    """Lay end to end the rows of some datasets, whose frames are joined in `frame`."""

    def design(at: int, first: Design) -> Design:
        own = [each.designs[at] for each in parts]
        matrix = np.asfortranarray(np.vstack([each.matrix for each in own]))
        return replace(first, matrix=matrix, offset=np.hstack([each.offset for each in own]))

    observed = _stacked_sets([each.observed for each in parts])
    window = None if parts[0].window is None else _stacked_sets([each.window for each in parts])
    weights = np.hstack([each.weights for each in parts])
    return parts[0].with_rows(design, observed, window, weights, frame)


def _stacked_sets(parts: list[Any]) -> Any:
    first = parts[0]
    if isinstance(first, LabelSets):
        return LabelSets.from_mask(np.vstack([each.mask() for each in parts]), first.labels)
    if isinstance(first, Delays):
        if any(each.calendar != first.calendar for each in parts):
            raise DataError(MIXED_CALENDARS)
        return Delays.of(np.vstack([each.windows for each in parts]), first.calendar)
    ends = Intervals(*np.vstack([np.asarray(each) for each in parts]).T)
    if isinstance(first, Failures):
        return Failures(ends, first.causes, np.hstack([each.cells for each in parts]))
    if not isinstance(first, Heaps):
        return ends
    least = np.hstack([each.least for each in parts])
    if first.least is first.greatest:
        return Heaps(ends, first.grids, least, least)
    least = ends.lower if any(map(is_closed, parts)) else least
    return Heaps(ends, first.grids, least, ends.upper)


def is_closed(window: Any) -> bool:
    """Tell whether truncation windows are of heaped reports, and hold their low ends."""
    return isinstance(window, Heaps) and bool(
        np.any((window.least == window.lower) & np.isfinite(window.lower))
    )


def blank(family: Family, dataset: Dataset) -> Dataset:
    """Return a dataset with the same formula and types of column, whose one row says nothing."""

    def emptied(_: int, design: Design) -> Design:
        return replace(design, matrix=np.zeros((1, len(design.names))), offset=np.zeros(1))

    typed = Table.of(dataset.frame.filter(dataset.columns)).columns
    blanks = {name: pd.NaT if is_date(each) else 0.0 for name, each in typed.items()}
    columns = {
        name: ["-" if is_categorical(each) else blanks[name]] for name, each in typed.items()
    }
    observed, window = _blank_sets(family, dataset.observed, dataset.window)
    frame = pd.DataFrame(columns, pd.RangeIndex(1))
    window = None if dataset.window is None else window
    return dataset.with_rows(emptied, observed, window, np.ones(1), frame)


def _blank_sets(family: Family, sets: Any, window: Any) -> tuple[Any, Any]:
    anything = Intervals([-np.inf], [np.inf])
    if isinstance(sets, LabelSets):
        return LabelSets([sets.labels], sets.labels), None
    if isinstance(sets, Delays):
        # The report says whether the exposure was tilted.
        return (Delays.of(np.array([[0, 1, -np.inf, np.inf, sets.growth.any()]])),) * 2
    if isinstance(sets, Failures):
        return Failures(anything, sets.causes, np.ones((len(sets.causes), 1), bool)), anything
    if isinstance(sets, Heaps):
        step = min(filter(None, sets.grids.spacings))
        heaps = Heaps.of(np.array([step]), sets.grids)
        return heaps, heaps.windows(Intervals([step * is_closed(window)], [np.inf]))
    return (Intervals([0], [family.ceiling]) if isinstance(family, Ordinal) else anything,) * 2

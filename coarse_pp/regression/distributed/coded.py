"""Labels and ordered answers, which a partition holds as the numbers of their distinct cells.

The readers of a table in memory then need only the distinct cells, to settle the levels and turn
each cell into a set.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.row_numbers import first_rows, number_rows
from coarse_pp.data.types import Indices, Mask
from coarse_pp.errors import DataError
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.label_sets import hashable
from coarse_pp.formula.reader import Rows
from coarse_pp.formula.right_side import RightSide
from coarse_pp.formula.syntax import quote
from coarse_pp.formula.table import column_names, select
from coarse_pp.regression.distributed.partitions import Partitions
from coarse_pp.regression.distributed.reader import MOST_SPELLINGS, PartitionReader
from coarse_pp.regression.distributed.training import joined_frames

_LEFT_SIDE = re.compile(r"(?:`[^`]*`|[^~])*")


def without_predictors(formula: str) -> str:
    """Return the same response, with an intercept alone."""
    return f"{_LEFT_SIDE.findall(formula)[0]}~ 1"


@dataclass
class CodedReader(PartitionReader):
    """A reader whose response numbers the rows of `cells`, and is blank where they say nothing.

    Attributes
    ----------
    cells : DataFrame
        The first row of the table that has each distinct answer.
    numbers : dict
        The number of each of those.
    model, places : Dataset, ndarray
        The answers as they were read, and the row there of each number.
    """

    stated: str = ""
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    numbers: dict[tuple, float] = field(default_factory=dict)
    model: Any = None
    places: Indices = field(default_factory=lambda: np.zeros(0, np.intp))

    @classmethod
    def of(
        cls,
        formula: str,
        data: Any,
        first: pd.DataFrame,
        outcome: str,
        columns: list[str],
        is_absent: Callable[[pd.DataFrame], Mask],
        **options: Any,
    ) -> "CodedReader":
        """Find the distinct cells of some `columns`, given the `first` rows of the table."""
        predictors = RightSide(formula, options.get("formulas"), first, columns).columns
        if outcome in predictors:
            raise DataError(f"{outcome} is the response, so it cannot also be a predictor.")
        select(first, columns)  # This refuses a column that is not there.
        found = Partitions.of(data, columns).gather(
            lambda frame: _distinct(select(frame, columns))[1] if len(frame) else None
        )
        if not found:
            raise DataError("The table has no rows.")
        _, cells, keys = _distinct(joined_frames(found))
        codes = np.where(is_absent(cells), np.nan, np.arange(len(cells)))
        first = first.set_axis(column_names(first, columns), axis=1)
        first = first.drop(columns=list({*columns} - {*predictors})).assign(**{outcome: 0.0})
        coded = quote(outcome) + " " + _LEFT_SIDE.sub("", formula, count=1)
        numbers = dict(zip(keys, codes, strict=True))
        return cls(coded, first, stated=formula, cells=cells, numbers=numbers, **options)

    @property
    def needs(self) -> list[str]:
        """The columns of the table that are read."""
        return [*self._others, *self.cells]

    def frame_of(self, partition: pd.DataFrame) -> pd.DataFrame:
        """Return the columns of `frame` in a partition, with the answers as numbers."""
        kinds, _, keys = _distinct(select(partition, self.cells))
        codes = np.array([self.numbers[key] for key in keys], float)[kinds]
        return select(partition, self._others).assign(**{self.response.outcome: codes})

    def check_flags(self, frame: pd.DataFrame) -> None:
        """Do nothing, since a label has no flag."""

    def codes(self, frame: pd.DataFrame) -> Indices:
        """Return the numbers of the answers in some complete rows."""
        return frame[self.response.outcome].to_numpy(np.intp)

    def adopt(self, model: Dataset, codes: Indices) -> None:
        """Read each answer as in a dataset whose rows have these `codes`."""
        known, firsts = np.unique(codes, return_index=True)
        window = None if model.window is None else model.window[firsts]
        self.model = model.observed[firsts], window, model.reading
        self.places = np.searchsorted(known, np.arange(len(self.cells)))

    def dataset(self, rows: Rows) -> Dataset:
        """Evaluate the formula, and turn the numbers into sets."""
        dataset, at = super().dataset(rows), self.places[self.codes(rows.frame)]
        observed, window, reading = self.model
        return replace(
            dataset,
            formula=self.stated,
            observed=observed[at],
            window=None if window is None else window[at],
            reading=reading | {"weights": dataset.reading["weights"]},
        )

    @property
    def _others(self) -> list[str]:
        return [name for name in self.frame if name != self.response.outcome]


def _distinct(frame: pd.DataFrame) -> tuple[Indices, pd.DataFrame, list[tuple]]:
    """Number the distinct rows. Return also the first of each, as a frame and as keys."""
    plain = [each.map(hashable) if each.dtype == object else each for _, each in frame.items()]
    kinds = number_rows([pd.factorize(each)[0] for each in plain])
    firsts = first_rows(kinds)
    if len(firsts) > MOST_SPELLINGS:
        raise DataError(
            f"{frame.columns[0]} holds over {MOST_SPELLINGS:,} different answers, which is the "
            "limit for a Dask DataFrame."
        )
    cells = (each.iloc[firsts].astype(object) for each in plain)
    keys = list(zip(*(each.where(each.notna(), None) for each in cells), strict=True))
    return kinds, frame.iloc[firsts], keys

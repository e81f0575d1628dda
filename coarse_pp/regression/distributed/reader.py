"""Reading one partition as a part of the whole table."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.parsing import blank_out
from coarse_pp.data.shorthand import FEW_NUMBERS
from coarse_pp.data.spellings import NUMBER
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.formula.dataset import Dataset, Designs
from coarse_pp.formula.reader import Reader, Rows
from coarse_pp.formula.table import Table, is_categorical, select
from coarse_pp.formula.transforms import columns_of

MOST_SPELLINGS = 100_000


@dataclass
class PartitionReader(Reader):
    """A `Reader` whose source has no rows, with what has been learnt of the whole table so far.

    `spellings` are cells that settle how a response of text is read, and `categories` are the
    values of the other text columns that the response uses.
    """

    spellings: pd.Series | None = None
    categories: dict[str, pd.Index] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.group_terms:
            raise DataError(
                "Group terms such as (1 | g) need the table in memory. Pass data.compute(), or "
                "use C(g) for a fixed effect of each group."
            )
        if not isinstance(self.weights, str | None):
            raise DataError("With a Dask DataFrame, weights must be the name of a column.")

    def spellings_in(self, frame: pd.DataFrame) -> pd.Series:
        """Return the cells of the response that bear on how the others are read."""
        return telling_cells(blank_out(select(frame, [str(self.text)]).iloc[:, 0], self.missing))

    def complete_rows(self, frame: pd.DataFrame) -> Rows | None:
        """Read the rows of a partition in which nothing is missing."""
        return self.screen(select(frame, self.frame.columns)).complete() if len(frame) else None

    def event_rows(self, frame: pd.DataFrame) -> pd.DataFrame | None:
        """Return a few rows that show whether the event is ever blank, and if its marks differ."""
        if not len(frame):
            return None
        table = self.screen(select(frame, self.frame.columns)).table
        arguments = self.response.arguments
        events, times = columns_of(arguments["event"]), columns_of(arguments["time"])
        ways = table.frame[events].assign(**{" no time": table.missing(times)})
        firsts = np.flatnonzero(~ways.duplicated())
        is_blank = table.missing(events)[firsts]
        return table.frame.iloc[np.r_[firsts[is_blank][:2], firsts[~is_blank][:3]]]

    def parse(self, cells: pd.Series, limits: Floats | None) -> Intervals:
        """Read cells beside the whole table's spellings, so that every partition decides alike."""
        assert self.spellings is not None
        if limits is not None:
            limits = np.append(limits, np.ones(len(self.spellings)))
        together = pd.concat([cells.astype(object), self.spellings]).rename(self.text)
        return super().parse(together, limits)[np.arange(len(cells))]

    def check_spellings(self) -> None:
        """Refuse a response whose text is unclear, which is no one partition's fault."""
        self.parse(self.frame[self.text], None if self.nondetect is None else np.empty(0))

    def designs(self, rows: Rows) -> Designs:
        """Apply the recipes, which were trained on the whole table."""
        mean, *scale = (recipe.apply(rows.table.frame) for recipe in self.recipes)
        return Designs(mean, scale[0] if scale else None, [])

    def dataset(self, rows: Rows) -> Dataset:
        """Evaluate the formula, whose response may name text that this partition lacks."""
        columns = dict(rows.table.columns)
        for name, known in self.categories.items():
            if is_categorical(columns[name]):
                others = known.difference(columns[name].cat.categories)
                columns[name] = columns[name].cat.add_categories(others)
        dataset = super().dataset(rows._replace(table=Table(columns, rows.table.labels)))
        return replace(dataset, rule=None)  # One partition cannot show the whole table's rule.


def telling_cells(cells: pd.Series) -> pd.Series:
    """Keep each distinct range or word, and some plain numbers for each way of writing one."""
    cells = cells.dropna().drop_duplicates().astype(object)
    texts = cells.astype("string[pyarrow]").str.strip()
    signs = [texts.str.fullmatch(NUMBER[mark].pattern) for mark in ".,"]
    signs += [texts.str.contains(pattern) for pattern in (r"\.", ",", "[1-9]", "[.,]0*[1-9]")]
    ways = pd.DataFrame(np.column_stack([sign.to_numpy(bool) for sign in signs]))
    # A few plain numbers among bands are read as bands, so enough are kept to show if they are few.
    is_early = ways.groupby(list(ways)).cumcount() <= FEW_NUMBERS
    cells = cells[(~(ways[0] | ways[1]) | is_early).to_numpy()]
    if len(cells) > MOST_SPELLINGS:
        raise DataError(
            f"{cells.name} holds over {MOST_SPELLINGS:,} different ranges or words, which is the "
            "limit for a Dask DataFrame. Give two columns of numbers, as interval(lower, upper)."
        )
    return cells

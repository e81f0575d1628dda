"""Reading one partition as a part of the whole table."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.shorthand import FEW_NUMBERS
from coarse_pp.data.spellings import NUMBER
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.formula.dataset import Dataset, Designs
from coarse_pp.formula.reader import Reader, Rows
from coarse_pp.formula.table import Table, is_categorical, select, with_columns
from coarse_pp.formula.transforms import columns_of

MOST_SPELLINGS = 100_000


@dataclass
class PartitionReader(Reader):
    """A `Reader` of the first rows, with what has been learnt of the whole table so far.

    `spellings` are the cells that settle how each column of text is read, and `categories` are
    the values of the other text columns that the response uses.
    """

    spellings: dict[str, pd.Series] = field(default_factory=dict)
    categories: dict[str, pd.Index] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.right.group_terms:
            raise DataError(
                "Group terms such as (1 | g) need the table in memory. Pass data.compute(), or "
                "use C(g) for a fixed effect of each group."
            )
        if self.response.cause:
            raise DataError("Competing causes need the table in memory. Pass data.compute().")
        if (form := self.response.form) in ("delay", "heaped"):
            raise DataError(f"{form}(...) needs the table in memory. Pass data.compute().")
        if not isinstance(self.weights, str | None):
            raise DataError("With a Dask DataFrame, weights must be the name of a column.")

    def spellings_in(self, frame: pd.DataFrame) -> dict[str, pd.Series]:
        """Return the cells of each column of text that bear on how the others are read."""
        frame = self.blanked(select(frame, self.frame.columns))
        found = {name: telling_shapes(frame[name]) for name in self.converted_text}
        if self.text is not None:
            found[self.text] = telling_cells(self.response.reported.cells(frame[self.text]))
        return found

    @property
    def converted_text(self) -> list[str]:
        """The columns of text that become dates or numbers."""
        return [name for name in self.conversion.columns if self.frame[name].dtype.kind == "O"]

    def settle(self, found: list[dict[str, pd.Series]]) -> None:
        """Learn from the `spellings_in` each partition, and refuse what is no one's fault."""
        self.spellings = {name: pd.concat([each[name] for each in found]) for name in found[0]}
        self.conversion = self.conversion.settled_by(self.spellings)
        self.convert(self.frame[:0])
        if self.text is not None:
            self.spellings[self.text] = telling_cells(self.spellings[self.text])
            self.parse(self.frame[self.text][:0], self.limits(Table.of(self.frame[:0])))

    def convert(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Convert cells beside the whole table's spellings, so that partitions decide alike."""
        columns = {}
        for name in self.conversion.columns:
            cells = self._with_spellings(frame[name]) if name in self.spellings else frame[name]
            columns[name] = self.conversion.column(cells).iloc[: len(frame)].set_axis(frame.index)
        return with_columns(frame, columns)

    def _with_spellings(self, cells: pd.Series) -> pd.Series:
        return pd.concat([cells.astype(object), self.spellings[str(cells.name)]]).rename(cells.name)

    def check_flags(self, frame: pd.DataFrame) -> None:
        """Refuse a partition in which a column flags results that the response takes as exact."""
        if len(frame):
            self.refuse_stray_flags(frame, self.screen(select(frame, self.frame.columns)))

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
        together = self._with_spellings(cells)
        if limits is not None:
            limits = np.append(limits, np.ones(len(together) - len(cells)))
        return super().parse(together, limits)[np.arange(len(cells))]

    def designs(self, rows: Rows) -> Designs:
        """Apply the recipes, which were trained on the whole table."""
        mean, *others = (recipe.apply(rows.table.frame) for recipe in self.right.recipes)
        return Designs(mean, dict(zip(self.right.names, others, strict=True)), [])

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


def telling_shapes(cells: pd.Series) -> pd.Series:
    """Keep one date or amount for each way of writing one, such as with a first field above 12."""
    cells = cells.dropna().drop_duplicates().astype(object)
    texts = cells.astype("string[pyarrow]")
    shapes = texts.str.replace(r"\b(1[3-9]|[2-9][0-9])\b", "#", regex=True)
    return cells[~shapes.str.replace("[0-9]", "0", regex=True).duplicated().to_numpy()]

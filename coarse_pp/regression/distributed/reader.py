"""Reading one partition as a part of the whole table."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.delays import parsed_times
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.shorthand import FEW_NUMBERS
from coarse_pp.data.spellings import NUMBER
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.formula.causes import as_typed, read_causes
from coarse_pp.formula.dataset import Dataset, Designs
from coarse_pp.formula.delays import ENDS, event_times, read_delays
from coarse_pp.formula.design import Design, DesignRecipe
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.reader import Reader, Rows
from coarse_pp.formula.screening import weight_of_each_row
from coarse_pp.formula.survey import PartOfSurvey
from coarse_pp.formula.table import Table, is_categorical, select, with_columns
from coarse_pp.formula.truncation import Truncation
from coarse_pp.regression.distributed.stacking import MIXED_CALENDARS
from coarse_pp.regression.distributed.units import Units
from coarse_pp.results.row_names import RowNames

MOST_SPELLINGS = 100_000


@dataclass
class PartitionReader(Reader):
    """A `Reader` of the first rows, with what has been learnt of the whole table so far.

    `spellings` are the cells that settle how each column of text is read, and `categories` are
    the values of the other text columns that the response uses. Sampling weights are multiplied
    by `scale`, which gives them a mean of 1.
    """

    spellings: dict[str, pd.Series] = field(default_factory=dict)
    categories: dict[str, pd.Index] = field(default_factory=dict)
    scale: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.right.group_terms:
            raise DataError(
                "Group terms such as (1 | g) need the table in memory. Pass data.compute(), or "
                "use C(g) for a fixed effect of each group."
            )
        if not all(
            isinstance(w, str | None) for w in (self.weights, self.survey and self.survey.weights)
        ):
            raise DataError("With a Dask DataFrame, weights must be the name of a column.")
        self.survey = self.survey and PartOfSurvey(**vars(self.survey))

    def frame_of(self, partition: pd.DataFrame) -> pd.DataFrame:
        """Return the columns of `frame` in a partition."""
        frame = select(partition, self.frame.columns)
        cause = self.response.cause
        return with_columns(frame, {cause: as_typed(frame[cause])} if cause else {})

    @property
    def needs(self) -> list[str]:
        """The columns of the table that are read."""
        return list(self.frame.columns)

    def spellings_in(self, frame: pd.DataFrame) -> dict[str, pd.Series]:
        """Return the cells of each column of text that bear on how the others are read."""
        frame = self.blanked(self.frame_of(frame))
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
            self.refuse_stray_flags(frame, self.screen(self.frame_of(frame)))

    def complete_rows(self, frame: pd.DataFrame) -> Rows | None:
        """Read the rows of a partition in which nothing is missing."""
        if not len(frame):
            return None
        rows = self.screen(self.frame_of(frame))
        if self.survey:
            table, kept = rows.table, rows.screening.kept
            people, shares = (
                weight_of_each_row(each, table, False)
                for each in (self.weights, self.survey.weights)
            )
            units: Any = Units.of(self.survey, rows.frame, table, people.round(), kept)
            weights = units.counts * shares[kept]
            rows = rows._replace(screening=rows.screening._replace(weights=weights, design=units))
        return rows.complete()

    def scaled(self, rows: Rows) -> Rows:
        """Apply the `scale` to the weights."""
        screening = rows.screening
        return rows._replace(screening=screening._replace(weights=screening.weights * self.scale))

    def cause_cells(self, rows: Rows) -> pd.DataFrame:
        """Weigh each distinct cell of causes, among the events and among the other rows."""
        times = self.response.observe(rows.table, self.counts, self.positive, None, None)[0]
        cells = rows.table.columns[str(self.response.cause)].astype(object)
        found = cells.to_frame("cell").assign(event=times.upper < np.inf, w=rows.screening.weights)
        totals = found.groupby(["cell", "event"], dropna=False, sort=False)["w"].transform("sum")
        return found.assign(w=totals.to_numpy())[~found.duplicated(["cell", "event"]).to_numpy()]

    def settle_causes(self, found: list[pd.DataFrame]) -> list[str]:
        """Learn the causes from each partition's `cause_cells`. Return any notes."""
        cells = pd.concat(found)
        column, is_event = cells["cell"].rename(self.response.cause), cells["event"].to_numpy()
        self.causes, _, notes = read_causes(column, is_event, cells["w"].to_numpy(), None)
        # Only the first row with each cell is here, so those are not all that a note means.
        return [RowNames(cells.index)(each).replace("one row", "some rows") for each in notes]

    def midnights(self, rows: Rows) -> set[tuple[int, bool]]:
        """Say for each event of a delay whether an end at midnight stood for its whole day."""
        arguments, table = self.response.arguments, rows.table
        delays = read_delays(arguments, Truncation.of(None), table, self.counts, False)[0]
        found = set()
        for at in (1, 3) if delays.calendar.is_dated else ():
            if ENDS[at] in arguments:
                keys = (key for key in ENDS[at - 1 : at + 1] if key in arguments)
                times = [event_times(table, arguments[key]) for key in keys]
                alone = [delays.calendar.window(parsed_times(each)) for each in times]
                is_day = np.all(np.broadcast_arrays(*(end > start for start, end in alone)), axis=0)
                if is_day.any():
                    found.add((at, bool(np.any(delays.windows[:, at] > alone[-1][0]))))
        return found

    def check_calendars(self, found: list[set[tuple[int, bool]]]) -> None:
        """Refuse delays whose `midnights` the partitions read in different ways."""
        ways = set().union(*found)
        if len(ways) > len(dict(ways)):
            raise DataError(MIXED_CALENDARS)

    def event_rows(self, frame: pd.DataFrame) -> pd.DataFrame | None:
        """Return a few rows that show whether the event is ever blank, and if its marks differ."""
        if not len(frame):
            return None
        table = self.screen(self.frame_of(frame)).table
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
        mean, *others = (applied(recipe, rows.table.frame) for recipe in self.right.recipes)
        return Designs(mean, dict(zip(self.right.names, others, strict=True)), [])

    def dataset(self, rows: Rows) -> Dataset:
        """Evaluate the formula, whose response may name text that this partition lacks."""
        columns = dict(rows.table.columns)
        for name, known in self.categories.items():
            if is_categorical(columns[name]):
                others = known.difference(columns[name].cat.categories)
                columns[name] = columns[name].cat.add_categories(others)
        dataset = super().dataset(rows._replace(table=Table(columns, rows.table.labels)))
        # One partition cannot show the whole table's rule.
        return replace(dataset, frame=rows.frame, rule=None)


def applied(recipe: DesignRecipe, frame: pd.DataFrame) -> Design:
    """Return a trained recipe's design for some rows, as an array that can be stacked."""
    design = recipe.apply(frame)
    return replace(design, matrix=np.asfortranarray(design.matrix))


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

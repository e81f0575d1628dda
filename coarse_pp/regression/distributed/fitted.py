"""The way from a partition to its part of a regression, which a fit keeps in place of the rows."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import pandas as pd

from coarse_pp.data.causes import Failures
from coarse_pp.data.counts import Counts
from coarse_pp.data.heaps import Heaps
from coarse_pp.errors import DataError
from coarse_pp.families.family import Family
from coarse_pp.formula.dataset import Dataset, Designs
from coarse_pp.formula.design import Design
from coarse_pp.formula.reader import Rows
from coarse_pp.formula.table import select, with_columns
from coarse_pp.regression.distributed.partitions import Partitions
from coarse_pp.regression.distributed.reader import PartitionReader, applied
from coarse_pp.regression.distributed.stacking import is_closed
from coarse_pp.regression.distributed.survey import PartitionedDesign
from coarse_pp.regression.specification import Regression


@dataclass(frozen=True, eq=False)
class Template:
    """A family and its `designs`, with no rows. Heaped windows may be `closed` at their low end."""

    reader: PartitionReader
    family: Family
    designs: Designs
    closed: bool

    @classmethod
    def of(cls, reader: PartitionReader, family: Family, posed: Dataset) -> "Template":
        """Keep the form of a dataset."""
        return cls(reader, family, posed.take(slice(0)), is_closed(posed.window))

    def regression(self, rows: Rows) -> Regression:
        """Pose the regression on complete rows."""
        own = self.reader.dataset(rows)

        def like(wanted: Design) -> Design:
            same = (each for each in own.designs if each.recipe == wanted.recipe)
            found = next(same, None) or applied(wanted.recipe, own.frame)
            return replace(wanted, matrix=found.matrix, offset=found.offset)

        others = {name: like(each) for name, each in self.designs.others.items()}
        window: Any = own.window
        if self.closed:
            window = Heaps(window, window.grids, window.lower, window.upper)
        dataset = replace(own, mean=like(self.designs.mean), others=others, window=window)
        return Regression(self.family, dataset)

    def read(self, further: list[str], partition: pd.DataFrame) -> Regression | None:
        """Pose the regression on a partition, and keep some `further` columns in its frame."""
        rows = self.reader.complete_rows(partition)
        if rows is None or not len(rows.table):
            return None
        columns = select(partition, further)[rows.screening.kept]
        rows = rows._replace(frame=with_columns(rows.frame, dict(columns.items())))
        return self.regression(self.reader.scaled(rows))

    @staticmethod
    def counts(kind: Any, regression: Regression) -> tuple[Counts, Counts]:
        """Count a partition's values as this `kind` of fit does, and its events by their cause."""
        unsolved = kind(**{each.name: None for each in fields(kind)} | {"regression": regression})
        (values,), dataset = unsolved._counts().values(), regression.dataset
        has_causes = isinstance(dataset.observed, Failures)
        return values, dataset.observed.tally(dataset.counts) if has_causes else {}


class FittedRows(NamedTuple):
    """A Dask DataFrame with the way that it was read, and how many rows were used."""

    data: Any
    template: Template
    design: PartitionedDesign | None
    size: int

    def regressions(self, columns: list[str]) -> Partitions:
        """Read the table again, so that its fitted rows have these columns too."""
        reader = self.template.reader
        further = [name for name in columns if name not in reader.predictors]
        select(self.data._meta, further)  # This refuses a column that is not there.
        template = self.template
        frames = Partitions.of(self.data, [*reader.needs, *further])
        return frames.then(lambda frame: template.read(further, frame))

    def check(self, size: int) -> None:
        """Refuse a table whose files have gained or lost rows since the fit."""
        if size != self.size:
            raise DataError(
                f"The table now has {size:,} usable rows, and had {self.size:,} when it was "
                "fitted. Fit it again, or pass it anew as data=."
            )

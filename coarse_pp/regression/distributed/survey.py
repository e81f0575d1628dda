"""A survey's design over all partitions, in any of which a cluster may have rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats, Indices
from coarse_pp.formula import limits
from coarse_pp.formula.survey import Survey, SurveyDesign
from coarse_pp.formula.table import Table, is_categorical
from coarse_pp.regression.distributed.partitions import Partitions
from coarse_pp.regression.distributed.training import joined_frames
from coarse_pp.regression.distributed.units import Units
from coarse_pp.regression.specification import Regression


@dataclass(frozen=True, eq=False)
class PartitionedDesign(SurveyDesign):
    """A design whose rows are the partitions' `Units`, laid end to end.

    In the dataset of a sample, only `counts` has an entry for each of the sample's rows.

    Attributes
    ----------
    spans : dict
        The rows that belong to each partition.
    has_clusters : bool
        Whether the units are parts of clusters. If not, their people were sampled one by one.
    is_weighted : bool
        Whether the sampling weights differ.
    regressions : Partitions
        The fitted rows, whose datasets have `Units` for a design.
    """

    spans: dict[int, slice]
    has_clusters: bool
    is_weighted: bool
    regressions: Partitions = field(default_factory=lambda: Partitions([]))

    @classmethod
    def of(cls, survey: Survey, screened: Partitions) -> tuple["PartitionedDesign", float]:
        """Find the design of complete `Rows`, and the factor that gives weights a mean of 1."""
        found = screened.numbered(_without_rows)
        keys, people, is_used, weights, lows, highs = zip(*found.values(), strict=True)
        table, whole = Table.of(joined_frames(list(keys))), Survey(**vars(survey))
        design = SurveyDesign.read(whole, table, np.hstack(people), np.hstack(is_used))
        ends = np.cumsum([0, *map(np.count_nonzero, is_used)])
        spans = dict(zip(found, map(slice, ends[:-1], ends[1:]), strict=True))
        own = (getattr(design, each.name) for each in fields(design))
        is_weighted = not np.isclose(min(lows) / max(highs), 1)
        made = cls(*own, spans, bool(survey.cluster), is_weighted)  # type: ignore[call-arg, arg-type]
        return made, design.counts.sum() / sum(weights)

    def covariance(self, values: Callable[[Regression], Floats], rows: Any = None) -> Floats:
        """Return the covariance of the totals of some `values` of each partition, in one pass."""
        factors, has_clusters = self.factors[self.strata[self.clusters]], self.has_clusters

        def sums(pair: tuple[Any, Floats]) -> tuple[Floats, Floats | float]:
            regression, factors = pair
            units, own = regression.dataset.design, values(regression)
            totals = units.totals(own)
            return totals, 0.0 if has_clusters else units.scatter(own, totals, factors)

        by_partition = {at: factors[span] for at, span in self.spans.items()}
        totals, within = zip(*self.regressions.paired(by_partition).gather(sums), strict=True)
        between = self.deviations(np.vstack(totals))
        return between.T @ between + sum(within)

    def sightings(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Indices, Floats]:
        """Return rows that show where each level occurs, with their clusters and those' copies."""
        has_clusters = self.has_clusters
        found = self.regressions.numbered(lambda each: _sightings(each, has_clusters))
        frames, _, counts = zip(*found.values(), strict=True)
        frame = joined_frames(list(frames))
        if not has_clusters:
            return frame, np.arange(len(frame)), np.hstack(counts)
        clusters = np.hstack([self.clusters[self.spans[at]][own[1]] for at, own in found.items()])
        return frame, clusters, np.ones(len(frame))


def _without_rows(rows: Any) -> tuple:
    units: Units = rows.screening.design
    shares = (weights := rows.screening.weights) / units.counts
    ends = shares.min(initial=np.inf), shares.max(initial=0)
    return units.keys, units.people, units.is_used, weights.sum(), *ends


def _sightings(regression: Regression, has_clusters: bool) -> tuple[pd.DataFrame, Indices, Floats]:
    """Choose rows of each level from two clusters, if it has two, with their units and counts."""
    dataset: Any = regression.dataset
    units, frame, chosen = dataset.design, dataset.frame[dataset.columns], [np.zeros(1, np.intp)]
    clusters = units.places if has_clusters else np.arange(len(frame))
    for name, column in Table.of(frame).columns.items():
        is_factor = is_categorical(column) or any(each.levels_of(name) for each in dataset.recipes)
        cells = pd.DataFrame({"level": pd.factorize(column)[0], "cluster": clusters})
        # Three values are enough to show that a number is no factor.
        cells = cells[cells["level"] < (limits.COLUMNS if is_factor else 3)]
        chosen.append(cells.drop_duplicates().groupby("level").head(2).index.to_numpy())
    rows = np.unique(np.concatenate(chosen))
    return frame.iloc[rows], units.places[rows], units.counts[rows]

"""Survey designs: sampling weights, strata and clusters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from coarse_pp.data.row_numbers import number_rows
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.formula.table import Table, refuse_rounded_labels

type Columns = str | Sequence[str] | None


@dataclass(frozen=True, kw_only=True)
class Survey:
    """How the rows were sampled, for design-based (cluster-robust, sandwich) standard errors.

    Parameters
    ----------
    weights : str or array_like, optional
        Sampling weights. Multiplying them all by one number changes nothing.
    strata : str or list of str, optional
        The column, or columns, that name each row's stratum.
    cluster : str or list of str, optional
        The same for its cluster (primary sampling unit). A name may recur in another stratum, for
        another cluster. By default each row was sampled by itself.

    Examples
    --------
    >>> cp.Survey(weights="weight", strata="stratum", cluster="psu").columns
    ['weight', 'stratum', 'psu']
    """

    weights: str | ArrayLike | None = None
    strata: Columns = None
    cluster: Columns = None

    def __post_init__(self) -> None:
        for option in ("strata", "cluster"):
            if not all(isinstance(name, str) for name in _listed(getattr(self, option))):
                raise DataError(f"{option}= takes the name of a column, or a list of names.")

    @classmethod
    def of(cls, survey: Any, cluster: Columns) -> "Survey | None":
        """Read the options ``survey=`` and ``cluster=``."""
        if not isinstance(survey, cls | None):
            raise DataError("survey= takes cp.Survey(weights=..., strata=..., cluster=...).")
        if survey and cluster is not None:
            raise DataError("With survey=, give the cluster inside it: cp.Survey(cluster=...).")
        return survey if cluster is None else cls(cluster=cluster)

    @property
    def columns(self) -> list[str]:
        """The columns of the table that it names."""
        weights = [self.weights] if isinstance(self.weights, str) else []
        return weights + self.keys

    @property
    def keys(self) -> list[str]:
        """The columns that name the strata and the clusters."""
        return [*_listed(self.strata), *_listed(self.cluster)]

    def listed(self, table: Table, counts: Floats, kept: Mask) -> Mask:
        """Mark the rows that have a place in the design, as each that is `kept` must."""
        for name in self.keys:
            why = f"{name} is missing, but the design needs it for every row"
            refuse_rows(table.missing([name]) & kept, why, table.labels)
        return ~table.missing(self.keys) & (counts > 0)


class PartOfSurvey(Survey):
    """A survey of which a table holds only some rows, so that it shows no design by itself."""


@dataclass(frozen=True, eq=False)
class SurveyDesign:
    """The clusters and strata of the rows that are used.

    Clusters with no such row still count in their strata, so that a subgroup has the right errors.

    Attributes
    ----------
    clusters, counts : ndarray
        Each row's cluster, and its frequency weight.
    strata, copies : ndarray
        Each cluster's stratum, and how many clusters it stands for. That is 1, unless it is a row
        whose people were sampled one by one.
    """

    clusters: Indices
    counts: Floats
    strata: Indices
    copies: Floats

    @classmethod
    def read(cls, survey: Survey, table: Table, counts: Floats, kept: Mask) -> "SurveyDesign":
        """Find the design of the `kept` rows of a table that has these frequency weights."""
        by_stratum, by_cluster = _listed(survey.strata), _listed(survey.cluster)
        listed = survey.listed(table, counts, kept)
        if isinstance(survey, PartOfSurvey):
            return cls(
                np.zeros(kept.sum(), np.intp), counts[kept], np.zeros(1, np.intp), np.ones(1)
            )
        table, counts, kept = table.rows(listed), counts[listed], kept[listed]
        clusters = (
            combinations(table, by_stratum + by_cluster) if by_cluster else np.arange(len(table))
        )
        strata = np.empty(clusters.max() + 1, np.intp)
        strata[clusters] = combinations(table, by_stratum)
        copies = np.ones(len(strata)) if by_cluster else counts
        design = cls(clusters[kept], counts[kept], strata, copies)
        refuse_rows(
            kept & (design._sizes[strata[clusters]] < 2),
            f"the stratum has only one {'cluster' if by_cluster else 'row'}, so its variance "
            "cannot be estimated. Merge it with a similar stratum"
            if by_stratum
            else "the cluster is the only one, and a variance needs several",
            table.labels,
        )
        if design.df < 1:
            raise DataError("The rows that are used lie in a single cluster of each stratum.")
        return design

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The numbers of clusters and of strata that hold a row."""
        used = np.flatnonzero(np.bincount(self.clusters))
        return int(self.copies[used].sum()), len(np.unique(self.strata[used]))

    @property
    def words(self) -> str:
        """What to say of the design after the number of rows."""
        clusters, strata = self.extent
        is_clustered = bool(clusters < self.counts.sum())
        parts = [f"{clusters:,} clusters"] * is_clustered + [f"{strata:,} strata"] * (strata > 1)
        return f" in {' and '.join(parts)}" * bool(parts) + ", design-based errors"

    @property
    def df(self) -> int:
        """The degrees of freedom."""
        return self.extent[0] - self.extent[1]

    @property
    def factors(self) -> Floats:
        """Each stratum's n / (n - 1)."""
        return self._sizes / np.maximum(self._sizes - 1, 1)

    def covariance(self, values: Callable[[Any], Floats], rows: Any) -> Floats:
        """Return the covariance of the totals of some `values` of the fitted `rows`."""
        deviations = self.deviations(values(rows))
        return deviations.T @ deviations

    def sightings(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Indices, Floats]:
        """Return rows that show where each level occurs, with their clusters and those' copies."""
        return frame, self.clusters, self.copies[self.clusters]

    def deviations(self, values: Floats) -> Floats:
        """Return a row for each cluster, whose products sum to the covariance of the totals.

        `values` has a row for each row of the table, which includes its weight.
        """
        return self.centred(self._members @ values)

    def centred(self, totals: Floats) -> Floats:
        """Return `deviations`, given each cluster's totals. This map is its own transpose."""
        roots, totals = (
            np.sqrt(self.copies)[:, None],
            totals * np.sqrt(self.factors)[self.strata, None],
        )
        means = self._in_strata @ (totals * roots) / self._sizes[:, None]
        return totals - roots * means[self.strata]

    def jackknifed(self, values: Floats) -> Floats:
        """Return, for each row, what the totals lose when its stratum makes up for its cluster."""
        scales = np.sqrt(self.factors[self.strata] / self.copies)
        return (self.deviations(values) * scales[:, None])[self.clusters]

    def spread(self, totals: Floats) -> Floats:
        """Apply the transpose of `deviations`, which gives a row for each row of the table."""
        return self._members.T @ self.centred(totals)

    @cached_property
    def _sizes(self) -> Floats:
        return np.bincount(self.strata, self.copies)

    @cached_property
    def _members(self) -> sparse.csr_array:
        places = self.clusters, np.arange(len(self.clusters))
        shape = len(self.strata), len(self.clusters)
        return sparse.csr_array((self.copies[self.clusters] ** -0.5, places), shape)

    @cached_property
    def _in_strata(self) -> sparse.csr_array:
        return sparse.csr_array((np.ones(len(self.strata)), (self.strata, range(len(self.strata)))))


def _listed(columns: Any) -> list:
    if isinstance(columns, list | tuple):
        return list(columns)
    return [] if columns is None else [columns]


def combinations(table: Table, names: list[str]) -> Indices:
    """Number the combinations of some columns."""
    columns = [np.zeros(len(table), np.intp)]
    for name in names:
        codes, values = pd.factorize(table.columns[name])
        refuse_rounded_labels(name, values)
        columns.append(codes)
    return number_rows(columns)

"""The part of a survey's design that one partition holds."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.formula.survey import Survey, combinations
from coarse_pp.formula.table import Table


@dataclass(frozen=True, eq=False)
class Units:
    """A partition's share of each cluster, or of each stratum if there are no clusters.

    Rows that are left out of the fit still count in the design, and make units of their own.

    Attributes
    ----------
    keys, people, is_used : DataFrame, ndarray, ndarray
        Each unit's stratum and cluster, its number of people, and whether its rows are fitted.
    places, counts : ndarray
        Each fitted row's place among the units that are used, and its frequency weight.
    """

    keys: pd.DataFrame
    people: Floats
    is_used: Mask
    places: Indices
    counts: Floats

    @classmethod
    def of(
        cls, survey: Survey, frame: pd.DataFrame, table: Table, counts: Floats, kept: Mask
    ) -> "Units":
        """Sort the rows of a partition, which are given both as typed and as a `table`."""
        rows = np.flatnonzero(listed := survey.listed(table, counts, kept))
        codes = 2 * combinations(table.rows(listed), survey.keys) + kept[rows]
        _, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
        is_used, keys = kept[rows[firsts]], frame[[*dict.fromkeys(survey.keys)]].iloc[rows[firsts]]
        places = (np.cumsum(is_used) - 1)[codes[kept[rows]]]
        return cls(keys, np.bincount(codes, counts[rows]), is_used, places, counts[kept])

    def totals(self, values: Floats) -> Floats:
        """Sum the fitted rows' values in each unit."""
        size = len(self.places)
        return sparse.csr_array((np.ones(size), (self.places, np.arange(size)))) @ values

    def scatter(self, values: Floats, totals: Floats, factors: Floats) -> Floats:
        """Return the products of the people's deviations from their units' means, with factors."""
        means = totals / self.people[self.is_used, None]
        gaps = values / self.counts[:, None] - means[self.places]
        return gaps.T * (self.counts * factors[self.places]) @ gaps

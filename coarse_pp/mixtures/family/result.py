"""The result of `fit_mixture` with a family."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coarse_pp.data.counts import Counts, count_values
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Rows
from coarse_pp.families.family import Restated
from coarse_pp.families.univariate import Univariate
from coarse_pp.inference.variables import Observation, Scalar, Shares
from coarse_pp.mixtures.family.data import FamilyData
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.family.layout import FamilyLayout
from coarse_pp.mixtures.result import MixtureFit


@dataclass(frozen=True, repr=False, eq=False)
class FamilyMixtureFit(MixtureFit):
    """A `MixtureFit` of one family's distributions to values, intervals or counts.

    Attributes
    ----------
    window : Intervals or None
        Each row's truncation window. The `law` is that of the whole population.
    """

    layout: FamilyLayout
    window: Intervals | None

    @property
    def family(self) -> Univariate:
        """The components' family."""
        return self.layout.family

    @cached_property
    def _data(self) -> FamilyData:
        return FamilyData(self.observed, self.row_weights, self.family, self.window, self.fixed)

    def _margin(self, at: int) -> FamilyMixture:
        return self.law

    @property
    def _restated(self) -> dict[str, Restated]:
        return self.layout.restated

    def _counts(self) -> dict[str, Counts]:
        support = self.family.floor, self.family.ceiling
        return {self._outcomes[0]: count_values(self._data.observed, self.row_weights, *support)}

    def _description(self) -> list[str]:
        count, outcome = self.layout.components, f" for {self.outcome}" * bool(self.outcome)
        title = f"Mixture of {count} {self.family.name} distribution{'s' * (count > 1)}{outcome}"
        return [title, *["truncated"] * (self.window is not None), self._extent]

    @cached_property
    def _parts(self) -> list[Any]:
        table = self.uncertainty.table
        held: Any = table.loc[~table["free"], "estimate"].to_dict()
        own = [row for row in self.layout.links.items() if row[0] not in self.layout.weights]
        return [Shares(self.layout.weights), *(Scalar(*row, held) for row in own)]

    def _observation(self, tensors: list[Any]) -> Observation:
        data, (shares, *own), size = self._data.take(self._counted), tensors, len(self.law.values.T)
        values = [
            each
            for at in range(self.layout.components)
            for each in (shares[at], *own[at * size : (at + 1) * size])
        ]
        window = data.window
        options = {} if window is None else {"truncation": (window.lower, window.upper)}
        return self.layout.mixed.to_pymc(*values), data.observed, options

    def _log_likelihood(self, rows: Rows, draws: Rows = slice(None)) -> Floats:
        data, places = self._data.take(self._counted[rows]).merged()
        family, values = data.truncated(self.layout.mixed), self.uncertainty.pooled[draws]
        with np.errstate(all="ignore"):
            found = [family.masses(data.sets, each)[0].copy() for each in values]
        return np.array(found)[:, places]

    def _evidence(self) -> dict[str, Any]:
        window: Any = self._data.take(self._counted).window
        family = self.family
        is_cut = window is not None and family.sides(window).any()
        return {
            "kinds of outcome: a count's probability is not a density": (True,) * family.discrete,
            "truncation": np.asarray(window) if is_cut else (),
        } | super()._evidence()

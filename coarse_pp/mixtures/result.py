"""The result of `fit_mixture`."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.counts import Counts, count_boxes
from coarse_pp.data.types import Floats, Indices, Mask, Rows
from coarse_pp.inference.estimate import METHODS
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.layout import MixtureLayout
from coarse_pp.mixtures.masses import ComponentMasses, mix
from coarse_pp.mixtures.parts import parts_of
from coarse_pp.results.draws import check_size, generator
from coarse_pp.results.fit import Fit

if TYPE_CHECKING:
    import pymc as pm


@dataclass(frozen=True, repr=False, eq=False)
class MixtureFit(Fit):
    """A `Fit` of a mixture of Gaussians to points, intervals or boxes.

    Attributes
    ----------
    observed : Boxes
        Every row that was given.
    row_weights : ndarray
        The weight that each row has in the fit, after any trimming.
    outliers : ndarray
        Whether each row was set aside. Only ``method="tournament"`` does that.
    selection : DataFrame or None
        The candidates from which this mixture was chosen, if there were several.
    """

    layout: MixtureLayout
    observed: Boxes
    row_weights: Floats
    outliers: Mask
    selection: pd.DataFrame | None

    @cached_property
    def law(self) -> GaussianMixture:
        """The mixture at the summary's estimates."""
        return self.layout.law(self.uncertainty.estimates)

    @property
    def weights(self) -> Floats:
        """The components' shares, shaped (k,)."""
        return self.law.weights.copy()

    @property
    def means(self) -> Floats:
        """The components' means, shaped (k, d)."""
        return self.law.means.copy()

    @property
    def covariances(self) -> Floats:
        """The components' covariances, shaped (k, d, d)."""
        return self.law.covariances.copy()

    @cached_property
    def model(self) -> "pm.Model":
        """The same model in PyMC. It does not relabel its draws."""
        from coarse_pp.mixtures.model import model_of

        return model_of(self)

    def density(self, x: ArrayLike) -> Floats:
        """Return the density of `law` at numbers, or at points along the last axis."""
        return self.law.pdf(x)

    def sample(self, size: int = 1, seed: int | None = None) -> Floats:
        """Draw new true values from `law`, shaped (size, d), or (size,) in one dimension."""
        check_size(size, self.layout.dimension)
        return self.law.rvs(size, generator(seed))

    def memberships(self, observed: Any = None) -> Floats:
        """Return each row's probability of being from each component of `law`, shaped (n, k).

        The rows are the fitted ones, unless others are given.
        """
        if observed is not None:
            return self.law.memberships(observed)
        cells, _, places = self.observed.merged()
        return self.law.memberships(cells)[places]

    @cached_property
    def _counted(self) -> Indices:
        return np.flatnonzero(self.row_weights)

    @property
    def _weights(self) -> Floats:
        return self.row_weights[self._counted]

    def _counts(self) -> dict[str, Counts]:
        return count_boxes(self.observed, self.row_weights, self.layout.parts[0].outcomes)

    def _heading(self) -> str:
        count, size = self.layout.components, self.layout.dimension
        extent = f"{len(self.observed):,} rows"
        if np.any(self.row_weights != 1):
            extent += f", fitted with a total weight of {self.row_weights.sum():,.10g}"
        shape = (
            "" if size == 1 else f"{'diagonal' if self.layout.diagonal else 'full'} covariances, "
        )
        return (
            f"Mixture of {count} Gaussian{'s' * (count > 1)} in {size} dimension{'s' * (size > 1)}"
            f"\n{shape}{METHODS.get(self.method, 'chosen by tournament')}, {extent}"
        )

    @cached_property
    def _parts(self) -> list[Any]:
        return parts_of(self.layout, self._prior_record)

    def _observed_data(self) -> xr.Dataset:
        return xr.Dataset(
            {"observed": (("row", "outcome", "end"), np.asarray(self.observed[self._counted]))},
            {
                "row": self._counted,
                "outcome": self.layout.parts[0].outcomes,
                "end": ["lower", "upper"],
            },
        )

    def _log_likelihood(self, rows: Rows) -> Floats:
        cells, _, places = self.observed[self._counted[rows]].merged()
        masses = ComponentMasses(cells, self.law.means, self.law.covariances, self.layout.diagonal)
        draws = self.uncertainty.pooled
        laws = map(self.layout.unpack, draws)
        return np.array([mix(masses(*moments).logp, shares)[0] for shares, *moments in laws])[
            :, places
        ]

    def _log_likelihood_at_estimates(self) -> Floats:
        return self.law.log_masses(self.observed[self._counted])

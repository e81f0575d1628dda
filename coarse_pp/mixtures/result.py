"""The result of `fit_mixture`."""

from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.counts import Counts, count_boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Indices, Mask, Rows
from coarse_pp.gaussian.coordinates import covariance_part
from coarse_pp.gaussian.result import boxes_dataset
from coarse_pp.inference.variables import Observation, Scalar, Shares
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.layout import MixtureLayout
from coarse_pp.mixtures.masses import ComponentMasses, mix
from coarse_pp.results.draws import check_size, generator
from coarse_pp.results.fit import Fit


@dataclass(frozen=True, repr=False, eq=False)
class MixtureFit(Fit):
    """A `Fit` of a mixture of Gaussians to points, intervals or boxes.

    Its PyMC `model` does not relabel its draws.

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

    @property
    def _size(self) -> float:
        return super()._size - any(
            name.endswith("weight") and name not in self.fixed for name in self.draws
        )

    def _counts(self) -> dict[str, Counts]:
        return count_boxes(self.observed, self.row_weights, self.layout.parts[0].outcomes)

    def _description(self) -> list[str]:
        count, size = self.layout.components, self.layout.dimension
        extent = f"{len(self.observed):,} rows"
        if np.any(self.row_weights != 1):
            extent += f", fitted with a total weight of {self.row_weights.sum():,.10g}"
        title = f"Mixture of {count} Gaussian{'s' * (count > 1)} in {size} dimension"
        shape = f"{'diagonal' if self.layout.diagonal else 'full'} covariances"
        return [title, extent] if size == 1 else [title + "s", shape, extent]

    @cached_property
    def _parts(self) -> list[Any]:
        parts: list[Any] = [Shares(self.layout.weights)]
        for each in self.layout.parts:
            parts += [Scalar(name, "identity", {}) for [name] in each.means]
            if len(each.sds) == 1:
                parts.append(Scalar(each.sds[0], "log", {}))
            else:
                parts.append(covariance_part(each, {}, self._prior_record.chosen))
        return parts

    def _observation(self, tensors: list[Any]) -> Observation:
        import pymc as pm

        size, cells = self.layout.dimension, self.observed[self._counted]
        components = [
            pm.MvNormal.dist(pm.math.stack(mu), scale) if size > 1 else pm.Normal.dist(mu[0], scale)
            for *mu, scale in batched(tensors[1:], size + 1)
        ]
        dist = pm.Mixture.dist(tensors[0], components) if components[1:] else components[0]
        return dist, cells if size > 1 else Intervals(*np.asarray(cells)[:, 0].T), {}

    def _observed_data(self) -> xr.Dataset:
        rows = self._counted
        return boxes_dataset(self.observed[rows], rows, self.layout.parts[0].outcomes)

    def _log_likelihood(self, rows: Rows) -> Floats:
        cells, _, places = self.observed[self._counted[rows]].merged()
        masses = ComponentMasses(cells, self.law.means, self.law.covariances, self.layout.diagonal)
        laws = map(self.layout.unpack, self.uncertainty.pooled)
        found = [mix(masses(*moments).logp, shares)[0] for shares, *moments in laws]
        return np.array(found)[:, places]

    def _log_likelihood_at_estimates(self) -> Floats:
        return self.law.log_masses(self.observed[self._counted])

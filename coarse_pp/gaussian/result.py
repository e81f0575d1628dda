"""The result of `fit_gaussian`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.counts import Counts, count_boxes
from coarse_pp.data.types import Floats, Indices, Mask, Rows
from coarse_pp.gaussian.cells import Mass, facets_of, mass_of
from coarse_pp.gaussian.coordinates import covariance_part
from coarse_pp.gaussian.sample import GaussianSample
from coarse_pp.inference.variables import Coefficients, Observation
from coarse_pp.results.fit import ImputingFit


@dataclass(frozen=True, repr=False, eq=False)
class GaussianFit(ImputingFit):
    """A `Fit` of a multivariate normal to boxes or polytopes."""

    sample: GaussianSample
    points: int | None

    @property
    def names(self) -> list[str]:
        """The outcomes' names."""
        return list(self.sample.layout.outcomes)

    @property
    def mean(self) -> Floats:
        """The estimated mean, shaped (d,). With covariates, it is the mean where they are 0."""
        return self.sample.layout.unpack(self.uncertainty.estimates)[0][0]

    @property
    def slopes(self) -> Floats:
        """The estimated effect of each covariate on each mean, shaped (covariates, d)."""
        return self.sample.layout.unpack(self.uncertainty.estimates)[0][1:]

    @property
    def cov(self) -> Floats:
        """The covariance, shaped (d, d): the one given, or that of the summary's estimates."""
        return self.sample.layout.unpack(self.uncertainty.estimates)[1].copy()

    def impute(self, draws: int = 1, seed: int | None = None) -> Floats:
        """Draw each person's true point from the model, inside the row's cell.

        Parameters
        ----------
        draws : int
            How many completed tables to draw, each under one draw of the parameters.
        seed : int, optional
            The same seed gives the same points.

        Returns
        -------
        ndarray
            Shaped (draws, people, d). A row of weight w gives w points, as in
            `RegressionFit.impute`, and `imputed_rows` has the row of each. Without weights there
            is one for each row.
        """
        sample = self.sample.take(self.imputed_rows)
        chosen, rng = self._choose_draws(draws, len(sample.rows) * len(self.names), seed)
        mass, values = self._mass(sample), self.uncertainty.pooled[chosen]
        return np.array([mass.draw(*sample.moments(each), rng) for each in values])

    @property
    def _kept(self) -> Mask:
        return self.sample.weights > 0

    @property
    def _weights(self) -> Floats:
        return self.sample.counted.weights

    def _mass(self, sample: GaussianSample) -> Mass:
        return mass_of(sample.observed, *sample.moments(self.uncertainty.estimates), self.points)

    def _counts(self) -> dict[str, Counts]:
        cells, weights = self.sample.observed, self.sample.weights
        if isinstance(cells, Boxes):
            return count_boxes(cells, weights, self.names)
        return {"": {"in a polytope": float(weights.sum())}}

    def _description(self) -> list[str]:
        sample, size = self.sample, len(self.names)
        cells = "boxes" if isinstance(sample.observed, Boxes) else "polytopes"
        extent = f"{len(sample.weights):,} {cells}"
        if np.any(sample.weights != 1):
            extent += f" of total weight {sample.weights.sum():,.10g}"
        state = "estimated" if sample.layout.known is None else "known"
        return [f"Gaussian in {size} dimension{'s' * (size > 1)}", f"{state} covariance", extent]

    @cached_property
    def _parts(self) -> list[Any]:
        sample, record = self.sample.counted, self._prior_record
        layout, zero = sample.layout, np.zeros(1)
        means = [Coefficients(rows, sample.design, zero, self.fixed) for rows in layout.means]
        spread = [covariance_part(layout, self.fixed, record.chosen)] if layout.sds else []
        return [*(each.centred(record, sample.weights) for each in means), *spread]

    def _observation(self, tensors: list[Any]) -> Observation:
        import pymc as pm

        sample, size = self.sample.counted, len(self.names)
        zeros = pm.math.zeros(len(sample.design))
        mean = pm.math.stack([zeros + each for each in tensors[:size]], axis=1)
        cov = tensors[size] if sample.layout.sds else sample.layout.known
        dist = pm.MvNormal.dist(mean if sample.layout.covariates else mean[0], cov)
        return dist, sample.observed, {"points": self.points}

    def _observed_data(self) -> xr.Dataset:
        cells, rows = self.sample.counted.observed, self.sample.counted.rows
        if isinstance(cells, Boxes):
            return boxes_dataset(cells, rows, self.names)
        [facets] = facets_of(cells)
        return xr.Dataset(
            {
                "observed": (("facet", "entry"), np.column_stack([facets.normals, facets.limits])),
                "facets": ("row", np.bincount(facets.rows, minlength=len(rows))),
            },
            {"row": rows},
        )

    def _log_likelihood(self, rows: Rows, draws: Rows = slice(None)) -> Floats:
        return self._log_masses(self.sample.counted.take(rows), self.uncertainty.pooled[draws])

    def _log_likelihood_at_estimates(self) -> Floats:
        return self._log_masses(self.sample.counted, self.uncertainty.estimates[None])[0]

    def _log_masses(self, sample: GaussianSample, draws: Floats) -> Floats:
        distinct = sample.merged
        mass = self._mass(distinct)
        found = [mass.evaluate(*distinct.moments(values), distinct.weights)[0] for values in draws]
        return np.array(found)[:, sample.kinds]


def boxes_dataset(boxes: Boxes, rows: Indices, outcomes: list[str]) -> xr.Dataset:
    """Return boxes as the observed data of a fit."""
    coords = {"row": rows, "outcome": outcomes, "end": ["lower", "upper"]}
    return xr.Dataset({"observed": (tuple(coords), np.asarray(boxes))}, coords)

"""The result of `fit_mixture`."""

from abc import abstractmethod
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
from coarse_pp.errors import DataError
from coarse_pp.families.mixed import Mixed, mix
from coarse_pp.gaussian.coordinates import covariance_part
from coarse_pp.gaussian.result import boxes_dataset
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.target import Surface
from coarse_pp.inference.variables import Observation, Scalar, Shares
from coarse_pp.mixtures import cutoffs
from coarse_pp.mixtures.data import MixtureData
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.gaussians import GaussianData
from coarse_pp.mixtures.layout import Layout, MixtureLayout
from coarse_pp.mixtures.masses import ComponentMasses
from coarse_pp.mixtures.maximum import maximum_from
from coarse_pp.results.draws import check_draw_count, generator
from coarse_pp.results.fit import Fit
from coarse_pp.results.propagation import Asked


@dataclass(frozen=True, repr=False, eq=False)
class MixtureFit(Fit):
    """A `Fit` of a mixture: a `GaussianMixtureFit` or a `FamilyMixtureFit`.

    Its PyMC `model` does not relabel its draws.

    Attributes
    ----------
    observed : Boxes
        Every row that was given. One that a table left blank has no bounds and no weight.
    row_weights : ndarray
        The weight that each row has in the fit, after any trimming.
    outliers : ndarray
        Whether each row was set aside. Only ``method="tournament"`` does that.
    selection : DataFrame or None
        The candidates from which this mixture was chosen, if there were several.
    outcome : str
        The name of the response, if it came from a table.
    row_labels : Index or None
        That table's index, by which `problems` names rows.
    """

    layout: Layout
    observed: Boxes
    row_weights: Floats
    outliers: Mask
    selection: pd.DataFrame | None
    outcome: str
    row_labels: pd.Index | None

    @cached_property
    def law(self) -> Any:
        """The `GaussianMixture` or `FamilyMixture` at the summary's estimates."""
        return self.layout.law(self.uncertainty.estimates)

    @property
    def weights(self) -> Floats:
        """The components' shares, shaped (k,)."""
        return self.law.weights.copy()

    def density(self, x: ArrayLike) -> Floats:
        """Return the density of `law` at numbers, or at points along the last axis."""
        return self.law.pdf(x)

    def sample(self, size: int = 1, seed: int | None = None) -> Floats:
        """Draw new true values from `law`, shaped (size, d), or (size,) in one dimension."""
        check_draw_count(size, self.layout.dimension)
        return self.law.rvs(size, generator(seed))

    def memberships(self, observed: Any = None) -> Floats:
        """Return each row's probability of being from each component of `law`, shaped (n, k).

        The rows are the fitted ones, unless others are given.
        """
        if observed is not None:
            return self.law.memberships(observed)
        distinct, places = self._data.merged()
        return self.law.memberships(distinct.cells)[places]

    def quantile(
        self,
        at: ArrayLike,
        component: int | None = None,
        *,
        prob: float = 0.95,
        side: str | None = None,
        intervals: str | None = None,
        draws: bool = False,
    ) -> pd.DataFrame:
        """Estimate quantiles of one component, or of the whole mixture, with their intervals.

        Parameters
        ----------
        at : float or array_like
            The probabilities, such as 0.99.
        component : int, optional
            The component's number. By default, the whole mixture.
        prob, side, intervals, draws : optional
            As in `derive`. Under ``"mle"`` the default interval is the profile likelihood's.

        Returns
        -------
        DataFrame
            ``estimate``, ``std_error``, ``lower`` and ``upper``, indexed by the probabilities.
        """
        question = cutoffs.quantiles(self._mixed, at, component)
        return question.answer(self._propagator, Asked(prob, side, intervals, draws))

    def crossing(
        self,
        first: int = 0,
        second: int | None = None,
        *,
        prob: float = 0.95,
        side: str | None = None,
        intervals: str | None = None,
        draws: bool = False,
    ) -> pd.DataFrame:
        """Estimate the value at which membership of one component overtakes that of another.

        As a cut-off between the two, it puts the fewest values on the wrong side.

        Parameters
        ----------
        first, second : int
            The components' numbers. By default, the second is the next after the first.
        prob, side, intervals, draws : optional
            As in `quantile`.

        Returns
        -------
        DataFrame
            One row of ``estimate``, ``std_error``, ``lower`` and ``upper``.

        Raises
        ------
        NoEstimateError
            If the higher component never overtakes the lower.
        """
        question = cutoffs.crossing(self._mixed, first, second, self.uncertainty.estimates)
        return question.answer(self._propagator, Asked(prob, side, intervals, draws))

    def ecoff(
        self, at: ArrayLike = 0.99, component: int | None = None, **options: Any
    ) -> pd.DataFrame:
        """Estimate the epidemiological cut-off: the wild type's quantile, rounded up to a dilution.

        Parameters
        ----------
        at : float or array_like
            The share of the wild type that lies at or below the cut-off.
        component : int, optional
            The wild type's number. By default, the component with the lowest 99th percentile.
        **options
            ``prob``, ``side`` and ``intervals``, as in `quantile`.

        Returns
        -------
        DataFrame
            The table of `quantile`, with the estimate and its limits on the data's own series.

        Raises
        ------
        DataError
            If the rows are not from one series of dilutions.
        """
        series = cutoffs.Series.of(self.observed[self._counted])
        if not series:
            raise DataError(
                "The rows are not from one series of dilutions, as those of dilution(mic) are. "
                "For a cut-off that is not rounded, use quantile(0.99, component=0)."
            )
        table = self.quantile(at, self._wild_type if component is None else component, **options)
        ends = table.columns.drop("std_error", errors="ignore")
        table[ends] = series.rounded_up(table[ends].to_numpy())
        return table

    @property
    def _wild_type(self) -> int:
        """A thin, wide component of stray readings can have a lower median than the wild type."""
        return int(self._margin(0).quantiles([0.99]).argmin())

    @property
    def _mixed(self) -> Mixed:
        """The family whose parameters are the summary's rows."""
        if self.layout.dimension > 1:
            raise DataError(f"This needs one outcome, and the mixture has {self.layout.dimension}.")
        return self._margin(0).mixed

    @property
    def _outcomes(self) -> list[str]:
        return [self.outcome] if self.outcome else list(map(str, range(self.layout.dimension)))

    @cached_property
    def _counted(self) -> Indices:
        return np.flatnonzero(self.row_weights)

    @property
    def _weights(self) -> Floats:
        return self.row_weights[self._counted]

    @property
    def _size(self) -> float:
        return super()._size - 1  # The weights sum to 1.

    @property
    def _extent(self) -> str:
        extent = f"{len(self.observed):,} rows"
        if np.any(self.row_weights != 1):
            extent += f", fitted with a total weight of {self.row_weights.sum():,.10g}"
        return extent

    def _observed_data(self) -> xr.Dataset:
        return boxes_dataset(self.observed[self._counted], self._counted, self._outcomes)

    def _log_likelihood_at_estimates(self) -> Floats:
        return self._data.take(self._counted).log_masses(self.law)

    def _likeliest(self) -> tuple[Surface, Mode]:
        return self._summit

    @cached_property
    def _summit(self) -> tuple[Surface, Mode]:
        likelihood, mode = maximum_from(self._data.distinct(), self.law)
        return Surface(likelihood, self.layout.parameters, likelihood.reported), mode

    @cached_property
    @abstractmethod
    def _data(self) -> MixtureData:
        """Every row, with its weight in the fit."""

    @abstractmethod
    def _margin(self, at: int) -> FamilyMixture:
        """Return the fitted distribution of one outcome."""


@dataclass(frozen=True, repr=False, eq=False)
class GaussianMixtureFit(MixtureFit):
    """A `MixtureFit` of Gaussians to points, intervals or boxes."""

    layout: MixtureLayout

    @property
    def means(self) -> Floats:
        """The components' means, shaped (k, d)."""
        return self.law.means.copy()

    @property
    def covariances(self) -> Floats:
        """The components' covariances, shaped (k, d, d)."""
        return self.law.covariances.copy()

    @cached_property
    def _data(self) -> GaussianData:
        return GaussianData(self.observed, self.row_weights, self.layout.diagonal)

    def _margin(self, at: int) -> FamilyMixture:
        return self.law.margin(at)

    def _counts(self) -> dict[str, Counts]:
        return count_boxes(self.observed, self.row_weights, self._outcomes)

    def _description(self) -> list[str]:
        count, size = self.layout.components, self.layout.dimension
        title = f"Mixture of {count} Gaussian{'s' * (count > 1)}"
        title += f" for {self.outcome}" if self.outcome else f" in {size} dimension"
        shape = f"{'diagonal' if self.layout.diagonal else 'full'} covariances"
        return [title, self._extent] if size == 1 else [title + "s", shape, self._extent]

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

    def _log_likelihood(self, rows: Rows, draws: Rows = slice(None)) -> Floats:
        return self._log_masses(rows, self.uncertainty.pooled[draws])

    def _log_masses(self, rows: Rows, values: Floats, points: int | None = None) -> Floats:
        (cells, _, places), law = self.observed[self._counted[rows]].merged(), self.law
        masses = ComponentMasses(cells, law.means, law.covariances, self.layout.diagonal, points)
        laws = map(self.layout.unpack, values)
        found = [mix(masses(*moments).logp, shares)[0] for shares, *moments in laws]
        return np.array(found)[:, places]

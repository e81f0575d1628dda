"""Internal coordinates for one Gaussian's mean and covariance, with their default priors."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import polygamma

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.location_scale import SIGMA_SPREAD
from coarse_pp.gaussian.layout import GaussianLayout
from coarse_pp.inference.coordinates import (
    CovarianceCoordinates,
    correlation_matrix,
    partial_correlations,
    slices,
)
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Parameters
from coarse_pp.inference.variables import Covariance
from coarse_pp.kernels.covariance import sds_and_correlations
from coarse_pp.regression import priors as defaults
from coarse_pp.regression.basis import Basis, Predictor

# For two outcomes, this gives the prior that the correlation of two group effects has.
LKJ_SHAPE = 1.2


class _Mean(Predictor):
    @property
    def intercept(self) -> str:
        return self.names[0]


def mean_bases(
    layout: GaussianLayout, design: Floats, weights: Floats, fixed: Mapping[str, float]
) -> list[Basis]:
    """Return a basis for each outcome's mean, yet to be placed."""
    return [Basis(_Mean(rows, design, np.zeros(1), {}), fixed, weights) for rows in layout.means]


class OutcomeCovariance(CovarianceCoordinates):
    """Log sds and partial correlations, as steps from those of a guess.

    Only the first outcome's partial correlations are plain ones, so the outcome that comes first
    is the one of which the user has said most.

    Attributes
    ----------
    order : ndarray
        The outcomes, in the order of the Cholesky factor.
    pairs : dict
        The name of the correlation at each column and row of that factor.
    parameters : Parameters
        The sds and the partial correlations in that order, named by their rows of the summary.
    """

    def __init__(
        self,
        layout: GaussianLayout,
        guess: Floats,
        fixed: Mapping[str, float],
        chosen: Collection[str],
    ) -> None:
        size, stated, named = len(layout.sds), {*fixed, *chosen}, layout.correlations
        said = Counter(at for ij, name in named.items() if name in stated for at in ij)
        order = sorted(range(size), key=lambda at: -said[at])
        self.order, self._back = np.array(order, dtype=np.intp), np.argsort(order)
        either = named | {(j, i): name for (i, j), name in named.items()}
        self.pairs = {(i, j): either[order[i], order[j]] for i, j in named}
        self._refuse_entangled(fixed, chosen)
        sds, near = sds_and_correlations(np.linalg.cholesky(guess)[self.order])
        names, correlations = [layout.sds[at] for at in order], list(self.pairs.values())
        values: list = [fixed.get(name, sd) for name, sd in zip(names, sds, strict=True)]
        if any(is_held := [name in fixed for name in correlations]):
            held = correlation_matrix([fixed.get(name, 0) for name in correlations], size)
            values += list(np.where(is_held, partial_correlations(held), 0))
            if np.abs(values[size:]).max() >= 1:
                raise DataError("No positive definite covariance has the fixed correlations.")
        elif correlations:
            values += partial_correlations(near)
        super().__init__(names + correlations, values, size, fixed)
        rows = enumerate([*layout.sds, *named.values()])
        self._held = {at: fixed[name] for at, name in rows if name in fixed}

    def _refuse_entangled(self, fixed: Collection[str], chosen: Collection[str]) -> None:
        for (column, row), name in self.pairs.items():
            among = [*range(column + 1), row]
            if column and name in chosen:
                raise DataError(
                    f"{name!r} is limited by the other correlations, so it cannot have a prior of "
                    "its own. The correlations with priors must all be with one outcome."
                )
            if name in fixed and any(self.pairs[ij] not in fixed for ij in combinations(among, 2)):
                raise DataError(
                    f"{name!r} is limited by correlations that are free, so it cannot be fixed. "
                    "Fix correlations that are all with one outcome, or fix them all."
                )

    def root(self, point: Floats) -> Floats:
        """Return a matrix whose product with its transpose is the covariance."""
        return super().root(point)[self._back]

    def pull_back(self, point: Floats, d_cov: Floats) -> Floats:
        """Turn symmetric slopes in the covariance into slopes in the coordinates."""
        return super().pull_back(point, (2 * d_cov @ self.root(point))[self.order])

    def reported(self, points: Floats) -> Floats:
        """Return the sds and the correlations, in the summary's order."""
        rows = points.reshape(np.prod(points.shape[:-1], dtype=int), points.shape[-1])
        roots = np.reshape([self.root(row) for row in rows], (len(rows), self.size, self.size))
        sds, correlations = sds_and_correlations(roots)
        values = np.hstack([sds, correlations[:, *np.triu_indices(self.size, 1)]])
        # Their rounding errors would otherwise pass for slopes.
        values[:, list(self._held)] = list(self._held.values())
        return values[:, : len(self.free)].reshape(*points.shape[:-1], len(self.free))

    def default_priors(self, spread: Floats) -> Priors:
        """Return priors that reach from each outcome's whole spread down to the guess."""
        every, free, whole = self.parameters, self.free, np.log(spread[self.order])
        explained = np.maximum(whole - every.shift[: self.size], 0)
        columns = np.array([column for column, _ in self.pairs])
        # These are the variances that the LKJ prior gives. Early columns are narrower, so that
        # every plain correlation has about the same prior, whatever the order.
        variances = polygamma(1, LKJ_SHAPE + (self.size - 2 - columns) / 2) / 2
        centres = np.append(whole - explained / 2, np.zeros(len(columns)))
        spreads = np.append(SIGMA_SPREAD + explained / 2, np.sqrt(variances))
        return Priors.of(self.free_parameters, centres[free], spreads[free], "normal")


def covariance_part(
    layout: GaussianLayout, held: Mapping[str, float], chosen: Collection[str]
) -> Covariance:
    """Return the covariance as a part of the PyMC model."""
    basis = OutcomeCovariance(layout, np.eye(len(layout.sds)), held, chosen)
    return Covariance(basis, order=basis.order)


@dataclass(frozen=True, eq=False)
class GaussianCoordinates:
    """A point is each outcome's coefficients in turn, then the covariance's coordinates."""

    layout: GaussianLayout
    means: list[Basis]
    covariance: OutcomeCovariance

    @classmethod
    def around(
        cls,
        layout: GaussianLayout,
        bases: list[Basis],
        mean: Floats,
        cov: Floats,
        fixed: Mapping[str, float],
        chosen: Collection[str] = (),
    ) -> "GaussianCoordinates":
        """Put the zero as near to this mean and covariance as the fixed values allow.

        `bases` are from `mean_bases`, and `chosen` names the rows that have the user's priors.
        """
        sds = np.sqrt(np.diag(cov))
        means = [b.placed(mean[..., at] - b.offset, sds[at]) for at, b in enumerate(bases)]
        return cls(layout, means, OutcomeCovariance(layout, cov, fixed, chosen))

    @cached_property
    def parts(self) -> list[slice]:
        """The coordinates of each outcome's mean, and last those of the covariance."""
        return slices([*(each.size for each in self.means), self.covariance.free.sum()])

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return self.parts[-1].stop

    @cached_property
    def parameters(self) -> Parameters:
        """The rows of the summary, with partial correlations standing in for plain ones."""
        own = self.covariance.parameters
        rows = [*self.layout.sds, *self.layout.correlations.values()]
        at = [own.names.index(name) for name in rows]
        in_order = replace(own, names=rows, matrix=own.matrix[at], shift=own.shift[at])
        return Parameters.join([*(basis.parameters() for basis in self.means), in_order])

    def moments(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the mean, shaped (d,) or (rows, d), and the covariance."""
        mean = np.column_stack(
            [b(point[at]) for b, at in zip(self.means, self.parts, strict=False)]
        )
        if (cov := self.layout.known) is None:
            root = self.covariance.root(point[self.parts[-1]])
            cov = root @ root.T
        return (mean if self.layout.covariates else mean[0]), cov

    def pull_back(self, point: Floats, d_mean: Floats, d_cov: Floats) -> Floats:
        """Turn slopes in each row's mean, and in the covariance, into slopes in the point."""
        if not self.layout.covariates:
            d_mean = d_mean.sum(axis=0, keepdims=True)
        slopes = [each @ basis.columns for each, basis in zip(d_mean.T, self.means, strict=True)]
        if self.layout.known is None:
            slopes.append(self.covariance.pull_back(point[self.parts[-1]], d_cov))
        return np.concatenate(slopes)

    def reported(self, points: Floats) -> Floats:
        """Return the rows of the summary at points along the last axis."""
        values = self.parameters.working(points)
        if spread := len(self.covariance.free):
            values[..., -spread:] = self.covariance.reported(points[..., self.parts[-1]])
        return values

    def default_priors(self, centre: Floats, spread: Floats, chosen: Collection[str]) -> Priors:
        """Return weak priors for outcomes that have this centre and spread over all rows."""
        own, slope = self.covariance.default_priors(spread), defaults.SLOPE_SPREAD
        means = [
            defaults.around(basis, level, defaults.INTERCEPT_SPREAD * size, slope * size, chosen)
            for basis, level, size in zip(self.means, centre, spread, strict=True)
        ]
        return Priors.join([*means, own])

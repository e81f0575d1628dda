"""Internal coordinates for a regression with group effects."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.inference.coordinates import CovarianceCoordinates, slices
from coarse_pp.inference.target import Parameters
from coarse_pp.kernels.covariance import sds_and_correlations
from coarse_pp.regression.groups.spread import Spread
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.smooths.curves import SmoothCurve
from coarse_pp.regression.start import Start

# The root mean square of a smooth's fourth penalised column, if its x is evenly spread.
USUAL_FOURTH = 0.1


class GroupBasis(CovarianceCoordinates):
    """Coordinates for the covariance of one grouping's effects.

    Slopes are taken about their columns' means, where they are least entangled with the
    intercept, unless the user has said something of the intercept at 0.

    Attributes
    ----------
    means, sizes : ndarray
        What was subtracted from each effect's column, and the root mean square of what is left.
    """

    def __init__(
        self, spread: Spread, fixed: Mapping[str, float], chosen: Collection[str], start: Start
    ) -> None:
        grouping, weights = spread.grouping, start.likelihood.weights
        self.spread, stated = spread, {*fixed, *chosen}
        self.shape = len(grouping.levels), len(spread.sd_names)
        size, columns, shares = self.shape[1], grouping.design.matrix, weights / weights.sum()
        if unusable := stated.intersection(spread.correlation_names[size - 1 :]):
            raise DataError(
                f"{min(unusable)!r} depends on the other correlations, so it cannot be fixed or "
                "have a prior of its own. For uncorrelated effects, write || for |."
            )
        self._moved = spread.sd_names[:1] + spread.correlation_names[: size - 1]
        centred = spread.pairs and grouping.design.names[0] == "Intercept"
        self.means = shares @ columns * bool(centred and stated.isdisjoint(self._moved))
        self.means[0] = 0
        self.columns = columns - self.means
        sizes = np.sqrt(shares @ self.columns**2)
        self.sizes = np.where(sizes > 1e-12 * np.abs(self.means), sizes, 1)
        is_lead = spread.at < start.likelihood.family.leads
        usual = (0.7 if is_lead else 0.3) * start.likelihood.bases[spread.at].unit
        first = np.append(usual / self.sizes, np.zeros(len(spread.pairs)))
        values = [fixed.get(name, value) for name, value in zip(spread.names, first, strict=True)]
        super().__init__(spread.names, values, size, fixed)
        self._rows, self._columns = np.array(spread.pairs, int).reshape(-1, 2).T

    @property
    def free_names(self) -> list[str]:
        """What each coordinate stands for, which is what the priors are on."""
        moved = self._moved if self.means.any() else []
        return [f"{name} at the means" if name in moved else name for name in super().free_names]

    def uncentred(self, effects: Floats) -> Floats:
        """Move the intercept, along the last axis, to where the other columns are 0."""
        moved = effects.copy()
        moved[..., 0] -= effects @ self.means
        return moved

    def reported(self, points: Floats) -> Floats:
        """Return this grouping's rows of the summary."""
        roots = np.apply_along_axis(self.root, -1, points)
        sds, correlations = sds_and_correlations(self.uncentred(roots.mT).mT)
        return np.concatenate([sds, correlations[..., self._rows, self._columns]], axis=-1)


class CurveBasis(GroupBasis):
    """The coordinate of a smooth's one sd, which all of its effects share."""

    def __init__(self, curve: SmoothCurve, fixed: Mapping[str, float], start: Start) -> None:
        self.spread, self.columns = curve, curve.grouping.design.matrix
        self.shape, self._moved = (1, self.columns.shape[1]), []
        # Where a few values lie far out, bends among the rest take a much larger sd.
        later = np.average(self.columns[:, :4][:, -1] ** 2, weights=start.likelihood.weights)
        self.means = np.zeros(self.shape[1])
        self.sizes = np.minimum([np.sqrt(later) / USUAL_FOURTH or 1], 1)
        first = fixed.get(curve.names[0], start.likelihood.bases[curve.at].unit / self.sizes[0])
        CovarianceCoordinates.__init__(self, curve.names, [first], 1, fixed)

    def root(self, point: Floats) -> Floats:
        """Return the covariance's Cholesky factor."""
        return super().root(point) * np.eye(self.shape[1])

    def pull_back(self, point: Floats, slopes: Floats) -> Floats:
        """Turn slopes in the entries of `root` into slopes in the coordinate."""
        return super().pull_back(point, np.trace(slopes).reshape(1, 1))

    def reported(self, points: Floats) -> Floats:
        """Return the sd."""
        return self.parameters.natural(self.parameters.working(points))


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """A likelihood given the effects, and their covariances. Its coordinates come first."""

    start: Start
    bases: list[GroupBasis]

    @classmethod
    def of(
        cls, start: Start, fixed: Mapping[str, float], chosen: Collection[str] = ()
    ) -> "Hierarchy":
        """Place the coordinates. `chosen` names the parameters that have the user's priors.

        A smooth's coefficients are effects if they are `fixed`, at 0, and otherwise plain ones.
        """
        regression = start.regression
        groups = [GroupBasis(each, fixed, chosen, start) for each in regression.spreads]
        curves = [each for each in regression.smooths if each.penalised[0] in fixed]
        return cls(start, groups + [CurveBasis(each, fixed, start) for each in curves])

    @property
    def likelihood(self) -> Likelihood:
        """The likelihood with every effect at 0."""
        return self.start.likelihood

    @cached_property
    def parts(self) -> list[slice]:
        """The coordinates of each grouping's covariance."""
        return slices((basis.free.sum() for basis in self.bases), self.likelihood.size)

    @cached_property
    def parameters(self) -> Parameters:
        """The rows of the summary, with the spreads as their bases have them."""
        return Parameters.join([self.likelihood.parameters, *(b.parameters for b in self.bases)])

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return self.parameters.matrix.shape[1]

    def starts(self) -> list[Floats]:
        """Return the likelihood's first starts, with each spread at its first guess."""
        return [np.pad(point, (0, self.size - len(point))) for point in self.start.points[:3]]

    def reported(self, points: Floats) -> Floats:
        """Return the rows of the summary at points along the last axis."""
        values = self.parameters.natural(self.parameters.working(points))
        pairs = zip(self.bases, self.parts, strict=True)
        spreads = [basis.reported(points[..., part]) for basis, part in pairs]
        return np.concatenate([values[..., : len(self.likelihood.parameters.names)], *spreads], -1)

"""The likelihood with every effect integrated out, as a target for the search."""

from copy import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from coarse_pp.data.types import Floats
from coarse_pp.regression.groups.adaptive import Quadrature
from coarse_pp.regression.groups.clusters import Clusters
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.laplace import Expansion, Integrand, Slopes
from coarse_pp.regression.groups.layout import EffectLayout

# The step of the one-sided differences that give the Hessian, which is good to about as much.
STEP = 1e-4
# The error in the log-likelihood that `refined` leaves by default.
TOLERANCE = 1e-4


class Marginal:
    """Laplace's approximation, corrected by the quadrature that `refined` chooses.

    The rules stay as they were chosen, so the value is smooth and the gradient is exact.

    Attributes
    ----------
    offset : float
        What a finer rule added to the value at the estimates.
    """

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy, self.offset = hierarchy, 0.0
        self._near: tuple[Floats, Expansion] | None = None
        self._last: tuple[Floats, float, Floats] | None = None

    @cached_property
    def layout(self) -> EffectLayout:
        """Which rows each effect moves."""
        return EffectLayout(self.hierarchy.bases)

    @cached_property
    def quadratures(self) -> list[Quadrature]:
        """The rules for each grouping."""
        return [Quadrature.plain(self.hierarchy.likelihood, each) for each in self._groupings]

    @cached_property
    def _groupings(self) -> list[Clusters]:
        return Clusters.separate(self.layout)

    def changed(self, **attributes: object) -> Self:
        """Return a copy with other rules, or other coordinates of the same likelihood."""
        other = copy(self)
        vars(other).update(attributes, _last=None)
        if "hierarchy" in attributes and self._near:
            other._near = np.empty(0), self._near[1]
        return other

    def refined(self, point: Floats, tolerance: float = TOLERANCE, is_quick: bool = False) -> Self:
        """Return a copy whose rules have about so much error at a point.

        Unless it `is_quick`, nested groupings that need any rule get one for all their effects.
        """
        if (expansion := self.expansion(point)) is None:
            return self

        def rules(clusters: Clusters) -> Quadrature:
            plain = Quadrature.plain(self.hierarchy.likelihood, clusters)
            return plain.refined(expansion, tolerance)

        own = list(map(rules, self._groupings))
        is_tangled = own[1:] and not is_quick and any(each.cells for each in own)
        if is_tangled and (nested := Clusters.joined(self._groupings)):
            own = [joint] if (joint := rules(nested)).is_measured else own
        return self.changed(quadratures=own, offset=0.0)

    @property
    def cells(self) -> int:
        """How many rows the quadrature evaluates at each point."""
        return sum(each.cells for each in self.quadratures)

    def expansion(self, point: Floats) -> Expansion | None:
        """Expand the integrand about its mode, unless the data are impossible at this point."""
        if self._near and len(point) and np.array_equal(self._near[0], point):
            return self._near[1]
        hierarchy, likelihood = self.hierarchy, self.hierarchy.likelihood
        pairs = zip(hierarchy.bases, hierarchy.parts, strict=True)
        loadings = [basis.columns @ basis.root(point[part]) for basis, part in pairs]
        integrand = Integrand(likelihood, self.layout, likelihood.predictors(point), loadings)
        found = integrand.expansion(self._near and self._near[1])
        self._near = (point.copy(), found) if found else self._near
        return found

    @np.errstate(all="ignore")
    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        if not (self._last and np.array_equal(self._last[0], point)):
            self._last = point.copy(), *self._evaluated(point)
        return self._last[1] + self.offset, self._last[2].copy()

    def hessian(self, point: Floats) -> Floats:
        """Return second derivatives from one-sided differences of the gradient."""
        here, kept = self(point)[1], (self._near, self._last)
        rows = np.zeros((len(point), len(point)))
        for row, step in zip(rows, STEP * np.eye(len(point)), strict=True):
            row[:] = (self(point + step)[1] - here) / STEP
            self._near, self._last = kept
        return (rows + rows.T) / 2

    def guess_precision(self, point: Floats) -> Floats:
        """Return about the curvature if the effects were known, which costs one gradient."""
        likelihood, bases = self.hierarchy.likelihood, self.hierarchy.bases
        counts = np.repeat([np.prod(each.shape) for each in bases], [b.free.sum() for b in bases])
        known = np.nan_to_num(-likelihood.hessian(point[: likelihood.size]))
        return block_diag(known, np.diag(1.0 * counts))

    def mean_scores(self, point: Floats) -> Floats:
        """Return the scores' mean given the data: the mode, as the quadrature corrects it."""
        expansion = self.expansion(point)
        assert expansion
        return -self._integral(expansion)[1].scores

    def _integral(self, expansion: Expansion) -> tuple[float, Slopes]:
        value, slopes = expansion.laplace()
        corrections = [each.corrections(expansion, slopes).sum() for each in self.quadratures]
        return value + sum(corrections), slopes

    def _evaluated(self, point: Floats) -> tuple[float, Floats]:
        if (expansion := self.expansion(point)) is None:
            return -np.inf, np.full(len(point), np.nan)
        hierarchy, likelihood = self.hierarchy, self.hierarchy.likelihood
        value, slopes = self._integral(expansion)
        in_eta, in_loadings = expansion.pull_back(slopes)
        parts = zip(hierarchy.bases, hierarchy.parts, in_loadings, strict=True)
        spreads = [
            basis.pull_back(point[part], basis.columns.T @ own) for basis, part, own in parts
        ]
        return value, np.concatenate([likelihood.pull_back(in_eta / likelihood.weights), *spreads])

    def __getstate__(self) -> dict:
        return vars(self) | {"_near": None, "_last": None}

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

"""The log-likelihood of a family's mixture, in coordinates centred on a given mixture."""

from collections.abc import Collection

import numpy as np

from coarse_pp.data.types import Floats, Mask
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Parameters
from coarse_pp.inference.variables import Shares
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.family.rows import FamilyRows
from coarse_pp.mixtures.likelihood import balance_priors, posterior_mode
from coarse_pp.regression.priors import SLOPE_SPREAD


class FamilyLikelihood:
    """A target whose point is the balances of the weights, then each component's coordinates.

    A parameter that is fixed has no coordinate, and nor has one that is infinite in the `centre`.
    """

    def __init__(self, data: FamilyRows, centre: FamilyMixture) -> None:
        self.data, self.weights = data, data.weights
        self.layout = layout = data.layout(len(centre.weights))
        self.centre = centre = layout.with_fixed(centre.weights, centre.values)
        self.family, self.values = data.truncated(layout.mixed), centre.row
        names, links = list(layout.links), [each.link for each in layout.mixed.parameters]
        self.is_weight = np.isin(names, layout.weights)
        is_held = np.isin(names, list(layout.fixed)) | np.isinf(self.values)
        self.held = {names[at]: float(self.values[at]) for at in np.flatnonzero(is_held)}
        self.free, self.moving = ~(is_held | self.is_weight), np.flatnonzero(~is_held).tolist()
        balances = np.zeros((len(names), layout.components - 1))
        balances[self.is_weight] = Shares(layout.weights).contrasts.T
        matrix = np.hstack([balances, np.diag(layout.units(self.values).ravel())[:, self.free]])
        shift = Parameters.plain(names, links).unlinked(self.values)
        self.predictors = Parameters(names, matrix, shift, links)
        self.origin = np.zeros(matrix.shape[1])

    @np.errstate(all="ignore")
    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        values = self._natural(point)
        parts = [self.family.rows_at(sets, values) @ own for sets, own in self.data.blocks]
        totals = np.sum(parts, axis=0)
        if not np.isfinite(totals).all():
            return -np.inf, np.full(len(point), np.nan)
        return float(totals[0]), totals[1:] @ self.predictors.matrix

    @np.errstate(all="ignore")
    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        eta, matrix = self.predictors.working(point), self.predictors.matrix[self.moving]
        parts = [
            [each @ own for each in self.family.bends(sets, eta, self.moving)]
            for sets, own in self.data.blocks
        ]
        hessian = matrix.T @ np.sum(parts, axis=0)[:, self.moving] @ matrix
        return (hessian + hessian.T) / 2

    @np.errstate(all="ignore")
    def scores(self, point: Floats) -> tuple[Floats, Floats]:
        """Return each row's log mass, and its slopes shaped (coordinates, rows)."""
        rows = self.family.rows_at(self.data.sets, self._natural(point))
        return rows[0], self.predictors.matrix[self.moving].T @ rows[1:][self.moving]

    def reported(self, points: Floats) -> Floats:
        """Return the rows of the summary at points along the last axis."""
        values = self._natural(points)
        values[..., self.is_weight] /= values[..., self.is_weight].sum(axis=-1, keepdims=True)
        return values

    def law(self, point: Floats) -> FamilyMixture:
        """Return the mixture at a point."""
        return self.layout.law(self.reported(point))

    @property
    def seconds(self) -> float:
        """A rough cost of one Hessian."""
        each = 1e-7 if self.layout.family.is_quick else 1e-6
        rows = len(self.weights) * (1 + (self.data.window is not None))
        return len(self.values) * (1e-4 + 3 * rows * each)

    @property
    def may_be_vague(self) -> Mask:
        """Marks the coordinates that may have next to no curvature, being near their limits."""
        is_limited = np.isin(self.predictors.names, list(self.layout.limits))
        return self.predictors.matrix[is_limited].any(axis=0)

    def centred_on(self, law: FamilyMixture, chosen: Collection[str] = ()) -> "FamilyLikelihood":
        """Return the same likelihood with its 0 at another mixture."""
        return FamilyLikelihood(self.data, law)

    def for_priors(self, law: FamilyMixture, chosen: Collection[str]) -> "FamilyLikelihood":
        """Centre it on the nearest mode under the default priors, which leave nothing infinite."""
        levels, sizes = self.data.prior_scales
        is_limited = [bool(each.limit) for each in self.layout.family.parameters]
        most = np.exp(np.where(is_limited, levels + 2 * sizes, np.inf))
        values = np.minimum(law.values, most)
        if (is_hidden := self.collapsed(law)).any():
            # Its own spread is an accident of the search, so it borrows that of the others.
            seen, usual = values[~is_hidden], self.layout.family.natural(levels)
            values[is_hidden, 1:] = (np.median(seen, axis=0) if len(seen) else usual)[1:]
        near = self.centred_on(self.layout.with_fixed(law.weights, values))
        mode = posterior_mode(near)
        return near.centred_on(self.data.in_order(mode)) if mode else near

    def default_priors(self) -> Priors:
        """Return priors that reach every component. All have the same, as relabelling needs."""
        every, count, free = self.predictors, self.layout.components, self.free
        levels, sizes = self.data.prior_scales
        own = every.shift.reshape(count, -1)[:, 1:]
        is_limited = [bool(each.limit) for each in self.layout.family.parameters]
        own = np.where(is_limited, levels, own)
        # Under the usual width, a hidden component's spread would make the posterior a funnel.
        narrowing = 2 if self.collapsed(self.centre).any() else 1
        sizes = np.append(SLOPE_SPREAD * sizes[0], sizes[1:] / narrowing)
        centres, spreads = (
            np.tile(np.append(0, each), count)[free]
            for each in (own.mean(axis=0), np.maximum(sizes, np.ptp(own, axis=0) / 2))
        )
        names, links = np.array([every.names, every.links])[:, free].tolist()
        parameters = Parameters(names, every.matrix[free, count - 1 :], every.shift[free], links)
        kinds = np.where(np.array(links) == "identity", "student", "normal")
        balances = balance_priors(self.layout.weights, self.centre.weights)
        return Priors.join([balances, Priors.of(parameters, centres, spreads, kinds)])

    def loglik(self, law: FamilyMixture) -> float:
        """Return the log-likelihood of any mixture."""
        return float(self.weights @ self.data.log_masses(law))

    def collapsed(self, law: FamilyMixture) -> Mask:
        """Mark the components of a mixture whose spread the data do not show."""
        return self.data.collapsed(law)

    def problems(self, law: FamilyMixture) -> list[str]:
        """Name the parameters that ran to their limits."""
        return [
            f"{each.name} runs to infinity: {each.limit.note}"
            for each in self.layout.mixed.parameters
            if each.limit and each.name in self.held and each.name not in self.layout.fixed
        ]

    def _natural(self, points: Floats) -> Floats:
        return self.predictors.natural(self.predictors.working(points))

"""The log-likelihood of a mixture on cells, in coordinates centred on a given mixture."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.location_scale import SIGMA_SPREAD
from coarse_pp.families.mixed import mix
from coarse_pp.gaussian.coordinates import GaussianCoordinates, mean_bases
from coarse_pp.gaussian.layout import GaussianLayout
from coarse_pp.gaussian.solution import gradient_seconds, integration_problems
from coarse_pp.inference.newton import maximise
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Parameters, Sum, differenced_hessian
from coarse_pp.inference.variables import Shares
from coarse_pp.mixtures.collapse import gaussian_flaws, is_degenerate
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.layout import MixtureLayout
from coarse_pp.mixtures.masses import ComponentMasses
from coarse_pp.regression.priors import INTERCEPT_SPREAD, SLOPE_SPREAD

# The prior sd of each log weight about their mean. That of a flat Dirichlet is 1.28.
BALANCE_SPREAD = 1.3


def balance_priors(rows: list[str], weights: Floats) -> Priors:
    """Return the priors of the weights, whose coordinates are 0 at these ones."""
    shares = Shares(rows)
    balances = Parameters.plain(shares.free_names, ["identity"] * (len(rows) - 1))
    balances = replace(balances, shift=shares.contrasts @ np.log(weights))
    return Priors.of(balances, 0, BALANCE_SPREAD, "normal")


def posterior_mode(likelihood: Any) -> Any:
    """Return roughly the nearest mode under the default priors, or None if there is none."""
    posterior = Sum(likelihood, replace(likelihood.default_priors(), jacobian=True))
    mode = maximise(posterior, likelihood.origin, 50, tolerance=1e-3)
    return likelihood.law(mode.point) if mode.converged else None


class MixtureLikelihood:
    """A target whose point is the balances of the weights, then each component's coordinates.

    The balances are orthonormal contrasts of the log weights, so that independent priors on them
    favour no component.

    Parameters
    ----------
    cells, weights : Boxes and ndarray
        Distinct rows with weights above 0.
    centre : GaussianMixture
        The mixture at the point 0, where the integrals are planned.
    chosen : collection of str
        The rows that have the user's priors.
    """

    def __init__(
        self,
        cells: Boxes,
        weights: Floats,
        centre: GaussianMixture,
        diagonal: bool,
        chosen: Collection[str] = (),
    ) -> None:
        self.cells, self.weights, self.centre, self.chosen = cells, weights, centre, chosen
        self.layout = MixtureLayout(len(centre.weights), cells.dimension, diagonal)
        self.contrasts, self.origin = (
            Shares(self.layout.weights).contrasts,
            np.zeros(self.layout.size),
        )
        parts = zip(self.layout.parts, centre.means, centre.covariances, strict=True)
        self.components = [self._coordinates(*part) for part in parts]
        self.held: dict[str, float] = {}
        self.may_be_vague = np.zeros(self.layout.size, bool)
        self.masses = ComponentMasses(cells, centre.means, centre.covariances, diagonal)
        self._narrowest = np.sqrt(np.linalg.diagonal(centre.covariances).min(axis=0))

    def _coordinates(self, part: GaussianLayout, mean: Floats, cov: Floats) -> GaussianCoordinates:
        bases = mean_bases(part, np.ones((1, 1)), np.ones(1), {})
        return GaussianCoordinates.around(part, bases, mean, cov, {}, self.chosen)

    def split(self, points: Floats) -> tuple[Floats, list[Floats]]:
        """Return the weights, and each component's part of the points along the last axis."""
        count = self.layout.components
        logs = np.log(self.centre.weights) + points[..., : count - 1] @ self.contrasts
        return softmax(logs, axis=-1), np.split(points[..., count - 1 :], count, axis=-1)

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        with np.errstate(all="ignore"):
            shares, own = self.split(point)
            moments = [each.moments(at) for each, at in zip(self.components, own, strict=True)]
            means, covariances = map(np.array, zip(*moments, strict=True))
            if is_degenerate(means, covariances, self._narrowest):
                return -np.inf, np.full(len(point), np.nan)
            found = self.masses(means, covariances)
            logp, memberships = mix(found.logp, shares)
            held = memberships * self.weights
            parts = zip(own, held[:, None] @ found.d_means, found.d_covariances(held), strict=True)
            slopes = [c.pull_back(*part) for c, part in zip(self.components, parts, strict=True)]
            balances = self.contrasts @ (held.sum(axis=1) - shares * self.weights.sum())
            return float(self.weights @ logp), np.concatenate([balances, *slopes])

    hessian = differenced_hessian

    def reported(self, points: Floats) -> Floats:
        """Return the rows of the summary at points along the last axis."""
        shares, own = self.split(points)
        columns = []
        for at, each in enumerate(self.components):
            columns += [shares[..., [at]], each.reported(own[at])]
        return np.concatenate(columns, axis=-1)

    def law(self, point: Floats) -> GaussianMixture:
        """Return the mixture at a point."""
        return self.layout.law(self.reported(point))

    def centred_on(self, law: GaussianMixture, chosen: Collection[str] = ()) -> "MixtureLikelihood":
        """Return the same likelihood with its 0 at another mixture."""
        return MixtureLikelihood(self.cells, self.weights, law, self.layout.diagonal, chosen)

    def for_priors(self, law: GaussianMixture, chosen: Collection[str]) -> "MixtureLikelihood":
        """Centre it on a mixture, or if a component is hidden, on the default priors' mode."""
        if (is_hidden := self._borrowers(law)).any():
            # Its own spread is an accident of the search, so it borrows that of the others.
            covariances = law.covariances.copy()
            covariances[is_hidden] = covariances[~is_hidden].mean(axis=0)
            near = self.centred_on(GaussianMixture(law.weights, law.means, covariances))
            law = posterior_mode(near) or near.centre
            law = law.reordered(law.order)
        return self.centred_on(law, chosen)

    @property
    def seconds(self) -> float:
        """A rough cost of one Hessian."""
        errors, size = (
            self.masses.error(self.centre.means, self.centre.covariances),
            self.layout.size,
        )
        return 2 * size * sum(gradient_seconds(each, self.cells.dimension) for each in errors)

    def loglik(self, law: GaussianMixture) -> float:
        """Return the log-likelihood of any mixture."""
        return float(self.weights @ law.log_masses(self.cells))

    def collapsed(self, law: GaussianMixture) -> Mask:
        """Mark the components of a mixture whose spread the data do not show."""
        return np.logical_or(*self._flaws(law))

    def _borrowers(self, law: GaussianMixture) -> Mask:
        """Mark the hidden components, if there is another whose spread they can borrow."""
        is_hidden = self._flaws(law)[1]
        return is_hidden & ~is_hidden.all()

    def _flaws(self, law: GaussianMixture) -> tuple[Mask, Mask]:
        held = law.memberships(self.cells).T * self.weights
        return gaussian_flaws(self.cells, held, law, self.layout.diagonal)

    def problems(self, law: GaussianMixture) -> list[str]:
        """Say so if the integrals over the boxes are too rough at this mixture."""
        errors = self.masses.error(law.means, law.covariances) * law.memberships(self.cells).T
        return integration_problems(self.weights * errors)

    def default_priors(self) -> Priors:
        """Return priors scaled to the data. Every component has the same, as relabelling needs."""
        law = self.centre
        variances, middle = np.linalg.diagonal(law.covariances), law.weights @ law.means
        spread = np.sqrt(law.weights @ (variances + (law.means - middle) ** 2))
        is_hidden = self._borrowers(law)
        typical = np.diag(np.exp(np.log(variances[~is_hidden]).mean(axis=0)))
        parts = [balance_priors(self.layout.weights, law.weights)]
        for each in self.components:
            options = middle, spread, self.chosen
            shared = self._coordinates(each.layout, middle, typical).default_priors(*options)
            shared = _narrowed(shared) if is_hidden.any() else shared
            parts.append(replace(shared, parameters=each.default_priors(*options).parameters))
        return Priors.join(parts)


def _narrowed(priors: Priors) -> Priors:
    """Rein in a Gaussian's priors, under which a hidden component's posterior is a long funnel."""
    is_sd, is_mean = np.array(priors.parameters.links) == "log", priors.kinds == "student"
    spread = np.where(is_mean, SLOPE_SPREAD / INTERCEPT_SPREAD, 1) * priors.spread
    centre = np.where(is_sd, priors.parameters.shift, priors.centre)
    return replace(priors, centre=centre, spread=np.where(is_sd, SIGMA_SPREAD / 2, spread))

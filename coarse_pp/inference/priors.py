"""Independent priors: normal on the working scale by default, or the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, suggestion
from coarse_pp.inference.links import LINKS
from coarse_pp.inference.target import Parameters

if TYPE_CHECKING:
    from coarse_pp.inference.pymc_priors import ChosenPriors


class DefaultPrior(NamedTuple):
    """A default prior as plain data: a PyMC distribution's name, and its keyword arguments.

    A correlation's is named ``tanh of Normal``, and has the arguments of that normal.
    """

    kind: str
    arguments: dict[str, float]


@dataclass(frozen=True)
class Priors:
    """The log prior density of the parameters' values, as a target over points.

    Attributes
    ----------
    parameters : Parameters
        The numbers that have priors, one for each coordinate of a point.
    centre, spread : ndarray
        The mean and standard deviation of each default prior, on the working scale.
    chosen : ChosenPriors or None
        The user's priors, which replace some of the defaults.
    jacobian : bool
        Whether to give the density of the working values instead, as a sampler needs.
    """

    parameters: Parameters
    centre: Floats
    spread: Floats
    chosen: "ChosenPriors | None" = None
    jacobian: bool = False

    def choose(self, dists: Mapping[str, Any]) -> "Priors":
        """Replace the priors of the named parameters with PyMC distributions."""
        if not dists:
            return self
        from coarse_pp.inference.pymc_priors import ChosenPriors

        return replace(self, chosen=ChosenPriors(self.parameters, dists))

    @cached_property
    def support(self) -> Floats:
        """The least and the greatest working values, shaped (2, parameters)."""
        support = np.repeat([[-np.inf], [np.inf]], len(self.centre), axis=1)
        if self.chosen:
            support[:, self.chosen.positions] = self.chosen.support
        return support

    @property
    def improper(self) -> list[str]:
        """The parameters whose priors are flat over every working value."""
        unbounded = np.array(self.parameters.names)[np.isinf(self.support).all(axis=0)]
        return [name for name in unbounded.tolist() if self.chosen and name in self.chosen.improper]

    def starts_near(self, point: Floats) -> list[Floats]:
        """Return the point with the user's priors at their centres: together, then singly.

        A prior with a sharp peak or heavy tails can make a mode there that the data do not suggest.
        """
        if not self.chosen:
            return []
        positions, parameters = self.chosen.positions, self.parameters
        gaps = self.chosen.centres - parameters.working(point)[positions]
        moves = np.linalg.inv(parameters.matrix / parameters.units[:, None])[:, positions]
        steps = (moves * gaps / parameters.units[positions]).T
        return [point + step for step in [steps.sum(axis=0), *steps[: 8 * (len(steps) > 1)]]]

    @property
    def defaults(self) -> dict[str, DefaultPrior]:
        """The default prior of every parameter, also of those for which the user chose another."""
        each = self.parameters.names, self.parameters.links, self.centre, self.spread
        return {
            name: DefaultPrior(LINKS[link].normal_prior, {"mu": float(mu), "sigma": float(sigma)})
            for name, link, mu, sigma in zip(*each, strict=True)
        }

    def describe(self) -> dict[str, str]:
        """Return each parameter's prior as text."""
        kinds = [LINKS[link].normal_prior for link in self.parameters.links]
        return {
            name: f"{kinds[at]}({self.centre[at]:.4g}, {self.spread[at]:.3g})"
            for at, name in enumerate(self.parameters.names)
        } | (self.chosen.descriptions if self.chosen else {})

    def terms(self, point: Floats) -> Floats:
        """Return each log density and its two derivatives in the working value, stacked."""
        working = self.parameters.working(point)
        z = (working - self.centre) / self.spread
        terms = np.array([self._log_height - z * z / 2, -z / self.spread, -(self.spread**-2)])
        stretch = self.parameters.stretch(working)
        if self.chosen:
            at = self.chosen.positions
            terms[:, at] = self.chosen(working[at]) + stretch[:, at]
        return terms if self.jacobian else terms - stretch

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        if self.jacobian and not self.chosen:  # The sampler's usual case, in few operations.
            z = (self.parameters.working(point) - self.centre) / self.spread
            value = float(self._log_height.sum() - z @ z / 2)
            return value, (z / -self.spread) @ self.parameters.matrix
        values, slopes, _ = self.terms(point)
        return values.sum(), slopes @ self.parameters.matrix

    def at_each(self, points: Floats) -> Floats:
        """Return the value at each of many points, which lie along the last axis."""
        return np.apply_along_axis(lambda point: self.terms(point)[0].sum(), -1, points)

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        matrix = self.parameters.matrix
        return matrix.T * self.terms(point)[2] @ matrix

    @cached_property
    def _log_height(self) -> Floats:
        return -np.log(self.spread * np.sqrt(2 * np.pi))


def by_parameter[T](
    option: str, given: Mapping[str, T] | None, names: list[str], terms: Mapping[str, list[str]]
) -> dict[str, T]:
    """Expand an option keyed by parameters or whole terms; the narrower key overrides."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise DataError(f"{option}= takes a dict keyed by the summary's rows, not {given!r}.")
    for key in given:
        if key not in names and key not in terms:
            raise DataError(
                f"{option}= names {key!r}, which is not a parameter or term of this model. "
                + suggestion(key, [*names, *terms])
            )
    widest_first = sorted((key for key in given if key not in names), key=lambda k: -len(terms[k]))
    from_terms = {name: given[key] for key in widest_first for name in terms[key]}
    return from_terms | {key: value for key, value in given.items() if key in names}

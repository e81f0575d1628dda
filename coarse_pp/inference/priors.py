"""Independent priors: the defaults, or the user's own."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import gammaln

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, suggestion
from coarse_pp.families.links import LINKS
from coarse_pp.inference.curvature import weighted_square
from coarse_pp.inference.prior_records import Prior, PriorRecord
from coarse_pp.inference.target import Parameters

if TYPE_CHECKING:
    from coarse_pp.inference.pymc_priors import ChosenPriors

# The degrees of freedom of a coefficient's default prior. Its tails give way to the data, and yet a
# coefficient that the data do not bound has a posterior mean and sd that draws can estimate.
STUDENT_NU = 5


@dataclass(frozen=True)
class Priors:
    """The log prior density of the parameters' values, as a target over points.

    Attributes
    ----------
    parameters : Parameters
        The numbers that have priors, one for each coordinate of a point.
    centre, spread : ndarray
        The peak and the scale of each default prior, on the working scale.
    kinds : ndarray
        The form of each: ``"normal"`` or ``"student"`` for the working value, or ``"gamma"`` for
        its exponential, which then has the mean ``exp(centre)`` and the shape ``spread**-2``.
    chosen : ChosenPriors or None
        The user's priors, which replace some of the defaults.
    jacobian : bool
        Whether to give the density of the working values instead, as a sampler needs.
    untilted : Priors or None
        These priors without a factor that only offsets the likelihood's ridge, if they have one.
        It is no belief about the parameters, so a check of sensitivity leaves it in place.
    exchangeable : bool
        Whether they are alike for all components, so that a start at their centre only relabels.
    """

    parameters: Parameters
    centre: Floats
    spread: Floats
    kinds: NDArray[np.object_]
    chosen: "ChosenPriors | None" = None
    jacobian: bool = False
    untilted: "Priors | None" = None
    exchangeable: bool = False

    @classmethod
    def of(
        cls, parameters: Parameters, centre: ArrayLike, spread: ArrayLike, kinds: Any
    ) -> "Priors":
        """Make default priors. One value stands for all."""
        size = len(parameters.names)
        centre, spread = np.full(size, centre, float), np.full(size, spread, float)
        return cls(parameters, centre, spread, np.full(size, kinds, object))

    @classmethod
    def join(cls, parts: list["Priors"]) -> "Priors":
        """Combine default priors whose points are laid end to end."""
        each = zip(*((part.centre, part.spread, part.kinds) for part in parts), strict=True)
        return cls.of(Parameters.join([part.parameters for part in parts]), *map(np.hstack, each))

    def choose(self, dists: Mapping[str, Any]) -> "Priors":
        """Replace the priors of the named parameters with PyMC distributions."""
        if not dists:
            return self
        from coarse_pp.inference.pymc_priors import compile_priors

        links = dict(zip(self.parameters.names, self.parameters.links, strict=True))
        return replace(self, chosen=compile_priors(dists, [links[name] for name in dists]))

    @cached_property
    def chosen_places(self) -> list[int]:
        """Where the parameters with the user's priors stand among all."""
        return list(map(self.parameters.names.index, self.chosen.names if self.chosen else ()))

    @cached_property
    def support(self) -> Floats:
        """The least and the greatest working values, shaped (2, parameters)."""
        support = np.repeat([[-np.inf], [np.inf]], len(self.centre), axis=1)
        if self.chosen:
            support[:, self.chosen_places] = self.chosen.support
        return support

    @property
    def improper(self) -> list[str]:
        """The parameters whose priors are flat over every working value."""
        unbounded = np.array(self.parameters.names)[np.isinf(self.support).all(axis=0)]
        kinds = {name: prior.kind for name, prior in self.record.priors.items()}
        return [name for name in unbounded.tolist() if kinds[name] in ("Flat", "HalfFlat")]

    def starts_near(self, point: Floats) -> list[Floats]:
        """Return the point with the user's priors at their centres: together, then singly.

        A prior with a sharp peak or heavy tails can make a mode there that the data do not suggest.
        """
        if not self.chosen or self.exchangeable:
            return []
        positions, parameters = self.chosen_places, self.parameters
        gaps = self.chosen.centres - parameters.working(point)[positions]
        moves = np.linalg.inv(parameters.matrix / parameters.units[:, None])[:, positions]
        steps = (moves * gaps / parameters.units[positions]).T
        return [point + step for step in [steps.sum(axis=0), *steps[: 8 * (len(steps) > 1)]]]

    @property
    def record(self) -> PriorRecord:
        """The priors as plain data."""
        chosen = self.chosen.records if self.chosen else {}
        defaults = {name: self._default(at) for at, name in enumerate(self.parameters.names)}
        return PriorRecord(defaults | chosen, list(chosen), dict(self.parameters.means))

    def _default(self, at: int) -> Prior:
        centre, spread = float(self.centre[at]), float(self.spread[at])
        if self.kinds[at] == "gamma":
            shape = round(spread**-2, 12)
            return Prior("Gamma", {"alpha": shape, "beta": shape * float(np.exp(-centre))})
        if self.kinds[at] == "student":
            return Prior("StudentT", {"nu": STUDENT_NU, "mu": centre, "sigma": spread})
        kind = LINKS[self.parameters.links[at]].normal_prior
        return Prior(kind, {"mu": centre, "sigma": spread})

    def describe(self) -> dict[str, str]:
        """Return each parameter's prior as text."""
        return {name: str(prior) for name, prior in self.record.priors.items()}

    def terms(self, working: Floats) -> Floats:
        """Return each log density and its two derivatives at these working values, stacked."""
        gaps, (_, power, squares, shape) = working - self.centre, self._constants
        values, slopes = self._log_defaults(gaps)
        bends = -power / (squares + gaps**2) * (squares - gaps**2) / (squares + gaps**2)
        bends += (shape > 0) * (slopes - shape)
        terms = np.array([values, slopes, bends])
        stretch = self.parameters.stretch(working)
        if self.chosen:
            at = self.chosen_places
            terms[:, at] = self.chosen(working[at]) + stretch[:, at]
        return terms if self.jacobian else terms - stretch

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        working = self.parameters.working(point)
        if self.jacobian and not self.chosen:  # The sampler's usual case, in few operations.
            values, slopes = self._log_defaults(working - self.centre)
        else:
            values, slopes, _ = self.terms(working)
        return values.sum(), slopes @ self.parameters.matrix

    def at_each(self, points: Floats) -> Floats:
        """Return the value at each of many points, which lie along the last axis."""
        working = self.parameters.working(points)
        values = self._log_defaults(working - self.centre)[0]
        stretch = self.parameters.stretch(working)[0]
        if chosen := self.chosen:
            at = self.chosen_places
            own = np.apply_along_axis(lambda each: chosen(each)[0], -1, working[..., at])
            values[..., at] = own + stretch[..., at]
        return np.sum(values if self.jacobian else values - stretch, axis=-1)

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        bends = self.terms(self.parameters.working(point))[2]
        return weighted_square(self.parameters.matrix, bends)

    def _log_defaults(self, gaps: Floats) -> tuple[Floats, Floats]:
        """Return the working values' log densities and slopes, this far from the peaks."""
        height, power, squares, shape = self._constants
        squared = gaps * gaps
        values = height - power / 2 * np.log1p(squared / squares)
        slopes = -power * gaps / (squares + squared)
        if self._has_gamma:
            grown = np.exp(np.minimum(gaps, 500))
            return values + shape * (gaps - grown), slopes + shape * (1 - grown)
        return values, slopes

    @cached_property
    def _constants(self) -> tuple[Floats, Floats, Floats, Floats]:
        """Each density's log height, its power and squared width as a t, and its shape as a gamma.

        A normal is a t with very many degrees of freedom.
        """
        is_student, is_gamma, half = self.kinds == "student", self.kinds == "gamma", STUDENT_NU / 2
        nu, shape = np.where(is_student, STUDENT_NU, 1e20), self.spread**-2
        excess = gammaln(half + 0.5) - gammaln(half) - np.log(half) / 2
        height = is_student * excess - np.log(self.spread * np.sqrt(2 * np.pi))
        height = np.where(is_gamma, shape * np.log(shape) - gammaln(shape), height)
        return height, ~is_gamma * (nu + 1), nu * self.spread**2, is_gamma * shape

    @cached_property
    def _has_gamma(self) -> bool:
        return "gamma" in self.kinds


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

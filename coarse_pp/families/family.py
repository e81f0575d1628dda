"""What a family is: named parameters, and each row's log mass with its slopes in them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.links import LINKS

# One array for each parameter, with an entry for every row or one for all.
type PerParameter = Sequence[Any] | Floats

# Balances the two errors of a central difference, at about 1e-9 each.
DIFFERENCE_STEP = 5e-5
# Events are rare if there are more censored rows than this for each.
ROWS_FOR_AN_EVENT = 20


class Bounds(NamedTuple):
    """The ends of intervals, unchecked. `Intervals` serve wherever these do."""

    lower: Floats
    upper: Floats


class Layers(NamedTuple):
    """Plain intervals of the true value, whose masses times their shares sum to a row's own.

    Each array is shaped (layers, rows). A layer that does not apply to a row has a share of 0.
    """

    lower: Floats
    upper: Floats
    log_shares: Floats


class Limit(NamedTuple):
    """The family that is left when a parameter is infinite, and what that tells the user."""

    family: str
    note: str


class Restated(NamedTuple):
    """A positive number that is a monotone function of a row of the summary, its `source`."""

    source: str
    function: Callable[[Any], Any]
    inverse: Callable[[Any], Any] | None = None


class Combined(NamedTuple):
    """A smooth function of some parameters, its `sources`, which takes an array for each.

    The `link` gives its range, and the scale on which its Wald interval is symmetric.
    """

    sources: list[str]
    function: Callable[..., Any]
    link: str = "identity"

    @classmethod
    def weighted(cls, sources: list[str], weights: Floats) -> "Combined":
        """Make the sum of the sources, each times its weight."""
        return cls(sources, partial(_weighted_sum, weights))

    def of(self, values: Mapping[str, Any]) -> Any:
        """Evaluate it, given the values of the rows."""
        return self.function(*(values[name] for name in self.sources))


def _weighted_sum(weights: Floats, *values: Any) -> Any:
    return sum(weight * value for weight, value in zip(weights, values, strict=True))


@dataclass(frozen=True)
class Parameter:
    """One of a family's parameters, each of which has a linear predictor.

    Attributes
    ----------
    name : str
        What the summary and ``formulas=`` call it.
    link : {"identity", "log", "logit", "atanh"}
        The function that takes it to its predictor.
    meaning : str
        A sentence of the report, with ``{}`` in place of the name.
    power : float
        The distribution's width goes as the parameter to this power: 1 for a scale.
    limit : Limit or None
        What an infinite value gives, if that is a proper distribution.
    why_unbounded : str
        What it means when the estimate runs to an end of its range.
    has_ridge : bool
        Whether the others can nearly make up for a change in it, along a curved path.
    spares_ratios : bool
        Whether the family's `ratios` hold whatever its value, and so do not take it.
    is_nuisance : bool
        Whether it means nothing alone, so that a profile interval is not worth its cost.
    may_vanish : bool
        Whether it is a share for which 0 is a proper estimate.
    """

    name: str
    link: str = "identity"
    meaning: str = ""
    power: float = 0.0
    limit: Limit | None = None
    why_unbounded: str = "the data do not bound it"
    has_ridge: bool = False
    spares_ratios: bool = False
    is_nuisance: bool = False
    may_vanish: bool = False

    @property
    def prefix(self) -> str:
        """What starts the names of its coefficients, as ``log_sigma:`` does."""
        return f"{self.name}:" if self.link == "identity" else f"{self.link}_{self.name}:"


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows from which a family finds its starting values.

    Attributes
    ----------
    shares : ndarray
        The weights as shares, with less for extreme rows and none for those that say nothing.
    offsets, columns : list of ndarray
        Each predictor with its free coefficients at 0, and its columns, which are orthonormal.
    best_constants : callable
        Takes a family, a constant to add to each offset, and their units (0 holds one still). Gives
        the constants of greatest likelihood without truncation, or None if there are none.
    """

    sets: Any
    weights: Floats
    shares: Floats
    offsets: list[Floats]
    columns: list[Floats]
    best_constants: Callable[["Family", PerParameter, list[float], list[float]], list[float] | None]


def event_weights(sides: Mask, weights: Floats) -> Floats:
    """Thin the rows that are open on the commoner side, if the others are rare beside them.

    Thousands of survivors say little more than a few do of how the failures vary.
    """
    is_open = max(sides & ~sides[::-1], key=weights.dot)
    most, total = ROWS_FOR_AN_EVENT * weights[~is_open].sum(), weights[is_open].sum()
    return np.where(is_open, weights * most / total, weights) if 0 < most < total else weights


class Guess(ABC):
    """Where the search for a family's estimates starts.

    Attributes
    ----------
    levels : sequence
        What each predictor adds to its offset there, as nearly as its columns allow.
    unit : float
        A change in the first predictor that matters.
    other_units : sequence
        The same for each predictor that the main formula does not give. If empty, they are 1.
    has_one_mode : bool
        Whether the likelihood is concave, so that one start is enough.
    """

    levels: PerParameter
    unit: float
    other_units: Sequence[float] = ()
    has_one_mode = False

    @abstractmethod
    def moves(self) -> list[PerParameter]:
        """Return the moves of the predictors that lead to other starts, if modes may be several."""

    @abstractmethod
    def prior_scales(self) -> list[tuple[Any, float]]:
        """Return the level around which each predictor's default prior lies, and its scale."""


class Family(ABC):
    """A model of the true value. The fitter knows a model only by these members.

    Attributes
    ----------
    name : str
        What users and saved files call it.
    parameters : tuple of Parameter
    leads : int
        How many of the first parameters take the main formula, with its group effects.
    direction : int
        1 if raising the first predictor always raises the outcome, -1 if it lowers it, or else 0.
    discrete : bool
        Whether the values are counts or labels.
    log_link : bool
        Whether the main formula gives the log of the outcome's centre, so that effects are ratios.
    allows_outliers : bool
        Whether the tails can grow so heavy that the likelihood spikes on an exact value.
    anything, why_flat : str
        Words for a set that rules nothing out, and for what a flat likelihood means.
    ratios : mapping
        The kinds of ratio that a coefficient gives. Each is a function from it and the other
        parameters to the log ratio, or None if the coefficient is that itself.
    restated, combined : mapping
        Further rows of the summary, in the terms that the family's users know.
    hidden : collection of str
        The rows that users do not see, because the `combined` ones stand in their place.
    proportional : str
        "hazard" or "odds", if the first predictor is the log of a factor on that at every time.
    time_parameter : str
        The parameter whose formula then lets an effect vary with time.
    has_free_baseline : bool
        Whether the baseline is a step function under maximum likelihood, and a spline otherwise.
    has_barrier : bool
        Whether the likelihood falls steeply to 0 at values that a sampler may step on.
    """

    name: str
    parameters: tuple[Parameter, ...]
    leads, direction = 1, 0
    discrete = log_link = allows_outliers = False
    ratios: Mapping[str, Callable | None] = {}
    restated: Mapping[str, Restated] = {}
    combined: Mapping[str, Combined] = {}
    hidden: Collection[str] = ()
    proportional = time_parameter = ""
    has_free_baseline = has_barrier = False
    anything = "any value"
    why_flat = "the intervals are too wide, or too much alike, to prefer one value to another"

    @abstractmethod
    def masses(self, sets: Any, values: PerParameter) -> Floats:
        """Return each row's log mass and its slope in each parameter, shaped (1 + k, rows)."""

    @abstractmethod
    def starts(self, sample: Sample) -> Guess:
        """Find where to start."""

    @abstractmethod
    def sides(self, sets: Any) -> Mask:
        """Mark the rows that bound the outcome from below, and from above, shaped (2, rows)."""

    @abstractmethod
    def columns(self, sets: Any) -> list[Floats]:
        """Return columns of numbers that tell the sets apart."""

    @abstractmethod
    def kinds(self, sets: Any) -> list[Mask]:
        """Sort the rows into kinds, of each of which a sample of a large table holds enough."""

    @abstractmethod
    def refuse_impossible(self, sets: Any, outcome: str, labels: Any) -> None:
        """Refuse the rows whose sets hold no value that the family has."""

    def to_pymc(self, *values: Any) -> Any:
        """Return the PyMC distribution, given a tensor for each parameter."""
        raise NotImplementedError(f"The {self.name} family has no PyMC distribution.")

    def ends(self, sets: Any) -> tuple[Floats, Floats] | None:
        """Return the sets' ends on the scale of the first predictor, if that shifts the outcome."""
        return None

    def layers(self, sets: Any, values: PerParameter) -> Layers:
        """Split each row by what is unknown of how its set arose, such as the time of exposure.

        A layer of a truncation window belongs with the same layer of the row's set.
        """
        return Layers(sets.lower[None], sets.upper[None], np.zeros((1, len(sets.lower))))

    def widths(self, sets: Any, eta: PerParameter, shares: Floats | None = None) -> Any:
        """Return roughly the change in each predictor that matters to a row, or to all of them."""
        return [1.0] * len(eta)

    def extra_seconds(self, sets: Any) -> float:
        """Return the time that a row adds to a Hessian beyond the usual. It limits profiles."""
        return 0.0

    def why_undetermined(self, sets: Any, is_free: list[bool]) -> list[tuple[list[int], str]]:
        """List the predictors that these sets can never determine, each with the reason."""
        return []

    def why_no_maximum(
        self, sets: Any, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Explain a search that ended at `eta`, with some coefficients `flat` or gone `far`."""
        return None

    def is_strained(self, values: PerParameter) -> Any:
        """Mark the values that are valid only because the family mends them."""
        return False

    def problems(self, sets: Any, weights: Floats, fitted: Callable[[], PerParameter]) -> list[str]:
        """List the family's own doubts about a fit, whose predictors `fitted` computes."""
        return []

    @cached_property
    def prefixes(self) -> list[str]:
        """What starts the names of each predictor's coefficients."""
        return ["", *(each.prefix for each in self.parameters[1:])]

    @cached_property
    def scale_at(self) -> int | None:
        """The position of the parameter that sets the distribution's width, if one does."""
        return next((at for at, each in enumerate(self.parameters) if each.power), None)

    def natural(self, eta: PerParameter) -> list[Floats]:
        """Turn predictors into the parameters' values."""
        pairs = zip(self.parameters, eta, strict=True)
        return [LINKS[parameter.link].natural(each, np) for parameter, each in pairs]

    def rows(self, sets: Any, eta: PerParameter) -> Floats:
        """Return each row's log mass and its slope in each predictor, shaped (1 + k, rows)."""
        return self.rows_at(sets, self.natural(eta))

    def rows_at(self, sets: Any, values: PerParameter) -> Floats:
        """Return `rows`, given the parameters' values. This is the chain rule through the links."""
        rows = self.masses(sets, values)
        for at, parameter in enumerate(self.parameters):
            if parameter.link != "identity":
                rows[at + 1] *= LINKS[parameter.link].slope(values[at])
        return rows

    def bends(self, sets: Any, eta: PerParameter, moving: Iterable[int]) -> Iterator[Floats]:
        """Yield the slopes' derivatives in each of the `moving` predictors, shaped (k, rows)."""
        widths = self.widths(sets, eta)
        for at in moving:
            step = np.maximum(DIFFERENCE_STEP * widths[at], 0.0 if at else 1e-15 * np.abs(eta[0]))
            above, below = list(eta), list(eta)
            above[at], below[at] = eta[at] + step, eta[at] - step
            # Dividing by the step as it was rounded keeps this accurate far from 0.
            bends = self.rows(sets, above)[1:]
            bends -= self.rows(sets, below)[1:]
            bends *= 1 / (above[at] - below[at])
            yield bends

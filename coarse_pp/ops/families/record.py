"""What must be said of a family. No field has a default, so none can be forgotten."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.kernels.interval import Recipe


class Shape(NamedTuple):
    """A shape parameter, as `tail_weight` or `precision` makes it."""

    name: str
    meaning: str  # A sentence of the report, with the name in place of {}.
    start: Callable[[float], float]  # Its log, from the log of the residual spread.
    prior: Callable[[float, float], tuple[float, float]]  # Its log's centre and sd, from sigma's.
    allows_outliers: bool
    limit: str | None  # The family that an infinite shape gives, if that is a proper law.
    limit_note: str | None  # What it means when the estimate is infinite.


def tail_weight(limit: str, limit_note: str) -> Shape:
    """Describe degrees of freedom, which stand beside a sigma."""
    meaning = (
        "A small {} means frequent outliers. "
        f"Above about 30, the distribution is close to {limit}."
    )
    return Shape(
        "nu", meaning, lambda _: np.log(8), lambda *_: (np.log(10), 1.25), True, limit, limit_note
    )


def precision(limit: str | None, limit_note: str | None) -> Shape:
    """Describe a shape that stands in for sigma, and is about 1 / sigma**2 when it is large."""

    def start(log_spread: float) -> float:
        return -log_spread if log_spread > 0 else -2 * log_spread

    meaning = "The larger {} is, the less the outcome varies about its mean."
    return Shape(
        "shape", meaning, start, lambda at, sd: (start(at), 2 * sd), False, limit, limit_note
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Family:
    """A law for the true value, with parameters ``mu``, ``sigma`` and ``shape``.

    Attributes
    ----------
    name : str
        The name that users and saved files know it by.
    law : module
        The law in `coarse_pp.kernels.laws` of z, where the linked value is ``mu + sigma * z``.
    log_link : bool
        Whether the values are positive or counts, and ``mu`` is on their log scale.
    centre : str
        What ``mu``, or its exponential under a log link, is of the values: "mean", "median".
    sigma_meaning : str or None
        What ``sigma`` is, in a report's words. None holds it at 1.
    shape_parameter : Shape or None
        None holds the shape at 1.
    mean : callable
        Takes arrays ``(mu, sigma, shape)`` and gives the mean, where there is one.
    no_mean : tuple or None
        If the mean may not exist: a test of ``(sigma, shape)`` for that, and the test in words.
    to_pymc : callable
        Takes tensors ``(mu, sigma, shape)`` and gives the PyMC distribution.
    from_pymc : mapping
        For each PyMC distribution that is this family, by its name, a function from the
        parameters of its op to ``(mu, sigma, shape)``.
    """

    name: str
    law: ModuleType
    log_link: bool
    centre: str
    sigma_meaning: str | None
    shape_parameter: Shape | None
    mean: Callable[[Any, Any, Any], Any]
    no_mean: tuple[Callable[[Any, Any], Any], str] | None
    to_pymc: Callable[[Any, Any, Any], Any]
    from_pymc: Mapping[str, Callable[..., tuple[Any, Any, Any]]]

    def __post_init__(self) -> None:
        needed = ["prepare", "density", "tail", *["steepness", "quantile"] * (not self.discrete)]
        if missing := [name for name in needed if not hasattr(self.law, name)]:
            raise TypeError(f"The law of the {self.name} family lacks {', '.join(missing)}.")

    def __reduce__(self) -> tuple[Callable, tuple[str]]:
        """Pickle and copy by name, which neither a module nor a lambda would allow otherwise."""
        from coarse_pp.ops.families import get_family

        return get_family, (self.name,)

    @cached_property
    def recipe(self) -> Recipe:
        """What the interval kernel needs."""
        has_shape, has_limit = bool(self.shape), bool(self.limit)
        return Recipe(self.law, self.log_link, self.has_sigma, has_shape, has_limit, self.discrete)

    @property
    def discrete(self) -> bool:
        """Whether the values are counts."""
        return getattr(self.law, "DISCRETE", False)

    @property
    def has_sigma(self) -> bool:
        """Whether ``sigma`` is a parameter."""
        return self.sigma_meaning is not None

    @property
    def shape(self) -> str | None:
        """What summaries call the shape parameter, if there is one."""
        return self.shape_parameter.name if self.shape_parameter else None

    @property
    def allows_outliers(self) -> bool:
        """Whether the tails can grow so heavy that the likelihood has several modes."""
        return bool(self.shape_parameter and self.shape_parameter.allows_outliers)

    @property
    def limit(self) -> str | None:
        """The family that this one becomes as its shape runs to infinity."""
        return self.shape_parameter.limit if self.shape_parameter else None

    @property
    def limit_note(self) -> str | None:
        """What an infinite estimate of the shape means."""
        return self.shape_parameter.limit_note if self.shape_parameter else None

    @property
    def floor(self) -> float:
        """The lower end of the support. A set's lower end at or below it is open."""
        return 0.0 if self.log_link else -np.inf

    def lies_above(self, upper: Any) -> Any:
        """Whether sets with these upper ends miss the support. Only a count can be its floor."""
        return upper < self.floor if self.discrete else upper <= self.floor

"""How a bounded parameter is made from an unbounded working value."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError


@dataclass(frozen=True)
class Link:
    """A rising map from the whole line onto a parameter's range.

    Attributes
    ----------
    natural : callable
        Takes working values, and a module with ``exp`` and ``tanh``: NumPy or PyTensor's.
    working : callable
        The inverse.
    slope : callable
        The map's slope, given its values.
    stretch : callable
        The log of the map's slope at working values, and its first two derivatives.
    ends : tuple
        The range.
    allows, normal_prior : str
        Words for a value in the range, and for a normal distribution of the working value.
    """

    natural: Callable[[Any, Any], Any]
    working: Callable[[Any], Floats]
    slope: Callable[[Floats], Any]
    stretch: Callable[[Floats], list[Floats]]
    ends: tuple[float, float]
    allows: str
    normal_prior: str


def _tanh_stretch(x: Floats) -> list[Floats]:
    log_slope = 2 * (np.log(2) - np.logaddexp(x, -x))
    return [log_slope, -2 * np.tanh(x), -2 * np.exp(log_slope)]


def _logistic_stretch(x: Floats) -> list[Floats]:
    log_slope = -np.logaddexp(0, x) - np.logaddexp(0, -x)
    return [log_slope, -np.tanh(x / 2), -2 * np.exp(log_slope)]


LINKS = {
    "identity": Link(
        lambda x, _: x,
        np.asarray,
        np.ones_like,
        lambda x: [np.zeros_like(x)] * 3,
        (-np.inf, np.inf),
        "a finite number",
        "Normal",
    ),
    "log": Link(
        lambda x, math: math.exp(x),
        np.log,
        lambda value: np.minimum(value, 1e300),  # At an infinite limit, a slope of 0 stays 0.
        lambda x: [x, np.ones_like(x), np.zeros_like(x)],
        (0, np.inf),
        "a positive, finite number",
        "LogNormal",
    ),
    "logit": Link(
        lambda x, math: 1 / (1 + math.exp(-x)),
        logit,
        lambda value: value * (1 - value),
        _logistic_stretch,
        (0, 1),
        "a share between 0 and 1",
        "LogitNormal",
    ),
    "atanh": Link(
        lambda x, math: math.tanh(x),
        np.arctanh,
        lambda value: 1 - value**2,
        _tanh_stretch,
        (-1, 1),
        "a number between -1 and 1",
        "tanh of Normal",
    ),
}


class Range(NamedTuple):
    """The ends of what a number can be, with a map onto the whole line: a log or a logit."""

    low: Any = -np.inf
    high: Any = np.inf

    @np.errstate(all="ignore")
    def working(self, values: Any) -> Any:
        """Map values onto the line."""
        has_low, has_high = self._is_closed
        if not (has_low or has_high):
            return values
        above = np.log(np.maximum(values - self.low, 0)) if has_low else 0
        return above - np.log(np.maximum(self.high - values, 0)) if has_high else above

    @np.errstate(all="ignore")
    def natural(self, working: Any) -> Any:
        """Map back from the line."""
        has_low, has_high = self._is_closed
        if has_low and has_high:
            return self.low + (self.high - self.low) / (1 + np.exp(-working))
        if has_low or has_high:
            return self.low + np.exp(working) if has_low else self.high - np.exp(-working)
        return working

    @np.errstate(all="ignore")
    def slope(self, values: Floats) -> Any:
        """Return the slope of `natural`, given its values."""
        gaps = values - self.low, self.high - values
        sums = [1 / gap for gap, is_closed in zip(gaps, self._is_closed, strict=True) if is_closed]
        return 1 / sum(sums) if sums else 1.0

    @property
    def _is_closed(self) -> list[bool]:
        return [bool(np.isfinite(end).all()) for end in self]


def check_fixed(
    fixed: Mapping[str, Any], links: Mapping[str, str], limits: Mapping[str, float]
) -> dict[str, float]:
    """Refuse a fixed value that is neither inside its parameter's range nor an allowed limit."""
    for name, value in fixed.items():
        link = LINKS[links[name]]
        low, high = link.ends
        if not isinstance(value, Real) or not (
            low < float(value) < high or value == limits.get(name)
        ):
            raise DataError(f"{name!r} must be fixed at {link.allows}, not {value!r}.")
    return {name: float(value) for name, value in fixed.items()}

"""Any family of numbers, reported by people who each round to one of several steps.

The shares are broken off one by one: each parameter is a step's share of what the earlier steps
leave, and the last step has the rest. So any share but the last can be 0 by a parameter of its own.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.special import digamma, logit, polygamma

from coarse_pp.data.heaps import Grids, Heaps
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.extended import Extended
from coarse_pp.families.family import (
    Bounds,
    Combined,
    Guess,
    Layers,
    Parameter,
    PerParameter,
    Sample,
)
from coarse_pp.families.univariate import Univariate
from coarse_pp.kernels.mixing import bend, mix

# The true value has the base family's distribution, and so all that is said of that.
KEPT = (
    *("name", "discrete", "log_link", "floor", "ceiling", "centre", "ratios", "why_no_mean"),
    *("may_never_fail", "proportional", "time_parameter", "why_flat"),
)
MEANING = (
    "A row such as {} is the share of people who round to that step. "
    "All other rows describe the true values."
)
# The least share that a search starts from.
LEAST_START = 0.01
# Of the shares' default prior. At 1, which is flat, it leaves too little room for a rare step.
CONCENTRATION = 0.75


def share_names(grids: Grids) -> list[str]:
    """Name each step's row of the summary."""
    return [f"share[{label}]" for label in grids.labels]


@dataclass(frozen=True, repr=False)
class Heaped(Extended):
    """A family that mixes over the steps for `Heaps`, and is its `base` for plain intervals.

    Attributes
    ----------
    order : tuple of int
        The positions of the steps, as their shares are broken off.
    stated : int
        How many of the first shares are parameters as they stand. If several, all must be fixed.
    """

    grids: Grids
    order: tuple[int, ...]
    stated: int = 1

    def __post_init__(self) -> None:
        shares = share_names(self.grids)
        names = [
            shares[step] + " of the rest" * (at >= self.stated)
            for at, step in enumerate(self.order[:-1])
        ]
        parameter = partial(
            Parameter,
            link="logit",
            why_unbounded="the reports cannot tell the steps apart. Use fewer steps",
            spares_ratios=True,
            is_nuisance=True,
            may_vanish=True,
        )
        added = [parameter(name, meaning=MEANING * (name == names[0])) for name in names]
        combined = {
            name: Combined(names, partial(self._row, step), "logit")
            for step, name in enumerate(shares)
        }
        combined |= {name: Combined([name], np.asarray, "logit") for name in names[: self.stated]}
        hidden = (*self.base.hidden, *names[self.stated :])
        self.extend(added, *KEPT, combined={**self.base.combined, **combined}, hidden=hidden)

    def __reduce__(self) -> tuple:
        return Heaped, (self.base, self.grids, self.order, self.stated)

    @property
    def spelling(self) -> str:
        """The base family's, since the steps are written in the formula."""
        return self.base.spelling

    @property
    def timing(self) -> Univariate:
        """The base family's."""
        return self.base.timing

    def shares(self, values: PerParameter) -> Floats:
        """Return each step's share on a first axis, given all the parameters or the added ones."""
        added = np.broadcast_arrays(*values[1 - len(self.order) :])
        shares, rest = np.empty((len(self.order), *added[0].shape)), 1.0
        for at, (step, value) in enumerate(zip(self.order, added, strict=False)):
            shares[step] = value if at < self.stated else value * rest
            rest = rest - value if at < self.stated else rest * (1 - value)
        shares[self.order[-1]] = rest
        return shares

    def _row(self, step: int, *added: Any) -> Floats:
        return self.shares(added)[step]

    def _log_shares(self, values: PerParameter) -> tuple[Floats, Floats, Floats]:
        """Return the log shares, their slopes in the added parameters, and those parameters."""
        added = np.array(np.broadcast_arrays(*values[len(self.base.parameters) :]), float)
        # A share that is at an end of its range must still give finite slopes.
        added = np.minimum(np.maximum(added.reshape(len(added), -1), 1e-300), 1 - 1e-16)
        falls = -1 / (1 - added)
        if self.stated > 1:
            falls[: self.stated] = -1 / (1 - added[: self.stated].sum(axis=0))
        slopes = np.zeros((len(added), len(self.order), added.shape[1]))
        for at, step in enumerate(self.order[:-1]):
            slopes[at, step] = 1 / added[at]
            slopes[at, self.order[max(at + 1, self.stated) :]] = falls[at]
        return np.log(self.shares(list(added))), slopes, added

    def in_readings(self, sets: Heaps, values: PerParameter) -> tuple[Bounds, list[Any]]:
        """Return the intervals that the rows may stand for, and the base's values in each."""
        lower, upper, rows, _ = sets.readings
        own = [each[rows] if np.size(each) > 1 else each for each in self.of_base(values)]
        return Bounds(lower, upper), own

    def masses(self, sets: Any, values: PerParameter) -> Floats:
        """Sum over the steps that could have given each report."""
        if not isinstance(sets, Heaps):
            own = self.base.masses(sets, self.of_base(values))
            return np.vstack([own, np.zeros((len(self.order) - 1, own.shape[1]))])
        own = np.ascontiguousarray(self.base.masses(*self.in_readings(sets, values)))
        return mix(own, sets.readings.rows, sets.readings.steps, *self._log_shares(values)[:2])[0]

    def bends(self, sets: Any, eta: PerParameter, moving: Iterable[int]) -> Iterator[Floats]:
        """Yield the base family's, mixed by each step's chance given the report."""
        if not isinstance(sets, Heaps):
            yield from super().bends(sets, eta, moving)
            return
        (bounds, own_eta), moving = self.in_readings(sets, eta), list(moving)
        log_shares, of_shares, added = self._log_shares(self.natural(eta))
        of_shares *= (added * (1 - added))[:, None]
        own, (*_, rows, steps) = (
            np.ascontiguousarray(self.base.rows(bounds, own_eta)),
            sets.readings,
        )
        means, chances = mix(own, rows, steps, log_shares, of_shares)
        slopes = np.vstack([own[1:], of_shares[:, steps, rows if added.shape[1] > 1 else 0]])
        of_base = self.base.bends(bounds, own_eta, [at for at in moving if at < len(own_eta)])
        for at in moving:
            # A free logit's slope is 1 - v or -v, and either falls at the rate v (1 - v).
            size = np.abs(slopes[at, None])
            bends = next(of_base) if at < len(own_eta) else size * (size - 1)
            yield bend(slopes, np.ascontiguousarray(bends), rows, chances, means[1:], at)

    def layers(self, sets: Any, values: PerParameter) -> Layers:
        """Give each step a layer."""
        if not isinstance(sets, Heaps):
            return self.base.layers(sets, self.of_base(values))
        lower, upper, applies = sets.behind()
        with np.errstate(divide="ignore"):
            log_shares = np.log(self.shares(values)).reshape(len(lower), -1)
        return Layers(
            np.where(applies, lower, sets.lower),
            np.where(applies, upper, sets.upper),
            np.where(applies, log_shares, -np.inf),
        )

    def starts(self, sample: Sample) -> Guess:
        """Start as the base family does, with the shares that the last digits suggest."""
        shares = sample.sets.rough_shares(sample.weights)[list(self.order)] + LEAST_START
        return _WithShares(self.base_starts(sample), shares, sample.offsets[1 - len(shares) :])

    def columns(self, sets: Intervals) -> list[Floats]:
        """Return the reports, or the range of those that a window admits."""
        if not isinstance(sets, Heaps):
            return self.base.columns(sets)
        return [sets.least] if sets.least is sets.greatest else [sets.least, sets.greatest]

    def kinds(self, sets: Any) -> list[Mask]:
        """Sort the rows by the coarsest step that could have given them."""
        return [sets.patterns >> step == 1 for step in range(len(self.order))]

    def refuse_impossible(self, sets: Intervals, outcome: str, labels: Any) -> None:
        """Refuse what the base family does."""
        self.base.refuse_impossible(sets, outcome, labels)

    def ends(self, sets: Bounds) -> tuple[Floats, Floats] | None:
        """Return the base family's."""
        return self.base.ends(sets)

    def extra_seconds(self, sets: Any) -> float:
        """Return the base family's, for each step."""
        return len(self.order) * self.base.extra_seconds(sets)

    def why_no_maximum(
        self, sets: Any, eta: PerParameter, flat: list[str], far: list[str]
    ) -> str | None:
        """Ask the base family."""
        return self.base.why_no_maximum(sets, self.of_base(eta), flat, far)

    def is_strained(self, values: PerParameter) -> Any:
        """Ask the base family."""
        return self.base.is_strained(self.of_base(values))

    def problems(self, sets: Any, weights: Floats, fitted: Callable[[], PerParameter]) -> list[str]:
        """List the base family's."""
        return self.base.problems(sets, weights, lambda: self.of_base(fitted()))

    def mean(self, *values: Floats) -> Floats | None:
        """Return the true value's mean."""
        return self.base.mean(*self.of_base(values))

    def lacks_mean(self, *values: Floats) -> Any:
        """Ask the base family."""
        return self.base.lacks_mean(*self.of_base(values))

    def quantile(self, log_tail: Floats, is_upper: Mask, values: PerParameter) -> Floats | None:
        """Return the true value's quantile."""
        return self.base.quantile(log_tail, is_upper, self.of_base(values))


class _WithShares(Guess):
    """A family's guess, with rough shares in the order in which they are broken off."""

    def __init__(self, inner: Guess, shares: Floats, offsets: list[Floats]) -> None:
        self.inner, self.unit, self.has_one_mode = inner, inner.unit, inner.has_one_mode
        self.offsets = np.nan_to_num(offsets, neginf=0)
        logits = logit(shares[:-1] / np.cumsum(shares[::-1])[:0:-1])
        self.levels = [*inner.levels, *(logits[:, None] - self.offsets)]
        self.other_units = [*inner.other_units, *[1.0] * len(logits)] * bool(len(inner.other_units))

    def moves(self) -> list[PerParameter]:
        return [[*each, *[0.0] * len(self.offsets)] for each in self.inner.moves()]

    def prior_scales(self) -> list[tuple[Any, float]]:
        # The moments of the logits under a Dirichlet distribution.
        later = CONCENTRATION * np.arange(len(self.offsets), 0, -1)
        means = digamma(CONCENTRATION) - digamma(later)
        sds = np.sqrt(polygamma(1, CONCENTRATION) + polygamma(1, later))
        return [*self.inner.prior_scales(), *zip(means[:, None] - self.offsets, sds, strict=True)]

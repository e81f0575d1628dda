"""Cut-offs from a mixture of one outcome: quantiles, and where two components cross."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, DataError, NoEstimateError
from coarse_pp.families.family import Bounds
from coarse_pp.families.links import Range
from coarse_pp.families.mixed import Mixed
from coarse_pp.families.ranks import halfway, rank, unrank
from coarse_pp.results.propagation import Asked, Nature, Propagator

# A crossing is looked for between these quantiles of the two components.
TAILS = np.array([1e-6, 1e-3, 0.03, 0.2])
SCANNED = np.concatenate([TAILS, [0.5], 1 - TAILS[::-1]])
# Each profile limit is a search of its own.
MOST_PROFILED, MOST_QUANTILES = 20, 1000


class Cutoff(NamedTuple):
    """Values of the outcome that follow from the parameters.

    `function` takes the summary's rows shaped (rows, draws), and gives (draws, len(index)).
    """

    family: Mixed
    function: Callable[[Floats], Floats]
    index: pd.Index

    def answer(self, propagator: Propagator, asked: Asked) -> pd.DataFrame:
        """Tabulate them with their intervals."""
        family, known, cells = self.family, propagator.uncertainty, len(self.index)
        nature = Nature(Range(family.floor, family.ceiling), not family.discrete, True, True)

        def found(asked: Asked) -> pd.DataFrame:
            plan = propagator.plan(nature, asked, cells, is_costly=False)
            return asked.table(plan.answer(lambda draws: self.function(draws.values.T)), self.index)

        # Where components overlap, the likelihood is far from the normal that gives the draws.
        is_free = known.log_prior is None and not (asked.intervals or asked.draws)
        if is_free and known.profiles and nature.is_smooth and cells <= MOST_PROFILED:
            with suppress(ConvergenceError):
                return found(replace(asked, intervals="profile"))
        return found(asked)


def quantiles(mixed: Mixed, at: Any, component: int | None) -> Cutoff:
    """Ask for quantiles of one component, or of the whole mixture."""
    shares = np.atleast_1d(as_floats(at, "The probabilities"))
    is_listed = shares.ndim == 1 and 0 < len(shares) <= MOST_QUANTILES
    if not (is_listed and np.all((shares > 0) & (shares < 1))):
        raise DataError(
            f"Give a probability between 0 and 1, such as 0.99, or up to {MOST_QUANTILES} of them."
        )
    if component is not None:
        _check_component(mixed, component)

    def function(rows: Floats) -> Floats:
        values, each = rows.repeat(len(shares), axis=1), np.tile(shares, rows.shape[1])
        if component is None:
            return mixed.inverse(each, values).reshape(-1, len(shares))
        own = mixed.of_component(values, component)
        return mixed.base.inverse(each, own).reshape(-1, len(shares))

    return Cutoff(mixed, function, pd.Index(shares, name="quantile"))


@np.errstate(all="ignore")
def crossing(mixed: Mixed, first: int, second: int | None, estimates: Floats) -> Cutoff:
    """Ask for the value at which the later of two components overtakes the earlier."""
    _check_component(mixed, first)
    _check_component(mixed, second := first + 1 if second is None else second)
    if first == second:
        raise DataError("A crossing needs two different components.")
    pair = sorted([first, second])
    if not mixed.floor < _crossings(mixed, pair, estimates[:, None])[0] < mixed.ceiling:
        raise NoEstimateError(
            f"There is no value at which component{pair[1]} overtakes component{pair[0]}: one of "
            "them is the likelier throughout. Use a quantile of one as the cut-off."
        )
    index = pd.Index([f"component{pair[0]}|component{pair[1]}"], name="crossing")
    return Cutoff(mixed, lambda rows: _crossings(mixed, pair, rows)[:, None], index)


def _crossings(mixed: Mixed, pair: list[int], rows: Floats) -> Floats:
    """Find each draw's crossing that is nearest to the middle of the two components.

    Where there is none, it is the end of the range on the side of the less likely component.
    """
    base, draws = mixed.base, np.arange(rows.shape[1])

    def is_past(x: Floats, values: Floats) -> Any:
        x, weights = np.floor(x) if base.discrete else x, mixed.weights_in(values)
        earlier, later = (
            base.masses(Bounds(x, x), mixed.of_component(values, at))[0] + np.log(weights[at])
            for at in pair
        )
        return later >= earlier

    every, shares = np.tile(rows, len(SCANNED)), SCANNED.repeat(len(draws))
    ends = [base.inverse(shares, mixed.of_component(every, at)) for at in pair]
    grid = np.sort(np.reshape(ends, (-1, len(draws))), axis=0)
    past = is_past(grid.ravel(), np.tile(rows, len(grid))).reshape(grid.shape)
    rises = past[1:] & ~past[:-1] & np.isfinite(grid[1:])
    distances = np.abs(np.arange(len(rises)) - len(rises) // 2)[:, None]
    nearest = np.where(rises, distances, np.inf).argmin(axis=0)
    low, high = rank(grid[nearest, draws]), rank(grid[nearest + 1, draws])
    while (low + 1 < high).any():
        middle = halfway(low, high)
        reached = is_past(unrank(middle), rows) & (low < middle)
        low, high = np.where(reached, low, middle), np.where(reached, middle, high)
    otherwise = np.where(past[len(past) // 2], base.floor, base.ceiling)
    return np.where(rises.any(axis=0), unrank(high), otherwise)


def _check_component(mixed: Mixed, number: Any) -> None:
    if not (isinstance(number, Integral) and 0 <= int(number) < mixed.components):
        last = mixed.components - 1
        raise DataError(f"There is no component {number!r}. They are numbered from 0 to {last}.")


class Series(NamedTuple):
    """The dilutions ``anchor * factor**k``."""

    anchor: float
    factor: float

    @classmethod
    def of(cls, cells: Boxes) -> "Series | None":
        """Find the series that gave these cells, if their ends lie on one."""
        is_closed = (cells.lower > 0) & (cells.upper < np.inf)
        lower, upper = cells.lower[is_closed], cells.upper[is_closed]
        if not len(lower) or (factor := (upper / lower).min()) <= 1:
            return None
        steps = np.log(np.append(lower, upper) / upper.max()) / np.log(factor)
        is_regular = np.abs(steps - np.rint(steps)).max() < 1e-6
        return cls(float(upper.max()), float(factor)) if is_regular else None

    @np.errstate(all="ignore")
    def rounded_up(self, values: Floats) -> Floats:
        """Return the first step at or above each value."""
        steps = np.ceil(np.log(values.clip(0) / self.anchor) / np.log(self.factor) - 1e-9)
        return self.anchor * self.factor**steps

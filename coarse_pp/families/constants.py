"""Starting values for any family of numbers, from its best fit without predictors."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.families.family import Bounds, Family, Guess, PerParameter, Sample
from coarse_pp.families.links import LINKS

# So many combinations of values are tried, on so many rows.
TRIALS, TRIAL_ROWS = 2000, 25
# The default prior's sd for a parameter after the first, in its units.
PRIOR_SD = 2.5


def stand_ins(lower: Floats, upper: Floats) -> tuple[Floats, Floats]:
    """Return the midpoint and width of each interval, cut to the range that the data span.

    Beyond the least upper end and the greatest lower end, an end might as well be open.
    """
    span = np.sort([upper.min(), lower.max()])
    if not np.isfinite(span).all():
        ends = np.concatenate([lower, upper])
        span = np.quantile(ends[np.isfinite(ends)], [0, 1])
    lower, upper = lower.clip(*span), upper.clip(*span)
    return (lower + upper) / 2, upper - lower


class BestConstants(Guess):
    """The constants of greatest likelihood, searched for from the best of a grid.

    Nothing is known of what the parameters mean, so each tries numbers that are made from the
    outcome's centre and spread. Their maximum does not depend on the outcome's units.
    """

    @np.errstate(all="ignore")
    def __init__(self, family: Family, sample: Sample, floor: float, ceiling: float) -> None:
        sets, shares, offsets = sample.sets, sample.shares, sample.offsets
        self.is_free = np.array([each.size > 0 for each in sample.columns])
        self.is_linked = np.array([each.link != "identity" for each in family.parameters])
        values, widths = stand_ins(sets.lower.clip(floor), sets.upper.clip(max=ceiling))
        order = np.lexsort((sets.upper, sets.lower, values))
        rows = order[
            np.searchsorted(shares[order].cumsum(), np.arange(0.5, TRIAL_ROWS) / TRIAL_ROWS)
        ]
        few = [np.broadcast_to(each, len(values))[rows] for each in offsets]

        natural = np.array([*_candidates(values, widths, shares)])
        axes = [LINKS[each.link].working(natural) for each in family.parameters]
        axes = [
            axis[np.isfinite(axis)] - offset.mean() if is_free else np.zeros(1)
            for axis, offset, is_free in zip(axes, few, self.is_free, strict=True)
        ]
        rng = np.random.default_rng(0)
        grid = np.unique([rng.choice(axis, TRIALS) for axis in axes], axis=1)
        eta = [np.add.outer(*pair).ravel() for pair in zip(grid, few, strict=True)]
        tiled = Bounds(*(np.tile(ends[rows], grid.shape[1]) for ends in (sets.lower, sets.upper)))
        totals = family.rows(tiled, eta)[0].reshape(-1, TRIAL_ROWS).sum(axis=1)
        best = list(grid[:, np.where(np.isfinite(totals), totals, -np.inf).argmax()])

        def units(levels: list[float]) -> Floats:
            return family.widths(sets, list(map(np.add, offsets, levels)), shares)

        free_units = list(units(best) * self.is_free)
        self.levels = sample.best_constants(family, offsets, best, free_units) or best
        self.unit, *self.other_units = units(self.levels)

    def moves(self) -> list[PerParameter]:
        """Move each parameter after the first either way, and past 0 if it may have either sign."""
        sizes = np.where(self.is_linked, 1, np.maximum([0, *self.other_units], np.abs(self.levels)))
        return [side * move for move in np.diag(sizes)[1:][self.is_free[1:]] for side in (-2, 2)]

    def prior_scales(self) -> list[tuple[float, float]]:
        """Scale the priors to each parameter's unit, which for a log or a logit is 1."""
        sizes = np.where(self.is_linked, 1, [self.unit, *self.other_units])
        return list(zip(self.levels, [sizes[0], *PRIOR_SD * sizes[1:]], strict=True))


def _candidates(values: Floats, widths: Floats, shares: Floats) -> Iterator[Any]:
    """Yield numbers that would suit a location, a scale, a rate, a shape or an end of a support."""
    centre = shares @ values
    sd = np.float64(
        math.sqrt(shares @ ((values - centre) ** 2 + widths**2 / 12)) or abs(centre) or 1
    )
    yield from (centre, sd, 1 / centre, 1 / sd, sd**-2, (centre / sd) ** 2, np.log(centre))
    yield from (values.min() - sd, values.max() + sd, -1, 0.1, 0.5, 0.9, 3)

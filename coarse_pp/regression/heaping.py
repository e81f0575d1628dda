"""A regression on heaped reports: how it is posed, and its result."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit

from coarse_pp.data.heaps import MOST_STEPS, Heaps
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Indices
from coarse_pp.errors import DataError, listing, refuse_rows
from coarse_pp.families.heaped import Heaped, share_names
from coarse_pp.families.links import check_fixed
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset
from coarse_pp.regression.answers.information import information_lost
from coarse_pp.regression.answers.reports import replicate_reports
from coarse_pp.regression.hazards.forms import for_rows
from coarse_pp.regression.heap_shares import share_profiles
from coarse_pp.regression.result import RegressionFit
from coarse_pp.regression.specification import Regression
from coarse_pp.results.uncertainty import Uncertainty

# Fixed shares whose sum is this close to 1 leave nothing for the others.
WHOLE = 1e-6
# The standard error of a logit, past which its normal draws stray too far.
VAGUE_LOGIT = 0.5


def heaped_regression(
    family: Univariate, dataset: Dataset, fixed: Any, priors: Any
) -> tuple[Regression, Any]:
    """Order the shares to suit the data and the options. Return also the parameters to fix."""
    family, dataset = for_rows(family, dataset)
    heaps: Heaps = dataset.observed
    names = share_names(heaps.grids)
    held = _fixed_shares(fixed, names, dataset)
    chosen = [name for name in names if isinstance(priors, Mapping) and name in priors]
    if chosen and len({*chosen, *held}) > 1:
        raise DataError(
            "The shares sum to 1, so only one can have a prior of its own, and only if no other is "
            "fixed. The others split the rest."
        )
    # The last share cannot be 0, so it is the one that seems greatest.
    sizes = dict(zip(names, heaps.rough_shares(dataset.weights), strict=True))
    free = [name for name in names if name not in [*held, *chosen]]
    last = max(free, key=sizes.__getitem__) if free else max(held, key=held.__getitem__)
    first = [name for name in dict.fromkeys([*held, *chosen]) if name != last]
    order = [*first, *(name for name in free if name != last), last]
    family = Heaped(family, heaps.grids, tuple(map(names.index, order)), max(len(first), 1))
    if last in held:
        fixed = {name: value for name, value in fixed.items() if name != last}
    return Regression(family, dataset), fixed


def _fixed_shares(fixed: Any, names: list[str], dataset: Dataset) -> dict[str, float]:
    """Check the shares that are fixed, against each other and against the reports."""
    given = {name: fixed[name] for name in names if isinstance(fixed, Mapping) and name in fixed}
    held = check_fixed(given, dict.fromkeys(names, "logit"), dict.fromkeys(names, 0.0))
    total = sum(held.values())
    if abs(total - 1) > WHOLE if len(held) == len(names) else total > 1 - WHOLE:
        raise DataError(
            f"The shares sum to 1, but {listing(held)} are fixed at a total of {total:g}. "
            "For a step that no one uses, fix its share at 0 or leave it out."
        )
    if unused := [name for name in held if not held[name]]:
        is_possible = dataset.observed.behind()[2][~np.isin(names, unused)].any(axis=0)
        why = f"{dataset.outcome} is impossible with {listing(unused)} fixed at 0"
        refuse_rows(~is_possible, why, dataset.frame.index)
    return held


@dataclass(frozen=True, repr=False, eq=False)
class HeapedFit(RegressionFit):
    """A `RegressionFit` of ``heaped(y, 1, 5, 10)``. Its answers describe the true value."""

    @classmethod
    def of(cls, **fields: Any) -> "HeapedFit":
        """Make the result of a fit, with the draws of each vague share normal on its own scale.

        On the logit scale, half of the draws of a share near 0 would be near 1.
        """
        fit = cls(**fields)
        known, values = fit.uncertainty, fit.uncertainty.values.copy()
        for at in fit._vague_shares:
            share = known.estimates[at]
            steps = logit(values[..., at].clip(1e-300, 1 - 1e-16)) - logit(share)
            if known.is_balanced:  # These have not been rounded to 0 or 1.
                steps = (known.white() @ known.root[at]).reshape(steps.shape)
            drawn = np.abs(share + share * (1 - share) * steps)
            values[..., at] = np.abs((drawn + 1) % 2 - 1)  # reflected at both ends
        return replace(fit, uncertainty=replace(known, values=values))

    @property
    def family(self) -> Heaped:
        """The distribution of the true value, with the shares."""
        return self.regression.family  # type: ignore[return-value]

    def replicate(self, draws: int = 1, seed: int | None = None) -> list[Intervals]:
        """Simulate the table again, heaped and truncated as the data were.

        Parameters
        ----------
        draws : int
            How many tables to simulate, each under one draw of the parameters.
        seed : int, optional
            The same seed gives the same tables.

        Returns
        -------
        list of Intervals
            Each has an entry for each person, in the order of the fitted rows. Its ``reports`` are
            the rounded numbers, and its ends hold every true value that may be behind them.
        """
        return replicate_reports(self, draws, seed)

    def information_lost(self) -> pd.Series:
        """Return the share of each parameter's information that heaping took away.

        The shares of the steps are taken as known, since exact data would have none.
        """
        table = self.uncertainty.table
        free = table["free"] & ~table.index.isin(self.regression.vanishing)
        known = replace(self.uncertainty, table=table.assign(free=free))
        return information_lost(replace(self, uncertainty=known))

    @cached_property
    def _shown(self) -> Uncertainty:
        shown = super()._shown
        # A profile of the likelihood would ignore what the user's own prior says of a share.
        if self.method == "nuts" or {*self._prior_record.chosen} & {*self.regression.vanishing}:
            return shown
        return replace(shown, profiles=shown.profiles | share_profiles(self, shown))

    @property
    def _vague_shares(self) -> Indices:
        """The places of the shares whose logits are far from normal around a mode."""
        known = self.uncertainty
        is_vague = np.linalg.norm(known.root, axis=1) > VAGUE_LOGIT
        return np.flatnonzero(is_vague & known.table.index.isin(self.regression.vanishing))

    @property
    def _has_normal_draws(self) -> bool:
        return super()._has_normal_draws and not len(self._vague_shares)

    def _data_lines(self) -> list[str]:
        steps = listing(self.family.grids.labels, MOST_STEPS).replace(" and ", " or ")
        return [*super()._data_lines(), f"Heaps: each value was rounded to a step of {steps}."]

    def _evidence(self) -> dict[str, Any]:
        # The likelihood is that of the reports, as it is for a fit that ignores the heaps.
        return super()._evidence() | {"observed sets": np.asarray(self.dataset.observed.finest())}

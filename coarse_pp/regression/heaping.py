"""A regression on heaped reports: how it is posed, and its result."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coarse_pp.data.heaps import Heaps
from coarse_pp.errors import DataError, listing, refuse_rows
from coarse_pp.families.heaped import Heaped, share_names
from coarse_pp.families.links import check_fixed
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset
from coarse_pp.regression.hazards.forms import for_rows
from coarse_pp.regression.result import RegressionFit
from coarse_pp.regression.specification import Regression

# Fixed shares whose sum is this close to 1 leave nothing for the others.
WHOLE = 1e-6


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
    def of(cls, fields: dict[str, Any]) -> "HeapedFit":
        """Make the result of a fit."""
        return cls(**fields)

    @property
    def family(self) -> Heaped:
        """The distribution of the true value, with the shares."""
        return self.regression.family  # type: ignore[return-value]

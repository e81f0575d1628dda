"""A cure model's distribution, from that of its uncured.

Group effects move only the uncured, so they are averaged by whatever is quickest for that family.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.cure import quantile_with_cure
from coarse_pp.regression.answers.law import LAST_SCORE, Law


@dataclass(frozen=True)
class WithCure(Law):
    """Its values are those of the `template`, a distribution of the uncured, and then the share."""

    template: Law

    @np.errstate(divide="ignore")
    def log_mass(self, lower: Any, upper: Any) -> Floats:
        """Return the log probability of a set."""
        cure = np.where(np.less(lower, upper) & np.isposinf(upper), self.values[-1], 0)
        return np.logaddexp(self._uncured.log_mass(lower, upper) + self._log_share, np.log(cure))

    def log_density(self, value: Any) -> Floats:
        """Return the log density."""
        return self._uncured.log_density(value) + self._log_share

    @np.errstate(all="ignore")
    def restricted_mean(self, at: Any, given: Any = None) -> Floats:
        """Return the mean of the values cut off at `at`, among those above `given`."""
        uncured, past = self._uncured, -np.inf if given is None else given
        share = np.exp(uncured.log_after(past) + self._log_share - self.log_after(past))
        own = uncured.restricted_mean(np.where(np.isposinf(at), 0, at)[()], given)
        return np.where(np.isposinf(at) | (share == 0), at, share * own + (1 - share) * at)

    def around(self, least: Any, greatest: Any) -> tuple[Floats, Floats]:
        """Reach to the last failures, since a cure only delays a quantile."""
        return self._uncured.around(least, max(greatest, LAST_SCORE))

    def _formula(self, log_tail: Floats, is_upper: Mask) -> Floats:
        return quantile_with_cure(log_tail, is_upper, self.values[-1], self._uncured._invert)

    @property
    def _uncured(self) -> Law:
        return replace(self.template, values=self.values[:-1])

    @property
    def _log_share(self) -> Floats:
        return np.log1p(-self.values[-1])

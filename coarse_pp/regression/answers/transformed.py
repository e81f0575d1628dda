"""A spline or a Gompertz family: a standard distribution, on a transformed scale of time.

Group effects are then averaged on that scale, in three numbers however many the spline has.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.gompertz import Gompertz
from coarse_pp.families.splines import Spline
from coarse_pp.regression.answers.interpolation import along_rows
from coarse_pp.regression.answers.law import Law


@dataclass(frozen=True)
class Transformed(Law):
    """Its values are the family's and then the sd of unknown effects.

    Attributes
    ----------
    template : Law
        The standard distribution at some values, with any effects averaged.
    """

    family: Spline | Gompertz
    template: Law
    tolerance: float

    def log_mass(self, lower: Any, upper: Any) -> Floats:
        """Return the log probability of a set."""
        return self._standard.log_mass(self._heights(lower), self._heights(upper))

    def log_density(self, value: Any) -> Floats:
        """Return the log density."""
        heights, log_slopes = self.family.heights(value, self.values[1:-1])
        is_inside = np.isfinite(heights)
        found = self._standard.log_density(np.where(is_inside, heights, 0)) + log_slopes
        return np.where(is_inside, found, -np.inf)

    def quantile(self, share: Any, given: Any = None) -> Floats:
        """Return the least value with this probability or more at or below it, above `given`."""
        if np.ndim(share) > len(self.shape) and np.size(share) == len(share):
            return np.array([self.quantile(each.item(), given) for each in share])
        past = None if given is None or np.all(given <= 0) else self._heights(given)
        return self.family.times(self._standard.quantile(share, past), self.values[1:-1])

    def mean(self) -> Floats:
        """Return the mean."""
        return self.restricted_mean(np.inf)

    @np.errstate(all="ignore")
    def restricted_mean(self, at: Any, given: Any = None) -> Floats:
        """Return the mean of the values cut off at `at`, among those above `given`."""
        if np.ndim(at) or np.ndim(given) or not at > (given or 0):
            return super().restricted_mean(at, given)

        def log_area(*values: Floats) -> Floats:
            return np.log(Law.restricted_mean(replace(self, values=values), at, given))

        return np.exp(along_rows(log_area, *self.values, tolerance=max(self.tolerance, 1e-7)))

    def _formula(self, log_tail: Floats, is_upper: Mask) -> Floats:
        return self.family.times(self._standard._invert(log_tail, is_upper), self.values[1:-1])

    def _heights(self, times: Any) -> Any:
        if not np.ndim(times) and not 0 < times < np.inf:
            return np.inf if times > 0 else -np.inf
        return self.family.heights(times, self.values[1:-1])[0]

    @property
    def _standard(self) -> Law:
        values = [-self.values[0], np.ones(()), self.values[-1]][: len(self.template.values)]
        return replace(self.template, values=values)

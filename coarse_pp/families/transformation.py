"""Models in which a rising function of the time, plus the predictor, has a standard distribution.

The function is the log of the baseline's cumulative hazard, or of its odds. A spline and a step
function differ only in how they give it.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.ops.interval import INTERVAL_OPS, IntervalLogp


class MassDerivatives(NamedTuple):
    """Log masses, with their derivatives in two numbers, a and b.

    Minus the second differential is ``tie * (db - da)**2 + bend_a * da**2 + bend_b * db**2``.
    None of the three is negative, and in this form a narrow interval loses no digits.
    """

    logs: Floats
    slope_a: Floats
    slope_b: Floats
    bend_a: Floats
    bend_b: Floats
    tie: Floats


class Scale(NamedTuple):
    """What the predictor multiplies: the ``"hazard"`` or the ``"odds"``.

    Attributes
    ----------
    log_survival : callable
        Gives the log probability of a greater value.
    """

    name: str
    op: IntervalLogp
    log_survival: Callable[[Floats], Floats]

    def terms(self, a: Floats, b: Floats) -> MassDerivatives:
        """Return the terms of the intervals (a, b]. Where the ends are equal, only `a` counts."""
        return MassDerivatives(*self.op.in_ends(a, b))


@np.errstate(over="ignore")
def _less_exp(z: Floats) -> Floats:
    return -np.exp(z)


def _less_softplus(z: Floats) -> Floats:
    return -np.logaddexp(0, z)


HAZARD = Scale("hazard", IntervalLogp("extreme_value"), _less_exp)
ODDS = Scale("odds", INTERVAL_OPS["logistic"], _less_softplus)

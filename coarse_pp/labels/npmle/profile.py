"""Likelihood-ratio limits for the probability of a set.

One made-up row that lies in the set pulls its probability up, at the least possible cost to the
real rows. So raising that row's weight traces the profile likelihood, with no constrained solver.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri

from coarse_pp.errors import ConvergenceError, require_shares

MOST_TRIES = 60


def allowed_loss(prob: float) -> float:
    """Return the fall in log-likelihood at the ends of an interval of this probability."""
    require_shares(prob=prob)
    return float(chdtri(1, 1 - prob)) / 2


def greatest(pulled: Callable[[float], tuple[float, float]], allowed: float, guess: float) -> float:
    """Return the greatest probability that costs no more than the allowed log-likelihood.

    `pulled` takes the made-up row's weight, and returns the real rows' loss and the set's log
    probability. `guess` is the first weight to try.
    """
    low, high, weight = 0.0, np.inf, guess
    for _ in range(MOST_TRIES):
        loss, log_probability = pulled(weight)
        if loss <= allowed and log_probability > -1e-12:
            return 1.0
        if abs(loss / allowed - 1) < 0.01 or high < low * 1.001:
            # The weight is the slope of the loss in the log probability.
            return float(np.exp(min(log_probability + (allowed - loss) / weight, 0)))
        low, high = (weight, high) if loss < allowed else (low, weight)
        weight *= np.clip(allowed / max(loss, 1e-12), 1e-2, 1e2) ** 0.6
        if (
            low > 0
            and np.isfinite(high)
            and not 0.1 < np.log(weight / low) / np.log(high / low) < 0.9
        ):
            weight = np.sqrt(low * high)
    raise ConvergenceError("The search for an end of the band failed.")

"""Likelihood-ratio limits for the probability of a set.

One made-up row that lies in the set pulls its probability up, at the least possible cost to the
real rows. So raising that row's weight traces the profile likelihood, with no constrained solver.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import chdtri

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, require_shares

MOST_TRIES = 60


def allowed_loss(prob: float) -> float:
    """Return the fall in log-likelihood at the ends of an interval of this probability."""
    require_shares(prob=prob)
    return float(chdtri(1, 1 - prob)) / 2


def greatest(
    refit: Callable[[Floats], Floats], weights: Floats, loglik: float, allowed: float
) -> float:
    """Return the greatest probability that costs no more than the allowed log-likelihood.

    `refit` maps the rows' weights to their log probabilities, with the made-up row last.
    """
    low, high, weight = 0.0, np.inf, 2 + np.sqrt(weights.sum())
    for _ in range(MOST_TRIES):
        found = refit(np.append(weights, weight))
        loss, log_probability = loglik - float(weights @ found[:-1]), found[-1]
        if loss <= allowed and log_probability > -1e-12:
            return 1.0
        if abs(loss / allowed - 1) < 0.01 or high < low * 1.001:
            # The weight is the slope of the loss in the log probability.
            return float(np.exp(min(log_probability + (allowed - loss) / weight, 0)))
        low, high = (weight, high) if loss < allowed else (low, weight)
        weight *= np.clip(allowed / max(loss, 1e-12), 1e-2, 1e2) ** 0.6
        if low > 0 and high < np.inf and not 0.1 < np.log(weight / low) / np.log(high / low) < 0.9:
            weight = np.sqrt(low * high)
    raise ConvergenceError("The search for an end of the band failed.")

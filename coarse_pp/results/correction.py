"""Importance weights that turn draws from a normal approximation into the posterior's."""

import numpy as np
from scipy.special import logsumexp

from coarse_pp.data.types import Floats
from coarse_pp.inference.target import Parameters
from coarse_pp.results.uncertainty import Uncertainty

# Weights that leave fewer effective draws than this add more noise than they remove bias.
LEAST_SHARE = 0.1


def posterior_log_weights(uncertainty: Uncertainty, log_likelihood: Floats) -> Floats | None:
    """Return a log weight for each draw, or None if weights would be unreliable.

    `log_likelihood` is each draw's total. With no prior, one is taken that is flat on the scale
    of the approximation, such as that of log sigma.
    """
    free = uncertainty.table["free"].to_numpy()
    table, values = uncertainty.table[free], uncertainty.values[..., free]
    draws, size = len(log_likelihood), len(table)
    is_clipped = np.any(
        (values <= table["least"].to_numpy()) | (values >= table["greatest"].to_numpy())
    )
    if is_clipped or not 0 < size**2 < draws:
        return None
    linked = Parameters.plain(list(table.index), list(table["link"]))
    working = linked.unlinked(values.reshape(draws, size))
    # A draw's leverage is its squared distance from the centre, in the draws' own covariance.
    leverage = np.sum(np.linalg.qr(working - working.mean(axis=0))[0] ** 2, axis=1)
    log_weights = log_likelihood + draws * leverage / 2
    if uncertainty.log_prior is not None:
        log_weights += uncertainty.log_prior.ravel() + linked.stretch(working)[0].sum(axis=1)
    if not np.isfinite(log_weights).all():
        return None
    log_weights -= logsumexp(log_weights)
    return log_weights if np.exp(-logsumexp(2 * log_weights)) > LEAST_SHARE * draws else None

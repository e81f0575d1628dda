"""How much the prior and the data each move the estimates."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import softmax

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.results.scores import LEAST_DRAWS
from coarse_pp.results.uncertainty import Uncertainty

# The threshold and the powers that Kallioinen et al. (2024) advise, and ArviZ uses.
THRESHOLD, POWERS = 0.05, (0.99, 1.01)


def prior_sensitivity(uncertainty: Uncertainty, loglik: Callable[[], Floats]) -> pd.DataFrame:
    """Power-scale the prior and each draw's `loglik`, and diagnose each free parameter."""
    if uncertainty.log_prior is None:
        raise DataError("This fit used no priors. Fit with method='nuts' or 'map' to check them.")
    if (draws := uncertainty.log_prior.size) < LEAST_DRAWS:
        raise DataError(f"This check needs at least {LEAST_DRAWS} draws in all, not {draws}.")
    values = uncertainty.values[..., uncertainty.table["free"].to_numpy()]
    prior = _sensitivity(values, uncertainty.log_prior.ravel())
    likelihood = _sensitivity(values, loglik())
    diagnosis = np.select(
        [prior < THRESHOLD, likelihood >= THRESHOLD],
        ["✓", "potential prior-data conflict"],
        "potential strong prior / weak likelihood",
    )
    columns = {"prior": prior, "likelihood": likelihood, "diagnosis": diagnosis}
    return pd.DataFrame(columns, index=uncertainty.free)


def _sensitivity(values: Floats, log_density: Floats) -> Floats:
    """Return how far each parameter's draws move when a density is raised to a power near 1."""
    from arviz_stats.base import array_stats

    if not np.isfinite(log_density).all():
        raise DataError(
            "Some draws have no density, so this check cannot be made. Use method='nuts'."
        )
    # ArviZ cannot smooth weights that are level at either end, as those of a flat prior are.
    scaled = log_density - log_density.max() + np.linspace(0, 1e-8, len(log_density))
    with np.errstate(all="ignore"):
        logs = [array_stats.power_scale_lw(scaled, alpha=power) for power in POWERS]
        draws = np.moveaxis(values, -1, 0)
        low, high = (
            np.broadcast_to(softmax(w).reshape(draws.shape[1:]), draws.shape) for w in logs
        )
        return array_stats.power_scale_sense(draws, low, high, *POWERS)

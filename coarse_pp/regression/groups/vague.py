"""Profiles in closed form, for the vague sds of a table that is too large to walk along them.

Wald's interval for the log of such an sd excludes 0 and reaches far too high. But the variance,
plus the sampling variance of one group's effect, is nearly a multiple of a chi-squared variable.
"""

import numpy as np
from scipy.special import chdtrc, chdtri, ndtr, ndtri

from coarse_pp.data.types import Floats
from coarse_pp.inference.profile import Profile
from coarse_pp.regression.groups.spread import Spread

# Standard errors in the log of an sd: Wald's interval fails, and the variance is within two of 0.
SKEWED, NEAR_ZERO = 0.1, 0.25
FARTHEST, NODES = 3.5, 30


def vague_profiles(
    spread: Spread, names: list[str], working: Floats, errors: Floats
) -> dict[str, Profile]:
    """Describe a spread's vague sds and their correlations, from every row's value and error."""
    places, found = [*map(names.index, spread.sd_names)], {}
    df, own = max(len(spread.grouping.levels) - 1, 2), errors[places]
    for at in np.compress(own > SKEWED, places).tolist():
        found[names[at]] = _of_sd(working, at, errors[at], df)
    for name, pair in zip(spread.correlation_names, spread.pairs, strict=True):
        if (error := own[[*pair]].max()) > NEAR_ZERO and errors[at := names.index(name)] > 0:
            # An sd of 0 goes with any correlation, so none fits worse than that does.
            roots = np.linspace(-0.9, 0.9, NODES) / (2 * error)
            values = working[at] + errors[at] * np.arctanh(2 * error * roots) / (2 * error)
            found[name] = _profile(working, at, values, roots, (1, 1))
    return found


def _of_sd(working: Floats, at: int, error: float, df: int) -> Profile:
    # In units of the estimated variance
    total, median = max(error * np.sqrt(2 * df), 1 + 1e-9), chdtri(df, 0.5)
    at_zero = ndtri(chdtrc(df, median * total / (total - 1)))
    roots = np.linspace(max(at_zero + 0.01, -FARTHEST), FARTHEST, NODES)
    variances = 1 + total * (median / chdtri(df, ndtr(roots)) - 1)
    values = working[at] + np.log(variances) / 2
    return _profile(working, at, values, roots, (int(at_zero > -FARTHEST), 0))


def _profile(
    working: Floats, at: int, values: Floats, roots: Floats, open_ends: tuple[int, int]
) -> Profile:
    path = np.repeat(working[:, None], NODES, axis=1)
    path[at] = values
    table = np.vstack([values, roots, roots, np.zeros(NODES), path])
    return Profile.of(np.pad(table, [(0, 0), open_ends], constant_values=(-np.inf, np.inf)))

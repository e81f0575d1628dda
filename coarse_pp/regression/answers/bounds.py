"""What the sets alone say of a sample's mean and quantiles."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.types import Floats
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.progress import shows_progress


@shows_progress
def bounds(
    observed: Intervals,
    weights: ArrayLike | None = None,
    quantiles: ArrayLike = (0.25, 0.5, 0.75),
    *,
    floor: float = -np.inf,
    ceiling: float = np.inf,
) -> pd.DataFrame:
    """Bound the mean and quantiles of the true values, assuming only that each is in its set.

    The bounds describe this sample: they carry no sampling error.

    Parameters
    ----------
    observed : Intervals
        The sets.
    weights : array_like, optional
        How many people each row stands for.
    quantiles : float or sequence of float
        Probabilities between 0 and 1. A quantile is the least value with at least that share of
        the people at or below it.
    floor, ceiling : float
        The least possible value, such as 0 for a concentration, and the greatest.

    Returns
    -------
    DataFrame
        ``lower`` and ``upper``, for the rows ``mean``, ``25%`` and so on. An end that the sets
        leave open is infinite.

    Examples
    --------
    >>> cp.bounds(cp.Intervals([0, 2, 4], [2, 4, 9]), quantiles=0.5)
          lower  upper
    mean    2.0    5.0
    50%     2.0    4.0
    """
    if not isinstance(observed, Intervals):
        raise DataError(f"observed must be cp.Intervals, not {type(observed).__name__}.")
    levels = as_floats(quantiles, "quantiles").ravel()
    if not np.all((levels > 0) & (levels < 1)):
        raise DataError(f"quantiles must lie between 0 and 1, such as 0.5, not {quantiles!r}.")
    counts = read_weights(weights, len(observed), require_some=True)
    used = counts > 0
    refuse_rows(used & (observed.upper < floor), f"the set lies below the floor of {floor:g}")
    refuse_rows(used & (observed.lower > ceiling), f"the set lies above the ceiling of {ceiling:g}")
    ends = {"lower": observed.lower.clip(floor), "upper": observed.upper.clip(max=ceiling)}
    return pd.DataFrame(
        {side: _describe(end[used], counts[used], levels) for side, end in ends.items()},
        ["mean", *(f"{100 * level:.10g}%" for level in levels)],
    )


def _describe(values: Floats, counts: Floats, levels: Floats) -> list[float]:
    quantiles = np.quantile(values, levels, weights=counts, method="inverted_cdf")
    return [np.average(values, weights=counts), *quantiles]

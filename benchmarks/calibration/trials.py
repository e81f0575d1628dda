"""One simulated table, fitted, with a record of whatever the fit raised or warned of."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import coarse_pp as cp
from benchmarks.calibration.models import Floats, Model

# As many as a user's four chains have in all.
MOST_DRAWS = 4000


@dataclass
class Trial:
    """What came of one replication.

    Attributes
    ----------
    results : dict
        By quantity: the true value's rank, or whether its interval held it. Empty after a refusal.
    widths : dict
        By quantity: the width of its interval.
    refusal : str
        The library's error, if it gave no estimate.
    warnings : list of str
        What it warned of.
    effective : float
        The least effective sample size of any quantity, if the draws are from NUTS.
    """

    results: dict[str, int] = field(default_factory=dict)
    widths: dict[str, float] = field(default_factory=dict)
    refusal: str = ""
    warnings: list[str] = field(default_factory=list)
    effective: float = np.nan

    def fit(self, model: Model, table: pd.DataFrame, **options: Any) -> Any:
        """Return the fit, or None if it is refused. Any other error is a fault, and is raised."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                return model.fit(table, chains=1, progressbar=False, **options)
            except (cp.NoEstimateError, cp.ConvergenceError, cp.DataError) as error:
                self.refusal = f"{type(error).__name__}: {error}"
                return None
            finally:
                self.warnings = [str(each.message) for each in caught]


def lengths(first: int) -> list[int]:
    """Return the lengths of chain to try, until one has enough effective draws."""
    return [first, 4 * first, MOST_DRAWS]


def least_effective(draws: dict[str, Floats]) -> float:
    """Return the least bulk effective sample size, of draws shaped (chains, draws)."""
    return float(array_stats.ess(np.array(list(draws.values())), method="bulk").min())

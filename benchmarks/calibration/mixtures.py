"""Mixtures of two distributions of one family, with the quantiles and the cut-off between them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.optimize import brentq

import coarse_pp as cp
from benchmarks.calibration.jobs import Held
from benchmarks.calibration.models import Mixture, Values

_SCIPY = {
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "weibull": lambda mu, sigma: stats.weibull_min(1 / sigma, scale=np.exp(mu)),
}


@dataclass(frozen=True)
class TwoOfAFamily(Mixture):
    """Two positive components. `share` names the quantile of the lower one that is checked."""

    family: str
    share: float

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit_mixture` with a response."""
        return cp.fit_mixture("interval(lower, upper)", table, 2, family=self.family, **options)

    def predictions(self, values: Values, fit: Any) -> Held:
        """Estimate the quantile, and the value at which the two are equally likely."""
        (low, high), weight = self._components(values), values["component0:weight"]
        crossing = brentq(
            lambda x: weight * low.pdf(x) - (1 - weight) * high.pdf(x), low.median(), high.median()
        )
        asked = {
            f"component0's {self.share:.0%} quantile": (
                fit.quantile(self.share, 0),
                low.ppf(self.share),
            ),
            "crossing": (fit.crossing(), crossing),
        }
        return {
            name: (table["lower"].item(), true, table["upper"].item())
            for name, (table, true) in asked.items()
        }

    def _components(self, values: Values) -> list[Any]:
        names = [(f"component{at}:mu", f"component{at}:sigma") for at in range(2)]
        return [_SCIPY[self.family](values[mu], values[sigma]) for mu, sigma in names]

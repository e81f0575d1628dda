"""Delays between an exposure in a window of days and a day of onset, and the usual shortcuts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import special, stats

import coarse_pp as cp
from benchmarks.calibration.jobs import Held, around
from benchmarks.calibration.models import Floats, Model, Values

# A lognormal delay must be positive, so the least difference of midpoints is half a day.
SHORTCUTS = {
    "the plain interval": "interval(onset - late, onset + 1 - early) ~ 1",
    "midpoints": "maximum(onset + 0.5 - (early + late) / 2, 0.5) ~ 1",
}
# Exposures happen over so many days.
DAYS = 40


@dataclass(frozen=True)
class Incubation(Model):
    """Lognormal delays, from exposure windows of 1 to `widest` days.

    With a `growth` rate the epidemic grows, and only the onsets within its `DAYS` are seen.
    """

    rows: int
    widest: int
    growth: float = 0.0

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Draw the exposure first, and then the cell that holds it in a grid of its own."""
        size, cutoff = 30 * self.rows, DAYS if self.growth else np.inf
        exposure = DAYS * rng.random(size)
        if self.growth:
            exposure = np.log1p(exposure / DAYS * np.expm1(self.growth * DAYS)) / self.growth
        onset = np.floor(exposure + rng.lognormal(values["Intercept"], values["sigma"], size))
        width = rng.integers(1, self.widest + 1, size)
        early = np.floor(exposure) - rng.integers(width)
        table = pd.DataFrame({"early": early, "late": early + width, "onset": onset})
        return table[onset < cutoff].head(self.rows).reset_index(drop=True)

    @np.errstate(divide="ignore")
    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Average over the exposure, with nodes in each of its days."""
        early, late, onset = table[["early", "late", "onset"]].to_numpy().T
        law, seen, whole = stats.lognorm(values["sigma"], scale=np.exp(values["Intercept"])), 0, 0
        for day in range(self.widest):
            for node, weight in zip(*special.roots_sh_legendre(16), strict=True):
                at = early + day + node
                share = weight * (at < late) * np.exp(self.growth * at)
                seen += share * (law.sf(onset - at) - law.sf(onset + 1 - at))
                whole += share * (law.cdf(DAYS - at) if self.growth else 1)
        return np.log(seen / whole)

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit`."""
        formula = f"delay(early, late, onset, onset + 1, growth={self.growth}) ~ 1"
        options["truncation"] = (None, DAYS) if self.growth else None
        return cp.fit(formula, table, family="lognormal", **options)

    def predictions(self, values: Values, fit: Any) -> Held:
        """Ask for the 95th percentile, which sets the length of a quarantine."""
        truth = np.exp(values["Intercept"] + values["sigma"] * stats.norm.ppf(0.95))
        return {"95th percentile": around(fit.average("quantile", 0.95), truth)}

    def shortcut(self, values: Values, table: pd.DataFrame) -> Held:
        """Ask the same of each shortcut, neither of which allows for growth or truncation."""
        found = {}
        for name, formula in SHORTCUTS.items():
            fit = cp.fit(formula, table, family="lognormal", method="mle")
            (found[f"95th percentile, from {name}"],) = self.predictions(values, fit).values()
        return found

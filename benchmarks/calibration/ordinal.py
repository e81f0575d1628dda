"""Ordered answers, some of them given only as a range."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.special import expit

import coarse_pp as cp
from benchmarks.calibration.jobs import Held
from benchmarks.calibration.models import Floats, Model, Values

LEVELS = np.arange(1, 6)
CUTS = [f"cut[{level}|{level + 1}]" for level in LEVELS[:-1]]
TOP, ROW = "share at the top level", pd.DataFrame({"x": [1.0]})
# The first and the last level that each form reports for each true one.
FORMS = np.array(
    [
        [(1, 1), (2, 2), (3, 3), (4, 4), (5, 5)],
        [(1, 2), (1, 2), (3, 3), (4, 5), (4, 5)],
        [(1, 1), (2, 4), (2, 4), (2, 4), (5, 5)],
    ]
)


@dataclass(frozen=True)
class Ratings(Model):
    """Five levels under proportional odds. Each row gets one of the first few `forms`."""

    rows: int
    forms: int = len(FORMS)
    groups: int = 0

    def simulate(self, values: Values, rng: Generator) -> pd.DataFrame:
        """Cut a logistic number into levels."""
        table = pd.DataFrame({"x": rng.normal(size=self.rows)})
        latent = values["x"] * table["x"] + rng.logistic(size=self.rows)
        if self.groups:
            table["group"] = np.arange(self.rows) % self.groups
            latent += rng.normal(0, values["sd(group)"], self.groups)[table["group"]]
        levels = np.searchsorted([values[name] for name in CUTS], latent)
        table[["lower", "upper"]] = FORMS[rng.integers(self.forms, size=self.rows), levels]
        return table

    def log_masses(self, values: Values, table: pd.DataFrame) -> Floats:
        """Score each row's range, without any group effect."""
        below = [expit(values[name] - values["x"] * table["x"].to_numpy()) for name in CUTS]
        chances = np.diff(np.stack(below, axis=-1), prepend=0, append=1)
        lower, upper = table[["lower", "upper"]].to_numpy().T[..., None]
        return np.log(np.sum(chances * ((lower <= LEVELS) & (upper >= LEVELS)), axis=-1))

    def fit(self, table: pd.DataFrame, **options: Any) -> Any:
        """Call `cp.fit`."""
        formula = "interval(lower, upper) ~ x" + " + (1 | group)" * bool(self.groups)
        return cp.fit(formula, table, family=cp.families.ordinal(levels=LEVELS), **options)

    def predictions(self, values: Values, fit: Any) -> Held:
        """Predict the top level's probability where x is 1, over all groups."""
        return self._top(values, fit.predict(ROW, at=5))

    def shortcut(self, values: Values, table: pd.DataFrame) -> Held:
        """Take the middle of each range, rounded up, for an exact answer."""
        middles = (table["lower"] + table["upper"] + 1) // 2
        fit = self.fit(table.assign(lower=middles, upper=middles), method="mle")
        rows = fit.summary().reindex(list(values))
        held = {name: (rows["lower"][name], values[name], rows["upper"][name]) for name in values}
        return held | self.predictions(values, fit)

    def _top(self, values: Values, predicted: pd.DataFrame) -> Held:
        nodes, weights = np.polynomial.hermite_e.hermegauss(40)
        shares = expit(values["x"] + values.get("sd(group)", 0) * nodes - values[CUTS[-1]])
        true = np.average(shares, weights=weights)
        return {TOP: (predicted["lower"].item(), true, predicted["upper"].item())}


class ScoredRatings(Ratings):
    """The same, with another shortcut."""

    def shortcut(self, values: Values, table: pd.DataFrame) -> Held:
        """Regress the levels as numbers, and take the normal's share above 4.5."""
        fit = cp.fit("lower ~ x", table, family="normal", method="mle")
        return self._top(values, fit.predict(ROW, "survival", 4.5))

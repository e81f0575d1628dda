"""Correlated slopes on a column that lies far from 0, restated about that column's mean.

The intercept's sd at 0 and its correlations then nearly cancel the slopes' sds. Were each drawn
from its own profile, they would not cancel, and the groups would seem to differ far too much.
"""

from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, ndtr

from coarse_pp.data.types import Floats
from coarse_pp.inference.coordinates import correlation_matrix, standardised
from coarse_pp.regression.groups.spread import Spread
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import normal_scores
from coarse_pp.results.uncertainty import Uncertainty

# A column is far from 0 if, over that distance, slopes move by this share of the intercept's sd.
FAR = 0.7


@dataclass(frozen=True, eq=False)
class Centring:
    """The `means` of the columns of some spreads, by each spread's position."""

    original: Regression
    means: dict[int, Floats]

    @classmethod
    def of(cls, regression: Regression, known: Uncertainty, fixed: Collection[str]) -> "Centring":
        """Choose the spreads that need it, unless the user has fixed what it would change."""
        found, plausible = {}, dict(zip(regression.names, known.limits(np.ones(1))[0], strict=True))
        for at, spread in enumerate(regression.spreads):
            design = spread.grouping.design
            if spread.pairs and design.names[0] == "Intercept" and not {*_moved(spread)} & {*fixed}:
                means = np.append(
                    0, np.average(design.matrix[:, 1:], 0, regression.dataset.weights)
                )
                centred = cls(regression, {at: means}).values(known.estimates[None])[0]
                moves = np.nan_to_num(means * [plausible[name] for name in spread.sd_names])
                if np.abs(moves).max() > FAR * centred[regression.names.index(spread.names[0])]:
                    found[at] = means
        return cls(regression, found)

    @property
    def regression(self) -> Regression:
        """The regression, with spreads whose columns are centred."""
        centred, spreads = copy(self.original), list(self.original.spreads)
        for at, means in self.means.items():
            grouping = spreads[at].grouping
            design = replace(grouping.design, matrix=grouping.design.matrix - means)
            spreads[at] = replace(spreads[at], grouping=replace(grouping, design=design))
        vars(centred)["spreads"] = spreads
        return centred

    def restate(self, known: Uncertainty, values: Floats) -> tuple[Uncertainty, Floats]:
        """Return the estimates and the draws about the means, where some rows have no profile."""
        estimates, values = self.values(known.estimates[None])[0], self.values(values)
        profiles = dict(known.profiles)
        for spread in (self.original.spreads[at] for at in self.means):
            at, count = self.original.names.index(spread.names[0]), len(spread.grouping.levels)
            if spread.names[0] in profiles:  # The skew that so few exact effects would give an sd
                scores = normal_scores(values[:, at])
                exact = np.sqrt(count / chdtri(max(count - 2, 1), ndtr(scores)))
                values[:, at] += estimates[at] * (exact - 1 - scores / np.sqrt(2 * count)).clip(0)
            profiles = {name: each for name, each in profiles.items() if name not in _moved(spread)}
        return replace(
            known, table=known.table.assign(estimate=estimates), profiles=profiles
        ), values

    def values(self, values: Floats, sign: int = 1) -> Floats:
        """Move the intercepts of these draws to the means, or with a `sign` of -1 back to 0."""
        values = values.copy()
        for at, means in self.means.items():
            spread, size = self.original.spreads[at], len(means)
            places = [*map(self.original.names.index, spread.names)]
            (sds, own), shift = np.split(values[:, places], [size], axis=1), np.eye(size)
            shift[0] += sign * means
            cov = correlation_matrix(own, size) * sds[:, None] * sds[..., None]
            sds, matrices = standardised(shift @ cov @ shift.T)
            firsts = matrices[:, 0, 1:]
            values[:, places[0]] = sds[:, 0]
            # What was a perfect correlation stays one, in spite of rounding.
            is_sure = (np.abs(own[:, : size - 1]) == 1) & (size == 2)
            values[:, places[size : 2 * size - 1]] = np.where(is_sure, np.sign(firsts), firsts)
        return values

    def move_back(self, effects: list[Floats]) -> None:
        """Move the intercepts among each spread's effects from the means to 0."""
        for at, means in self.means.items():
            effects[at][..., 0] -= effects[at] @ means


def _moved(spread: Spread) -> list[str]:
    """List the rows that depend on where the intercept is."""
    return spread.sd_names[:1] + spread.correlation_names[: len(spread.sd_names) - 1]

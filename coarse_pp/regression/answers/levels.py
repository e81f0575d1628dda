"""The probabilities of an ordinal answer's levels, and what follows from them."""

from copy import copy
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.levels import Levels
from coarse_pp.data.taxonomy import is_collection
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, choice, listing, require_shares
from coarse_pp.families.cumulative import Ordinal
from coarse_pp.families.links import Range
from coarse_pp.regression.answers.question import Question
from coarse_pp.results.propagation import Nature

PROBABILITIES = ["probability", "cdf", "survival", "at_least"]
KINDS = [*PROBABILITIES, "mean", "median", "quantile", "linear"]
SYNONYMS = {"cumulative": "cdf", "at_most": "cdf"}
# The trapezoid rule over group effects, for an estimate and for each draw: its step, in units of
# the lesser of their sd and sigma, and its reach in sds.
STEPS, REACHES, MOST_NODES = (0.4, 0.9), (6.5, 4.5), (801, 61)


class LevelChances(Question):
    """What is asked of an ordinal fit. A probability's points are levels, or runs of them."""

    def __init__(self, family: Ordinal, kind: str, at: Any, given: Any) -> None:
        self.name = choice("kind", SYNONYMS.get(str(kind).lower(), kind), KINDS)
        self.family, self.columns, self.is_smoothed = family, {}, False
        if given is not None:
            raise DataError("given= does not apply to an ordinal fit. Leave it out.")
        if at is not None and self.name in ("mean", "median", "linear"):
            raise DataError(f"at= does not apply to kind={self.name!r}. Leave it out.")
        self.at = list(at) if is_collection(at) else [at]
        if not self.at:
            raise DataError("at= is empty.")
        self.first = self.last = np.arange(len(family.levels))
        if self.name in PROBABILITIES:
            self._choose_runs(at)
        elif self.name == "quantile":
            for each in self.at:
                require_shares(at=each)
            self.points = pd.Index(self.at, name="at") if is_collection(at) else None
        else:
            self.at = [0.5]

    def _choose_runs(self, at: Any) -> None:
        levels, name = list(self.family.levels), self.name
        if at is None:  # A probability that is 0 or 1 by definition is left out.
            self.at = levels[name == "at_least" : len(levels) - (name in ("cdf", "survival"))]
        runs = list(map(Levels(levels).run, self.at))
        if unknown := [
            each for each, run in zip(self.at, runs, strict=True) if isinstance(run, str)
        ]:
            raise DataError(
                f"at= takes levels, or ranges of them such as a|b, unlike {unknown[0]!r}. The "
                f"levels are {listing(map(repr, levels), 12)}."
            )
        first, last = np.array(runs).T
        self.at = [
            each if a < b else levels[a] for each, a, b in zip(self.at, first, last, strict=True)
        ]
        least, greatest = 0 * first, 0 * last + len(levels) - 1
        self.first, self.last = {
            "probability": (first, last),
            "cdf": (least, last),
            "survival": (last + 1, greatest),
            "at_least": (first, greatest),
        }[name]
        if at is None or is_collection(at):
            self.points = pd.Index(self.at, name="level")

    def about(self, outcome: str) -> dict[str, Any]:
        """Add the one level or probability that was asked for."""
        is_single = self.points is None and self.name in (*PROBABILITIES, "quantile")
        return super().about(outcome) | ({"at": str(self.at[0])} if is_single else {})

    def nature(self) -> Nature:
        """Describe the values."""
        if self.name in PROBABILITIES:
            return Nature(Range(0, 1))
        if self.name == "linear":
            return Nature()
        is_smooth, (low, high) = (
            self.name == "mean" or self.is_smoothed,
            self.family.scores[[0, -1]],
        )
        return Nature(Range(low, high + self.is_smoothed), is_smooth, is_heavy=not is_smooth)

    def smoothed(self) -> "LevelChances":
        """Add to a quantile the share of its level that lies below it."""
        if np.any(np.diff(self.family.scores) != 1):
            raise DataError(
                "Under a survey design, a quantile needs levels that are 1 apart. Ask for "
                "kind='cdf'."
            )
        smooth = copy(self)
        smooth.is_smoothed = True
        return smooth

    def of_rows(self, predictors: list[Floats], is_rough: bool, **by_row: Floats) -> Floats:
        """Return each row's values, with any unknown group effects integrated out."""
        if self.name == "linear":
            return predictors[0][..., None]
        return self._feature(self._chances(predictors, is_rough))

    def of_population(self, predictors: list[Floats], shares: Floats, is_rough: bool) -> Floats:
        """Return the values of the rows' average probabilities."""
        if self.name == "linear":
            raise DataError("An ordinal fit gives kind='linear' only for rows, by predict.")
        return self._feature((shares[:, None] @ self._chances(predictors, is_rough))[:, 0])

    def _chances(self, predictors: list[Floats], is_rough: bool) -> Floats:
        *eta, sd = predictors
        mu, *others = values = self.family.natural(eta)
        if not sd.any():
            return self.family.chances(self.first, self.last, values)
        reach, ratio = REACHES[is_rough], max(np.max(sd / self.family.sigma(values)), 1)
        count = min(int(2 * reach * ratio / STEPS[is_rough]) + 2, MOST_NODES[is_rough])
        nodes = np.linspace(-reach, reach, count)
        weights = np.exp(-(nodes**2) / 2)
        terms = (
            weight * self.family.chances(self.first, self.last, [mu + sd * node, *others])
            for node, weight in zip(nodes, weights / weights.sum(), strict=True)
        )
        return reduce(np.add, terms)

    def _feature(self, chances: Floats) -> Floats:
        scores = self.family.scores
        if self.name in PROBABILITIES:
            return np.minimum(chances, 1)
        if self.name == "mean":
            return chances @ scores[:, None]
        below, shares = chances.cumsum(axis=-1), np.array(self.at, float)
        places = np.sum(below[..., :-1, None] < shares, axis=-2)
        if not self.is_smoothed:
            return scores[places]
        top, own = (np.take_along_axis(each, places, -1) for each in (below, chances))
        return scores[places] + 1 - (top - shares) / own

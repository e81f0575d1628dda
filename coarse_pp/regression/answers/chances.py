"""The probability of each label, for a row or for a population."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.families.categorical import Categorical
from coarse_pp.families.links import Range
from coarse_pp.regression.answers.question import Question
from coarse_pp.results.draws import blocks
from coarse_pp.results.propagation import Nature

# Quasi-random points at which group effects are averaged: for an estimate, and for each draw.
POINTS_FOR_ESTIMATES, POINTS_FOR_DRAWS = 4096, 64


class Chances(Question):
    """The only question that a fit of labels answers. Its points are the labels."""

    name = "probability"

    def __init__(self, family: Categorical, kind: str, at: Any, given: Any) -> None:
        if str(kind).lower() != self.name:
            raise DataError(f"A fit of labels predicts only kind='probability', not {kind!r}.")
        if at is not None or given is not None:
            raise DataError("at= and given= do not apply to a fit of labels. Leave them out.")
        self.family, self.points, self.columns = family, pd.Index(family.labels, name="label"), {}

    def nature(self) -> Nature:
        """Describe a probability."""
        return Nature(Range(0, 1))

    def of_rows(self, predictors: list[Floats], is_rough: bool, **by_row: Floats) -> Floats:
        """Return each row's probabilities, with any unknown group effects integrated out."""
        leads = self.family.leads
        if not any(each.any() for each in predictors[leads:]):
            # Sums along the first axis are several times as quick.
            odds = np.array(np.broadcast_arrays(0.0, *predictors[:leads]))
            np.exp(np.subtract(odds, odds.max(axis=0), out=odds), out=odds)
            return np.moveaxis(np.divide(odds, odds.sum(axis=0), out=odds), 0, -1)
        logits, sds = map(self.family.logits, (predictors[:leads], predictors[leads:]))
        from scipy.stats import qmc  # slow to import

        # The centres of a Sobol' net's cells, each with its mirror image.
        points, total = (
            POINTS_FOR_DRAWS if is_rough else POINTS_FOR_ESTIMATES,
            np.zeros(logits.shape),
        )
        net = qmc.Sobol(leads + 1, scramble=False).random(points // 2) + 1 / points
        for some in blocks(points, logits.size):
            scores = ndtri(np.vstack([net, 1 - net])[some, None, None])
            total += softmax(logits + sds * scores, axis=-1).sum(axis=0)
        return total / points

    def of_population(self, predictors: list[Floats], shares: Floats, is_rough: bool) -> Floats:
        """Average the rows' probabilities."""
        return (shares[:, None] @ self.of_rows(predictors, is_rough))[:, 0]

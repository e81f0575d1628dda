"""The log-likelihood of label sets, over internal coordinates."""

from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy.special import softmax

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats, Rows
from coarse_pp.errors import NoEstimateError
from coarse_pp.inference.coordinates import slices
from coarse_pp.inference.newton import maximise
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Parameters
from coarse_pp.kernels.sets import set_log_mass
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.categorical.specification import Multinomial
from coarse_pp.regression.leverage import Climb, earned_trust, least_trust, trusting
from coarse_pp.regression.priors import INTERCEPT_SPREAD, SLOPE_SPREAD, around
from coarse_pp.regression.specification import ALL

# Pairs of opposed starts, and how far they put a row's logits from 0.
START_PAIRS, START_SPREAD = 4, 2.0


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A target whose point holds the coordinates of each label's basis, end to end.

    `pilot` is where the search ended that settled how far to trust extreme rows, if one was needed.
    """

    sets: LabelSets
    weights: Floats
    bases: list[Basis]
    pilot: Floats | None = None

    @classmethod
    def of(cls, model: Multinomial, fixed: Mapping[str, float]) -> "Likelihood":
        """Merge the rows that repeat, and put them in an order that the table's does not affect."""
        dataset = model.dataset
        keys = pd.DataFrame(np.column_stack([dataset.mean.matrix, dataset.observed.merged()[2]]))
        kinds = keys.groupby(list(keys.columns)).ngroup().to_numpy()
        rows = np.unique(kinds, return_index=True)[1]
        weights = np.bincount(kinds, dataset.weights)
        least = least_trust(dataset.mean.matrix[rows], weights)
        if least.min() == 1:
            return cls.of_rows(model, fixed, weights, rows)

        def climb(trust: Floats, last: Climb[Likelihood] | None) -> Climb[Likelihood]:
            placed = cls.of_rows(model, fixed, weights, rows, trust)
            for basis in placed.bases:
                basis.resist(weights, least)
            point = np.zeros(placed.size)
            if last:
                pairs = zip(placed.bases, last.placed.logits(last.mode.point).T[1:], strict=True)
                point = np.concatenate([basis.project(at - basis.base) for basis, at in pairs])
            mode = maximise(placed, point)
            chances = softmax(placed.logits(mode.point), axis=1)
            earned = [earned_trust(p * (1 - p), weights, least) for p in chances.T]
            pilot = mode.point if mode.converged else None
            return Climb(replace(placed, pilot=pilot), mode, np.min(earned, axis=0))

        return trusting(climb, least).placed

    @classmethod
    def of_rows(
        cls,
        model: Multinomial,
        fixed: Mapping[str, float],
        weights: Floats,
        rows: Rows = ALL,
        trust: Floats | float = 1.0,
    ) -> "Likelihood":
        """Take some rows, with these weights, and this trust in the sense of `leverage`."""
        sets, matrix = model.dataset.observed[rows], model.dataset.mean.matrix[rows]
        telling = trust * weights * (sets.sizes < len(model.labels))
        if not telling.any():
            raise NoEstimateError("Every row allows every label, so the data say nothing.")
        bases, by_held = [], {}
        for whole in model.predictors:
            predictor = whole._replace(matrix=matrix, offset=whole.offset[rows])
            # Labels with the same values held still share their columns.
            held = tuple(fixed.get(name) for name in predictor.names)
            if held not in by_held:
                by_held[held] = Basis(predictor, fixed, telling)
            bases.append(copy(by_held[held]))
            bases[-1].predictor = predictor
        return cls(sets, weights, bases)

    @cached_property
    def parts(self) -> list[slice]:
        """Where each basis has its coordinates."""
        return slices(basis.size for basis in self.bases)

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return self.parts[-1].stop

    @cached_property
    def parameters(self) -> Parameters:
        """The rows of the summary."""
        return Parameters.join([basis.parameters() for basis in self.bases])

    def logits(self, point: Floats) -> Floats:
        """Return the logits, shaped (rows, labels)."""
        logits = np.zeros((len(self.weights), len(self.bases) + 1))
        for at, (basis, part) in enumerate(zip(self.bases, self.parts, strict=True), 1):
            logits[:, at] = basis(point[part])
        return logits

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        masses, slopes = set_log_mass(self.sets.starts, self.sets.members, self.logits(point))
        gradient = [
            (self.weights * slopes[:, at]) @ basis.columns for at, basis in enumerate(self.bases, 1)
        ]
        return float(self.weights @ masses), np.concatenate(gradient)

    def hessian(self, point: Floats) -> Floats:
        """Return the information that the sets hide, less that which exact labels would carry."""
        logits = self.logits(point)
        inside = softmax(np.where(self.sets.mask(), logits, -np.inf), axis=1)
        return self._information(inside) - self._information(softmax(logits, axis=1))

    def exact_information(self, point: Floats) -> Floats:
        """Return minus the Hessian that exact labels would give, whichever they were."""
        return self._information(softmax(self.logits(point), axis=1))

    def _information(self, chances: Floats) -> Floats:
        """Return the covariance of the score of labels drawn with these probabilities."""
        found, chances = np.zeros((self.size, self.size)), np.ascontiguousarray(chances.T[1:])
        for i, j in combinations_with_replacement(range(len(self.bases)), 2):
            spread = self.weights * chances[i] * ((i == j) - chances[j])
            block = self.bases[i].columns.T * spread @ self.bases[j].columns
            found[self.parts[i], self.parts[j]] = block
            found[self.parts[j], self.parts[i]] = block.T
        return found

    def starts(self) -> list[Floats]:
        """Return points to search from: one if the likelihood is concave, and otherwise several."""
        origin = np.zeros(self.size) if self.pilot is None else self.pilot
        if np.isin(self.sets.sizes, [1, len(self.bases) + 1]).all():
            return [origin]
        # A seed of their own, so that the maximum does not depend on the user's.
        steps = np.random.default_rng(0).standard_normal((START_PAIRS, self.size))
        steps *= START_SPREAD * np.sqrt(len(self.bases) / max(self.size, 1))
        return [origin, *steps, *-steps]

    def default_priors(self, chosen: Collection[str]) -> Priors:
        """Return weak priors on the logits, with intercepts as in `regression.priors`."""
        spreads = INTERCEPT_SPREAD, SLOPE_SPREAD
        return Priors.join([around(basis, 0.0, *spreads, chosen) for basis in self.bases])

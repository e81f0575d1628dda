"""What the two likelihoods of a step baseline share. In each, the baseline is profiled out."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import STRATUM
from coarse_pp.regression.basis import Basis, Predictor


def strata_of(dataset: Dataset) -> Indices:
    """Return the number of each row's stratum."""
    return dataset.others[STRATUM].offset.astype(np.intp)


class BaselineSteps(NamedTuple):
    """The rises of the baselines, in the order of strata and of time.

    Attributes
    ----------
    lower, upper : ndarray
        Between which times each lies. They are equal if that is known.
    levels : ndarray
        The log cumulative hazard, or log odds, after each, where the basis gives 0.
    drift : ndarray
        The slopes of those in the coordinates.
    clock : ndarray
        Rises as the variance does of the exponential of the level.
    follow_up : ndarray
        For each stratum, the time after which nothing is known.
    """

    strata: Indices
    lower: Floats
    upper: Floats
    levels: Floats
    drift: Floats
    clock: Floats
    follow_up: Floats


class Trend(NamedTuple):
    """The score and the information of a model, and last of terms that let its effects vary.

    `by_row` has the weighted score of each row of the table, if that was asked for.
    """

    score: Floats
    information: Floats
    by_row: Floats | None


class StepLikelihood(ABC):
    """A log-likelihood of the coefficients alone, over the coordinates of its `basis`.

    Attributes
    ----------
    rows : ndarray
        The rows of the table that it takes, in its own order.
    means : ndarray
        What was subtracted from each column of the design.
    seconds : float
        A rough cost of one Hessian.
    """

    seconds: float

    def __init__(self, dataset: Dataset, fixed: Mapping[str, float], rows: Indices) -> None:
        self.rows, self.weights, self.count = rows, dataset.weights[rows], len(dataset.weights)
        design = dataset.mean.take(rows)
        design = replace(design, matrix=np.asarray(design.matrix))
        self.means = self.weights @ design.matrix / self.weights.sum()
        self.means = np.where(np.ptp(design.matrix, axis=0) > 0, self.means, design.matrix[0])
        np.subtract(design.matrix, self.means, out=design.matrix)
        self.basis = Basis(Predictor.of_design(design, ""), fixed, self.weights)

    def in_table(self, values: Floats) -> Floats:
        """Put the values of the `rows` in the table's order, with 0 for the rest."""
        found = np.zeros((self.count, *values.shape[1:]))
        found[self.rows] = values
        return found

    def start(self) -> Floats:
        """Return where the search starts."""
        return np.zeros(self.basis.size)

    @abstractmethod
    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""

    @abstractmethod
    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""

    @abstractmethod
    def by_row(self, point: Floats) -> tuple[Floats, Floats]:
        """Return one person's share of the value and of the gradient, for each row of the table."""

    @abstractmethod
    def trend(self, point: Floats, by_row: bool) -> Trend:
        """Add a term for each coordinate, which grows with the share of the events so far."""

    @abstractmethod
    def steps(self, point: Floats) -> BaselineSteps:
        """Return the likeliest baselines."""

    @abstractmethod
    def covariance(self, point: Floats, chosen: Indices) -> Floats:
        """Return that of some steps' levels at known coefficients. Each stratum has a row."""

    @abstractmethod
    def influence(self, point: Floats, chosen: Indices) -> Floats:
        """Return how far a person in each row of the table moves the level of their stratum's step.

        `chosen` has a step for each stratum, or -1 if it has none.
        """

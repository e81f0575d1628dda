"""The free variables of a fit's PyMC model, and their draws, found without PyMC.

Most are rows of the summary. The others are what the priors are on instead, such as an intercept
at the predictors' means or a partial correlation. A model is made of *parts*, each of which gives
its variables here, and is turned into tensors in `pymc_model`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy.linalg import helmert

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.inference.coordinates import (
    CovarianceCoordinates,
    correlation_matrix,
    partial_correlations,
    standardised,
)
from coarse_pp.inference.prior_records import PriorRecord

AT_MEANS = " at the means"

# The distribution of the true values, the observed sets, and other options of `Coarse`.
type Observation = tuple[Any, Any, dict[str, Any]]


class Variable(NamedTuple):
    """A free variable: the link that gives its range, and its draws."""

    link: str
    draws: Floats


class Part(Protocol):
    """Some of a model's parameters."""

    def variables(self, draws: Mapping[str, Floats], /) -> dict[str, Variable]:
        """Return its free variables, given the draws of the summary's rows."""


@dataclass(frozen=True, eq=False)
class Coefficients:
    """A linear predictor.

    Attributes
    ----------
    names : list of str
        The rows of the summary, one for each column of `matrix`.
    held : dict
        The values of the rows that have no variable.
    means : ndarray or None
        What is subtracted from each free column, if the intercept's variable is at the means.
    label : str
        What the model's data, such as ``design of mu``, call it. By default, its first row.
    """

    names: list[str]
    matrix: Floats
    offset: Floats
    held: Mapping[str, float]
    means: Floats | None = None
    label: str = ""

    def centred(self, record: PriorRecord, weights: Floats) -> Self:
        """Take the first coefficient, which is an intercept, where its prior was.

        With flat priors any point would do, and the columns' weighted means suit PyMC's samplers.
        Format 1 did not store the means, and they were always those.
        """
        name = self.names[0] + AT_MEANS
        if not self.free[0] or (record.priors and name not in record.priors):
            return self
        if (means := record.means.get(name)) is None:
            shares = weights / weights.sum() if len(self.matrix) > 1 else np.ones(1)
            means = np.append(0, (shares @ self.matrix)[self.free][1:])
        is_moved = means.any() or name in record.priors
        return replace(self, means=means) if is_moved else self

    @property
    def free(self) -> Mask:
        """Marks the columns whose coefficients have variables."""
        return np.array([name not in self.held for name in self.names], dtype=bool)

    @property
    def free_names(self) -> list[str]:
        """The names of those variables."""
        names = [name for name in self.names if name not in self.held]
        return names if self.means is None else [names[0] + AT_MEANS, *names[1:]]

    def variables(self, draws: Mapping[str, Floats]) -> dict[str, Variable]:
        """Return its free variables, given the draws of the summary's rows."""
        values = [draws[name] for name in self.names if name not in self.held]
        if self.means is not None:
            values[0] = values[0] + np.tensordot(self.means, values, 1)
        pairs = zip(self.free_names, values, strict=True)
        return {name: Variable("identity", each) for name, each in pairs}


@dataclass(frozen=True, eq=False)
class Scalar:
    """One row of the summary, such as ``sigma``. It has no variable if it is among the `held`."""

    name: str
    link: str
    held: Mapping[str, float]

    def variables(self, draws: Mapping[str, Floats]) -> dict[str, Variable]:
        """Return its free variables, given the draws of the summary's rows."""
        return {} if self.name in self.held else {self.name: Variable(self.link, draws[self.name])}


@dataclass(frozen=True, eq=False)
class Shares:
    """Summary rows that sum to 1. Their variables are orthonormal contrasts of their logs."""

    names: list[str]

    @property
    def free_names(self) -> list[str]:
        """The names of the variables."""
        return [f"balance[{at}]" for at in range(len(self.names) - 1)]

    @property
    def contrasts(self) -> Floats:
        """A row for each variable."""
        return helmert(len(self.names))

    def variables(self, draws: Mapping[str, Floats]) -> dict[str, Variable]:
        """Return its free variables, given the draws of the summary's rows."""
        logs = np.log(np.maximum([draws[name] for name in self.names], np.finfo(float).tiny))
        pairs = zip(self.free_names, np.tensordot(self.contrasts, logs, 1), strict=True)
        return {name: Variable("identity", each) for name, each in pairs}


@dataclass(frozen=True, eq=False)
class Covariance:
    """A covariance matrix, whose variables are standard deviations and partial correlations.

    Attributes
    ----------
    means : ndarray or None
        For group effects whose priors are on the intercept at their columns' means, those.
    order : ndarray or None
        The matrix's rows in the order of the coordinates, if that is another.
    """

    coordinates: CovarianceCoordinates
    means: Floats | None = None
    order: Indices | None = None

    @property
    def free_names(self) -> list[str]:
        """The names of the variables."""
        names, size = self.coordinates.parameters.names, self.coordinates.size
        moved = [] if self.means is None else [names[0], *names[size : 2 * size - 1]]
        return [name + AT_MEANS * (name in moved) for name in self.coordinates.free_names]

    @property
    def centring(self) -> Floats:
        """The matrix that turns the summary's effects into those that the variables describe."""
        matrix = np.eye(self.coordinates.size)
        if self.means is not None:
            matrix[0] += self.means
        return matrix

    def variables(self, draws: Mapping[str, Floats]) -> dict[str, Variable]:
        """Return its free variables, given the draws of the summary's rows."""
        rows, size = self.coordinates.parameters, self.coordinates.size
        if not self.coordinates.free.any():
            return {}
        values = np.stack([draws[name] for name in rows.names], -1)
        sds, matrix = values[..., :size], correlation_matrix(values[..., size:], size)
        if self.means is not None:
            factor = self.centring * sds[..., None, :]
            sds, matrix = standardised(factor @ matrix @ factor.mT)
        found = [*np.moveaxis(sds, -1, 0), *partial_correlations(matrix)]
        places = zip(self.free_names, np.flatnonzero(self.coordinates.free), strict=True)
        return {name: Variable(rows.links[at], found[at]) for name, at in places}

"""What coarse predictors add to a regression: their own models, and one likelihood of all."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.level_matrix import weighted_product
from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.families.joint import Joint, Paired, Slope
from coarse_pp.families.links import LINKS
from coarse_pp.families.panels import Axis
from coarse_pp.formula.coarse_predictor import CoarsePredictor, Functions, Moving
from coarse_pp.formula.design import Design
from coarse_pp.inference.coordinates import slices
from coarse_pp.regression.basis import Basis, Predictor
from coarse_pp.regression.likelihood import Likelihood

# No outcome's spread is so small a share of its first guess.
COLLAPSED = 1e-7


class Loading(NamedTuple):
    """A linear predictor as a `matrix` times the parameters at some `places`, through a `link`."""

    places: Indices
    matrix: Floats
    offset: Floats = np.zeros(1)
    link: str = "identity"

    @np.errstate(divide="ignore")
    def at(self, values: Floats, rows: Rows) -> Floats:
        """Return it under each draw of the parameters, shaped (draws, rows or 1)."""
        matrix, offset = (each if len(each) == 1 else each[rows] for each in self[1:3])
        return LINKS[self.link].working(values[:, self.places]) @ matrix.T + offset


def loadings_of(predictors: Sequence[Predictor], first: int = 0) -> list[Loading]:
    """Describe predictors whose parameters follow one another, from the place `first`."""
    parts = slices((len(each.names) for each in predictors), first)
    return [
        Loading(np.arange(part.start, part.stop), each.matrix, each.offset, each.link)
        for each, part in zip(predictors, parts, strict=True)
    ]


def own_predictors(coarse: CoarsePredictor, taken: Collection[str] = ()) -> list[Predictor]:
    """Return the linear predictors of a coarse predictor's model, with names that are not `taken`.

    An interaction in the outcome's formula may already be called ``log(x):z``.
    """
    label, (_, *others) = coarse.reading.label, coarse.reading.family.parameters

    def free(name: str) -> str:
        return f"{label}~{name[len(label) + 1 :]}" if name in taken else name

    found = [Predictor.of_design(coarse.design, f"{label}:")]
    found += [Predictor.shared(f"{label}:{each.name}", each.link) for each in others]
    return [
        each._replace(
            names=list(map(free, each.names)),
            terms={free(term): list(map(free, names)) for term, names in each.terms.items()},
        )
        for each in found
    ]


@dataclass(frozen=True, eq=False)
class Joining:
    """The `coarse` predictors of the rows of a `frame`, beside the outcome's `designs` there.

    There is a design for each of the outcome's parameters, or None for one that all rows share.
    """

    coarse: list[CoarsePredictor]
    designs: list[Design | None]
    frame: pd.DataFrame
    given_axes: Sequence[Axis] = ()

    @cached_property
    def axes(self) -> Sequence[Axis]:
        """How each predictor is integrated over."""
        recipes = [each.recipe for each in self._every_design if each]
        return self.given_axes or [each.axis(recipes) for each in self.coarse]

    @cached_property
    def functions(self) -> Functions:
        """The functions of the predictors that any of the formulas holds."""
        recipes = [each.recipe for each in self._every_design if each]
        return Functions(recipes, [each.reading.name for each in self.coarse], self.frame)

    @cached_property
    def moving(self) -> list[tuple[int, Moving]]:
        """Each slope's columns, with the position of the linear predictor that they are in."""
        places = [at for at, each in enumerate(self._every_design) if each]
        pairs = zip(places, self.functions.moving, strict=True)
        return [(at, each) for at, own in pairs for each in own]

    @cached_property
    def loadings(self) -> list[Loading]:
        """The linear predictors that follow the outcome's: the models' own, and the slopes."""
        parts = slices(len(each.names) if each else 1 for each in self._every_design)
        own = [predictor for each in self.coarse for predictor in own_predictors(each)]
        return loadings_of(own, parts[len(self.designs)].start) + [
            Loading(np.add(each.columns, parts[at].start), each.matrix) for at, each in self.moving
        ]

    @property
    def _every_design(self) -> list[Design | None]:
        found = list(self.designs)
        for each in self.coarse:
            found += [each.design, *[None] * (len(each.reading.family.parameters) - 1)]
        return found

    def family(self, inner: Any) -> Joint:
        """Join the outcome's family to those of the predictors."""
        slopes = [Slope(at, each.function) for at, each in self.moving]
        return Joint(inner, [each.reading.family for each in self.coarse], slopes)

    def paired(self, sets: Any) -> Paired:
        """Join the outcome's sets to those of the predictors."""
        lower, upper = np.transpose([np.asarray(each.sets) for each in self.coarse], (2, 0, 1))
        return Paired(sets, np.arange(len(self.frame)), lower, upper, self.functions, self.axes)

    def likelihood(self, outcome: Likelihood) -> "JointLikelihood":
        """Return the joint likelihood, given the outcome's at the stand-ins."""
        family, sets = self.family(outcome.family), self.paired(outcome.sets)
        return JointLikelihood(family, sets, outcome.weights, moving=self.moving)

    def columns(self) -> list[Floats]:
        """List what a row's likelihood depends on, beyond its sets and the outcome's designs."""
        inputs = [pd.factorize(each)[0] for each in self.functions.inputs.values()]
        matrices = [each.matrix for each in self.loadings if len(each.matrix) > 1]
        return [*inputs, *(column for each in matrices for column in each.T)]


@dataclass(frozen=True, eq=False)
class JointLikelihood(Likelihood):
    """A likelihood whose last linear predictors are slopes, which share others' coordinates."""

    moving: list[tuple[int, Moving]] = field(default_factory=list)

    def take(self, rows: Rows, bases: Sequence[Basis] = ()) -> Likelihood:
        """Keep some of the rows."""
        moving = [
            (at, each if len(each.matrix) == 1 else each._replace(matrix=each.matrix[rows]))
            for at, each in self.moving
        ]
        return replace(super().take(rows, bases), moving=moving)  # type: ignore[call-arg]

    @cached_property
    def _slopes(self) -> list[tuple[slice, Floats, Floats]]:
        """Each slope's coordinates, its columns in them, and its value at their origin."""
        found = []
        for at, (_, columns, matrix) in self.moving:
            # A group's effect may have added a column to the basis, which no slope has.
            own, start = self.bases[at].parameters(), self.parts[at].start
            part = slice(start, start + own.matrix.shape[1])
            found.append((part, matrix @ own.matrix[columns], matrix @ own.shift[columns]))
        return found

    def predictors(self, point: Floats) -> list[Floats]:
        """Return the predictor of each parameter, and then each slope."""
        slopes = [origin + columns @ point[part] for part, columns, origin in self._slopes]
        return super().predictors(point) + slopes

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient, or minus infinity if the outcome has no spread left.

        A fit may pass through every row, for some values of the predictors. A search would follow
        it down to where the integrals are slow, and rounding error looks like a maximum.
        """
        if at := self.family.scale_at:
            change = self.bases[at].columns @ point[self.parts[at]]
            if np.min(change * self.family.parameters[at].power) < np.log(COLLAPSED):
                return -np.inf, np.zeros(self.size)
        return super().__call__(point)

    def pull_back(self, slopes: Floats) -> Floats:
        """Turn each row's derivatives in the predictors into the gradient."""
        gradient = super().pull_back(slopes[: len(self.bases)])
        for (part, columns, _), own in zip(self._slopes, slopes[len(self.bases) :], strict=True):
            own = own[None] @ self.weights if len(columns) == 1 else own * self.weights
            gradient[part] += own @ columns
        return gradient

    def row_gradients(self, slopes: Floats) -> Floats:
        """Return one person's gradient in each row, shaped (coordinates, rows)."""
        found = super().row_gradients(slopes[: len(self.bases)])
        for (part, columns, _), own in zip(self._slopes, slopes[len(self.bases) :], strict=True):
            found[part] += columns.T * own
        return found

    @np.errstate(all="ignore")
    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        moving = [at for at, basis in enumerate(self.bases) if basis.size]
        moving += range(len(self.bases), len(self.bases) + len(self.moving))
        return self.summed(self.family.bends(self.sets, self.predictors(point), moving), moving)

    def summed(self, every_bend: Iterable[Floats], moving: Sequence[int]) -> Floats:
        """Turn each row's second derivatives in the `moving` predictors into a Hessian."""
        hessian, every = np.zeros((self.size, self.size)), self._columns
        for first, bends in zip(moving, every_bend, strict=True):
            for second in (at for at in moving if at >= first):
                (rows, left), (columns, right) = every[first], every[second]
                block = weighted_product(left, bends[second] * self.weights, right)
                hessian[rows, columns] += block / (1 + (first == second))
        return hessian + hessian.T

    @property
    def _columns(self) -> list[tuple[slice, Floats]]:
        own = [(part, basis.columns) for part, basis in zip(self.parts, self.bases, strict=True)]
        return own + [each[:2] for each in self._slopes]

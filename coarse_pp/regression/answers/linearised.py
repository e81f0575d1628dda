"""The delta method for many rows, by way of their predictors.

A row's answer depends on the parameters only through its few predictors, which are linear in them.
So its slopes are taken in those, and their number does not grow with that of the coefficients.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import Any

import numpy as np

from coarse_pp.data.level_matrix import LevelMatrix, combined
from coarse_pp.data.types import Floats
from coarse_pp.inference.coordinates import slices
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.cubics import NODES, Cubics
from coarse_pp.regression.answers.question import Question
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws
from coarse_pp.results.propagation import STEP, finite_differences

# The errors that interpolation may make in an answer and in its slopes, in its standard errors.
VALUE_TOLERANCE, SLOPE_TOLERANCE = 1e-7, 1e-6


def has_plain_predictors(cases: Cases) -> bool:
    """Tell whether no group effect or coarse predictor stands between parameters and answers."""
    return bool(cases.designs and not (cases.unknown or cases.coarse))


class Scatter:
    """How each predictor varies with a few independent standard normals.

    Parameters
    ----------
    regression : Regression
        Any predictors that it has beyond the family's are the parameters themselves.
    root : ndarray
        A root of the covariance of the parameters' working values.

    Attributes
    ----------
    own : ndarray or None
        If the main formula has many levels, the sd of the part of each that no other row shares.
    """

    def __init__(self, regression: Regression, root: Floats) -> None:
        self.regression, self.own = regression, None
        first, *others = (each.matrix for each in regression.predictors)
        is_alone = not any(isinstance(each, LevelMatrix) for each in others)
        if isinstance(first, LevelMatrix) and is_alone and regression.family.leads == 1:
            # The levels' normals are turned so that the other parameters take only a few of them.
            axes = np.linalg.qr(np.delete(root, first.run, axis=0).T)[0]
            whole, root = root[first.run], root @ axes
            self.own = np.linalg.norm(whole - root[first.run] @ axes.T, axis=1)
        self.root = root

    def of_rows(self, cases: Cases, count: int) -> list[Floats]:
        """Return the slopes of so many predictors in the normals, shaped (normals, rows or 1)."""
        assert cases.designs
        regression, found = self.regression, []
        parts = slices(len(each.names) for each in regression.predictors)
        for part, design in zip(parts, regression.designs_in(cases.designs), strict=True):
            own = self.root[part].T
            found.append(
                combined(own, design.matrix) if design and own.size else own.sum(1)[:, None]
            )
        found += list(self.root[: count - len(found), :, None])
        if self.own is None:
            return found
        matrix: Any = cases.designs.mean.matrix
        alone = [self.own[matrix.codes] * matrix.entries]
        pairs = zip_longest(found, alone, fillvalue=0.0)
        return [np.vstack([each, np.broadcast_to(last, each.shape[1:])]) for each, last in pairs]


@dataclass(frozen=True, eq=False)
class Linearised:
    """A question's answers at some `estimates`, for any part of the `cases`."""

    question: Question
    cases: Cases
    estimates: Draws
    scatter: Scatter

    def __call__(self, some: Cases, by_row: dict[str, Floats]) -> tuple[Floats, Floats]:
        """Return the estimates and their standard errors, shaped (rows, points)."""
        values, _, slopes = self.parts(some, by_row)
        errors = np.sqrt(np.einsum("nrp,nrp->rp", slopes, slopes))
        return values, np.where(np.isinf(values), np.inf, errors)

    @np.errstate(all="ignore")
    def parts(self, some: Cases, by_row: dict[str, Floats]) -> tuple[Floats, list[Floats], Floats]:
        """Return the answers, the predictors' slopes in the normals, and the answers' own."""
        eta = self.predictors(some)
        self.question.watch(self.with_no_groups(eta), is_estimate=True)
        moves = self.scatter.of_rows(some, len(eta))
        if not self._cubics:
            found = self._probed(eta, list(map(_sizes, moves)), by_row)
        else:
            found, is_left = self._cubics(eta[0][0])
            ends = self.question.nature().range
            found[0] = ends.natural(found[0])
            found[1:] *= ends.slope(found[0])
            if is_left.any():
                sizes = [_sizes(moves[0][:, is_left]), *map(_sizes, moves[1:])]
                found[:, is_left] = self._probed([eta[0][:, is_left], *eta[1:]], sizes, {})
        shared = [at for at, each in enumerate(moves) if each.shape[1] == 1]
        together = np.hstack([moves[0][:, :0], *(moves[at] for at in shared)])
        slopes = np.tensordot(together, found[1:][shared], 1)
        for at in sorted({*range(len(moves))} - {*shared}):
            slopes += moves[at][..., None] * found[1 + at]
        return found[0], moves, slopes

    def predictors(self, some: Cases) -> list[Floats]:
        """Return each predictor at the estimates, shaped (1, rows or 1)."""
        return some.regression.eta(self.estimates, designs=some.designs)

    def with_no_groups(self, eta: list[Floats]) -> list[Floats]:
        """Add the sds of unknown group effects that a question expects, which are 0."""
        return eta + [np.zeros((1, 1))] * self.cases.regression.family.leads

    def _probed(self, eta: list[Floats], sizes: list[Floats], by_row: dict[str, Floats]) -> Floats:
        """Return the answers and then their slopes in each predictor, whose sds are the `sizes`."""
        moving = [at for at, each in enumerate(sizes) if each.any()]
        count, rows = 1 + 2 * len(moving), max(each.shape[1] for each in eta)
        probes = [np.broadcast_to(each, (count, each.shape[1])) for each in eta]
        for up, at in enumerate(moving, 1):
            signs = np.zeros((count, 1))
            signs[[up, up + len(moving)], 0] = 1, -1
            probes[at] = eta[at] + signs * (STEP * sizes[at])
        values = self.question.of_rows(self.with_no_groups(probes), False, **by_row)
        values = np.broadcast_to(values, (count, rows, self.question.width))
        found = np.zeros((1 + len(eta), *values.shape[1:]))
        found[0] = values[0]
        for at, slopes in zip(moving, finite_differences(values[1:]), strict=True):
            found[1 + at] = slopes / np.where(sizes[at] > 0, sizes[at], 1)[:, None]
        return found

    @cached_property
    def _cubics(self) -> Cubics | None:
        """The answers and slopes as functions of the first predictor, if only that one varies."""
        cases, question = self.cases, self.question
        if len(cases.places) < 4 * NODES or question.columns:
            return None
        eta = self.predictors(cases)
        if any(each.shape[1] > 1 for each in eta[1:]):
            return None
        few = slice(None, None, len(cases.places) // NODES)
        moves = self.scatter.of_rows(cases.take(few), len(eta))
        sizes = [np.median(_sizes(each), keepdims=True) for each in moves]
        if not sizes[0] > 0:
            return None
        ends, scales = question.nature().range, np.array(sizes)[..., None]

        def at(nodes: Floats) -> tuple[Floats, Floats]:
            # On the scale that has no ends, a remote tail keeps its digits.
            found = self._probed([nodes[None], *eta[1:]], sizes, {})
            found[1:] /= ends.slope(found[0])
            found[0] = ends.working(found[0])
            errors = np.linalg.norm(found[1:] * scales, axis=0)[None]
            return found, np.vstack([VALUE_TOLERANCE * errors, SLOPE_TOLERANCE * errors / scales])

        return Cubics.of(at, *np.quantile(eta[0][0, few], [0.001, 0.999]))


def _sizes(moves: Floats) -> Floats:
    return np.sqrt(np.einsum("nr,nr->r", moves, moves))

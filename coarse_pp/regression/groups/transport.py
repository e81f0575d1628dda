"""Group effects as a function of the parameters and of coordinates that are nearly white.

Neither the centred nor the non-centred form suits every group: one has a funnel where a group has
little data, and the other where it has much. Here the likelihood is first replaced by a quadratic
in each predictor. That gives each group's effects a normal distribution given the parameters, and
the new coordinates are standard scores in that distribution. The exact density is then written in
those coordinates, so the quadratic affects only the speed of sampling.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from coarse_pp.data.types import Floats, Indices
from coarse_pp.inference.coordinates import slices
from coarse_pp.kernels.effects import place, pull_back_placing
from coarse_pp.regression.groups.hierarchy import Hierarchy


class RowQuadratics(NamedTuple):
    """Each row's log-likelihood as ``pulls * x - curvatures * x**2 / 2``.

    Here x is a predictor less its value at the zero point. Each array has a row for each predictor
    that has effects. Away from `point`, both are multiplied by ``exp(tilts @ (other - point))``,
    as a smaller sigma makes every row more telling.
    """

    pulls: Floats
    curvatures: Floats
    point: Floats
    tilts: Floats

    def strengths(self, other: Floats) -> Floats:
        """Return those multipliers."""
        return np.exp(self.tilts @ (other - self.point))


def with_effects(hierarchy: Hierarchy) -> list[int]:
    """Return the positions of the predictors that have effects."""
    return sorted({basis.spread.at for basis in hierarchy.bases})


class _Terms:
    """The group terms of one grouping in one predictor, such as ``(1 | g) + (0 + x | g)``.

    Their effects may explain the same thing, so they are placed together.
    """

    def __init__(self, hierarchy: Hierarchy, members: list[int]) -> None:
        bases = [hierarchy.bases[at] for at in members]
        own = slices(basis.shape[1] for basis in bases)
        self.members = dict(zip(members, own, strict=True))
        self._each = list(zip(bases, (hierarchy.parts[at] for at in members), own, strict=True))
        self.at, self.shape = bases[0].spread.at, (bases[0].shape[0], own[-1].stop)
        self.design = bases[0].spread.design(np.hstack([basis.columns for basis in bases]))
        self.transposed = self.design.T

    @classmethod
    def of(cls, hierarchy: Hierarchy) -> list["_Terms"]:
        """Gather the bases, and put those with fewest effects first."""
        found: dict[tuple[int, str], list[int]] = {}
        for at, basis in enumerate(hierarchy.bases):
            found.setdefault((basis.spread.at, basis.spread.grouping.name), []).append(at)
        every = [cls(hierarchy, members) for members in found.values()]
        return sorted(every, key=lambda each: each.design.shape[1])

    def root(self, point: Floats) -> Floats:
        """Return the Cholesky factor of the covariance of a level's effects."""
        root = np.zeros((self.shape[1], self.shape[1]))
        for basis, part, own in self._each:
            root[own, own] = basis.root(point[part])
        return root

    def pull_back(self, point: Floats, in_root: Floats, in_point: Floats) -> None:
        """Add what slopes in the root give to those in the point."""
        for basis, part, own in self._each:
            in_point[part] += basis.pull_back(point[part], np.ascontiguousarray(in_root[own, own]))


class _Stage(NamedTuple):
    """One grouping's quadratic. Its pull is ``pulls - coupling @ (everything placed before)``.

    Its predictor has this `row` of the `RowQuadratics`.
    """

    terms: _Terms
    row: int
    blocks: Floats
    pulls: Floats
    coupling: Floats | sparse.csr_array
    scores: slice


class _Placed(NamedTuple):
    """One grouping's effects, with the arguments and results of `place`."""

    stage: _Stage
    arguments: tuple
    effects: Floats
    log_density: float
    workings: tuple


@dataclass(frozen=True, eq=False)
class Transport:
    """The joint density of data and effects, over a point and the effects' scores.

    Groupings are placed in turn, the one with most effects last. Each is conditioned on those
    before it, with those after it integrated out of the quadratic. Before them all come the
    `fixed` coordinates: those of the predictors that have effects.
    """

    hierarchy: Hierarchy
    quadratic: RowQuadratics
    stages: list[_Stage]
    fixed: Indices

    @classmethod
    def of(cls, hierarchy: Hierarchy, quadratic: RowQuadratics) -> "Transport":
        """Build the stages by block elimination."""
        likelihood, moved, order = (
            hierarchy.likelihood,
            with_effects(hierarchy),
            _Terms.of(hierarchy),
        )
        columns = sparse.block_diag([sparse.csr_array(likelihood.bases[k].columns) for k in moved])
        stacked = [sparse.kron(np.equal(moved, each.at)[:, None], each.design) for each in order]
        design = sparse.hstack([columns, *stacked], "csr")
        precision = sparse.csr_array(design.T @ (design * quadratic.curvatures.reshape(-1, 1)))
        roots = {each: each.root(quadratic.point) for each in order}
        fixed = np.r_[*(likelihood.parts[k] for k in moved)].astype(np.intp)
        pulls, held = design.T @ quadratic.pulls.ravel(), quadratic.point[fixed]
        all_roots = [sparse.kron(sparse.eye_array(each.shape[0]), roots[each]) for each in order]
        mode = _joint_mode(precision, pulls, held, sparse.block_diag(all_roots, "csr"))
        slopes = pulls - precision @ mode
        stages: list[_Stage] = []
        for terms in reversed(order):
            (levels, size), end, root = terms.shape, precision.shape[0], roots[terms]
            start = end - levels * size
            coupling = precision[start:, :start]
            blocks = _diagonal_blocks(precision[start:, start:], size)
            # The blocks leave out what ties one level to another; these pulls still give the mode.
            own = (slopes[start:end] + coupling @ mode[:start]).reshape(levels, size)
            own += (blocks @ mode[start:end].reshape(levels, size, 1))[..., 0]
            dense = coupling.nnz > 0.2 * np.prod(coupling.shape) - 5000
            scores = slice(start - len(fixed), end - len(fixed))
            stored = coupling.toarray() if dense else coupling
            stages.insert(0, _Stage(terms, moved.index(terms.at), blocks, own, stored, scores))
            if terms is not order[0]:
                covariances = root @ np.linalg.solve(np.eye(size) + root.T @ blocks @ root, root.T)
                inverse = sparse.bsr_array((covariances, np.arange(levels), np.arange(levels + 1)))
                explained = coupling.T @ inverse.tocsr() @ coupling
                precision = sparse.csr_array(precision[:start, :start] - explained)
        return cls(hierarchy, quadratic, stages, fixed)

    @property
    def size(self) -> int:
        """The number of scores."""
        return self.stages[-1].scores.stop

    def effects(self, point: Floats, scores: Floats) -> list[Floats]:
        """Return the centred effects of each of the hierarchy's bases, shaped (levels, effects)."""
        found = {
            at: each.effects[:, own]
            for each in self._place(point, scores)
            for at, own in each.stage.terms.members.items()
        }
        return [found[at] for at in sorted(found)]

    def predictors(self, point: Floats, scores: Floats) -> list[Floats]:
        """Return the linear predictors, with the effects added."""
        return self._predictors(point, self._place(point, scores))

    def __call__(self, point: Floats, scores: Floats) -> tuple[float, Floats, Floats]:
        """Return the log density, less that of white scores at 0, and its slopes in both."""
        likelihood, placed = self.hierarchy.likelihood, self._place(point, scores)
        rows = likelihood.rows(self._predictors(point, placed))
        value = rows[0] @ likelihood.weights + sum(each.log_density for each in placed)
        in_point, in_scores = np.zeros_like(point), np.empty_like(scores)
        in_point[: likelihood.size] = likelihood.pull_back(rows[1:])
        fixed = len(self.fixed)
        in_earlier = np.zeros(fixed + len(scores))
        for each in reversed(placed):
            stage, terms = each.stage, each.stage.terms
            in_rows = rows[1 + terms.at] * likelihood.weights
            in_effects = terms.transposed @ in_rows + in_earlier[fixed:][stage.scores]
            in_root, in_pulls, in_strength, own = pull_back_placing(
                *each.arguments, each.workings, in_effects.reshape(terms.shape)
            )
            in_scores[stage.scores] = own.ravel()
            in_earlier[: stage.coupling.shape[1]] -= in_pulls.ravel() @ stage.coupling
            terms.pull_back(point, in_root, in_point)
            in_point += in_strength * self.quadratic.tilts[stage.row]
        in_point[self.fixed] += in_earlier[:fixed]
        return value, in_point, in_scores

    def _predictors(self, point: Floats, placed: list[_Placed]) -> list[Floats]:
        eta = self.hierarchy.likelihood.predictors(point)
        for each in placed:
            terms = each.stage.terms
            eta[terms.at] = eta[terms.at] + terms.design @ each.effects.ravel()
        return eta

    def _place(self, point: Floats, scores: Floats) -> list[_Placed]:
        strengths, earlier, placed = self.quadratic.strengths(point), point[self.fixed], []
        for stage in self.stages:
            pulls = stage.pulls - (stage.coupling @ earlier).reshape(stage.pulls.shape)
            own = scores[stage.scores].reshape(pulls.shape)
            arguments = stage.terms.root(point), stage.blocks, pulls, strengths[stage.row], own
            placed.append(_Placed(stage, arguments, *place(*arguments)))
            earlier = np.concatenate([earlier, placed[-1].effects.ravel()])
        return placed


def _joint_mode(
    precision: sparse.csr_array, pulls: Floats, fixed: Floats, roots: sparse.csr_array
) -> Floats:
    """Return the fixed coordinates, followed by the likeliest effects given them."""
    own, coupling = precision[len(fixed) :, len(fixed) :], precision[len(fixed) :, : len(fixed)]
    system = roots.T @ own @ roots + sparse.eye_array(own.shape[0])
    target = roots.T @ (pulls[len(fixed) :] - coupling @ fixed)
    scaling = sparse.diags_array(1 / system.diagonal())
    return np.append(fixed, roots @ cg(system, target, rtol=1e-10, maxiter=1000, M=scaling)[0])


def _diagonal_blocks(matrix: sparse.csr_array, size: int) -> Floats:
    """Return the blocks on the diagonal, each cut to be positive semi-definite."""
    entries = matrix.tocoo()
    within = entries.row // size == entries.col // size
    blocks = np.zeros((matrix.shape[0], size))
    blocks[entries.row[within], entries.col[within] % size] = entries.data[within]
    blocks = blocks.reshape(-1, size, size)
    scales = np.sqrt(np.abs(blocks).max(axis=0).diagonal() + 1e-300)
    curvatures, axes = np.linalg.eigh(blocks / scales / scales[:, None])
    return axes * curvatures.clip(0)[:, None] @ axes.mT * scales * scales[:, None]

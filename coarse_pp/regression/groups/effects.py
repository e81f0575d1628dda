"""The distribution of the group effects, given the data and one value of the parameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import ConvergenceError
from coarse_pp.regression.groups.laplace import Expansion, Integrand
from coarse_pp.regression.groups.layout import EffectLayout
from coarse_pp.regression.groups.lines import Lines
from coarse_pp.regression.groups.spread import Spread
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws

# A group counts as normal if, two standard deviations out, its log density is this near to that of
# a normal. Its mean is then within a fiftieth of a standard deviation of its mode.
NEARLY_NORMAL = 0.05
# Up to so many rows, means are integrated in every group all the same.
FEW_ROWS = 20_000


class _Block(NamedTuple):
    """What a `EffectLayout` needs to know of a spread."""

    spread: Spread
    shape: tuple[int, int]


class _Axis(NamedTuple):
    """A principal axis of each of some groups, whose scores lie at these `places`."""

    places: Indices
    directions: Floats
    widths: Floats
    lines: Lines


@dataclass(frozen=True, eq=False)
class Deferred(Sequence):
    """The effects of so many `spreads`, which are found when they are first read."""

    spreads: int
    find: Callable[[], list[Floats]]

    @cached_property
    def _found(self) -> list[Floats]:
        return self.find()

    def __len__(self) -> int:
        return self.spreads

    def __iter__(self) -> Iterator[Floats]:
        return iter(self._found)

    def __getitem__(self, at: Any) -> Any:
        return self._found[at]


def effect_estimates(regression: Regression, values: Floats) -> Any:
    """Return the effects' means at one value of the parameters, as the effects of one draw."""
    return Deferred(len(regression.spreads), lambda: Conditional.at(regression, values).means())


@dataclass(frozen=True, eq=False)
class Conditional:
    """Laplace's normal distribution of the effects' scores, corrected for the skew of each group.

    The correction follows the exact likelihood along each principal axis of a group's effects. So
    it is exact for normal rows, and for one effect of one grouping.
    """

    regression: Regression
    values: Floats
    roots: list[Floats]
    expansion: Expansion

    @classmethod
    def at(
        cls, regression: Regression, values: Floats, near: "Conditional | None" = None
    ) -> "Conditional":
        """Expand about the scores' mode, which is quicker from a `near` value of the parameters."""
        columns = [each.grouping.design.matrix for each in regression.spreads]
        layout = near.expansion.layout if near else _layout(regression)
        roots = [each[0] for each in regression.group_roots(values[None])]
        no_effects = Draws(values[None], [np.zeros((1, *each)) for each in layout.shapes])
        predictors = [each[0] for each in regression.every_eta(no_effects)]
        loadings = list(map(np.matmul, columns, roots))
        integrand = Integrand(regression.likelihood, layout, predictors, loadings)
        if not (expansion := integrand.expansion(near.expansion if near else None)):
            raise ConvergenceError("The search for the group effects did not converge.")
        return cls(regression, values, roots, expansion)

    @property
    def size(self) -> int:
        """The number of effects in all."""
        return self.expansion.layout.size

    @property
    def loglik(self) -> float:
        """Laplace's approximation to the log-likelihood."""
        return self.expansion.height - self.expansion.factor.log_det / 2

    def means(self) -> list[Floats]:
        """Return each spread's mean effects, as one draw."""
        scores, is_small = self.expansion.scores.copy(), len(self.expansion.rows[0]) <= FEW_ROWS
        for places, directions, _, lines in self._skewed(1e-7 if is_small else NEARLY_NORMAL):
            scores[places] += directions * (lines.means() - lines.start)[:, None]
        return self._effects(scores[None])

    def draws(self, normals: Floats, moves: Floats | None = None) -> list[Floats]:
        """Turn standard normal numbers, shaped (draws, `size`), into each spread's effects.

        They follow to first order any `moves` of each draw's working parameters from `values`.
        """
        factor = self.expansion.factor
        scores = self.expansion.scores + factor.scatter(normals)
        if self._axes:
            # The precision times a draw's gap says how far each group is from where all the others
            # would put it.
            own, pulls = normals * np.sqrt(factor.pivots), np.empty(normals.shape)
            pulls[:, factor.places] = own + own @ factor.lower.T
        for places, directions, widths, lines in self._axes:
            white = np.einsum("dge,ge->dg", pulls[:, places], directions) * widths
            skews = lines.quantiles(white) - lines.start - widths * white
            scores[:, places] += directions * skews[..., None]
        if moves is not None and (moving := moves.any(axis=0)).any():
            every = range(len(self.regression.loadings))
            totals = self._totals(self._bent(self._changes(np.eye(len(moving))[:, moving], every)))
            scores += moves[:, moving] @ factor.solve(totals).T
        return self._effects(scores)

    def information(self, directions: Floats) -> Floats:
        """Return that on the columns of `directions`, which move only predictors with effects."""
        changes = self._changes(directions, self.expansion.layout.predictors)
        totals = self._totals(bent := self._bent(changes))
        whole = -sum(change.T @ own for change, own in zip(changes.values(), bent, strict=True))
        return whole - totals.T @ self.expansion.factor.solve(totals)

    def _changes(self, directions: Floats, predictors: Any) -> dict[int, Floats]:
        """Return how far each direction moves the rows of some predictors."""
        loadings = self.regression.loadings
        return {at: loadings[at].matrix @ directions[loadings[at].places] for at in predictors}

    def _bent(self, changes: dict[int, Floats]) -> list[Any]:
        """Return what those changes add to the rows' slopes in each predictor that has effects."""
        bends = np.nan_to_num(self.expansion.bends)  # A shape at its limit has none.
        return [sum(own[at, :, None] * each for at, each in changes.items()) for own in bends]

    def _totals(self, slopes: list[Floats]) -> Floats:
        expansion = self.expansion
        parts = zip(
            self.regression.spreads, expansion.loadings, expansion.layout.slots, strict=True
        )
        return np.vstack([spread.design(own).T @ slopes[slot] for spread, own, slot in parts])

    def _effects(self, scores: Floats) -> list[Floats]:
        layout = self.expansion.layout
        return [
            # Under an sd of 0, some would be -0.
            (scores[:, part].reshape(-1, shape[1]) @ root.T).reshape(-1, *shape) + 0.0
            for part, shape, root in zip(layout.parts, layout.shapes, self.roots, strict=True)
        ]

    @cached_property
    def _axes(self) -> list[_Axis]:
        return list(self._skewed(NEARLY_NORMAL))

    def _skewed(self, tolerance: float) -> Iterator[_Axis]:
        """Yield the axes along which the groups are further than this from normal."""
        expansion, layout = self.expansion, self.expansion.layout
        pairs = zip(layout.pairs, layout.blocks(expansion.precision), strict=True)
        for spread, places, loadings, precisions in zip(
            self.regression.spreads,
            [each.astype(np.intp) for each in layout.split(np.arange(layout.size))],
            expansion.loadings,
            [blocks for pair, blocks in pairs if pair.first == pair.second],
            strict=True,
        ):
            (sizes, axes), index = np.linalg.eigh(precisions), spread.grouping.index
            for widths, directions in zip(sizes.T**-0.5, np.moveaxis(axes, -1, 0), strict=True):
                modes = np.sum(directions * expansion.scores[places], axis=1)
                along, eta = np.einsum("re,re->r", loadings, directions[index]), list(expansion.eta)
                eta[spread.at] = eta[spread.at] - along * modes[index]
                lines = Lines(self.regression.likelihood, eta, index, along, modes, spread.at)
                peaks = np.bincount(index, expansion.rows[0], len(modes)) - modes**2 / 2
                drops = peaks - [lines.heights(modes + side * widths) for side in (-2, 2)]
                if (chosen := np.abs(drops - 2).max(axis=0) > tolerance).any():
                    own = places[chosen], directions[chosen], widths[chosen]
                    yield _Axis(*own, lines.take(chosen))


def _layout(regression: Regression) -> EffectLayout:
    blocks: Any = [
        _Block(each, (len(each.grouping.levels), len(each.sd_names))) for each in regression.spreads
    ]
    return EffectLayout(blocks)

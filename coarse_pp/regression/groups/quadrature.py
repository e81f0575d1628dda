"""The likelihood with one effect for each group integrated out."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, count

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.inference.target import differenced_hessian
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws

# The trapezoid rule's error is about squared when its step is halved. So once two steps agree
# this well, the finer is right to 1e-10.
FIRST_STEP, AGREEMENT, MOST_HALVINGS = 0.5, 1e-5, 5
NEGLIGIBLE = 1e-12
# Nodes are evenly spaced within this many standard deviations of the mode, then ever wider.
EVEN_REACH = 3.0
# A row's score needs fewer digits than a search does.
SCORE_AGREEMENT, SCORE_NEGLIGIBLE = 1e-2, 1e-6
# A row's log-mass is cut off here, so that it can be taken from its group's total again.
LEAST_LOG_MASS = -1e8
# The step of the grid on which a distribution function is inverted.
QUANTILE_STEP = 1 / 16
# A small table's nodes are evaluated several at a time, up to so many rows in all.
CELLS, MOST_COPIES = 4_000, 8


@dataclass(frozen=True, eq=False)
class Marginal:
    """The marginal log-likelihood of a hierarchy with one grouping and one effect.

    Each group's integral is centred and scaled at its own mode. The trapezoid rule refines and
    extends until the integrals settle, which a fixed Gauss-Hermite rule would not do for a group
    that is censored throughout, whose integrand is a sharp edge beside a wide tail.
    """

    hierarchy: Hierarchy

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value, and the gradient as the mean slope given each group's data."""
        likelihood, (basis,) = self.hierarchy.likelihood, self.hierarchy.bases
        with np.errstate(all="ignore"):
            values, _, rows = Groups.at(self.hierarchy, point).integrate()
            in_sd = [rows[0] @ likelihood.weights] * basis.free.sum()
            return values.sum(), np.append(likelihood.pull_back(rows[1:]), in_sd)

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        return differenced_hessian(self, point)


@dataclass(frozen=True, eq=False)
class Groups:
    """Each group's integrand at given parameters, over its effect in standard deviations.

    Attributes
    ----------
    predictors : list of ndarray
        The rows' predictors with every effect at 0.
    index, loadings : ndarray
        Each row's group, and what one standard deviation of the effect adds to the first.
    size : int
        The number of groups.
    """

    likelihood: Likelihood
    predictors: list[Floats]
    index: Indices
    loadings: Floats
    size: int

    @classmethod
    def at(cls, hierarchy: Hierarchy, point: Floats, sd: float | None = None) -> "Groups":
        """Take the parameters from a point, or all of them but the `sd`."""
        (basis,), (part,), likelihood = hierarchy.bases, hierarchy.parts, hierarchy.likelihood
        loadings = (basis.root(point[part]).item() if sd is None else sd) * basis.columns[:, 0]
        index = basis.spread.grouping.index
        return cls(likelihood, likelihood.predictors(point), index, loadings, basis.shape[0])

    @classmethod
    def under(cls, regression: Regression, values: Floats, rows: Indices | None = None) -> "Groups":
        """Lay the table, or some whole groups' rows, end to end for each draw of the parameters."""
        dataset, (grouping,) = regression.dataset, regression.dataset.groups
        rows = np.arange(len(dataset.weights)) if rows is None else rows
        levels, index = np.unique(grouping.index[rows], return_inverse=True)
        no_effects = [np.broadcast_to(0.0, (len(values), len(grouping.levels), 1))]
        return cls(
            *regression.tiled(Draws(values, no_effects), rows),
            np.add.outer(len(levels) * np.arange(len(values)), index).ravel(),
            np.outer(values[:, -1], grouping.design.matrix[rows, 0]).ravel(),
            len(levels) * len(values),
        )

    @np.errstate(all="ignore")
    def integrate(self) -> tuple[Floats, Floats, Floats]:
        """Return the log integrals, the effects' means and spreads, and the rows' mean slopes.

        The slopes are in log sd, and then in the predictors.
        """
        modes, peaks, widths = self._modes()
        moments = np.zeros((3, self.size))
        slopes = np.zeros((1 + len(self.predictors), len(self.index)))
        copies = int(np.clip(CELLS // len(self.index), 1, MOST_COPIES))
        batch = self._repeated(copies)

        def sweep(first: float, stride: float) -> None:
            for nodes in batched(_nodes(widths, first, stride), copies):
                moves, stretches = map(np.array, zip(*nodes, strict=True))
                effects = (modes + moves).ravel()
                values, rows = batch._log_integrand(effects)
                masses = np.nan_to_num(np.exp(values.reshape(moves.shape) - peaks))
                masses *= stretches[:, None]
                rows[0] = rows[1] * batch.loadings * effects[batch.index]
                rows = np.nan_to_num(rows * masses.ravel()[batch.index], copy=False)
                moments[:] += np.sum([masses, masses * moves, masses * moves**2], axis=1)
                slopes[:] += rows.reshape(len(rows), copies, -1).sum(axis=1)
                if not masses[-1].max() > NEGLIGIBLE:
                    return

        step = 2 * FIRST_STEP
        sweep(0, step)
        sweep(-step, -step)
        for _ in range(MOST_HALVINGS):
            coarse = moments[0].copy()
            sweep(step / 2, step)
            sweep(-step / 2, -step)
            step /= 2
            if not np.abs(2 * coarse / moments[0] - 1).max() > AGREEMENT:
                break
        values = peaks + np.log(moments[0] * step * widths / np.sqrt(2 * np.pi))
        shift, square = moments[1:] / moments[0]
        spreads = np.sqrt(np.maximum(square - shift**2, 0))
        return values, np.array([modes + shift, spreads]), slopes / moments[0, self.index]

    @np.errstate(all="ignore")
    def quantiles(self, shares: Floats) -> Floats:
        """Return quantiles of each effect given its group's data, shaped (draws, groups)."""
        modes, peaks, widths = self._modes()

        def sweep(stride: float) -> Iterator[tuple[Floats, Floats]]:
            for moves, stretch in _nodes(widths, stride / 2, stride):
                masses = np.nan_to_num(np.exp(self._log_integrand(modes + moves)[0] - peaks))
                yield modes + moves, masses * stretch
                if not masses.max() > NEGLIGIBLE:
                    return

        nodes = [*reversed([*sweep(-QUANTILE_STEP)]), *sweep(QUANTILE_STEP)]
        effects, masses = np.transpose(nodes, (1, 2, 0))
        below = (masses.cumsum(axis=1) - masses / 2) / masses.sum(axis=1, keepdims=True)
        return np.transpose([*map(np.interp, shares.T, below, effects)])

    @np.errstate(all="ignore")
    def left_out(self) -> Floats:
        """Return the log-mass of one person in each row, given the rest of the group."""
        modes, _, widths = self._modes()
        # A row with less than one person cannot lose more than it has.
        kept = -np.minimum(self.likelihood.weights, 1) + np.array([[0], [1]])
        totals = np.full(kept.shape, -np.inf)

        def sweep(first: float, stride: float) -> None:
            for moves, stretch in _nodes(widths, first, stride):
                rows = self.likelihood.rows(self._predictors(modes + moves))[0]
                rows = np.fmax(rows, LEAST_LOG_MASS)
                whole = self._total(rows) - (modes + moves) ** 2 / 2 + np.log(stretch)
                masses = whole[self.index] + kept * rows
                np.logaddexp(totals, masses, out=totals)
                if not np.any(masses - totals > np.log(SCORE_NEGLIGIBLE)):
                    return

        step = 2 * FIRST_STEP
        sweep(0, step)
        sweep(-step, -step)
        for _ in range(MOST_HALVINGS):
            coarse = totals + np.log(2)
            sweep(step / 2, step)
            sweep(-step / 2, -step)
            step /= 2
            if not np.abs(coarse - totals).max() > SCORE_AGREEMENT:
                break
        return totals[1] - totals[0]

    def _repeated(self, copies: int) -> "Groups":
        """Lay copies end to end, so that one call of the kernel serves as many nodes."""
        if copies == 1:
            return self
        rows = np.tile(np.arange(len(self.index)), copies)
        return Groups(
            self.likelihood.take(rows),
            [each if len(each) == 1 else each[rows] for each in self.predictors],
            np.add.outer(self.size * np.arange(copies), self.index).ravel(),
            self.loadings[rows],
            self.size * copies,
        )

    def _predictors(self, effects: Floats) -> list[Floats]:
        mu, *others = self.predictors
        return [mu + self.loadings * effects[self.index], *others]

    def _total(self, rows: Floats) -> Floats:
        return np.bincount(self.index, rows * self.likelihood.weights, self.size)

    def _log_integrand(self, effects: Floats) -> tuple[Floats, Floats]:
        rows = self.likelihood.rows(self._predictors(effects))
        return self._total(rows[0]) - effects**2 / 2, rows

    def _modes(self) -> tuple[Floats, Floats, Floats]:
        """Return each integrand's mode, log height and width, by Newton steps that only climb."""
        modes, trust = np.zeros(self.size), np.ones(self.size)
        peaks, rows = self._log_integrand(modes)
        slopes = self._total(rows[1] * self.loadings)
        for _ in range(200):
            curvatures = self.likelihood.curvatures(self._predictors(modes))
            precisions = 1 + np.maximum(self._total(curvatures * self.loadings**2), 0)
            steps = trust * (slopes / precisions).clip(-2 - np.abs(modes), 2 + np.abs(modes))
            if not np.max(steps**2 * precisions) > 1e-3:
                break
            values, rows = self._log_integrand(modes + steps)
            better = values > peaks
            modes, peaks = np.where(better, modes + steps, modes), np.fmax(values, peaks)
            slopes = np.where(better, self._total(rows[1] * self.loadings) - modes, slopes)
            trust = np.where(better, np.minimum(2 * trust, 1), trust / 4)
        return modes, peaks, precisions**-0.5


def _nodes(widths: Floats, first: float, stride: float) -> Iterator[tuple[Floats, float]]:
    """Yield ever further moves from the modes, each with the factor by which the spacing grew."""
    for at in ((first + stride * n) / EVEN_REACH for n in count()):
        yield widths * EVEN_REACH * np.sinh(at), np.cosh(at)

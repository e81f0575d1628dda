"""The likelihood with one effect for each group integrated out."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import batched, count
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from coarse_pp.data.types import Floats, Indices
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import Regression
from coarse_pp.results.draws import Draws

# The trapezoid rule's error is about squared when its step is halved. So once two steps agree
# this well, the finer is right to 1e-10.
FIRST_STEP, AGREEMENT, MOST_HALVINGS = 0.5, 1e-5, 5
NEGLIGIBLE = 1e-12
# The rule hardly depends on its centre, which may miss the mode by this squared number of sds.
MODE_TOLERANCE = 0.05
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
# If no effect is vaguer than this share of a change that matters to a row, so many nodes give the
# second derivatives to about 1e-5.
NARROW, GAUSS_NODES = 0.4, 5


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
            values, _, rows = self._groups(point).integrate()
            in_sd = [rows[0] @ likelihood.weights] * basis.free.sum()
            return values.sum(), np.append(likelihood.pull_back(rows[1:]), in_sd)

    @np.errstate(all="ignore")
    def hessian(self, point: Floats) -> Floats:
        """Return the mean Hessian given the data, plus the variance of the slopes (Louis, 1982)."""
        groups, likelihood = self._groups(point), self.hierarchy.likelihood
        (first, *others), at = likelihood.bases, likelihood.bases[0].size
        (effects, shares), scores = groups.rule, groups.scores()
        means = np.sum(shares[..., None] * scores, axis=0)
        gaps = (np.sqrt(shares)[..., None] * (scores - means)).reshape(-1, means.shape[1])
        found, own = gaps.T @ gaps, np.insert(point[: likelihood.size], at, 1)
        found[-1, -1] += means[:, -1].sum()
        # Given the effects, sd is the coefficient of one more column.
        order = np.insert(np.arange(likelihood.size), at, likelihood.size)
        for effect, share in zip(effects, shares, strict=True):
            bases = [_widened(first, groups.loadings * effect[groups.index]), *others]
            weights = likelihood.weights * share[groups.index]
            given = replace(likelihood, weights=weights, bases=bases)
            found[np.ix_(order, order)] += given.hessian(own)
        return found[: len(point), : len(point)]

    def _groups(self, point: Floats) -> "Groups":
        """Keep the last integral, since a search goes on near it, or asks for the Hessian there."""
        last = vars(self).get("_last")
        if not (last and np.array_equal(last[0], point)):
            groups = Groups.at(self.hierarchy, point)
            if last and last[1]._is_narrow:
                groups = replace(groups, start=last[1]._modes[0])
            last = vars(self)["_last"] = point.copy(), groups
        return last[1]


def _widened(basis: Basis, column: Floats) -> Basis:
    wider = copy(basis)
    wider.columns = np.vstack([basis.columns.T, column]).T
    wider.hidden = np.append(basis.hidden, False)
    return wider


class _Integral(NamedTuple):
    """What `Groups.integrate` returns, with the nodes that gave it, shaped (nodes, groups)."""

    values: Floats
    moments: Floats
    slopes: Floats
    effects: Floats
    shares: Floats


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
    start : ndarray or float
        Where the search for the modes begins.
    """

    likelihood: Likelihood
    predictors: list[Floats]
    index: Indices
    loadings: Floats
    size: int
    start: Floats | float = 0.0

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

    def integrate(self) -> tuple[Floats, Floats, Floats]:
        """Return the log integrals, the effects' means and spreads, and the rows' mean slopes.

        The slopes are in log sd, and then in the predictors.
        """
        return self._integral[:3]

    @cached_property
    @np.errstate(all="ignore")
    def _integral(self) -> _Integral:
        modes, peaks, widths = self._modes
        seen = list[Floats]()
        slopes = np.zeros((1 + len(self.predictors), len(self.index)))
        copies = int(np.clip(CELLS // len(self.index), 1, MOST_COPIES))
        batch = self._repeated(copies)

        def sweep(first: float, stride: float) -> Floats:
            total, last = np.zeros(self.size), np.zeros(self.size)
            for nodes in batched(_nodes(widths, first, stride), copies):
                moves, stretches = map(np.array, zip(*nodes, strict=True))
                effects = (modes + moves).ravel()
                values, rows = batch._log_integrand(effects)
                masses = np.fmax(np.exp(values.reshape(moves.shape) - peaks), 0)
                masses *= stretches[:, None]
                rows[1:] *= masses.take(batch.index)
                np.multiply(rows[1], effects.take(batch.index), out=rows[0])
                if not np.isfinite(rows.sum()):
                    np.nan_to_num(rows, copy=False)
                slopes[:] += rows if copies == 1 else rows.reshape(len(rows), copies, -1).sum(1)
                seen.append(np.array([moves, masses]))
                total += masses.sum(axis=0)
                before, last = masses[-2] if copies > 1 else last, masses[-1]
                # The next node is no greater than if the masses fell at their present rate.
                if not np.any(last * np.fmin(last / before, 1) > NEGLIGIBLE):
                    break
            return total

        step = 2 * FIRST_STEP
        total = sweep(0, step) + sweep(-step, -step)
        for _ in range(MOST_HALVINGS):
            coarse, total = total, total + sweep(step / 2, step) + sweep(-step / 2, -step)
            step /= 2
            if not np.abs(2 * coarse / total - 1).max() > AGREEMENT:
                break
        values = peaks + np.log(total * step * widths / np.sqrt(2 * np.pi))
        moves, masses = np.hstack(seen)
        shift = np.sum((shares := masses / total) * moves, axis=0)
        moments = np.array([modes + shift, np.sqrt(np.sum(shares * (moves - shift) ** 2, axis=0))])
        slopes[0] *= self.loadings
        return _Integral(values, moments, slopes / total[self.index], modes + moves, shares)

    @cached_property
    def rule(self) -> tuple[Floats, Floats]:
        """Effects and their shares, shaped (nodes, groups), for means given each group's data."""
        _, (means, spreads), _, effects, shares = self._integral
        if self._is_narrow:
            return _gauss_rule((effects - means) / spreads, shares, means, spreads)
        # Where a group has no share, its rows may have no slopes either.
        needed = shares.max(axis=1) > NEGLIGIBLE
        return np.where(shares > NEGLIGIBLE, effects, self._modes[0])[needed], shares[needed]

    @cached_property
    def _is_narrow(self) -> bool:
        """Whether the rows are many, and pin each effect down so well that they bend little."""
        if len(self.index) <= CELLS:
            return False
        (means, spreads), likelihood = self._integral.moments, self.likelihood
        width = likelihood.family.widths(likelihood.sets, self._predictors(means))[0]
        return bool(np.all(np.abs(self.loadings) * spreads[self.index] < NARROW * width))

    @np.errstate(all="ignore")
    def scores(self) -> Floats:
        """Return each group's slopes in the coordinates and in log sd, at the `rule`'s nodes."""
        likelihood, size, found = self.likelihood, len(self.index), []
        totals = csc_array((likelihood.weights, self.index, np.arange(size + 1)), (self.size, size))
        for effects in self.rule[0]:
            slopes = likelihood.rows(self._predictors(effects))[1:]
            in_sd = self.loadings * slopes[0] * effects[self.index]
            found.append(totals @ np.vstack([likelihood.row_gradients(slopes), in_sd]).T)
        return np.array(found)

    @np.errstate(all="ignore")
    def quantiles(self, shares: Floats) -> Floats:
        """Return quantiles of each effect given its group's data, shaped (draws, groups)."""
        modes, peaks, widths = self._modes

        def sweep(stride: float) -> Iterator[tuple[Floats, Floats]]:
            for moves, stretch in _nodes(widths, stride / 2, stride):
                masses = np.nan_to_num(np.exp(self._log_integrand(modes + moves)[0] - peaks))
                yield modes + moves, masses * stretch
                if not masses.max() > NEGLIGIBLE:
                    return

        if self._is_narrow:
            effects, masses = _refined(*self._integral[3:])
        else:
            nodes = [*reversed([*sweep(-QUANTILE_STEP)]), *sweep(QUANTILE_STEP)]
            effects, masses = np.transpose(nodes, (1, 2, 0))
        below = (masses.cumsum(axis=1) - masses / 2) / masses.sum(axis=1, keepdims=True)
        return np.transpose([*map(np.interp, shares.T, below, effects)])

    @np.errstate(all="ignore")
    def left_out(self) -> Floats:
        """Return the log-mass of one person in each row, given the rest of the group."""
        modes, _, widths = self._modes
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
        return [mu + self.loadings * effects.take(self.index), *others]

    def _total(self, rows: Floats) -> Floats:
        return np.bincount(self.index, rows * self.likelihood.weights, self.size)

    def _log_integrand(self, effects: Floats) -> tuple[Floats, Floats]:
        rows = self.likelihood.rows(self._predictors(effects))
        return self._total(rows[0]) - effects**2 / 2, rows

    @cached_property
    def _modes(self) -> tuple[Floats, Floats, Floats]:
        """Return each integrand's mode, log height and width, by Newton steps that only climb."""
        modes, trust = np.zeros(self.size) + self.start, np.ones(self.size)
        peaks, rows = self._log_integrand(modes)
        slopes = self._total(rows[1] * self.loadings) - modes
        for _ in range(200):
            curvatures = self.likelihood.curvatures(self._predictors(modes))
            precisions = 1 + np.maximum(self._total(curvatures * self.loadings**2), 0)
            steps = trust * (slopes / precisions).clip(-2 - np.abs(modes), 2 + np.abs(modes))
            if not np.max(steps**2 * precisions) > MODE_TOLERANCE:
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


def _gauss_rule(z: Floats, shares: Floats, means: Floats, spreads: Floats) -> tuple[Floats, Floats]:
    """Return the few nodes that have the first moments of many (Golub and Welsch, 1969)."""
    powers = np.cumprod([shares, *[z] * (2 * GAUSS_NODES - 1)], axis=0).sum(axis=1).T
    places = np.add.outer(range(GAUSS_NODES), range(GAUSS_NODES))
    root = np.linalg.inv(np.linalg.cholesky(powers[:, places]))
    nodes, axes = np.linalg.eigh(root @ powers[:, places + 1] @ root.mT)
    return means + spreads * nodes.T, axes[:, 0].T ** 2


def _refined(effects: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Interpolate between nodes that are nearly normal. Return a row for each group."""
    from scipy.interpolate import CubicSpline  # slow to import

    order = np.argsort(effects[:, 0])
    known = np.stack([effects[order].T, np.log(shares[order].T.clip(1e-300))])
    steps = np.arange(0, len(order) - 1, QUANTILE_STEP / FIRST_STEP)
    effects, logs = CubicSpline(np.arange(len(order)), known, axis=-1)(steps)
    return effects, np.exp(logs)

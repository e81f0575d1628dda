"""The full likelihood of any sets under a step baseline, with that baseline at its maximum.

Without truncation it is concave in the levels and the coefficients together. Each step lets an
isotonic regression propose new rises, as the iterative convex minorant algorithm does, and is then
Newton's on those and the present ones, less any that it would make negative.
"""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import ConvergenceError, NoEstimateError
from coarse_pp.families.transformation import MassDerivatives, Scale
from coarse_pp.formula.dataset import Dataset
from coarse_pp.inference.network import UNSETTLED, Links, Network, rising_move
from coarse_pp.regression.hazards.cells import Cells
from coarse_pp.regression.hazards.steps import BaselineSteps, StepLikelihood, Trend

MOST_STEPS, MOST_HALVINGS, MOST_FAILURES = 100, 20, 8
# The gain of a step that is taken without being tried, and the most that a search may leave.
TOLERANCE, UNFINISHED = 1e-8, 1e-4
# The curvature that holds a level still, and what stands for a cumulative hazard of 0.
HELD, LEAST = 1e30, 1e-13


class Beside(NamedTuple):
    """Columns' slopes at each term's two ends, and how they bear on the levels and each other."""

    left: Floats
    right: Floats
    drift: Floats
    information: Floats


@dataclass(eq=False)
class State:
    """A baseline and the predictors, with the likelihood's value and derivatives there."""

    cells: Cells
    weights: Floats
    levels: Floats
    terms: MassDerivatives
    value: float

    @cached_property
    def gradient(self) -> Floats:
        """The slopes in the levels."""
        return self.at_nodes(self.terms.slope_a, self.terms.slope_b)

    def at_nodes(self, left: Floats, right: Floats) -> Floats:
        """Sum at each node what the terms have at their two ends, with their weights."""
        cells, size = self.cells, len(self.levels)
        found = np.bincount(cells.left, left * self.weights, size)
        return found + np.bincount(cells.right, right * self.weights, size)

    @cached_property
    def links(self) -> Links:
        """Minus the second derivatives in the levels. An infinite level is held still."""
        cells, terms = self.cells, self.terms
        grounds = np.where(cells.is_inner, self.at_nodes(terms.bend_a, terms.bend_b), HELD)
        tied = np.flatnonzero(terms.tie)
        return Links(cells.left[tied], cells.right[tied], (terms.tie * self.weights)[tied], grounds)

    @cached_property
    def has_rise(self) -> Mask:
        """Marks the nodes that differ from the one before."""
        return self.cells.is_needed | (self.levels != np.roll(self.levels, 1))

    def solve(self, values: Floats) -> Floats:
        """Divide by the curvature, as far as the present rises let the levels move."""
        blocks, network = self._present
        return network.solve(np.bincount(blocks, values))[blocks]

    @cached_property
    def _present(self) -> tuple[Indices, Network]:
        blocks = np.cumsum(self.has_rise) - 1
        return blocks, Network.of(self.links.merged(blocks))

    @cached_property
    def _quadratic(self) -> tuple[Floats, Floats, Links]:
        """The coordinates of the search, with the slopes and the curvature in them.

        They are the levels or, with late entry, their exponentials. In those a window's curvature
        cancels its set's under proportional hazards, and the first rises can be 0.
        """
        is_inner, links = self.cells.is_inner, self.links
        if not self.cells.is_truncated:
            return np.where(is_inner, self.levels, 0), self.gradient, links
        sizes = np.where(is_inner, np.exp(self.levels), 1)
        left, right = sizes[links.left], sizes[links.right]
        ties, rises, count = links.ties / left / right, right - left, len(sizes)
        grounds = (links.grounds + self.gradient) / sizes**2
        grounds += np.bincount(links.left, ties * rises / left, count)
        grounds -= np.bincount(links.right, ties * rises / right, count)
        return sizes * is_inner, self.gradient / sizes, links._replace(ties=ties, grounds=grounds)

    def move(self) -> tuple[Floats, float]:
        """Return Newton's move, or else the convex minorant's, with its gain."""
        from scipy.optimize import isotonic_regression  # slow to import

        cells, (levels, gradient, links) = self.cells, self._quadratic
        reach = 1 + levels if cells.is_truncated else 5
        heights = np.maximum(links.damped(0).diagonal(), np.abs(gradient) / reach)[cells.is_inner]
        aims = levels[cells.is_inner] + gradient[cells.is_inner] / heights
        apart, proposed = (np.ptp(aims) + 1) * cells.strata[cells.is_inner], levels.copy()
        proposed[cells.is_inner] = isotonic_regression(aims + apart, weights=heights).x - apart
        proposed = proposed.clip(0) if cells.is_truncated else proposed
        blocks = np.cumsum(self.has_rise | (proposed != np.roll(proposed, 1))) - 1
        firsts = np.flatnonzero(np.diff(blocks, prepend=-1))
        own = links.merged(blocks), np.bincount(blocks, gradient), levels[firsts]

        def with_gain(move: Floats) -> tuple[Floats, float]:
            move = move * cells.is_inner
            return move, float(move @ (gradient - links.times(move) / 2))

        best = with_gain(proposed - levels)
        for is_hasty in (True, False):
            found = with_gain(rising_move(*own, ~cells.is_needed[firsts], is_hasty)[blocks])
            if found[1] >= best[1]:
                return found
        return best

    def moved(self, move: Floats) -> Floats:
        """Make a `move`."""
        if not self.cells.is_truncated:
            return self._shifted(self.levels, move, self.cells.is_needed)
        found = self._shifted(self._quadratic[0], move, self.cells.is_needed, is_from_zero=True)
        return np.where(self.cells.is_inner, np.log(found.clip(LEAST)), self.levels)

    def drifted(self, move: Floats) -> Floats:
        """Add to the levels, without letting any rise vanish."""
        return self._shifted(self.levels, move, self.has_rise)

    def _shifted(
        self, levels: Floats, move: Floats, is_kept: Mask, is_from_zero: bool = False
    ) -> Floats:
        """Add a move. A rise that `is_kept` shrinks as its reciprocal would, and so never to 0."""
        cells = self.cells
        is_gap = cells.is_inner & (np.roll(cells.is_inner, 1) | is_from_zero)
        gaps, change = (np.where(is_gap, np.diff(x, prepend=0), 0) for x in (levels, move))
        rises = np.where(is_kept & (change < 0), gaps**2 / (gaps - change), gaps + change)
        rises[~(rises > 1e-9 * gaps) & ~is_kept] = 0
        lowest = 0 if is_from_zero else np.roll(levels + move, -1)[cells.is_first][cells.strata]
        return np.where(cells.is_inner, lowest + cells.running(rises), levels)

    def beside(self, left: Floats, right: Floats, solve: Callable | None = None) -> Beside:
        """Take columns that move the terms' ends, and let the levels follow them."""
        terms, pull = self.terms, 0 if right is left else self.terms.tie * (right - left)
        on_left, on_right = terms.bend_a * left - pull, terms.bend_b * right + pull
        crossed = np.reshape([*map(self.at_nodes, on_left, on_right)], (-1, len(self.levels)))
        drift = -np.reshape([*map(solve or self.solve, crossed)], crossed.shape)
        own = on_left * self.weights @ left.T + on_right * self.weights @ right.T
        return Beside(left, right, drift, own + crossed @ drift.T)

    def scores(self, columns: Beside) -> Floats:
        """Return each term's slopes in some columns, as the levels follow them."""
        left = columns.left + columns.drift[:, self.cells.left]
        right = columns.right + columns.drift[:, self.cells.right]
        return self.terms.slope_a * left + self.terms.slope_b * right


@dataclass(eq=False)
class BestBaseline:
    """The likeliest baseline at a point, and what the search for it left to gain."""

    point: Floats
    state: State
    gain: float
    columns: Beside
    gradient: Floats


class FullLikelihood(StepLikelihood):
    """The profile likelihood of the coefficients. An exact time counts by the rise at it."""

    def __init__(self, dataset: Dataset, fixed: Mapping[str, float], scale: Scale) -> None:
        super().__init__(dataset, fixed, np.arange(len(dataset.weights)))
        self.cells, self.scale = Cells(dataset), scale
        if not len(owners := self.cells.owners):
            raise NoEstimateError(
                f"In each stratum, one value of {dataset.outcome} lies in every row's interval, so "
                "the data say nothing of the order of the events."
            )
        self.columns, self.offset = self.basis.columns.T.take(owners, 1), self.basis.offset[owners]
        self.signed = self.weights[owners] * self.cells.signs
        self.seconds = 5e-3 + 5e-6 * len(owners)
        self._best: BestBaseline | None = None
        self._last: BestBaseline | None = None
        self._failures = 0

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        """Return the value and the gradient."""
        if self._failures < MOST_FAILURES:
            with suppress(ConvergenceError):
                top = self._summit(point)
                return top.state.value + top.gain, top.gradient
        self._failures += 1
        return -np.inf, 0 * point

    def hessian(self, point: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        return -self._summit(point).columns.information

    def by_row(self, point: Floats) -> tuple[Floats, Floats]:
        """Return each row's log mass, and its efficient score."""
        top = self._summit(point)
        return self._of_rows(top.state.terms.logs), self._of_rows(top.state.scores(top.columns))

    def trend(self, point: Floats, by_row: bool) -> Trend:
        """Let the effects vary with the baseline's distribution function.

        A rise with one event could cancel that row's added term, and so would hide its information.
        The levels therefore follow the terms along a broken line, with many events on each piece.
        """
        state, ends = self._summit(point).state, (self.cells.left, self.cells.right)
        clock = 0.5 - np.exp(self.scale.log_survival(state.levels + self.offset.mean()))
        left, right = (np.vstack([self.columns, self.columns * clock[at]]) for at in ends)
        both = state.beside(left, right, state.links.solver(self.cells.hats(clock, self.signed)))
        scores = state.scores(both)
        rows = self._of_rows(scores) * self.weights[:, None] if by_row else None
        return Trend(scores @ self.signed, both.information, rows)

    def steps(self, point: Floats) -> BaselineSteps:
        """Return the cells that have mass, apart from an endless one."""
        top, cells = self._summit(point), self.cells
        at, is_endless = self._rises(point), cells.upper[cells.is_last] == np.inf
        follow_up = np.where(is_endless, cells.lower[cells.is_last], np.inf)
        levels, drift = top.state.levels[at], top.columns.drift.T[at]
        typical = np.median(levels[np.isfinite(levels)]) if np.isfinite(levels).any() else 0
        clock = np.exp((levels - typical).clip(-300, 300))
        ends = cells.lower[at], cells.upper[at]
        return BaselineSteps(cells.strata[at], *ends, levels, drift, clock, follow_up)

    def covariance(self, point: Floats, chosen: Indices) -> Floats:
        """Return that of some steps' levels, from the curvature in all of them."""
        nodes = self._rises(point)[chosen]
        return np.stack([self._response(point, each)[nodes] for each in chosen.T], axis=1)

    def influence(self, point: Floats, chosen: Indices) -> Floats:
        """Return how far a person in each row moves the level of their stratum's step."""
        moves, terms = self._response(point, chosen), self._summit(point).state.terms
        left, right = moves[self.cells.left], moves[self.cells.right]
        return self._of_rows(terms.slope_a * left + terms.slope_b * right)

    def _rises(self, point: Floats) -> Indices:
        has_rise, cells = self._summit(point).state.has_rise, self.cells
        return np.flatnonzero(has_rise & ~cells.is_first & (cells.upper < np.inf))

    def _response(self, point: Floats, chosen: Indices) -> Floats:
        """Return how the levels move if some steps are pushed. The strata do not interact."""
        pushes = np.zeros(len(self.cells.strata))
        pushes[self._rises(point)[chosen[chosen >= 0]]] = 1
        return self._summit(point).state.solve(pushes)

    def _of_rows(self, values: Floats) -> Floats:
        found = np.zeros((self.count, *values.shape[:-1]))
        np.add.at(found, self.cells.owners, (values * self.cells.signs).T)
        return found

    def _state(self, levels: Floats, eta: Floats) -> State:
        a, b = levels[self.cells.left] + eta, levels[self.cells.right] + eta
        terms = self.scale.terms(a, b)
        is_possible = np.all(a < b) and np.isfinite(terms.logs).all()
        value = float(terms.logs @ self.signed) if is_possible else -np.inf
        return State(self.cells, self.signed, levels, terms, value)

    @np.errstate(all="ignore")
    def _summit(self, point: Floats) -> BestBaseline:
        """Search from the best point so far, with its levels moved along their drift."""
        for known in (self._last, self._best):
            if known and np.array_equal(known.point, point):
                return known
        eta, best = self.offset + point @ self.columns, self._best
        state = None
        with suppress(ConvergenceError):
            if best:
                levels = best.state.drifted((point - best.point) @ best.columns.drift)
                state, gain = self._climbed(self._state(levels, eta), eta)
        if state is None:
            state, gain = self._climbed(self._state(self._first_levels - eta.mean(), eta), eta)
        columns = state.beside(self.columns, self.columns)
        slopes = self.signed * (state.terms.slope_a + state.terms.slope_b)
        gradient = self.columns @ slopes + columns.drift @ state.gradient
        self._last = BestBaseline(point.copy(), state, gain, columns, gradient)
        if not best or state.value > best.state.value - UNFINISHED:
            self._best = self._last
        return self._last

    def _climbed(self, state: State, eta: Floats) -> tuple[State, float]:
        gain = np.inf
        for _ in range(MOST_STEPS if state.value > -np.inf else 0):
            move, gain = state.move() if self.cells.is_inner.any() else (eta, 0.0)
            if gain < TOLERANCE + 1e-15 * abs(state.value):
                break
            for halvings in range(MOST_HALVINGS):
                trial = self._state(state.moved(move / 2**halvings), eta)
                if trial.value > state.value + 1e-2 * gain / 2**halvings:
                    state = trial
                    break
            else:
                break
        if not gain < UNFINISHED:
            raise ConvergenceError(UNSETTLED)
        return state, max(gain, 0)

    @cached_property
    def _first_levels(self) -> Floats:
        shares = self.cells.shares(np.abs(self.signed))
        tails = np.log(np.minimum(shares, 1 - shares).clip(0))
        return self.scale.op.standard_quantile(tails, shares > 0.5, 1.0)

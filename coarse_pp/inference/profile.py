"""Profile likelihoods, for intervals that keep their coverage where Wald intervals do not.

A profile follows the highest log-likelihood that goes with each value of one parameter. Its signed
root r is about normal, but overlooks the degrees of freedom that the other parameters use up.
Laplace's approximation to the marginal posterior (Tierney and Kadane, 1986) allows for them, and
for normal data gives Student's interval. It rests on a flat prior, though, which misleads under
heavy censoring or truncation, where r does well. So each end is the further of the two.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dger
from scipy.special import ndtri

from coarse_pp.data.types import Floats, Mask
from coarse_pp.inference.curvature import Curvature, product
from coarse_pp.inference.newton import Mode, follow_by, maximise
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Surface, Target

# A parameter is profiled if its standard error, in internal units, is above this. It is the error
# that 500 exact rows give. With more, the Wald and profile intervals agree.
VAGUE = 500**-0.5
# Each other parameter biases the estimate of a scale, such as sigma. So a scale is also profiled if
# its standard error is above this, divided by the number of parameters.
BIASED = 0.15
# A scale this uncertain, as with about 20 degrees of freedom, is profiled whatever that costs.
URGENT = 0.15
# Any parameter is profiled if, two standard errors from the estimate, the log-likelihood differs
# by this much from its quadratic approximation.
SKEWED = 0.25
# That test is skipped if no row's linear predictors move by more than this on the way.
STRAIGHT = 0.05
# One profile costs about so many Hessians, and all profiles together may take so many seconds.
HESSIANS, MOST_SECONDS = 15, 10.0
# The rise in r from node to node, and the score at which a side ends: that of a 99.7% interval.
STRIDE, FARTHEST = 0.8, 3.0
# A side is given up after so many nodes, or so many steps that had to be shortened.
MOST_NODES, MOST_RETREATS = 40, 4
# The log-likelihood that a search may leave ungained, and the least r that is measured well.
TOLERANCE, LEAST_ROOT = 1e-3, 0.3
# Where a profile levels off, a flat prior has endless mass. So the log of its stretch is bounded,
# and if the density has still not fallen by the last node, so is the change to any score.
MOST_STRETCH, IMPROPER_CORRECTION = 3.0, 0.5
# A coordinate that is further than this towards its limit has too little slope to come back by.
REACH = 4.0


class Profile(NamedTuple):
    """Rising working values of one parameter, each with its r and its posterior normal score.

    An infinite value marks a side on which the likelihood levels off. At each value, `path` has
    the working values of every row, and `widening` the log of how much vaguer than at the top the
    other rows are, once this one is held.
    """

    values: Floats
    roots: Floats
    corrected: Floats
    widening: Floats
    path: Floats

    @classmethod
    def of(cls, table: Floats) -> "Profile":
        """Take the fields from one array, in which they are stacked."""
        return cls(table[0], table[1], table[2], table[3], table[4:])

    def at(self, scores: Floats, is_plain: bool = False) -> Floats:
        """Return the working values of the intervals' ends at these standard normal scores."""
        if is_plain:
            return self._invert(self.roots, scores)
        both = [self._invert(each, scores) for each in (self.roots, self.corrected)]
        return np.where(scores < 0, np.minimum(*both), np.maximum(*both))

    def draws(self, scores: Floats) -> Floats:
        """Turn normal draws into places that follow the posterior, and `at` in the tails.

        Returns the widening and the path at each, stacked. They stop at the last nodes.
        """
        from scipy.interpolate import PchipInterpolator  # slow to import

        is_node = np.isfinite(self.values)
        values, rows = self.values[is_node], np.vstack([self.widening, self.path])[:, is_node]
        both = [self._invert(self.corrected, scores), self.at(scores)]
        centre, ends = np.clip(both, values[0], values[-1])
        drawn = centre + np.minimum(scores**2 / 4, 1) * (ends - centre)
        # With few events the nodes are far apart, and a location grows as exp(log sigma) between.
        is_finite = np.isfinite(rows).all(axis=1)
        found = np.empty((len(rows), len(drawn)))
        found[is_finite] = PchipInterpolator(values, rows[is_finite], axis=1)(drawn)
        for at in np.flatnonzero(~is_finite):  # such as a shape that is held at infinity
            found[at] = np.interp(drawn, values, rows[at])
        return found

    def beyond(self, spans: float) -> float:
        """Return a value past the last node by so many times the span of the nodes."""
        known = self.values[np.isfinite(self.values)]
        return float(known[-1] + spans * np.ptp(known))

    @property
    def typical_widening(self) -> float:
        """The widening at the posterior's median. For sigma, it is that of Student's interval."""
        return float(self.draws(np.zeros(1))[0, 0])

    def _invert(self, known: Floats, scores: Floats) -> Floats:
        from scipy.interpolate import PchipInterpolator  # slow to import

        x, y = np.array([known, self.values])[:, np.isfinite(self.values)]
        inside = np.clip(scores, x[0], x[-1])
        # The last stretch may be nearly level, if the walk was blocked at the top of a ridge.
        slopes = np.minimum((np.diff(y) / np.diff(x))[[0, -1]], 3 * np.ptp(y) / np.ptp(x))
        slopes[np.isinf(self.values[[0, -1]])] = np.inf
        beyond = np.where(scores == inside, 0, np.where(scores < inside, *slopes))
        return PchipInterpolator(x, y)(inside) + beyond * (scores - inside)


def profiles(surface: Surface, mode: Mode, priors: Priors | None = None) -> dict[str, Profile]:
    """Profile the parameters that need it, or only the scales among them if that is too slow.

    `priors` are those that the target includes, if it is a posterior density.
    """
    if not (len(mode.point) and np.isfinite(surface.seconds)):
        return {}
    parameters, slopes = surface.parameters, surface.slopes(mode.point)
    units = np.linalg.norm(slopes, axis=1)
    white = product(slopes, root := mode.covariance_root())
    errors, is_scale = np.linalg.norm(white, axis=1), np.array(parameters.links) == "log"
    errors *= ~np.isin(parameters.names, list(surface.nuisances))
    needed = errors > units * np.where(is_scale, min(VAGUE, BIASED / len(mode.point)), VAGUE)
    needed |= surface.has_wall & (errors > 0)
    # Wald's interval for such a scale misses far too often, so one or two get theirs at any cost.
    is_urgent = is_scale & (errors > units * min(URGENT, 1 / len(mode.point)))
    for at in np.flatnonzero(~needed & (errors > 0) & _is_affordable(surface, 1)):
        # A rare level is vague only in a few rows.
        step = root @ (2 * white[at] / errors[at])
        if not surface.reach or surface.reach(step) > STRAIGHT:
            needed[at] = not abs(mode.value - surface.target(mode.point + step)[0] - 2) < SKEWED
    choices = [each for each in (needed, needed & is_scale) if _is_affordable(surface, sum(each))]
    chosen = choices[0] if choices else is_urgent & (is_scale.sum() <= 2)
    places = np.flatnonzero(chosen).tolist()
    with np.errstate(all="ignore"):
        found = {at: _Walk(surface, mode, at, priors).profile() for at in places}
    return {parameters.names[at]: each for at, each in found.items() if each}


def profiles_at_limit(surface: Surface, values: Floats) -> dict[str, Profile]:
    """Profile from estimates of which some are at a limit, where no point lies."""
    if not _is_affordable(surface, 1):
        return {}
    near = surface.point_at(values, REACH)
    return profiles(surface, maximise(surface.target, near, tolerance=TOLERANCE))


def _is_affordable(surface: Surface, count: int) -> bool:
    return count <= MOST_SECONDS / HESSIANS / surface.seconds


@dataclass(frozen=True)
class _Spring:
    """Adds to a target a pull of ``direction @ point`` to `place`. It rests on the profile."""

    target: Target
    direction: Floats
    place: float
    stiffness: float

    def pull(self, point: Floats) -> float:
        return float(self.stiffness * (self.place - self.direction @ point))

    def energy(self, point: Floats) -> float:
        return self.pull(point) ** 2 / self.stiffness / 2

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        value, gradient = self.target(point)
        return value - self.energy(point), gradient + self.pull(point) * self.direction

    def hessian(self, point: Floats) -> Floats:
        return self.added(self.target.hessian(point), -1)

    def added(self, matrix: Floats, sign: int) -> Floats:
        """Add the spring's curvature to a copy of a symmetric matrix, or take it away."""
        return dger(sign * self.stiffness, self.direction, self.direction, a=matrix.T).T

    def solve(self, curvature: Curvature, before: float, slopes: Floats) -> Floats:
        """Find a Newton step, from a curvature that includes a spring as stiff as `before`."""
        step, along = curvature.solve(slopes), curvature.solve(self.direction)
        change = self.stiffness - before
        return step - along * change * (along @ slopes) / (1 + change * along @ self.direction)


class _Node(NamedTuple):
    """A point on a profile: the mode under a `spring`.

    `log_information` is that on the other parameters. `stretch` is the log of how much further
    than at the top the value moves for a unit of r.
    """

    point: Floats
    mode: Mode
    spring: _Spring
    value: float
    root: float
    log_information: float
    stretch: float


class _Walk:
    """The walk along one parameter's profile, outwards from the top."""

    def __init__(self, surface: Surface, mode: Mode, at: int, priors: Priors | None) -> None:
        self.surface, self.mode, self.at, self.priors = surface, mode, at, priors
        slopes, names = surface.slopes(mode.point), surface.parameters.names
        # Near its limit a coordinate has no curvature, which would swamp the corrections.
        self.regular: Mask = ~slopes[np.isin(names, list(surface.limited))].any(axis=0)
        self.is_limited = names[at] in surface.limited
        self.is_sd = surface.limited.get(names[at]) == 0
        direction, root = slopes[at], mode.covariance_root()
        self.unit = float(np.linalg.norm(direction))
        self.error = float(np.linalg.norm(direction @ root))
        self.tangent = root @ (direction @ root) / self.error**2
        self.top = self._node(mode, _Spring(surface.target, direction, 0.0, 0.0), 0.0)

    def profile(self) -> Profile | None:
        """Walk both ways, and correct the roots. There is no profile if a way is blocked."""
        (below, open_below), (above, open_above) = self._side(-1), self._side(1)
        if not (below or open_below) or not (above or open_above) or not below + above:
            return None
        nodes = [*below[::-1], self.top, *above]
        roots, values = np.array([(node.root, node.value) for node in nodes]).T
        log_weights = np.array([self._log_weight(node) for node in nodes])
        heights, most = log_weights - roots**2 / 2, self.surface.correction
        if self.priors:  # That a weak prior closes a ridge makes it no narrower.
            heights -= self.priors.at_each(np.array([node.point for node in nodes]))
        if heights[[0, -1]].max() > heights.max() - 2 and not self.is_limited:
            most = min(most, IMPROPER_CORRECTION)
        corrected = roots + (_normal_scores(roots, log_weights) - roots).clip(-most, most)
        ends = [(0, 0), (int(open_below), int(open_above))]
        path = self.surface.working(np.array([node.point for node in nodes])).T
        lost = self.top.log_information - np.array([node.log_information for node in nodes])
        table = [values, roots, corrected, lost / 2 / max(self.regular.sum() - 1, 1), *path]
        return Profile.of(np.pad(table, ends, constant_values=(-np.inf, np.inf)))

    def _side(self, sign: int) -> tuple[list[_Node], bool]:
        """Return the nodes on one side, and whether the likelihood levels off after them."""
        nodes, tangent, retreats = [self.top], self.tangent, 0
        step, last_rise, peak = min(STRIDE * self.error, self.unit), 0.0, 0.0
        for _ in range(MOST_NODES):
            last = nodes[-1]
            node = self._rest(last, tangent, sign * step)
            moved = sign * (node.value - last.value) if node else 0
            if not node or not moved > 0 or (rise := sign * (node.root - last.root)) > 2 * STRIDE:
                step, retreats = step / 3, retreats + 1
                if retreats > MOST_RETREATS:
                    break
                continue
            if rise < -0.05:  # This leads to another mode, as when two components swap.
                break
            if rise < 0.01 and rise <= last_rise and moved > REACH * self.unit:
                return nodes[1:], True
            # So little of the variance is left that losing the rest costs nothing either.
            if self.is_sd and node.value < self.top.value - 1 and -node.root < LEAST_ROOT / 3:
                return nodes[1:], True
            if rise > 0:
                # Only the last node's matrices are needed again.
                nodes[-1:] = last._replace(mode=self.mode), node
                tangent = (node.point - last.point) / (node.value - last.value)
            peak = max(peak, height := self._log_weight(node) - node.root**2 / 2)
            is_capped = abs(node.root) > FARTHEST + self.surface.correction
            if is_capped or min(node.root**2, 2 * (peak - height)) > FARTHEST**2:
                break
            step, last_rise = moved * STRIDE / max(rise, STRIDE / 2.5), max(rise, 0)
        return nodes[1:], False

    def _rest(self, last: _Node, tangent: Floats, step: float) -> _Node | None:
        """Find the node about a step on from the last."""
        start = last.point + step * tangent
        if not self.is_limited:
            start = np.where(self.regular, start, start.clip(-REACH, REACH))
        if not np.isfinite(direction := self.surface.slopes(start)[self.at]).all():
            return None
        spring = _Spring(self.surface.target, direction, float(direction @ start), 100 / step**2)
        if self.regular.all() and np.array_equal(direction, last.spring.direction):
            solve = partial(spring.solve, last.mode.curvature, last.spring.stiffness)
        else:
            # Added curvature keeps the first steps from throwing a coordinate far towards a limit.
            precision = last.spring.added(last.mode.precision, -1) + np.diag(~self.regular)
            solve = Curvature.of(spring.added(precision, 1)).solve  # type: ignore[assignment]
        near = follow_by(spring, start, solve, 3, 30 * TOLERANCE)
        found = maximise(spring, near, 30, TOLERANCE)
        drop = self.mode.value - (found.value + spring.energy(found.point))
        if not (found.converged and np.isfinite(drop)):
            return None
        return self._node(found, spring, np.sign(step) * np.sqrt(2 * max(drop, 0)))

    def _log_information(self, mode: Mode, spring: _Spring) -> float:
        """Return the log determinant of the information on the others, with this parameter held."""
        if self.regular.all():
            return mode.curvature.log_determinant_across(spring.direction)
        inner = spring.added(mode.precision, -1)[np.ix_(self.regular, self.regular)]
        if self.is_limited:
            return np.linalg.slogdet(inner)[1]
        return Curvature.of(inner).log_determinant_across(spring.direction[self.regular])

    def _node(self, mode: Mode, spring: _Spring, root: float) -> _Node:
        point, slope = mode.point, spring.pull(mode.point)
        value = float(self.surface.working(point)[self.at])
        is_measured = abs(root) > LEAST_ROOT and root * slope > 0
        stretch = min(np.log(root / slope / self.error), MOST_STRETCH) if is_measured else 0.0
        if self.is_limited:
            # Near a limit the scale of the value is arbitrary, so there the prior is flat in r. Far
            # from 0, an sd stretches as sigma does: more above its estimate, and less below.
            stretch = stretch if self.is_sd and stretch * root > 0 else 0.0
        return _Node(point, mode, spring, value, root, self._log_information(mode, spring), stretch)

    def _log_weight(self, node: _Node) -> float:
        """Return the log of the posterior's density in r, over that of a standard normal."""
        jacobian = self._log_jacobian(node.point) - self._log_jacobian(self.top.point)
        return node.stretch + jacobian + (self.top.log_information - node.log_information) / 2

    def _log_jacobian(self, point: Floats) -> float:
        """Return what a density of values such as sigma lacks to be one of their working values."""
        if self.priors is None:
            return 0.0
        natural = self.priors.parameters
        is_regular = ~np.isin(natural.names, list(self.surface.limited))
        return natural.stretch(natural.working(point))[0, is_regular].sum()


def _normal_scores(roots: Floats, log_weights: Floats) -> Floats:
    """Return the normal score of each root, under a standard normal density with these weights."""
    near = np.flatnonzero(np.abs(roots) > LEAST_ROOT)
    near = near[np.argsort(np.abs(roots[near]))[:2]]
    # Past the nodes, the weights go on as they do at the top.
    trend = np.linalg.lstsq(roots[near, None], log_weights[near])[0].item()
    grid = np.linspace(roots[0] - 8, roots[-1] + 8, 4001)
    # But a weight that jumped near the top, as when the walk left a wall, does not go on rising.
    first, last = (np.diff(log_weights) / np.diff(roots))[[0, -1]]
    beyond = grid - grid.clip(roots[0], roots[-1])
    slopes = np.where(beyond < 0, max(trend, first - 1), min(trend, last + 1))
    logs = np.interp(grid, roots, log_weights) + slopes * beyond - grid**2 / 2
    masses = np.exp(logs - logs.max()).clip(1e-300)
    below, above = np.cumsum(masses), np.cumsum(masses[::-1])[::-1]
    shares = np.minimum(below, above) / (below + above)
    return np.interp(roots, grid, np.sign(above - below) * ndtri(shares))

"""A quick search for the maximum over runs of cells, of which usually only a few hold mass.

Each step adds the steepest cell between each two that hold mass, and is then Newton's on those
alone, less any that it would make negative. See Groeneboom, Jongbloed and Wellner (2008), "The
support reduction algorithm for computing non-parametric function estimates in mixture models".
"""

import numpy as np

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import ConvergenceError
from coarse_pp.inference.network import Links, rising_move
from coarse_pp.labels.npmle.solver import AIM, HELD, LONGEST_STEP, Concave

# The central path is quicker once this share of the cells hold mass, as with many exact values. It
# also takes over a search that needs more than so many steps.
CROWDED, MOST_STEPS = 0.25, 40
# No step takes a set's sum below this share of what it was, where the quadratic would mislead.
LEAST_KEPT = 0.1


@np.errstate(all="ignore")
def by_support(
    problem: Concave, starts: Indices, stops: Indices, x: Floats | None
) -> tuple[Floats, float]:
    """Return the maximum and the gap, from the start `x` if there is one."""
    x = _start(problem, starts, stops) if x is None else x
    grounds = np.append(HELD, np.zeros(len(x)))
    for _ in range(MOST_STEPS if np.mean(x > 0) < CROWDED else 0):
        sums = problem.sets.sums(x)
        odds = problem.odds(sums)
        rates = problem.weights / odds
        slope = problem.sets.spread(rates) - problem.cost
        if (gap := problem.tangent_rise(x, slope)) < AIM:
            return _evened(x, problem.cost, starts, stops), gap
        if not np.isfinite(gap):
            break
        working = (x > 0) | _steepest(slope, x > 0)
        links = Links(starts, stops, problem.curvature(rates, odds), grounds)
        step = np.zeros(len(x))
        try:
            step[working] = _newton(
                links.merged(np.append(0, working.cumsum())), slope[working], x[working]
            )
        except ConvergenceError:
            break
        fall = np.max(-problem.sets.sums(step) / sums) / (1 - LEAST_KEPT)
        x = x + step / max(1, fall, problem.hazards * step.max() / LONGEST_STEP)
    return problem.maximise()


def _start(problem: Concave, starts: Indices, stops: Indices) -> Floats:
    """Put each run's weight on its cell with the roundest binary number, which many runs share."""
    bits = np.frexp(starts ^ stops)[1] - 1
    even = np.bincount((stops >> bits << bits) - 1, problem.weights, len(problem.cost))
    return np.log1p(even / problem.cost) if problem.hazards else even / problem.cost


def _evened(x: Floats, cost: Floats, starts: Indices, stops: Indices) -> Floats:
    """Share alike among cells with the same sets and the same cost, as the central path does.

    Truncation makes such cells. Any split is as likely, so rounding would otherwise choose one.
    """
    is_first = np.zeros(len(x) + 1, bool)
    is_first[0] = is_first[starts] = is_first[stops] = True
    firsts, stretch = np.flatnonzero(is_first[:-1]), is_first[:-1].cumsum() - 1
    is_cheapest = cost <= np.minimum.reduceat(cost, firsts)[stretch] * (1 + AIM)
    return is_cheapest * (np.bincount(stretch, x) / np.bincount(stretch, is_cheapest))[stretch]


def _steepest(slope: Floats, has_mass: Mask) -> Mask:
    """Mark the cell with the greatest positive slope in each stretch that has no mass."""
    firsts = np.flatnonzero(np.append(True, has_mass[1:]))
    greatest = np.maximum.reduceat(slope, firsts)
    return (slope == greatest.repeat(np.diff(firsts, append=len(slope)))) & (slope > 0)


def _newton(links: Links, slope: Floats, x: Floats) -> Floats:
    """Climb the quadratic in the running totals, in which a run ties only its two ends."""
    levels, slopes = np.append(0, np.cumsum(x)), -np.diff(slope, prepend=0, append=0)
    for is_hasty in (True, False):
        move = rising_move(links, slopes, levels, np.arange(len(levels)) > 0, is_hasty)
        if move @ (slopes - links.times(move) / 2) > -AIM:
            break
    step = np.diff(move)
    # A dropped cell is left with the rounding error of the totals.
    return np.where(x + step > 1e-14 * levels[1:], step, -x)

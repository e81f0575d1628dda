"""Standard deviations at 0 and correlations at 1 or -1, where no point of the coordinates lies."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from coarse_pp.data.types import Floats, Indices
from coarse_pp.inference.coordinates import correlation_matrix, partial_correlations, standardised
from coarse_pp.inference.newton import Mode
from coarse_pp.regression.groups.hierarchy import GroupBasis, Hierarchy

# The tanh of this is 1 to rounding, and its cosh is still finite.
SURE = 20.0
# A log or an atanh with a smaller standard error is far from its limits.
VAGUE = 0.4
# A search along a limit starts no nearer to another than this, where there is slope to follow.
NEAR = -2.0

# Working values, by their place among a basis's rows.
type Held = dict[int, float]


def point_at(hierarchy: Hierarchy, values: Floats, reach: float = SURE) -> Floats:
    """Return the point that has these rows of the summary, or is `reach` from a limit's origin."""
    own = np.array(values[: len(hierarchy.parameters.names)], float)
    end = len(hierarchy.likelihood.parameters.names)
    for basis in hierarchy.bases:
        rows, size = own[end : (end := end + len(basis.free))], basis.shape[1]
        if basis.spread.pairs:
            centring = np.eye(size)
            centring[0] += basis.means
            cov = correlation_matrix(rows[size:], size) * np.outer(rows[:size], rows[:size])
            sds, correlations = standardised(centring @ cov @ centring.T)
            partials = np.clip(partial_correlations(correlations), -np.tanh(reach), np.tanh(reach))
            rows[:] = *sds, *partials
    return hierarchy.parameters.point_at(own, reach)


def reported(hierarchy: Hierarchy, points: Floats) -> Floats:
    """Return the rows of the summary, with each correlation that is all but 1 or -1 made so."""
    values = hierarchy.reported(points)
    is_sure = (np.array(hierarchy.parameters.links) == "atanh") & (np.abs(values) > 1 - 1e-14)
    return np.where(is_sure, np.sign(values), values)


def nearby_limits(hierarchy: Hierarchy, mode: Mode) -> Iterator[tuple[Hierarchy, Floats, Indices]]:
    """Yield each limit that a search may have been nearing, a start, and the coordinates kept."""
    errors, found = np.linalg.norm(mode.covariance_root(), axis=1), []
    for at, (basis, part) in enumerate(zip(hierarchy.bases, hierarchy.parts, strict=True)):
        own = np.zeros(len(basis.free))
        own[basis.free] = errors[part]
        for error, held in _limits_of(basis, own, basis.parameters.working(mode.point[part])):
            found += [(error, at, held)] * bool(error > VAGUE)
    for _, at, held in sorted(found, key=lambda each: -each[0]):
        basis, part, point = hierarchy.bases[at], hierarchy.parts[at], mode.point.copy()
        is_sd = np.array(basis.parameters.links)[basis.free] == "log"
        point[part] = np.where(is_sd, np.maximum(point[part], NEAR), point[part])
        gone = part.start + np.flatnonzero(np.isin(np.flatnonzero(basis.free), list(held)))
        bases = [*hierarchy.bases[:at], _holding(basis, held), *hierarchy.bases[at + 1 :]]
        kept = np.delete(np.arange(len(point)), gone)
        yield replace(hierarchy, bases=bases), point[kept], kept


def _limits_of(basis: GroupBasis, errors: Floats, working: Floats) -> Iterator[tuple[float, Held]]:
    """Yield ways to hold a basis at a limit, each with the error of what it holds.

    A correlated effect seldom has an sd of 0 alone, since a perfect correlation then fits better.
    """
    pairs = dict(enumerate(basis.spread.pairs, len(basis.free) - len(basis.spread.pairs)))
    sds = [at for at in np.flatnonzero(basis.free).tolist() if at not in pairs]
    free = {at: pair for at, pair in pairs.items() if basis.free[at]}
    if free and len(sds) == basis.shape[1]:
        yield errors[sds].min(), dict.fromkeys(sds, -np.inf) | dict.fromkeys(free, 0.0)
    for sd in sds:
        tied = [at for at, pair in free.items() if sd in pair]
        yield errors[sd] / (1 + len(tied)), {sd: -np.inf} | dict.fromkeys(tied, 0.0)
    for at, (row, column) in free.items():
        # Nothing is then left of this effect for the later partial correlations to describe.
        moot = {other: 0.0 for other, pair in free.items() if row in pair and pair[1] > column}
        # An sd that has all but vanished leaves even the sign open.
        is_open = errors[[row, column]].max() > 10 * VAGUE
        for sign in [np.sign(working[at]) or 1, -np.sign(working[at]) or -1][: 1 + is_open]:
            yield (
                errors[at] * abs(np.tanh(working[at])) + is_open * errors.max(),
                moot | {at: sign * SURE},
            )


def _holding(basis: GroupBasis, held: Held) -> GroupBasis:
    other, shift = copy(basis), basis.parameters.shift.copy()
    shift[list(held)] = list(held.values())
    other.free = basis.free & ~np.isin(np.arange(len(shift)), list(held))
    other.parameters = replace(
        basis.parameters, matrix=np.eye(len(shift))[:, other.free], shift=shift
    )
    return other

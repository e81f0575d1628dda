"""The search for a mode of the marginal likelihood, with rules as fine as the estimates need."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.newton import Mode, climb, follow
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Sum, Target, differenced_hessian
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.limits import NEAR, VAGUE, nearby_limits
from coarse_pp.regression.groups.marginal import Marginal
from coarse_pp.regression.groups.rules import GRADES

# The log-likelihood that a search may leave ungained: to choose rules, and before the last steps.
ROUGHLY, CLOSELY = 1e-2, 1e-5
# A table is small if the first rule after Laplace's takes at most so many cells.
SMALL = 20_000
# Errors in the log-likelihood. In a small table: for profiles, and for the estimates with one
# effect and with more. In a large table: for each so many rows.
FOR_PROFILES, FOR_ONE, FOR_MORE = 5e-3, 1e-9, 1e-5
FOR_LARGE, ROWS = 1e-3, 20_000
# In standard errors. Newton steps make a smaller move, with no new search, and it needs no warning.
SLIGHT = 0.1
# Curvature below the first in internal units, or below the second relative to its coordinates' own,
# leaves a parameter undetermined. Below the third, one-sided differences cannot tell.
FLAT, RELATIVELY_FLAT, SUSPECT = 1e-4, 1e-6, 2e-2


class SearchEnd(NamedTuple):
    """Where a search ended. `marginal` has rules that suit profiles, and `finest` gave the mode."""

    marginal: Marginal
    mode: Mode
    finest: Marginal

    @property
    def flat_directions(self) -> Floats:
        """Orthonormal columns along which the likelihood is level."""
        curvatures, axes = np.linalg.eigh(precision := self.mode.precision)
        return axes[
            :, curvatures < np.maximum(FLAT, RELATIVELY_FLAT * np.diag(precision) @ axes**2)
        ]

    @property
    def is_sound(self) -> bool:
        """Whether this is a strict maximum."""
        return self.mode.converged and not self.flat_directions.size


def is_small(marginal: Marginal) -> bool:
    """Tell whether quadrature costs so little that it is always used."""
    rows = len(marginal.hierarchy.likelihood.weights)
    return rows * max(sum(4**each.clusters.size for each in marginal.quadratures), 4) <= SMALL


@np.errstate(all="ignore")
def search(
    marginal: Marginal, starts: list[Floats], priors: Priors | None = None
) -> list[SearchEnd]:
    """Return the distinct ends of searches from some starts, the highest first.

    Without `priors`, an end may have standard deviations and correlations at their limits.
    """
    modes: list[Mode] = []
    for start in starts if is_small(marginal) else starts[:1]:
        guess = None if is_small(marginal) else marginal.guess_precision(start)
        mode = climb(_with(marginal, priors), start, guess, ROUGHLY)
        gaps = [(mode.point - each.point, each.precision) for each in modes]
        modes += [mode] * all(gap @ precision @ gap > 1 for gap, precision in gaps)
    ends = [_finished(marginal, mode, priors) for mode in modes]
    return sorted(ends, key=lambda end: -np.nan_to_num(end.mode.value, nan=-np.inf))


def _finished(marginal: Marginal, mode: Mode, priors: Priors | None) -> SearchEnd:
    if not np.isfinite(mode.value):
        return SearchEnd(marginal, mode, marginal)
    rows, tolerance = len(marginal.hierarchy.likelihood.weights), FOR_MORE
    if not (small := is_small(marginal)):
        tolerance = FOR_LARGE * max(rows / ROWS, 1)
    elif sum(each.clusters.size for each in marginal.quadratures) == 1:
        tolerance = FOR_ONE
    whole, near = marginal.hierarchy, mode
    marginal = marginal.refined(mode.point, FOR_PROFILES, is_quick=True) if small else marginal
    for loosening in (30, 1, 1):
        begun = _off_plateaus(whole, near) if marginal.cells else (near.point, near.precision)
        mode = near = climb(_with(marginal, priors), *begun, CLOSELY)
        held, mode = (marginal, mode) if priors else _at_limits(marginal, mode)
        finest = held.refined(mode.point, tolerance)
        # Laplace's bias, or that of separate rules for nested groups, can put an estimate at a
        # limit, where no shift would show it.
        is_cruder = not marginal.cells or len(marginal.quadratures) > len(finest.quadratures)
        is_doubtful = held is not marginal and finest.cells and is_cruder
        if not (is_doubtful or _shift(held, finest, mode) > SLIGHT):
            break
        loose = loosening * max(FOR_PROFILES, tolerance)
        marginal = held.refined(mode.point, loose).changed(hierarchy=whole)
    rough, fine = _with(held, priors), _with(finest, priors)
    if small:
        mode = replace(mode, point=follow(fine, mode, 4, CLOSELY**2))
    target = fine if finest.cells < 10 * SMALL else rough
    precision = -differenced_hessian(target, mode.point) if small else -rough.hessian(mode.point)
    if not (small or _least_curvature(precision) > SUSPECT):
        precision = -differenced_hessian(rough, mode.point)
    mode = replace(mode, precision=np.nan_to_num(precision), converged=False)
    if _least_curvature(precision) > 0:
        point = follow(fine, mode, 8, CLOSELY**3 if small else SLIGHT**2)
        value, gradient = fine(point)
        gain = np.sum((gradient @ mode.covariance_root()) ** 2) / 2
        mode = Mode(point, value, precision, bool(gain < 10 * CLOSELY))
    if held.cells != finest.cells or small:
        held = held.changed(offset=finest(mode.point)[0] - held(mode.point)[0])
    return SearchEnd(held, mode, finest)


def _off_plateaus(hierarchy: Hierarchy, mode: Mode) -> tuple[Floats, Floats | None]:
    """Return a start and its precision for finer rules, which find no slope at a limit."""
    point, errors = mode.point.copy(), np.linalg.norm(mode.covariance_root(), axis=1)
    for basis, part in zip(hierarchy.bases, hierarchy.parts, strict=True):
        top = np.where(np.array(basis.parameters.links)[basis.free] == "log", np.inf, -NEAR)
        point[part] = np.where(errors[part] > VAGUE, point[part].clip(NEAR, top), point[part])
    return point, mode.precision if np.array_equal(point, mode.point) else None


def _at_limits(marginal: Marginal, mode: Mode) -> tuple[Marginal, Mode]:
    """Hold at their limits the standard deviations and correlations that fit as well there."""
    for hierarchy, start, kept in nearby_limits(marginal.hierarchy, mode):
        held = marginal.changed(hierarchy=hierarchy)
        # A limit that is far worse from the start is not the maximum that this search was nearing.
        if max(held(start)[0], held(mode.point[kept])[0]) > mode.value - 2:
            found = climb(held, start, None, CLOSELY / 10)
            # Beside a limit, a top that is h higher has a curvature of 8 h, and would seem flat.
            if found.value > mode.value - FLAT / 4:
                return _at_limits(held, found)
    return marginal, mode


def _with(marginal: Marginal, priors: Priors | None) -> Target:
    return Sum(marginal, priors) if priors else marginal


def _shift(one: Marginal, other: Marginal, mode: Mode) -> float:
    """Return how many standard errors lie between two approximations' estimates."""
    pull = one(mode.point)[1] - other(mode.point)[1]
    return float(np.linalg.norm(pull @ mode.covariance_root()))


def _least_curvature(precision: Floats) -> float:
    if not (np.isfinite(precision).all() and np.all((own := np.diag(precision)) > 0)):
        return -np.inf
    return np.linalg.eigvalsh(precision / np.sqrt(np.outer(own, own))).min(initial=1)


@np.errstate(all="ignore")
def quadrature_problems(end: SearchEnd) -> list[str]:
    """Say so if the integral's remaining error may move the estimates."""
    marginal, mode, error = end.finest, end.mode, 0.0
    expansion, rules = marginal.expansion(mode.point), marginal.quadratures
    if expansion is None or expansion.is_normal:
        return []
    if not all(each.is_measured for each in rules):
        return [
            "The table is too large for quadrature over so many effects, so they were integrated "
            "out by Laplace's approximation alone. That is biased if groups are small or "
            "heavily censored. Check the fit with method='nuts'."
        ]
    if not all(each.is_settled for each in rules):
        coarser = [each if each.is_settled else each.coarser() for each in rules]
        error += _shift(marginal, marginal.changed(quadratures=coarser), mode)
    if len(rules) > 1 and marginal.cells:
        # Each grouping's correction goes as the square of its variance, and the term that both
        # miss as twice the product.
        without = ([each.coarser(GRADES * (each is one)) for each in rules] for one in rules)
        shifts = sorted(_shift(marginal, marginal.changed(quadratures=e), mode) for e in without)
        error += 2 * np.sqrt(shifts[-1] * shifts[-2])
    if not error > SLIGHT:
        return []
    return [
        "The group effects could not be integrated out exactly. The error that remains may move "
        f"an estimate by about {error:.1g} standard errors. method='nuts' has no such error."
    ]

"""Polar coordinates for the sds of an intercept and of slopes that are independent of it.

If a column such as age lies far from 0, either sd can explain how the groups differ there. The data
fix the root of their summed variances, so the logs of the sds lie along a narrow, bent ridge. That
root and the angle between the sds are nearly independent.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from coarse_pp.data.types import Floats
from coarse_pp.inference.target import Target, differenced_hessian
from coarse_pp.regression.groups.hierarchy import Hierarchy

# A column is far from 0 if its mean is at least this share of its root mean square.
FAR = 0.6
RIGHT_ANGLE = np.pi / 2


class _Pair(NamedTuple):
    """The places of two log sds, which have equal effects if the first is `gap` above the other."""

    first: int
    second: int
    gap: float


@dataclass(frozen=True)
class Polar:
    """A target in which each pair becomes a log radius and the normal score of a uniform angle.

    The radius of one pair may be the first sd of the next.
    """

    target: Target
    pairs: list[_Pair]

    @classmethod
    def of(cls, target: Target, hierarchy: Hierarchy) -> "Polar":
        """Pair the free sds of one grouping's independent effects whose columns are far from 0."""
        weights, pairs = hierarchy.likelihood.weights, []
        firsts: dict[tuple[int, str], tuple[int, float]] = {}
        for basis, part in zip(hierarchy.bases, hierarchy.parts, strict=True):
            if basis.spread.pairs or basis.shape[0] == 1:
                continue
            means = np.abs(weights @ basis.columns / weights.sum())
            for place, effect in enumerate(np.flatnonzero(basis.free), part.start):
                if means[effect] > FAR * basis.sizes[effect]:
                    level = basis.parameters.shift[effect] + np.log(means[effect])
                    key = basis.spread.at, basis.spread.grouping.name
                    first, own_level = firsts.setdefault(key, (place, level))
                    pairs += [_Pair(first, place, level - own_level)] * (first != place)
        return cls(target, pairs)

    def enter(self, logs: Floats) -> Floats:
        """Return the polar coordinates of a point."""
        found = logs.copy()
        for first, second, gap in self.pairs:
            one, other = found[first], found[second] + gap
            found[first] = np.logaddexp(2 * one, 2 * other) / 2
            found[second] = ndtri(np.arctan(np.exp(other - one)) / RIGHT_ANGLE).clip(-6, 6)
        return found

    def leave(self, polar: Floats) -> Floats:
        """Return the points that have these coordinates, along the last axis."""
        found = polar.copy()
        for first, second, gap in reversed(self.pairs):
            cos, sin = _sides(polar[..., second])
            found[..., second] = found[..., first] + np.log(sin) - gap
            found[..., first] += np.log(cos)
        return found

    def pull_back(self, polar: Floats, value: float, gradient: Floats) -> tuple[float, Floats]:
        """Express in these coordinates a log density and gradient that were found at `leave`."""
        found = gradient.copy()
        for first, second, _ in self.pairs:
            score, one, other = polar[second], found[first], found[second]
            (cos, sin), turn = _sides(score), np.sqrt(np.pi / 8) * np.exp(-(score**2) / 2)
            found[first] = one + other
            found[second] = turn * ((other - 1) * cos / sin - (one - 1) * sin / cos) - score
            value += np.log(turn / (sin * cos))
        return value, found

    def __call__(self, polar: Floats) -> tuple[float, Floats]:
        """Return the log density and its gradient."""
        return self.pull_back(polar, *self.target(self.leave(polar)))

    def hessian(self, polar: Floats) -> Floats:
        """Return the matrix of second derivatives."""
        return differenced_hessian(self, polar) if self.pairs else self.target.hessian(polar)


def _sides(score: Floats) -> tuple[Floats, Floats]:
    """Return an angle's cosine and sine, each with all its digits when it is small."""
    return np.sin(RIGHT_ANGLE * ndtr(-score)), np.sin(RIGHT_ANGLE * ndtr(score))

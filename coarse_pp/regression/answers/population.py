"""The marginal distribution of the true value, with normal group effects integrated out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import logsumexp, ndtri, ndtri_exp

from coarse_pp.data.types import Floats, Indices
from coarse_pp.families.family import Bounds
from coarse_pp.families.links import LINKS
from coarse_pp.families.location_scale import LocationScale
from coarse_pp.families.standard import FAMILIES
from coarse_pp.regression.answers.interpolation import interpolated
from coarse_pp.regression.answers.law import Law
from coarse_pp.results.draws import blocks

# Tolerances of normal scores. The Monte Carlo error of 4,000 draws is far above the second.
EXACT, FOR_DRAWS = 1e-9, 1e-3
# No probability that a float can hold lies further out than this many standard deviations.
REACH = 40.0
# The trapezoid rule's error is about squared when its step is halved.
FIRST_STEPS, AGREEMENT, MOST_HALVINGS = 32, 1e-6, 8
MEAN_NODES = 48
_STANDARD = Law(FAMILIES["normal"], [0.0, 1.0])


def averaged(law: Law, sd: Floats, tolerance: float = EXACT) -> Law:
    """Add to each cell's first predictor a normal effect with this sd, and integrate it out."""
    family = law.family
    if not sd.any():
        return (
            law
            if isinstance(family, LocationScale)
            else Interpolated(family, law.values, tolerance)
        )
    if not isinstance(family, LocationScale) or family.discrete:
        return Interpolated(family, [*law.values, sd], tolerance, Population)
    if family.op.law == "normal":
        return Law(family, [law.values[0], np.hypot(law.values[1], sd)])
    return _Shifts(family, [*law.values, sd], tolerance, Population)


class _Scored(Law):
    """A distribution whose masses come from its `score`."""

    def log_mass(self, lower: Any, upper: Any) -> Floats:
        before = np.ceil(lower) - 1 if self.family.discrete else lower
        return _STANDARD.log_mass(self.score(before), self.score(upper))


class Population(_Scored):
    """A family's mixture over a normal effect on its first predictor. Its sd is the last value."""

    def mean(self) -> Floats:
        """Average the mean, which under a log link is proportional to exp(mu)."""
        (*own, sd), (nodes, weights) = self.values, hermegauss(MEAN_NODES)
        law = Law(self.family, own)
        if isinstance(self.family, LocationScale):
            return law.shifted(self.family.log_link * sd**2 / 2).mean()
        return np.average([law.shifted(sd * z).mean() for z in nodes], axis=0, weights=weights)

    @np.errstate(all="ignore")
    def score(self, value: Any) -> Floats:
        """Integrate the tail that leads away from a typical group, over the effect.

        As a function of the effect, that tail is a step, which is sharp if the sd is large. If the
        effect is a shift, nodes crowd where the integrand would peak if the family were normal.
        """
        family, (value, *values) = self.family, np.broadcast_arrays(value, *self.values)
        found = np.where(value < family.ceiling, -np.inf, np.inf)
        inside = (value < family.ceiling) & ~family.lies_above(value)
        value, *own, sd = (each[inside] for each in (value, *values))
        if ends := family.ends(Bounds(value, value)):
            is_upper, edge = ends[1] > own[0], Law(family, [ends[1], *own[1:]])
            steepness = sd * np.abs(edge.rows(*edge.tail(value, is_upper))[1])
            width = 1 / np.hypot(1, steepness)
            centre = np.nan_to_num((ends[1] - own[0]) / sd * (steepness * width) ** 2)
        else:
            is_upper, centre, width = Law(family, own).score(value) > 0, 0 * sd, np.ones_like(sd)

        def given(at: Indices, effects: Floats) -> Floats:
            law = Law(family, [each[at] for each in own]).shifted(sd[at] * effects)
            return law.log_mass(*law.tail(value[at], is_upper[at]))

        tails = _log_average(given, centre.clip(-REACH, REACH), width)
        found[inside] = np.where(is_upper, -1, 1) * ndtri_exp(tails.clip(max=0))
        return found

    def _formula(self, log_tail: Floats, is_upper: Any) -> None:
        return None


@dataclass(frozen=True)
class Interpolated(_Scored):
    """A `kind` of distribution that is slow to evaluate, and so is interpolated between cells."""

    tolerance: float
    kind: type[Law] = Law

    def mean(self) -> Floats:
        """Return the mean."""
        if isinstance(self.family, LocationScale) or self.lacks_mean().any():
            return self.kind(self.family, self.values).mean()
        return self._in_support(self.kind.mean, self.tolerance)

    def quantile(self, share: float) -> Floats:
        """Return the least value with at least this probability at or below it."""
        # That of a count has a corner at each count, and is then rounded.
        tolerance = self.tolerance * (10 if self.family.discrete else 1)
        found = self._in_support(partial(_smeared_quantile, share=share), tolerance)
        return np.floor(found) if self.family.discrete else found

    @np.errstate(all="ignore")
    def score(self, value: Any) -> Floats:
        """Return the normal score of one value."""
        if not self.family.floor - self.family.discrete < value < self.family.ceiling:
            return np.full(self.shape, -np.inf if value < self.family.ceiling else np.inf)
        # Scores level off where probabilities underflow, so no work is spent on those.
        levelled = self._of_score(value, lambda score: REACH / 2 * np.tanh(score / (REACH / 2)))
        return REACH / 2 * np.arctanh((levelled / (REACH / 2)).clip(-1, 1))

    def _of_score(self, value: float, level: Callable) -> Floats:
        return self._smoothly(lambda law: level(law.score(value)), self.tolerance)

    @np.errstate(all="ignore")
    def _in_support(self, answer: Callable[[Law], Floats], tolerance: float) -> Floats:
        """Interpolate a value of the outcome, to within a share of a cell's interquartile range.

        It is taken on a scale on which the support has no end: its log, or its logit.
        """
        low, high = self.family.floor, self.family.ceiling + self.family.discrete
        link = LINKS["identity" if low == -np.inf else "log" if high == np.inf else "logit"]
        origin, size = (0, 1) if low == -np.inf else (low, 1 if high == np.inf else high - low)
        typical = self.kind(self.family, [np.median(each)[None] for each in self.values])
        ends = link.working((_smeared_quantile(typical, np.array([0.25, 0.75])) - origin) / size)
        tolerance *= np.fmin(ends[1] - ends[0], np.inf if low == -np.inf else 1)
        found = self._smoothly(lambda law: link.working((answer(law) - origin) / size), tolerance)
        return origin + size * link.natural(found, np)

    def _smoothly(self, answer: Callable[[Law], Floats], tolerance: float) -> Floats:
        """Interpolate in the predictors and any sd, on a scale that tames an infinite shape."""
        family, count = self.family, len(self.family.parameters)
        has_limit = bool(family.parameters[-1].limit)

        def on_scales(*eta: Floats) -> Floats:
            values = [*family.natural(eta[:count]), *eta[count:]]
            values[count - 1] = 1 / np.expm1(eta[count - 1]) if has_limit else values[count - 1]
            return answer(self.kind(family, values))

        pairs = zip(family.parameters, self.values, strict=False)
        eta = [np.log1p(1 / x) if each.limit else LINKS[each.link].working(x) for each, x in pairs]
        # A share that has been rounded to 0 or 1 has no logit.
        eta = [np.nan_to_num(each, posinf=REACH, neginf=-(REACH**2)) for each in eta]
        return interpolated(on_scales, *eta, *self.values[count:], tolerance=tolerance)


class _Shifts(Interpolated):
    """A location family's population. Each answer is a function of three numbers at most.

    One is a value's gap: it lies ``sinh(gap) * hypot(sigma, sd)`` above mu on the linked scale.
    """

    family: LocationScale

    @np.errstate(all="ignore")
    def quantile(self, share: float) -> Floats:
        from scipy.optimize.elementwise import bracket_root, find_root  # slow to import

        def excess(*arguments: Floats) -> Floats:
            return np.arcsinh(self._score_at(*arguments).clip(-1e6, 1e6) - ndtri(share))

        def solve(*others: Floats) -> Floats:
            guess, close = np.arcsinh(ndtri(share)), {"xatol": 1e-12, "fatol": 1e-10}
            ends = bracket_root(excess, guess - 0.5, guess + 0.5, args=others).bracket
            return find_root(excess, ends, args=others, tolerances=close).x

        mu, spread, *others = self._scaled()
        linked = mu + spread * np.sinh(interpolated(solve, *others, tolerance=self.tolerance))
        return np.exp(linked) if self.family.log_link else linked

    def _of_score(self, value: float, level: Callable) -> Floats:
        mu, spread, *others = self._scaled()
        gap = np.arcsinh(((np.log(value) if self.family.log_link else value) - mu) / spread)
        return interpolated(
            lambda *at: level(self._score_at(*at)), gap, *others, tolerance=self.tolerance
        )

    def _scaled(self) -> list[Floats]:
        """Return mu, the gap's unit, and the sd and shape on scales that tame their extremes."""
        (mu, sigma, shape), sd = self.family.standard(self.values[:-1]), self.values[-1]
        return [mu, np.hypot(sigma, sd), np.arcsinh(sd / sigma), np.log1p(1 / shape)]

    def _score_at(self, gap: Floats, sd: Floats, shape: Floats) -> Floats:
        own = self.family.own(-np.sinh(gap) * np.cosh(sd), 1.0, 1 / np.expm1(shape))
        return Population(self.family, [*own, np.sinh(sd)]).score(float(self.family.log_link))


def _smeared_quantile(law: Law, share: Any) -> Floats:
    """Return a quantile. To a count is added a uniform fraction, so that this has no jumps."""
    found = law.quantile(share)
    if not law.family.discrete:
        return found
    before, own = np.exp([law.log_before(found), law.log_mass(found, found)])
    return found + np.nan_to_num((share - before) / own).clip(1e-6, 1 - 1e-6)


def _log_average(given: Callable, centre: Floats, width: Floats) -> Floats:
    """Average each cell's probability over a standard normal effect, on the log scale.

    `given` takes cells and effects. Nodes crowd within `width` of the `centre`.
    """
    span, found = np.arcsinh(2 * REACH / width), np.empty(len(width))

    def log_sum(rows: Indices, nodes: Floats, floor: Floats) -> Floats:
        turns, stretch = np.outer(span[rows], nodes), (width * span)[rows, None]
        effects = centre[rows, None] + width[rows, None] * np.sinh(turns)
        logs = np.log(np.cosh(turns) * stretch / np.sqrt(2 * np.pi)) - effects**2 / 2
        # A probability is at most 1, so a node whose weight is under the floor adds nothing.
        used = logs > floor[:, None]
        logs[used] += given(rows[np.nonzero(used)[0]], effects[used])
        return logsumexp(np.where(used, logs, -np.inf), axis=1)

    for part in blocks(len(found), cells=2_000):
        step, rows = 2 / FIRST_STEPS, np.arange(part.start, part.stop)
        first = log_sum(rows, np.arange(-1, 1, step), np.full(len(rows), -(REACH**2)))
        found[rows] = first + np.log(step)
        for _ in range(MOST_HALVINGS):
            coarse = found[rows]
            between = log_sum(rows, np.arange(step / 2 - 1, 1, step), coarse - 30) + np.log(step)
            found[rows], step = np.logaddexp(coarse, between) - np.log(2), step / 2
            if not len(rows := rows[np.abs(found[rows] - coarse) > AGREEMENT]):
                break
    return found

"""The marginal distribution of the true value, with normal group effects integrated out."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import log_ndtr, logsumexp, ndtr, ndtri, ndtri_exp

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.families.cure import Cured
from coarse_pp.families.family import Bounds
from coarse_pp.families.gompertz import Gompertz
from coarse_pp.families.heaped import Heaped
from coarse_pp.families.links import LINKS, Range
from coarse_pp.families.location_scale import LocationScale
from coarse_pp.families.splines import Spline
from coarse_pp.families.standard import FAMILIES
from coarse_pp.regression.answers.interpolation import Box, interpolated
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.transformed import Transformed
from coarse_pp.regression.answers.with_cure import WithCure
from coarse_pp.results.draws import blocks

# Tolerances of normal scores. The Monte Carlo error of 4,000 draws is far above the second.
EXACT, FOR_DRAWS = 1e-9, 1e-3
# No probability that a float can hold lies further out than this many standard deviations.
REACH = 40.0
# The trapezoid rule's error is about squared when its step is halved.
FIRST_STEPS, AGREEMENT, MOST_HALVINGS = 32, 1e-6, 8
MEAN_NODES = 48
_STANDARD = Law(FAMILIES["normal"], [0.0, 1.0])


def averaged(law: Law, sd: Floats, tolerance: float = EXACT, is_slow: bool = False) -> Law:
    """Add to each cell's first predictor a normal effect with this sd, and integrate it out.

    What has no closed form is interpolated between cells, as all is if the question `is_slow`.
    """
    family = law.family
    if isinstance(family, Heaped):
        return averaged(Law(family.base, family.of_base(law.values)), sd, tolerance, is_slow)
    if isinstance(family, Cured) and sd.any():
        uncured = averaged(Law(family.base, law.values[:-1]), sd, tolerance, is_slow)
        return WithCure(family, [*uncured.values, law.values[-1]], uncured)
    if isinstance(family, Spline) or (isinstance(family, Gompertz) and sd.any()):
        # The family of the transformed time, whose location is minus the predictor.
        noise: Any = FAMILIES["logistic"]
        noise = replace(noise, name=family.scale.name, op=family.scale.op)
        standard = averaged(Law(noise, [law.values[0], np.ones(())]), sd, tolerance)
        return Transformed(family, [*law.values, sd], standard, tolerance)
    if not sd.any():
        is_quick = family.is_quick and not is_slow
        return law if is_quick else Interpolated(family, law.values, tolerance)
    has_signed_shape = family.parameters[-1].link == "identity" and len(family.parameters) > 1
    if not isinstance(family, LocationScale) or family.discrete or has_signed_shape:
        return Interpolated(family, [*law.values, sd], tolerance, Population)
    if family.op.law == "normal":
        wider = Law(family, [law.values[0], np.hypot(law.values[1], sd)])
        return averaged(wider, np.zeros(1), tolerance, is_slow)
    return _Shifts(family, [*law.values, sd], tolerance, Population)


class _Scored(Law):
    """A distribution whose masses come from its `score`."""

    def log_mass(self, lower: Any, upper: Any) -> Floats:
        before = np.ceil(lower) - 1 if self.family.discrete else lower
        return _STANDARD.log_mass(self.score(before), self.score(upper))

    def tails(self, value: Any) -> tuple[Floats, Floats]:
        scores = self.score(value)
        return log_ndtr(scores), log_ndtr(-scores)

    def _formula(self, log_tail: Floats, is_upper: Any) -> None:
        return None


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
    def restricted_mean(self, at: Any, given: Any = None) -> Floats:
        """Take one integral in place of two, if the effect multiplies the value."""
        family = self.family
        is_scaled = isinstance(family, LocationScale) and family.log_link and not family.discrete
        if not is_scaled or (np.isinf(at).any() and getattr(family, "no_mean", None)):
            return super().restricted_mean(at, given)
        at, past, *_ = np.broadcast_arrays(at, 0.0 if given is None else given, *self.values)
        found, is_open = np.array(at, float), at > np.maximum(past, 0)
        law, at, past = self.cells(is_open), at[is_open], past[is_open].clip(0)
        sd = law.values[-1]

        def cut_off(logs: Floats, low: Floats, high: Floats) -> Floats:
            side = np.where(low > sd, -1, 1)
            between = side * (ndtr(side * (high - sd)) - ndtr(side * (low - sd)))
            return np.exp(logs + sd**2 / 2) * between + np.where(at < np.inf, at * ndtr(-high), 0)

        means = law._over_noise(cut_off, past, at)
        if given is not None:
            passed = law._over_noise(lambda _, low, __: ndtr(-low), past, at)
            means /= passed
            # Far in the tail the rule is too coarse, which shows in the share that passes.
            if (hard := ~(np.abs(np.log(passed) - law.log_after(past)) < AGREEMENT)).any():
                means[hard] = Law.restricted_mean(law.cells(hard), at[hard], past[hard])
        found[is_open] = means
        return found

    def _over_noise(self, function: Callable, lower: Floats, upper: Floats) -> Floats:
        """Average over a typical group's value. Across groups, its multiples are lognormal.

        The function takes the value's log, and the scores of two ends in that lognormal.
        """
        mu, *others, sd = self.values
        noise, ends = Law(self.family, [0 * mu, *others]), np.log([lower, upper]) - mu
        centre, far = np.log(noise.quantile(np.array([[0.5], [0.999]])))

        def height(logs: Floats) -> Floats:
            density = np.exp(noise.log_density(np.exp(logs.clip(-700, 700))) + logs)
            values = function(mu + logs, *((end - logs) / sd for end in ends))
            return np.where((np.abs(logs) < 700) & (density > 0), density * values, 0)

        # With a small sd, the function has a corner at each end.
        cuts = np.sort([centre, *np.where(np.isinf(ends), centre, ends)], axis=0)
        total, edges = 0 * mu, [-np.inf, *cuts, np.inf]
        for left, right in pairwise(edges):
            if np.any(left != right):
                start, end = (
                    np.where(right <= centre, right, left),
                    np.where(right <= centre, left, right),
                )
                total += np.abs(self._area(height, start, end, far - centre))
        return total

    @np.errstate(all="ignore")
    def score(self, value: Any) -> Floats:
        """Integrate the tail that leads away from a typical group, over the effect."""
        family, (value, *_) = self.family, np.broadcast_arrays(value, *self.values)
        found = np.where(value < family.ceiling, -np.inf, np.inf)
        inside = (value < family.ceiling) & ~family.lies_above(value)
        is_upper, tails = self._averaged(value, inside, is_density=False)
        found[inside] = np.where(is_upper, -1, 1) * ndtri_exp(tails.clip(max=0))
        return found

    @np.errstate(all="ignore")
    def log_density(self, value: Any) -> Floats:
        """Integrate the density, or a count's probability, over the effect."""
        value, *_ = np.broadcast_arrays(value, *self.values)
        found, inside = (
            np.full(value.shape, -np.inf),
            np.isfinite(value) & ~self.family.lies_above(value),
        )
        found[inside] = self._averaged(value, inside, is_density=True)[1]
        return found

    def _averaged(self, value: Floats, inside: Mask, is_density: bool) -> tuple[Mask, Floats]:
        """Return the tail that leads from a typical group, and its log mean or the density's.

        As a function of the effect, that tail is a step, which is sharp if the sd is large. If the
        effect is a shift, nodes crowd where the integrand would peak if the family were normal.
        """
        family, value, (*own, sd) = self.family, value[inside], self.cells(inside).values
        if ends := family.ends(Bounds(value, value)):
            is_upper, edge = ends[1] > own[0], Law(family, [ends[1], *own[1:]])
            steepness = sd * np.abs(edge.rows(*edge.tail(value, is_upper))[1])
            width = 1 / np.hypot(1, steepness)
            centre = np.nan_to_num((ends[1] - own[0]) / sd * (steepness * width) ** 2)
        else:
            is_upper, centre, width = Law(family, own).score(value) > 0, 0 * sd, np.ones_like(sd)
        centre = centre.clip(-REACH, REACH)
        # A density is measured against its height at the centre, so that it has no units.
        height = Law(family, own).shifted(sd * centre).log_density(value) if is_density else 0 * sd
        height = np.where(np.isfinite(height), height, 0)

        def given(at: Indices, effects: Floats) -> Floats:
            law = Law(family, [each[at] for each in own]).shifted(sd[at] * effects)
            if is_density:
                return law.log_density(value[at]) - height[at]
            return law.log_mass(*law.tail(value[at], is_upper[at]))

        return is_upper, height + _log_average(given, centre, width)


@dataclass(frozen=True)
class Interpolated(_Scored):
    """A `kind` of distribution that is slow to evaluate, and so is interpolated between cells."""

    tolerance: float
    kind: type[Law] = Law

    def mean(self) -> Floats:
        """Return the mean."""
        if isinstance(self.family, LocationScale) or self.lacks_mean().any():
            return self._exact.mean()
        return self._in_support(self.kind.mean, self.tolerance)

    def restricted_mean(self, at: Any, given: Any = None) -> Floats:
        """Return the mean of the values cut off at `at`, among those above `given`."""
        if np.any((at == np.inf) & self.lacks_mean()):
            return self._exact.restricted_mean(at, given)
        return self._in_support(self.kind.restricted_mean, self.tolerance, at=at, given=given)

    def quantile(self, share: Any, given: Any = None) -> Floats:
        """Return the least value with this probability or more at or below it, above `given`."""
        if np.ndim(share):
            return self._exact.quantile(share, given)
        # That of a count has a corner at each count, and is then rounded.
        tolerance = self.tolerance * (10 if self.family.discrete else 1)
        found = self._in_support(partial(smeared_quantile, share=share), tolerance, given=given)
        return np.floor(found) if self.family.discrete else found

    @np.errstate(all="ignore")
    def score(self, value: Any) -> Floats:
        """Return the normal score of the probability at or below a value."""
        family = self.family
        inside = (family.floor - family.discrete < value) & (value < family.ceiling)
        found = np.where(value < family.ceiling, -np.inf, np.full(self.shape, np.inf))
        if not np.any(inside):
            return found
        value = value if np.all(inside) else np.where(inside, value, np.extract(inside, value)[0])
        # Scores level off where probabilities underflow, so no work is spent on those.
        levelled = self._of_score(value, lambda score: REACH / 2 * np.tanh(score / (REACH / 2)))
        return np.where(inside, REACH / 2 * np.arctanh((levelled / (REACH / 2)).clip(-1, 1)), found)

    def log_density(self, value: Any) -> Floats:
        """Return the log density, or a count's log probability."""
        if self.family.discrete:
            return self.log_mass(value, value)
        return self._smoothly(self.kind.log_density, self.tolerance, value=value)

    @property
    def _exact(self) -> Law:
        return self.kind(self.family, self.values)

    @property
    def _support(self) -> Range:
        return Range(self.family.floor, self.family.ceiling + self.family.discrete)

    def _of_score(self, value: Any, level: Callable) -> Floats:
        return self._smoothly(
            lambda law, value: level(law.score(value)), self.tolerance, value=value
        )

    @np.errstate(all="ignore")
    def _in_support(self, answer: Callable[..., Floats], tolerance: float, **points: Any) -> Floats:
        """Interpolate a value of the outcome, to within a share of a cell's interquartile range.

        It is taken on a scale on which the support has no end: its log, or its logit.
        """
        support = self._support
        typical = self.kind(self.family, [np.median(each)[None] for each in self.values])
        ends = support.working(smeared_quantile(typical, np.array([0.25, 0.75])))
        tolerance *= np.fmin(ends[1] - ends[0], np.inf if support.low == -np.inf else 1)

        def on_line(law: Law, **own: Any) -> Floats:
            return support.working(answer(law, **own))

        return support.natural(self._smoothly(on_line, tolerance, **points))

    def _smoothly(self, answer: Callable[..., Floats], tolerance: float, **points: Any) -> Floats:
        """Interpolate in the predictors, any sd, and those `points` of the outcome that vary."""
        family, count, support = self.family, len(self.family.parameters), self._support
        for name, point in points.items():
            if not np.ndim(point):
                others = {other: each for other, each in points.items() if other != name}
                return self._smoothly(partial(answer, **{name: point}), tolerance, **others)
            if family.discrete or not np.isfinite(support.working(point)).all():
                return self._apart(answer, tolerance, name, points)
        has_limit = bool(family.parameters[-1].limit)

        def on_scales(*arguments: Floats) -> Floats:
            eta, own = arguments[: len(self.values)], arguments[len(self.values) :]
            values = [*family.natural(eta[:count]), *eta[count:]]
            values[count - 1] = 1 / np.expm1(eta[count - 1]) if has_limit else values[count - 1]
            return answer(
                self.kind(family, values),
                **dict(zip(points, map(support.natural, own), strict=True)),
            )

        # This scale tames an infinite shape.
        pairs = zip(family.parameters, self.values, strict=False)
        eta = [np.log1p(1 / x) if each.limit else LINKS[each.link].working(x) for each, x in pairs]
        # A share that has been rounded to 0 or 1 has no logit.
        eta = [np.nan_to_num(each, posinf=REACH, neginf=-(REACH**2)) for each in eta]
        lines = map(support.working, points.values())
        return interpolated(on_scales, *eta, *self.values[count:], *lines, tolerance=tolerance)

    def _apart(self, answer: Callable, tolerance: float, name: str, points: dict) -> Floats:
        """Take one at a time the points that cannot be interpolated: counts, and infinities."""
        shape = np.broadcast_shapes(self.shape, *map(np.shape, points.values()))
        points = {
            key: np.broadcast_to(each, shape) if np.ndim(each) else each
            for key, each in points.items()
        }
        left = np.isfinite(self._support.working(points[name])) & (not self.family.discrete)
        parts = [(points[name] == each, {name: each}) for each in np.unique(points[name][~left])]
        found = np.full(shape, np.nan)
        for chosen, one in (part for part in [(left, {}), *parts] if part[0].any()):
            own = {key: each[chosen] if np.ndim(each) else each for key, each in points.items()}
            found[chosen] = self.cells(chosen)._smoothly(answer, tolerance, **own | one)
        return found


@dataclass(frozen=True)
class _Shifts(Interpolated):
    """A location family's population. Each answer is a function of three numbers at most.

    One is a value's gap: it lies ``sinh(gap) * hypot(sigma, sd)`` above mu on the linked scale.
    """

    family: LocationScale
    # A search asks for the scores of much the same cells many times.
    boxes: list[Box] = field(default_factory=list)

    @np.errstate(all="ignore")
    def quantile(self, share: Any, given: Any = None) -> Floats:
        if np.ndim(share) or given is not None:
            return super().quantile(share, given)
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

    def _of_score(self, value: Any, level: Callable) -> Floats:
        mu, spread, *others = self._scaled()
        gap = np.arcsinh(((np.log(value) if self.family.log_link else value) - mu) / spread)
        return interpolated(
            lambda *at: level(self._score_at(*at)),
            gap,
            *others,
            tolerance=self.tolerance,
            boxes=self.boxes,
        )

    def _scaled(self) -> list[Floats]:
        """Return mu, the gap's unit, and the sd and shape on scales that tame their extremes."""
        (mu, sigma, shape), sd = self.family.standard(self.values[:-1]), self.values[-1]
        return [mu, np.hypot(sigma, sd), np.arcsinh(sd / sigma), np.log1p(1 / shape)]

    def _score_at(self, gap: Floats, sd: Floats, shape: Floats) -> Floats:
        own = self.family.own(-np.sinh(gap) * np.cosh(sd), 1.0, 1 / np.expm1(shape))
        return Population(self.family, [*own, np.sinh(sd)]).score(float(self.family.log_link))


def smeared_quantile(law: Law, share: Any, given: Any = None) -> Floats:
    """Return a quantile. To a count is added a uniform fraction, so that this has no jumps."""
    found = law.quantile(share, given)
    if not law.family.discrete:
        return found
    past = -np.inf if given is None else given
    logs = np.array([law.log_after(past, found - 1), law.log_mass(found, found)])
    before, own = np.exp(logs - law.log_after(past))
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

"""The marginal distribution of the true value, with normal group effects integrated out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import logsumexp, ndtri, ndtri_exp

from coarse_pp.data.types import Floats, Mask
from coarse_pp.families.location_scale import LocationScale
from coarse_pp.families.standard import FAMILIES
from coarse_pp.regression.answers.interpolation import interpolated
from coarse_pp.regression.answers.law import Law
from coarse_pp.results.draws import blocks

# Tolerances of normal scores. The Monte Carlo error of 4,000 draws is far above the second.
EXACT, FOR_DRAWS = 1e-9, 1e-3
# That of the log of a count's quantile, which has a corner at each count and is then rounded.
FOR_COUNTS = 1e-2
# No probability that a float can hold lies further out than this many standard deviations.
REACH = 40.0
# The trapezoid rule's error is about squared when its step is halved.
FIRST_STEPS, AGREEMENT, MOST_HALVINGS = 32, 1e-6, 8
_STANDARD = Law(FAMILIES["normal"], [0.0, 1.0])


def averaged(law: Law, sd: Floats, tolerance: float = EXACT) -> "Law | Population":
    """Add to each cell's mu a normal effect with this sd, and integrate it out."""
    if not sd.any():
        return law
    family = law.family
    assert isinstance(family, LocationScale)
    mu, sigma, shape = map(np.asarray, family.standard(law.values))
    if family.op.law == "normal":
        return Law(family, [mu, np.hypot(sigma, sd)])
    return Population(family, mu, sigma, shape, sd, tolerance)


@dataclass(frozen=True)
class Population:
    """The mixture of a family over a normal effect on mu, where that has no closed form.

    Each answer is a smooth function of three numbers at most, which is interpolated when there
    are many cells. They are taken on scales that tame heavy tails and an infinite shape.
    """

    family: LocationScale
    mu: Floats
    sigma: Floats
    shape: Floats
    sd: Floats
    tolerance: float

    @np.errstate(over="ignore")
    def mean(self) -> Floats:
        """Return the mean, which under a log link is proportional to exp(mu)."""
        return _law(
            self.family, self.mu + self.family.log_link * self.sd**2 / 2, self.sigma, self.shape
        ).mean()

    def log_mass(self, lower: float, upper: float) -> Floats:
        """Return the log probability of one set."""
        before = np.ceil(lower) - 1 if self.family.discrete else lower
        return _STANDARD.log_mass(self._score(before), self._score(upper))

    def log_after(self, upper: float) -> Floats:
        """Return the log probability of a value above `upper`."""
        return _STANDARD.log_after(self._score(upper))

    @np.errstate(all="ignore")
    def quantile(self, share: float) -> Floats:
        """Return the least value with at least this probability at or below it."""
        family, target = self.family, ndtri(share)
        if family.discrete:
            return self._count_at(target)
        gap = np.sinh(self._smoothly(partial(_gap_at, family, target)))
        linked = self.mu + gap * np.hypot(self.sigma, self.sd)
        return np.exp(linked) if family.log_link else linked

    def _count_at(self, target: float) -> Floats:
        """Return the least count with this score. It is no shift of another cell's count."""
        search = partial(_log_count_at, self.family, target)
        rough = replace(self, tolerance=FOR_COUNTS)._smoothly(search, self.mu)
        found = np.ceil(np.expm1(rough.clip(0)))
        if self.tolerance >= FOR_DRAWS:
            return found
        # Checking a count takes a tenth of the work of searching for it.
        sd, shape, mu = cells = np.array(np.broadcast_arrays(self.sd, self.shape, self.mu))
        before, at = _count_score(self.family, np.array([found - 1, found]).clip(0), sd, shape, mu)
        if (wrong := (at < target) | ((before >= target) & (found > 0))).any():
            found[wrong] = np.ceil(np.expm1(search(*cells[:, wrong]).clip(0)))
        return found

    @np.errstate(all="ignore")
    def _score(self, value: float) -> Floats:
        """Return the normal score of the probability at or below a value."""
        family = self.family
        if value == np.inf or family.lies_above(value):
            return np.full(self.mu.shape, np.inf if value == np.inf else -np.inf)
        count = np.floor(value) if family.discrete else 0.0
        linked = np.log1p(count) if family.discrete else np.log(value) if family.log_link else value
        gap = np.arcsinh((linked - self.mu) / np.hypot(self.sigma, self.sd))

        def levelled(sd: Floats, shape: Floats, gap: Floats) -> Floats:
            # Scores level off where probabilities underflow, so no work is spent on those.
            return REACH / 2 * np.tanh(_score(family, gap, sd, shape, count) / (REACH / 2))

        return REACH / 2 * np.arctanh((self._smoothly(levelled, gap) / (REACH / 2)).clip(-1, 1))

    def _smoothly(self, function: Callable[..., Floats], *others: Floats) -> Floats:
        """Evaluate a function of the sd in units of sigma, the shape, and any others."""

        def on_scales(sd: Floats, shape: Floats, *others: Floats) -> Floats:
            return function(np.sinh(sd), 1 / np.expm1(shape), *others)

        scaled = np.arcsinh(self.sd / self.sigma), np.log1p(1 / self.shape)
        return interpolated(on_scales, *scaled, *others, tolerance=self.tolerance)


def _law(family: LocationScale, mu: Floats, sigma: Floats, shape: Floats) -> Law:
    return Law(family, family.own(mu, sigma, shape))


def _gap_at(family: LocationScale, target: float, sd: Floats, shape: Floats) -> Floats:
    """Find the gap, as `_score` has it, at which a continuous family has this score."""
    return _solve(partial(_score, family), target, np.full(sd.shape, np.arcsinh(target)), sd, shape)


def _log_count_at(
    family: LocationScale, target: float, sd: Floats, shape: Floats, mu: Floats
) -> Floats:
    """Find log(1 + count) at which the score, joined from count to count by lines, is this one."""

    def joined(place: Floats, sd: Floats, shape: Floats, mu: Floats) -> Floats:
        count = np.floor(np.expm1(place.clip(0, 36)))
        # Among huge counts, the scores of neighbours differ by less than their errors.
        counts = np.array([count, count + np.ceil(1e-6 * (count + 1))])
        (low, high), (first, second) = np.log1p(counts), _count_score(family, counts, sd, shape, mu)
        return first + (second - first) * (place - low) / (high - low)

    return _solve(joined, target, np.logaddexp(0, mu + target * sd), sd, shape, mu)


def _count_score(
    family: LocationScale, count: Floats, sd: Floats, shape: Floats, mu: Floats
) -> Floats:
    return _score(family, np.arcsinh((np.log1p(count) - mu) / np.hypot(1, sd)), sd, shape, count)


def _solve(rising: Callable[..., Floats], target: float, guess: Floats, *others: Floats) -> Floats:
    from scipy.optimize.elementwise import bracket_root, find_root  # slow to import

    def excess(*arguments: Floats) -> Floats:
        return np.arcsinh(rising(*arguments).clip(-1e6, 1e6) - target)

    ends = bracket_root(excess, guess - 0.5, guess + 0.5, args=others).bracket
    return find_root(excess, ends, args=others, tolerances={"xatol": 1e-12, "fatol": 1e-10}).x


def _score(
    family: LocationScale, gap: Floats, sd: Floats, shape: Floats, count: Floats | float = 0.0
) -> Floats:
    """Return the normal score of the marginal probability at or below a value, with sigma 1.

    The value lies ``sinh(gap) * hypot(1, sd)`` above mu on the linked scale, where a count is at
    log(1 + count).
    """
    arrays = np.broadcast_arrays(np.sinh(gap) * np.hypot(1, sd), sd, shape, count)
    cells, found = np.reshape(arrays, (4, -1)), np.empty(arrays[0].size)
    for part in blocks(len(found), cells=2_000):
        tails = _log_tail(family, *cells[:, part, None])
        found[part] = np.where(cells[0, part] > 0, -1, 1) * ndtri_exp(tails.clip(max=0))
    return found.reshape(arrays[0].shape)


def _log_tail(
    family: LocationScale, distance: Floats, sd: Floats, shape: Floats, count: Floats
) -> Floats:
    """Integrate the tail that leads away from mu over the effect. The arguments are columns.

    As a function of the effect, that tail is a step, which is sharp if the sd is large. Nodes
    crowd where its product with the normal density would peak if the family were normal.
    """
    value = count if family.discrete else np.full(count.shape, float(family.log_link))
    lower = np.where(distance > 0, value + family.discrete, -np.inf)
    upper = np.where(distance > 0, np.inf, value)
    linked, one = np.log1p(count), np.ones(())
    steepness = sd * np.abs(_law(family, linked, one, shape).rows(lower, upper)[1])
    width = 1 / np.hypot(1, steepness)
    centre = np.nan_to_num(distance / sd * (steepness * width) ** 2).clip(-REACH, REACH)
    span = np.arcsinh(2 * REACH / width)

    def log_sum(rows: Mask, nodes: Floats, floor: Floats) -> Floats:
        turns = span[rows] * nodes
        effects = centre[rows] + width[rows] * np.sinh(turns)
        logs = np.log(np.cosh(turns) * (width * span)[rows] / np.sqrt(2 * np.pi)) - effects**2 / 2
        # A tail is at most 1, so a node whose weight is under the floor adds nothing.
        used = logs > floor[:, None]
        at = np.flatnonzero(rows)[np.nonzero(used)[0]], 0
        law = _law(family, linked[at] - distance[at] + sd[at] * effects[used], one, shape[at])
        logs[used] += law.rows(lower[at], upper[at])[0]
        return logsumexp(np.where(used, logs, -np.inf), axis=1)

    step, rows = 2 / FIRST_STEPS, np.ones(len(sd), bool)
    found = log_sum(rows, np.arange(-1, 1, step), np.full(len(sd), -(REACH**2))) + np.log(step)
    for _ in range(MOST_HALVINGS):
        coarse = found[rows]
        between = log_sum(rows, np.arange(step / 2 - 1, 1, step), coarse - 30) + np.log(step)
        found[rows], step = np.logaddexp(coarse, between) - np.log(2), step / 2
        rows[rows] = np.abs(found[rows] - coarse) > AGREEMENT
        if not rows.any():
            break
    return found

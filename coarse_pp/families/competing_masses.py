"""The probability that the first of several events falls in an interval and has one of some causes.

With the overall survival S and the causes' hazards h, it is the integral of S times the sum of h
over those causes. An exact time has the integrand itself, and all causes together a closed form.

Arrays of logs and slopes are shaped (causes, 1 + parameters, rows), with the log first.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from coarse_pp.data.types import FOREVER, Floats, Indices, Mask
from coarse_pp.families.family import Bounds
from coarse_pp.families.univariate import Univariate

# So many nodes times causes stay in the processor's cache.
BLOCK = 40_000
MOST_HALVINGS, MOST_PIECES = 64, 200
LEAST_TIME = 1e-305
# From 0, time is a power of the variable, such that no cumulative hazard starts below this power.
POWER = 4.0
# The error of a log survival, as a share of itself.
ROUNDING = 1e-13


class Precision(NamedTuple):
    """The nodes of each piece of an integral, its relative error, and whether it has slopes."""

    nodes: int = 20
    tolerance: float = 1e-10
    has_slopes: bool = True


@dataclass(frozen=True)
class Race:
    """Each cause's family, with its parameters in each row or in all."""

    bases: Sequence[Univariate]
    values: Sequence[Sequence[Floats]]
    precision: Precision

    @property
    def width(self) -> int:
        """The length of the second axis. A cause with fewer parameters has slopes of 0."""
        return 1 + max(map(len, self.values)) * self.precision.has_slopes

    def take(self, rows: Indices) -> "Race":
        """Keep some rows."""
        values = [[each[rows] if len(each) > 1 else each for each in own] for own in self.values]
        return replace(self, values=values)

    def each(self, lower: Floats, upper: Floats | None = None, cells: Mask | None = None) -> Floats:
        """Return the mass of each cause by itself, which is 0 outside the `cells`."""
        upper = np.full(len(lower), np.inf) if upper is None else upper
        found = np.zeros((len(self.bases), self.width, len(lower)))
        for at, (own, base, values) in enumerate(zip(found, self.bases, self.values, strict=True)):
            size = min(1 + len(values), self.width)
            if cells is None or cells[at].all():
                own[:size] = base.masses(Bounds(lower, upper), values)[:size]
                continue
            own[0], rows = -np.inf, np.flatnonzero(cells[at])
            if len(rows):
                values = [each[rows] if len(each) > 1 else each for each in values]
                own[:size, rows] = base.masses(Bounds(lower[rows], upper[rows]), values)[:size]
        if not np.isfinite(found[:, 1:].sum()):  # These have no mass, and so no say.
            found[:, 1:] = np.nan_to_num(found[:, 1:], posinf=0, neginf=0)
        return found


class Logs(NamedTuple):
    """Each row's log mass, and its slopes shaped (causes, parameters, rows)."""

    value: Floats
    slopes: Floats


@np.errstate(all="ignore")
def first_event(race: Race, lower: Floats, upper: Floats, cells: Mask) -> Logs:
    """Return the log masses of rows with these ends and possible causes."""
    before = race.each(lower)
    value, slopes = before[:, 0].sum(axis=0), before[:, 1:]
    is_exact, is_whole = lower == upper, cells.all(axis=0)
    if len(rows := np.flatnonzero(is_exact)):
        times = lower[rows]
        hazards = race.take(rows).each(times, times, cells[:, rows]) - before[..., rows]
        total, shares = _log_sum(hazards[:, 0])
        value[rows] += total
        slopes[..., rows] += shares[:, None] * hazards[:, 1:]
    if len(rows := np.flatnonzero(~is_exact & is_whole & (upper < np.inf))):
        own = race.take(rows)
        ends = before[..., rows], own.each(lower[rows], upper[rows]), own.each(upper[rows])
        value[rows], slopes[..., rows] = _of_any_cause(*ends)
    hard = np.flatnonzero(~is_exact & ~is_whole)
    step = max(BLOCK // (race.precision.nodes * len(cells)), 1)
    for rows in (hard[at : at + step] for at in range(0, len(hard), step)):
        low, high = lower[rows].clip(0), upper[rows].clip(max=FOREVER)
        value[rows], slopes[..., rows] = _integral(race.take(rows), low, high, cells[:, rows])
    return Logs(np.fmax(value, -np.inf), slopes)


def _log_sum(logs: Floats) -> tuple[Floats, Floats]:
    """Add along the first axis, and give each term's share. A term that is NaN is 0."""
    logs = np.fmax(logs, -np.inf)
    peak = logs.max(axis=0).clip(-1e300)
    terms = np.exp(logs - peak)
    total = terms.sum(axis=0)
    return peak + np.log(total), terms / total.clip(1e-300)


def _of_any_cause(before: Floats, inside: Floats, after: Floats) -> Logs:
    """Sum over the lowest-numbered cause whose own time is inside, which subtracts nothing."""
    passed, terms = np.zeros(before.shape[-1]), inside[:, 0] - before[:, 0]
    for term, start, end in zip(terms, before[:, 0], after[:, 0], strict=True):
        term += passed
        passed = passed + (end - start)
    total, shares = _log_sum(terms)
    slopes = before[:, 1:]
    if slopes.size:
        later = np.cumsum(shares[::-1], axis=0)[::-1] - shares
        slopes = slopes + shares[:, None] * (inside[:, 1:] - slopes)
        slopes += later[:, None] * (after[:, 1:] - before[:, 1:])
    return Logs(before[:, 0].sum(axis=0) + total, slopes)


def _integral(race: Race, low: Floats, high: Floats, cells: Mask) -> Logs:
    """Split each row's interval until every piece is accurate or too small to matter."""
    count, tolerance, done = len(low), race.precision.tolerance, list[tuple]()
    rows, low, high = _between_knots(race, low, high)
    greatest = np.full(count, -np.inf)
    for halvings in range(MOST_HALVINGS):
        piece = _Piece(race.take(rows), low, high, cells[:, rows])
        sizes = greatest.copy()
        np.maximum.at(sizes, rows, piece.logs.value)
        # Until the rule has seen the shape of the integrand, only the bound can be trusted.
        errors = np.where(piece.error < 1e-3, piece.logs.value + np.log(piece.error), piece.most)
        is_rough = errors > sizes[rows] + np.log(tolerance)
        is_rough &= (piece.error > ROUNDING * piece.depth) & (high > 2 * LEAST_TIME)
        is_rough &= np.bincount(rows)[rows] < MOST_PIECES * (halvings + 1 < MOST_HALVINGS)
        if not done and not is_rough.any() and len(rows) == count:
            return piece.logs
        done.append((rows[~is_rough], *(each[..., ~is_rough] for each in piece.logs)))
        np.maximum.at(greatest, done[-1][0], done[-1][1])
        if not is_rough.any():
            break
        # The cuts of a piece from 0 lie ever further down, and so reach any scale quickly.
        steps = piece.reach * np.where(low > 0, 0.5, 2.0**halvings)
        middle = np.exp(np.log(high) - steps).clip(np.maximum(low, LEAST_TIME), high)
        rows, low, middle, high = (each[is_rough] for each in (rows, low, middle, high))
        rows, low, high = np.tile(rows, 2), np.append(low, middle), np.append(middle, high)
    rows, values, slopes = (np.concatenate(each, axis=-1) for each in zip(*done, strict=True))
    terms = np.exp(values - greatest.clip(-1e300)[rows])
    totals = np.bincount(rows, terms, count)
    shares = terms / totals.clip(1e-300)[rows]
    sums = [[np.bincount(rows, shares * each, count) for each in own] for own in slopes]
    return Logs(greatest + np.log(totals), np.reshape(sums, (*slopes.shape[:2], count)))


def _between_knots(race: Race, low: Floats, high: Floats) -> tuple[Indices, Floats, Floats]:
    """Cut the intervals where a spline's hazard is not smooth. Give the row of each piece."""
    knots = np.unique([each for base in race.bases for each in getattr(base, "knots", None) or ()])
    if not len(knots):
        return np.arange(len(low)), low, high
    edges = np.concatenate([[0], knots, [np.inf]]).clip(low[:, None], high[:, None])
    is_piece = edges[:, :-1] < edges[:, 1:]
    is_piece[:, 0] |= ~is_piece.any(axis=1)
    return np.nonzero(is_piece)[0], edges[:, :-1][is_piece], edges[:, 1:][is_piece]


@cache
def _rule(size: int) -> tuple[Floats, Floats, Floats]:
    """Return Gauss's nodes on (0, 1), their weights, and the last two Legendre polynomials."""
    nodes, weights = legendre.leggauss(size)
    last = legendre.legvander(nodes, size - 1)[:, -2:] * np.sqrt(2 * size - 1)
    return (nodes + 1) / 2, weights / 2, last


class _Piece:
    """Gauss's rule on one interval in each row, in the log of time, or from 0 in a power of it.

    Attributes
    ----------
    logs : Logs
    most : ndarray
        A bound on the log mass, which needs no nodes.
    error : ndarray
        The relative error. The rule is tried on two like integrals that have closed forms.
    depth : ndarray
        The overall cumulative hazard at the start, whose rounding limits the accuracy.
    reach : ndarray
        The width in the log of time, or from 0 the reciprocal of the power.
    """

    def __init__(self, race: Race, low: Floats, high: Floats, cells: Mask) -> None:
        plain = replace(race, precision=race.precision._replace(has_slopes=False))
        ends = plain.each(low), plain.each(low, high), plain.each(high)
        # The log masses if any cause would do, and if the others did not exist.
        whole = _of_any_cause(*ends).value
        absent = zip(ends, (0, -np.inf, 0), strict=True)
        net = _of_any_cause(*(np.where(cells[:, None], *each) for each in absent)).value
        self.most, least = (net + np.where(cells, 0, ends[at][:, 0]).sum(axis=0) for at in (0, 2))
        self.depth = -ends[0][:, 0].sum(axis=0)

        times, log_weights = self._nodes(plain, low, high, ends[2][:, 0])
        spread = race.take(np.arange(len(low)).repeat(race.precision.nodes))
        shape = len(cells), -1, *times.shape
        tails = spread.each(times.ravel()).reshape(shape)
        hazards = spread.each(times.ravel(), times.ravel()).reshape(shape) - tails
        rates = np.fmax(hazards[:, 0] + log_weights, -np.inf)
        own, survival = np.where(cells[..., None], rates, -np.inf), tails[:, 0].sum(axis=0)
        own_survival = np.where(cells[..., None], tails[:, 0], 0).sum(axis=0)

        terms = np.fmax(own + survival, -np.inf)
        peak = terms.max(axis=(0, 2)).clip(-1e300)
        terms = np.exp(terms - peak[:, None])
        total = terms.sum(axis=(0, 2))
        terms /= total.clip(1e-300)[:, None]
        heights = terms.sum(axis=0)
        slopes = np.einsum("kprn,rn->kpr", tails[:, 1:], heights)
        slopes += np.einsum("kprn,krn->kpr", hazards[:, 1:], terms)
        value = np.fmin(np.fmax(peak + np.log(total), least), self.most)
        self.logs = Logs(np.where(self.most > -np.inf, value, -np.inf), slopes)

        # Gauss's rule has twice the degree of the series, whose last terms it therefore squares.
        self.error = np.abs(heights @ _rule(race.precision.nodes)[2]).sum(axis=1) ** 2
        for logs, known in ((rates + survival, whole), (own + own_survival, net)):
            found = np.exp(np.fmax(logs - known[:, None], -np.inf)).sum(axis=(0, 2))
            self.error += np.abs(found - 1)

    def _nodes(self, race: Race, low: Floats, high: Floats, after: Floats) -> tuple[Floats, Floats]:
        """Return the times, shaped (rows, nodes), and the logs of their weights."""
        nodes, weights, _ = _rule(race.precision.nodes)
        self.reach = np.where(
            high < 2 * low, np.log1p((high - low) / low), np.log(high) - np.log(low)
        )
        if len(rows := np.flatnonzero(low == 0)):
            end, tails = high[rows], after[:, rows]
            # Each cumulative hazard goes as this power of time near the end.
            powers = end * np.exp(race.take(rows).each(end, end)[:, 0] - tails) / -tails
            powers = np.where(powers > 0, powers, np.inf).min(axis=0)
            self.reach[rows] = POWER / powers.clip(0.04, POWER)
        is_first, reach = (low == 0)[:, None], self.reach[:, None]
        logs = np.log(high)[:, None] + reach * np.where(is_first, np.log(nodes), nodes - 1)
        spacings = np.where(is_first, np.log(weights / nodes), np.log(weights))
        logs = logs.clip(np.log(LEAST_TIME))
        return np.exp(logs), logs + np.log(reach) + spacings

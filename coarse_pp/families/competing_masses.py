"""The probability that the first of several events falls in an interval and has one of some causes.

With the overall survival S and the causes' hazards h, it is the integral of S times the sum of h
over those causes. An exact time has the integrand itself, and all causes together a closed form.

Arrays of logs and slopes are shaped (causes, 1 + parameters, rows), with the log first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import sparse

from coarse_pp.data.types import FOREVER, Floats, Indices, Mask
from coarse_pp.families.family import Bounds
from coarse_pp.families.univariate import Univariate

# So many nodes times causes stay in the processor's cache.
BLOCK = 40_000
MOST_HALVINGS, FREE_HALVINGS = 64, 3
LEAST_TIME = 1e-305
# From 0, time is a power of the variable, such that no cumulative hazard starts below this power.
POWER = 4.0
# From this tolerance up, a spline's knots can be ignored.
SMOOTH_ENOUGH, NODES_BETWEEN_KNOTS = 1e-5, 12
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

    @property
    def knots(self) -> Floats:
        """The times at which a spline's hazard is too rough for the precision."""
        own = (getattr(base, "knots", None) or () for base in self.bases)
        return np.unique([*chain(*own)] if self.precision.tolerance < SMOOTH_ENOUGH else [])

    @property
    def nodes(self) -> int:
        """The number of nodes in a piece. One between knots is short, and needs fewer."""
        return (
            min(self.precision.nodes, NODES_BETWEEN_KNOTS)
            if len(self.knots)
            else self.precision.nodes
        )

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
    hard = np.flatnonzero(needs_integral(lower, upper, cells))
    step = max(BLOCK // (race.nodes * len(cells)), 1)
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
    """Add up each row's pieces."""
    done = [
        (rows[kept], *(each[..., kept] for each in piece.logs))
        for rows, piece, kept in _pieces(race, low, high, cells)
    ]
    rows, values, slopes = (np.concatenate(each, axis=-1) for each in zip(*done, strict=True))
    totals, shares = _log_sums(values, rows, len(low))
    sums = [[np.bincount(rows, shares * each, len(low)) for each in own] for own in slopes]
    return Logs(totals, np.reshape(sums, (*slopes.shape[:2], len(low))))


def _log_sums(logs: Floats, rows: Indices, count: int) -> tuple[Floats, Floats]:
    """Do as `_log_sum` does, for terms that each belong to one of so many rows."""
    logs, peaks = np.fmax(logs, -np.inf), np.full(count, -1e300)
    np.maximum.at(peaks, rows, logs)
    totals = np.bincount(rows, terms := np.exp(logs - peaks[rows]), count)
    return peaks + np.log(totals), terms / totals.clip(1e-300)[rows]


def _pieces(
    race: Race, low: Floats, high: Floats, cells: Mask
) -> Iterator[tuple[Indices, "_Piece", Mask]]:
    """Split the intervals until every piece is accurate or too small to matter.

    Each round yields the row of each piece, the pieces, and which of them are final.
    """
    greatest = np.full(len(low), -np.inf)
    rows, low, high = _between_knots(race, low, high)
    for halvings in range(MOST_HALVINGS):
        piece = _Piece(race.take(rows), low, high, cells[:, rows])
        sizes = greatest.copy()
        np.maximum.at(sizes, rows, np.fmax(piece.logs.value, piece.least))
        # Until the rule has seen the shape of the integrand, only the bound can be trusted.
        errors = np.where(piece.error < 1e-3, piece.logs.value + np.log(piece.error), piece.most)
        is_rough = errors > sizes[rows] + np.log(race.precision.tolerance)
        is_rough &= (piece.error > ROUNDING * piece.depth) & (high > 2 * LEAST_TIME)
        if halvings >= FREE_HALVINGS:
            # A peak or a step keeps two pieces rough. Many more mean that a family's density is
            # not quite the slope of its survival, as where a spline is kept from falling.
            is_rough &= np.bincount(rows, is_rough)[rows] <= 2 + 2 * len(cells)
            is_rough &= halvings + 1 < MOST_HALVINGS
        yield rows, piece, ~is_rough
        if not is_rough.any():
            return
        np.maximum.at(greatest, rows[~is_rough], piece.logs.value[~is_rough])
        # The cuts of a piece from 0 lie ever further down, and so reach any scale quickly.
        steps = piece.reach * np.where(low > 0, 0.5, 2.0**halvings)
        middle = np.exp(np.log(high) - steps).clip(np.maximum(low, LEAST_TIME), high)
        rows, low, middle, high = (each[is_rough] for each in (rows, low, middle, high))
        rows, low, high = np.tile(rows, 2), np.append(low, middle), np.append(middle, high)


@np.errstate(all="ignore")
def second_derivatives(
    bases: Sequence[Univariate],
    eta: Sequence[Sequence[Floats]],
    lower: Floats,
    upper: Floats,
    cells: Mask,
) -> Floats:
    """Return each row's Hessian in the predictors of one cause after another, shaped (k, k, rows).

    Every mass is a sum of terms, each a product of one mass of each cause. So its Hessian is the
    mean of theirs, plus the covariance of their slopes.
    """
    values = [base.natural(own) for base, own in zip(bases, eta, strict=True)]
    race = Race(bases, values, Precision(has_slopes=False))
    rows, firsts, low, high, logs = _terms(race, lower, upper, cells)
    parts, slopes = [], list[Floats]()
    for k, (base, own) in enumerate(zip(bases, eta, strict=True)):
        sets = Bounds(np.where(k < firsts, high, low), np.where(k == firsts, high, np.inf))
        parts.append((sets, [each[rows] if len(each) > 1 else each for each in own]))
        found = base.rows(*parts[-1])
        logs, slopes = logs + found[0], [*slopes, *found[1:]]
    shares = _log_sums(logs, rows, len(lower))[1]
    # Terms with no share are left out, since their slopes may not be numbers.
    used = np.flatnonzero(shares > 1e-15)
    mean = sparse.csr_array((shares[used], (rows[used], used)), (len(lower), len(rows)))
    gaps = np.column_stack(slopes)
    gaps -= (mean @ gaps)[rows]
    hessian, start = np.array([(mean @ (gaps * each[:, None])).T for each in gaps.T]), 0
    for base, (sets, own) in zip(bases, parts, strict=True):
        for at, bends in enumerate(base.bends(sets, own, range(len(own))), start):
            hessian[at, start : start + len(own)] += (mean @ bends.T).T
        start += len(own)
    return hessian


def _terms(race: Race, lower: Floats, upper: Floats, cells: Mask) -> tuple[Any, ...]:
    """List each term's row, the cause whose time is inside, the ends, and the log of its weight."""
    is_hard = needs_integral(lower, upper, cells)
    easy, hard = np.flatnonzero(~is_hard), np.flatnonzero(is_hard)
    parts = [(easy, lower[easy], upper[easy], np.zeros(len(easy)))]
    ends = lower[hard].clip(0), upper[hard].clip(max=FOREVER)
    for rows, piece, kept in _pieces(race.take(hard), *ends, cells[:, hard]) if len(hard) else ():
        times, owners = piece.times[kept].ravel(), hard[rows[kept]].repeat(piece.times.shape[1])
        parts.append((owners, times, times, piece.log_weights[kept].ravel()))
    rows, low, high, logs = map(np.concatenate, zip(*parts, strict=True))
    # A censored row is one term.
    firsts, at = np.nonzero(
        cells[:, rows] & ((high < np.inf) | (np.arange(len(cells)) == 0)[:, None])
    )
    return rows[at], firsts, low[at], high[at], logs[at]


def needs_integral(lower: Floats, upper: Floats, cells: Mask) -> Mask:
    """Mark the rows that have no closed form."""
    return (lower != upper) & ~cells.all(axis=0)


def _between_knots(race: Race, low: Floats, high: Floats) -> tuple[Indices, Floats, Floats]:
    """Cut the intervals at the knots. Give the row of each piece."""
    if not len(knots := race.knots):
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
    times, log_weights : ndarray
        The nodes, shaped (rows, nodes).
    least, most : ndarray
        Bounds on the log mass, which need no nodes.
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
        self.most, self.least = (
            net + np.where(cells, 0, ends[at][:, 0]).sum(axis=0) for at in (0, 2)
        )
        self.depth = -ends[0][:, 0].sum(axis=0)

        self.times, self.log_weights = times, log_weights = self._nodes(
            plain, low, high, ends[2][:, 0]
        )
        spread = race.take(np.arange(len(low)).repeat(race.nodes))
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
        value = np.fmin(np.where(total > 0, peak + np.log(total), self.least), self.most)
        self.logs = Logs(np.where(self.most > -np.inf, value, -np.inf), slopes)

        # Gauss's rule has twice the degree of the series, whose last terms it therefore squares.
        self.error = np.abs(heights @ _rule(race.nodes)[2]).sum(axis=1) ** 2
        for logs, known in ((rates + survival, whole), (own + own_survival, net)):
            found = np.exp(np.fmax(logs - known[:, None], -np.inf)).sum(axis=(0, 2))
            self.error += np.abs(found - 1)

    def _nodes(self, race: Race, low: Floats, high: Floats, after: Floats) -> tuple[Floats, Floats]:
        """Return the times, shaped (rows, nodes), and the logs of their weights."""
        nodes, weights, _ = _rule(race.nodes)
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

"""The probability of an onset window, when the exposure too is known only to a window.

It is the integral of the delay's density times a *chance*: that of an exposure from which this
delay reaches the onset window. The chance rises, crosses a plateau and falls, and each of those
stretches starts as one panel. A panel's integral is the family's own mass there, times the mean
chance at Gauss-Legendre nodes that are weighted by the density. Nothing is subtracted, so the
result keeps the digits that the family's masses have.

The nodes' estimate of the mass is checked against the mass itself, which shows up any peak, pole
or steep tail that they miss. A panel is halved until what they miss cannot matter.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coarse_pp.kernels.jit import helper, inlined, kernel
from coarse_pp.kernels.special import gauss_legendre

# The most that growth times the exposure's width may be. Chances would underflow beyond it.
MOST_TILT = 500.0

_COUNT = 8
_NODES, _WEIGHTS = gauss_legendre(_COUNT)
# The error that a panel may add, as a share of its row's mass.
TOLERANCE = 1e-11
# A pole takes about 40 halvings. This bounds the work on a family whose masses are noisy.
_MOST_HALVINGS = 250
# The nodes of this many rows stay in the processor's cache.
_BLOCK = 2048

# A panel is a row of these numbers. From a delay in it, the onset is reached by a part of the
# exposure window, which has a SHARE of its width and lies a GAP from its likelier end. Each of the
# first three is followed by its value at the panel's end, and is linear in between.
_DELAY, _GAP, _SHARE, _ROW, _LOG_FACTOR, _TILT, _FIELDS = 0, 2, 4, 6, 7, 8, 9


@helper
def integrate(
    masses: Callable, family: Any, windows: NDArray, support: tuple, slopes: int, tolerance: float
) -> NDArray:
    """Return each row's log mass and its slopes. This runs in Python, or compiled by Numba.

    A row of `windows` has the exposure's ends, the onset's ends and the growth rate.
    ``masses(family, lower, upper, rows)`` gives the log masses of plain intervals and their slopes,
    under those rows' parameters. The delay lies between the two ends of its `support`.
    """
    out, halvings = np.zeros((1 + slopes, len(windows))), np.zeros(len(windows), np.int64)
    out[0] = -np.inf
    for first in range(0, len(windows), _BLOCK):
        panels = _first_panels(windows[first : first + _BLOCK], first, *support)
        while len(panels):
            lower, upper, rows = _questions(panels)
            panels = _settle(panels, masses(family, lower, upper, rows), out, halvings, tolerance)
    return out


@inlined
def _chance(gap: float, share: float, tilt: float) -> float:
    """Return the probability of a part of the exposure window."""
    if tilt == 0:
        return share
    return math.exp(-tilt * gap) * math.expm1(-tilt * share) / math.expm1(-tilt)


@inlined
def _is_level(panel: NDArray) -> bool:
    is_still = panel[_TILT] == 0 or panel[_GAP] == panel[_GAP + 1]
    return is_still and panel[_SHARE] == panel[_SHARE + 1]


@helper
def _place(panel: NDArray, fields: tuple, length: float, floor: float, ceiling: float) -> int:
    """Fill in a panel, cut to the support. Return 1, or 0 if nothing is left of it."""
    for at in range(_FIELDS):
        panel[at] = fields[at]
    start, stop = panel[_DELAY], panel[_DELAY + 1]
    if length < 1e-3 * abs(start) < math.inf:  # Rounding its ends has changed its length.
        stop = max(stop, np.nextafter(start, math.inf))
        panel[_LOG_FACTOR] += math.log(length / (stop - start))
    low, high = max(start, floor), min(stop, ceiling)
    if not (length > 0 and low < high):
        return 0
    if (low > start or high < stop) and not _is_level(panel):
        for at in (_GAP, _SHARE):
            first, last = panel[at], panel[at + 1]
            panel[at] = (first * (stop - low) + last * (low - start)) / (stop - start)
            panel[at + 1] = (first * (stop - high) + last * (high - start)) / (stop - start)
    panel[_DELAY], panel[_DELAY + 1] = low, high
    return 1


@kernel()
def _first_panels(windows: NDArray, first: int, floor: float, ceiling: float) -> NDArray:
    """Split each row at the kinks of its chance. An invalid row gets no panel."""
    panels, count = np.empty((3 * len(windows), _FIELDS)), 0
    for i in range(len(windows)):
        early, late, growth, row = windows[i, 0], windows[i, 1], windows[i, 4], float(first + i)
        opens = -math.inf if math.isnan(windows[i, 2]) else windows[i, 2]
        closes = math.inf if math.isnan(windows[i, 3]) else windows[i, 3]
        width, span = late - early, closes - opens
        tilt = abs(growth) * width
        if not (width >= 0 and span >= 0 and tilt <= MOST_TILT):
            continue
        tilt = tilt if tilt > 1e-17 else 0.0
        # Each kink is one subtraction from the calendar, and so has only its own rounding.
        top, bottom = min(opens - early, closes - late), max(opens - early, closes - late)
        if width == span == 0:
            panels[count] = 0.0
            panels[count, :2], panels[count, _SHARE : _SHARE + 2], panels[count, _ROW] = top, 1, row
            count += 1
            continue
        ramp = min(width, span)
        share = span / width if span < width else 1.0
        plateau = math.log(_chance(0.0, share, tilt)) if 0 < span < width else 0.0
        if span == 0:  # The chance is then a density.
            plateau = math.log((-tilt / math.expm1(-tilt) if tilt else 1.0) / width)
        rest = 1 - share
        a, b, c, d = (0.0, 0.0, rest, 1.0) if growth >= 0 else (1.0, rest, 0.0, 0.0)
        for fields, length in (
            ((opens - late, top, a, b, 0.0, share, row, 0.0, tilt), ramp),
            ((top, bottom, b, c, 1.0, 1.0, row, plateau, tilt), abs(width - span)),
            ((bottom, closes - early, c, d, share, 0.0, row, 0.0, tilt), ramp),
        ):
            if length > 0:
                count += _place(panels[count], fields, length, floor, ceiling)
    return panels[:count]


@kernel()
def _questions(panels: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """List each panel as an interval, and then its nodes as exact values unless it is level."""
    size = len(panels) * (1 + _COUNT)
    lower, upper, rows, at = np.empty(size), np.empty(size), np.empty(size, np.int64), 0
    for j in range(len(panels)):
        start, stop, row = panels[j, _DELAY], panels[j, _DELAY + 1], int(panels[j, _ROW])
        lower[at], upper[at], rows[at] = start, stop, row
        at += 1
        if not _is_level(panels[j]):
            for k in range(_COUNT):
                lower[at + k] = upper[at + k] = start + (stop - start) * _NODES[k]
                rows[at + k] = row
            at += _COUNT
    return lower[:at], upper[:at], rows[:at]


@inlined
def _chance_at(panel: NDArray, place: float) -> float:
    gap = panel[_GAP] * (1 - place) + panel[_GAP + 1] * place
    return _chance(gap, panel[_SHARE] * (1 - place) + panel[_SHARE + 1] * place, panel[_TILT])


@inlined
def _weigh(panel: NDArray, found: NDArray, at: int, nodes: NDArray) -> tuple[float, float]:
    """Return a panel's mean chance and the doubt in it, and add its slopes to the mass's."""
    first, last = _chance_at(panel, 0.0), _chance_at(panel, 1.0)
    width, total, mean = panel[_DELAY + 1] - panel[_DELAY], 0.0, 0.0
    for k in range(_COUNT):
        weight = _WEIGHTS[k] * width * math.exp(found[0, at + 1 + k] - found[0, at])
        nodes[0, k], nodes[1, k] = weight, _chance_at(panel, _NODES[k])
        total += weight
        mean += weight * nodes[1, k]
    miss, mean = abs(total - 1), mean / total
    if not miss < 0.5:
        return (first + last) / 2, abs(last - first)
    # The slopes are checked too: they may be rougher, and the mass can come out right by luck.
    for parameter in range(1, len(found)):
        plain, tilted, size = 0.0, 0.0, 1e-300
        for k in range(_COUNT):
            term = nodes[0, k] * found[parameter, at + 1 + k] if nodes[0, k] else 0.0
            plain, tilted, size = plain + term, tilted + term * nodes[1, k], size + abs(term)
        miss += 0.1 * abs(plain - found[parameter, at]) / size
        found[parameter, at] += (tilted / mean - plain) / total
    # The check does not cover the chance, which under fast growth is far from a polynomial too.
    reach = max(abs(panel[_GAP + 1] - panel[_GAP]), abs(panel[_SHARE + 1] - panel[_SHARE]))
    is_curved = panel[_TILT] * reach > 1
    return mean, abs(last - first) * (miss if miss < 1 and not is_curved else 1.0)


@kernel()
def _settle(
    panels: NDArray, found: NDArray, out: NDArray, halvings: NDArray, tolerance: float
) -> NDArray:
    """Add to `out` the panels that are accurate enough, and return the halves of the others."""
    halves, count, nodes = np.empty((2 * len(panels), _FIELDS)), 0, np.empty((2, _COUNT))
    places, sizes = np.empty(len(panels), np.int64), np.empty(len(panels))
    means, doubts = np.zeros(len(panels)), np.zeros(len(panels))
    begin = at = 0
    while begin < len(panels):
        row, end = int(panels[begin, _ROW]), begin
        top = out[0, row]
        while end < len(panels) and panels[end, _ROW] == row:
            panel, places[end] = panels[end], at
            has_mass, is_level = abs(found[0, at]) < math.inf, _is_level(panel)
            sizes[end] = found[0, at] + panel[_LOG_FACTOR] if has_mass else -math.inf
            if is_level:
                means[end] = _chance_at(panel, 0.0)
            elif has_mass:
                means[end], doubts[end] = _weigh(panel, found, at, nodes)
            top = max(top, sizes[end])
            at, end = at + (1 if is_level else 1 + _COUNT), end + 1
        if top > -math.inf:
            surely = total = math.exp(out[0, row] - top)
            for j in range(begin, end):
                sizes[j] = math.exp(sizes[j] - top)
                surely += sizes[j] * max(means[j] - doubts[j], 0.0)
            allowed = surely * tolerance * (1 + 0.01 * abs(top))  # A large log has fewer digits.
            for j in range(begin, end):
                start, stop, mass = panels[j, _DELAY], panels[j, _DELAY + 1], sizes[j] * means[j]
                may_split = start < (start + stop) / 2 < stop and halvings[row] < _MOST_HALVINGS
                if may_split and sizes[j] * doubts[j] > allowed:
                    _halve(panels[j], halves[count], halves[count + 1])
                    count, halvings[row] = count + 2, halvings[row] + 1
                elif mass > 0:
                    old, new, total = total / (total + mass), mass / (total + mass), total + mass
                    for k in range(1, len(out)):
                        out[k, row] = old * out[k, row] + new * found[k, places[j]]
            out[0, row] = top + math.log(total)
        begin = end
    return halves[:count]


@inlined
def _halve(panel: NDArray, left: NDArray, right: NDArray) -> None:
    for at in range(_FIELDS):
        left[at] = right[at] = panel[at]
    for at in (_DELAY, _GAP, _SHARE):
        left[at + 1] = right[at] = (panel[at] + panel[at + 1]) / 2

"""A law's tails at one shape, as piecewise polynomials, for the many rows that share that shape.

The density is interpolated on panels that run outwards from its mode at 0, and is integrated
inwards from the law's own tail at the last of them. The table depends on nothing but the shape.
"""

import math
from types import ModuleType
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev
from numpy.typing import NDArray

from coarse_pp.kernels.jit import helper, inlined
from coarse_pp.kernels.laws import End
from coarse_pp.kernels.mass import between_ends, standard_end
from coarse_pp.kernels.special import four_polynomials

# The panels' lower edges, and each panel's coefficients by power. The first columns are the
# signed tail of `End`, its derivative in the shape, and the density.
type Table = tuple[NDArray, NDArray]

# A table costs as much as the tails of about this many rows.
LEAST_ROWS = 500
# A panel's width times the steepness, up to which so many terms are exact to rounding.
_WIDTH, _TERMS = 0.25, 12
# Each side ends after so many panels, or where the log density has fallen this far.
_LEVELS, _DEPTH = 7, 20.0
_SIDE = 2**_LEVELS
# A panel's fourth column starts with its centre and one over its half width.
_POWERS, _PLACE = _TERMS + 1, 3

_NODES = chebyshev.chebpts1(_TERMS)
# The product of these two would magnify rounding a thousand times, so they are applied in turn.
_TO_CHEBYSHEV = np.linalg.inv(chebyshev.chebvander(_NODES, _TERMS - 1))
_TO_POWERS = np.column_stack(
    [
        np.pad(Chebyshev.basis(k).convert(kind=Polynomial).coef, (0, _TERMS - 1 - k))
        for k in range(_TERMS)
    ]
)


@helper
def _tabulate(law: ModuleType, constants: Any) -> Table:
    """Build the table. Where it ends, it gives NaN."""
    edges, panels = np.empty(2 * _SIDE), np.empty((2 * _SIDE, _POWERS, 4))
    work, floor = np.empty((2, _TERMS, 2)), law.density(0.0, constants)[0] - _DEPTH
    for side in (-1, 1):
        first, z, count = _SIDE if side > 0 else _SIDE - 1, 0.0, 0
        while count < _SIDE - 1 and law.density(z, constants)[0] > floor:
            at, outer = first + side * count, z + side * _WIDTH / law.steepness(z, constants)
            edges[at] = z if side > 0 else outer
            _interpolate(law, constants, (z + outer) / 2, abs(outer - z) / 2, work, panels[at])
            z, count = outer, count + 1
        for beyond in range(count, _SIDE):
            edges[first + side * beyond] = z if side > 0 else -math.inf
            for power in range(_POWERS):
                for column in range(4):
                    panels[first + side * beyond, power, column] = math.nan

        is_upper, log_mass, _, d_log_mass = law.tail(z, constants)
        signed = math.exp(log_mass) if is_upper else -math.exp(log_mass)
        turned = 0.0 if is_upper == (side > 0) else float(side)
        for column, total in enumerate((signed + turned, signed * d_log_mass)):
            for step in range(count - 1, -1, -1):
                at, even, odd = first + side * step, 0.0, 0.0
                for power in range(_TERMS, 0, -2):
                    even += panels[at, power, column]
                    odd += panels[at, power - 1, column]
                panels[at, 0, column] = total - side * odd - even
                total -= 2 * side * odd
    return edges, panels


@helper
def _interpolate(
    law: ModuleType, constants: Any, centre: float, half: float, work: NDArray, panel: NDArray
) -> None:
    """Fill a panel, but for the constants of its two integrals."""
    for k in range(_TERMS):
        log_height, _, d_log_height = law.density(centre + half * _NODES[k], constants)
        work[0, k, 0] = height = math.exp(log_height)
        work[0, k, 1] = height * d_log_height
    for k in range(_TERMS):
        work[1, k, 0], work[1, k, 1] = _products(_TO_CHEBYSHEV, k, work, 0)
    for k in range(_TERMS):
        height, d_height = _products(_TO_POWERS, k, work, 1)
        factor = -half / (k + 1)
        panel[k + 1, 0], panel[k + 1, 1], panel[k, 2] = factor * height, factor * d_height, height
        panel[k + 1, _PLACE] = 0.0
    panel[_TERMS, 2], panel[0, _PLACE], panel[1, _PLACE] = 0.0, centre, 1 / half


@inlined
def _products(matrix: NDArray, row: int, work: NDArray, layer: int) -> tuple[float, float]:
    first = second = 0.0
    for k in range(_TERMS):
        first += matrix[row, k] * work[layer, k, 0]
        second += matrix[row, k] * work[layer, k, 1]
    return first, second


@helper
def fill_from_table(
    law: ModuleType, log_scale: bool, has_sigma: bool, constants: Any, rows: tuple, out: NDArray
) -> int:
    """Fill in the masses that a table serves, with their logs' slopes. Count the others, left 0.

    In one loop the steps would be too long a chain for the processor to overlap its rows. So each
    has its own, and `out` holds the standard ends and their panels in between.
    """
    lower, upper, mu, sigma = rows
    (edges, panels), left, n = _tabulate(law, constants), 0, len(lower)
    many_mu, many_sigma = len(mu) != 1, has_sigma and len(sigma) != 1
    first_mu, first_scale = mu[0], 1 / sigma[0] if has_sigma else 1.0
    for side in range(2):
        ends = upper if side else lower
        for i in range(n):
            m, scale = mu[i] if many_mu else first_mu, 1 / sigma[i] if many_sigma else first_scale
            out[side, i] = standard_end(log_scale, ends[i], m, scale)
        for i in range(n):
            at = 0
            for level in range(_LEVELS, -1, -1):
                # A bisection by sign bits, since a comparison would be an unpredictable branch.
                gap = np.float64(edges[np.uintp(at + (1 << level))] - out[side, i])
                at += int(gap.view(np.int64) >> 63) & (1 << level)
            out[2 + side, i] = at
    for i in range(n):
        m, scale = mu[i] if many_mu else first_mu, 1 / sigma[i] if many_sigma else first_scale
        first, last = _read(panels, out[0, i], out[2, i]), _read(panels, out[1, i], out[3, i])
        if lower[i] == upper[i]:
            log_height, slope, d_shape = law.density(out[0, i], constants)
            first = last = out[0, i], 0.0, math.exp(log_height), slope, d_shape
        done, likelihood, d_mu, d_sigma, d_shape = between_ends(
            log_scale, lower[i], upper[i], m, scale, first, last
        )
        done &= abs(d_mu) + abs(d_sigma) + abs(d_shape) < math.inf
        out[0, i], out[1, i] = likelihood if done else 0.0, d_mu
        out[2, i], out[3, i] = d_sigma if has_sigma else 0.0, d_shape
        left += not done
    return left


@inlined
def _read(panels: NDArray, z: float, panel: float) -> End:
    """Read an end from its panel, without the slope that only an exact value needs."""
    at = np.uintp(np.intp(panel))
    x = (z - panels[at, 0, _PLACE]) * panels[at, 1, _PLACE]
    tail, d_tail, height, _ = four_polynomials(x, panels, np.intp(at) * _POWERS * 4, _POWERS)
    open_end = math.copysign(1e300, z), math.copysign(0.0, z), 0.0, 0.0, 0.0
    return open_end if abs(z) == math.inf else (z, tail, height, 0.0, d_tail)

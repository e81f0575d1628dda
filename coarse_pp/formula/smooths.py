"""The columns of a penalised smooth, ``s(x)``.

The penalty is the integral of the squared second derivative. The columns are its smoothest
eigenfunctions, scaled so that it is the sum of their squared coefficients. Those are therefore
independent normal effects with one standard deviation. A straight line is not penalised.
"""

import ast
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.formula import limits
from coarse_pp.formula.syntax import Expression, bind

PARAMETERS = ("x", "k", "by", "period", "bs")
# The default k is mgcv's. A constant and a line take two, so a curve needs a third.
DEFAULT_SIZE, LEAST_SIZE = 10, 3
# The k columns are the leading components of a much finer spline, with this many knots if x allows.
LEAST_KNOTS = 200
# Values that agree to so many decimals of their range share a knot.
DECIMALS = 7
# An eigenvalue that is this small beside the first is rounding error.
NEGLIGIBLE = 1e-13
LINE = "line"


@dataclass(frozen=True)
class SmoothCall:
    """The arguments of ``s(...)``. A cyclic smooth with no `period` takes the range of `x`."""

    x: Expression
    size: int
    by: Expression | None
    is_cyclic: bool
    period: float | None

    @classmethod
    def of(cls, call: Expression) -> Self:
        """Read and check them."""
        given = bind(call.tree, PARAMETERS, 1)
        size, period, kind = (_constant(given.get(name)) for name in ("k", "period", "bs"))
        if "k" in given and (type(size) is not int or not LEAST_SIZE <= size <= limits.SMOOTH_SIZE):
            raise DataError(
                f"In {call.label}, k must be a whole number from {LEAST_SIZE} to "
                f"{limits.SMOOTH_SIZE}. A smooth takes one predictor: for two, write s(x) + s(z)."
            )
        if "period" in given and not (type(period) in (int, float) and 0 < period < 1e300):
            raise DataError(f"In {call.label}, the period must be a number above 0.")
        if "bs" in given and kind not in ("cc", *(() if period else ("tp", "cr"))):
            raise DataError(
                f"In {call.label}, bs may be 'cc' for a cyclic smooth, or else left out."
                + " For a random effect of each group, write (1 | g)." * (kind == "re")
            )
        by = Expression.of(given["by"]) if "by" in given else None
        is_cyclic = bool(period) or kind == "cc"
        return cls(Expression.of(given["x"]), size or DEFAULT_SIZE, by, is_cyclic, period)

    def over(self, x: Floats) -> Self:
        """Settle a cyclic smooth's period on all rows, so that each level has the same."""
        return replace(self, period=self.period or float(np.ptp(x))) if self.is_cyclic else self


def _constant(node: ast.expr | None) -> Any:
    return node.value if isinstance(node, ast.Constant) else None


def with_size(call: Expression, size: int) -> Expression:
    """Return the same smooth with another k."""
    given = bind(call.tree, PARAMETERS, 1) | {"k": ast.Constant(size)}
    keywords = [ast.keyword(name, value) for name, value in given.items() if name != "x"]
    return Expression.of(ast.Call(ast.Name("s"), [given["x"]], keywords))


@dataclass(frozen=True)
class SmoothBasis:
    """Functions of x whose mean over the fitted rows is 0.

    Attributes
    ----------
    origin, span : float
        They are functions of ``(x - origin) / span``.
    knots : ndarray
        Where natural cubic splines take the `values`. Empty if the smooth is cyclic.
    values : ndarray
        A column for each function: a straight line, and then those that are penalised. For a
        cyclic smooth, the multiples of a constant and of each harmonic.
    """

    origin: float
    span: float
    knots: Floats
    values: Floats

    @classmethod
    def learn(cls, call: SmoothCall, x: Floats, weights: Floats, name: str) -> Self:
        """Find the functions. The squares of those that are penalised add up to 1 on average."""
        origin, span = float(x.min()), float(call.period or np.ptp(x) or 1)
        places = ((x - origin) / span).round(DECIMALS)
        places = (places % 1).round(DECIMALS) if call.is_cyclic else places
        places, which = np.unique(places, return_inverse=True)
        if len(places) < LEAST_SIZE:
            raise DataError(
                f"{name} needs at least {LEAST_SIZE} distinct values of {call.x.label}"
                f"{' within its period' * call.is_cyclic}, and has {len(places)}."
            )
        shares = np.bincount(which, weights) / weights.sum()
        if call.is_cyclic:
            orders = np.arange(1.0, (call.size + 1) // 2).repeat(2)
            knots, values = places[:0], np.vstack([0 * orders, np.diag(orders**-2)])
        else:
            knots, values = _eigenfunctions(places, shares, call.size)
        columns = cls(0, 1, knots, values)(places)
        means = shares @ columns
        squares, lines = shares @ (columns - means) ** 2, int(not call.is_cyclic)
        squares[lines:] = squares[lines:].sum()
        values[: len(knots) or 1] -= means
        return cls(origin, span, knots, values / np.sqrt(squares))

    @classmethod
    def from_json(cls, saved: Any) -> Self:
        """Read what `to_json` gave."""
        knots, values = np.array(saved["knots"], float), np.array(saved["values"], float, ndmin=2)
        limits.refuse_over(values.shape[1], limits.SMOOTH_SIZE, "columns in one smooth")
        return cls(float(saved["origin"]), float(saved["span"]), knots, values)

    def to_json(self) -> dict[str, Any]:
        """Return the fields as numbers and lists."""
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @property
    def keys(self) -> list[str]:
        """What each function is called."""
        lines = [LINE] * bool(len(self.knots))
        return lines + [str(at + 1) for at in range(self.values.shape[1] - len(lines))]

    def __call__(self, x: Floats) -> Floats:
        """Return a column for each function. Past the knots they go on in straight lines."""
        from scipy.interpolate import CubicSpline  # slow to import

        places = (x - self.origin) / self.span
        if not len(self.knots):
            angles = np.outer(2 * np.pi * (places % 1), np.arange(len(self.values) // 2) + 1)
            sines, cosines = self.values[1::2], self.values[2::2]
            return self.values[0] + np.sin(angles) @ sines + np.cos(angles) @ cosines
        spline, inside = CubicSpline(self.knots, self.values, bc_type="natural"), places.clip(0, 1)
        columns, out = spline(inside), places != inside
        columns[out] += spline(inside[out], 1) * (places - inside)[out, None]
        return columns


def _eigenfunctions(places: Floats, shares: Floats, size: int) -> tuple[Floats, Floats]:
    """Return knots, and there a line and the principal components of a cubic spline's prior."""
    ranks = np.linspace(0, len(places) - 1, min(len(places), max(LEAST_KNOTS, 4 * size)))
    knots = places[ranks.round().astype(int)]
    nearest = np.linspace(0, len(knots) - 1, len(places)).round().astype(int)
    roots = np.sqrt(np.bincount(nearest, shares))
    lines = np.linalg.qr(roots[:, None] * np.vander(knots, 2))[0]
    off_lines = (np.eye(len(knots)) - lines @ lines.T) * roots
    variances, axes = np.linalg.eigh(off_lines @ np.abs(knots - knots[:, None]) ** 3 @ off_lines.T)
    kept = np.flatnonzero(variances > NEGLIGIBLE * variances[-1])[::-1][: min(size, len(knots)) - 2]
    values = axes[:, kept] * np.sqrt(variances[kept]) / roots[:, None]
    return knots, np.column_stack([knots, values * np.where(values[0] < 0, -1, 1)])

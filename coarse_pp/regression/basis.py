"""A linear predictor, and internal coordinates for it that are free of the units of its columns."""

from collections.abc import Collection, Mapping, Sequence
from copy import copy
from typing import NamedTuple, cast

import numpy as np

from coarse_pp.data.level_matrix import LevelMatrix
from coarse_pp.data.types import Floats
from coarse_pp.families.links import LINKS
from coarse_pp.formula.design import Design
from coarse_pp.inference.target import Parameters

# Standardised columns are collinear if a combination of them is this small, as in R's lm.
COLLINEAR = 1e-7
ROWS_PER_BLOCK = 8192


class Predictor(NamedTuple):
    """The linear predictor of one parameter, in the user's units.

    If it `is_shared` by all rows, it has one row and one column, and users see the parameter
    itself, through the `link`.
    """

    names: list[str]
    matrix: Floats
    offset: Floats
    terms: dict[str, list[str]]
    prefix: str = ""
    link: str = "identity"
    is_shared: bool = False

    @classmethod
    def of_design(cls, design: Design, prefix: str) -> "Predictor":
        """Make a predictor from the right side of a formula."""
        names = [prefix + name for name in design.names]
        terms = {prefix + term: [names[at] for at in ats] for term, ats in design.terms.items()}
        return cls(names, design.matrix, design.offset, terms, prefix)

    @classmethod
    def shared(cls, name: str, link: str) -> "Predictor":
        """Make a predictor for a parameter that has no formula."""
        return cls([name], np.ones((1, 1)), np.zeros(1), {}, link=link, is_shared=True)

    @property
    def intercept(self) -> str | None:
        """The name of the constant column, if there is one."""
        is_constant = self.is_shared or f"{self.prefix}Intercept" in [*self.names[:1], *self.terms]
        return self.names[0] if is_constant else None


class Basis:
    """A predictor as ``base + columns @ point``, with orthogonal columns of equal length.

    Parameters
    ----------
    predictor : Predictor
        The predictor in the user's units.
    fixed : mapping
        Parameters to hold still. Their columns join the offset.
    weights : ndarray
        The rows' weights in the inner product, 0 for a row that says nothing.

    Attributes
    ----------
    offset : ndarray
        The predictor with every free coefficient at 0.
    means : ndarray
        What was subtracted from each free column: its mean if the intercept is free, else 0.
    unit : float
        The root mean square of each column.
    hidden : ndarray
        Marks the coordinates that do not move the predictor, because columns are collinear.
    """

    def __init__(self, predictor: Predictor, fixed: Mapping[str, float], weights: Floats) -> None:
        self.predictor, self._fixed = predictor, fixed
        self.resistant_weights: Floats | None = None
        self.free = np.array([name not in fixed for name in predictor.names], dtype=bool)
        self.held = np.zeros(len(self.free))
        held = [fixed[name] for name in predictor.names if name in fixed]
        self.held[~self.free] = LINKS[predictor.link].working(held)
        self.centred = predictor.intercept is not None and predictor.intercept not in fixed
        self.shares = weights / weights.sum() if len(predictor.matrix) > 1 else np.ones(1)
        self.offset, matrix = predictor.offset, predictor.matrix
        if not self.free.all():
            self.offset, matrix = self.offset + matrix @ self.held, matrix[:, self.free]
        self.means = self.shares @ matrix if self.centred else np.zeros(matrix.shape[1])
        self.means[:1] = 0
        self.base, self.unit, self._origin = self.offset, 1.0, np.zeros(matrix.shape[1])
        if isinstance(matrix, LevelMatrix):
            self._orthogonalise_levels(matrix)
        else:
            self._orthogonalise(matrix - self.means, self.means, 0.0)

    def _orthogonalise(self, matrix: Floats, means: Floats, explained: Floats | float) -> None:
        """Make the columns. Each has lost its mean, and a part of this length that levels have."""
        triangle = np.zeros((matrix.shape[1],) * 2)
        for start in range(0, len(matrix) if matrix.size else 0, ROWS_PER_BLOCK):
            rows = slice(start, start + ROWS_PER_BLOCK)
            block = matrix[rows] * np.sqrt(self.shares[rows, None])
            triangle = np.linalg.qr(np.vstack([triangle, block]), mode="r")
        lengths = np.hypot(np.hypot.reduce(triangle, initial=0), explained)
        constant = lengths <= 1e3 * (rounding := 1e-15 * np.abs(means))
        lengths = np.where(constant, np.where(rounding > 0, np.abs(means), 1), lengths)
        _, sizes, axes = np.linalg.svd(np.where(constant, 0, triangle / lengths))
        self.hidden = sizes < np.max(rounding / lengths, initial=COLLINEAR)
        self._to_coefficients = axes.T / np.where(self.hidden, 1, sizes) / lengths[:, None]
        self.columns = (self._to_coefficients.T @ matrix.T).T
        self.columns[:, self.hidden] = 0

    def _orthogonalise_levels(self, matrix: LevelMatrix) -> None:
        """Keep the levels' columns, which are orthogonal already, and take them out of the rest."""
        run, others, size = matrix.run, matrix.others, len(matrix.others)
        lengths = np.sqrt(matrix.totals(self.shares * matrix.entries))
        slopes, rest = matrix.apart(self.shares, matrix.dense - self.means[others])
        self._orthogonalise(rest, self.means[others], np.hypot.reduce(slopes * lengths[:, None]))
        self.hidden = np.append(self.hidden, lengths == 0)
        scales, turn = 1 / np.where(lengths > 0, lengths, 1), self._to_coefficients
        entries = matrix.entries * (scales * (lengths > 0))[matrix.codes]
        self.columns = cast(
            Floats, LevelMatrix(self.columns, matrix.codes, entries, size, len(scales))
        )
        self._to_coefficients = whole = np.zeros((self.size, self.size))
        whole[others, :size], whole[run, :size] = turn, -slopes @ turn
        np.fill_diagonal(whole[run, size:], scales)
        # The levels' columns were not centred, so the intercept at the means moves with them.
        whole[0] += self.means[run] @ whole[run]

    def __call__(self, point: Floats) -> Floats:
        """Return the predictor at a point."""
        return self.base + self.columns @ point

    @property
    def size(self) -> int:
        """The number of coordinates."""
        return len(self.hidden)

    def resist(self, weights: Floats, least_trust: Floats) -> None:
        """Have `unit_effects` measure the columns without their extreme values too."""
        self.resistant_weights = weights * least_trust if least_trust.min() < 1 else None

    def unit_effects(self) -> Floats:
        """Return each coefficient at which what is peculiar to its column moves the predictor by 1.

        An extreme row may bound a coefficient on one side only, so it never makes this smaller.
        """
        effects = self.free_parameters(centred=True).units / self.unit
        if self.resistant_weights is None:
            return effects
        resistant = Basis(self.predictor, self._fixed, self.resistant_weights)
        return np.maximum(effects, resistant.unit_effects())

    def reach(self, step: Floats) -> float:
        """Return the most by which a step moves the predictor, in its unit."""
        return float(np.abs(self.columns @ step).max()) / self.unit

    def pull_back(self, slopes: Floats) -> Floats:
        """Turn weighted slopes in each row's predictor into slopes in the point."""
        return slopes @ self.columns

    def named(self, predictor: Predictor) -> "Basis":
        """Return the same coordinates for a predictor that differs only in its names."""
        twin = copy(self)
        twin.predictor = predictor
        return twin

    def on(self, predictor: Predictor, rows: slice) -> "Basis":
        """Return the same coordinates for some rows of the predictor of another table."""
        return self if predictor.is_shared else _Borrowed(self, predictor, rows)

    def project(self, values: Floats | float) -> Floats:
        """Return the step whose effect on the predictor is nearest to `values`."""
        return (self.shares * values) @ self.columns / self.unit**2

    def placed(self, level: Floats | float, unit: float = 1.0) -> "Basis":
        """Return this basis with steps `unit` times as long, and a zero that adds `level` to it."""
        moved, origin = copy(self), self.project(level)
        moved.base, moved.unit = self(origin), self.unit * unit
        moved.columns = self.columns if unit == 1 else self.columns * unit
        moved._origin = self._origin + self._to_coefficients @ origin
        moved._to_coefficients = self._to_coefficients * unit
        return moved

    def parameters(self) -> Parameters:
        """Map points to all of the predictor's parameters, as the summary has them."""
        free = self.free_parameters(centred=False)
        matrix, shift = np.zeros((len(self.free), len(free.names))), self.held.copy()
        matrix[self.free], shift[self.free] = free.matrix, free.shift
        return Parameters(self.predictor.names, matrix, shift, [self.predictor.link] * len(shift))

    def free_parameters(self, centred: bool) -> Parameters:
        """Map points to the free parameters; if `centred`, the intercept is at the means."""
        names = [name for name, free in zip(self.predictor.names, self.free, strict=True) if free]
        matrix, shift, means = self._to_coefficients.copy(), self._origin.copy(), {}
        if not centred:
            matrix[:1] -= self.means @ matrix
            shift[:1] -= self.means @ shift
        elif self.means.any():
            names[0] += " at the means"
            means[names[0]] = self.means
        links = [self.predictor.link] * len(names)
        return Parameters(names, matrix, shift, links, means)


def prior_parameters(bases: Sequence[Basis], chosen: Collection[str]) -> Parameters:
    """Return what the priors of these predictors are on."""
    return Parameters.join([b.free_parameters(b.predictor.intercept not in chosen) for b in bases])


class _Borrowed(Basis):
    """A basis for other rows than it was made from, which holds no copy of their columns."""

    def __init__(self, basis: Basis, predictor: Predictor, rows: slice) -> None:
        self.predictor, self.hidden, self._origin = predictor, basis.hidden, basis._origin
        self._to_coefficients, self._lender = basis._to_coefficients * ~basis.hidden, basis
        self._matrix, self.offset, self.means = (
            predictor.matrix[rows],
            predictor.offset[rows],
            basis.means,
        )
        if not basis.free.all():
            self.offset = self.offset + self._matrix @ basis.held
            self._matrix = self._matrix[:, basis.free]
        # Centring after the product would lose digits if a column lay far from 0.
        if np.abs(self.means[:, None] * self._to_coefficients).max(initial=0) > 1e3 * basis.unit:
            self._matrix, self.means = self._matrix - self.means, 0 * self.means
        self._has_offset = self.offset.any()

    @property
    def columns(self) -> Floats:  # type: ignore[override]
        return (self._to_coefficients.T @ (self._matrix - self.means).T).T

    def parameters(self) -> Parameters:
        return self._lender.parameters()

    def __call__(self, point: Floats) -> Floats:
        coefficients = self._origin + self._to_coefficients @ point
        coefficients[:1] -= self.means @ coefficients  # Columns have means only with an intercept.
        values = self._matrix @ coefficients
        return values + self.offset if self._has_offset else values

    def pull_back(self, slopes: Floats) -> Floats:
        raw = slopes @ self._matrix
        return (raw - self.means * raw[:1]) @ self._to_coefficients

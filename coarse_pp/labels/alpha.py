"""How much of the difference between two distributions survives their coarsening.

With A the mask of the cells and w their weights, alpha is the least ``w @ abs(A @ v)`` over
differences v with ``sum(v) == 0`` and ``sum(abs(v)) == 1``. Any such v bounds it from above.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats, Mask
from coarse_pp.ops.sets import SetLogp

# Effort is limited by size and not by the clock, so that every machine gives the same bounds.
MOST_ENTRIES_TO_DESCEND = 50_000
MOST_ENTRIES_TO_INVERT = 4_000
MOST_LABELS_TO_BRANCH = 32
BRANCHING_WORK = 4_000_000
# Bounds this close, relative to alpha, differ only by the solver's tolerance.
SOLVER_TOLERANCE = 1e-5


@dataclass(frozen=True, eq=False)
class Alpha:
    """Bounds on the share of any total variation distance that coarsening preserves.

    Attributes
    ----------
    lower, upper : float
        The bounds, which are equal where alpha is exact.
    witness : DataFrame
        Two distributions over the labels, ``first`` and ``second``, that share no label. Once
        coarsened they are only `upper` apart, so at 0 no data can tell them apart.
    """

    lower: float
    upper: float
    witness: pd.DataFrame = field(repr=False)

    @property
    def is_exact(self) -> bool:
        """Whether the bounds meet."""
        return self.lower == self.upper

    def __str__(self) -> str:
        if self.upper == 0:
            shown = self.witness[self.witness.any(axis=1)]
            return f"alpha is 0: these two distributions look the same once coarsened.\n{shown}"
        if self.is_exact:
            return f"alpha is {self.upper:.4g}"
        return f"alpha is between {self.lower:.4g} and {self.upper:.4g}"


def split_space(mask: Mask | Floats) -> tuple[Floats, Floats]:
    """Return orthonormal bases of the sets' span and of its complement.

    The sets decide this alone, so that no rare set or small mass is mistaken for rounding.
    """
    _, singular, directions = np.linalg.svd(np.linalg.qr(mask.astype(float), mode="r"))
    rank = np.count_nonzero(singular > singular[0] * max(mask.shape) * np.finfo(float).eps)
    return directions[:rank].T, directions[rank:].T


def hidden_difference(mask: Mask) -> Floats | None:
    """Return a change of the labels' shares that changes no cell's mass, if there is one."""
    _, shifts = split_space(mask)
    if not shifts.size:
        return None
    # The unseen part of the worst-seen label does not depend on the basis that the SVD chose.
    difference = shifts @ shifts[np.argmax(np.round(np.sum(shifts**2, axis=1), 9))]
    return np.where(np.abs(difference) < 1e-13, 0.0, difference)


def find_alpha(sets: LabelSets, weights: Floats) -> Alpha:
    """Bound alpha for these cells, by ever dearer means until the bounds meet."""
    if (hidden := hidden_difference(sets.mask())) is not None:
        return Alpha(0.0, 0.0, _witness(hidden, sets))
    search = _Search(sets, weights)
    lower = search.narrow()
    return Alpha(lower, search.upper, _witness(search.difference, sets))


def _witness(difference: Floats, sets: LabelSets) -> pd.DataFrame:
    halves = {"first": np.maximum(difference, 0), "second": np.maximum(-difference, 0)}
    labels = pd.Index(sets.labels, name="label", tupleize_cols=False)
    return pd.DataFrame({name: half / half.sum() + 0.0 for name, half in halves.items()}, labels)


class _Search:
    """The least visible difference found so far, and the ways to prove that none is less so."""

    def __init__(self, sets: LabelSets, weights: Floats) -> None:
        self.sets, self.mask, self.weights = sets, sets.mask().astype(float), weights
        self.upper, self.difference = np.inf, np.zeros(len(sets.labels))

    def narrow(self) -> float:
        """Lower `upper` as far as is affordable, and return the best lower bound."""
        mask, k = self.mask, self.mask.shape[1]
        together = mask.T @ (self.weights[:, None] * mask)
        # A difference between two labels is seen exactly when the partition parts them.
        pair = np.unravel_index(np.argmax(together - 2 * np.eye(k)), together.shape)
        self.offer(np.bincount(pair, [1, -1], k))
        starts = [self.difference, *np.linalg.eigh(together).eigenvectors.T[: min(k - 1, 4)]]
        for start in starts:
            self.offer(start)
        alone = mask.sum(axis=1) == 1
        lower = np.sort(self.weights[alone] @ mask[alone])[:2].mean()
        root = np.sqrt(self.weights)
        inverse = np.linalg.pinv(root[:, None] * mask) / root
        lower = max(lower, self.certify(inverse - inverse.mean(axis=0)))

        entries = int(np.count_nonzero(mask))
        if not self.meets(lower) and entries <= MOST_ENTRIES_TO_DESCEND:
            for start in starts:
                self.solve(start > start.mean())
        if not self.meets(lower) and mask.size <= MOST_ENTRIES_TO_INVERT:
            lower = max(lower, self.certify(self.best_inverse()))
        if not self.meets(lower) and k <= MOST_LABELS_TO_BRANCH and entries <= BRANCHING_WORK / 200:
            lower = max(lower, self.solve(None, nodes=BRANCHING_WORK // entries))
        return self.upper if self.meets(lower) else float(lower)

    def meets(self, lower: float) -> bool:
        """Whether a lower bound settles alpha."""
        return lower >= self.upper * (1 - SOLVER_TOLERANCE)

    def offer(self, difference: Floats) -> None:
        """Keep a difference if less of it survives than of any before."""
        difference = difference - difference.mean()
        if (size := np.abs(difference).sum()) > 1e-9:
            seen = SetLogp.mass(self.sets.starts, self.sets.members, difference[None])
            value = float(self.weights @ np.abs(seen) / size)
            if value < self.upper * (1 - 1e-12):
                self.upper, self.difference = min(value, 1.0), difference / size

    def certify(self, inverse: Floats) -> float:
        """Return the lower bound that follows from a map from the cells back to the labels.

        If L undoes the coarsening M on differences, up to R, then |v| <= |L| |Mv| + |R| |v|.
        """
        rest = np.eye(len(inverse)) - (inverse * self.weights) @ self.mask
        rest -= rest.mean(axis=1, keepdims=True)
        norm = np.linalg.norm(inverse, 1)
        return float((1 - np.linalg.norm(rest, 1)) / norm) if norm else 0.0

    def best_inverse(self) -> Floats:
        """Find by a linear program the L of least norm with ``L @ M == I - c @ ones``."""
        (cells, k), each = self.mask.shape, sparse.eye_array(self.mask.shape[1])
        product = sparse.kron(each, sparse.csr_array(self.mask.T * self.weights))
        column = sparse.kron(np.ones((1, k)), sparse.eye_array(cells))
        # The unknowns are the positive and negative parts of L, then c, then the norm.
        rows = sparse.block_array(
            [
                [product, -product, sparse.kron(each, np.ones((k, 1))), None],
                [column, column, None, -np.ones((cells, 1))],
            ]
        )
        identity, size = np.eye(k).ravel(), k * cells
        result = milp(
            np.append(np.zeros(2 * size + k), 1),
            constraints=LinearConstraint(
                rows, np.append(identity, [-np.inf] * cells), np.append(identity, [0] * cells)
            ),
            bounds=Bounds(np.append(np.zeros(2 * size), [-np.inf] * (k + 1))),
        )
        if not result.success:
            return np.zeros((k, cells))
        return (result.x[:size] - result.x[size : 2 * size]).reshape(k, cells)

    def solve(self, signs: np.ndarray | None, nodes: int = 1) -> float:
        """Minimise over differences with these signs, or with any; return the proven bound."""
        (cells, k), each = self.mask.shape, sparse.eye_array(self.mask.shape[1])
        mask, slack, ones = sparse.csr_array(self.mask), sparse.eye_array(cells), np.ones((1, k))
        # The unknowns are two distributions, which of them has each label, and each cell's
        # excess and shortfall.
        rows = sparse.block_array(
            [
                [mask, -mask, None, -slack, slack],
                [ones, None, None, None, None],
                [None, ones, None, None, None],
                [each, None, -each, None, None],
                [None, each, each, None, None],
            ]
        )
        counts = [cells, 2, k, k]
        low, high = np.zeros(3 * k + 2 * cells), np.ones(3 * k + 2 * cells)
        if signs is None:
            low[2 * k] = 1  # A difference and its negative are equally visible.
        else:
            low[2 * k : 3 * k] = high[2 * k : 3 * k] = signs
        # The solver's gap is partly absolute, so the objective is scaled to be near 1.
        scale = self.upper
        result = milp(
            np.append(np.zeros(3 * k), np.tile(self.weights, 2) / (2 * scale)),
            integrality=np.repeat([0, signs is None, 0], [2 * k, k, 2 * cells]),
            bounds=Bounds(low, high),
            constraints=LinearConstraint(
                rows, np.repeat([0, 1, -np.inf, -np.inf], counts), np.repeat([0, 1, 0, 1], counts)
            ),
            options={"node_limit": nodes, "mip_rel_gap": 0},
        )
        if result.x is None:
            return 0.0
        if signs is None:
            self.solve(result.x[2 * k : 3 * k].round())
            return result.mip_dual_bound * scale
        self.offer(result.x[:k] - result.x[k : 2 * k])
        return result.fun * scale

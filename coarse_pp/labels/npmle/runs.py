"""The likeliest masses of ordered cells, when each set and each window is a run of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import ConvergenceError, NoEstimateError
from coarse_pp.kernels.chain import factor_chain, run_ties, solve_chain
from coarse_pp.labels.npmle.solver import RIDGE, Concave
from coarse_pp.labels.npmle.support import by_support
from coarse_pp.ops.sets import SetLogp

MOST_CONJUGATE_STEPS = 200
MOST_ROUNDS = 1000


@dataclass(frozen=True)
class Runs:
    """Sets of neighbouring cells, each from its start up to but not including its stop."""

    starts: Indices
    stops: Indices
    cells: int

    def sums(self, values: Floats) -> Floats:
        """Add the cells' values over each run."""
        return SetLogp.run_mass(values, self.starts, self.stops)

    def spread(self, values: Floats) -> Floats:
        """Add, for each cell, the values of the runs that hold it."""
        return SetLogp.run_spread(values, self.starts, self.stops, self.cells)

    def solve(self, curvature: Floats, diagonal: Floats, slope: Floats, x: Floats) -> Floats:
        """Find a Newton step by conjugate gradients, with no matrix.

        A run ties together the running totals at its two ends. The preconditioner keeps the ties
        between neighbours, and anchors each end of a longer run instead. That is too stiff for
        broad, smooth changes, so it adds a step of the EM kind, which suits them.
        """
        own, running = run_ties(curvature, self.starts, self.stops, self.cells)
        diagonal = diagonal + RIDGE * (own + running)
        chain = factor_chain(own + diagonal, running)
        pushed = self.spread(curvature * self.sums(x)) + diagonal * x
        broad = np.divide(x, pushed, out=np.zeros(self.cells), where=x > 0)
        step, residual = np.zeros(self.cells), slope.copy()
        direction = solve_chain(chain, residual) + broad * residual
        size = first = residual @ direction
        for _ in range(MOST_CONJUGATE_STEPS):
            if size <= 1e-4 * first:
                break
            image = self.spread(curvature * self.sums(direction)) + diagonal * direction
            length = size / (direction @ image)
            step += length * direction
            residual -= length * image
            guess = solve_chain(chain, residual) + broad * residual
            size, before = residual @ guess, size
            direction = guess + size / before * direction
        return step

    def merged(self, weights: Floats) -> tuple["Runs", Floats]:
        """Return the distinct runs, and the total weight of each."""
        codes, index = np.unique(self.starts * (self.cells + 1) + self.stops, return_inverse=True)
        starts, stops = np.divmod(codes, self.cells + 1)
        return Runs(starts, stops, self.cells), np.bincount(index, weights)

    def held(self) -> Mask:
        """Mark the cells that some run holds."""
        return self.spread(np.ones(len(self.starts))) > 0

    def among(self, kept: Mask) -> "Runs":
        """Renumber the runs for the kept cells alone."""
        before = np.concatenate([[0], np.cumsum(kept)])
        return Runs(before[self.starts], before[self.stops], int(before[-1]))

    def mirrored(self) -> "Runs":
        """Number the cells from the other end."""
        return Runs(self.cells - self.stops, self.cells - self.starts, self.cells)

    def __getitem__(self, rows: NDArray) -> "Runs":
        return Runs(self.starts[rows], self.stops[rows], self.cells)


class CellMasses(NamedTuple):
    """The masses, each row's log probability, and the gap.

    If the risk set empties, `emptied` holds the cell and the side of it that is cut off. `found` is
    the search's own result, from which one for the same sets with other weights may start.
    """

    mass: Floats
    log_probability: Floats
    gap: float
    emptied: tuple[int, str] | None = None
    found: Floats | None = None


def likeliest(
    sets: Runs, windows: Runs, weights: Floats, start: Floats | None = None
) -> CellMasses:
    """Maximise the likelihood of the sets, each given its window. Weights are of total 1."""
    if np.all(windows.stops == sets.cells):
        return _by_hazards(sets, windows, weights, start)
    if np.any(windows.starts > 0):
        return _by_rounds(sets, windows, weights, start)
    found = _by_hazards(sets.mirrored(), windows.mirrored(), weights, start)
    emptied = found.emptied and (sets.cells - 1 - found.emptied[0], "below")
    return found._replace(mass=found.mass[::-1], emptied=emptied)


def _by_hazards(sets: Runs, windows: Runs, weights: Floats, start: Floats | None) -> CellMasses:
    """Work in each cell's drop in log survival, in which late entry keeps the problem concave."""
    survived = Runs(windows.starts, sets.starts, sets.cells)
    cost = survived.spread(weights)
    # A cell that nobody is known to outlive has an infinite hazard, so its sets are certain.
    fatal = ~survived.held()
    uncertain = sets.sums(fatal.astype(float)) == 0
    free = (doubtful := sets[uncertain]).held()
    hazard, gap = np.zeros(sets.cells), 0.0
    if free.any():
        runs, totals = doubtful.among(free).merged(weights[uncertain])
        problem = Concave(runs, totals, cost[free], hazards=True)
        if np.all(runs.stops - runs.starts == 1):  # Kaplan and Meier's closed form
            hazard[free] = np.log1p(totals / cost[free])
            gap = problem.gap(hazard[free])
        else:
            hazard[free], gap = by_support(problem, runs.starts, runs.stops, start)
    rows = -survived.sums(hazard)
    rows[uncertain] += np.log(-np.expm1(-doubtful.sums(hazard)))
    hazard[fatal] = np.inf
    mass = np.exp(-np.concatenate([[0], np.cumsum(hazard[:-1])])) * -np.expm1(-hazard)
    first = int(np.argmax(fatal))
    emptied = (first, "above") if first < sets.cells - 1 else None
    return CellMasses(mass, rows, gap, emptied, hazard[free])


def _by_rounds(sets: Runs, windows: Runs, weights: Floats, start: Floats | None) -> CellMasses:
    """Climb under truncation on both sides, where no concave form and so no bound is known.

    Each round replaces the windows' log masses by their tangents, and maximises that minorant.
    """
    _require_overlap(sets, windows)
    runs, totals = sets.merged(weights)
    mass, are_single = np.full(sets.cells, 1 / sets.cells), np.all(runs.stops - runs.starts == 1)
    cost = windows.spread(weights / windows.sums(mass if start is None else start))
    for _ in range(MOST_ROUNDS):
        problem = Concave(runs, totals, cost)
        mass = (
            totals / cost if are_single else by_support(problem, runs.starts, runs.stops, start)[0]
        )
        start = mass = mass / mass.sum()
        cost, before = windows.spread(weights / windows.sums(mass)), cost
        if np.max(np.abs(cost / before - 1)) < 1e-7:
            rows = np.log(sets.sums(mass) / windows.sums(mass))
            return CellMasses(mass, rows, np.inf, found=mass)
    raise ConvergenceError(
        f"The NPMLE still moved after {MOST_ROUNDS:,} rounds. The truncation windows may overlap "
        "too little to determine it."
    )


def _require_overlap(sets: Runs, windows: Runs) -> None:
    """Refuse a stretch of cells whose rows could not have been seen anywhere else."""
    edges = []
    for mirror in (False, True):
        rows, seen = (sets.mirrored(), windows.mirrored()) if mirror else (sets, windows)
        reach = np.zeros(sets.cells, np.intp)
        np.maximum.at(reach, rows.stops - 1, seen.stops)
        # An edge from the nearest cell that reaches this one stands for those from all others.
        open_cells: list[int] = []
        pairs = []
        for cell, held_on in enumerate(Runs(rows.starts, rows.stops - 1, sets.cells).held()):
            while open_cells and reach[open_cells[-1]] <= cell:
                open_cells.pop()
            pairs += [(source, cell) for source in open_cells[-1:]]
            reach[cell] = max(reach[cell], cell + 1 + held_on)
            open_cells.append(cell)
        found = np.array(pairs, np.intp).reshape(-1, 2)
        edges.append(sets.cells - 1 - found if mirror else found)
    sources, targets = np.concatenate(edges).T
    graph = coo_array((np.ones(len(sources)), (sources, targets)), (sets.cells, sets.cells))
    if connected_components(graph, connection="strong")[0] > 1:
        raise NoEstimateError(
            "The truncation windows overlap too little: the rows in one range of values could not "
            "have been seen at any other row's value, so that range's mass is not determined."
        )

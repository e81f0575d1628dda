"""The observations of a mixture: points, intervals and boxes, all seen as boxes."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals, snap_ends
from coarse_pp.data.numbers import as_floats
from coarse_pp.data.row_numbers import number_rows
from coarse_pp.data.types import Floats, Indices, Mask
from coarse_pp.errors import DataError
from coarse_pp.inference.newton import Mode, maximise


@dataclass(frozen=True, eq=False)
class Climb:
    """Where a rough climb from a start ended.

    Attributes
    ----------
    law : GaussianMixture or FamilyMixture
        The last mixture that was a valid one.
    loglik : float
        The log-likelihood of the people who were kept.
    kept : ndarray
        The weight that trimming left to each row.
    collapsed : bool
        Whether a component emptied, or shrank onto a point or a cell. Then `law` is no estimate.
    is_hidden : bool
        Whether that is only because the cells hide a component, so that `loglik` is no spike.
    """

    law: Any
    loglik: float
    kept: Floats
    collapsed: bool
    is_hidden: bool = False

    @classmethod
    def judged(cls, law: Any, loglik: float, kept: Floats, shrunk: Mask, hidden: Mask) -> Self:
        """Sum up which components have shrunk onto a few values, and which the cells hide."""
        has_failed = bool(shrunk.any()) or not np.isfinite(loglik)
        is_hidden = bool(hidden.any()) and not has_failed
        return cls(law, loglik, kept, has_failed or is_hidden, is_hidden)


@dataclass(frozen=True, eq=False)
class MixtureData(ABC):
    """Rows, with all that the search for a mixture needs to know of one kind of component.

    Attributes
    ----------
    screened_rows : int
        Starts are compared on at most this many rows.
    why_collapsed, why_unclear : str
        Words for the two ways in which a number of components has no estimate.
    """

    cells: Boxes
    weights: Floats

    screened_rows: ClassVar[int] = 20_000
    why_collapsed: ClassVar[str]
    why_unclear: ClassVar[str]

    def __len__(self) -> int:
        return len(self.weights)

    def take(self, rows: Any, weights: Floats | None = None) -> Self:
        """Keep some of the rows, perhaps with other weights."""
        own = self.weights[rows] if weights is None else weights
        return replace(self, cells=self.cells[rows], weights=own)

    def merged(self) -> tuple[Self, Indices]:
        """Return the distinct rows, sorted, and each row's place among them."""
        columns = self.columns
        kinds = number_rows(columns)
        firsts = np.empty(kinds.max() + 1, np.intp)
        firsts[kinds] = np.arange(len(kinds))
        order = np.lexsort([each[firsts] for each in columns[::-1]])
        places = order.argsort()[kinds]
        return self.take(firsts[order], np.bincount(places, self.weights)), places

    def distinct(self) -> Self:
        """Merge repeated rows, and drop those that have no weight or no bound."""
        if not (used := (self.weights > 0) & self.is_informative).any():
            raise DataError("There are no rows with a value and a weight above 0.")
        return (self if used.all() else self.take(used)).merged()[0]

    @property
    def columns(self) -> list[Floats]:
        """Columns of numbers that tell the rows apart."""
        return [*self.cells.lower.T, *self.cells.upper.T]

    @property
    def is_informative(self) -> Mask:
        """Marks the rows that rule out some value."""
        return self.cells.is_bounded.any(axis=1)

    @property
    def needs_spread(self) -> bool:
        """Whether equal values leave no estimate."""
        return True

    def in_order(self, law: Any) -> Any:
        """Number the components from the lowest to the highest."""
        return law.reordered(law.order)

    def summit(self, law: Any, steps: int) -> tuple[Any, Mode]:
        """Finish a climb with Newton's method. Return the likelihood, and where that ended."""
        likelihood = self.likelihood(law)
        return likelihood, maximise(likelihood, likelihood.origin, steps)

    @property
    @abstractmethod
    def people_needed(self) -> int:
        """The fewest people that determine a component."""

    @abstractmethod
    def layout(self, count: int) -> Any:
        """Name the rows of the summary of `count` components."""

    @abstractmethod
    def starts(self, count: int, number: int, rng: np.random.Generator) -> list[Any]:
        """Return `number` starts with `count` components. Most resist outliers."""

    @abstractmethod
    def climb(
        self, start: Any, trim: float = 0.0, steps: int = 60, tolerance: float = 1e-6
    ) -> Climb:
        """Climb for at most `steps` steps, or until one gains under `tolerance` for each person.

        Each step ignores the share `trim` of people whose cells have the least mass for their size.
        """

    @abstractmethod
    def likelihood(self, law: Any) -> Any:
        """Return the likelihood in coordinates whose 0 is this mixture."""

    @abstractmethod
    def log_masses(self, law: Any) -> Floats:
        """Return each row's log-likelihood."""

    @abstractmethod
    def collapsed(self, law: Any) -> Mask:
        """Mark the components whose spread the data do not show."""


def read_shares(weights: Any) -> Floats:
    """Check the weights of a mixture's components."""
    shares = as_floats(weights, "A mixture's weights")
    if not (shares.ndim == 1 and np.all(shares >= 0) and abs(shares.sum() - 1) < 1e-6):
        raise DataError(f"The weights must be at least 0 and sum to 1, not {shares.tolist()}.")
    return shares / shares.sum()


def read_intervals(observed: Any, counts: bool) -> Intervals:
    """Return one outcome's numbers, `Intervals` or `Boxes` as intervals, perhaps of `counts`."""
    if type(observed) is not Intervals:
        if (cells := read_cells(observed)).dimension != 1:
            raise DataError(
                f"family=, truncation= and fixed= are for one outcome, and the data have "
                f"{cells.dimension}. Several outcomes take Gaussian components, without them."
            )
        observed = Intervals(cells.lower[:, 0], cells.upper[:, 0])
    return observed.as_counts() if counts else observed


def read_cells(observed: Any) -> Boxes:
    """Return exact points, `Intervals` or `Boxes` as boxes. A NaN is a missing coordinate."""
    if isinstance(observed, Intervals):
        observed = Boxes.of(observed)
    if isinstance(observed, Boxes):
        ends = [snap_ends(*each) for each in zip(observed.lower.T, observed.upper.T, strict=True)]
        return Boxes(*np.transpose(ends, (1, 2, 0)))
    advice = "Cells may be cp.Intervals or cp.Boxes, and cp.Intervals.parse reads ranges in text."
    points = as_floats(observed, "Exact observations", advice)
    if points.ndim not in (1, 2):
        raise DataError(
            "observed must be cp.Intervals, cp.Boxes, or numbers shaped (rows,) or (rows, d), "
            f"not {points.shape}."
        )
    points = points[:, None] if points.ndim == 1 else points
    return Boxes(points, points)

"""Learning a mixture from a learner of its components (Ashtiani, Ben-David, Mehrabian)."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from coarse_pp.errors import DataError, NoEstimateError, require_counts, require_shares
from coarse_pp.mixtures.blend import Blend, component_of
from coarse_pp.mixtures.tournament import Tournament, tournament
from coarse_pp.mixtures.tournament.selection import MOST_CANDIDATES
from coarse_pp.progress import shows_progress

type Block = tuple[int, ...]

# A count with more digits than this is refused without being worked out.
MOST_DIGITS = 60


@dataclass(frozen=True, eq=False)
class ExhaustiveSearch:
    """What `exhaustive_mixture` found.

    Attributes
    ----------
    candidates : list of Blend
        Every different mixture that was entered.
    selection : Tournament
        The tournament among them, with its guarantee.
    """

    candidates: list[Blend]
    selection: Tournament

    @property
    def law(self) -> Blend:
        """The winner."""
        return self.candidates[self.selection.winner]

    def __repr__(self) -> str:
        return f"ExhaustiveSearch(candidate {self.selection.winner} of {len(self.candidates):,})"


@shows_progress
def exhaustive_mixture(
    learner: Callable[[Any], Any],
    sample: Any,
    fresh: Any,
    components: int,
    *,
    accuracy: float,
    smallest: int = 2,
    seed: int | np.random.Generator | None = None,
    **options: Any,
) -> ExhaustiveSearch:
    """Try every assignment of a sample to components, with every set of weights on a grid.

    The work is exponential in the sample's size, so this is for study. For real data, use
    ``fit_mixture(..., method="tournament")``.

    Parameters
    ----------
    learner : callable
        Takes some rows of `sample`. Returns a frozen SciPy distribution, a PyMC distribution or a
        fit, or None if those rows determine none.
    sample : array_like, Intervals or Boxes
        The few rows that make the candidates. A row may also be assigned to no component.
    fresh : array_like, Intervals or Boxes
        Other rows, on which the tournament is held.
    components : int
        The number of components, k. A weight of 0 gives a candidate with fewer.
    accuracy : float
        The grid's step is at most ``accuracy / k``.
    smallest : int
        The fewest rows that `learner` is given.
    seed : int or Generator, optional
        For the tournament.
    **options
        For `tournament`, such as ``method`` and ``coarsening``.

    Returns
    -------
    ExhaustiveSearch

    Raises
    ------
    DataError
        If there would be more than 2,000 candidates, as `exhaustive_count` counts them.
    NoEstimateError
        If the sample gives no candidate.
    """
    rows = len(sample)
    count = exhaustive_count(rows, components, accuracy, smallest=smallest)
    if count > MOST_CANDIDATES:
        amount = f"{count:,}" if count < 1e9 else f"{min(count, 10**MOST_DIGITS):.0e}"
        raise DataError(
            f"{rows:,} rows and {components} components at the accuracy {accuracy} make "
            f"{'over ' * math.isinf(count)}{amount} candidates, and the limit is "
            f"{MOST_CANDIDATES:,}. Use fewer rows, or fit_mixture(..., method='tournament')."
        )
    table = getattr(
        sample, "iloc", np.asarray(sample) if isinstance(sample, list | tuple) else sample
    )
    learned = cache(lambda block: component_of(learner(table[list(block)])))
    steps, candidates = _steps(components, accuracy), {}
    for blocks in assignments(tuple(range(rows)), components, smallest) if count else ():
        for ticks in weight_cover(components, steps):
            # Blocks with no weight do not matter, so many assignments give the same candidate.
            key = tuple((block, tick) for block, tick in zip(blocks, ticks, strict=True) if tick)
            parts = tuple(part for block, _ in key if (part := learned(block)))
            if len(parts) == len(key):
                candidates[key] = Blend(np.array([tick for _, tick in key]) / steps, parts)
    if not candidates:
        raise NoEstimateError(
            f"There is no candidate: {rows} rows do not make {components} blocks of {smallest} or "
            "more that the learner accepts."
        )
    entered = list(candidates.values())
    return ExhaustiveSearch(entered, tournament(entered, fresh, seed=seed, **options))


def exhaustive_count(rows: int, components: int, accuracy: float, *, smallest: int = 2) -> float:
    """Count the pairs of an assignment and a set of weights that `exhaustive_mixture` would try.

    Parameters
    ----------
    rows : int
        The sample's size.
    components, accuracy, smallest
        As in `exhaustive_mixture`.

    Returns
    -------
    int or float
        The exact count, with relabellings counted once. One far beyond 10⁶⁰ may be given as inf.

    Examples
    --------
    >>> cp.exhaustive_count(7, 2, 0.2)
    6006
    """
    require_counts(rows=rows, components=components, smallest=smallest)
    require_shares(accuracy=accuracy)
    k, spare = int(components), int(rows - components * smallest)
    if spare < 0:
        return 0
    # Each spare row has k + 1 places, and the grid has at least 2^(k - 1) points.
    if spare * math.log10(k + 1) + (k - 1) * math.log10(2) > MOST_DIGITS:
        return math.inf
    # ways[extra] fills the blocks so far, in order, with `extra` rows more than they need.
    ways = [1] * (spare + 1)
    for filled in range(1, k + 1):
        ways = [
            sum(
                math.comb(filled * smallest + extra, smallest + own) * ways[extra - own]
                for own in range(extra + 1)
            )
            for extra in range(spare + 1)
        ]
        if ways[spare] > math.factorial(filled) * 10 ** (2 * MOST_DIGITS):
            return math.inf
    return ways[spare] // math.factorial(k) * math.comb(_steps(k, accuracy) + k - 1, k - 1)


def assignments(rows: Block, blocks: int, smallest: int) -> Iterator[tuple[Block, ...]]:
    """Yield each way to take disjoint blocks from the rows, ordered by their first rows."""
    if not blocks:
        yield ()
        return
    for at, first in enumerate(rows):
        later = rows[at + 1 :]
        for size in range(smallest - 1, len(later) - (blocks - 1) * smallest + 1):
            for others in combinations(later, size):
                rest = tuple(row for row in later if row not in others)
                for tail in assignments(rest, blocks - 1, smallest):
                    yield ((first, *others), *tail)


def weight_cover(components: int, steps: int) -> Iterator[tuple[int, ...]]:
    """Yield each way to share `steps` equal parts among the components."""
    places = steps + components - 1
    for bars in combinations(range(places), components - 1):
        yield tuple(right - left - 1 for left, right in pairwise((-1, *bars, places)))


def _steps(components: int, accuracy: float) -> int:
    return math.ceil(round(components / accuracy, 9))

"""The practical learner: trimmed EM proposes, a tournament on other people chooses, EM refits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.partitions import Grid
from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import NoEstimateError, listing
from coarse_pp.inference.jobs import run_jobs
from coarse_pp.inference.nuts import Sampling
from coarse_pp.mixtures.collapse import people_needed
from coarse_pp.mixtures.data import distinct_cells
from coarse_pp.mixtures.em import expectation_maximisation
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.layout import MixtureLayout
from coarse_pp.mixtures.maximum import maximum_near
from coarse_pp.mixtures.outliers import outlying
from coarse_pp.mixtures.solution import MixtureProblem
from coarse_pp.mixtures.starts import starts
from coarse_pp.mixtures.tournament import tournament
from coarse_pp.results.route import solve
from coarse_pp.results.solution import Request, Solution

TRIMS = (0.0, 0.02, 0.05, 0.1, 0.2)
STARTS = 3
# Steps end at this gain for each person: a candidate need only be near its peak.
ROUGH = 1e-5
ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture fitted without the share `trim` of the people."""

    law: GaussianMixture
    trim: float


def learn(
    rows: Boxes,
    row_weights: Floats,
    counts: Sequence[int],
    coarsening: Any,
    diagonal: bool,
    sampling: Sampling,
    n_jobs: int | None = None,
) -> tuple[Solution, MixtureLayout, Mask, pd.DataFrame]:
    """Choose a mixture with one of these numbers of components, and fit it without its outliers.

    Returns the fit, its layout, which rows are outliers, and the table of candidates.
    """
    rng = np.random.default_rng(sampling.seed)
    # Merging sorts the rows, so neither their order nor their grouping affects the split.
    cells, people, place = rows.merged(row_weights)
    judges = half_of(people, rng)
    # The tournament sees the rows as given, because a rule may have a limit for each.
    judging = judges[place] * row_weights / np.where(people > 0, people, 1)[place]
    seen = cells.is_bounded.any(axis=1)
    people, fitters = people * seen, (people - judges) * seen
    needed = min(counts) * people_needed(cells.dimension, diagonal)
    if np.minimum(fitters.sum(), judges @ seen) < needed:
        raise NoEstimateError(
            "The tournament fits on half of the people and judges on the rest, and "
            f"{people.sum():,.6g} are too few for that. A weight must be a number of people. "
            "Use fewer components, or method='mle'."
        )
    failure = NoEstimateError(
        f"The data cannot carry {listing(counts)} component{'s' * (counts[-1] > 1)}: in every "
        "candidate, one emptied, or collapsed onto a point or a cell. Try fewer, or method='mle'."
    )
    candidates = propose(cells[fitters > 0], fitters[fitters > 0], counts, diagonal, rng, n_jobs)
    if not candidates:
        raise failure
    laws = [each.law for each in candidates]
    coarsening = _rules_of_gaps(rows) if coarsening is None else coarsening
    evidence = tournament(laws, rows, coarsening=coarsening, weights=judging, seed=rng)
    table = pd.DataFrame(
        {
            "components": [len(law.weights) for law in laws],
            "trim": [each.trim for each in candidates],
            "discrepancy": evidence.table["discrepancy"],
            "wins": evidence.table["wins"],
        }
    )[evidence.table["represented_by"] == evidence.table.index]
    for at in ranking(table, judges.sum()):
        if not (law := refit(cells[people > 0], people[people > 0], candidates[at], diagonal)):
            continue
        outliers = outlying(cells, people, law)[place] & (row_weights > 0)
        try:
            maximum = maximum_near(*distinct_cells(rows, row_weights * ~outliers), law, diagonal)
            solution = solve(MixtureProblem(*maximum, Request({}, {}, "mle", sampling)))
        except NoEstimateError as error:
            failure = error
            continue
        selection = table.assign(chosen=table.index == at).reset_index(drop=True)
        return solution, maximum.likelihood.layout, outliers, selection
    raise failure


def ranking(table: pd.DataFrame, judges: float) -> Iterator[int]:
    """Yield the winner, then the winner among the rest, in case a refit collapses.

    More components must earn their place, by more than the standard error of an observed share.
    """
    while len(table):
        gaps = table["discrepancy"]
        close = table[gaps <= gaps.min() + 0.5 / np.sqrt(judges)]
        winner = close.sort_values(["components", "discrepancy"]).index[0]
        yield winner
        table = table.drop(winner)


def half_of(people: Floats, rng: np.random.Generator) -> Floats:
    """Toss a coin for each person, and for each row's fraction of one, and count the heads."""
    fractions, whole = np.modf(people)
    return rng.binomial(whole.astype(np.int64), 0.5) + fractions * rng.integers(2, size=len(people))


def propose(
    cells: Boxes,
    people: Floats,
    counts: Sequence[int],
    diagonal: bool,
    rng: np.random.Generator,
    n_jobs: int | None = None,
) -> list[Proposal]:
    """List every climb that does not collapse, the fewest components and least trimming first."""
    plans: list[tuple[float, GaussianMixture]] = []
    for count in sorted(counts):
        plans += product(TRIMS, starts(cells, people, count, STARTS if count > 1 else 1, rng))
    em = partial(expectation_maximisation, cells, people, diagonal=diagonal, tolerance=ROUGH)
    climbs = run_jobs(lambda trim, start: (em(start, trim=trim), trim), plans, n_jobs)
    return [Proposal(climb.law, trim) for climb, trim in climbs if not climb.collapsed]


def refit(cells: Boxes, people: Floats, winner: Proposal, diagonal: bool) -> GaussianMixture | None:
    """Refit on everyone at the winner's trimming level, then take back whoever is no outlier.

    A fixed share cuts off the mixture's own tails too, which would shrink every component.
    Returns None if a component collapses.
    """
    law = winner.law
    if winner.trim:
        climb = expectation_maximisation(cells, people, law, diagonal=diagonal, trim=winner.trim)
        if climb.collapsed:
            return None
        law = climb.law
    outliers = outlying(cells, people, law)
    for _ in range(ROUNDS):
        kept = ~outliers
        climb = expectation_maximisation(cells[kept], people[kept], law, diagonal=diagonal)
        if climb.collapsed:
            return None
        law, outliers = climb.law, outlying(cells, people, climb.law)
        if (outliers != kept).all():
            break
    return law


def _rules_of_gaps(rows: Boxes) -> list[Grid] | None:
    """Return each row's rule if the rows are exact points, some with missing coordinates."""
    missing = ~rows.is_bounded
    if not (missing | rows.is_exact).all() or not missing[~missing.all(axis=1)].any():
        return None
    patterns, place = np.unique(missing, axis=0, return_inverse=True)
    rules = [Grid(np.where(pattern, np.inf, 0)) for pattern in patterns]
    return [rules[at] for at in place.ravel()]

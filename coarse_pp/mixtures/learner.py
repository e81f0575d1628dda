"""Mixtures by tournament: trimmed fits to half of the people compete on the other half."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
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
from coarse_pp.mixtures.data import MixtureData
from coarse_pp.mixtures.family.data import FamilyData
from coarse_pp.mixtures.layout import Layout
from coarse_pp.mixtures.maximum import (
    HIDDEN,
    HiddenComponentError,
    PlateauError,
    maximum_from,
    passed_over,
)
from coarse_pp.mixtures.outliers import outlying
from coarse_pp.mixtures.solution import MixtureProblem
from coarse_pp.mixtures.tournament import tournament
from coarse_pp.results.route import solve
from coarse_pp.results.solution import Request, Solution

# The share of outliers is unknown, so each start is tried with each of these shares set aside.
TRIMS = (0.0, 0.02, 0.05, 0.1, 0.2)
STARTS = 3
# Steps end at this gain for each person: a candidate need only be near its peak.
ROUGH = 1e-5
ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Proposal:
    """A mixture fitted without the share `trim` of the people. It cannot win if it `is_hidden`."""

    law: Any
    trim: float
    is_hidden: bool = False


def learn(
    rows: MixtureData,
    counts: Sequence[int],
    coarsening: Any,
    sampling: Sampling,
    n_jobs: int | None = None,
) -> tuple[Solution, Layout, Mask, pd.DataFrame]:
    """Choose a mixture by tournament, and maximise the likelihood of all but its outliers.

    Returns the fit, its layout, which rows are outliers, and the table of candidates.
    """

    def maximised(kept: MixtureData, law: Any, rivals: list[Any]) -> tuple[Solution, Layout]:
        def bic(each: Any) -> float:
            penalty = kept.layout(len(each.weights)).size * np.log(kept.weights.sum())
            return penalty - 2 * kept.weights @ kept.log_masses(each)

        likelihood, mode = maximum_from(kept, law)
        best, count = len(min([law, *rivals], key=bic).weights), len(law.weights)
        doubts = [passed_over(best, count)] * (best != count)
        request = Request(dict(likelihood.layout.fixed), {}, "mle", sampling)
        return solve(MixtureProblem(likelihood, mode, request, doubts)), likelihood.layout

    found, outliers, selection = choose(rows, counts, coarsening, sampling.seed, n_jobs, maximised)
    return *found, outliers, selection


def choose[T](
    rows: MixtureData,
    counts: Sequence[int],
    coarsening: Any,
    seed: int | None,
    n_jobs: int | None,
    finish: Callable[[MixtureData, Any, list[Any]], T],
) -> tuple[T, Mask, pd.DataFrame]:
    """Choose a mixture with one of these numbers of components, whatever their kind.

    `finish` gets the rows that are no outliers, the refitted winner, and the mixtures that were
    passed over because their likelihood only levels off. It may raise a `NoEstimateError`.
    Returns its answer, which rows are outliers, and the table of candidates.
    """
    rng = np.random.default_rng(seed)
    # Merging sorts the rows, so neither their order nor their grouping affects the split.
    merged, place = rows.merged()
    judges = half_of(merged.weights, rng)
    # The tournament sees the rows as given, because a rule may have a limit for each.
    judging = judges[place] * rows.weights / np.where(merged.weights > 0, merged.weights, 1)[place]
    used = merged.is_informative & (merged.weights > 0)
    everyone, fitters = merged.take(used), (merged.weights - judges) * used
    if np.minimum(fitters.sum(), judges @ used) < min(counts) * rows.people_needed:
        raise NoEstimateError(
            "The tournament fits on half of the people and judges on the rest, and "
            f"{everyone.weights.sum():,.6g} are too few for that. A weight must be a number of "
            "people. Use fewer components, or method='mle'."
        )
    failure = NoEstimateError(
        f"The data cannot carry {listing(counts)} component{'s' * (counts[-1] > 1)}: in every "
        "candidate, one emptied, or collapsed onto a point or a cell. Try fewer, or method='mle'."
    )
    proposals = propose(merged.take(fitters > 0, fitters[fitters > 0]), counts, rng, n_jobs)
    rivals = [each.law for each in proposals if each.is_hidden]
    if not (candidates := [each for each in proposals if not each.is_hidden]):
        raise HiddenComponentError.near(rivals[0], HIDDEN) if rivals else failure
    table = _standings(candidates, rows, judging, coarsening, rng)
    for at in ranking(table, judges.sum()):
        if not (law := refit(everyone, candidates[at])):
            continue
        outliers = outlying(everyone, law)
        try:
            found = finish(everyone.take(~outliers), law, rivals)
        except NoEstimateError as error:
            rivals += [error.law] if isinstance(error, PlateauError) else []
            failure = error
            continue
        is_outlier = np.isin(place, np.flatnonzero(used)[outliers]) & (rows.weights > 0)
        return found, is_outlier, table.assign(chosen=table.index == at).reset_index(drop=True)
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
    data: MixtureData, counts: Sequence[int], rng: np.random.Generator, n_jobs: int | None = None
) -> list[Proposal]:
    """List the sound and the hidden climbs, the fewest components and least trimming first."""
    plans: list[tuple[float, Any]] = []
    # A family's further start has components that differ only in their spreads.
    number = STARTS + isinstance(data, FamilyData)
    for count in sorted(counts):
        plans += product(TRIMS, data.starts(count, number if count > 1 else 1, rng))
    climbs = run_jobs(lambda trim, start: data.climb(start, trim, tolerance=ROUGH), plans, n_jobs)
    ends = zip(climbs, plans, strict=True)
    return [
        Proposal(climb.law, trim, climb.is_hidden)
        for climb, (trim, _) in ends
        if climb.is_hidden or not climb.collapsed
    ]


def refit(data: MixtureData, winner: Proposal) -> Any:
    """Refit on everyone at the winner's trimming level, then take back whoever is no outlier.

    A fixed share cuts off the mixture's own tails too, which would shrink every component.
    Returns None if a component collapses.
    """
    law = winner.law
    if winner.trim:
        if (climb := data.climb(law, winner.trim)).collapsed:
            return None
        law = climb.law
    outliers = outlying(data, law)
    for _ in range(ROUNDS):
        kept = ~outliers
        if not kept.any() or (climb := data.take(kept).climb(law)).collapsed:
            return None
        law, outliers = climb.law, outlying(data, climb.law)
        if (outliers != kept).all():
            break
    return law


def _standings(
    candidates: list[Proposal],
    rows: MixtureData,
    judging: Floats,
    coarsening: Any,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Hold the tournament, and describe each candidate that is not a near copy of another."""
    laws, window = [each.law for each in candidates], getattr(rows, "window", None)
    results = tournament(
        laws,
        rows.cells,
        coarsening=_rules_of_gaps(rows.cells) if coarsening is None else coarsening,
        truncation=None if window is None else (window.lower, window.upper),
        weights=judging,
        seed=rng,
    ).table
    table = pd.DataFrame(
        {
            "components": [len(law.weights) for law in laws],
            "trim": [each.trim for each in candidates],
            "discrepancy": results["discrepancy"],
            "wins": results["wins"],
        }
    )
    return table[results["represented_by"] == results.index]


def _rules_of_gaps(rows: Boxes) -> list[Grid] | None:
    """Return each row's rule if the rows are exact points, some with missing coordinates."""
    missing = ~rows.is_bounded
    if not (missing | rows.is_exact).all() or not missing[~missing.all(axis=1)].any():
        return None
    patterns, place = np.unique(missing, axis=0, return_inverse=True)
    rules = [Grid(np.where(pattern, np.inf, 0)) for pattern in patterns]
    return [rules[at] for at in place.ravel()]

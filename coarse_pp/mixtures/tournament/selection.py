"""Holding a tournament."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import pdist, squareform

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats, Indices, Seed
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, choice
from coarse_pp.mixtures.data import read_cells
from coarse_pp.mixtures.tournament.candidates import Candidate, read_candidates
from coarse_pp.mixtures.tournament.crossings import quantile_grid
from coarse_pp.mixtures.tournament.design import Part, read_design
from coarse_pp.mixtures.tournament.heuristic import heuristic_leads
from coarse_pp.mixtures.tournament.line import line_leads
from coarse_pp.mixtures.tournament.result import Tournament
from coarse_pp.mixtures.tournament.sets import Leads, cell_leads, representatives
from coarse_pp.mixtures.tournament.simulation import simulated_leads

METHODS = ("minimum_distance", "scheffe")
MOST_CANDIDATES = 2000


def tournament(
    candidates: Iterable[Any],
    observed: ArrayLike | Intervals | Boxes,
    *,
    coarsening: Any = None,
    method: str = "minimum_distance",
    weights: ArrayLike | None = None,
    seed: Seed = None,
) -> Tournament:
    """Pick a distribution that is nearly as close to the truth as the best of the candidates.

    Each pair is judged on the set where the first has more mass than the second. No candidate
    needs to be right, and a few wild rows cannot decide the result.

    Parameters
    ----------
    candidates : sequence
        Up to 2,000 SciPy distributions, `GaussianMixture` laws or fitted mixtures.
    observed : array_like, Intervals or Boxes
        Rows that played no part in making the candidates. With discrete candidates, a range
        includes both of its ends.
    coarsening : rule or list of rules, optional
        The rule that made the cells, or each row's own. Without it, bins or limits that all rows
        share are recognised, and other cells must repeat.
    method : {"minimum_distance", "scheffe"}
        The winner has the least of the greatest gaps from the data, or wins the most duels.
    weights : array_like, optional
        The number of people in each row.
    seed : int or Generator, optional
        For masses that are simulated, as they are above one dimension.

    Returns
    -------
    Tournament
        With ``winner`` (an index), ``candidate``, ``table``, ``duels`` and ``guarantee()``.

    Raises
    ------
    DataError
        If a candidate has the wrong dimension, a row is not a cell of the rule, or a rule is
        needed and missing.

    Examples
    --------
    >>> from scipy.stats import norm
    >>> cp.tournament([norm(0, 1), norm(3, 1)], [2.5, 3.1, 3.8, -40.0]).winner
    1
    """
    method, rng = choice("method", method, METHODS), read_seed(seed)
    if not isinstance(candidates, Iterable) or isinstance(candidates, Mapping | str):
        raise DataError(f"candidates must be a list, not a {type(candidates).__name__}.")
    given = list(candidates)
    if len(given) > MOST_CANDIDATES:
        raise DataError(
            f"There are {len(given):,} candidates. The limit is {MOST_CANDIDATES:,}, "
            "since every pair is compared."
        )
    cells = read_cells(observed)
    laws = read_candidates(given, cells.dimension)
    counts = laws[0].is_discrete
    is_missing = ~cells.is_bounded.any(axis=1)
    if counts and not cells.is_exact.all():
        cells = _as_counts(observed, cells, laws)
    people = read_weights(weights, len(cells))
    if coarsening is None:
        people = np.where(is_missing, 0, people)
    if not (rows := float(people.sum())):
        raise DataError("A tournament needs at least one observed row with a positive weight.")
    design = read_design(coarsening, cells, people, counts)
    cells, people = cells[people > 0], people[people > 0]

    chosen, within = np.arange(len(laws)), 0.0
    if design is None:
        found, basis = heuristic_leads(laws, cells, people), "heuristic"
    else:
        found, chosen, within = _known_leads(laws, design, rows, rng)
        basis = "given" if coarsening is not None else "evident" if design[0].rule else "exact"
    entered = np.unique(chosen)
    distances = (found.own + found.own.T) / 2
    same = representatives(distances)
    within += max(distances[np.arange(len(same)), same].max(), 0)
    chosen, kept = entered[same[np.searchsorted(entered, chosen)]], np.unique(same)
    own, kept = found.own[np.ix_(kept, kept)], entered[kept]

    if not cells.is_exact.all():
        cells, people, _ = cells.merged(people)
    seen = cell_leads([laws[i] for i in kept], cells, people / rows, observed=True)
    standings, duels = _judge(own, seen, kept)
    order = standings.sort_values("discrepancy", kind="stable")
    index = int(order["wins"].idxmax() if method == "scheffe" else order.index[0])
    table = standings.loc[chosen].reset_index(names="represented_by").rename_axis("candidate")
    error = float(found.error + 0.5 / np.sqrt(found.effective_draws))
    draws = float(found.effective_draws)
    return Tournament(
        given[index], index, method, rows, table, duels, error, draws, basis, float(within)
    )


def _as_counts(observed: Any, cells: Boxes, laws: list[Candidate]) -> Boxes:
    if cells.dimension > 1 or not _is_whole(laws):
        raise DataError("On coarse data, discrete candidates must be laws of one whole number.")
    if not isinstance(observed, Intervals):
        observed = Intervals(cells.lower[:, 0], cells.upper[:, 0])
    return Boxes.of(observed.as_counts())


def _is_whole(laws: list[Candidate]) -> bool:
    listed = [getattr(getattr(each.law, "dist", each.law), "xk", 0) for each in laws]
    return not any(np.any(values % 1) for values in [*listed, *(each.probe for each in laws)])


def _known_leads(
    laws: list[Candidate], design: list[Part], rows: float, rng: np.random.Generator
) -> tuple[Leads, Indices, float]:
    """Return the leads among representatives, each candidate's one, and how far it is at most."""
    everyone = np.arange(len(laws))
    if laws[0].dimension > 1 or (laws[0].is_discrete and not _is_whole(laws)):
        return simulated_leads(laws, design, rows, rng), everyone, 0.0
    points, cdfs = quantile_grid(laws)
    # Merging on the grid first spares the search for crossings among copies.
    distances = squareform(pdist(np.diff(cdfs), "cityblock")) / 2
    chosen = representatives(distances)
    kept = np.unique(chosen)
    laws = [laws[i] for i in kept]
    found = line_leads(laws, design, points, cdfs[kept]) or simulated_leads(laws, design, rows, rng)
    return found, chosen, distances[everyone, chosen].max()


def _judge(own: Floats, seen: Floats, kept: Indices) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return each candidate's standing, and the duels. A drawn duel goes to the first."""
    gaps = abs(own - seen) / 2
    i, j = np.triu_indices(len(kept), 1)
    winners = np.where(gaps[i, j] <= gaps[j, i], i, j)
    standings = {"discrepancy": gaps.max(axis=1), "wins": np.bincount(winners, minlength=len(kept))}
    duels = {
        "first": kept[i],
        "second": kept[j],
        "first_mass": (1 + own[i, j]) / 2,
        "second_mass": (1 - own[j, i]) / 2,
        "observed": (1 + seen[i, j]) / 2,
        "distance": (own[i, j] + own[j, i]) / 2,
        "winner": kept[winners],
    }
    return pd.DataFrame(standings, kept), pd.DataFrame(duels)

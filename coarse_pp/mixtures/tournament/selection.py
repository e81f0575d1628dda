"""Holding a tournament."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats, Indices, Seed
from coarse_pp.data.weights import read_weights
from coarse_pp.data.windows import read_window
from coarse_pp.errors import DataError, choice
from coarse_pp.mixtures.tournament.candidates import Candidate, read_candidates, read_observed
from coarse_pp.mixtures.tournament.design import NoRuleError, read_design
from coarse_pp.mixtures.tournament.heuristic import heuristic_leads
from coarse_pp.mixtures.tournament.imputation import imputed_leads
from coarse_pp.mixtures.tournament.labels import OF_LABELS, label_leads, read_label_contest
from coarse_pp.mixtures.tournament.line import line_leads
from coarse_pp.mixtures.tournament.result import Tournament
from coarse_pp.mixtures.tournament.sets import Leads, cell_leads, representatives
from coarse_pp.mixtures.tournament.simulation import simulated_leads
from coarse_pp.progress import shows_progress

METHODS = ("minimum_distance", "scheffe")
MOST_CANDIDATES = 2000


@np.errstate(all="ignore")  # Candidates are asked about values far outside their supports.
@shows_progress
def tournament(
    candidates: Iterable[Any],
    observed: ArrayLike | Intervals | Boxes | LabelSets,
    *,
    coarsening: Any = None,
    truncation: tuple[Any, Any] | None = None,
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
        Up to 2,000 PyMC or SciPy distributions, mixtures, fits or NPMLEs. A fit
        stands for the distribution at its estimates. One of numbers must have no predictors, and
        one of labels gives its ``shares()``.
    observed : array_like, Intervals, Boxes or LabelSets
        Rows that played no part in making the candidates. With discrete candidates, a range
        includes both of its ends.
    coarsening : rule, list of rules or Coarsening, optional
        The rule that made the cells, or each row's own. Without it, bins or limits that all rows
        share are recognised. Other intervals are judged with no guarantee, and other boxes or sets
        of labels must repeat.
    truncation : (low, high), optional
        The values at which a row could have been observed at all. Each end is None, a number, or
        one for each row. No rule is used then, and there is no guarantee.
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
    if not (given := list(candidates)):
        raise DataError("A tournament needs at least one candidate.")
    if len(given) > MOST_CANDIDATES:
        raise DataError(
            f"There are {len(given):,} candidates. The limit is {MOST_CANDIDATES:,}, "
            "since every pair is compared."
        )
    cells: Any
    if of_labels := any(isinstance(each, OF_LABELS) for each in [observed, coarsening, *given]):
        if truncation is not None:
            raise DataError("Labels cannot be truncated. Leave truncation= out.")
        laws, cells = read_label_contest(given, observed, coarsening)
        is_missing = cells.sizes == len(cells.labels)
    else:
        cells = read_observed(observed, laws := read_candidates(given))
        is_missing = ~cells.is_bounded.any(axis=1)
    people = read_weights(weights, len(cells))
    if coarsening is None:
        people = np.where(is_missing, 0, people)
    if not (rows := float(people.sum())):
        raise DataError("A tournament needs at least one observed row with a positive weight.")
    if of_labels:
        found, basis = label_leads(laws, cells, people, coarsening)
    else:
        found, basis = _numeric_leads(laws, cells, people, coarsening, truncation, rng)
    distances = (found.own + found.own.T) / 2
    chosen = representatives(distances)
    within = found.merged_within + max(distances[np.arange(len(chosen)), chosen].max(), 0)
    kept = np.unique(chosen)

    if found.imputed is None:
        cells, people = cells[people > 0], people[people > 0]
        if of_labels or not cells.is_exact.all():
            cells, people, _ = cells.merged(people)
        seen = cell_leads([laws[i] for i in kept], cells, people / rows, observed=True)
    else:
        seen = found.imputed[np.ix_(kept, kept)]
    standings, duels = _judge(found.own[np.ix_(kept, kept)], seen, kept)
    order = standings.sort_values("discrepancy", kind="stable")
    index = int(order["wins"].idxmax() if method == "scheffe" else order.index[0])
    table = standings.loc[chosen].reset_index(names="represented_by").rename_axis("candidate")
    error = float(found.error + 0.5 / np.sqrt(found.effective_draws))
    draws = float(found.effective_draws)
    return Tournament(
        given[index], index, method, rows, table, duels, error, draws, basis, float(within)
    )


def _within(cells: Boxes, truncation: Any, laws: list[Candidate]) -> tuple[Boxes, Intervals]:
    """Return the cells cut to their truncation windows, and a window for each."""
    if not all(each.is_on_line for each in laws):
        raise DataError(
            "truncation= needs distributions of one number, and if discrete, of counts."
        )
    window = read_window(truncation, len(cells), counts := laws[0].is_discrete)
    if counts:
        window = window.as_counts(what="truncation limit")
    cut = Intervals(cells.lower[:, 0], cells.upper[:, 0]).cut(window, counts)
    return Boxes.of(cut), Intervals(*np.broadcast_arrays(window.lower, window.upper, cut.lower)[:2])


def _numeric_leads(
    laws: list[Candidate],
    cells: Boxes,
    people: Floats,
    coarsening: Any,
    truncation: Any,
    rng: np.random.Generator,
) -> tuple[Leads, str]:
    """Return the candidates' own leads, and how the coarsening was known."""
    used = people > 0
    if truncation is not None:
        cells, window = _within(cells, truncation, laws)
        return imputed_leads(laws, cells[used], people[used], window[used]), "imputed"
    try:
        if (design := read_design(coarsening, cells, people, laws[0].is_discrete)) is None:
            return heuristic_leads(laws, cells[used], people[used]), "heuristic"
    except NoRuleError:
        if not all(each.is_on_line for each in laws):
            raise
        return imputed_leads(laws, cells[used], people[used], None), "imputed"
    found = line_leads(laws, design) or simulated_leads(laws, design, people.sum(), rng)
    return found, "given" if coarsening is not None else "evident" if design[0].rule else "exact"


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

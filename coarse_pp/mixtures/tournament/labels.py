"""Tournaments on sets of labels, whose candidates are the labels' probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pytensor.tensor import TensorVariable

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, refuse_rows
from coarse_pp.labels.coarsening import Coarsening, catalogue, read_sets
from coarse_pp.labels.npmle.categorical import LabelEstimate, set_log_masses
from coarse_pp.mixtures.tournament.design import NOT_A_CELL, require_repeats
from coarse_pp.mixtures.tournament.heuristic import heuristic_leads
from coarse_pp.mixtures.tournament.sets import Leads, cell_leads
from coarse_pp.regression.categorical import CategoricalFit

OF_LABELS = LabelSets | Coarsening | LabelEstimate | CategoricalFit


@dataclass(frozen=True)
class LabelCandidate:
    """A probability for each of the observed sets' labels."""

    p: Floats
    name: str
    is_discrete = True

    def log_masses(self, cells: LabelSets) -> Floats:
        """Return each set's log mass."""
        return set_log_masses(cells, self.p)


def read_label_contest(given: list, observed: Any, coarsening: Any) -> tuple[list, LabelSets]:
    """Return the candidates and the sets, over all the labels that any of them knows."""
    sets = read_sets(observed, coarsening)
    own, names = sets.labels, [f"Candidate {at}" for at in range(len(given))]
    shares = [_shares(each, name, own) for each, name in zip(given, names, strict=True)]
    labels = list(dict.fromkeys([*own, *(label for each in shares for label in each)]))
    if coarsening and labels != own:
        raise DataError(f"A candidate has the label {labels[-1]!r}, which the coarsening lacks.")
    if typed := [x for x in own if "|" in str(x) and not any(x in each for each in shares)]:
        raise DataError(f"No candidate has the label {typed[0]!r}. Read sets with LabelSets.parse.")
    table = np.array([[each.get(label, 0.0) for label in labels] for each in shares])
    return list(map(LabelCandidate, table, names)), LabelSets(sets, labels)


def _shares(given: Any, name: str, labels: list) -> dict[Any, float]:
    if isinstance(given, LabelEstimate):
        shares = given.table.set_index("label")["mass"]
    elif isinstance(given, CategoricalFit):
        shares = given.shares()["estimate"]
    else:
        from coarse_pp.mixtures.tournament.from_pymc import probabilities_of  # loads PyMC

        p = probabilities_of(given) if isinstance(given, TensorVariable) else None
        if p is None or len(p) != len(labels) or not (p.min() >= 0 and np.isclose(p.sum(), 1)):
            raise DataError(
                f"{name} must be a fit or an NPMLE of labels, or a pm.Categorical whose "
                f"probabilities sum to 1, with one for each of the {len(labels)} labels."
            )
        shares = pd.Series(p, labels)
    if set(labels).isdisjoint(shares.index):
        raise DataError(f"{name} has none of the observed labels, such as {labels[0]!r}.")
    return shares.to_dict()


def label_leads(
    candidates: list, cells: LabelSets, people: Floats, coarsening: Coarsening | None
) -> tuple[Leads, str]:
    """Return the candidates' own leads, and how the coarsening was known."""
    if coarsening is not None:
        sets, holds, own = catalogue(coarsening, cells)
        chances = coarsening.weights @ holds
        refuse_rows(((own < 0) | (chances[own] == 0)) & (people > 0), NOT_A_CELL)
        return Leads(cell_leads(candidates, sets, chances)), "given"
    cells, people = cells[people > 0], people[people > 0]
    seen, _, place = cells.merged()
    if len(set(seen.members)) < len(seen.members):
        return heuristic_leads(candidates, cells, people), "heuristic"
    if not (is_exact := seen.sizes.max() == 1):
        require_repeats(place, people)
    # Sets that never overlap are cells of one partition, in which any other label is alone.
    alone = ({label} for label in set(cells.labels).difference(*seen))
    partition = LabelSets([*seen, *alone], cells.labels).merged()[:2]
    return Leads(cell_leads(candidates, *partition)), "exact" if is_exact else "evident"

"""What `fit_mixture` is given, as arrays or as a response and a table, turned into rows."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.data.causes import Failures
from coarse_pp.data.delays import refuse_delays
from coarse_pp.data.heaps import Heaps
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.weights import read_weights
from coarse_pp.data.windows import read_window
from coarse_pp.errors import DataError
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.label_sets import response_column
from coarse_pp.formula.reader import read_dataset
from coarse_pp.formula.responses import Response
from coarse_pp.formula.right_side import sides
from coarse_pp.formula.syntax import tokenize
from coarse_pp.mixtures.data import MixtureData, read_cells, read_intervals
from coarse_pp.mixtures.family.data import FamilyData
from coarse_pp.mixtures.family.law import component_family
from coarse_pp.mixtures.gaussians import GaussianData

EXAMPLE = "fit_mixture('interval(lower, upper)', table, 2, family='weibull')"


class MixtureInput(NamedTuple):
    """Every row that was given, what the outcome is called, and any remarks on the table."""

    observed: Any
    weights: Any
    window: Intervals | None
    outcome: str = ""
    notes: tuple[str, ...] = ()
    labels: pd.Index | None = None


def sort_arguments(given: tuple, components: Any, data: Any) -> tuple[Any, Any]:
    """Return the components and the table, which may come by position in either order."""
    found = {"components": components, "data": data}
    for each in given:
        name = "data" if hasattr(each, "columns") or isinstance(each, Mapping) else "components"
        if found[name] is not None:
            raise DataError(
                f"{name} is given twice, or the arguments are out of order. Write {EXAMPLE}."
            )
        found[name] = each
    return found["components"], found["data"]


def read_data(
    observed: Any,
    table: Any,
    family: Any,
    diagonal: bool,
    fixed: Any,
    weights: Any,
    truncation: Any,
    reading: dict[str, Any],
) -> tuple[MixtureData, MixtureInput]:
    """Read the rows for the kind of component that the options call for."""
    family = None if family is None else component_family(family)
    if isinstance(observed, str):
        formula = _formula(observed, table)
        if family is None and Response(sides(tokenize(formula))[0]).reported.dilutions:
            family = component_family("lognormal")
        rows = _of_table(formula, table, family, weights=weights, truncation=truncation, **reading)
    else:
        for name in (name for name, each in {"data": table, **reading}.items() if each is not None):
            raise DataError(f"{name}= goes with a response and a table, as in {EXAMPLE}.")
        rows = _of_arrays(observed, family, weights, truncation, bool(fixed))
    cells = read_cells(rows.observed)
    row_weights = read_weights(rows.weights, len(cells))
    if family is None and rows.window is None and not fixed:
        return GaussianData(cells, row_weights, diagonal), rows
    family = family or component_family("normal")
    return FamilyData(cells, row_weights, family, rows.window, fixed), rows


def _of_arrays(
    observed: Any, family: Univariate | None, weights: Any, truncation: Any, has_fixed: bool
) -> MixtureInput:
    if family is None and truncation is None and not has_fixed:
        return MixtureInput(observed, weights, None)
    _refuse_other_models(observed)
    counts, window = bool(family and family.discrete), None
    sets = read_intervals(observed, counts)
    if truncation is not None:
        window = read_window(truncation, len(sets), counts)
        window = window.as_counts(None, "truncation limit") if counts else window
        window = window[np.arange(len(sets)) % len(window)]
        sets = sets.cut(window, counts)
    if family:
        family.refuse_impossible(sets, "the value", None)
    return MixtureInput(sets, weights, window)


def _formula(response: str, table: Any) -> str:
    """Complete a response to a formula, and refuse one that has predictors."""
    if table is None:
        raise DataError(f"A response needs its table, as in {EXAMPLE}.")
    try:
        right = sides(tokenize(response))[1]
    except DataError:
        # A column's name may hold spaces or signs.
        is_column = response in list(getattr(table, "columns", table))
        response, right = f"`{response}` ~ 1" if is_column else f"{response} ~ 1", None
    if right is not None and right != tokenize("1"):
        raise DataError(
            "A mixture takes no predictors, so write the response alone or with ~ 1. Fit each "
            "group's rows on their own, or write the model with cp.Coarse and pm.Mixture."
        )
    if response_column(response) is not None:
        raise DataError("A mixture needs a numeric outcome. For labels(...), use cp.fit.")
    return response


def _of_table(formula: str, table: Any, family: Univariate | None, **options: Any) -> MixtureInput:
    """Read a table. A row that is left out keeps its place, with no bounds and no weight."""
    support = {"counts": family.discrete, "positive": family.floor == 0} if family else {}
    dataset = read_dataset(formula, table, **support, **options)
    _refuse_other_models(observed := dataset.observed)
    kept, weights = dataset.kept, np.zeros(len(dataset.kept))
    if family:
        family.refuse_impossible(observed, dataset.outcome, dataset.labels[kept])

    def padded(sets: Intervals) -> Intervals:
        ends = np.repeat([[-np.inf], [np.inf]], len(kept), axis=1)
        ends[:, kept] = sets.lower, sets.upper
        return Intervals(*ends)

    weights[kept] = dataset.weights
    window = None if dataset.window is None else padded(dataset.window)
    told = dataset.outcome, tuple(dataset.notes), dataset.labels
    return MixtureInput(padded(observed), weights, window, *told)


def _refuse_other_models(observed: Any) -> None:
    """Refuse the sets that say more than an interval does, since only `cp.fit` models that."""
    refuse_delays(observed, "A mixture")
    if isinstance(observed, Failures):
        raise DataError(
            "A mixture's components are not recorded. Leave cause= out, or for competing causes "
            "use cp.fit."
        )
    if isinstance(observed, Heaps):
        raise DataError(
            "A mixture cannot estimate who rounded to which step. Use rounded(y, step) with the "
            "widest step, or cp.fit for one distribution with heaped(...)."
        )

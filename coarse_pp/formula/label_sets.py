"""From a formula whose response is ``labels(column)`` to the rows that a fit uses."""

import ast
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.categories import trimmed_frame, trimmed_index
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.level_matrix import LevelMatrix
from coarse_pp.data.parsing import Words, blank_out, listed_words
from coarse_pp.data.taxonomy import expand_taxonomy, is_collection
from coarse_pp.data.types import Mask
from coarse_pp.errors import DataError, listing, refuse_rows
from coarse_pp.formula.conversion import Conversion, Use, recipe_uses
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.right_side import RightSide, sides
from coarse_pp.formula.screening import (
    screen,
    single_level_notes,
    text_factor_notes,
    weight_columns,
)
from coarse_pp.formula.survey import Survey
from coarse_pp.formula.syntax import bind, column_name, parse_expression, tokenize
from coarse_pp.formula.table import (
    SLIGHT_DIFFERENCES,
    Table,
    as_frame,
    fold_level,
    is_categorical,
    select,
)

MAX_PARAMETERS = 1_000
_OTHER_SEPARATORS = re.compile(r"[,;/+&]| or ")


def response_column(formula: str) -> str | None:
    """Return the column inside ``labels(...)``, or None if the response is of another kind."""
    response = parse_expression(sides(tokenize(formula))[0])
    if response.function != "labels":
        return None
    assert isinstance(response.tree, ast.Call)
    name = column_name(bind(response.tree, ("column",))["column"])
    if name is None:
        raise DataError(f"labels takes the name of one column, unlike {response.source}.")
    return name


def read_label_dataset(
    formula: str,
    data: Any,
    *,
    weights: str | ArrayLike | None = None,
    survey: Survey | None = None,
    labels: Iterable | None = None,
    taxonomy: Mapping | None = None,
    missing: Words = None,
    decimal: str | None = None,
    date_order: str | None = None,
) -> Dataset:
    """Evaluate a formula on a table. The options are those of `fit`."""
    outcome = response_column(formula)
    if outcome is None:
        raise DataError(
            "The categorical family needs the response labels(column), as in "
            "'labels(vote) ~ age', with a set typed as a|b."
        )
    missing = listed_words(missing)
    rows = LabelledRows(formula, data, [outcome], None, weights, survey, decimal, date_order)
    column = rows.frame[outcome]
    cells = blank_out(column.astype(object).map(hashable), missing)
    cells = cells[rows.keep({outcome: cells.isna().to_numpy()})]
    observed = _read_sets(cells, outcome, labels, taxonomy)
    if labels is None and is_categorical(column):
        order = [each for each in column.cat.categories if each in observed.labels]
        if len(order) == len(observed.labels):
            observed = _read_sets(cells, outcome, order, taxonomy)
    dataset = rows.dataset(outcome, observed, {"missing": missing, "taxonomy": _plain(taxonomy)})
    check_label_design(dataset)
    typed = {outcome: cells.map(_typed).to_numpy()}
    return replace(dataset, frame=dataset.frame.assign(**typed))


def check_label_design(dataset: Dataset) -> None:
    """Refuse a formula that has no parameters, or too many for its labels."""
    if not (columns := len(dataset.mean.names)):
        raise DataError("The formula has no terms. For no predictors, write ~ 1.")
    most = MAX_PARAMETERS * (3 if isinstance(dataset.mean.matrix, LevelMatrix) else 1)
    if ((count := len(dataset.observed.labels)) - 1) * columns > most:
        raise DataError(
            f"{dataset.outcome} has {count:,} labels, for a design of {columns:,} columns. "
            f"The limit is {most:,} parameters."
        )


class LabelledRows:
    """A table's predictors and weights, beside some columns of labels that the caller reads."""

    def __init__(
        self,
        formula: str,
        data: Any,
        responses: list[str],
        formulas: Mapping[str, str] | None,
        weights: str | ArrayLike | None,
        survey: Survey | None,
        decimal: str | None,
        date_order: str | None,
    ) -> None:
        source, self.weighing = as_frame(data), weight_columns(weights, survey)
        options = [*self.weighing, *(survey or Survey()).columns]
        self.formula, self.right = (
            formula,
            RightSide(formula, formulas, source, responses + options),
        )
        if responses[0] in (others := [*self.right.columns, *options]):
            raise DataError(
                f"{responses[0]} is the response, so it cannot also be a predictor or a weight."
            )
        frame = select(source, responses + others)
        uses = [*recipe_uses(self.right.every_recipe), *((n, Use.NUMBER) for n in self.weighing)]
        self.conversion = Conversion.of(frame, uses, source, date_order, decimal)
        self.frame = self.conversion(frame)
        self.table = Table.of(self.frame.drop(columns=list({*responses} - {*others})))
        self._options = weights, isinstance(data, pd.DataFrame), survey

    def keep(self, absent: dict[str, Mask]) -> Mask:
        """Mark the rows that can be used, given those that lack each of some labels."""
        self.screening = screen(self.table, absent, self.right.columns, *self._options)
        self.notes = self.screening.notes(self.table.labels)
        self.notes += text_factor_notes(self.right.every_recipe, self.table, self.frame)
        return self.screening.kept

    def dataset(self, outcome: str, observed: Any, reading: dict[str, Any]) -> Dataset:
        """Evaluate the right side on the rows that were kept."""
        kept, weights = self.screening.kept, self.screening.weights
        return Dataset(
            **vars(self.right.train(self.table.rows(kept).weighted(weights), weights, True)),
            formula=self.formula,
            outcome=outcome,
            weights=weights,
            frame=trimmed_frame(self.frame.copy() if kept.all() else self.frame[kept]),
            kept=kept,
            labels=trimmed_index(self.frame.index),
            notes=self.notes + single_level_notes(self.right.recipes),
            date_order=self.conversion.usual_order,
            observed=observed,
            design=self.screening.design,
            reading={"weights": self.weighing} | reading,
        )


def read_label_sets(
    dataset: Dataset, source: Any, missing: Words = None, taxonomy: Any = None, **_: Any
) -> tuple[Mask, LabelSets]:
    """Read a fitted response from new rows. Return which rows have one, and their sets."""
    cells = select(source, [dataset.outcome])[dataset.outcome]
    cells = blank_out(cells.astype(object).map(hashable), missing)
    kept, labels = cells.notna().to_numpy(), dataset.observed.labels
    return kept, _read_sets(cells[kept], dataset.outcome, labels, dict(taxonomy or {}))


def _plain(taxonomy: Mapping | None) -> list[list]:
    """Write a taxonomy as JSON can hold it."""
    return [[name, sorted(each, key=str)] for name, each in expand_taxonomy(taxonomy).items()]


def hashable(cell: Any) -> Any:
    """Return a cell as a key: a collection is a tuple, and blank text is None."""
    if isinstance(cell, str):
        return cell.strip() or None
    return tuple(cell) if is_collection(cell) else cell


def _typed(cell: Any) -> Any:
    return "|".join(sorted(map(str, cell))) if isinstance(cell, tuple) else cell


def _read_sets(
    cells: pd.Series, outcome: str, labels: Iterable | None, taxonomy: Mapping | None
) -> LabelSets:
    sets = LabelSets.parse(cells.tolist(), labels, taxonomy, row_labels=cells.index)
    if labels is None:
        _refuse_slips(sets, outcome, cells.index)
        if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", str(label)) for label in sets.labels):
            # Codes keep their order as numbers, however their cells were stored.
            codes = sorted(map(int, sets.labels))
            sets = LabelSets.parse(cells.tolist(), codes, taxonomy, row_labels=cells.index)
    if odd := [label for label in sets.labels if not isinstance(label, str | int | float)]:
        raise DataError(f"A label must be text or a number, unlike {odd[0]!r}.")
    if len(sets.labels) < 2:
        raise DataError(f"{outcome} is {sets.labels[0]!r} in every row. A fit needs two labels.")
    return sets


def _refuse_slips(sets: LabelSets, outcome: str, index: pd.Index) -> None:
    """Refuse a label that is probably another one mistyped, or a set typed in another way."""
    spellings: dict[str, list[int]] = {}
    names = list(map(str, sets.labels))
    for at, name in enumerate(names):
        spellings.setdefault(fold_level(name), []).append(at)

    def refuse(at: int, why: str) -> None:
        rows = np.logical_or.reduceat(sets.members == at, sets.starts[:-1])
        refuse_rows(rows, f"{outcome} holds {why}. If it is meant, list the labels=", index)

    for same in (same for same in spellings.values() if len(same) > 1):
        rarest = min(same, key=lambda at: np.count_nonzero(sets.members == at))
        others = listing(repr(names[at]) for at in same if at != rarest)
        refuse(rarest, f"{names[rarest]!r}, which is {others} but for {SLIGHT_DIFFERENCES}")
    for at, name in enumerate(names):
        parts = [fold_level(part.strip(" []{}()'\"")) for part in _OTHER_SEPARATORS.split(name)]
        if len(parts) > 1 and all(part in spellings for part in parts):
            refuse(at, f"{name!r}, which looks like several labels. Type a set as a|b")

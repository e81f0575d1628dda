"""Which rows of a table can be used, and what to tell the user about the rest."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import DataError, listing, name_rows, refuse_rows
from coarse_pp.formula.design import DesignRecipe
from coarse_pp.formula.survey import Survey, SurveyDesign
from coarse_pp.formula.syntax import quote
from coarse_pp.formula.table import Table, check_text_factor, is_categorical, numbers_in
from coarse_pp.formula.typed_predictors import holds_measurements, refuse_typed_predictor


class Census(NamedTuple):
    """How many rows there are, are used, and are lost to a missing value. The rest weigh 0.

    `causes` says of each thing that a row needs whether some lost row lacks it.
    """

    total: int
    used: int
    lost: int
    causes: dict[str, bool]

    def notes(self, where: str = "") -> list[str]:
        """Describe the rows that were lost, or raise a `DataError` if none is left."""
        if not self.lost:
            if not self.used:
                raise DataError("No rows are left, because every weight is 0.")
            return []
        causes = [name for name, is_cause in self.causes.items() if is_cause]
        either = " or ".join(listing(causes).rsplit(" and ", len(causes) > 1))
        because = f"because {either} is missing"
        if not self.used:
            raise DataError(f"No rows are left, {because} in each.")
        verb = "was" if self.lost == 1 else "were"
        return [f"{self.lost:,} of {self.total:,} rows {verb} left out {because}{where}."]


class Screening(NamedTuple):
    """Which rows are kept and which are lost, and the weights of those kept."""

    kept: Mask
    lost: Mask
    weights: Floats
    census: Census
    design: SurveyDesign | None = None

    def notes(self, labels: pd.Index) -> list[str]:
        """Describe and name the rows that were lost, or raise a `DataError` if none is left."""
        return self.census.notes(f" ({name_rows(self.lost, labels)})" if self.census.lost else "")


def screen(
    table: Table,
    outcome: dict[str, Mask],
    predictors: list[str],
    weights: str | ArrayLike | None,
    is_labelled: bool,
    survey: Survey | None = None,
) -> Screening:
    """Keep the rows that have an outcome, every predictor and a weight above 0.

    `outcome` marks the rows that have none, under the name of what is missing. If the table
    `is_labelled` by its user, a series of weights must have the same index.
    """
    people = weight_of_each_row(weights, table, is_labelled)
    people = people if weights is None else _whole(people, weights, table.labels)
    absent = outcome | {name: table.missing([name]) for name in predictors}
    absent[weights if isinstance(weights, str) else "the weight"] = np.isnan(people)
    wanted = people != 0
    if survey:
        shares = weight_of_each_row(given := survey.weights, table, is_labelled)
        absent[given if isinstance(given, str) else "the sampling weight"] = np.isnan(shares)
        wanted &= shares != 0
    lost = np.logical_or.reduce(list(absent.values())) & wanted
    kept = wanted & ~lost
    causes = {name: bool((rows & lost).any()) for name, rows in absent.items()}
    census = Census(len(table), int(np.count_nonzero(kept)), int(np.count_nonzero(lost)), causes)
    if not (survey and kept.any()):
        return Screening(kept, lost, people.copy() if kept.all() else people[kept], census)
    # With a mean of 1, sampling weights give the likelihood the weight of the sample's size.
    scaled = people[kept] * shares[kept] / np.average(shares[kept], weights=people[kept])
    return Screening(kept, lost, scaled, census, SurveyDesign.read(survey, table, people, kept))


def _whole(counts: Floats, option: object, labels: pd.Index) -> Floats:
    """Refuse frequency weights that are not whole, beyond rounding."""
    name = repr(option) if isinstance(option, str) else "..."
    refuse_rows(
        np.abs(counts - counts.round()) > 1e-9 * counts,
        "the weight is not a whole number, but weights= counts the people in a row. If these are "
        f"sampling weights, pass survey=cp.Survey(weights={name}), which gives the right standard "
        "errors. If they are counts, round them",
        labels,
    )
    return counts.round()


def weight_of_each_row(weights: str | ArrayLike | None, table: Table, is_labelled: bool) -> Floats:
    """Return a weight for each row, NaN where it is missing."""
    if weights is None:
        return np.broadcast_to(1.0, len(table))
    if isinstance(weights, str):
        column = table.columns[weights]
    else:
        try:
            given = pd.Series(weights)
        except (TypeError, ValueError):
            given = pd.Series()
        if np.isscalar(weights) or len(given) != len(table):
            raise DataError(
                f"The weights must be a column's name, or one number for each of the "
                f"{len(table):,} rows."
            )
        if is_labelled and isinstance(weights, pd.Series) and not given.index.equals(table.labels):
            raise DataError(
                "The weights' index differs from the table's. Make them a column of the table, "
                "or pass weights.to_numpy() if they are in the rows' order."
            )
        column = Table.of(given.set_axis(table.labels).to_frame("weights")).columns["weights"]
    counts = numbers_in(column)
    refuse_rows((counts < 0) | np.isinf(counts), "the weight is negative or infinite", table.labels)
    return counts


def weight_columns(weights: object, survey: Survey | None) -> list[str]:
    """List the columns that hold frequency or sampling weights."""
    return [name for name in (weights, survey and survey.weights) if isinstance(name, str)]


def text_factor_notes(recipes: list[DesignRecipe], table: Table, frame: pd.DataFrame) -> list[str]:
    """Check each column of text that is used as a factor, and return notes on doubts."""
    notes = []
    for name in dict.fromkeys(factor.column for each in recipes for factor in each.factors):
        if not (name and is_categorical(column := table.columns[name])):
            continue
        remedy, is_text = f"C({quote(name)})", not is_categorical(frame[name])
        if is_text or holds_measurements(column):
            refuse_typed_predictor(column, f"To use it as a factor, write {remedy}")
        if is_text:
            notes += check_text_factor(column, remedy)
    return notes


def single_level_notes(recipes: list[DesignRecipe]) -> list[str]:
    """Name the factors of trained recipes that have only one level."""
    notes = (
        f"{factor} is {levels[0]!r} in every row that is used, so its effect cannot be estimated."
        for recipe in recipes
        for factor, levels in recipe.levels.items()
        if len(levels) == 1
    )
    return list(dict.fromkeys(notes))

"""Trying each guess as `fit` would read it, so that a suggested command really runs."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from coarse_pp.cli.inspection.columns import Column, ColumnKind
from coarse_pp.cli.inspection.guesses import RESULT, coarse_guesses, plain_guesses
from coarse_pp.cli.inspection.response import Choices, ResponseGuess
from coarse_pp.cli.inspection.roles import measurands, weights_column
from coarse_pp.data.counts import Counts, count_labels, count_values
from coarse_pp.errors import DataError, listing
from coarse_pp.families.spelling import get_family
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.label_sets import read_label_dataset
from coarse_pp.formula.reader import read_dataset
from coarse_pp.formula.stray_units import mixed_units, refuse_mixed_units
from coarse_pp.formula.syntax import quote
from coarse_pp.regression.specification import Regression


class Trial(NamedTuple):
    """A guess with the options of `fit` that read it, or with the `refusal` that it met."""

    guess: ResponseGuess
    options: dict[str, Any]
    counts: Counts
    notes: list[str]
    refusal: str | None = None


def trials(table: pd.DataFrame, columns: list[Column], given: dict[str, Any]) -> Iterator[Trial]:
    """Try the responses that the table offers, with the options that the user has `given`."""
    weights, used = weights_column(columns), set[Column]()
    stacking = measurands(columns)

    def tried(offers: Iterable[Choices]) -> Iterator[Trial]:
        for choices in offers:
            free = [_weighted(each, weights) for each in choices if each.columns[0] not in used]
            trial = _first_that_reads(free, table, given, stacking)
            if trial:
                used.update(trial.guess.columns)
                yield trial

    is_coarse = False
    for trial in tried(coarse_guesses(table, columns)):
        # Where the evident result needs mending, some other column would only distract.
        is_evident = trial.guess.is_delay or any(
            c.kind == ColumnKind.FLAGS or c.is_named(RESULT) for c in trial.guess.columns
        )
        is_coarse = is_coarse or is_evident or not trial.refusal
        yield trial
    if not is_coarse:
        yield from islice(tried(plain_guesses(columns)), 1)


def _weighted(guess: ResponseGuess, weights: Column | None) -> ResponseGuess:
    if weights is None or weights in guess.columns:
        return guess
    sentence = f"{weights.name} is the number of observations in each row"
    return guess.assuming(sentence, weights=weights.name)


def _first_that_reads(
    choices: Choices, table: pd.DataFrame, given: dict[str, Any], stacking: list[Column]
) -> Trial | None:
    refused = None
    for guess in choices:
        if (guess.options.keys() & given.keys()) - {"missing"}:
            continue
        options = guess.options | given
        if missing := [*given.get("missing", []), *guess.options.get("missing", [])]:
            options["missing"] = list(dict.fromkeys(missing))
        units = mixed_units(table, [guess.columns[0].name], [])
        try:
            rows = _without_units(table, units, guess, stacking) if units and stacking else table
            sample, options, counts = _read(guess, rows, options)
        except DataError as error:
            # The last choice has every option that might help, so its message is what remains.
            refused = Trial(guess, {}, {}, [], str(error)) if guess.is_plain or units else refused
            continue
        if guess.is_plain and len(guess.columns) == 1 and counts["exact"] == sum(counts.values()):
            return None  # amounts such as $10,000, which are just numbers
        if guess.positive_family and not _can_be_fitted(sample):
            why = "One value would suit every row, so the data cannot show how values vary."
            return Trial(guess, {}, counts, [], why) if guess.is_plain else None
        return _apart(Trial(guess, options, counts, list(sample.notes)), sample, stacking)
    return refused


def _without_units(
    table: pd.DataFrame, units: str, guess: ResponseGuess, stacking: list[Column]
) -> pd.DataFrame:
    """Drop a column of units if each analyte has only one, as its own fit will need."""
    for _, cells in table[units].groupby([each.cells for each in stacking], observed=True):
        refuse_mixed_units(cells, guess.columns[0].name, [])
    return table.drop(columns=units)


def _read(
    guess: ResponseGuess, table: pd.DataFrame, options: dict[str, Any]
) -> tuple[Dataset, dict[str, Any], Counts]:
    """Read a response, and add to the options a family that allows every row."""
    formula, positive_family = guess.formula, guess.positive_family
    if positive_family is None:
        options = {name: options[name] for name in ("weights", "missing") if name in options}
        labelled = read_label_dataset(formula, table, **options)
        return labelled, options, count_labels(labelled.observed, labelled.weights)
    dataset = read_dataset(formula, table, **options)
    lower, upper = dataset.observed.lower, dataset.observed.upper
    if guess.is_delay and np.mean(upper > 0) <= 0.5:
        raise DataError("The dates are in the other order.")
    # Windows of dates may overlap, and the delay between them is positive all the same.
    is_negative = (upper <= 0) | ((lower < 0) & np.isfinite(lower) & (not guess.is_delay))
    is_positive = not is_negative.any() or positive_family in ("weibull", "cox")  # as times are
    ends = np.asarray(dataset.observed)
    is_count = np.all((ends >= 0) & (ends == ends.round())) and guess.response == quote(
        dataset.outcome
    )
    other_family = "negative_binomial" if is_count and "gaps" not in options else "normal"
    family = get_family(positive_family if is_positive else other_family)
    if family.floor == 0:
        dataset = read_dataset(formula, table, positive=True, counts=family.discrete, **options)
    Regression(family, dataset)  # which checks the rows against the family
    counts = count_values(dataset.observed, dataset.weights, family.floor)
    return dataset, {"family": family.name} | options, counts


def _can_be_fitted(dataset: Dataset) -> bool:
    """Tell whether two rows disagree, without which there is no estimate of a spread."""
    return bool(dataset.observed.lower.max() > dataset.observed.upper.min())


def _apart(trial: Trial, sample: Dataset, stacking: list[Column]) -> Trial:
    """Fit each kind apart, if the table stacks several analytes in one column."""
    names = [each.name for each in stacking if each.cells[sample.kept].nunique() > 1]
    if not names:
        return trial
    sentence = f"rows that differ in {listing(names)} measure different things"
    return trial._replace(
        guess=trial.guess.assuming(sentence), options=trial.options | {"by": names}
    )

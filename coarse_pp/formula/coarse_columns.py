"""Predictors that are known only to intervals, as ``coarse=`` names them.

The formula is evaluated with a stand-in for each interval, which gives its columns their names,
their levels and their scale. A likelihood then allows for every other value in the interval.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.parsing import listed_words
from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, NoEstimateError, listing, refuse_rows, suggestion
from coarse_pp.families.spelling import get_family
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.coarse_predictor import CoarsePredictor, Reading, support_link
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import DesignRecipe
from coarse_pp.formula.functions import columns_of
from coarse_pp.formula.reader import read_outcome
from coarse_pp.formula.responses import Response
from coarse_pp.formula.right_side import sides
from coarse_pp.formula.stray_predictors import refuse_flagged_predictors, refuse_flagged_terms
from coarse_pp.formula.syntax import Expression, quote, tokenize
from coarse_pp.formula.table import Table, as_frame, column_names, select, with_columns
from coarse_pp.formula.terms import Term

# A row is integrated over each of its coarse predictors in turn, at 32 times the cost for each.
MOST_IN_A_ROW = 3
MOST_TEXTS = 1_000
_EXAMPLE = "as in coarse={'ozone': 'lognormal'}"


@dataclass(frozen=True)
class CoarseColumns:
    """A `table` with stand-ins in the columns that ``coarse=`` names, and the `ends` of each.

    `formulas` has the right side that the user gave to a predictor's model.
    """

    table: Any
    readings: list[Reading] = field(default_factory=list)
    ends: list[Floats] = field(default_factory=list)
    formulas: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, coarse: Any, formula: str, data: Any, **options: Any) -> "CoarseColumns":
        """Read the columns, with the `options` that a response of text takes."""
        if not isinstance(coarse, Mapping | None):
            raise DataError(f"coarse= takes columns and their families, {_EXAMPLE}.")
        refuse_flagged_terms(formula, data, list(coarse or ()))
        if not coarse:
            return cls(data)
        if hasattr(data, "npartitions"):
            raise DataError("coarse= needs the table in memory. Pass data.compute().")
        source, options = as_frame(data), options | {"missing": listed_words(options["missing"])}
        readings, formulas = zip(*(stated(*each, options) for each in coarse.items()), strict=True)
        outcome = {each.text for each in sides(tokenize(formula))[0]}
        for name in (name for each in readings for name in (each.name, *each.columns)):
            if name in outcome:
                raise DataError(f"{name} is in the response, so it cannot be a coarse predictor.")
        ends = [_typed_ends(each, source) for each in readings]
        usable = list(map(_widened, readings, ends))
        settled = [_settled(*each, source) for each in zip(readings, usable, strict=True)]
        return cls(with_stand_ins(source, settled, usable), settled, ends, list(formulas))

    def restored(self, frame: pd.DataFrame, source: Any) -> pd.DataFrame:
        """Put back into some columns of `table` those of `source` that the intervals came from."""
        if not self.readings:
            return frame
        names = [name for each in self.readings for name in each.columns]
        names += [c for each in self.readings if isinstance(c := each.options["nondetect"], str)]
        kept = frame.drop(columns=[each.name for each in self.readings], errors="ignore")
        return with_columns(kept, dict(select(source, names).items()))

    def attached(self, dataset: Dataset) -> Dataset:
        """Give the rows that were read from `table` their intervals, and each predictor a model."""
        names, found = [each.name for each in self.readings], []
        # `read` saw only the main formula.
        others = [each.recipe for each in dataset.others.values()]
        refuse_flagged_predictors(self.table, others, [*dataset.frame, *dataset.columns], names)
        if not self.readings:
            return dataset
        _refuse_misuse(dataset, names)
        table = Table.of(select(dataset.frame, dataset.columns)).weighted(dataset.weights)
        for at, (reading, formula) in enumerate(zip(self.readings, self.formulas, strict=True)):
            lower, upper = _inside(reading, self.ends[at][:, dataset.kept], dataset.frame)
            _refuse_alike(reading, table.columns[reading.name].to_numpy(), lower < upper)
            recipe = _own_recipe(dataset, names[at:], formula)
            found.append(CoarsePredictor(reading, Intervals(lower, upper), recipe.train(table)))
        refuse_deep([each.sets for each in found], table.labels)
        return replace(dataset, coarse=found)


def refuse_deep(sets: Sequence[Intervals], labels: Any) -> None:
    """Refuse the rows whose integral would take too long."""
    why = (
        f"more than {MOST_IN_A_ROW} predictors are coarse at once, which is too many to integrate "
        "over. Use C(...) for a predictor that is always in bands, or leave one out"
    )
    refuse_rows(np.sum([~each.is_exact for each in sets], axis=0) > MOST_IN_A_ROW, why, labels)


def new_ends(reading: Reading, source: Any) -> Floats:
    """Read a predictor in new rows, as the fit read it. Numbers in its own column are exact."""
    present = column_names(source, [reading.name, *reading.columns])
    if reading.name in present and (reading.is_new or not {*reading.columns} <= {*present}):
        reading = replace(reading, response=quote(reading.name), columns=[reading.name])
    if reading.response == quote(reading.name):
        cells = select(source, [reading.name])[reading.name]
        if cells.dtype.kind in "iuf":
            return _inside(reading, np.tile(cells.to_numpy(float, na_value=np.nan), (2, 1)), source)
        if isinstance(cells.dtype, pd.IntervalDtype) and cells.dtype.closed == "both":
            return _inside(reading, np.array([cells.array.left, cells.array.right], float), source)
    limits = reading.options["nondetect"]
    if isinstance(limits, str) and limits not in column_names(source, [limits]):
        # Fitted words such as ND would still ask for their limits, and show no gaps anyway.
        texts = {
            name: [each for each in cells if any(map(str.isdigit, each))]
            for name, cells in reading.texts.items()
        }
        reading = replace(reading, options=reading.options | {"nondetect": None}, texts=texts)
    return _inside(reading, _typed_ends(reading, source), source)


def with_stand_ins(source: Any, readings: Sequence[Reading], ends: Sequence[Floats]) -> Any:
    """Return a table with a number for each interval, or a blank."""
    if not readings:
        return source
    names = column_names(source, [each.name for each in readings])
    spelled = dict(zip(names, source.columns, strict=True))
    is_pandas = isinstance(source, pd.DataFrame)
    found = source.copy(deep=False) if is_pandas else source
    for reading, own in zip(readings, ends, strict=True):
        name, values = spelled.get(reading.name, reading.name), reading.stand_ins(*own)
        if is_pandas:
            found[name] = values
        else:
            found = found.with_columns(**{name: values})
    return found


def stated(name: Any, given: Any, options: dict[str, Any]) -> tuple[Reading, str]:
    """Read one entry of ``coarse=``. Return also the right side of its formula, if it has one."""
    family, formula = given if isinstance(given, tuple | list) and len(given) == 2 else (given, "")
    if not (isinstance(name, str) and isinstance(family, str | Univariate)):
        raise DataError(f"coarse= takes columns and their families, {_EXAMPLE}.")
    if not isinstance(formula, str):
        raise DataError(f"Give {name} a family and a formula, as in ('lognormal', '~ wind').")
    family = get_family(family)
    is_settled = family.adapted(Intervals([1.0], [1.0]), np.ones(1)) == family
    if family.may_never_fail or family.has_barrier or not is_settled or not support_link(family):
        raise DataError(
            f"{name} cannot have the {family.name} family. A coarse predictor takes a plain "
            "distribution of numbers, such as 'lognormal', 'normal', 'gamma' or 'poisson'."
        )
    response, _, right = (each.strip() for each in formula.partition("~"))
    parsed = Response(tokenize(response := response or quote(name)))
    if parsed.cause or parsed.form not in (None, "interval", "censored", "rounded"):
        raise DataError(
            f"{response} cannot give the intervals of {name}. Use interval, censored, rounded, "
            "flagged, dilution or titre."
        )
    return Reading(name, family, response, parsed.columns, options), right


def _typed_ends(reading: Reading, source: Any) -> Floats:
    """Return the ends in each row, shaped (2, rows), and NaN where the row is blank."""
    family, ends = reading.family, np.full((2, len(source)), np.nan)
    if select(source, reading.columns).isna().all(axis=None):
        return ends
    kind = {"counts": family.discrete, "positive": family.floor == 0}
    fitted = pd.DataFrame(reading.texts, dtype=object)
    kept, sets, _ = read_outcome(
        f"{reading.response} ~ 1",
        source,
        fitted,
        (reading.name, family.name),
        **kind,
        **reading.options,
    )
    ends[:, kept] = sets.lower, sets.upper
    return ends


def _widened(reading: Reading, ends: Floats) -> Floats:
    """Give impossible rows the whole support, since they are refused only if they are used."""
    family = reading.family
    is_outside = family.lies_above(ends[1]) | (ends[0] >= family.ceiling)
    support = np.array([[family.floor], [family.ceiling]])
    return np.where(is_outside, support, ends.clip(*support))


def _inside(reading: Reading, ends: Floats, source: Any) -> Floats:
    """Cut the ends to the family's support, and refuse the rows that lie outside it."""
    family, labels = reading.family, getattr(source, "index", pd.RangeIndex(len(source)))
    kept = ~np.isnan(ends[0])
    sets = Intervals(*ends[:, kept], row_labels=labels[kept])
    family.refuse_impossible(sets, reading.name, labels[kept])
    return ends.clip(family.floor, family.ceiling)


def _settled(reading: Reading, ends: Floats, source: Any) -> Reading:
    """Keep what new rows need of the fitted ones: their typed bands, and a typical value."""
    texts, is_coarse = {}, ends[0] < ends[1]
    name = reading.columns[0]
    if (cells := select(source, [name])[name]).dtype.kind in "OU":
        typed = [each for each in cells[is_coarse].unique() if isinstance(each, str)]
        texts = {name: sorted(typed)[:MOST_TEXTS]} if typed else {}
    values = np.unique(reading.stand_ins(*ends))
    values = values[~np.isnan(values)]
    typical = float(values[len(values) // 2]) if len(values) else 0.5
    is_new = reading.name not in column_names(source, [reading.name])
    return replace(reading, texts=texts, typical=typical, is_new=is_new)


def _refuse_misuse(dataset: Dataset, names: list[str]) -> None:
    """Refuse a predictor that the formula lacks, or uses as anything but a number in a term."""
    labels = [each for grouping in dataset.groups for each in grouping.by]
    labels += [name for each in dataset.groups for name in each.design.recipe.columns]
    for recipe in (each.recipe for each in dataset.designs):
        coded = (each for each in recipe.factors if each.function in ("C", "strata"))
        labels += columns_of(*coded, *recipe.offsets)
    for name in names:
        if name not in dataset.columns:
            hint = suggestion(name, dataset.columns) if dataset.columns else "It has no predictors."
            raise DataError(f"coarse= names {name!r}, which the formula does not use. {hint}")
        if name in labels:
            raise DataError(
                f"{name} is a coarse predictor, so it cannot be inside C(...), strata(...), "
                "offset(...) or a group term. Use it there, or in coarse=, but not in both."
            )


def _refuse_alike(reading: Reading, stand_ins: Floats, is_coarse: Any) -> None:
    """Refuse intervals that all share one limit, which give the predictor no scale."""
    name, (least, greatest) = reading.name, (stand_ins.min(), stand_ins.max())
    if is_coarse.all() and greatest - least <= 1e-9 * abs(greatest):
        raise NoEstimateError(
            f"{name} is never measured, and every row has the same limit or band. So the data "
            f"show neither how {name} varies nor what it does. Leave it out or, if rows lie on "
            f"both sides of the limit, use the factor C({quote(name)})."
        )


def _own_recipe(dataset: Dataset, later: list[str], formula: str) -> DesignRecipe:
    """Return a predictor's terms: by default, the others, without it and the `later` ones."""
    allowed = [name for name in dataset.columns if name not in later]
    if formula:
        recipe = DesignRecipe.parse(tokenize(formula), allowed)
        if strangers := [name for name in recipe.columns if name not in allowed]:
            raise DataError(
                f"The model of {later[0]} cannot use {listing(strangers)}. It takes the outcome's "
                "other predictors, and of the coarse ones only those that coarse= names first."
            )
        return recipe
    terms: list[Term] = [()]
    mixed = []
    for recipe in (each.recipe for each in dataset.designs):
        strata = [(each,) for each in recipe.offsets if each.function == "strata"]
        for term in [*recipe.terms, *strata]:
            terms.append(tuple(each for each in term if {*later}.isdisjoint(columns_of(each))))
            mixed += columns_of(*term)
    read = columns_of(*(each for term in terms for each in term))
    terms += [(Expression.for_column(name),) for name in mixed if name not in [*read, *later]]
    distinct: dict[frozenset, Term] = {}
    for term in terms:
        distinct.setdefault(frozenset(term), term)
    return DesignRecipe(sorted(distinct.values(), key=len), [])

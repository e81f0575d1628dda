"""Features of the population that the rows make up, and contrasts between such populations."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import compress, product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.chebyshev import chebvander

from coarse_pp.data.taxonomy import is_collection
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, choice, suggestion
from coarse_pp.families.links import Range
from coarse_pp.formula.table import Table, column_names, is_categorical
from coarse_pp.regression.answers.cases import Cases
from coarse_pp.regression.answers.condensing import Condensed
from coarse_pp.regression.answers.members import Members, read_members
from coarse_pp.regression.answers.mixed_rows import MixedRows
from coarse_pp.regression.answers.question import Question
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.sandwich import Resampling
from coarse_pp.results.draws import Draws, blocks
from coarse_pp.results.matching import MOST_PARAMETERS
from coarse_pp.results.propagation import Asked

MAX_ANSWERS = 1_000_000
# Past so many rows, or masses, for each draw, intervals use fewer draws.
MANY_CELLS = 5_000
CELLS = 500_000
# Under draws, a slow question takes bins this much wider, in the first predictor and the others.
COARSER, FEW_MEMBERS = (5, 25), 20
GUIDE_DEGREE = 16
SCALES = {"difference": (np.subtract, Range()), "ratio": (np.divide, Range(0))}

type Setting = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Averages:
    """A question about the `members`, split `by` some columns, under each of some `settings`."""

    fit: FormulaFit
    question: Question
    members: Members
    by: list[str]
    settings: dict[str, list]
    groups: str | None
    date_order: str | None
    # Whether a slow question's standard errors need only two digits, and so few members.
    is_rough: bool = False

    @classmethod
    def of(
        cls,
        fit: FormulaFit,
        question: Question,
        by: Any,
        settings: dict[str, list],
        data: Any,
        groups: str | None,
        date_order: str | None,
    ) -> "Averages":
        """Check the options, and read the rows. For partitions, `data` makes their own kind."""
        by = list(by) if is_collection(by) else [] if by is None else [by]
        if not all(isinstance(name, str) for name in by):
            raise DataError("by= takes the name of a column, or a list of names.")
        if question.columns:
            raise DataError("An average needs numbers for at= and given=. predict takes columns.")
        if groups is not None:
            groups = choice("groups", groups, ["average", "zero"])
        if isinstance(data, partial):
            options = {"settings": settings, "groups": groups, "date_order": date_order}
            return data(fit, question, by=by, **options)
        members = read_members(fit.dataset, data, by, list(settings))
        return cls(fit, question, members, by, settings, groups, date_order)

    def table(
        self, asked: Asked, compare: Callable | None = None, ends: Range | None = None
    ) -> pd.DataFrame:
        """Tabulate the averages, or `compare` those of the last setting with its first."""
        question, names = self.question, [*self.by, *self.settings]
        if len(self._parts) * prod(map(len, self.settings.values())) * question.width > MAX_ANSWERS:
            raise DataError(f"One call gives at most {MAX_ANSWERS:,} averages.")
        *outer, last = [*self.settings.values()] if compare else [*self.settings.values(), [None]]
        found, keys = {key: list[Floats]() for key in self._parts}, []
        for values in product(*outer):
            every = [
                self._cases(dict(zip(self.settings, (*values, each), strict=False)))
                for each in last
            ]
            for key, rows in self._parts.items():
                found[key].append(self._answer(every, rows, asked, compare, ends))
        question.announce(self.fit.uncertainty.statistics is not None)
        levels = [*outer, last[1:]] if compare else outer
        points: list[tuple] = [()]
        if question.points is not None:
            points = list(question.points.to_frame().itertuples(index=False, name=None))
            names += map(str, question.points.names)
        keys = [(*key, *rest, *at) for key in found for rest in product(*levels) for at in points]
        if len(names) > 1:
            index: pd.Index = pd.MultiIndex.from_tuples(keys, names=names)
        else:
            index = (
                pd.Index([key[0] for key in keys], name=names[0])
                if names
                else pd.Index([question.name])
            )
        about = question.about(self.fit.dataset.outcome)
        if compare:
            scale = "ratio" if compare is np.divide else "difference"
            about |= {"scale": scale, "compared": [[*self.settings][-1], str(last[0])]}
        answers = np.vstack([each for part in found.values() for each in part])
        return asked.table(answers, index, **about)

    def at_estimates(self) -> Floats:
        """Return each part's averages at the estimates, to a few digits and with no interval."""
        cases, estimates = self._cases({}), replace(self.fit.parameter_estimates, is_rough=True)
        found = []
        for rows in self._parts.values():
            weights = self.members.weights[self._complete[rows]]
            mixed = MixedRows.of(cases.take(rows), estimates, self.question, weights)
            population = _Population(mixed, Condensed(mixed.members, estimates, self._widths))
            found.append(self._average(population, estimates, weights[None]))
        return np.vstack(found)

    @cached_property
    def _complete(self) -> Indices:
        """The members that have every predictor."""
        return self._cases({name: values[0] for name, values in self.settings.items()}).places

    @cached_property
    def _parts(self) -> dict[tuple, Indices]:
        """The positions among the complete members of those with each value of `by`."""
        if not len(self._complete):
            raise DataError("No row has every predictor, so there is nothing to average.")
        if not self.by:
            return {(): np.arange(len(self._complete))}
        keys = Table.of(self.members.frame[self.by].iloc[self._complete]).frame
        parts = keys.groupby(self.by, observed=True, sort=True)
        numbers = parts.ngroup().to_numpy(float)
        order = np.argsort(numbers, kind="stable")[: np.count_nonzero(~np.isnan(numbers))]
        if not len(order):
            raise DataError("The columns of by= are missing in every row.")
        labels = parts.size().index.to_frame().itertuples(index=False, name=None)
        return dict(zip(labels, np.split(order, np.cumsum(parts.size())[:-1]), strict=False))

    def _cases(self, setting: Setting) -> Cases:
        """Read the members with some columns set. Only groups that are named keep their effects."""
        dataset, frame = self.fit.dataset, self.members.frame.assign(**setting)
        named = {*self.by, *self.settings} if self.groups is None else set()
        groups = self.groups or (None if named & {*self._groupings} else "average")
        used = {name for recipe in dataset.recipes for name in recipe.columns}
        frame = frame.drop(columns=set(self._groupings) - named - used, errors="ignore")
        is_whole = self.members.rows is not None and len(frame) == len(dataset.weights)
        if not setting and is_whole and groups:
            cases = Cases.of(self.fit.regression, None, groups, None)
            return replace(cases, places=np.arange(len(frame)))
        return Cases.of(self.fit.regression, frame, groups, self.date_order)

    @property
    def _groupings(self) -> list[str]:
        return [name for each in self.fit.dataset.groups for name in each.by]

    def _answer(
        self,
        every: list[Cases],
        rows: Indices,
        asked: Asked,
        compare: Callable | None,
        ends: Range | None,
    ) -> Floats:
        fit, question, propagator = self.fit, self.question, self.fit._propagator
        (parts, weights), estimates = self._taken(every, rows), propagator.estimates
        pairs = zip(parts, weights, strict=True)
        mixed = [MixedRows.of(each, estimates, question, own[0]) for each, own in pairs]
        populations = [
            _Population(each, Condensed(each.members, estimates, self._widths)) for each in mixed
        ]

        @cache
        def coarsened(at: int) -> tuple[_Population, Floats]:
            """Return fewer members, and the factor that corrects their average at the estimates."""
            widths = np.multiply(
                self._widths, [COARSER[0]] + [COARSER[1]] * (len(self._widths) - 1)
            )
            fewer = _Population(mixed[at], Condensed(mixed[at].members, estimates, list(widths)))
            fine, rough = (
                self._average(each, estimates, weights[at]) for each in (populations[at], fewer)
            )
            return fewer, np.nan_to_num(fine / rough, nan=1, posinf=1)

        def average(at: int, draws: Draws, weights: Floats) -> Floats:
            is_rough = draws.is_rough or self.is_rough
            if not (question.is_slow and is_rough and populations[at].size > FEW_MEMBERS):
                return self._average(populations[at], draws, weights)
            fewer, factor = coarsened(at)
            return (self._average(fewer, draws, weights) * factor).clip(*question.nature().range)

        def quantity(draws: Draws, tilts: list[Any] | Floats | float = 0.0) -> Floats:
            tilts = tilts if isinstance(tilts, list) else [tilts] * len(parts)
            first, *others = (
                average(at, draws, weights[at] * (1 + tilts[at])) for at in range(len(parts))
            )
            return np.hstack([compare(each, first) for each in others]) if compare else first

        nature = question.nature()
        is_smooth = nature.is_smooth and not any(each.has_own.any() for each in parts)
        if compare is np.divide and nature.range.low < 0:
            # Such a ratio has either sign, and its denominator may be near 0.
            ends, nature = Range(), nature._replace(is_curved=True)
        nature = nature._replace(range=ends or nature.range, is_smooth=is_smooth)
        nature = nature._replace(is_heavy=nature.is_heavy or compare is np.divide)
        is_wide = len(fit.dataset.mean.names) > MOST_PARAMETERS and not fit.dataset.groups
        nature = nature._replace(is_pooled=is_wide and is_smooth)
        masses = sum(each.size for each in populations) * question.width * question.cost
        cells = max(len(every) - 1, 1) * question.width
        plan = propagator.plan(
            nature, asked, cells, max(masses, *(len(each.owner) for each in mixed)) > MANY_CELLS
        )
        if fit.uncertainty.statistics is None:
            for each in parts:
                question.watch(each.predictors(estimates), is_estimate=True)
        if not self._resampling or not (is_smooth or fit.family.discrete):
            return plan.answer(quantity)
        if is_smooth:
            return plan.answer(quantity, self._extra_variance(quantity, every, rows))
        # A count's quantile has no slopes, so its uncertainty is that of a form with no jumps.
        smooth = replace(self, question=question.smoothed())
        found, estimate = smooth._answer(every, rows, asked, compare, ends), quantity(estimates).T
        if not compare:
            whole = slice(None) if asked.draws else slice(2, None)
            found[:, whole] = estimate + np.floor(found[:, whole] - estimate)
        elif compare is np.subtract and not asked.draws:
            found[:, 2], found[:, 3] = np.floor(found[:, 2]), np.ceil(found[:, 3])
        if not asked.draws:
            found[:, :1] = estimate
            found[:, 2:3] = np.minimum(found[:, 2:3], estimate)
            found[:, 3:] = np.maximum(found[:, 3:], estimate)
        return found

    def _taken(self, every: list[Cases], rows: Indices) -> tuple[list[Cases], list[Floats]]:
        """Return a part's rows under each setting, and their weights, shaped (1, rows)."""
        parts = [cases.take(rows) if len(rows) < len(cases.places) else cases for cases in every]
        return parts, [self.members.weights[self._complete[rows]][None]] * len(parts)

    def _extra_variance(self, quantity: Callable, every: list[Cases], rows: Indices) -> Floats:
        """Return what a survey's sampling of the rows adds to the variance of a part's answers."""
        assert self._resampling and self.members.rows is not None
        estimates, parts = self.fit._propagator.estimates, self._taken(every, rows)[0]
        spans = np.hstack([guides(each.predictors(estimates), len(rows)) for each in parts])
        return self._resampling.variance(quantity, self.members.rows[self._complete[rows]], spans)

    def _average(self, population: "_Population", draws: Draws, weights: Floats) -> Floats:
        found = []
        for some in blocks(len(draws.values), population.cells * self.fit.family.leads, CELLS):
            own = weights[some] if len(weights) > 1 else weights
            predictors, shares = population.members(draws.take(some), own)
            if draws.is_rough:
                self.question.watch(predictors, is_estimate=False)
            predictors[0] = np.broadcast_to(
                predictors[0], (some.stop - some.start, shares.shape[1])
            )
            found.append(self.question.of_population(predictors, shares, draws.is_rough))
        return np.concatenate(found)

    @cached_property
    def _resampling(self) -> Resampling | None:
        if self.members.rows is not None and self.fit.dataset.design:
            return Resampling(self.fit.regression, self.fit._propagator)
        return None

    @cached_property
    def _widths(self) -> list[float]:
        """A change that matters in each predictor, and in the sd of unknown effects."""
        widths = self.fit.regression.widths(self.fit.parameter_estimates)
        return widths + widths[: self.fit.family.leads]


class _Population(NamedTuple):
    """Some rows as exact ones, and the few of those that have the same averages."""

    mixed: MixedRows
    condensed: Condensed

    @property
    def size(self) -> int:
        return self.condensed.size

    @property
    def cells(self) -> int:
        """How many numbers a draw takes at once."""
        return len(self.mixed.owner) if self.mixed.is_mixed else self.size

    def members(self, draws: Draws, weights: Floats) -> tuple[list[Floats], Floats]:
        if self.mixed.is_mixed:
            weights = weights[:, self.mixed.owner] * self.mixed.shares(draws)
        return self.condensed.members(draws, weights)


def guides(predictors: list[Floats], count: int, like: list[Floats] | None = None) -> Floats:
    """Return polynomials in the rows' predictors, of which a row's influence is a function.

    They span the range of the predictors, or that of the ones that they are `like`.
    """
    ranges = [(each.min(), each.max()) for each in like or predictors]
    scaled = [
        (2 * each[0] - low - high) / (high - low) if high > low else np.zeros(count)
        for each, (low, high) in zip(predictors, ranges, strict=True)
    ]
    varies = [high > low for low, high in ranges]
    first = chebvander(scaled[0], GUIDE_DEGREE if varies[0] else 0)
    others = compress(scaled[1:], varies[1:])
    return np.hstack([first, *(first * each[:, None] ** k for each in others for k in (1, 2))])


def read_settings(fit: FormulaFit, setting: Any) -> dict[str, list]:
    """Check ``setting=``, and give each of its columns a list of values."""
    if not isinstance(setting, Mapping | None):
        raise DataError("setting= takes columns and their values, as in {'arm': ['a', 'b']}.")
    found = {}
    for name, given in (setting or {}).items():
        values = list(given) if is_collection(given) else [given]
        if not values or any(map(is_collection, values)) or pd.isna(np.array(values, object)).any():
            raise DataError(f"Set {name} to a value or a list of them, none of them missing.")
        found[_predictor(fit, name)] = values
    return found


def contrasted(fit: FormulaFit, column: Any, others: dict[str, list]) -> dict[str, list]:
    """Add to some settings the column to contrast, with its reference first."""
    if isinstance(column, Mapping) and len(column) == 1:
        ((name, levels),) = read_settings(fit, column).items()
    elif isinstance(column, str):
        name = _predictor(fit, column)
        levels = _levels(fit, name)
    else:
        raise DataError(
            "Contrast one column: give its name, or its values as in {'age': (50, 60)}."
        )
    if len(levels) < 2:
        raise DataError(f"A contrast needs two or more values of {name}.")
    if name in others:
        raise DataError(f"{name} is contrasted, so it cannot also be in setting=.")
    return others | {name: levels}


def _predictor(fit: FormulaFit, name: Any) -> str:
    columns = fit.dataset.columns
    if found := [
        each for each in columns if each in column_names(pd.DataFrame(columns=[name]), columns)
    ]:
        return found[0]
    hint = suggestion(name, columns) if columns else "It has no predictors."
    raise DataError(f"The formula does not use a column {name!r}. {hint}")


def _levels(fit: FormulaFit, name: str) -> list:
    """List a factor's levels in the formula's order, or the two values of a number."""
    dataset = fit.dataset
    for recipe in dataset.recipes:
        if levels := recipe.levels_of(name):
            return levels
    column = Table.of(dataset.frame[[name]]).columns[name]
    values = column.drop_duplicates().sort_values().tolist()
    is_pair = len(values) == 2 and all(each.reading.name != name for each in dataset.coarse)
    if is_pair or is_categorical(column) or any(name in g.by for g in dataset.groups):
        return values
    raise DataError(
        f"{name} is a number. Say which values to contrast, as in {{{name!r}: (1, 2)}}."
    )

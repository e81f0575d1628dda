"""A regression as the user stated it: a family, a table, and parameters in the user's units."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from coarse_pp.data.level_matrix import combined
from coarse_pp.data.types import Floats, Indices, Mask, Rows
from coarse_pp.errors import DataError, name_rows
from coarse_pp.families.family import Family, Parameter, Restated
from coarse_pp.families.links import LINKS
from coarse_pp.formula.dataset import Dataset, Designs
from coarse_pp.formula.design import STRATUM, Design
from coarse_pp.inference.target import Target
from coarse_pp.regression.basis import Basis, Predictor
from coarse_pp.regression.groups.spread import Spread
from coarse_pp.regression.joint import Joining, Loading, loadings_of, own_predictors
from coarse_pp.regression.likelihood import Likelihood, likelihood_of
from coarse_pp.regression.smooths.curves import SmoothCurve, curves_of
from coarse_pp.results.draws import Draws, blocks

ALL = slice(None)
# A weight at which a row counts for nothing, but keeps its place in groups and clusters.
UNMEASURED = 1e-30


@dataclass(frozen=True, eq=False)
class Regression:
    """A family and a dataset, with a linear predictor for each of the family's parameters.

    If the dataset is only a sample, `whole` gives the whole table's likelihood in its bases.
    With coarse predictors, `predictors` and `eta` are the outcome's at their stand-ins, while the
    `likelihood` is the joint one, and takes `every_eta`.
    """

    family: Family
    dataset: Dataset
    whole: Callable[[Sequence[Basis]], Target] | None = None

    def __post_init__(self) -> None:
        dataset = self.dataset
        self.family.refuse_impossible(dataset.observed, dataset.outcome, dataset.frame.index)
        if STRATUM in dataset.others and not self.family.has_free_baseline:
            raise DataError(
                "strata(...) gives each stratum its own baseline under cox, proportional_odds or "
                f"a spline, but not here, under the {self.family.name} family. For a scale in each "
                "stratum, as in survreg, give sigma='~ 0 + C(g)'."
            )
        if clashes := [name for name, count in Counter(self.names).items() if count > 1]:
            raise DataError(
                f"Two parameters would be named {clashes[0]!r}. Rename the column or the label, or "
                f"write the column as I({clashes[0]})."
            )

    def designs_in(self, designs: Designs) -> list[Design | None]:
        """Return each parameter's design, or None for one that all rows share."""
        family = self.family
        others = [designs.others.get(each.name) for each in family.parameters[family.leads :]]
        return [designs.mean] * family.leads + others

    @cached_property
    def predictors(self) -> list[Predictor]:
        """The predictor of each parameter."""
        family = self.family
        parts = zip(family.parameters, family.prefixes, self.designs_in(self.dataset), strict=True)
        return [
            Predictor.of_design(design, prefix)
            if design
            else Predictor.shared(each.name, each.link)
            for each, prefix, design in parts
        ]

    @cached_property
    def joining(self) -> Joining | None:
        """What any coarse predictors add."""
        dataset = self.dataset
        designs = self.designs_in(dataset)
        return Joining(dataset.coarse, designs, dataset.frame) if dataset.coarse else None

    @cached_property
    def models(self) -> list["Regression"]:
        """The model of each coarse predictor alone, with the earlier ones at their stand-ins."""
        found, dataset = list[Regression](), self.dataset
        taken = {name for each in self.predictors for name in [*each.names, *each.terms]}
        plain: dict[str, Any] = {
            "others": {},
            "groups": [],
            "coarse": [],
            "window": None,
            "rule": None,
        }
        for each in dataset.coarse:
            own: dict = {"mean": each.design, "observed": each.sets, "outcome": each.reading.name}
            rows, predictors = replace(dataset, **plain, **own), own_predictors(each, taken)
            found.append(_Named(each.reading.family, rows, given=predictors))
            taken |= {name for each in predictors for name in [*each.names, *each.terms]}
        return found

    @cached_property
    def at_stand_ins(self) -> "Regression":
        """The model of the outcome alone, as if the stand-ins were the predictors' values."""
        return Regression(self.family, replace(self.dataset, coarse=[]))

    @property
    def where_measured(self) -> "Regression":
        """The model of the outcome alone, in the rows whose predictors are all exact."""
        dataset = self.dataset
        is_exact = np.all([each.sets.is_exact for each in dataset.coarse], axis=0)
        weights = np.where(is_exact, dataset.weights, UNMEASURED)
        return Regression(self.family, replace(dataset, coarse=[], weights=weights))

    @cached_property
    def every_predictor(self) -> list[Predictor]:
        """The outcome's predictors, and then those of each coarse predictor's model."""
        return [predictor for each in (self, *self.models) for predictor in each.predictors]

    @cached_property
    def loadings(self) -> list[Loading]:
        """Each linear predictor that the likelihood takes, without any group effects."""
        return loadings_of(self.predictors) + (self.joining.loadings if self.joining else [])

    @cached_property
    def spreads(self) -> list[Spread]:
        """How each grouping's effects vary, in each predictor that takes its formula."""
        groups, prefixes = self.dataset.groups, self.family.prefixes
        return [Spread(groups[term], at, prefixes[at]) for at, term in self.group_places]

    @cached_property
    def group_places(self) -> list[tuple[int, int]]:
        """For each spread, the position of its predictor, and of its grouping in the dataset."""
        family = self.family
        # Competing causes each have a copy of a parameter, named as in "relapse:sigma".
        own = [each.name.rpartition(":")[2] for each in family.parameters[family.leads :]]
        return [
            (at, term)
            for at, name in enumerate([""] * family.leads + own)
            for term, grouping in enumerate(self.dataset.groups)
            if grouping.parameter == name
        ]

    @cached_property
    def smooths(self) -> list[SmoothCurve]:
        """The curves of the terms ``s(...)``, in every predictor."""
        return curves_of(self.designs_in(self.dataset), self.family.prefixes)

    @property
    def links(self) -> dict[str, str]:
        """The link of each row of the summary."""
        links = [predictor.link for predictor in self.every_predictor for _ in predictor.names]
        links += [link for spread in self.spreads + self.smooths for link in spread.links]
        return dict(zip(self.names, links, strict=True))

    @property
    def names(self) -> list[str]:
        """The rows of the summary."""
        names = [each.names for each in self.every_predictor]
        return list(chain(*names, *(each.names for each in self.spreads + self.smooths)))

    @cached_property
    def restated(self) -> dict[str, Restated]:
        """The family's further rows. With predictors, one from the intercept is a baseline."""
        names, mean = self.names, self.dataset.mean
        baseline = "baseline_" * bool(len(mean.names) > 1 or mean.recipe.offsets)
        rows = {
            baseline * (row.source == "Intercept") + name: row
            for name, row in self.family.restated.items()
        }
        return {
            name: row for name, row in rows.items() if row.source in names and name not in names
        }

    @property
    def limited_at(self) -> int:
        """The position of the last parameter, apart from the shares that may be 0."""
        return len(self.family.parameters) - len(self.vanishing) - 1

    @property
    def limited(self) -> Parameter | None:
        """The parameter that may be infinite, which gives a simpler family."""
        last = self.family.parameters[self.limited_at]
        return last if last.limit and self.predictors[self.limited_at].is_shared else None

    @property
    def vanishing(self) -> list[str]:
        """The shares that may be 0, which come after the other parameters."""
        return [each.name for each in self.family.parameters if each.may_vanish]

    @property
    def limits(self) -> dict[str, float]:
        """The ends of their ranges at which some rows give a simpler model, and may be held."""
        limits = {name: 0.0 for spread in self.spreads + self.smooths for name in spread.sd_names}
        limits |= dict.fromkeys(self.vanishing, 0.0)
        return limits | ({self.limited.name: np.inf} if self.limited else {})

    @property
    def nuisances(self) -> list[str]:
        """The rows that mean nothing alone."""
        pairs = zip(self.family.parameters, self.predictors, strict=True)
        named = [name for each, own in pairs if each.is_nuisance for name in own.names]
        return [*named, *self.hidden]

    @property
    def hidden(self) -> list[str]:
        """The parameters that the summary leaves out."""
        return [*self.family.hidden, *(name for c in self.smooths for name in c.coefficients)]

    @property
    def terms(self) -> dict[str, list[str]]:
        """The rows of each term. Without a prefix, a term stands for its rows under every one."""
        own = {term: names for each in self.every_predictor for term, names in each.terms.items()}
        return own | {
            term: [
                each.names[at] for each in self.predictors[: self.family.leads] for at in columns
            ]
            for term, columns in self.dataset.mean.terms.items()
        }

    @cached_property
    def likelihood(self) -> Likelihood:
        """The rows' log masses as a function of the predictors, truncated if they have windows."""
        dataset = self.dataset
        found = likelihood_of(self.family, dataset.observed, dataset.window, dataset.weights)
        return self.joining.likelihood(found) if self.joining else found

    @cached_property
    def sides(self) -> Mask:
        """Marks the rows that bound the outcome from below, and from above."""
        return self.likelihood.family.sides(self.likelihood.sets)

    def take(self, positions: Indices, weights: Floats) -> "Regression":
        """Return the regression on some rows with new weights, to be solved and not reported."""
        dataset = self.dataset
        observed, frame = dataset.observed[positions], dataset.frame.iloc[positions]
        window = None if dataset.window is None else dataset.window[positions]
        rows = dataset.with_rows(
            lambda _, each: each.take(positions), observed, window, weights, frame
        )
        coarse = [each.take(positions) for each in dataset.coarse]
        return Regression(self.family, replace(rows, coarse=coarse))

    def name_rows(self, chosen: Mask) -> str:
        """Name some rows for a message, unless they are only a sample of those that are meant."""
        if self.whole:
            return "one row" if chosen.sum() == 1 else "some rows"
        return name_rows(chosen, self.dataset.frame.index)

    def group_roots(self, values: Floats) -> list[Floats]:
        """Return a root of each spread's covariance, shaped (draws, effects, effects)."""
        columns = dict(zip(self.names, values.T, strict=True))
        return [spread.root_of(columns) for spread in self.spreads]

    @np.errstate(divide="ignore")
    def eta(self, draws: Draws, rows: Rows = ALL, designs: Designs | None = None) -> list[Floats]:
        """Return each predictor, shaped (draws, rows or 1), for fitted or new rows."""
        designs = designs or self.dataset
        ends = np.cumsum([len(predictor.names) for predictor in self.predictors])
        parts = self.predictors, self.designs_in(designs), np.split(draws.values, ends, axis=1)
        eta = [
            combined(values, design.matrix[rows]) + design.offset[rows]
            if design
            else LINKS[predictor.link].working(values)
            for predictor, design, values in zip(*parts, strict=False)
        ]
        for spread, (at, term) in enumerate(self.group_places):
            grouping = designs.groups[term]
            for effect, column in enumerate(grouping.design.matrix[rows].T):
                if column.any():  # Effects may be drawn only when they are first read.
                    eta[at] += draws.effects[spread][:, grouping.index[rows], effect] * column
        return eta

    def every_eta(self, draws: Draws, rows: Rows = ALL) -> list[Floats]:
        """Return `eta` for fitted rows, and then the further predictors of a joint likelihood."""
        further = self.joining.loadings if self.joining else []
        return self.eta(draws, rows) + [each.at(draws.values, rows) for each in further]

    def widths(self, estimates: Draws) -> list[float]:
        """Return a change that matters in each of the outcome's predictors, for every row."""
        family, eta = self.family, [each[0] for each in self.eta(estimates)]
        widths = [float(np.min(each)) for each in family.widths(self.dataset.observed, eta)]
        return [min(widths[0], 1) if family.log_link else widths[0], *widths[1:]]

    def weighted_scores(self, values: Floats) -> Floats:
        """Return the slopes of each row's weighted log mass in the parameters' working values."""
        return self.scores(Draws(values[None], [])) * self.dataset.weights[:, None]

    def scores(self, draw: Draws, rows: Rows = ALL) -> Floats:
        """Return the slopes of one person's log mass in each row, shaped (rows, parameters)."""
        eta = [each[0] for each in self.every_eta(draw, rows)]
        slopes = self.likelihood.take(rows).rows(eta)[1:]
        found = np.zeros((slopes.shape[1], draw.values.shape[1]), order="F")
        for (places, matrix, *_), slope in zip(self.loadings, slopes, strict=True):
            found[:, places] += (matrix if len(matrix) == 1 else matrix[rows]) * slope[:, None]
        return found

    def tiled(self, draws: Draws, rows: Indices) -> tuple[Likelihood, list[Floats]]:
        """Lay some rows end to end for each draw, and return their likelihood and predictors."""
        eta = [each.ravel() for each in np.broadcast_arrays(*self.every_eta(draws, rows))]
        return self.likelihood.take(np.tile(rows, len(draws.values))), eta

    @np.errstate(all="ignore")
    def log_likelihood(self, draws: Draws, rows: Rows = ALL) -> Floats:
        """Return one person's log-mass in each row given the effects, shaped (draws, rows)."""
        own = self.likelihood.take(rows)
        found = np.empty((len(draws.values), len(own.weights)))
        for some in blocks(len(found), found.shape[1] * self.family.leads):
            values = zip(*own.family.natural(self.every_eta(draws.take(some), rows)), strict=True)
            for row, draw in zip(found[some], values, strict=True):
                row[:] = own.family.masses(own.sets, draw)[0]
        return found


@dataclass(frozen=True, eq=False)
class _Named(Regression):
    """A regression that is part of a larger one, which has `given` its predictors their names."""

    given: Sequence[Predictor] = ()

    @cached_property
    def predictors(self) -> list[Predictor]:
        return list(self.given)

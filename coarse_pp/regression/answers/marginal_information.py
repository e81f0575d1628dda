"""Information with one effect of one grouping integrated out exactly.

The curvature of the marginal likelihood is found for the observed sets, and for tables whose true
values are drawn inside those sets. The mean of the second is what exact data would carry.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Indices
from coarse_pp.families.univariate import Univariate
from coarse_pp.inference.target import Parameters, differenced_hessian
from coarse_pp.regression.answers.group_information import covariance
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.layers import Choices
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.quadrature import Groups, Marginal
from coarse_pp.regression.likelihood import Likelihood, likelihood_of
from coarse_pp.regression.start import Start
from coarse_pp.results.draws import generator, shares

# About so many true values are drawn in all, and at most so many for a row's people in one table.
DRAWN_VALUES, MOST_COPIES = 20_000, 100


def marginal_variances(fit: FormulaFit) -> list[pd.Series]:
    """Return each free row's variance with these data, and with exact data."""
    estimates, free = fit.uncertainty.table["estimate"], fit.uncertainty.table["free"].to_numpy()
    held = estimates[~free].to_dict()
    hierarchy = Hierarchy.of(Start.of(fit.regression, held), held)
    every, names = hierarchy.parameters, fit.uncertainty.free
    links = list(fit.uncertainty.table["link"][free])
    parameters = Parameters(names, every.matrix[free], every.shift[free], links)
    point, matrix = parameters.point_at(estimates[free].to_numpy()), parameters.matrix
    return [
        pd.Series(np.sum(matrix @ covariance(-target.hessian(point)) * matrix, axis=1), names)
        for target in (Marginal(hierarchy), _Completed.drawn(hierarchy, point, fit.family))
    ]


@dataclass(frozen=True, eq=False)
class _Completed:
    """The mean marginal log-likelihood of several tables of exact values, laid end to end.

    `rows` has the fitted row of each value, and `index` its group, which no two tables share.
    """

    hierarchy: Hierarchy
    likelihood: Likelihood
    rows: Indices
    index: Indices
    tables: int

    @classmethod
    def drawn(cls, hierarchy: Hierarchy, point: Floats, family: Univariate) -> "_Completed":
        """Draw each group's effect given its sets, and then its people's values inside those."""
        regression, rng = hierarchy.start.regression, generator(0)
        groups, fitted = Groups.at(hierarchy, point), regression.dataset
        most = np.clip(5 * DRAWN_VALUES // len(fitted.weights), 1, MOST_COPIES)
        copies = np.where(fitted.observed.is_exact, 1, np.ceil(fitted.weights).clip(1, most))
        people = np.repeat(np.arange(len(copies)), copies.astype(int))
        tables = -(-DRAWN_VALUES // len(people))

        def stratified(columns: int) -> Floats:
            strata = rng.permuted(np.tile(np.arange(tables)[:, None], columns), axis=0)
            return (strata + shares(rng, strata.shape)) / tables

        effects, chances = groups.quantiles(stratified(groups.size)), stratified(len(people))
        # Copies that stand for several people each are spread evenly, as so many people would be.
        ranks = np.arange(len(people)) - np.searchsorted(people, people)
        chances = np.where(fitted.weights[people] > most, (ranks + chances) / most, chances)
        rows = np.tile(people, tables)
        index = np.add.outer(groups.size * np.arange(tables), groups.index[people]).ravel()
        mu, *others = (_in_rows(each, rows) for each in groups.predictors)
        mu = mu + groups.loadings[rows] * effects.ravel()[index]
        law = Law(family, family.natural([mu, *others]))
        choices = Choices.of(regression, law, rows)
        at = choices.drawn(np.arange(len(rows)), rng)
        values = law.within(choices.lower[at], choices.upper[at], chances.ravel())
        exact = Intervals(np.minimum(values, law.last_failure), values)
        window = None if fitted.window is None else Intervals(choices.start[at], choices.end[at])
        likelihood = likelihood_of(family, exact, window, (fitted.weights / copies)[rows])
        return cls(hierarchy, likelihood, rows, index, tables)

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        fitted, one = self.hierarchy.likelihood, Groups.at(self.hierarchy, point)
        predictors = [_in_rows(each, self.rows) for each in one.predictors]
        loadings, size = one.loadings[self.rows], one.size * self.tables
        values, _, slopes = Groups(
            self.likelihood, predictors, self.index, loadings, size
        ).integrate()
        means = np.array([np.bincount(self.rows, each) for each in slopes]) / np.bincount(self.rows)
        in_sd = [means[0] @ fitted.weights] * (len(point) - fitted.size)
        return values.sum() / self.tables, np.append(fitted.pull_back(means[1:]), in_sd)

    def hessian(self, point: Floats) -> Floats:
        return differenced_hessian(self, point)


def _in_rows(predictor: Floats, rows: Indices) -> Floats:
    return predictor[rows] if len(predictor) > 1 else predictor

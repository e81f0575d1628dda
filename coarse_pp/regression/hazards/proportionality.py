"""A score test of each term, against an effect that varies with time."""

from itertools import chain

import numpy as np
import pandas as pd

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, listing
from coarse_pp.families.family import Family
from coarse_pp.formula.functions import is_covered
from coarse_pp.formula.terms import Term, term_label
from coarse_pp.regression.basis import Basis, Predictor
from coarse_pp.regression.hazards.problem import StepRegression
from coarse_pp.regression.hazards.steps import Trend
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import UNMEASURED, Regression
from coarse_pp.results.draws import Draws, blocks
from coarse_pp.results.uncertainty import p_value

# The chance that a sound fit gets a problem.
FALSE_ALARMS = 0.01
# Directions with less than this share of their information left cannot be tested.
NEGLIGIBLE = 1e-8
TOGETHER = "GLOBAL"


def proportionality(regression: Regression, estimates: Draws, fixed: dict) -> pd.DataFrame:
    """Tabulate the test of each term whose effect the model holds constant."""
    family, dataset, rows = regression.family, regression.dataset, {}
    if not family.time_parameter:
        raise DataError(
            f"The {family.name} family has no check of proportionality. Fit the same formula with "
            "family='cox', or 'proportional_odds'."
        )
    terms = _constant_terms(regression, fixed)
    if dataset.coarse:  # Choosing rows by their predictors leaves the outcome's model as it is.
        regression = regression.where_measured
        terms = terms if regression.dataset.weights.max() > UNMEASURED else {}
    if terms:
        if isinstance(regression, StepRegression):
            parameters = regression.surface.parameters
            point = parameters.point_at(estimates.values[0])
            trends = [regression.profile.trend(point, bool(dataset.design))]
            matrix, free = parameters.matrix, parameters.units > 0
        else:
            trends, matrix = _smooth_trends(regression, estimates, fixed, terms)
            free = matrix.any(axis=1)
        # A term's own direction moves only its own coefficients.
        directions = np.zeros((matrix.shape[1], len(matrix)))
        directions[:, free] = np.linalg.inv(matrix[free])
        together = {TOGETHER: [*chain(*terms.values())]} if len(terms) > 1 else {}
        for term, columns in (terms | together).items():
            axes = np.linalg.qr(directions[:, columns])[0]
            tests = [_test(regression, trend, axes) for trend in trends]
            rows[term] = max(tests, key=lambda test: np.nan_to_num(test[2], nan=-1))
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="term"), ["statistic", "df", "p_value"])
    return table.astype({"statistic": float, "df": int, "p_value": float})


def proportionality_problems(regression: Regression, estimates: Draws, fixed: dict) -> list[str]:
    """Name the terms whose effects change with time, if the family has such a check."""
    if regression.whole or not regression.family.time_parameter:
        return []
    table = proportionality(regression, estimates, fixed)
    return [*filter(None, [proportionality_doubt(regression, table)])]


def proportionality_doubt(regression: Regression, table: pd.DataFrame) -> str | None:
    """Word the p-values that are too small for chance, among so many terms."""
    values = table["p_value"].drop(TOGETHER, errors="ignore")
    if not len(found := values[values * len(values) < FALSE_ALARMS]):
        return None
    family, varying = regression.family, _varying_terms(regression)
    terms = [term_label(each) for each in varying if each and each[0].function != "strata"]
    formula = "~ " + " + ".join([*terms, str(found.idxmin())])
    shown = listing(f"{term} (p = {value:.1g})" if value else term for term, value in found.items())
    return (
        f"The {plural(family)} are not proportional: the effect of {shown} changes with time, so "
        "one ratio is only an average. To let it vary, give "
        f"formulas={{{family.time_parameter!r}: {formula!r}}}."
    )


def plural(family: Family) -> str:
    """Name what the family holds proportional."""
    return family.proportional.replace("hazard", "hazards")


def _varying_terms(regression: Regression) -> list[Term]:
    varying = regression.dataset.others.get(regression.family.time_parameter)
    return varying.recipe.terms if varying else []


def _constant_terms(regression: Regression, fixed: dict) -> dict[str, list[int]]:
    mean, found = regression.dataset.mean, {}
    for term in mean.recipe.terms:
        label = term_label(term)
        columns = [at for at in mean.terms.get(label, []) if mean.names[at] not in fixed]
        if columns and not is_covered(term, _varying_terms(regression)):
            found[label] = columns
    return found


def _test(regression: Regression, trend: Trend, axes: Floats) -> tuple[float, int, float]:
    """Test some combinations of the last columns, with what the model's own explain taken out."""
    size, design = len(trend.score) - len(axes), regression.dataset.design
    if not np.isfinite(trend.information).all():
        return np.nan, 0, np.nan
    own, added = trend.information[:size, :size], trend.information[:size, size:] @ axes
    efficient = np.vstack([-np.linalg.lstsq(own, added, 1e-12)[0], axes])
    whole = np.abs(axes.T @ trend.information[size:, size:] @ axes).max()
    sizes, turn = np.linalg.eigh(efficient.T @ trend.information @ efficient)
    efficient = efficient @ (turn / np.sqrt(sizes.clip(1e-300)))[:, sizes > NEGLIGIBLE * whole]
    score, count = trend.score @ efficient, efficient.shape[1]
    if not count or (design and count > design.df):
        return np.nan, count, np.nan
    if not design or trend.by_row is None:
        return float(score @ score), count, p_value(float(score @ score), count, np.inf)
    pulls = design.deviations(trend.by_row @ efficient)
    statistic = float(score @ np.linalg.lstsq(pulls.T @ pulls, score)[0])
    return statistic, count, p_value(statistic, count, design.df)


def _smooth_trends(
    regression: Regression, estimates: Draws, fixed: dict, terms: dict[str, list[int]]
) -> tuple[list[Trend], Floats]:
    """Add the terms to the predictor that varies with time. Any group effects count as known.

    Away from the maximum, as at a posterior's mean, the curvature can be too slight and so raise a
    false alarm. So the products of the rows' scores give a second test, and the milder one counts.
    Return also the matrix from the added coordinates to the coefficients of the formula's columns.
    """
    dataset, family, whole = regression.dataset, regression.family, regression.likelihood
    at = [each.name for each in family.parameters].index(family.time_parameter)
    chosen = sorted(column for columns in terms.values() for column in columns)
    centred = dataset.mean.matrix[:, chosen] - dataset.mean.matrix[:, chosen].mean(axis=0)
    added = Basis(Predictor(list(map(str, chosen)), centred, centred[:, 0], {}), {}, whole.weights)
    bases = [*(Basis(each, fixed, whole.weights) for each in regression.predictors), added]
    owners = [*range(len(bases) - 1), at]
    size = sum(each.size for each in bases)
    score, (information, products), by_row = np.zeros(size), np.zeros((2, size, size)), []
    for rows in blocks(len(whole.weights), size, 200_000):
        part: Likelihood = whole.take(rows)
        eta = [each[0] for each in regression.eta(estimates, rows)]
        count = len(part.weights)
        columns = np.vstack(
            [
                np.broadcast_to(
                    each.columns[rows if len(each.columns) > 1 else slice(1)], (count, each.size)
                ).T
                for each in bases
            ]
        )
        source = np.repeat(owners, [each.size for each in bases])
        scores = columns * (part.rows(eta)[1:] * part.weights)[source]
        moving = np.unique(source)
        for owner, bends in zip(moving, part.family.bends(part.sets, eta, moving), strict=True):
            own = source == owner
            information[own] -= columns[own] @ (columns * (bends * part.weights)[source]).T
        score, products = score + scores.sum(axis=1), products + scores / part.weights @ scores.T
        by_row += [scores.T] if dataset.design else []
    matrix = np.zeros((len(dataset.mean.names), len(chosen)))
    matrix[chosen] = added.parameters().matrix
    scores_by_row = np.vstack(by_row) if by_row else None
    return [Trend(score, each, scores_by_row) for each in (information, products)], matrix

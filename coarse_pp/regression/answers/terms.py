"""A test of each term of the formulas."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

from coarse_pp.errors import ConvergenceError, NoEstimateError
from coarse_pp.formula.terms import term_label
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.refitting import likeliest_refit
from coarse_pp.regression.smooths.flatness import flatness_test, squared_distance
from coarse_pp.results.fit import Fit
from coarse_pp.results.uncertainty import Uncertainty, p_value

# Below this, a design-based covariance is singular but for rounding, and the term has no test.
LEAST_DESIGN_EFFECT = 1e-8

# A statistic, its degrees of freedom and its p-value.
type Test = tuple[float, int, float]


def term_tests(fit: FormulaFit) -> pd.DataFrame:
    """Test each term with the interactions that contain it left out, which is a type II test."""
    is_likelihood = fit._has_rows and fit.method == "mle" and not fit.dataset.design
    is_likelihood &= not fit.regression.smooths
    loss: Callable = cache(partial(_likelihood_ratio if is_likelihood else wald, fit))
    rows: dict[str, Test] = {}
    designs = zip(
        ["", *fit.family.prefixes[1:]], fit.regression.designs_in(fit.dataset), strict=True
    )
    for prefix, design in [next(designs), *list(designs)[fit.family.leads - 1 :]]:
        if design is None:
            continue
        factors = {prefix + term_label(term): set(term) for term in design.recipe.terms if term}
        names = {term: fit.regression.terms.get(term, []) for term in factors}
        smooths = {prefix + each.label for each in design.recipe.smooths}
        plain = {term: own for term, own in factors.items() if term not in smooths}
        found = type_two_tests(fit.uncertainty, plain, names, loss)
        found |= {term: _smooth_test(fit, names[term]) for term in smooths & factors.keys()}
        rows |= {term: found[term] for term in factors if term in found}
    return test_table(rows)


def type_two_tests(
    known: Uncertainty,
    factors: dict[str, set],
    names: dict[str, list[str]],
    loss: Callable[[frozenset[str]], float],
) -> dict[str, Test]:
    """Test terms, given their factors and rows, and the `loss` from holding some rows at 0."""
    free, found = {term: frozenset(known.free).intersection(names[term]) for term in factors}, {}
    for term in filter(free.get, factors):
        wider = frozenset().union(
            *(free[each] for each in factors if factors[each] > factors[term])
        )
        statistic, df = np.maximum(loss(wider | free[term]) - loss(wider), 0), len(free[term])
        found[term] = statistic, df, p_value(statistic, df, known.df)
    return found


def test_table(rows: dict[str, Test]) -> pd.DataFrame:
    """Tabulate the tests of some terms."""
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="term"), ["statistic", "df", "p_value"])
    return table.astype({"statistic": float, "df": int, "p_value": float})


def _smooth_test(fit: FormulaFit, names: list[str]) -> Test:
    """Test that every curve with these coefficients is flat."""
    curves = [each for each in fit._flexibilities if each.curve.penalised[0] in names]
    return flatness_test(curves, fit.regression, fit.uncertainty)


def _likelihood_ratio(fit: FormulaFit, names: frozenset[str]) -> float:
    """Return twice the log-likelihood that is lost by holding some coefficients at 0."""
    if not names:
        return 0.0
    try:
        _, top = likeliest_refit(fit.regression, fit.fixed | dict.fromkeys(names, 0.0))
    except (NoEstimateError, ConvergenceError):
        return np.nan
    return 2 * (fit.loglik - top.mode.value)


def wald(fit: Fit, names: frozenset[str]) -> float:
    """Return the squared distance of some coefficients from 0, in their own covariance."""
    known = fit.uncertainty
    if len(names) > known.df:
        return np.nan
    at = np.flatnonzero(known.table.index.isin(names))
    covariance = known.covariance[np.ix_(at, at)]
    if names and known.bread is not None:
        # A design cannot measure the variance of what only one cluster shows.
        _, root = np.linalg.qr(known.bread[at].T)
        effects = np.linalg.solve(root.T, np.linalg.solve(root.T, covariance).T)
        if np.linalg.eigvalsh(effects)[0] < LEAST_DESIGN_EFFECT:
            return np.nan
    return squared_distance(known.estimates[at], covariance)

"""The information that coarsening took away, with any group effects integrated out.

The curvature of the marginal likelihood is found for the observed sets, and for tables whose true
values are drawn inside those sets. The mean of the second is what exact data would carry.
"""

from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import ndtri, softmax

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats, Indices
from coarse_pp.inference.target import Surface
from coarse_pp.regression.answers.law import Law
from coarse_pp.regression.answers.layers import Choices
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.groups.effects import Conditional
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.limits import point_at
from coarse_pp.regression.groups.marginal import Marginal
from coarse_pp.regression.likelihood import Likelihood, likelihood_of
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start
from coarse_pp.results.draws import Draws, generator, shares

# About so many true values are drawn in all, and at most so many for a row's people in one table.
DRAWN_VALUES, MOST_COPIES = 20_000, 100
# A large table is thinned to so many rows, but keeps so many groups, or rows in a crossed group.
ENOUGH_ROWS, ENOUGH_GROUPS, ENOUGH_IN_A_GROUP = 50_000, 200, 50
# The integration error in the log-likelihood, for each row. It changes no loss by 0.01.
ERROR = 2e-5
# Curvature below this, in internal units, is none. A row with this share along it has no variance.
FLAT, ALONG_FLAT = 1e-4, 0.3


@np.errstate(all="ignore")
def lost_under_groups(fit: FormulaFit) -> pd.Series:
    """Return 1 - (variance with exact data) / (variance with these data) for each free row."""
    regression, known = fit.regression, fit.uncertainty
    spreads = {name for each in regression.spreads for name in each.names} - {*fit.fixed}
    held = known.table["estimate"].drop([*known.free, *spreads]).to_dict()
    # Held at 0, a smooth's penalised coefficients become effects, as they were in the search.
    held |= {name: 0.0 for curve in regression.smooths for name in curve.penalised}
    hierarchy = Hierarchy.of(Start.of(regression, held), held)
    point, rows = point_at(hierarchy, known.estimates), _thinned(regression)

    def curvature(likelihood: Likelihood, rows: Indices, tables: int) -> Floats:
        marginal = Marginal(_on_rows(hierarchy, likelihood, rows, tables))
        return -marginal.refined(point, ERROR * len(rows)).hessian(point) / tables

    observed = np.nan_to_num(curvature(hierarchy.likelihood.take(rows), rows, 1))
    exact = curvature(*_completed(regression, known.estimates, rows))
    # A parameter at its limit is held there, as is one along which the likelihood has no peak.
    sizes, axes = np.linalg.eigh(observed)
    peaked, flat = axes[:, sizes > FLAT], axes[:, sizes <= FLAT]
    slopes = Surface(hierarchy.likelihood, hierarchy.parameters, hierarchy.reported).slopes(point)
    coarse, ideal = (
        np.sum(slopes @ peaked @ covariance(peaked.T @ each @ peaked) * (slopes @ peaked), axis=1)
        for each in (observed, exact)
    )
    is_flat = np.linalg.norm(slopes @ flat, axis=1) > ALONG_FLAT * np.linalg.norm(slopes, axis=1)
    lost = np.where(is_flat, np.nan, 1 - ideal / coarse).clip(0, 1)
    return pd.Series(lost, hierarchy.parameters.names, name="information_lost").reindex(known.free)


def covariance(information: Floats) -> Floats:
    """Invert a matrix of information, or give NaN if it is not positive definite."""
    try:
        root = np.linalg.inv(np.linalg.cholesky(information))
    except np.linalg.LinAlgError:
        return np.full(information.shape, np.nan)
    return root.T @ root


def _thinned(regression: Regression) -> Indices:
    """Return the rows of evenly spaced groups, of the grouping that can spare the most."""
    groupings, size = regression.dataset.groups, len(regression.dataset.weights)

    def stride(index: Indices) -> int:
        strides = [size // ENOUGH_ROWS, int(index.max() + 1) // ENOUGH_GROUPS]
        for other in groupings:
            owners = np.zeros(len(other.levels), np.intp)
            owners[other.index] = index
            if np.any(owners[other.index] != index):  # Its groups are not nested, and lose rows.
                strides.append(size // len(other.levels) // ENOUGH_IN_A_GROUP)
        return max(min(strides), 1)

    index = max((each.index for each in groupings), key=stride)
    return np.flatnonzero(index % stride(index) == 0)


def _completed(
    regression: Regression, estimates: Floats, rows: Indices
) -> tuple[Likelihood, Indices, int]:
    """Draw the effects given the sets, and then each person's value inside those.

    Returns the likelihood of several tables end to end, each value's row, and the number of tables.
    """
    fitted, rng = regression.dataset, generator(0)
    most = np.clip(5 * DRAWN_VALUES // len(rows), 1, MOST_COPIES)
    copies = np.ceil(fitted.weights).clip(1, most)
    is_labels = isinstance(fitted.observed, LabelSets)
    copies[fitted.observed.sizes == 1 if is_labels else fitted.observed.is_exact] = 1
    people = rows.repeat(copies[rows].astype(int))
    tables = -(-DRAWN_VALUES // (len(people) * regression.family.leads))

    def stratified(columns: int) -> Floats:
        strata = rng.permuted(np.tile(np.arange(tables)[:, None], columns), axis=0)
        return (strata + shares(rng, strata.shape)) / tables

    given = Conditional.at(regression, estimates)
    draws = Draws(np.tile(estimates, (tables, 1)), given.draws(ndtri(stratified(given.size))))
    eta = [each.ravel() for each in np.broadcast_arrays(*regression.eta(draws, people))]
    # Copies that stand for several people each are spread evenly, as so many people would be.
    ranks, chances = (
        np.arange(len(people)) - np.searchsorted(people, people),
        stratified(len(people)),
    )
    chances = np.where(fitted.weights[people] > most, (ranks + chances) / most, chances)
    rows = np.tile(people, tables)
    exact, weights = _exact_labels if is_labels else _exact_values, (fitted.weights / copies)[rows]
    sets, window = exact(regression, eta, rows, chances.ravel())
    return likelihood_of(regression.family, sets, window, weights), rows, tables


def _exact_values(regression: Regression, eta: list, rows: Indices, chances: Floats) -> tuple:
    """Return the value at each chance inside its row's set, and any window."""
    law = Law(regression.family, regression.family.natural(eta))  # type: ignore[arg-type]
    choices = Choices.of(regression, law, rows)
    at = choices.drawn(np.arange(len(rows)), generator(1))
    values = law.within(choices.lower[at], choices.upper[at], chances)
    is_whole = regression.dataset.window is None
    window = None if is_whole else Intervals(choices.start[at], choices.end[at])
    return Intervals(np.minimum(values, law.last_failure), values), window


def _exact_labels(regression: Regression, eta: list, rows: Indices, chances: Floats) -> tuple:
    mask, logits = regression.dataset.observed.mask()[rows], regression.family.logits(eta)  # type: ignore[attr-defined]
    below = softmax(np.where(mask, logits, -np.inf), axis=1).cumsum(axis=1)
    labels = np.sum(below < below[:, -1:] * chances[:, None], axis=1)
    return LabelSets.from_mask(labels[:, None] == np.arange(mask.shape[1])), None


def _on_rows(hierarchy: Hierarchy, likelihood: Likelihood, rows: Indices, tables: int) -> Hierarchy:
    """Return the same coordinates for these rows, in tables that each have their own groups."""
    table, fixed = np.arange(tables).repeat(len(rows) // tables), []
    for basis in map(copy, hierarchy.likelihood.bases):
        if not basis.predictor.is_shared:
            basis.base, basis.columns = basis.base[rows], basis.columns[rows]
        fixed.append(basis)
    for own in (bases := list(map(copy, hierarchy.bases))):
        grouping = own.spread.grouping
        kept, index = np.unique(table * own.shape[0] + grouping.index[rows], return_inverse=True)
        own.spread = replace(own.spread, grouping=replace(grouping, index=index))
        own.shape, own.columns = (len(kept), own.shape[1]), own.columns[rows]
    start = replace(hierarchy.start, likelihood=replace(likelihood, bases=fixed))
    return replace(hierarchy, start=start, bases=bases)

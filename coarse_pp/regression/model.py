"""A regression as a PyMC model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from coarse_pp.distributions.coarse import Coarse
from coarse_pp.errors import DataError, listing
from coarse_pp.inference.names import variable_name
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.pymc_priors import add_priors
from coarse_pp.ops.families import FAMILIES
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.groups.hierarchy import GroupBasis, Hierarchy
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.specification import Regression

if TYPE_CHECKING:
    from coarse_pp.regression.result import RegressionFit


def model_of(fit: "RegressionFit") -> pm.Model:
    """Return the model that was fitted."""
    chosen, table = fit._chosen_priors, fit.uncertainty.table
    refuse_lost_priors(chosen)
    hierarchy = Hierarchy.of(fit.regression, table["estimate"][~table["free"]].to_dict(), chosen)
    priors = default_priors(hierarchy.start, set(chosen), hierarchy.bases).choose(chosen)
    return build_model(fit.regression, hierarchy, priors, fit.method == "mle")


def refuse_lost_priors(chosen: Mapping[str, object]) -> None:
    """Raise a `DataError` if a fit was loaded without its PyMC priors."""
    if lost := [name for name, dist in chosen.items() if dist is None]:
        raise DataError(
            f"A saved file cannot hold the PyMC prior of {listing(lost)}. Fit again for the model."
        )


def build_model(
    regression: Regression, hierarchy: Hierarchy, priors: Priors, flat: bool
) -> pm.Model:
    """Return the model with a variable for each free row of the summary, named as it is there."""
    dataset, bases, family = regression.dataset, hierarchy.likelihood.bases, regression.family
    window = dataset.window
    with pm.Model(coords={"row": regression.row_labels}, model=None) as model:
        variables = add_priors(priors, flat)
        mu, sigma, shape = (
            linear_predictor(basis, variables, name)
            for basis, name in zip(bases, ("mu", "log_sigma", "log_shape"), strict=True)
        )
        for at, basis in enumerate(hierarchy.bases):
            mu += _group_effects(basis, variables, regression.effect_names[at])
        if family.limit and np.isinf(bases[2].offset[0]):
            family = FAMILIES[family.limit]
        Coarse(
            "observed",
            family.to_pymc(mu, pt.exp(sigma), pt.exp(shape)),
            observed=dataset.observed,
            weights=None if np.all(dataset.weights == 1) else dataset.weights,
            truncation=None if window is None else (window.lower, window.upper),
            dims="row",
        )
    return model


def linear_predictor(
    basis: Basis, variables: Mapping[str, TensorVariable], name: str
) -> TensorVariable:
    """Return a predictor in terms of the model's variables. `name` goes into its data's names."""
    centred = basis.free_parameters(centred=True).names
    at_means = set(centred) <= variables.keys()
    names = basis.free_parameters(at_means).names
    if basis.predictor.positive:
        return pt.log(variables[names[0]]) if names else pt.as_tensor(basis.offset[0])
    offset = pm.Data(f"offset of {name}", basis.offset) if basis.offset.any() else pt.zeros(())
    if not names:
        return offset
    coefficients = pt.stack([variables[each] for each in names])
    matrix = basis.predictor.matrix[:, basis.free]
    if at_means and basis.means.any():
        matrix = matrix - basis.means
        intercept = coefficients[0] - coefficients @ basis.means
        pm.Deterministic(variable_name(str(basis.predictor.intercept)), intercept)
    return offset + pm.Data(f"design of {name}", np.ascontiguousarray(matrix)) @ coefficients


def cholesky_of(values: list, pairs: list[tuple[int, int]]) -> TensorVariable:
    """Return a Cholesky factor from its sds, then its partial correlations at (row, column)."""
    size = len(values) - len(pairs)
    rows = [[0.0] * size for _ in range(size)]
    left_over = values[:size]
    for (row, column), partial in zip(pairs, values[size:], strict=True):
        rows[row][column] = left_over[row] * partial
        left_over[row] = left_over[row] * pt.sqrt(1 - partial**2)
    return pt.stacklists(rows) + pt.diag(pt.stack(left_over))


def _group_effects(
    basis: GroupBasis, variables: Mapping[str, TensorVariable], name: str
) -> TensorVariable:
    """Add one grouping's effects in the non-centred form, and return what they add to mu."""
    spread, size = basis.spread, basis.shape[1]
    values = list(basis.parameters.natural(basis.parameters.shift))
    for at, key in zip(np.flatnonzero(basis.free), basis.free_parameters.names, strict=True):
        values[at] = variables[key]
    root = cholesky_of(values, spread.pairs)
    dims, model = (f"{name} level", f"{name} effect"), pm.modelcontext(None)
    model.add_coords({dims[0]: spread.grouping.levels, dims[1]: spread.grouping.design.names})
    uncentre = basis.uncentred(np.eye(size))
    effects = pm.Deterministic(
        name, pm.Normal(f"{name} score", dims=dims) @ root.T @ uncentre, dims=dims
    )
    covariance = uncentre.T @ root @ root.T @ uncentre
    sds = pt.sqrt(pt.diag(covariance))
    reported = [sds[at] for at in range(size)]
    reported += [covariance[i, j] / (sds[i] * sds[j]) for i, j in spread.pairs]
    for key, value, free in zip(spread.names, reported, basis.free, strict=True):
        if free and key not in variables:
            pm.Deterministic(variable_name(key), value)
    return (effects[spread.grouping.index] * spread.grouping.design.matrix).sum(axis=1)

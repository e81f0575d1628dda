"""A regression as a PyMC model."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from coarse_pp.errors import ConvergenceError, NoEstimateError
from coarse_pp.inference.names import variable_name
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.pymc_model import cholesky_of, observe, refuse_lost_priors
from coarse_pp.inference.pymc_priors import add_priors
from coarse_pp.ops.families import FAMILIES
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.groups.hierarchy import GroupBasis, Hierarchy
from coarse_pp.regression.large import merged, sampled
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.specification import Predictor, Regression

if TYPE_CHECKING:
    from coarse_pp.regression.result import RegressionFit


def model_of(fit: "RegressionFit") -> pm.Model:
    """Return the model that was fitted."""
    chosen, table = fit._chosen_priors, fit.uncertainty.table
    refuse_lost_priors(chosen)
    regression, fixed = fit.regression, table["estimate"][~table["free"]].to_dict()

    def placed(rows: Regression) -> tuple[Hierarchy, Priors]:
        hierarchy = Hierarchy.of(rows, fixed, chosen)
        priors = default_priors(hierarchy.start, set(chosen), hierarchy.bases)
        return hierarchy, priors.choose(chosen)

    if fit.priors and not regression.spreads:
        # A large table's default priors came from a sample, unless the search from there failed.
        with suppress(NoEstimateError, ConvergenceError):
            hierarchy, priors = placed(sampled(merged(regression)))
            if priors.describe() == fit.priors:
                return build_model(regression, hierarchy, priors, flat=False)
    return build_model(regression, *placed(regression), flat=fit.method == "mle")


def build_model(
    regression: Regression, hierarchy: Hierarchy, priors: Priors, flat: bool
) -> pm.Model:
    """Return the model with a variable for each free row of the summary, named as it is there."""
    dataset, bases, family = regression.dataset, hierarchy.likelihood.bases, regression.family
    window = dataset.window
    with pm.Model(coords={"row": regression.row_labels}, model=None) as model:
        variables = add_priors(priors, flat)
        names = "mu", "log_sigma", "log_shape"
        mu, sigma, shape = (
            linear_predictor(basis, variables, name, whole)
            for basis, name, whole in zip(bases, names, regression.predictors, strict=True)
        )
        for at, basis in enumerate(hierarchy.bases):
            mu += _group_effects(basis, variables, regression.effect_names[at])
        if family.limit and np.isinf(bases[2].offset[0]):
            family = FAMILIES[family.limit]
        dist = family.to_pymc(mu, pt.exp(sigma), pt.exp(shape))
        truncation = None if window is None else (window.lower, window.upper)
        observe(dist, dataset.observed, dataset.weights, truncation=truncation)
    return model


def linear_predictor(
    basis: Basis, variables: Mapping[str, TensorVariable], name: str, whole: Predictor | None = None
) -> TensorVariable:
    """Return a predictor in terms of the model's variables. `name` goes into its data's names.

    `whole` is the predictor for all rows, if the basis was made from only some.
    """
    centred = basis.free_parameters(centred=True).names
    at_means = set(centred) <= variables.keys()
    names = basis.free_parameters(at_means).names
    if basis.predictor.positive:
        return pt.log(variables[names[0]]) if names else pt.as_tensor(basis.offset[0])
    whole = whole or basis.predictor
    held = whole.offset if basis.free.all() else whole.offset + whole.matrix @ basis.held
    offset = pm.Data(f"offset of {name}", held) if held.any() else pt.zeros(())
    if not names:
        return offset
    coefficients = pt.stack([variables[each] for each in names])
    matrix = whole.matrix[:, basis.free]
    if at_means and basis.means.any():
        matrix = matrix - basis.means
        intercept = coefficients[0] - coefficients @ basis.means
        pm.Deterministic(variable_name(str(basis.predictor.intercept)), intercept)
    return offset + pm.Data(f"design of {name}", np.ascontiguousarray(matrix)) @ coefficients


def _group_effects(
    basis: GroupBasis, variables: Mapping[str, TensorVariable], name: str
) -> TensorVariable:
    """Add one grouping's effects in the non-centred form, and return what they add to mu."""
    spread, size, root = basis.spread, basis.size, cholesky_of(basis, variables)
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

"""The observed variable for convex polytopes under a multivariate normal."""

from functools import partial
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.tensor import TensorVariable

from coarse_pp.data.polytopes import Polytopes
from coarse_pp.data.types import Floats
from coarse_pp.distributions import arguments
from coarse_pp.distributions.multivariate import is_mv_normal, normals_of
from coarse_pp.distributions.variable import CoarseRV
from coarse_pp.distributions.weights import weighted
from coarse_pp.errors import DataError
from coarse_pp.ops.polytopes import PolytopeLogp, mass_for
from coarse_pp.ops.tensors import as_data, as_float64


def observe_polytopes(
    name: str,
    dist: TensorVariable,
    observed: Polytopes,
    weights: Any,
    dims: Any,
    points: int | None,
    model: pm.Model,
) -> TensorVariable:
    """Check the arguments of `Coarse` for polytopes, and add its variable to the model."""
    if not is_mv_normal(dist) or dist in model.root.basic_RVs:
        raise DataError("For polytopes, dist must be an unnamed pm.MvNormal.dist(mu, cov).")
    inside = observed.inner_points
    counts = arguments.read_weights(weights, len(observed))
    mean, cov = map(as_float64, *normals_of(dist))
    mass = mass_for(observed, mean, cov, points, None, counts)
    dims = arguments.read_dims(dims, name, len(observed), model, coordinate=inside.shape[1])

    # The model changes only from here on, so that a refused call can be repeated.
    weights = arguments.register_weights(weights, counts, name, model)
    arguments.register_dims(dims, inside.shape, model)
    dist = change_dist_size(dist, (len(observed),))
    inputs = [dist, weights, mean, cov]
    inner = [variable.type() for variable in inputs]
    op = CoarseRV(
        inputs=inner,
        outputs=[inner[0].astype("float64").copy()],
        extended_signature="(d),(),(d),(d,d)->(d)",
        log_mass=partial(_log_mass, PolytopeLogp(mass), inside),
    )
    # Each row is observed as a point that stands for its cell.
    values = as_data(inside, model.name_for(name))
    return model.register_rv(op(*inputs), name, observed=values, dims=dims)


def _log_mass(
    op: PolytopeLogp,
    inside: Floats,
    value: TensorVariable,
    dist: TensorVariable,
    weights: TensorVariable,
    mean: TensorVariable,
    cov: TensorVariable,
) -> TensorVariable:
    logp = arguments.require(
        op(mean, cov)[0],
        pt.eq(value, as_data(inside)),
        "Observed polytopes cannot be replaced. Build a new model for new cells.",
    )
    return weighted(logp, weights)

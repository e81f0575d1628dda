"""The observed variable for boxes under a multivariate normal, or a mixture of them."""

from functools import partial
from itertools import batched, chain
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.shape_utils import change_dist_size
from pytensor.compile import SharedVariable
from pytensor.tensor import TensorVariable

from coarse_pp.data.boxes import Boxes
from coarse_pp.distributions import arguments
from coarse_pp.distributions.multivariate import Normal, is_mv_mixture, is_mv_normal, normals_of
from coarse_pp.distributions.variable import CoarseRV
from coarse_pp.distributions.weights import weighted
from coarse_pp.errors import DataError
from coarse_pp.kernels.boxes.mass import check_covariance, check_points
from coarse_pp.ops.boxes import box_logp
from coarse_pp.ops.general.mixtures import is_mixture, mix, parts_of, side_by_side
from coarse_pp.ops.tensors import as_data, constant_value


def observe_boxes(
    name: str,
    dist: TensorVariable,
    observed: Any,
    weights: Any,
    dims: Any,
    points: int | None,
    model: pm.Model,
) -> TensorVariable:
    """Check the arguments of `Coarse` for boxes, and add its variable to the model."""
    if not (is_mv_normal(dist) or is_mv_mixture(dist)) or dist in model.root.basic_RVs:
        raise DataError(
            "For boxes, dist must be an unnamed pm.MvNormal.dist(mu, cov), "
            "or a pm.Mixture.dist of them."
        )
    boxes = _read_boxes(observed)
    rows, d = len(boxes), boxes.dimension
    check_points(points)
    normals = normals_of(dist)
    _check_parameters(dist, normals, rows, d)
    counts = arguments.read_weights(weights, rows)
    bounds = observed
    if not isinstance(observed, SharedVariable):
        bounds = as_data(np.asarray(boxes), model.name_for(name))
    dims = arguments.read_dims(dims, name, rows, model, coordinate=d, end=2)
    length = model.dim_lengths.get(dims[0], bounds.shape[0]) if dims else bounds.shape[0]

    # The model changes only from here on, so that a refused call can be repeated.
    weights = arguments.register_weights(weights, counts, name, model)
    arguments.register_dims(dims, [length, d, arguments.ENDS], model)
    # The parameters are inputs too, since PyMC may rewrite the draw in terms of its precision.
    dist = change_dist_size(dist, (length,))
    shares = parts_of(dist)[0] if is_mixture(dist) else pt.ones(1)
    inputs = [dist, weights, shares, *chain(*normals)]
    inner = [variable.type() for variable in inputs]
    op = CoarseRV(
        inputs=inner,
        outputs=[pt.stack([inner[0].astype("float64")] * 2, axis=-1)],
        extended_signature=f"(d),(),(k){',(d),(d,d)' * len(normals)}->(d,2)",
        log_mass=partial(_log_mass, d, points),
    )
    return model.register_rv(op(*inputs), name, observed=bounds, dims=dims)


def _read_boxes(observed: Any) -> Boxes:
    bounds = arguments.read_numbers(observed, "observed")
    if bounds.ndim != 3 or bounds.shape[2] != 2:
        raise DataError(
            "For a multivariate normal, observed must be cp.Boxes(lower, upper) or bounds of "
            f"the shape (n, d, 2), not of the shape {bounds.shape}."
        )
    return Boxes(bounds[..., 0], bounds[..., 1])


def _check_parameters(dist: TensorVariable, normals: list[Normal], rows: int, d: int) -> None:
    shape = dist.type.shape
    if shape[:-1] not in [(), (1,), (None,), (rows,)] or shape[-1] not in (None, d):
        raise DataError(
            f"There are {rows} boxes of {d} coordinates, but dist has the shape {shape}."
        )
    for _, cov in normals:
        if (known := constant_value(cov)) is not None:
            check_covariance(known)


def _log_mass(
    dimension: int,
    points: int | None,
    bounds: TensorVariable,
    dist: TensorVariable,
    weights: TensorVariable,
    shares: TensorVariable,
    *parameters: TensorVariable,
) -> TensorVariable:
    lower, upper = arguments.checked_ends(pt.specify_shape(bounds, (None, dimension, 2)), "Boxes")
    normals = list(batched(parameters, 2))
    masses = [box_logp(lower, upper, mean, cov, points=points) for mean, cov in normals]
    if len(masses) == 1:
        return weighted(masses[0], weights)
    # A valid normal has mass on every box, and the others must not carry on without an invalid one.
    each = side_by_side(masses)
    is_valid = (each > -np.inf).any(axis=0).all()
    return weighted(pt.switch(is_valid, mix(shares, each), -np.inf), weights)

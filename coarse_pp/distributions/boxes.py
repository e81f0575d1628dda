"""Boxes under a multivariate normal, or a mixture of them."""

from functools import partial
from itertools import batched, chain
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.tensor import TensorVariable

from coarse_pp.data.boxes import Boxes
from coarse_pp.distributions import arguments
from coarse_pp.distributions.multivariate import is_mv_mixture, is_mv_normal, normals_of
from coarse_pp.distributions.variable import Observation
from coarse_pp.errors import DataError
from coarse_pp.ops.boxes import box_logp, check_covariance, check_points
from coarse_pp.ops.general.mixtures import is_mixture, mix_components, parts_of, side_by_side
from coarse_pp.ops.tensors import as_data, constant_value


def read_boxes(
    dist: TensorVariable, observed: Any, points: int | None, model: pm.Model
) -> Observation:
    """Check boxes and their distribution."""
    if not (is_mv_normal(dist) or is_mv_mixture(dist)) or dist in model.root.basic_RVs:
        raise DataError(
            "For boxes, dist must be an unnamed pm.MvNormal.dist(mu, cov), "
            "or a pm.Mixture.dist of them."
        )
    bounds = arguments.read_numbers(observed, "observed")
    if bounds.ndim != 3 or bounds.shape[2] != 2:
        raise DataError(
            "For a multivariate normal, observed must be cp.Boxes(lower, upper) or bounds of "
            f"the shape (n, d, 2), not of the shape {bounds.shape}."
        )
    boxes = Boxes(bounds[..., 0], bounds[..., 1])
    value = observed if isinstance(observed, Variable) else as_data(np.asarray(boxes))
    (rows, d, _), shape = arguments.shape_of(value), dist.type.shape
    check_points(points)
    normals = normals_of(dist)
    if shape[:-1] not in [(), (1,), (None,), (rows,)] or shape[-1] not in (None, d):
        raise DataError(
            f"There are {rows} boxes of {d} coordinates, but dist has the shape {shape}."
        )
    for _, cov in normals:
        if (known := constant_value(cov)) is not None:
            check_covariance(known)
    # The parameters are inputs too, since PyMC may rewrite the draw in terms of its precision.
    inputs = [parts_of(dist)[0] if is_mixture(dist) else pt.ones(1), *chain(*normals)]
    signature = f"(d),(),(k){',(d),(d,d)' * len(normals)}"
    log_mass = partial(_log_mass, d, points)
    return Observation(value, (rows,), {"coordinate": d, "end": 2}, log_mass, inputs, signature)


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
        return masses[0]
    # A valid normal has mass on every box, and the others must not carry on without an invalid one.
    each = side_by_side(masses)
    is_valid = (each > -np.inf).any(axis=0).all()
    return pt.switch(is_valid, mix_components(shares, each), -np.inf)

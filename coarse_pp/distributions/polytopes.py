"""Convex polytopes under a multivariate normal."""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from coarse_pp.data.polytopes import Polytopes
from coarse_pp.data.types import Floats
from coarse_pp.distributions import arguments
from coarse_pp.distributions.multivariate import is_mv_normal, normals_of
from coarse_pp.distributions.variable import Observation
from coarse_pp.errors import DataError
from coarse_pp.ops.polytopes import PolytopeLogp, mass_for
from coarse_pp.ops.tensors import as_data, as_float64


def read_polytopes(
    dist: TensorVariable, cells: Polytopes, weights: Any, points: int | None, model: pm.Model
) -> Observation:
    """Check polytopes and their distribution."""
    if not is_mv_normal(dist) or dist in model.root.basic_RVs:
        raise DataError("For polytopes, dist must be an unnamed pm.MvNormal.dist(mu, cov).")
    # Each row is observed as a point that stands for its cell.
    inside, shape = cells.inner_points, (len(cells),)
    counts = np.broadcast_to(arguments.read_tensor_weights(weights, shape), shape)
    inputs = list(map(as_float64, *normals_of(dist)))
    op = PolytopeLogp(mass_for(cells, inputs[0], inputs[1], points, None, counts))
    axes, log_mass = {"coordinate": cells.dimension}, partial(_log_mass, op, inside)
    return Observation(as_data(inside), shape, axes, log_mass, inputs, "(d),(),(d),(d,d)")


def _log_mass(
    op: PolytopeLogp,
    inside: Floats,
    value: TensorVariable,
    dist: TensorVariable,
    weights: TensorVariable,
    mean: TensorVariable,
    cov: TensorVariable,
) -> TensorVariable:
    why = "Observed polytopes cannot be replaced. Build a new model for new cells."
    return arguments.require(op(mean, cov)[0], pt.eq(value, as_data(inside)), why)

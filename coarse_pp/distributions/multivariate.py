"""Reading the parameters of a multivariate normal, or of a mixture of them."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable

from coarse_pp.distributions.arguments import shape_of
from coarse_pp.errors import DataError
from coarse_pp.ops.general.graphs import op_of
from coarse_pp.ops.general.mixtures import is_mixture, parts_of

type Normal = tuple[TensorVariable, TensorVariable]


def is_mv_normal(dist: Any) -> bool:
    """Whether `dist` comes straight from ``pm.MvNormal``."""
    return isinstance(dist, TensorVariable) and type(op_of(dist)) is pm.MvNormal.rv_type


def is_mv_mixture(dist: Any) -> bool:
    """Whether `dist` is a mixture of multivariate normals alone."""
    return is_mixture(dist) and all(map(is_mv_normal, parts_of(dist)[1]))


def normals_of(dist: TensorVariable) -> list[Normal]:
    """Return the mean and the (d, d) covariance of a normal, or of each one in a mixture."""
    shares, components = parts_of(dist) if is_mixture(dist) else (None, [dist])
    normals = [each.owner.op.dist_params(each.owner) for each in components]
    if shares is not None and len(normals) == 1:
        [(means, covs)] = normals
        normals = [(_pick(means, k, -2), _pick(covs, k, -3)) for k in range(shape_of(shares)[-1])]
    if not all(all(cov.broadcastable[:-2]) for _, cov in normals):
        raise DataError("All the rows must share one covariance, of the shape (d, d).")
    return [(mean, cov.squeeze(tuple(range(cov.ndim - 2)))) for mean, cov in normals]


def _pick(batch: TensorVariable, component: int, axis: int) -> TensorVariable:
    return pt.moveaxis(batch, axis, 0)[0 if batch.broadcastable[axis] else component]

"""The observed variable for sets of labels.

Its value is one whole number a row, so that memory follows the sets. Below k, that is the position
of a label; from k on, it is one of the distinct larger sets.
"""

from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.special import Softmax

from coarse_pp.data.labels import LabelSets
from coarse_pp.distributions import arguments
from coarse_pp.distributions.variable import CoarseRV
from coarse_pp.distributions.weights import weighted
from coarse_pp.errors import DataError
from coarse_pp.ops.general.graphs import op_of, with_rows
from coarse_pp.ops.sets import SetLogp, check_shape
from coarse_pp.ops.tensors import as_data


def is_categorical(dist: Any) -> bool:
    """Whether `dist` is a Categorical, as PyMC's ordered distributions also are."""
    return isinstance(dist, TensorVariable) and type(op_of(dist)) is pm.Categorical.rv_type


def observe_labels(
    name: str, dist: TensorVariable, sets: LabelSets, weights: Any, dims: Any, model: pm.Model
) -> TensorVariable:
    """Check the arguments of `Coarse` for sets of labels, and add its variable to the model."""
    if not is_categorical(dist):
        raise DataError("For sets of labels, dist must be pm.Categorical.dist(p=) or (logit_p=).")
    rows = len(sets)
    arguments.check_dist(dist, rows, model)
    check_shape(_probabilities(dist), sets, "dist")
    counts = arguments.read_weights(weights, rows)
    dims = arguments.read_dims(dims, name, rows, model)
    starts, members, codes = _encode(sets)

    # The model changes only from here on, so that a refused call can be repeated.
    weights = arguments.register_weights(weights, counts, name, model)
    arguments.register_dims(dims, [rows], model)
    # Following the dimension lets new rows be predicted after pm.set_data.
    length = model.dim_lengths[dims[0]] if dims else rows
    dist = with_rows(dist, length, model.root.basic_RVs)
    inputs = [dist, weights, as_data(starts), as_data(members)]
    inner = [variable.type() for variable in inputs]
    op = CoarseRV(
        inputs=inner,
        outputs=[inner[0].copy()],
        extended_signature="(),(),(s),(m)->()",
        log_mass=partial(_log_mass, len(sets.labels)),
    )
    observed = as_data(codes, model.name_for(name))
    return model.register_rv(op(*inputs), name, observed=observed, dims=dims)


def _encode(sets: LabelSets) -> tuple[NDArray, NDArray, NDArray]:
    """Return a table of each label alone and then the larger sets, and each row's place in it."""
    k, (distinct, _, which) = len(sets.labels), sets.merged()
    is_larger = distinct.sizes > 1
    larger = distinct[is_larger]
    places = np.where(
        is_larger, k + np.cumsum(is_larger) - 1, distinct.members[distinct.starts[:-1]]
    )
    starts = np.append(np.arange(k), k + larger.starts)
    return starts, np.append(np.arange(k), larger.members), places[which]


def _probabilities(dist: TensorVariable) -> TensorVariable:
    return dist.owner.op.dist_params(dist.owner)[0]


def _logits(p: TensorVariable) -> TensorVariable | None:
    """Return the logits that `p` is the softmax of, which survive where `p` underflows."""
    op = op_of(p)
    if isinstance(op, DimShuffle) and op.is_left_expand_dims:
        return _logits(p.owner.inputs[0])
    if isinstance(op, Softmax) and op.axis in [(-1,), (p.ndim - 1,)]:
        return p.owner.inputs[0]
    return None


def _log_mass(
    labels: int,
    codes: TensorVariable,
    dist: TensorVariable,
    weights: TensorVariable,
    starts: TensorVariable,
    members: TensorVariable,
) -> TensorVariable:
    p = _probabilities(dist)
    if (logits := _logits(p)) is not None:
        logp = SetLogp(labels, is_logits=True)(starts, members, codes, logits)
    else:
        logp = SetLogp(labels, is_logits=False)(starts, members, codes, p)
        sums_to_one = pt.isclose(p.sum(axis=-1), 1)
        logp = check_parameters(logp, p >= 0, sums_to_one, msg="p >= 0, sum(p) = 1")
    return weighted(logp, weights)

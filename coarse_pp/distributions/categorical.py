"""Sets of labels under a Categorical.

The observed value is one whole number a row, so that memory follows the sets. Below k, that is the
position of a label; from k on, it is one of the distinct larger sets.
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
from coarse_pp.distributions.variable import Observation
from coarse_pp.errors import DataError
from coarse_pp.ops.general.graphs import op_of
from coarse_pp.ops.sets import SetLogp, check_shape
from coarse_pp.ops.tensors import as_data


def is_categorical_dist(dist: Any) -> bool:
    """Whether `dist` is a Categorical, as PyMC's ordered distributions also are."""
    return isinstance(dist, TensorVariable) and type(op_of(dist)) is pm.Categorical.rv_type


def read_labels(dist: TensorVariable, sets: LabelSets, model: pm.Model) -> Observation:
    """Check sets of labels and their distribution."""
    if not is_categorical_dist(dist):
        raise DataError("For sets of labels, dist must be pm.Categorical.dist(p=) or (logit_p=).")
    arguments.check_dist(dist, sets.shape, model)
    check_shape(_probabilities(dist), sets, "dist")
    *table, codes = map(as_data, _encode(sets))
    log_mass = partial(_log_mass, len(sets.labels))
    return Observation(codes, sets.shape, {}, log_mass, table, "(),(),(s),(m)", sets=sets)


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
    return logp

"""PyMC's distributions as candidates."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.pytensorf import constant_fold
from pytensor.compile import Mode
from pytensor.graph.replace import clone_replace
from pytensor.graph.traversal import explicit_graph_inputs, graph_inputs
from pytensor.tensor import TensorVariable
from pytensor.tensor.sharedvar import TensorSharedVariable

from coarse_pp.data.types import Floats
from coarse_pp.distributions.categorical import is_categorical_dist
from coarse_pp.distributions.multivariate import is_mv_mixture, is_mv_normal, normals_of
from coarse_pp.errors import DataError
from coarse_pp.mixtures.law import GaussianMixture
from coarse_pp.mixtures.tournament.univariate import MassFunction
from coarse_pp.ops.general.graphs import own_draws, recognise
from coarse_pp.ops.general.mass import has_atoms, log_mass
from coarse_pp.ops.general.mixtures import is_mixture, parts_of
from coarse_pp.ops.general.tails import is_discrete


def of_pymc(dist: TensorVariable) -> MassFunction | GaussianMixture:
    """Return the distribution at its parameters' present values."""
    if dist.ndim == 1 and (is_mv_normal(dist) or is_mv_mixture(dist)):
        shares = _values(parts_of(dist)[0])[0] if is_mixture(dist) else np.ones(1)
        means, covariances = zip(*(_values(*each) for each in normals_of(dist)), strict=True)
        return GaussianMixture(shares, np.array(means), np.array(covariances))
    if dist.ndim or not own_draws(dist):
        raise DataError("it must be a distribution of one number, pm.MvNormal or a mixture.")
    if has_atoms(dist):
        raise DataError(
            "it has both a density and single values with a probability. For censored data, give "
            "the distribution before censoring, and the limits as coarsening=."
        )
    if known := recognise(dist):
        op, parameters = known[0], _values(*known[1])
        return MassFunction(lambda *ends: op.evaluate(*ends, *parameters)[0], op.discrete)
    ends = pt.dvector(), pt.dvector()
    _require_known(masses := log_mass(dist, *ends), *ends)
    # Numba would take far longer to compile the graph than NumPy takes to run it.
    return MassFunction(
        pytensor.function(ends, masses, mode=Mode("py", "merge")), is_discrete(dist)
    )


def probabilities_of(dist: TensorVariable) -> Floats | None:
    """Return the probabilities of one Categorical, or None for any other distribution."""
    is_one = is_categorical_dist(dist) and not dist.ndim
    return _values(dist.owner.op.dist_params(dist.owner)[0])[0] if is_one else None


def _values(*parameters: Any) -> list[Floats]:
    """Work out parameters by folding their constants, which compiles nothing."""
    tensors = list(map(pt.as_tensor, parameters))
    for tensor in tensors:
        _require_known(tensor)
    data = [each for each in graph_inputs(tensors) if isinstance(each, TensorSharedVariable)]
    held = clone_replace(tensors, {each: pt.constant(each.get_value()) for each in data})
    return [np.array(each, float) for each in constant_fold(held)]


def _require_known(tensor: TensorVariable, *inputs: TensorVariable) -> None:
    if own_draws(tensor) or set(explicit_graph_inputs([tensor])) - set(inputs):
        raise DataError("its parameters must be numbers, not random or symbolic variables.")

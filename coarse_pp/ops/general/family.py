"""A PyMC random variable for a family of numbers that is known only by its masses."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.distributions.shape_utils import implicit_size_from_params, rv_size_is_none
from pymc.logprob.abstract import _logccdf, _logcdf, _logprob
from pymc.pytensorf import normalize_rng_param
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable
from pytensor.tensor.random.utils import normalize_size_param

from coarse_pp.data.types import FOREVER
from coarse_pp.ops.base import is_used
from coarse_pp.ops.family import FamilyLogp, FamilyQuantile
from coarse_pp.ops.tensors import as_float64

# Of a value, the step of the difference that gives its log density's slope.
STEP = 1e-6


class IntervalsLogp(FamilyLogp):
    """The op of a `Univariate`, whose intervals may have ends that depend on parameters."""

    def pullback(self, inputs: Sequence[Any], outputs: Sequence[Any], cotangents: Any) -> list:
        """Add the slopes in the ends: the density there, or half an exact value's own slope."""
        gradients = super().pullback(inputs, outputs, cotangents)
        if self.family.discrete or any(map(is_used, cotangents[1:])):
            return gradients
        lower, upper, *values = inputs

        def density(at: TensorVariable) -> TensorVariable:
            return self(at, at, *values)[0]

        step = STEP * pt.switch(pt.eq(lower, 0), 1, pt.abs(lower))
        own = (density(lower + step) - density(lower - step)) / (4 * step)
        for at, side in enumerate([-1, 1]):
            slope = pt.switch(
                pt.eq(lower, upper), own, side * pt.exp(density(inputs[at]) - outputs[0])
            )
            gradients[at] = cotangents[0] * pt.switch(pt.isnan(slope) | pt.isinf(slope), 0, slope)
        return gradients


class FamilyRV(pm.SymbolicRandomVariable):
    """Draws from a `Univariate`, by its quantiles. One that never fails is infinite."""

    def __init__(self, *args: Any, family: Any, logp: Callable, **rest: Any) -> None:
        self.logp, self.family, name = logp, family, family.name
        # PyMC's documented attribute for the name that a printed model shows.
        self._print_name = (name, "\\operatorname{" + name.replace("_", "\\_") + "}")
        super().__init__(*args, **rest)

    def rv_op(self, *values: Any, size: Any = None, rng: Any = None) -> TensorVariable:
        """Build the variable again, as PyMC does to change its size."""
        return family_variable(self.family, self.logp, values, size, rng)


def family_variable(
    family: Any, logp: Callable, values: Sequence[Any], size: Any = None, rng: Any = None
) -> TensorVariable:
    """Return the unnamed distribution of a family, given an op of its ends and its parameters."""
    values = list(map(as_float64, values))
    size = normalize_size_param(size)
    if rv_size_is_none(size):
        size = implicit_size_from_params(*values, ndims_params=[0] * len(values))
    inputs = [normalize_rng_param(rng), size, *values]
    # One tensor may serve as two parameters.
    inner = [inputs[0].type(), size, *(each.type() for each in values)]
    next_rng, shares = pt.random.uniform(size=size, rng=inner[0], return_next_rng=True)
    draws = FamilyQuantile(family)(shares, *inner[2:])
    return FamilyRV(
        inputs=inner,
        outputs=[next_rng, draws.astype("int64") if family.discrete else draws],
        extended_signature=f"[rng],[size]{',()' * len(values)}->[rng],()",
        family=family,
        logp=logp,
    )(*inputs)


# PyMC's documented dispatchers. The inputs are the generator, the size and the parameters.
@_logprob.register(FamilyRV)
def _log_density(op: FamilyRV, values: Sequence[Any], *inputs: Any, **kwargs: Any) -> Any:
    return op.logp(values[0], values[0], *inputs[2:])[0]


@_logcdf.register(FamilyRV)
def _log_below(op: FamilyRV, value: Any, *inputs: Any, **kwargs: Any) -> Any:
    return op.logp(-np.inf, value, *inputs[2:])[0]


@_logccdf.register(FamilyRV)
def _log_above(op: FamilyRV, value: Any, *inputs: Any, **kwargs: Any) -> Any:
    return op.logp(value + int(op.family.discrete), np.inf, *inputs[2:])[0]


@_support_point.register(FamilyRV)
def _typical(op: FamilyRV, variable: TensorVariable, *inputs: Any) -> Any:
    """Return the median of the finite values."""
    finite = pt.exp(op.logp(-np.inf, FOREVER, *inputs[2:])[0])
    median = disconnected_grad(FamilyQuantile(op.family)(finite / 2, *inputs[2:]))
    return pt.full_like(variable, median)

"""The random variable behind `Coarse`, whatever the kind of set."""

from collections.abc import Callable, Sequence
from typing import Any

import pymc as pm
from pymc.logprob.abstract import _logprob
from pytensor.graph.basic import Apply
from pytensor.tensor import TensorVariable


class CoarseRV(pm.SymbolicRandomVariable):
    """Draws of the true values, from the distribution that is its first input.

    `log_mass` takes the observed value and all the inputs, and gives each row's log-likelihood.
    """

    # PyMC's documented attribute for the name that a printed model shows.
    _print_name = ("Coarse", "\\operatorname{Coarse}")

    def __init__(self, *args: Any, log_mass: Callable[..., TensorVariable], **kwargs: Any) -> None:
        self.log_mass = log_mass
        super().__init__(*args, **kwargs)

    def __eq__(self, other: Any) -> bool:
        """Tell apart variables that draw alike but differ in their cells, labels or points."""
        return super().__eq__(other) and self.log_mass is other.log_mass

    __hash__ = pm.SymbolicRandomVariable.__hash__

    def dist_params(self, node: Apply) -> list[TensorVariable]:
        """Return the inputs that a printed model shows."""
        return node.inputs[:1]


# PyMC's documented dispatcher for new densities. A `pm.Distribution.logp` is not given the op.
@_logprob.register(CoarseRV)
def _coarse_logp(
    op: CoarseRV, values: Sequence[TensorVariable], *inputs: TensorVariable, **kwargs: Any
) -> TensorVariable:
    return op.log_mass(*values, *inputs)

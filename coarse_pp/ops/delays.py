"""The delay kernel as a PyTensor op, over an interval op or over any family's masses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable

from coarse_pp.errors import DataError
from coarse_pp.kernels.delays import TOLERANCE, integrate
from coarse_pp.kernels.interval import Recipe, family_kernel
from coarse_pp.kernels.jit import helper
from coarse_pp.ops.base import KernelOp, is_used
from coarse_pp.ops.family import FamilyLogp
from coarse_pp.ops.interval import IntervalLogp, op_and_parameters
from coarse_pp.ops.tensors import as_float64

# A density from an interval that reaches this share of its value either way is about this accurate.
NARROW, ROUGH_TOLERANCE = 1e-5, 1e-8


def delay_logp(
    family: str,
    exposure_lower: Any,
    exposure_upper: Any,
    onset_lower: Any,
    onset_upper: Any,
    mu: Any,
    sigma: Any = None,
    shape: Any = None,
    *,
    growth: Any = 0.0,
) -> TensorVariable:
    """Return log P(onset_lower < exposure + delay <= onset_upper), element by element.

    The exposure lies in its own window, independently of the delay. All tensor arguments broadcast
    against each other.

    Parameters
    ----------
    family : str
        The delay's distribution: any continuous family of `interval_logp`.
    exposure_lower, exposure_upper : tensor_like
        Finite ends. Equal ends are a known time.
    onset_lower, onset_upper : tensor_like
        Ends on the same calendar. An open end is infinite or NaN. Equal ends are a known time, and
        give its log density.
    mu, sigma, shape : tensor_like
        As in `interval_logp`.
    growth : tensor_like
        The exposure's density in its window goes as ``exp(growth * time)``. At 0 it is uniform.

    Returns
    -------
    TensorVariable
        The log masses, in float64: -inf where a parameter or a window is invalid, or `growth` times
        the exposure's width is beyond 500. They have first derivatives in `mu`, `sigma` and
        `shape`. Asking for any other derivative raises.

    Examples
    --------
    >>> cp.ops.delay_logp("lognormal", 0, 1, [5, 1], [6, 2], mu=1.5, sigma=0.4).eval().round(3)
    array([-1.656, -5.169])
    """
    op, parameters = op_and_parameters(family, mu, sigma, shape)
    if op.discrete:
        raise DataError(f"A delay is a length of time, but the {family} family has only counts.")
    windows = exposure_lower, exposure_upper, onset_lower, onset_upper, growth
    return DelayLogp(op)(*windows, *parameters)[0]


def delay_masses(family: Any, windows: NDArray, values: Sequence[Any]) -> NDArray:
    """Return the log masses and slopes of rows of windows, under a `Univariate`, with no graph."""
    support, values = (float(family.floor), float(family.ceiling)), list(map(np.asarray, values))
    masses, tolerance = _family_masses, TOLERANCE
    if np.any(family.timing.is_strained(values[: len(family.timing.parameters)])):
        masses, tolerance = _without_densities, ROUGH_TOLERANCE
    return integrate(masses, (family, values), windows, support, len(values), tolerance)


@dataclass(frozen=True)
class _Intervals:
    lower: NDArray
    upper: NDArray


def _family_masses(model: tuple, lower: NDArray, upper: NDArray, rows: NDArray) -> NDArray:
    family, values = model
    own = [each[rows] if each.size > 1 else each for each in values]
    return np.ascontiguousarray(family.masses(_Intervals(lower, upper), own))


def _without_densities(model: tuple, lower: NDArray, upper: NDArray, rows: NDArray) -> NDArray:
    """Take densities from narrow intervals. A strained family's own carry a penalty."""
    reach = np.where(lower == upper, NARROW * np.abs(lower), 0)
    found = _family_masses(model, lower - reach, upper + reach, rows)
    found[0] -= np.log(np.where(reach > 0, 2 * reach, 1))
    return found


class FamilyDelayLogp(FamilyLogp):
    """Maps the four ends, the growth and a `Univariate`'s parameters to the log mass and slopes."""

    def __init__(self, family: Any, sets: Callable = np.column_stack) -> None:
        super().__init__(family, sets)

    def outputs(self, columns: list[NDArray], values: list[NDArray]) -> Any:
        """Integrate the family's masses."""
        return delay_masses(self.family, self.sets(columns), values)


@dataclass(eq=False, repr=False)
class DelayLogp(KernelOp):
    """Maps the four ends, the growth, mu, sigma and the shape to the log mass and three slopes."""

    __props__ = ("op",)

    op: IntervalLogp

    def make_node(self, *arguments: Any) -> Apply:
        """Broadcast the inputs to one shape, which the outputs have too."""
        inputs = pt.broadcast_arrays(*map(as_float64, arguments))
        return self.node(inputs, [inputs[0].type() for _ in range(4)])

    def evaluator(self, node: Apply) -> Callable:
        """Return the function that computes a node's outputs."""
        masses, floor = _kernel_masses(self.op.recipe), 0.0 if self.op.log_scale else -np.inf

        def evaluate_delays(*inputs: NDArray) -> tuple[NDArray, ...]:
            size = inputs[0].shape
            early, late, opens, closes, growth, mu, sigma, shape = inputs
            windows = np.column_stack(
                (early.ravel(), late.ravel(), opens.ravel(), closes.ravel(), growth.ravel())
            )
            values = np.stack((mu.ravel(), sigma.ravel(), shape.ravel()))
            if values.shape[1] != len(windows):
                raise ValueError("The windows and the parameters have different shapes.")
            out = integrate(
                masses, values, np.ascontiguousarray(windows), (floor, np.inf), 3, TOLERANCE
            )
            a, b, c, d = out[0], out[1], out[2], out[3]
            return a.reshape(size), b.reshape(size), c.reshape(size), d.reshape(size)

        return evaluate_delays

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give each output the shape of the inputs."""
        return [shapes[0]] * 4

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Apply the chain rule to the slopes that the node already has."""
        if any(map(is_used, cotangents[1:])):
            return self.refuse(inputs, "delay_logp has no second derivatives.")
        why = "delay_logp has no derivatives in its windows or its growth rate."
        return self.refuse(inputs[:5], why) + [cotangents[0] * each for each in outputs[1:]]


@cache
def _kernel_masses(recipe: Recipe) -> Callable:
    fill = family_kernel(recipe)

    @helper
    def masses(values: NDArray, lower: NDArray, upper: NDArray, rows: NDArray) -> NDArray:
        out = np.empty((4, len(rows)))
        fill(lower, upper, values[0][rows], values[1][rows], values[2][rows], out)
        return out

    return masses

"""The set kernel as a PyTensor op: shapes and the chain rule."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Variable
from pytensor.tensor import TensorVariable
from scipy.special import softmax

from coarse_pp.data.labels import LabelSets
from coarse_pp.errors import DataError
from coarse_pp.kernels.jit import helper
from coarse_pp.kernels.runs import run_spread, run_sums
from coarse_pp.kernels.sets import set_log_mass, set_mass, spread, spread_rows
from coarse_pp.ops.base import KernelOp
from coarse_pp.ops.tensors import as_data, as_float64


def set_logp(observed: Any, logits: Any = None, p: Any = None) -> TensorVariable:
    """Return the log of the probability on each row's set of labels.

    Give either `logits` or `p`, in the shape (k,) for all rows or (n, k), with the labels in the
    order of ``observed.labels``. Where the rows share them, a repeated set is computed once.

    Parameters
    ----------
    observed : LabelSets
        The sets, or anything that `LabelSets` takes.
    logits : tensor_like, optional
        Their softmax gives the probabilities. They may be of any size, or -inf.
    p : tensor_like, optional
        The probabilities, which may hold zeros. They are summed as given, not rescaled.

    Returns
    -------
    TensorVariable
        The n log masses, in float64, with exact derivatives of any order. A set with no mass has
        -inf, and adds nothing to them.

    Examples
    --------
    >>> cp.ops.set_logp(cp.LabelSets([["a", "b"], "c"]), logits=[0, 0, -1000]).eval().round(3)
    array([    0.   , -1000.693])
    """
    if (logits is None) == (p is None):
        raise DataError("Give either logits or p.")
    sets = observed if isinstance(observed, LabelSets) else LabelSets(observed)
    values = as_float64(p if logits is None else logits)
    check_shape(values, sets, "p" if logits is None else "logits")
    distinct, _, which = sets.merged()
    table = map(as_data, (distinct.starts, distinct.members, which))
    return SetLogp(len(sets.labels), logits is not None)(*table, values)


def check_shape(values: TensorVariable, sets: LabelSets, what: str) -> None:
    """Refuse probabilities or logits that are known not to fit the sets."""
    shape, n, k = values.type.shape, len(sets), len(sets.labels)
    if len(shape) not in (1, 2) or shape[:-1] not in [(), (1,), (None,), (n,)]:
        raise DataError(f"{what} must have the shape ({k},) or ({n}, {k}), not {shape}.")
    if shape[-1] not in (None, k):
        raise DataError(
            f"{what} is for {shape[-1]} labels, but the sets have {k}. "
            "List every label, in order, with LabelSets(sets, labels=...)."
        )


class _SetOp(KernelOp):
    """Takes a table of sets as (starts, members), which set each row is, and p or the logits."""

    __props__ = ("labels", "is_logits")

    def __init__(self, labels: int, is_logits: bool = True) -> None:
        self.labels, self.is_logits = labels, is_logits

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Say that the sets have no gradient."""
        return [[k >= 3] for k in range(len(node.inputs))]


class SetLogp(_SetOp):
    """Gives each row's log mass.

    On arrays, set i is ``members[starts[i]:starts[i + 1]]``, and p or the logits have the shape
    (1, labels) or (sets, labels).
    """

    # Probabilities summed over each set, and the transpose of that, from sets to labels.
    mass, spread = staticmethod(set_mass), staticmethod(spread)
    # The same two for sets that are runs of neighbouring labels, at a cost free of their length.
    run_mass, run_spread = staticmethod(run_sums), staticmethod(run_spread)

    @property
    def evaluate(self) -> Callable[..., tuple[NDArray, NDArray]]:
        """Maps (starts, members, values[, weights]) to the log masses and a gradient.

        The gradient is that of their weighted sum, and has the shape of the values.
        """
        return set_log_mass if self.is_logits else _log_mass_of_p

    def hessian(self, starts: NDArray, members: NDArray, values: NDArray) -> NDArray:
        """Return each set's second derivatives in its values, shaped (sets, labels, labels)."""
        rows = np.broadcast_to(values, (len(starts) - 1, self.labels)).copy()
        slopes = self.evaluate(starts, members, rows)[1][:, :, None]
        found = -slopes * slopes.mT
        if self.is_logits:  # The labels' covariance given the set, less that without it.
            cross = slopes * np.nan_to_num(softmax(values, axis=1))[:, None]
            found += slopes * np.eye(self.labels) - cross - cross.mT
        return found

    def make_node(self, starts: Any, members: Any, which: Any, values: Any) -> Apply:
        """Give shared probabilities a row of their own."""
        table = [pt.as_tensor(indices).astype("int64") for indices in (starts, members, which)]
        inputs = [*table, pt.atleast_2d(as_float64(values))]
        return self.node(inputs, [pt.tensor(dtype="float64", shape=table[2].type.shape)])

    def evaluator(self, node: Apply) -> Callable:
        """Return the function that computes the log masses."""
        labels, is_logits, evaluate = self.labels, self.is_logits, self.evaluate

        def evaluate_sets(
            starts: NDArray, members: NDArray, which: NDArray, values: NDArray
        ) -> NDArray:
            starts, members, values = _arrange(starts, members, which, values, labels)
            if is_logits:
                logs = evaluate(starts, members, values, np.zeros(len(starts) - 1))[0]
            else:
                logs = _log(set_mass(starts, members, values))
            return logs[which] if len(values) == 1 else logs

        return evaluate_sets

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give the output the shape of the rows."""
        return [shapes[2]]

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Leave the sum to a second op, so that no array of rows by labels is needed for it."""
        gradient = SetLogpPullback(*self._props())(*inputs, cotangents[0])
        return [*(DisconnectedType()() for _ in range(3)), gradient]


class SetLogpPullback(_SetOp):
    """Gives the gradient of a weighted sum of the rows' log masses."""

    def make_node(self, *inputs: Any) -> Apply:
        """Take the inputs of `SetLogp`, and then the weights."""
        return self.node([*inputs[:4], as_float64(inputs[4])], [inputs[3].type()])

    def evaluator(self, node: Apply) -> Callable:
        """Return the function that computes the gradient."""
        labels, evaluate = self.labels, SetLogp(*self._props()).evaluate

        def pull_back_sets(
            starts: NDArray, members: NDArray, which: NDArray, values: NDArray, weights: NDArray
        ) -> NDArray:
            starts, members, values = _arrange(starts, members, which, values, labels)
            if len(values) == 1:
                totals = np.bincount(which, weights, len(starts) - 1).astype(np.float64)
            else:
                totals = weights.copy()
            return evaluate(starts, members, values, totals)[1]

        return pull_back_sets

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give the output the shape of the probabilities."""
        return [shapes[3]]

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Multiply by `SetLogp.hessian` without forming it, from each set's own gradient."""
        starts, members, which, values, weights = map(pt.as_tensor, inputs)
        is_shared, sets = values.broadcastable[0], which
        if is_shared:
            sets = _positions(starts[1:])
            weights = pt.zeros_like(sets, "float64")[which].inc(weights)
        row = pt.minimum(_positions(sets), values.shape[0] - 1)
        slopes = self(starts, members, sets, values[row], pt.ones_like(weights))
        step = cotangents[0][row]
        along = (slopes * step).sum(axis=1, keepdims=True)
        bend = -slopes * along
        if self.is_logits:
            p = pt.nan_to_num(pt.special.softmax(values, axis=1))[row]
            bend += slopes * (step - (p * step).sum(axis=1, keepdims=True)) - p * along
        d_values = pt.zeros_like(values)[row].inc(weights[:, None] * bend)
        d_weights = along[which, 0] if is_shared else along[:, 0]
        return [*(DisconnectedType()() for _ in range(3)), d_values, d_weights]


def _positions(vector: TensorVariable) -> TensorVariable:
    """Number a vector's entries. JAX takes `arange` only of a constant."""
    return pt.ones_like(vector).cumsum() - 1


@helper
def _log(mass: NDArray) -> NDArray:
    return np.where(mass <= 0, -np.inf, np.log(np.where(mass <= 0, 1.0, mass)))


@helper
def _log_mass_of_p(
    starts: NDArray, members: NDArray, p: NDArray, weights: NDArray | float = 1.0
) -> tuple[NDArray, NDArray]:
    mass = set_mass(starts, members, p)
    slopes = weights / np.where(mass <= 0, np.inf, mass)
    return _log(mass), spread_rows(starts, members, slopes, p.shape[0], p.shape[1])


@helper
def _arrange(
    starts: NDArray, members: NDArray, which: NDArray, values: NDArray, labels: int
) -> tuple[NDArray, NDArray, NDArray]:
    """Return the kernel's inputs: the table of sets if the values are shared, or a set a row."""
    if values.shape[1] != labels:
        raise ValueError("p or the logits must have one column for each of the sets' labels.")
    if len(values) != 1 and len(values) != len(which):
        raise ValueError("p or the logits must have one row, or one for each set.")
    if len(which) and (which.min() < 0 or which.max() >= len(starts) - 1):
        raise ValueError("A row's value is not the number of a set.")
    # Copies are writable and contiguous, whatever came in, so each kernel compiles once.
    if len(values) == 1:
        return starts.copy(), members.copy(), values.copy()
    own_starts = np.zeros(len(which) + 1, np.int64)
    for i, row in enumerate(which):
        own_starts[i + 1] = own_starts[i] + starts[row + 1] - starts[row]
    own = np.empty(own_starts[-1], np.int64)
    for i, row in enumerate(which):
        for at in range(starts[row + 1] - starts[row]):
            own[own_starts[i] + at] = members[starts[row] + at]
    return own_starts, own, values.copy()

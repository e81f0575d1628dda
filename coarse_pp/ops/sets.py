"""The set kernel as a PyTensor op: shapes, chain rule and dispatch."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.gradient import DisconnectedType, grad_not_implemented
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import numba_njit, register_funcify_and_cache_key
from pytensor.tensor import TensorVariable

from coarse_pp.data.labels import LabelSets
from coarse_pp.errors import DataError
from coarse_pp.kernels.jit import helper
from coarse_pp.kernels.sets import set_log_mass, set_mass, spread_rows
from coarse_pp.ops.tensors import as_data, as_float64, cache_key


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
        The n log masses, in float64, with first derivatives only. A set with no mass has -inf,
        and adds nothing to a gradient.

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


class _SetOp(Op):
    """Takes a table of sets as (starts, members), which set each row is, and p or the logits."""

    __props__ = ("labels", "is_logits")

    def __init__(self, labels: int, is_logits: bool) -> None:
        self.labels, self.is_logits = labels, is_logits

    def evaluator(self) -> Callable:
        """Return the function that computes the output, in Python or compiled by Numba."""
        raise NotImplementedError

    def perform(self, node: Apply, inputs: Sequence[NDArray], outputs: list[list]) -> None:
        """Run the kernel from Python."""
        outputs[0][0] = self.evaluator()(*inputs)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        """Say that the sets have no gradient."""
        return [[k >= 3] for k in range(len(node.inputs))]


class SetLogp(_SetOp):
    """Gives each row's log mass."""

    def make_node(self, starts: Any, members: Any, which: Any, values: Any) -> Apply:
        """Give shared probabilities a row of their own."""
        table = [pt.as_tensor(indices).astype("int64") for indices in (starts, members, which)]
        inputs = [*table, pt.atleast_2d(as_float64(values))]
        return Apply(self, inputs, [pt.tensor(dtype="float64", shape=table[2].type.shape)])

    def evaluator(self) -> Callable:
        """Return the function that computes the log masses."""
        labels, is_logits = self.labels, self.is_logits

        def evaluate_sets(
            starts: NDArray, members: NDArray, which: NDArray, values: NDArray
        ) -> NDArray:
            starts, members, values = _arrange(starts, members, which, values, labels)
            if is_logits:
                logs = set_log_mass(starts, members, values, np.zeros(len(starts) - 1))[0]
            else:
                mass = set_mass(starts, members, values)
                logs = np.where(mass <= 0, -np.inf, np.log(np.where(mass <= 0, 1.0, mass)))
            return logs[which] if len(values) == 1 else logs

        return evaluate_sets

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give the output the shape of the rows."""
        return [shapes[2]]

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Leave the sum to a second op, so that no array of rows by labels is needed for it."""
        gradient = SetLogpPullback(self.labels, self.is_logits)(*inputs, cotangents[0])
        return [*(DisconnectedType()() for _ in range(3)), gradient]


class SetLogpPullback(_SetOp):
    """Gives the gradient of a weighted sum of the rows' log masses."""

    def make_node(self, *inputs: Any) -> Apply:
        """Take the inputs of `SetLogp`, and then the weights."""
        return Apply(self, [*inputs[:4], as_float64(inputs[4])], [inputs[3].type()])

    def evaluator(self) -> Callable:
        """Return the function that computes the gradient."""
        labels, is_logits = self.labels, self.is_logits

        def pull_back_sets(
            starts: NDArray, members: NDArray, which: NDArray, values: NDArray, weights: NDArray
        ) -> NDArray:
            starts, members, values = _arrange(starts, members, which, values, labels)
            if len(values) == 1:
                totals = np.bincount(which, weights, len(starts) - 1).astype(np.float64)
            else:
                totals = weights.copy()
            if is_logits:
                return set_log_mass(starts, members, values, totals)[1]
            mass = set_mass(starts, members, values)
            slopes = totals / np.where(mass <= 0, np.inf, mass)
            return spread_rows(starts, members, slopes, len(values), labels)

        return pull_back_sets

    def infer_shape(self, node: Apply, shapes: Sequence[Any]) -> list[Any]:
        """Give the output the shape of the probabilities."""
        return [shapes[3]]

    def pullback(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], cotangents: Sequence[Any]
    ) -> list[Variable]:
        """Refuse second derivatives."""
        why = "set_logp has no second derivatives."
        refused = [grad_not_implemented(self, k, inputs[k], why) for k in (3, 4)]
        return [*(DisconnectedType()() for _ in range(3)), *refused]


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


@register_funcify_and_cache_key(_SetOp)
def _funcify(op: _SetOp, node: Apply, **kwargs: Any) -> tuple[Callable, str]:
    variant = type(op).__name__, op.labels, op.is_logits
    return numba_njit(op.evaluator()), cache_key(set_mass, __file__, *variant)

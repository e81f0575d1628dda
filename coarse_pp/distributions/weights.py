"""A row of weight w is w rows, also in the pointwise log-likelihood that ArviZ reads.

ArviZ knows nothing of weights, so it must be handed each row as often as it counts. A sampler
needs only the total, for which the rows are multiplied by their weights and never repeated.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile import get_mode
from pytensor.compile.builders import SymbolicOp
from pytensor.gradient import disconnected_type
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.scalar import Mul, Second
from pytensor.tensor import TensorVariable
from pytensor.tensor.math import Sum
from pytensor.tensor.rewriting.basic import register_canonicalize

from coarse_pp.distributions.arguments import checked_weights, require
from coarse_pp.ops.general.graphs import op_of

# With 4,000 draws, these take 3.2 GB.
MOST_REPEATS = 100_000


class RepeatRows(SymbolicOp):
    """Repeat each row's log-likelihood as often as its weight says."""

    def build_inner_graph(self, *inputs: Any) -> list:
        """Index the rows by their copies."""
        logp, weights = inputs
        return [logp[_repeated_rows(weights)]]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        """Say that the weights are data."""
        return [[True], [False]]

    def pullback(self, inputs: Sequence[Any], outputs: Any, cotangents: Sequence[Any]) -> list:
        """Add up the cotangents of each row's copies."""
        (logp, weights), [cotangent] = inputs, cotangents
        # The pullback of a sum fills the copies with one number, so none of them need be made.
        fillings = [_inputs(factor, Second)[-1] for factor in _inputs(cotangent, Mul)]
        if all(map(_is_single, fillings)):
            return [prod(fillings) * weights, disconnected_type()]
        return [pt.zeros_like(logp)[_repeated_rows(weights)].inc(cotangent), disconnected_type()]


def _repeated_rows(weights: TensorVariable) -> TensorVariable:
    """Refuse the weights for which no expanded table exists, or fits in memory."""
    why = (
        "A pointwise log-likelihood repeats each row of a cp.Coarse as often as its weight "
        f"says, which needs whole weights that add at most {MOST_REPEATS:,} rows. "
        "For these weights, call cp.loo(idata, model=model) in place of "
        "pm.compute_log_likelihood and az.loo, or fit.loo() for a fit."
    )
    is_possible = pt.eq(weights, pt.floor(weights)) & ((weights - 1).sum() <= MOST_REPEATS)
    counts = require(weights, is_possible, why).astype("int64")
    return pt.repeat(pt.arange(weights.shape[0]), counts, axis=0)


def _inputs(tensor: TensorVariable, kind: type) -> list[TensorVariable]:
    """Return the inputs of this kind of elementwise op, or else the tensor alone."""
    is_kind = isinstance(getattr(op_of(tensor), "scalar_op", None), kind)
    return tensor.owner.inputs if is_kind else [tensor]


def _is_single(tensor: TensorVariable) -> bool:
    return all(tensor.broadcastable)


@register_canonicalize("fast_compile")
@node_rewriter([Sum])
def _weighted_total(fgraph: Any, node: Any) -> list | None:
    # A minibatch's log-likelihood comes multiplied by a scale.
    copies, *scales = sorted(_inputs(node.inputs[0], Mul), key=_is_single)
    if not isinstance(op_of(copies), RepeatRows) or not all(map(_is_single, scales)):
        return None
    return [node.op(prod([*copies.owner.inputs, *scales]))]


@node_rewriter([RepeatRows])
def _each_row_once(fgraph: Any, node: Any) -> list:
    return node.inputs[:1]


def weighted(logp: TensorVariable, weights: TensorVariable) -> TensorVariable:
    """Count each row as often as its weight says, and an impossible row of weight 0 not at all."""
    if (checked := checked_weights(weights)) is None:
        return logp
    both = pt.broadcast_arrays(pt.switch(checked > 0, logp, 0.0), checked)
    return RepeatRows()(*map(pt.flatten, both))


def row_log_likelihood(idata: xr.DataTree, model: pm.Model) -> xr.Dataset:
    """Compute the log-likelihood of each row as if its weight were 1, for any weights."""
    mode = get_mode(None).register((dfs_rewriter(_each_row_once), -1))
    return pm.compute_log_likelihood(
        idata,
        model=model,
        extend_inferencedata=False,
        progressbar=False,
        compile_kwargs={"mode": mode},
    )

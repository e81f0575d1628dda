"""A row of weight w is w rows, also in the pointwise log-likelihood that ArviZ reads.

ArviZ knows nothing of weights, so it must be handed each row as often as it counts. A sampler
needs only the total, for which the rows are multiplied by their weights and never repeated.
"""

from collections.abc import Sequence
from typing import Any

import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.compile import get_mode
from pytensor.compile.builders import SymbolicOp
from pytensor.gradient import disconnected_type
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.scalar import Second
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
        """Refuse the weights for which no expanded table exists, or fits in memory."""
        logp, weights = inputs
        why = (
            "A pointwise log-likelihood repeats each row of a cp.Coarse as often as its weight "
            f"says, which needs whole weights that add at most {MOST_REPEATS:,} rows. "
            "For these weights, call cp.loo(idata, model=model) in place of "
            "pm.compute_log_likelihood and az.loo, or fit.loo() for a fit."
        )
        is_possible = pt.eq(weights, pt.floor(weights)) & ((weights - 1).sum() <= MOST_REPEATS)
        return [logp[_repeated_rows(require(weights, is_possible, why))]]

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        """Say that the weights are data."""
        return [[True], [False]]

    def pullback(self, inputs: Sequence[Any], outputs: Any, cotangents: Sequence[Any]) -> list:
        """Add up the cotangents of each row's copies."""
        (logp, weights), [cotangent] = inputs, cotangents
        # The pullback of a sum fills the copies with one number, so none of them need be made.
        if isinstance(getattr(op_of(cotangent), "scalar_op", None), Second):
            _, filling = cotangent.owner.inputs
            if all(filling.broadcastable):
                return [filling * weights, disconnected_type()]
        return [pt.zeros_like(logp)[_repeated_rows(weights)].inc(cotangent), disconnected_type()]


def _repeated_rows(weights: TensorVariable) -> TensorVariable:
    return pt.repeat(pt.arange(weights.shape[0]), weights.astype("int64"), axis=0)


@register_canonicalize("fast_compile")
@node_rewriter([Sum])
def _weighted_total(fgraph: Any, node: Any) -> list | None:
    [copies] = node.inputs
    if not isinstance(op_of(copies), RepeatRows):
        return None
    logp, weights = copies.owner.inputs
    return [node.op(weights * logp)]


@node_rewriter([RepeatRows])
def _each_row_once(fgraph: Any, node: Any) -> list:
    return node.inputs[:1]


def weighted(logp: TensorVariable, weights: TensorVariable) -> TensorVariable:
    """Count each row as often as its weight says, and an impossible row of weight 0 not at all."""
    if (checked := checked_weights(weights)) is None:
        return logp
    return RepeatRows()(*pt.broadcast_arrays(pt.switch(checked > 0, logp, 0.0), checked))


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

"""Taking a PyMC mixture apart, and adding up the masses of its components."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.dist_math import check_parameters
from pymc.distributions.mixture import _HurdleRV
from pytensor.gradient import disconnected_grad
from pytensor.tensor import TensorVariable

from coarse_pp.ops.general.graphs import op_of


def is_mixture(dist: Any) -> bool:
    """Whether `dist` is a ``pm.Mixture``, as normal, zero-inflated and hurdle ones also are."""
    return isinstance(dist, TensorVariable) and type(op_of(dist)) in (pm.Mixture.rv_type, _HurdleRV)


def parts_of(mixture: TensorVariable) -> tuple[TensorVariable, list[TensorVariable]]:
    """Return the shares and the components. A lone component is a batch of them all."""
    _, shares, *components = mixture.owner.inputs
    return shares, components


def side_by_side(columns: Sequence[TensorVariable]) -> TensorVariable:
    """Stack a value for each component along a last axis."""
    return pt.stack(pt.broadcast_arrays(*columns), axis=-1)


def mix_components(shares: TensorVariable, log_masses: TensorVariable) -> TensorVariable:
    """Return the log of the weighted sum over the last axis.

    A component without a share or without mass adds nothing to the value or to the gradient.
    """
    shares = shares.astype("float64")
    has_share = shares > 0
    terms = pt.switch(has_share, pt.log(pt.switch(has_share, shares, 1.0)) + log_masses, -np.inf)
    return check_parameters(
        log_sum(pt.moveaxis(terms, -1, 0)),
        shares >= 0,
        pt.isclose(shares.sum(axis=-1), 1),
        msg="w >= 0, sum(w) = 1",
    )


def log_sum(terms: TensorVariable) -> TensorVariable:
    """Add up each column on the log scale, with a finite gradient even if all its terms are 0."""
    top = disconnected_grad(terms.max(axis=0))
    is_finite = ~pt.isinf(top)
    return top + pt.log(pt.exp(pt.switch(is_finite, terms - top, 0.0)).sum(axis=0))

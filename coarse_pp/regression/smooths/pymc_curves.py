"""Smooth terms in a regression's PyMC model."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.transforms import ScaleTransform
from pytensor.tensor import TensorVariable

from coarse_pp.inference.names import variable_name
from coarse_pp.regression.smooths.curves import SmoothCurve


class Standardised(ScaleTransform):
    """Samples a normal variable in units of its own sigma: the non-centred form."""

    name = "standardised"

    def __init__(self) -> None:
        super().__init__(lambda *inputs: 1 / inputs[-1])


def add_curve(curve: SmoothCurve, sd: TensorVariable) -> TensorVariable:
    """Add a curve's penalised coefficients to the current model, and return what they add."""
    if isinstance(sd, pt.TensorConstant) and not sd.data:
        return pt.zeros(())
    names = map(variable_name, curve.penalised)
    effects = [pm.Normal(name, 0, sd, default_transform=Standardised()) for name in names]
    columns = np.ascontiguousarray(curve.grouping.design.matrix)
    return pm.Data(variable_name(f"design of {curve.prefix}{curve.label}"), columns) @ pt.stack(
        effects
    )

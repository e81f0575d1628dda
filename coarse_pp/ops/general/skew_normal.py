"""A skew normal with the tails that PyMC's lacks, so that few of its rows need quadrature."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import SkewNormalRV
from pymc.distributions.dist_math import check_parameters
from pytensor.tensor import TensorVariable


class _SkewNormalRV(SkewNormalRV):
    """A type of its own, so that PyMC's skew normal is left as it is."""


class SkewNormal(pm.SkewNormal):
    """PyMC's distribution, with a logcdf and a density that does not round to 0."""

    rv_op = _SkewNormalRV()

    def logp(value: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
        """Return the log density, however far out in the short tail."""
        mu, sigma, alpha = (each.astype("float64") for each in parameters)
        slant = alpha * (value - mu) / sigma / np.sqrt(2)
        # Each term sees only its own side, since its gradient overflows on the other.
        short, long = pt.switch(slant < 0, -slant, 0.0), pt.switch(slant < 0, 0.0, slant)
        tilt = pt.log(pt.erfcx(short)) - short**2 + pt.log1p(pt.erf(long))
        return pm.logp(pm.Normal.dist(mu, sigma), value, warn_rvs=False) + tilt

    def logcdf(value: TensorVariable, *parameters: TensorVariable) -> TensorVariable:
        """Subtract twice Owen's T. What may be mere rounding becomes 0, and goes to quadrature."""
        mu, sigma, alpha = (each.astype("float64") for each in parameters)
        z = (value - mu) / sigma
        below = pt.erfc(-z / np.sqrt(2)) / 2 - 2 * pt.owens_t(z, alpha)
        return check_parameters(pt.switch(below > 1e-15, pt.log(below), -np.inf), sigma > 0)

"""The default prior's allowance for a ridge along which sigma and the coefficients grow together.

One-sided rows determine coefficients only in units of sigma, and truncated rows in units of its
square. The ridge then widens as it climbs, and a prior that is flat across it gathers mass at large
sigma, so that posterior intervals miss. A factor ``sigma**-k`` takes that volume away. The power k
is the slope of the term by which the modified profile likelihood differs from Laplace's marginal
one. It is 0 for exact rows, and with p coefficients it nears p under heavy
censoring and 2 p under heavy truncation.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.families.truncated import Windowed
from coarse_pp.inference.newton import maximise
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Sum
from coarse_pp.regression.basis import prior_parameters
from coarse_pp.regression.likelihood import Likelihood

# The whole power suits sigma itself, and a little less suits the slopes.
SHARE = 0.9
# The factor is a normal density in log sigma that peaks this far below the estimate. That keeps the
# prior lognormal, and is nearly a pure power wherever the posterior has mass.
REACH = 12.0
# A level with one row has no score. This share of the curvature stands in, and adds nothing to k.
LEAST_SCORES = 0.02
_STEP = 0.01


def tilted_for_ridge(
    priors: Priors, likelihood: Likelihood, start: Floats, chosen: Collection[str]
) -> Priors:
    """Multiply the default prior of sigma, or of the shape that stands in for it, by the factor.

    The first coordinates of `priors` must be the likelihood's.
    """
    own = [each[: likelihood.size] for each in (priors.centre, priors.spread, priors.kinds)]
    defaults = Priors.of(prior_parameters(likelihood.bases, chosen), *own)
    ridge = Ridge.of(likelihood, defaults, start)
    if ridge is None:
        return priors
    names = defaults.parameters.names
    return ridge.tilted(priors, names[ridge.place], names[likelihood.parts[0]], chosen)


class Ridge(NamedTuple):
    """The power k, and the place and working value of the parameter that it was measured for."""

    power: float
    place: int
    level: float

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, likelihood: Likelihood, priors: Priors, start: Floats) -> "Ridge | None":
        """Measure the ridge at the posterior's mode, if there can be one."""
        family, sets, at = likelihood.family, likelihood.sets, likelihood.scale_at
        outcome = getattr(sets, "outcome", sets)  # Coarse predictors are paired with it.
        if at is None or (family.sides(sets).all() and not isinstance(outcome, Windowed)):
            return None
        columns, sign = likelihood.bases[0].columns, np.sign(family.parameters[at].power)
        posterior = Sum(likelihood, replace(priors, jacobian=True))
        mode = maximise(posterior, start, tolerance=1e-4)
        root, part, place = mode.covariance_root(), likelihood.parts[0], likelihood.parts[at].start
        white = priors.parameters.matrix[place] @ root
        step = _STEP * root @ white / (white @ white)
        scores = likelihood.rows(likelihood.predictors(mode.point))[1] * likelihood.weights

        def log_factor(point: Floats) -> float:
            curvature = -posterior.hessian(point)[part, part]
            products = scores * likelihood.rows(likelihood.predictors(point))[1]
            covariance = columns.T * products @ columns + LEAST_SCORES * curvature
            return np.linalg.slogdet(curvature)[1] - np.linalg.slogdet(covariance)[1]

        power = (log_factor(mode.point - step) - log_factor(mode.point + step)) / (2 * _STEP)
        if not (mode.converged and sign * power > 0):
            return None
        power = sign * min(abs(power), 2 * columns.shape[1])
        return cls(SHARE * power, place, priors.parameters.working(mode.point)[place])

    def tilted(
        self, priors: Priors, name: str, coefficients: list[str], settled: Collection[str]
    ) -> Priors:
        """Make the default prior of this parameter fall faster by the power.

        A coefficient that the user has `settled`, by a prior or a value, cannot follow the ridge.
        """
        power = self.power * np.mean([each not in settled for each in coefficients])
        centre, spread, at = (
            priors.centre.copy(),
            priors.spread.copy(),
            priors.parameters.names.index(name),
        )
        own, added = spread[at] ** -2, abs(power) / REACH
        centre[at] = (own * centre[at] + added * self.level - power) / (own + added)
        spread[at] = (own + added) ** -0.5
        return replace(priors, centre=centre, spread=spread, untilted=priors.untilted or priors)

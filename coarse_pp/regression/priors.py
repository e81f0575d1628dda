"""The default priors of a regression: weak, proper, and scaled to the informative rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.newton import maximise
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Parameters
from coarse_pp.ops.families import FAMILIES
from coarse_pp.regression.basis import Basis
from coarse_pp.regression.groups.hierarchy import GroupBasis
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import Predictor
from coarse_pp.regression.start import Start

# In standard deviations of the outcome.
INTERCEPT_SPREAD, SLOPE_SPREAD = 10.0, 2.5
# On the log scale.
SIGMA_SPREAD, SIGMA_SLOPE_SPREAD = 1.5, 1.0
# On the scale of atanh, where this is close to a uniform correlation.
CORRELATION_SPREAD = 0.8


def default_priors(
    start: Start, chosen: Collection[str], groups: Sequence[GroupBasis] = (), method: str = "nuts"
) -> Priors:
    """Return the default priors.

    An intercept's prior is on its value at the columns' means, so that it does not depend on
    their origins, unless it is among `chosen`, the rows for which the user has a prior.
    """
    likelihood = start.likelihood
    mean, scale, shape = likelihood.bases
    centre, spread = _outcome_scale(start)
    # Sigma's prior reaches from the outcome's whole spread down to what a rough fit leaves.
    explained = max(np.log(spread / (start.typical_residual() or spread)), 0)
    log_sigma, sigma_spread = np.log(spread) - explained / 2, SIGMA_SPREAD + explained / 2
    stated = likelihood.family.shape_parameter
    log_shape, shape_spread = stated.prior(log_sigma, sigma_spread) if stated else (0.0, 1.0)
    if not likelihood.family.has_sigma:
        spread = max(spread, 1.0)
    elif not scale.size:  # A known sigma sets the scale of an outcome that has only a sign.
        spread = max(spread, start.unit)
    return Priors.join(
        [
            around(mean, centre, INTERCEPT_SPREAD * spread, SLOPE_SPREAD * spread, chosen),
            around(scale, log_sigma - scale.offset, sigma_spread, SIGMA_SLOPE_SPREAD, chosen, True),
            around(shape, log_shape, shape_spread, shape_spread, chosen, True),
            *(_between_groups(basis, spread, method) for basis in groups),
        ]
    )


def prior_parameters(bases: Sequence[Basis], chosen: Collection[str]) -> Parameters:
    """Return what the priors of these predictors are on."""
    return Parameters.join([b.free_parameters(b.predictor.intercept not in chosen) for b in bases])


def around(
    basis: Basis,
    level: Floats | float,
    level_spread: float,
    slope_spread: float,
    chosen: Collection[str],
    is_log: bool = False,
) -> Priors:
    """Return priors under which a predictor is near this level.

    If it `is_log` of a scale or a shape, its level has light tails, or that would have no mean.
    """
    parameters = basis.free_parameters(centred=True)
    if not basis.size:
        return Priors.of(parameters, 0, 1, "normal")
    point = basis.project(basis.offset + level - basis.base)
    # Without an intercept the columns may be unable to reach the level, and must be free to try.
    missed = basis.shares @ (basis(point) - basis.offset - level) ** 2
    reach = np.sqrt(slope_spread**2 + SLOPE_SPREAD**2 * missed)
    # A column is measured by what the others do not explain of it. Its whole spread would shrink
    # the large, opposed coefficients of correlated columns such as a year and its square.
    spreads = reach * basis.unit_effects()
    if basis.centred:
        spreads[0] = level_spread
    centres = parameters.working(point)
    centres[np.abs(centres) < 1e-9 * spreads] = 0
    priors = Priors.of(prior_parameters([basis], chosen), centres, spreads, "student")
    priors.kinds[: int(is_log and basis.centred)] = "normal"
    return priors


def _between_groups(basis: GroupBasis, spread: float, method: str) -> Priors:
    """Return priors under which each effect moves mu no further than the outcome varies.

    An sd has an exponential prior. Its mode would then often be at 0, and too low otherwise, so
    for a mode the prior is multiplied by the square root of the sd.
    """
    shape, is_sd = 1.5 if method == "map" else 1, np.array(basis.spread.links) == "log"
    centres = np.append(np.log(shape * spread / basis.sizes), np.zeros(len(basis.spread.pairs)))
    spreads, kinds = (
        np.where(is_sd, shape**-0.5, CORRELATION_SPREAD),
        np.where(is_sd, "gamma", "normal"),
    )
    free = basis.free
    return Priors.of(basis.free_parameters, centres[free], spreads[free], kinds[free])


def _outcome_scale(start: Start) -> tuple[float, float]:
    """Return the outcome's centre and spread on the scale of mu, from a fit without predictors.

    Values taken from the intervals would understate the spread under heavy censoring. The fit
    ignores truncation, under which it could slide far down a ridge and take the priors with it.
    """
    likelihood, weights = start.likelihood, start.likelihood.weights
    family = likelihood.family
    if family.discrete:
        return start.centre, max(start.spread, 0.5)
    if not family.has_sigma or family.shape:
        family = FAMILIES["weibull" if family.log_link else "normal"]
    offset = likelihood.bases[0].offset
    constant = Predictor(["Intercept"], np.ones((len(weights), 1)), offset, {})
    bases = [
        Basis(constant, {}, weights).placed(start.centre, start.spread),
        Basis(Predictor.of_scalar("sigma"), {}, weights).placed(np.log(start.spread)),
        Basis(Predictor.of_scalar(None), {}, weights),
    ]
    marginal: Likelihood = replace(likelihood, family=family, bases=bases, window=None)
    mode = maximise(marginal, np.zeros(2))
    if not mode.converged or np.linalg.eigvalsh(mode.precision)[0] < 1e-6 * weights.mean():
        return start.centre, max(start.spread, float(family.log_link))
    centre, sigma = marginal.parameters.natural(marginal.parameters.working(mode.point))
    return centre, max(sigma, start.spread)

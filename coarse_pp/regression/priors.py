"""The default priors of a regression: weak, proper, and scaled to the informative rows."""

from collections.abc import Collection, Sequence

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.priors import Priors
from coarse_pp.regression.basis import Basis, prior_parameters
from coarse_pp.regression.groups.hierarchy import CurveBasis, GroupBasis
from coarse_pp.regression.start import Start

# In standard deviations of the outcome.
INTERCEPT_SPREAD, SLOPE_SPREAD = 10.0, 2.5
CURVE_SPREAD = 2.5
# On the scale of a log or a logit.
LINKED_SLOPE_SPREAD = 1.0
# On the scale of atanh, where this is close to a uniform correlation.
CORRELATION_SPREAD = 0.8


def default_priors(
    start: Start, chosen: Collection[str], groups: Sequence[GroupBasis] = (), method: str = "nuts"
) -> Priors:
    """Return the default priors, at the levels and scales that the family gives.

    An intercept's prior is on its value at the columns' means, so that it does not depend on
    their origins, unless it is among `chosen`, the rows for which the user has a prior.
    """
    outcome = (start.parts or [start])[0]
    parts = [part for each in start.parts or [start] for part in _of_predictors(each, chosen)]
    parts += [
        _between_groups(each, _effect_scale(outcome, each.spread.at), method) for each in groups
    ]
    return Priors.join(parts)


def _effect_scale(start: Start, at: int) -> float:
    """Return a large effect on one predictor."""
    family = start.likelihood.family
    is_linked = at >= family.leads and family.parameters[at].link != "identity"
    return LINKED_SLOPE_SPREAD if is_linked else start.prior_scales[at][1]


def _of_predictors(start: Start, chosen: Collection[str]) -> list[Priors]:
    family, scales, parts = start.likelihood.family, start.prior_scales, []
    for at, (basis, (level, size)) in enumerate(zip(start.likelihood.bases, scales, strict=True)):
        if at < family.leads:
            parts.append(around(basis, level, INTERCEPT_SPREAD * size, SLOPE_SPREAD * size, chosen))
        else:
            is_linked = family.parameters[at].link != "identity"
            parts.append(around(basis, level, size, _effect_scale(start, at), chosen, is_linked))
    return parts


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
    # A curve with several turns has an sd far above its own size, since each turn is penalised.
    spread *= CURVE_SPREAD if isinstance(basis, CurveBasis) else 1
    centres = np.append(np.log(shape * spread / basis.sizes), np.zeros(len(basis.spread.pairs)))
    spreads, kinds = (
        np.where(is_sd, shape**-0.5, CORRELATION_SPREAD),
        np.where(is_sd, "gamma", "normal"),
    )
    free = basis.free
    return Priors.of(basis.free_parameters, centres[free], spreads[free], kinds[free])

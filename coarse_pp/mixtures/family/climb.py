"""Climbing a family's mixture likelihood: roughly from a start, and then to its very top.

EM would need a search of its own for each component at each step, and has no simple form under
truncation. Scoring steps cost one pass over the rows and need only the family's slopes.
"""

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.newton import Mode, maximise
from coarse_pp.mixtures.family.law import FamilyMixture
from coarse_pp.mixtures.family.likelihood import FamilyLikelihood
from coarse_pp.mixtures.starts import without_lowest

# A row whose slopes are longer than this is far out in a tail, where the curvature grows only as
# the slopes do, and not as their square.
FAR_OUT = 5.0
HALVINGS, LIMIT_ROUNDS = 8, 4
# The values that a shape near its limit tries, and what a finite one must gain on the limit.
LADDER, LEAST_GAIN = 10.0 ** np.arange(2, 10), 1e-3


@np.errstate(all="ignore")
def score_steps(
    likelihood: FamilyLikelihood, sizes: Floats | float, trim: float, steps: int, tolerance: float
) -> tuple[Floats, float, Floats]:
    """Take steps whose curvature is the outer product of the rows' slopes (Berndt et al., 1974).

    Each ignores the share `trim` of people whose cells have the least mass for their log `sizes`.
    Returns the last point, its log-likelihood, and the weights that trimming left.
    """
    point, weights, gain = likelihood.origin, likelihood.weights, np.inf
    logp, slopes = likelihood.scores(point)
    for step in range(steps + 1):
        kept = without_lowest(logp - sizes, weights, trim)
        used = kept > 0 if trim else slice(None)
        own, slopes = kept[used], slopes[:, used]
        value, gradient = float(own @ logp[used]), slopes @ own
        if step == steps or gain < tolerance * own.sum() or not np.isfinite(value + gradient.sum()):
            break
        lengths = np.abs(slopes).max(axis=0, initial=0)
        curvature = slopes * (own / np.maximum(lengths / FAR_OUT, 1)) @ slopes.T
        # The added slope keeps each coordinate's step to about a unit, and vanishes at the top.
        move = np.linalg.solve(curvature + np.diag(np.abs(gradient) + 1e-9 * own.sum()), gradient)
        for _ in range(HALVINGS):
            trial, slopes = likelihood.scores(point + move)
            if (gain := float(own @ trial[used]) - value) > 0.1 * gradient @ move:
                break
            move /= 3
        else:
            break
        point, logp = point + move, trial
    return point, value, kept


def summit(likelihood: FamilyLikelihood, steps: int) -> tuple[FamilyLikelihood, Mode]:
    """Finish with Newton's method. A shape that runs to its limit is held there."""
    law = _settled(likelihood, likelihood.centre)
    for _ in range(LIMIT_ROUNDS):
        likelihood = likelihood.centred_on(law)
        mode = maximise(likelihood, likelihood.origin, steps)
        law = _settled(likelihood, likelihood.law(mode.point))
        if np.array_equal(np.isinf(law.values), np.isinf(likelihood.centre.values)):
            break
    return likelihood, mode


def _settled(likelihood: FamilyLikelihood, law: FamilyMixture) -> FamilyMixture:
    """Send to infinity each shape that fits as well there, and bring back any that does not."""
    layout = likelihood.layout
    for at, name in enumerate(layout.links):
        if name in layout.limits and name not in layout.fixed:
            own = law.row[at]
            tried = [np.inf, own, *(LADDER if own > LADDER[0] else [])]
            laws = [layout.law(np.where(np.arange(len(law.row)) == at, v, law.row)) for v in tried]
            values = np.fmax([likelihood.loglik(each) for each in laws], -np.inf)
            law = laws[0 if values[0] > values.max() - LEAST_GAIN else values.argmax()]
    return law

"""The maximum of the marginal likelihood, or the reason that there is none."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, NoEstimateError, listing
from coarse_pp.inference.newton import Mode, distinct_modes
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.quadrature import Marginal
from coarse_pp.regression.maximum import maximum_likelihood
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start

# A search that creeps towards a limit ends within this of the limit's log-likelihood.
SAME_HEIGHT = 1e-6
# Curvature below this, in internal units, leaves a parameter undetermined.
FLAT = 1e-4


@dataclass(frozen=True)
class MarginalMaximum:
    """Where a search ended, with any parameters that were held at a limit."""

    hierarchy: Hierarchy
    mode: Mode
    limits: dict[str, float]

    @property
    def flat_directions(self) -> Floats:
        """The directions in which the likelihood does not bend."""
        curvatures, axes = np.linalg.eigh(self.mode.precision)
        return axes[:, curvatures < FLAT]

    @property
    def values(self) -> dict[str, float]:
        """The rows of the summary there."""
        values = self.hierarchy.reported(self.mode.point)
        return dict(zip(self.hierarchy.parameters.names, values, strict=True))


def marginal_maximum(
    regression: Regression, fixed: Mapping[str, float]
) -> tuple[MarginalMaximum, list[str]]:
    """Maximise over the inside of the parameters' range and over its limits."""
    family, (sd,) = regression.family, regression.spreads[0].names
    # What runs away without the groups runs away with them.
    pooled = maximum_likelihood(regression, fixed, Start.of(regression, fixed))
    found = []
    if sd not in fixed:
        limits = pooled.limits | {sd: 0.0}
        found.append(
            MarginalMaximum(Hierarchy.of(regression, {**fixed, **limits}), pooled.mode, limits)
        )
    has_limit = family.limit and family.shape not in fixed
    for limits in [{str(family.shape): np.inf}, {}] if has_limit else [{}]:
        hierarchy = Hierarchy.of(regression, {**fixed, **limits})
        modes = distinct_modes(Marginal(hierarchy), hierarchy.starts()[:3])
        found += [MarginalMaximum(hierarchy, mode, limits) for mode in modes]
    sound = [each for each in found if each.mode.converged and not each.flat_directions.size]
    height = max((each.mode.value for each in sound), default=-np.inf)
    for each in sorted(found, key=lambda each: -each.mode.value):
        is_unsound = not each.mode.converged or each.flat_directions.size
        if is_unsound and not each.mode.value < height - SAME_HEIGHT:
            _refuse_unless_near_a_limit(each, regression, bool(sound))
    best = next(each for each in sound if each.mode.value > height - SAME_HEIGHT)
    notes = {
        sd: f"{sd} is estimated at 0: the groups differ no more than chance would make them. "
        "That does not show that they are alike; method='nuts' weighs the other values too.",
        family.shape: f"{family.shape} runs to infinity: {family.limit_note}",
    }
    return best, [notes[name] for name in best.limits]


def _refuse_unless_near_a_limit(
    end: MarginalMaximum, regression: Regression, any_sound: bool
) -> None:
    """Explain a search that found no maximum but rose as high as any that did."""
    family, (sd,), values = regression.family, regression.spreads[0].names, end.values
    size = values[sd] * end.hierarchy.bases[0].sizes[0] / end.hierarchy.start.unit
    shape_is_free = family.limit and family.shape not in end.limits
    if any_sound and (size < 1e-2 or (shape_is_free and values[str(family.shape)] > 1e3)):
        return
    names = end.hierarchy.parameters.moved_by(end.flat_directions, 1e-2)
    if not np.isfinite(end.mode.value) or not names:
        raise ConvergenceError("The search for the maximum likelihood did not converge.")
    raise NoEstimateError(
        f"The data do not determine {listing(names, 12)}: the rows within each "
        f"{regression.spreads[0].grouping.name} are too few or too much alike to tell the spread "
        "between groups from that within them."
    )

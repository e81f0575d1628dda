"""The maximum of the marginal likelihood, or the reason that there is none."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, NoEstimateError, listing
from coarse_pp.inference.newton import Mode, distinct_modes
from coarse_pp.inference.target import Surface
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.quadrature import Marginal
from coarse_pp.regression.maximum import TIE, Summit
from coarse_pp.regression.start import Start
from coarse_pp.results.route import Maximum

# Curvature below this, in internal units, leaves a parameter undetermined.
FLAT = 1e-4


class _End(NamedTuple):
    """Where a search ended, with any parameters that were held at a limit."""

    hierarchy: Hierarchy
    mode: Mode
    limits: dict[str, float]

    @property
    def flat_directions(self) -> Floats:
        curvatures, axes = np.linalg.eigh(self.mode.precision)
        return axes[:, curvatures < FLAT]

    @property
    def is_sound(self) -> bool:
        return self.mode.converged and not self.flat_directions.size


def marginal_maximum(pooled: Summit, inner: Hierarchy, fixed: Mapping[str, float]) -> Maximum:
    """Maximise over the inside of the parameters' range and over its limits."""
    regression, ends, searched = inner.start.regression, [], [(inner, dict[str, float]())]
    (sd,), shape = regression.spreads[0].names, regression.limited
    notes = {
        sd: f"{sd} is estimated at 0: the groups differ no more than chance would make them. "
        "That does not show that they are alike; method='nuts' weighs the other values too."
    }
    if sd not in fixed:
        limits = pooled.limits | {sd: 0.0}
        ends.append(_End(Hierarchy.of(pooled.start, {**fixed, **limits}), pooled.mode, limits))
    if shape and shape.limit and shape.name not in fixed:
        held = {**fixed, shape.name: np.inf}
        searched.insert(0, (Hierarchy.of(Start.of(regression, held), held), {shape.name: np.inf}))
        notes[shape.name] = f"{shape.name} runs to infinity: {shape.limit.note}"
    for hierarchy, limits in searched:
        modes = distinct_modes(Marginal(hierarchy), hierarchy.starts())
        ends += [_End(hierarchy, mode, limits) for mode in modes]
    height = max((each.mode.value for each in ends if each.is_sound), default=-np.inf)
    for each in sorted(ends, key=lambda each: -each.mode.value):
        if not each.is_sound and not each.mode.value < height - TIE:
            _refuse_unless_near_a_limit(each, any_sound=height > -np.inf)
    at, mode, limits = next(
        each for each in ends if each.is_sound and each.mode.value > height - TIE
    )
    problems = [notes[name] for name in limits if name in notes]
    return Maximum(Surface(Marginal(at), at.parameters), mode, problems, limits)


def _refuse_unless_near_a_limit(end: _End, any_sound: bool) -> None:
    """Explain a search that found no maximum but rose as high as any that did."""
    hierarchy, (basis,), shape = (
        end.hierarchy,
        end.hierarchy.bases,
        end.hierarchy.start.regression.limited,
    )
    *_, sd = values = hierarchy.reported(end.mode.point)
    rows = dict(zip(hierarchy.parameters.names, values, strict=True))
    is_near_limit = shape and shape.name not in end.limits and rows[shape.name] > 1e3
    if any_sound and (sd * basis.sizes[0] / hierarchy.start.guess.unit < 1e-2 or is_near_limit):
        return
    names = hierarchy.parameters.moved_by(end.flat_directions, 1e-2)
    if not np.isfinite(end.mode.value) or not names:
        raise ConvergenceError("The search for the maximum likelihood did not converge.")
    raise NoEstimateError(
        f"The data do not determine {listing(names, 12)}: the rows within each "
        f"{basis.spread.grouping.name} are too few or too much alike to tell the spread "
        "between groups from that within them."
    )

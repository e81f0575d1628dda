"""Maxima at which a share is 0, where no point of the internal coordinates lies."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from coarse_pp.errors import ConvergenceError, NoEstimateError
from coarse_pp.inference.newton import maximise
from coarse_pp.inference.target import Surface
from coarse_pp.regression.start import Start
from coarse_pp.results.route import Maximum

# A logit with a greater standard error leaves its share within 4 of its own from 0.
VAGUE_LOGIT = 0.25
# This many units out, a parameter is as good as at its limit, and still has a slope.
FAR = 25.0


def vanished[M: Maximum](
    start: Start, surface: Surface, maximum_with: Callable[[Mapping[str, float]], M]
) -> M | None:
    """Return the maximum with some share held at 0, if the `surface` falls as that share grows."""
    parameters = surface.parameters
    for name in _near_zero(start):
        with suppress(NoEstimateError, ConvergenceError):
            top = maximum_with({name: 0.0})
            point = surface.point_at(top.surface.values(top.mode.point), FAR)
            if parameters.matrix[parameters.names.index(name)] @ surface.target(point)[1] <= 0:
                return replace(top, limits=top.limits | {name: 0.0})
    return None


@np.errstate(all="ignore")
def _near_zero(start: Start) -> list[str]:
    """Name the free shares that a rough search leaves near 0, the nearest first."""
    likelihood, parameters = start.likelihood, start.likelihood.parameters
    places = np.flatnonzero(np.isin(parameters.names, start.regression.vanishing))
    if not len(places := places[parameters.units[places] > 0]):
        return []
    rough = maximise(likelihood, np.zeros(likelihood.size), 20, tolerance=0.05)
    errors = np.linalg.norm(parameters.matrix[places] @ rough.covariance_root(), axis=1)
    if start.regression.whole:  # The weights of a sample overstate what it knows.
        errors *= np.sqrt(likelihood.weights.mean())
    is_low = parameters.working(rough.point)[places] < 0
    chosen = [at for at in np.argsort(-errors) if is_low[at] and errors[at] > VAGUE_LOGIT]
    return [parameters.names[places[at]] for at in chosen]

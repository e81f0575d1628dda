"""The maximum-likelihood estimate of a regression, or the reason that there is none."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from coarse_pp.errors import ConvergenceError, NoEstimateError, listing
from coarse_pp.inference.estimate import rival_problems
from coarse_pp.inference.newton import Mode, distinct_modes
from coarse_pp.regression.existence import collinear_reasons, runaway_reasons
from coarse_pp.regression.likelihood import Likelihood
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start

# Curvature per person, in internal units. Below the first, the exact tests are worth their cost;
# below the second, it cannot be told from the error of the differences that measure it.
SUSPECT, FLAT = 1e-5, 1e-8
# A search that failed with so little of the law in a window was leaving that window behind.
SLIVER = 1e-3


@dataclass(frozen=True)
class Maximum:
    """A verified maximum of `start.likelihood`, with any parameters that ended at a limit."""

    start: Start
    mode: Mode
    limits: dict[str, float]
    problems: list[str]


def maximum_likelihood(regression: Regression, fixed: Mapping[str, float], start: Start) -> Maximum:
    """Maximise the likelihood, raising `NoEstimateError` with the reasons if it has no maximum."""
    if reasons := collinear_reasons(start.likelihood.bases):
        raise NoEstimateError(" ".join(reasons + runaway_reasons(regression, start)))
    likelihood = start.likelihood
    modes = distinct_modes(start.target, start.points())
    sound = [mode for mode in modes if mode.converged and _curvature(mode, start) > FLAT]
    # A sample may run away where the whole table does not, so it can only explain a failure.
    is_suspect = not sound or (_curvature(sound[0], start) < SUSPECT and not regression.whole)
    if is_suspect and (reasons := runaway_reasons(regression, start)):
        raise NoEstimateError(" ".join(reasons))
    rivals = modes
    if regression.family.limit and regression.family.shape not in fixed:
        limit = _limit(regression, fixed, start, modes, sound)
        if limit:
            return limit
    if regression.family.allows_outliers and likelihood.observed.is_exact.any():
        # As sigma and nu shrink together, the likelihood can always spike on an exact value.
        # The estimate is by convention the highest maximum away from those spikes.
        rivals = sound
    if not sound or rivals[0].value > sound[0].value + 1e-6:
        raise _failure(regression, modes[0], start)
    return Maximum(start, sound[0], {}, rival_problems(sound, likelihood.parameters))


def _limit(
    regression: Regression,
    fixed: Mapping[str, float],
    start: Start,
    modes: list[Mode],
    sound: list[Mode],
) -> Maximum | None:
    """Return the fit at an infinite shape, if the fits get better all the way to it."""
    family = regression.family
    limits = {str(family.shape): np.inf}
    fixed = {**fixed, **limits}
    try:
        found = maximum_likelihood(regression, fixed, Start.of(regression, fixed))
    except (NoEstimateError, ConvergenceError):
        if sound:  # Under truncation the limit can run away where a finite shape does not.
            return None
        raise
    best = (sound or modes)[0].value
    # The search gives up on a very large shape, whose fit differs from the limit's by little.
    if best > found.mode.value + (1e-9 if sound else 1e-3):
        return None
    if family.discrete and any(_ties(mode, found.mode, start) for mode in modes):
        return None
    note = f"{family.shape} runs to infinity: {family.limit_note}"
    return Maximum(found.start, found.mode, limits, [note, *found.problems])


def _ties(mode: Mode, limit: Mode, start: Start) -> bool:
    """Whether a small shape fits just as well as the limit, so that the data prefer neither."""
    log_shape = start.likelihood.predictors(mode.point)[2][0]
    return abs(mode.value - limit.value) < 1e-9 and log_shape < np.log(10)


def _curvature(mode: Mode, start: Start) -> float:
    """Return the least curvature per person, or relative to the greatest if that is huge."""
    curvatures = np.linalg.eigvalsh(mode.precision)
    if not len(curvatures):
        return np.inf
    least = curvatures[0] / start.likelihood.weights.sum()
    return min(least, max(curvatures[0] / curvatures[-1], 2 * FLAT))


def _failure(regression: Regression, mode: Mode, start: Start) -> Exception:
    """Explain a search that found no maximum, from where it ended and what is flat there."""
    likelihood, family = start.likelihood, regression.family
    if not np.isfinite(mode.value):
        return ConvergenceError("The data have probability 0 at the start. Check the fixed values.")
    if reason := _truncated_runaway(likelihood, mode):
        return NoEstimateError(reason)
    curvatures, axes = np.linalg.eigh(mode.precision)
    flat = axes[:, np.abs(curvatures) < SUSPECT * likelihood.weights.sum()]
    at, spread = (1, "sigma") if family.has_sigma else (2, "shape")
    basis, part = likelihood.bases[at], likelihood.parts[at]
    is_flat = np.linalg.norm(flat[part]) > 0.05
    step = (flat @ flat.T @ mode.point if is_flat else mode.point)[part]
    change = basis.columns @ step
    extreme = change[np.abs(change).argmax()]
    if abs(extreme) > (0.5 if is_flat else np.log(1e3)):
        claim = f"{spread} runs to {'infinity' if extreme > 0 else '0'}"
        if not basis.predictor.positive:
            names = basis.parameters().moved_by(step[:, None] / np.linalg.norm(step), 0.1)
            rows = regression.name_rows(change / extreme > 0.5)
            claim += f" in {rows}, through {listing(names)}"
        if family.discrete:
            why = "the ranges do not bound how much the counts vary"
        elif (extreme < 0) == family.has_sigma:
            why = "the fit can pass through so many of the intervals that no spread is too small"
        else:
            why = "the outcome is bounded on one side only, and no spread is too large for that"
        return NoEstimateError(f"{claim}: {why}.")
    if flat.size:
        return NoEstimateError(
            f"The likelihood is flat in {listing(likelihood.parameters.moved_by(flat, 1e-3), 12)}: "
            "the intervals are too wide, or too much alike, to prefer one value to another."
        )
    return ConvergenceError("The search for the maximum likelihood did not converge.")


def _truncated_runaway(likelihood: Likelihood, mode: Mode) -> str | None:
    """Explain a search that ended with the law's mass draining out of the truncation windows."""
    if likelihood.window is None:
        return None
    with np.errstate(all="ignore"):
        inside = likelihood.masses(likelihood.window, likelihood.predictors(mode.point))[0]
    parameters = likelihood.parameters
    moved = np.abs(parameters.matrix @ mode.point) > 3 * parameters.units
    if inside.min() > np.log(SLIVER) or not moved.any():
        return None
    names = [name for name, has_moved in zip(parameters.names, moved, strict=True) if has_moved]
    return (
        f"{listing(names, 12)} {'runs' if len(names) == 1 else 'run'} away under truncation: the "
        f"fit keeps improving as the windows hold an ever smaller part of the "
        f"{likelihood.family.name} law, as when a normal's far tail imitates an exponential. The "
        "data do not show where the rest of the law lies. Try another family, or hold a parameter "
        "still with fixed=."
    )

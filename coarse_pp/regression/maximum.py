"""The maximum-likelihood estimate of a regression, or the reason that there is none."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, NoEstimateError, listing
from coarse_pp.families.family import event_weights
from coarse_pp.families.links import LINKS
from coarse_pp.inference.curvature import WIDE
from coarse_pp.inference.estimate import rival_problems
from coarse_pp.inference.newton import Mode, distinct_modes
from coarse_pp.inference.target import Surface
from coarse_pp.regression.existence import one_sided_levels, runaway_reasons, undetermined_reasons
from coarse_pp.regression.start import Start
from coarse_pp.regression.vanishing import vanished
from coarse_pp.results.route import Maximum

# Curvature per person, in internal units. Below the first, the exact tests are worth their cost;
# below the second, it cannot be told from the error of the differences that measure it.
SUSPECT, FLAT = 1e-5, 1e-8
# Log-likelihoods this close are equal.
TIE = 1e-6


@dataclass(frozen=True)
class Summit(Maximum):
    """A maximum of `start.likelihood`."""

    start: Start = field(kw_only=True)


def maximum_likelihood(start: Start, fixed: Mapping[str, float]) -> Summit:
    """Maximise the likelihood, raising `NoEstimateError` with the reasons if it has no maximum."""
    regression, likelihood = start.regression, start.likelihood
    if reasons := undetermined_reasons(likelihood):
        raise NoEstimateError(" ".join(reasons + runaway_reasons(start)))
    if reasons := one_sided_levels(start):
        raise NoEstimateError(" ".join(reasons))

    def maximum_with(held: Mapping[str, float]) -> Summit:
        return maximum_likelihood(Start.of(regression, {**fixed, **held}), {**fixed, **held})

    if top := vanished(start, start.surface, maximum_with):
        return top
    modes = [_measured(mode, start) for mode in distinct_modes(start.target, start.points)]
    sound = [mode for mode in modes if mode.converged and _curvature(mode, start) > FLAT]
    # A sample may run away where the whole table does not, so it can only explain a failure.
    is_suspect = not sound or (_curvature(sound[0], start) < SUSPECT and not regression.whole)
    if is_suspect and (reasons := runaway_reasons(start)):
        raise NoEstimateError(" ".join(reasons))
    if limit := _limit(start, fixed, modes, sound):
        return limit
    # As sigma and nu shrink together, the likelihood can always spike on an exact value.
    # The estimate is by convention the highest maximum away from those spikes.
    has_spikes = regression.family.allows_outliers and regression.dataset.observed.is_exact.any()
    if not sound or (modes[0].value > sound[0].value + TIE and not has_spikes):
        # A search may drift along a level ridge, so the end nearest the origin tells most.
        best = (mode for mode in modes if not mode.value < modes[0].value - TIE)
        raise _failure(start, min(best, key=lambda mode: np.linalg.norm(mode.point)))
    return Summit(
        start.surface, sound[0], rival_problems(sound, likelihood.parameters), start=start
    )


def _limit(
    start: Start, fixed: Mapping[str, float], modes: list[Mode], sound: list[Mode]
) -> Summit | None:
    """Return the fit at an infinite shape, if the fits get better all the way to it."""
    regression, shape = start.regression, start.regression.limited
    if not (shape and shape.limit) or shape.name in fixed:
        return None
    fixed = {**fixed, shape.name: np.inf}
    try:
        found = maximum_likelihood(Start.of(regression, fixed), fixed)
    except (NoEstimateError, ConvergenceError):
        if sound:  # Under truncation the limit can run away where a finite shape does not.
            return None
        raise
    # The search gives up on a very large shape, whose fit differs from the limit's by little.
    if (sound or modes)[0].value > found.mode.value + (1e-9 if sound else 1e-3):
        return None
    if regression.family.discrete and any(_ties(mode, found.mode, start) for mode in modes):
        return None
    return replace(
        found,
        surface=Surface(found.surface.target, found.surface.parameters),
        problems=[f"{shape.name} runs to infinity: {shape.limit.note}", *found.problems],
        limits=found.limits | {shape.name: np.inf},
    )


def _ties(mode: Mode, limit: Mode, start: Start) -> bool:
    """Whether a small shape fits just as well as the limit, so that the data prefer neither."""
    log_shape = start.likelihood.predictors(mode.point)[start.regression.limited_at][0]
    return abs(mode.value - limit.value) < 1e-9 and log_shape < np.log(10)


def _measured(mode: Mode, start: Start) -> Mode:
    """Measure a slight curvature again. It is from before the last step, just off any ridge."""
    if not mode.converged or _curvature(mode, start) > SUSPECT:
        return mode
    return replace(mode, precision=-start.target.hessian(mode.point))


def _curvature(mode: Mode, start: Start) -> float:
    """Return the least curvature per person, or relative to the greatest if that is huge."""
    if not len(mode.point):
        return np.inf
    # The logit of a small share is vague even if the share is well known.
    parameters = start.likelihood.parameters
    shares = np.isin(parameters.names, start.regression.vanishing)
    slopes = np.exp(parameters.stretch(parameters.working(mode.point))[0, shares].clip(-20))
    units = np.exp(np.log(4 * slopes) @ (parameters.matrix[shares] != 0))
    if len(units) >= WIDE and mode.curvature.is_definite:
        # Bounds on the extreme eigenvalues are quick, and usually leave no doubt.
        root, weight = mode.covariance_root(), _people(start)
        greatest = np.max(np.abs(mode.precision) @ (1 / units) / units)
        bound = 1 / np.einsum("ij,ij->i", root, root).dot(units**2) / max(weight, greatest)
        if bound > SUSPECT:
            return bound
    curvatures = np.linalg.eigvalsh(mode.precision / units / units[:, None])
    least = curvatures[0] / _people(start)
    return min(least, max(curvatures[0] / curvatures[-1], 2 * FLAT))


def _people(start: Start) -> float:
    """Count the people whose rows can bend the likelihood."""
    return event_weights(start.regression.sides, start.likelihood.weights).sum()


def _failure(start: Start, mode: Mode) -> Exception:
    """Explain a search that found no maximum, from where it ended and what is flat there."""
    likelihood, family, parameters = (
        start.likelihood,
        start.regression.family,
        start.surface.parameters,
    )
    if not np.isfinite(mode.value):
        return ConvergenceError("The data have probability 0 at the start. Check the fixed values.")
    curvatures, axes = np.linalg.eigh(mode.precision)
    flat = axes[:, np.abs(curvatures) < SUSPECT * _people(start)]
    names, is_far = (
        parameters.moved_by(flat, 1e-3),
        np.abs(parameters.matrix @ mode.point) > 3 * parameters.units,
    )
    with np.errstate(all="ignore"):
        far, eta = np.array(parameters.names)[is_far].tolist(), likelihood.predictors(mode.point)
        reason = likelihood.family.why_no_maximum(likelihood.sets, eta, names, far)
    rest = range(family.leads, len(family.parameters))
    others = [at for at in rest if not family.parameters[at].limit]
    suspects = [family.scale_at, *others] if family.scale_at else rest
    # Without a link, the main formula's coefficients are better named as flat.
    for at in [*suspects, *[0] * (family.parameters[0].link != "identity")]:
        reason = reason or _runaway_parameter(start, at, mode.point, flat)
    if reason or names:
        flat_reason = f"The likelihood is flat in {listing(names, 12)}: {family.why_flat}."
        return NoEstimateError(reason or flat_reason)
    return ConvergenceError("The search for the maximum likelihood did not converge.")


def _runaway_parameter(start: Start, at: int, point: Floats, flat: Floats) -> str | None:
    """Say so if a parameter was on its way to an end of its range, in all rows or in some."""
    basis, part = start.likelihood.bases[at], start.likelihood.parts[at]
    parameter, is_flat = start.regression.family.parameters[at], np.linalg.norm(flat[part]) > 0.05
    step = (flat @ flat.T @ point if is_flat else point)[part]
    change = basis.columns @ step / (basis.unit if parameter.link == "identity" else 1)
    extreme = change[np.abs(change).argmax()]
    if not abs(extreme) > (0.5 if is_flat else np.log(1e3)):
        return None
    end = f"{LINKS[parameter.link].ends[int(extreme > 0)]:g}".replace("inf", "infinity")
    claim = f"{parameter.name} runs to {end}"
    if not basis.predictor.is_shared:
        names = basis.parameters().moved_by(step[:, None] / np.linalg.norm(step), 0.1)
        claim += (
            f" in {start.regression.name_rows(change / extreme > 0.5)}, through {listing(names)}"
        )
    if not parameter.power:
        why = parameter.why_unbounded
    elif extreme * parameter.power < 0:
        why = "the fit lies inside so many intervals that a smaller scale is always more likely"
    else:
        why = "the outcome is bounded on one side only, so a larger scale is always more likely"
    return f"{claim}: {why}."

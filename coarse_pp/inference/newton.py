"""Newton's method, safeguarded for targets that are not concave."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.inference.curvature import Curvature
from coarse_pp.inference.target import Target

MAX_STEPS = 300
# A log-likelihood beyond this comes from a large table, where a search saves its last step.
LARGE_VALUE = 1e5
# A search that stops improving with steps this short, and this little to gain, has met the rounding
# of the data themselves, as with outcomes near 1e12 that differ by 1.
FLOOR_LENGTH, FLOOR_GAIN = 1e-3, 1e-2
# The numbers of coordinates for which BFGS is quicker, and a sharp mode's widest standard error.
SCREENED_SIZES, SHARP = range(9, 200), 0.25


@dataclass(frozen=True)
class Mode:
    """Where a search ended.

    Attributes
    ----------
    precision : ndarray
        Minus the Hessian there.
    converged : bool
        Whether the precision is positive definite and a further Newton step is negligible, both
        in what it gains and in its length. A search that runs away gains little, in long steps.
    """

    point: Floats
    value: float
    precision: Floats
    converged: bool

    @cached_property
    def curvature(self) -> Curvature:
        """The precision, factored."""
        return Curvature.of(self.precision)

    def covariance_root(self) -> Floats:
        """Return a matrix whose product with its transpose is the inverse of the precision."""
        return self.curvature.root

    def is_at(self, point: Floats) -> bool:
        """Tell whether a point is within a hundredth of a standard error."""
        gap = point - self.point
        return bool(abs(gap @ self.precision @ gap) < 1e-4)


def maximise(target: Target, start: Floats, steps: int = MAX_STEPS, tolerance: float = 0) -> Mode:
    """Climb from a start to a local maximum, in at most this many steps.

    With a `tolerance`, it is enough that less than that is left to gain, however far off it lies.
    """
    point, radius, last_gain, least_gain, stalls = start, 2.0, np.inf, np.inf, 0
    value, gradient = target(point)
    precision = np.zeros((len(point), len(point)))
    if not len(point):
        return Mode(point, value, precision, True)
    for _ in range(steps if np.isfinite(value) else 0):
        if not np.isfinite(hessian := target.hessian(point)).all():
            break
        curvature = Curvature.of(precision := -hessian)
        step, definite = curvature.solve(gradient), curvature.is_definite
        gain, length = float(gradient @ step) / 2, np.abs(step).max()
        rounding = 1e-16 * (1 + abs(value))
        # So close to the top, rounding can hide a gain in the value, but not in the gradient.
        close = gain < max(1e-7, 1e3 * rounding)
        exhausted = gain < rounding or (close and gain > last_gain / 2)
        # In a large table, so short a step is not worth another pass over the rows.
        is_near = abs(value) > LARGE_VALUE and close and length < 1e-6
        if (exhausted or is_near) and definite and length < 1e-5:
            return _top(point + step, value + gain, precision, curvature)
        if gain < tolerance and definite:
            return _top(point + step * (length < 0.1), value + gain, precision, curvature)
        is_level = bool(definite and length < FLOOR_LENGTH and gain < FLOOR_GAIN)
        stalls = stalls + 1 if exhausted or (is_level and gain > least_gain / 2) else 0
        if stalls > 10:
            return Mode(point, value, precision, is_level)
        fraction = 1.0 if length <= radius else radius / length
        for halvings in range(50):  # noqa: B007
            trial = point + fraction * step
            trial_value, trial_gradient = target(trial)
            needed = -1e-6 - 1e3 * rounding if close else 1e-4 * fraction * gain
            if trial_value - value >= needed and np.isfinite(trial_gradient).all():
                break
            with np.errstate(all="ignore"):
                is_flatter = trial_gradient @ curvature.solve(trial_gradient) < gain / 2
            if definite and gain < FLOOR_GAIN and is_flatter and trial_value > value - FLOOR_GAIN:
                break
            fraction /= 2
        else:
            return Mode(point, value, precision, is_level)
        if length > radius and not halvings:
            radius *= 1.5
        point, value, gradient, last_gain = trial, trial_value, trial_gradient, gain
        least_gain = min(least_gain, gain)
    return Mode(point, value, precision, False)


def _top(point: Floats, value: float, precision: Floats, curvature: Curvature) -> Mode:
    """Return a converged mode, which need not factor its precision again."""
    mode = Mode(point, value, precision, True)
    vars(mode)["curvature"] = curvature
    return mode


def follow(target: Target, mode: Mode, steps: int = 8, tolerance: float = 0) -> Floats:
    """Climb from the mode of a similar target, by its curvature, which saves the Hessians."""
    return follow_by(target, mode.point, mode.curvature.solve, steps, tolerance)


def follow_by(
    target: Target, point: Floats, solve: Callable[[Floats], Floats], steps: int, tolerance: float
) -> Floats:
    """Climb by the steps that `solve` makes of the gradients."""
    best, height = point, -np.inf
    for _ in range(steps):
        value, gradient = target(point)
        if not value > height - 1e-13 * abs(value):
            return best
        step = solve(gradient)
        best, height, point = point, value, point + step
        if gradient @ step < max(1e-13 * abs(value), tolerance):
            return point
    return best


def climb(target: Target, start: Floats, precision: Floats | None, tolerance: float) -> Mode:
    """Climb by BFGS, for a target whose Hessian costs many gradients. The precision is rough."""
    point, (value, gradient) = start, target(start)
    if not (len(point) and np.isfinite(value)):
        return Mode(point, value, np.eye(len(point)), bool(np.isfinite(value)))
    precision = np.nan_to_num(-target.hessian(point)) if precision is None else precision
    root = Curvature.of(precision).root
    covariance = root @ root.T
    for _ in range(MAX_STEPS):
        step = covariance @ gradient
        if is_level := not gradient @ step / 2 > tolerance:
            break
        step /= max(np.abs(step).max(), 1)
        for _ in range(20):
            trial_value, trial_gradient = target(point + step)
            if trial_value > value + 1e-4 * gradient @ step and np.isfinite(trial_gradient).all():
                break
            step /= 3
        else:
            break
        if (bend := (change := gradient - trial_gradient) @ step) > 0:
            turn = np.eye(len(point)) - np.outer(step, change) / bend
            covariance = turn @ covariance @ turn.T + np.outer(step, step) / bend
        else:  # The slope is still growing, so longer steps are safe.
            covariance += np.outer(step, step) / (gradient @ step)
        point, value, gradient = point + step, trial_value, trial_gradient
    root = Curvature.of(covariance).root
    return Mode(point, value, root @ root.T, is_level)


def distinct_modes(target: Target, starts: Iterable[Floats]) -> list[Mode]:
    """Search from every start, and return the distinct ends, the highest first."""
    found: list[Mode] = []
    for start in starts:
        if found and _leads_to(target, start, found[0]):
            continue
        mode = maximise(target, start)
        if not any(other.converged and other.is_at(mode.point) for other in found):
            found.append(mode)
    return sorted(found, key=lambda mode: -mode.value)


def _leads_to(target: Target, start: Floats, mode: Mode) -> bool:
    """Tell whether a start climbs to a sharp mode, by gradients alone where Hessians cost many."""
    if not (mode.converged and len(start) in SCREENED_SIZES):
        return False
    if np.linalg.norm(mode.covariance_root(), axis=1).max() > SHARP:
        return False
    end = climb(target, start, mode.precision, 0.02)
    gap = end.point - mode.point
    return bool(gap @ mode.precision @ gap < 1 and abs(mode.value - end.value) < 0.5)

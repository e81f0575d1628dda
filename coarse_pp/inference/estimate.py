"""The normal approximation around a mode, the posterior's mode, and draws from the posterior."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import xarray as xr

from coarse_pp.data.types import Floats, Mask
from coarse_pp.errors import ConvergenceError, listing
from coarse_pp.inference.bounds import Unbounded
from coarse_pp.inference.funnel import Straightened
from coarse_pp.inference.newton import Mode, distinct_modes, maximise
from coarse_pp.inference.normal_points import canonical, normal_points
from coarse_pp.inference.nuts import Sampling, sample
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.profile import Profile, profiles
from coarse_pp.inference.target import Parameters, Sum, Surface, Target

METHODS = {"nuts": "posterior by NUTS", "map": "posterior mode", "mle": "maximum likelihood"}
# A second mode matters if its log density is within this of the highest.
RIVAL_GAP = 3.0


@dataclass(frozen=True)
class MethodResult:
    """What a method found, over points.

    Attributes
    ----------
    drawn : ndarray or tuple
        The `points`, or for a mode only the numbers of chains and draws, until they are read.
    mode : Mode or None
        The mode, unless the draws are from NUTS.
    statistics : Dataset or None
        The sampler's statistics, if they are.
    profiles : dict
        The profiles around a mode, for the rows that need one.
    root : ndarray or None
        The root of the covariance that made a mode's draws from `normal_points`.
    """

    drawn: Floats | tuple[int, int]
    mode: Mode | None = None
    statistics: xr.Dataset | None = None
    problems: list[str] = field(default_factory=list)
    profiles: dict[str, Profile] = field(default_factory=dict)
    root: Floats | None = None

    @cached_property
    def points(self) -> Floats:
        """Draws shaped (chains, draws, coordinates), from NUTS or the normal approximation."""
        if not isinstance(self.drawn, tuple):
            return self.drawn
        assert self.mode and self.root is not None
        white = normal_points(self.drawn[0] * self.drawn[1], size := len(self.root))
        return (self.mode.point + white @ self.root.T).reshape(*self.drawn, size)

    def with_points(self, points: Floats) -> "MethodResult":
        """Return the same with other draws."""
        return replace(self, drawn=points)


def approximate(
    surface: Surface, mode: Mode, sampling: Sampling, priors: Priors | None = None
) -> MethodResult:
    """Describe a mode by its profiles, and by draws from the normal with its curvature."""
    root = canonical(mode.covariance_root(), surface.slopes(mode.point))
    shape = sampling.chains, sampling.draws
    return MethodResult(shape, mode, profiles=profiles(surface, mode, priors), root=root)


def posterior(
    surface: Surface, priors: Priors, starts: list[Floats], method: str, sampling: Sampling
) -> MethodResult:
    """Add priors to a likelihood, and find the mode or draw from the result."""
    starts = starts + priors.starts_near(starts[0])
    if method == "nuts":
        return _posterior_draws(surface, priors, starts, sampling)
    return _posterior_mode(surface, priors, starts, sampling)


def rival_problems(modes: list[Mode], parameters: Parameters) -> list[str]:
    """Say so if a second mode is nearly as high as the first."""
    best, *others = (mode for mode in modes if mode.converged)
    others = [other for other in others if not best.is_at(other.point)]
    if not others or others[0].value < best.value - RIVAL_GAP:
        return []
    errors = np.linalg.norm(parameters.matrix @ best.covariance_root(), axis=1)
    distances = np.abs(parameters.matrix @ (others[0].point - best.point))
    at = np.argmax(distances / np.where(errors > 0, errors, np.inf))
    first, second = (parameters.natural(parameters.working(m.point))[at] for m in (best, others[0]))
    return [
        f"A second solution fits almost as well, with {parameters.names[at]} at {second:.4g} "
        f"instead of {first:.4g}. The intervals may leave it out."
    ]


def _posterior_mode(
    surface: Surface, priors: Priors, starts: list[Floats], sampling: Sampling
) -> MethodResult:
    """Find the mode of the density of the reported parameters, and approximate around it."""
    posterior = Sum(surface.target, priors)
    if not _is_constrained(priors):
        modes = _converged(distinct_modes(posterior, starts))
        found = approximate(replace(surface, target=posterior), modes[0], sampling, priors)
        return replace(found, problems=rival_problems(modes, priors.parameters))
    modes = sorted((_mode_within(posterior, priors, s) for s in starts), key=lambda m: -m.value)
    mode = _converged(modes)[0]
    on_edge = _on_edge(priors.parameters, mode.point, priors.support)
    problems = [
        f"The mode of {listing(np.array(priors.parameters.names)[on_edge])} is on the edge of "
        "what the prior allows, where standard errors mislead. Use method='nuts'."
    ]
    # A profile cannot follow an edge or a corner.
    found = approximate(Surface(posterior, surface.parameters, surface.reported), mode, sampling)
    return replace(
        found, problems=problems if on_edge.any() else rival_problems(modes, priors.parameters)
    )


def _posterior_draws(
    surface: Surface, priors: Priors, starts: list[Floats], sampling: Sampling
) -> MethodResult:
    """Draw from the posterior with NUTS."""
    posterior = Sum(surface.target, replace(priors, jacobian=True))
    if not _is_constrained(priors):
        modes = _converged(distinct_modes(posterior, starts))
        straight = surface.funnel and Straightened.of(posterior, surface.funnel, modes[0])
        if straight and (top := maximise(straight, modes[0].point, 10, 0.01)).converged:
            points, statistics = sample(straight, top, sampling)
            points = straight.leave(points)
        else:
            points, statistics = sample(posterior, modes[0], sampling)
        return MethodResult(points, None, statistics, rival_problems(modes, priors.parameters))
    free = Unbounded(posterior, priors.parameters, priors.support, jacobian=True)
    modes = distinct_modes(free, map(free.enter, starts))
    # Newton steps stall at a corner, but near enough to the mode to whiten by.
    mode = modes[0] if _corners(priors) else _converged(modes)[0]
    points, statistics = sample(free, mode, sampling)
    ends = [_as_point(free, posterior, each) for each in modes if each.converged]
    problems = rival_problems(ends, priors.parameters) if ends else []
    return MethodResult(free.leave(points), None, statistics, problems)


def _as_point(free: Unbounded, posterior: Target, mode: Mode) -> Mode:
    point = free.leave(mode.point)
    return replace(mode, point=point, precision=-posterior.hessian(point))


def _corners(priors: Priors) -> dict[int, float]:
    if not priors.chosen:
        return {}
    pairs = zip(priors.chosen_places, priors.chosen.corners, strict=True)
    return {at: corner for at, corner in pairs if np.isfinite(corner)}


def _is_constrained(priors: Priors) -> bool:
    return bool(np.isfinite(priors.support).any() or _corners(priors))


def _converged(modes: list[Mode]) -> list[Mode]:
    if found := [mode for mode in modes if mode.converged]:
        return found
    raise ConvergenceError(
        "The search for the posterior's mode did not converge. Check that the priors are proper "
        "and smooth, and in the data's units."
    )


def _mode_within(posterior: Target, priors: Priors, point: Floats) -> Mode:
    """Find a mode that may lie on the edge of a prior's support, or at a corner of its density.

    A corner is treated as an edge. A parameter that ends on it is tried on the other side, until
    that gains nothing.
    """
    parameters, corners = priors.parameters, _corners(priors)
    above = {at: parameters.working(point)[at] > corner for at, corner in corners.items()}
    best = -np.inf
    while True:
        support = priors.support.copy()
        for at, corner in corners.items():
            support[0 if above[at] else 1, at] = corner
        free = Unbounded(posterior, parameters, support, jacobian=False)
        found = maximise(free, free.enter(point))
        point = free.leave(found.point)
        on_edge = _on_edge(parameters, point, support)
        stuck = [at for at in corners if on_edge[at]]
        if not stuck or not found.value > best + 1e-9:
            break
        best = found.value
        above |= {at: not above[at] for at in stuck}
    # An edge lies at infinity in the free coordinates, so only the remaining gain can be tested.
    remaining = np.sum((free(found.point)[1] @ found.covariance_root()) ** 2)
    settled = found.converged or bool(on_edge.any() and remaining < 1e-9)
    return replace(_as_point(free, posterior, found), converged=settled)


def _on_edge(parameters: Parameters, point: Floats, support: Floats) -> Mask:
    return (np.abs(support - parameters.working(point)) < 1e-7 * parameters.units).any(axis=0)

"""NUTS over the parameters and the group effects."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError
from coarse_pp.inference.bounds import Unbounded
from coarse_pp.inference.estimate import MethodResult
from coarse_pp.inference.evidence import Evidence
from coarse_pp.inference.newton import Mode, maximise
from coarse_pp.inference.nuts import Sampling, sample
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.tails import ShortTails
from coarse_pp.inference.target import Parameters, differenced_hessian
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.polar import Polar
from coarse_pp.regression.groups.transport import RowQuadratics, Transport, with_effects

# The pilot only sets the sampler's coordinates, so its search stops early, at this gain in a round.
PILOT_ROUNDS, PILOT_GAIN, POLAR_STEPS = 40, 0.05, 10
# Crossed groupings leave the earlier ones' scores entangled with the intercept. Up to this many
# are whitened along with the parameters.
MOST_WHITENED_SCORES = 500
IMPORTANCE_DRAWS = 500


@dataclass(frozen=True, eq=False)
class _Bound:
    """The log posterior averaged over the scores, which bounds the marginal one from below.

    The scores are at plus and minus `signs`, which is exact for what is quadratic in each.
    Coordinates past the point's shift the first scores.
    """

    transport: Transport
    priors: Priors
    signs: Floats

    def joint(self, point: Floats, scores: Floats) -> tuple[float, Floats]:
        value, in_point, in_scores = self.transport(point, scores)
        prior, prior_slopes = self.priors(point)
        return value + prior, np.concatenate([in_point + prior_slopes, in_scores])

    def __call__(self, coordinates: Floats) -> tuple[float, Floats]:
        point, shifts = np.split(coordinates, [self.transport.hierarchy.size])
        middle = np.pad(shifts, (0, len(self.signs) - len(shifts)))
        with np.errstate(all="ignore"):
            above, below = (self.joint(point, middle + side * self.signs) for side in (1, -1))
            return (above[0] + below[0]) / 2, (above[1] + below[1])[: len(coordinates)] / 2

    def hessian(self, coordinates: Floats) -> Floats:
        return differenced_hessian(self, coordinates)

    def unbounded(self, shifts: int = 0) -> Unbounded:
        """Return this target in coordinates that respect the priors' supports."""
        extra = Parameters.plain([""] * shifts, ["identity"] * shifts)
        support = np.hstack([self.priors.support, np.tile([[-np.inf], [np.inf]], shifts)])
        return Unbounded(self, Parameters.join([self.priors.parameters, extra]), support, True)

    def quadratic_at(self, point: Floats) -> RowQuadratics:
        """Expand each row's log-likelihood about the effects that the scores give."""
        hierarchy = self.transport.hierarchy
        likelihood, moved = hierarchy.likelihood, with_effects(hierarchy)
        moves, slopes, curvatures = np.zeros((3, len(moved), len(likelihood.weights)))
        for side in (1, -1):
            eta = self.transport.predictors(point, side * self.signs)
            moves += np.array([eta[at] - likelihood.bases[at].base for at in moved]) / 2
            slopes += likelihood.rows(eta)[1:][moved] / 2
            curvatures += self._curvatures(eta) / 2
        # Only the main formula's predictors, such as mu, are measured against the others.
        leads, tilts = likelihood.family.leads, np.zeros((len(moved), len(point)))
        is_lead = np.less(moved, leads)
        for at, basis in list(enumerate(likelihood.bases))[leads:] if is_lead.any() else []:
            stretched = [each + 0.1 * (k == at) for k, each in enumerate(eta)]
            before, after = (self._curvatures(each)[is_lead].sum() for each in (eta, stretched))
            slope = np.nan_to_num(np.log(after / before) / 0.1).clip(-2, 2)
            tilts[is_lead, likelihood.parts[at]] = slope * basis.shares @ basis.columns
        pulls = slopes * likelihood.weights + curvatures * moves
        return RowQuadratics(pulls, curvatures, point, tilts)

    def _curvatures(self, eta: list[Floats]) -> Floats:
        likelihood = self.transport.hierarchy.likelihood
        own = [likelihood.curvatures(eta, at) for at in with_effects(self.transport.hierarchy)]
        return np.fmax(own, 0) * likelihood.weights


class HierarchySampler:
    """Fits the map of the scores under some priors, each time from where it last ended."""

    def __init__(self, hierarchy: Hierarchy) -> None:
        self.hierarchy = hierarchy
        self._last: tuple[Transport, Floats] | None = None

    def evidence(self, priors: Priors) -> Evidence:
        """Ask the data with the help of weak priors, which have no bounds."""
        bound, mode = self._pilot(priors)
        scaled = replace(
            priors.parameters, matrix=priors.parameters.matrix @ bound.unbounded().inverse
        )
        return Evidence.at(mode, scaled, self.hierarchy.likelihood.weights)

    def draw(
        self, priors: Priors, sampling: Sampling
    ) -> tuple[MethodResult, list[Floats], Transport]:
        """Return draws of the points, of each grouping's effects, and the map that was used."""
        return _draw(*self._pilot(priors), sampling)

    @np.errstate(all="ignore")
    def _pilot(self, priors: Priors) -> tuple[_Bound, Mode]:
        """Improve the quadratic and the point in turn, each time raising the bound."""
        transport, point = self._last or self._first()
        signs = np.random.default_rng(0).choice(np.array([-1.0, 1.0]), transport.size)
        bound = _Bound(transport, replace(priors, jacobian=True), signs)
        free = bound.unbounded().enter(point)
        height = bound.unbounded()(free)[0] if self._last else -np.inf
        for _ in range(PILOT_ROUNDS):
            point = bound.unbounded().leave(free)
            for _ in range(4):
                bound = _with_better_quadratic(bound, point)
            mode = maximise(bound.unbounded(), free, steps=3)
            free, height, gain = mode.point, mode.value, mode.value - height
            if not gain > PILOT_GAIN:
                break
        if not np.isfinite(height):
            raise ConvergenceError(
                "The data have probability 0 at the start. Check the fixed values."
            )
        self._last = bound.transport, bound.unbounded().leave(free)
        return bound, mode

    def _first(self) -> tuple[Transport, Floats]:
        hierarchy, point = self.hierarchy, self.hierarchy.starts()[0]
        # The first quadratic holds the effects near 0, where the likelihood is known to be usable.
        units = np.array([[hierarchy.likelihood.bases[at].unit] for at in with_effects(hierarchy)])
        stiff = 100 * hierarchy.likelihood.weights / units**2
        return Transport.of(
            hierarchy, RowQuadratics(0 * stiff, stiff, point, 0 * units * point)
        ), point


def _draw(
    bound: _Bound, pilot: Mode, sampling: Sampling
) -> tuple[MethodResult, list[Floats], Transport]:
    hierarchy = bound.transport.hierarchy
    transport, size = bound.transport, hierarchy.size
    shifts = min(transport.stages[-1].scores.start, MOST_WHITENED_SCORES)
    free = bound.unbounded()
    polar = Polar.of(free, hierarchy)
    if polar.pairs:
        with np.errstate(all="ignore"):
            pilot = maximise(polar, polar.enter(pilot.point), steps=POLAR_STEPS)
    head = np.pad(pilot.point, (0, shifts))
    precision = -replace(polar, target=bound.unbounded(shifts)).hessian(head)
    tails = ShortTails.of(polar, pilot, np.flatnonzero(bound.priors.kinds == "gamma"))

    def log_density(coordinates: Floats) -> tuple[float, Floats]:
        unbent = tails.leave(coordinates[:size])
        logs = polar.leave(unbent)
        value, slopes = bound.joint(free.leave(logs), coordinates[size:])
        value, slopes[:size] = polar.pull_back(unbent, *free.pull_back(logs, value, slopes[:size]))
        return tails.pull_back(coordinates, value, slopes)

    centre = Mode(np.pad(pilot.point, (0, transport.size)), pilot.value, precision, True)
    coordinates, statistics = sample(log_density, centre, sampling)
    points = free.leave(polar.leave(tails.leave(coordinates[..., :size])))
    flat_scores = coordinates[..., size:].reshape(-1, transport.size)
    effects = [np.empty((len(flat_scores), *basis.shape)) for basis in hierarchy.bases]
    for at, (point, scores) in enumerate(zip(points.reshape(-1, size), flat_scores, strict=True)):
        found = transport.effects(point, scores)
        for stored, basis, each in zip(effects, hierarchy.bases, found, strict=True):
            stored[at] = basis.uncentred(each)
    return MethodResult(points, None, statistics), effects, transport


def estimate_marginal(transport: Transport, point: Floats) -> float:
    """Estimate the marginal log-likelihood by importance sampling from white scores."""
    rng = np.random.default_rng(0)
    draws = (rng.standard_normal(transport.size) for _ in range(IMPORTANCE_DRAWS))
    ratios = [transport(point, scores)[0] + scores @ scores / 2 for scores in draws]
    return float(logsumexp(ratios) - np.log(IMPORTANCE_DRAWS))


def _with_better_quadratic(bound: _Bound, point: Floats) -> _Bound:
    old, new, height = bound.transport.quadratic, bound.quadratic_at(point), bound(point)[0]
    strength = old.strengths(point)[:, None]
    for share in 4.0 ** -np.arange(6):
        mixed = new._replace(
            pulls=share * new.pulls + (1 - share) * strength * old.pulls,
            curvatures=share * new.curvatures + (1 - share) * strength * old.curvatures,
        )
        if np.isfinite(mixed.pulls).all():
            trial = replace(bound, transport=Transport.of(bound.transport.hierarchy, mixed))
            # The signs make the bound slightly noisy, and the first trial is the right one.
            if trial(point)[0] > height - 1:
                return trial
    return bound

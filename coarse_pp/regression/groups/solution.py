"""A regression with group terms, whose effects are sampled or else integrated out."""

from collections.abc import Mapping
from dataclasses import replace
from math import prod

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, DataError, NoEstimateError
from coarse_pp.inference.estimate import MethodResult, approximate, rival_problems
from coarse_pp.inference.evidence import Evidence
from coarse_pp.inference.newton import climb
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.profile import Profile, profiles_at_limit
from coarse_pp.inference.target import Sum, Surface
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.limits import VAGUE
from coarse_pp.regression.groups.marginal import Marginal
from coarse_pp.regression.groups.maximum import marginal_maximum, surface_of
from coarse_pp.regression.groups.posterior import HierarchySampler, estimate_marginal
from coarse_pp.regression.groups.search import (
    FOR_LARGE,
    FOR_PROFILES,
    ROUGHLY,
    is_small,
    quadrature_problems,
    search,
)
from coarse_pp.regression.groups.vague import vague_profiles
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.solution import PooledProblem
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start
from coarse_pp.regression.vanishing import vanished
from coarse_pp.results.route import Maximum
from coarse_pp.results.solution import Request, Solution
from coarse_pp.results.uncertainty import Uncertainty

# Effects times draws. A mode's draws are independent, so it can do with fewer than were asked for.
MAX_EFFECT_DRAWS, MODE_EFFECT_DRAWS = 250_000_000, 100_000_000
# Profiles from a limit may take this many times as long as others.
PATIENCE = 4


class GroupedProblem(PooledProblem):
    """Its surface is the marginal likelihood. A mode has no draws of the effects."""

    def __init__(
        self, regression: Regression, request: Request, start: Start | None = None
    ) -> None:
        super().__init__(regression, request, start)
        self.hierarchy = hierarchy = Hierarchy.of(self.start, request.fixed, request.chosen)
        self.sampler, self.marginal = HierarchySampler(hierarchy), Marginal(hierarchy)
        self.surface, self._near = surface_of(self.marginal), list[Floats]()
        effects = sum(prod(basis.shape) for basis in hierarchy.bases)
        draws, chains = request.sampling.draws, request.sampling.chains
        if request.method != "nuts":
            draws = min(draws, max(MODE_EFFECT_DRAWS // (effects * chains), 4))
            self.request = request._replace(sampling=replace(request.sampling, draws=draws))
        if effects * draws * chains > MAX_EFFECT_DRAWS:
            raise DataError(
                f"There are {effects:,} group effects, and effects times draws times chains may be "
                f"at most {MAX_EFFECT_DRAWS:,}. Take fewer draws, or check that the grouping "
                "column is not a row identifier."
            )

    def maximum(self) -> Maximum:
        """Maximise the marginal likelihood. What runs away without the groups does so with them."""
        fixed = self.request.fixed

        def maximum_with(held: Mapping[str, float]) -> Maximum:
            request = self.request._replace(fixed={**fixed, **held})
            return type(self)(self.regression, request).maximum()

        if top := vanished(self.start, self.surface, maximum_with):
            return top
        self.guide()
        top = marginal_maximum(self.marginal, fixed)
        if top.limits and is_small(self.marginal):  # Profiles lead away from the limits.
            marginal = self.marginal.refined(
                self.hierarchy.starts()[0], FOR_PROFILES, is_quick=True
            )
            self.surface = replace(self.surface, target=marginal)
        return top

    def starts(self, maximum: Maximum | None) -> list[Floats]:
        """Start from the family's first guesses."""
        return self.hierarchy.starts()

    def default_priors(self) -> Priors:
        """Add priors on the spreads, or refuse a flat one that so few groups cannot bound."""
        chosen = self.request.chosen
        defaults = default_priors(self.start, chosen, self.hierarchy.bases, self.request.method)
        improper = set(defaults.choose(chosen).improper)
        for spread in self.regression.spreads:
            levels = len(spread.grouping.levels)
            if levels < 4 and (flat := improper.intersection(spread.sd_names)):
                raise NoEstimateError(
                    f"{levels} groups cannot bound {min(flat)} under a flat prior. "
                    "Give it a proper one."
                )
        return defaults

    def weak_evidence(self, start: Floats, priors: Priors) -> Evidence:
        """Ask the data by quadrature, or else by the sampler's pilot."""
        if self.request.method != "map":
            return self.sampler.evidence(priors)
        mode = climb(Sum(self.marginal, replace(priors, jacobian=True)), start, None, ROUGHLY)
        self._near = [mode.point]
        return super().weak_evidence(mode.point, priors)

    def posterior(self, priors: Priors, starts: list[Floats]) -> MethodResult:
        """Find the marginal mode, or draw the effects along with the parameters."""
        sampling = self.request.sampling
        if self.request.method != "map":
            found, self.effects, self.transport = self.sampler.draw(priors, sampling)
            return found
        starts = self._near + starts[len(self._near) :]
        if priors.chosen:  # They may have edges and corners, which need the general search.
            near = climb(self.marginal, starts[0], None, 1.0).point
            self.surface = replace(self.surface, target=self.marginal.refined(near, 1e-6))
            return super().posterior(priors, starts)
        ends = [end for end in search(self.marginal, starts, priors) if end.mode.converged]
        if not ends:
            raise ConvergenceError("The search for the posterior's mode did not converge.")
        self.surface = surface_of(ends[0].marginal, ends[0].marginal.cells)
        posterior = replace(self.surface, target=Sum(ends[0].marginal, priors))
        rivals = rival_problems([end.mode for end in ends], priors.parameters)
        found = approximate(posterior, ends[0].mode, sampling, priors)
        return replace(found, problems=rivals + quadrature_problems(ends[0]))

    def solution(
        self, found: MethodResult, maximum: Maximum | None, priors: Priors | None
    ) -> Solution:
        """Tabulate the estimates, with draws of the effects and the marginal log-likelihood."""
        if found.mode:
            top = None if priors else maximum
            return self._at_mode(
                found, top.surface if top else self.surface, top.limits if top else {}, priors
            )
        assert priors
        surface = replace(self.surface, reported=self.hierarchy.reported)
        uncertainty, free = (
            Uncertainty.of(found, surface, priors, self.request.fixed),
            priors.parameters,
        )
        point = free.point_at(free.natural(free.working(found.points)).mean(axis=(0, 1)))
        try:
            loglik = self.marginal.refined(point, FOR_LARGE / 10)(point)[0]
        except DataError:  # Too many crossed effects for a Cholesky factor
            loglik = estimate_marginal(self.transport, point)
        return Solution(uncertainty, loglik, found.problems, priors, self.effects)

    def _at_mode(
        self, found: MethodResult, surface: Surface, limits: dict[str, float], priors: Priors | None
    ) -> Solution:
        assert found.mode and isinstance(surface.target, Marginal)
        mode, hierarchy, points = found.mode, surface.target.hierarchy, found.points.copy()
        if not priors:
            found = replace(found, profiles=self._near_limits(found, surface, limits))
        # The likelihood is even in an sd, and near 0 is closer to normal in that than in its log.
        for basis, part in zip(hierarchy.bases, hierarchy.parts, strict=True):
            at = part.start + np.flatnonzero(np.array(basis.free_parameters.links) == "log")
            points[..., at] = mode.point[at] + np.log(np.abs(1 + points[..., at] - mode.point[at]))
        held = self.request.fixed | limits
        uncertainty = Uncertainty.of(found.with_points(points), surface, priors, held)
        table = uncertainty.table.loc[
            [n for each in self.regression.spreads for n in each.sd_names]
        ]
        is_vague = (table["std_error"] > table["estimate"]) & ~table.index.isin(found.profiles)
        problems = found.problems + [
            f"{sd} is smaller than its standard error, so its interval is unreliable. "
            "Use method='nuts'."
            for sd in table.index[is_vague]
        ]
        return Solution(uncertainty, surface.target(mode.point)[0], problems, priors)

    def _near_limits(
        self, found: MethodResult, surface: Surface, limits: dict[str, float]
    ) -> dict[str, Profile]:
        """Profile the spreads' rows at or near a limit, where Wald's interval is wrong."""
        assert found.mode
        names, point, known = surface.parameters.names, found.mode.point, dict[str, Profile]()
        errors = np.linalg.norm(surface.slopes(point) @ found.mode.covariance_root(), axis=1)
        owed = set[str]()
        for spread in self.regression.spreads:
            if limits.keys().isdisjoint(spread.names):
                known |= vague_profiles(spread, names, surface.working(point), errors)
            else:  # While an sd may be 0, a correlation may be anything.
                sds = {n for n in spread.sd_names if n in limits or errors[names.index(n)] > VAGUE}
                owed |= sds or limits.keys() & spread.names
        if owed := owed - {*found.profiles}:
            known |= _profiles_of(owed, self.surface, surface.values(point))
        whole, known = self.surface if limits else surface, known | found.profiles
        return known | self._from_origin(whole, surface.values(point), known, limits)

    def _from_origin(
        self, whole: Surface, values: Floats, known: dict[str, Profile], limits: dict[str, float]
    ) -> dict[str, Profile]:
        """Walk again each intercept's sd that was blocked, with that sd as a coordinate.

        About the columns' means, its small values lie in a crease that a walk may not enter.
        """
        firsts = [each.spread.names[0] for each in self.hierarchy.bases if each.means.any()]
        blocked = {
            name
            for name in firsts
            if (_reach(known[name]) < 2 if name in known else name in limits)
        }
        if not (blocked and isinstance(whole.target, Marginal) and whole.seconds < np.inf):
            return {}
        hierarchy = Hierarchy.of(self.start, self.request.fixed, blocked)
        other = surface_of(whole.target.changed(hierarchy=hierarchy), whole.target.cells)
        found = _profiles_of(blocked, other, values).items()
        return {n: each for n, each in found if n not in known or _reach(each) > _reach(known[n])}


def _profiles_of(names: set[str], surface: Surface, values: Floats) -> dict[str, Profile]:
    others, seconds = {*surface.parameters.names} - names, surface.seconds / PATIENCE
    return profiles_at_limit(replace(surface, nuisances=others, seconds=seconds), values)


def _reach(profile: Profile) -> float:
    """Return the normal score up to which both sides of a profile were measured."""
    return float(np.abs(profile.roots[[0, -1]]).min())

"""A regression with group terms, whose effects are sampled or else integrated out."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, NoEstimateError
from coarse_pp.inference.estimate import Estimate
from coarse_pp.inference.evidence import Evidence
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Surface
from coarse_pp.regression.groups.effects import effect_draws, plausible_sds, sds_near_zero
from coarse_pp.regression.groups.hierarchy import Hierarchy
from coarse_pp.regression.groups.maximum import marginal_maximum
from coarse_pp.regression.groups.posterior import HierarchySampler, estimate_marginal
from coarse_pp.regression.groups.quadrature import Marginal
from coarse_pp.regression.priors import default_priors
from coarse_pp.regression.solution import PooledProblem
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start
from coarse_pp.regression.vanishing import vanished
from coarse_pp.results.route import Maximum
from coarse_pp.results.solution import Request, Solution
from coarse_pp.results.uncertainty import Uncertainty

MAX_EFFECT_DRAWS = 250_000_000
# With coarse predictors, a Hessian costs about so many of those without groups.
JOINT_PASSES = 40


class GroupedProblem(PooledProblem):
    """Its surface is the marginal likelihood, which can be evaluated only for a single effect."""

    def __init__(
        self, regression: Regression, request: Request, start: Start | None = None
    ) -> None:
        super().__init__(regression, request, start)
        self.hierarchy = hierarchy = Hierarchy.of(self.start, request.fixed, request.chosen)
        self.is_integrable = sum(basis.shape[1] for basis in hierarchy.bases) == 1
        self.sampler = HierarchySampler(hierarchy)
        self.surface = Surface(
            Marginal(hierarchy),
            hierarchy.parameters,
            seconds=hierarchy.size * (5e-3 + 5e-6 * len(self.weights))
            + JOINT_PASSES * self.start.surface.seconds * bool(regression.joining),
            limited=regression.limits,
            has_wall=self.start.has_wall,
            nuisances=regression.nuisances,
        )
        if (request.method != "nuts" or not hierarchy.size) and not self.is_integrable:
            owner = "label but the first" if regression.family.discrete else "cause"
            many = f" Each {owner} has effects of its own." * (regression.family.leads > 1)
            raise DataError(
                "Only one effect of one grouping, such as (1 | g), can be integrated out, and the "
                f"joint mode of several would be a wrong answer.{many} Use method='nuts', and "
                "leave some parameter free."
            )
        effects = sum(np.prod(basis.shape) for basis in hierarchy.bases)
        if effects * request.sampling.draws * request.sampling.chains > MAX_EFFECT_DRAWS:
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
            return GroupedProblem(self.regression, request).maximum()

        top = vanished(self.start, self.surface, maximum_with)
        top = top or marginal_maximum(self._summit, self.hierarchy, fixed)
        return top if top.limits else replace(top, surface=self.surface)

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
        if self.request.method == "map":
            return super().weak_evidence(start, priors)
        return self.sampler.evidence(priors)

    def posterior(self, priors: Priors, starts: list[Floats]) -> Estimate:
        """Find the marginal mode, or draw the effects along with the parameters."""
        if self.request.method == "map":
            return super().posterior(priors, starts)
        found, self.effects, self.transport = self.sampler.draw(priors, self.request.sampling)
        return found

    def solution(self, found: Estimate, maximum: Maximum | None, priors: Priors | None) -> Solution:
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
        loglik = (
            surface.target(point)[0]
            if self.is_integrable
            else estimate_marginal(self.transport, point)
        )
        return Solution(uncertainty, loglik, found.problems, priors, self.effects)

    def _at_mode(
        self, found: Estimate, surface: Surface, limits: dict[str, float], priors: Priors | None
    ) -> Solution:
        assert found.mode and isinstance(surface.target, Marginal)
        mode, hierarchy, problems = found.mode, surface.target.hierarchy, list(found.problems)
        (part,), (sd,) = hierarchy.parts, hierarchy.bases[0].spread.names
        # The likelihood is even in sd, and near 0 it is closer to normal in sd than in its log.
        points = found.points.copy()
        points[..., part] = mode.point[part] + np.log(
            np.abs(1 + points[..., part] - mode.point[part])
        )
        held = self.request.fixed | limits
        uncertainty = Uncertainty.of(replace(found, points=points), surface, priors, held)
        sds = plausible_sds(uncertainty)
        if sd in limits and sd not in found.profiles:
            sds = sds_near_zero(hierarchy, mode.point, len(sds))
        effects = effect_draws(hierarchy, mode, np.concatenate(points), sds)
        estimate, error = uncertainty.table.loc[sd, ["estimate", "std_error"]]
        if error > estimate > 0 and sd not in found.profiles:
            problems.append(
                f"{sd} is smaller than its standard error, so its interval is unreliable. "
                "Use method='nuts'."
            )
        return Solution(uncertainty, surface.target(mode.point)[0], problems, priors, [effects])

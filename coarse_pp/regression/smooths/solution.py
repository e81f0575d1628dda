"""A regression with smooth terms, whose penalised coefficients are fitted as effects."""

from dataclasses import replace

import numpy as np

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError
from coarse_pp.formula import limits
from coarse_pp.inference.estimate import MethodResult
from coarse_pp.inference.normal_points import normal_points
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.profile import Profile
from coarse_pp.regression.groups.hierarchy import CurveBasis
from coarse_pp.regression.groups.marginal import Marginal
from coarse_pp.regression.groups.solution import GroupedProblem
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.start import Start
from coarse_pp.results.route import Maximum, solve
from coarse_pp.results.solution import Request, Solution
from coarse_pp.results.uncertainty import Uncertainty


def solve_smooth(regression: Regression, request: Request) -> Solution:
    """Solve a regression that has smooth terms, and perhaps group terms."""
    curves = regression.smooths
    limits.refuse_over(len(curves), limits.SMOOTHS, "smooth curves")
    for curve in curves:
        if not {*request.fixed, *request.chosen}.isdisjoint(curve.penalised):
            raise DataError(
                f"The coefficients of {curve.label} cannot be fixed or have priors of their own. "
                f"Set how much it bends through {curve.names[0]!r}."
            )
    return solve(SmoothProblem(regression, request))


class SmoothProblem(GroupedProblem):
    """The search sees those coefficients as held at 0, and the solution then fills them in."""

    def __init__(
        self, regression: Regression, request: Request, start: Start | None = None
    ) -> None:
        self.penalised = [name for curve in regression.smooths for name in curve.penalised]
        held = request.fixed | dict.fromkeys(self.penalised, 0.0)
        super().__init__(regression, request._replace(fixed=held), start)

    def solution(
        self, found: MethodResult, maximum: Maximum | None, priors: Priors | None
    ) -> Solution:
        """Turn the curves' effects into rows like any others."""
        solution, groups = super().solution(found, maximum, priors), len(self.regression.spreads)
        known = solution.uncertainty
        if found.mode:
            marginal = (maximum.surface if maximum and not priors else self.surface).target
            assert isinstance(marginal, Marginal)
            known = self._around_mode(known, marginal, found)
        else:
            draws = np.hstack([each[:, 0] for each in solution.effects[groups:]])
            known = self._filled(known, draws.mean(axis=0), draws.std(axis=0, ddof=1), draws)
        aliases = {
            name: f"the curve {curve.prefix}{curve.label}"
            for curve in self.regression.smooths
            for name in curve.coefficients
        }
        effects = solution.effects[:groups]
        return solution._replace(uncertainty=known, effects=effects, aliases=aliases)

    def _filled(
        self, known: Uncertainty, estimates: Floats, errors: Floats, draws: Floats
    ) -> Uncertainty:
        table, values, names = known.table.copy(), known.values.copy(), self.penalised
        table.loc[names, "estimate"], table.loc[names, "std_error"] = estimates, errors
        table.loc[names, "free"] = errors > 0
        table.loc[np.compress(errors > 0, names), ["least", "greatest"]] = -np.inf, np.inf
        values[..., table.index.get_indexer(names)] = draws.reshape(*values.shape[:2], -1)
        return replace(known, table=table, values=values)

    def _around_mode(
        self, known: Uncertainty, marginal: Marginal, found: MethodResult
    ) -> Uncertainty:
        """Add what they vary by given the other parameters, and what they move with those.

        So a band allows, to first order, for the uncertainty in the smoothness too.
        """
        assert found.mode and found.root is not None
        point, at = found.mode.point, known.table.index.get_indexer(self.penalised)
        centre, slopes, own = _given_the_rest(marginal, point, len(at))
        root = np.pad(known.root, [(0, 0), (0, own.shape[1])])
        root[at] = np.hstack([slopes.T @ found.root, own])
        noise = normal_points(len(known.pooled), root.shape[1])[:, len(point) :]
        draws = centre + (np.concatenate(found.points) - point) @ slopes + noise @ own.T
        known = self._filled(known, centre, np.linalg.norm(root[at], axis=1), draws)
        # Along a profile they follow the other coefficients, but not the sds, which may run far.
        rows = marginal.hierarchy.likelihood.parameters
        free = np.flatnonzero(rows.units > 0)
        scaled, units = rows.matrix[free] / rows.units[free, None], rows.units[free, None]
        following = (np.linalg.solve(scaled.T, slopes[: len(free)]) / units).T
        best = rows.working(point[: len(free)])[free, None]

        def followed(profile: Profile) -> Profile:
            path, nodes = profile.path.copy(), np.isfinite(profile.values)
            path[np.ix_(at, nodes)] = centre[:, None] + following @ (path[free][:, nodes] - best)
            return profile._replace(path=path)

        profiles = {name: followed(each) for name, each in known.profiles.items()}
        return replace(known, root=root, profiles=profiles, is_balanced=False)


def _given_the_rest(marginal: Marginal, point: Floats, count: int) -> tuple[Floats, Floats, Floats]:
    """Return the last effects' means, their slopes in the point, and a root of their covariance.

    The slopes in the groups' own sds are taken as 0, which they are on average.
    """
    hierarchy, expansion = marginal.hierarchy, marginal.expansion(point)
    assert expansion
    layout, likelihood = expansion.layout, hierarchy.likelihood
    pairs = list(zip(hierarchy.bases, hierarchy.parts, strict=True))
    sds = np.concatenate([basis.root(point[part]).diagonal() for basis, part in pairs])[-count:]
    # How far a unit step along each coordinate pulls the scores from their mode.
    pulls, moved = np.zeros((len(point), layout.size)), np.zeros_like(expansion.rows[1:])
    for at, (basis, part) in enumerate(zip(likelihood.bases, likelihood.parts, strict=True)):
        for pull, column in zip(pulls[part], basis.columns.T, strict=True):
            moved[layout.predictors] = expansion.bends[:, at] * column
            pull[:] = layout.totals(expansion.loadings, moved)
    for at, (effects, part) in enumerate(pairs):
        for pull in pulls[part] if isinstance(effects, CurveBasis) else ():
            layout.split(pull)[at][:] = 2 * layout.split(expansion.scores)[at]
    axes = np.eye(count, layout.size, layout.size - count)
    inverse = np.array([expansion.factor.solve(axis) for axis in axes])
    root = sds[:, None] * np.linalg.cholesky(inverse[:, -count:])
    means = sds * marginal.mean_scores(point)[-count:] + 0.0  # and never -0
    return means, pulls @ inverse.T * sds, root[:, sds > 0]

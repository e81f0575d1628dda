"""The same regression, fitted again under each tilt."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from coarse_pp.errors import ConvergenceError
from coarse_pp.families.links import LINKS
from coarse_pp.families.tilted import Tilted, summed
from coarse_pp.inference.estimate import approximate
from coarse_pp.inference.newton import Mode, follow, maximise
from coarse_pp.inference.nuts import Sampling
from coarse_pp.inference.priors import Priors
from coarse_pp.inference.target import Sum
from coarse_pp.regression.formula_fit import FormulaFit
from coarse_pp.regression.groups.limits import SURE
from coarse_pp.regression.groups.solution import GroupedProblem
from coarse_pp.regression.smooths.solution import SmoothProblem
from coarse_pp.regression.solution import PooledProblem
from coarse_pp.regression.specification import Regression
from coarse_pp.regression.tilts.pieces import Cut
from coarse_pp.results.solution import Request
from coarse_pp.results.uncertainty import Uncertainty

# With this much left to gain, the last Newton step ends within a thousandth of a standard error.
CLOSE = 1e-4
# The error in a marginal log-likelihood, and the draws, that do to show how a fit moves.
ROUGH = 0.02
DRAWS, CHAINS = 250, 2


class Refits:
    """Fits under any tilt, with Wald's intervals. Each search starts from the nearest one's end.

    `regression` is the fit's own, or one whose rows stand for those.
    """

    def __init__(self, fit: FormulaFit, regression: Regression, cut: Cut) -> None:
        self.fit, self.regression, self.cut = fit, regression, cut
        estimates = fit.uncertainty.table["estimate"]
        held = estimates.drop(fit.uncertainty.free).to_dict()
        method = "mle" if fit.method == "mle" else "map"
        sampling = Sampling(DRAWS, CHAINS, seed=fit.seed, progressbar=False)
        self.request = Request(held, self._chosen_priors(), method, sampling)
        self.kind = GroupedProblem if regression.spreads else PooledProblem
        self.kind = SmoothProblem if regression.smooths else self.kind
        self.untilted = self.kind(regression, self.request)
        self.modes: dict[float, Mode] = {}

    def at(self, tilt: float, is_asked: bool) -> FormulaFit | None:
        """Return the fit under a tilt, or None if there is no estimate there.

        Unless it `is_asked` for answers, it has only a summary, which spares the group effects.
        """
        problem = self._problem(tilt)
        try:
            mode = self._mode(problem, tilt)
        except ConvergenceError:
            return None
        found = approximate(problem.surface, mode, self.request.sampling)
        if not (is_asked or self.regression.smooths):
            known = Uncertainty.of(found, problem.surface, self._priors, self.request.fixed)
            return replace(self.fit, uncertainty=known)
        solution = problem.solution(found, None, self._priors)
        is_own = self.regression is self.fit.regression
        return replace(
            self.fit,
            regression=problem.regression if is_own else self.fit.regression,
            uncertainty=solution.uncertainty,
            _effects=list(solution.effects),
        )

    @np.errstate(all="ignore")
    def sample_mean(self, tilt: float) -> tuple[Any, Any]:
        """Return the mean of the sample's true values under a fitted tilt, and its error."""
        assert self.cut.typical
        pieces, (typical, exact) = self.cut.pieces, self.cut.typical
        likelihood, mode = self._problem(tilt).start.likelihood, self.modes[tilt]
        family = likelihood.family
        assert isinstance(family, Tilted)
        values, rows = family.natural(likelihood.predictors(mode.point)), pieces.cut_rows
        logs, slopes = family.of_pieces(pieces, values, slice(0, None))
        chances, means = summed(logs + tilt * pieces.scores)[1], exact.copy()
        means[rows] = np.sum(chances * typical, axis=1)
        gaps, total = typical - means[rows, None], likelihood.weights.sum()
        # The values vary inside their sets, and their means move with the parameters.
        inside = likelihood.weights[rows] @ np.sum(chances * gaps**2, axis=1)
        moves = np.zeros((len(values), len(means)))
        moves[:, rows] = np.einsum("krp,rp->kr", slopes, chances * gaps)
        for move, parameter, value in zip(moves, family.parameters, values, strict=True):
            move *= LINKS[parameter.link].slope(value)
        between = np.sum((likelihood.pull_back(moves) @ mode.covariance_root()) ** 2)
        return likelihood.weights @ means / total, np.sqrt(inside + between) / total

    def _problem(self, tilt: float) -> PooledProblem:
        start, regression = self.untilted.start, copy(self.regression)
        own: dict[str, Any] = {"family": Tilted(start.likelihood.family, self.cut.plain, tilt)}
        own["sets"] = self.cut.pieces
        vars(regression)["likelihood"] = replace(regression.likelihood, **own)
        surface, start = start.surface, replace(start, likelihood=replace(start.likelihood, **own))
        vars(start)["surface"] = replace(surface, target=start.likelihood)
        problem = self.kind(regression, self.request, start)
        problem.surface = replace(problem.surface, seconds=np.inf, has_wall=False)  # No profiles
        if isinstance(problem, GroupedProblem):
            near = problem.surface.point_at(self.fit.uncertainty.estimates, SURE)
            problem.surface = replace(
                problem.surface, target=problem.marginal.refined(near, ROUGH, is_quick=True)
            )
        return problem

    def _mode(self, problem: PooledProblem, tilt: float) -> Mode:
        surface = problem.surface
        target = Sum(surface.target, self._priors) if self._priors else surface.target
        if self.modes:
            point = follow(target, self.modes[min(self.modes, key=lambda each: abs(each - tilt))])
        else:
            point = surface.point_at(self.fit.uncertainty.estimates, SURE)
        with np.errstate(all="ignore"):
            mode = maximise(target, point, steps=50, tolerance=CLOSE)
        if not mode.converged:
            raise ConvergenceError("The search under this tilt did not converge.")
        self.modes[tilt] = mode
        return mode

    @cached_property
    def _priors(self) -> Priors | None:
        """The priors that the fit recorded, over these coordinates."""
        if self.request.method == "mle":
            return None
        priors, record = self.untilted.default_priors(), self.fit._prior_record
        for at, name in enumerate(priors.parameters.names):
            if name in record.priors and "mu" in (own := record.priors[name].arguments):
                priors.centre[at], priors.spread[at] = own["mu"], own.get("sigma", 1.0)
        return priors.choose(self.request.chosen)

    def _chosen_priors(self) -> dict:
        if not (record := self.fit._prior_record).chosen:
            return {}
        from coarse_pp.inference.pymc_priors import build

        return {name: build(record.priors[name]) for name in record.chosen}

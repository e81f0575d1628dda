"""The problem that a regression poses, and its bare maximum, which tests and profiles need."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from coarse_pp.errors import ConvergenceError, NoEstimateError
from coarse_pp.inference.nuts import Sampling
from coarse_pp.regression.groups.solution import GroupedProblem
from coarse_pp.regression.hazards.problem import StepRegression
from coarse_pp.regression.large import merged, sampled
from coarse_pp.regression.solution import PooledProblem
from coarse_pp.regression.specification import Regression
from coarse_pp.results.route import Maximum
from coarse_pp.results.solution import Request


def likeliest_refit(
    regression: Regression, fixed: Mapping[str, float]
) -> tuple[PooledProblem | StepRegression, Maximum]:
    """Maximise the likelihood with some parameters held, and find nothing else."""
    if isinstance(regression, StepRegression):
        held = replace(regression, fixed=fixed)
        return held, held.maximum()
    request = Request(dict(fixed), {}, "mle", Sampling(4, 1, seed=0))
    if regression.spreads:
        problem: PooledProblem = GroupedProblem(regression, request)
        return problem, problem.maximum()
    with suppress(NoEstimateError, ConvergenceError):
        problem = PooledProblem(sampled(merged(regression)), request)
        return problem, problem.maximum()
    problem = PooledProblem(regression, request)
    return problem, problem.maximum()

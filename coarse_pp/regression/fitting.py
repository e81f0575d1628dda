"""From the call for a regression to its result, by the solver that suits it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from coarse_pp.errors import ConvergenceError, DataError, NoEstimateError
from coarse_pp.families.links import check_fixed
from coarse_pp.inference.nuts import Sampling
from coarse_pp.regression.endless import is_endless, solve_endless
from coarse_pp.regression.groups.solution import GroupedProblem
from coarse_pp.regression.hazards.problem import StepRegression
from coarse_pp.regression.posing import Call, Posed
from coarse_pp.regression.smooths.solution import solve_smooth
from coarse_pp.regression.solution import solve_pooled, with_family_problems
from coarse_pp.regression.specification import Regression
from coarse_pp.results.route import solve
from coarse_pp.results.solution import Request


def fit_regression(call: Call, sampling: Sampling) -> Any:
    """Pose the regression, solve it, and return its kind of fit."""
    posed, priors, method = call.pose(), call.priors, call.method
    try:
        return _solved(posed, priors, method, sampling)
    except (NoEstimateError, ConvergenceError):
        if not (other := posed.fallback()):
            raise
    return _solved(other, priors, method, sampling)


def _solved(posed: Posed, priors: Any, method: str, sampling: Sampling) -> Any:
    """Solve a regression, and return its result."""
    regression, result, fixed, _, problem = posed
    sampling = replace(sampling, has_barrier=regression.family.has_barrier)
    links, terms, limits = regression.links, regression.terms, regression.limits
    request = Request.read(
        links, terms, _restored(regression, fixed), priors, method, sampling, limits
    )
    if regression.spreads and regression.dataset.design:
        raise DataError(
            "Group terms such as (1 | id) and a survey design are two ways to allow for rows that "
            "are alike. Use one of them."
        )
    _refuse_unpenalised_smooths(regression)
    if regression.smooths:
        solution = solve_smooth(regression, request)
    elif regression.spreads:
        solution = solve(GroupedProblem(regression, request))
    elif isinstance(regression, StepRegression):
        regression = replace(regression, fixed=request.fixed)
        solution = regression.solve(sampling)
    elif is_endless(regression, request):
        solution = solve_endless(regression, request)
    else:
        solution = solve_pooled(regression, request, problem)
    solution = with_family_problems(regression, solution, request.fixed)
    shared = solution.announce(request, regression.dataset.notes)
    return result(**shared, regression=regression, _effects=list(solution.effects))


def _refuse_unpenalised_smooths(regression: Regression) -> None:
    """Refuse ``s(...)`` wherever its smoothness cannot be estimated."""
    dataset = regression.dataset
    for grouping in dataset.groups:
        grouping.design.recipe.refuse_smooths("inside a group term")
    for design in [*dataset.designs, *(each.design for each in dataset.coarse)]:
        if dataset.design:
            design.recipe.refuse_smooths("with a survey design or cluster=")
        if dataset.coarse:
            design.recipe.refuse_smooths("beside coarse predictors")


def _restored(regression: Regression, fixed: Any) -> Any:
    """Turn a fixed value of a restated row, such as a Weibull's shape, into that of its source."""
    if not isinstance(fixed, Mapping):
        return fixed
    found = dict(fixed)
    for name, row in regression.restated.items():
        if name in found and row.source in found:
            raise DataError(f"{name} follows from {row.source}, so fix only one of them.")
        if name in found and row.inverse:
            (value,) = check_fixed({name: found.pop(name)}, {name: "log"}, {}).values()
            found[row.source] = row.inverse(value)
    return found

"""`fit`: from a formula and a table to a result."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.causes import Failures
from coarse_pp.data.heaps import Heaps
from coarse_pp.data.intervals import Intervals
from coarse_pp.errors import ConvergenceError, DataError, NoEstimateError, choice, suggestion
from coarse_pp.families.categorical import Categorical
from coarse_pp.families.cumulative import Ordinal
from coarse_pp.families.heaped import Heaped
from coarse_pp.families.links import check_fixed
from coarse_pp.families.spelling import get_family
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.coarse_columns import CoarseColumns
from coarse_pp.formula.dataset import Dataset
from coarse_pp.formula.design import STRATUM
from coarse_pp.formula.label_sets import read_label_dataset, response_column
from coarse_pp.formula.reader import read_dataset
from coarse_pp.formula.survey import Survey
from coarse_pp.formula.truncation import End, Truncation
from coarse_pp.inference.estimate import METHODS
from coarse_pp.inference.nuts import Sampling
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.competing import CompetingFit, competing_regression
from coarse_pp.regression.cut_points import ordinal_asked, ordinal_regression
from coarse_pp.regression.distributed.result import DistributedFit, is_dask
from coarse_pp.regression.endless import is_endless, solve_endless
from coarse_pp.regression.groups.solution import GroupedProblem
from coarse_pp.regression.hazards.forms import for_rows, for_steps, takes_steps
from coarse_pp.regression.hazards.problem import NO_STEPS, StepRegression
from coarse_pp.regression.hazards.result import StepFit
from coarse_pp.regression.heaping import HeapedFit, heaped_regression
from coarse_pp.regression.ordinal import OrdinalFit
from coarse_pp.regression.result import RegressionFit
from coarse_pp.regression.solution import solve_pooled, with_family_problems
from coarse_pp.regression.specification import Regression
from coarse_pp.results.route import solve
from coarse_pp.results.solution import Request


def fit(
    formula: str,
    data: Any,
    *,
    family: str | Univariate | None = None,
    method: str = "nuts",
    sigma: str | None = None,
    formulas: Mapping[str, str] | None = None,
    coarse: Mapping[str, Any] | None = None,
    weights: str | ArrayLike | None = None,
    survey: Survey | None = None,
    cluster: str | Sequence[str] | None = None,
    truncation: tuple[End, End] | None = None,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, float] | None = None,
    gaps: str | None = None,
    nondetect: str | float | None = None,
    missing: str | Iterable[str] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    labels: Iterable | None = None,
    taxonomy: Mapping | None = None,
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    seed: int | None = None,
    progressbar: bool = True,
) -> RegressionFit | CategoricalFit | CompetingFit | DistributedFit:
    """Fit a regression to a censored, rounded, binned or partly labelled outcome.

    The likelihood assumes coarsening at random: beyond holding the true value, a row's set
    says nothing about it.

    Parameters
    ----------
    formula : str
        Such as ``"interval(lower, upper) ~ age + sex"``. The other responses are
        ``surv(time, event)``, ``censored(y, lower=0, upper=4)``, ``rounded(y, 5)``,
        ``heaped(y, 1, 5, 10)``, where each person rounded to one of those steps,
        ``flagged(result, qualifier)``, ``dilution(mic)``, ``titre(column)`` and a column of numbers
        or of text such as ``<0.05``. A difference of dates is in days.
        ``delay(exposure_lower, exposure_upper, onset_lower, onset_upper, growth=0)`` and
        ``delay(exposure_date, onset_date)`` are the time between two windows: see `Delays`.
        ``surv(start, stop, event)`` is at risk on (start, stop]. In ``surv`` and ``interval``,
        ``cause=column`` gives competing causes, of which ``a|b`` is a masked one.
        ``(1 + x | clinic)`` adds group effects.
        ``labels(column)`` is a set of labels, typed as ``a|b`` or held as a list or a set.
    data : DataFrame
        A pandas or Polars frame. Rows with missing values are left out, with a warning.
        ``"mle"`` and ``"map"`` also take a Dask DataFrame.
    family : str or a family from `coarse_pp.families`
        ``normal``, ``logistic`` or ``student_t``, where the formula gives the location;
        ``lognormal``, ``loglogistic``, ``weibull``, ``exponential`` or ``generalized_gamma``, where
        it gives the location of the log; ``gamma``, ``poisson`` or ``negative_binomial``, where it
        gives the log of the mean; or ``gompertz``, where it gives the log hazard at time 0.
        Under ``cox`` and ``spline_hazard`` it gives log hazard ratios, and under
        ``proportional_odds`` and ``spline_odds`` log odds ratios. These take ``strata(g)``.
        ``"cured(weibull)"`` adds a share that never has the event.
        ``ordinal`` takes a column of ordered answers, in which ``2|3`` is a range.
        For ``labels(...)`` it is ``categorical``, and may be left out.
    method : {"nuts", "map", "mle"}
        Draw from the posterior, find its mode, or maximise the likelihood.
    sigma : str, optional
        A formula for log sigma, such as ``"~ sex"``.
    formulas : dict, optional
        A formula for any of the family's other parameters, such as ``{"nu": "~ site"}``. Its
        coefficients are named by the link, as in ``log_nu:site[T.b]``.
    coarse : dict, optional
        Predictors that are themselves typed as ``<18`` or ``10-20``, each with a family, as in
        ``{"ozone": "lognormal"}``. Each is modelled on the other predictors, jointly with the
        outcome. A pair such as ``("lognormal", "interval(low, high) ~ wind")`` also gives the
        columns that hold its intervals, or its own terms, or both.
    weights : str or array_like, optional
        Frequency weights: how many people each row holds, in whole numbers.
    survey : Survey, optional
        Sampling weights, strata and clusters. Standard errors are then design-based.
    cluster : str or list of str, optional
        Short for ``survey=cp.Survey(cluster=...)``, which gives cluster-robust standard errors.
    truncation : tuple, optional
        The window ``(low, high)`` outside which a row would never have been in the table, such
        as ``("entry", None)``. Each end is a column, an expression such as
        ``"entry - birth"``, a number, a date or None. For ``delay(...)`` it bounds the onset.
    priors : dict, optional
        Unnamed PyMC distributions in the data's units, keyed by rows of the summary or by whole
        terms. The others keep weak defaults that are scaled to the data. A prior that conflicts
        with the data is listed in ``problems``.
    fixed : dict, optional
        Values at which to hold rows of the summary, or whole terms.
    gaps, nondetect, missing, decimal : optional
        Settle what a response's text leaves open, as in `Intervals.parse`. `nondetect` may also
        name a column.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in text such as ``03/04/2021``, if no cell shows it.
    labels : sequence, optional
        For ``labels(...)``, every label in order. The first is the base. By default, sorted.
    taxonomy : dict, optional
        For ``labels(...)``, names that stand for several, such as ``{"dog": ["pug", "collie"]}``.
    draws, chains : int
        The number of draws in each chain, and of chains.
    cores : int, optional
        How many chains may run at once. By default, one for each core. A small model is quicker
        on one, and uses one.
    seed : int, optional
        The same seed gives the same posterior. ``"mle"`` and ``"map"`` need none.
    progressbar : bool
        Whether NUTS shows its progress.

    Returns
    -------
    RegressionFit, CategoricalFit, CompetingFit or DistributedFit
        A `CategoricalFit` if the response is ``labels(column)``, a `CompetingFit` if it has
        ``cause=``, a `DistributedFit` if `data` is a Dask DataFrame, and otherwise a
        `RegressionFit`. Each is a `Fit`.

    Raises
    ------
    DataError
        If a row, the formula or an option cannot be used.
    NoEstimateError
        If neither the data nor a prior determines some parameter.
    ConvergenceError
        If the search for the answer fails.

    Warns
    -----
    FitWarning
        For each entry of the result's ``problems``.
    """
    method = choice("method", method, METHODS)
    options = fixed, priors, method, Sampling(draws, chains, cores, seed, progressbar)
    reading: dict[str, Any] = {
        "weights": weights,
        "survey": Survey.of(survey, cluster),
        "missing": missing,
        "decimal": decimal,
        "date_order": date_order,
    }
    typed = {"gaps": gaps, "nondetect": nondetect, "missing": missing, "decimal": decimal}
    columns = CoarseColumns.read(coarse, formula, data, **typed)
    data = columns.table
    if asked := ordinal_asked(family, labels):
        numbers = {} if coarse else {"gaps": gaps, "nondetect": nondetect}
        _refuse_options("other families", taxonomy=taxonomy, **numbers)
        reading |= {"formulas": _own_formulas(Ordinal(), sigma, formulas), "truncation": truncation}
        regression = ordinal_regression(asked, formula, columns, options, **reading)
        return OrdinalFit(**_solved(regression, options))
    if response_column(formula) is not None or str(family).lower() == "categorical":
        if is_dask(data):
            raise DataError("labels(...) needs the table in memory. Pass data.compute().")
        if str(family or "categorical").lower() != "categorical":
            raise DataError(f"labels(...) takes only the categorical family, not {family!r}.")
        window = None if Truncation.of(truncation) == Truncation.of(None) else truncation
        numeric = {
            "sigma": sigma,
            "formulas": formulas or None,
            "gaps": None if coarse else gaps,
            "nondetect": None if coarse else nondetect,
        }
        _refuse_options("a numeric outcome", truncation=window, **numeric)
        dataset = read_label_dataset(formula, data, labels=labels, taxonomy=taxonomy, **reading)
        dataset = columns.attached(dataset)
        regression = Regression(Categorical(dataset.observed.labels), dataset)
        return CategoricalFit(**_solved(regression, options))

    _refuse_options("the response labels(column)", labels=labels, taxonomy=taxonomy)
    reading |= {"truncation": truncation, "nondetect": nondetect}
    if is_dask(data) and reading["survey"]:
        raise DataError("A survey design needs the table in memory. Pass data.compute().")
    if is_dask(data) and (method == "nuts" or family is None):
        raise DataError(
            "With a Dask DataFrame, choose a family, and method='mle' or 'map'. NUTS would "
            "pass over the table thousands of times: for that, pass data.compute()."
        )
    if family is None:
        dataset = read_dataset(formula, data, gaps="keep", **reading)
        raise DataError(f"Choose a family. {_family_advice(dataset)}")
    family = family.base if isinstance(family, Heaped) else get_family(family)
    reading |= {"gaps": gaps, "counts": family.discrete, "positive": family.floor == 0}
    reading["formulas"] = _own_formulas(family, sigma, formulas)
    if not is_dask(data):
        dataset = columns.attached(read_dataset(formula, data, **reading))
        if isinstance(dataset.observed, Failures):
            return CompetingFit(**_solved(competing_regression(family, dataset), options))
        if isinstance(dataset.observed, Heaps):
            regression, fixed = heaped_regression(family, dataset, fixed, priors)
            return HeapedFit.of(_solved(regression, (fixed, *options[1:])))
        if family.has_free_baseline and method == "mle" and takes_steps(dataset):
            steps = StepRegression(family, for_steps(dataset))
            try:
                return StepFit(**_solved(steps, options))
            except (NoEstimateError, ConvergenceError):
                if not steps.may_degenerate:
                    raise
            dataset = replace(dataset, notes=[*dataset.notes, NO_STEPS])
        return RegressionFit(**_solved(Regression(*for_rows(family, dataset)), options))
    if family.adapted(Intervals([1.0], [1.0]), np.ones(1)) != family:
        raise DataError(
            "With a Dask DataFrame, give the baseline's knots, as in "
            "cp.families.spline_hazard(knots=[1, 5, 20]), or pass data.compute()."
        )
    from coarse_pp.regression.distributed.table import read_partitions

    sample, census, weight, counts = read_partitions(formula, data, family, **reading)
    solved = RegressionFit(**_solved(sample, options))
    return DistributedFit.of(solved, census.used, census.total - census.used, weight, counts)


def _solved(regression: Regression, options: tuple) -> dict[str, Any]:
    """Fit a regression, and return the fields of its result."""
    fixed, priors, method, sampling = options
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
    if regression.spreads:
        solution = solve(GroupedProblem(regression, request))
    elif isinstance(regression, StepRegression):
        regression = replace(regression, fixed=request.fixed)
        solution = regression.solve(sampling)
    elif is_endless(regression, request):
        solution = solve_endless(regression, request)
    else:
        solution = solve_pooled(regression, request)
    solution = with_family_problems(regression, solution, request.fixed)
    shared = solution.announce(request, regression.dataset.notes, depth=2)
    return shared | {"regression": regression, "_effects": list(solution.effects)}


def _restored(regression: Regression, fixed: Any) -> Any:
    """Turn a fixed value of a restated row, such as a Weibull's shape, into that of its source."""
    if not isinstance(fixed, Mapping):
        return fixed
    found = dict(fixed)
    for name, row in regression.restated.items():
        if name in found and row.source in found:
            raise DataError(f"{name} follows from {row.source}, so fix only one of them.")
        if name in found:
            (value,) = check_fixed({name: found.pop(name)}, {name: "log"}, {}).values()
            found[row.source] = row.inverse(value)
    return found


def _own_formulas(
    family: Univariate, sigma: str | None, formulas: Mapping[str, str] | None
) -> dict[str, str]:
    """Check the formulas of the parameters after the first, and put them in the family's order."""
    if not isinstance(formulas, Mapping | None):
        raise DataError("formulas= takes a dict keyed by parameters, such as {'sigma': '~ sex'}.")
    given, (first, *others) = dict(formulas or {}), [each.name for each in family.parameters]
    others = [name for name in others if name != STRATUM] or [
        *filter(None, [family.time_parameter])
    ]
    if sigma is not None and given.setdefault("sigma", sigma) is not sigma:
        raise DataError("sigma has two formulas. Give either sigma= or formulas=.")
    for name in given.keys() - others:
        hint = suggestion(name, others) if others else "It has no other parameter."
        hint = f"The main formula is that of {first}." if name == first else hint
        raise DataError(
            f"A formula for {name!r} does not apply to the {family.name} family. {hint}"
        )
    return {name: given[name] for name in others if name in given}


def _refuse_options(scope: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise DataError(f"{name}= applies only to {scope}. Leave it out.")


def _family_advice(dataset: Dataset) -> str:
    ends = np.asarray(getattr(dataset.observed, "reports", dataset.observed))
    ends = ends[np.isfinite(ends)]
    could_be_counts = np.all((ends >= 0) & (ends == np.floor(ends)))
    counts = " If it is a count, try 'poisson' or 'negative_binomial'." if could_be_counts else ""
    if np.all(dataset.observed.upper > 0):
        return (
            f"Every row allows a positive {dataset.outcome}. If it cannot be negative, try "
            "'lognormal' or 'gamma' (amounts, concentrations) or 'weibull' (times to an event); "
            f"otherwise 'normal', or 'student_t' if it has outliers.{counts}"
        )
    return (
        f"Some values of {dataset.outcome} are 0 or less, so try 'normal', or 'logistic' or "
        f"'student_t' if it has outliers.{counts}"
    )

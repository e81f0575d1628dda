"""`fit`: from a formula and a table to a result."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from coarse_pp.errors import choice
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.coarse_columns import CoarseColumns
from coarse_pp.formula.joint import joint_outcomes
from coarse_pp.formula.survey import Survey
from coarse_pp.formula.truncation import End
from coarse_pp.gaussian.joint.fitting import fit_joint
from coarse_pp.gaussian.joint.result import JointFit
from coarse_pp.inference.estimate import METHODS
from coarse_pp.inference.nuts import Sampling
from coarse_pp.progress import shows_progress
from coarse_pp.regression.categorical import CategoricalFit
from coarse_pp.regression.competing import CompetingFit
from coarse_pp.regression.distributed.result import DistributedFit
from coarse_pp.regression.fitting import fit_regression
from coarse_pp.regression.posing import Call
from coarse_pp.regression.result import RegressionFit


@shows_progress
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
) -> RegressionFit | CategoricalFit | CompetingFit | JointFit | DistributedFit:
    """Fit a regression to a censored, rounded, binned or partly labelled outcome.

    The likelihood assumes coarsening at random: beyond holding the true value, a row's set
    says nothing about it.

    Most fits need only `formula`, `data` and `family`. The other options fall into groups:

    - The model: `sigma`, `formulas`, `coarse`, `priors` and `fixed`.
    - How the rows were sampled: `weights`, `survey`, `cluster` and `truncation`.
    - How text is read: `gaps`, `nondetect`, `missing`, `decimal` and `date_order`.
    - A response of labels: `labels` and `taxonomy`.
    - The computation: `method`, `draws`, `chains`, `cores`, `seed` and `progressbar`.

    Parameters
    ----------
    formula : str
        Such as ``"interval(lower, upper) ~ age + sex"``. The response is one of:

        - A column of numbers, or of text such as ``<0.05`` and ``10-20``.
        - ``interval(lower, upper)``, ``censored(y, lower=0, upper=4)`` or ``rounded(y, 5)``.
        - ``surv(time, event)``, or ``surv(start, stop, event)`` for late entry. In ``surv`` and
          ``interval``, ``cause=column`` gives competing risks. A difference of dates is in days.
        - ``flagged(result, qualifier)``, ``dilution(mic)`` or ``titre(column)``.
        - ``heaped(y, 1, 5, 10)``, where each person rounded to one of those steps.
        - ``delay(exposure_date, onset_date)``, or the four ends of two windows: see `Delays`.
        - ``labels(column)``, for sets of labels typed as ``a|b`` or held as lists.
        - ``joint(lead, zinc)``, for correlated normal or lognormal outcomes.

        On the right, ``(1 + x | clinic)`` adds random effects. ``s(x)``, ``s(x, by=g)`` and
        ``s(day, period=365)`` are penalised smooths.
    data : DataFrame
        A pandas or Polars frame. Rows with missing values are left out, with a warning.
        With a Dask DataFrame, a posterior is drawn by importance sampling where that is reliable.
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
    priors : dict, optional
        Unnamed PyMC distributions in the data's units, keyed by parameters or by whole
        terms. The others keep weak defaults that are scaled to the data. A prior that conflicts
        with the data is listed in ``problems``.
    fixed : dict, optional
        Values at which to hold parameters, or whole terms.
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
    gaps, nondetect, missing, decimal : optional
        Settle what a response's text leaves open, as in `Intervals.parse`. `nondetect` may also
        name a column.
    date_order : {"dmy", "mdy", "ymd"}, optional
        The order of day, month and year in text such as ``03/04/2021``, if no cell shows it.
    labels : sequence, optional
        For ``labels(...)``, every label in order. The first is the base. By default, sorted.
    taxonomy : dict, optional
        For ``labels(...)``, names that stand for several, such as ``{"dog": ["pug", "collie"]}``.
    method : {"nuts", "map", "mle"}
        Draw from the posterior, find its mode, or maximise the likelihood.
    draws, chains : int
        The number of draws in each chain, and of chains.
    cores : int, optional
        How many chains may run at once. By default, one for each core. A small model is quicker
        on one, and uses one.
    seed : int, optional
        The same seed gives the same posterior. ``"mle"`` and ``"map"`` need none.
    progressbar : bool
        Whether a long fit shows its progress.

    Returns
    -------
    RegressionFit, CategoricalFit, CompetingFit, JointFit or DistributedFit
        A `CategoricalFit` if the response is ``labels(column)``, a `CompetingFit` if it has
        ``cause=``, a `JointFit` if it is ``joint(...)``, a `DistributedFit` if `data` is a Dask
        DataFrame, and otherwise a `RegressionFit`. Each is a `Fit`.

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
    sampling = Sampling(draws, chains, cores, seed, progressbar)
    typed = {"gaps": gaps, "nondetect": nondetect}
    spelled = {"missing": missing, "decimal": decimal}
    reading = {"weights": weights, "survey": Survey.of(survey, cluster), "date_order": date_order}
    call = Call(
        formula,
        CoarseColumns.read(coarse, formula, data, **typed, **spelled),
        family,
        method,
        sigma,
        formulas,
        truncation,
        fixed,
        priors,
        reading | spelled,
        typed,
        {"labels": labels, "taxonomy": taxonomy},
    )
    return (fit_joint if joint_outcomes(formula) else fit_regression)(call, sampling)

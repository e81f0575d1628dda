"""`fit_mixture`: from points, intervals, boxes or a table to a mixture."""

from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.errors import DataError, choice
from coarse_pp.families.univariate import Univariate
from coarse_pp.inference.estimate import METHODS
from coarse_pp.inference.nuts import Sampling
from coarse_pp.mixtures.family.data import FamilyData
from coarse_pp.mixtures.family.result import FamilyMixtureFit
from coarse_pp.mixtures.layout import Layout
from coarse_pp.mixtures.learned import LearnedMixture
from coarse_pp.mixtures.maximum import best_by_bic, refuse_constant
from coarse_pp.mixtures.reading import read_data, sort_arguments
from coarse_pp.mixtures.result import GaussianMixtureFit
from coarse_pp.mixtures.solution import MixtureProblem
from coarse_pp.progress import shows_progress
from coarse_pp.results.route import solve
from coarse_pp.results.solution import Request

# The search differences the gradient once for each parameter, and its starts grow with the count.
MOST_COMPONENTS, MOST_PARAMETERS = 20, 500


@shows_progress
def fit_mixture(
    observed: Any,
    *given: Any,
    components: int | Iterable[int] | None = None,
    data: Any = None,
    family: str | Univariate | None = None,
    weights: str | ArrayLike | None = None,
    truncation: tuple[Any, Any] | None = None,
    coarsening: Any = None,
    covariance: str = "full",
    method: str | None = None,
    learner: Callable[[Any], Any] | None = None,
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, float] | None = None,
    gaps: str | None = None,
    nondetect: str | float | None = None,
    missing: str | Iterable[str] | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    n_jobs: int | None = None,
    seed: int | None = None,
    progressbar: bool = True,
) -> GaussianMixtureFit | FamilyMixtureFit | LearnedMixture:
    """Fit a finite mixture to exact, censored or binned values.

    Call it as ``fit_mixture(observed, components)`` or ``fit_mixture(response, data, components)``.
    The likelihood assumes coarsening at random: beyond holding the true point, a row's cell
    says nothing about it.

    Parameters
    ----------
    observed : array_like, Intervals, Boxes or str
        Exact points are shaped (rows,) or (rows, d), with NaN for a missing coordinate. Text is a
        response as in `fit`, such as ``"surv(time, failed)"``, with no predictors.
    *given
        `components` and `data`, if they are not named, in either order.
    components : int or range
        The number of components, up to 20, or several numbers to choose from. The choice is by
        BIC, unless the method is ``"tournament"``.
    data : DataFrame, optional
        The table from which a response is read.
    family : str or a family from `coarse_pp.families`, optional
        The components' family, for one outcome: any parametric one of `fit`. By default they are
        Gaussian, or lognormal for ``dilution(...)`` and ``titre(...)``.
    weights : array_like or str, optional
        How many people each row stands for, or the name of that column.
    truncation : tuple, optional
        The window ``(low, high)`` outside which a row would never have been seen. Each end is None,
        a number, one for each row, or with a table as in `fit`. The estimates describe the whole
        population. With this or `fixed`, the default family is ``"normal"``.
    coarsening : optional
        The rule that made the cells. Only ``"tournament"`` uses it.
    covariance : {"full", "diagonal"}
        Whether the coordinates may be correlated within a component.
    method : {"nuts", "map", "mle", "tournament"}
        Draw from the posterior, find its mode, maximise the likelihood, or choose among trimmed
        fits on held-out rows, which resists outliers. The default is ``"nuts"``, or
        ``"tournament"`` with a `learner`.
    learner : callable, optional
        Makes the components, in place of a family. It takes some of the rows, as numbers,
        `Intervals` or `Boxes`, and returns one SciPy or PyMC distribution, a fit, or None if they
        determine none. The result is then a `LearnedMixture`, which has no summary.
    priors : dict, optional
        Unnamed PyMC distributions in the data's units, keyed by rows of the summary, or by
        a name such as ``"sigma"``, ``"mean"`` or ``"sd[0]"`` for those rows of every component.
    fixed : dict, optional
        Values at which to hold the components' parameters, keyed as `priors` is.
    gaps, nondetect, missing, decimal, date_order : optional
        How a table's text is read, as in `fit`.
    draws, chains : int
        The number of draws in each chain, and of chains.
    cores : int, optional
        How many chains run at once. By default, one for each core.
    n_jobs : int, optional
        How many starts or candidates are fitted at once, through joblib. -1 uses every core.
    seed : int, optional
        The same seed gives the same result.
    progressbar : bool
        Whether NUTS shows its progress.

    Returns
    -------
    GaussianMixtureFit or FamilyMixtureFit
        A `MixtureFit`, with the rows ``component0:weight``, ``component0:mean[0]``, ...,
        ``component0:sd[0]``, ..., ``component0:corr[0,1]``, ... for each Gaussian. A family has its
        own parameters instead, such as ``component0:mu`` and ``component0:sigma``.

    Raises
    ------
    DataError
        If a row or an option cannot be used.
    NoEstimateError
        If the data are constant, or cannot carry so many components. Under ``"nuts"`` and
        ``"map"`` the priors make up for that if they can, and ``problems`` says so.
    ConvergenceError
        If the search for the posterior's mode fails.

    Warns
    -----
    FitWarning
        For each entry of the result's ``problems``.
    """
    default = "nuts" if learner is None else "tournament"
    method = choice("method", default if method is None else method, [*METHODS, "tournament"])
    diagonal = choice("covariance", covariance, ["full", "diagonal"]) == "diagonal"
    sampling = Sampling(draws, chains, cores, seed, progressbar)
    components, data = sort_arguments(given, components, data)
    counts = _read_components(components)
    typed = {"gaps": gaps, "nondetect": nondetect, "missing": missing, "decimal": decimal}
    reading = typed | {"date_order": date_order}
    rows, read = read_data(observed, data, family, diagonal, fixed, weights, truncation, reading)
    if learner is None:
        _check_size(rows.layout(counts[-1]), diagonal)
    elif method != default or family is not None or fixed or diagonal or read.window is not None:
        raise DataError(
            "learner= makes the components from samples alone, for method='tournament'. It takes "
            "no family=, fixed= or covariance=, and no truncation or late entry."
        )
    if method == "tournament" and priors:
        raise DataError("method='tournament' uses no priors. Leave priors= out.")
    if method != "tournament" and coarsening is not None:
        raise DataError("Only method='tournament' uses coarsening=. The likelihood needs no rule.")
    request = _request(rows.layout(counts[0]), priors, method, sampling)
    if (method == "tournament" or len(counts) > 1) and np.any(rows.weights % 1):
        raise DataError(
            "Choosing among mixtures depends on how many people there are, so the weights must be "
            "whole counts, not shares or percentages."
        )
    cells = rows.distinct()
    if cells.needs_spread:
        refuse_constant(cells.cells)
    if learner is not None:
        from coarse_pp.mixtures.base_learner import learn_with  # slow to import

        return learn_with(learner, observed, rows, counts, coarsening, seed, n_jobs)
    if method == "tournament":
        from coarse_pp.mixtures.learner import learn  # slow to import

        solution, layout, outliers, selection = learn(rows, counts, coarsening, sampling, n_jobs)
        request = _request(layout, priors, method, sampling)
    else:
        likelihood, top, selection, doubts = best_by_bic(cells, counts, method != "mle", n_jobs)
        outliers = np.zeros(len(rows), bool)
        request = _request(layout := likelihood.layout, priors, method, sampling)
        solution = solve(MixtureProblem(likelihood, top, request, doubts))
    fields: dict[str, Any] = solution.announce(request, read.notes) | {
        "layout": layout,
        "observed": rows.cells,
        "row_weights": rows.weights * ~outliers,
        "outliers": outliers,
        "selection": selection if method == "tournament" or len(counts) > 1 else None,
        "outcome": read.outcome,
        "row_labels": read.labels,
    }
    if isinstance(rows, FamilyData):
        return FamilyMixtureFit(**fields, window=rows.window)
    return GaussianMixtureFit(**fields)


def _read_components(components: Any) -> list[int]:
    given = list(islice(components, 1000)) if np.iterable(components) else [components]
    whole = all(isinstance(each, Integral) and not isinstance(each, bool) for each in given)
    if not (given and whole and min(given) >= 1 and max(given) <= MOST_COMPONENTS):
        raise DataError(
            f"components must be a whole number from 1 to {MOST_COMPONENTS}, or a range of them, "
            f"not {components!r}."
        )
    return sorted(set(map(int, given)))


def _check_size(layout: Layout, diagonal: bool) -> None:
    if layout.size > MOST_PARAMETERS:
        other = "" if diagonal else ", or covariance='diagonal'"
        raise DataError(
            f"A mixture may have at most {MOST_PARAMETERS} parameters, and this one has "
            f"{layout.size:,}: {layout.components} components in {layout.dimension:,} dimensions. "
            f"Use fewer of either{other}."
        )


def _request(
    layout: Layout, priors: Mapping[str, Any] | None, method: str, sampling: Sampling
) -> Request:
    if not layout.size:
        raise DataError("Every parameter is fixed, so there is nothing to estimate.")
    links, terms, fixed = layout.links, layout.terms, layout.fixed
    request = Request.read(links, terms, fixed, priors, method, sampling, layout.limits)
    if request.chosen.keys() & layout.weights:
        raise DataError(
            "The weights sum to 1, so they cannot have priors of their own. For a Dirichlet prior, "
            "write the model with cp.Coarse and pm.Mixture."
        )
    return request

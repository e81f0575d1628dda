"""`fit_mixture`: from points, intervals or boxes to a mixture of Gaussians."""

from collections.abc import Iterable, Mapping
from itertools import islice
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, NoEstimateError, choice
from coarse_pp.inference.estimate import METHODS
from coarse_pp.inference.newton import Mode
from coarse_pp.inference.nuts import Sampling
from coarse_pp.mixtures.data import distinct_cells, read_cells
from coarse_pp.mixtures.layout import MixtureLayout
from coarse_pp.mixtures.maximum import best_by_bic, best_start, refuse_constant
from coarse_pp.mixtures.result import MixtureFit
from coarse_pp.mixtures.solution import MixtureProblem
from coarse_pp.results.route import solve
from coarse_pp.results.solution import Request

# The search differences the gradient once for each parameter, and its starts grow with the count.
MOST_COMPONENTS, MOST_PARAMETERS = 20, 500


def fit_mixture(
    observed: Any,
    components: int | Iterable[int],
    *,
    weights: ArrayLike | None = None,
    coarsening: Any = None,
    covariance: str = "full",
    method: str = "nuts",
    priors: Mapping[str, Any] | None = None,
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    n_jobs: int | None = None,
    seed: int | None = None,
    progressbar: bool = True,
) -> MixtureFit:
    """Fit a mixture of Gaussians to exact points, intervals or boxes.

    The likelihood assumes coarsening at random: beyond holding the true point, a row's cell
    says nothing about it.

    Parameters
    ----------
    observed : array_like, Intervals or Boxes
        Exact points are shaped (rows,) or (rows, d), with NaN for a missing coordinate.
    components : int or range
        The number of components, up to 20, or several numbers to choose from. The choice is by
        BIC, unless the method is ``"tournament"``.
    weights : array_like, optional
        How many people each row stands for.
    coarsening : optional
        The rule that made the cells. Only ``"tournament"`` uses it.
    covariance : {"full", "diagonal"}
        Whether the coordinates may be correlated within a component.
    method : {"nuts", "map", "mle", "tournament"}
        Draw from the posterior, find its mode, maximise the likelihood, or choose among trimmed
        fits on held-out rows, which resists outliers.
    priors : dict, optional
        Unnamed PyMC distributions in the data's units, keyed by rows of the summary, or by
        ``"mean"``, ``"sd"`` or ``"sd[0]"`` for those rows of every component.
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
    MixtureFit
        A `Fit` with the rows ``component0:weight``, ``component0:mean[0]``, ...,
        ``component0:sd[0]``, ..., ``component0:corr[0,1]``, ... for each component.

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
    method = choice("method", method, [*METHODS, "tournament"])
    diagonal = choice("covariance", covariance, ["full", "diagonal"]) == "diagonal"
    sampling, rows = Sampling(draws, chains, cores, seed, progressbar), read_cells(observed)
    counts, row_weights = _read_components(components), read_weights(weights, len(rows))
    _check_size(widest := MixtureLayout(counts[-1], rows.dimension, diagonal))
    if method == "tournament" and priors:
        raise DataError("method='tournament' uses no priors. Leave priors= out.")
    if method != "tournament" and coarsening is not None:
        raise DataError("Only method='tournament' uses coarsening=. The likelihood needs no rule.")
    request = _request(
        MixtureLayout(counts[0], widest.dimension, diagonal), priors, method, sampling
    )
    if (method == "tournament" or len(counts) > 1) and np.any(row_weights % 1):
        raise DataError(
            "Choosing among mixtures depends on how many people there are, so the weights must be "
            "whole counts, not shares or percentages."
        )
    cells, totals = distinct_cells(rows, row_weights)
    refuse_constant(cells)
    if method == "tournament":
        from coarse_pp.mixtures.learner import learn  # slow to import

        solution, layout, outliers, selection = learn(
            rows, row_weights, counts, coarsening, diagonal, sampling, n_jobs
        )
    else:
        outliers, selection = np.zeros(len(rows), bool), None
        top: Mode | NoEstimateError
        try:
            (likelihood, top), selection = best_by_bic(cells, totals, counts, diagonal, n_jobs)
        except NoEstimateError as reason:
            if method == "mle":
                raise
            likelihood, top = best_start(cells, totals, counts[0], diagonal), reason
        request = _request(layout := likelihood.layout, priors, method, sampling)
        solution = solve(MixtureProblem(likelihood, top, request))
    return MixtureFit(
        **solution.announce(request),
        layout=layout,
        observed=rows,
        row_weights=row_weights * ~outliers,
        outliers=outliers,
        selection=selection if method == "tournament" or len(counts) > 1 else None,
    )


def _read_components(components: Any) -> list[int]:
    given = list(islice(components, 1000)) if np.iterable(components) else [components]
    whole = all(isinstance(each, Integral) and not isinstance(each, bool) for each in given)
    if not (given and whole and min(given) >= 1 and max(given) <= MOST_COMPONENTS):
        raise DataError(
            f"components must be a whole number from 1 to {MOST_COMPONENTS}, or a range of them, "
            f"not {components!r}."
        )
    return sorted(set(map(int, given)))


def _check_size(layout: MixtureLayout) -> None:
    if layout.size > MOST_PARAMETERS:
        other = "" if layout.diagonal else ", or covariance='diagonal'"
        raise DataError(
            f"A mixture may have at most {MOST_PARAMETERS} parameters, and this one has "
            f"{layout.size:,}: {layout.components} components in {layout.dimension:,} dimensions. "
            f"Use fewer of either{other}."
        )


def _request(
    layout: MixtureLayout, priors: Mapping[str, Any] | None, method: str, sampling: Sampling
) -> Request:
    request = Request.read(layout.links, layout.terms, None, priors, method, sampling)
    if request.chosen.keys() & layout.weights:
        raise DataError(
            "The weights sum to 1, so they cannot have priors of their own. For a Dirichlet prior, "
            "write the model with cp.Coarse and pm.Mixture."
        )
    return request

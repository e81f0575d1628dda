"""`fit_gaussian`: from convex cells to a mean and a covariance."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.polytopes import Polytopes
from coarse_pp.errors import choice
from coarse_pp.gaussian.result import GaussianFit
from coarse_pp.gaussian.sample import read_sample
from coarse_pp.gaussian.solution import GaussianProblem
from coarse_pp.inference.estimate import METHODS
from coarse_pp.inference.nuts import Sampling
from coarse_pp.progress import shows_progress
from coarse_pp.results.route import solve
from coarse_pp.results.solution import Request


@shows_progress
def fit_gaussian(
    observed: Boxes | Polytopes,
    *,
    cov: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    covariates: Any = None,
    names: Iterable[object] | None = None,
    method: str = "nuts",
    priors: Mapping[str, Any] | None = None,
    fixed: Mapping[str, float] | None = None,
    points: int | None = None,
    draws: int = 1000,
    chains: int = 4,
    cores: int | None = None,
    seed: int | None = None,
    progressbar: bool = True,
) -> GaussianFit:
    """Fit a multivariate normal to rows that are each known only to lie in a convex cell.

    The likelihood assumes coarsening at random: beyond holding the true point, a row's cell
    says nothing about it.

    Parameters
    ----------
    observed : Boxes or Polytopes
        The cell of each row.
    cov : array_like, optional
        The covariance, if it is known. Otherwise it is estimated, for up to 20 outcomes.
    weights : array_like, optional
        How many people each row stands for.
    covariates : DataFrame or array_like, optional
        Columns of numbers on which every outcome's mean depends linearly, with an intercept.
        Rows match the cells by position. An array's columns are called ``x0``, ``x1``, ...
    names : sequence, optional
        What to call the outcomes in place of 0, 1, ...
    method : {"nuts", "map", "mle"}
        Draw from the posterior, find its mode, or maximise the likelihood.
    priors : dict, optional
        Unnamed PyMC distributions in the data's units, keyed by rows of the summary, or by
        ``"mean"``, ``"sd"`` or ``"mean:age"`` for that row of every outcome.
    fixed : dict, optional
        Values at which to hold rows, keyed in the same way. ``{"corr": 0}`` makes the outcomes
        independent.
    points : int, optional
        The number of quasi-random points for a cell that needs them. More are more accurate.
    draws, chains : int
        The number of draws in each chain, and of chains.
    cores : int, optional
        How many chains run at once. By default, one for each core.
    seed : int, optional
        The same seed gives the same result.
    progressbar : bool
        Whether NUTS shows its progress.

    Returns
    -------
    GaussianFit
        A `Fit` with the rows ``mean[0]``, ``mean[0]:age``, ..., and unless `cov` is given,
        ``sd[0]``, ..., ``corr[0,1]``, ...

    Raises
    ------
    DataError
        If a row or an option cannot be used.
    NoEstimateError
        If the cells say nothing of some direction of the mean, and `priors` does not either. For
        ``"mle"``, also if the mean runs to infinity or the covariance has no estimate.
    ConvergenceError
        If the search for the answer fails.

    Warns
    -----
    FitWarning
        For each entry of the result's ``problems``.
    """
    method = choice("method", method, METHODS)
    sampling = Sampling(draws, chains, cores, seed, progressbar)
    sample = read_sample(observed, cov, weights, covariates, names)
    layout = sample.layout
    request = Request.read(layout.links, layout.terms, fixed, priors, method, sampling)
    shared = solve(GaussianProblem(sample, request, points)).announce(request)
    return GaussianFit(**shared, sample=sample, points=points)

"""Leave-one-out scores of a large table, without evaluating every row at every draw.

A row that barely moves the fit has a log-likelihood that is nearly linear in the parameters, over
the range of their draws. A regression on a few of the draws finds that line, and the score follows
from three cumulants. Any row that is influential, or strays from its line, gets every draw.
"""

from collections.abc import Callable

import numpy as np

from coarse_pp.data.types import Floats, Indices, Rows
from coarse_pp.results.draws import blocks
from coarse_pp.results.scores import BLOCK, Scores, in_blocks, scored_rows
from coarse_pp.results.smoothing import pareto_smooth

# Limits on the variance of a row's log-likelihood, and on the share of it that the line misses.
# Within them Pareto k is far below its limit, and the fourth cumulant adds under 1e-4 to a score.
MOST_VARIANCE, MOST_MISSED = 0.1, 0.1
# The regression takes twice as many draws as it has terms, and these.
SPARE_DRAWS = 30
# So many of the most influential rows get a Pareto k from their lines, and as many of the others.
SHOWN = 200
ROUNDING = 1e-24


def is_worthwhile(draws: int, rows: int, parameters: int) -> bool:
    """Tell whether lines save much time. A small table must also have a nearly normal posterior."""
    is_large = draws * rows > (BLOCK if rows >= 100 * parameters else 4 * BLOCK)
    return is_large and parameters > 0 and 2 * parameters + SPARE_DRAWS <= draws / 4


def linearised_scores(
    log_likelihood: Callable[[Indices, Rows], Floats],
    values: Floats,
    weights: Floats,
    efficiency: float,
    guess: Floats | None = None,
) -> tuple[Scores, Floats]:
    """Return what `Scores.of` estimates, and the scored rows' total log-likelihood at each draw.

    `log_likelihood` takes rows and draws, and `values` has the parameters of each draw.
    """
    (rows, picks), terms, draws = scored_rows(weights, guess), _terms(values), len(values)
    size = min(2 * terms.shape[1] + SPARE_DRAWS, draws)
    pilot = np.sort(np.random.default_rng(0).choice(draws, size, replace=False))
    solver, own = np.linalg.pinv(terms[pilot]), weights[rows]
    lines, cumulants = np.empty((terms.shape[1], len(rows))), np.empty((3, len(rows)))
    is_linear, seen = np.empty(len(rows), bool), np.zeros(size)
    for block in blocks(len(rows), size, BLOCK):
        found = log_likelihood(rows[block], pilot)
        lines[:, block], cumulants[:, block], missed = _regress(found, terms[pilot], solver)
        variance = cumulants[1, block]
        kept = (variance < MOST_VARIANCE) & (missed <= MOST_MISSED * variance + ROUNDING)
        is_linear[block] = kept
        seen += found[:, kept] @ own[block][kept]
    lines[~np.isfinite(lines)], cumulants[:, ~is_linear], total = 0, 0, np.zeros(draws)

    def exactly(some: Indices) -> Floats:
        found = log_likelihood(some, slice(None))
        total[:] += found @ weights[some]
        return found

    # A row with less than one person cannot lose more than it has.
    removed, shares = np.minimum(own, 1), np.full(draws, -np.log(draws))
    elpd = _log_moment(cumulants, 1 - removed) - _log_moment(cumulants, -removed)
    scores = np.array([elpd, _log_moment(cumulants, 1.0) - elpd, np.full(len(rows), np.nan)])
    if len(linear := np.flatnonzero(is_linear)):
        highest = linear[np.argsort(cumulants[1, linear])[-SHOWN:]]
        shown = np.union1d(highest, linear[:: len(linear) // SHOWN + 1])
        for some in (shown[block] for block in blocks(len(shown), draws, BLOCK)):
            scores[2, some] = pareto_smooth(
                (-removed[some] * lines[:, some]).T @ terms.T, efficiency
            )[1]
    if not is_linear.all():
        scores[:, ~is_linear] = in_blocks(exactly, rows[~is_linear], weights, shares, efficiency)
    # The other rows' total curves as their squared slopes do, or as what these leave of the whole.
    falls = [_falls(terms, lines[:, part], own[part]) for part in (is_linear, ~is_linear)]
    guides = np.nan_to_num(np.column_stack([terms, *falls, total]), posinf=0, neginf=0)
    guides /= np.abs(guides).max(axis=0).clip(1e-300)
    total += guides @ np.linalg.lstsq(guides[pilot], seen)[0]
    elpd, optimism, k = scores
    return Scores(weights, rows, elpd, optimism, k, draws, False, picks, guess, None, True), total


def _terms(values: Floats) -> Floats:
    """Return 1, the parameters and their squared distance from the mean, all made orthonormal."""
    values = values[:, np.isfinite(values).all(axis=0)]
    values = values[:, np.ptp(values, axis=0) > 0]
    standard = (values - values.mean(axis=0)) / values.std(axis=0)
    sizes, axes = np.linalg.eigh(standard.T @ standard / len(values))
    white = standard @ (axes[:, sizes > 1e-12] / np.sqrt(sizes[sizes > 1e-12]))
    terms, squares = np.column_stack([np.ones(len(values)), white]), np.sum(white**2, axis=1)
    squares -= terms @ (squares @ terms / len(values))
    return np.column_stack([terms, squares / (squares.std() or 1)])


@np.errstate(invalid="ignore", over="ignore")  # An impossible row gets NaN, and so every draw.
def _regress(found: Floats, terms: Floats, solver: Floats) -> tuple[Floats, Floats, Floats]:
    """Return each row's line, its cumulants over all the draws, and the variance that it misses."""
    lines = solver @ (gaps := found - found[0])
    gaps -= lines[0]
    # What a line misses at a draw that it was not fitted to corrects its own moments.
    misses = (gaps - terms[:, 1:] @ lines[1:]) / (1 - np.sum(terms * solver.T, axis=1))[:, None]
    fitted = gaps - misses
    squares, fitted_squares = gaps**2, fitted**2
    variance = np.sum(lines[1:] ** 2, axis=0) + np.mean(squares - fitted_squares, axis=0)
    third = np.mean(squares * gaps - fitted_squares * fitted, axis=0)
    lines[0] += found[0]
    missed = np.mean(misses**2, axis=0) * (1 - len(lines) / len(found))
    return lines, np.array([lines[0], variance, third]), missed


@np.errstate(over="ignore", invalid="ignore")
def _falls(terms: Floats, lines: Floats, weights: Floats) -> Floats:
    """Return each draw's squared distance from the mean, in some rows' estimated information."""
    return np.sum(terms[:, 1:] @ (lines[1:] * weights @ lines[1:].T) * terms[:, 1:], axis=1)


def _log_moment(cumulants: Floats, power: Floats | float) -> Floats:
    """Return the log of the mean of each row's likelihood to a power."""
    mean, variance, third = cumulants
    return power * (mean + power * (variance / 2 + power * third / 6))

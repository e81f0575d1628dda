"""The two objectives, their minimisation, and the choice of the ridge."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult, minimize

from coarse_pp.inference.jobs import run_jobs
from coarse_pp.ops.sets import SetLogp

from .sample import Fold, TrainingRows

# Intercepts are all but free. A trace of ridge keeps that of a label in no set finite.
INTERCEPT_RIDGE = 0.01
# A typical p(1 - p) near a fit. It scales the search, and does not move the optimum.
CURVATURE = 0.03
# Folds only rank ridges, which needs fewer digits than the final fit.
ROUGH, FINE = 1e-5, 1e-13
# The path ends after this many ridges in a row have not improved the held-out score.
PATIENCE = 2


class Objective:
    """Minus the log-likelihood of weighted rows, plus a ridge, divided by the total weight.

    With ``targets``, unbiased estimates of the one-hot fine labels, the log-likelihood is the
    statistical-query estimate of that of the fine labels. Without, it is that of the sets.
    """

    def __init__(
        self, sample: TrainingRows, weights: NDArray, targets: NDArray | None = None
    ) -> None:
        rows = np.flatnonzero(weights)
        self.design, self.total = sample.design[rows], weights.sum()
        self.share = weights[rows] / self.total
        self.weighted = np.ascontiguousarray(self.design.T * self.share)
        self.zero = np.zeros((self.design.shape[1], len(sample.sets.labels)))
        self.op = SetLogp(self.zero.shape[1], is_logits=True)
        if targets is None:
            sets = sample.sets[rows]
            self.starts, self.members, self.moments = sets.starts, sets.members, self.zero
        else:
            # The loss is linear in the labels, so one query serves every step: it is the loss
            # if every row had the first label, corrected by E[x (onehot(z) - onehot(first))'].
            self.starts, self.members = np.arange(len(rows) + 1), np.zeros(len(rows), np.int64)
            self.moments = self.weighted @ (targets[rows] - np.eye(1, targets.shape[1]))

    def log_likelihood(self, coefficients: NDArray) -> tuple[float, NDArray]:
        """Return the mean log-likelihood and its gradient."""
        log_mass, slopes = self.op.evaluate(self.starts, self.members, self.design @ coefficients)
        value = self.share @ log_mass + np.vdot(self.moments, coefficients)
        return value, self.weighted @ slopes + self.moments

    def minimise(self, ridge: float, start: NDArray, ftol: float, max_iter: int) -> OptimizeResult:
        """Run L-BFGS in coordinates of about equal curvature. ``x`` is shaped like `start`."""
        penalty = np.full((len(start), 1), ridge / self.total)
        penalty[-1] *= INTERCEPT_RIDGE
        scale = (CURVATURE * (self.share @ self.design**2)[:, None] + penalty) ** -0.5

        def loss(point: NDArray) -> tuple[float, NDArray]:
            coefficients = scale * point.reshape(start.shape)
            value, gradient = self.log_likelihood(coefficients)
            pull = penalty * coefficients
            return np.vdot(pull, coefficients) / 2 - value, (scale * (pull - gradient)).ravel()

        options = {"ftol": ftol, "gtol": 1e-8, "maxiter": max_iter, "maxfun": 20 * max_iter}
        point = (start / scale).ravel()
        found = minimize(loss, point, jac=True, method="L-BFGS-B", options=options)
        found.x = scale * found.x.reshape(start.shape)
        return found


@dataclass(frozen=True)
class Trained:
    """A fit to all rows, with the evidence for its ridge and its start."""

    optimum: OptimizeResult
    ridge: float
    scores: dict[float, float]  # the held-out log-likelihood per row, by ridge
    losses: dict[str, float]  # the loss reached, by start
    in_folds: list[NDArray]  # each fold's coefficients at the ridge


def default_ridges(total_weight: float) -> NDArray:
    """Return half-decade steps, from a ridge that outweighs the data to one that is negligible."""
    top = np.ceil(2 * np.log10(total_weight))
    return 10 ** (np.arange(top, min(top - 12, -4) - 1, -1) / 2)


def train(
    sample: TrainingRows,
    folds: list[Fold],
    ridges: Iterable[float],
    max_iter: int,
    *,
    targets: NDArray | None = None,
    sq: Trained | None = None,
    n_jobs: int | None = None,
) -> Trained:
    """Choose among decreasing ridges by cross-validation, and fit all rows.

    ``targets`` selects the statistical-query objective. ``sq`` is such a fit, to start from.
    """
    objectives = [Objective(sample, weights, targets) for weights, _ in folds]
    judges = [Objective(sample, weights) for _, weights in folds]
    shares = np.array([judge.total for judge in judges]) / sum(judge.total for judge in judges)
    latest = [objective.zero for objective in objectives]
    scores: dict[float, float] = {}
    path: dict[float, list[NDArray]] = {}
    for ridge in ridges:
        # A fold starts from its own SQ fit, which has not seen its held-out rows.
        searches = [
            (objective, ridge, [latest[fold], *([sq.in_folds[fold]] if sq else [])], max_iter)
            for fold, objective in enumerate(objectives)
        ]
        latest = run_jobs(_best_from, searches, n_jobs)
        held_out = [judge.log_likelihood(fit)[0] for judge, fit in zip(judges, latest, strict=True)]
        path[ridge], scores[ridge] = latest, shares @ held_out
        chosen = max(scores, key=scores.__getitem__)
        # A strong ridge can hold the set likelihood on a plateau that a weaker one leaves.
        may_stop = targets is not None or ridge <= 1
        if may_stop and list(scores)[::-1].index(chosen) >= PATIENCE:
            break

    objective = Objective(sample, sample.weights, targets)
    named = {"zero": objective.zero}
    if sq:
        named["sq"] = sq.optimum.x
    if folds and targets is None:
        # The path may have reached a basin that neither start finds at this ridge directly.
        named["path"] = max(path[chosen], key=lambda fit: objective.log_likelihood(fit)[0])
    optima = {name: objective.minimise(chosen, at, FINE, max_iter) for name, at in named.items()}
    losses = {name: optimum.fun for name, optimum in optima.items()}
    best = min(optima.values(), key=lambda optimum: optimum.fun)
    return Trained(best, chosen, scores if folds else {}, losses, path[chosen])


def _best_from(objective: Objective, ridge: float, starts: list[NDArray], max_iter: int) -> NDArray:
    ends = [objective.minimise(ridge, start, ROUGH, max_iter) for start in starts]
    return min(ends, key=lambda end: end.fun).x

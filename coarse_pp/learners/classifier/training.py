"""The two objectives, their minimisation, and the choice of the ridge."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import OptimizeResult, minimize

from coarse_pp.inference.jobs import run_jobs
from coarse_pp.labels.sq.linear import TabulatedForm
from coarse_pp.learners.folds import Fold
from coarse_pp.ops.sets import SetLogp

from .sample import TrainingRows

# Intercepts are all but free. A trace of ridge keeps that of a label in no set finite.
INTERCEPT_RIDGE = 0.01
# A typical p(1 - p) near a fit. It scales the search, and does not move the optimum.
CURVATURE = 0.03
# Folds only rank ridges, which needs fewer digits than the final fit.
ROUGH, FINE = 1e-5, 1e-13
# The path ends after this many ridges in a row have not improved the held-out score.
PATIENCE = 2


class RidgeLoss:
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
        self.shift, self.squares = sample.shift, sample.squares
        self.zero = np.zeros((self.design.shape[1], len(sample.sets.labels)))
        self.op = SetLogp(self.zero.shape[1], is_logits=True)
        if targets is None:
            sets = sample.sets[rows]
            self.starts, self.members, self.moments = sets.starts, sets.members, self.zero
        else:
            # The loss is linear in the labels, so one query serves every step: it is the loss
            # if every row had the first label, corrected by E[x (onehot(z) - onehot(first))'].
            self.starts, self.members = np.arange(len(rows) + 1), np.zeros(len(rows), np.int64)
            self.moments = self._summed(targets[rows] - np.eye(1, targets.shape[1]))

    def _summed(self, values: NDArray) -> NDArray:
        """Return the weighted means of each standardised column times each column of values."""
        sums = self.design.T @ (self.share[:, None] * values)
        return sums - np.outer(self.shift, sums[-1])

    def log_likelihood(self, coefficients: NDArray) -> tuple[float, NDArray]:
        """Return the mean log-likelihood and its gradient."""
        logits = self.design @ coefficients - self.shift @ coefficients
        log_mass, slopes = self.op.evaluate(self.starts, self.members, logits)
        value = self.share @ log_mass + np.vdot(self.moments, coefficients)
        return value, self._summed(slopes) + self.moments

    def minimise(self, ridge: float, start: NDArray, ftol: float, max_iter: int) -> OptimizeResult:
        """Run L-BFGS in coordinates of about equal curvature. ``x`` is shaped like `start`."""
        penalty = np.full((len(start), 1), ridge / self.total)
        penalty[-1] *= INTERCEPT_RIDGE
        scale = (CURVATURE * self.squares[:, None] + penalty) ** -0.5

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

    def best_from(self, ridge: float, starts: Iterable[NDArray], max_iter: int) -> NDArray:
        """Return the best of the coefficients that a rough search finds from each start."""
        ends = [self.minimise(ridge, start, ROUGH, max_iter) for start in starts]
        return min(ends, key=lambda end: end.fun).x


@dataclass(frozen=True)
class TrainedClassifier:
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


def weak_ridge(sample: TrainingRows) -> float:
    """Return a ridge that hardly binds: under it, a logit's prior standard deviation is 10."""
    return max(1, len(sample.shift) / 100)


def train_classifier(
    sample: TrainingRows,
    folds: list[Fold],
    ridges: Iterable[float],
    max_iter: int,
    *,
    targets: NDArray | None = None,
    sq: TrainedClassifier | None = None,
    n_jobs: int | None = None,
) -> TrainedClassifier:
    """Choose among decreasing ridges by cross-validation, and fit all rows.

    ``targets`` selects the statistical-query objective. ``sq`` is such a fit, to start from.
    """
    latest = in_folds = [np.zeros((len(sample.shift), len(sample.sets.labels)))] * len(folds)
    held_weight = sum(held.sum() for _, held in folds) or 1
    scores: dict[float, float] = {}
    for ridge in ridges:
        # A fold starts from its own SQ fit, which has not seen its held-out rows.
        starts = zip(latest, *([sq.in_folds] if sq and folds else []), strict=True)
        searches = [
            (sample, fold, targets, ridge, own, max_iter)
            for fold, own in zip(folds, starts, strict=True)
        ]
        results = run_jobs(_fit_fold, searches, n_jobs)
        latest = [fit for fit, _ in results]
        scores[ridge] = sum(score for _, score in results) / held_weight
        if (chosen := max(scores, key=scores.__getitem__)) == ridge:
            in_folds = latest
        # A strong ridge can hold the set likelihood on a plateau that a weaker one leaves.
        may_stop = targets is not None or ridge <= weak_ridge(sample)
        if may_stop and list(scores)[::-1].index(chosen) >= PATIENCE:
            break

    objective = RidgeLoss(sample, sample.weights, targets)
    named = {"zero": objective.zero}
    if sq:
        named["sq"] = sq.optimum.x
    if folds and targets is None:
        # The path may have reached a basin that neither start finds at this ridge directly.
        named["path"] = max(in_folds, key=lambda fit: objective.log_likelihood(fit)[0])
    optima = {name: objective.minimise(chosen, at, FINE, max_iter) for name, at in named.items()}
    losses = {name: optimum.fun for name, optimum in optima.items()}
    best = min(optima.values(), key=lambda optimum: optimum.fun)
    return TrainedClassifier(best, chosen, scores if folds else {}, losses, in_folds)


def _fit_fold(
    sample: TrainingRows,
    fold: Fold,
    targets: NDArray | None,
    ridge: float,
    starts: Iterable[NDArray],
    max_iter: int,
) -> tuple[NDArray, float]:
    """Return the best fit and its held-out log-likelihood. The rows are copied for this alone."""
    training, held = fold
    fit = RidgeLoss(sample, training, targets).best_from(ridge, starts, max_iter)
    return fit, held.sum() * RidgeLoss(sample, held).log_likelihood(fit)[0]


def sq_targets(sample: TrainingRows) -> NDArray:
    """Return the oracle's estimate of each row's one-hot fine label."""
    # A set of negligible weight may be all that separates two labels, and must still register.
    form = TabulatedForm(sample.sets, np.maximum(sample.weights, 1e-9 * sample.weights.sum()))
    form.require_full_rank()
    return form.weights

"""EM for any classifier, in which no row's weights come from a model that was trained on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline

from coarse_pp.data.labels import LabelSets
from coarse_pp.errors import DataError
from coarse_pp.inference.jobs import run_jobs
from coarse_pp.learners.features import take_rows
from coarse_pp.learners.folds import Fold
from coarse_pp.learners.wrapped import as_copies, fit_weighted
from coarse_pp.ops.sets import SetLogp

from .start import linear_logits

# A label this much less likely than its row's likeliest is not worth a training row.
NEGLIGIBLE = 1e-3
# Added to probabilities before their logarithm. A forest's zeros need the first, and the second
# keeps what a boosted model or a network says with tiny ones.
FLOORS = (1e-2, 1e-9)
# Keeps the blend finite when no held-out set contradicts it.
BLEND_RIDGE = 1e-5
# Shares are rounded if that moves at most this much of the sets' weight, and of any one label's.
ROUNDING_IN_ALL, ROUNDING_PER_LABEL = 0.02, 0.1


@dataclass(frozen=True)
class FittedLabels:
    """An estimator, and the position among all labels of each of its classes."""

    estimator: Any
    columns: NDArray
    labels: int

    @classmethod
    def of(
        cls, estimator: Any, X: Any, members: NDArray, weights: NDArray | None, names: NDArray
    ) -> "FittedLabels":
        """Train on the labels ``names[members]``, or on numbers if it could not take those."""
        seen, numbers = np.unique(members, return_inverse=True)
        parts = [estimator, *estimator.get_params().values()]
        # XGBoost takes only the classes 0, 1, 2 and so on, with none left out.
        needs_numbers = any(type(part).__module__.startswith("xgboost") for part in parts)
        is_plain = names.dtype.kind in "biuU" or (names.dtype == float and not np.any(names % 1))
        if needs_numbers or not is_plain:
            return cls(fit_weighted(estimator, X, numbers, weights), seen, len(names))
        fitted = fit_weighted(estimator, X, names[members], weights)
        return cls(fitted, seen[np.argsort(names[seen])], len(names))

    def probabilities(self, X: Any) -> NDArray:
        """Return a column for every label, of zeros for one that it was not trained on."""
        known = self.estimator.predict_proba(X)
        p = np.zeros((len(known), self.labels))
        # Given a single class, boosting still returns two columns.
        p[:, self.columns] = known if len(self.columns) > 1 else 1
        return p


@dataclass(frozen=True)
class Lesson:
    """Distinct rows, and for each of them the share of its weight that each label gets."""

    X: Any
    sets: LabelSets
    names: NDArray
    shares: NDArray

    def teach(self, estimator: Any, weights: NDArray) -> FittedLabels:
        """Train on a copy of each row for each of its labels."""
        rows, weights = as_copies(weights)
        copies, members = np.nonzero(self.shares[rows])
        weights, rows = weights[copies], rows[copies]
        weights = weights * self.shares[rows, members]
        # An estimator that stops early splits each label's rows, and refuses a label with one.
        halves = 1 + (np.bincount(members)[members] == 1)
        rows, members, weights = (each.repeat(halves) for each in (rows, members, weights / halves))
        return FittedLabels.of(estimator, take_rows(self.X, rows), members, weights, self.names)

    def rounded_if_clear(self, weights: NDArray) -> "Lesson":
        """Give each row wholly to its likeliest label, if the sets leave next to no doubt.

        Once boosting has separated the classes, it would spend its trees on the few split rows.
        """
        is_best = self.shares == self.shares.max(axis=1, keepdims=True)
        weights = weights * (self.sets.sizes > 1)
        held, moved = weights @ self.shares, weights @ (self.shares * ~is_best)
        if moved.sum() > ROUNDING_IN_ALL * held.sum() or np.any(moved > ROUNDING_PER_LABEL * held):
            return self
        return replace(self, shares=is_best / is_best.sum(axis=1, keepdims=True))

    def linear_guess(self, estimator: Any, fold: Fold) -> NDArray:
        """Return a logistic regression's held-out logits, on what a pipeline's last step sees."""
        X = self.X
        if isinstance(estimator, Pipeline) and len(estimator) > 1:
            front = Pipeline([*estimator.steps[:-1], (estimator.steps[-1][0], DummyClassifier())])
            X = self.teach(front, fold[0]).estimator[:-1].transform(X)
        return log_softmax(linear_logits(X, self.sets, fold[0])[fold[1] > 0], axis=1)

    def guess(self, estimator: Any, fold: Fold) -> NDArray:
        """Return the estimator's held-out probabilities."""
        training, rows = fold[0], np.flatnonzero(fold[1])
        seen = self.shares[training > 0].any(axis=0)
        if seen.sum() == 1:  # Many estimators refuse a single class.
            return np.tile(seen * 1.0, (len(rows), 1))
        return self.teach(estimator, training).probabilities(take_rows(self.X, rows))


class HeldOut:
    """The held-out rows of all folds, one fold after another."""

    def __init__(self, sets: LabelSets, folds: list[Fold]) -> None:
        fold, self.rows = np.nonzero(held := np.array([held for _, held in folds]))
        if not held.any(axis=0).all():
            raise DataError("cv must hold out every row, as KFold does, to find its weights.")
        self.sets, self.share = sets[self.rows], held[fold, self.rows] / held.sum()
        self.op = SetLogp(len(sets.labels), is_logits=True)

    def blend(self, guesses: list[NDArray]) -> tuple[NDArray, float]:
        """Return the mix of the logits that best predicts the sets, and its mean log-likelihood.

        This tempers an overconfident estimator, and takes a longer step than EM's for a timid one.
        """
        count, stacked = len(guesses), np.stack(guesses, axis=2)

        def evaluate(point: NDArray) -> tuple[NDArray, float, NDArray]:
            logits = stacked @ point[:count] + point[count:]
            logs, slopes = self.op.evaluate(self.sets.starts, self.sets.members, logits, self.share)
            return logits, self.share @ logs, slopes

        def loss(point: NDArray) -> tuple[float, NDArray]:
            _, score, slopes = evaluate(point)
            gradient = np.append(np.tensordot(slopes, stacked), slopes.sum(axis=0))
            return BLEND_RIDGE * (point @ point) / 2 - score, BLEND_RIDGE * point - gradient

        start = np.eye(1, count + self.op.labels)[0]
        bounds = [(0, None)] * count + [(None, None)] * self.op.labels
        logits, score, _ = evaluate(minimize(loss, start, jac=True, bounds=bounds).x)
        return log_softmax(logits, axis=1), score

    def shares(self, logits: NDArray) -> NDArray:
        """Return each distinct row's probabilities of the labels, given its set."""
        within = softmax(np.where(self.sets.mask(), logits, -np.inf), axis=1)
        shares = np.zeros((self.rows.max() + 1, self.op.labels))
        np.add.at(shares, self.rows, self.share[:, None] * within)
        shares[shares < NEGLIGIBLE * shares.max(axis=1, keepdims=True)] = 0
        return shares / shares.sum(axis=1, keepdims=True)


def cross_fit(
    estimator: Any,
    X: Any,
    sets: LabelSets,
    names: NDArray,
    folds: list[Fold],
    *,
    max_iter: int,
    tol: float,
    n_jobs: int | None,
) -> tuple[Lesson, list[float]]:
    """Return the rows with their labels' shares, and the held-out score of each round from 0."""
    held = HeldOut(sets, folds)

    def in_folds(guess: Callable[[Any, Fold], NDArray]) -> NDArray:
        return np.vstack(run_jobs(guess, [(estimator, fold) for fold in folds], n_jobs))

    lesson = Lesson(X, sets, names, sets.mask() / sets.sizes[:, None])
    logits, score = held.blend([in_folds(lesson.linear_guess)])
    scores = [score]
    for _ in range(max_iter):
        p = in_folds(Lesson(X, sets, names, held.shares(logits)).guess)
        logits, score = held.blend([logits, *(np.log(p + floor) for floor in FLOORS)])
        scores.append(score)
        if scores[-1] - scores[-2] < tol:
            break
    return Lesson(X, sets, names, held.shares(logits)), scores

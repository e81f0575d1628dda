"""Logistic regression on sets of labels, as a scikit-learn estimator."""

import warnings
from contextlib import suppress
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import GroupKFold, check_cv
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from coarse_pp.data.labels import LabelSets
from coarse_pp.errors import (
    DataError,
    FitWarning,
    NoEstimateError,
    choice,
    listing,
    require_counts,
)
from coarse_pp.labels.sq.linear import TabulatedForm
from coarse_pp.ops.sets import SetLogp

from .sample import Fold, TrainingRows
from .targets import in_columns, label_array, read_target
from .training import default_ridges, train

METHODS = ("likelihood", "sq")


class CoarseLogisticRegression(ClassifierMixin, BaseEstimator):
    """Multinomial logistic regression that predicts fine labels, trained on sets of labels.

    It maximises ``sum(log P(label in set | x)) - ridge * sum(slopes**2) / 2``, with slopes per
    standard deviation of each feature. That has local optima, so the search starts from zero, from
    the statistical-query (SQ) fit and from the cross-validation's fits, and keeps the best. A set
    must say nothing about which of its labels is true, beyond what the features say.

    Parameters
    ----------
    ridge : float or sequence of floats, optional
        The precision of a normal prior on the slopes. From a
        sequence, or by default from a wide range, the held-out likelihood of the sets chooses.
    method : {"likelihood", "sq"}
        ``"sq"`` minimises the SQ estimate of the fine labels' loss alone. It is convex, but less
        accurate, and it needs partitions drawn independently of the features.
    cv : int, splitter or iterable of splits
        The number of folds, or the folds themselves.
    max_iter : int
        The most L-BFGS steps in one search.
    random_state : int, RandomState or None
        Shuffles the rows into folds.
    n_jobs : int, optional
        How many folds are fitted at once, through joblib. -1 uses every core.

    Attributes
    ----------
    classes_ : array of shape (k,)
    coef_, intercept_ : arrays of shapes (k, features) and (k,)
        In the features' own units, with a row for each class even when there are two.
    ridge_ : float
    cv_scores_ : Series
        The held-out log-likelihood per row at each ridge tried. Empty if one ridge was given.
    start_losses_ : dict
        The penalised loss per row reached from each start: ``"zero"``, ``"sq"`` and ``"path"``.
    n_iter_ : int
        The steps of the best search.

    Examples
    --------
    >>> X = [[0.0], [0.1], [1.0], [1.1], [2.0], [2.1]]
    >>> y = ["a", {"a", "b"}, "b", {"b", "c"}, "c", {"a", "c"}]
    >>> cp.CoarseLogisticRegression(ridge=0.1).fit(X, y).predict([[0.0], [2.0]]).tolist()
    ['a', 'c']
    """

    classes_: NDArray
    coef_: NDArray
    intercept_: NDArray

    def __init__(
        self,
        ridge: ArrayLike | None = None,
        *,
        method: str = "likelihood",
        cv: Any = 5,
        max_iter: int = 2000,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.ridge = ridge
        self.method = method
        self.cv = cv
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: ArrayLike,
        y: Any,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from `y`: `LabelSets`, or for each row a label or a collection of labels.

        A row of weight w counts as w rows. Rows that share a value of `groups` stay in one fold if
        `cv` is a number, and a splitter such as ``GroupKFold`` is given them.

        Raises
        ------
        DataError
            If a set is empty, or an option or a weight cannot be used.
        NoEstimateError
            If no set excludes a label, or ``method="sq"`` and the sets' rank is too low.
        """
        method = choice("method", self.method, METHODS)
        require_counts(max_iter=self.max_iter)
        if not isinstance(self.random_state, np.random.RandomState | None):
            require_counts(0, random_state=self.random_state)
        features = validate_data(self, X, dtype=np.float64)
        sets, weights = read_target(y, sample_weight, len(features))
        sample = TrainingRows.of(features, sets, weights)
        _check_labels_differ(sample.sets)
        wide = default_ridges(sample.weights.sum())
        ridges = wide if self.ridge is None else _read_ridges(self.ridge)
        folds = self._folds(sample, features, sets, groups) if len(ridges) > 1 else []
        search = partial(train, sample, max_iter=self.max_iter, n_jobs=self.n_jobs)

        if method == "sq":
            trained = search(folds, ridges, targets=_sq_targets(sample))
        else:
            start = None
            # With exact labels the likelihood is concave, and is the SQ objective itself.
            if sample.sets.sizes.max() > 1:
                # The SQ fit is only a start, so sets of too low a rank for it are no fault.
                with suppress(NoEstimateError):
                    targets = _sq_targets(sample)
                    # It is unbounded without a ridge, and so needs a stronger one of its own.
                    own_folds = folds or self._folds(sample, features, sets, groups)
                    start = search(own_folds, wide, targets=targets)
            trained = search(folds, ridges, sq=start)

        if trained.optimum.status == 1:
            message = f"The search had not converged after {self.max_iter} steps. Raise max_iter."
            warnings.warn(message, FitWarning, stacklevel=2)
        self.classes_ = label_array(sets.labels)
        self.coef_, self.intercept_ = sample.in_given_units(trained.optimum.x)
        self.ridge_ = float(trained.ridge)
        self.cv_scores_ = pd.Series(trained.scores, dtype=float).rename_axis("ridge")
        self.start_losses_ = trained.losses
        self.n_iter_ = trained.optimum.nit
        return self

    def _folds(self, sample: TrainingRows, X: NDArray, sets: LabelSets, groups: Any) -> list[Fold]:
        if is_count := isinstance(self.cv, Integral):
            require_counts(2, cv=self.cv)
        if is_count and groups is None:
            folds = sample.dealt_folds(int(self.cv), check_random_state(self.random_state))
        else:
            splitter = GroupKFold(self.cv) if is_count else check_cv(self.cv)
            try:
                # A splitter that stratifies sees each distinct set as a class.
                splits = list(splitter.split(X, sets.merged()[2], groups))
            except ValueError as error:
                advice = " Give them as fit(X, y, groups=...)." * ("'groups'" in str(error))
                raise DataError(f"cv cannot split the rows. {error}{advice}") from None
            folds = sample.folds_from(splits)
        folds = [(training, held) for training, held in folds if training.any() and held.any()]
        if not folds:
            raise DataError("No fold has rows both to train on and to hold out.")
        return folds

    def _logits(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=np.float64, reset=False)
        return features @ self.coef_.T + self.intercept_

    def decision_function(self, X: ArrayLike) -> NDArray:
        """Return the logits, or for two classes the log odds of the second."""
        logits = self._logits(X)
        return logits[:, 1] - logits[:, 0] if logits.shape[1] == 2 else logits

    def predict(self, X: ArrayLike) -> NDArray:
        """Return each row's likeliest fine label."""
        best = self._logits(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> NDArray:
        """Return the probability of each fine label, in the order of ``classes_``."""
        return softmax(self._logits(X), axis=1)

    def predict_log_proba(self, X: ArrayLike) -> NDArray:
        """Return the log of `predict_proba`, without underflow."""
        return log_softmax(self._logits(X), axis=1)

    def score(self, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the share of rows whose set holds the predicted label: on labels, the accuracy."""
        chosen = self.predict(X)[:, None] == self.classes_
        sets, weights = read_target(y, sample_weight, len(chosen))
        return float(np.average(_on_sets(chosen, self.classes_, sets), weights=weights))


def set_log_score(
    estimator: Any, X: ArrayLike, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean log-probability of the sets `y`, for scikit-learn's ``scoring=``.

    It takes any classifier or pipeline with ``predict_proba``. As in scikit-learn's log loss, a
    probability counts as at least the machine epsilon, so a label new to a fold stays finite.
    """
    p = estimator.predict_proba(X)
    sets, weights = read_target(y, sample_weight, len(p))
    masses = _on_sets(p, estimator.classes_, sets).clip(np.finfo(float).eps)
    return float(np.average(np.log(masses), weights=weights))


def _on_sets(p: NDArray, classes: NDArray, sets: LabelSets) -> NDArray:
    p = np.ascontiguousarray(in_columns(p, classes, sets), dtype=float)
    return SetLogp.mass(sets.starts, sets.members, p)


def _read_ridges(given: Any) -> NDArray:
    ridges = np.ravel(given)
    if ridges.dtype.kind not in "iuf" or not ridges.size or not all(0 < r < np.inf for r in ridges):
        raise DataError(f"ridge must be a positive number, several, or None, not {given!r}.")
    return np.unique(ridges.astype(float))[::-1]


def _sq_targets(sample: TrainingRows) -> NDArray:
    """Return the oracle's estimate of each row's one-hot fine label."""
    # A set of negligible weight may be all that separates two labels, and must still register.
    form = TabulatedForm(sample.sets, np.maximum(sample.weights, 1e-9 * sample.weights.sum()))
    form.require_full_rank()
    return form.weights


def _check_labels_differ(sets: LabelSets) -> None:
    """Refuse sets that are all alike, and warn of labels that no set separates."""
    distinct = sets.merged()[0]
    if len(distinct) == 1:
        shared = listing(sorted(map(repr, distinct[0])))
        raise NoEstimateError(
            f"Every row has the same set ({shared}), which is one class: there is nothing to learn."
        )
    labels = [repr(label) for label in sets.labels]
    if groups := [f"({listing(labels[at] for at in group)})" for group in distinct.inseparable()]:
        message = (
            f"No set separates the labels within {listing(groups)}. Only the total probability "
            "of each such group is learned; the choice within it is arbitrary."
        )
        warnings.warn(message, FitWarning, stacklevel=3)

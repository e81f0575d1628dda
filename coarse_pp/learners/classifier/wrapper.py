"""Any probabilistic classifier of scikit-learn, trained on sets of labels."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import MetaEstimatorMixin
from sklearn.utils import Tags, get_tags, indexable
from sklearn.utils.validation import check_is_fitted

from coarse_pp.errors import DataError, warn
from coarse_pp.learners.features import count_rows, take_rows
from coarse_pp.learners.folds import DistinctRows, check_rounds_and_seed
from coarse_pp.learners.wrapped import as_copies, seeded, weight_keywords
from coarse_pp.progress import shows_progress

from .base import SetClassifier
from .crossfit import FittedLabels, cross_fit
from .targets import check_labels_differ, label_array, read_target


@shows_progress
class CoarseClassifier(MetaEstimatorMixin, SetClassifier):
    """Train any probabilistic classifier to predict fine labels, from sets of labels.

    Each row's weight is shared among the labels of its set, by the probabilities of models that
    were trained on other folds. A logistic regression gives the first shares. Each round then
    fits the estimator once for each fold, until the held-out likelihood of the sets stops rising,
    and a last fit uses all rows. With exact labels, that last fit is the only one.

    A set must say nothing about which of its labels is true, beyond what the features say.

    Parameters
    ----------
    estimator : classifier or pipeline
        It needs ``predict_proba``, and ``sample_weight`` in ``fit``. It is cloned.
    cv : int, splitter or iterable of splits
        The number of folds, or folds that hold out every row.
    max_iter : int
        The most rounds.
    tol : float
        The rounds stop when the held-out log-likelihood per row rises by less than this.
    random_state : int, RandomState or None
        Shuffles the rows into folds, and seeds an estimator that has no seed.
    n_jobs : int, optional
        How many folds are fitted at once, through joblib. -1 uses every core.

    Attributes
    ----------
    classes_ : array of shape (k,)
    estimator_ : classifier
        The last fit, which makes the predictions.
    label_weights_ : array of shape (rows, k)
        Each training row's shares: the probabilities of its labels, given its set. The last fit
        rounds them to 0 and 1 if that moves under 2% of the weight. A row of weight 0 has zeros.
    cv_scores_ : Series
        The held-out log-likelihood per row of the probabilities behind the shares, after each
        round. Round 0 is the logistic regression. Empty with exact labels.
    n_iter_ : int
        The rounds, counting the last fit as one.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> X = [[0.0], [0.1], [0.2], [1.0], [1.1], [1.2], [2.0], [2.1], [2.2]]
    >>> y = ["a", {"a", "b"}, "a", "b", {"b", "c"}, "b", "c", {"a", "c"}, "c"]
    >>> cp.CoarseClassifier(GaussianNB()).fit(X, y).predict([[0.1], [2.1]]).tolist()
    ['a', 'c']
    """

    def __init__(
        self,
        estimator: Any,
        *,
        cv: Any = 5,
        max_iter: int = 20,
        tol: float = 0.002,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from `y`: `LabelSets`, or for each row a label or a collection of labels.

        `X` is whatever the estimator takes. A row of weight w counts as w rows. Rows that share a
        value of `groups` stay in one fold if `cv` is a number, and a splitter is given them.

        Raises
        ------
        DataError
            If a set is empty, or the estimator, an option or a weight cannot be used.
        NoEstimateError
            If every row has the same set.
        """
        self._check_options()
        estimator, X = seeded(self.estimator, self.random_state), indexable(X)[0]
        sets, weights = read_target(y, sample_weight, count_rows(X))
        names, used = label_array(sets.labels), np.flatnonzero(weights)
        scores: list[float] = []
        if sets.sizes[used].max() == 1:
            kept, each = (used, weights[used]) if np.any(weights % 1) else as_copies(weights)
            features = X if np.all(weights == 1) else take_rows(X, kept)
            given = None if np.all(each == 1) else each
            self._fitted = FittedLabels.of(estimator, features, sets[kept].members, given, names)
            shares = sets.mask()
        else:
            check_labels_differ(sets[used])
            rows = DistinctRows.of(X, sets.merged()[2], weights)
            folds = rows.folds(self.cv, self.random_state, groups)
            lesson, scores = cross_fit(
                estimator,
                take_rows(X, rows.first),
                sets[rows.first],
                names,
                folds,
                max_iter=self.max_iter,
                tol=self.tol,
                n_jobs=self.n_jobs,
            )
            if scores[-1] - scores[-2] >= self.tol:
                message = f"The held-out likelihood still rose in round {self.max_iter}."
                warn(f"{message} Raise max_iter.")
            self._fitted = lesson.rounded_if_clear(rows.weights).teach(estimator, rows.weights)
            shares = lesson.shares[rows.position]

        self.classes_, self.estimator_ = names, self._fitted.estimator
        self.label_weights_ = np.where(weights[:, None] > 0, shares, 0.0)
        self.cv_scores_ = pd.Series(scores, dtype=float).rename_axis("round")
        self.n_iter_ = max(len(scores), 1)
        return self

    def _check_options(self) -> None:
        if isinstance(self.estimator, type) or not hasattr(self.estimator, "predict_proba"):
            raise DataError(
                "estimator must be a classifier with predict_proba, such as "
                f"LogisticRegression(), not {self.estimator!r}."
            )
        weight_keywords(self.estimator)
        if get_tags(self.estimator).input_tags.pairwise:
            raise DataError("The estimator must take features, and not a precomputed kernel.")
        check_rounds_and_seed(self.max_iter, self.random_state)
        if not (isinstance(self.tol, Real) and float(self.tol) > 0):
            raise DataError(f"tol must be a positive number, not {self.tol!r}.")

    def predict_proba(self, X: Any) -> NDArray:
        """Return the probability of each fine label, in the order of ``classes_``."""
        check_is_fitted(self)
        return self._fitted.probabilities(X)

    def predict_log_proba(self, X: Any) -> NDArray:
        """Return the log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> NDArray:
        """Return each row's likeliest fine label."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    @property
    def n_features_in_(self) -> int:
        """The number of features, if the estimator counted them."""
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> NDArray:
        """The names of the features, if the estimator was given them."""
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags = inner.input_tags
        tags.classifier_tags.poor_score = getattr(inner.classifier_tags, "poor_score", False)
        return tags

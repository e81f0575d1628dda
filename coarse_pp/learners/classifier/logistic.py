"""Logistic regression on sets of labels, as a scikit-learn estimator."""

from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax, softmax
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from coarse_pp.errors import DataError, NoEstimateError, choice, warn
from coarse_pp.learners.folds import DistinctRows, check_rounds_and_seed
from coarse_pp.progress import shows_progress

from .base import SetClassifier
from .sample import TrainingRows
from .targets import check_labels_differ, label_array, read_target
from .training import default_ridges, sq_targets, train_classifier

METHODS = ("likelihood", "sq")


@shows_progress
class CoarseLogisticRegression(SetClassifier):
    """Multinomial logistic regression that predicts fine labels, trained on sets of labels.

    It maximises ``sum(log P(label in set | x)) - ridge * sum(slopes**2) / 2``, with slopes per
    standard deviation of each feature. That has local optima, so the search starts from zero, from
    the statistical-query (SQ) fit and from the cross-validation's fits, and keeps the best. A set
    must say nothing about which of its labels is true, beyond what the features say.

    Parameters
    ----------
    ridge : float or sequence of floats, optional
        The precision of a normal prior on the slopes. From a sequence, or by default from a wide
        range, the held-out likelihood of the sets chooses.
    method : {"likelihood", "sq"}
        ``"sq"`` minimises the SQ estimate of the fine labels' loss alone. It is convex, but less
        accurate, and it needs partitions drawn independently of the features.
    cv : int, splitter or iterable of splits
        The number of folds, or the folds themselves. Of a number of random folds, only as many
        are fitted as hold out 10,000 rows.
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

        `X` may be sparse. A row of weight w counts as w rows. Rows that share a value of `groups`
        stay in one fold if `cv` is a number, and a splitter such as ``GroupKFold`` is given them.

        Raises
        ------
        DataError
            If a set is empty, or an option or a weight cannot be used.
        NoEstimateError
            If no set excludes a label, or ``method="sq"`` and the sets' rank is too low.
        """
        method = choice("method", self.method, METHODS)
        check_rounds_and_seed(self.max_iter, self.random_state)
        features = validate_data(self, X, accept_sparse="csr", dtype=np.float64)
        sets, weights = read_target(y, sample_weight, features.shape[0])
        rows = DistinctRows.of(features, sets.merged()[2], weights)
        sample = TrainingRows.of(features[rows.first], sets[rows.first], rows.weights)
        check_labels_differ(sample.sets)
        wide = default_ridges(sample.weights.sum())
        ridges = wide if self.ridge is None else _read_ridges(self.ridge)
        split = partial(rows.enough_folds, self.cv, self.random_state, groups)
        folds = split() if len(ridges) > 1 else []
        search = partial(train_classifier, sample, max_iter=self.max_iter, n_jobs=self.n_jobs)

        if method == "sq":
            trained = search(folds, ridges, targets=sq_targets(sample))
        else:
            start = None
            # With exact labels the likelihood is concave, and is the SQ objective itself.
            if sample.sets.sizes.max() > 1:
                # The SQ fit is only a start, so sets of too low a rank for it are no fault.
                with suppress(NoEstimateError):
                    targets = sq_targets(sample)
                    # It is unbounded without a ridge, and so needs a stronger one of its own.
                    start = search(folds or split(), wide, targets=targets)
            trained = search(folds, ridges, sq=start)

        if trained.optimum.status == 1:
            message = f"The search had not converged after {self.max_iter} steps. Raise max_iter."
            warn(message)
        self.classes_ = label_array(sets.labels)
        self.coef_, self.intercept_ = sample.in_given_units(trained.optimum.x)
        self.ridge_ = float(trained.ridge)
        self.cv_scores_ = pd.Series(trained.scores, dtype=float).rename_axis("ridge")
        self.start_losses_ = trained.losses
        self.n_iter_ = trained.optimum.nit
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _logits(self, X: ArrayLike) -> NDArray:
        check_is_fitted(self)
        features = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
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


def _read_ridges(given: Any) -> NDArray:
    ridges = np.ravel(given)
    if ridges.dtype.kind not in "iuf" or not ridges.size or not all(0 < r < np.inf for r in ridges):
        raise DataError(f"ridge must be a positive number, several, or None, not {given!r}.")
    return np.unique(ridges.astype(float))[::-1]

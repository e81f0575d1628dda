"""Any scikit-learn regressor as the location of a family, trained on intervals."""

from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, is_classifier
from sklearn.metrics import r2_score
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from coarse_pp.data.types import Floats
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError, NoEstimateError, warn
from coarse_pp.families.family import Bounds
from coarse_pp.families.univariate import Univariate
from coarse_pp.learners.features import count_rows, take_rows
from coarse_pp.learners.folds import DistinctRows, Fold, check_rounds_and_seed
from coarse_pp.learners.wrapped import seeded, weight_keywords
from coarse_pp.progress import shows_progress

from .distribution import read_scores
from .learner import Learner
from .likelihood import LocationLikelihood, read_family
from .outcome import is_plain, read_outcome_ends, read_regressor_outcome
from .training import LEAST_GAIN, train_regressor
from .trees import quick_trees, tree_threads


@shows_progress
class CoarseRegressor(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """Train any regressor on censored, rounded or binned outcomes.

    The regressor learns the family's location, which is what a formula gives in `fit`. The scale
    and any shape are estimated on held-out rows, so they include the regressor's own error.

    Parameters
    ----------
    estimator : regressor, optional
        One that minimises squared error, or a pipeline that ends in one. It learns best if it
        takes ``sample_weight``. By default, gradient boosting with small trees, whose number
        the held-out rows choose.
    family : str or a family from `coarse_pp.families`
        Any family of numbers that `fit` takes.
    fixed : dict, optional
        Values at which to hold the scale or a shape, such as ``{"sigma": 1}``.
    cv : int, splitter or iterable of splits
        The number of folds, or the folds themselves.
    max_iter : int
        The most rounds. They end sooner, when the held-out likelihood stops rising.
    random_state : int, RandomState or None
        Shuffles the rows into folds, and seeds an estimator that has no seed.
    n_jobs : int, optional
        How many models are fitted at once, through joblib. -1 uses every core.

    Attributes
    ----------
    estimator_ : regressor
        Fitted to all the rows. The location is ``centre_ + unit_ * estimator_.predict(X)``.
    centre_, unit_ : float
    parameters_ : dict
        The scale and any shape, such as ``{"sigma": 0.5}``.
    distribution_ : OutcomeDistribution
    cv_scores_ : ndarray
        The held-out log-likelihood per row after each round, from models of half the rows.
    n_iter_ : int
        The rounds, and the last step with all the rows.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> x = np.linspace(0, 10, 200)
    >>> whole = np.floor(x + np.sin(50 * x))
    >>> model = cp.CoarseRegressor(LinearRegression())
    >>> model.fit(x[:, None], cp.Intervals(whole, whole + 1)).predict([[2.0], [8.0]]).round()
    array([2., 8.])
    """

    def __init__(
        self,
        estimator: Any = None,
        family: str | Univariate = "normal",
        *,
        fixed: Mapping[str, float] | None = None,
        cv: Any = 5,
        max_iter: int = 20,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.estimator = estimator
        self.family = family
        self.fixed = fixed
        self.cv = cv
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Learn from `y`: `Intervals`, plain numbers, or two columns of lower and upper ends.

        A row of weight w counts as w rows. Rows that share a value of `groups` stay in one fold.

        Raises
        ------
        DataError
            If a row is impossible in the family, or an option or a weight cannot be used.
        NoEstimateError
            If every row is censored on the same side, or one value lies in every interval.
        """
        family, estimator = read_family(self.family), self._regressor(X)
        check_rounds_and_seed(self.max_iter, self.random_state)
        X = self._features(X, reset=True)
        sets = read_regressor_outcome(y, family, count_rows(X))
        weights = read_weights(sample_weight, len(sets), require_some=True)
        # A row that allows any value would teach the regressor only its own guess.
        says = family.sides(Bounds(sets.lower, sets.upper)).any(axis=0) * weights
        rows = DistinctRows.of(X, np.asarray(sets), says if says.any() else weights)
        if len(sets) == 1:
            raise NoEstimateError("There is 1 sample, which leaves none to hold out.")
        likelihood = LocationLikelihood.of(family, sets[rows.first], rows.weights, self.fixed)

        def halve(training: Floats) -> list[Fold]:
            inner = DistinctRows.of(rows.points, np.asarray(likelihood.sets), training)
            own = None if groups is None else np.asarray(groups)[rows.first]
            halves = np.zeros((2, 2, len(training)))
            halves[..., inner.first] = inner.folds(2, self.random_state, own)
            return [(half, other) for half, other in halves]

        features, estimator = take_rows(X, rows.first), seeded(estimator, self.random_state)
        learner = Learner(estimator, _takes_weights(estimator), features, likelihood)
        folds = rows.enough_folds(self.cv, self.random_state, groups)
        is_default = self.estimator is None
        with tree_threads(len(rows.first)) if is_default else nullcontext():
            trained = train_regressor(learner, folds, halve, self.max_iter, self.n_jobs, is_default)
        if len(trained.scores) == self.max_iter > 1 and np.diff(trained.scores)[-1] > LEAST_GAIN:
            message = f"The fit was still improving after {self.max_iter} rounds. Raise max_iter."
            warn(message)
        self.estimator_, self.unit_ = trained.estimator, float(likelihood.units[0])
        self.centre_ = float(likelihood.levels[0] + trained.distribution.shift)
        self.distribution_ = replace(trained.distribution, shift=0.0)
        self.parameters_ = self.distribution_.parameters
        self.cv_scores_, self.n_iter_ = np.array(trained.scores), len(trained.scores) + 1
        return self

    def predict(
        self,
        X: Any,
        kind: str = "median",
        at: ArrayLike | None = None,
        *,
        given: float | None = None,
    ) -> Floats:
        """Predict the median of each row's true value, or another feature of its distribution.

        Parameters
        ----------
        X : features
        kind : str
            ``"median"``, ``"mean"``, ``"quantile"``, ``"cdf"``, ``"survival"``, ``"hazard"``,
            ``"linear"`` for the location, or any other kind that a regression's fit predicts.
        at : float or sequence of float, optional
            The probability for a quantile, or else a value of the outcome.
        given : float, optional
            A value that is known to be exceeded, such as the life so far.

        Returns
        -------
        ndarray
            Shaped (rows,), or (rows, len(at)) if `at` is a sequence.
        """
        locations = self._locations(X)
        return self.distribution_.predict(locations, kind, at, given=given)

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return `interval_log_score`, or for plain numbers R squared, as other regressors do."""
        if is_plain(y):
            return float(
                r2_score(read_outcome_ends(y), self.predict(X), sample_weight=sample_weight)
            )
        return interval_log_score(self, X, y, sample_weight)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        with suppress(DataError, AttributeError):  # `fit` is the place to refuse a bad option.
            tags.target_tags.positive_only = read_family(self.family).floor >= 0
            tags.input_tags = get_tags(self._regressor()).input_tags
        return tags

    def _regressor(self, X: Any = None) -> Any:
        if self.estimator is None:
            return quick_trees(X)
        is_regressor = hasattr(self.estimator, "predict") and hasattr(self.estimator, "get_params")
        if not is_regressor or isinstance(self.estimator, type) or is_classifier(self.estimator):
            raise DataError(
                f"estimator must be a regressor, such as Ridge(), not {self.estimator!r}."
            )
        return self.estimator

    def _features(self, X: Any, reset: bool) -> Any:
        """Record or check the columns. What they may hold is for the estimator to say."""
        if not hasattr(X, "shape") and not isinstance(X, list | tuple):
            X = np.asarray(X)
        if reset and get_tags(self._regressor()).input_tags.pairwise:
            raise DataError("The estimator must take features, and not a precomputed kernel.")
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _locations(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.centre_ + self.unit_ * read_scores(self.estimator_.predict(X))


def interval_log_score(
    estimator: Any, X: Any, y: Any, sample_weight: ArrayLike | None = None
) -> float:
    """Return the mean log-probability of the intervals `y`, for scikit-learn's ``scoring=``.

    It takes a `CoarseRegressor`, or a fitted pipeline or search that ends in one. An exact value
    counts by its density, so scores can be compared between families. Higher is better.
    """
    if isinstance(estimator, Pipeline):
        features = estimator[:-1].transform(X) if len(estimator) > 1 else X
        return interval_log_score(estimator[-1], features, y, sample_weight)
    if hasattr(estimator, "best_estimator_"):
        return interval_log_score(estimator.best_estimator_, X, y, sample_weight)
    if not hasattr(estimator, "_locations"):
        raise DataError(
            f"A {type(estimator).__name__} predicts no distribution to score. Give a "
            "CoarseRegressor, or a fitted pipeline or search that ends in one."
        )
    locations = estimator._locations(X)
    return estimator.distribution_.log_score(locations, y, sample_weight)


def _takes_weights(estimator: Any) -> bool:
    try:
        return bool(weight_keywords(estimator))
    except DataError:
        return False

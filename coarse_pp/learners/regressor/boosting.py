"""A family's likelihood as a custom objective of XGBoost and LightGBM, which it need not import."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Indices
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import DataError
from coarse_pp.families.univariate import Univariate

from .distribution import OutcomeDistribution, read_scores
from .likelihood import LocationLikelihood, read_family, require_estimate
from .outcome import read_regressor_outcome

METRIC = "interval_log_loss"
# Scores that are all off by more than this many widths are far from where Newton's steps work.
FAR = 2.0
# The scale moves little in a round, so a search from the last one that gains less than this ends.
TOLERANCE = 1e-3
# The rounds over which a round's gain is averaged, and the most that is added to the log scale.
RECENT, MOST_OPTIMISM = 10, 0.3
# XGBoost makes no split that gains under 1e-6, so a narrower outcome's loss is scaled up to this.
LEAST_WIDTH = 1e-3
# Scores that follow some outcomes by so many standard errors were learned from them or their like.
FOLLOWS = 4.0


def objective(
    family: str | Univariate,
    observed: Any,
    *,
    weights: ArrayLike | None = None,
    fixed: Mapping[str, float] | None = None,
) -> "Objective":
    """Make the likelihood of intervals a custom objective of XGBoost or LightGBM.

    The booster's raw score is the family's location, which is what a formula gives in `fit`. The
    scale and any shape are fitted again in each round, so they need no tuning.

    Parameters
    ----------
    family : str or a family from `coarse_pp.families`
        Any family of numbers that `fit` takes.
    observed : Intervals or array_like
        The outcome of each training row, in the booster's order. Its own labels are ignored.
    weights : array_like, optional
        Frequency weights. They may be given to the booster instead.
    fixed : dict, optional
        Values at which to hold the scale or a shape, such as ``{"sigma": 1}``.

    Returns
    -------
    Objective
        For ``obj=`` in ``xgboost.train``, or ``objective`` in ``lightgbm.train``, ``XGBRegressor``
        and ``LGBMRegressor``.

    Raises
    ------
    DataError
        If a row is impossible in the family, or an option or a weight cannot be used.
    NoEstimateError
        If every row is censored on the same side, or one value lies in every interval.

    Examples
    --------
    >>> loss = cp.objective("normal", cp.Intervals([0, 1, 2], [1, 2, 3]))
    >>> round(loss.start, 3)
    1.5
    """
    found = read_family(family)
    return Objective(found, read_regressor_outcome(observed, found), weights, fixed)


class Objective:
    """Minus the log-likelihood of some intervals, as `objective` makes it for a booster.

    Attributes
    ----------
    start : float
        The best location without features, for XGBoost's ``base_score``. Training gets there from
        any other start, at the cost of a tree or two.
    """

    def __init__(self, family: Univariate, sets: Intervals, weights: Any, fixed: Any) -> None:
        self._sets = sets
        self._weights = None if weights is None else read_weights(weights, len(sets)).copy()
        rows, counts = _counted(sets, weights)
        self._likelihood = LocationLikelihood.of(family, sets[rows], counts, fixed)
        self.start = float(self._likelihood.levels[0])
        # Where the last search for the scale ended, and how far off a constant start was.
        self._point: Floats | None = None
        self._first_miss = 0.0
        self._history: list[float] = []  # The mean log-likelihood in each round

    def __repr__(self) -> str:
        return f"objective({self._likelihood.family.spelling!r}, {self._sets!r})"

    def __call__(
        self, first: Any, second: Any = None, sample_weight: Any = None
    ) -> tuple[Floats, Floats]:
        """Return each row's gradient and a positive Hessian, given what a booster passes.

        That is ``(scores, data)`` in a native ``train``, and ``(labels, scores, weights)`` in a
        scikit-learn class. Under a continuous family both are times the squared scale, so that an
        exact normal value has squared error's, and a booster's penalties keep their usual sizes.
        """
        scores, weights = _passed(first, second, sample_weight)
        rows, own = self._rows(len(scores), self._sets, _agreed(self._weights, weights))
        scores, is_first = scores[rows], np.ptp(scores) == 0
        start = None if is_first else self._point
        best, value, self._point = own.calibrated(scores, start=start, tolerance=TOLERANCE)
        best = own.widened(best, self._optimism(value, is_first))
        width = 1.0 if own.family.discrete else own.widths(best._eta(scores)).mean()
        # From far off, the shape is learned at the right level, and the way there is added to it.
        miss = best.shift if abs(best.shift) > FAR * width else 0.0
        slopes, curvatures, _ = own.quadratic(scores + miss, best.others)
        slopes += curvatures * self._hastened(miss, is_first)
        found = np.zeros((2, len(self._sets)))
        found[:, rows] = (
            np.array([-slopes, curvatures]) * own.weights * max(width, LEAST_WIDTH) ** 2
        )
        # LightGBM divides by a leaf's Hessian, even if its rows have no weight.
        return found[0], np.maximum(found[1], 1e-16)

    def metric(self, observed: Any, weights: ArrayLike | None = None) -> Callable:
        """Make a metric for early stopping: minus the mean log-likelihood at the best scale.

        Parameters
        ----------
        observed : Intervals or array_like
            The outcome of each validation row. The metric also scores the training rows.
        weights : array_like, optional
            Their frequency weights, unless the booster has them.

        Returns
        -------
        callable
            For ``custom_metric=`` in ``xgboost.train``, ``feval=`` in ``lightgbm.train``, or
            ``eval_metric=`` in the scikit-learn classes. ``LGBMRegressor`` also needs
            ``metric="None"``, or it stops on its own squared error as well.
        """
        return Metric(self, read_regressor_outcome(observed, self._likelihood.family), weights)

    def calibrate(
        self, scores: ArrayLike, observed: Any, weights: ArrayLike | None = None
    ) -> OutcomeDistribution:
        """Estimate the scale and any shape, and return what turns raw scores into predictions.

        Parameters
        ----------
        scores : array_like
            The booster's predictions for rows that it was not trained on. On its training rows,
            the scale would come out too small.
        observed : Intervals or array_like
            Those rows' outcomes.
        weights : array_like, optional
            Their frequency weights.
        """
        values = read_scores(scores)
        sets = read_regressor_outcome(observed, self._likelihood.family, len(values))
        rows, own = self._rows(len(values), sets, weights)
        require_estimate(own.family, own.sets, np.flatnonzero(own.units == 0))
        return own.unbiased(values[rows], own.weights.sum())

    def _rows(
        self, count: int, sets: Intervals, weights: Any
    ) -> tuple[Indices, LocationLikelihood]:
        """Return the rows that count, and their likelihood."""
        if count != len(sets):
            raise DataError(
                f"The booster has {count} rows, but {len(sets)} outcomes were given. An objective "
                "or a metric serves one table. For cross-validation, use CoarseRegressor."
            )
        rows, counts = _counted(sets, weights)
        own = sets if len(rows) == count else sets[rows]
        return rows, replace(self._likelihood, sets=own, weights=counts)

    def _optimism(self, value: float, is_first: bool) -> float:
        """Estimate by how much the training rows understate the log scale of new rows.

        Late rounds fit mostly noise. If every round has fitted as much as those, the training rows
        gained that sum and new rows lost it. A booster that converges gets no correction.
        """
        if is_first or not self._history or value <= self._history[0]:
            self._history = []
        self._history.append(value)
        gains = np.diff(self._history[-RECENT - 1 :])
        if len(gains) < 2:
            return 0.0
        return float(np.clip(2 * len(self._history) * gains.mean(), 0, MOST_OPTIMISM))

    def _hastened(self, miss: float, is_first: bool) -> float:
        """Ask the second tree for the rest of the way, as the first has shown the learning rate."""
        first, self._first_miss = self._first_miss, miss * is_first
        rate = 1 - miss / first if first else 0.0
        return miss / rate if 1e-4 < rate < 1 else miss


class Metric:
    """Minus the mean log-likelihood of validation rows, in the form that each caller expects."""

    __name__ = METRIC

    def __init__(self, loss: Objective, sets: Intervals, weights: Any) -> None:
        self._loss = loss
        counts = None if weights is None else read_weights(weights, len(sets)).copy()
        self._tables = [(sets, counts), (loss._sets, loss._weights)]
        self._points: dict[int, Floats] = {}

    def __call__(self, first: Any, second: Any, *lightgbm: Any, sample_weight: Any = None) -> Any:
        """Score a booster. Only LightGBM's scikit-learn class passes more than two by position."""
        scores, weights = _passed(first, second, lightgbm[0] if lightgbm else sample_weight)
        table = int(self._is_training(scores))
        sets, given = self._tables[table]
        rows, own = self._loss._rows(len(scores), sets, _agreed(given, weights))
        _, value, self._points[table] = own.calibrated(
            scores[rows], start=self._points.get(table), tolerance=1e-5
        )
        loss = -float(value)
        if lightgbm or hasattr(second, "get_field"):
            return METRIC, loss, False
        return (METRIC, loss) if hasattr(second, "get_weight") else loss

    def _is_training(self, scores: Floats) -> bool:
        """Tell the training rows by their number, or else by the outcomes that the scores follow.

        A booster does not say which table it scores. In doubt it is the validation rows, since
        early stopping depends on those.
        """
        (held, _), (training, _) = self._tables
        if len(scores) != len(training) or len(held) != len(training):
            return len(scores) == len(training)
        return self._follows(scores, training) and not self._follows(scores, held)

    def _follows(self, scores: Floats, sets: Intervals) -> bool:
        """Test whether the scores are high in the rows that ask for more than the best constant."""
        likelihood = self._loss._likelihood
        slopes = likelihood.family.rows(sets, list(likelihood.levels[:, None]))[1]
        asked, given = (rankdata(each) - (len(each) + 1) / 2 for each in (slopes, scores))
        return asked @ given > FOLLOWS * np.sqrt((asked @ asked) * (given @ given) / len(scores))


def _passed(first: Any, second: Any, weights: Any) -> tuple[Floats, Any]:
    """Return the scores and any weights, from a native call or from a scikit-learn class's."""
    if hasattr(second, "get_weight"):
        weights = second.get_weight()
    elif second is not None:
        first = second
    return read_scores(first), weights if weights is not None and np.size(weights) else None


def _agreed(ours: Floats | None, theirs: Any) -> Any:
    """Return the weights that were given here, or else to the booster."""
    if ours is None:
        return theirs
    if theirs is not None and not (len(ours) == len(theirs) and np.allclose(ours, theirs)):
        raise DataError("The booster's weights differ from those given here. Give them only once.")
    return ours


def _counted(sets: Intervals, weights: Any) -> tuple[Indices, Floats]:
    """Return the rows that have weight, and their weights."""
    counts = read_weights(weights, len(sets), require_some=True)
    return np.flatnonzero(counts), counts[counts > 0]

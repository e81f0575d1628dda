"""Newton's method through any regressor, with guesses from models that never saw the row.

Each round fits the regressor to working responses, as iteratively reweighted least squares does.
A row's response needs a guess of its location. That guess comes from the other half of the rows,
since a flexible learner would hand back the row's own last response.

Guesses still carry a row's outcome from one half to the other and back. So each fold runs its own
rounds, and its held-out rows, which choose the round and set the scale, enter none of them.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.parallel import Parallel, delayed

from coarse_pp.data.types import Floats
from coarse_pp.learners.folds import Fold

from .distribution import OutcomeDistribution
from .learner import Guesses, Learner
from .trees import grow_trees

# The rounds end when one adds less than this to the held-out log-likelihood of a row.
LEAST_GAIN = 2e-4


class TrainedRegressor(NamedTuple):
    """A fitted regressor, the distribution around it, and the held-out score of each round."""

    estimator: Any
    distribution: OutcomeDistribution
    scores: list[float]


def train_regressor(
    learner: Learner,
    folds: list[Fold],
    halve: Callable[[Floats], list[Fold]],
    max_iter: int,
    n_jobs: int | None,
    grows_trees: bool,
) -> TrainedRegressor:
    """Run the rounds in each fold, and then take one more step with all the rows."""
    likelihood, parallel = learner.likelihood, Parallel(n_jobs)
    weights, levels = likelihood.weights, likelihood.levels
    first = Guesses(np.full(len(weights), levels[0]), levels[1:])
    guesses, history = [first] * len(folds), list[float]()
    if not _ignores_guesses(learner, first):
        halves = [halve(training) for training, _ in folds]
        for _ in range(max_iter):
            found, value = _round(learner, folds, halves, guesses, parallel)
            gain = value - history[-1] if history else np.inf
            guesses = found if gain > 0 else guesses
            history.append(value)
            if gain < LEAST_GAIN:
                break

    held = [each for _, each in folds]
    if grows_trees:
        learner, scores = grow_trees(learner, folds, guesses)
    else:
        pairs = zip(folds, guesses, strict=True)
        scores = parallel(delayed(learner.step)(*fold, own) for fold, own in pairs)
    pooled, predicted = learner.pooled(held, scores)
    best = pooled.calibrated(predicted, stretches=True).distribution
    # A row that no fold holds out keeps the guess from its half.
    locations = _average(
        [each for each, _ in folds], [each.locations for each in guesses], levels[0]
    )
    locations = _average(held, [best.shift + best.slope * each for each in scores], locations)
    fitted = learner.fit(weights, Guesses(locations, best.others))
    people = np.minimum(np.sum(held, axis=0), weights).sum()
    return TrainedRegressor(fitted, pooled.unbiased(predicted, people), history)


def _round(
    learner: Learner,
    folds: list[Fold],
    halves: list[list[Fold]],
    guesses: list[Guesses],
    parallel: Parallel,
) -> tuple[list[Guesses], float]:
    """Let each half guess for the other. Return the guesses, and their held-out log-likelihood."""
    tasks = [(at, *half) for at, own in enumerate(halves) for half in own]
    held = [folds[at][1] for at, *_ in tasks]
    scores = parallel(
        delayed(learner.step)(half, other + folds[at][1], guesses[at]) for at, half, other in tasks
    )
    # A stretch undoes a learner's shrinkage or its noise, and lets the scale move with the slopes.
    pooled, predicted = learner.pooled(held, scores)
    best, value, _ = pooled.calibrated(predicted, stretches=True)
    remaining = (best.shift + best.slope * each for each in scores)
    found = [
        _average([other for _, other in own], [next(remaining) for _ in own], last.locations)
        for own, last in zip(halves, guesses, strict=True)
    ]
    return [Guesses(each, best.others) for each in found], value


def _ignores_guesses(learner: Learner, first: Guesses) -> bool:
    """Tell whether the responses are the same from any guess, as exact normal values are."""
    weights, unit = learner.likelihood.weights, learner.likelihood.units[0]
    moved = first._replace(locations=first.locations + unit)
    before, after = (learner.responses(weights, each) for each in (first, moved))
    return np.allclose(before, after, atol=1e-7)


def _average(weights: list[Floats], values: list[Floats], otherwise: Any) -> Floats:
    """Return each row's weighted mean over several models, if it has weight in any."""
    totals = np.sum(weights, axis=0)
    sums = np.sum(np.multiply(weights, values), axis=0)
    return np.where(totals > 0, sums / np.where(totals > 0, totals, 1), otherwise)

"""Gradient descent on a loss over fine labels, with every gradient answered by the oracle."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy import sparse

from coarse_pp.data.numbers import as_floats
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats
from coarse_pp.errors import ConvergenceError, DataError, refuse_rows
from coarse_pp.labels.sq.oracle import Oracle
from coarse_pp.progress import shows_progress

# Adam (Kingma and Ba, 2014), with a short memory of the gradient's size to suit short runs.
MEAN_DECAY, SQUARE_DECAY, FLOOR = 0.9, 0.95, 1e-8


@dataclass(frozen=True)
class Descent:
    """The result of `descend`.

    Attributes
    ----------
    parameters : list of ndarray
        The trained parameters, shaped like the start.
    step : int
        The step that they come from; 0 is the start.
    history : DataFrame
        The oracle's estimate of the mean fine-label loss at each step, without the ridge, on the
        ``training`` rows and on any ``held_out`` rows, with the latter's ``std_error``.
    """

    parameters: list[Floats]
    step: int
    history: pd.DataFrame


@shows_progress
def descend(
    oracle: Oracle,
    loss: Callable[..., Any],
    start: Sequence[ArrayLike],
    *,
    steps: int = 500,
    rate: float = 0.02,
    ridge: float = 1e-3,
    holdout: float = 0.2,
    seed: Any = 0,
) -> Descent:
    """Minimise a differentiable loss of the fine labels, by Adam steps on the oracle's gradients.

    The oracle is linear in the query, so one backward pass answers the queries for all the
    parameters. Its weights can be negative, so that a flexible model can drive the training loss
    down without end; the ridge and the held-out rows guard against that.

    Parameters
    ----------
    oracle : Oracle
        Holds the sample, whose covariates must be dense numbers, best on a scale near 1.
    loss : function
        ``loss(X, *parameters)`` takes PyTensor tensors and returns an (n, k) tensor: the loss of
        each row if its label were each of ``oracle.labels``.
    start : list of arrays
        The parameters to start from.
    steps : int
        The number of steps, each on all the training rows.
    rate : float
        The first step size. It falls to 0 along a cosine.
    ridge : float
        Adds ``ridge / 2`` times the parameters' sum of squares to the mean loss.
    holdout : float
        The share of rows set aside to choose the step whose loss plus two standard errors is
        least. With 0, the last step is returned.
    seed : int or Generator
        Chooses the held-out rows.

    Raises
    ------
    NoEstimateError
        If the sets do not identify the loss.
    ConvergenceError
        If the loss or its gradient stops being finite.
    """
    if not (steps >= 1 and rate > 0 and ridge >= 0 and 0 <= holdout < 1):
        raise DataError(
            "steps and rate must be positive, ridge at least 0 and holdout in [0, 1), but "
            f"steps={steps}, rate={rate}, ridge={ridge} and holdout={holdout}."
        )
    if not isinstance(start, list | tuple) or not start:
        raise DataError("start must be a list with an array for each of the loss's parameters.")
    X, parameters = _numeric(oracle.X), [np.array(each, dtype=float) for each in start]
    n, k = len(X), len(oracle.labels)
    rng = read_seed(seed)
    is_held = rng.permutation(n) < min(round(holdout * n), n - 1)
    losses_at, gradients_at = _compile(loss, X, parameters)
    if (shape := losses_at(X, *parameters).shape) != (n, k):
        raise DataError(f"The loss must have the shape {(n, k)}, rows by labels, not {shape}.")
    # A start that treats two labels alike would hide that the loss can tell them apart.
    nearby = [np.asarray(each + rng.uniform(0, 0.01, each.shape)) for each in parameters]
    weights = oracle.label_weights(_finite(losses_at(X, *nearby), "loss", 0))
    shares = ~is_held[:, None] / np.count_nonzero(~is_held)
    means, squares = ([np.zeros_like(each) for each in parameters] for _ in range(2))
    history, best = [], (np.inf, 0, parameters)
    for step in range(steps + 1):
        losses = _finite(losses_at(X, *parameters), "loss", step)
        terms = np.einsum("ij,ij->i", weights, losses)
        history.append({"training": terms[~is_held].mean()})
        score = -step
        if (held := terms[is_held]).size:
            error = held.std() / np.sqrt(held.size)
            history[-1].update(held_out=held.mean(), std_error=error)
            # An overfitted model's held-out loss is so noisy that it can look best by luck.
            score = held.mean() + 2 * error
        if score < best[0]:
            best = score, step, parameters
        if step == steps:
            break
        size, moved = rate * (1 + np.cos(np.pi * step / steps)) / 2, []
        gradients = gradients_at(X, shares * weights, *parameters)
        for value, slope, mean, square in zip(parameters, gradients, means, squares, strict=True):
            slope = _finite(slope, "gradient", step) + ridge * value
            mean += (1 - MEAN_DECAY) * (slope - mean)
            square += (1 - SQUARE_DECAY) * (slope**2 - square)
            scale = np.sqrt(square / (1 - SQUARE_DECAY ** (step + 1))) + FLOOR
            moved.append(np.asarray(value - size * mean / (1 - MEAN_DECAY ** (step + 1)) / scale))
        parameters = moved
    oracle.label_weights(losses_at(X, *best[2]))  # The loss must still be identified there.
    return Descent(best[2], best[1], pd.DataFrame(history).rename_axis("step"))


def _compile(loss: Callable[..., Any], X: Floats, start: list[Floats]) -> tuple[Any, Any]:
    """Return functions for the table of losses, and for the gradient of its weighted sum."""

    def like(array: Floats) -> Any:
        # An axis of length 1 broadcasts only if its type says so.
        return pt.tensor(dtype="float64", shape=[1 if n == 1 else None for n in array.shape])

    rows, weights, parameters = like(X), pt.dmatrix(), [like(each) for each in start]
    losses = pt.as_tensor(loss(rows, *parameters))
    if losses.ndim != 2:
        raise DataError(
            f"The loss must be a matrix of rows by labels, but it has {losses.ndim} dimensions. "
            "Return the loss for every label, without summing or averaging."
        )
    gradients = pytensor.grad((weights * losses).sum(), parameters)
    return (
        pytensor.function([rows, *parameters], losses, on_unused_input="ignore"),
        pytensor.function([rows, weights, *parameters], gradients, on_unused_input="ignore"),
    )


def _numeric(X: Any) -> Floats:
    if sparse.issparse(X):
        raise DataError("Training needs dense covariates. Give the oracle X.toarray().")
    values = np.ascontiguousarray(as_floats(X, "The covariates for training"))
    is_finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    refuse_rows(~is_finite, "a covariate is infinite or missing")
    return values


def _finite(values: Floats, what: str, step: int) -> Floats:
    if not np.isfinite(values).all():
        raise ConvergenceError(
            f"The {what} is not finite at step {step}. It must be finite for every label, even "
            "unlikely ones: use log_softmax rather than a log of probabilities, or a lower rate."
        )
    return values

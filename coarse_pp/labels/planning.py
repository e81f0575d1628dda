"""How many coarse labels an accuracy needs, by the normal limit of the maximum likelihood."""

from dataclasses import dataclass, field
from math import ceil

import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize
from scipy.special import softmax
from scipy.stats import chi

from coarse_pp.data.types import Floats

DRAWS = 20_000
# A cell with no mass at all would have infinite information.
LEAST_SHARE = 1e-12


@dataclass(frozen=True, eq=False)
class Plan:
    """The sample size at which the labels' shares are estimated to a given accuracy.

    Attributes
    ----------
    rows : int
        The number of coarse labels needed.
    fine_rows : int
        The number of fine labels that would do as well, at the same shares.
    accuracy, confidence : float
        The total variation error, and the probability of staying within it.
    shares : Series
        The true shares that the plan assumes.
    """

    rows: int
    fine_rows: int
    accuracy: float
    confidence: float
    shares: pd.Series = field(repr=False)

    def __str__(self) -> str:
        return (
            f"{self.rows:,} coarse labels, or {self.fine_rows:,} fine ones, give a total variation "
            f"error of at most {self.accuracy:g} with probability {self.confidence:g}."
        )


def covariance(mask: Floats, weights: Floats, shares: Floats) -> Floats:
    """Return the covariance of the estimated shares, times the number of rows."""
    root = _root(mask, weights, shares)
    return root @ root.T - np.outer(shares, shares)


def hardest_shares(mask: Floats, weights: Floats) -> Floats:
    """Find the shares with the largest mean error, a sum of standard deviations.

    It is concave in the shares: each variance is the least of those of the unbiased estimators.
    """

    def minus_error(logits: Floats) -> tuple[float, Floats]:
        shares = softmax(logits)
        squares = _root(mask, weights, shares) ** 2
        deviations = np.sqrt(np.maximum(squares.sum(axis=1) - shares**2, LEAST_SHARE))
        slopes = ((0.5 / deviations) @ squares / _masses(mask, shares)) @ mask - shares / deviations
        total = deviations.sum()
        return -np.log(total), -shares * (slopes - shares @ slopes) / total

    start = np.zeros(mask.shape[1])
    options = {"maxiter": 30, "ftol": 1e-6}
    return softmax(minimize(minus_error, start, jac=True, method="L-BFGS-B", options=options).x)


def rows_needed(spread: Floats, accuracy: float, confidence: float) -> int:
    """Return the rows at which a normal error of covariance `spread` / rows is small enough."""
    values, vectors = np.linalg.eigh(spread)
    root = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
    # The draws only do an integral, so they are the same on every call.
    noise = np.random.default_rng(0).standard_normal((DRAWS, len(values)))
    noise -= noise.mean(axis=1, keepdims=True)
    # Only directions are drawn. The length is integrated exactly, which steadies a far quantile.
    slopes = np.abs(noise @ root).sum(axis=1) / (2 * np.linalg.norm(noise, axis=1))
    if not slopes.all():
        return 1
    length = chi(len(values) - 1)
    most = 2 * slopes.max() * length.ppf(confidence)
    error = brentq(lambda error: length.cdf(error / slopes).mean() - confidence, 0, most)
    return max(1, ceil((error / accuracy) ** 2))


def _masses(mask: Floats, shares: Floats) -> Floats:
    return np.maximum(mask @ shares, LEAST_SHARE)


def _root(mask: Floats, weights: Floats, shares: Floats) -> Floats:
    """Return a square root of the inverse information, with a column for each cell."""
    return np.linalg.pinv(np.sqrt(weights / _masses(mask, shares))[:, None] * mask)

"""How many coarse labels an accuracy needs, by the normal limit of the maximum likelihood."""

from dataclasses import dataclass, field
from math import ceil

import numpy as np
import pandas as pd
from scipy.optimize import brentq, minimize
from scipy.special import softmax
from scipy.stats import chi

from coarse_pp.data.labels import LabelSets
from coarse_pp.data.types import Floats
from coarse_pp.labels.npmle.categorical import set_log_masses

DRAWS = 20_000  # which give a confidence of 0.95 a simulation error of 0.0015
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


def plan(sets: LabelSets, weights: Floats, p: Floats, accuracy: float, confidence: float) -> Plan:
    """Plan for the shares `p`, from the covariance of their estimates times the number of rows."""
    root = _root(sets, weights, p)[0]
    coarse, fine = (
        rows_needed(moments - np.outer(p, p), accuracy, confidence)
        for moments in (root @ root.T, np.diag(p))
    )
    return Plan(coarse, fine, accuracy, confidence, pd.Series(p, sets.labels, name="share"))


def hardest_shares(sets: LabelSets, weights: Floats) -> Floats:
    """Find the shares with the largest mean error, a sum of standard deviations.

    It is concave in the shares: each variance is the least of those of the unbiased estimators.
    """

    def minus_error(logits: Floats) -> tuple[float, Floats]:
        shares = softmax(logits)
        root, masses = _root(sets, weights, shares)
        deviations = np.sqrt(np.maximum(np.sum(root**2, axis=1) - shares**2, LEAST_SHARE))
        slopes = ((0.5 / deviations) @ root**2 / masses) @ sets.mask() - shares / deviations
        total = deviations.sum()
        return -np.log(total), -shares * (slopes - shares @ slopes) / total

    start, options = np.zeros(len(sets.labels)), {"maxiter": 30, "ftol": 1e-6}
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


def _root(sets: LabelSets, weights: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Return a square root of the inverse information, with a column a cell, and their masses."""
    masses = np.maximum(np.exp(set_log_masses(sets, shares)), LEAST_SHARE)
    return np.linalg.pinv(np.sqrt(weights / masses)[:, None] * sets.mask()), masses

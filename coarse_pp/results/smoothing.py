"""Pareto-smoothed importance weights (Vehtari et al., 2024), for many rows at once.

ArviZ gives the same numbers, but a row at a time, and importing it takes longer than a small fit.
"""

import numpy as np
from scipy.special import exprel, softmax

from coarse_pp.data.types import Floats

LEAST_TAIL = 5  # the fewest draws to which ArviZ, too, fits a Pareto tail


def pareto_smooth(log_ratios: Floats, efficiency: float) -> tuple[Floats, Floats]:
    """Return log weights, shaped (rows, draws) and at most 0, and each row's Pareto k.

    `efficiency` is the effective sample size of one draw. Where no Pareto law fits the largest
    weights, they stay as they are and k is infinite.
    """
    draws = log_ratios.shape[1]
    size = int(3 * (draws / efficiency) ** 0.5) if draws * efficiency > 225 else draws // 5
    size = max(size, LEAST_TAIL)
    with np.errstate(all="ignore"):
        log_weights = log_ratios - log_ratios.max(axis=1, keepdims=True)
        top = np.argpartition(log_weights, -size - 1, axis=1)[:, -size - 1 :]
        top = np.take_along_axis(top, np.take_along_axis(log_weights, top, 1).argsort(axis=1), 1)
        largest = np.take_along_axis(log_weights, top, 1)
        cutoff, tail = np.exp(largest[:, :1]), largest[:, 1:]
        k, scale = _fit_pareto(np.exp(tail) - cutoff)
        depth = -np.log1p(-(np.arange(size) + 0.5) / size)
        quantiles = np.minimum(np.log(cutoff + scale * depth * exprel(k * depth)), 0)
    # Weights that are equal, or level at their top, have no tail to smooth.
    is_level = tail[:, :1] > -1e-9
    smoothed = np.where(np.isfinite(k) & ~is_level, quantiles, tail)
    np.put_along_axis(log_weights, top[:, 1:], smoothed, 1)
    k = np.where(is_level, 0.0, k)[:, 0]

    # Draws under which a row is impossible take all its weight.
    broken = ~np.isfinite(log_ratios).all(axis=1)
    log_weights[broken], k[broken] = np.where(np.isfinite(log_ratios[broken]), -np.inf, 0), np.inf
    return log_weights, k


def _fit_pareto(excess: Floats) -> tuple[Floats, Floats]:
    """Return columns of the shape and scale of sorted rows, as in Zhang and Stephens (2009)."""
    size = excess.shape[1]
    points, quartile = 30 + int(size**0.5), excess[:, [int(size / 4 - 0.5)]]
    steps = np.sqrt(points / (np.arange(points) + 0.5)) - 1
    # Each candidate for shape / scale implies its own best shape.
    ratios = steps / (3 * quartile) - 1 / excess[:, -1:]
    shapes = np.stack([np.log1p(each[:, None] * excess).mean(axis=1) for each in ratios.T], 1)
    support = softmax(size * (np.log(ratios / shapes) - shapes), axis=1)
    ratio = np.sum(support * ratios, axis=1, keepdims=True)
    shape = np.log1p(ratio * excess).mean(axis=1, keepdims=True)
    shrunk = (size * shape + 5) / (size + 10)  # a prior at 0.5 that is worth ten draws
    return np.where(np.isfinite(shrunk) & (quartile > excess[:, :1]), shrunk, np.inf), shape / ratio

"""A Gaussian's mean from any convex sets, by stochastic gradients from truncated draws.

In whitened coordinates, a set's score is its truncated mean less the Gaussian's, and its
information is the identity less its truncated covariance.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from coarse_pp.data.numbers import read_points
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats, Indices, Mask, Seed
from coarse_pp.data.weights import read_weights
from coarse_pp.errors import (
    ConvergenceError,
    DataError,
    NoEstimateError,
    refuse_rows,
    require_shares,
)
from coarse_pp.gaussian.membership import (
    ENDLESS,
    Chains,
    Membership,
    Moments,
    endless_direction,
    reach,
)
from coarse_pp.gaussian.sample import read_covariance
from coarse_pp.progress import shows_progress

MOST_DIMENSIONS = 20
_MOST_MOMENTS = 5_000_000  # 40 MB for a d by d matrix for each set
_MOST_ROUNDS = 40
_MOST_SWEEPS = 4096
# With fewer chains than this in all, calling the membership test costs more than running it.
_FEWEST_CHAINS = 2000


@dataclass(frozen=True)
class ConvexFit:
    """The maximum-likelihood mean, found by simulation.

    Attributes
    ----------
    mean : ndarray
        The estimate.
    mean_cov : ndarray
        Its covariance: the inverse of the information, plus that of the simulation's error.
    simulation_error : ndarray
        For each coordinate, the standard deviation of the estimate from seed to seed.
    """

    mean: Floats
    mean_cov: Floats
    simulation_error: Floats

    @property
    def std_error(self) -> Floats:
        """The standard error of each coordinate."""
        return np.sqrt(np.diag(self.mean_cov))

    def summary(self, prob: float = 0.95) -> pd.DataFrame:
        """Tabulate the estimates, with normal intervals of probability `prob`."""
        require_shares(prob=prob)
        margin = ndtri((1 + prob) / 2) * self.std_error
        columns = {"estimate": self.mean, "std_error": self.std_error}
        columns |= {"lower": self.mean - margin, "upper": self.mean + margin}
        return pd.DataFrame(columns, index=[f"mean[{axis}]" for axis in range(len(self.mean))])


@shows_progress
def fit_convex(
    contains: Membership,
    inner: ArrayLike,
    *,
    cov: ArrayLike,
    weights: ArrayLike | None = None,
    tolerance: float = 0.05,
    seed: Seed = None,
) -> ConvexFit:
    """Estimate the mean of a Gaussian whose points are each known to lie in a convex set.

    Parameters
    ----------
    contains : callable
        ``contains(points, rows)`` takes points of shape (m, d) and row numbers of shape (m,),
        and tells whether each point is in the set of its row.
    inner : array_like
        A point strictly inside each set, of shape (n, d), with d at most 20.
    cov : array_like
        The Gaussian's known covariance, of shape (d, d).
    weights : array_like, optional
        How many observations each set stands for.
    tolerance : float
        The simulation error allowed, in standard errors. Halving it takes four times as long.
    seed : int or Generator, optional
        For the draws.

    Returns
    -------
    ConvexFit

    Raises
    ------
    NoEstimateError
        If the likelihood is flat in some direction, or rises without end. It names the direction.
    ConvergenceError
        If the draws do not reach the tolerance.
    DataError
        If a set lacks its inner point, has no volume, or is seen not to be convex.
    """
    inner = read_points(inner, "inner points")
    (n, d), counts = inner.shape, read_weights(weights, len(inner), require_some=True)
    if d > MOST_DIMENSIONS or n * d * d > _MOST_MOMENTS:
        raise DataError(
            f"There are {n:,} sets in {d} dimensions. The limits are {MOST_DIMENSIONS} dimensions "
            f"and {_MOST_MOMENTS:,} for the number of sets times the squared dimension."
        )
    if not 0 < tolerance <= 1:
        raise DataError(f"tolerance must be above 0 and at most 1, not {tolerance}.")
    root = np.linalg.cholesky(read_covariance(cov, d))

    def whitened(points: Floats, rows: Indices) -> Mask:
        inside = np.asarray(contains(points @ root.T, rows))
        if inside.shape != rows.shape or inside.dtype != bool:
            raise DataError(
                f"contains must give one True or False for each of {len(rows):,} points, "
                f"but gave {inside.dtype} of shape {inside.shape}."
            )
        return inside

    inner = np.linalg.solve(root, inner.T).T
    refuse_rows(~whitened(inner, np.arange(n)), "the inner point is not in its set")
    mean, sampling, simulation = _climb(whitened, inner, counts, root, tolerance, seed)
    return ConvexFit(
        root @ mean,
        root @ (sampling + simulation) @ root.T,
        np.sqrt(np.diag(root @ simulation @ root.T)),
    )


def _climb(
    contains: Membership, inner: Floats, counts: Floats, root: Floats, tolerance: float, seed: Seed
) -> tuple[Floats, Floats, Floats]:
    """Return the whitened maximum, and its covariances from sampling and from simulation."""
    width = max(4, _FEWEST_CHAINS // len(inner))
    chains = Chains(contains, inner, width, read_seed(seed))
    mean, sweeps, radius, searches = np.average(inner, axis=0, weights=counts), 8, 1.0, 0
    last_step = np.zeros_like(mean)
    for _ in range(_MOST_ROUNDS):
        moments = chains.run(mean, sweeps)
        information, axes, doubt = _information(moments, counts)
        resolved = information > 5 * doubt
        if not resolved.all() and searches < 3:
            _refuse_endless(contains, inner, counts, axes[:, resolved.argmin()], root)
            searches += sweeps > 8
        curvature = np.maximum(information, 2 * doubt)
        inverse = axes / curvature @ axes.T
        score = counts @ (moments.means - mean)
        noise = np.tensordot(counts**2, moments.between, 1) / width
        step, simulation = inverse @ score, inverse @ noise @ inverse
        length = float(np.linalg.norm(step))
        # Steps are capped, and the cap grows only while they keep their heading.
        radius = 2 * radius if length > radius and step @ last_step > 0 else max(1, radius / 2)
        mean, last_step = mean + step * radius / max(length, radius), step

        # A runaway's steps are small in standard errors, but never in standard deviations.
        arrived = step @ score < 0.25 + 4 * np.trace(inverse @ noise) and length < 0.1
        precise = (np.diag(axes.T @ noise @ axes) < tolerance**2 * curvature).all()
        precise &= (doubt < min(tolerance, 0.1) * information).all()
        if arrived and precise and _mixed(moments):
            return mean, inverse, simulation
        if arrived or length**2 < 9 * np.trace(simulation):
            sweeps *= 2
        if sweeps > _MOST_SWEEPS:
            break
    _refuse_endless(contains, inner, counts, axes[:, 0], root)
    raise ConvergenceError(
        f"The draws did not fix the mean to {tolerance:g} standard errors. The sets say least "
        f"along {_heading(root @ axes[:, 0])}, where they keep "
        f"{max(information[0], 0) / counts.sum():.2%} of the information in exact values. "
        "A larger tolerance needs fewer draws."
    )


def _information(moments: Moments, counts: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the information's eigenvalues, its eigenvectors, and the error in each value."""
    kept = np.eye(moments.means.shape[1]) - moments.covariances
    values, axes = np.linalg.eigh(np.tensordot(counts, kept, 1))
    along = (moments.squares @ axes * axes).sum(axis=2)
    return values, axes, np.sqrt(counts**2 @ along.var(axis=1, ddof=1) / along.shape[1])


def _mixed(moments: Moments) -> bool:
    """Tell whether, in every set, the chains differ little beside the ground that each covers."""
    between, total = (np.einsum("nii->n", m) for m in (moments.between, moments.covariances))
    return bool(np.mean(between / total) < 0.1 and (between < 0.5 * total).all())


def _refuse_endless(
    contains: Membership, inner: Floats, counts: Floats, weakest: Floats, root: Floats
) -> None:
    used = np.flatnonzero(counts)

    def in_used(points: Floats, rows: Indices) -> Mask:
        return contains(points, used[rows])

    for guess in (weakest, -weakest):
        if (direction := endless_direction(in_used, inner[used], guess)) is None:
            continue
        heading = _heading(root @ direction)
        if reach(in_used, inner[used], -direction) > ENDLESS / 100:
            raise NoEstimateError(
                f"The likelihood is flat along {heading}: every set is endless both ways in that "
                "direction, so the data say nothing of that part of the mean."
            )
        raise NoEstimateError(
            f"The mean runs away towards {heading}: no set ends in that direction, so moving "
            "further always fits better."
        )


def _heading(direction: Floats) -> str:
    unit = np.round(direction / np.linalg.norm(direction), 2) + 0.0
    return f"({', '.join(f'{entry:g}' for entry in unit)})"

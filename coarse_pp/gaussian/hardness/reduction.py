"""The reduction of Theorem 6: from a graph to coarse Gaussian samples, and back to a cut."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from scipy.special import chdtri, ndtr, rel_entr

from coarse_pp.data.numbers import as_floats, read_points
from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats, Mask, Seed
from coarse_pp.errors import ConvergenceError, DataError, NoEstimateError
from coarse_pp.gaussian.hardness.ellipsoid import ellipsoid_mass, threshold_for
from coarse_pp.progress import shows_progress

MOST_VERTICES = 20
# By default, cuts that differ by one edge differ by this many standard errors of the samples.
_SEPARATION = 12
# The chance of rejecting the very mean that the samples came from.
_FALSE_ALARM = 1e-9


@dataclass(frozen=True)
class Samples:
    """Coarse samples, each a partition and the side of it on which the point fell.

    Attributes
    ----------
    partition : ndarray
        i for the slab ``|x[i]| <= 1``, or the number of vertices for the ellipsoid.
    inside : ndarray
        Whether the point fell in that set, and not in its complement.
    threshold : float
        The ellipsoid is ``x @ precision @ x <= threshold``.
    """

    partition: NDArray[np.int64]
    inside: Mask
    threshold: float


class Reduction:
    """A graph as a Gaussian whose unknown mean is a cut, with entries of -1 and 1.

    Parameters
    ----------
    adjacency : array_like or sparse array
        Symmetric zeros and ones with a zero diagonal, for at most 20 vertices.

    Attributes
    ----------
    precision : ndarray
        The graph's Laplacian plus the identity.
    edges : ndarray
        The two vertices of each edge.
    """

    def __init__(self, adjacency: ArrayLike) -> None:
        matrix = _read_graph(adjacency)
        self.dimension = len(matrix)
        self.edges = np.argwhere(np.triu(matrix))
        # The Laplacian alone is singular. The identity adds the same amount at every corner.
        self.precision = np.diag(matrix.sum(axis=1) + 1) - matrix
        self._slabs = 0.5 - ndtr(-2 / np.sqrt(np.diag(np.linalg.inv(self.precision))))

    def simulate(self, cut: int, samples: int | None = None, seed: Seed = None) -> Samples:
        """Draw the samples that a cut of some size would give, without knowing such a cut.

        Parameters
        ----------
        cut : int
            The number of edges that the mean is supposed to cut.
        samples : int, optional
            How many to draw. By default, enough to tell this size from the next.
        seed : int or Generator, optional
            For the draws.
        """
        if cut not in range(len(self.edges) + 1):
            raise DataError(f"The cut must be a whole number from 0 to {len(self.edges)}: {cut}.")
        threshold = threshold_for(self.dimension, self._noncentrality(cut))
        masses, larger = self._masses(threshold, cut), self._masses(threshold, cut + 1)
        if samples is None:
            variance, gap = masses[-1] * (1 - masses[-1]), masses[-1] - larger[-1]
            samples = int(len(masses) * variance * (_SEPARATION / gap) ** 2)
        if samples < 1:
            raise DataError(f"There must be at least one sample, not {samples}.")
        rng = read_seed(seed)
        partition = rng.integers(len(masses), size=samples)
        return Samples(partition, rng.random(samples) < masses[partition], threshold)

    def learn(self, samples: Samples) -> Mask:
        """Find the corner of the cube under which the samples are likeliest, by trying them all.

        Parameters
        ----------
        samples : Samples
            From `simulate`.

        Returns
        -------
        ndarray
            Whether each entry of the mean is 1. A mean and its negative give the same samples,
            so the last vertex is always False.

        Raises
        ------
        NoEstimateError
            If the samples could not have come from any corner.
        """
        cells = np.bincount(2 * samples.partition + samples.inside, None, 2 * self.dimension + 2)
        counts = cells.reshape(-1, 2)
        # Corners that cut equally many edges have equal likelihoods, so one stands for them all.
        sizes, corners = self._corners
        masses = np.array([self._masses(samples.threshold, size) for size in sizes])
        expected = np.stack([1 - masses, masses], axis=-1) * counts.sum(axis=1, keepdims=True)
        deviance = 2 * rel_entr(counts, expected).sum(axis=(1, 2))
        if deviance.min() > chdtri(len(counts), _FALSE_ALARM):
            raise NoEstimateError(
                "No cut of this graph matches the samples: the best has a deviance of "
                f"{deviance.min():,.0f} on {len(counts)} degrees of freedom."
            )
        return (corners[deviance.argmin()] >> np.arange(self.dimension)) % 2 == 1

    def cut_size(self, sides: ArrayLike) -> int:
        """Count the edges whose ends are on different sides."""
        first, second = np.asarray(sides)[self.edges.T]
        return int((first != second).sum())

    def _noncentrality(self, cut: int) -> float:
        return 4.0 * cut + self.dimension

    def _masses(self, threshold: float, cut: int) -> Floats:
        ellipsoid = ellipsoid_mass(threshold, self.dimension, self._noncentrality(cut))
        return np.append(self._slabs, ellipsoid)

    @cached_property
    def _corners(self) -> tuple[NDArray, NDArray]:
        """Each size that a cut can have, and a corner with it, as bits: the exponential step."""
        corners = np.arange(2 ** (self.dimension - 1))
        sizes = np.zeros_like(corners)
        for first, second in self.edges:
            sizes += (corners >> first ^ corners >> second) & 1
        return np.unique(sizes, return_index=True)


@shows_progress
def max_cut(
    adjacency: ArrayLike,
    seed: Seed = None,
    *,
    learner: Callable[[Reduction, Samples], ArrayLike] = Reduction.learn,
) -> Mask:
    """Find a maximum cut by learning a Gaussian's mean from coarse samples, in exponential time.

    Each size of cut is guessed in turn, from the number of edges down, until the mean learned
    from that guess's samples cuts so many edges.

    Parameters
    ----------
    adjacency : array_like or sparse array
        Symmetric zeros and ones with a zero diagonal, for at most 20 vertices.
    seed : int or Generator, optional
        For the samples.
    learner : callable
        ``learner(reduction, samples)`` returns its estimate of the mean, of which only the signs
        count, or raises `NoEstimateError`. The cut is a maximum one if it learns well.

    Returns
    -------
    ndarray
        The side of each vertex.

    Raises
    ------
    ConvergenceError
        If the learner misses a cut that is known to exist, as one that ignores its samples does.

    Examples
    --------
    >>> cp.hardness.max_cut([[0, 1, 0], [1, 0, 1], [0, 1, 0]], seed=0)
    array([False,  True, False])
    """
    if not callable(learner):
        raise DataError(f"learner must be a function of (reduction, samples), not {learner!r}.")
    reduction, rng = Reduction(adjacency), read_seed(seed)

    def learned_cut(size: int) -> Mask | None:
        """Return the cut that is learned from the samples of this size, if it has that size."""
        try:
            found = learner(reduction, reduction.simulate(size, seed=rng))
        except NoEstimateError:
            return None
        mean = as_floats(found, "The learner's answer")
        if mean.shape != (reduction.dimension,) or np.isnan(mean).any():
            raise DataError(f"The learner must return a number for each vertex, not {found!r}.")
        return mean > 0 if reduction.cut_size(mean > 0) == size else None

    # A miss rules a size out only if the learner finds the cuts that exist. Two always do: that
    # of no edge, and that around one vertex.
    degree = int(reduction.precision.diagonal().max()) - 1
    for size in (0, degree):
        if learned_cut(size) is None:
            raise ConvergenceError(
                f"The learner does not follow its samples: given those of a cut of {size} edges, "
                "which the graph has, it did not return such a cut."
            )
    for size in range(len(reduction.edges), degree - 1, -1):
        if (sides := learned_cut(size)) is not None:
            return sides
    raise ConvergenceError("No cut matched the samples of any guess.")


def _read_graph(adjacency: ArrayLike) -> Floats:
    shape = getattr(adjacency, "shape", None) or np.asarray(adjacency, dtype=object).shape
    if len(shape) != 2 or shape[0] != shape[1]:
        raise DataError(f"The adjacency matrix must be square, not of shape {shape}.")
    if shape[0] > MOST_VERTICES:
        raise DataError(
            f"The graph has {shape[0]:,} vertices, and the limit is {MOST_VERTICES}: "
            "the time doubles with each vertex."
        )
    dense = adjacency.toarray() if issparse(adjacency) else adjacency  # type: ignore[union-attr]
    matrix = read_points(dense, "adjacencies")
    if not np.isin(matrix, (0, 1)).all():
        raise DataError("The adjacency matrix must hold only 0 and 1: edges have no weights.")
    if (matrix != matrix.T).any() or matrix.diagonal().any():
        raise DataError("The adjacency matrix must be symmetric, with zeros on its diagonal.")
    return matrix

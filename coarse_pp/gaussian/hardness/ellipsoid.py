"""A Gaussian's mass on an ellipsoid of its own shape, and how it answers to the mean."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chndtr

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError


def threshold_for(dimension: int, noncentrality: float) -> float:
    """Return the mean of ``x' P x`` plus its standard deviation, given ``mean' P mean``."""
    return float(dimension + noncentrality + np.sqrt(2 * dimension + 4 * noncentrality))


def ellipsoid_mass(threshold: float, dimension: int, noncentrality: ArrayLike) -> Floats:
    """Return the chance that ``x' P x <= threshold``, where P is the precision of x."""
    return chndtr(threshold, dimension, np.asarray(noncentrality, dtype=float))


def sensitivity(dimension: int) -> float:
    """Compute the constant that Lemma 12 bounds below by 1/6.

    Parameters
    ----------
    dimension : int
        The Gaussian's dimension, d.

    Returns
    -------
    float
        The least mass that the ellipsoid gains when the whitened mean's squared length falls
        from 1 to s, in units of ``(1 - s) / sqrt(2 d + 4)``, over s = 0, 0.001, ..., 0.999.
    """
    if dimension < 1:
        raise DataError(f"The dimension must be at least 1, not {dimension}.")
    squares = np.linspace(0, 1, 1001)
    masses = ellipsoid_mass(threshold_for(dimension, 1), dimension, squares)
    slopes = (masses[:-1] - masses[-1]) / (1 - squares[:-1])
    return float(slopes.min() * np.sqrt(2 * dimension + 4))

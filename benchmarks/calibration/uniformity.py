"""Neyman's smooth test, of whether ranks are uniform."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from benchmarks.calibration.models import Floats

FAMILY_LEVEL = 0.05
# Degree 1 answers to bias, 2 to a posterior that is too wide or narrow, 3 and 4 to its tails.
DEGREES = 4


def p_value(ranks: ArrayLike, draws: int) -> Floats:
    """Test that the ranks along the last axis are uniform on 0, ..., `draws`.

    The polynomials are orthonormal on those whole numbers, so under uniformity the sum of each over
    the ranks is nearly normal, and uncorrelated with the others.
    """
    powers = np.vander(np.linspace(-1, 1, draws + 1), DEGREES + 1, increasing=True)
    polynomials = np.linalg.qr(powers).Q[:, 1:] * np.sqrt(draws + 1)
    scores = polynomials[np.asarray(ranks)]
    return stats.chi2.sf(np.sum(scores.sum(axis=-2) ** 2, axis=-1) / scores.shape[-2], DEGREES)


def threshold(histograms: int) -> float:
    """Return the p-value below which one of so many histograms fails, by Bonferroni's rule."""
    return FAMILY_LEVEL / histograms

"""What every estimator gives: masses on ordered cells, and how they vary between samples."""

from abc import ABC, abstractmethod

import numpy as np

from coarse_pp.data.types import Floats


class Steps(ABC):
    """An estimated distribution. Its nodes are the gaps before, between and after its cells.

    Attributes
    ----------
    lower, upper : ndarray
        The ends of each cell that has mass. They are equal for a single value.
    survival : ndarray
        The share above each node, from 1 down to 0.
    emptied : float or None
        The value at which truncation leaves nobody at risk. The cell there is made open.
    """

    lower: Floats
    upper: Floats
    survival: Floats
    emptied: float | None = None

    @property
    def hidden(self) -> Floats:
        """A further variance at each node, independent of the others and of the design."""
        return np.zeros(len(self.survival))

    @property
    @abstractmethod
    def variances(self) -> Floats:
        """The variance of each entry of `survival`, if the people were sampled one by one."""

    @abstractmethod
    def variance(self, slopes: Floats) -> float:
        """Return the same for ``slopes @ survival``."""

    @abstractmethod
    def influence(self, slopes: Floats) -> Floats:
        """Return the derivative of ``slopes @ survival`` in each row's weight."""

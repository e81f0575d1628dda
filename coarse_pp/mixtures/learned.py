"""The result of `fit_mixture` with a learner."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd
from numpy.typing import ArrayLike

from coarse_pp.data.boxes import Boxes
from coarse_pp.data.types import Floats, Mask
from coarse_pp.results.draws import check_draw_count, generator

if TYPE_CHECKING:  # It loads scipy.stats, which other mixtures do without.
    from coarse_pp.mixtures.blend import Blend


@dataclass(frozen=True, eq=False, repr=False)
class LearnedMixture:
    """What `fit_mixture` returns with ``learner=``. It has no parameters, and so no intervals.

    Attributes
    ----------
    law : Blend
        The mixture, used like a frozen SciPy distribution.
    observed : Boxes
        Every row that was given.
    outliers : ndarray
        Whether each row was set aside.
    loglik : float
        The log-likelihood of the other rows.
    selection : DataFrame
        The candidates from which this mixture was chosen.
    """

    law: "Blend"
    observed: Boxes
    outliers: Mask
    loglik: float
    selection: pd.DataFrame

    @property
    def weights(self) -> Floats:
        """The components' shares, shaped (k,)."""
        return self.law.weights.copy()

    @property
    def components(self) -> tuple[Any, ...]:
        """The distributions or fits that the learner returned, from the lowest to the highest."""
        return self.law.components

    def density(self, x: ArrayLike) -> Floats:
        """Return the density of `law` at numbers, or at points along the last axis."""
        return self.law.pdf(x)

    def sample(self, size: int = 1, seed: int | None = None) -> Floats:
        """Draw new true values from `law`, shaped (size, d), or (size,) in one dimension."""
        check_draw_count(size, self.law.dimension)
        return self.law.rvs(size, generator(seed))

    def memberships(self, observed: Any = None) -> Floats:
        """Return each row's probability of being from each component, shaped (n, k).

        The rows are the fitted ones, unless others are given.
        """
        return self.law.memberships(self.observed if observed is None else observed)

    def __repr__(self) -> str:
        return (
            f"Mixture from a base learner, with the weights {self.weights.round(3).tolist()}\n"
            f"{len(self.observed):,} rows, {self.outliers.sum():,} of them set aside as outliers"
        )

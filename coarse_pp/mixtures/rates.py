"""How the sample needed to learn a Gaussian mixture grows (Ashtiani, Ben-David, Mehrabian)."""

import math
from dataclasses import dataclass

from coarse_pp.errors import require_counts, require_shares


@dataclass(frozen=True)
class SampleRates:
    """Growth rates with every unknown constant set to 1. Compare them; do not plan a study on them.

    Attributes
    ----------
    sufficient : float
        The rate of a sample that is enough.
    necessary : float
        The rate of a sample that any method needs, even to succeed half of the time.
    """

    sufficient: float
    necessary: float

    def __str__(self) -> str:
        return (
            f"Rates without constants, not numbers of rows: {self.sufficient:.3g} is sufficient "
            f"and {self.necessary:.3g} is necessary."
        )


def mixture_sample_rates(
    components: int,
    dimension: int,
    accuracy: float,
    *,
    failure: float = 0.05,
    diagonal: bool = False,
) -> SampleRates:
    """Return the rates, without constants, of the exact sample that learns a Gaussian mixture.

    One Gaussian takes ``m(failure) = (p + log(1 / failure)) / accuracy²`` points, where p is d if
    it is axis-aligned and d² otherwise. For k of them, ``k log(k) m(failure / 3k) / accuracy²``
    points are sufficient, and ``k d / accuracy²`` are necessary.

    Parameters
    ----------
    components, dimension : int
        k and d.
    accuracy : float
        The total variation distance to reach, between 0 and 1.
    failure : float
        The chance of missing it that is allowed.
    diagonal : bool
        Whether the components are axis-aligned.

    Returns
    -------
    SampleRates
    """
    require_counts(components=components, dimension=dimension)
    require_shares(accuracy=accuracy, failure=failure)
    parameters = dimension if diagonal else dimension**2
    if components == 1:
        sufficient = (parameters - math.log(failure)) / accuracy**2
    else:
        each = (parameters + math.log(3 * components / failure)) / accuracy**2
        sufficient = components * math.log(components) * each / accuracy**2
    return SampleRates(sufficient, components * dimension / accuracy**2)

"""Seeds that a user gives."""

import numpy as np

from coarse_pp.data.types import Seed
from coarse_pp.errors import DataError


def read_seed(seed: Seed, what: str = "seed") -> np.random.Generator:
    """Return NumPy's stream for a seed. A Generator is returned as it is."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise DataError(f"{what} must be a whole number from 0 up, not {seed!r}.") from None

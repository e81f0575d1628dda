"""Random numbers and bounded memory, for the answers of every kind of fit."""

from collections.abc import Iterator

import numpy as np

from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats, Seed
from coarse_pp.errors import DataError, require_counts

MAX_VALUES = 100_000_000


def blocks(rows: int, width: int = 1, cells: int = 200_000) -> Iterator[slice]:
    """Split rows, each of which needs `width` cells, into blocks of about so many `cells`."""
    step = max(cells // width, 1)
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def generator(seed: Seed) -> np.random.Generator:
    """Start a stream of random numbers."""
    # A child stream, since simulated data are often made from the very same seed.
    return read_seed(seed).spawn(1)[0]


def shares(rng: np.random.Generator, size: int | tuple[int, ...]) -> Floats:
    """Draw uniform numbers that are never 0 or 1."""
    return rng.random(size).clip(2.0**-53)


def check_size(draws: int, rows: int) -> None:
    """Refuse a number of draws that is not whole, or is too large for so many rows."""
    require_counts(draws=draws)
    if int(draws) * rows > MAX_VALUES:
        raise DataError(
            f"Draws times rows may be at most {MAX_VALUES:,}, so {rows:,} rows allow "
            f"{MAX_VALUES // rows:,} draws. For more, call again with another seed."
        )

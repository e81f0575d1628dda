"""Random numbers and bounded memory, for the answers of every kind of fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from coarse_pp.data.seeds import read_seed
from coarse_pp.data.types import Floats, Indices, Mask, Rows, Seed
from coarse_pp.errors import DataError, require_counts
from coarse_pp.progress import counted

MAX_VALUES = 100_000_000  # 800 MB of floats


@dataclass(frozen=True, eq=False)
class Draws:
    """Values of the parameters, shaped (draws, names), and of each grouping's effects.

    Attributes
    ----------
    effects : list of ndarray
        Each is shaped (draws, levels, effects).
    is_rough : bool
        Whether they only give quantiles, so that a function of them needs few digits.
    """

    values: Floats
    effects: list[Floats]
    is_rough: bool = False

    def take(self, chosen: Rows) -> "Draws":
        """Keep some of the draws."""
        effects = [each[chosen] for each in self.effects]
        return replace(self, values=self.values[chosen], effects=effects)

    def at(self, values: Floats) -> "Draws":
        """Give this one draw's effects to other values of the parameters."""
        shapes = [(len(values), *each.shape[1:]) for each in self.effects]
        return Draws(values, list(map(np.broadcast_to, self.effects, shapes)))


def blocks(rows: int, width: int = 1, cells: int = 200_000) -> Iterator[slice]:
    """Split rows, each of which needs `width` cells, into blocks of about so many `cells`."""
    step = max(cells // width, 1)
    starts = range(0, rows, step)
    return (slice(start, min(start + step, rows)) for start in counted(starts, len(starts)))


def generator(seed: Seed) -> np.random.Generator:
    """Start a stream of random numbers."""
    # A child stream, since simulated data are often made from the very same seed.
    return read_seed(seed).spawn(1)[0]


def shares(rng: np.random.Generator, size: int | tuple[int, ...]) -> Floats:
    """Draw uniform numbers that are never 0 or 1."""
    return rng.random(size).clip(2.0**-53)


def normal_scores(values: Floats) -> Floats:
    """Replace values by evenly spaced quantiles of the standard normal, in the same order."""
    return ndtri((values.argsort(kind="stable").argsort() + 0.5) / len(values))


def check_draw_count(draws: int, values: int) -> None:
    """Refuse a number of draws that is not whole, or is too large for so many values in each."""
    require_counts(draws=draws)
    if int(draws) * values > MAX_VALUES:
        allowed = MAX_VALUES // values
        raise DataError(
            f"One call draws at most {MAX_VALUES:,} values, and each draw has {values:,}. "
            + (
                f"That allows {allowed:,} draws. For more, call again with another seed."
                if allowed
                else "A row of weight w counts as w rows."
            )
        )


def people(weights: Floats) -> Indices:
    """Return each person's row. A weight above 0 is rounded to a count of at least 1."""
    counts = np.maximum(np.rint(weights), weights > 0)
    check_draw_count(1, int(counts.sum()))
    return np.repeat(np.arange(len(weights)), counts.astype(np.intp))


def imputed_rows(weights: Floats, kept: Mask) -> Indices:
    """Return the input's row for each imputed value, given the weights of the `kept` rows.

    While no row has several people, those left out keep a place, so that values align with rows.
    """
    rows = np.flatnonzero(kept)[people(weights)]
    return rows if len(rows) > len(weights) else np.arange(len(kept))


def spaced_people(weights: Floats, most: int) -> Indices:
    """Return the rows of at most so many people: whole counts exactly, or else in proportion."""
    total = weights.sum()
    size = min(max(round(total), len(weights)), most)
    return np.searchsorted(np.cumsum(weights), (np.arange(size) + 0.5) * (total / size))

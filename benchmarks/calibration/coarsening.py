"""Ways to hide a value in an interval, and the shortcut that pretends to undo them."""

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.calibration.models import Coarsening, Floats


def bins(width: float) -> Coarsening:
    """Report the cell of a grid that has an edge at 0."""

    def coarsen(values: Floats, _: Generator) -> tuple[Floats, Floats]:
        cells = np.floor(values / width)
        return cells * width, (cells + 1) * width

    return coarsen


def brackets(narrowest: float, widest: float) -> Coarsening:
    """Give each row a grid of its own, of random width and offset."""

    def coarsen(values: Floats, rng: Generator) -> tuple[Floats, Floats]:
        width = rng.uniform(narrowest, widest, len(values))
        lower = values - width * rng.random(len(values))
        return lower, lower + width

    return coarsen


def visits(longest_wait: float) -> Coarsening:
    """Report whether a time came before, between or after two visits."""

    def coarsen(times: Floats, rng: Generator) -> tuple[Floats, Floats]:
        seen = rng.uniform(0, longest_wait, (2, len(times))).cumsum(axis=0)
        lower = np.where(seen < times, seen, 0).max(axis=0)
        return lower, np.where(seen >= times, seen, np.inf).min(axis=0)

    return coarsen


def dilutions(lowest: float, highest: float) -> Coarsening:
    """Report the doubling dilution that holds a value, on a panel with these ends."""

    def coarsen(values: Floats, _: Generator) -> tuple[Floats, Floats]:
        upper = np.maximum(2 ** np.ceil(np.log2(values)), lowest)
        lower = np.where(upper > lowest, np.minimum(upper / 2, highest), 0)
        return lower, np.where(upper > highest, np.inf, upper)

    return coarsen


def detection_limit(limit: float) -> Coarsening:
    """Report a positive value exactly, unless it is below the limit."""
    return lambda values, _: (np.where(values < limit, 0, values), np.maximum(values, limit))


def end_of_study(end: float | Floats) -> Coarsening:
    """Report a value exactly, unless it is after the end."""
    return lambda times, _: (np.minimum(times, end), np.where(times > end, np.inf, times))


def follow_up(longest: float) -> Coarsening:
    """Report a time exactly, unless it is after the row's own end, which is uniform."""
    return lambda times, rng: end_of_study(rng.uniform(0, longest, len(times)))(times, rng)


def some_inspected(share: float, gap: float, end: float) -> Coarsening:
    """Follow every row to the end: a share by inspections at equal gaps, and the rest exactly."""

    def coarsen(times: Floats, rng: Generator) -> tuple[Floats, Floats]:
        is_inspected = (rng.random(len(times)) < share) & (times < end)
        ends = np.where(is_inspected, bins(gap)(times, rng), end_of_study(end)(times, rng))
        return ends[0], ends[1]

    return coarsen


def midpoints(table: pd.DataFrame) -> pd.DataFrame:
    """Make each interval exact: at its middle, or at its lower end if it has no upper one."""
    exact = table.copy()
    for name in table.filter(like="lower"):
        other = name.replace("lower", "upper")
        middle = (table[name] + table[other]) / 2
        exact[name] = exact[other] = middle.where(np.isfinite(middle), table[name])
    return exact

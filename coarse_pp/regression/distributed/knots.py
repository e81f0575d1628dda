"""The knots that the whole table would give a spline, found without sorting its times."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Indices
from coarse_pp.families.competing import Competing
from coarse_pp.families.family import Family
from coarse_pp.families.heaped import Heaped
from coarse_pp.families.univariate import Univariate
from coarse_pp.formula.dataset import Dataset
from coarse_pp.regression.distributed.partitions import Partitions
from coarse_pp.regression.specification import Regression

BINS = 1_000


def with_exact_knots(
    posed: Regression, asked: Callable[[], Univariate], datasets: Partitions
) -> Family:
    """Return a family that was settled on a sample, with any knots moved to the table's."""
    family, sample = posed.family, posed.dataset

    def exact(rough: Any, cause: int | None = None) -> Any:
        if not getattr(getattr(rough, "timing", None), "knots", None) or rough == asked():
            return rough
        times = _event_times(sample, cause)[0]
        if not len(times):
            return rough
        shares = np.linspace(0, 1, BINS)
        edges = np.unique(np.quantile(np.unique(times), shares, method="inverted_cdf"))
        found: Any = None
        # The first pass finds the bins that hold the knots, and the second looks inside them.
        for _ in range(2):
            opened = np.searchsorted(edges, found.timing.knots if found else [])
            times, weights = np.hstack(datasets.gather(partial(_binned, cause, edges, opened)))
            found = asked().adapted(Intervals(times, times), weights)
        return found if len(found.parameters) == len(rough.parameters) else rough

    if isinstance(family, Competing):
        return Competing([exact(each, at) for at, each in enumerate(family.bases)], family.causes)
    return replace(family, base=exact(family.base)) if isinstance(family, Heaped) else exact(family)


def _event_times(dataset: Dataset, cause: int | None) -> tuple[Floats, Floats]:
    """Return both ends of each event's interval, each with half of its weight."""
    observed = dataset.observed if cause is None else dataset.observed.of_cause(cause)
    is_event = (observed.upper > 0) & (observed.upper < np.inf)
    ends = np.asarray(observed)[is_event].T
    return np.where(ends > 0, ends, ends[1]).ravel(), np.tile(dataset.weights[is_event] / 2, 2)


def _binned(cause: int | None, edges: Floats, opened: Indices, dataset: Dataset) -> Floats | None:
    """Weigh the distinct times, after moving each to the greatest in its bin.

    The least time and those in the `opened` bins stay as they are.
    """
    times, weights = _event_times(dataset, cause)
    if not len(times):
        return None
    bins, tops = np.searchsorted(edges, times), np.zeros(len(edges) + 1)
    np.maximum.at(tops, bins, times)
    stays = np.isin(bins, opened) | (times == times.min())
    distinct, places = np.unique(np.where(stays, times, tops[bins]), return_inverse=True)
    return np.array([distinct, np.bincount(places, weights)])

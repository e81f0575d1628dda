"""Differences and ratios between two groups' curves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from coarse_pp.data.types import Floats
from coarse_pp.errors import DataError, listing, suggestion
from coarse_pp.nonparametric.curve import Curve, as_student


class Pairs(NamedTuple):
    """The column that is contrasted, its reference value, and each group with its reference."""

    column: str
    reference: Any
    places: list[tuple[int, int]]


def pair_groups(groups: pd.Index, by: list[str], column: Any) -> Pairs:
    """Pair each group with the one that differs from it only in having the reference value."""
    name, values = column, None
    if isinstance(column, Mapping) and len(column) == 1:
        ((name, values),) = column.items()
    if not by:
        raise DataError("A contrast needs two or more groups, as in 'surv(time, event) ~ arm'.")
    if not isinstance(name, str) or name not in by:
        raise DataError(f"The curves are not grouped by {name!r}. {suggestion(name, by)}")
    at, levels = by.index(name), groups.unique(name).sort_values() if len(by) > 1 else groups
    values = levels if values is None else values
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    if any(not pd.api.types.is_scalar(each) or each not in levels for each in values):
        raise DataError(f"The values of {name} are {listing(map(repr, levels), 20)}.")
    keys = groups.to_frame().itertuples(index=False, name=None)
    places = {(key[:at] + key[at + 1 :], key[at]): place for place, key in enumerate(keys)}
    pairs = [
        (place, places[rest, values[0]])
        for (rest, value), place in places.items()
        if value in values[1:] and value != values[0] and (rest, values[0]) in places
    ]
    if not pairs:
        raise DataError(f"A contrast needs two or more groups that differ only in {name}.")
    return Pairs(name, values[0], pairs)


@np.errstate(all="ignore")
def compare(
    pair: tuple[Curve, Curve], point: float, is_mean: bool, is_ratio: bool, scores: Floats
) -> list[float]:
    """Return the first curve's answer against the second's: estimate, error, limits and p-value.

    The limits are Wald's, on the log scale for a ratio. As in a curve's own, each of them puts the
    masses at the ends of their cells that move it furthest.
    """
    first, second = (
        each.mean(point, own) if is_mean else each.survival(np.array([point]), own)[0]
        for each, own in zip(pair, (scores, -scores[::-1]), strict=True)
    )
    apart = np.divide if is_ratio else np.subtract
    estimate = apart(first[0], second[0])
    if not (first[1] > 0 and second[1] > 0):
        # A variance is unknown, or 0 for want of events, so the groups' own limits are combined.
        lower, upper = apart(first[2], second[3]), apart(first[3], second[2])
        lower = np.fmax(lower, 0 if is_ratio else -np.inf)
        return [estimate, np.nan, lower, np.inf if np.isnan(upper) else upper, np.nan]
    own, other = (each.mean_places(point) if is_mean else each.share_places(point) for each in pair)
    middle, least, most = (
        _gap(pair, places, is_mean, is_ratio) for places in zip(own, other[[0, 2, 1]], strict=True)
    )
    ends = zip((least, most), scores, (-np.inf, np.inf), strict=True)
    limits = np.array([each.limit(score, end) for each, score, end in ends])
    p_value = 2 * np.fmin(0.5, np.fmin(least.tail(-1), most.tail(1)))
    if is_ratio:
        return [estimate, estimate * middle.error, *np.exp(limits), p_value]
    return [estimate, middle.error, *limits, p_value]


class _Gap(NamedTuple):
    """A difference, or the log of a ratio, with its standard error and degrees of freedom."""

    value: float
    error: float
    df: float

    def limit(self, score: float, end: float) -> float:
        """Return the limit at a normal score, or the open `end` if there is none."""
        found = self.value + self.error * as_student(np.asarray(score), self.df)
        return end if np.isnan(found) else float(found)

    def tail(self, sign: int) -> float:
        """Return the one-sided p-value against a true gap of this sign."""
        return stdtr(self.df, sign * self.value / self.error)


def _gap(
    pair: tuple[Curve, Curve], places: tuple[Floats, Floats], is_mean: bool, is_ratio: bool
) -> _Gap:
    """Compare the means of two curves whose cells have these places."""
    totals, errors = np.transpose([each.total(own) for each, own in zip(pair, places, strict=True)])
    slopes = 1 / totals if is_ratio else np.ones(2)
    gap = np.subtract(*np.log(totals) if is_ratio else totals)
    factors, dfs = np.transpose([each.mean_correction if is_mean else (1, np.inf) for each in pair])
    variances = (slopes * factors * errors) ** 2
    first, second = (each.sample.design for each in pair)
    if first and second:
        # Groups that share clusters or strata are correlated.
        own, other = (each.deviations(own) for each, own in zip(pair, places, strict=True))
        variance = variances.sum() - 2 * slopes.prod() * (own @ other)
        both = replace(first, clusters=np.append(first.clusters, second.clusters))
        return _Gap(gap, np.sqrt(np.maximum(variance, 0)), max(both.df, 1))
    # Welch's degrees of freedom, which are infinite for right-censored times.
    df = variances.sum() ** 2 / np.sum(variances**2 / dfs)
    return _Gap(gap, np.sqrt(variances.sum()), df)


def have_unlike_windows(pair: tuple[Curve, Curve]) -> bool:
    """Tell whether either curve has mass where truncation hides the other's values."""
    return any(
        own.steps.upper[0] < other.sample.window[0] or own.steps.lower[-1] > other.sample.window[1]
        for own, other in (pair, pair[::-1])
    )

"""A fit's rows split into groups, for the plots that set its curves against the data's own."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from coarse_pp.data.delays import Delays
from coarse_pp.data.heaps import Heaps
from coarse_pp.data.intervals import Intervals
from coarse_pp.data.types import Floats, Indices
from coarse_pp.errors import DataError, NoEstimateError, listing
from coarse_pp.formula.table import Table
from coarse_pp.nonparametric.curve import Curve
from coarse_pp.nonparametric.grouping import group_name, split_rows
from coarse_pp.nonparametric.sample import CurveSample
from coarse_pp.regression.answering import AnsweringFit
from coarse_pp.regression.answers.averages import read_settings
from coarse_pp.report.plots import style

type By = str | Sequence[str] | Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class Group:
    """Some values of the predictors, and the rows that have them, if those are to be shown.

    `is_chosen` tells that the values were asked for, so the groups need not cover the rows.
    """

    fit: AnsweringFit
    setting: dict[str, Any]
    sample: CurveSample | None
    rows: Indices | None = None
    is_chosen: bool = False

    @property
    def name(self) -> str:
        """What a legend calls it."""
        return group_name(list(self.setting), tuple(self.setting.values()))

    def curve(self) -> tuple[Curve, Floats] | None:
        """Return the rows' own curve if they have one, and its survival at each node.

        Truncated rows say nothing of the shares outside their windows, so those are the model's.
        """
        if (sample := self.sample) is None:
            return None
        with suppress(NoEstimateError):
            curve, ends = Curve.of(sample, sample.estimator), [sample.low.min(), sample.high.max()]
            first, last = 1.0, 0.0
            if ends[0] > self.fit.family.floor or ends[1] < np.inf:
                first, last = self.fit.average("survival", ends, setting=self.setting)["estimate"]
                last = last if ends[1] < np.inf else 0.0  # An open window holds the cured too.
            return curve, last + (first - last) * curve.steps.survival
        return None


def groups_of(fit: AnsweringFit, by: By) -> list[Group]:
    """Split the rows by some predictors, or by all if that makes few groups.

    A dict gives the values themselves, which no row need have.
    """
    most, sample = len(style.COLOURS), sample_of(fit)
    # Their plain intervals would mislead.
    has_curve = not isinstance(fit.dataset.observed, Delays | Heaps)

    def group(setting: dict[str, Any], rows: Indices) -> Group:
        own = sample.take(rows) if has_curve and len(rows) else None
        return Group(fit, setting, own, rows, isinstance(by, Mapping))

    if isinstance(by, Mapping):
        settings = read_settings(fit, by)
        if np.prod([len(each) for each in settings.values()]) > most:
            raise DataError(f"One plot tells at most {most} groups apart. Give fewer values.")
        every = [dict(zip(settings, each, strict=True)) for each in product(*settings.values())]
        return [group(each, _rows_with(fit, each)) for each in every]
    names = fit.dataset.columns
    if by is not None:
        given = by if isinstance(by, list | tuple) else [by]
        names = list(read_settings(fit, {str(name): 0 for name in given}))
    keys = Table.of(fit.dataset.frame[names]).frame
    if len(keys.drop_duplicates()) > most and names:
        if by is not None:
            raise DataError(
                f"The rows have over {most} values of {listing(names)}. Choose some, as in "
                f"by={{{names[0]!r}: [...]}}."
            )
        names, keys = [], keys[[]]
    index, rows = split_rows(keys)
    values = index if isinstance(index, pd.MultiIndex) else zip(index)
    return [
        group(dict(zip(names, key, strict=False)), own)
        for key, own in zip(values, rows, strict=True)
    ]


def exact_columns(fit: AnsweringFit) -> list[str]:
    """List the predictors whose values the rows hold. A coarse one has only stand-ins."""
    coarse = {each.reading.name for each in fit.dataset.coarse}
    return [name for name in fit.dataset.columns if name not in coarse]


def _rows_with(fit: AnsweringFit, setting: dict[str, Any]) -> Indices:
    """Find the rows that are known to have these values."""
    is_match = np.full(len(fit.dataset.weights), set(setting) <= set(exact_columns(fit)))
    for name, column in Table.of(fit.dataset.frame[list(setting)]).columns.items():
        is_match &= (column == setting[name]).to_numpy(bool, na_value=False)
    return np.flatnonzero(is_match)


def sample_of(fit: AnsweringFit) -> CurveSample:
    """Return the fitted rows."""
    dataset, family = fit.dataset, fit.family
    observed, window = dataset.observed, dataset.window
    if family.discrete:  # A range of counts includes its lower end.
        observed = Intervals(observed.lower - ~observed.is_exact, observed.upper)
        window = window and Intervals(window.lower - 1, window.upper)
    else:
        lower = np.where(np.isinf(observed.lower), -np.inf, observed.lower.clip(family.floor))
        observed = Intervals(lower, observed.upper, includes_upper=observed.includes[1])
    return CurveSample.of(observed, window, dataset.weights, dataset.design)
